"""Saves and restores a graph or a router, and checks its invariants. All of it runs on the host."""

from __future__ import annotations

import math

import numpy as np

from warpwood.arrays.memory import FLOAT64, MAX_ITEMS, UINT32, UINT64, HostArray
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.core.labels.labels import Labels
from warpwood.devices import open_backend
from warpwood.files.content import Content
from warpwood.graphs.build import MAX_VERTICES, dtype_of_sums, longest_sum, typical_weight
from warpwood.graphs.layout import GraphLayout, Hierarchy, Metric
from warpwood.graphs.prepare import hierarchy_of, metric_of
from warpwood.graphs.vertices import Vertices


def graph_content(graph: GraphLayout[HostArray], vertices: Vertices, directed: bool) -> Content:
    tensors = {"offsets": graph.offsets, "heads": graph.heads, "weights": graph.weights}
    if graph.rows is not None:
        tensors["rows"] = graph.rows
    if vertices.labels is None:
        return Content({"directed": directed, "first_id": vertices.first}, tensors)
    return Content({"directed": directed, "first_id": None}, tensors) | vertices.labels.content("ids")


def restore_graph(content: Content) -> tuple[GraphLayout[HostArray], Vertices]:
    backend, heads = open_backend("cpu"), content.tensor("heads", UINT32)
    offsets = content.offsets("offsets", UINT32, heads.size)
    weights, size = content.tensor("weights", UINT32, UINT64, FLOAT64, shape=heads.shape), offsets.size - 1
    expect(size <= MAX_VERTICES and heads.size <= MAX_ITEMS, "the graph is within its limits")
    expect_rows(heads, size)
    longest = _longest_sum(weights, size)
    weights = backend.put(backend.convert(weights, dtype_of_sums(weights.dtype, longest))[0])
    rows = content.tensor("rows", UINT32, shape=heads.shape) if "rows" in content.tensors else None
    _verify_rows(rows, heads.size, content.flag("directed"))
    graph = GraphLayout(size, offsets, heads, weights, rows, longest, typical_weight(backend, weights))
    if (first := content.choice("first_id", None, 0, 1)) is not None:
        return graph, Vertices(size, first)
    labels = Labels.restored(content, "ids")
    expect(len(labels) == size, "each vertex has an id")
    return graph, Vertices(size, labels=labels)


def verify_graph(graph: GraphLayout[HostArray], vertices: Vertices, directed: bool) -> None:
    offsets, heads = expect_array(graph.offsets, UINT32, (graph.size + 1,)), expect_array(graph.heads, UINT32)
    expect(offsets[0] == 0 and offsets[-1] == heads.size and (offsets[:-1] <= offsets[1:]).all(), "offsets rise")
    expect_rows(heads, graph.size)
    longest = _longest_sum(expect_array(graph.weights, graph.weights.dtype, heads.shape), graph.size)
    expect(graph.weights.dtype != UINT32 or longest < 2**32, "the sums of the weights fit")
    _verify_rows(graph.rows, heads.size, directed)
    if vertices.labels is not None:
        expect(len(vertices.labels) == graph.size, "each vertex has an id")
        vertices.labels.verify()


def verify_router(graph: GraphLayout[HostArray], hierarchy: Hierarchy[HostArray], metric: Metric[HostArray]) -> None:
    for own, derived in zip((hierarchy, metric), restore_router(graph, hierarchy.order), strict=True):
        for name, value in vars(derived).items():
            expect(np.array_equal(getattr(own, name), value), f"the router's {name} follow from its graph and order")


def restore_router(graph: GraphLayout[HostArray], order: HostArray) -> tuple[Hierarchy[HostArray], Metric[HostArray]]:
    expect_rows(expect_array(order, UINT32, (graph.size,)), graph.size)
    expect(np.bincount(order, minlength=graph.size) == 1, "the order holds each vertex once")
    hierarchy = hierarchy_of(graph.offsets, graph.heads, order)
    return hierarchy, metric_of(open_backend("cpu"), graph, hierarchy)


def _verify_rows(rows: HostArray | None, arcs: int, directed: bool) -> None:
    if rows is not None:
        uses = 1 if directed else 2
        expect_rows(expect_array(rows, UINT32, (arcs,)), arcs // uses)
        expect(np.bincount(rows, minlength=arcs // uses) == uses, "each row names one edge")


def _longest_sum(weights: HostArray, size: int) -> float:
    checked = open_backend("cpu").check_range(weights, math.inf)
    expect(checked.first_outside is None, "weights are not negative")
    return longest_sum(checked, size)
