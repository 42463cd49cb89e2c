"""Kernels that run one search after another on a thread, and turn each into its part of the answer.

Routes and nearest sources come from a second pass along the *tight* edges, those that lie on a shortest route.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import as_bits
from warpwood.devices.cpu.jit import ONE, inline, kernel, signed, unsigned
from warpwood.graphs.cpu.distances import GraphView, SearchTables, clear, settle
from warpwood.graphs.cpu.lengths import add, answer_at, length_at

# A `GraphView`, `SearchTables` and the `routes` of `_find_routes`, as plain tuples: Numba takes a microsecond to
# recognise named ones, which is noticeable in a search of a few vertices. Each thread has its own, and every kernel but
# `find_nearest` leaves it ready for the next call.
Searcher: TypeAlias = tuple[tuple[HostArray, ...], tuple[HostArray, ...], HostArray]


@inline
def _parts_of(searcher: Searcher) -> tuple[GraphView, SearchTables, HostArray]:
    graph, tables, routes = searcher
    return GraphView(*graph), SearchTables(*tables), routes


@kernel
def fill_rows(searcher: Searcher, sources: HostArray, targets: HostArray, rows: HostArray) -> None:
    """Writes a row of distances for each source. An empty `targets` means every vertex."""
    graph, tables, _ = _parts_of(searcher)
    best, like = tables.best, graph.weights.dtype.type(0)
    for row in range(sources.size):
        settle(graph, sources[row : row + 1], targets, tables)
        for column in range(unsigned(rows.shape[1])):
            rows[row, column] = answer_at(best, targets[column] if targets.size else column, like)
        clear(tables)


@kernel
def measure_pairs(
    searcher: Searcher, sources: HostArray, target_offsets: HostArray, targets: HostArray, distances: HostArray
) -> None:
    graph, tables, _ = _parts_of(searcher)
    for row in range(sources.size):
        first, stop = target_offsets[row], target_offsets[row + 1]
        settle(graph, sources[row : row + 1], targets[first:stop], tables)
        for pair in range(first, stop):
            distances[pair] = answer_at(tables.best, unsigned(targets[pair]), graph.weights.dtype.type(0))
        clear(tables)


@inline
def _with_room(array: HostArray, size: int) -> HostArray:
    return array if size <= array.size else np.concatenate((array, np.empty(size, array.dtype)))


@kernel
def list_reached(searcher: Searcher, sources: HostArray, counts: HostArray) -> HostArray:
    """Writes how many vertices each source reaches. Returns those vertices, each followed by its distance's bits."""
    graph, tables, _ = _parts_of(searcher)
    (best, listed, state), like = tables, graph.weights.dtype.type(0)
    reached, total = np.empty(0, np.int64), 0
    for row in range(sources.size):
        settle(graph, sources[row : row + 1], sources[:0], tables)
        counts[row] = state[0].reached
        reached = _with_room(reached, total + 2 * counts[row])
        for vertex in listed[: counts[row]]:
            reached[total], reached[total + 1] = vertex, as_bits(answer_at(best, vertex, like))
            total += 2
        clear(tables)
    return reached[:total]


@inline
def _is_tight(best: HostArray, tail: int, head: int, weight: float) -> bool:
    return add(length_at(best, tail), weight) == length_at(best, head)


@kernel
def find_nearest(searcher: Searcher, sources: HostArray, rows: HostArray, distances: HostArray) -> None:
    """Finds each vertex's nearest source. Each source in turn floods the unclaimed vertices. `rows` starts as -1."""
    graph, tables, _ = _parts_of(searcher)
    settle(graph, sources, sources[:0], tables)
    offsets, heads, weights = graph
    best, stack, _ = tables  # the list of vertices reached is no longer needed
    for vertex in range(best.size):
        distances[vertex] = answer_at(best, vertex, weights.dtype.type(0))
    for row, source in enumerate(sources):
        if rows[source] >= 0:
            continue
        rows[source] = row
        stack[0] = source
        size = 1
        while size:
            size -= 1
            tail = stack[size]
            for edge in range(offsets[tail], offsets[tail + 1]):
                head = heads[edge]
                if rows[head] < 0 and _is_tight(best, tail, head, weights[edge]):
                    rows[head] = row
                    stack[size] = head
                    size += 1


@kernel
def trace_paths(
    searcher: Searcher,
    sources: HostArray,
    target_offsets: HostArray,
    targets: HostArray,
    counts: HostArray,
    distances: HostArray,
) -> HostArray:
    """Writes the number of vertices on each target's route, and its distance. Returns those vertices."""
    graph, tables, routes = _parts_of(searcher)
    best, like = tables.best, graph.weights.dtype.type(0)
    vertices, pair, total = np.empty(0, np.int64), target_offsets[0], 0
    for row in range(sources.size):
        own_targets = targets[target_offsets[row] : target_offsets[row + 1]]
        settle(graph, sources[row : row + 1], own_targets, tables)
        visited = _find_routes(graph, tables, sources[row], routes)
        # One allocation for all the routes fails before it has used memory. A kernel that raises frees nothing.
        needed = total
        for target in own_targets:
            needed += signed(routes[target] >> HALF)
        vertices = _with_room(vertices, needed) if total else np.empty(needed, np.int64)
        for target in own_targets:
            counts[pair] = _write_route(routes, unsigned(target), vertices, total)
            distances[pair] = answer_at(best, unsigned(target), like)
            total += counts[pair]
            pair += 1
        for vertex in visited:
            routes[vertex] = 0
        clear(tables)
    return vertices[:total]


@inline
def _find_routes(graph: GraphView, tables: SearchTables, source: int, routes: HostArray) -> HostArray:
    """Runs a breadth-first search along the tight edges. Returns the vertices that it visited.

    `routes` starts as zeros. Each visited vertex gets (vertices on its route) << 32 | (its lowest predecessor).
    """
    (offsets, heads, weights), best = graph, tables.best
    queue = np.empty(signed(tables.state[0].reached), np.uint32)
    queue[0] = source
    routes[source] = ONE << HALF
    done, size = 0, 1
    while done < size:
        tail = queue[done]
        done += 1
        onward = ((routes[tail] >> HALF) + ONE) << HALF | unsigned(tail)
        for edge in range(offsets[tail], offsets[tail + 1]):
            head = heads[edge]
            if _is_tight(best, tail, head, weights[edge]):
                if routes[head] == 0:
                    routes[head] = onward
                    queue[size] = head
                    size += 1
                routes[head] = min(routes[head], onward)
    return queue[:size]


@inline
def _write_route(routes: HostArray, target: int, vertices: HostArray, start: int) -> int:
    """Writes the target's route from `start` on, working backward. Returns the number of its vertices."""
    vertex, count = target, signed(routes[target] >> HALF)
    for step in range(count):
        vertices[start + count - 1 - step] = vertex
        vertex = routes[vertex] & LOW_HALF
    return count
