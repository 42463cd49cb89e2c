"""The order in which a router takes vertices out: nested dissection (George, 1973), by METIS.

A few vertices that cut the graph in two go last, and each half is ordered in the same manner. Any order gives right
answers; this one keeps the links few and the tree low.

METIS takes most of the time, so it is spared two things. Vertices of low degree are peeled off first. And a large graph
is first tried coarsened, which shows at once if no small cut divides it.
"""

from __future__ import annotations

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT8, UINT32, HostArray
from warpwood.devices.cpu.jit import kernel
from warpwood.graphs.cpu.elimination import Neighbours, budget, eliminate, joining, unsuitable
from warpwood.graphs.cpu.metis import metis_order

# Taking out a vertex of this degree adds no more edges than it removes, and makes no cut larger.
MOST_PEELED_DEGREE = 3
WORTH_PEELING = 16  # rounds go on while they take one vertex in this many
REGIONS = 4096  # the vertices of a coarsened graph. More would show milder faults, but take longer.
METIS_BYTES = 64  # for each vertex and each entry of a graph, roughly
UNDECIDED, PEELED, KEPT = range(3)
NO_REGION = 2**32 - 1


def refuse_unsuitable(graph: Neighbours) -> None:
    """Merging connected vertices never makes a graph harder to cut, so a refusal of the coarsened one is safe."""
    _refuse_dense(graph)
    if graph.size > 2 * REGIONS and graph.others.size > 4 * REGIONS:
        coarse = _coarsened(graph)
        _refuse_dense(coarse)
        eliminate(coarse, nested_dissection(coarse))


def nested_dissection(graph: Neighbours) -> HostArray:
    """The vertices, from the first to go to the last."""
    vertices, rounds = np.arange(graph.size, dtype=UINT32), []
    while vertices.size:
        states = np.full(graph.size, UNDECIDED, UINT8)
        _choose_peeled(graph, states)
        is_kept = states != PEELED
        peeled = vertices[~is_kept]
        if WORTH_PEELING * peeled.size < vertices.size:
            break
        tails, heads = np.empty((2, graph.others.size // 2), UINT32)
        count = _list_remaining(graph, is_kept, np.cumsum(is_kept) - 1, tails, heads)
        rounds.append(peeled)
        vertices = vertices[is_kept]
        graph = joining(tails[:count], heads[:count], vertices.size)
    return np.concatenate([*rounds, vertices[_metis(graph)] if vertices.size else vertices])


def _metis(graph: Neighbours) -> HostArray:
    nbytes = METIS_BYTES * (graph.size + graph.others.size)
    with require_memory("ordering the graph", "search the Graph instead", "cpu", nbytes):
        return metis_order(graph.offsets, graph.others)


def _refuse_dense(graph: Neighbours) -> None:
    """Every edge is a link, and the triangles are fewest if all vertices have equally many links up."""
    links, (most_links, most_triangles) = graph.others.size // 2, budget(graph.size)
    if links > most_links or links * (links - graph.size) > 2 * graph.size * most_triangles:
        raise unsuitable()


def _coarsened(graph: Neighbours) -> Neighbours:
    """A vertex for each region, and an edge where two touch. Regions grow from the ends of evenly spaced edges."""
    seeds = np.unique(graph.others[np.linspace(0, graph.others.size - 1, REGIONS).astype(INT64)])
    regions, queue = np.full(graph.size, NO_REGION, UINT32), np.empty(graph.size, UINT32)
    regions[seeds], queue[: seeds.size] = np.arange(seeds.size), seeds
    touching = np.zeros((seeds.size, seeds.size), bool)
    _grow_regions(graph, queue, regions, touching)
    tails, heads = np.divmod(np.flatnonzero(touching), seeds.size)
    return joining(tails.astype(UINT32), heads.astype(UINT32), seeds.size)


@kernel
def _grow_regions(graph: Neighbours, queue: HostArray, regions: HostArray, touching: HostArray) -> None:
    """A breadth-first search from all the seeds, which open the queue."""
    offsets, others = graph
    done, queued = 0, len(touching)
    while done < queued:
        vertex = queue[done]
        done += 1
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            other = others[entry]
            if regions[other] == NO_REGION:
                regions[other] = regions[vertex]
                queue[queued] = other
                queued += 1
            elif regions[other] > regions[vertex]:
                touching[regions[vertex], regions[other]] = True


@kernel
def _choose_peeled(graph: Neighbours, states: HostArray) -> None:
    """The lowest degrees first, and no two neighbours, so that a round adds at most one level to the tree."""
    offsets, others = graph
    for degree in range(1, MOST_PEELED_DEGREE + 1):
        for vertex in range(states.size):
            if states[vertex] == UNDECIDED and offsets[vertex + 1] - offsets[vertex] <= degree:
                states[vertex] = PEELED
                for entry in range(offsets[vertex], offsets[vertex + 1]):
                    states[others[entry]] = KEPT


@kernel
def _list_remaining(
    graph: Neighbours, is_kept: HostArray, numbers: HostArray, tails: HostArray, heads: HostArray
) -> int:
    """The edges among kept vertices, and among the neighbours of each peeled one, in new numbers. Says how many."""
    offsets, others = graph
    count = 0
    for vertex in range(is_kept.size):
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            other = others[entry]
            if not is_kept[vertex]:
                for earlier in range(offsets[vertex], entry):
                    tails[count], heads[count] = numbers[others[earlier]], numbers[other]
                    count += 1
            elif is_kept[other] and vertex < other:
                tails[count], heads[count] = numbers[vertex], numbers[other]
                count += 1
    return count
