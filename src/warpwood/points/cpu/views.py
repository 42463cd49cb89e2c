"""The search kernels' views of a tree and its queries, and the steps that those kernels share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, DType, HostArray, plain
from warpwood.devices.cpu.intrinsics import leading_zeros, prefetch
from warpwood.devices.cpu.jit import inline, signed, unsigned
from warpwood.points.cpu.metric import periods_in
from warpwood.points.layout import LEAF, KDArrays, Queries

GRAIN = 256  # queries
AHEAD = 8  # how many queries ahead to prefetch


class KDTreeView(NamedTuple):
    """The kernels' view of `KDArrays`, with its periods in the dtype of the arithmetic."""

    points: HostArray
    rows: HostArray
    boxes: HostArray
    least_rows: HostArray
    starts: HostArray
    periods: HostArray
    leaves: int  # which is also the node of the first
    spherical: bool

    @classmethod
    def of(cls, tree: KDArrays[HostArray], dtype: DType) -> KDTreeView:
        arrays = map(plain, (tree.points, tree.rows, tree.boxes, tree.least_rows, tree.starts))
        return cls._make([*arrays, periods_in(tree.space, dtype), tree.planes.size, tree.space.spherical])


class QueriesView(NamedTuple):
    """The kernels' view of `Queries`. An array that is None there is empty here."""

    points: HostArray
    groups: HostArray
    radii: HostArray  # one for all, or one each
    order: HostArray
    homes: HostArray

    @classmethod
    def of(cls, queries: Queries[HostArray]) -> QueriesView:
        radii = np.array([queries.radius], FLOAT64) if queries.radii is None else queries.radii
        order, homes = (flat(array, UINT32) for array in (queries.order, queries.homes))
        return cls(plain(queries.points), flat(queries.groups, INT64), flat(radii, FLOAT64), order, homes)


def flat(array: HostArray | None, dtype: DType) -> HostArray:
    return plain(np.empty(0, dtype) if array is None else array.reshape(-1))


@inline
def range_of(starts: HostArray, points: HostArray, groups: HostArray, query: int) -> tuple[int, int]:
    """Returns the range of positions among which a query searches."""
    group = groups[query] if groups.size else 0
    if np.isnan(points[query, 0]) or not 0 <= group < starts.size - 1:
        return 0, 0
    return starts[group], starts[group + 1]


@inline
def radius_of(queries: QueriesView, query: int) -> float:
    return queries.radii[min(query, queries.radii.size - 1)]


@inline
def fetch_ahead(queries: QueriesView, slot: int) -> int:
    """Prefetches a query that comes soon after `slot`, and returns its index."""
    query = signed(queries.order[unsigned(min(slot + AHEAD, queries.order.size - 1))])
    prefetch(queries.points, query * queries.points.shape[1])
    return query


@inline
def end_leaves(leaves: int, first: int, last: int) -> tuple[int, int, int]:
    """Returns the nodes of a range's first and last leaf, and the height of their common ancestor, at least 1."""
    low, high = leaves + first // LEAF, leaves + (last - 1) // LEAF
    return low, high, 64 - signed(leading_zeros(unsigned(low ^ high | 1)))
