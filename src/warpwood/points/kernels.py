"""What each device does for the k-d tree. Arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.points.layout import Queries, Space, Tree


class Points(Protocol[A]):
    def prepare(self, values: A, space: Space[A], largest: float) -> tuple[A, A]:
        """A caller's float32 or float64 points, wrapped or put on the sphere, as (n, dims); and the uint8 `Fault` of
        each. A point with a fault is all NaN."""

    def build(self, points: A, rows: A | None, starts: A, space: Space[A]) -> Tree[A]:
        """Of prepared points with no fault, by group and then row. `rows` is int64, or None for their positions."""

    def unpack(self, tree: Tree[A], row_count: int) -> A:
        """The prepared points by row, with NaN for a row that the tree lacks."""

    def locate(self, tree: Tree[A], queries: Queries[A]) -> Queries[A]:
        """With their `order` and `homes`, which the calls below need. Queries that follow each other then read the
        same leaves."""

    def nearest(self, tree: Tree[A], queries: Queries[A], k: int) -> tuple[A, A]:
        """int64 rows and distances, in the shape of the queries and then `k`."""

    def count(self, tree: Tree[A], queries: Queries[A]) -> A:
        """int64, in the shape of the queries."""

    def collect(self, tree: Tree[A], queries: Queries[A], offsets: A, total: int, longest: int) -> tuple[A, A]:
        """The rows and distances that `count` counted, given the running sums of its answer, and the greatest.

        Each list is nearest first; or with `later_only`, in the order of the rows.
        """


point_kernels = KernelSet[Points[Any]](__package__, "cpu.points", "cuda.points.CudaPoints")
