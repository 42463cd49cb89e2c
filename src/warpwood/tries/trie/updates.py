"""Inserts and removes keys by copying only the paths that change.

The batch gets a trie of its own, and each of its nodes is paired with the old node of the same prefix. Every such node
is then written again past the end of the automaton, with the old edges that the batch does not follow still leading
into the old nodes. Queries therefore walk one automaton, and whoever holds the old root sees no change. The rows and
weights, which lie by rank, are changed by the entry kernels.

The replaced nodes stay behind, and the new ones are not minimized. When that has added up to the size of the trie, or
half of the entries are gone, the automaton is built again.
"""

from __future__ import annotations

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, A, position
from warpwood.core.rows import put_rows
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.devices.protocols import NO_ROW, Backend
from warpwood.devices.steps import distinct, item_at, narrowed, ranges
from warpwood.tries.trie.arguments import check_built, put_new_keys
from warpwood.tries.trie.build import index_keys, labels_for, rebuild, spell
from warpwood.tries.trie.fold import fold_keys
from warpwood.tries.trie.kernels import entry_kernels, merge_kernels, walk_kernels
from warpwood.tries.trie.layout import (
    MAX_NODES,
    MAX_ROWS,
    PADDING,
    Automaton,
    KeyIndex,
    NewEntries,
    TrieBounds,
    TrieLayout,
    WalkMode,
    updated,
)
from warpwood.tries.trie.room import GROWTH, OWNS_EDGES, OWNS_SPELLINGS, with_room
from warpwood.tries.trie.spellings import append_spellings, live_spellings
from warpwood.tries.trie.weights import weigh_new_keys


def insert(
    backend: Backend[A], layout: TrieLayout[A], read: Sequences, weights: Batch | None
) -> tuple[TrieLayout[A], A]:
    """Returns the trie with these keys at its next rows, and the flat rows of their entries."""
    entries, given = entry_kernels(backend), put_new_keys(backend, read)
    before = _of_kind(backend, layout, read.kind)
    keys = new_keys = fold_keys(backend, before, given, may_sync=True)
    known = None
    if not before.keeps_repeats:
        known = walk_kernels(backend).walk(before.index, keys, WalkMode.KEY_RANK, (keys.count,))
        new_keys = keys.with_nulls(entries.flag_known(known, keys.nulls))
    batch = _index_batch(backend, before, new_keys)
    check_built(backend, read, batch)

    layout, codes = weigh_new_keys(backend, before, batch, keys, known, weights)
    if layout.spellings is not None:
        spellings = append_spellings(backend, layout, given, _entry_ranks(backend, layout, keys))
        layout = updated(layout, spellings=spellings)
    if batch.automaton.entry_count:
        layout, positions = _merge_batch(backend, layout, batch, 1)
    else:
        positions = backend.empty(0, INT64)
    layout, rows = entries.insert(layout, NewEntries(positions, batch.rows, batch.ranks, codes, known))
    return _finish_update(backend, before, layout), rows


def remove(backend: Backend[A], layout: TrieLayout[A], given: Keys[A]) -> TrieLayout[A]:
    going = _entry_ranks(backend, layout, fold_keys(backend, layout, given, may_sync=True))
    return _remove_entries(backend, layout, going, whole_keys=True)


def remove_rows(backend: Backend[A], layout: TrieLayout[A], rows: Batch) -> TrieLayout[A]:
    going = distinct(backend, ranks_of_entries(backend, layout, rows))
    return _remove_entries(backend, layout, going, whole_keys=not layout.keeps_repeats)


def ranks_of_entries(backend: Backend[A], layout: TrieLayout[A], rows: Batch) -> A:
    """Returns the flat rank of each row's entry, and -1 for -1. Raises ValueError for a row that has none."""
    flat_rows = put_rows(backend, rows, layout.index.row_count).reshape(-1)
    ranks: A = entry_kernels(backend).ranks_of(layout.index, flat_rows, -2)
    if (bad := backend.check_range(ranks, MAX_ROWS, -1).first_outside) is not None:
        row = item_at(backend, flat_rows, bad)
        raise ValueError(f"rows{position(bad, rows.shape)} is {row}, whose key was removed or is null")
    return ranks


def _remove_entries(backend: Backend[A], before: TrieLayout[A], going: A, whole_keys: bool) -> TrieLayout[A]:
    """Removes the entries at some distinct, sorted ranks. Unless `whole_keys`, others may have the same keys."""
    if not going.size:
        return before
    keys = spell(backend, before.index.automaton, going)
    batch = _index_batch(backend, before, keys)
    layout = entry_kernels(backend).delete(_merge_batch(backend, before, batch, -1)[0], going)
    index, walk = layout.index, walk_kernels(backend).walk
    if not whole_keys and index.automaton.key_rows is not None:  # a key may have lost its lowest row
        edges, rows = (walk(index, keys, mode, (keys.count,)) for mode in (WalkMode.STATE, WalkMode.ROW))
        backend.primitives.scatter(narrowed(backend, rows), edges, index.automaton.key_rows)
    if batch.has_empty_key:
        rows = walk(index, spell(backend, index.automaton, backend.primitives.full(1, -1, INT64)), WalkMode.ROW, (1,))
        layout = updated(layout, index=updated(index, has_empty_key=item_at(backend, rows, 0) >= 0))
    return _finish_update(backend, before, layout)


def _index_batch(backend: Backend[A], layout: TrieLayout[A], keys: Keys[A]) -> KeyIndex[A]:
    return index_keys(backend, keys, layout.index.automaton.labels.dtype, layout.keeps_repeats, minimizes=False)


def _entry_ranks(backend: Backend[A], layout: TrieLayout[A], keys: Keys[A]) -> A:
    """Returns the ranks of all the entries that have one of these folded keys, in order."""
    kernels = walk_kernels(backend)
    firsts = distinct(backend, kernels.walk(layout.index, keys, WalkMode.KEY_RANK, (keys.count,)))
    if not (layout.keeps_repeats and firsts.size):
        return firsts
    return ranges(backend, firsts, kernels.measure(layout.index.automaton, firsts, MAX_NODES)[1])[0]


def _of_kind(backend: Backend[A], layout: TrieLayout[A], kind: str | None) -> TrieLayout[A]:
    """Returns the layout with `kind` as its kind, if it has had no key yet."""
    if layout.kind is not None or kind is None:
        return layout
    no_keys = spell(backend, layout.index.automaton, backend.primitives.arange(0))
    automaton = index_keys(backend, no_keys, labels_for(kind), False).automaton
    return updated(layout, index=updated(layout.index, automaton=automaton), kind=kind, derived={})


def _merge_batch(backend: Backend[A], layout: TrieLayout[A], batch: KeyIndex[A], sign: int) -> tuple[TrieLayout[A], A]:
    """Returns the trie with a new automaton but its old rows and weights, and the positions of the `Merge`."""
    old, kernels = layout.index, merge_kernels(backend)
    merge, sizes = kernels.plan(old.automaton, batch, old.row_count, sign)
    node_count = old.node_count + sign * sizes.changed_nodes
    if node_count > MAX_NODES or old.automaton.size + sizes.edges + PADDING >= NO_ROW:
        raise ValueError(f"that would make {node_count:,} distinct prefixes; a Trie holds at most {MAX_NODES:,}")

    entry_count = old.automaton.entry_count + sign * batch.automaton.entry_count
    automaton = _add_edges(backend, old, 1 + sizes.edges, entry_count, layout.derived.pop(OWNS_EDGES, False))
    kernels.write(merge, automaton)
    bounds = old.bounds
    if sign > 0:
        depth, last_symbol = max(bounds.depth, batch.bounds.depth), max(bounds.last_symbol, batch.bounds.last_symbol)
        bounds = TrieBounds(depth, max(bounds.fanout, sizes.fanout), last_symbol)
    has_empty_key = old.has_empty_key or batch.has_empty_key
    index = updated(old, automaton=automaton, node_count=node_count, bounds=bounds, has_empty_key=has_empty_key)
    return updated(layout, index=index), merge.positions


def _add_edges(backend: Backend[A], index: KeyIndex[A], added: int, entry_count: int, owns_room: bool) -> Automaton[A]:
    """Returns the automaton with `added` more edges, still to be written, the first of which is the new root.

    In a run of updates, a full array gets room for several more like this one, but for no more than half its size, or
    than it can use before a rebuild.
    """
    old = index.automaton
    size = old.size + added
    spare = max(size // GROWTH, min(GROWTH * added, index.most_edges + added - size, size // 2) * owns_room)

    def extend(array: A) -> A:
        return with_room(backend, array, old.size, size + PADDING, spare, owns_room)

    key_rows = None if old.key_rows is None else extend(old.key_rows)
    labels, links = extend(old.labels), extend(old.links)
    return updated(
        old, labels=labels, links=links, key_rows=key_rows, root=old.size, size=size, entry_count=entry_count
    )


def _finish_update(backend: Backend[A], before: TrieLayout[A], after: TrieLayout[A]) -> TrieLayout[A]:
    """Makes `after` the version that follows `before`, and rebuilds it if that is due."""
    index, has_grown = after.index, after.index.automaton is not before.index.automaton
    if index.automaton.size > index.most_edges or index.automaton.entry_count < index.fewest_entries:
        after = entry_kernels(backend).join_pieces(after)
        index = after.index
        index, spellings = rebuild(backend, index, after.keeps_repeats), live_spellings(backend, after.spellings, index)
        return updated(after, index=index, spellings=spellings, first_state=before.state_bound, derived={})
    derived = {
        OWNS_EDGES: has_grown or before.derived.pop(OWNS_EDGES, False),
        OWNS_SPELLINGS: after.spellings is not before.spellings or before.derived.pop(OWNS_SPELLINGS, False),
    }
    return updated(after, first_state=before.state_bound, derived=derived)
