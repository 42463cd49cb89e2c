"""Graphs on the CPU: builds them, allocates the searches' scratch memory and calls their kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.binary_search import lower_bound
from warpwood.devices.cpu.jit import kernel, unsigned
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.threads import run_ranges
from warpwood.graphs.cpu import searches
from warpwood.graphs.cpu.distances import THREAD_STATE, GraphView, SearchTables
from warpwood.graphs.cpu.searches import Searcher
from warpwood.graphs.cpu.tasks import over_sources, with_scratch
from warpwood.graphs.layout import Edges, GraphJob, GraphLayout, Listing

HostGraph: TypeAlias = GraphLayout[HostArray]
HostJob: TypeAlias = GraphJob[HostArray]
R = TypeVar("R")

GRAIN = 1 << 16  # items that are worth waking a thread for
EDGES_PER_TASK = 1 << 18  # likewise; several searches of a small graph share a task
# A bucket spans this many typical weights, divided by the mean degree. Wide ones repeat work; narrow ones are empty.
WIDTH = 1.0
FIRST_NARROWING = 16  # the factor for buckets that prove too wide; it is squared each time, to need few restarts


def build(edges: Edges[HostArray], size: int, directed: bool) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    tails = edges.tails.copy() if directed else np.concatenate([edges.tails, edges.heads])
    order = np.arange(tails.size, dtype=UINT32)
    sort_pairs(tails, order)
    weights = np.empty(tails.size, edges.weights.dtype)
    graph = GraphView(np.empty(size + 1, UINT32), np.empty(tails.size, UINT32), weights)
    run_ranges(
        _gather_arcs, tails.size, GRAIN, order, plain(edges.tails), plain(edges.heads), plain(edges.weights), graph
    )
    run_ranges(_find_offsets, size + 1, GRAIN, tails, graph.offsets)
    return plain(graph.offsets), plain(graph.heads), plain(graph.weights), plain(order)


def distances(graph: HostGraph, job: HostJob, targets: HostArray | None, answer: HostArray) -> None:
    rows = answer.reshape(job.sources.size, -1)
    ends = job.sources[:0] if targets is None else targets

    def fill(part: slice, searcher: Searcher) -> None:
        searches.fill_rows(searcher, job.sources[part], ends, rows[part])

    _over_sources(graph, job, fill)


def within(graph: HostGraph, job: HostJob) -> Listing[HostArray]:
    counts = np.empty(job.sources.size, INT64)

    def list_reached(part: slice, searcher: Searcher) -> HostArray:
        return searches.list_reached(searcher, job.sources[part], counts[part])

    parts = _over_sources(graph, job, list_reached)
    vertices, bits = (np.concatenate([part[field::2] for part in parts]) for field in range(2))
    return counts, vertices, bits.view(FLOAT64)


def nearest(graph: HostGraph, job: HostJob) -> tuple[HostArray, HostArray]:
    rows, found = np.full(graph.size, -1, INT64), np.empty(graph.size)
    searches.find_nearest(_new_searcher(graph, job), job.sources, rows, found)
    job.report(job.sources.size)
    return rows, found


def between(graph: HostGraph, job: HostJob, offsets: HostArray, targets: HostArray) -> HostArray:
    found = np.empty(targets.size)

    def measure(part: slice, searcher: Searcher) -> None:
        searches.measure_pairs(searcher, job.sources[part], offsets[part.start : part.stop + 1], targets, found)

    _over_sources(graph, job, measure)
    return found


def paths(graph: HostGraph, job: HostJob, offsets: HostArray, targets: HostArray) -> Listing[HostArray]:
    counts, found = np.empty(targets.size, INT64), np.empty(targets.size)

    def trace(part: slice, searcher: Searcher) -> HostArray:
        own_offsets = offsets[part.start : part.stop + 1]
        return searches.trace_paths(searcher, job.sources[part], own_offsets, targets, counts, found)

    return counts, np.concatenate(_over_sources(graph, job, trace)), found


def _over_sources(graph: HostGraph, job: HostJob, work: Callable[[slice, Searcher], R]) -> list[R]:
    """Returns the results of `work` for slices of the sources."""
    step = EDGES_PER_TASK // (graph.size + graph.heads.size) + 1
    return over_sources(job.sources.size, step, job.report, with_scratch(lambda: _new_searcher(graph, job), work))


def _new_searcher(graph: HostGraph, job: HostJob) -> Searcher:
    """Allocates one thread's scratch memory. Pages that no search touches cost nothing."""
    dtype = graph.weights.dtype
    bits = f"u{dtype.itemsize}"
    cutoff = np.array(job.cutoff, dtype).view(bits)
    width = WIDTH * graph.typical_weight / max(graph.heads.size / graph.size, 1)
    inverse_width = 1 / max(width, 1e-300 if dtype == FLOAT64 else 1)
    capacity = 16 * math.isqrt(graph.size) + 1024  # the frontier of a road map grows as the square root of its size
    state = np.array([(cutoff, inverse_width, FIRST_NARROWING, capacity, 0)], THREAD_STATE)
    tables = SearchTables(np.zeros(graph.size, bits), np.empty(graph.size + 1, UINT32), state)
    return (graph.offsets, graph.heads, graph.weights), tuple(tables), np.zeros(graph.size, UINT64)


@kernel
def _gather_arcs(
    start: int, stop: int, order: HostArray, tails: HostArray, heads: HostArray, weights: HostArray, graph: GraphView
) -> None:
    """Fills the sorted heads and weights, and turns `order` into rows. Arc `count + e` is edge e reversed."""
    count, (_, sorted_heads, sorted_weights) = unsigned(tails.size), graph
    for rank in range(unsigned(start), unsigned(stop)):
        arc = unsigned(order[rank])
        sorted_heads[rank] = heads[arc] if arc < count else tails[arc - count]
        order[rank] = arc if arc < count else arc - count
        sorted_weights[rank] = weights[order[rank]]


@kernel
def _find_offsets(start: int, stop: int, sorted_tails: HostArray, offsets: HostArray) -> None:
    edge = lower_bound(sorted_tails, 0, sorted_tails.size, start)
    for vertex in range(start, stop):
        while edge < sorted_tails.size and sorted_tails[edge] < vertex:
            edge += 1
        offsets[vertex] = edge
