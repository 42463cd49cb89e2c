"""What each device does for the graphs. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, HostArray
from warpwood.devices import KernelSet
from warpwood.graphs.layout import Edges, GraphJob, GraphLayout, Hierarchy, Listing, RouterJob


class Graphs(Protocol[A]):
    def build(self, edges: Edges[A], size: int, directed: bool) -> tuple[A, A, A, A]:
        """Returns the offsets, heads, weights and rows of a `GraphLayout`."""

    # In the answers below, a distance is inf beyond the cutoff, and NaN if it is too large to be exact.

    def distances(self, graph: GraphLayout[A], job: GraphJob[A], targets: A | None, answer: A) -> None:
        """Fills a float64 row for each source. A search stops once its targets are settled."""

    def within(self, graph: GraphLayout[A], job: GraphJob[A]) -> Listing[A]:
        """Returns how many vertices each source reaches; those vertices, in any order; and their distances."""

    def nearest(self, graph: GraphLayout[A], job: GraphJob[A]) -> tuple[A, A]:
        """Returns, for each vertex, the first of its nearest sources or -1, and the distance."""

    def between(self, graph: GraphLayout[A], job: GraphJob[A], offsets: HostArray, targets: A) -> A:
        """Returns the distance of each target. Source s has targets[offsets[s]:offsets[s + 1]]."""

    def paths(self, graph: GraphLayout[A], job: GraphJob[A], offsets: HostArray, targets: A) -> Listing[A]:
        """Returns the number of vertices on each target's route, those vertices, and each target's distance.

        The targets are as in `between`. Among the shortest routes it picks those with the fewest edges, and among those
        it enters each vertex from its lowest predecessor.
        """


class Routers(Protocol[A]):
    """Both devices form the same sums in the same order, so floats round alike.

    A vertex's *label* holds its distance to or from each of its ancestors, along links that only climb. Every shortest
    route climbs and then descends, so a distance is the least sum of two labels at a common ancestor.
    """

    def customize(self, hierarchy: Hierarchy[A], weights: A, rows: A, most: float, heavy: float) -> tuple[A, A, bool]:
        """Returns the lengths and parts of a `Metric`, and whether any finite weight is `heavy` or more.

        A finite weight above `most` counts as `most`.
        """

    def table(self, job: RouterJob[A], answer: A) -> None:
        """Fills a float64 row for each source, from the labels of the sources and of the targets."""

    def sweep(self, job: RouterJob[A], answer: A) -> None:
        """Fills the same rows as `table`, by propagating the sources' labels down to every vertex."""

    def between(self, job: RouterJob[A]) -> A:
        """Returns the distance of each pair."""

    def paths(self, job: RouterJob[A], edges: bool) -> Listing[A]:
        """Returns the number of edges or vertices on each pair's route, their rows or numbers, and the distances.

        A tie goes to the lowest common ancestor, and within a label to the lowest link.
        """


graph_kernels = KernelSet[Graphs[Any]](__package__, "cpu.graph", "cuda.graph.CudaGraphs")
router_kernels = KernelSet[Routers[Any]](__package__, "cpu.router", "cuda.router.CudaRouters")
