"""Reads and checks the keys, queries and weights that a Trie is given."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, A, position
from warpwood.arrays.numbers import read_count, read_numbers
from warpwood.core.strings.keys import put_keys, used_symbols
from warpwood.core.strings.read import read_keys
from warpwood.core.strings.sequences import MAX_SYMBOL, Keys, Sequences
from warpwood.devices.protocols import Backend
from warpwood.tries.trie.layout import MAX_ROWS, MOST_EDITS, KeyIndex, TrieLayout


def in_order(keys: Any) -> Any:
    """Returns a set as a sorted list, since the order of its strings changes from run to run. Others pass through."""
    if not isinstance(keys, Set):
        return keys
    if isinstance(keys, set | frozenset):
        return sorted(keys, key=lambda key: (key is None, key))
    return list(keys)  # the keys of a dict


def read_new_keys(keys: Any, used_rows: int, folds: bool) -> Sequences:
    rule = f"a Trie holds at most {MAX_ROWS:,} rows" + (f", and this one has used {used_rows:,}" if used_rows else "")
    check_length(keys, "keys", MAX_ROWS - used_rows, rule, axis=0)
    read = read_keys(in_order(keys), "keys")
    check_length(read, "keys", MAX_ROWS - used_rows, rule)  # a stream has no length until it has been read
    _check_foldable(read, "keys", folds)
    return read


def read_queries(layout: TrieLayout[A], queries: Any, name: str) -> Sequences:
    read = read_keys(queries, name)
    if read.kind != layout.kind:
        check_kind(layout, read, name)
    return read


def read_flat_queries(layout: TrieLayout[A], queries: Any, name: str) -> Sequences:
    """Reads the queries of a call that returns a list of rows for each."""
    read = read_queries(layout, queries, name)
    if len(read.shape) > 1:
        one = "prefix" if name == "prefixes" else "query"
        raise ValueError(f"{name} must be one {one} or a flat batch of them, but its shape is {read.shape}")
    read.library.check_answer(INT64, layout.index.row_count)
    return read


def check_kind(layout: TrieLayout[A], read: Sequences, name: str) -> None:
    if read.kind and layout.kind and read.kind != layout.kind:
        raise TypeError(f"{name} holds {read.kind}, but the trie's keys are {layout.kind}")
    _check_foldable(read, name, layout.folding is not None)


def read_weights(weights: Any, keys: Sequences) -> Batch | None:
    if weights is None:
        return None
    batch = _read_weights(weights)
    if batch.values.shape != keys.shape:
        raise ValueError(f"weights has shape {batch.values.shape}, but keys has {keys.shape}")
    return batch


def read_row_weights(weights: Any, rows: Batch) -> Batch:
    """Reads a weight for each row, or one for all."""
    batch = _read_weights(weights)
    if batch.values.shape not in (rows.values.shape, ()):
        raise ValueError(f"weights has shape {batch.values.shape}, but rows has {rows.values.shape}")
    return batch


def read_edits(max_distance: Any) -> int:
    edits = read_count(max_distance, "max_distance")
    if edits > MOST_EDITS:
        raise ValueError(f"max_distance is {edits}, but must be from 0 to {MOST_EDITS}")
    return edits


def read_most(most: Any, name: str) -> int:
    """Reads a limit on the length of each list. None means no limit."""
    return MAX_ROWS if most is None else min(read_count(most, name), MAX_ROWS)


def put_queries(backend: Backend[A], read: Sequences, name: str) -> Keys[A]:
    """Puts queries on the device. GPU queries go unchecked, to avoid synchronizing; a bad symbol matches nothing."""
    if read.on_gpu or (read.kind != "integer sequences" and not backend.is_gpu):
        return read
    return put_checked(backend, read, name)


def put_new_keys(backend: Backend[A], read: Sequences) -> Keys[A]:
    """A GPU's build notes a bad symbol as it goes, which saves a pass and a wait. `check_built` must follow it."""
    return put_keys(backend, read) if backend.is_gpu else put_checked(backend, read, "keys")


def check_built(backend: Backend[A], read: Sequences, index: KeyIndex[A]) -> None:
    if index.bounds.last_symbol > MAX_SYMBOL:
        put_checked(backend, read, "keys")  # it raises, and names the key


def put_checked(backend: Backend[A], read: Sequences, name: str) -> Keys[A]:
    keys = put_keys(backend, read)
    if read.kind != "integer sequences":
        return keys
    symbols, start = used_symbols(backend, keys)
    checked = backend.check_range(symbols, MAX_SYMBOL)
    if checked.first_outside is None:
        return keys
    if keys.offsets is None:
        row = checked.first_outside // keys.width
    else:
        row = int(np.searchsorted(backend.fetch(keys.offsets), start + checked.first_outside, side="right")) - 1
    raise ValueError(f"{name}{position(row, read.shape)} holds {checked.culprit}; symbols run from 0 to 2^31 - 1")


def _read_weights(weights: Any) -> Batch:
    batch = read_numbers(weights, "weights")
    batch.refuse_nulls("weights")
    if batch.values.dtype.kind in "mM":
        raise TypeError(f"weights must hold numbers, not {batch.values.dtype}")
    return batch


def _check_foldable(read: Sequences, name: str, folds: bool) -> None:
    if folds and read.kind not in (None, "text"):
        raise TypeError(f"{name} holds {read.kind}, but a trie with fold= takes only text")
