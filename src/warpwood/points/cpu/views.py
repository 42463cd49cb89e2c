"""The search kernels' views of a tree and its queries, and the steps that those kernels share."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT32, HostArray, flat, plain
from warpwood.devices.cpu.intrinsics import leading_zeros, prefetch
from warpwood.devices.cpu.jit import inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed, pack, unpack
from warpwood.points.layout import LEAF, KDArrays, Queries

GRAIN = 256  # queries
AHEAD = 8  # how many queries ahead to prefetch
NO_GROUPS, NO_RADII = flat(np.empty(0, INT64)), flat(np.empty(0, FLOAT64))


class ArraysView(NamedTuple):
    """The kernels' view of `KDArrays`."""

    points: HostArray
    rows: Annotated[HostArray, UINT32]
    boxes: HostArray
    least_rows: Annotated[HostArray, UINT32]
    starts: Annotated[HostArray, INT64]
    axes: Annotated[HostArray, UINT8]
    planes: HostArray
    height: int
    spherical: bool


class KDTreeView(NamedTuple):
    """What a search reads of that, with the periods in the dtype of its arithmetic."""

    points: HostArray
    rows: HostArray
    boxes: HostArray
    least_rows: HostArray
    starts: HostArray
    periods: HostArray
    leaves: int  # which is also the node of the first
    spherical: bool


class QueriesView(NamedTuple):
    """The kernels' view of `Queries`. An array that is None there is empty here."""

    points: HostArray
    groups: HostArray
    radii: HostArray  # one each, in place of `radius`
    order: HostArray
    homes: HostArray
    radius: float


def arrays_view(tree: KDArrays[HostArray]) -> ArraysView:
    arrays = tree.points, tree.rows, tree.boxes, tree.least_rows, tree.starts, tree.axes, tree.planes
    return ArraysView._make([*map(flat, arrays), tree.height, tree.space.spherical])


def pack_tree(tree: KDArrays[HostArray]) -> Packed:
    return pack(arrays_view(tree), tree.dtype)


def query_fields(queries: Queries[HostArray]) -> tuple[Any, ...]:
    """Returns the fields of a `QueriesView`, of queries that have been located. Numba takes a plain tuple faster."""
    radii = NO_RADII if queries.radii is None else flat(queries.radii)
    return plain(queries.points), flat_groups(queries), radii, queries.order, queries.homes, float(queries.radius)


def flat_groups(queries: Queries[HostArray]) -> HostArray:
    return NO_GROUPS if queries.groups is None else flat(queries.groups)


@inline
def search_view(packed: Packed, periods: HostArray) -> KDTreeView:
    points, rows, boxes, least_rows, starts, _, planes, _, spherical = unpack(packed, ArraysView)
    return KDTreeView(points, rows, boxes, least_rows, starts, periods, planes.size, spherical)


@inline
def range_of(starts: HostArray, points: HostArray, groups: HostArray, query: int) -> tuple[int, int]:
    """Returns the range of positions among which a query searches."""
    group = groups[query] if groups.size else 0
    if np.isnan(points[query, 0]) or not 0 <= group < starts.size - 1:
        return 0, 0
    return starts[group], starts[group + 1]


@inline
def radius_of(queries: QueriesView, query: int) -> float:
    return queries.radii[query] if queries.radii.size else queries.radius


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
