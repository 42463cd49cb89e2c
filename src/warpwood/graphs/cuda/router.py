"""Launches metric.cu, labels.cu and matrices.cu, a batch at a time so that their scratch stays bounded."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT32, UINT64, GpuArray
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program
from warpwood.devices.steps import concatenate_each, offsets_and_total
from warpwood.graphs.cuda.router_programs import (
    PACK_BYTES,
    THREADS,
    Bounds,
    Edges,
    Labels,
    Level,
    Matrix,
    Meetings,
    Swept,
    Walks,
    labels_program,
    matrices_program,
    metric_program,
)
from warpwood.graphs.layout import Hierarchy, Metric, Question

WARPS_PER_MULTIPROCESSOR = 64  # that a level of triangles tries to keep busy,
MOST_WARPS_EACH = 128  # with up to this many for a vertex
SCRATCH_BYTES = 4 << 30  # of one batch; less if the card does not have that much
TABLE_COLUMNS = 1 << 14  # at one time. Fewer would make the sources' labels more often.
LONGEST_BATCH = 1 << 16  # of sources or pairs. Between batches, Ctrl-C gets through and progress shows.


class CudaRouters:
    def __init__(self, stream: CudaBackend) -> None:
        self._stream = stream

    def customize(
        self, hierarchy: Hierarchy[GpuArray], weights: GpuArray, rows: GpuArray, most: float, heavy: float
    ) -> tuple[GpuArray, GpuArray, bool]:
        stream, kernels, count = self._stream, metric_program(weights.dtype), 2 * hierarchy.highs.size
        lengths, parts, has_heavy = (
            stream.empty(count, weights.dtype),
            stream.empty(count, UINT64),
            stream.filled(1, UINT32),
        )
        edges = Edges(hierarchy.ways, weights, rows, weights.size, most)
        stream.launch_over(kernels["clear_ways"], count, count, lengths, parts)
        stream.launch_over(kernels["place_edges"], edges.count, edges, heavy, lengths, has_heavy)
        for first, stop in pairwise(hierarchy.level_offsets):
            self._over_triangles(kernels["relax_triangles"], hierarchy, first, stop, lengths)
        stream.launch_over(kernels["note_edges"], edges.count, edges, lengths, parts)
        self._over_triangles(kernels["note_triangles"], hierarchy, 0, hierarchy.order.size, lengths, parts)
        return lengths, parts, bool(stream.fetch(has_heavy)[0])

    def table(
        self, hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray], question: Question[GpuArray], answer: GpuArray
    ) -> None:
        kernel, stride = matrices_program(metric.lengths.dtype)["fill_table"], question.targets.size
        bounds = Bounds(question.cutoff, metric.too_far)

        def work(part: slice) -> None:
            sources = question.sources[part]
            for first in range(0, stride, TABLE_COLUMNS):
                up, down = self._labels(hierarchy, metric, sources, question.targets[first : first + TABLE_COLUMNS])
                matrix = Matrix(answer[part.start * stride + first :], up.count, down.count, stride)
                self._stream.launch(kernel, matrix.tiles, hierarchy.height, up, down, bounds, matrix)

        self._in_batches(question, _label_bytes(hierarchy, metric), work)

    def sweep(
        self, hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray], question: Question[GpuArray], answer: GpuArray
    ) -> None:
        stream, kernels, stride = self._stream, matrices_program(metric.lengths.dtype), question.targets.size
        size, length_bytes, bounds = (
            hierarchy.order.size,
            metric.lengths.dtype.itemsize,
            Bounds(question.cutoff, metric.too_far),
        )

        def work(part: slice) -> None:
            up, _ = self._labels(hierarchy, metric, question.sources[part], question.targets[:0])
            width = -(-up.count * length_bytes // PACK_BYTES)
            swept = Swept(stream.empty(size * width * PACK_BYTES, UINT8), width)
            for stop, first in pairwise(reversed(hierarchy.level_offsets)):
                blocks = -(-(stop - first) * width // THREADS)
                stream.launch(kernels["sweep_level"], blocks, hierarchy, metric.lengths, up, first, stop - first, swept)
            matrix = Matrix(answer[part.start * stride :], up.count, stride, stride)
            stream.launch(kernels["write_swept"], matrix.tiles, swept, question.targets, bounds, matrix)

        self._in_batches(question, size * length_bytes + _label_bytes(hierarchy, metric), work)

    def between(
        self, hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray], question: Question[GpuArray]
    ) -> GpuArray:
        distances = self._stream.empty(question.sources.size, FLOAT64)
        meet, bounds = labels_program(metric.lengths.dtype)["meet"], Bounds(question.cutoff, metric.too_far)

        def work(part: slice) -> None:
            up, down = self._labels(hierarchy, metric, question.sources[part], question.targets[part])
            self._over_warps(meet, up.count, hierarchy.height, up, down, bounds, distances[part], None)

        self._in_batches(question, 2 * _label_bytes(hierarchy, metric), work)
        return distances

    def paths(
        self, hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray], question: Question[GpuArray], edges: bool
    ) -> tuple[GpuArray, GpuArray, GpuArray]:
        stream, distances = self._stream, self._stream.empty(question.sources.size, FLOAT64)
        kernels, bounds = labels_program(metric.lengths.dtype), Bounds(question.cutoff, metric.too_far)
        listings: list[tuple[GpuArray, GpuArray]] = []

        def work(part: slice) -> None:
            up, down = self._labels(hierarchy, metric, question.sources[part], question.targets[part], with_links=True)
            met = Meetings(distances[part], stream.empty(up.count, UINT32))
            self._over_warps(kernels["meet"], up.count, hierarchy.height, up, down, bounds, *met)
            walks = self._unpacked(kernels, metric, self._shortcuts(kernels, hierarchy, up, down, met))
            listings.append(
                self._rows(kernels, metric, walks) if edges else self._vertices(kernels, hierarchy, walks, met)
            )

        self._in_batches(question, 2 * _label_bytes(hierarchy, metric), work)
        return *concatenate_each(stream, listings), distances

    def _labels(
        self, hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray], *ends: GpuArray, with_links: bool = False
    ) -> tuple[Labels, Labels]:
        """Returns the labels from the sources, and those to the targets."""

        def allocate(vertices: GpuArray) -> Labels:
            empty, entries = self._stream.empty, vertices.size * hierarchy.height
            links = empty(entries, UINT32) if with_links else None
            return Labels(empty(entries, metric.lengths.dtype), empty(entries, UINT32), links, vertices, vertices.size)

        up, down = map(allocate, ends)
        kernel = labels_program(metric.lengths.dtype)["make_labels"]
        self._over_warps(kernel, up.count + down.count, hierarchy, metric.lengths, up, down)
        return up, down

    def _shortcuts(
        self, kernels: Program, hierarchy: Hierarchy[GpuArray], up: Labels, down: Labels, met: Meetings
    ) -> Walks:
        stream, counts = self._stream, self._stream.empty(up.count, INT64)
        stream.launch_over(kernels["count_ways"], up.count, hierarchy, up, down, met, counts)
        offsets, total = offsets_and_total(stream, counts)
        ways = stream.empty(total, UINT32)
        stream.launch_over(kernels["list_ways"], up.count, hierarchy, up, down, met, offsets, ways)
        return Walks(up.vertices, ways, offsets, up.count)

    def _unpacked(self, kernels: Program, metric: Metric[GpuArray], walks: Walks) -> Walks:
        stream, ways, offsets = self._stream, walks.ways, walks.offsets
        while True:
            counts = stream.empty(ways.size, UINT8)
            stream.launch_over(kernels["count_parts"], ways.size, metric.parts, ways, ways.size, counts)
            places, total = offsets_and_total(stream, counts)
            if total == ways.size:
                return Walks(walks.sources, ways, offsets, walks.count)
            split = stream.empty(total, UINT32)
            stream.launch_over(kernels["split_ways"], ways.size, metric.parts, ways, ways.size, places, split)
            ways, offsets = split, stream.primitives.take(places, offsets)

    def _rows(self, kernels: Program, metric: Metric[GpuArray], walks: Walks) -> tuple[GpuArray, GpuArray]:
        stream, rows = self._stream, self._stream.empty(walks.ways.size, INT64)
        stream.launch_over(kernels["write_edge_rows"], rows.size, metric.parts, walks.ways, rows.size, rows)
        return stream.primitives.subtract(walks.offsets[1:], walks.offsets[:-1]), rows

    def _vertices(
        self, kernels: Program, hierarchy: Hierarchy[GpuArray], walks: Walks, met: Meetings
    ) -> tuple[GpuArray, GpuArray]:
        stream, counts = self._stream, self._stream.empty(walks.count, INT64)
        stream.launch_over(kernels["count_vertices"], walks.count, met, walks.offsets, walks.count, counts)
        offsets, total = offsets_and_total(stream, counts)
        vertices = stream.empty(total, INT64)
        stream.launch_over(kernels["write_vertices"], total, hierarchy, walks, offsets, total, vertices)
        return counts, vertices

    def _over_triangles(
        self, kernel: Kernel, hierarchy: Hierarchy[GpuArray], first: int, stop: int, *arrays: GpuArray
    ) -> None:
        wanted = WARPS_PER_MULTIPROCESSOR * self._stream.card.multiprocessors
        level = Level(first, stop - first, min(wanted // (stop - first + 1) + 1, MOST_WARPS_EACH))
        self._over_warps(kernel, level.count * level.warps_each, hierarchy, level, *arrays)

    def _over_warps(self, kernel: Kernel, warps: int, *arguments: object) -> None:
        self._stream.launch(kernel, -(-warps * WARP // THREADS), *arguments)

    def _in_batches(self, question: Question[GpuArray], source_bytes: int, work: Callable[[slice], None]) -> None:
        """Calls `work` for slices of the sources. Retries with a smaller slice if memory runs out."""
        count, done = question.sources.size, 0
        step = min(SCRATCH_BYTES // max(source_bytes, 1) + 1, LONGEST_BATCH)
        while done < count:
            part = slice(done, min(done + step, count))
            try:
                work(part)
            except MemoryError:
                if part.stop - done == 1:
                    raise
                step = (part.stop - done) // 2
                continue
            if part.stop < count:
                self._stream.wait()
            question.report(part.stop - done)
            done = part.stop


def _label_bytes(hierarchy: Hierarchy[GpuArray], metric: Metric[GpuArray]) -> int:
    return hierarchy.height * (metric.lengths.dtype.itemsize + 2 * UINT32.itemsize)
