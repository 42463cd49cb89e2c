"""The points within a radius of each query: one pass counts them, a second lists them, and a third sorts the lists.

A search goes through the tree from left to right, and skips each box that is too far. When it only counts, it also
skips a box that lies wholly within the radius, whose number of points follows from its position in the tree.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, HostArray, aligned_empty, plain
from warpwood.devices.cpu.intrinsics import count_ones, trailing_zeros
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.best_list import new_ranking, room_to_sort, sort
from warpwood.points.cpu.flags import flags_between, flags_up_to
from warpwood.points.cpu.metric import bound_of, distance_of
from warpwood.points.cpu.vectors import greatest_sum, least_sum, twin_sums
from warpwood.points.cpu.views import GRAIN, Asked, Index, end_leaves, fetch_ahead, radius_of, range_of
from warpwood.points.layout import LEAF, TWIN, Queries, Tree


class Found(NamedTuple):
    """The output of a search. If `rows` is empty, the search only counts."""

    ends: HostArray  # by query: where its list starts, and after the search where it ends
    rows: HostArray
    sums: HostArray


def count(tree: Tree[HostArray], queries: Queries[HostArray]) -> HostArray:
    counts = np.zeros(queries.shape, INT64)
    _find(tree, queries, Found(counts.reshape(-1), np.empty(0, INT64), np.empty(0, queries.points.dtype)))
    return counts


def collect(
    tree: Tree[HostArray], queries: Queries[HostArray], offsets: HostArray, total: int, longest: int
) -> tuple[HostArray, HostArray]:
    rows, distances = np.empty(total, INT64), np.empty(total, queries.points.dtype)

    def sort_some(start: int, stop: int) -> None:
        lists = plain(offsets[start : stop + 1])
        keys, tags, _ = new_ranking(room_to_sort(int(np.diff(lists).max())))
        _sort_lists(lists, queries.later_only, tree.space.spherical, keys, tags, rows, distances)

    if total:
        _find(tree, queries, Found(offsets[:-1].copy(), rows, distances))
        run_ranges(sort_some, queries.count, GRAIN // longest + 1)
    return rows, distances


def _find(tree: Tree[HostArray], queries: Queries[HostArray], found: Found) -> None:
    views = Index.of(tree, found.sums.dtype), Asked.of(queries)

    def search(start: int, stop: int) -> None:
        _search_all(start, stop, *views, queries.later_only, aligned_empty(TWIN, found.sums.dtype), found)

    run_ranges(search, queries.count, GRAIN // 4)


@borrowing_kernel
def _search_all(
    start: int, stop: int, index: Index, asked: Asked, later_only: bool, sums: HostArray, found: Found
) -> None:
    radius, bound = np.nan, sums.dtype.type(-1)
    for slot in range(start, stop):
        fetch_ahead(asked, slot)
        query = asked.order[slot]
        if radius_of(asked, query) != radius:
            radius = radius_of(asked, query)
            bound = bound_of(radius, index.spherical, sums)
        first, last = range_of(index.starts, asked.points, asked.groups, query)
        if first < last:
            least_row = query + 1 if later_only else 0
            ball = asked.points[query], bound, least_row
            found.ends[query] = _search(index, ball, first, last, sums, found, found.ends[query])


@inline
def _search(
    index: Index, ball: tuple[HostArray, float, int], first: int, last: int, sums: HostArray, found: Found, end: int
) -> int:
    point, bound, least_row = ball
    low, high, top = end_leaves(index.leaves, first, last)
    node, height = low >> top, top
    while True:
        if low >> height <= node <= high >> height and least_sum(index.boxes, node, point, index.periods) <= bound:
            begin = ((node << height) - index.leaves) * LEAF
            may_skip = not found.rows.size and (not least_row or index.least_rows[node] >= least_row)
            if may_skip and greatest_sum(index.boxes, node, point, index.periods) <= bound:
                end += min(begin + (LEAF << height), last) - max(begin, first)
            elif height > 1:
                node, height = 2 * node, height - 1
                continue
            else:
                twin_sums(index.points, begin // LEAF, point, index.periods, sums)
                flags = flags_up_to(sums, 0, bound) & flags_between(first - begin, last - begin)
                end = _take(index.rows[begin:], sums, flags, least_row, found, end)
        climb = signed(trailing_zeros(unsigned(node + 1)))
        node, height = (node + 1) >> climb, height + climb
        if height >= top:
            return end


@inline
def _take(rows: HostArray, sums: HostArray, flags: int, least_row: int, found: Found, end: int) -> int:
    if not (least_row or found.rows.size):
        return end + count_ones(flags)
    while flags:
        place = trailing_zeros(unsigned(flags))
        flags &= flags - 1
        if rows[place] >= least_row:
            if found.rows.size:
                found.rows[end], found.sums[end] = rows[place], sums[place]
            end += 1
    return end


@borrowing_kernel
def _sort_lists(
    offsets: HostArray,
    by_row: bool,
    spherical: bool,
    keys: HostArray,
    tags: HostArray,
    rows: HostArray,
    sums: HostArray,
) -> None:
    """Sorts each list, and turns its sums into distances."""
    row_column, sum_column = (keys, tags) if by_row else (tags, keys)
    for query in range(offsets.size - 1):
        start = offsets[query]
        size = offsets[query + 1] - start
        for place in range(size):
            row_column[place], sum_column[place] = rows[start + place], sums[start + place]
        first = sort(keys, tags, signed(0), size, keys.size // 2)
        for place in range(size):
            rows[start + place] = signed(row_column[first + place])
            sums[start + place] = distance_of(sums.dtype.type(sum_column[first + place]), spherical)
