"""The steps of a Trie's queries, which are the same on every device. The answers are on the trie's."""

# mypy: warn-return-any=False

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, A, Shape, device_of
from warpwood.core.strings.keys import keys_to_caller
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import offsets_and_total, ranges, without_nulls
from warpwood.system.forks import LazyModule
from warpwood.tries.trie.arguments import put_queries
from warpwood.tries.trie.build import spell
from warpwood.tries.trie.fold import fold_keys, fold_text
from warpwood.tries.trie.kernels import entry_kernels, ranking_kernels, text_kernels, walk_kernels
from warpwood.tries.trie.layout import TrieLayout, WalkMode
from warpwood.tries.trie.spellings import spellings_at

few = LazyModule("warpwood.tries.trie.cpu.few")

# Up to this many queries, with room for this many rows or symbols in all, take one kernel call on the CPU.
FEW_QUERIES, FEW_ITEMS = 256, 1 << 14


def walk(backend: Backend[A], layout: TrieLayout[A], read: Sequences, name: str, mode: WalkMode) -> A:
    """Returns one answer for each of a caller's queries. On the CPU, that of a single query is a NumPy scalar."""
    queries = put_queries(backend, read, name)
    if layout.folding is not None:
        queries = fold_keys(backend, layout, queries)
    answers: A = walk_kernels(backend).walk(layout.index, queries, mode, read.shape, layout.first_state)
    return answers


def first_under(backend: Backend[A], layout: TrieLayout[A], prefixes: Keys[A], limit: int) -> tuple[A, A]:
    """Returns the rows of the first `limit` entries under each prefix, and the offsets of those lists."""
    starts, counts = walk_kernels(backend).spans(layout.index, fold_keys(backend, layout, prefixes))
    ranks, offsets = ranges(backend, starts, backend.primitives.minimum(counts, limit))
    return entry_kernels(backend).rows_at(layout.index, ranks), offsets


def best_under(backend: Backend[A], layout: TrieLayout[A], prefixes: Keys[A], k: int) -> tuple[A, A]:
    """Returns the rows of the `k` heaviest entries under each prefix, and the offsets of those lists."""
    prefixes = fold_keys(backend, layout, prefixes)
    if not backend.is_gpu and prefixes.count <= FEW_QUERIES and prefixes.count * k <= FEW_ITEMS:
        return few.best_under(layout, prefixes, k)
    starts, counts = walk_kernels(backend).spans(layout.index, prefixes)
    offsets, total = offsets_and_total(backend, backend.primitives.minimum(counts, k))
    nbytes = INT64.itemsize * total
    with require_memory(f"the {total:,} completions", "ask for a smaller k", device_of(offsets), nbytes):
        return ranking_kernels(backend).best(layout, (starts, counts), offsets, total, False), offsets


def match_lengths(backend: Backend[A], layout: TrieLayout[A], queries: Keys[A], in_characters: bool, shape: Shape) -> A:
    kernels = text_kernels(backend)
    compared, folded = fold_text(backend, layout, queries, marks_inner=False, may_sync=False)
    ends: A = walk_kernels(backend).walk(layout.index, compared, WalkMode.END, (queries.count,))
    if folded:
        kernels.unfold(folded, None, ends)
    kernels.to_string_offsets(queries, None, [ends], in_characters)
    return without_nulls(backend, ends, queries.nulls, 0).reshape(shape)


def keys_of(backend: Backend[A], layout: TrieLayout[A], rows: A) -> Keys[A]:
    """Returns the keys of these rows as they were spelled, with a null for a row that has no key."""
    if not backend.is_gpu and rows.size <= FEW_QUERIES:
        if layout.spellings is None and rows.size * layout.index.bounds.depth <= FEW_ITEMS:
            return few.keys_of(layout, rows)
        if layout.spellings is not None and (spelled := few.spellings_of(layout, rows, FEW_ITEMS)):
            return spelled
    ranks = entry_kernels(backend).ranks_of(layout.index, rows, -1)
    nulls = backend.put(backend.primitives.is_below(ranks, 0))
    if layout.spellings is None:
        return spell(backend, layout.index.automaton, ranks).with_nulls(nulls)
    return spellings_at(backend, layout.spellings, without_nulls(backend, rows, nulls)).with_nulls(nulls)


def first_keys(backend: Backend[A], layout: TrieLayout[A], count: int) -> tuple[list[Any], list[int]]:
    """Returns the first distinct keys as the trie compares them, and their lowest rows, as Python objects."""
    index, ranks = layout.index, backend.primitives.arange(min(count, layout.index.automaton.entry_count))
    on_host = Batch(np.empty(ranks.size))
    keys = keys_to_caller(backend, spell(backend, index.automaton, ranks), layout.kind, on_host, None)
    rows: dict[Any, tuple[Any, int]] = {}
    for key, row in zip(
        keys.tolist(), backend.fetch(entry_kernels(backend).rows_at(index, ranks)).tolist(), strict=True
    ):
        rows.setdefault(tuple(key), (key, row))
    return [key for key, _ in rows.values()], [row for _, row in rows.values()]
