"""The kernels that each device provides. Their arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.trees.binary_tree.layout import BinaryLayout, Pending


class BinaryTreeKernels(Protocol[A]):
    def split(self, tree: BinaryLayout[A], pending: Pending[A], seed: int) -> Pending[A]:
        """Fills in the next level. With a seed of 0, each group's pivot is its first key."""

    def find(self, tree: BinaryLayout[A], queries: A, fits: A | None) -> A: ...


binary_tree_kernels = KernelSet[BinaryTreeKernels[Any]](
    __package__, "cpu.binary_tree", "cuda.binary_tree.CudaBinaryTreeKernels"
)
