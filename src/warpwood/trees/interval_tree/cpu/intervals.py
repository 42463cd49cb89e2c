"""The kernels of the interval tree on the CPU. trees/interval_tree/intervals.py explains the method."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import BOOL, INT64, UINT32, HostArray, plain
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.trees.interval_tree.layout import BOUNDED, EMPTY, INVERTED, IntervalIndex
from warpwood.trees.search_tree.layout import rounds

GRAIN = 1 << 14  # rows of an answer that are worth waking a thread for


def lie_after(starts: HostArray, fits: HostArray | None, ends: HostArray, or_at: bool) -> HostArray:
    starts, ends = starts.reshape(-1), ends.reshape(-1)
    is_after: HostArray = ~(starts < ends if or_at else starts <= ends)  # negated, so that an overflowed start is after
    if fits is not None:
        fits = fits.reshape(-1)
        is_after = np.where(fits == EXACT, is_after, ~(starts <= ends) | (fits == BEYOND))
    return is_after.astype(BOOL, copy=False)


def classify(starts: HostArray, fits: HostArray | None, ends: HostArray, holds_a_point: bool) -> HostArray:
    kinds = np.full(starts.size, BOUNDED, INT64)
    if not holds_a_point:
        kinds[lie_after(starts, fits, ends, or_at=True)] = EMPTY
    kinds[lie_after(starts, fits, ends, or_at=False)] = INVERTED
    return kinds


def find_rows(rows: HostArray, order: HostArray, row_count: int) -> HostArray:
    indices = np.empty(row_count, UINT32)
    primitives.scatter(np.arange(order.size, dtype=UINT32), order.astype(INT64), indices)
    return plain(primitives.take(indices, rows.astype(INT64)))


def build_max_tree(leaves: HostArray) -> HostArray:
    width = 1 << max(leaves.size - 1, 0).bit_length()
    nodes = np.zeros(2 * width, UINT32)
    nodes[width : width + leaves.size] = leaves
    for first, last in rounds(width):
        np.maximum(nodes[2 * first : 2 * last : 2], nodes[2 * first + 1 : 2 * last : 2], out=nodes[first:last])
    return plain(nodes)


def list_overlaps(
    index: IntervalIndex[HostArray], stops: HostArray, min_ends: HostArray, offsets: HostArray, total: int
) -> HostArray:
    """Divides the queries among the threads by the size of their answers."""
    found, offsets = np.empty(total, INT64), plain(offsets)
    given = index.max_ends, index.rows, plain(stops), plain(min_ends), offsets, found

    def list_part(start: int, stop: int) -> None:
        first, last = np.searchsorted(offsets, [start, stop])
        _list(first, last, *given)

    run_ranges(list_part, total, GRAIN)
    return found


@inline
def _last_at_least(max_ends: HostArray, node: int, min_end: int) -> int:
    """Returns the last leaf at or before `node` that is at least `min_end`. There must be one."""
    while max_ends[node] < min_end:
        while not node & ONE:
            node >>= ONE
        node -= ONE
    while node + node < unsigned(max_ends.size):
        node += node + ONE
        node -= unsigned(max_ends[node] < min_end)
    return node


@borrowing_kernel
def _list(
    first: int,
    last: int,
    max_ends: HostArray,
    rows: HostArray,
    stops: HostArray,
    min_ends: HostArray,
    offsets: HostArray,
    found: HostArray,
) -> None:
    width = unsigned(max_ends.size // 2)
    for query in range(unsigned(first), unsigned(last)):
        node = width + unsigned(stops[query])
        for slot in range(offsets[query + ONE] - 1, offsets[query] - 1, -1):
            node = _last_at_least(max_ends, node - ONE, min_ends[query])
            found[unsigned(slot)] = rows[node - width]
