"""The k nearest points of each query.

A search starts in the query's own leaves and climbs. At each height it looks at the other child, and goes down into it,
nearer child first, if its box could hold something better than the worst entry so far. A box that can only tie counts
if it has a lower row. The subtrees that still wait are one bit a height, so there is no stack.

Most of the work is inserting points that later drop out. So a search first tries a bound just above the last sum of the
query before it, which lies close by. If it finds k points within that they are the nearest; if not, it starts over.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import CACHE_LINE, INT64, HostArray, aligned_empty
from warpwood.devices.cpu.intrinsics import pick, prefetch, trailing_zeros
from warpwood.devices.cpu.jit import inline, signed, unsigned
from warpwood.devices.cpu.phases import borrowing_kernel
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.arguments import (
    GRAIN,
    Asked,
    Index,
    asked_of,
    end_leaves,
    fetch_ahead,
    index_of,
    range_of,
)
from warpwood.points.cpu.flags import flags_below, flags_between, flags_up_to
from warpwood.points.cpu.metric import bound_of, distance_of
from warpwood.points.cpu.ranking import SHORT, Ranking, clear, finish, new_ranking, offer, room_to_rank
from warpwood.points.cpu.vectors import extremes, least_sum, least_sums, twin_sums
from warpwood.points.layout import LEAF, TWIN, Queries, Tree

SPARE_DEVIATIONS = 3.0  # of a Poisson count, by which a first try's volume is too large; fewer mean more second tries


class Scratch(NamedTuple):
    sums: HostArray  # of a twin
    ranking: Ranking  # the best sums so far, with their rows as tags


def nearest(tree: Tree[HostArray], queries: Queries[HostArray], k: int) -> tuple[HostArray, HostArray]:
    dtype, shape = queries.points.dtype, (*queries.shape, k)
    rows, distances = np.empty(shape, INT64), np.empty(shape, dtype)
    index, asked = index_of(tree, dtype), asked_of(queries)

    def search(start: int, stop: int) -> None:
        scratch = Scratch(aligned_empty(TWIN, dtype), new_ranking(room_to_rank(min(k, tree.count))))
        _search_all(start, stop, index, asked, scratch, rows.reshape(-1, k), distances.reshape(-1, k))

    if rows.size:
        run_ranges(search, queries.count, GRAIN // k + 1)
    return rows, distances


@borrowing_kernel
def _search_all(start: int, stop: int, index: Index, asked: Asked, best: Scratch, rows: Any, distances: Any) -> None:
    k, radius, bound = rows.shape[1], np.nan, best.sums.dtype.type(-1)
    guess, slack = np.inf, (1 + SPARE_DEVIATIONS / np.sqrt(k)) ** (2 / asked.points.shape[1]) if k > 1 else np.inf
    for slot in range(start, stop):
        soon = fetch_ahead(asked, slot) * k
        for place in range(soon, soon + min(k, SHORT), CACHE_LINE // 8):
            prefetch(rows, place)
            prefetch(distances, place)
        query = asked.order[slot]
        if asked.radii[min(query, asked.radii.size - 1)] != radius:
            radius = asked.radii[min(query, asked.radii.size - 1)]
            bound = bound_of(radius, index.spherical, best.sums)
        first, last = range_of(index.starts, asked.points, asked.groups, query)
        size = min(k, last - first)
        trial = best.sums.dtype.type(guess) if guess < bound else bound
        while size:
            clear(best.ranking, size, trial)
            _search(index, asked.points[query], first, last, signed(asked.homes[slot]), best, size)
            finish(best.ranking, size)
            if trial == bound or best.ranking.tags[size - 1] < np.inf:
                guess = slack * best.ranking.keys[size - 1]
                break
            trial = bound
        for place in range(k):
            if place < size and best.ranking.tags[place] < np.inf:
                rows[query, place] = signed(best.ranking.tags[place])
                distances[query, place] = distance_of(best.sums.dtype.type(best.ranking.keys[place]), index.spherical)
            else:
                rows[query, place] = -1
                distances[query, place] = np.inf


@inline
def _search(index: Index, point: Any, first: int, last: int, home: int, best: Scratch, size: int) -> None:
    low, high, top = end_leaves(index.leaves, first, last)
    node, height, waiting = home >> 1, 1, (1 << top) - 2
    worst = unsigned(size - 1)
    while True:
        if height == 1:
            _scan(index, point, 2 * node - index.leaves, first, last, best, size)
        bound, row = best.sums.dtype.type(best.ranking.keys[worst]), best.ranking.tags[worst]
        while True:  # up, to a subtree that is worth a look
            if not waiting:
                return
            above = signed(trailing_zeros(unsigned(waiting)))
            waiting &= waiting - 1
            node, height = node >> (above - height) ^ 1, above
            total = least_sum(index.boxes, node, point, index.periods)
            if _may_improve(index, node, total, bound, row) and low >> height <= node <= high >> height:
                break
        while height > 1:  # down, for as long as the nearer child is
            left, right = least_sums(index.boxes, 2 * node, point, index.periods)
            if 2 * node < low >> (height - 1):
                left = best.sums.dtype.type(np.inf)
            if 2 * node >= high >> (height - 1):
                right = best.sums.dtype.type(np.inf)
            goes_right = right < left
            if right == left:
                goes_right = index.least_rows[2 * node + 1] < index.least_rows[2 * node]
            if not _may_improve(index, 2 * node + goes_right, pick(goes_right, right, left), bound, row):
                break
            node, height = 2 * node + goes_right, height - 1
            waiting |= signed(pick(goes_right, left, right) <= bound) << height


@inline
def _may_improve(index: Index, node: int, total: Any, bound: Any, row: float) -> Any:
    return total <= bound and (total < bound or index.least_rows[node] < row)


@inline
def _scan(index: Index, point: Any, leaf: int, first: int, last: int, best: Scratch, size: int) -> None:
    """Offers the points of this leaf and the next that are close enough."""
    begin, worst = leaf * LEAF, unsigned(size - 1)
    rows, bound = index.rows[begin:], best.sums.dtype.type(best.ranking.keys[worst])
    twin_sums(index.points, leaf, point, index.periods, best.sums)
    if size == 1 and first <= begin and begin + TWIN <= last:
        bound = min(bound, extremes(best.sums, 0, TWIN)[0])
    flags = flags_up_to(best.sums, 0, bound) & flags_between(first - begin, last - begin)
    while flags:
        place = trailing_zeros(unsigned(flags))
        flags &= flags - 1
        total, row = np.float64(best.sums[place]), np.float64(rows[place])
        if total == best.ranking.keys[worst] and row > best.ranking.tags[worst]:  # where one tie loses, many may
            flags &= flags_below(best.sums, 0, best.sums[place]) | flags_below(
                rows, 0, np.uint32(best.ranking.tags[worst])
            )
        else:
            offer(best.ranking, size, total, row)
