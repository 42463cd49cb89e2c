"""Launches heap_build.cu and heap.cu."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, DType, GpuArray, HostArray
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.cuda.records import CudaRecords
from warpwood.queues.layout import RECORD, Shards, Sifts

SUBTREE_LEVELS = 11  # that a block heapifies in shared memory; more spare a launch each, but double that memory
FEWEST_LEVELS = 8  # a lower heap does not keep a block busy


@cache
def program() -> Program:
    return Program("queues/heap/cuda/heap.cu", THREADS=128, Record=RECORD)


@cache
def build_program(dtype: DType) -> Program:
    return Program(
        "queues/heap/cuda/heap_build.cu", THREADS=128, Record=RECORD, **key_settings(dtype), SUBTREE_LEVELS=SUBTREE_LEVELS
    )


class ShardTable(NamedTuple):
    """As in heap.cuh."""

    numbers: GpuArray
    size: int


class CudaHeaps(CudaKernels):
    def build(self, priorities: GpuArray, items: GpuArray | None, shards: Shards) -> GpuArray:
        stream, kernels, table = self._stream, build_program(priorities.dtype), self._table(shards)
        levels = int(shards.sizes.max()).bit_length()
        if levels < FEWEST_LEVELS:
            heaps = CudaRecords(stream).pack(priorities, items, 0)
            top_levels = levels - 1
        else:
            heaps = stream.empty(priorities.size, RECORD)
            top_levels = max(levels - SUBTREE_LEVELS, 0)
            subtrees = table.size << top_levels
            stream.launch(kernels["heapify_subtrees"], subtrees, priorities, items, table, top_levels, heaps)
        for level in reversed(range(top_levels)):
            stream.launch_over(kernels["heapify_level"], table.size << level, heaps, table, level)
        return heaps

    def relocate(self, heaps: GpuArray, shards: Shards, starts: HostArray, filler: int) -> GpuArray:
        moved, table = self._stream.empty(int(starts[-1]), RECORD), self._table(shards, 0, starts[:-1])
        self._stream.launch_over(program()["relocate"], moved.size, heaps, table, filler, moved.size, moved)
        return moved

    def push(self, heaps: GpuArray, sifts: Sifts[GpuArray], batch: GpuArray, order: GpuArray | None) -> None:
        self._sift("push", heaps, sifts, batch, batch.size // sifts.counts.size, order)

    def pop(self, heaps: GpuArray, sifts: Sifts[GpuArray], filler: int, popped: GpuArray) -> None:
        self._sift("pop", heaps, sifts, popped.size // sifts.counts.size, filler, popped)

    def undo(self, heaps: GpuArray, sifts: Sifts[GpuArray], are_pushes: bool) -> None:
        self._sift("undo", heaps, sifts, are_pushes)

    def peek(self, heaps: GpuArray, shards: Shards, counts: HostArray) -> GpuArray:
        table = self._table(shards, counts, np.cumsum(counts) - counts)
        frontiers, peeked = (self._stream.empty(int(counts.sum()), RECORD) for _ in range(2))
        self._stream.launch_over(program()["peek"], table.size, heaps, table, frontiers, peeked)
        return peeked

    def gather(self, heaps: GpuArray, peeked: GpuArray) -> GpuArray:
        records = self._stream.empty(peeked.size, RECORD)
        self._stream.launch_over(program()["gather"], peeked.size, heaps, peeked, peeked.size, records)
        return records

    def _sift(self, kernel: str, heaps: GpuArray, sifts: Sifts[GpuArray], *arguments: object) -> None:
        table = self._table(sifts.shards, sifts.counts, sifts.trail_starts)
        self._stream.launch_over(program()[kernel], table.size, heaps, table, sifts.trail, *arguments)

    def _table(self, shards: Shards, counts: HostArray | int = 0, other_starts: HostArray | int = 0) -> ShardTable:
        table = np.empty((shards.sizes.size, 4), INT64)
        for field, column in enumerate((shards.starts[:-1], shards.sizes, counts, other_starts)):
            table[:, field] = column
        return ShardTable(self._stream.put(table), len(table))
