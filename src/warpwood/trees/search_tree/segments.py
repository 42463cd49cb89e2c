"""Finds queries in the segments of a search tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, A, DeviceArray, DType
from warpwood.arrays.order import is_float, widened
from warpwood.core.labels.columns import Read
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, ranges, sort_by, spread, without_nulls
from warpwood.trees.search_tree.kernels import TreeKernels, tree_kernels
from warpwood.trees.search_tree.layout import Queries, SearchLayout, SearchMode, Segment, Segments


def positions_of(backend: Backend[A], segment: Segment[A], queries: Queries[A], mode: SearchMode) -> A:
    """Returns how many entries come before each query, counting removed entries and those of lower groups."""
    kernels: TreeKernels[A] = tree_kernels(backend)
    key_indices = kernels.search(segment.keys, queries.values, queries.fits, mode)
    return key_indices if queries.groups is None else kernels.search_in_groups(segment, queries.groups, key_indices)


def group_starts(backend: Backend[A], segment: Segment[A], groups: A) -> A:
    """Returns the first position of each group."""
    kernels: TreeKernels[A] = tree_kernels(backend)
    return kernels.search_in_groups(segment, groups, backend.primitives.full(1, 0, INT64))


def decode_keys(backend: Backend[A], codes: A, dtype: DType) -> A:
    """Returns the keys that have these codes, in the `dtype` that the user gave them in."""
    return backend.convert(backend.primitives.decode(codes, widened(dtype)), dtype)[0]


def zero_where(backend: Backend[A], numbers: A, masks: Sequence[DeviceArray | None]) -> A:
    """Returns the int64 numbers, with 0 wherever any of the masks is set."""
    for mask in masks:
        numbers = without_nulls(backend, numbers, mask, fill=0)
    return numbers


def greatest_key(backend: Backend[A], dtype: DType) -> A:
    """Returns the greatest key of a dtype as a 0-D array, not counting NaN and NaT, which rank above it."""
    greatest = np.inf if is_float(dtype) else np.iinfo(INT64 if dtype.kind in "mM" else dtype).max
    return backend.primitives.full((), greatest, dtype)


def look_up(backend: Backend[A], layout: SearchLayout[A], batch: Batch, labels: dict[str, Read], mode: SearchMode) -> A:
    """Returns each query's rank among the live entries of its group; or the lowest row whose key equals it, or -1."""
    parts = layout.segments.parts
    tree = parts[0].keys
    values, fits = backend.convert(batch.values, tree.dtype)
    if layout.groups is None and len(parts) == 1 and parts[0].removed is None:
        answers: A = tree_kernels(backend).search(tree, values, fits, mode)
    else:
        groups = None if layout.groups is None else layout.groups.find(backend, labels, batch.shape)
        answers = _look_up_in_parts(backend, layout.segments, Queries(values, fits, groups), mode)
    return answers if batch.nulls is None else without_nulls(backend, answers, batch.nulls)


def _look_up_in_parts(backend: Backend[A], segments: Segments[A], queries: Queries[A], mode: SearchMode) -> A:
    kernels: TreeKernels[A] = tree_kernels(backend)
    if mode is not SearchMode.ROW:
        return KeyRanges(backend, segments, None, queries, mode).counts()
    if queries.groups is None:
        return kernels.find_updated(segments, queries)
    rows = None
    for segment in segments.parts:
        positions = positions_of(backend, segment, queries, SearchMode.RANK_LEFT)
        rows = kernels.find_in_group(segment, positions, queries, rows)
    assert rows is not None
    return rows


class KeyRanges(Generic[A]):
    """The entries from a low bound to a high one, for each query. A range with a null bound is empty.

    With no low bound, a range starts at the first entry of its group.
    """

    def __init__(
        self,
        backend: Backend[A],
        segments: Segments[A],
        low: Queries[A] | None,
        high: Queries[A],
        high_mode: SearchMode,
        nulls: Sequence[DeviceArray | None] = (),
        low_mode: SearchMode = SearchMode.RANK_LEFT,
    ) -> None:
        self._backend, self._kernels, self._segments = backend, tree_kernels(backend), segments
        self._nulls = nulls
        self._bounds: list[tuple[A | None, A]] = []  # start and stop positions in each segment; None stands for 0
        for segment in segments.parts:
            if low is None:
                starts = None if high.groups is None else group_starts(backend, segment, high.groups)
            else:
                starts = positions_of(backend, segment, low, low_mode)
            self._bounds.append((starts, positions_of(backend, segment, high, high_mode)))

    def counts(self) -> A:
        counts = None
        for segment, (starts, stops) in zip(self._segments.parts, self._bounds, strict=True):
            is_plain = counts is None and starts is None and segment.removed is None
            counts = stops if is_plain else self._kernels.count_live(segment.removed, starts, stops, counts)
        assert counts is not None
        return zero_where(self._backend, counts, self._nulls)

    def ranks_in(self, part: int) -> tuple[A, A]:
        """Returns two flat arrays for one segment: the rank of each range's first entry, and its number of entries."""
        removed, (starts, stops) = self._segments.parts[part].removed, self._bounds[part]
        counts = self._kernels.count_live(removed, starts, stops, None)
        counts = zero_where(self._backend, counts, self._nulls).reshape(-1)
        if starts is None:
            return self._backend.primitives.full(counts.size, 0, INT64), counts
        firsts = starts if removed is None else self._kernels.count_live(removed, None, starts, None)
        return spread(self._backend, firsts, counts.shape), counts

    def rows(self) -> tuple[A, A]:
        """Returns the rows of all the ranges concatenated, each range by key and row, and the ranges' offsets."""
        backend, primitives, parts = self._backend, self._backend.primitives, self._segments.parts
        rows, codes, owners = [], [], []
        for part, segment in enumerate(parts):
            ranks, offsets = ranges(backend, *self.ranks_in(part))
            key_indices = to_key_indices(backend, segment, locate(backend, segment, ranks))
            rows.append(primitives.take_rows(segment.keys.rows, key_indices))
            if len(parts) == 1:
                return rows[0], offsets
            codes.append(primitives.take(segment.keys.levels, key_indices))
            owners.append(primitives.expand(offsets, ranks.size, None))
        order = sort_by(backend, concatenate(backend, owners), concatenate(backend, codes))
        return primitives.take(concatenate(backend, rows), order), primitives.offsets(self.counts())


def locate(backend: Backend[A], segment: Segment[A], ranks: A) -> A:
    """Returns the positions of the live entries of these ranks."""
    return ranks if segment.removed is None else tree_kernels(backend).locate(segment.removed, ranks)


def to_key_indices(backend: Backend[A], segment: Segment[A], positions: A) -> A:
    """Returns the index in the segment's tree of keys of the entry at each position."""
    return positions if segment.pairs is None else backend.primitives.take_rows(segment.pairs.rows, positions)
