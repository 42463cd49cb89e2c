"""Turns routes of vertices into the rows of their edges, with the primitives of either device.

The edges that leave the routes' vertices are sorted together with the routes' steps, by tail and head. So the edges of
a hub are read once, however many routes pass through it.
"""

from __future__ import annotations

from warpwood.arrays.memory import INT64, A
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, inverse, ranges, sort_by
from warpwood.graphs.layout import GraphLayout


def rows_along(backend: Backend[A], graph: GraphLayout[A], counts: A, vertices: A) -> tuple[A, A]:
    """Returns the number of edges on each route, and their rows. The routes have `counts` vertices, end to end."""
    primitives = backend.primitives
    steps = primitives.subtract(counts, primitives.minimum(counts, 1))
    positions, _ = ranges(backend, primitives.offsets(counts)[: counts.size], steps)
    if not positions.size:
        return steps, positions
    tails, heads = primitives.take(vertices, positions), primitives.take(vertices[1:], positions)
    ends, rows = _edges_from(backend, graph, tails)
    firsts = _first_equal(backend, concatenate(backend, [ends, primitives.pair(tails, heads)]))
    return steps, primitives.take(rows, firsts[ends.size :])


def _edges_from(backend: Backend[A], graph: GraphLayout[A], tails: A) -> tuple[A, A]:
    """Returns tail << 32 | head, and the row, of each edge that leaves one of `tails`, sorted by weight and row."""
    primitives = backend.primitives
    tails = primitives.take(tails, primitives.argsort(tails))
    tails = primitives.take(tails, primitives.nonzero(primitives.run_starts(tails)))
    starts, stops = (backend.convert(primitives.take(graph.offsets[step:], tails), INT64)[0] for step in (0, 1))
    edges, offsets = ranges(backend, starts, primitives.subtract(stops, starts))
    owners = primitives.take(tails, primitives.expand(offsets, edges.size, None))
    assert graph.rows is not None
    ends = primitives.pair(owners, primitives.take_rows(graph.heads, edges))
    rows = primitives.take_rows(graph.rows, edges)
    order = sort_by(backend, primitives.take(graph.weights, edges), rows)
    return primitives.take(ends, order), primitives.take(rows, order)


def _first_equal(backend: Backend[A], keys: A) -> A:
    """Returns, for each key, the first position that holds its value."""
    primitives = backend.primitives
    order = primitives.argsort(keys)
    is_first = primitives.run_starts(primitives.take(keys, order))
    runs = primitives.add(primitives.offsets(is_first)[1:], -1)
    firsts = primitives.take(order, primitives.nonzero(is_first))
    return primitives.take(firsts, primitives.take(runs, inverse(backend, order)))
