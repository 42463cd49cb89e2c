"""The search kernels' views of a tree and its queries, and the steps that those kernels share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, DType, HostArray, plain
from warpwood.devices.cpu.intrinsics import leading_zeros, prefetch
from warpwood.devices.cpu.jit import inline, signed, unsigned
from warpwood.points.cpu.metric import periods_in
from warpwood.points.layout import LEAF, Queries, Tree

GRAIN = 256  # queries
AHEAD = 8  # how many queries ahead to prefetch


class Index(NamedTuple):
    """The kernels' view of a `Tree`, with its periods in the dtype of the arithmetic."""

    points: HostArray
    rows: HostArray
    boxes: HostArray
    least_rows: HostArray
    starts: HostArray
    periods: HostArray
    leaves: int  # which is also the node of the first
    spherical: bool

    @classmethod
    def of(cls, tree: Tree[HostArray], dtype: DType) -> Index:
        arrays = map(plain, (tree.points, tree.rows, tree.boxes, tree.least_rows, tree.starts))
        return cls._make([*arrays, periods_in(tree.space, dtype), tree.planes.size, tree.space.spherical])


class Asked(NamedTuple):
    """The kernels' view of `Queries`. An array that is None there is empty here."""

    points: HostArray
    groups: HostArray
    radii: HostArray  # one for all, or one each
    order: HostArray
    homes: HostArray

    @classmethod
    def of(cls, queries: Queries[HostArray]) -> Asked:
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
def radius_of(asked: Asked, query: int) -> float:
    return asked.radii[min(query, asked.radii.size - 1)]


@inline
def fetch_ahead(asked: Asked, slot: int) -> int:
    """Prefetches a query that comes soon after `slot`, and returns its index."""
    query = signed(asked.order[unsigned(min(slot + AHEAD, asked.order.size - 1))])
    prefetch(asked.points, query * asked.points.shape[1])
    return query


@inline
def end_leaves(leaves: int, first: int, last: int) -> tuple[int, int, int]:
    """Returns the nodes of a range's first and last leaf, and the height of their common ancestor, at least 1."""
    low, high = leaves + first // LEAF, leaves + (last - 1) // LEAF
    return low, high, 64 - signed(leading_zeros(unsigned(low ^ high | 1)))
