"""Orders the sides of a window join, and finds its windows, on the CPU.

A stable counting sort brings each group's rows together. If the frame was in order of time, or each group was, that is
all; otherwise each group is then sorted. Within a group both ends of a window only move on, so two cursors find them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.binary_search import lower_bound, upper_bound
from warpwood.devices.cpu.intrinsics import as_bits, as_double, code_at, pick, prefetch
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.order import bits_for, bits_of, order_of
from warpwood.devices.cpu.sort import Pairs, sort_buckets, sort_pairs
from warpwood.devices.threads import run_ranges, run_tasks, split
from warpwood.joins.layout import Edge, Order
from warpwood.trees.search_tree.cpu.nodes import count_below
from warpwood.trees.search_tree.layout import NODE_BYTES

GRAIN = 1 << 15  # rows that are worth waking a thread for
LINE = unsigned(NODE_BYTES // UINT64.itemsize)  # codes in a cache line, which are compared at once
NEAR = LINE + LINE  # codes after a cursor that are all compared, since a loop that stops at the right one mispredicts
AHEAD = unsigned(512)  # keys that are being prefetched
FLOAT_ORDER, SIGN = order_of(FLOAT64), unsigned(2**63)


def order(keys: HostArray, groups: HostArray | None, group_count: int) -> Order[HostArray]:
    if groups is None:
        pairs, starts = Pairs(primitives.encode(keys), primitives.row_numbers(keys.size)), np.array([0, keys.size])
        sort_pairs(*pairs)
    else:
        pairs, starts = _by_group(keys, plain(groups), group_count)
        pairs = pairs if _are_sorted(pairs.codes, starts) else sort_buckets(starts, pairs)
    return Order(plain(pairs.codes), plain(pairs.rows), plain(starts))


def windows(left: Order[HostArray], right: Order[HostArray], low: Edge, high: Edge) -> tuple[HostArray, HostArray]:
    firsts, counts = np.empty(left.codes.size, INT64), np.empty(left.codes.size, INT64)
    edges = (edge._replace(shift=unsigned(edge.shift)) for edge in (low, high))
    run_ranges(_sweep, firsts.size, GRAIN, left, right, *edges, firsts, counts)
    return firsts, counts


def _by_group(keys: HostArray, groups: HostArray, group_count: int) -> tuple[Pairs, HostArray]:
    """Each thread counts the groups of its own rows, and a prefix sum of those counts says where it writes each."""
    bounds = split(keys.size, max(GRAIN, group_count), per_thread=1)  # the counts stay smaller than the rows
    parts = len(bounds) - 1
    counts = np.zeros((parts, group_count), UINT32)
    run_tasks(lambda part: _count(bounds[part], bounds[part + 1], groups, counts[part]), parts)
    starts = primitives.offsets(counts.sum(axis=0, dtype=INT64))
    cursors = np.empty_like(counts)
    cursors[0] = starts[:-1]
    for part in range(1, parts):
        np.add(cursors[part - 1], counts[part - 1], out=cursors[part])
    pairs = Pairs(np.empty(starts[-1], UINT64), np.empty(starts[-1], UINT32))
    given = bits_of(keys), order_of(keys.dtype), groups
    run_tasks(lambda part: _scatter(bounds[part], bounds[part + 1], *given, cursors[part], pairs), parts)
    return pairs, starts


def _are_sorted(codes: HostArray, starts: HostArray) -> bool:
    falls = np.zeros(codes.size + 1, bool)
    np.less(codes[1:], codes[:-1], out=falls[1:-1])
    falls[starts] = False
    return not falls.any()


@borrowing_kernel
def _count(start: int, stop: int, groups: HostArray, counts: HostArray) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        if groups[row] >= 0:
            counts[unsigned(groups[row])] += 1


@borrowing_kernel
def _scatter(
    start: int, stop: int, bits: HostArray, key_order: Any, groups: HostArray, cursors: HostArray, target: Pairs
) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        prefetch(bits, row + AHEAD)
        if groups[row] >= 0:
            position = unsigned(cursors[unsigned(groups[row])])
            cursors[unsigned(groups[row])] = position + ONE
            prefetch(target.codes, position + LINE)
            prefetch(target.rows, position + LINE + LINE)
            target.codes[position], target.rows[position] = code_at(bits, row, key_order), row


@inline
def _moved(code: int, offset: float) -> Any:
    """Returns the code of a float plus the offset."""
    total = as_double(bits_for(code, FLOAT_ORDER)) + offset
    return pick(total < 0, SIGN - as_bits(abs(total)), SIGN + as_bits(abs(total)))


@inline
def _advance(codes: HostArray, cursor: int, end: int, code: int, edge: Edge) -> Any:
    """Returns the first position, from the cursor up to the end of its group, that lies past this code's edge."""
    code = _moved(code, edge.offset) if edge.offset else code
    bound = code - min(code, edge.shift) if edge.goes_back else code + edge.shift
    if edge.is_past_all or (bound < code and not edge.goes_back):
        return end
    if cursor + NEAR <= end:
        passed = count_below(codes, cursor, bound) + count_below(codes, cursor + LINE, bound)
        if passed < NEAR:
            return cursor + passed
    return _gallop(codes, cursor, end, bound)


@borrowing_kernel
def _gallop(codes: HostArray, cursor: int, end: int, bound: int) -> Any:
    """A binary search within a range that doubles, so it costs the logarithm of how far it goes."""
    step = NEAR + NEAR
    while cursor + step < end and codes[cursor + step] < bound:
        cursor += step
        step += step
    return unsigned(lower_bound(codes, cursor, min(cursor + step, end), bound))


@borrowing_kernel
def _sweep(
    start: int,
    stop: int,
    left: Order[HostArray],
    right: Order[HostArray],
    low: Edge,
    high: Edge,
    firsts: HostArray,
    counts: HostArray,
) -> None:
    group = upper_bound(left.starts, 1, left.starts.size, start) - 1
    while group + 1 < left.starts.size and left.starts[group] < stop:
        first = last = unsigned(right.starts[group])
        end = unsigned(right.starts[group + 1])
        for position in range(unsigned(max(left.starts[group], start)), unsigned(min(left.starts[group + 1], stop))):
            prefetch(right.codes, last + AHEAD)
            first = _advance(right.codes, first, end, left.codes[position], low)
            last = _advance(right.codes, last, end, left.codes[position], high)
            firsts[position], counts[position] = first, max(signed(last) - signed(first), 0)
        group += 1
