"""Reads the arguments of a k-d tree's searches: the queries, their radii and the labels of their groups."""

from __future__ import annotations

import math
from typing import Any

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import FLOAT64, INT64, MAX_ITEMS, A, Shape
from warpwood.core.labels.columns import Read
from warpwood.core.labels.groups import read_by
from warpwood.devices.protocols import Backend
from warpwood.points import coordinates
from warpwood.points.layout import PointsLayout, Queries


class SearchArguments:
    """The checked arguments of one search. `radius_name` is the name of its radius parameter, for errors."""

    def __init__(
        self, layout: PointsLayout[Any], queries: object, radius: object, radius_name: str, by: object
    ) -> None:
        self._layout, space = layout, layout.tree.space
        coordinates.check_by_is_no_axis(queries, by, is_all_axes=False)
        self.batch = batch = coordinates.read_points(queries, "queries", space.spherical, layout.names)
        if not batch.typed and batch.shape == (0,):
            batch.values = batch.values.reshape((0, space.columns))
        self.shape = batch_shape(batch.shape, space.columns)
        self.dtype = coordinates.arithmetic_for(layout.tree.dtype, batch.values.dtype)
        batch.library.check_answer(INT64, layout.row_count + 1)
        self._radius = coordinates.read_radius(radius, radius_name, self.shape)
        self._labels = _read_labels(layout, by, self.shape)
        self.inputs: dict[str, Read] = {"queries": batch, **self._labels}
        if isinstance(self._radius, Batch):
            self.inputs[radius_name] = self._radius

    def queries(self, backend: Backend[A]) -> Queries[A]:
        """Puts the queries on the device. Bad coordinates raise only for host input, whose call synchronizes anyway."""
        layout = self._layout
        points, faults = coordinates.prepare_points(backend, self.batch, layout.tree.space, self.dtype)
        if not self.batch.on_gpu:
            coordinates.check_faults(backend, faults, self.batch, "queries", self.dtype)
        groups = None if layout.groups is None else layout.groups.find(backend, self._labels, self.shape)
        return queries_within(backend, Queries(points, self.shape, groups), self._radius)


def queries_within(backend: Backend[A], queries: Queries[A], radius: float | Batch) -> Queries[A]:
    """Gives the queries their radius, as `read_radius` returned it."""
    if isinstance(radius, float):
        queries.radius = radius
        return queries
    queries.radii = backend.convert(radius.values, FLOAT64)[0].reshape(-1)
    if radius.shape != queries.shape:  # one radius for all, which the host cannot read without synchronizing
        queries.radii = backend.primitives.take(queries.radii, backend.primitives.full(queries.count, 0, INT64))
    return queries


def batch_shape(shape: Shape, columns: int) -> Shape:
    """Returns the shape of the queries, without their axis of coordinates."""
    if shape[-1:] != (columns,):
        raise ValueError(f"queries has shape {shape}, but its last axis must be the tree's {columns} columns")
    if math.prod(shape[:-1]) > MAX_ITEMS:
        raise ValueError(f"queries has shape {shape}, but a KDTree takes at most {MAX_ITEMS:,} at once")
    return shape[:-1]


def _read_labels(layout: PointsLayout[A], by: object, shape: Shape) -> dict[str, Read]:
    if layout.groups is None:
        if by is not None:
            raise TypeError("by was given, but the tree has no groups")
        return {}
    if by is None:
        raise TypeError("by is missing, but the tree has groups")
    return layout.groups.in_order(read_by(by, shape, "the batch of queries"))
