"""The kernels that each device provides. Arguments are already checked, and on the device unless stated otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.devices.refs import Ref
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
        """Builds a tree. `rows` has each key's row, or is None for 0, 1, 2 and so on. The tree may keep that array."""

    def build_pairs(self, groups: A) -> TreeLayout[A]:
        """Builds the tree of `group << 32 | key index`, from the int64 group at each key index."""

    def merge(self, codes: A, rows: A, newer: TreeLayout[A]) -> TreeLayout[A]:
        """Merges sorted codes and their rows with the keys of `newer`, which come last among equal keys."""

    def search(self, tree: TreeLayout[A], queries: A, fits: A | None, mode: SearchMode) -> A:
        """Returns int64 answers in the shape of the queries. `queries` and `fits` come from `Backend.convert`."""

    def search_in_groups(self, segment: Segment[A], groups: A, key_indices: A) -> A:
        """Returns the position of each key index within its group. A single key index is broadcast."""

    def find_updated(self, segments: Segments[A], queries: Queries[A]) -> A:
        """Returns rows, like `search`, from the live entries of segments that have no groups."""

    def find_in_group(self, segment: Segment[A], positions: A, queries: Queries[A], earlier: A | None) -> A:
        """Returns the row of the first live entry from each position on, if it has the query's key and group, or -1.

        A row that `earlier` already has is kept.
        """

    def count_live(self, removed: Tombstones[A] | None, starts: A | None, stops: A, earlier: A | None) -> A:
        """Counts the live entries from each start, by default 0, up to each stop, and adds `earlier`.

        Either side may be one position for all, and a stop before its start counts nothing.
        """

    def locate(self, removed: Tombstones[A], ranks: A) -> A:
        """Returns the positions of the live entries of these ranks."""

    def neighbours(
        self,
        segment: Segment[A],
        positions: A,
        groups: A | None,
        before: bool,
        with_keys: bool,
        best: Candidates[A] | None,
    ) -> Candidates[A]:
        """Returns the last live entry before each position, or the first from it on, if it is in the group.

        `best` has the candidates from segments with earlier rows, and the closer one wins. If `with_keys` is false,
        `best` is None and the returned keys are an empty array.
        """

    def choose(self, queries: A, before: Candidates[A] | None, after: Candidates[A] | None, rule: DistanceRule) -> A:
        """Returns the row of the nearer candidate, if it is within the tolerance. Keys and queries have 64 bits."""


tree_kernels = KernelSet[TreeKernels[Any]](__package__, "cpu.search_tree", "cuda.search_tree.CudaTreeKernels")


class WindowKernels(Protocol[A]):
    def summarise(self, leaves: Leaves[A], reduction: Reduction) -> A:
        """Returns the words of the 2n nodes over n whole blocks, which are nodes n to 2n - 1. Node 0 means no value."""

    def reduce(self, leaves: Leaves[A], nodes: A, reduction: Reduction, firsts: A, counts: A) -> tuple[A, A | None]:
        """Returns the uint64 bits of the sum, the row or the variance of each range. An integer sum also has its int64
        *excess*, which is 0 if it fits: the whole sum is those bits as an int64, plus the excess times 2^64.
        """

    def add_as_in_tree(self, values: A, offsets: A, firsts: A, key_count: int) -> A:
        """Sums each list of float64 values as `reduce` would if the list lay from its first on. It overwrites them."""


window_kernels = KernelSet[WindowKernels[Any]](__package__, "cpu.windows", "cuda.windows.CudaWindowKernels")


class TreeRefs(Protocol[A]):
    def ref(self, segments: Segments[A]) -> Ref: ...


tree_refs = KernelSet[TreeRefs[Any]](__package__, "cpu.ref", "cuda.ref.CudaTreeRefs")
