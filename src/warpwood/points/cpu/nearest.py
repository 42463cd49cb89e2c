"""The k nearest points of each query.

A search starts in the query's own leaves and climbs. At each height it looks at the other child, and goes down into it,
nearer child first, if its box could hold something better than the worst entry so far. A box that can only tie counts
if it has a lower row. Pending subtrees are kept as one bit for each height, so there is no stack.

Most of the work is inserting points that later drop out. So a search first tries a bound just above the last sum of the
query before it, which lies close by. If it finds k points within that they are the nearest; if not, it starts over.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import CACHE_LINE, INT64, HostArray, aligned_empty
from warpwood.devices.cpu.intrinsics import local_record, pick, prefetch, trailing_zeros
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.best_list import SHORT, WAITING, BestList, clear, finish, new_lists, offer, room_to_sort
from warpwood.points.cpu.flags import flags_below, flags_between, flags_up_to
from warpwood.points.cpu.metric import bound_of, distance_of, periods_in
from warpwood.points.cpu.vectors import extremes, least_sum, least_sums, twin_sums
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

SPARE_DEVIATIONS = 3.0  # of a Poisson count, by which a first try's volume is too large; fewer mean more second tries


class Scratch(NamedTuple):
    sums: HostArray  # of a twin
    best: BestList  # the best sums so far, with their rows as tags


class Answers(NamedTuple):
    """The results, indexed by query and rank."""

    rows: HostArray
    distances: HostArray


def nearest(tree: KDArrays[HostArray], queries: Queries[HostArray], k: int) -> tuple[HostArray, HostArray]:
    dtype, shape, size = queries.points.dtype, (*queries.shape, k), min(k, tree.count)
    rows, distances = np.empty(shape, INT64), np.empty(shape, dtype)
    given = tree.view, periods_in(tree.space, dtype), query_fields(queries)

    def search_range(start: int, stop: int) -> None:
        sums, lists = aligned_empty(TWIN, dtype), new_lists(size + room_to_sort(size))
        _search_all(start, stop, *given, sums, lists, rows.reshape(-1, k), distances.reshape(-1, k))

    if rows.size:
        run_ranges(search_range, rows.size // k, GRAIN // k + 1)
    return rows, distances


@borrowing_kernel
def _search_all(
    start: int,
    stop: int,
    packed: Packed,
    periods: HostArray,
    fields: tuple[Any, ...],
    sums: HostArray,
    lists: HostArray,
    rows: HostArray,
    distances: HostArray,
) -> None:
    tree, queries, answers = search_view(packed, periods), QueriesView(*fields), Answers(rows, distances)
    scratch = Scratch(sums, BestList(lists[: lists.size // 2], lists[lists.size // 2 :], local_record(WAITING).of[:]))
    k, dims = answers.rows.shape[1], queries.points.shape[1]
    real, best = scratch.sums.dtype.type, scratch.best
    slack = (1 + SPARE_DEVIATIONS / np.sqrt(k)) ** (2 / dims) if k > 1 else np.inf
    radius, bound, guess = np.nan, real(-1), np.inf
    for slot in range(start, stop):
        _prefetch_answer(answers, fetch_ahead(queries, slot))
        query = queries.order[slot]
        if radius_of(queries, query) != radius:
            radius = radius_of(queries, query)
            bound = bound_of(radius, tree.spherical, scratch.sums)
        first, last = range_of(tree.starts, queries.points, queries.groups, query)
        size = min(k, last - first)
        trial = real(guess) if guess < bound else bound
        while size:
            clear(best, size, trial)
            search(tree, queries.points[query], first, last, signed(queries.homes[slot]), scratch, size)
            finish(best, size)
            if trial == bound or best.tags[size - 1] < np.inf:
                guess = slack * best.keys[size - 1]
                break
            trial = bound
        write_answer(rows[query], distances[query], best, size, tree.spherical, sums)


@inline
def _prefetch_answer(answers: Answers, query: int) -> None:
    k = answers.rows.shape[1]
    for index in range(query * k, query * k + min(k, SHORT), CACHE_LINE // 8):
        prefetch(answers.rows, index)
        prefetch(answers.distances, index)


@inline
def write_answer(
    rows: HostArray, distances: HostArray, best: BestList, size: int, spherical: bool, sums: HostArray
) -> None:
    """Writes one query's. The arithmetic has the dtype of `sums`."""
    for index in range(unsigned(len(rows))):
        if index < size and best.tags[index] < np.inf:
            rows[index] = signed(best.tags[index])
            distances[index] = distance_of(sums.dtype.type(best.keys[index]), spherical)
        else:
            rows[index] = -1
            distances[index] = np.inf


@inline
def search(tree: KDTreeView, point: HostArray, first: int, last: int, home: int, scratch: Scratch, size: int) -> None:
    real, best, worst = scratch.sums.dtype.type, scratch.best, unsigned(size - 1)
    low, high, top = end_leaves(tree.leaves, first, last)
    node, height, waiting = home >> 1, 1, (1 << top) - 2
    while True:
        if height == 1:
            _scan(tree, point, 2 * node - tree.leaves, first, last, scratch, size)
        bound, row = real(best.keys[worst]), best.tags[worst]
        while True:  # up, to a subtree that is worth a look
            if not waiting:
                return
            above = signed(trailing_zeros(unsigned(waiting)))
            waiting &= waiting - 1
            node, height = node >> (above - height) ^ 1, above
            total = least_sum(tree.boxes, node, point, tree.periods)
            if _may_improve(tree, node, total, bound, row) and low >> height <= node <= high >> height:
                break
        while height > 1:  # down, for as long as the nearer child is worth a look
            left, right = least_sums(tree.boxes, 2 * node, point, tree.periods)
            if 2 * node < low >> (height - 1):
                left = real(np.inf)
            if 2 * node >= high >> (height - 1):
                right = real(np.inf)
            goes_right = right < left
            if right == left:
                goes_right = tree.least_rows[2 * node + 1] < tree.least_rows[2 * node]
            if not _may_improve(tree, 2 * node + goes_right, pick(goes_right, right, left), bound, row):
                break
            node, height = 2 * node + goes_right, height - 1
            waiting |= signed(pick(goes_right, left, right) <= bound) << height


@inline
def _may_improve(tree: KDTreeView, node: int, total: float, bound: float, row: float) -> bool:
    return total <= bound and (total < bound or tree.least_rows[node] < row)


@inline
def _scan(tree: KDTreeView, point: HostArray, leaf: int, first: int, last: int, scratch: Scratch, size: int) -> None:
    """Offers the points of this leaf and the next that are close enough."""
    (sums, best), begin, worst = scratch, leaf * LEAF, unsigned(size - 1)
    twin_sums(tree.points, leaf, point, tree.periods, sums)
    bound = sums.dtype.type(best.keys[worst])
    if size == 1 and first <= begin and begin + TWIN <= last:
        bound = min(bound, extremes(sums, 0, TWIN)[0])
    flags = flags_up_to(sums, 0, bound) & flags_between(first - begin, last - begin)
    while flags:
        index = trailing_zeros(unsigned(flags))
        flags &= flags - 1
        total, row = np.float64(sums[index]), np.float64(tree.rows[unsigned(begin) + index])
        if total == best.keys[worst] and row > best.tags[worst]:  # when one tie loses, many may: drop them together
            flags &= flags_below(sums, 0, sums[index]) | flags_below(tree.rows, begin, np.uint32(best.tags[worst]))
        else:
            offer(best, size, total, row)
