"""Splits nodes on one thread, on columns that move between two buffers at each level.

A split selects its median in a copy of one column. Then it flags the points that go left, a twin at a time, and moves
every column by those flags. It is stable, so equal points stay in the order of their rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.cpu.binary_search import upper_bound
from warpwood.devices.cpu.intrinsics import count_ones, pick, trailing_zeros
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.protocols import MIX
from warpwood.points.cpu.flags import WORDS, compress, flags_below, flags_between, flags_up_to
from warpwood.points.cpu.vectors import extremes, select_in_twin
from warpwood.points.layout import LEAF, TWIN

MULTIPLIER = unsigned(MIX[0])


class BuildBuffers(NamedTuple):
    columns: tuple[HostArray, HostArray]  # two buffers by axis and position; a node of height h lies in buffer h % 2
    rows: tuple[HostArray, HostArray]  # likewise, by position
    starts: HostArray
    axes: HostArray
    planes: HostArray


class Partition(NamedTuple):
    """Points below the plane, and the first `ties` on it, are written from `left` on. The rest go from `right` on."""

    axis: int
    plane: float
    ties: int
    left: int
    left_end: int
    right: int


@borrowing_kernel
def ends_of(column: HostArray, first: int, size: int) -> tuple[float, float]:
    if size >= LEAF:
        return extremes(column, first, size)
    low, high = column.dtype.type(np.inf), column.dtype.type(-np.inf)
    for position in range(first, first + size):
        low = min(low, column[position])
        high = max(high, column[position])
    return low, high


def split_subtrees(start: int, stop: int, top: int, lowest: int, buffers: BuildBuffers) -> None:
    """Splits nodes `start` to `stop` of those of height `top`, and all under them down to the height `lowest`."""
    scratch = np.empty(min(LEAF << top, buffers.rows[0].size) + TWIN, buffers.planes.dtype)
    _split_subtrees(start, stop, top, lowest, buffers, scratch, np.empty(TWIN, UINT32))


@borrowing_kernel
def _split_subtrees(
    start: int, stop: int, top: int, lowest: int, buffers: BuildBuffers, scratch: HostArray, targets: HostArray
) -> None:
    count, step = buffers.rows[0].size, LEAF << lowest
    for begin in range(start * LEAF << top, min(stop * LEAF << top, count), step):
        highest = signed(trailing_zeros(unsigned(begin // LEAF | 1 << top)))  # of the nodes that begin here
        for height in range(highest, lowest - 1, -1):
            _split(buffers, begin, min(begin + (LEAF << height), count), height, scratch, targets)


@inline
def _split(buffers: BuildBuffers, begin: int, end: int, height: int, scratch: HostArray, targets: HostArray) -> None:
    """Splits a node. Only the group that spans its middle is partitioned; other points keep their positions."""
    middle, first, last = begin + (LEAF << height) // 2, end, end
    if middle < end:
        group = upper_bound(buffers.starts, 1, buffers.starts.size - 1, middle) - 1
        if buffers.starts[group] < middle:
            first, last = max(begin, buffers.starts[group]), min(end, buffers.starts[group + 1])
            node, columns = (buffers.planes.size + begin // LEAF) >> height, buffers.columns[height % 2]
            axis, width = _widest_axis(columns, first, last)
            plane, ties = select(columns[axis, first:last], middle - first, scratch)
            divide(buffers, height, first, last, Partition(axis, plane, ties, first, middle, middle), targets)
            buffers.axes[node], buffers.planes[node] = axis, plane if width else np.inf
    for start, stop in ((begin, first), (last, end)):
        if start < stop:
            _keep(buffers, height, start, stop)


@borrowing_kernel
def _keep(buffers: BuildBuffers, height: int, start: int, stop: int) -> None:
    source, target = height % 2, 1 - height % 2
    for axis in range(len(buffers.columns[0])):
        for position in range(unsigned(start), unsigned(stop)):
            buffers.columns[target][axis, position] = buffers.columns[source][axis, position]
    for position in range(unsigned(start), unsigned(stop)):
        buffers.rows[target][position] = buffers.rows[source][position]


@inline
def _widest_axis(columns: HostArray, first: int, last: int) -> tuple[int, float]:
    widest, greatest = 0, -1.0
    for axis in range(columns.shape[0]):
        low, high = ends_of(columns[axis], first, last - first)
        width = np.float64(high - low)
        widest = pick(width > greatest, axis, widest)
        greatest = max(greatest, width)
    return widest, greatest


@borrowing_kernel
def select(keys: HostArray, wanted: int, scratch: HostArray) -> tuple[float, int]:
    """Returns the `wanted`-th least key, and how many of the `wanted` least equal it, by quickselect.

    The scratch needs room for TWIN more values than there are keys.
    """
    size, draw = keys.size, unsigned(keys.size + wanted)
    for index in range(size):
        scratch[index] = keys[index]
    while size > TWIN:
        draw = draw * MULTIPLIER + ONE
        pivot, below = _pivot(scratch, unsigned(size), draw), 0
        for first in range(0, size, TWIN):
            below += count_ones(flags_below(scratch, first, pivot) & flags_between(0, size - first))
        keeps_lower, kept = wanted <= below, 0
        for first in range(0, size, TWIN):
            flags = flags_below(scratch, first, pivot) if keeps_lower else ~flags_up_to(scratch, first, pivot)
            flags &= flags_between(0, size - first)
            compress(scratch, first, flags, scratch, kept)
            kept += count_ones(flags)
        if not keeps_lower:
            if wanted <= size - kept:
                return pivot, wanted - below
            wanted -= size - kept
        size = kept
    plane = select_in_twin(scratch, size, wanted)
    return plane, wanted - count_ones(flags_below(scratch, 0, plane) & flags_between(0, size))


@inline
def _pivot(keys: HostArray, size: int, draw: int) -> float:
    """Returns the median of three keys, each picked by 21 bits of `draw`."""
    bits, mask = unsigned(21), unsigned(2**21 - 1)
    first = keys[(draw >> ONE & mask) * size >> bits]
    second = keys[(draw >> ONE >> bits & mask) * size >> bits]
    third = keys[(draw >> ONE >> bits >> bits) * size >> bits]
    return max(min(first, second), min(max(first, second), third))


@borrowing_kernel
def divide(buffers: BuildBuffers, height: int, start: int, stop: int, split: Partition, targets: HostArray) -> None:
    """Moves the points from `start` to `stop` into the other buffer. `targets` is scratch for a twin."""
    axis, plane, ties, left, left_end, right = split
    columns, new_columns = buffers.columns[height % 2], buffers.columns[1 - height % 2]
    rows, new_rows = buffers.rows[height % 2], buffers.rows[1 - height % 2]
    right_end = right + (stop - start) - (left_end - left)
    for first in range(start, stop, TWIN):
        size = min(TWIN, stop - first)
        flags, ties = _flag_lefts(columns[axis], first, size, plane, ties)
        next_left, next_right = left + count_ones(flags), right + size - count_ones(flags)
        if next_left + WORDS <= left_end and next_right + WORDS <= right_end:  # room for what `compress` overwrites
            for each in range(len(columns)):
                compress(columns[each], first, flags, new_columns[each], left)
                compress(columns[each], first, ~flags, new_columns[each], right)
            compress(rows, first, flags, new_rows, left)
            compress(rows, first, ~flags, new_rows, right)
        else:
            for lane in range(size):
                goes_left = flags >> lane & 1
                targets[lane] = pick(goes_left != 0, left, right)
                left += goes_left
                right += 1 - goes_left
            for each in range(len(columns)):
                _scatter(columns[each, first:], targets[:size], new_columns[each])
            _scatter(rows[first:], targets[:size], new_rows)
        left, right = next_left, next_right


@inline
def _flag_lefts(keys: HostArray, first: int, size: int, plane: float, ties: int) -> tuple[int, int]:
    """Flags the keys, up to TWIN, that go left. Also returns how many ties may still go left after them."""
    below = up_to = 0
    if size == TWIN:
        below, up_to = flags_below(keys, first, plane), flags_up_to(keys, first, plane)
    else:
        for lane in range(size):
            below |= signed(keys[first + lane] < plane) << lane
            up_to |= signed(keys[first + lane] <= plane) << lane
    tied = up_to ^ below
    if count_ones(tied) <= ties:
        return up_to, ties - count_ones(tied)
    for _ in range(ties):
        tied &= tied - 1
    return up_to ^ tied, 0


@inline
def _scatter(source: HostArray, targets: HostArray, target: HostArray) -> None:
    for index in range(targets.size):
        target[targets[index]] = source[index]
