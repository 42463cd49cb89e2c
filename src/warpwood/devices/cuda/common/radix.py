"""Launches radix.cu and sort_few.cu, and sizes the teams of any kernel that uses radix.cuh."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import MAX_ITEMS, UINT32, DType, GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.runtime.card import Card
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program, key_settings
from warpwood.devices.cuda.runtime.stream import Stream

DIGITS = 256
HEADER_WORDS = 16  # of a workspace, before its tables
GROUP_BLOCKS = 16  # a block reads the histogram of each group and of each earlier block of its own; this balances them
MOST_OWN_TILES = 2  # in a share, for its block to move them all; taking tiles from a counter costs one more barrier
FEW = 2048  # keys, up to which a sorting network is faster
FEWEST_PER_BLOCK = 2048  # with fewer items, waiting for the team costs more than it saves


class Tiling(NamedTuple):
    """The size of a tile. A larger one writes fewer partial memory sectors, but leaves room for fewer blocks."""

    threads: int
    blocks: int  # on a multiprocessor
    per_thread: int  # items, of 32-bit keys
    per_thread_wide: int  # of 64-bit keys

    def settings(self, dtype: DType) -> dict[str, DType | int]:
        per_thread = self.per_thread_wide if dtype.itemsize == 8 else self.per_thread
        tile_bytes = self.threads * per_thread * (dtype.itemsize + 4)
        histogram_bytes = DIGITS * (2 * self.threads // WARP + 4)
        return key_settings(dtype) | {
            "THREADS": self.threads,
            "BLOCKS": self.blocks,
            "PER_THREAD": per_thread,
            "SHARED_BYTES": tile_bytes + histogram_bytes + 16,  # a `Stage`
            "HEADER_WORDS": HEADER_WORDS,
            "GROUP_BLOCKS": GROUP_BLOCKS,
            "MOST_OWN_TILES": MOST_OWN_TILES,
        }


SMALL = Tiling(threads=512, blocks=2, per_thread=8, per_thread_wide=6)  # fits every card
LARGE = Tiling(threads=768, blocks=1, per_thread=16, per_thread_wide=14)
LARGE_FROM = 1 << 20  # items in a row
LARGE_SHARED_BYTES = 144 << 10  # that the card must offer


class Columns(NamedTuple):
    codes: GpuArray
    tags: GpuArray  # uint32


class Teams(NamedTuple):
    """The blocks that sort each row, and a workspace for each row if they are several."""

    workspaces: GpuArray | None
    workspace_words: int
    size: int


SINGLE_BLOCKS = Teams(None, 0, 1)


def tiling_for(card: Card, count: int) -> Tiling:
    return LARGE if count >= LARGE_FROM and card.shared_bytes >= LARGE_SHARED_BYTES else SMALL


@cache
def program(dtype: DType, tiling: Tiling) -> Program:
    return Program("devices/cuda/common/radix.cu", **tiling.settings(dtype))


@cache
def few_program(dtype: DType) -> Program:
    return Program("devices/cuda/common/sort_few.cu", **key_settings(dtype), THREADS=FEW // 2, FEW=FEW)


def teams_for(stream: Stream, kernel: Kernel, rows: int, count: int, dtype: DType) -> Teams:
    blocks = min(stream.resident_blocks(kernel) // rows, count // FEWEST_PER_BLOCK)
    if blocks < 2:
        return SINGLE_BLOCKS
    tile = kernel.program.threads * kernel.program.constant("PER_THREAD")
    tiles_per_share = (count // blocks + WARP) // tile + 1
    groups, most_passes = -(-blocks // GROUP_BLOCKS), dtype.itemsize
    words = HEADER_WORDS + DIGITS * (blocks + most_passes * groups + blocks * tiles_per_share)
    return Teams(stream.filled(rows * words, UINT32), words, blocks)


def sort(
    stream: Stream, keys: GpuArray, tags: GpuArray | None = None, reverse: bool = False, codes: GpuArray | None = None
) -> tuple[GpuArray, GpuArray]:
    """Returns the keys' codes in stable order, in `codes` if that is given, and their uint32 tags or positions."""
    count, code = keys.size, encoding_of(keys.dtype).code
    if count > MAX_ITEMS:
        raise ValueError(f"that would sort {count:,} items at once; the limit is {MAX_ITEMS:,}")
    codes, sorted_tags = stream.empty(count, code) if codes is None else codes, stream.empty(count, UINT32)
    if count > FEW:
        kernel = program(keys.dtype, tiling_for(stream.card, count))["sort"]
        workspace, _, blocks = teams_for(stream, kernel, 1, count, code)
        spare, answer = Columns(stream.empty(count, code), stream.empty(count, UINT32)), Columns(codes, sorted_tags)
        stream.launch(kernel, blocks, keys, tags, count, reverse, workspace, spare, answer, together=blocks > 1)
    elif count:
        stream.launch(few_program(keys.dtype)["sort_few"], 1, keys, tags, count, reverse, codes, sorted_tags)
    return codes, sorted_tags
