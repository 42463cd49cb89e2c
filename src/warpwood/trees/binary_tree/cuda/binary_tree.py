"""Launches binary_tree.cu."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, GpuArray
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import WARP, Program, key_settings
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.devices.protocols import NO_ROW
from warpwood.trees.binary_tree.layout import PIVOT_SAMPLES, BinaryLayout, Pending

THREADS = 256
KEYS = 4  # that a thread keeps in flight; more hide more latency, but take registers
SPLIT_BYTES = 16


@cache
def program(dtype: DType) -> Program:
    sizes = {"THREADS": THREADS, "KEYS": KEYS, "PIVOT_SAMPLES": PIVOT_SAMPLES, "SPLIT_BYTES": SPLIT_BYTES}
    return Program("trees/binary_tree/cuda/binary_tree.cu", **key_settings(dtype), **sizes, NO_ROW=NO_ROW)


# These are the kernels' structs of the same names. A `Pending` also serves as their Keys and as their Groups.


class PendingKeys(NamedTuple):
    codes: GpuArray
    rows: GpuArray
    owners: GpuArray


class NodesView(NamedTuple):
    codes: GpuArray
    rows: GpuArray
    left: GpuArray
    right: GpuArray


class BelowBits(NamedTuple):
    bits: GpuArray
    sums: GpuArray


class Children(NamedTuple):
    splits: GpuArray
    slots: GpuArray


def _blocks_for(keys: int) -> int:
    """With a thread for the end too, whose word of bits is read."""
    return keys // (THREADS * KEYS) + 1


class CudaBinaryTreeKernels:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def split(self, tree: BinaryLayout[GpuArray], pending: Pending[GpuArray], seed: int) -> Pending[GpuArray]:
        stream, kernels = self._stream, program(tree.dtype)
        count, groups = pending.codes.size, pending.bases.size
        first = tree.codes.size - count
        pivots = NodesView(tree.codes[first:], tree.rows[first:], tree.left[first:], tree.right[first:])
        stream.launch_over(kernels["choose_pivots"], groups, pending, pending.starts, groups, seed, pivots)
        below = self._compare(kernels, pending, pivots)
        children = self._count_children(kernels, pending, pivots, below)
        new_groups = int(stream.fetch(children.slots[groups:])[0])  # the host gets ahead again during the partition
        keys = self._partition(kernels, pending, below, children)
        after = Pending(*keys, stream.empty(new_groups + 1, INT64), stream.empty(new_groups, INT64))
        stream.launch_over(
            kernels["link"], groups, pending, groups, children, first + groups, pivots, tree.inorder, after
        )
        return after

    def find(self, tree: BinaryLayout[GpuArray], queries: GpuArray, fits: GpuArray | None) -> GpuArray:
        found, root = self._stream.empty(queries.shape, INT64), 0 if tree.levels else NO_ROW
        self._stream.launch_over(program(tree.dtype)["find"], found.size, tree, root, queries, fits, found.size, found)
        return found

    def _compare(self, kernels: Program, pending: Pending[GpuArray], pivots: NodesView) -> BelowBits:
        stream, count = self._stream, pending.codes.size
        bits, counts = stream.empty(count // WARP + 1, UINT32), stream.empty(count // WARP + 1, UINT8)
        stream.launch(kernels["compare"], _blocks_for(count), pending, count, pivots, bits, counts)
        return BelowBits(bits, CudaPrimitives(stream).offsets(counts))

    def _count_children(
        self, kernels: Program, pending: Pending[GpuArray], pivots: NodesView, below: BelowBits
    ) -> Children:
        stream, groups = self._stream, pending.bases.size
        splits, counts = stream.empty(SPLIT_BYTES * groups, UINT8), stream.empty(groups, UINT8)
        stream.launch_over(kernels["count_children"], groups, pending.starts, groups, below, pivots, splits, counts)
        return Children(splits, CudaPrimitives(stream).offsets(counts))

    def _partition(
        self, kernels: Program, pending: Pending[GpuArray], below: BelowBits, children: Children
    ) -> PendingKeys:
        stream, count = self._stream, pending.codes.size
        left = count - pending.bases.size
        moved = PendingKeys(
            stream.empty(left, pending.codes.dtype), stream.empty(left, UINT32), stream.empty(left, UINT32)
        )
        stream.launch(kernels["partition"], _blocks_for(count), pending, count, below, children, moved)
        return moved
