"""A GPU's `Points`: launches every kernel but those of the build. None of them synchronizes."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, GpuArray
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import WARP
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.points.cuda import programs
from warpwood.points.cuda.build import build
from warpwood.points.cuda.programs import FIRST_RUN, SHARED_ENTRIES, SLOTS, Variant
from warpwood.points.layout import LEAF, Clouds, KDArrays, Queries, Space, padded_count

WORTH_SORTING = 32  # queries for each multiprocessor
BUSY_THREADS = 256  # on each multiprocessor; fewer queries than this are cut into parts
TOGETHER_DIMS = 8  # from which a warp walks together, if there is a query for every two points
SMALLEST_PART = 8 * LEAF  # points
NO_TREE_PER_DIM = 1024  # points of a cloud, up to which testing them all is faster than building a tree
SCRATCH_BYTES = 1 << 28  # for the buffers of a large k, unless one alone is larger

# These are the kernels' structs of the same names.


class Answers(NamedTuple):
    rows: GpuArray
    distances: GpuArray
    k: int


class Matches(NamedTuple):
    tags: GpuArray
    sums: GpuArray


class MergePass(NamedTuple):
    run: int
    by_row: bool
    is_last: bool
    spherical: bool


class CudaPoints(CudaKernels):
    def prepare(self, values: GpuArray, space: Space[GpuArray], largest: float) -> tuple[GpuArray, GpuArray]:
        stream, count = self._stream, values.size // space.columns
        points, faults = stream.empty((count, space.dims), values.dtype), stream.empty(count, UINT8)
        kernel = programs.queries_program(values.dtype, values.dtype)["prepare"]
        stream.launch_over(kernel, count, values, count, space, largest, points, faults)
        return points, faults

    def build(
        self, points: GpuArray, rows: GpuArray | None, starts: GpuArray, space: Space[GpuArray]
    ) -> KDArrays[GpuArray]:
        return build(self._stream, points, rows, starts, space)

    def unpack(self, tree: KDArrays[GpuArray], row_count: int) -> GpuArray:
        points = self._stream.filled((row_count, tree.space.dims), tree.dtype, 0xFF)  # a NaN
        self._stream.launch_over(programs.build_program(tree.dtype)["unpack"], tree.count, tree, points)
        return points

    def locate(self, tree: KDArrays[GpuArray], queries: Queries[GpuArray]) -> Queries[GpuArray]:
        stream, count, order = self._stream, queries.count, None
        homes = stream.empty(count, UINT32)
        kernel = programs.queries_program(tree.dtype, queries.points.dtype)["locate"]
        stream.launch_over(kernel, count, tree, queries, homes)
        if count >= WORTH_SORTING * stream.card.multiprocessors:
            homes, order = radix.sort(stream, homes)
        return dataclasses.replace(queries, order=order, homes=homes)

    def nearest(self, tree: KDArrays[GpuArray], queries: Queries[GpuArray], k: int) -> tuple[GpuArray, GpuArray]:
        stream, answers = self._stream, self._new_answers(queries, k)
        if k > SLOTS[-1]:
            self._nearest_many(tree, queries, answers)
        elif k:
            program = programs.nearest_program(
                _variant(tree, queries), _slots_for(k), _should_walk_together(tree, queries)
            )
            stream.launch(program["nearest"], -(-queries.count // program.threads), tree, queries, answers)
        return answers.rows, answers.distances

    def nearest_in_clouds(
        self, clouds: Clouds[GpuArray], queries: Queries[GpuArray], k: int
    ) -> tuple[GpuArray, GpuArray]:
        stream, (total, dims), dtype = self._stream, clouds.points.shape, clouds.points.dtype
        kernels, primitives = programs.clouds_program(dtype), CudaPrimitives(stream)
        if k <= SLOTS[-1] and clouds.size <= NO_TREE_PER_DIM * dims:
            padded, answers = padded_count(total), self._new_answers(queries, k)
            leaves = stream.empty(padded * dims, dtype)
            stream.launch_over(kernels["lay_out_leaves"], padded, clouds, dims, padded, leaves)
            program = programs.brute_force_program(Variant(dtype, dtype, dims, False), _slots_for(k))
            blocks = -(-queries.count // program.threads)
            stream.launch(program["brute_force"], blocks, clouds, leaves, queries, answers)
            return answers.rows, answers.distances
        rows = stream.empty(total, INT64)
        stream.launch_over(kernels["hide_missing"], total, clouds, dims, rows)
        tree = build(stream, clouds.points, rows, primitives.arange(clouds.count + 1, 0, clouds.size), Space(dims))
        firsts = primitives.arange(clouds.count + 1, 0, queries.count // clouds.count)
        queries = dataclasses.replace(queries, groups=primitives.expand(firsts, queries.count, None))
        return self.nearest(tree, self.locate(tree, queries), k)

    def count(self, tree: KDArrays[GpuArray], queries: Queries[GpuArray]) -> GpuArray:
        counts = self._stream.filled(queries.shape, INT64)
        self._search_within("count_within", tree, queries, counts.view(UINT64))
        return counts

    def collect(
        self, tree: KDArrays[GpuArray], queries: Queries[GpuArray], offsets: GpuArray, total: int, longest: int
    ) -> tuple[GpuArray, GpuArray]:
        stream, dtype = self._stream, queries.points.dtype
        found, spare = (Matches(stream.empty(total, INT64), stream.empty(total, dtype)) for _ in range(2))
        ends = stream.empty(offsets.size, UINT64)
        stream.copy(offsets, ends)
        self._search_within("list_within", tree, queries, ends, found)
        passes = max(-(-longest // FIRST_RUN) - 1, 0).bit_length() + 1
        for done in range(passes):
            step = MergePass(FIRST_RUN << done, queries.later_only, done == passes - 1, tree.space.spherical)
            stream.launch_over(programs.lists_program(dtype)["sort_runs"], total, found, offsets, total, step, spare)
            found, spare = spare, found
        return found

    def _new_answers(self, queries: Queries[GpuArray], k: int) -> Answers:
        shape = (*queries.shape, k)
        return Answers(self._stream.empty(shape, INT64), self._stream.empty(shape, queries.points.dtype), k)

    def _nearest_many(self, tree: KDArrays[GpuArray], queries: Queries[GpuArray], answers: Answers) -> None:
        """Searches with a large k. A buffer that holds the whole tree never fills, so it need not be any larger."""
        stream, kernel = self._stream, programs.many_program(_variant(tree, queries))["nearest_many"]
        capacity = min(1 << (2 * answers.k - 1).bit_length(), tree.count + WARP)
        blocks, scratch = min(queries.count, 2**30), None
        if capacity > SHARED_ENTRIES:
            nbytes = capacity * 2 * answers.distances.dtype.itemsize
            blocks = min(blocks, stream.resident_blocks(kernel), max(SCRATCH_BYTES // nbytes, 1))
            scratch = stream.empty(blocks * nbytes, UINT8)
        stream.launch(kernel, blocks, tree, queries, scratch, capacity, answers)

    def _search_within(self, name: str, tree: KDArrays[GpuArray], queries: Queries[GpuArray], *outputs: object) -> None:
        program = programs.radius_program(_variant(tree, queries))
        threads = BUSY_THREADS * self._stream.card.multiprocessors
        parts = max(min(threads // max(queries.count, 1), tree.count // SMALLEST_PART), 1)
        self._stream.launch(program[name], -(-queries.count * parts // program.threads), tree, queries, parts, *outputs)


def _slots_for(k: int) -> int:
    return next(slots for slots in SLOTS if slots >= k)


def _variant(tree: KDArrays[GpuArray], queries: Queries[GpuArray]) -> Variant:
    return Variant(tree.dtype, queries.points.dtype, tree.space.dims, tree.space.periods is not None)


def _should_walk_together(tree: KDArrays[GpuArray], queries: Queries[GpuArray]) -> bool:
    """Returns whether a warp's queries are likely to need the same leaves. Each extra dimension doubles those."""
    spare_dims = tree.space.dims - TOGETHER_DIMS
    return spare_dims >= 0 and queries.count << (spare_dims + 1) >= tree.count
