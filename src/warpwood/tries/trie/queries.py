"""The queries of a Trie that take more than one walk. All arrays are on the trie's device."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, A, Shape, device_of
from warpwood.core.strings.keys import keys_to_caller
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import offsets_and_total, ranges, without_nulls
from warpwood.tries.trie.build import spell
from warpwood.tries.trie.fold import fold_keys
from warpwood.tries.trie.kernels import ranking_kernels, text_kernels, walk_kernels
from warpwood.tries.trie.layout import TrieLayout, WalkMode
from warpwood.tries.trie.spellings import spellings_at


def first_under(backend: Backend[A], layout: TrieLayout[A], prefixes: Keys[A], limit: int) -> tuple[A, A]:
    """Returns the rows of the first `limit` entries under each prefix, and the offsets of those lists."""
    starts, counts = walk_kernels(backend).spans(layout.index, fold_keys(backend, layout, prefixes))
    ranks, offsets = ranges(backend, starts, backend.primitives.minimum(counts, limit))
    return backend.primitives.take_rows(layout.index.rows, ranks), offsets


def best_under(backend: Backend[A], layout: TrieLayout[A], prefixes: Keys[A], k: int) -> tuple[A, A]:
    """Returns the rows of the `k` heaviest entries under each prefix, and the offsets of those lists."""
    starts, counts = walk_kernels(backend).spans(layout.index, fold_keys(backend, layout, prefixes))
    offsets, total = offsets_and_total(backend, backend.primitives.minimum(counts, k))
    nbytes = INT64.itemsize * total
    with require_memory(f"the {total:,} completions", "ask for a smaller k", device_of(offsets), nbytes):
        return ranking_kernels(backend).best(layout, (starts, counts), offsets, total, False), offsets


def match_lengths(backend: Backend[A], layout: TrieLayout[A], queries: Keys[A], is_text: bool, shape: Shape) -> A:
    kernels = text_kernels(backend)
    folded = layout.folding and kernels.fold(layout.folding, queries, False, False)
    ends: A = walk_kernels(backend).walk(layout.index, folded.keys if folded else queries, WalkMode.END, shape)
    if folded:
        kernels.unfold(folded, None, ends)
    kernels.to_string_offsets(queries, None, [ends], is_text)
    return ends if queries.nulls is None else without_nulls(backend, ends, queries.nulls.reshape(shape), 0)


def keys_of(backend: Backend[A], layout: TrieLayout[A], rows: A) -> Keys[A]:
    """Returns the keys of these rows as they were spelled, with a null for a row that has no key."""
    ranks = backend.primitives.take_rows(layout.index.ranks, rows)
    nulls = backend.put(backend.primitives.is_below(ranks, 0))
    if layout.spellings is None:
        return replace(spell(backend, layout.index.automaton, ranks), nulls=nulls)
    return replace(spellings_at(backend, layout.spellings, without_nulls(backend, rows, nulls)), nulls=nulls)


def first_keys(backend: Backend[A], layout: TrieLayout[A], count: int) -> tuple[list[Any], list[int]]:
    """Returns the first distinct keys as the trie compares them, and their lowest rows, as Python objects."""
    index, ranks = layout.index, backend.primitives.arange(min(count, layout.index.rows.size))
    on_host = Batch(np.empty(ranks.size))
    keys = keys_to_caller(backend, spell(backend, index.automaton, ranks), layout.kind, on_host, None)
    rows: dict[Any, tuple[Any, int]] = {}
    for key, row in zip(keys.tolist(), backend.fetch(index.rows[:count]).tolist(), strict=True):
        rows.setdefault(tuple(key), (key, row))
    return [key for key, _ in rows.values()], [row for _, row in rows.values()]
