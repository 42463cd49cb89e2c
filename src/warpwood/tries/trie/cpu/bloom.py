"""Bloom filters that rule out most positions in a text as the start of a key, by hashes of the bytes there.

A key's *gram* is its first eight bytes, or all of a shorter one. A coarse filter tests every position once, by as many
bytes as the shortest key has, from four to six; keys under four bytes are flagged by their first two. The fine filter
tests what is left against the whole grams, once for each length that they have. Neither ever rules out a match.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import HostArray, plain
from warpwood.devices.cpu.hash import FIRST_MIX
from warpwood.devices.cpu.intrinsics import trailing_zeros, word_at
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.tries.trie.layout import GRAM

WORD_BITS = 15  # a part of 2^15 words stays in the second-level cache; a smaller one lets more through
# The parts of the array of filters. Those from SHORTEST to LONGEST are coarse, and are named by their number of bytes.
LENGTHS, PAIRS, FINE, SHORTEST, LONGEST = 0, 1, 2, 4, 6
TWO_BYTES = unsigned(0xFFFF)  # part PAIRS is no hash, but has a byte for each value of these
NO_FILTERS = plain(np.empty((0, 0), np.uint64))


@inline
def _hash(word: int, length: int) -> Any:
    """Hashes the word's first `length` bytes. Shifting the multiplier drops the other bytes from the product."""
    return word * (FIRST_MIX << unsigned(64 - 8 * signed(length)))


@inline
def _word_of(hashed: int) -> Any:
    return hashed >> unsigned(64 - WORD_BITS)


@inline
def _bit_of(hashed: int, which: int) -> Any:
    """Returns a bit's index in its word. A hash sets one bit in a coarse filter, and two in the fine one."""
    return hashed >> unsigned(64 - WORD_BITS - 6 * which) & unsigned(63)


@kernel
def make_filters(symbols: HostArray, offsets: HostArray) -> HostArray:
    """Builds the filters from the keys' grams. The first word of part LENGTHS has a bit for each length of gram."""
    filters = np.zeros((LONGEST + 1, 1 << WORD_BITS), np.uint64)
    pairs = filters[PAIRS].view(np.uint8)
    for key in range(offsets.size - 1):
        gram, length = ZERO, offsets[key + 1] - offsets[key]
        for byte in range(length):
            gram |= unsigned(symbols[offsets[key] + byte]) << unsigned(8 * byte)
        hashed = _hash(gram, length)
        filters[LENGTHS, 0] |= ONE << unsigned(length)
        filters[FINE, _word_of(hashed)] |= ONE << _bit_of(hashed, 1) | ONE << _bit_of(hashed, 2)
        for part in range(SHORTEST, min(length, LONGEST) + 1):
            hashed = _hash(gram, part)
            filters[part, _word_of(hashed)] |= ONE << _bit_of(hashed, 1)
        for second in range(256 if length == 1 else 1 if length < SHORTEST else 0):
            pairs[(gram | unsigned(second << 8)) & TWO_BYTES] = 1
    return filters


@inline
def _is_flagged(filters: HostArray, part: int, hashed: int) -> Any:
    return filters[part, _word_of(hashed)] >> _bit_of(hashed, 1) & ONE


@kernel
def possible_starts(
    symbols: HostArray, first: int, width: int, filters: HostArray, passed: HostArray, flags: HostArray
) -> Any:
    """Lists the positions in a window where a key might start, and counts them. `flags` is scratch of that width."""
    start, kept = unsigned(first), ZERO
    tested = unsigned(max(min(width, symbols.size - first - GRAM + 1), 0) if filters.size else 0)
    if tested:
        lengths, count = filters[LENGTHS, 0], ZERO
        part = trailing_zeros(lengths >> unsigned(SHORTEST) << unsigned(SHORTEST) | ONE << unsigned(LONGEST))
        has_short_keys, pairs = trailing_zeros(lengths) < SHORTEST, filters[PAIRS].view(np.uint8)
        for at in range(start, start + tested):
            text = word_at(symbols, at)
            flag = _is_flagged(filters, part, _hash(text, part))
            if has_short_keys:
                flag |= pairs[text & TWO_BYTES]
            passed[count], count = at, count + flag

        flags[:count] = 0
        while lengths:
            length, lengths = trailing_zeros(lengths), lengths & lengths - ONE
            for member in range(count):
                hashed = _hash(word_at(symbols, passed[member]), length)
                word = filters[FINE, _word_of(hashed)]
                flags[member] |= word >> _bit_of(hashed, 1) & word >> _bit_of(hashed, 2) & ONE
        for member in range(count):
            passed[kept], kept = passed[member], kept + unsigned(flags[member])
    for at in range(tested, unsigned(width)):
        passed[kept], kept = start + at, kept + ONE
    return kept
