"""Folds case and accents. Each character folds on its own, so one table is enough, and text folds in parallel.

The table comes from Python's Unicode version, and a newer one folds letters that an older one does not know. A trie
keeps its table for life. A file holds none, but shows how each of its characters was folded: see `restore_folding`.
"""

from __future__ import annotations

import unicodedata
from itertools import pairwise

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT64, A, HostArray, plain
from warpwood.core.invariants import expect
from warpwood.core.strings.keys import take_keys
from warpwood.core.strings.sequences import Keys, OneString
from warpwood.devices import open_backend
from warpwood.devices.protocols import NO_ROW, Backend
from warpwood.system.forks import on_first_use
from warpwood.tries.trie.build import spell
from warpwood.tries.trie.kernels import text_kernels
from warpwood.tries.trie.layout import FOLD_PAGE, FOLDED_POINTS, Folded, Folding, KeyIndex, TrieLayout

FOLDS = (None, "case", "accents")
NO_MARKS = dict.fromkeys(range(0x300, 0x370))
PLAIN_LETTERS = str.maketrans("łøđħŧı", "lodhti")


def fold_keys(backend: Backend[A], layout: TrieLayout[A], keys: Keys[A], may_sync: bool = False) -> Keys[A]:
    """Returns keys or queries in the form in which the trie compares them: folded, if the trie folds."""
    return keys if layout.folding is None else fold_text(backend, layout, keys, False, may_sync)[0]


def fold_text(
    backend: Backend[A], layout: TrieLayout[A], keys: Keys[A], marks_inner: bool, may_sync: bool
) -> tuple[Keys[A], Folded[A] | None]:
    """Returns the same, and what `unfold` needs to map positions back; or None if no position has moved."""
    if layout.folding is None:
        return keys, None
    if type(keys) is OneString and keys.is_ascii:
        return OneString("text", keys.content.lower()), None
    folded = text_kernels(backend).fold(layout.folding, keys, marks_inner, may_sync)
    return folded.keys, folded


def folding_on(backend: Backend[A], name: str) -> Folding[A]:
    return Folding(name, *map(backend.put, _table(name)))


def restore_folding(name: str, spellings: Keys[HostArray], index: KeyIndex[HostArray]) -> Folding[HostArray]:
    """Returns this Python's table, except that each character of a saved key folds as it did when it was saved."""
    backend = open_backend("cpu")
    rows = _rows_with_each_character(spellings)
    rows = rows[index.ranks[rows] != NO_ROW]
    if not rows.size:
        return folding_on(backend, name)
    keys = spell(backend, index.automaton, index.ranks[rows].astype(INT64))
    changed: dict[str, str] = {}
    for spelling, key in zip(_as_text(take_keys(backend, spellings, rows)), _as_text(keys), strict=True):
        changed |= _find_changed_folds(spelling, key, name)
    if not changed:
        return folding_on(backend, name)
    pages, distinct = _table(name)
    entries = distinct.reshape(-1, FOLD_PAGE)[pages].reshape(-1)
    entries[list(map(ord, changed))] = [_entry(character, folded) for character, folded in changed.items()]
    return Folding(name, *_in_pages(entries))


def _rows_with_each_character(spellings: Keys[HostArray]) -> HostArray:
    """Returns one row for each distinct character that another Python could fold differently: those outside ASCII."""
    symbols = spellings.symbols
    points = np.frombuffer(symbols[symbols >= 0x80].tobytes().decode().encode("utf-32-le"), "<u4")
    positions = np.full(FOLDED_POINTS + 1, -1)
    positions[np.minimum(points, FOLDED_POINTS)] = np.flatnonzero(symbols >= 0xC0)  # the first byte of each
    return np.unique(np.searchsorted(np.asarray(spellings.offsets), positions[positions >= 0], "right") - 1)


def _as_text(strings: Keys[HostArray]) -> list[str]:
    utf8 = strings.symbols.tobytes()
    return [utf8[start:stop].decode() for start, stop in pairwise(np.asarray(strings.offsets).tolist())]


def _find_changed_folds(spelling: str, key: str, name: str) -> dict[str, str]:
    """Maps each character that this Python folds differently to what `key` has for it, always one character."""
    changed, position = {}, 0
    for character in spelling:
        folded = _fold(character, name)
        if not key.startswith(folded, position):
            expect(0x80 <= ord(character) < FOLDED_POINTS and position < len(key), "each spelling folds to its key")
            folded = changed[character] = key[position]
        position += len(folded)
    expect(position == len(key), "each spelling folds to its key")
    return changed


def _fold(character: str, name: str) -> str:
    folded = character.casefold()
    if name == "accents" and (folded != character or ord(character) < 0x370 or unicodedata.decomposition(character)):
        return "".join(map(_without_accents, folded))
    return folded


def _without_accents(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    bare = parts.translate(NO_MARKS)
    if not bare or (bare != parts and character.isalpha()):
        character = unicodedata.normalize("NFC", bare)
    return character.translate(PLAIN_LETTERS)


@on_first_use
def _table(name: str) -> tuple[HostArray, HostArray]:
    entries = np.zeros(FOLDED_POINTS, UINT64)
    for point, character in enumerate(map(chr, range(FOLDED_POINTS))):
        if (folded := _fold(character, name)) != character:
            entries[point] = _entry(character, folded)
    return _in_pages(entries)


def _entry(character: str, folded: str) -> int:
    utf8 = folded.encode()
    return 0 if folded == character else int.from_bytes(utf8, "little") | len(utf8) + 1 << 56


def _in_pages(entries: HostArray) -> tuple[HostArray, HostArray]:
    distinct, pages = np.unique(entries.reshape(-1, FOLD_PAGE), axis=0, return_inverse=True)
    return plain(pages.reshape(-1).astype(UINT8)), plain(distinct.reshape(-1))
