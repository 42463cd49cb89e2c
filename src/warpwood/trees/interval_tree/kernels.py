"""The kernels that each device provides. Their arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.trees.interval_tree.layout import IntervalIndex


class IntervalKernels(Protocol[A]):
    def lie_after(self, starts: A, fits: A | None, ends: A, or_at: bool) -> A:
        """Flat bools: whether each start lies after its end, or `or_at` it. Either may be one value for all.

        Both have one dtype of 64 bits, into which `Backend.convert` brought the starts with these fits.
        """

    def build_max_tree(self, leaves: A) -> A:
        """A tree over uint32 leaves, padded with zeros to a power of two. Node i is the greater of 2i and 2i + 1."""

    def list_overlaps(self, index: IntervalIndex[A], stops: A, min_ends: A, offsets: A, total: int) -> A:
        """For each query, the rows of the positions before its stop whose leaves in `max_ends` reach its least."""


interval_kernels = KernelSet[IntervalKernels[Any]](__package__, "cpu.intervals", "cuda.intervals.CudaIntervalKernels")
