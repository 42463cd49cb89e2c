"""What each device does for the trees. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.trees.search_tree.layout import (
    Candidates,
    DistanceRule,
    Leaves,
    Queries,
    Reduction,
    SearchMode,
    Segment,
    Segments,
    Tombstones,
    TreeLayout,
)


class TreeKernels(Protocol[A]):
    def build(self, keys: A, rows: A | None) -> TreeLayout[A]:
        """`rows` gives the row of each key, where that is not its position. The tree may keep that array."""

    def build_pairs(self, groups: A) -> TreeLayout[A]:
        """The tree of `group << 32 | place`, from the int64 group at each place."""

    def merge(self, codes: A, rows: A, newer: TreeLayout[A]) -> TreeLayout[A]:
        """The tree of sorted codes with their rows, and of the keys of `newer`, which come later among equals."""

    def search(self, tree: TreeLayout[A], queries: A, fits: A | None, mode: SearchMode) -> A:
        """int64 answers in the shape of the queries, which `Backend.convert` gave with their fits."""

    def search_in_groups(self, segment: Segment[A], groups: A, key_indices: A) -> A:
        """The positions of these places in the tree of keys, within these groups. One place may stand for all."""

    def find_updated(self, segments: Segments[A], queries: Queries[A]) -> A:
        """As `search` for rows, in the living entries of segments that have no groups."""

    def find_in_group(self, segment: Segment[A], positions: A, queries: Queries[A], earlier: A | None) -> A:
        """The row of `earlier` if that is one; else that of the first living entry from each position on, if it equals
        the query and is in its group; else -1."""

    def count_live(self, removed: Tombstones[A] | None, starts: A | None, stops: A, earlier: A | None) -> A:
        """The living entries from each start, by default 0, up to each stop, added to `earlier`.

        Either side may be one position for all, and a stop before its start counts nothing.
        """

    def locate(self, removed: Tombstones[A], ranks: A) -> A:
        """The positions of the living entries of these ranks."""

    def neighbours(
        self,
        segment: Segment[A],
        positions: A,
        groups: A | None,
        before: bool,
        with_keys: bool,
        best: Candidates[A] | None,
    ) -> Candidates[A]:
        """The last living entry before each position, or the first from it on, if it is in the group.

        It replaces that of `best`, which has only earlier rows, if it is closer. Unless `with_keys`, there is no
        `best`, and the answer's keys are an empty array.
        """

    def choose(self, queries: A, before: Candidates[A] | None, after: Candidates[A] | None, rule: DistanceRule) -> A:
        """The row of the nearer neighbour, if that is within the tolerance. Keys and queries are 64 bits wide."""


tree_kernels = KernelSet[TreeKernels[Any]](__package__, "cpu.search_tree", "cuda.search_tree.CudaTreeKernels")


class WindowKernels(Protocol[A]):
    def summarise(self, leaves: Leaves[A], reduction: Reduction) -> A:
        """The words of the 2n nodes over n leaves, which are nodes n to 2n - 1. Node 0 stands for no value."""

    def reduce(self, nodes: A, reduction: Reduction, firsts: A, counts: A) -> tuple[A, A | None]:
        """The sum or the row for each range of leaves; and for sums of integers, a byte that says if it overflowed."""


window_kernels = KernelSet[WindowKernels[Any]](__package__, "cpu.windows", "cuda.windows.CudaWindowKernels")
