"""Builds the tree from the root down.

The threads first work together on each of the largest nodes. Then they divide the nodes of each level. Once there are
plenty, a thread takes a whole subtree, depth first, which stays in its cache. The tree is the same either way.
"""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT32, HostArray, plain
from warpwood.core.structure import map_arrays
from warpwood.devices.cpu.backend import CpuBackend
from warpwood.devices.cpu.jit import borrowing_kernel, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import TASKS_PER_THREAD, run_ranges, thread_count
from warpwood.points.cpu.large_nodes import split_together
from warpwood.points.cpu.split import BuildBuffers, ends_of, split_subtrees
from warpwood.points.layout import LEAF, KDArrays, Space

GRAIN = 1 << 14  # points
TILE = 256  # points that are transposed within the first-level cache
LOWEST_SHARED = 9  # the height of the smallest subtree that is worth waking a thread for
LOWEST_TOGETHER = 17  # the height of the smallest node that is worth splitting with all threads,
FEW_NODES = 4  # if there are at least this many threads for each node of its level


def build(points: HostArray, rows: HostArray | None, starts: HostArray, space: Space[HostArray]) -> KDArrays[HostArray]:
    count, dtype = len(points), points.dtype
    tree = KDArrays.blank(CpuBackend(), space, dtype, count, plain(starts))
    # The tree's own arrays are one of the two buffers: the rows end up there, and the points are packed from the other.
    columns = np.empty((space.dims, count), dtype), tree.points[: points.size].reshape(space.dims, count)
    buffers = BuildBuffers(columns, (tree.rows[:count], np.empty(count, UINT32)), tree.starts, tree.axes, tree.planes)
    tree.axes[:] = tree.planes[:] = 0
    top = tree.height % 2
    run_ranges(_transpose, count, GRAIN, plain(points), buffers.columns[top], buffers.rows[top])
    if rows is not None:
        buffers.rows[top][:] = rows

    _split_all(tree.height, buffers)
    _fill_leaves(tree, buffers)
    _join_boxes(tree)
    read_only: KDArrays[HostArray] = map_arrays(tree, plain)
    return read_only


def unpack(tree: KDArrays[HostArray], row_count: int) -> HostArray:
    points = np.full((row_count, tree.space.dims), np.nan, tree.dtype)
    points[tree.rows[: tree.count]] = tree.points_by_position()
    return points


def _split_all(top: int, buffers: BuildBuffers) -> None:
    threads = thread_count()
    whole = min(max(top - (threads * TASKS_PER_THREAD).bit_length(), LOWEST_SHARED), top)
    for height in range(top, whole - 1, -1):
        nodes = -(-buffers.rows[0].size // (LEAF << height))
        if height >= LOWEST_TOGETHER and height > whole and nodes * FEW_NODES <= threads:
            for node in range(nodes):
                split_together(node, height, buffers)
        else:
            run_ranges(split_subtrees, nodes, 1, height, height if height > whole else 1, buffers)


def _fill_leaves(tree: KDArrays[HostArray], buffers: BuildBuffers) -> None:
    leaves, dims = tree.planes.size, tree.space.dims
    tree.rows[tree.count :] = tree.least_rows[:] = NO_ROW
    boxes, used = tree.boxes.reshape(-1, dims, 2), tree.rows.size // LEAF
    boxes[0] = boxes[leaves + used :] = np.inf, -np.inf
    outputs = tree.points.reshape(-1, dims, LEAF), boxes[leaves:], tree.least_rows[leaves:]
    run_ranges(_pack, used, GRAIN // LEAF, buffers.columns[0], tree.rows, *outputs)


def _join_boxes(tree: KDArrays[HostArray]) -> None:
    boxes = tree.boxes.reshape(-1, tree.space.dims, 2)
    for depth in reversed(range(tree.height)):
        for values, join in ((boxes[..., 0], np.minimum), (boxes[..., 1], np.maximum), (tree.least_rows, np.minimum)):
            children = values[2 << depth : 4 << depth]
            join(children[::2], children[1::2], out=values[1 << depth : 2 << depth])


@borrowing_kernel
def _transpose(start: int, stop: int, points: HostArray, columns: HostArray, rows: HostArray) -> None:
    """Copies the points into columns, and sets each point's row to its position."""
    for position in range(unsigned(start), unsigned(stop)):
        rows[position] = position
    for first in range(start, stop, TILE):
        for axis in range(unsigned(points.shape[1])):
            for position in range(unsigned(first), unsigned(min(first + TILE, stop))):
                columns[axis, position] = points[position, axis]


@borrowing_kernel
def _pack(
    start: int,
    stop: int,
    columns: HostArray,
    rows: HostArray,
    points: HostArray,
    boxes: HostArray,
    least_rows: HostArray,
) -> None:
    for leaf in range(start, stop):
        first = leaf * LEAF
        size = min(columns.shape[1] - first, LEAF)
        for axis in range(columns.shape[0]):
            for lane in range(LEAF):
                points[leaf, axis, lane] = columns[axis, unsigned(first + lane)] if lane < size else 0
            boxes[leaf, axis, 0], boxes[leaf, axis, 1] = ends_of(columns[axis], first, size)
        least = rows[first]
        for lane in range(LEAF):
            least = min(least, rows[unsigned(first + lane)])
        least_rows[leaf] = least
