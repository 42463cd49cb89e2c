"""Lays out the links that elimination.py has counted, as a `Hierarchy`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import UINT32, HostArray, plain
from warpwood.devices.cpu.binary_search import lower_bound
from warpwood.devices.cpu.jit import kernel
from warpwood.devices.threads import run_ranges
from warpwood.graphs.cpu.elimination import MOST_HEIGHT, ROOT, Adjacency, Elimination, unsuitable_error
from warpwood.graphs.layout import DOWN, NO_WAY, UP, Hierarchy

GRAIN = 1 << 15  # vertices that are worth waking a thread for
LINK_BYTES = 48  # of a finished router, with float64 lengths


class Links(NamedTuple):
    """The fields of the same names in a `Hierarchy`."""

    offsets: HostArray
    highs: HostArray
    below_offsets: HostArray
    below: HostArray


def build(graph: Adjacency, tree: Elimination, edge_offsets: HostArray, heads: HostArray) -> Hierarchy[HostArray]:
    size = graph.size
    depths, sizes, levels = np.zeros(size, UINT32), np.ones(size, UINT32), np.zeros(size, UINT32)
    _measure_tree(tree.parents, depths, sizes, levels)
    if levels.max(initial=0) >= MOST_HEIGHT:
        raise unsuitable_error()
    offsets = np.zeros(size + 1, UINT32)
    np.cumsum(tree.degrees, out=offsets[1:])
    count = int(offsets[-1])
    with require_memory(f"a Router with {count:,} shortcuts", "search the Graph instead", "cpu", LINK_BYTES * count):
        links = Links(offsets, np.empty(count, UINT32), np.zeros(size + 1, UINT32), np.empty(count, UINT32))
        _list_links(graph, tree, links, offsets.copy())
        _list_below(links, links.below_offsets.copy())
        ways = np.empty(heads.size, UINT32)
        run_ranges(_find_ways, size, GRAIN, plain(edge_offsets), plain(heads), tree.ranks, links, ways)
        arrays = links._asdict() | {
            "order": tree.order,
            "ranks": tree.ranks,
            "depths": depths,
            "sizes": sizes,
            "lows": np.repeat(np.arange(size, dtype=UINT32), tree.degrees),
            "high_depths": depths.astype(np.uint16)[links.highs],
            "ways": ways,
            "by_level": np.argsort(levels.astype(np.uint16), kind="stable").astype(UINT32),
        }
    level_offsets = (0, *np.cumsum(np.bincount(levels)).tolist())
    return Hierarchy(**{name: plain(array) for name, array in arrays.items()}, level_offsets=level_offsets)


@kernel
def _measure_tree(parents: HostArray, depths: HostArray, sizes: HostArray, levels: HostArray) -> None:
    for vertex in range(parents.size):
        parent = parents[vertex]
        if parent != ROOT:
            sizes[parent] += sizes[vertex]
            if levels[parent] <= levels[vertex]:
                levels[parent] = levels[vertex] + 1
    for vertex in range(parents.size - 1, -1, -1):
        if parents[vertex] != ROOT:
            depths[vertex] = depths[parents[vertex]] + 1


@kernel
def _list_links(graph: Adjacency, tree: Elimination, links: Links, ends: HostArray) -> None:
    """Fills `highs` and `below_offsets`, by the same walk as `_count_links`. `ends` starts as the offsets."""
    (entry_offsets, neighbours), (order, ranks, parents, _), (offsets, highs, below_offsets, _) = graph, tree, links
    count = 0
    for rank in range(order.size):
        for entry in range(entry_offsets[order[rank]], entry_offsets[order[rank] + 1]):
            lower = ranks[neighbours[entry]]
            while lower < rank and (ends[lower] == offsets[lower] or highs[ends[lower] - 1] != rank):
                highs[ends[lower]] = rank
                ends[lower] += 1
                count += 1
                lower = parents[lower]
        below_offsets[rank + 1] = count


@kernel
def _list_below(links: Links, ends: HostArray) -> None:
    for link in range(links.highs.size):
        high = links.highs[link]
        links.below[ends[high]] = link
        ends[high] += 1


@kernel
def _find_ways(
    start: int, stop: int, edge_offsets: HostArray, heads: HostArray, ranks: HostArray, links: Links, ways: HostArray
) -> None:
    offsets, highs, _, _ = links
    for vertex in range(start, stop):
        for edge in range(edge_offsets[vertex], edge_offsets[vertex + 1]):
            tail, head = ranks[vertex], ranks[heads[edge]]
            low, high = (tail, head) if tail < head else (head, tail)
            link = lower_bound(highs, offsets[low], offsets[low + 1], high)
            ways[edge] = NO_WAY if tail == head else 2 * link + (UP if tail < head else DOWN)
