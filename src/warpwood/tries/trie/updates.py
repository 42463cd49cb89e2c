"""Inserts and removes keys by copying only the paths that change.

The batch gets a trie of its own, and each of its nodes is paired with the old node of the same prefix. Every such node
is then written again past the end of the automaton, with the old edges that the batch does not follow still leading
into the old nodes. Queries therefore walk one automaton, and whoever holds the old root sees no change. The arrays by
rank are spliced, in one pass each.

The replaced nodes stay behind, and the new ones are not minimized. When that has added up to the size of the trie, or
half of the entries are gone, the automaton is built again.
"""

from __future__ import annotations

from dataclasses import astuple, replace

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import UINT32, A
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import NO_ROW, Backend
from warpwood.devices.steps import narrowed, offsets_and_total, ranges, widened_rows, without_nulls
from warpwood.tries.trie.build import index_keys, labels_for, rebuild, spell
from warpwood.tries.trie.fold import fold_keys
from warpwood.tries.trie.kernels import merge_kernels, walk_kernels
from warpwood.tries.trie.layout import MAX_NODES, PADDING, Automaton, KeyIndex, Merge, TrieBounds, TrieLayout, WalkMode
from warpwood.tries.trie.spellings import append_spellings, live_spellings
from warpwood.tries.trie.weights import distinct_ranks, ranking_of, update_ranking

# A full array is copied to one with an eighth more room. In a run of updates it instead gets room for this many more
# like the last, if that is more, but no more than half its size or than it can use before a rebuild.
GROWTH = 8
# A key of `derived`: this version owns the spare room past the last edge. The one update that pops it may append.
OWNS_ROOM = "owns_room"


def insert(
    backend: Backend[A], layout: TrieLayout[A], given: Keys[A], kind: str | None, weights: Batch | None
) -> tuple[TrieLayout[A], A]:
    """Returns the trie with these keys at its next rows, and the flat rows of their entries."""
    primitives, layout = backend.primitives, _of_kind(backend, layout, kind)
    old, keys = layout.index, fold_keys(backend, layout, given, may_sync=True)
    known_rows = None if layout.keeps_repeats else walk_kernels(backend).walk(old, keys, WalkMode.ROW, (keys.count,))
    new_keys = keys if known_rows is None else _only_new_keys(backend, keys, known_rows)
    batch = index_keys(backend, new_keys, old.automaton.labels.dtype, layout.keeps_repeats, minimizes=False)

    ranks = backend.empty(old.row_count + keys.count, UINT32)
    if batch.automaton.entry_count:
        index, positions = _merge_batch(backend, layout, batch, 1)
        new_rows = narrowed(backend, primitives.add(widened_rows(backend, batch.rows), old.row_count))
        index = replace(index, rows=backend.put(merge_kernels(backend).splice(old.rows, positions, new_rows)))
        merge_kernels(backend).move_ranks(old.ranks, positions, 1, ranks)
    else:
        index, positions = old, primitives.arange(0)
        backend.copy(old.ranks, ranks)
    new_ranks = primitives.add(positions, primitives.arange(positions.size))
    batch_ranks = primitives.take(new_ranks, widened_rows(backend, batch.ranks), -1)
    if known_rows is not None:  # a key has at most one of the two ranks, and -1 for the other
        batch_ranks = primitives.add(primitives.add(batch_ranks, primitives.take_rows(ranks, known_rows)), 1)
    backend.copy(narrowed(backend, batch_ranks), ranks[old.row_count :])
    index = replace(index, ranks=backend.put(ranks))

    spellings = layout.spellings
    if spellings is not None:
        spellings = append_spellings(backend, spellings, given, old, _entry_ranks(backend, layout, keys))
    ranking = update_ranking(backend, layout.ranking, index, keys, weights, positions)
    after = _finish_update(backend, layout, replace(layout, index=index, ranking=ranking, spellings=spellings))
    return after, primitives.take_rows(index.rows, batch_ranks)


def remove(backend: Backend[A], layout: TrieLayout[A], given: Keys[A]) -> TrieLayout[A]:
    old, kernels = layout.index, merge_kernels(backend)
    going = _entry_ranks(backend, layout, fold_keys(backend, layout, given, may_sync=True))
    if not going.size:
        return layout
    keys = spell(backend, old.automaton, going)
    batch = index_keys(backend, keys, old.automaton.labels.dtype, layout.keeps_repeats, minimizes=False)

    index, _ = _merge_batch(backend, layout, batch, -1)
    ranks, codes = backend.empty(old.row_count, UINT32), layout.ranking.codes
    kernels.move_ranks(old.ranks, going, -1, ranks)
    index = replace(index, rows=backend.put(kernels.splice(old.rows, going, None)), ranks=backend.put(ranks))
    codes = None if codes is None else kernels.splice(codes, going, None)
    ranking = ranking_of(backend, index.rows, codes, layout.ranking.dtype)
    return _finish_update(backend, layout, replace(layout, index=index, ranking=ranking))


def _entry_ranks(backend: Backend[A], layout: TrieLayout[A], keys: Keys[A]) -> A:
    """Returns the ranks of all the entries that have one of these folded keys, in order."""
    kernels = walk_kernels(backend)
    firsts, _ = distinct_ranks(backend, kernels.walk(layout.index, keys, WalkMode.KEY_RANK, (keys.count,)))
    if not (layout.keeps_repeats and firsts.size):
        return firsts
    return ranges(backend, firsts, kernels.measure(layout.index.automaton, firsts, MAX_NODES)[1])[0]


def _of_kind(backend: Backend[A], layout: TrieLayout[A], kind: str | None) -> TrieLayout[A]:
    """Returns the layout with `kind` as its kind, if it has had no key yet."""
    if layout.kind is not None or kind is None:
        return layout
    no_keys = spell(backend, layout.index.automaton, backend.primitives.arange(0))
    automaton = index_keys(backend, no_keys, labels_for(kind), False).automaton
    return replace(layout, index=replace(layout.index, automaton=automaton), kind=kind, derived={})


def _only_new_keys(backend: Backend[A], keys: Keys[A], rows: A) -> Keys[A]:
    """Returns the keys, with a null for each that already has a row."""
    primitives, rows = backend.primitives, without_nulls(backend, rows, keys.nulls, 0)
    is_known = primitives.is_below(primitives.subtract(primitives.full(keys.count, -1, rows.dtype), rows), 0)
    return keys.with_nulls(backend.put(is_known))


def _merge_batch(backend: Backend[A], layout: TrieLayout[A], batch: KeyIndex[A], sign: int) -> tuple[KeyIndex[A], A]:
    """Returns the index with a new automaton but its old rows and ranks, and the old rank of each batch entry."""
    old, kernels = layout.index, merge_kernels(backend)
    pairs, changed, positions = kernels.pair(old.automaton, batch, old.row_count, sign)
    changes, change_count = offsets_and_total(backend, changed)
    merge = Merge(old.automaton, batch.automaton, sign, pairs, changes)
    rooms = kernels.rooms(merge)
    starts, added = offsets_and_total(backend, rooms)
    node_count = old.node_count + sign * change_count
    if node_count > MAX_NODES or old.automaton.size + added + PADDING >= NO_ROW:
        raise ValueError(f"that would make {node_count:,} distinct prefixes; a Trie holds at most {MAX_NODES:,}")

    automaton = _add_edges(backend, old, 1 + added, layout.derived.pop(OWNS_ROOM, False))
    automaton = replace(automaton, entry_count=old.automaton.entry_count + sign * batch.automaton.entry_count)
    kernels.write(merge, starts, automaton)
    if sign < 0:
        bounds, has_empty_key = old.bounds, old.has_empty_key and not batch.has_empty_key
    else:
        widest = int(backend.check_range(rooms, added).largest)
        bounds = TrieBounds(*map(max, astuple(old.bounds), astuple(replace(batch.bounds, fanout=widest))))
        has_empty_key = old.has_empty_key or batch.has_empty_key
    index = replace(old, automaton=automaton, node_count=node_count, bounds=bounds, has_empty_key=has_empty_key)
    return index, positions


def _add_edges(backend: Backend[A], index: KeyIndex[A], added: int, owns_room: bool) -> Automaton[A]:
    """Returns the automaton with `added` more edges, all zeros, the first of which is the new root."""
    old = index.automaton
    size = old.size + added
    spare = max(size // GROWTH, min(GROWTH * added, index.most_edges + added - size, size // 2) * owns_room)

    def extend(array: A) -> A:
        if not owns_room or array.size < size + PADDING:
            full, array = array[: old.size], backend.empty(size + spare + PADDING, array.dtype)
            backend.copy(full, array)
        backend.copy(backend.primitives.full(added + PADDING, 0, array.dtype), array[old.size :])
        return array

    key_rows = None if old.key_rows is None else extend(old.key_rows)
    return Automaton(extend(old.labels), extend(old.links), key_rows, old.size, size, old.entry_count)


def _finish_update(backend: Backend[A], before: TrieLayout[A], after: TrieLayout[A]) -> TrieLayout[A]:
    """Makes `after` the version that follows `before`, and rebuilds it if that is due."""
    index, has_grown = after.index, after.index.automaton is not before.index.automaton
    if index.automaton.size > index.most_edges or index.automaton.entry_count < index.fewest_entries:
        index, spellings = rebuild(backend, index, after.keeps_repeats), live_spellings(backend, after.spellings, index)
        return replace(after, index=index, spellings=spellings, first_state=before.state_bound, derived={})
    owns_room = has_grown or before.derived.pop(OWNS_ROOM, False)
    return replace(after, first_state=before.state_bound, derived={OWNS_ROOM: owns_room})
