"""Builds the segments of a search tree, and adds and removes entries.

New entries go into a small second segment, and removed ones get tombstones. Rebuilding those small parts costs more as
they grow. Once that has added up to the cost of one full build, or a quarter of the entries are removed, everything is
built into one segment again.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Generic

from warpwood.arrays.memory import BOOL, INT64, UINT32, A, DType
from warpwood.core.labels.labels import FEW
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, copy_of, ranges
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import SearchLayout, SearchMode, Segment, Segments, Tombstones
from warpwood.trees.search_tree.segments import KeyRanges, locate, to_key_indices

MOST_REMOVED = 4  # a tree is rebuilt once one entry in this many is removed
FEWEST_BLOCKS = 1 << 10  # in the index of tombstones, so that with few of them most queries meet an empty block


@dataclass(frozen=True)
class EntryColumns(Generic[A]):
    keys: A  # or their codes
    rows: A | None  # uint32; None if they are 0, 1, 2 and so on
    groups: A | None  # int64


def build_segment(backend: Backend[A], entries: EntryColumns[A]) -> Segment[A]:
    kernels, primitives = tree_kernels(backend), backend.primitives
    if entries.groups is None:
        return Segment(kernels.build(entries.keys, entries.rows))
    tree = kernels.build(entries.keys, None)
    order = backend.convert(tree.rows, INT64)[0]
    groups = primitives.take(entries.groups, order)
    pairs = kernels.build_pairs(groups)
    if entries.rows is not None:
        tree = replace(tree, rows=backend.put(primitives.take(entries.rows, order)))
    return Segment(tree, pairs, groups)


def merge_segments(backend: Backend[A], segments: Segments[A], *more: EntryColumns[A]) -> Segment[A]:
    """Returns one segment with all the live entries, and those of `more`. With groups, their keys must be codes."""
    if segments.is_compact and not more:
        return segments.parts[0]
    return _segment_of(backend, [*(_live_entries(backend, part) for part in segments.parts), *more], segments.dtype)


def insert_entries(backend: Backend[A], segments: Segments[A], new: EntryColumns[A]) -> Segments[A]:
    if new.groups is not None:  # or else they are sorted on their own, which encodes them
        new = replace(new, keys=backend.primitives.encode(new.keys))
    large, *small = segments.parts
    upkeep = segments.upkeep + sum(part.live_count for part in small) + new.keys.size
    if upkeep > large.live_count:
        return Segments((merge_segments(backend, segments, new),))
    recent = _segment_of(backend, [*(_live_entries(backend, part) for part in small), new], segments.dtype)
    return Segments((large, recent), upkeep)


def remove_ranges(backend: Backend[A], segments: Segments[A], removed: KeyRanges[A]) -> Segments[A]:
    """Removes the entries in the ranges. Any two of the ranges must be equal or disjoint."""
    parts = [_add_tombstones(backend, part, *removed.ranks_in(number)) for number, part in enumerate(segments.parts)]
    rewritten = sum(new.removed_count for new, old in zip(parts, segments.parts, strict=True) if new is not old)
    left = Segments(tuple(parts), segments.upkeep + 2 * rewritten)
    is_crowded = MOST_REMOVED * sum(part.removed_count for part in parts) > sum(part.keys.count for part in parts)
    return Segments((merge_segments(backend, left),)) if is_crowded or left.upkeep > parts[0].live_count else left


def prune_labels_if_due(backend: Backend[A], before: SearchLayout[A], after: SearchLayout[A]) -> SearchLayout[A]:
    """Returns `after`, without its unused labels if those are at least half of all.

    It checks only after a full rebuild, or once labels far outnumber keys, so that the cost is amortized.
    """
    labels = 0 if after.groups is None else after.groups.label_count
    was_rebuilt = after.segments.parts[0].keys is not before.segments.parts[0].keys
    if labels <= FEW or not (was_rebuilt or labels > 2 * len(after.segments)):
        return after
    return _prune_labels(backend, after, merge_segments(backend, after.segments), labels // 2)


def compact(backend: Backend[A], layout: SearchLayout[A]) -> SearchLayout[A]:
    """Returns the layout as one segment, with no trace of what has been removed."""
    segment = merge_segments(backend, layout.segments)
    if layout.groups is None or layout.row_count == segment.keys.count:  # then no label can be unused
        return replace(layout, segments=Segments((segment,)))
    return _prune_labels(backend, layout, segment, math.inf)


def _prune_labels(backend: Backend[A], layout: SearchLayout[A], whole: Segment[A], most_used: float) -> SearchLayout[A]:
    entries = _live_entries(backend, whole)
    assert layout.groups is not None
    assert entries.groups is not None
    if (pruned := layout.groups.pruned(backend, entries.groups, most_used)) is None:
        return layout
    groups, numbers = pruned
    segment = _segment_of(backend, [replace(entries, groups=numbers)], layout.segments.dtype)
    return replace(layout, segments=Segments((segment,)), groups=groups)


def _segment_of(backend: Backend[A], parts: list[EntryColumns[A]], dtype: DType) -> Segment[A]:
    """Builds a segment from parts that hold codes. All but the last are sorted, and equal keys are in row order."""
    if parts[0].groups is None:
        tree = tree_kernels(backend).build(parts[-1].keys, parts[-1].rows)  # encoding a code leaves it as it is
        for part in reversed(parts[:-1]):
            tree = tree_kernels(backend).merge(part.keys, part.rows, tree)
        segment = Segment(tree)
    else:
        columns = zip(*((part.keys, part.rows, part.groups) for part in parts), strict=True)
        segment = build_segment(backend, EntryColumns(*(concatenate(backend, list(column)) for column in columns)))
    return replace(segment, keys=replace(segment.keys, dtype=dtype))


def _live_entries(backend: Backend[A], segment: Segment[A]) -> EntryColumns[A]:
    """Returns the entries that are not removed, sorted by key and row, with codes as their keys."""
    tree, primitives = segment.keys, backend.primitives
    if segment.removed is None:
        return EntryColumns(tree.levels[: tree.count], tree.rows, segment.groups)
    removed = to_key_indices(backend, segment, backend.convert(segment.removed.positions, INT64)[0])
    is_live = primitives.full(tree.count, True, BOOL)
    primitives.scatter(primitives.full(removed.size, False, BOOL), removed, is_live)
    key_indices = primitives.nonzero(is_live)
    groups = None if segment.groups is None else primitives.take(segment.groups, key_indices)
    return EntryColumns(primitives.take(tree.levels, key_indices), primitives.take(tree.rows, key_indices), groups)


def _add_tombstones(backend: Backend[A], segment: Segment[A], firsts: A, counts: A) -> Segment[A]:
    primitives = backend.primitives
    chosen = primitives.nonzero(primitives.minimum(counts, 1))
    if not chosen.size:
        return segment
    chosen = primitives.take(chosen, primitives.argsort(primitives.take(firsts, chosen)))
    distinct = primitives.take(chosen, primitives.nonzero(primitives.run_starts(primitives.take(firsts, chosen))))
    ranks, _ = ranges(backend, primitives.take(firsts, distinct), primitives.take(counts, distinct))
    positions = backend.convert(locate(backend, segment, ranks), UINT32)[0]
    if segment.removed is not None:
        positions = concatenate(backend, [segment.removed.positions, positions])
    return replace(segment, removed=_tombstones(backend, positions, segment.keys.count))


def _tombstones(backend: Backend[A], positions: A, size: int) -> Tombstones[A]:
    """Builds the tombstones of a segment of `size` entries, from uint32 positions in any order."""
    kernels, shift = tree_kernels(backend), max((size // max(positions.size, FEWEST_BLOCKS)).bit_length() - 1, 0)
    tree = kernels.build(positions, None)
    block_starts = backend.primitives.arange((size >> shift) + 2, step=1 << shift)
    ranks = kernels.search(tree, *backend.convert(block_starts, UINT32), SearchMode.RANK_LEFT)
    index = backend.convert(ranks, UINT32)[0]
    return Tombstones(backend.put(copy_of(backend, tree.levels[: tree.count])), backend.put(index), shift, tree.count)
