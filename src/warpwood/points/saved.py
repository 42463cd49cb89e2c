"""Saves and restores a k-d tree, and checks its invariants. All of it runs on the host.

A file holds the points in the order of their rows, so it is the same from every device. Loading builds the tree again.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, MAX_ITEMS, UINT8, UINT32, HostArray, plain
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.core.labels.groups import Groups
from warpwood.devices import open_backend
from warpwood.devices.protocols import NO_ROW
from warpwood.files.content import Content
from warpwood.points.build import build_tree
from warpwood.points.coordinates import are_periods
from warpwood.points.kernels import point_kernels
from warpwood.points.layout import FLOAT32, LARGEST, LEAF, MAX_DIMS, PointsLayout, Space, padded_count

METRICS = ("euclidean", "great-circle")


def content_of(layout: PointsLayout[HostArray]) -> Content:
    tree, space = layout.tree, layout.tree.space
    order = np.argsort(tree.rows[: tree.count])
    names = None if layout.names is None else list(layout.names)
    content = Content(
        {"metric": METRICS[space.spherical], "row_count": layout.row_count, "columns": names, "by": None},
        {"points": tree.points_by_position()[order], "rows": tree.rows[order]},
    )
    if space.periods is not None:
        content |= Content({}, {"box": space.periods}, version=3)  # version 2 had no negative coordinates
    if layout.groups is None:
        return content
    return content | layout.groups.content(np.repeat(np.arange(tree.group_count), np.diff(tree.starts))[order])


def restore(content: Content) -> PointsLayout[HostArray]:
    row_count, names = content.count("row_count", MAX_ITEMS), content.settings.get("columns")
    points = content.tensor("points", FLOAT32, FLOAT64, shape=(None, None))
    periods = content.tensor("box", FLOAT64) if "box" in content.tensors else None
    space = Space(points.shape[1], content.choice("metric", *METRICS) == METRICS[1], periods)
    _verify_points(points, space)
    backend = open_backend("cpu")
    if periods is not None:  # version 2 wrapped from 0 to the period, and did not round that to the points' dtype
        space = dataclasses.replace(space, periods=plain(periods.astype(points.dtype).astype(FLOAT64)))
        points, _ = point_kernels(backend).prepare(points, space, LARGEST[points.dtype])
    rows = content.tensor("rows", UINT32, shape=points.shape[:1])
    expect_rows(rows, row_count)
    expect(rows[:-1] < rows[1:], "the rows rise")
    expect(names is None or (isinstance(names, list) and {type(name) for name in names} == {str}), "columns have names")
    groups, numbers = Groups.restored(content, rows.size)
    labels = 0 if groups is None else groups.label_count
    tree = build_tree(backend, space, points, rows.astype(INT64), numbers, labels)
    return PointsLayout(tree, groups, row_count, None if names is None else tuple(names))


def verify(layout: PointsLayout[HostArray]) -> None:
    tree, dims = layout.tree, layout.tree.space.dims
    padded, leaves = padded_count(tree.count), 1 << tree.height
    expect_array(tree.points, tree.dtype, (padded * dims,))
    _verify_points(tree.points_by_position(), tree.space)
    rows = expect_array(tree.rows, UINT32, (padded,))[: tree.count]
    expect_rows(rows, layout.row_count)
    expect(np.diff(np.sort(rows)) > 0, "the rows are distinct")
    starts = expect_array(tree.starts, INT64)
    expect([starts[0] == 0, starts[-1] == tree.count, (starts[:-1] <= starts[1:]).all()], "groups cover the points")
    expect(expect_array(tree.axes, UINT8, (leaves,)) < dims, "each split has an axis")
    expect_array(tree.planes, tree.dtype, (leaves,))

    boxes = expect_array(tree.boxes, tree.dtype, (4 * leaves * dims,)).reshape(-1, dims, 2)
    _verify_least(boxes[..., 0], tree.points_by_position(), np.inf, "boxes are tight")
    _verify_least(-boxes[..., 1], -tree.points_by_position(), np.inf, "boxes are tight")
    _verify_least(expect_array(tree.least_rows, UINT32, (2 * leaves,)), rows, NO_ROW, "each node has its least row")
    if layout.groups is not None:
        layout.groups.verify()


def _verify_points(points: HostArray, space: Space[HostArray]) -> None:
    expect(1 <= space.dims <= MAX_DIMS, "the dimensions are within their limit")
    expect(np.abs(points) <= LARGEST[points.dtype], "no square overflows")
    if space.spherical:
        expect([space.dims == 3, points.dtype == FLOAT64, space.periods is None], "places are vectors of float64")
        expect(np.abs(np.square(points).sum(axis=1) - 1) < 1e-9, "places lie on the unit sphere")
    if space.periods is not None:
        periods = expect_array(space.periods, FLOAT64, (space.dims,))
        expect(are_periods(periods, points.dtype), "periods are positive")
        expect(np.abs(points) < periods.astype(points.dtype), "points lie in the box")


def _verify_least(by_node: HostArray, by_position: HostArray, blank: float, invariant: str) -> None:
    """Checks that each node has the least value of the positions under it."""
    leaves = len(by_node) // 2
    expected = np.full_like(by_node[leaves:], blank)
    if firsts := range(0, len(by_position), LEAF):
        expected[: len(firsts)] = np.minimum.reduceat(by_position, firsts)
    expect(by_node[leaves:] == expected, invariant)
    expect(by_node[1:leaves] == np.minimum(by_node[2::2], by_node[3::2]), invariant)
