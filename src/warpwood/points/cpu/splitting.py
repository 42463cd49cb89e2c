"""Splits nodes on one thread, on columns that move between two buffers at each level.

A split selects its median in a copy of one column, works out each point's new place, and moves every column there.
None of that branches on the data, and it is stable, so equal points stay in the order of their rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.cpu.intrinsics import pick, trailing_zeros
from warpwood.devices.cpu.jit import ONE, inline, signed, unsigned
from warpwood.devices.cpu.phases import borrowing_kernel
from warpwood.devices.protocols import MIX
from warpwood.points.cpu.flags import compress, count_flags, flags_below, flags_between, flags_up_to, write_places
from warpwood.points.cpu.vectors import extremes
from warpwood.points.layout import LEAF, TWIN

MULTIPLIER = unsigned(MIX[0])


class Work(NamedTuple):
    columns: tuple[HostArray, HostArray]  # two buffers by axis and position; a node of height h lies in buffer h % 2
    rows: tuple[HostArray, HostArray]  # likewise, by position
    starts: HostArray
    axes: HostArray
    planes: HostArray


@borrowing_kernel
def ends_of(column: Any, first: int, size: int) -> Any:
    if size >= LEAF:
        return extremes(column, first, size)
    low, high = column.dtype.type(np.inf), column.dtype.type(-np.inf)
    for position in range(first, first + size):
        low = min(low, column[position])
        high = max(high, column[position])
    return low, high


def split_subtrees(start: int, stop: int, top: int, lowest: int, work: Work) -> None:
    """Splits nodes `start` to `stop` of those of height `top`, and all under them down to the height `lowest`."""
    most = min(LEAF << top, work.rows[0].size)
    _split_subtrees(start, stop, top, lowest, work, np.empty(most + TWIN, work.planes.dtype), np.empty(most, UINT32))


@borrowing_kernel
def _split_subtrees(start: int, stop: int, top: int, lowest: int, work: Work, scratch: Any, places: Any) -> None:
    count, step = work.rows[0].size, LEAF << lowest
    for begin in range(start * LEAF << top, min(stop * LEAF << top, count), step):
        highest = signed(trailing_zeros(unsigned(begin // LEAF | 1 << top)))  # of the nodes that begin here
        for height in range(highest, lowest - 1, -1):
            own_places = places[: min(LEAF << height, count - begin)]
            _choose_places(work, begin, height, scratch, own_places)
            move_points(work, begin, height, own_places)


@borrowing_kernel
def move_points(work: Work, begin: int, height: int, places: Any) -> None:
    """Those from the position `begin` on, to their places in the other buffer."""
    source, target = height % 2, 1 - height % 2
    for axis in range(len(work.columns[0])):
        _move(work.columns[source][axis, begin:], places, work.columns[target][axis])
    _move(work.rows[source][begin:], places, work.rows[target])


@inline
def _move(source: Any, places: Any, target: Any) -> None:
    for index in range(places.size):
        target[places[index]] = source[index]


@inline
def _choose_places(work: Work, begin: int, height: int, scratch: Any, places: Any) -> None:
    """Only the group that lies across the middle has points to move."""
    middle, end = begin + (LEAF << height) // 2, begin + places.size
    first = last = end
    if middle < end:
        group = _group_at(work.starts, middle)
        if work.starts[group] < middle:
            first, last = max(begin, work.starts[group]), min(end, work.starts[group + 1])
            node, columns = (work.planes.size + begin // LEAF) >> height, work.columns[height % 2]
            axis, width = _widest_axis(columns, first, last)
            keys = columns[axis, first:last]
            plane, ties = select(keys, middle - first, scratch)
            divide(keys, plane, ties, first, middle, places[first - begin :])
            work.axes[node], work.planes[node] = axis, plane if width else np.inf
    for index in range(unsigned(first - begin)):
        places[index] = unsigned(begin) + index
    for index in range(unsigned(last - begin), unsigned(places.size)):
        places[index] = unsigned(begin) + index


@borrowing_kernel
def _group_at(starts: Any, position: int) -> int:
    low, high = 0, starts.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] <= position else (low, middle)
    return low


@inline
def _widest_axis(columns: Any, first: int, last: int) -> tuple[int, float]:
    widest, greatest = 0, -1.0
    for axis in range(columns.shape[0]):
        low, high = ends_of(columns[axis], first, last - first)
        width = np.float64(high - low)
        widest = pick(width > greatest, axis, widest)
        greatest = max(greatest, width)
    return widest, greatest


@borrowing_kernel
def select(keys: Any, wanted: int, scratch: Any) -> tuple[Any, int]:
    """The greatest of the `wanted` least keys, and how many of those equal it. This is quickselect.

    The scratch needs room for a twin more than the keys.
    """
    size, draw = keys.size, unsigned(keys.size + wanted)
    for index in range(size):
        scratch[index] = keys[index]
    while True:
        draw = draw * MULTIPLIER + ONE
        pivot = _pivot(scratch, unsigned(size), draw)
        below = up_to = 0
        for first in range(0, size, TWIN):
            present = flags_between(0, size - first)
            below += count_flags(flags_below(scratch, first, pivot) & present)
            up_to += count_flags(flags_up_to(scratch, first, pivot) & present)
        if below < wanted <= up_to:
            return pivot, wanted - below
        keeps_lower, kept = wanted <= below, 0
        for first in range(0, size, TWIN):
            flags = pick(keeps_lower, flags_below(scratch, first, pivot), ~flags_up_to(scratch, first, pivot))
            flags &= flags_between(0, size - first)
            compress(scratch, first, flags, kept)
            kept += count_flags(flags)
        size, wanted = kept, pick(keeps_lower, wanted, wanted - up_to)


@inline
def _pivot(keys: Any, size: Any, draw: Any) -> Any:
    """The median of three keys, each picked by 21 bits of `draw`."""
    bits, mask = unsigned(21), unsigned(2**21 - 1)
    first = keys[(draw >> ONE & mask) * size >> bits]
    second = keys[(draw >> ONE >> bits & mask) * size >> bits]
    third = keys[(draw >> ONE >> bits >> bits) * size >> bits]
    return max(min(first, second), min(max(first, second), third))


@borrowing_kernel
def divide(keys: Any, plane: Any, ties: int, left: int, right: int, places: Any) -> None:
    """The keys below the plane go to `left` and on, as do the first `ties` on it. The rest go to `right` and on."""
    for first in range(0, keys.size, TWIN):
        if first + TWIN <= keys.size:
            below = flags_below(keys, first, plane)
            lefts = pick(ties > 0, flags_up_to(keys, first, plane), below)
            if count_flags(lefts ^ below) <= ties:  # else the last tie to go left is in this twin, and not its last
                write_places(places, first, lefts, left, right)
                ties -= count_flags(lefts ^ below)
                left += count_flags(lefts)
                right += TWIN - count_flags(lefts)
                continue
        for index in range(unsigned(first), unsigned(min(first + TWIN, keys.size))):
            takes_tie = (keys[index] == plane) & (ties > 0)
            goes_left = (keys[index] < plane) | takes_tie
            places[index] = pick(goes_left, left, right)
            ties -= takes_tie
            left += goes_left
            right += 1 - goes_left
