"""The arrays of the graphs. Both devices build and read the same ones, so a structure moves by copying."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeAlias

from warpwood.arrays.memory import A

Report: TypeAlias = Callable[[int], None]  # called from any thread with the number of sources just finished
Listing: TypeAlias = tuple[A, A, A]  # the length of each list, the vertices of all lists, and distances

TOO_FAR = 2**53 + 1  # 64-bit integer distances saturate here

# A router's lengths are uint32 while every sum stays below this, which stands for no route. Twice it still fits.
NO_ROUTE = 2**31 - 1
NO_WAY = 2**32 - 1  # the way of a loop
NO_PARTS = 2**64 - 1  # of a way that has no route
UP, DOWN = 0, 1


@dataclass(frozen=True)
class GraphLayout(Generic[A]):
    """The edges out of vertex v are those from offsets[v] to offsets[v + 1]."""

    size: int
    offsets: A  # uint32
    heads: A  # uint32
    weights: A  # uint32, uint64 or float64: the dtype in which distances are summed
    rows: A | None  # uint32: each edge's position in the user's input. A file of format version 1 has none.
    longest: float  # no sum that a search forms exceeds this
    typical_weight: float  # with the mean degree, it sets the width of a bucket


@dataclass(frozen=True)
class GraphJob(Generic[A]):
    sources: A  # uint32
    cutoff: float  # the greatest distance to record, as a value of the weights' dtype
    report: Report


@dataclass(slots=True)
class Edges(Generic[A]):
    tails: A
    heads: A
    weights: A


@dataclass(frozen=True)
class Hierarchy(Generic[A]):
    """The part of a router that does not depend on the weights. Arrays are uint32 and indexed by rank, unless noted.

    Vertices are eliminated from the graph in the order of their *ranks*, and as each goes, its neighbours are joined to
    each other. A *link* is a pair of vertices joined by such a shortcut or by an edge. A vertex's lowest link up leads
    to its parent in the elimination tree, and all of its links up lead to ancestors. Ranks are that tree's postorder.

    A *way* is a link in one direction, with the number 2 * link + UP or DOWN.
    """

    order: A  # the vertex that has each rank
    ranks: A  # the rank of each vertex
    depths: A  # 0 for a root
    sizes: A  # of subtrees: that of v holds the ranks from v - sizes[v] + 1 to v
    offsets: A  # the links up from v are those from offsets[v] to offsets[v + 1], by rising rank
    lows: A  # the two ends of each link
    highs: A
    high_depths: A  # uint16: depths[highs]
    below_offsets: A  # into `below`
    below: A  # the links that come up to each vertex, by rising rank
    ways: A  # of each of the graph's edges
    by_level: A  # the vertices: first the leaves, and each one level above its highest child
    level_offsets: tuple[int, ...]  # into `by_level`

    @property
    def height(self) -> int:
        """The most vertices from a leaf to its root."""
        return len(self.level_offsets) - 1


@dataclass(frozen=True)
class Metric(Generic[A]):
    """For each way, the shortest route between its ends that passes only through vertices below both."""

    lengths: A  # uint32 or float64
    # uint64: the row of an edge, or else first way << 32 | second way, down to a lower vertex and up from it. Of
    # routes that tie, it is the least: an edge, or the one over the lowest vertex. So zero weights make no detours.
    parts: A
    too_far: float  # sums from here on may be wrong; inf if there can be none


@dataclass(slots=True)
class RouterJob(Generic[A]):
    """One call to a router's kernels. A distance is inf above the cutoff, or else NaN from `too_far` on."""

    hierarchy: Hierarchy[A]
    metric: Metric[A]
    sources: A  # uint32 ranks, like the targets
    targets: A
    cutoff: float
    report: Report

    @property
    def too_far(self) -> float:
        return self.metric.too_far
