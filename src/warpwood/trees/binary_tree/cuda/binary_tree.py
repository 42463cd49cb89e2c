"""Launches binary_tree.cu."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, GpuArray
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import WARP, Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.protocols import NO_ROW
from warpwood.trees.binary_tree.layout import PIVOT_SAMPLES, BinaryLayout, Pending

THREADS = 256
KEYS = 4  # keys that a thread keeps in flight; more hide more latency, but take registers
SPLIT_BYTES = 16


@cache
def program(dtype: DType) -> Program:
    sizes = {"THREADS": THREADS, "KEYS": KEYS, "PIVOT_SAMPLES": PIVOT_SAMPLES, "SPLIT_BYTES": SPLIT_BYTES}
    return Program("trees/binary_tree/cuda/binary_tree.cu", **key_settings(dtype), **sizes, NO_ROW=NO_ROW)


# The kernels' structs. A `Pending` stands in for their PendingKeys and PendingGroups, and a layout for a NodesView.


class BelowBits(NamedTuple):
    bits: GpuArray
    sums: GpuArray


class Children(NamedTuple):
    splits: GpuArray
    slots: GpuArray


class CudaBinaryTreeKernels(CudaKernels):
    def split(self, tree: BinaryLayout[GpuArray], pending: Pending[GpuArray], seed: int) -> Pending[GpuArray]:
        stream, kernels, offsets = self._stream, program(tree.dtype), CudaPrimitives(self._stream).offsets
        count, groups = pending.codes.size, pending.bases.size
        blocks = count // (THREADS * KEYS) + 1  # with a thread for the end too, since its word of bits is read
        first = tree.codes.size - count
        pivots = replace(tree, **{name: getattr(tree, name)[first:] for name in ("codes", "rows", "left", "right")})
        stream.launch_over(kernels["choose_pivots"], groups, pending, pending.starts, groups, seed, pivots)

        bits, counts = stream.empty(count // WARP + 1, UINT32), stream.empty(count // WARP + 1, UINT8)
        stream.launch(kernels["compare"], blocks, pending, count, pivots, bits, counts)
        below = BelowBits(bits, offsets(counts))

        splits, counts = stream.empty(SPLIT_BYTES * groups, UINT8), stream.empty(groups, UINT8)
        stream.launch_over(kernels["count_children"], groups, pending.starts, groups, below, pivots, splits, counts)
        children = Children(splits, offsets(counts))
        new_groups = int(stream.fetch(children.slots[groups:])[0])  # the host gets ahead again during the partition

        codes, rows, owners = (stream.empty(count - groups, dtype) for dtype in (pending.codes.dtype, UINT32, UINT32))
        after = Pending(codes, rows, owners, stream.empty(new_groups + 1, INT64), stream.empty(new_groups, INT64))
        stream.launch(kernels["partition"], blocks, pending, count, below, children, after)
        next_node = first + groups
        stream.launch_over(kernels["link"], groups, pending, groups, children, next_node, pivots, tree.inorder, after)
        return after

    def find(self, tree: BinaryLayout[GpuArray], queries: GpuArray, fits: GpuArray | None) -> GpuArray:
        found, root = self._stream.empty(queries.shape, INT64), 0 if tree.levels else NO_ROW
        self._stream.launch_over(program(tree.dtype)["find"], found.size, tree, root, queries, fits, found.size, found)
        return found
