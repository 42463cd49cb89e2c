"""Launches priority_queue.cu."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

from warpwood.arrays.convert import BEYOND, ROUNDED_UP
from warpwood.arrays.memory import DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels, Stream
from warpwood.queues.cuda import records as shared
from warpwood.queues.cuda.records import THREADS, Answer, batch_of, batch_settings, launch_together
from warpwood.queues.layout import RECORD, Arrivals, Bound
from warpwood.queues.priority_queue.layout import FrontAndPool

# A refill reads the whole pool, and a push may move the whole front. A front of sqrt(room * k / this) balances them.
FRONT_COST = 2
ROOM_PER_BLOCK = 1 << 13  # entries of the pool that are worth a block, which makes every barrier a little slower
LONGEST_SORTED_PUSH = 1 << 18  # more entries for the front than this, or than an eighth of the room, go to the pool


@cache
def program(dtype: DType) -> Program:
    settings = {"SORT_FAN": shared.SORT_FAN, "ROUNDED_UP": ROUNDED_UP, "BEYOND": BEYOND, **batch_settings(dtype)}
    return Program("queues/priority_queue/cuda/priority_queue.cu", THREADS=THREADS, **settings)


class Scratch(NamedTuple):
    """As in front_and_pool.cuh."""

    records: GpuArray
    size: int


def scratch_for(stream: Stream, size: int) -> Scratch:
    return Scratch(stream.empty(2 * size + size // 6 + 1, RECORD), size)


def push_scratch(stream: Stream, room: int, size: int) -> Scratch:
    return scratch_for(stream, min(size, max(room // 8, LONGEST_SORTED_PUSH)))


def refill_target(room: int, k: int) -> int:
    k = max(min(k, room), THREADS)
    return k + max(k, math.isqrt(room * k // FRONT_COST))


def blocks_for(stream: Stream, room: int, size: int) -> int:
    return min(max(room // ROOM_PER_BLOCK, -(-size // THREADS)), stream.card.multiprocessors)


class CudaQueues(CudaKernels):
    def push(self, layout: FrontAndPool, batch: Arrivals, where: GpuArray | None) -> None:
        stream, size, kernel = self._stream, batch.priorities.size, program(batch.priorities.dtype)["push"]
        scratch = push_scratch(stream, layout.room, size)
        launch_together(stream, kernel, blocks_for(stream, layout.room, size), layout, scratch, batch_of(batch), where)

    def pop(
        self, layout: FrontAndPool, k: int, bound: Bound, priorities: GpuArray, items: GpuArray, is_peek: bool
    ) -> None:
        stream, target = self._stream, refill_target(layout.room, k)
        scratch, answer = scratch_for(stream, min(2 * target, layout.room)), Answer(priorities, items, items.size)
        arguments = layout, scratch, k, target, bound, answer, is_peek
        launch_together(stream, program(priorities.dtype)["pop"], blocks_for(stream, layout.room, k), *arguments)

    def export(self, layout: FrontAndPool, size: int, popped: int, dtype: DType) -> GpuArray:
        records = self._stream.empty(size, RECORD)
        self._stream.launch_over(program(dtype)["export_records"], size, layout, popped, records)
        return records

    def adopt(self, layout: FrontAndPool, records: GpuArray, dtype: DType) -> None:
        self._stream.launch_over(program(dtype)["adopt"], records.size, layout, records, records.size)
