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
from warpwood.devices.steps import as_widest, concatenate, offsets_and_total, spread, without_nulls
from warpwood.trees.interval_tree.kernels import interval_kernels
from warpwood.trees.interval_tree.layout import ABSENT, EMPTY, OPEN, IntervalIndex, IntervalLayout
from warpwood.trees.search_tree.arguments import RangeArguments, read_closed
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import Queries, SearchMode, Segment
from warpwood.trees.search_tree.segments import greatest_key, group_starts, positions_of, zero_where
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
    primitives, no_end = backend.primitives, _missing_flags(backend, new.ends)
    kinds = _kinds_of(backend, new, closed, no_end)
    checked = backend.check_range(kinds, ABSENT)
    if (row := checked.first_outside) is not None:
        start, end = (backend.fetch(backend.put(side.values[row : row + 1]))[0] for side in (new.starts, new.ends))
        raise ValueError(f"starts[{row}] is {start}, which lies above ends[{row}], {end}")

    def positions_below(kind: int) -> A | None:
        return None if checked.largest < kind else primitives.nonzero(primitives.is_below(kinds, kind))

    kept, counted, unbounded = positions_below(EMPTY), positions_below(ABSENT), None
    bounded = kept if all(flags is None for flags in no_end) else positions_below(OPEN)
    if bounded is not None and bounded.size < (kinds if kept is None else kept).size:
        others = primitives.blank(kinds, primitives.is_below(kinds, OPEN), EMPTY)
        unbounded = primitives.nonzero(primitives.is_below(others, EMPTY))
    return _build_index(backend, new, kept, bounded, unbounded), (kinds if counted is None else counted).size


def _kinds_of(backend: Backend[A], new: NewIntervals[A], closed: str, no_end: list[DeviceArray | None]) -> A:
    """Returns the int64 kind of each interval. Each step overrules those before it."""
    bounds = _comparable(backend, new.starts, new.ends)
    kinds: A = interval_kernels(backend).classify(*bounds, holds_a_point=closed == "both")
    no_group = None if new.groups is None else backend.primitives.is_below(new.groups, 0)
    for kind, masks in ((OPEN, no_end), (ABSENT, [*_missing_flags(backend, new.starts), no_group])):
        for mask in masks:
            kinds = without_nulls(backend, kinds, mask, fill=kind)
    return kinds


def _missing_flags(backend: Backend[A], bounds: Batch) -> list[DeviceArray | None]:
    """Returns a mask of the null bounds, and one of those that are NaN or NaT. Either may be None."""
    nans = backend.primitives.is_nan(backend.put(bounds.values)) if has_nan(bounds.values.dtype) else None
    return [bounds.nulls, nans]


def _comparable(backend: Backend[A], starts: Batch, ends: Batch) -> tuple[A, A | None, A]:
    """Returns the starts in the widest dtype of the ends, their fits, and the ends."""
    return *backend.convert(starts.values, widest(ends.values.dtype)), as_widest(backend, ends.values)


def _build_index(
    backend: Backend[A], new: NewIntervals[A], kept: A | None, bounded: A | None, unbounded: A | None
) -> IntervalIndex[A]:
    """Builds the index, given the positions of its intervals, of those with an end, and of those with none.

    None stands for all the intervals, but in `unbounded` for none.
    """
    primitives, kernels = backend.primitives, interval_kernels(backend)

    def wide(numbers: A) -> A:
        return backend.convert(numbers, INT64)[0]

    def narrow(numbers: A) -> A:
        return backend.put(backend.convert(numbers, UINT32)[0])

    def keys_of(bounds: Batch, chosen: A | None) -> A:
        keys = backend.convert(bounds.values, widened(bounds.values.dtype))[0]
        return keys if chosen is None else primitives.take(keys, chosen)

    kept_rows = None if kept is None else narrow(kept)
    groups = new.groups if new.groups is None or kept is None else primitives.take(new.groups, kept)
    starts = build_segment(backend, EntryColumns(keys_of(new.starts, kept), kept_rows, groups))
    bounded_rows = kept_rows if unbounded is None or bounded is None else narrow(bounded)
    ends = build_segment(backend, EntryColumns(keys_of(new.ends, bounded), bounded_rows, None))
    by_end = ends.keys.rows if unbounded is None else concatenate(backend, [ends.keys.rows, narrow(unbounded)])
    leaves = end_indices = kernels.find_rows(starts.keys.rows, by_end, new.starts.values.size)

    if new.rows is not None:
        rows = backend.put(primitives.take(new.rows, wide(starts.keys.rows)))
        starts = replace(starts, keys=replace(starts.keys, rows=rows))
    rows = starts.keys.rows
    if new.groups is not None and starts.pairs is not None:
        end_groups, key_indices = primitives.take(new.groups, wide(by_end)), wide(starts.pairs.rows)
        pairs = tree_kernels(backend).build_pairs(end_groups)
        ends = Segment(ends.keys, pairs, end_groups)
        leaves = kernels.find_rows(primitives.take(end_indices, key_indices), pairs.rows, pairs.count)
        rows = backend.put(primitives.take(rows, key_indices))
    return IntervalIndex(starts, ends, end_indices, rows, kernels.build_max_tree(leaves))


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
            bounds = _comparable(backend, low, high)
            finds_nothing.append(interval_kernels(backend).lie_after(*bounds, or_at=layout.closed != "both"))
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
