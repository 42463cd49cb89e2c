"""The hash table of labels on the CPU. Threads claim slots by compare-and-swap, and the lowest position wins.

Each label has a 64-bit *word*: a number is its own, a string of under eight bytes has those and its length, and a
longer one has a digest. To find a string takes three reads, each of which needs the one before: its slot, the offsets
of the label there, and that label's bytes. So a block of strings takes each step together, and their reads overlap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT64, HostArray, plain
from warpwood.core.labels.layout import (
    LONGEST_INLINE,
    VACANT,
    VIEW_BYTES,
    Chunks,
    HashTable,
    Piece,
    code_dtype,
    pieces_within,
)
from warpwood.core.strings.sequences import Keys, to_arrow_strings
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.hash import FIRST_MIX, HALF, LOW_HALF, first_slot, mix, next_slot
from warpwood.devices.cpu.intrinsics import compare_and_swap, fetch_min, local_scratch, multiply_high, prefetch, word_at
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.system.forks import LazyModule

columns = LazyModule("warpwood.arrays.columns")

GRAIN = 1 << 14
AHEAD = unsigned(64)  # labels whose slots are being prefetched
CACHED_SLOTS = unsigned(1 << 15)  # a table up to this size gains nothing from that
# Integers that lie close together, as ids do, are looked up with no hash, in a table that is made for the call.
QUERIES_PER_ENTRY, MOST_DIRECT = 16, 1 << 20
EMPTY, WORD_BYTES = unsigned(VACANT), unsigned(8)
LONG = unsigned(8)  # a bit that is set in digests, and never in the length of a short string
VIEW, INLINE, LENGTH_BYTES = unsigned(VIEW_BYTES), unsigned(LONGEST_INLINE), unsigned(4)
NO_WORDS, NO_SYMBOLS, NO_OFFSETS, NO_NULLS = (plain(np.empty(0, dtype)) for dtype in (UINT64, UINT8, INT64, BOOL))
BLOCK = unsigned(128)  # strings that are looked up together
STREAMED_BYTES = unsigned(4096)  # how far past a string is prefetched, since the next ones mostly lie there
PENDING = np.dtype([(name, UINT64, int(BLOCK)) for name in ("hashes", "queries", "slots")])


class LabelsView(NamedTuple):
    """The kernels' view of labels. Integers have no offsets."""

    words: HostArray
    symbols: HostArray
    offsets: HostArray


class StringsView(NamedTuple):
    """The kernels' view of strings to look up. Without offsets, the symbols are Arrow's views."""

    symbols: HostArray
    offsets: HostArray
    buffers: HostArray  # uint64: how far past `symbols` each buffer of long strings starts, modulo 2^64
    nulls: HostArray  # the view of a null may point anywhere


def insert(
    labels: HostArray | Keys[HostArray], slots: int, seed: int, most_probes: int | None
) -> HashTable[HostArray] | None:
    flat, table, too_full = _with_words(labels, seed), np.full(slots, VACANT, UINT64), np.zeros(1, BOOL)
    run_ranges(_insert, flat.words.size, GRAIN, flat, unsigned(seed), most_probes or slots, table, too_full)
    return None if too_full[0] else HashTable(labels, plain(table), seed)


def look_up(
    table: HashTable[HostArray], queries: HostArray | Keys[HostArray] | Chunks, first: int, known: HostArray | None
) -> HostArray:
    count = queries.size if isinstance(queries, np.ndarray) else queries.count
    dtype = code_dtype(first + table.labels.count) if isinstance(queries, Chunks) else INT64
    numbers = np.empty(count, dtype) if known is None else known.astype(dtype)
    stored, answers = (table.slots, unsigned(table.seed), _flatten(table.labels)), (first, known is None)

    def in_chunks(start: int, stop: int, chunks: Chunks) -> None:
        for piece, low, high, place in pieces_within(chunks.pieces, slice(start, stop)):
            strings = _view_of(piece, low, high, NO_NULLS if chunks.nulls is None else chunks.nulls[place])
            _look_up_strings(0, high - low, *stored, strings, *answers, numbers[place])

    if isinstance(queries, Chunks):
        run_ranges(in_chunks, count, GRAIN, queries)
    elif isinstance(queries, Keys):
        strings = StringsView(*_flatten(queries)[1:], NO_WORDS, NO_NULLS)
        run_ranges(_look_up_strings, count, GRAIN, *stored, strings, *answers, numbers)
    elif known is None and (direct := _direct_table(table.labels, queries, first)) is not None:
        run_ranges(_look_up_directly, count, 8 * GRAIN, *direct, _flatten(queries).words, numbers)
    else:
        run_ranges(_look_up_numbers, count, GRAIN, *stored, _flatten(queries).words, *answers, numbers)
    return numbers


def take_strings(strings: Keys[HostArray], rows: HostArray) -> Keys[HostArray]:
    _, symbols, bounds = _flatten(strings)
    starts = primitives.take(bounds, rows)
    offsets = plain(primitives.offsets(primitives.subtract(primitives.take(bounds[1:], rows), starts)))
    taken = np.empty(offsets[-1], UINT8)
    run_ranges(_copy_strings, rows.size, GRAIN, symbols, plain(starts), offsets, taken)
    return Keys(plain(taken), offsets, 0, rows.size, None)


def flag_firsts(table: HashTable[HostArray], count: int) -> HostArray:
    flags = np.zeros(count, BOOL)
    flags[table.slots[table.slots != EMPTY] & LOW_HALF] = True
    return flags


def sort_strings(strings: Keys[HostArray]) -> HostArray:
    assert strings.offsets is not None
    return np.asarray(columns.sorted_positions(to_arrow_strings("bytes", strings.symbols, strings.offsets, None)))


def _view_of(piece: Piece, first: int, last: int, nulls: HostArray) -> StringsView:
    symbols, offsets = piece.rows(first, last)
    buffers = np.array(piece.addresses, UINT64) - unsigned(symbols.ctypes.data)
    return StringsView(symbols, offsets, plain(buffers), nulls)


def _direct_table(labels: HostArray, queries: HostArray, first: int) -> tuple[int, HostArray] | None:
    """Return the least label, and the answer for each number from it on, then -1; None if queries are too few."""
    if queries.size < max(QUERIES_PER_ENTRY * labels.size, GRAIN) or not labels.size:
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
def _short_word(symbols: HostArray, index: int, length: int) -> int:
    """Return fewer than eight bytes, as a little-endian integer."""
    if index + WORD_BYTES <= unsigned(symbols.size):
        return word_at(symbols, index) & ((ONE << length * WORD_BYTES) - ONE)
    word = ZERO
    for byte in range(length):
        word |= unsigned(symbols[index + byte]) << byte * WORD_BYTES
    return word


@inline
def _fold(first: int, second: int) -> int:
    return first * second ^ multiply_high(first, second)


@inline
def _word_of(symbols: HostArray, index: int, length: int, seed: int) -> int:
    """A digest takes in sixteen bytes a step. The last step goes back, so as to end with the string."""
    if length < WORD_BYTES:
        return _short_word(symbols, index, length) << WORD_BYTES | length
    digest, done = (length ^ seed) * FIRST_MIX, ZERO
    while done + VIEW < length:
        digest = _fold(word_at(symbols, index + done) ^ seed, word_at(symbols, index + done + WORD_BYTES) ^ digest)
        done += VIEW
    last_two = word_at(symbols, index + max(length, VIEW) - VIEW), word_at(symbols, index + length - WORD_BYTES)
    return _fold(last_two[0] ^ seed, last_two[1] ^ digest) | LONG


@inline
def _is_label(symbols: HostArray, index: int, length: int, others: HostArray, offsets: HostArray, label: int) -> bool:
    """Whether these bytes are those of one of the other strings."""
    other = unsigned(offsets[label])
    if unsigned(offsets[label + ONE]) - other != length:
        return False
    if length < WORD_BYTES:
        return _short_word(symbols, index, length) == _short_word(others, other, length)
    last, done = length - WORD_BYTES, ZERO
    while done < last and word_at(symbols, index + done) == word_at(others, other + done):
        done += WORD_BYTES
    return done >= last and word_at(symbols, index + last) == word_at(others, other + last)


@inline
def _span(offsets: HostArray, row: int) -> tuple[int, int]:
    return unsigned(offsets[row]), unsigned(offsets[row + ONE] - offsets[row])


@inline
def _span_of_query(strings: StringsView, row: int) -> tuple[int, int]:
    """Return where a string starts, counted from `symbols`, and its length."""
    if strings.offsets.size:
        return _span(strings.offsets, row)
    prefetch(strings.symbols, row * VIEW + STREAMED_BYTES)
    length = ZERO if strings.nulls.size and strings.nulls[row] else word_at(strings.symbols, row * VIEW) & LOW_HALF
    if length <= INLINE:
        return row * VIEW + LENGTH_BYTES, length
    place = word_at(strings.symbols, row * VIEW + WORD_BYTES)
    return strings.buffers[place & LOW_HALF] + (place >> HALF), length


@borrowing_kernel
def _digest_strings(start: int, stop: int, symbols: HostArray, offsets: HostArray, seed: int, words: HostArray) -> None:
    for label in range(unsigned(start), unsigned(stop)):
        index, length = _span(offsets, label)
        words[label] = _word_of(symbols, index, length, seed)


@borrowing_kernel
def _copy_strings(
    start: int, stop: int, symbols: HostArray, starts: HostArray, offsets: HostArray, taken: HostArray
) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        source, (target, length) = unsigned(starts[row]), _span(offsets, row)
        for byte in range(length):
            taken[target + byte] = symbols[source + byte]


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
            index, length = _span(offsets, label) if offsets.size else (ZERO, ZERO)
            if (
                held >> HALF == entry >> HALF
                and words[other] == words[label]
                and (not offsets.size or _is_label(symbols, index, length, symbols, offsets, other))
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


@inline
def _next_with_tag(slots: HostArray, slot: int, hashed: int) -> int:
    """Return the first slot from this one on that is vacant, or whose label has the same low half of its hash."""
    while slots[slot] != EMPTY and slots[slot] >> HALF != hashed & LOW_HALF:
        slot = next_slot(slot, unsigned(slots.size))
    return slot


@borrowing_kernel
def _look_up_numbers(
    start: int,
    stop: int,
    slots: HostArray,
    seed: int,
    stored: LabelsView,
    words: HostArray,
    first: int,
    mark_misses: bool,
    numbers: HostArray,
) -> None:
    size, last = unsigned(slots.size), unsigned(stop) - ONE
    for query in range(unsigned(start), unsigned(stop)):
        if size > CACHED_SLOTS:
            prefetch(slots, first_slot(mix(words[min(query + AHEAD, last)] ^ seed), size))
        hashed = mix(words[query] ^ seed)
        slot = _next_with_tag(slots, first_slot(hashed, size), hashed)
        while slots[slot] != EMPTY and stored.words[slots[slot] & LOW_HALF] != words[query]:
            slot = _next_with_tag(slots, next_slot(slot, size), hashed)
        if slots[slot] != EMPTY:
            numbers[query] = first + signed(slots[slot] & LOW_HALF)
        elif mark_misses:
            numbers[query] = -1


@borrowing_kernel
def _look_up_strings(
    start: int,
    stop: int,
    slots: HostArray,
    seed: int,
    stored: LabelsView,
    queries: StringsView,
    first: int,
    mark_misses: bool,
    numbers: HostArray,
) -> None:
    size, pending = unsigned(slots.size), local_scratch(PENDING)
    for block in range(unsigned(start), unsigned(stop), BLOCK):
        count, taken, hits = min(BLOCK, unsigned(stop) - block), ZERO, ZERO
        for query in range(count):
            index, length = _span_of_query(queries, block + query)
            prefetch(queries.symbols, index + STREAMED_BYTES)
            pending.hashes[query] = mix(_word_of(queries.symbols, index, length, seed) ^ seed)
            if size > CACHED_SLOTS:
                prefetch(slots, first_slot(pending.hashes[query], size))
        for query in range(count):  # each step keeps, with no branch, the queries that may still be found
            if mark_misses:
                numbers[block + query] = -1
            pending.queries[taken] = query
            taken += unsigned(slots[first_slot(pending.hashes[query], size)] != EMPTY)
        for place in range(taken):
            query = pending.queries[place]
            slot = _next_with_tag(slots, first_slot(pending.hashes[query], size), pending.hashes[query])
            pending.queries[hits], pending.slots[hits] = query, slot
            hits += unsigned(slots[slot] != EMPTY)
            prefetch(stored.offsets, min(slots[slot] & LOW_HALF, unsigned(stored.offsets.size)))
        for hit in range(hits):
            prefetch(stored.symbols, stored.offsets[slots[pending.slots[hit]] & LOW_HALF])
        for hit in range(hits):
            query, slot = pending.queries[hit], pending.slots[hit]
            index, length = _span_of_query(queries, block + query)
            while slots[slot] != EMPTY:
                label = slots[slot] & LOW_HALF
                if _is_label(queries.symbols, index, length, stored.symbols, stored.offsets, label):
                    numbers[block + query] = first + signed(label)
                    break
                slot = _next_with_tag(slots, next_slot(slot, size), pending.hashes[query])
