"""The arrays of a k-d tree, which both devices build and read.

The points lie in one sequence, group by group; a point's *position* is its index there. Each run of LEAF positions is a
leaf, and a perfect binary tree stands over the leaves, so there are no pointers: node 1 is the root, node i has the
children 2i and 2i + 1, and a leaf has the height 0. Leaves past the last point are empty.

A node is split at its middle position. Only the group that holds that position has points on both sides, and those are
divided along their widest axis. So one tree serves any mix of large and small groups, and a search within a group is
a search within a range of positions.

A periodic axis is wrapped into the box from -period/2 to period/2, which never rounds. The way round is the sum of
two coordinates' distances to the nearest wall, and that is exact for close neighbours on opposite walls.

Searches compare *sums*, of the squared differences in axis order, and only turn them into distances at the end. They
rely on the boxes alone: the planes only choose the leaf to start from.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT32, A, DType, HostArray, Shape
from warpwood.core.labels.groups import Groups
from warpwood.devices.protocols import Memory
from warpwood.devices.views import KeptView

FLOAT32 = np.dtype("f4")
MAX_DIMS = 16
LEAF = 16  # points; more mean fewer boxes to test, and more points
TWIN = 2 * LEAF  # a *twin* is the points under a node of height 1, which a CPU or a whole warp tests at once
EARTH_RADIUS = 6_371_008.8  # metres
# The terms of the series that both devices use, enough for float64: up to 45 degrees, and up to a sine of 1/2.
SINE_TERMS, ARCSINE_TERMS = 8, 24
# Up to these magnitudes, the squares of MAX_DIMS differences add up to a finite sum.
LARGEST = {FLOAT32: 1e18, FLOAT64: 1e152}


class Fault(IntEnum):
    """What is wrong with a point. Anything past MISSING is an error."""

    NONE = 0
    MISSING = 1  # a coordinate is NaN or infinite
    TOO_LARGE = 2
    PAST_POLE = 3


@dataclass(frozen=True)
class Space(Generic[A]):
    """Where the points lie. On a sphere they are unit vectors, so that the nearest by chord is the nearest by arc."""

    dims: int
    spherical: bool = False
    periods: A | None = None  # float64, by axis, rounded to the dtype of the points; inf for an axis that has none

    @property
    def columns(self) -> int:
        """The number of coordinates in the caller's points."""
        return 2 if self.spherical else self.dims


@dataclass(frozen=True)
class KDArrays(Generic[A]):
    """The tree's flat arrays. The points and their rows are padded to whole twins, with 0 and NO_ROW."""

    space: Space[A]
    dtype: DType  # of the points, boxes and planes
    count: int
    starts: A  # int64: the first position of each group, and then `count`
    points: A  # by leaf, axis and point
    rows: A  # uint32, by position
    boxes: A  # by node and axis: the least and the greatest coordinate; inf and -inf if there is none
    least_rows: A  # uint32, by node; they let a search pass over a box that can only tie
    axes: A  # uint8, by node that is no leaf: the axis of its split,
    planes: A  # and the greatest coordinate that went left; inf if all are equal, and the lowest rows went left

    view = KeptView(__package__, "cpu.views.pack_tree")

    @classmethod
    def blank(cls, memory: Memory[A], space: Space[A], dtype: DType, count: int, starts: A) -> KDArrays[A]:
        padded, leaves = padded_count(count), 1 << height_for(count)
        return cls(
            space,
            dtype,
            count,
            starts,
            points=memory.empty(padded * space.dims, dtype),
            rows=memory.empty(padded, UINT32),
            boxes=memory.empty(2 * leaves * space.dims * 2, dtype),
            least_rows=memory.empty(2 * leaves, UINT32),
            axes=memory.empty(leaves, UINT8),
            planes=memory.empty(leaves, dtype),
        )

    @property
    def height(self) -> int:
        return height_for(self.count)

    @property
    def group_count(self) -> int:
        return self.starts.size - 1

    def points_by_position(self: KDArrays[HostArray]) -> HostArray:
        """Returns the points as (count, dims), in the order of their positions."""
        dims = self.space.dims
        return self.points.reshape(-1, dims, LEAF).swapaxes(1, 2).reshape(-1, dims)[: self.count]


@dataclass(frozen=True)
class PointsLayout(Generic[A]):
    tree: KDArrays[A]
    groups: Groups | None
    row_count: int  # including the rows that are never found
    names: tuple[str, ...] | None  # of the columns, if the points came in a data frame
    by_row: dict[str, A] = field(default_factory=dict)  # "points" by row, once a gradient needs them


@dataclass(slots=True)
class Queries(Generic[A]):
    points: A  # as `prepare` returns them; their dtype is that of the arithmetic
    shape: Shape  # of the batch, without the axis of coordinates
    groups: A | None = None  # int64; -1 finds nothing
    radius: float = math.inf
    radii: A | None = None  # float64, in place of `radius`; one that is negative or NaN finds nothing
    later_only: bool = False  # query i finds only the rows above i
    order: A | None = None  # uint32: the queries in the order in which to take them,
    homes: A | None = None  # and in that order, the node of the leaf in which each falls

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(slots=True)
class Clouds(Generic[A]):
    """A batch of `count` clouds of `size` points, each with an equal run of the queries."""

    points: A  # as `prepare` returns them; a search may overwrite them
    lengths: A | None  # int64: how many of each cloud's first points count
    count: int
    size: int


def padded_count(count: int) -> int:
    return max(-(-count // TWIN), 1) * TWIN


def height_for(count: int) -> int:
    """Returns the height of the root, which is never a leaf."""
    return (padded_count(count) // LEAF - 1).bit_length()


def sample_of(count: int, size: int) -> HostArray:
    """Returns `size` positions below `count`, spaced by the golden ratio so that they match no period in the input."""
    return (np.arange(size) * ((math.sqrt(5) - 1) / 2) % 1 * count).astype(INT64)
