"""What each device does for the k-d tree. Arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A
from warpwood.devices import KernelSet
from warpwood.devices.refs import Ref
from warpwood.points.layout import Clouds, KDArrays, Queries, Space


class Points(Protocol[A]):
    def prepare(self, values: A, space: Space[A], largest: float) -> tuple[A, A]:
        """Returns float32 or float64 points, wrapped or put on the sphere, as (n, dims); and the uint8 `Fault` of
        each. A point with a fault is all NaN."""

    def build(self, points: A, rows: A | None, starts: A, space: Space[A]) -> KDArrays[A]:
        """Takes prepared points with no fault, by group and then row. `rows` is int64, or None for 0, 1, 2..."""

    def unpack(self, tree: KDArrays[A], row_count: int) -> A:
        """Returns the prepared points by row, with NaN for a row that is not in the tree."""

    def locate(self, tree: KDArrays[A], queries: Queries[A]) -> Queries[A]:
        """Adds `order` and `homes`, which the calls below need, so that consecutive queries read the same leaves."""

    def nearest(self, tree: KDArrays[A], queries: Queries[A], k: int) -> tuple[A, A]:
        """Returns int64 rows and distances, in the shape of the queries and then `k`."""

    def nearest_in_clouds(self, clouds: Clouds[A], queries: Queries[A], k: int) -> tuple[A, A]:
        """As `nearest`, with rows counted within each cloud. The answer is not empty, and all has one dtype."""

    def count(self, tree: KDArrays[A], queries: Queries[A]) -> A:
        """Returns the int64 number of points within the radius, in the shape of the queries."""

    def collect(self, tree: KDArrays[A], queries: Queries[A], offsets: A, total: int, longest: int) -> tuple[A, A]:
        """Returns the rows and distances that `count` counted, given the prefix sums and the maximum of its answer.

        Each list is nearest first; or with `later_only`, in the order of the rows.
        """


point_kernels = KernelSet[Points[Any]](__package__, "cpu.points", "cuda.points.CudaPoints")


class PointsRefs(Protocol[A]):
    def ref(self, tree: KDArrays[A]) -> Ref: ...


points_refs = KernelSet[PointsRefs[Any]](__package__, "cpu.ref", "cuda.ref.CudaPointsRefs")
