"""Launches radix.cu, and sizes the teams of any kernel that uses radix.cuh."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import MAX_ITEMS, UINT32, DType, GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.backends.cuda.program import Kernel, Program, key_settings
from warpwood.backends.cuda.stream import Stream

THREADS, BLOCKS = 512, 2
TILE_BYTES = 36 << 10  # of shared memory; a larger tile writes longer runs
MOST_PER_THREAD = 8
SQUAD = 16
FEWEST_PER_BLOCK = 2048  # with fewer items, waiting for the team costs more than it saves


def settings(dtype: DType) -> dict[str, DType | int]:
    per_thread = min(TILE_BYTES // (THREADS * (dtype.itemsize + 4)), MOST_PER_THREAD)
    return key_settings(dtype) | {"THREADS": THREADS, "BLOCKS": BLOCKS, "PER_THREAD": per_thread, "SQUAD": SQUAD}


@cache
def program(dtype: DType) -> Program:
    return Program("radix.cu", **settings(dtype))


def teams(stream: Stream, kernel: Kernel, rows: int, count: int, dtype: DType) -> tuple[int, GpuArray | None]:
    """The blocks that sort each row, and the ledgers that they share."""
    team = min(stream.resident_blocks(kernel) // rows, count // FEWEST_PER_BLOCK)
    if team < 2:
        return 1, None
    return team, stream.filled(rows * (8 + 256 * (team + dtype.itemsize * -(-team // SQUAD))), UINT32)


def sort(
    stream: Stream, keys: GpuArray, tags: GpuArray | None = None, reverse: bool = False, codes: GpuArray | None = None
) -> tuple[GpuArray, GpuArray]:
    """The keys' codes in stable order, at the front of `codes` if that is given; and their uint32 tags or positions."""
    count, code, kernel = keys.size, encoding_of(keys.dtype).code, program(keys.dtype)["sort"]
    if count > MAX_ITEMS:
        raise ValueError(f"that would sort {count:,} items at once; the limit is {MAX_ITEMS:,}")
    answer = stream.empty(count, code) if codes is None else codes, stream.empty(count, UINT32)
    if count:
        team, ledger = teams(stream, kernel, 1, count, code)
        spare = stream.empty(count, code), stream.empty(count, UINT32)
        stream.launch(kernel, team, keys, tags, count, reverse, ledger, *spare, *answer, together=team > 1)
    return answer
