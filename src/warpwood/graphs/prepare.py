"""Builds a router's arrays from a graph: the hierarchy on the host, and the metric on the graph's device."""

from __future__ import annotations

import math

from warpwood.arrays.memory import FLOAT64, UINT32, A, HostArray
from warpwood.devices.protocols import Backend
from warpwood.graphs.kernels import router_kernels
from warpwood.graphs.layout import NO_ROUTE, GraphLayout, Hierarchy, Metric, Report
from warpwood.system.forks import LazyModule

dissection = LazyModule("warpwood.graphs.cpu.dissection")
elimination = LazyModule("warpwood.graphs.cpu.elimination")
hierarchy = LazyModule("warpwood.graphs.cpu.hierarchy")
metis = LazyModule("warpwood.graphs.cpu.metis")

# Sums in float64 can be trusted below these: integers are exact, and 2^31 floats cannot add up to inf.
EXACT_INTEGERS, SAFE_FLOATS = 2.0**53, 2.0**990
STEPS = 10  # of the progress bar, divided among the phases roughly by their time


def hierarchy_of(
    offsets: HostArray, heads: HostArray, order: HostArray | None = None, report: Report = lambda _: None
) -> Hierarchy[HostArray]:
    """Builds the hierarchy, finding an order unless one is given. Reports all progress steps but the metric's."""
    graph = elimination.adjacency_of(offsets, heads)
    report(1)
    if order is None:
        metis.require_metis()
        with metis.Metis() as process:
            order = dissection.nested_dissection(graph, process)
        report(STEPS - 3)
    built: Hierarchy[HostArray] = hierarchy.build(graph, elimination.eliminate(graph, order), offsets, heads)
    report(1)
    return built


def metric_of(backend: Backend[A], graph: GraphLayout[A], hierarchy: Hierarchy[A]) -> Metric[A]:
    is_narrow = graph.weights.dtype == UINT32 and graph.longest < NO_ROUTE
    weights = backend.put(graph.weights if is_narrow else backend.convert(graph.weights, FLOAT64)[0])
    rows = graph.heads if graph.rows is None else graph.rows  # without rows edges=True raises, so any numbers will do
    too_far = SAFE_FLOATS if graph.weights.dtype == FLOAT64 else EXACT_INTEGERS
    heavy = too_far / (2 * graph.size + 2)  # no route of lighter edges comes near it
    lengths, parts, has_heavy = router_kernels(backend).customize(hierarchy, weights, rows, too_far, heavy)
    return Metric(lengths, parts, too_far if has_heavy else math.inf)
