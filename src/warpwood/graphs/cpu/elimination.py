"""Counts the cost of eliminating a graph's vertices in a given order, before any link is stored.

The elimination tree comes from Liu's algorithm (1986). Vertex v then has a link from exactly those vertices that lie on
the tree's paths from its lower neighbours up to v. A *triangle* is two links up from one vertex, and setting the
weights visits each triangle once. Counting stops at the budget, so an unsuitable graph costs little.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT32, HostArray
from warpwood.devices.cpu.jit import kernel

# The budget is a fixed allowance plus an amount per vertex. Roads need about 5 links and 40 triangles a vertex,
# and a square grid of a million vertices about 35 and 7,000.
FREE_LINKS, LINKS_PER_VERTEX = 1 << 22, 64
FREE_TRIANGLES, TRIANGLES_PER_VERTEX = 1 << 28, 8192
MOST_LINKS = 2**31 - 1  # so that the number of a way fits in 32 bits
MOST_HEIGHT = 2**16  # so that a depth fits in 16 bits
ROOT = 2**32 - 1  # the parent of a root


class Adjacency(NamedTuple):
    """An undirected graph without loops or parallel edges. Each edge is listed at both ends."""

    offsets: HostArray  # int64
    neighbours: HostArray  # uint32

    @property
    def size(self) -> int:
        return self.offsets.size - 1


class Elimination(NamedTuple):
    """An elimination tree, as uint32 arrays. All but `ranks` are indexed by rank, and ranks are a postorder."""

    order: HostArray
    ranks: HostArray
    parents: HostArray
    degrees: HostArray  # links up


def unsuitable_error() -> ValueError:
    return ValueError(
        "this graph would need too many shortcuts: a Router suits networks that a few vertices cut in two, such as "
        "roads, and not social or dense ones; search the Graph itself, which has the same methods"
    )


def budget(size: int) -> tuple[int, int]:
    """Returns the most links and triangles that a graph of `size` vertices may have."""
    return min(FREE_LINKS + LINKS_PER_VERTEX * size, MOST_LINKS), FREE_TRIANGLES + TRIANGLES_PER_VERTEX * size


def adjacency_of(offsets: HostArray, heads: HostArray) -> Adjacency:
    size = offsets.size - 1
    with require_memory("preparing the graph", "search the Graph instead", "cpu", 64 * size + 16 * heads.size):
        return adjacency_from_edges(np.repeat(np.arange(size, dtype=UINT32), np.diff(offsets)), heads.copy(), size)


def adjacency_from_edges(tails: HostArray, heads: HostArray, size: int) -> Adjacency:
    graph = Adjacency(np.zeros(size + 1, INT64), np.empty(2 * tails.size, UINT32))
    _list_neighbours(tails, heads, graph)
    return Adjacency(graph.offsets, graph.neighbours[: _drop_repeats(graph, np.full(size, ROOT, UINT32))])


def eliminate(graph: Adjacency, order: HostArray) -> Elimination:
    """Returns the tree of `order`, renumbered in postorder with the same links. Raises ValueError over budget."""
    size = graph.size
    given = Elimination(order.astype(UINT32), _inverse(order), np.full(size, ROOT, UINT32), np.zeros(size, UINT32))
    _find_parents(graph, given, np.full(size, ROOT, UINT32))
    if not _count_links(graph, given, np.empty(size, UINT32), *budget(size)):
        raise unsuitable_error()
    new_ranks = np.empty(size, UINT32)
    _postorder(given.parents, np.ones(size, INT64), new_ranks)
    old_ranks = _inverse(new_ranks)
    parents = given.parents[old_ranks]
    parents[parents != ROOT] = new_ranks[parents[parents != ROOT]]
    return Elimination(given.order[old_ranks], new_ranks[given.ranks], parents, given.degrees[old_ranks])


def _inverse(order: HostArray) -> HostArray:
    indices = np.empty(order.size, UINT32)
    indices[order] = np.arange(order.size, dtype=UINT32)
    return indices


@kernel
def _list_neighbours(tails: HostArray, heads: HostArray, graph: Adjacency) -> None:
    """Fills the graph by a counting sort. Each offset starts at the end of its list, and falls to the start."""
    offsets, neighbours = graph
    for edge in range(tails.size):
        offsets[tails[edge]] += 1
        offsets[heads[edge]] += 1
    for vertex in range(1, offsets.size):
        offsets[vertex] += offsets[vertex - 1]
    for edge in range(tails.size):
        tail, head = tails[edge], heads[edge]
        offsets[tail] -= 1
        neighbours[offsets[tail]] = head
        offsets[head] -= 1
        neighbours[offsets[head]] = tail


@kernel
def _drop_repeats(graph: Adjacency, seen_from: HostArray) -> int:
    """Removes parallel edges and loops in place. Returns how many entries are left."""
    offsets, neighbours = graph
    kept = 0
    for vertex in range(seen_from.size):
        first, offsets[vertex] = offsets[vertex], kept
        seen_from[vertex] = vertex
        for entry in range(first, offsets[vertex + 1]):
            other = neighbours[entry]
            neighbours[kept] = other
            kept += seen_from[other] != vertex
            seen_from[other] = vertex
    offsets[seen_from.size] = kept
    return kept


@kernel
def _find_parents(graph: Adjacency, tree: Elimination, skips: HostArray) -> None:
    """Fills in the parents. `skips` maps each vertex to its highest known ancestor (path compression)."""
    (offsets, neighbours), (order, ranks, parents, _) = graph, tree
    for rank in range(order.size):
        for entry in range(offsets[order[rank]], offsets[order[rank] + 1]):
            lower = ranks[neighbours[entry]]
            while lower < rank:
                onward, skips[lower] = skips[lower], rank
                if onward == ROOT:
                    parents[lower] = rank
                lower = onward


@kernel
def _count_links(graph: Adjacency, tree: Elimination, linked_to: HostArray, links: int, triangles: int) -> bool:
    """Fills in the degrees. Returns whether they stay within a budget of `links` and `triangles`."""
    (offsets, neighbours), (order, ranks, parents, degrees) = graph, tree
    for rank in range(order.size):
        linked_to[rank] = rank
        for entry in range(offsets[order[rank]], offsets[order[rank] + 1]):
            lower = ranks[neighbours[entry]]
            while lower < rank and linked_to[lower] != rank:
                linked_to[lower] = rank
                links -= 1
                triangles -= degrees[lower]
                degrees[lower] += 1
                lower = parents[lower]
        if links < 0 or triangles < 0:
            return False
    return True


@kernel
def _postorder(parents: HostArray, sizes: HostArray, new_ranks: HostArray) -> None:
    """Numbers the vertices in postorder. Children keep their order, so a postorder is unchanged. `sizes` is ones."""
    for vertex in range(parents.size):
        if parents[vertex] != ROOT:
            sizes[parents[vertex]] += sizes[vertex]
    # Once a vertex has its rank, its entry is the end of the ranks that are left for its remaining children.
    ends, end_for_roots = sizes, parents.size
    for vertex in range(parents.size - 1, -1, -1):
        parent = parents[vertex]
        if parent == ROOT:
            new_ranks[vertex] = end_for_roots - 1
            end_for_roots -= sizes[vertex]
        else:
            new_ranks[vertex] = ends[parent] - 1
            ends[parent] -= sizes[vertex]
        ends[vertex] = new_ranks[vertex]
