"""Orders the sides of a window join with the radix sort, and launches windows.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, GpuArray
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.steps import sort_by
from warpwood.joins.layout import Edge, Order


@cache
def program() -> Program:
    """Keys of any dtype come as codes. Only those of floats are ever decoded."""
    return Program("joins/cuda/windows.cu", THREADS=256, **key_settings(FLOAT64))


class CudaJoinKernels:
    def __init__(self, stream: CudaBackend) -> None:
        self._stream = stream

    def order(self, keys: GpuArray, groups: GpuArray | None, group_count: int) -> Order[GpuArray]:
        stream, primitives = self._stream, self._stream.primitives
        if groups is None:
            rows, starts = primitives.argsort(keys), primitives.arange(2, step=keys.size)
        else:
            kept = primitives.nonzero(primitives.minimum(primitives.add(groups, 1), 1))
            rows = primitives.take(kept, sort_by(stream, primitives.take(groups, kept), primitives.take(keys, kept)))
            starts, given = stream.empty(group_count + 1, INT64), (primitives.take(groups, rows), rows.size)
            stream.launch_over(program()["find_starts"], starts.size, *given, group_count, starts)
        return Order(primitives.encode(primitives.take(keys, rows)), stream.convert(rows, UINT32)[0], starts)

    def windows(
        self, left: Order[GpuArray], right: Order[GpuArray], low: Edge, high: Edge
    ) -> tuple[GpuArray, GpuArray]:
        stream, count = self._stream, left.codes.size
        firsts, counts = stream.empty(count, INT64), stream.empty(count, INT64)
        given = left, right, left.starts.size - 1, low, high
        stream.launch_over(program()["find_windows"], count, *given, count, firsts, counts)
        return firsts, counts
