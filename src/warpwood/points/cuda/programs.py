"""The k-d tree's programs. Those that search are compiled for each number of dimensions, so a query is in registers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import DType
from warpwood.devices.cuda.common.partition import MOST_BLOCKS
from warpwood.devices.cuda.common.radix import Tiling
from warpwood.devices.cuda.runtime.program import WARP, Program, key_settings
from warpwood.devices.protocols import NO_ROW
from warpwood.points.layout import ARCSINE_TERMS, EARTH_RADIUS, LEAF, MAX_DIMS, SINE_TERMS, Fault

THREADS = 256
SEARCH_THREADS = 64  # a block holds its registers until its slowest query is done, so blocks are small
BUILD_THREADS, BUILD_BLOCKS = 512, 3
SUBTREE_HEIGHT = 6  # of the nodes that one block finishes
ITEMS = 4  # entries that a thread of the build keeps in flight
SLOTS = (1, *range(4, 33, 4))  # the sizes of a list in registers; each size costs a compile, and unused slots cost time
SHARED_ENTRIES = 512  # of a warp's buffer in shared memory; more leave room for fewer warps
FIRST_RUN = 128  # entries that are sorted by comparing all pairs; fewer need more passes
METRIC = {"EARTH_RADIUS_IN_MM": round(EARTH_RADIUS * 1000), "SINE_TERMS": SINE_TERMS, "ARCSINE_TERMS": ARCSINE_TERMS}


class Variant(NamedTuple):
    """The parameters that a search kernel is compiled for."""

    stored: DType
    real: DType
    dims: int
    periodic: bool


def _program(name: str, stored: DType, real: DType, **settings: DType | int) -> Program:
    types = {"Coordinate": stored, "Real": real}
    return Program(f"points/cuda/{name}.cu", **types, LEAF=LEAF, NO_ROW=NO_ROW, **METRIC, **settings)


def _search_program(name: str, variant: Variant, **settings: int) -> Program:
    return _program(name, variant.stored, variant.real, DIMS=variant.dims, PERIODIC=variant.periodic, **settings)


@cache
def queries_program(stored: DType, real: DType) -> Program:
    return _program("queries", stored, real, THREADS=THREADS, **{fault.name: fault.value for fault in Fault})


@cache
def build_program(dtype: DType) -> Program:
    sizes = {"THREADS": BUILD_THREADS, "BLOCKS": BUILD_BLOCKS, "ITEMS": ITEMS, "MOST_BLOCKS": MOST_BLOCKS}
    sizes |= {"SUBTREE_HEIGHT": SUBTREE_HEIGHT, "MAX_DIMS": MAX_DIMS}
    return _program("build", dtype, dtype, **key_settings(dtype), **sizes)


@cache
def sort_program(dtype: DType, tiling: Tiling) -> Program:
    return Program("points/cuda/sort_axes.cu", **tiling.settings(dtype))


@cache
def nearest_program(variant: Variant, slots: int, together: bool) -> Program:
    """Returns the program for k up to `slots`. A walk is pruned once it has seen more points than it keeps."""
    walking = {"WALKING_TOGETHER": together, "PRUNING_ROUND": slots // LEAF + 1}
    return _search_program("nearest", variant, THREADS=SEARCH_THREADS, SLOTS=slots, **walking)


@cache
def clouds_program(dtype: DType) -> Program:
    return _program("clouds", dtype, dtype, THREADS=THREADS)


@cache
def brute_force_program(variant: Variant, slots: int) -> Program:
    return _search_program("brute_force", variant, THREADS=SEARCH_THREADS, SLOTS=slots)


@cache
def many_program(variant: Variant) -> Program:
    return _search_program("nearest_many", variant, THREADS=WARP, SHARED_ENTRIES=SHARED_ENTRIES)


@cache
def radius_program(variant: Variant) -> Program:
    return _search_program("radius", variant, THREADS=SEARCH_THREADS)


@cache
def lists_program(dtype: DType) -> Program:
    return _program("lists", dtype, dtype, THREADS=THREADS, FIRST_RUN=FIRST_RUN)
