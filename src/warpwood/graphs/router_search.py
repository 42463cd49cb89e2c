"""Runs a router's searches. Both the vertex numbers and the answers are on the router's device."""

from __future__ import annotations

import sys
from typing import TypeAlias

import numpy as np

from warpwood.arrays.memory import UINT32, A, HostArray, Shape
from warpwood.devices.protocols import Backend
from warpwood.graphs.graph_search import ROUTE_BYTES, GraphSearch, list_in_batches
from warpwood.graphs.kernels import router_kernels
from warpwood.graphs.layout import NO_ROUTE, GraphLayout, Hierarchy, Listing, Metric, Report, RouterJob
from warpwood.graphs.progress import progress_bar

# Once one vertex in this many is a target, a sweep of them all beats the targets' labels. The two may round floats
# differently, so the choice depends neither on the device nor on how the sources are cut into batches.
SWEEP_FROM = 8

RouterArrays: TypeAlias = tuple[GraphLayout[A], Hierarchy[A], Metric[A]]


class RouterSearch(GraphSearch[A]):
    """The searches of one call. If a sum nears the limit of float64, the graph's search answers exactly or raises."""

    def __init__(self, backend: Backend[A], arrays: RouterArrays[A], limit: object, shows_progress: bool) -> None:
        graph, self._hierarchy, self._metric = arrays
        super().__init__(backend, graph, limit, shows_progress)
        self._routers = router_kernels(backend)

    def distances(self, sources: A, targets: A | None, shape: Shape, for_host: bool) -> A | HostArray:
        ends = self._hierarchy.ranks if targets is None else self._ranks(targets)
        method = self._routers.sweep if SWEEP_FROM * ends.size >= self._graph.size else self._routers.table

        def fill(some: A, report: Report, rows: A) -> None:
            method(self._job(some, ends, report), rows)

        answer = self._matrix(fill, self._ranks(sources), shape, for_host)
        return answer if self._is_exact(answer) else super().distances(sources, targets, shape, for_host)

    def between(self, sources: A, targets: A, shape: Shape) -> A:
        with progress_bar(self._shows_progress, sources.size) as report:
            totals: A = self._routers.between(self._job(self._ranks(sources), self._ranks(targets), report))
        return totals.reshape(shape) if self._is_exact(totals) else super().between(sources, targets, shape)

    def paths(self, sources: A, targets: A, shape: Shape, edges: bool) -> tuple[A, A, A]:
        starts, ends = self._ranks(sources), self._ranks(targets)
        with progress_bar(self._shows_progress, sources.size) as report:

            def search(part: slice) -> Listing[A]:
                return self._routers.paths(self._job(starts[part], ends[part], report), edges)

            most = np.arange(sources.size + 1) * self._graph.size
            counts, steps, totals = list_in_batches(self._backend, search, most, ROUTE_BYTES)
        if not self._is_exact(totals):
            return super().paths(sources, targets, shape, edges)
        return steps, self._backend.primitives.offsets(counts), totals.reshape(shape)

    def _ranks(self, vertices: A) -> A:
        return self._backend.put(self._backend.primitives.take(self._hierarchy.ranks, vertices))

    def _job(self, sources: A, targets: A, report: Report) -> RouterJob[A]:
        greatest = NO_ROUTE - 1 if self._metric.lengths.dtype == UINT32 else sys.float_info.max
        cutoff = min(self._cutoff, greatest) if self._cutoff < self._metric.too_far else greatest
        return RouterJob(self._hierarchy, self._metric, sources, targets, float(cutoff), report)

    def _is_exact(self, distances: A | HostArray) -> bool:
        return self._metric.too_far == np.inf or self._first_nan(distances) is None
