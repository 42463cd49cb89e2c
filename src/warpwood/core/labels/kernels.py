"""What each device does for labels. They are all numbers or times of one 64-bit dtype, or all strings."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.core.labels.layout import HashTable
from warpwood.core.strings.sequences import Keys
from warpwood.devices import KernelSet


class LabelKernels(Protocol[A]):
    def insert(self, labels: A | Keys[A], slots: int, seed: int, most_probes: int | None) -> HashTable[A] | None:
        """Returns None if a label needs over `most_probes` probes. With no limit, slots must outnumber labels."""

    def look_up(self, table: HashTable[A], queries: A | Keys[A], first: int, known: A | None) -> A:
        """Return `first` plus the position of each query, as int64. A miss keeps its entry of `known`, or is -1.

        On the CPU, the queries may be `Chunks`, whose answers have the narrower dtype of `code_dtype`.
        """

    def take_strings(self, strings: Keys[A], rows: A) -> Keys[A]:
        """Copy the strings in these rows, with no nulls."""

    def flag_firsts(self, table: HashTable[A], count: int) -> A:
        """Whether each of the `count` labels is the first of its equals."""

    def sort_strings(self, strings: Keys[A]) -> A:
        """The int64 positions of distinct strings, in the order of their bytes."""


label_kernels = KernelSet[LabelKernels[Any]](__package__, "cpu.table", "cuda.table.CudaLabels")
