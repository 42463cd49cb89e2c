"""What each device does for a sum tree. Real numbers are float64, or on a GPU also float32; rows likewise."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from warpwood.arrays.memory import DeviceArray
from warpwood.devices import KernelSet
from warpwood.devices.refs import Ref
from warpwood.queues.sum_tree.layout import Sums

A = TypeVar("A", bound=DeviceArray, contravariant=True)


class SumKernels(Protocol[A]):
    """A bad argument stops the tree. A call that only reads gives -1 or NaN for it, and stops the tree if it may."""

    def assign(self, sums: Sums, rows: A | None, weights: A) -> None:
        """Without `rows`, the weights are those of all rows."""

    def sample(self, sums: Sums, uniforms: A, may_stop: bool, rows: A) -> None: ...

    def weights_at(self, sums: Sums, rows: A, may_stop: bool, weights: A) -> None: ...

    def root(self, sums: Sums, is_least: bool, answer: A) -> None:
        """Writes the total, or the least weight above 0."""


sum_kernels = KernelSet[SumKernels[Any]](__package__, "cpu.sum_tree", "cuda.sum_tree.CudaSums")


class SumRefs(Protocol):
    def ref(self, sums: Sums) -> Ref: ...


sum_refs = KernelSet[SumRefs](__package__, "cpu.ref", "cuda.ref.CudaSumRefs")
