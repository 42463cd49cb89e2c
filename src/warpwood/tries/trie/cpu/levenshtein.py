"""The states of a query's Levenshtein automaton, on the CPU: a byte of `rows` for each number of edits.

A search keeps them in a *frame*. Its `swaps` are the states halfway through a transposition, and `edited` the rows
after a character that is not the query's. `partial` has the first bytes of a character that is partly read, and
`window` the first byte of each of the query's characters along the band.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.cpu.intrinsics import leading_zeros, trailing_zeros
from warpwood.devices.cpu.jit import ONE, ZERO, inline, signed, unsigned
from warpwood.tries.trie.layout import MOST_EDITS, Tolerance

BYTE, LOW_BYTE = unsigned(8), unsigned(0xFF)
EACH_ROW, EACH_BYTE = unsigned(0x01010101), unsigned(0x0101010101010101)
BAND = unsigned(0x7F)
IN_TIME, WITHIN = range(2)
STATES = ("rows", "swaps", "edited", "allowed", "partial", "window")


class Query(NamedTuple):
    number: int
    characters: HostArray  # each is its UTF-8, the first byte lowest
    limits: HostArray  # by depth: the states whose edits do not come too early, and those within the query
    tolerance: Tolerance


@inline
def _first_byte(characters: HostArray, position: int) -> Any:
    return unsigned(characters[position]) & LOW_BYTE if position < characters.size else ZERO


@inline
def _diagonals_up_to(position: int, depth: int) -> Any:
    """Returns, in every row, the bits of the band whose position in the query is at most this."""
    return (BAND >> unsigned(min(max(MOST_EDITS + depth - position, 0), 7))) * EACH_ROW


@inline
def list_limits(length: int, tolerance: Tolerance) -> HostArray:
    """Returns `Query.limits`. A state lasts MOST_EDITS past the query's end, a swap 1 more; a search looks 2 ahead."""
    limits = np.empty((length + MOST_EDITS + 4, 2), UINT32)
    half = (length - 1) // 2 if tolerance.backward else length - 1 - (length - 1) // 2
    for depth in range(len(limits)):
        limits[depth, IN_TIME] = ~(_diagonals_up_to(half, depth) << BYTE * unsigned(tolerance.early_edits + 1))
        limits[depth, WITHIN] = _diagonals_up_to(length, depth) & limits[depth, IN_TIME]
    return limits


@inline
def _closure(rows: int, query: Query, depth: int, allowed: int) -> Any:
    """Adds the states that skip characters of the query, and removes those that are not allowed."""
    in_time = query.limits[unsigned(depth), IN_TIME]
    rows &= in_time
    rows = (rows | rows << unsigned(9)) & in_time
    return (rows | rows << unsigned(18)) & query.limits[unsigned(depth), WITHIN] & allowed


@inline
def after_edit(rows: int, query: Query, depth: int, allowed: int) -> Any:
    """Returns the rows after a character at `depth` that is a substitution or an insertion."""
    return _closure(rows << BYTE | rows << unsigned(7), query, depth + 1, allowed)


@inline
def next_window(window: int, characters: HostArray, depth: int) -> Any:
    return window >> BYTE | _first_byte(characters, depth + 8 - MOST_EDITS) << unsigned(56)


@inline
def useful_bytes(window: int, rows: int, swaps: int, allowed: int) -> Any:
    """Returns the window, with each byte that advances no state replaced by a copy of one that does."""
    useful = rows | swaps >> ONE | (rows & allowed >> BYTE) << ONE
    useful = (useful | useful >> BYTE | useful >> unsigned(16) | useful >> unsigned(24)) & LOW_BYTE
    flags = (useful * EACH_BYTE & unsigned(0x8040201008040201)) + EACH_BYTE * BAND
    mask = (flags >> unsigned(7) & EACH_BYTE) * LOW_BYTE
    filler = window >> (BYTE * trailing_zeros(useful) & unsigned(63)) & LOW_BYTE
    return window & mask | filler * EACH_BYTE & ~mask


@inline
def _bytes_in(partial: int) -> Any:
    return (unsigned(71) - leading_zeros(partial)) // BYTE


@inline
def continuations(frame: Any, query: Query) -> Any:
    """Returns the next byte of each character along the band that starts like the partly read one, else 0."""
    bits, word = BYTE * _bytes_in(frame.partial), ZERO
    for position in range(max(frame.depth - MOST_EDITS, 0), min(frame.depth + 8 - MOST_EDITS, query.characters.size)):
        character = unsigned(query.characters[position])
        starts_alike = character & (ONE << bits) - ONE == frame.partial
        word = word << BYTE | (character >> bits & LOW_BYTE) * unsigned(starts_alike)
    return word


@inline
def _bytes_equal(window: int, byte: int) -> Any:
    """Returns a bit for each byte of the window that is this one."""
    differences, low_bits = window ^ byte * EACH_BYTE, EACH_BYTE * BAND
    zeros = ~((differences & low_bits) + low_bits | differences | low_bits)
    return (zeros >> unsigned(7)) * unsigned(0x0102040810204080) >> unsigned(56)


@inline
def _confirm_equal(equal: int, characters: HostArray, depth: int, character: int) -> int:
    """Given bits for the characters whose first bytes are equal, keeps those whose whole characters are equal."""
    left = equal
    while left:
        bit = trailing_zeros(left)
        position = depth + signed(bit) - MOST_EDITS
        if not (0 <= position < characters.size and characters[position] == character):
            equal ^= ONE << bit
        left &= left - ONE
    return equal


@inline
def distance_of(rows: int, length: int, depth: int) -> int:
    """Returns the edit distance from the whole query, or -1 if that is too far."""
    bit = length - depth + MOST_EDITS
    accepting = rows >> unsigned(bit) & EACH_ROW if 0 <= bit <= 2 * MOST_EDITS else ZERO
    return signed(trailing_zeros(accepting) // BYTE) if accepting else -1


@inline
def start_states(frame: Any, query: Query) -> None:
    frame.depth, frame.partial = 0, ZERO
    frame.allowed = (ONE << BYTE * unsigned(query.tolerance.edits + 1)) - ONE
    frame.rows, frame.swaps = _closure(ONE << unsigned(MOST_EDITS), query, 0, frame.allowed), ZERO
    frame.window = ZERO
    for position in range(8 - MOST_EDITS):
        frame.window |= _first_byte(query.characters, position) << BYTE * unsigned(MOST_EDITS + position)


@inline
def read_symbol(frame: Any, symbol: int, is_byte: bool, query: Query, child: Any) -> None:
    """Writes to `child`, which may be the frame itself, the states that follow the frame's on this symbol."""
    tolerance, rows, swaps, depth, allowed = query.tolerance, frame.rows, frame.swaps, frame.depth, frame.allowed
    have = _bytes_in(frame.partial)
    character = frame.partial | symbol << BYTE * have
    lead, child.allowed = character & LOW_BYTE, allowed
    if tolerance.is_text and lead >= 0xC0 and have < 1 + (lead >= 0xE0) + (lead >= 0xF0):
        child.rows, child.swaps = rows, swaps
        child.depth, child.window, child.partial = depth, frame.window, character
    else:
        equal = _bytes_equal(frame.window, lead)
        if (lead >= 0x80 if tolerance.is_text else not is_byte) and equal:
            equal = _confirm_equal(equal, query.characters, depth, character)
        matched = rows & (equal & BAND) * EACH_ROW | swaps & (equal << ONE & BAND) * EACH_ROW
        child.rows = frame.edited | _closure(matched, query, depth + 1, allowed)
        child.swaps = rows << BYTE & (equal >> ONE) * EACH_ROW & allowed if tolerance.transpositions else ZERO
        child.depth, child.window, child.partial = depth + 1, next_window(frame.window, query.characters, depth), ZERO
