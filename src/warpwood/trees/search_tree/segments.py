"""Finds queries in the segments of a search tree."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, DType
from warpwood.arrays.order import is_float
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, ranges, sort_by, spread, without_nulls
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import Queries, SearchMode, Segment, Segments


def positions_of(backend: Backend[Any], segment: Segment[Any], queries: Queries[Any], mode: SearchMode) -> Any:
    """How many entries come before each query, the removed and those of lower groups included."""
    key_indices = tree_kernels(backend).search(segment.keys, queries.values, queries.fits, mode)
    return _in_groups(backend, segment, queries.groups, key_indices)


def group_starts(backend: Backend[Any], segment: Segment[Any], groups: Any) -> Any:
    """The first position of each group; or without groups None, which stands for 0."""
    return None if groups is None else _in_groups(backend, segment, groups, backend.primitives.full(1, 0, INT64))


def greatest_key(backend: Backend[Any], dtype: DType) -> Any:
    """As an array of no dimensions. NaN and NaT, which rank above it, do not count."""
    greatest = np.inf if is_float(dtype) else np.iinfo(INT64 if dtype.kind in "mM" else dtype).max
    return backend.primitives.full((), greatest, dtype)


def find_rows(backend: Backend[Any], segments: Segments[Any], queries: Queries[Any]) -> Any:
    kernels, rows = tree_kernels(backend), None
    if queries.groups is not None:
        for segment in segments.parts:
            rows = kernels.find_in_group(
                segment, positions_of(backend, segment, queries, SearchMode.RANK_LEFT), queries, rows
            )
        return rows
    return kernels.find_updated(segments, queries)


class KeyRanges:
    """The entries from a low bound to a high one, for each query. A range with a null bound is empty.

    With no low bound, a range starts at the first entry of its group.
    """

    def __init__(
        self,
        backend: Backend[Any],
        segments: Segments[Any],
        low: Queries[Any] | None,
        high: Queries[Any],
        high_mode: SearchMode,
        nulls: tuple[Any, ...] = (),
        low_mode: SearchMode = SearchMode.RANK_LEFT,
    ) -> None:
        self._backend, self._kernels, self._segments = backend, tree_kernels(backend), segments
        self._nulls = nulls
        self._bounds: list[tuple[Any, Any]] = []  # positions, in each segment
        for segment in segments.parts:
            if low is None:
                starts = group_starts(backend, segment, high.groups)
            else:
                starts = positions_of(backend, segment, low, low_mode)
            self._bounds.append((starts, positions_of(backend, segment, high, high_mode)))

    def counts(self) -> Any:
        if self._segments.is_compact and self._bounds[0][0] is None:
            return self._without_nulls(self._bounds[0][1])
        counts = None
        for segment, (starts, stops) in zip(self._segments.parts, self._bounds, strict=True):
            counts = self._kernels.count_live(segment.removed, starts, stops, counts)
        return self._without_nulls(counts)

    def ranks_in(self, part: int) -> tuple[Any, Any]:
        """In one segment, flat: the rank of the first entry of each range, and the number of entries."""
        removed, (starts, stops) = self._segments.parts[part].removed, self._bounds[part]
        counts = self._without_nulls(self._kernels.count_live(removed, starts, stops, None)).reshape(-1)
        if starts is None:
            return self._backend.primitives.full(counts.size, 0, INT64), counts
        firsts = starts if removed is None else self._kernels.count_live(removed, None, starts, None)
        return spread(self._backend, firsts, counts.shape), counts

    def rows(self) -> tuple[Any, Any]:
        """The rows of each range, by key and row, end to end; and the offsets of the ranges."""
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

    def _without_nulls(self, counts: Any) -> Any:
        for nulls in self._nulls:
            counts = without_nulls(self._backend, counts, nulls, fill=0)
        return counts


def locate(backend: Backend[Any], segment: Segment[Any], ranks: Any) -> Any:
    """The positions of the living entries of these ranks."""
    return ranks if segment.removed is None else tree_kernels(backend).locate(segment.removed, ranks)


def to_key_indices(backend: Backend[Any], segment: Segment[Any], positions: Any) -> Any:
    """Where the entries at these positions are in the segment's tree of keys."""
    return positions if segment.pairs is None else backend.primitives.take_rows(segment.pairs.rows, positions)


def _in_groups(backend: Backend[Any], segment: Segment[Any], groups: Any, key_indices: Any) -> Any:
    """From places in the tree of keys to positions."""
    if segment.pairs is None:
        return key_indices
    return tree_kernels(backend).search_in_groups(segment, groups, key_indices)
