"""Sends each query down the planes to a leaf, and sorts the queries by that leaf."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, HostArray, plain
from warpwood.devices.cpu.jit import borrowing_kernel, unsigned
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.threads import run_ranges
from warpwood.points.cpu.views import GRAIN, flat, range_of
from warpwood.points.layout import LEAF, KDArrays, Queries

TOGETHER = 32  # queries that go down side by side, so that their loads overlap
WORTH_SORTING = 1024  # queries


class Splits(NamedTuple):
    axes: HostArray
    planes: HostArray
    starts: HostArray
    height: int


def locate(tree: KDArrays[HostArray], queries: Queries[HostArray]) -> Queries[HostArray]:
    homes, order = np.empty(queries.count, UINT32), np.arange(queries.count, dtype=UINT32)
    splits = Splits(plain(tree.axes), plain(tree.planes), plain(tree.starts), tree.height)
    inputs = plain(queries.points), flat(queries.groups, INT64)

    def descend(start: int, stop: int) -> None:
        _descend(start, stop, splits, *inputs, np.empty((2, TOGETHER), INT64), homes)

    run_ranges(descend, queries.count, 16 * GRAIN)
    if queries.count >= WORTH_SORTING:
        sort_pairs(homes, order)
    return dataclasses.replace(queries, order=order, homes=homes)


@borrowing_kernel
def _descend(
    start: int, stop: int, splits: Splits, points: HostArray, groups: HostArray, ends: HostArray, homes: HostArray
) -> None:
    """Writes each query's leaf to `homes`. A query stays within its group, whose end leaves are kept in `ends`."""
    axes, planes, starts, top = splits
    for begin in range(start, stop, TOGETHER):
        nodes = homes[begin : min(begin + TOGETHER, stop)]
        for lane in range(nodes.size):
            first, last = range_of(starts, points, groups, begin + lane)
            ends[0, lane] = planes.size + min(first, max(last - 1, 0)) // LEAF
            ends[1, lane] = planes.size + max(last - 1, 0) // LEAF
            nodes[lane] = 1
        for height in range(top - 1, -1, -1):
            for lane in range(nodes.size):
                node = nodes[lane]
                child = 2 * node + (points[unsigned(begin + lane), axes[node]] > planes[node])
                nodes[lane] = min(max(child, ends[0, lane] >> height), ends[1, lane] >> height)
