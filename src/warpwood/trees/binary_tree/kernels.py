"""The kernels that each device provides. Their arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.trees.binary_tree.layout import BinaryLayout


class BinaryTreeKernels(Protocol[A]):
    def build(self, keys: A, rows: A | None, seed: int, most_levels: int) -> BinaryLayout[A] | None:
        """Returns None if the tree would be too deep. With a seed of 0, each subtree's pivot is its first key.

        The uint32 `rows` rise, or are None for 0, 1, 2 and so on.
        """

    def find(self, tree: BinaryLayout[A], queries: A, fits: A | None) -> A: ...


binary_tree_kernels = KernelSet[BinaryTreeKernels[Any]](
    __package__, "cpu.binary_tree", "cuda.binary_tree.CudaBinaryTreeKernels"
)
