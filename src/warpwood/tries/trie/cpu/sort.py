"""The first half of a trie's build on the CPU: the keys in order, and how many symbols each shares with the one before.

It is an MSD radix sort. A key's next few symbols are packed into one code, and a group of keys is sorted by those
codes. Keys whose codes are equal form a smaller group, which goes a code deeper. Every sort is stable, so equal keys
stay in the order of their rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray
from warpwood.devices.cpu.intrinsics import borrowed, leading_zeros, prefetch, word_at
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.sort import sort_into, sort_pairs
from warpwood.devices.threads import run_ranges, run_tasks, split, thread_count

GRAIN = 1 << 13
LARGE_GROUP = 1 << 16  # keys that are worth sorting on all threads
SMALL_GROUP = 32  # keys for which comparing each with each beats a radix sort
AHEAD = unsigned(16)  # how far a gather prefetches
# Keys that are in order by their codes at `depth`, and have yet to be split into groups.
RANGE = np.dtype([(field, UINT64) for field in ("start", "stop", "depth")], align=True)
# A code has symbols from its top bit down. Its low byte counts them, and is one more if the key goes on past them.
SYMBOL_BITS, LENGTH = 56, unsigned(0xFF)


class Packing(NamedTuple):
    """Keys, and how their symbols go into codes."""

    symbols: HostArray
    offsets: HostArray
    bits: int  # of a symbol
    per_code: int


class KeyOrder(NamedTuple):
    """The arrays are indexed by position in the sorted order of the keys."""

    rows: HostArray  # uint32
    shared: HostArray  # uint32: the symbols in common with the key before
    codes: HostArray


class Scratch(NamedTuple):
    codes: HostArray
    rows: HostArray
    stack: HostArray  # of RANGE


def sort_keys(symbols: HostArray, offsets: HostArray, rows: HostArray) -> HostArray:
    """Sorts the rows by their keys. Returns how many symbols each then shares with the one before."""
    bits = 8 if symbols.itemsize == 1 else int(symbols[offsets[0] : offsets[-1]].max(initial=1)).bit_length()
    packing = Packing(symbols, offsets, unsigned(bits), unsigned(SYMBOL_BITS // bits))
    order = KeyOrder(rows, np.zeros(rows.size, UINT32), np.empty(rows.size, UINT64))
    large_groups = [(0, rows.size, 0)] if rows.size > 1 else []
    most = max(LARGE_GROUP, rows.size // (2 * thread_count())) if rows.size > LARGE_GROUP else rows.size
    while large_groups:
        start, stop, depth = large_groups.pop()
        group = KeyOrder(*(column[start:stop] for column in order))
        for first, last in _sort_on_all_threads(packing, group, depth, most):
            large_groups.append((start + first, start + last, depth + int(packing.per_code)))
    return order.shared


def _sort_on_all_threads(packing: Packing, group: KeyOrder, depth: int, most: int) -> list[list[int]]:
    """Sorts keys that share `depth` symbols, except inner groups of over `most` keys, whose bounds it returns."""
    size = group.rows.size
    run_ranges(_encode, size, GRAIN, packing, group, depth)
    sort_pairs(group.codes, group.rows)
    cuts = sorted({*np.searchsorted(group.codes, group.codes[split(size, GRAIN)[:-1]]).tolist(), size})
    for cut in cuts[1:-1]:
        group.shared[cut] = depth + _in_common(group.codes[cut - 1], group.codes[cut], packing.bits)
    left: list[list[int]] = []

    def finish(part: int) -> None:
        left.extend(_finish(cuts[part], cuts[part + 1], packing, group, depth, most).tolist())

    run_tasks(finish, len(cuts) - 1)
    return left


@inline
def _first_byte_highest(word: int) -> Any:
    bytes_, pairs = unsigned(0x00FF00FF00FF00FF), unsigned(0x0000FFFF0000FFFF)
    word = (word & bytes_) << unsigned(8) | word >> unsigned(8) & bytes_
    word = (word & pairs) << unsigned(16) | word >> unsigned(16) & pairs
    return word << unsigned(32) | word >> unsigned(32)


@borrowing_kernel
def _encode(start: int, stop: int, packing: Packing, order: KeyOrder, depth: int) -> None:
    """Writes the code of each key's symbols from `depth` on."""
    (symbols, offsets, bits, per_code), (rows, _, codes) = packing, order
    for key in range(unsigned(start), unsigned(stop)):
        if key + AHEAD + AHEAD < unsigned(rows.size):  # past `stop` too, for the groups to come
            prefetch(offsets, rows[key + AHEAD + AHEAD])
            prefetch(symbols, offsets[rows[key + AHEAD]] + depth)
        row = unsigned(rows[key])
        at = unsigned(offsets[row] + depth)
        left = unsigned(offsets[row + ONE]) - at
        count, code = min(left, per_code), ZERO
        if symbols.itemsize == 1 and at + unsigned(8) <= unsigned(symbols.size):
            code = _first_byte_highest(word_at(symbols, at)) & ~(~ZERO >> count * unsigned(8))
        else:
            for step in range(count):
                code |= unsigned(symbols[at + step]) << unsigned(64) - bits * (step + ONE)
        codes[key] = code | min(left, per_code + ONE)


@kernel
def _in_common(code: int, other: int, bits: int) -> Any:
    """Returns how many leading symbols two codes have in common."""
    same_bits = np.uint32(leading_zeros(code ^ other))
    return signed(min(unsigned(same_bits // np.uint32(bits)), code & LENGTH, other & LENGTH))


@inline
def _sort_by_codes(order: KeyOrder, start: int, stop: int, spare_codes: HostArray, spare_rows: HostArray) -> None:
    rows, _, codes = order
    size = stop - start
    for key in range(size):
        spare_codes[key], spare_rows[key] = codes[start + key], rows[start + key]
    if size > SMALL_GROUP:
        sort_into(spare_codes[:size], spare_rows[:size], codes[start:stop], rows[start:stop])
    else:
        for key in range(size):
            code, at = spare_codes[key], start
            for other in range(size):
                at += unsigned(spare_codes[other] < code + unsigned(other < key))
            codes[at], rows[at] = code, spare_rows[key]


@inline
def _split_off(order: KeyOrder, first: int, stop: int, depth: int, bits: int) -> Any:
    """Returns the end of the run of equal codes that starts at `first`, and fills in `shared` up to that end."""
    _, shared, codes = order
    code, last = codes[first], first + ONE
    while last < stop and codes[last] == code:
        shared[last] = depth + (code & LENGTH)
        last += ONE
    if last < stop:
        shared[last] = depth + unsigned(_in_common(code, codes[last], bits))
    return last


@inline
def _is_settled(packing: Packing, order: KeyOrder, first: int, last: int) -> Any:
    """Returns whether a run of equal codes is one key, or keys that end within the code."""
    return last - first == ONE or order.codes[first] & LENGTH <= packing.per_code


@kernel
def _finish(start: int, stop: int, packing: Packing, order: KeyOrder, depth: int, most: int) -> HostArray:
    """Sorts a range that is in order by its codes at `depth`. Returns the bounds of groups too large to sort here."""
    packing, order = borrowed((packing, order))
    room, end = min(stop - start, most), unsigned(stop)
    scratch = Scratch(np.empty(room, UINT64), np.empty(room, UINT32), np.empty(room, RANGE))
    left, left_count = np.empty(((stop - start) // most, 2), INT64), 0
    last = unsigned(start)
    while last < end:
        first, last = last, _split_off(order, last, end, unsigned(depth), packing.bits)
        if _is_settled(packing, order, first, last):
            continue
        if last - first > unsigned(most):
            left[left_count, 0], left[left_count, 1] = first, last
            left_count += 1
            continue
        _sort_group(packing, order, first, last, unsigned(depth), scratch)
    return left[:left_count]


@kernel
def _sort_group(packing: Packing, order: KeyOrder, first: int, last: int, depth: int, scratch: Scratch) -> None:
    """Sorts keys whose codes at `depth` are equal. Each range on the stack is shorter than the one below it."""
    packing, order, (spare_codes, spare_rows, stack) = borrowed((packing, order, scratch))
    top, is_settled = -1, False
    while True:
        if not is_settled:
            depth += packing.per_code
            _encode(signed(first), signed(last), packing, order, signed(depth))
            _sort_by_codes(order, first, last, spare_codes, spare_rows)
            top += 1
            stack[top].start, stack[top].stop, stack[top].depth = first, last, depth
        if top < 0:
            return
        rest = stack[top]
        first, depth = rest.start, rest.depth
        rest.start = last = _split_off(order, first, rest.stop, depth, packing.bits)
        top -= last == rest.stop
        is_settled = _is_settled(packing, order, first, last)
