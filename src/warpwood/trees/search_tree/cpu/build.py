"""Builds the levels of a search tree on the CPU: the lowest by a sort or a merge, and then those above."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT32, UINT64, DType, HostArray, aligned_empty, plain
from warpwood.devices.cpu.binary_search import binary_search
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import code_at, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, kernel, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_of, order_of
from warpwood.devices.cpu.primitives import pair
from warpwood.devices.cpu.sort import AHEAD, sort_pairs
from warpwood.devices.threads import run_ranges, run_tasks, split
from warpwood.trees.search_tree.cpu.segments import SIGN_BIT
from warpwood.trees.search_tree.layout import NODE_BYTES, TreeLayout, level_starts

GRAIN = 1 << 17  # keys that are worth waking a thread for
COUNTED_GROUPS = 1 << 13  # with more groups, a counting sort writes to more cache lines at once than the cache holds
BLOCK = 1 << 10  # keys that a build works on while they are in the first-level cache


class Run(NamedTuple):
    """Sorted codes with their rows."""

    codes: HostArray
    rows: HostArray


class FirstPass(NamedTuple):
    """What the first pass of a build writes."""

    codes: HostArray
    parents: HostArray  # the level above, in case the keys are in order
    rows: HostArray  # empty if the caller gave them
    unsorted: HostArray  # one flag


def build(keys: HostArray, rows: HostArray | None) -> TreeLayout[HostArray]:
    bits, count = bits_of(keys), keys.size
    starts = level_starts(count, keys.dtype)
    levels = aligned_empty(starts[-1], bits.dtype)
    numbered = np.empty(count if rows is None else 0, UINT32)
    first_pass = FirstPass(levels, levels[starts[1] :], numbered, np.zeros(1, BOOL))
    run_ranges(_write_leaves, -(-count // BLOCK), GRAIN // BLOCK, bits, order_of(keys.dtype), first_pass)
    if not first_pass.unsorted[0]:  # keys that proved to be in order need no second pass, and their rows no copy
        done = count * keys.itemsize // NODE_BYTES
        return _add_levels(keys.dtype, levels, numbered if rows is None else rows, done)
    own_rows = numbered if rows is None else rows.copy()
    sort_pairs(levels[:count], own_rows)
    return _add_levels(keys.dtype, levels, own_rows)


def build_pairs(groups: HostArray) -> TreeLayout[HostArray]:
    """Builds the tree of pairs. The key indices are sorted already, so few groups need only one counting sort."""
    count, group_count = groups.size, int(groups.max(initial=0)) + 1
    if group_count > COUNTED_GROUPS:
        return build(pair(groups, np.arange(count)), None)
    groups, bounds = plain(groups), split(count, GRAIN, per_thread=1)
    parts = len(bounds) - 1
    counts = np.zeros((parts, group_count), INT64)
    run_tasks(lambda part: _count_groups(bounds[part], bounds[part + 1], groups, counts[part]), parts)
    cursors = np.ascontiguousarray(np.cumsum(counts.T).reshape(group_count, parts).T - counts)
    levels, rows = aligned_empty(level_starts(count, INT64)[-1], UINT64), np.empty(count, UINT32)
    run_tasks(lambda part: _scatter_pairs(bounds[part], bounds[part + 1], groups, cursors[part], levels, rows), parts)
    return _add_levels(INT64, levels, rows)


def merge(codes: HostArray, rows: HostArray, newer: TreeLayout[HostArray]) -> TreeLayout[HostArray]:
    count = rows.size + newer.count
    levels, merged_rows = aligned_empty(level_starts(count, codes.dtype)[-1], codes.dtype), np.empty(count, UINT32)
    runs = Run(plain(codes), plain(rows)), Run(plain(newer.levels[: newer.count]), plain(newer.rows))
    run_ranges(_merge, count, GRAIN, *runs, levels, merged_rows)
    return _add_levels(newer.dtype, levels, merged_rows)


def _add_levels(dtype: DType, levels: HostArray, rows: HostArray, done: int = 0) -> TreeLayout[HostArray]:
    """Fills in the levels above the leaves. The first `done` entries of those are already written."""
    starts, fanout = level_starts(rows.size, dtype), NODE_BYTES // dtype.itemsize
    padding = np.iinfo(levels.dtype).max
    levels[rows.size : starts[1]] = padding
    for below, start, stop in zip(starts, starts[1:], starts[2:], strict=False):
        last_codes = levels[below + fanout - 1 : start : fanout]
        levels[start + done : start + last_codes.size] = last_codes[done:]
        levels[start + last_codes.size : stop] = padding
        done = 0
    return TreeLayout(dtype, rows.size, plain(levels), plain(rows))


@kernel
def _write_leaves(start: int, stop: int, bits: HostArray, order: Order, first_pass: FirstPass) -> None:
    """Encodes blocks of keys, numbers any rows, checks the order, and copies the last code of each full leaf up."""
    codes, parents, rows, unsorted = first_pass
    fanout, falls = unsigned(NODE_BYTES // codes.itemsize), ZERO
    for block in range(start, stop):
        first, last = unsigned(block * BLOCK), unsigned(min((block + 1) * BLOCK, bits.size))
        for index in range(first, last):
            codes[index] = code_at(bits, index, order)
        for index in range(first, last if rows.size else ZERO):
            rows[index] = index
        falls += unsigned(block > 0 and codes[first] < code_at(bits, first - ONE, order))
        for index in range(first + ONE, ZERO if falls else last):
            falls += unsigned(codes[index] < codes[index - ONE])
        for leaf in range(first // fanout, last // fanout if parents.size else ZERO):
            parents[leaf] = codes[leaf * fanout + fanout - ONE]
    if falls:
        unsorted[0] = True


@kernel
def _count_groups(start: int, stop: int, groups: HostArray, counts: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        counts[unsigned(groups[index])] += 1


@kernel
def _scatter_pairs(
    start: int, stop: int, groups: HostArray, cursors: HostArray, codes: HostArray, rows: HostArray
) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        group = unsigned(groups[index])
        position = unsigned(cursors[group])
        cursors[group] += 1
        prefetch(codes, position + AHEAD)
        prefetch(rows, position + AHEAD + AHEAD)
        codes[position], rows[position] = SIGN_BIT | group << HALF | index, index


@kernel
def _merge(start: int, stop: int, older: Run, newer: Run, codes: HostArray, rows: HostArray) -> None:
    """Merges two runs; the older wins ties. A binary search along the merge path finds where `start` splits them."""
    (old_codes, old_rows), (new_codes, new_rows) = older, newer
    old = _merge_path((old_codes, new_codes), max(start - new_codes.size, 0), min(start, old_codes.size), start)
    for index in range(start, stop):
        new = index - old
        if new == new_codes.size or (old < old_codes.size and old_codes[old] <= new_codes[new]):
            codes[index], rows[index] = old_codes[old], old_rows[old]
            old += 1
        else:
            codes[index], rows[index] = new_codes[new], new_rows[new]


@binary_search
def _merge_path(runs: tuple[HostArray, HostArray], index: int, count: int) -> Any:
    """Finds how many of the `count` smallest codes are in the first run."""
    return runs[0][index] <= runs[1][count - 1 - signed(index)]
