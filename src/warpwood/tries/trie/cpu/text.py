"""Folds UTF-8, and counts its characters, on the CPU.

The bytes of all the strings are cut into chunks, and a character belongs to the chunk of its first byte. Running sums
over the chunks then map any position to its folded position or its number of characters, and back, in a few steps.
"""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, HostArray, flat
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.intrinsics import fetch_add, word_at
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed, pack, unpack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.edges import flat_keys
from warpwood.tries.trie.layout import CHUNK, FOLD_PAGE, FOLDED_POINTS, Folded, Folding

GRAIN = 1 << 12  # chunks, or positions
SHORT_TEXT = 512  # bytes, up to which counting characters anew for each position beats making running sums
BYTE, HIGH_BITS, EACH_BYTE = unsigned(8), unsigned(0x8080808080808080), unsigned(0x0101010101010101)
NO_OWNERS, NO_CHUNKS, NO_BITS = flat(np.empty(0, INT64)), np.empty(0, INT64), np.empty(0, UINT32)


class FoldingView(NamedTuple):
    """The kernels' view of a `Folding`."""

    pages: Annotated[HostArray, UINT8]
    entries: Annotated[HostArray, UINT64]


def pack_folding(folding: Folding[HostArray]) -> Packed:
    return pack(FoldingView(folding.pages, folding.entries))


def fold(folding: Folding[HostArray], text: Keys[HostArray], marks_inner: bool, may_sync: bool) -> Folded[HostArray]:
    (symbols, offsets), table = flat_keys(text), folding.view
    lengths = np.empty(symbols.size // CHUNK + 1, UINT8)
    run_ranges(_measure_chunks, lengths.size, GRAIN, symbols, table, lengths)
    chunk_starts = primitives.offsets(lengths)
    folded, new_offsets = np.empty(chunk_starts.item(-1), UINT8), np.empty(offsets.size, INT64)
    inner = np.zeros(folded.size // 32 + 1, UINT32) if marks_inner else NO_BITS
    run_ranges(_fold_chunks, lengths.size, GRAIN, symbols, table, chunk_starts, folded, inner)
    run_ranges(_fold_offsets, offsets.size, GRAIN, symbols, table, chunk_starts, offsets, new_offsets)
    keys = Keys(flat(folded), flat(new_offsets), 0, text.count, text.nulls)
    return Folded(folding, text, keys, chunk_starts, flat(inner) if marks_inner else None)


def unfold(folded: Folded[HostArray], owners: HostArray | None, positions: HostArray) -> None:
    (symbols, offsets), owners = flat_keys(folded.original), NO_OWNERS if owners is None else flat(owners)
    given = symbols, folded.folding.view, folded.chunk_starts, offsets, owners
    run_ranges(_unfold, positions.size, GRAIN, *given, positions.reshape(-1))


def to_string_offsets(
    text: Keys[HostArray], owners: HostArray | None, positions: list[HostArray], in_characters: bool
) -> None:
    if not positions[0].size:
        return
    (symbols, offsets), chunk_starts = flat_keys(text), NO_CHUNKS
    if in_characters and symbols.size > SHORT_TEXT:
        counts = np.empty(symbols.size // CHUNK + 1, UINT8)
        run_ranges(_count_characters, counts.size, 8 * GRAIN, symbols, counts)
        chunk_starts = primitives.offsets(counts)
    given = symbols, in_characters, chunk_starts, offsets, NO_OWNERS if owners is None else flat(owners)
    for column in positions:
        run_ranges(_to_string_offsets, column.size, GRAIN, *given, column.reshape(-1))


@inline
def _is_ascii_chunk(symbols: HostArray, chunk: int) -> Any:
    """Returns whether the chunk is whole, and all ASCII, which folds byte for byte."""
    bits = HIGH_BITS
    if (chunk + 1) * CHUNK <= symbols.size:
        bits = ZERO
        for word in range(CHUNK // 8):
            bits |= word_at(symbols, chunk * CHUNK + 8 * word)
    return bits & HIGH_BITS == ZERO


@inline
def _is_ascii_byte(symbols: HostArray, at: int) -> Any:
    return symbols[unsigned(at)] < 0x80


@inline
def _to_lower(byte: int) -> Any:
    return np.uint8(byte + np.uint8(32) * (np.uint8(byte - np.uint8(ord("A"))) < np.uint8(26)))


@inline
def _first_character(symbols: HostArray, at: int) -> int:
    while at < symbols.size and symbols[at] & 0xC0 == 0x80:
        at += 1
    return at


@inline
def _fold_character(symbols: HostArray, pages: HostArray, entries: HostArray, at: int) -> tuple[int, int, int]:
    """Returns where the next character starts, this one's folded bytes with the first lowest, and their number."""
    lead, size = signed(symbols[at]), 1
    word, tail = unsigned(lead), 0
    while size < 4 and at + size < symbols.size and symbols[at + size] & 0xC0 == 0x80:
        word |= unsigned(symbols[at + size]) << BYTE * unsigned(size)
        tail = tail << 6 | symbols[at + size] & 0x3F
        size += 1
    point, length = lead if size == 1 else (lead & 0x7F >> size) << 6 * (size - 1) | tail, size
    is_valid = size == 1 + (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0) and (size == 1 or point >= 0x80)
    if is_valid and point < FOLDED_POINTS:
        entry = entries[pages[point // FOLD_PAGE] * FOLD_PAGE + point % FOLD_PAGE]
        if entry:
            word, length = entry, signed(entry >> unsigned(56)) - 1
    return _first_character(symbols, at + size), word, length


@inline
def _folded_length(symbols: HostArray, table: FoldingView, start: int, stop: int) -> int:
    """Returns the folded length of the characters that start in a range."""
    pages, entries = table
    at, total = _first_character(symbols, start), 0
    while at < stop:
        if _is_ascii_byte(symbols, at):
            at, total = at + 1, total + 1
        else:
            at, _, length = _fold_character(symbols, pages, entries, at)
            total += length
    return total


@borrowing_kernel
def _measure_chunks(start: int, stop: int, symbols: HostArray, folding: Packed, lengths: HostArray) -> None:
    table = unpack(folding, FoldingView)
    for chunk in range(start, stop):
        end = min((chunk + 1) * CHUNK, symbols.size)
        is_ascii = _is_ascii_chunk(symbols, chunk)
        lengths[chunk] = CHUNK if is_ascii else _folded_length(symbols, table, chunk * CHUNK, end)


@borrowing_kernel
def _fold_chunks(
    start: int,
    stop: int,
    symbols: HostArray,
    folding: Packed,
    chunk_starts: HostArray,
    folded: HostArray,
    inner: HostArray,
) -> None:
    pages, entries = unpack(folding, FoldingView)
    for chunk in range(start, stop):
        target = unsigned(chunk_starts[chunk])
        if _is_ascii_chunk(symbols, chunk):
            for step in range(unsigned(CHUNK)):
                folded[target + step] = _to_lower(symbols[unsigned(chunk * CHUNK) + step])
            continue
        at, end = _first_character(symbols, chunk * CHUNK), min((chunk + 1) * CHUNK, symbols.size)
        while at < end:
            if _is_ascii_byte(symbols, at):
                folded[target] = _to_lower(symbols[unsigned(at)])
                at, target = at + 1, target + ONE
                continue
            at, word, length = _fold_character(symbols, pages, entries, at)
            for step in range(unsigned(length)):
                folded[target] = word >> BYTE * step
                if inner.size and step and folded[target] & 0xC0 != 0x80:  # no key starts or ends within a character
                    fetch_add(inner, target >> unsigned(5), np.uint32(ONE << (target & unsigned(31))))
                target += ONE


@borrowing_kernel
def _fold_offsets(
    start: int,
    stop: int,
    symbols: HostArray,
    folding: Packed,
    chunk_starts: HostArray,
    positions: HostArray,
    folded: HostArray,
) -> None:
    table, chunk, last, within = unpack(folding, FoldingView), -1, 0, 0
    for index in range(start, stop):
        at = signed(positions[index])
        if at // CHUNK != chunk:
            chunk, last, within = at // CHUNK, at // CHUNK * CHUNK, 0
        within += at - last if _is_ascii_chunk(symbols, chunk) else _folded_length(symbols, table, last, at)
        folded[index], last = chunk_starts[chunk] + within, at


@borrowing_kernel
def _unfold(
    start: int,
    stop: int,
    symbols: HostArray,
    folding: Packed,
    chunk_starts: HostArray,
    offsets: HostArray,
    owners: HostArray,
    positions: HostArray,
) -> None:
    (pages, entries), chunk = unpack(folding, FoldingView), 0
    for index in range(start, stop):
        goal = positions[index]
        # Finds the last chunk that starts at or before the goal. Goals mostly rise, so it gallops from the last chunk.
        chunk, step = chunk if chunk_starts[chunk] <= goal else 0, 1
        while step:
            is_before = chunk + step < chunk_starts.size - 1 and chunk_starts[chunk + step] <= goal
            chunk, step = (chunk + step, 2 * step) if is_before else (chunk, step // 2)
        at, reached = _first_character(symbols, chunk * CHUNK), chunk_starts[chunk]
        if _is_ascii_chunk(symbols, chunk):
            at, reached = at + goal - reached, goal
        while reached < goal and _is_ascii_byte(symbols, at):
            at, reached = at + 1, reached + 1
        while at < symbols.size and not (reached == goal and _is_ascii_byte(symbols, at)):
            following, _, length = _fold_character(symbols, pages, entries, at)
            if reached + length > goal:
                break
            at, reached = following, reached + length
        positions[index] = min(at, offsets[(owners[index] if owners.size else index) + 1])


@inline
def _continuation_bytes(word: int) -> Any:
    """Returns 1 in each byte that is a UTF-8 continuation byte."""
    return word >> unsigned(7) & ~word >> unsigned(6) & EACH_BYTE


@inline
def _sum_of_bytes(word: int) -> Any:
    return signed(word * EACH_BYTE >> unsigned(56))


@inline
def _characters_in(symbols: HostArray, start: int, stop: int) -> int:
    count = 0
    while start + 8 <= stop:
        count += 8 - _sum_of_bytes(_continuation_bytes(word_at(symbols, start)))
        start += 8
    for at in range(start, stop):
        count += symbols[at] & 0xC0 != 0x80
    return count


@borrowing_kernel
def _count_characters(start: int, stop: int, symbols: HostArray, counts: HostArray) -> None:
    for chunk in range(start, stop):
        if (chunk + 1) * CHUNK > symbols.size:
            counts[chunk] = _characters_in(symbols, chunk * CHUNK, symbols.size)
            continue
        continuing = ZERO
        for word in range(CHUNK // 8):
            continuing += _continuation_bytes(word_at(symbols, chunk * CHUNK + 8 * word))
        counts[chunk] = CHUNK - _sum_of_bytes(continuing)


@inline
def _characters_before(symbols: HostArray, chunk_starts: HostArray, at: int) -> Any:
    chunk = at // CHUNK
    is_ascii = chunk_starts[chunk + 1] - chunk_starts[chunk] == CHUNK
    return chunk_starts[chunk] + (at % CHUNK if is_ascii else _characters_in(symbols, chunk * CHUNK, at))


@borrowing_kernel
def _to_string_offsets(
    start: int,
    stop: int,
    symbols: HostArray,
    in_characters: bool,
    chunk_starts: HostArray,
    offsets: HostArray,
    owners: HostArray,
    positions: HostArray,
) -> None:
    for index in range(start, stop):
        owner, at = owners[index] if owners.size else index, positions[index]
        origin = signed(offsets[owner])
        if not in_characters:
            positions[index] = at - origin
            continue
        if chunk_starts.size:
            count = _characters_before(symbols, chunk_starts, at) - _characters_before(symbols, chunk_starts, origin)
        else:
            count = _characters_in(symbols, origin, at)
        is_within_character = origin < at < offsets[owner + 1] and symbols[at] & 0xC0 == 0x80
        positions[index] = count - is_within_character
