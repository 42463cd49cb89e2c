"""Sizes the team of a kernel that uses partition.cuh."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import UINT32, GpuArray
from warpwood.devices.cuda.runtime.program import Kernel
from warpwood.devices.cuda.runtime.stream import Stream

MOST_BLOCKS = 1024


class TileSums(NamedTuple):
    in_share: GpuArray
    totals: GpuArray


def team_for(stream: Stream, kernel: Kernel, tiles: int) -> tuple[int, TileSums]:
    """Returns the number of blocks, and scratch for the sums of up to so many tiles."""
    blocks = min(stream.resident_blocks(kernel), MOST_BLOCKS, tiles)
    scratch = stream.empty(tiles + blocks, UINT32)
    return blocks, TileSums(scratch, scratch[tiles:])
