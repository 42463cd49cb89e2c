"""Finds a trie's keys in text."""

from __future__ import annotations

import unicodedata
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import numpy as np

from warpwood.arrays.hints import ArrayT
from warpwood.arrays.limits import available_memory, require_memory
from warpwood.arrays.memory import INT64, UINT32, A, HostArray, device_of, plain
from warpwood.core.strings.keys import put_keys
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.devices import move
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import ranges
from warpwood.system.forks import blocks_forks, on_first_use
from warpwood.tries.trie.arguments import read_queries
from warpwood.tries.trie.build import exact_bounds, spell_all
from warpwood.tries.trie.fold import fold_text
from warpwood.tries.trie.kernels import entry_kernels, scan_kernels, text_kernels, walk_kernels
from warpwood.tries.trie.layout import GRAM, MAX_NODES, Folded, KeyIndex, ScanOptions, TrieLayout

LONGEST_KEY = 4096  # bytes; a scan costs up to this many steps for each byte of text
MATCH_BYTES = 64  # four int64, in parts and then joined
# Matches are estimated from this many pieces of this many bytes. The densest few are left out, so as to err low.
PIECES, PIECE_BYTES, DENSEST = 64, 256, 4
# A filter of the keys' first bytes pays off for text of at least this many bytes, plus this many for each key.
FILTER_BYTES, FILTER_BYTES_PER_KEY = 1 << 14, 32


class Matches(NamedTuple, Generic[ArrayT]):
    """The answer of `Trie.scan`: four int64 arrays with an item for each match, by text, start, end and row.

    Attributes
    ----------
    text : array of int64
        The position of the match's text among the texts.
    start, end : array of int64
        The match is ``texts[text][start:end]``.
    row : array of int64
        The row of the key that matched.

    Examples
    --------
    >>> import warpwood as ww
    >>> matches = ww.Trie(["art"]).scan(["a cart"])
    >>> matches.start, matches.end
    (array([3]), array([6]))
    """

    text: ArrayT
    start: ArrayT
    end: ArrayT
    row: ArrayT


def find_matches(
    backend: Backend[A], layout: TrieLayout[A], read: Sequences, overlapping: bool, whole_words: bool
) -> Matches[A]:
    given, (text, start, end, row) = find_spans(backend, layout, read, overlapping, whole_words)
    if read.shape or read.has_wide_characters:  # or else positions already count from the start of the one text
        text_kernels(backend).to_string_offsets(given, text, [start, end], read.has_wide_characters)
    if layout.keeps_repeats:
        row, offsets = _all_entries(backend, layout.index, row)
        sources = backend.primitives.expand(offsets, row.size, None)
        text, start, end = (backend.primitives.take(column, sources) for column in (text, start, end))
    return Matches(text, start, end, row)


def find_spans(
    backend: Backend[A], layout: TrieLayout[A], read: Sequences, overlapping: bool, whole_words: bool
) -> tuple[Keys[A], tuple[A, A, A, A]]:
    """Returns the texts on the device, and their matches as the scan kernel has them, but among the bytes as given."""
    given = put_keys(backend, read)
    texts, folded, options, enough_memory = _prepare(backend, layout, given, overlapping, whole_words)
    with enough_memory:
        text, start, end, _ = found = scan_kernels(backend).scan(layout.index, texts, options)
    if folded is not None:
        text_kernels(backend).unfold(folded, text, start)
        text_kernels(backend).unfold(folded, text, end)
    return given, found


def list_matches(backend: Backend[A], layout: TrieLayout[A], read: Sequences, whole_words: bool) -> tuple[A, A]:
    """Returns the rows of each text's leftmost-longest matches, and the offsets of those lists."""
    rows, offsets = _list_rows(backend, layout, read, whole_words, only_first=False)
    if layout.keeps_repeats:
        rows, by_match = _all_entries(backend, layout.index, rows)
        offsets = backend.primitives.take(by_match, offsets)
    return rows, offsets


def flag_matches(backend: Backend[A], layout: TrieLayout[A], read: Sequences, whole_words: bool) -> A:
    """Returns whether each text has a match."""
    _, offsets = _list_rows(backend, layout, read, whole_words, only_first=True)
    return backend.primitives.is_below(backend.primitives.subtract(offsets[: read.count], offsets[1:]), 0)


def _list_rows(
    backend: Backend[A], layout: TrieLayout[A], read: Sequences, whole_words: bool, only_first: bool
) -> tuple[A, A]:
    texts, _, options, enough_memory = _prepare(backend, layout, put_keys(backend, read), False, whole_words)
    with enough_memory:
        return scan_kernels(backend).list_rows(layout.index, texts, options, only_first)


def _prepare(
    backend: Backend[A], layout: TrieLayout[A], given: Keys[A], overlapping: bool, whole_words: bool
) -> tuple[Keys[A], Folded[A] | None, ScanOptions[A], AbstractContextManager[object]]:
    """Returns the texts as `fold_text` does, the kernel's options, and a guard that refuses too many matches."""
    index, device = layout.index, device_of(layout.index.rows)
    depth = index.bounds.depth
    if depth > LONGEST_KEY and (exact := exact_bounds(layout).depth) > LONGEST_KEY:
        raise ValueError(f"the trie holds a key of {exact:,} bytes; scan takes keys of up to {LONGEST_KEY:,}")
    texts, folded = fold_text(backend, layout, given, marks_inner=True, may_sync=True)
    size = texts.symbol_count
    is_long = size >= FILTER_BYTES + FILTER_BYTES_PER_KEY * index.automaton.entry_count
    word_bits = _word_bits_on(device) if whole_words else None
    starts = spell_all(backend, index.automaton, GRAM) if is_long else None
    options = ScanOptions(overlapping, word_bits, None if folded is None else folded.inner, starts)
    # Matches are estimated only if the most that there could be would not fit.
    most = MATCH_BYTES * size * (min(depth, index.automaton.entry_count) if overlapping else 1)
    expected = 0 if most <= available_memory(device, most) else _estimate_matches(backend, index, texts, options)
    guard = require_memory("the matches in texts", "scan less text at a time", device, MATCH_BYTES * expected)
    return texts, folded, options, guard


def read_texts(layout: TrieLayout[A], texts: Any, call: str) -> Sequences:
    read = read_queries(layout, texts, "texts")
    if "integer sequences" in (layout.kind, read.kind):
        raise TypeError(f"{call} takes text or bytes, not integer sequences")
    if len(read.shape) > 1:
        raise ValueError(f"texts must be one text or a flat batch of them, but its shape is {read.shape}")
    if layout.index.has_empty_key:
        raise ValueError("the trie holds the empty key, which would match everywhere; remove it before scanning")
    read.library.check_answer(INT64)
    return read


def _all_entries(backend: Backend[A], index: KeyIndex[A], first_rows: A) -> tuple[A, A]:
    """Returns the rows of all the entries of each match's key, and their offsets by match."""
    first_ranks = entry_kernels(backend).ranks_of(index, first_rows, -1)
    _, repeats = walk_kernels(backend).measure(index.automaton, first_ranks, MAX_NODES)
    ranks, offsets = ranges(backend, first_ranks, repeats)
    with require_memory("the matches", "scan less text at a time", device_of(ranks), MATCH_BYTES * ranks.size):
        return entry_kernels(backend).rows_at(index, ranks), offsets


@blocks_forks
def _estimate_matches(backend: Backend[Any], index: KeyIndex[Any], texts: Keys[Any], options: ScanOptions[Any]) -> int:
    """Estimates the number of matches from random pieces of the texts, which must be on the host."""
    assert texts.offsets is not None
    starts = np.random.default_rng(0).integers(texts.symbols.size, size=PIECES)
    owners = np.searchsorted(texts.offsets, starts.astype(texts.offsets.dtype), side="right") - 1
    lengths = np.minimum(texts.offsets[owners + 1] - starts, PIECE_BYTES)
    positions, offsets = ranges(backend, starts, lengths)
    nulls = None if texts.nulls is None else plain(texts.nulls[owners])
    pieces = Keys(plain(texts.symbols[positions]), plain(offsets), 0, PIECES, nulls)
    piece, start, _, _ = scan_kernels(backend).scan(index, pieces, replace(options, inner=None, starts=None))
    is_sure = start > offsets[piece]  # a piece may start within a word
    densities = np.bincount(piece[is_sure], minlength=PIECES) / lengths
    return int(np.sort(densities)[:-DENSEST].sum() / PIECES * texts.symbols.size)


def is_word_character(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or character.isdigit() or character == "_"


@on_first_use
def _word_bits_on(device: str) -> Any:
    return move(_word_bits(), device)


@on_first_use
def _word_bits() -> HostArray:
    in_words = np.zeros(0x110000, bool)
    for start, stop in ((0, 0x40000), (0xE0000, 0xF0000)):  # the other planes are empty or for private use
        characters = map(chr, range(start, stop))
        in_words[start:stop] = list(map(is_word_character, characters))
    return plain(np.packbits(in_words, bitorder="little").view(UINT32))
