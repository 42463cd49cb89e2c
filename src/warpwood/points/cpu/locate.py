"""Sends each query down the planes to a leaf, and sorts the queries by that leaf."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, HostArray, plain
from warpwood.devices.cpu.intrinsics import local_scratch
from warpwood.devices.cpu.jit import borrowing_kernel, inline, unsigned
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.views import GRAIN, ArraysView, flat_groups, range_of
from warpwood.points.layout import LEAF, KDArrays, Queries

TOGETHER = 32  # queries that go down side by side, so that their loads overlap
WORTH_SORTING = 1024  # queries
ENDS = np.dtype([("of", INT64, (2, TOGETHER))])


def locate(tree: KDArrays[HostArray], queries: Queries[HostArray]) -> Queries[HostArray]:
    points, count = plain(queries.points), len(queries.points)
    homes, order = np.empty(count, UINT32), np.arange(count, dtype=UINT32)
    run_ranges(_descend, count, 16 * GRAIN, tree.view, points, flat_groups(queries), homes)
    if count >= WORTH_SORTING:
        sort_pairs(homes, order)
    return Queries(
        points, queries.shape, queries.groups, queries.radius, queries.radii, queries.later_only, order, homes
    )


@inline
def child_toward(axes: HostArray, planes: HostArray, node: int, point: HostArray) -> int:
    return 2 * node + (point[axes[node]] > planes[node])


@borrowing_kernel
def _descend(start: int, stop: int, packed: Packed, points: HostArray, groups: HostArray, homes: HostArray) -> None:
    """Writes each query's leaf to `homes`. A query stays within its group, whose end leaves are kept in `ends`."""
    tree, ends = unpack(packed, ArraysView), local_scratch(ENDS).of[:]
    axes, planes, starts, top = tree.axes, tree.planes, tree.starts, tree.height
    for begin in range(start, stop, TOGETHER):
        nodes = homes[begin : min(begin + TOGETHER, stop)]
        for lane in range(nodes.size):
            first, last = range_of(starts, points, groups, begin + lane)
            ends[0, lane] = planes.size + min(first, max(last - 1, 0)) // LEAF
            ends[1, lane] = planes.size + max(last - 1, 0) // LEAF
            nodes[lane] = 1
        for height in range(top - 1, -1, -1):
            for lane in range(nodes.size):
                child = child_toward(axes, planes, nodes[lane], points[unsigned(begin + lane)])
                nodes[lane] = min(max(child, ends[0, lane] >> height), ends[1, lane] >> height)
