"""Builds and searches the index of an interval tree.

The intervals are sorted twice: by group and start, and by group and end. A query's high bound has a position among the
starts, its *stop*, and its low bound has one among the ends, its *min_end*. The query overlaps exactly the intervals
before the stop in the first order, and not before min_end in the second. An interval that ends too early also starts
early enough, so the count is stop - min_end. That holds only if the interval and the query each contain some point, so
empty intervals are left out, and empty queries count nothing.

To list them, a search walks back from the stop. A tree of maxima over the positions of the ends lets it skip any run of
intervals that end too early in O(log n) steps, however they nest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Generic

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT32, A, DeviceArray, device_of
from warpwood.arrays.order import has_nan, widened, widest
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest, concatenate, inverse, offsets_and_total, spread
from warpwood.trees.interval_tree.kernels import IntervalKernels, interval_kernels
from warpwood.trees.interval_tree.layout import IntervalIndex, IntervalLayout
from warpwood.trees.search_tree.arguments import RangeArguments, read_closed
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import Queries, SearchMode, Segment
from warpwood.trees.search_tree.segments import greatest_key, group_starts, positions_of, to_key_indices, zero_where
from warpwood.trees.search_tree.updates import EntryColumns, build_segment


@dataclass(frozen=True)
class NewIntervals(Generic[A]):
    """The flat bounds of new intervals, as the caller has them, and their int64 groups or -1."""

    starts: Batch
    ends: Batch
    groups: A | None
    rows: A | None = None  # uint32; None if they are 0, 1, 2 and so on


def build(backend: Backend[A], new: NewIntervals[A], closed: str) -> tuple[IntervalIndex[A], int]:
    """Returns the index, and the number of intervals that have a start and a group."""
    primitives, count = backend.primitives, new.starts.values.size
    everything = primitives.full(count, 1, INT64)
    has_start = zero_where(backend, everything, _missing_flags(backend, new.starts))
    if new.groups is not None:
        has_start = primitives.blank(has_start, primitives.is_below(new.groups, 0), 0)
    has_end = zero_where(backend, has_start, _missing_flags(backend, new.ends))
    _check_not_inverted(backend, new, has_end)

    is_empty = _lie_after(backend, new.starts, new.ends, or_at=closed != "both")
    bounded = primitives.nonzero(primitives.blank(has_end, is_empty, 0))
    unbounded = primitives.nonzero(primitives.subtract(has_start, has_end))
    index = _build_index(backend, new, bounded, unbounded)
    return index, primitives.nonzero(has_start).size


def _missing_flags(backend: Backend[A], bounds: Batch) -> list[DeviceArray | None]:
    """Returns a mask of the null bounds, and one of those that are NaN or NaT. Either may be None."""
    nans = backend.primitives.is_nan(backend.put(bounds.values)) if has_nan(bounds.values.dtype) else None
    return [bounds.nulls, nans]


def _lie_after(backend: Backend[A], starts: Batch, ends: Batch, or_at: bool) -> A:
    converted, fits = backend.convert(starts.values, widest(ends.values.dtype))
    kernels: IntervalKernels[A] = interval_kernels(backend)
    return kernels.lie_after(converted, fits, as_widest(backend, ends.values), or_at)


def _check_not_inverted(backend: Backend[A], new: NewIntervals[A], has_end: A) -> None:
    is_valid = backend.primitives.blank(has_end, _lie_after(backend, new.starts, new.ends, or_at=False), 0)
    row = backend.check_range(backend.primitives.subtract(has_end, is_valid), 0).first_outside
    if row is not None:
        start, end = (backend.fetch(backend.put(side.values[row : row + 1]))[0] for side in (new.starts, new.ends))
        raise ValueError(f"starts[{row}] is {start}, which lies above ends[{row}], {end}")


def _build_index(backend: Backend[A], new: NewIntervals[A], bounded: A, unbounded: A) -> IntervalIndex[A]:
    """Builds the index, given the positions of the intervals that have an end, and of those that have none."""
    primitives, kernels = backend.primitives, tree_kernels(backend)

    def keys_of(bounds: Batch, chosen: A) -> A:
        return primitives.take(backend.convert(bounds.values, widened(bounds.values.dtype))[0], chosen)

    def wide(numbers: A) -> A:
        return backend.convert(numbers, INT64)[0]

    def narrow(numbers: A) -> A:
        return backend.put(backend.convert(numbers, UINT32)[0])

    kept = concatenate(backend, [bounded, unbounded])
    kept = primitives.take(kept, primitives.argsort(kept)) if unbounded.size else kept
    groups = None if new.groups is None else primitives.take(new.groups, kept)
    starts = build_segment(backend, EntryColumns(keys_of(new.starts, kept), narrow(kept), groups))
    by_start = wide(starts.keys.rows)

    ends = Segment(kernels.build(keys_of(new.ends, bounded), narrow(bounded)))
    by_end = concatenate(backend, [wide(ends.keys.rows), unbounded])
    end_index_of = primitives.full(new.starts.values.size, 0, INT64)
    primitives.scatter(primitives.arange(kept.size), by_end, end_index_of)
    end_indices = end_positions = primitives.take(end_index_of, by_start)
    if new.groups is not None:
        end_groups = primitives.take(new.groups, by_end)
        pairs = kernels.build_pairs(end_groups)
        ends = Segment(ends.keys, pairs, end_groups)
        end_positions = primitives.take(inverse(backend, wide(pairs.rows)), end_indices)

    if new.rows is not None:
        starts = replace(starts, keys=replace(starts.keys, rows=backend.put(primitives.take(new.rows, by_start))))
    key_indices = to_key_indices(backend, starts, primitives.arange(kept.size))
    max_ends = interval_kernels(backend).build_max_tree(narrow(primitives.take(end_positions, key_indices)))
    rows = backend.put(primitives.take(starts.keys.rows, key_indices))
    return IntervalIndex(starts, ends, narrow(end_indices), rows, max_ends)


class Overlaps(Generic[A]):
    """The intervals that overlap each query. A query has `starts` and `ends`, or is one of the `points`."""

    def __init__(self, backend: Backend[A], layout: IntervalLayout[A], query: RangeArguments) -> None:
        self._backend, self._index, self._groups = backend, layout.index, query.groups(backend)
        points = query.bounds.get("points")
        low, high = query.bounds.get("starts", points), query.bounds.get("ends", points)
        holds_start, holds_end = read_closed(layout.closed) if points else (layout.closed == "both",) * 2
        flat = (math.prod(query.shape),)
        self._min_ends = spread(backend, self._among_ends(low, holds_end), flat)
        self._stops = spread(backend, self._among_starts(high, holds_start), flat)

        finds_nothing = [flags for bound in query.bounds.values() for flags in _missing_flags(backend, bound)]
        if low and high and not points:
            finds_nothing.append(_lie_after(backend, low, high, or_at=layout.closed != "both"))
        counts = tree_kernels(backend).count_live(None, self._min_ends, self._stops, None)
        self.counts = zero_where(backend, counts, finds_nothing)

    def rows(self) -> tuple[A, A]:
        """Returns the rows of all the queries concatenated, each list by start and row, and the lists' offsets."""
        backend = self._backend
        offsets, total = offsets_and_total(backend, self.counts)
        what, nbytes = f"the {total:,} rows of the answer", total * INT64.itemsize
        with require_memory(what, "ask for fewer in one call, or only count them", device_of(offsets), nbytes):
            rows = interval_kernels(backend).list_overlaps(self._index, self._stops, self._min_ends, offsets, total)
        return rows, offsets

    def _among_ends(self, low: Batch | None, holds_end: bool) -> A:
        backend, ends = self._backend, self._index.ends
        if low is not None:
            return self._positions(ends, low.values, SearchMode.RANK_LEFT if holds_end else SearchMode.RANK_RIGHT)
        if self._groups is None:
            return backend.primitives.full((), 0, INT64)
        return group_starts(backend, ends, self._groups)

    def _among_starts(self, high: Batch | None, holds_start: bool) -> A:
        starts = self._index.starts
        if high is None:
            return self._positions(starts, greatest_key(self._backend, starts.keys.dtype), SearchMode.RANK_RIGHT)
        return self._positions(starts, high.values, SearchMode.RANK_RIGHT if holds_start else SearchMode.RANK_LEFT)

    def _positions(self, segment: Segment[A], values: DeviceArray, mode: SearchMode) -> A:
        queries = Queries(*self._backend.convert(values, segment.keys.dtype), self._groups)
        return positions_of(self._backend, segment, queries, mode)
