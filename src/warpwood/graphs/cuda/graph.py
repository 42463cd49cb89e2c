"""Launches graph.cu, which builds a graph, and distances_out.cu, which turns searches into answers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, UINT64, DType, GpuArray, HostArray
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.steps import concatenate_each, offsets_and_total
from warpwood.graphs.cuda.distances import Mode, Searches, SearchTables, Targets, distance_settings
from warpwood.graphs.layout import Edges, GraphJob, GraphLayout, Listing

THREADS = 256
WRITES = 8  # distances that a thread has in flight


@cache
def program(weight: DType) -> Program:
    return Program("graphs/cuda/graph.cu", THREADS=THREADS, Weight=weight)


@cache
def out_program(weight: DType) -> Program:
    settings = distance_settings(weight, Mode.SETTLE)
    return Program("graphs/cuda/distances_out.cu", THREADS=THREADS, WRITES=WRITES, **settings)


# These are the kernels' structs of the same names.


class BySearch(NamedTuple):
    offsets: GpuArray
    searches: int
    total: int


class Predecessors(NamedTuple):
    steps: GpuArray
    size: int
    targets: GpuArray
    pairs: BySearch


class CudaGraphs:
    def __init__(self, stream: CudaBackend) -> None:
        self._stream = stream

    def build(self, edges: Edges[GpuArray], size: int, directed: bool) -> tuple[GpuArray, GpuArray, GpuArray, GpuArray]:
        stream, kernels, count = self._stream, program(edges.weights.dtype), edges.tails.size
        arcs = count if directed else 2 * count
        tails = stream.empty(arcs, UINT32)
        stream.launch_over(kernels["list_tails"], arcs, edges, count, arcs, tails)
        tails, order = radix.sort(stream, tails)
        heads, weights = stream.empty(arcs, UINT32), stream.empty(arcs, edges.weights.dtype)
        stream.launch_over(kernels["gather_arcs"], arcs, edges, count, order, arcs, heads, weights)
        offsets = stream.empty(size + 1, UINT32)
        stream.launch_over(kernels["find_offsets"], size + 1, tails, arcs, size, offsets)
        return offsets, heads, weights, order

    def distances(
        self, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray], targets: GpuArray | None, answer: GpuArray
    ) -> None:
        searches = Searches(self._stream, graph, job, job.sources.size)
        dtype, columns = graph.weights.dtype, answer.size // job.sources.size
        ends = None if targets is None else Targets(targets)

        def work(first: int, count: int) -> None:
            best = searches.unreached(count, dtype)
            searches.run(Mode.SETTLE, first, count, SearchTables(best), ends)
            self._write_rows(graph, best, count, targets, answer[first * columns :])

        searches.in_batches(dtype.itemsize, work)

    def within(self, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray]) -> Listing[GpuArray]:
        stream, dtype = self._stream, graph.weights.dtype
        searches, gather = Searches(stream, graph, job, job.sources.size), out_program(dtype)["gather_listed"]
        parts: list[Listing[GpuArray]] = []
        clean: list[GpuArray] = []  # scratch memory that the last successful batch left reusable

        def work(first: int, count: int) -> None:
            best = clean.pop() if clean and clean[0].size >= count * graph.size else searches.unreached(count, dtype)
            listed, counts = stream.empty(count * graph.size, UINT32), stream.filled(count, UINT32)
            searches.run(Mode.LIST, first, count, SearchTables(best, listed=listed, listed_counts=counts))
            sizes, _ = stream.convert(counts, INT64)
            offsets, total = offsets_and_total(stream, sizes)
            vertices, distances = stream.empty(total, INT64), stream.empty(total, FLOAT64)
            found = BySearch(offsets, count, total)
            stream.launch_over(gather, total, best, listed, graph.size, found, vertices, distances)
            parts.append((sizes, vertices, distances))
            clean[:] = [best]

        searches.in_batches(dtype.itemsize + UINT32.itemsize, work)
        return concatenate_each(self._stream, parts)

    def nearest(self, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray]) -> tuple[GpuArray, GpuArray]:
        stream, searches = self._stream, Searches(self._stream, graph, job, 1)
        rows, distances = stream.empty(graph.size, INT64), stream.empty(graph.size, FLOAT64)

        def work(first: int, count: int) -> None:
            best = searches.unreached(count, graph.weights.dtype)
            searches.run(Mode.SETTLE, first, count, SearchTables(best))
            stream.fill(rows, 0xFF)
            searches.run(Mode.FIRST_SOURCE, first, count, SearchTables(rows, settled=best))
            self._write_rows(graph, best, count, None, distances)

        searches.in_batches(graph.weights.dtype.itemsize, work)
        return rows, distances

    def between(
        self, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray], offsets: HostArray, targets: GpuArray
    ) -> GpuArray:
        stream, dtype = self._stream, graph.weights.dtype
        searches, measure = Searches(stream, graph, job, job.sources.size), out_program(dtype)["measure_pairs"]
        placed_offsets, totals = stream.put(offsets), stream.empty(targets.size, FLOAT64)

        def work(first: int, count: int) -> None:
            pairs = BySearch(placed_offsets[first:], count, int(offsets[first + count] - offsets[first]))
            best = searches.unreached(count, dtype)
            searches.run(Mode.SETTLE, first, count, SearchTables(best), Targets(targets, pairs.offsets))
            stream.launch_over(measure, pairs.total, best, graph.size, targets, pairs, totals)

        searches.in_batches(dtype.itemsize, work)
        return totals

    def paths(
        self, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray], offsets: HostArray, targets: GpuArray
    ) -> Listing[GpuArray]:
        dtype, searches = graph.weights.dtype, Searches(self._stream, graph, job, job.sources.size)
        placed_offsets = self._stream.put(offsets)
        parts: list[Listing[GpuArray]] = []

        def work(first: int, count: int) -> None:
            pairs = BySearch(placed_offsets[first:], count, int(offsets[first + count] - offsets[first]))
            ends = Targets(targets, pairs.offsets)
            best = searches.unreached(count, dtype)
            searches.run(Mode.SETTLE, first, count, SearchTables(best), ends)
            steps = searches.unreached(count, UINT64)
            searches.run(Mode.FEWEST_EDGES, first, count, SearchTables(steps, settled=best), ends)
            parts.append(self._trace(Predecessors(steps, graph.size, targets, pairs), best))

        searches.in_batches(dtype.itemsize + UINT64.itemsize, work)
        return concatenate_each(self._stream, parts)

    def _trace(self, routes: Predecessors, best: GpuArray) -> Listing[GpuArray]:
        stream, kernels, pairs = self._stream, out_program(best.dtype), routes.pairs.total
        counts, totals = stream.empty(pairs, INT64), stream.empty(pairs, FLOAT64)
        stream.launch_over(kernels["measure_paths"], pairs, routes, best, counts, totals)
        path_offsets, vertex_count = offsets_and_total(stream, counts)
        vertices = stream.empty(vertex_count, INT64)
        stream.launch_over(kernels["trace_paths"], pairs, routes, path_offsets, vertices)
        return counts, vertices, totals

    def _write_rows(
        self, graph: GraphLayout[GpuArray], best: GpuArray, count: int, targets: GpuArray | None, rows: GpuArray
    ) -> None:
        columns = graph.size if targets is None else targets.size
        blocks, kernel = -(-columns // (THREADS * WRITES)), out_program(best.dtype)["write_rows"]
        self._stream.launch(kernel, count * blocks, best, graph.size, targets, columns, blocks, rows)
