"""The hash table of labels on the CPU. Threads claim slots by compare-and-swap, and the lowest position wins.

Each label has a 64-bit *word*: a number is its own, a string of under eight bytes has those and its length, and a
longer one has a digest. Words are made first, in a pass of their own, so that the probing loops can prefetch the slots
of the labels ahead.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT64, HostArray, plain
from warpwood.core.labels.layout import VACANT, HashTable
from warpwood.core.strings.sequences import Keys, to_arrow_strings
from warpwood.devices.cpu.hash import HALF, LOW_HALF, first_slot, mix, next_slot
from warpwood.devices.cpu.intrinsics import compare_and_swap, fetch_min, prefetch, word_at
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.system.forks import LazyModule

columns = LazyModule("warpwood.arrays.columns")

GRAIN = 1 << 14
AHEAD = unsigned(16)  # labels whose slots are being prefetched
CACHED_SLOTS = unsigned(1 << 15)  # a table up to this size gains nothing from that
# Integers that lie close together, as ids do, are looked up with no hash, in a table that is made for the call.
QUERIES_PER_ENTRY, MOST_DIRECT = 16, 1 << 20
EMPTY, WORD_BYTES = unsigned(VACANT), unsigned(8)
LONG = unsigned(8)  # a bit that is set in digests, and never in the length of a short string
NO_WORDS, NO_SYMBOLS, NO_OFFSETS = (plain(np.empty(0, dtype)) for dtype in (UINT64, UINT8, INT64))


class LabelsView(NamedTuple):
    """The kernels' view of labels. Integers have no offsets."""

    words: HostArray
    symbols: HostArray
    offsets: HostArray


def insert(
    labels: HostArray | Keys[HostArray], slots: int, seed: int, most_probes: int | None
) -> HashTable[HostArray] | None:
    flat, table, too_full = _with_words(labels, seed), np.full(slots, VACANT, UINT64), np.zeros(1, BOOL)
    run_ranges(_insert, flat.words.size, GRAIN, flat, unsigned(seed), most_probes or slots, table, too_full)
    return None if too_full[0] else HashTable(labels, plain(table), seed)


def look_up(
    table: HashTable[HostArray], queries: HostArray | Keys[HostArray], first: int, known: HostArray | None
) -> HostArray:
    if known is None and (direct := _direct_table(table.labels, queries, first)) is not None:
        numbers = np.empty(queries.size, INT64)  # type: ignore[union-attr]
        run_ranges(_look_up_directly, numbers.size, 8 * GRAIN, *direct, _flatten(queries).words, numbers)
        return numbers
    flat = _with_words(queries, table.seed)
    numbers = np.empty(flat.words.size, INT64) if known is None else known.copy()
    needs_words = isinstance(table.labels, Keys) and table.labels.count < numbers.size
    labels = _with_words(table.labels, table.seed) if needs_words else _flatten(table.labels)
    stored = table.slots, unsigned(table.seed), labels
    run_ranges(_look_up, numbers.size, GRAIN, *stored, flat, first, known is None, numbers)
    return numbers


def flag_firsts(table: HashTable[HostArray], count: int) -> HostArray:
    flags = np.zeros(count, BOOL)
    flags[table.slots[table.slots != EMPTY] & LOW_HALF] = True
    return flags


def sort_strings(strings: Keys[HostArray]) -> HostArray:
    assert strings.offsets is not None
    return np.asarray(columns.sorted_positions(to_arrow_strings("bytes", strings.symbols, strings.offsets, None)))


def _direct_table(labels: HostArray | Keys[HostArray], queries: Any, first: int) -> tuple[int, HostArray] | None:
    """Return the least label, and the answer for each number from it on, then -1; None if queries are too few."""
    if isinstance(labels, Keys) or queries.size < max(QUERIES_PER_ENTRY * labels.size, GRAIN) or not labels.size:
        return None
    numbers = labels.view(INT64)
    least, greatest = int(numbers.min()), int(numbers.max())
    if greatest - least >= min(queries.size // QUERIES_PER_ENTRY, MOST_DIRECT):
        return None
    answers = np.full(greatest - least + 2, -1, INT64)
    answers[numbers - least] = np.arange(first, first + numbers.size)
    return unsigned(least % 2**64), answers


def _flatten(labels: HostArray | Keys[HostArray]) -> LabelsView:
    """Unlike `_with_words`, this leaves the words of strings empty."""
    if not isinstance(labels, Keys):
        return LabelsView(plain(labels.view(UINT64)), NO_SYMBOLS, NO_OFFSETS)
    assert labels.offsets is not None
    return LabelsView(NO_WORDS, plain(labels.symbols), plain(labels.offsets.astype(INT64, copy=False)))


def _with_words(labels: HostArray | Keys[HostArray], seed: int) -> LabelsView:
    flat = _flatten(labels)
    if not isinstance(labels, Keys):
        return flat
    words = np.empty(labels.count, UINT64)
    run_ranges(_digest_strings, labels.count, GRAIN, flat.symbols, flat.offsets, unsigned(seed), words)
    return flat._replace(words=plain(words))


@inline
def _next_bytes(symbols: HostArray, index: int, end: int) -> int:
    """Return up to eight of the bytes from `index` to `end`, as a little-endian integer."""
    count = min(end - index, WORD_BYTES)
    if index + WORD_BYTES <= unsigned(symbols.size):
        return word_at(symbols, index) & ~ZERO >> (WORD_BYTES - count) * WORD_BYTES
    word = ZERO
    for byte in range(count):
        word |= unsigned(symbols[index + byte]) << byte * WORD_BYTES
    return word


@borrowing_kernel
def _digest_strings(start: int, stop: int, symbols: HostArray, offsets: HostArray, seed: int, words: HostArray) -> None:
    for label in range(unsigned(start), unsigned(stop)):
        index, end = unsigned(offsets[label]), unsigned(offsets[label + ONE])
        digest = end - index
        if digest < WORD_BYTES:
            words[label] = _next_bytes(symbols, index, end) << WORD_BYTES | digest if digest else ZERO
            continue
        while index < end:
            digest = mix(digest ^ seed) ^ _next_bytes(symbols, index, end)
            index += WORD_BYTES
        words[label] = mix(digest ^ seed) | LONG


@inline
def _same_string(
    symbols: HostArray, offsets: HostArray, label: int, others: HostArray, bounds: HostArray, other: int
) -> bool:
    index, end, other_place = unsigned(offsets[label]), unsigned(offsets[label + ONE]), unsigned(bounds[other])
    other_end = unsigned(bounds[other + ONE])
    same = end - index == other_end - other_place
    while same and index < end:
        same = _next_bytes(symbols, index, end) == _next_bytes(others, other_place, other_end)
        index += WORD_BYTES
        other_place += WORD_BYTES
    return same


@borrowing_kernel
def _insert(
    start: int, stop: int, labels: LabelsView, seed: int, most_probes: int, slots: HostArray, too_full: HostArray
) -> None:
    (words, symbols, offsets), size, last = labels, unsigned(slots.size), unsigned(stop) - ONE
    for label in range(unsigned(start), unsigned(stop)):
        prefetch(slots, first_slot(mix(words[min(label + AHEAD, last)] ^ seed), size))
        hashed = mix(words[label] ^ seed)
        slot, entry = first_slot(hashed, size), hashed << HALF | label
        for _ in range(most_probes):
            held = slots[slot]
            if held == EMPTY:
                held = compare_and_swap(slots, slot, EMPTY, entry)
                if held == EMPTY:
                    break
            other = held & LOW_HALF
            if (
                held >> HALF == entry >> HALF
                and words[other] == words[label]
                and (not offsets.size or _same_string(symbols, offsets, label, symbols, offsets, other))
            ):
                if entry < held:
                    fetch_min(slots, slot, entry)
                break
            slot = next_slot(slot, size)
        else:
            too_full[0] = True
            return


@borrowing_kernel
def _look_up_directly(
    start: int, stop: int, least: int, answers: HostArray, words: HostArray, numbers: HostArray
) -> None:
    for query in range(unsigned(start), unsigned(stop)):
        numbers[query] = answers[min(words[query] - least, unsigned(answers.size - 1))]


@borrowing_kernel
def _look_up(
    start: int,
    stop: int,
    slots: HostArray,
    seed: int,
    stored: LabelsView,
    queries: LabelsView,
    first: int,
    mark_misses: bool,
    numbers: HostArray,
) -> None:
    (words, symbols, offsets), (stored_words, stored_symbols, stored_offsets) = queries, stored
    size, last = unsigned(slots.size), unsigned(stop) - ONE
    for query in range(unsigned(start), unsigned(stop)):
        if size > CACHED_SLOTS:
            prefetch(slots, first_slot(mix(words[min(query + AHEAD, last)] ^ seed), size))
        hashed = mix(words[query] ^ seed)
        slot = first_slot(hashed, size)
        while slots[slot] != EMPTY:
            label = slots[slot] & LOW_HALF
            if slots[slot] >> HALF == hashed & LOW_HALF and (
                _same_string(symbols, offsets, query, stored_symbols, stored_offsets, label)
                if offsets.size and (words[query] & LONG or not stored_words.size)
                else stored_words[label] == words[query]
            ):
                numbers[query] = first + signed(label)
                break
            slot = next_slot(slot, size)
        else:
            if mark_misses:
                numbers[query] = -1
