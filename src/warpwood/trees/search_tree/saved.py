"""Saves, loads and verifies a search tree. All of it runs on the host."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from warpwood.arrays.memory import INT64, MAX_ITEMS, UINT32, UINT64, HostArray
from warpwood.arrays.order import encoding_of, widened
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.core.labels.groups import Groups
from warpwood.devices import open_backend
from warpwood.files.content import Content
from warpwood.trees.search_tree.layout import NODE_BYTES, SearchLayout, Segment, Segments, TreeLayout, level_starts
from warpwood.trees.search_tree.segments import decode_keys
from warpwood.trees.search_tree.updates import EntryColumns, build_segment


def search_tree_content(layout: SearchLayout[HostArray]) -> Content:
    (segment,) = layout.segments.parts
    tree = segment.keys
    settings = {"dtype": str(layout.dtype), "kind": layout.kind, "row_count": layout.row_count, "by": None}
    keys = decode_keys(open_backend("cpu"), tree.levels[: tree.count], layout.dtype)
    content = Content(settings, {"keys": keys, "rows": tree.rows})
    if layout.groups is None or segment.groups is None:
        return content
    return content | layout.groups.content(segment.groups)


def restore_search_tree(content: Content) -> SearchLayout[HostArray]:
    """Loads a layout from a file's content. The build sorts the keys if need be, so their order needs no check."""
    backend, (dtype, kind) = open_backend("cpu"), content.dtype_and_kind()
    row_count, keys = content.count("row_count", MAX_ITEMS), content.tensor("keys", dtype)
    rows = content.tensor("rows", UINT32, shape=keys.shape)
    expect_rows(rows, row_count)
    expect(keys.size <= (row_count if kind else 0), "each key has a row, and a kind")
    groups, numbers = Groups.restored(content, keys.size)
    segment = build_segment(backend, EntryColumns(backend.convert(keys, widened(dtype))[0], rows, numbers))
    return SearchLayout(Segments((segment,)), groups, dtype, kind, row_count)


def verify_search_tree(layout: SearchLayout[HostArray]) -> None:
    for segment in layout.segments.parts:
        expect(segment.keys.dtype == widened(layout.dtype), "the keys have the tree's dtype")
        verify_segment(segment, layout.row_count, layout.groups is not None)
    if layout.groups is not None:
        layout.groups.verify()


def verify_segment(segment: Segment[HostArray], row_count: int, has_groups: bool) -> None:
    verify_levels(segment.keys, row_count)
    _verify_pairs(segment, has_groups)
    _verify_tombstones(segment)


def verify_levels(tree: TreeLayout[HostArray], row_count: int) -> None:
    code, starts = encoding_of(tree.dtype).code, level_starts(tree.count, tree.dtype)
    levels = expect_array(tree.levels, code, (starts[-1],))
    expect_rows(expect_array(tree.rows, UINT32, (tree.count,)), row_count)
    expect(levels[: starts[1] - 1] <= levels[1 : starts[1]], "the keys are sorted")
    fanout, filled = NODE_BYTES // tree.dtype.itemsize, tree.count
    for level, (start, stop) in enumerate(pairwise(starts)):
        if level:
            lasts = levels[starts[level - 1] + fanout - 1 : start : fanout]
            filled = lasts.size
            expect(levels[start : start + filled] == lasts, "each entry is the last key under it")
        expect(levels[start + filled : stop] == np.iinfo(code).max, "levels are padded with the greatest code")


def _verify_pairs(segment: Segment[HostArray], has_groups: bool) -> None:
    expect((segment.pairs is not None) == (segment.groups is not None) == has_groups, "all have groups, or none")
    if segment.pairs is None:
        return
    count, key_indices = segment.keys.count, segment.pairs.rows
    expect(segment.pairs.count == count, "there is a pair for each key")
    verify_levels(segment.pairs, count)
    numbers = expect_array(segment.groups, INT64, (count,))
    expect(numbers >> 31 == 0, "groups are numbered from 0 to 2^31 - 1")
    pairs = segment.pairs.levels[:count] ^ np.uint64(2**63)
    expect(pairs == numbers[key_indices].view(UINT64) << 32 | key_indices, "pairs name their keys")


def _verify_tombstones(segment: Segment[HostArray]) -> None:
    if (removed := segment.removed) is None:
        return
    positions = expect_array(removed.positions, UINT32, (removed.count,))
    expect(positions[:-1] < positions[1:], "tombstones are in order")
    expect(positions < segment.keys.count, "tombstones mark entries")
    block_starts = np.arange((segment.keys.count >> removed.shift) + 2) << removed.shift
    expect(np.array_equal(removed.index, np.searchsorted(positions, block_starts)), "the index follows the tombstones")
