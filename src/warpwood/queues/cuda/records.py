"""Launches records.cu and unpack.cu, and has what the launches of all queues share."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from warpwood.arrays.memory import BOOL, DType, GpuArray
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program, key_settings
from warpwood.devices.cuda.runtime.stream import BLOCKS_PER_MULTIPROCESSOR, CudaKernels, Stream
from warpwood.queues.layout import HEADER, PLACE_BITS, RECORD, Arrivals, Block, Fault, padding_code

THREADS = 512
SORT_FAN = 8  # runs that a pass of the sort merges; more spare barriers, but each record searches all the others
HEADER_SETTINGS: dict[str, Any] = {"Header": HEADER, "PLACE_BITS": PLACE_BITS}
HEADER_SETTINGS |= {f"{fault.name}_FAULT": int(fault) for fault in Fault}


def batch_settings(dtype: DType) -> dict[str, Any]:
    """Returns what batch.cuh needs."""
    return {**HEADER_SETTINGS, "Record": RECORD, **key_settings(dtype), "PADDING_CODE": padding_code(dtype)}


@cache
def program() -> Program:
    return Program("queues/cuda/records.cu", THREADS=THREADS, **HEADER_SETTINGS, Record=RECORD, SORT_FAN=SORT_FAN)


@cache
def unpack_program(dtype: DType) -> Program:
    return Program("queues/cuda/unpack.cu", THREADS=THREADS, **batch_settings(dtype))


class Numbers(NamedTuple):
    """As in header.cuh."""

    values: GpuArray
    bytes: int


def numbers_of(array: GpuArray | None) -> Numbers | None:
    return None if array is None else Numbers(array, array.dtype.itemsize)


class Batch(NamedTuple):
    """As in batch.cuh."""

    priorities: GpuArray | None
    fits: GpuArray | None
    items: Numbers | None
    records: GpuArray | None
    size: int
    most_item: int


def batch_of(arrivals: Arrivals) -> Batch:
    priorities, fits, items, most_item = arrivals
    return Batch(priorities, fits, numbers_of(items), None, priorities.size, most_item)


class Answer(NamedTuple):
    """As in batch.cuh."""

    priorities: GpuArray
    items: GpuArray
    size: int


def launch_together(stream: Stream, kernel: Kernel, blocks: int, *arguments: Any) -> None:
    """Launches at most so many blocks, and one at least. They can meet at barriers."""
    blocks = max(min(blocks, stream.resident_blocks(kernel)), 1)
    stream.launch(kernel, blocks, *arguments, together=blocks > 1)


def spread_blocks(stream: Stream, kernel: Kernel, threads: int) -> int:
    """Returns the blocks for so many threads of a `Grid`. A few warps each get a multiprocessor to themselves."""
    units = stream.card.multiprocessors
    blocks = max(-(-threads // kernel.program.threads), min(-(-threads // WARP), units))
    return min(blocks, BLOCKS_PER_MULTIPROCESSOR * units)


class CudaRecords(CudaKernels):
    def unpack(self, records: GpuArray, priorities: GpuArray, items: GpuArray) -> None:
        kernel = unpack_program(priorities.dtype)["unpack"]
        self._stream.launch_over(kernel, records.size, records, Answer(priorities, items, records.size))

    def sort(self, records: GpuArray) -> GpuArray:
        stream, size = self._stream, records.size
        done, spare = stream.empty(size, RECORD), stream.empty(size, RECORD)
        if size:
            arguments = stream.filled(1, HEADER), records, size, done, spare
            launch_together(stream, program()["sort"], -(-size // THREADS), *arguments)
        return done

    def keeps(self, records: GpuArray, last_code: int, arrivals: int, items: GpuArray | None) -> GpuArray:
        flags, count = self._stream.empty(records.size, BOOL), 0 if items is None else items.size
        arguments = records, records.size, last_code, arrivals, items, count, flags
        self._stream.launch_over(program()["keeps"], records.size, *arguments)
        return flags

    def sizes(self, block: Block, shards: GpuArray | None, sizes: GpuArray) -> None:
        self._stream.launch_over(program()["sizes"], sizes.size, block.header, shards, sizes.size, sizes)
