"""The order in which a router eliminates vertices: nested dissection (George, 1973), by METIS.

A separator, a few vertices that cut the graph in two, goes last, and each half is ordered recursively. Any order
produces correct answers; this one keeps the links few and the elimination tree shallow.

METIS takes most of the time, so two steps reduce its work. Vertices of low degree are peeled off first. And a large
graph is first tried in a coarsened form, which quickly shows if it has no small separator.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT8, UINT32, HostArray
from warpwood.devices.cpu.jit import kernel
from warpwood.graphs.cpu.elimination import Adjacency, adjacency_from_edges, budget, eliminate, unsuitable_error
from warpwood.graphs.cpu.metis import Metis

# Eliminating a vertex of this degree adds no more edges than it removes, and makes no cut larger.
MOST_PEELED_DEGREE = 3
WORTH_PEELING = 16  # rounds continue while they remove at least one vertex in this many
REGIONS = 4096  # the vertices of a coarsened graph. More would detect milder problems, but take longer.
TINY = 64  # vertices, for which any order is quicker than starting METIS's process
METIS_BYTES = 64  # for each vertex and each entry of a graph, roughly
UNDECIDED, PEELED, KEPT = range(3)
NO_REGION = 2**32 - 1


class Peeled(NamedTuple):
    rounds: list[HostArray]  # the vertices that each took off
    vertices: HostArray  # those that are left
    core: Adjacency  # and their graph


def nested_dissection(graph: Adjacency, metis: Metis) -> HostArray:
    """Returns the vertices in elimination order, or raises ValueError if the graph is too hard to cut."""
    _check_sparse(graph)
    if graph.size <= 2 * REGIONS or graph.neighbours.size <= 4 * REGIONS:
        return _order(_peel(graph), metis)
    metis.start()
    peeled, coarse = _peel(graph), _coarsen(graph)
    _check_sparse(coarse)
    eliminate(coarse, _order(_peel(coarse), metis))  # coarsening never makes cuts harder, so it is a safe test
    return _order(peeled, metis)


def _order(peeled: Peeled, metis: Metis) -> HostArray:
    rounds, vertices, core = peeled
    return np.concatenate([*rounds, vertices[_order_core(core, metis)] if vertices.size else vertices])


def _peel(graph: Adjacency) -> Peeled:
    vertices, rounds = np.arange(graph.size, dtype=UINT32), []
    while vertices.size:
        states = np.full(graph.size, UNDECIDED, UINT8)
        _choose_peeled(graph, states)
        is_kept = states != PEELED
        peeled = vertices[~is_kept]
        if WORTH_PEELING * peeled.size < vertices.size:
            break
        tails, heads = np.empty((2, graph.neighbours.size // 2), UINT32)
        count = _list_remaining(graph, is_kept, np.cumsum(is_kept) - 1, tails, heads)
        rounds.append(peeled)
        vertices = vertices[is_kept]
        graph = adjacency_from_edges(tails[:count], heads[:count], vertices.size)
    return Peeled(rounds, vertices, graph)


def _order_core(graph: Adjacency, metis: Metis) -> HostArray:
    if graph.size <= TINY:
        return np.argsort(np.diff(graph.offsets), kind="stable")
    nbytes = METIS_BYTES * (graph.size + graph.neighbours.size)
    with require_memory("ordering the graph", "search the Graph instead", "cpu", nbytes):
        return metis.order(graph.offsets, graph.neighbours)


def _check_sparse(graph: Adjacency) -> None:
    """Raises ValueError if the edges alone exceed the budget. Triangles are fewest if all degrees up are equal."""
    links, (most_links, most_triangles) = graph.neighbours.size // 2, budget(graph.size)
    if links > most_links or links * (links - graph.size) > 2 * graph.size * most_triangles:
        raise unsuitable_error()


def _coarsen(graph: Adjacency) -> Adjacency:
    """Returns a vertex for each region, and an edge where two touch. Regions grow from evenly spaced edges."""
    seeds = np.unique(graph.neighbours[np.linspace(0, graph.neighbours.size - 1, REGIONS).astype(INT64)])
    regions, queue = np.full(graph.size, NO_REGION, UINT32), np.empty(graph.size, UINT32)
    regions[seeds], queue[: seeds.size] = np.arange(seeds.size), seeds
    touching = np.zeros((seeds.size, seeds.size), bool)
    _grow_regions(graph, queue, regions, touching)
    tails, heads = np.divmod(np.flatnonzero(touching), seeds.size)
    return adjacency_from_edges(tails.astype(UINT32), heads.astype(UINT32), seeds.size)


@kernel
def _grow_regions(graph: Adjacency, queue: HostArray, regions: HostArray, touching: HostArray) -> None:
    """Runs a breadth-first search from all the seeds, which are the first entries of the queue."""
    offsets, neighbours = graph
    done, queued = 0, len(touching)
    while done < queued:
        vertex = queue[done]
        done += 1
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            other = neighbours[entry]
            if regions[other] == NO_REGION:
                regions[other] = regions[vertex]
                queue[queued] = other
                queued += 1
            elif regions[other] > regions[vertex]:
                touching[regions[vertex], regions[other]] = True


@kernel
def _choose_peeled(graph: Adjacency, states: HostArray) -> None:
    """Marks vertices to peel: lowest degree first, and no two neighbours, so a round adds at most one tree level."""
    offsets, neighbours = graph
    for degree in range(1, MOST_PEELED_DEGREE + 1):
        for vertex in range(states.size):
            if states[vertex] == UNDECIDED and offsets[vertex + 1] - offsets[vertex] <= degree:
                states[vertex] = PEELED
                for entry in range(offsets[vertex], offsets[vertex + 1]):
                    states[neighbours[entry]] = KEPT


@kernel
def _list_remaining(
    graph: Adjacency, is_kept: HostArray, numbers: HostArray, tails: HostArray, heads: HostArray
) -> int:
    """Lists the edges among kept vertices and among each peeled one's neighbours, renumbered. Returns the count."""
    offsets, neighbours = graph
    count = 0
    for vertex in range(is_kept.size):
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            other = neighbours[entry]
            if not is_kept[vertex]:
                for earlier in range(offsets[vertex], entry):
                    tails[count], heads[count] = numbers[neighbours[earlier]], numbers[other]
                    count += 1
            elif is_kept[other] and vertex < other:
                tails[count], heads[count] = numbers[vertex], numbers[other]
                count += 1
    return count
