"""Launches metric.cu, labels.cu and matrices.cu, a batch at a time so that their scratch stays bounded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT32, UINT64, DType, GpuArray
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program
from warpwood.devices.steps import concatenate_each, offsets_and_total
from warpwood.graphs.layout import DOWN, NO_PARTS, NO_ROUTE, NO_WAY, UP, Hierarchy, Listing, Metric, RouterJob

THREADS = 256
TILE = 64  # the side of a block's part of an answer. A larger one reads labels less often, but takes more registers.
PACK_BYTES = 16
LOADS = 4  # links that a thread of a sweep has in flight. More shorten the top levels, but are wasted on the leaves.

CONSTANTS = {"THREADS": THREADS, "UP": UP, "DOWN": DOWN, "NO_ROUTE": NO_ROUTE}

WARPS_PER_MULTIPROCESSOR = 64  # that a level of triangles tries to keep busy,
MOST_WARPS_EACH = 128  # with up to this many for a vertex
SCRATCH_BYTES = 4 << 30  # of one batch; less if the card does not have that much
TABLE_COLUMNS = 1 << 14  # at one time. Fewer would make the sources' labels more often.
LONGEST_BATCH = 1 << 16  # of sources or pairs. Between batches, Ctrl-C gets through and progress shows.


@cache
def metric_program(length: DType) -> Program:
    return Program("graphs/cuda/metric.cu", Length=length, NO_WAY=NO_WAY, NO_PARTS=NO_PARTS, **CONSTANTS)


@cache
def labels_program(length: DType) -> Program:
    return Program("graphs/cuda/labels.cu", Length=length, **CONSTANTS)


@cache
def matrices_program(length: DType) -> Program:
    return Program("graphs/cuda/matrices.cu", Length=length, TILE=TILE, PACK_BYTES=PACK_BYTES, LOADS=LOADS, **CONSTANTS)


# These are the kernels' structs of the same names.


@dataclass(slots=True)
class MetricEdges:
    ways: GpuArray
    weights: GpuArray
    rows: GpuArray
    count: int
    most: float


@dataclass(slots=True)
class Level:
    first: int
    count: int
    warps_each: int


@dataclass(slots=True)
class DistanceLabels:
    lengths: GpuArray
    ancestors: GpuArray
    links: GpuArray | None
    vertices: GpuArray
    count: int


@dataclass(slots=True)
class WayLists:
    sources: GpuArray
    ways: GpuArray
    offsets: GpuArray
    count: int


class Meetings(NamedTuple):
    distances: GpuArray
    turns: GpuArray


class Matrix(NamedTuple):
    cells: GpuArray
    rows: int
    columns: int
    stride: int

    @property
    def tiles(self) -> int:
        return -(-self.rows // TILE) * -(-self.columns // TILE)


class SweepTable(NamedTuple):
    packs: GpuArray
    width: int


class CudaRouters:
    def __init__(self, stream: CudaBackend) -> None:
        self._stream = stream

    def customize(
        self, hierarchy: Hierarchy[GpuArray], weights: GpuArray, rows: GpuArray, most: float, heavy: float
    ) -> tuple[GpuArray, GpuArray, bool]:
        stream, kernels, count = self._stream, metric_program(weights.dtype), 2 * hierarchy.highs.size
        lengths, parts = stream.empty(count, weights.dtype), stream.empty(count, UINT64)
        has_heavy = stream.filled(1, UINT32)
        edges = MetricEdges(hierarchy.ways, weights, rows, weights.size, most)
        stream.launch_over(kernels["clear_ways"], count, count, lengths, parts)
        stream.launch_over(kernels["place_edges"], edges.count, edges, heavy, lengths, has_heavy)
        for first, stop in pairwise(hierarchy.level_offsets):
            self._over_triangles(kernels["relax_triangles"], hierarchy, first, stop, lengths)
        stream.launch_over(kernels["note_edges"], edges.count, edges, lengths, parts)
        self._over_triangles(kernels["note_triangles"], hierarchy, 0, hierarchy.order.size, lengths, parts)
        return lengths, parts, bool(stream.fetch(has_heavy)[0])

    def table(self, job: RouterJob[GpuArray], answer: GpuArray) -> None:
        kernel, stride = matrices_program(job.metric.lengths.dtype)["fill_table"], job.targets.size

        def work(part: slice) -> None:
            for first in range(0, stride, TABLE_COLUMNS):
                up, down = self._labels(job, job.sources[part], job.targets[first : first + TABLE_COLUMNS])
                matrix = Matrix(answer[part.start * stride + first :], up.count, down.count, stride)
                self._stream.launch(kernel, matrix.tiles, job.hierarchy.height, up, down, job, matrix)

        self._in_batches(job, _label_bytes(job), work)

    def sweep(self, job: RouterJob[GpuArray], answer: GpuArray) -> None:
        stream, hierarchy, lengths = self._stream, job.hierarchy, job.metric.lengths
        kernels, size, stride = matrices_program(lengths.dtype), hierarchy.order.size, job.targets.size

        def work(part: slice) -> None:
            up, _ = self._labels(job, job.sources[part], job.targets[:0])
            width = -(-up.count * lengths.dtype.itemsize // PACK_BYTES)
            swept = SweepTable(stream.empty(size * width * PACK_BYTES, UINT8), width)
            for stop, first in pairwise(reversed(hierarchy.level_offsets)):
                blocks = -(-(stop - first) * width // THREADS)
                stream.launch(kernels["sweep_level"], blocks, hierarchy, lengths, up, first, stop - first, swept)
            matrix = Matrix(answer[part.start * stride :], up.count, stride, stride)
            stream.launch(kernels["write_swept"], matrix.tiles, swept, job.targets, job, matrix)

        self._in_batches(job, size * lengths.dtype.itemsize + _label_bytes(job), work)

    def between(self, job: RouterJob[GpuArray]) -> GpuArray:
        distances = self._stream.empty(job.sources.size, FLOAT64)
        meet = labels_program(job.metric.lengths.dtype)["meet"]

        def work(part: slice) -> None:
            up, down = self._labels(job, job.sources[part], job.targets[part])
            self._over_warps(meet, up.count, job.hierarchy.height, up, down, job, distances[part], None)

        self._in_batches(job, 2 * _label_bytes(job), work)
        return distances

    def paths(self, job: RouterJob[GpuArray], edges: bool) -> Listing[GpuArray]:
        stream, hierarchy, metric = self._stream, job.hierarchy, job.metric
        kernels, distances = labels_program(metric.lengths.dtype), stream.empty(job.sources.size, FLOAT64)
        listings: list[tuple[GpuArray, GpuArray]] = []

        def work(part: slice) -> None:
            up, down = self._labels(job, job.sources[part], job.targets[part], with_links=True)
            met = Meetings(distances[part], stream.empty(up.count, UINT32))
            self._over_warps(kernels["meet"], up.count, hierarchy.height, up, down, job, *met)
            routes = self._unpack(kernels, metric, self._shortcuts(kernels, hierarchy, up, down, met))
            listings.append(
                self._rows(kernels, metric, routes) if edges else self._vertices(kernels, hierarchy, routes, met)
            )

        self._in_batches(job, 2 * _label_bytes(job), work)
        return *concatenate_each(stream, listings), distances

    def _labels(
        self, job: RouterJob[GpuArray], *ends: GpuArray, with_links: bool = False
    ) -> tuple[DistanceLabels, DistanceLabels]:
        """Returns the labels from the sources, and those to the targets."""
        empty, lengths = self._stream.empty, job.metric.lengths

        def allocate(vertices: GpuArray) -> DistanceLabels:
            entries = vertices.size * job.hierarchy.height
            links = empty(entries, UINT32) if with_links else None
            return DistanceLabels(empty(entries, lengths.dtype), empty(entries, UINT32), links, vertices, vertices.size)

        up, down = map(allocate, ends)
        kernel = labels_program(lengths.dtype)["make_labels"]
        self._over_warps(kernel, up.count + down.count, job.hierarchy, lengths, up, down)
        return up, down

    def _shortcuts(
        self, kernels: Program, hierarchy: Hierarchy[GpuArray], up: DistanceLabels, down: DistanceLabels, met: Meetings
    ) -> WayLists:
        stream, counts = self._stream, self._stream.empty(up.count, INT64)
        stream.launch_over(kernels["count_ways"], up.count, hierarchy, up, down, met, counts)
        offsets, total = offsets_and_total(stream, counts)
        ways = stream.empty(total, UINT32)
        stream.launch_over(kernels["list_ways"], up.count, hierarchy, up, down, met, offsets, ways)
        return WayLists(up.vertices, ways, offsets, up.count)

    def _unpack(self, kernels: Program, metric: Metric[GpuArray], routes: WayLists) -> WayLists:
        stream, ways, offsets = self._stream, routes.ways, routes.offsets
        while True:
            counts = stream.empty(ways.size, UINT8)
            stream.launch_over(kernels["count_parts"], ways.size, metric.parts, ways, ways.size, counts)
            starts, total = offsets_and_total(stream, counts)
            if total == ways.size:
                return WayLists(routes.sources, ways, offsets, routes.count)
            split = stream.empty(total, UINT32)
            stream.launch_over(kernels["split_ways"], ways.size, metric.parts, ways, ways.size, starts, split)
            ways, offsets = split, stream.primitives.take(starts, offsets)

    def _rows(self, kernels: Program, metric: Metric[GpuArray], routes: WayLists) -> tuple[GpuArray, GpuArray]:
        stream, rows = self._stream, self._stream.empty(routes.ways.size, INT64)
        stream.launch_over(kernels["write_edge_rows"], rows.size, metric.parts, routes.ways, rows.size, rows)
        return stream.primitives.subtract(routes.offsets[1:], routes.offsets[:-1]), rows

    def _vertices(
        self, kernels: Program, hierarchy: Hierarchy[GpuArray], routes: WayLists, met: Meetings
    ) -> tuple[GpuArray, GpuArray]:
        stream, counts = self._stream, self._stream.empty(routes.count, INT64)
        stream.launch_over(kernels["count_vertices"], routes.count, met, routes.offsets, routes.count, counts)
        offsets, total = offsets_and_total(stream, counts)
        vertices = stream.empty(total, INT64)
        stream.launch_over(kernels["write_vertices"], total, hierarchy, routes, offsets, total, vertices)
        return counts, vertices

    def _over_triangles(
        self, kernel: Kernel, hierarchy: Hierarchy[GpuArray], first: int, stop: int, *arrays: GpuArray
    ) -> None:
        wanted = WARPS_PER_MULTIPROCESSOR * self._stream.card.multiprocessors
        level = Level(first, stop - first, min(wanted // (stop - first + 1) + 1, MOST_WARPS_EACH))
        self._over_warps(kernel, level.count * level.warps_each, hierarchy, level, *arrays)

    def _over_warps(self, kernel: Kernel, warps: int, *arguments: object) -> None:
        self._stream.launch(kernel, -(-warps * WARP // THREADS), *arguments)

    def _in_batches(self, job: RouterJob[GpuArray], source_bytes: int, work: Callable[[slice], None]) -> None:
        """Calls `work` for slices of the sources. Retries with a smaller slice if memory runs out."""
        count, done = job.sources.size, 0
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
            job.report(part.stop - done)
            done = part.stop


def _label_bytes(job: RouterJob[GpuArray]) -> int:
    return job.hierarchy.height * (job.metric.lengths.dtype.itemsize + 2 * UINT32.itemsize)
