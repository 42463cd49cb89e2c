"""The search tree on the CPU.

A query finds its child in a node by counting the codes below it, in one vector comparison. A flock of queries descends
together, each prefetching its next node, so that their cache misses overlap.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

import numpy as np

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, DType, HostArray, aligned_empty, plain
from warpwood.backends.cpu.asof import choose as choose
from warpwood.backends.cpu.asof import decode as decode
from warpwood.backends.cpu.asof import neighbours as neighbours
from warpwood.backends.cpu.intrinsics import code_at, count_below, prefetch
from warpwood.backends.cpu.jit import ONE, ZERO, kernel, signed, unsigned
from warpwood.backends.cpu.order import Order, bits_of, order_of
from warpwood.backends.cpu.primitives import encode
from warpwood.backends.cpu.sort import sort_pairs
from warpwood.backends.layouts import NODE_BYTES, Goal, TreeLayout, level_starts
from warpwood.backends.threads import run_ranges

FLOCK = 64  # enough queries to cover the latency of memory, few enough that their nodes stay in the first-level cache
GRAIN = 1 << 13
RANK_RIGHT, ROW = int(Goal.RANK_RIGHT), int(Goal.ROW)
ALL_EXACT = plain(np.empty(0, UINT8))


def build(keys: HostArray, rows: HostArray | None) -> TreeLayout[HostArray]:
    bits, count = bits_of(keys), keys.size
    levels = aligned_empty(level_starts(count, keys.dtype)[-1], bits.dtype)
    encode(keys, codes=levels)
    rows = np.arange(count, dtype=UINT32) if rows is None else rows.copy()
    sort_pairs(levels[:count], rows)
    return _with_levels(keys.dtype, levels, rows)


def merge(codes: HostArray, rows: HostArray, newer: TreeLayout[HostArray]) -> TreeLayout[HostArray]:
    count = rows.size + newer.count
    levels, merged = aligned_empty(level_starts(count, codes.dtype)[-1], codes.dtype), np.empty(count, UINT32)
    sides = map(plain, (codes, rows, newer.levels[: newer.count], newer.rows))
    run_ranges(_merge, count, 16 * GRAIN, *sides, levels, merged)
    return _with_levels(newer.dtype, levels, merged)


def _with_levels(dtype: DType, levels: HostArray, rows: HostArray) -> TreeLayout[HostArray]:
    starts, fanout = level_starts(rows.size, dtype), NODE_BYTES // dtype.itemsize
    levels[rows.size :] = np.iinfo(levels.dtype).max
    for below, start in pairwise(starts[:-1]):
        last_codes = levels[below + fanout - 1 : start : fanout]
        levels[start : start + last_codes.size] = last_codes
    return TreeLayout(dtype, rows.size, plain(levels), plain(rows))


def search(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray | None, goal: Goal) -> HostArray:
    answers = np.empty(queries.shape, INT64)
    fits = ALL_EXACT if fits is None else plain(fits.reshape(-1))
    arrays = tree.levels, _starts_from_top(tree.count, tree.dtype), tree.rows, bits_of(queries), fits
    run_ranges(_search, queries.size, GRAIN, *arrays, order_of(tree.dtype), int(goal), answers.reshape(-1))
    return answers


@lru_cache
def _starts_from_top(count: int, dtype: DType) -> HostArray:
    return np.array(level_starts(count, dtype)[-2::-1], UINT64)


@kernel
def _search(
    start: int,
    stop: int,
    levels: HostArray,
    starts: HostArray,
    rows: HostArray,
    queries: HostArray,
    fits: HostArray,
    order: Order,
    goal: int,
    answers: HostArray,
) -> None:
    count, fanout = unsigned(rows.size), unsigned(NODE_BYTES // levels.itemsize)
    if not count:
        answers[start:stop] = -1 if goal == ROW else 0
        return
    last = unsigned(levels[count - ONE])
    codes, places, beyond = np.empty(FLOCK, UINT64), np.empty(FLOCK, UINT64), np.empty(FLOCK, np.bool_)
    for first in range(unsigned(start), unsigned(stop), unsigned(FLOCK)):
        size = min(unsigned(FLOCK), unsigned(stop) - first)

        # Every goal becomes "the first code not below this one". A query past the last key descends as code 0.
        for member in range(size):
            code = unsigned(code_at(queries, first + member, order))
            fit = fits[first + member] if fits.size else EXACT
            step = (goal == RANK_RIGHT) & (fit == EXACT)
            past = (code > last) | (step & (code == last)) | (fit == BEYOND) | ((goal == ROW) & (fit != EXACT))
            codes[member], places[member], beyond[member] = ZERO if past else code + unsigned(step), ZERO, past

        for level in range(starts.size - 1):
            here, below = starts[level], starts[level + 1]
            for member in range(size):
                place = (places[member] + count_below(levels, here + places[member], codes[member])) * fanout
                places[member] = place
                prefetch(levels, below + place)

        for member in range(size):
            rank = places[member] + count_below(levels, places[member], codes[member])
            if goal == ROW:
                places[member] = rank
                beyond[member] |= levels[rank] != codes[member]
                prefetch(rows, ZERO if beyond[member] else rank)
            else:
                answers[first + member] = count if beyond[member] else rank
        if goal == ROW:
            for member in range(size):
                answers[first + member] = -1 if beyond[member] else signed(rows[places[member]])


@kernel
def _merge(
    start: int,
    stop: int,
    old_codes: HostArray,
    old_rows: HostArray,
    new_codes: HostArray,
    new_rows: HostArray,
    codes: HostArray,
    rows: HostArray,
) -> None:
    old, high = max(start - new_codes.size, 0), min(start, old_codes.size)
    while old < high:  # how many of the entries before `start` are old
        middle = (old + high) // 2
        old, high = (middle + 1, high) if old_codes[middle] <= new_codes[start - 1 - middle] else (old, middle)
    for place in range(start, stop):
        new = place - old
        if new == new_codes.size or (old < old_codes.size and old_codes[old] <= new_codes[new]):
            codes[place], rows[place], old = old_codes[old], old_rows[old], old + 1
        else:
            codes[place], rows[place] = new_codes[new], new_rows[new]
