"""Launches partition_keys.cu, number_nodes.cu and find.cu."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT32, DType, GpuArray
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.partition import MOST_BLOCKS, team_for
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.protocols import NO_ROW
from warpwood.trees.binary_tree.layout import MOST_LEVELS, PIVOT_SAMPLES, BinaryLayout

THREADS, BLOCKS = 256, 4
ITEMS = 8  # keys that a thread keeps in flight; more hide more latency, but take registers
TILE_BYTES, SUBTREE_BYTES, PROGRESS_BYTES = 16, 12, 4 * (MOST_LEVELS + 4)


@cache
def partition_program(dtype: DType) -> Program:
    sizes = {"THREADS": THREADS, "BLOCKS": BLOCKS, "ITEMS": ITEMS, "MOST_BLOCKS": MOST_BLOCKS}
    sizes |= {"MOST_LEVELS": MOST_LEVELS, "PIVOT_SAMPLES": PIVOT_SAMPLES}
    return Program("trees/binary_tree/cuda/partition_keys.cu", **key_settings(dtype), **sizes)


@cache
def number_program(code: DType) -> Program:
    settings = radix.SMALL.settings(UINT8)
    return Program("trees/binary_tree/cuda/number_nodes.cu", **settings, NodeCode=code, NO_ROW=NO_ROW)


@cache
def find_program(dtype: DType) -> Program:
    return Program("trees/binary_tree/cuda/find.cu", **key_settings(dtype), THREADS=256, NO_ROW=NO_ROW)


# These are the kernels' structs of the same names.


class Keys(NamedTuple):
    codes: GpuArray
    rows: GpuArray


class InOrder(NamedTuple):
    codes: GpuArray
    rows: GpuArray
    depths: GpuArray


class Build(NamedTuple):
    even: Keys
    odd: Keys
    in_order: InOrder
    tiles: GpuArray
    subtrees: GpuArray
    progress: GpuArray
    most_tiles: int
    most_levels: int
    seed: int


class Children(NamedTuple):
    counts: GpuArray
    has_left: GpuArray


class CudaBinaryTreeKernels(CudaKernels):
    def build(
        self, keys: GpuArray, rows: GpuArray | None, seed: int, most_levels: int
    ) -> BinaryLayout[GpuArray] | None:
        stream, count = self._stream, keys.size
        tree = BinaryLayout.blank(stream, keys.dtype, count)
        if not count:
            return tree
        in_order = InOrder(stream.empty(count, tree.codes.dtype), tree.inorder, stream.empty(count, UINT8))
        levels = self._partition(keys, rows, tree, in_order, seed, most_levels)
        if levels > most_levels:
            return None
        self._number_nodes(in_order, tree)
        return replace(tree, levels=levels)

    def find(self, tree: BinaryLayout[GpuArray], queries: GpuArray, fits: GpuArray | None) -> GpuArray:
        found, root = self._stream.empty(queries.shape, INT64), 0 if tree.levels else NO_ROW
        kernel = find_program(tree.dtype)["find"]
        self._stream.launch_over(kernel, found.size, tree, root, queries, fits, found.size, found)
        return found

    def _partition(
        self,
        keys: GpuArray,
        rows: GpuArray | None,
        tree: BinaryLayout[GpuArray],
        in_order: InOrder,
        seed: int,
        most_levels: int,
    ) -> int:
        """Fills `in_order`, and returns the number of levels. The tree's own arrays serve as scratch."""
        stream, kernels, count = self._stream, partition_program(keys.dtype), keys.size
        large = count // (THREADS * ITEMS)  # the most large groups of one level
        tiles, subtrees = 2 * large + 1, most_levels * large + 1
        build = Build(
            even=Keys(tree.codes, tree.rows),
            odd=Keys(stream.empty(count, tree.codes.dtype), tree.left),
            in_order=in_order,
            tiles=stream.empty(2 * tiles * TILE_BYTES, UINT8),
            subtrees=stream.empty(subtrees * SUBTREE_BYTES, UINT8),
            progress=stream.filled(PROGRESS_BYTES, UINT8),
            most_tiles=tiles,
            most_levels=most_levels,
            seed=seed,
        )
        blocks, sums = team_for(stream, kernels["split_large"], tiles)
        stream.launch(kernels["split_large"], blocks, keys, rows, count, build, sums, together=blocks > 1)
        stream.launch(kernels["finish_subtrees"], tiles, build)
        return int(stream.fetch(build.progress[:4]).view(UINT32)[0])

    def _number_nodes(self, in_order: InOrder, tree: BinaryLayout[GpuArray]) -> None:
        stream, kernels, count = self._stream, number_program(tree.codes.dtype), tree.codes.size
        children = Children(stream.empty(count, UINT8), stream.empty(count, BOOL))
        workspace, _, blocks = radix.teams_for(stream, kernels["number"], 1, count, UINT8)
        stream.launch(kernels["number"], blocks, in_order, count, workspace, tree, children, together=blocks > 1)
        before = CudaPrimitives(stream).offsets(children.counts)
        stream.launch_over(kernels["link"], count, children.has_left, before, count, tree)
