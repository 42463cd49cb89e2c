"""A k-d tree's ref, which takes the steps of a batch for one query."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import extending, types
from numba.np.numpy_support import as_dtype

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import local_record, local_scratch
from warpwood.devices.cpu.jit import inline, signed
from warpwood.devices.cpu.ref import CpuRef, view_of
from warpwood.devices.refs import Ref
from warpwood.points.coordinates import arithmetic_for
from warpwood.points.cpu.best_list import SHORT, WAITING, BestList, clear, finish, room_to_sort
from warpwood.points.cpu.locate import child_toward
from warpwood.points.cpu.nearest import Scratch, search, write_answer
from warpwood.points.cpu.views import ArraysView, KDTreeView, arrays_view
from warpwood.points.layout import LARGEST, LEAF, MAX_DIMS, TWIN, KDArrays

LISTS = np.dtype([("keys", "f8", (SHORT,)), ("tags", "f8", (SHORT,))])


class PointsRefView(NamedTuple):
    tree: ArraysView
    point_count: int
    dims: int


class PointsRef(CpuRef):
    pass


def ref(tree: KDArrays[HostArray]) -> Ref:
    return PointsRef(PointsRefView(arrays_view(tree), tree.count, tree.space.dims), tree.dtype)


@PointsRef.method
def nearest(tree: PointsRef, point: Any, rows: HostArray, distances: HostArray) -> int:
    view = view_of(tree)
    if len(point) != view.dims or len(rows) != len(distances):
        return -1
    size = min(len(rows), view.point_count)
    if size > SHORT:
        room = size + room_to_sort(size)
        return _nearest(view, point, size, np.empty(room), np.empty(room), rows, distances)
    lists = local_scratch(LISTS)
    return _nearest(view, point, size, lists.keys[:], lists.tags[:], rows, distances)


def _nearest(view: Any, point: Any, size: int, keys: Any, tags: Any, rows: Any, distances: Any) -> int:
    raise NotImplementedError("only compiled code calls this")


@extending.overload(_nearest, jit_options={"error_model": "numpy"})
def _choose_nearest(view, point, size, keys, tags, rows, distances):  # type: ignore[no-untyped-def]
    """The arithmetic is that of the tree's dtype and the point's."""
    given = point.types if isinstance(point, types.BaseTuple) else [point.dtype]
    dtype = arithmetic_for(as_dtype(view[0][0].dtype), *map(as_dtype, given))
    reals = np.dtype([("sums", dtype, (TWIN,)), ("point", dtype, (MAX_DIMS,))])
    largest, greatest_sum = LARGEST[dtype], np.finfo(dtype).max

    def nearest(view, point, size, keys, tags, rows, distances):  # type: ignore[no-untyped-def]
        own = local_scratch(reals)
        query, found = own.point[: view.dims], size
        for axis in range(view.dims):
            query[axis] = point[axis]
            found = found if abs(query[axis]) <= largest else 0
        best = BestList(keys, tags, local_record(WAITING).of[:])
        if found:
            clear(best, found, greatest_sum)
            _search_from_root(view, query, Scratch(own.sums[:], best), found)
            finish(best, found)
        write_answer(rows, distances, best, found, False, query)
        return found

    return nearest


@inline
def _search_from_root(view: PointsRefView, query: HostArray, scratch: Scratch, size: int) -> None:
    points, rows, boxes, least_rows, starts, axes, planes, top, _ = view.tree
    home, last_leaf = 1, planes.size + (view.point_count - 1) // LEAF
    for height in range(top - 1, -1, -1):
        home = min(child_toward(axes, planes, home, query), last_leaf >> height)
    tree = KDTreeView(points, rows, boxes, least_rows, starts, query[:0], planes.size, False)
    search(tree, query, 0, view.point_count, signed(home), scratch, size)
