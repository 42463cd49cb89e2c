"""Sums and extremes over ranges on the CPU. trees/search_tree/windows.py explains the method.

A *summary* is the two words of a node. Each kernel is compiled once for all reductions, and a range climbs with no
branch: where it takes no node on a side, it takes node 0, which changes nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, FLOAT64, INT64, UINT8, UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.intrinsics import as_bits, as_double, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.layout import Leaves, Reduction, rounds

GRAIN = 1 << 14  # leaves or ranges that are worth waking a thread for
AHEAD = unsigned(16)  # leaves or ranges whose reads are being prefetched
PREFETCHED_LEVELS = 3  # levels of a range's climb that are prefetched; those above mostly stay in the cache
FLOAT_SUM, SIGNED_SUM, UNSIGNED_SUM, LEAST, GREATEST = map(int, Reduction)
ALL_ONES, QUIET_NAN, SIGN = unsigned(2**64 - 1), unsigned(0x7FF8 << 48), unsigned(63)
NO_NULLS, NO_INDICES = plain(np.empty(0, BOOL)), plain(np.empty(0, UINT32))


class LeavesView(NamedTuple):
    """The kernels' view of `Leaves`."""

    words: HostArray
    nulls: HostArray
    rows: HostArray
    key_indices: HostArray
    has_nan: bool


def summarise(leaves: Leaves[HostArray], reduction: Reduction) -> HostArray:
    count, how = leaves.rows.size, int(reduction)
    nodes = np.empty(max(2 * count, 1) * reduction.words, UINT64)
    nodes[: reduction.words] = ALL_ONES if reduction >= LEAST else 0
    nulls = NO_NULLS if leaves.nulls is None else plain(leaves.nulls)
    key_indices = NO_INDICES if leaves.key_indices is None else plain(leaves.key_indices)
    source = LeavesView(plain(leaves.words), nulls, plain(leaves.rows), key_indices, leaves.has_nan)
    run_ranges(_fill_leaves, count, GRAIN, source, how, nodes)
    for first, last in rounds(count):
        run_ranges(_fill_round, last - first, 8 * GRAIN, first, how, nodes)
    return plain(nodes)


def reduce(
    nodes: HostArray, reduction: Reduction, firsts: HostArray, counts: HostArray
) -> tuple[HostArray, HostArray | None]:
    answers = np.empty(counts.size, UINT64)
    overflows = np.zeros(counts.size if reduction.may_overflow else 0, UINT8)
    run_ranges(_reduce, counts.size, GRAIN, nodes, int(reduction), plain(firsts), plain(counts), answers, overflows)
    return answers.view(FLOAT64 if reduction == FLOAT_SUM else INT64), overflows if reduction.may_overflow else None


@inline
def _load(nodes: HostArray, node: int, how: int) -> tuple[int, int]:
    return (nodes[node], ZERO) if how == FLOAT_SUM else (nodes[node + node], nodes[node + node + ONE])


@inline
def _store(nodes: HostArray, node: int, summary: tuple[int, int], how: int) -> None:
    if how == FLOAT_SUM:
        nodes[node] = summary[0]
    else:
        nodes[node + node], nodes[node + node + ONE] = summary


@inline
def _combine(one: tuple[int, int], other: tuple[int, int], how: int) -> tuple[int, int]:
    if how == FLOAT_SUM:
        return as_bits(as_double(one[0]) + as_double(other[0])), ZERO
    if how < LEAST:
        low = one[0] + other[0]
        return low, one[1] + other[1] + unsigned(low < one[0])
    wins = (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    return pick(wins, one[0], other[0]), pick(wins, one[1], other[1])


@borrowing_kernel
def _fill_leaves(start: int, stop: int, source: LeavesView, how: int, nodes: HostArray) -> None:
    words, nulls, rows, key_indices, has_nan = source
    last = unsigned(stop) - ONE
    for position in range(unsigned(start), unsigned(stop)):
        soon, later = min(position + AHEAD, last), min(position + AHEAD + AHEAD, last)
        prefetch(rows, key_indices[later] if key_indices.size else later)
        prefetch(words, rows[key_indices[soon] if key_indices.size else soon])
        row = unsigned(rows[key_indices[position] if key_indices.size else position])
        word = words[row]
        is_nan = np.isnan(as_double(word)) if how == FLOAT_SUM else has_nan and word == ALL_ONES
        if is_nan or (nulls.size and nulls[row]):
            summary = _load(nodes, ZERO, how)
        elif how >= LEAST:
            summary = word if how == LEAST else ~word, row
        else:
            summary = word, ZERO - (word >> SIGN) if how == SIGNED_SUM else ZERO
        _store(nodes, unsigned(rows.size) + position, summary, how)


@borrowing_kernel
def _fill_round(start: int, stop: int, first: int, how: int, nodes: HostArray) -> None:
    for node in range(unsigned(first + start), unsigned(first + stop)):
        summary = _combine(_load(nodes, node + node, how), _load(nodes, node + node + ONE, how), how)
        _store(nodes, node, summary, how)


@inline
def _climb(nodes: HostArray, low: int, high: int, how: int) -> tuple[int, int]:
    total = _load(nodes, ZERO, how)
    while low < high:
        left, right = _load(nodes, low * (low & ONE), how), _load(nodes, (high - ONE) * (high & ONE), how)
        total = _combine(total, _combine(left, right, how), how)
        low, high = (low + ONE) >> ONE, high >> ONE
    return total


@borrowing_kernel
def _reduce(
    start: int,
    stop: int,
    nodes: HostArray,
    how: int,
    firsts: HostArray,
    counts: HostArray,
    answers: HostArray,
    overflows: HostArray,
) -> None:
    width = 1 if how == FLOAT_SUM else 2
    leaf_count = nodes.size // width // 2
    for query in range(unsigned(start), unsigned(stop)):
        soon = min(query + AHEAD, unsigned(stop) - ONE)
        for end in (leaf_count + firsts[soon], leaf_count + firsts[soon] + counts[soon]):
            for level in range(PREFETCHED_LEVELS):
                prefetch(nodes, (end >> level) * width)
        low = unsigned(leaf_count + firsts[query])
        high = low + unsigned(counts[query])
        # Passing a constant for `how` lets the compiler specialize each climb.
        if how == FLOAT_SUM:
            bits, _ = _climb(nodes, low, high, FLOAT_SUM)
            answers[query] = QUIET_NAN if np.isnan(as_double(bits)) else bits
        elif how < LEAST:
            answers[query], upper = _climb(nodes, low, high, SIGNED_SUM)
            overflows[query] = signed(upper) != signed(answers[query]) >> 63
        else:
            _, answers[query] = _climb(nodes, low, high, LEAST)
