"""Launches records.cu and records_pack.cu."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.layout import MOST_BUCKETS, RECORD, Census, Window

THREADS = 512
TILE = 1024  # records that a block sorts or merges in shared memory; more spare passes, but leave room for fewer blocks
PUSHES = 8  # records that a thread puts into buckets; more share each atomic add


@cache
def program() -> Program:
    return Program(
        "queues/cuda/records.cu", THREADS=THREADS, Record=RECORD, TILE=TILE, PUSHES=PUSHES, MOST_BUCKETS=MOST_BUCKETS
    )


@cache
def pack_program(dtype: DType) -> Program:
    return Program("queues/cuda/records_pack.cu", THREADS=THREADS, Record=RECORD, TILE=TILE, **key_settings(dtype))


class PlacedWindow(NamedTuple):
    """The `Window` of records.cu."""

    first: int
    lasts: GpuArray
    buckets: int


class CudaRecords(CudaKernels):
    def pack(self, priorities: GpuArray, items: GpuArray | None, first_arrival: int) -> GpuArray:
        count, kernel = priorities.size, pack_program(priorities.dtype)["pack"]
        records = self._stream.empty(count, RECORD)
        self._stream.launch_over(kernel, count, priorities, items, count, first_arrival, records)
        return records

    def unpack(self, records: GpuArray, priorities: GpuArray, items: GpuArray) -> None:
        kernel = pack_program(priorities.dtype)["unpack"]
        self._stream.launch_over(kernel, records.size, records, records.size, priorities, items)

    def unpack_sorted(self, records: GpuArray, priorities: GpuArray, items: GpuArray) -> None:
        stream, kernel, size = self._stream, pack_program(priorities.dtype)["unpack_sorted"], records.size
        blocks = min(-(-size // TILE), stream.resident_blocks(kernel))
        scratch = stream.empty(2 * size if size > TILE else size, RECORD)
        barrier = stream.filled(1, UINT32) if blocks > 1 else None
        stream.launch(kernel, blocks, records, size, scratch, barrier, priorities, items, together=blocks > 1)

    def sort(self, records: GpuArray) -> GpuArray:
        stream, kernel, size = self._stream, program()["sort"], records.size
        done, blocks = stream.empty(size, RECORD), min(-(-size // TILE), stream.resident_blocks(kernel))
        spare = stream.empty(size, RECORD) if size > TILE else None
        barrier = stream.filled(1, UINT32) if size > TILE else None
        stream.launch(kernel, blocks, records, size, done, spare, barrier, together=blocks > 1)
        return done

    def merge(self, first: GpuArray, second: GpuArray) -> GpuArray:
        merged = self._stream.empty(first.size + second.size, RECORD)
        tiles = -(-merged.size // TILE)
        self._stream.launch(program()["merge_two"], tiles, first, first.size, second, second.size, merged)
        return merged

    def smallest(self, runs: list[GpuArray], k: int) -> tuple[GpuArray, list[int]]:
        heads = [run[:k] for run in runs]
        candidates = sum(head.size for head in heads)
        table, found = self._table(heads), self._stream.empty(k, RECORD)
        self._stream.launch_over(program()["take_smallest"], candidates, table, len(runs), candidates, k, found)
        return found, self._counts(table)

    def count_up_to(self, runs: list[GpuArray], code: int) -> list[int]:
        table = self._table(runs)
        self._stream.launch_over(program()["count_up_to"], len(runs), table, len(runs), code)
        return self._counts(table)

    def census(self, records: GpuArray, window: Window, legal: tuple[int, int]) -> Census:
        stream, kernel, size = self._stream, program()["census"], records.size
        found = stream.filled(2 + window.lasts.size + 1, UINT64)  # a `Census` of records.cu
        blocks = min(-(-size // THREADS), stream.resident_blocks(kernel))
        stream.launch(kernel, blocks, records, size, self._place(window), *legal, found)
        words = stream.fetch(found)
        least_flipped, illegal_from_end, counts = words[0], int(words[1]), words[2:].view(INT64)
        return Census(counts, int(~least_flipped), size - illegal_from_end if illegal_from_end else None)

    def distribute(self, records: GpuArray, window: Window, tails: list[GpuArray | None]) -> None:
        stream, size = self._stream, records.size
        stream.uses(tail for tail in tails if tail is not None)
        addresses = stream.put(np.array([0 if tail is None else tail.pointer for tail in tails], UINT64))
        blocks = -(-size // (PUSHES * THREADS))
        stream.launch(program()["distribute"], blocks, records, size, self._place(window), addresses)

    def _place(self, window: Window) -> PlacedWindow:
        return PlacedWindow(window.first, self._stream.put(window.lasts), window.lasts.size)

    def _table(self, runs: list[GpuArray]) -> GpuArray:
        """A `Run` of records.cu for each."""
        self._stream.uses(runs)
        return self._stream.put(np.array([(run.pointer, run.size, 0) for run in runs], UINT64).reshape(-1, 3))

    def _counts(self, table: GpuArray) -> list[int]:
        _, _, counts = self._stream.fetch(table).T
        return list(counts.tolist())
