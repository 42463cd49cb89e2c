"""Launches radix.cu, and sizes the teams of any kernel that uses radix.cuh."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import MAX_ITEMS, UINT32, DType, GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.backends.cuda.runtime.program import Kernel, Program, key_settings
from warpwood.backends.cuda.runtime.stream import Stream

THREADS, BLOCKS = 256, 2
TILE_BYTES = 56 << 10  # of shared memory; a larger tile writes longer runs, and takes more registers
MOST_PER_THREAD = 20
DEBUG = 0
DIGITS, SQUAD = 256, 16
MOST_OWN_TILES = 2  # in a stretch, for its block to move them all; taking turns costs one more wait for the team
FEWEST_PER_BLOCK = 2048  # with fewer items, waiting for the team costs more than it saves


def _per_thread(dtype: DType) -> int:
    return min(TILE_BYTES // (THREADS * (dtype.itemsize + 4)), MOST_PER_THREAD)


def settings(dtype: DType) -> dict[str, DType | int]:
    sizes = {"THREADS": THREADS, "BLOCKS": BLOCKS, "PER_THREAD": _per_thread(dtype)}
    sizes["SHARED_BYTES"] = THREADS * _per_thread(dtype) * (dtype.itemsize + 4) + DIGITS * (THREADS // 16 + 4) + 16
    return {**key_settings(dtype), **sizes, "DEBUG": DEBUG, "SQUAD": SQUAD, "MOST_OWN_TILES": MOST_OWN_TILES}


@cache
def program(dtype: DType) -> Program:
    return Program("common/radix.cu", **settings(dtype))


def teams(stream: Stream, kernel: Kernel, rows: int, count: int, dtype: DType) -> tuple[int, GpuArray | None]:
    """The blocks that sort each row, and the ledgers that they share."""
    team = min(stream.resident_blocks(kernel) // rows, count // FEWEST_PER_BLOCK)
    if team < 2:
        return 1, None
    squads, tiles = -(-team // SQUAD), (count // team + 32) // (THREADS * _per_thread(dtype)) + 1
    return team, stream.filled(rows * (16 + DIGITS * (team + dtype.itemsize * squads + team * tiles)), UINT32)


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
