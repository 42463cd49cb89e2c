"""Ranks sorted queries among sorted keys on the CPU, by a merge with no branch.

A step compares a block of queries with a block of keys, all against all in vector instructions, and adds up the keys
below each query. Then the block that ends lower is replaced by the next. Nothing later could change its counts: keys
that are passed lie below all later queries, and queries that are passed lie above no later key.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT64, HostArray
from warpwood.devices.cpu.binary_search import binary_search
from warpwood.devices.cpu.intrinsics import code_at, pick
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_of, order_of
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.cpu.nodes import tally_block
from warpwood.trees.search_tree.layout import NODE_BYTES

GRAIN = 1 << 16  # queries that are worth waking a thread for
WIDTH = unsigned(NODE_BYTES // UINT64.itemsize)  # of a block
GO_ON = -2  # the `base` that makes `tally_block` add to the counts so far
SPARSE = 256  # with this many keys for each query, binary searches beat a merge
CHECKED = unsigned(4096)  # keys that `is_sorted` reads between chances to stop early


class SortedKeys(NamedTuple):
    """The kernels' view of sorted 64-bit keys."""

    bits: HostArray
    order: Order


def is_sorted(keys: HostArray) -> bool:
    """Returns whether 64-bit keys are sorted, with NaN and NaT last."""
    is_unsorted = np.zeros(1, BOOL)
    run_ranges(_find_unsorted, keys.size, 4 * GRAIN, bits_of(keys), order_of(keys.dtype), is_unsorted)
    return not is_unsorted[0]


def ranks(keys: HostArray, queries: HostArray, counts_equal: bool, shift: int = 0) -> HostArray:
    """Returns how many keys are below each flat query, plus `shift`. Either side may hold codes instead of keys."""
    found = np.empty(queries.size, INT64)
    sides = (SortedKeys(bits_of(side), order_of(side.dtype)) for side in (keys, queries))
    run_ranges(_rank, queries.size, GRAIN, *sides, unsigned(counts_equal), shift, found)
    return found


@borrowing_kernel
def _find_unsorted(start: int, stop: int, bits: HostArray, order: Order, is_unsorted: HostArray) -> None:
    for first in range(unsigned(max(start, 1)), unsigned(stop), CHECKED):
        falls = ZERO
        for index in range(first, min(first + CHECKED, unsigned(stop))):
            falls += unsigned(code_at(bits, index, order) < code_at(bits, index - ONE, order))
        if falls or is_unsorted[0]:
            is_unsorted[0] = True
            return


@borrowing_kernel
def _rank(
    start: int, stop: int, keys: SortedKeys, queries: SortedKeys, step: int, shift: int, found: HostArray
) -> None:
    """Ranks queries. `step` is 1 if equal keys count, else 0. What the merge leaves over takes a binary search."""
    query, end, size = unsigned(start), unsigned(stop), unsigned(keys.bits.size)
    key = _rank_from(ZERO, keys, code_at(queries.bits, query, queries.order), step) if query < end else ZERO
    least, is_new = key, True
    while query + WIDTH <= end and key + WIDTH <= size and keys.bits.size < SPARSE * found.size:
        bound = code_at(queries.bits, query + WIDTH - ONE, queries.order) + step
        if bound < step:  # it overflowed
            break
        tally_block(found, query, queries, key, keys, step, pick(is_new, signed(key) + shift, GO_ON))
        is_new = code_at(keys.bits, key + WIDTH - ONE, keys.order) >= bound
        query += WIDTH * unsigned(is_new)
        key += WIDTH * unsigned(not is_new)
    for rest in range(query, end):
        least = _rank_from(least, keys, code_at(queries.bits, rest, queries.order), step)
        found[rest] = signed(least) + shift


@binary_search
def _rank_of(keys: SortedKeys, index: int, target: tuple[int, int]) -> bool:
    """Returns how many keys come before `target`, which is a code and whether equal keys count."""
    own = code_at(keys.bits, index, keys.order)
    return own < target[0] or (own == target[0] and target[1] != 0)


@borrowing_kernel
def _rank_from(low: int, keys: SortedKeys, code: int, step: int) -> Any:
    return unsigned(_rank_of(keys, low, keys.bits.size, (code, step)))
