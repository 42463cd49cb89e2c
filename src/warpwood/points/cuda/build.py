"""Launches sort_axes.cu and build.cu. It never synchronizes."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import UINT8, UINT32, GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.partition import team_for
from warpwood.devices.cuda.runtime.program import WARP
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.points.cuda.programs import BUILD_THREADS, ITEMS, SUBTREE_HEIGHT, build_program, sort_program
from warpwood.points.layout import KDArrays, Space

TILE = BUILD_THREADS * ITEMS
SORTED_TOGETHER = 1 << 21  # entries; longer lists fill the card by themselves, and would only take more scratch

# These are the kernels' structs of the same names.


class AxisLists(NamedTuple):
    entries: GpuArray
    stride: int


class Grouping(NamedTuple):
    lists: GpuArray
    starts: GpuArray
    group_count: int


class Sides(NamedTuple):
    marks: GpuArray
    bits: GpuArray
    barrier: GpuArray


def build(
    stream: Stream, points: GpuArray, rows: GpuArray | None, starts: GpuArray, space: Space[GpuArray]
) -> KDArrays[GpuArray]:
    tree = KDArrays.blank(stream, space, points.dtype, points.shape[0], starts)
    kernels, levels = build_program(points.dtype), max(tree.height - SUBTREE_HEIGHT, 0)
    entries = _split_large(stream, tree, points, levels) if levels else None
    stream.launch(kernels["finish_subtrees"], 1 << levels, tree, points, rows, entries)
    if levels:
        stream.launch(kernels["fit_large_boxes"], 1, tree)
    return tree


def _split_large(stream: Stream, tree: KDArrays[GpuArray], points: GpuArray, levels: int) -> GpuArray:
    """Returns the numbers of the points, subtree by subtree."""
    kernel, stride = build_program(tree.dtype)["split_large"], -(-tree.count // TILE) * TILE
    size = stride * tree.space.dims
    lists, spare = AxisLists(stream.empty(size, UINT32), stride), stream.empty(size, UINT32)
    if tree.group_count > 1:
        _sort_lists(stream, tree, points, None, AxisLists(spare, stride))
    _sort_lists(stream, tree, points, spare if tree.group_count > 1 else None, lists)
    zeros = stream.filled(UINT32.itemsize + tree.count, UINT8)
    sides = Sides(zeros[UINT32.itemsize :], stream.empty(size // WARP, UINT32), zeros[:1].view(UINT32))
    blocks, sums = team_for(stream, kernel, size // TILE)
    stream.launch(kernel, blocks, tree, points, lists, spare, sides, sums, together=blocks > 1)
    return spare if levels % 2 else lists.entries


def _sort_lists(
    stream: Stream, tree: KDArrays[GpuArray], points: GpuArray, along_axes: GpuArray | None, lists: AxisLists
) -> None:
    """Sorts the points along each axis; or given lists that are so sorted, sorts those by group."""
    count, dims, code = tree.count, tree.space.dims, encoding_of(tree.dtype).code
    kernel = sort_program(tree.dtype, radix.tiling_for(stream.card, count))["sort_axes"]
    together = min(max(SORTED_TOGETHER // count, 1), dims)
    spare = radix.Columns(stream.empty(2 * together * count, code), stream.empty(2 * together * count, UINT32))
    for axis in range(0, dims, together):
        axes, start = min(together, dims - axis), axis * lists.stride
        groups = None if along_axes is None else Grouping(along_axes[start:], tree.starts, tree.group_count)
        teams = radix.teams_for(stream, kernel, axes, count, code)
        given = points[axis:], count, dims, groups, teams, spare, lists.stride, lists.entries[start:]
        stream.launch(kernel, axes * teams.size, *given, together=teams.size > 1)
