"""What each device does for a window join, besides the summaries of trees/search_tree/windows.py."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.joins.layout import Edge, Order


class JoinKernels(Protocol[A]):
    def order(self, keys: A, groups: A | None, group_count: int) -> Order[A]:
        """Orders rows with 64-bit keys, and leaves out those of group -1. With no groups, all are in one."""

    def windows(self, left: Order[A], right: Order[A], low: Edge, high: Edge) -> tuple[A, A]:
        """Returns the first position in `right`, and the number of rows, of the window of each position of `left`."""


join_kernels = KernelSet[JoinKernels[Any]](__package__, "cpu.windows", "cuda.windows.CudaJoinKernels")
