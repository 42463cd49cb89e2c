"""IP addresses on the CPU: strict parsing, by the rules of Python's ipaddress, and the search of flattened ranges."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, HostArray, Shape, flat
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.binary_search import binary_search, upper_bound
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import local_scratch
from warpwood.devices.cpu.jit import FALSE, ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed, pack, unpack
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import run_ranges
from warpwood.tries.ip_trie.layout import Addresses, AddressRanges
from warpwood.tries.trie.cpu.edges import flat_keys, flat_nulls

GRAIN = 1 << 13
MAPPED = unsigned(0xFFFF)  # what precedes an IPv4 address in its IPv6 form, ::ffff:a.b.c.d
DOT, COLON, SLASH, DIGIT_0 = map(ord, ".:/0")
INT8 = np.dtype("i1")
BLOCK = 512  # addresses that are parsed together; they stay in the first-level cache
PARSED = np.dtype([("halves", UINT64, (BLOCK, 2)), ("lengths", UINT8, (BLOCK,))])


class RangesView(NamedTuple):
    """The kernels' view of `AddressRanges`."""

    index4: Annotated[HostArray, UINT32]
    bits: int
    starts4: Annotated[HostArray, UINT32]
    rows4: Annotated[HostArray, UINT32]
    starts6: Annotated[HostArray, UINT64]  # flat: the high and the low half of each
    rows6: Annotated[HostArray, UINT32]


def pack_ranges(ranges: AddressRanges[HostArray]) -> Packed:
    return pack(RangesView(ranges.index, ranges.bits, ranges.starts4, ranges.rows4, flat(ranges.starts6), ranges.rows6))


def parse(strings: Keys[HostArray], networks: bool) -> Addresses[HostArray]:
    count = strings.count
    parsed = Addresses(np.empty((count, 2), UINT64), np.empty(count, INT8), np.empty(count, UINT8))
    given = *flat_keys(strings), flat_nulls(strings), networks
    run_ranges(_parse, count, GRAIN, *given, parsed.halves, parsed.families, parsed.lengths)
    return parsed


def find4(ranges: AddressRanges[HostArray], addresses: HostArray, fits: HostArray | None) -> HostArray:
    rows = np.empty(addresses.shape, INT64)
    run_ranges(_find4, rows.size, GRAIN, ranges.view, flat(addresses), rows.ravel())
    return rows if fits is None else np.where(fits == 0, rows, -1)


def find6(ranges: AddressRanges[HostArray], addresses: HostArray) -> HostArray:
    halves, rows = addresses.reshape(-1, 16).view(">u8").astype(UINT64), np.empty(addresses.shape[:-1], INT64)
    run_ranges(_find, rows.size, GRAIN, ranges.view, halves, np.full(rows.size, 6, INT8), rows.ravel())
    return rows


def find(ranges: AddressRanges[HostArray], strings: Keys[HostArray], shape: Shape) -> tuple[HostArray, HostArray]:
    (text, offsets), nulls = flat_keys(strings), flat_nulls(strings)
    rows, families = np.empty(shape, INT64), np.empty(strings.count, INT8)
    run_ranges(_parse_and_find, rows.size, GRAIN, ranges.view, text, offsets, nulls, families, rows.ravel())
    return rows, families


@inline
def _decimal(text: HostArray, index: int, stop: int) -> tuple[int, int]:
    """Parses up to three digits. Returns their value, and the index after them."""
    value, last = 0, min(stop, index + 3)
    while index < last and 0 <= signed(text[index]) - DIGIT_0 <= 9:
        value, index = 10 * value + text[index] - DIGIT_0, index + 1
    return value, index


@inline
def _hexadecimal(text: HostArray, index: int, stop: int) -> tuple[int, int]:
    """Parses up to four hexadecimal digits. Returns their value, and the index after them."""
    value, last = 0, min(stop, index + 4)
    while index < last:
        digit, letter = signed(text[index]) - DIGIT_0, (signed(text[index]) | 32) - ord("a")
        if not (0 <= digit <= 9 or 0 <= letter <= 5):
            break
        value, index = 16 * value + (digit if digit <= 9 else letter + 10), index + 1
    return value, index


@inline
def _shift_in(high: int, low: int, value: int, bits: int) -> tuple[int, int]:
    return high << unsigned(bits) | low >> unsigned(64 - bits), low << unsigned(bits) | unsigned(value)


@borrowing_kernel
def _parse4(text: HostArray, index: int, stop: int) -> int:
    """Returns the address, or -1."""
    address = 0
    for octet in range(4):
        value, after = _decimal(text, index, stop)
        ends_well = after == stop if octet == 3 else after < stop and text[after] == DOT
        if after == index or value > 255 or not ends_well or (text[index] == DIGIT_0 and after > index + 1):
            return -1
        address, index = address << 8 | value, after + 1
    return address


@borrowing_kernel
def _parse6(text: HostArray, index: int, stop: int) -> tuple[bool, int, int]:
    """Parses IPv6. Groups shift in from the right. At "::" those so far move to the top, and the rest start anew."""
    top_high, top_low, high, low, groups, gap = ZERO, ZERO, ZERO, ZERO, 0, False
    while index < stop:
        if text[index] == COLON:
            if index + 1 < stop and text[index + 1] == COLON and not gap and groups < 8:
                for _ in range(8 - groups):
                    high, low = _shift_in(high, low, 0, 16)
                top_high, top_low, high, low, gap, index = high, low, ZERO, ZERO, True, index + 2
                if index == stop:
                    break
            elif groups:
                index += 1
        (value, after), bits = _hexadecimal(text, index, stop), 16
        if after < stop and text[after] == DOT:
            value, after, bits = _parse4(text, index, stop), stop, 32
        groups += bits // 16
        if after == index or value < 0 or groups > 8 or (after < stop and text[after] != COLON):
            return False, ZERO, ZERO
        high, low = _shift_in(high, low, value, bits)
        index = after
    return (groups < 8 if gap else groups == 8), top_high | high, top_low | low


@borrowing_kernel
def _parse(
    start: int,
    stop: int,
    text: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    networks: bool,
    halves: HostArray,
    families: HostArray,
    lengths: HostArray,
) -> None:
    for row in range(start, stop):
        first, last, end, colon = signed(offsets[row]), signed(offsets[row]), signed(offsets[row + 1]), False
        while last < end and text[last] != SLASH:
            colon, last = colon | (text[last] == COLON), last + 1
        if colon:
            is_valid, high, low = _parse6(text, first, last)
        else:
            address = _parse4(text, first, last)
            is_valid, high, low = address >= 0, ZERO, unsigned(address)
        length = width = 128 if colon else 32
        if last < end:
            length, after = _decimal(text, last + 1, end)
            is_valid &= networks and last + 1 < after == end and length <= width
            free = max(width - length, 0)
            is_valid &= free == 0 or low << unsigned(max(64 - free, 0)) == ZERO
            is_valid &= free <= 64 or high << unsigned(128 - free) == ZERO
        halves[row, 0], halves[row, 1], lengths[row] = high, low, length
        families[row] = -1 if not is_valid else 6 if colon else 4
        if nulls.size and nulls[row]:
            families[row] = 0


@inline
def _row4(index: HostArray, bits: int, starts: HostArray, rows: HostArray, address: int) -> int:
    top = unsigned(address) >> unsigned(32 - bits)
    row = rows[unsigned(upper_bound(starts, unsigned(index[top]) + ONE, unsigned(index[top + ONE]) + ONE, address) - 1)]
    return -1 if row == NO_ROW else int(signed(row))


@binary_search
def _ranges_up_to(starts: HostArray, index: int, address: tuple[int, int]) -> Any:
    high, low = unsigned(index) * unsigned(2), unsigned(index) * unsigned(2) + ONE
    return starts[high] < address[0] or (starts[high] == address[0] and starts[low] <= address[1])


@borrowing_kernel
def _find4(start: int, stop: int, ranges: Packed, addresses: HostArray, found: HostArray) -> None:
    index, bits, starts, rows, _, _ = unpack(ranges, RangesView)
    for query in range(unsigned(start), unsigned(stop)):
        found[query] = _row4(index, bits, starts, rows, addresses[query])


@borrowing_kernel
def _find(start: int, stop: int, ranges: Packed, halves: HostArray, families: HostArray, found: HostArray) -> None:
    index, bits, starts4, rows4, starts6, rows6 = unpack(ranges, RangesView)
    for query in range(start, stop):
        upper, lower = halves[query, 0], halves[query, 1]
        if families[query] != 6:
            found[query] = _row4(index, bits, starts4, rows4, lower) if families[query] == 4 else -1
            continue
        if upper == ZERO and lower >> HALF == MAPPED:
            found[query] = _row4(index, bits, starts4, rows4, lower & LOW_HALF)
            if found[query] >= 0:
                continue
        low = _ranges_up_to(starts6, 1, rows6.size, (upper, lower)) - 1
        found[query] = -1 if rows6[low] == NO_ROW else rows6[low]


@borrowing_kernel
def _parse_and_find(
    start: int,
    stop: int,
    ranges: Packed,
    text: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    families: HostArray,
    found: HostArray,
) -> None:
    """Parses a block of addresses before it looks any up, so that the cache misses of their searches overlap."""
    block = local_scratch(PARSED)
    halves, lengths = block.halves[:], block.lengths[:]
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        _parse(signed(0), size, text, offsets[first:], nulls[first:], FALSE, halves, families[first:], lengths)
        _find(signed(0), size, ranges, halves, families[first:], found[first:])
