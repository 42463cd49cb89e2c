"""Launches build.cu."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import UINT8, UINT32, GpuArray
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import WARP
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.points.cuda.programs import build_program
from warpwood.points.layout import KDArrays, Space

# These are the kernels' structs of the same names.


class AxisLists(NamedTuple):
    entries: GpuArray
    stride: int


class Sides(NamedTuple):
    bits: GpuArray
    sums: GpuArray


def build(
    stream: Stream, points: GpuArray, rows: GpuArray | None, starts: GpuArray, space: Space[GpuArray]
) -> KDArrays[GpuArray]:
    tree = KDArrays.blank(stream, space, points.dtype, points.shape[0], starts)
    kernels = build_program(points.dtype)
    for array in (tree.axes, tree.planes, tree.boxes[: 2 * space.dims], tree.least_rows[:1]):
        stream.fill(array, 0)  # no kernel writes these: the nodes that need no split, and node 0
    lists = _split_all(stream, tree, points, _sort_lists(stream, tree, points))
    stream.launch_over(kernels["fill_leaves"], lists.stride, tree, points, rows, lists)
    for height in range(tree.height + 1):
        stream.launch_over(kernels["fit_boxes"], (tree.planes.size >> height) * space.dims, tree, height)
    return tree


def _sort_lists(stream: Stream, tree: KDArrays[GpuArray], points: GpuArray) -> AxisLists:
    kernels, count, dims = build_program(tree.dtype), tree.count, tree.space.dims
    lists = AxisLists(stream.empty(dims * tree.rows.size, UINT32), tree.rows.size)
    column = stream.empty(count, tree.dtype)
    for axis in range(dims):
        stream.launch_over(kernels["copy_column"], count, points, count, dims, axis, column)
        order = radix.sort(stream, column)[1]
        if tree.group_count > 1:
            groups = stream.empty(count, UINT32)
            stream.launch_over(kernels["look_up_groups"], count, tree, order, groups)
            order = radix.sort(stream, groups, order)[1]
        stream.copy(order, lists.entries[axis * lists.stride :])
    return lists


def _split_all(stream: Stream, tree: KDArrays[GpuArray], points: GpuArray, lists: AxisLists) -> AxisLists:
    kernels, size = build_program(tree.dtype), lists.entries.size
    spare, marks = stream.empty(size, UINT32), stream.filled(tree.count, UINT8)
    bits, counts = stream.empty(size // WARP, UINT32), stream.empty(size // WARP, UINT8)
    tiles = -(-tree.count // (kernels.threads * kernels.constant("ITEMS"))) * tree.space.dims
    for height in range(tree.height if tree.count else 0, 0, -1):
        stream.launch_over(kernels["choose_splits"], tree.planes.size >> height, tree, points, lists, height)
        stream.launch_over(kernels["mark_sides"], tree.count, tree, lists, height, marks)
        stream.launch(kernels["gather_sides"], tiles, tree, lists, height, marks, bits, counts)
        sides = Sides(bits, CudaPrimitives(stream).offsets(counts))
        stream.launch(kernels["partition"], tiles, tree, lists, height, sides, spare)
        lists, spare = AxisLists(spare, lists.stride), lists.entries
    return lists
