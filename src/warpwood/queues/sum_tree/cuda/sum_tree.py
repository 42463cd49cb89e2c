"""Launches sum_tree.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.cuda.records import HEADER_SETTINGS, launch_together, numbers_of, spread_blocks
from warpwood.queues.sum_tree.layout import FAN, FAN_BITS, Sums

THREADS = 1024
GROUP = FAN // 4  # lanes that share a node
MOST_ALONE = 256  # rows that one block sets sooner than several would get through their barriers


@cache
def program() -> Program:
    return Program("queues/sum_tree/cuda/sum_tree.cu", THREADS=THREADS, **HEADER_SETTINGS, FAN_BITS=FAN_BITS)


class CudaSums(CudaKernels):
    def assign(self, sums: Sums, rows: GpuArray | None, weights: GpuArray) -> None:
        if count := weights.size:
            blocks = 1 if count <= MOST_ALONE else -(-count * GROUP // THREADS)
            launch_together(
                self._stream, program()["assign"], blocks, sums, numbers_of(rows), numbers_of(weights), count
            )

    def sample(self, sums: Sums, uniforms: GpuArray, may_stop: bool, rows: GpuArray) -> None:
        kernel = program()["sample"]
        blocks = spread_blocks(self._stream, kernel, rows.size * GROUP)
        self._stream.launch(kernel, blocks, sums, numbers_of(uniforms), rows.size, may_stop, rows)

    def weights_at(self, sums: Sums, rows: GpuArray, may_stop: bool, weights: GpuArray) -> None:
        arguments = sums, numbers_of(rows), rows.size, may_stop, numbers_of(weights)
        self._stream.launch_over(program()["weights_at"], rows.size, *arguments)

    def root(self, sums: Sums, is_least: bool, answer: GpuArray) -> None:
        self._stream.launch(program()["root"], 1, sums, is_least, numbers_of(answer))
