"""The points within a radius of each query: one pass counts them, a second lists them, and a third sorts the lists.

A search goes through the tree from left to right, and skips each box that is too far. When it only counts, it also
skips a box that lies wholly within the radius, whose number of points follows from its position in the tree.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from warpwood.arrays.memory import INT64, HostArray, aligned_empty, plain
from warpwood.devices.cpu.intrinsics import count_ones, trailing_zeros
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.best_list import new_lists, room_to_sort, sort
from warpwood.points.cpu.flags import flags_between, flags_up_to
from warpwood.points.cpu.metric import bound_of, distance_of, periods_in
from warpwood.points.cpu.vectors import greatest_sum, least_sum, twin_sums
from warpwood.points.cpu.views import (
    GRAIN,
    KDTreeView,
    QueriesView,
    end_leaves,
    fetch_ahead,
    query_fields,
    radius_of,
    range_of,
    search_view,
)
from warpwood.points.layout import LEAF, TWIN, KDArrays, Queries

Ball: TypeAlias = tuple[HostArray, float, int]  # a query, its greatest sum, and the least row that it may find


class Matches(NamedTuple):
    """The output of a search. If `rows` is empty, the search only counts."""

    ends: HostArray  # by query: where its list starts, and after the search where it ends
    rows: HostArray
    sums: HostArray


def count(tree: KDArrays[HostArray], queries: Queries[HostArray]) -> HostArray:
    counts = np.zeros(queries.shape, INT64)
    _find(tree, queries, Matches(counts.reshape(-1), np.empty(0, INT64), np.empty(0, queries.points.dtype)))
    return counts


def collect(
    tree: KDArrays[HostArray], queries: Queries[HostArray], offsets: HostArray, total: int, longest: int
) -> tuple[HostArray, HostArray]:
    rows, distances = np.empty(total, INT64), np.empty(total, queries.points.dtype)

    def sort_some(start: int, stop: int) -> None:
        lists = plain(offsets[start : stop + 1])
        keys, tags = new_lists(room_to_sort(int(np.diff(lists).max()))).reshape(2, -1)
        _sort_lists(lists, queries.later_only, tree.space.spherical, keys, tags, rows, distances)

    if total:
        _find(tree, queries, Matches(offsets[:-1].copy(), rows, distances))
        run_ranges(sort_some, queries.count, GRAIN // longest + 1)
    return rows, distances


def _find(tree: KDArrays[HostArray], queries: Queries[HostArray], found: Matches) -> None:
    given = tree.view, periods_in(tree.space, found.sums.dtype), query_fields(queries), queries.later_only

    def search(start: int, stop: int) -> None:
        _search_all(start, stop, *given, aligned_empty(TWIN, found.sums.dtype), tuple(found))

    run_ranges(search, queries.count, GRAIN // 4)


@borrowing_kernel
def _search_all(
    start: int,
    stop: int,
    packed: Packed,
    periods: HostArray,
    fields: tuple[Any, ...],
    later_only: bool,
    sums: HostArray,
    outputs: tuple[Any, ...],
) -> None:
    tree, queries, found = search_view(packed, periods), QueriesView(*fields), Matches(*outputs)
    radius, bound = np.nan, sums.dtype.type(-1)
    for slot in range(start, stop):
        fetch_ahead(queries, slot)
        query = queries.order[slot]
        if radius_of(queries, query) != radius:
            radius = radius_of(queries, query)
            bound = bound_of(radius, tree.spherical, sums)
        first, last = range_of(tree.starts, queries.points, queries.groups, query)
        if first < last:
            least_row = query + 1 if later_only else 0
            ball = queries.points[query], bound, least_row
            found.ends[query] = _search(tree, ball, first, last, sums, found, found.ends[query])


@inline
def _search(tree: KDTreeView, ball: Ball, first: int, last: int, sums: HostArray, found: Matches, end: int) -> int:
    point, bound, least_row = ball
    low, high, top = end_leaves(tree.leaves, first, last)
    node, height = low >> top, top
    while True:
        if low >> height <= node <= high >> height and least_sum(tree.boxes, node, point, tree.periods) <= bound:
            begin = ((node << height) - tree.leaves) * LEAF
            may_skip = not found.rows.size and (not least_row or tree.least_rows[node] >= least_row)
            if may_skip and greatest_sum(tree.boxes, node, point, tree.periods) <= bound:
                end += min(begin + (LEAF << height), last) - max(begin, first)
            elif height > 1:
                node, height = 2 * node, height - 1
                continue
            else:
                twin_sums(tree.points, begin // LEAF, point, tree.periods, sums)
                flags = flags_up_to(sums, 0, bound) & flags_between(first - begin, last - begin)
                end = _take(tree.rows[begin:], sums, flags, least_row, found, end)
        climb = signed(trailing_zeros(unsigned(node + 1)))
        node, height = (node + 1) >> climb, height + climb
        if height >= top:
            return end


@inline
def _take(rows: HostArray, sums: HostArray, flags: int, least_row: int, found: Matches, end: int) -> int:
    if not (least_row or found.rows.size):
        return end + count_ones(flags)
    while flags:
        index = trailing_zeros(unsigned(flags))
        flags &= flags - 1
        if rows[index] >= least_row:
            if found.rows.size:
                found.rows[end], found.sums[end] = rows[index], sums[index]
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
        for index in range(size):
            row_column[index], sum_column[index] = rows[start + index], sums[start + index]
        first = sort(keys, tags, signed(0), size, keys.size // 2)
        for index in range(size):
            rows[start + index] = signed(row_column[first + index])
            sums[start + index] = distance_of(sums.dtype.type(sum_column[first + index]), spherical)
