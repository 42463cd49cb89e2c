"""The kernels that each device provides. Their arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.trees.interval_tree.layout import IntervalIndex


class IntervalKernels(Protocol[A]):
    def lie_after(self, starts: A, fits: A | None, ends: A, or_at: bool) -> A:
        """Returns flat bools: whether each start is after its end or, with `or_at`, equal to it. Scalars broadcast.

        Both have the same 64-bit dtype. `fits` is what `Backend.convert` returned when it converted the starts to it.
        """

    def classify(self, starts: A, fits: A | None, ends: A, holds_a_point: bool) -> A:
        """Returns the int64 BOUNDED, EMPTY or INVERTED for each. `holds_a_point` says whether equal bounds do."""

    def find_rows(self, rows: A, order: A, row_count: int) -> A:
        """Returns the index in `order` of each row. All are uint32; those of `order` are distinct and in range."""

    def build_max_tree(self, leaves: A) -> A:
        """Builds a tree over uint32 leaves, padded with zeros to a power of two. Node i is the max of 2i, 2i + 1."""

    def list_overlaps(self, index: IntervalIndex[A], stops: A, min_ends: A, offsets: A, total: int) -> A:
        """Returns each query's rows: those of positions before its stop whose leaf is at least its `min_end`."""


interval_kernels = KernelSet[IntervalKernels[Any]](__package__, "cpu.intervals", "cuda.intervals.CudaIntervalKernels")
