"""Builds the index of keys that are on a device, and reconstructs ("spells") keys from their ranks."""

from __future__ import annotations

from dataclasses import replace

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import A, DType, device_of
from warpwood.core.strings.sequences import Keys
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import narrowed, offsets_and_total, widened_rows
from warpwood.system.forks import LazyModule
from warpwood.tries.trie.kernels import build_kernels, walk_kernels
from warpwood.tries.trie.layout import (
    BYTE_LABELS,
    INTEGER_LABELS,
    MAX_NODES,
    Automaton,
    KeyIndex,
    TrieBounds,
    TrieLayout,
)

compact = LazyModule("warpwood.tries.trie.cpu.compact")

# Updates may add this many edges to any trie before it is rebuilt, and more in proportion to the cost of a rebuild.
SPARE_EDGES = 1024
SYMBOLS_PER_SPARE_EDGE = 32


def labels_for(kind: str | None) -> DType:
    return INTEGER_LABELS if kind == "integer sequences" else BYTE_LABELS


def index_keys(
    backend: Backend[A], keys: Keys[A], labels: DType, keeps_repeats: bool, minimizes: bool = True
) -> KeyIndex[A]:
    index: KeyIndex[A] = build_kernels(backend).index(keys, labels, keeps_repeats, minimizes)
    return with_rebuild_limits(_with_own_ranks(backend, index) if keeps_repeats else index, keys.symbols.size)


def with_rebuild_limits(index: KeyIndex[A], symbol_count: int = 0) -> KeyIndex[A]:
    """Sets how much updates may change a new index before it is rebuilt, so that the rebuild's cost is amortized."""
    size, entry_count = index.automaton.size, index.automaton.entry_count
    spare = SPARE_EDGES + 2 * size + entry_count + symbol_count // SYMBOLS_PER_SPARE_EDGE
    return replace(index, most_edges=size + spare, fewest_entries=entry_count // 2)


def rebuild(backend: Backend[A], index: KeyIndex[A], keeps_repeats: bool) -> KeyIndex[A]:
    """Returns the same entries at the same ranks, minimized, and without the edges that only older roots reach."""
    if not backend.is_gpu:
        automaton, bounds = compact.compact_automaton(index.automaton)
        return with_rebuild_limits(replace(index, automaton=automaton, bounds=bounds))
    keys = spell_all(backend, index.automaton)  # on a GPU, a build from all keys beats a traversal of the edges
    fresh = build_kernels(backend).index(keys, index.automaton.labels.dtype, keeps_repeats, True)
    automaton = fresh.automaton
    if automaton.key_rows is not None:  # the rows of `keys` are ranks
        key_rows = backend.primitives.take_rows(index.rows, widened_rows(backend, automaton.key_rows))
        automaton = replace(automaton, key_rows=narrowed(backend, key_rows))
    return with_rebuild_limits(replace(index, automaton=automaton, bounds=fresh.bounds), keys.symbols.size)


def exact_bounds(layout: TrieLayout[A]) -> TrieBounds:
    """Returns exact bounds. After a removal that costs one rebuild, so ask only if the loose ones fail a check."""
    if layout.index.is_updated and "bounds" not in layout.derived:
        with open_backend(device_of(layout.index.rows)) as backend:  # the caller's may only be recording
            layout.derived["bounds"] = rebuild(backend, layout.index, layout.keeps_repeats).bounds
    bounds: TrieBounds = layout.derived.get("bounds", layout.index.bounds)
    return bounds


def spell(backend: Backend[A], automaton: Automaton[A], ranks: A, most: int = MAX_NODES) -> Keys[A]:
    """Returns the first `most` symbols of the key at each int64 rank. A rank of -1 becomes the empty key."""
    lengths, _ = walk_kernels(backend).measure(automaton, ranks, most)
    offsets, total = offsets_and_total(backend, lengths)
    dtype = automaton.symbol_dtype
    with require_memory("the keys", "ask for fewer at a time", device_of(automaton.links), total * dtype.itemsize):
        symbols = backend.empty(total, dtype)
    walk_kernels(backend).spell(automaton, ranks, offsets, symbols)
    return Keys(backend.put(symbols), backend.put(offsets), 0, ranks.size, None)


def spell_all(backend: Backend[A], automaton: Automaton[A], most: int = MAX_NODES) -> Keys[A]:
    return spell(backend, automaton, backend.primitives.arange(automaton.entry_count), most)


def _with_own_ranks(backend: Backend[A], index: KeyIndex[A]) -> KeyIndex[A]:
    """Gives each row of a repeated key a rank of its own. The build gave them all the key's first rank."""
    primitives, count = backend.primitives, index.automaton.entry_count
    rows = primitives.argsort(index.ranks)[:count]
    ranks = primitives.full(index.row_count, -1, rows.dtype)
    primitives.scatter(primitives.arange(count), rows, ranks)
    return replace(index, rows=narrowed(backend, rows), ranks=narrowed(backend, ranks))
