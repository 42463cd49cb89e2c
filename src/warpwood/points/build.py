"""Builds a tree from prepared points and their groups."""

from __future__ import annotations

from warpwood.arrays.memory import INT64, A
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, widened_rows, without_nulls
from warpwood.points.kernels import point_kernels
from warpwood.points.layout import KDArrays, Space


def rows_to_keep(backend: Backend[A], faults: A, groups: A | None) -> A:
    """Returns the rows that have no fault, and that have a group if there are groups."""
    primitives = backend.primitives
    marks = without_nulls(backend, primitives.full(faults.size, 0, INT64) if groups is None else groups, faults)
    return primitives.nonzero(primitives.minimum(primitives.add(marks, 1), 1))


def build_tree(
    backend: Backend[A], space: Space[A], points: A, rows: A | None, groups: A | None, labels: int
) -> KDArrays[A]:
    """Builds a tree of points with no fault. `rows` rise, or are None for 0, 1, 2... Groups are below `labels`."""
    primitives = backend.primitives
    if groups is None or not groups.size:
        starts = primitives.arange(2, 0, points.shape[0])
    else:
        order = primitives.argsort(groups)
        points, rows = primitives.take(points, order), order if rows is None else primitives.take(rows, order)
        starts = _starts_of(backend, primitives.take(groups, order), labels)
    tree: KDArrays[A] = point_kernels(backend).build(points, rows, starts, space)
    return tree


def groups_by_row(backend: Backend[A], tree: KDArrays[A], row_count: int) -> A:
    """Returns the group of each row, or -1 for a row that is not in the tree."""
    primitives = backend.primitives
    groups, rows = primitives.full(row_count, -1, INT64), widened_rows(backend, tree.rows[: tree.count])
    primitives.scatter(primitives.expand(tree.starts, tree.count, None), rows, groups)
    return groups


def _starts_of(backend: Backend[A], sorted_groups: A, labels: int) -> A:
    """Returns the first position of each group, and then the total. A group may have no points."""
    primitives = backend.primitives
    firsts, sizes = primitives.nonzero(primitives.run_starts(sorted_groups)), primitives.full(labels, 0, INT64)
    lasts = concatenate(backend, [firsts[1:], primitives.full(1, sorted_groups.size, INT64)])
    primitives.scatter(primitives.subtract(lasts, firsts), primitives.take(sorted_groups, firsts), sizes)
    return primitives.offsets(sizes)
