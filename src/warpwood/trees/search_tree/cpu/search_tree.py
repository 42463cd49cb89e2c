"""The CPU's `TreeKernels`. Large sorted batches are merged with the keys, and all others descend the levels."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, HostArray, flat, plain
from warpwood.devices.cpu.intrinsics import code_at, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, kernel, signed, unsigned
from warpwood.devices.cpu.order import bits_of
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.devices.cpu.primitives import pair
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.cpu import merge_ranks, sweep
from warpwood.trees.search_tree.cpu.asof import choose
from warpwood.trees.search_tree.cpu.build import build, build_pairs, merge
from warpwood.trees.search_tree.cpu.descent import GRAIN, INTERLEAVED, TreeView, descend, search_few, search_many
from warpwood.trees.search_tree.cpu.segments import (
    ALL_EXACT,
    NONE_REMOVED,
    TombstoneView,
    count_live,
    find_in_group,
    flat_fits,
    is_removed,
    locate,
    neighbours,
)
from warpwood.trees.search_tree.layout import Queries, SearchMode, Segment, Segments, TreeLayout

# What makes this module a `TreeKernels`: the kernels that other files define, and then its own.
__all__ = ["build", "build_pairs", "choose", "count_live", "find_in_group", "locate", "merge", "neighbours"]
__all__ += ["find_updated", "search", "search_in_groups"]

# A merge or a sweep reads every key. A sweep also keeps a counter for each group, which should stay in the cache.
KEYS_PER_SWEPT_QUERY, FEWEST_SWEPT, MOST_SWEPT_GROUPS = 8, 1 << 16, 1 << 16


def search(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray | None, mode: SearchMode) -> HostArray:
    if queries.size <= GRAIN:
        found = np.empty(queries.shape, INT64)
        given = bits_of(queries) if tree.dtype.kind in "mM" else queries.ravel()  # Numba lacks some units of time
        search_few(tree.view, given, ALL_EXACT if fits is None else flat(fits), int(mode), found.ravel())
        return found
    if _suits_a_merge(tree, queries, fits, mode):
        codes = tree.levels[: tree.count]
        return merge_ranks.ranks(codes, queries.reshape(-1), mode == SearchMode.RANK_RIGHT).reshape(queries.shape)
    return search_many(tree, queries, flat_fits(fits), int(mode))


def search_in_groups(segment: Segment[HostArray], groups: HostArray, key_indices: HostArray) -> HostArray:
    """Large sorted batches, such as a time series, are counted in one pass over the keys instead of searched."""
    pairs, key_groups = segment.pairs, segment.groups
    assert pairs is not None
    assert key_groups is not None
    if key_indices.size >= max(pairs.count // KEYS_PER_SWEPT_QUERY, FEWEST_SWEPT) and pairs.count:
        group_count, flat = int(key_groups[pairs.rows[-1]]) + 1, plain(key_indices.reshape(-1))
        if group_count <= MOST_SWEPT_GROUPS and merge_ranks.is_sorted(flat):
            starts = search(pairs, np.arange(group_count + 1) << 32, None, SearchMode.RANK_LEFT)
            return sweep.positions(key_groups, starts, groups.reshape(-1), flat).reshape(groups.shape)
    return search(pairs, pair(groups, key_indices), None, SearchMode.RANK_LEFT)


def find_updated(segments: Segments[HostArray], queries: Queries[HostArray]) -> HostArray:
    """A removal takes all equal keys, so if the first of them has a tombstone there is none."""
    large, recent = segments.parts[0], segments.parts[-1]
    mode = SearchMode.ROW if large.removed is None else SearchMode.MATCH
    rows = search(large.keys, queries.values, queries.fits, mode)
    if large.removed is not None:
        given = large.keys.rows, large.removed.view, rows.ravel()
        run_ranges(_rows_of_live, rows.size, 4 * GRAIN, *given)
    if recent is not large:
        recent_views = recent.keys.view, NONE_REMOVED if recent.removed is None else recent.removed.view
        query_arrays = bits_of(queries.values), flat_fits(queries.fits)
        run_ranges(_find_the_rest, rows.size, GRAIN, *recent_views, *query_arrays, rows.ravel())
    return rows


def _suits_a_merge(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray | None, mode: SearchMode) -> bool:
    """Returns whether the queries are sorted, and about as many as the keys. With far more, a descent is faster."""
    if queries.size < FEWEST_SWEPT or fits is not None or mode >= SearchMode.ROW or tree.dtype.itemsize != 8:
        return False
    is_balanced = tree.count // KEYS_PER_SWEPT_QUERY <= queries.size <= tree.count * KEYS_PER_SWEPT_QUERY
    return is_balanced and merge_ranks.is_sorted(queries)


@borrowing_kernel
def _rows_of_live(start: int, stop: int, rows: HostArray, removed: Packed, answers: HostArray) -> None:
    """Turns positions, or -1, into rows."""
    tombstones, blocks, shift = unpack(removed, TombstoneView)
    for query in range(unsigned(start), unsigned(stop)):
        prefetch(rows, answers[min(query + unsigned(INTERLEAVED), unsigned(stop) - ONE)])
        position = unsigned(max(answers[query], 0))
        is_missing = (answers[query] < 0) | is_removed(tombstones, blocks, shift, position)
        answers[query] = signed(rows[position]) | -signed(is_missing)


@kernel
def _find_the_rest(
    start: int, stop: int, keys: Packed, removed: Packed, queries: HostArray, fits: HostArray, answers: HostArray
) -> None:
    """Searches a non-empty tree for the queries that have no answer yet and lie within its range."""
    tree, (tombstones, blocks, shift) = unpack(keys, TreeView), unpack(removed, TombstoneView)
    levels, rows, order = tree.levels, tree.rows, (tree.offset, tree.infinity, ZERO)
    least, greatest = unsigned(levels[0]), unsigned(levels[rows.size - 1])
    # Queries are collected until they fill a batch.
    gathered, codes = np.empty(2 * INTERLEAVED, UINT64), np.empty(2 * INTERLEAVED, UINT64)
    ranks = np.empty(2 * INTERLEAVED, UINT64)
    size = ZERO
    for first in range(unsigned(start), unsigned(stop), unsigned(INTERLEAVED)):
        last = min(first + unsigned(INTERLEAVED), unsigned(stop))
        for query in range(first, last):
            gathered[size], codes[size] = query, code_at(queries, query, order)
            size += unsigned((answers[query] < 0) & (codes[size] - least <= greatest - least))
        if size < INTERLEAVED and last < stop:
            continue
        descend(tree, codes[:size], ranks)
        for member in range(size):
            query, rank = gathered[member], ranks[member]
            is_equal = levels[rank] == codes[member] and not (fits.size and fits[query])
            if is_equal and not is_removed(tombstones, blocks, shift, rank):
                answers[query] = rows[rank]
        size = ZERO
