"""Launches bucket_queue.cu."""

from __future__ import annotations

from functools import cache

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, DType, GpuArray
from warpwood.devices.cuda.runtime.program import WARP, Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.bucket_queue.layout import BUCKETS, FULL_PAGES, MOST_PAGES, OWNER_BITS, Buckets
from warpwood.queues.bucket_queue.width import MOST_LIMBS
from warpwood.queues.cuda import records as shared
from warpwood.queues.cuda.records import THREADS, Answer, Batch, batch_of, batch_settings, launch_together
from warpwood.queues.layout import RECORD, Arrivals, Bound
from warpwood.queues.priority_queue.cuda.priority_queue import blocks_for, push_scratch, refill_target, scratch_for

RECIPROCALS = np.dtype([("words", UINT64, 2 * MOST_LIMBS)])


@cache
def program(dtype: DType) -> Program:
    return Program(
        "queues/bucket_queue/cuda/bucket_queue.cu",
        THREADS=THREADS,
        SHARED_BYTES=THREADS // WARP * BUCKETS * UINT32.itemsize,
        SORT_FAN=shared.SORT_FAN,
        BUCKETS=BUCKETS,
        FULL_PAGES=FULL_PAGES,
        MOST_PAGES=MOST_PAGES,
        OWNER_BITS=OWNER_BITS,
        MOST_LIMBS=MOST_LIMBS,
        Reciprocals=RECIPROCALS,
        **batch_settings(dtype),
    )


class CudaBuckets(CudaKernels):
    def push(self, layout: Buckets, batch: Arrivals, where: GpuArray | None) -> None:
        self._push(layout, batch_of(batch), where, batch.priorities.dtype)

    def pop(self, layout: Buckets, k: int, bound: Bound, priorities: GpuArray, items: GpuArray, is_peek: bool) -> None:
        stream, target = self._stream, refill_target(layout.room, k)
        scratch, answer = scratch_for(stream, min(2 * target, layout.room)), Answer(priorities, items, items.size)
        arguments = layout, layout, layout.divisor, scratch, k, target, answer, is_peek
        launch_together(stream, program(priorities.dtype)["pop"], blocks_for(stream, layout.room, k), *arguments)

    def export(self, layout: Buckets, size: int, popped: int, dtype: DType) -> GpuArray:
        records = self._stream.empty(size, RECORD)
        self._stream.launch_over(program(dtype)["export_records"], size, layout, layout, popped, records)
        return records

    def adopt(self, layout: Buckets, records: GpuArray, dtype: DType) -> None:
        self._push(layout, Batch(None, None, None, records, records.size, 2**63 - 1), None, dtype)

    def _push(self, layout: Buckets, batch: Batch, where: GpuArray | None, dtype: DType) -> None:
        stream = self._stream
        blocks = max(blocks_for(stream, layout.room, batch.size), 1)
        teams = max(min(-(-batch.size // THREADS), blocks), 1)
        scratch, block_counts = push_scratch(stream, layout.room, batch.size), stream.empty(teams * BUCKETS, UINT32)
        arguments = layout, layout, layout.divisor, scratch, batch, where, teams, block_counts
        launch_together(stream, program(dtype)["push"], blocks, *arguments)
