"""Launches heap_build.cu and heap.cu."""

from __future__ import annotations

from functools import cache
from typing import Any

from warpwood.arrays.memory import DType, GpuArray
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Kernel, Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.cuda.records import (
    Answer,
    Batch,
    batch_of,
    batch_settings,
    launch_together,
    numbers_of,
    spread_blocks,
)
from warpwood.queues.heap.layout import PAYLOAD, SHARD, Heaps, node_of
from warpwood.queues.layout import RECORD, Arrivals

THREADS = 128
SUBTREE_LEVELS = 11  # that a block heapifies in shared memory; more spare a launch each, but double that memory
FEWEST_LEVELS = 8  # a lower heap does not keep a block busy
FEW_SHARDS = 1 << 12  # up to which idle threads cost less than a launch for each level


def _settings(dtype: DType) -> dict[str, Any]:
    return {"THREADS": THREADS, **batch_settings(dtype), "Node": node_of(dtype), "Payload": PAYLOAD, "Shard": SHARD}


@cache
def program(dtype: DType) -> Program:
    return Program("queues/heap/cuda/heap.cu", **_settings(dtype))


@cache
def build_program(dtype: DType) -> Program:
    return Program("queues/heap/cuda/heap_build.cu", **_settings(dtype), SUBTREE_LEVELS=SUBTREE_LEVELS)


class CudaHeaps(CudaKernels):
    def build(
        self, heaps: Heaps, offsets: GpuArray, priorities: GpuArray, items: GpuArray | None, longest: int
    ) -> None:
        batch, levels = batch_of(Arrivals(priorities, None, items, 0)), longest.bit_length()
        kernels, top_levels = build_program(priorities.dtype), max(levels - SUBTREE_LEVELS, 0)
        if levels < FEWEST_LEVELS and heaps.count > FEW_SHARDS:
            self._fill(kernels, heaps, offsets, batch, longest)
        else:
            self._stream.launch(
                kernels["heapify_subtrees"], heaps.count << top_levels, heaps, offsets, batch, top_levels
            )
            self._heapify(kernels, heaps, top_levels)

    def adopt(self, heaps: Heaps, offsets: GpuArray, records: GpuArray, dtype: DType, longest: int) -> None:
        self._fill(build_program(dtype), heaps, offsets, Batch(None, None, None, records, records.size, 0), longest)

    def export(self, heaps: Heaps, offsets: GpuArray, size: int, dtype: DType) -> GpuArray:
        records = self._stream.empty(size, RECORD)
        self._stream.launch_over(program(dtype)["export_records"], size, heaps, offsets, size, records)
        return records

    def list_priorities(self, heaps: Heaps, rows: GpuArray) -> None:
        self._stream.launch_over(program(rows.dtype)["list_priorities"], rows.size, heaps, rows.shape[-1], rows)

    def push(
        self, heaps: Heaps, batch: Arrivals, where: GpuArray | None, into: GpuArray | None, trail: GpuArray | None
    ) -> None:
        size, kernel = batch.priorities.size, program(batch.priorities.dtype)["push"]
        if size:
            order = None if into is None else CudaPrimitives(self._stream).argsort(into)
            arguments = heaps, batch_of(batch), size // heaps.count, where, numbers_of(into), order, trail
            blocks = spread_blocks(self._stream, kernel, heaps.count if into is None else size)
            launch_together(self._stream, kernel, blocks, *arguments)

    def pop(
        self, heaps: Heaps, where: GpuArray | None, priorities: GpuArray, items: GpuArray, trail: GpuArray | None
    ) -> None:
        width, answer = items.size // heaps.count, Answer(priorities, items, items.size)
        self._over_shards(program(priorities.dtype)["pop"], heaps, width, None, where, answer, trail)

    def discard(self, heaps: Heaps, offsets: GpuArray, dtype: DType, trail: GpuArray | None) -> None:
        self._over_shards(program(dtype)["pop"], heaps, 0, offsets, None, None, trail)

    def peek(self, heaps: Heaps, offsets: GpuArray, size: int, dtype: DType) -> GpuArray:
        nodes, payloads, peeked = (self._stream.empty(size, kind) for kind in (heaps.node, PAYLOAD, RECORD))
        self._over_shards(program(dtype)["peek"], heaps, offsets, nodes, payloads, peeked)
        return peeked

    def look_up(self, heaps: Heaps, peeked: GpuArray, dtype: DType) -> None:
        self._stream.launch_over(program(dtype)["look_up"], peeked.size, heaps, peeked, peeked.size)

    def _fill(self, kernels: Program, heaps: Heaps, offsets: GpuArray, batch: Batch, longest: int) -> None:
        self._stream.launch_over(kernels["fill"], batch.size, heaps, offsets, batch)
        self._heapify(kernels, heaps, longest.bit_length() - 1)

    def _heapify(self, kernels: Program, heaps: Heaps, levels: int) -> None:
        for level in reversed(range(levels)):
            self._stream.launch_over(kernels["heapify_level"], heaps.count << level, heaps, level)

    def _over_shards(self, kernel: Kernel, heaps: Heaps, *arguments: Any) -> None:
        self._stream.launch(kernel, spread_blocks(self._stream, kernel, heaps.count), heaps, *arguments)
