"""A router's programs, and the structs that their kernels take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.graphs.layout import DOWN, NO_PARTS, NO_ROUTE, NO_WAY, UP

THREADS = 256
TILE = 64  # the side of a block's part of an answer. A larger one reads labels less often, but takes more registers.
PACK_BYTES = 16
LOADS = 4  # links that a thread of a sweep has in flight. More shorten the top levels, but are wasted on the leaves.

CONSTANTS = {"THREADS": THREADS, "UP": UP, "DOWN": DOWN, "NO_ROUTE": NO_ROUTE}


@cache
def metric_program(length: DType) -> Program:
    return Program("graphs/cuda/metric.cu", Length=length, NO_WAY=NO_WAY, NO_PARTS=NO_PARTS, **CONSTANTS)


@cache
def labels_program(length: DType) -> Program:
    return Program("graphs/cuda/labels.cu", Length=length, **CONSTANTS)


@cache
def matrices_program(length: DType) -> Program:
    return Program("graphs/cuda/matrices.cu", Length=length, TILE=TILE, PACK_BYTES=PACK_BYTES, LOADS=LOADS, **CONSTANTS)


# These are the kernels' structs of the same names.


@dataclass(slots=True)
class Edges:
    ways: GpuArray
    weights: GpuArray
    rows: GpuArray
    count: int
    most: float


@dataclass(slots=True)
class Level:
    first: int
    count: int
    warps_each: int


@dataclass(slots=True)
class Labels:
    lengths: GpuArray
    ancestors: GpuArray
    links: GpuArray | None
    vertices: GpuArray
    count: int


@dataclass(slots=True)
class Walks:
    sources: GpuArray
    ways: GpuArray
    offsets: GpuArray
    count: int


class Bounds(NamedTuple):
    cutoff: float
    too_far: float


class Meetings(NamedTuple):
    distances: GpuArray
    turns: GpuArray


class Matrix(NamedTuple):
    cells: GpuArray
    rows: int
    columns: int
    stride: int

    @property
    def tiles(self) -> int:
        return -(-self.rows // TILE) * -(-self.columns // TILE)


class Swept(NamedTuple):
    packs: GpuArray
    width: int
