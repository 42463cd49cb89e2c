"""Launches intervals.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import BOOL, INT64, UINT32, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.trees.interval_tree.layout import BOUNDED, EMPTY, INVERTED, IntervalIndex

THREADS = 256


@cache
def program(dtype: DType = INT64) -> Program:
    settings = key_settings(dtype) | {"BOUNDED": BOUNDED, "EMPTY": EMPTY, "INVERTED": INVERTED}
    return Program("trees/interval_tree/cuda/intervals.cu", THREADS=THREADS, **settings, EXACT=EXACT, BEYOND=BEYOND)


class CudaIntervalKernels(CudaKernels):
    def lie_after(self, starts: GpuArray, fits: GpuArray | None, ends: GpuArray, or_at: bool) -> GpuArray:
        flags = self._stream.empty(ends.size if starts.size == 1 else starts.size, BOOL)
        given = starts, fits, int(starts.size > 1), ends, int(ends.size > 1), or_at
        self._stream.launch_over(program(ends.dtype)["lie_after"], flags.size, *given, flags.size, flags)
        return flags

    def classify(self, starts: GpuArray, fits: GpuArray | None, ends: GpuArray, holds_a_point: bool) -> GpuArray:
        kinds, kernel = self._stream.empty(starts.size, INT64), program(ends.dtype)["classify"]
        self._stream.launch_over(kernel, kinds.size, starts, fits, ends, holds_a_point, kinds.size, kinds)
        return kinds

    def find_rows(self, rows: GpuArray, order: GpuArray, row_count: int) -> GpuArray:
        indices, found = self._stream.empty(row_count, UINT32), self._stream.empty(rows.size, UINT32)
        self._stream.launch_over(program()["invert"], order.size, order, order.size, indices)
        self._stream.launch_over(program()["look_up"], rows.size, indices, rows, rows.size, found)
        return found

    def build_max_tree(self, leaves: GpuArray) -> GpuArray:
        stream, width = self._stream, 1 << max(leaves.size - 1, 0).bit_length()
        nodes, below = stream.empty(2 * width, UINT32), leaves
        while True:
            blocks = max(width // (2 * THREADS), 1)
            stream.launch(program()["fill_maxima"], blocks, below, below.size, width, nodes)
            if blocks == 1:
                return nodes
            width, below = blocks, nodes[blocks : 2 * blocks]

    def list_overlaps(
        self, index: IntervalIndex[GpuArray], stops: GpuArray, min_ends: GpuArray, offsets: GpuArray, total: int
    ) -> GpuArray:
        found = self._stream.empty(total, INT64)
        given = index.max_ends, index.max_ends.size // 2, index.rows, stops, min_ends, offsets, stops.size
        self._stream.launch_over(program()["list_overlaps"], stops.size, *given, found)
        return found
