"""Saves, loads and verifies a Trie. All of it runs on the host."""

from __future__ import annotations

from dataclasses import astuple, replace

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT32, UINT64, HostArray, plain
from warpwood.core.invariants import expect, expect_array
from warpwood.core.strings.sequences import MAX_SYMBOL, Keys, to_arrow_strings
from warpwood.core.structure import map_arrays
from warpwood.devices import open_backend
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.steps import widened_rows
from warpwood.files.content import Content, lists_as_tensors
from warpwood.system.forks import LazyModule
from warpwood.tries.trie.build import labels_for, spell, with_rebuild_limits
from warpwood.tries.trie.fold import FOLDS, fold_keys, restore_folding
from warpwood.tries.trie.kernels import entry_kernels
from warpwood.tries.trie.layout import KEY_FLAG, MAX_NODES, MAX_ROWS, PADDING, Automaton, KeyIndex, Ranking, TrieLayout
from warpwood.tries.trie.spellings import build_spellings, spellings_by_row
from warpwood.tries.trie.weights import ranking_of

node_lists = LazyModule("warpwood.tries.trie.cpu.nodes")

KINDS = (None, "text", "bytes", "integer sequences")


def trie_content(layout: TrieLayout[HostArray]) -> Content:
    index, ranking, spellings = layout.index, layout.ranking, layout.spellings
    nodes, _ = node_lists.list_nodes(index.automaton, index.bounds.depth)
    tensors = {f"nodes.{name}": part for name, part in nodes._asdict().items()} | {"ranks": index.ranks}
    if layout.kind != "integer sequences":
        tensors["nodes.symbols"] = nodes.symbols.astype(UINT8)
    if ranking.codes is not None:
        tensors["weights"] = open_backend("cpu").primitives.decode(ranking.codes, ranking.dtype)
    if spellings is not None:
        by_row = spellings_by_row(open_backend("cpu"), spellings, index.row_count)
        tensors |= lists_as_tensors("spellings", by_row.symbols, by_row.offsets)
    settings = {
        "kind": layout.kind,
        "fold": layout.folding and layout.folding.name,
        "repeats": "keep" if layout.keeps_repeats else "merge",
        "minimal": not index.is_updated,
        "states_used": layout.state_bound,
    }
    return Content(settings, tensors)


def restore_trie(content: Content) -> TrieLayout[HostArray]:
    kind, fold = content.choice("kind", *KINDS), content.choice("fold", *FOLDS)
    keeps_repeats = content.choice("repeats", "merge", "keep") == "keep"
    index = _restore_index(content, kind, keeps_repeats)
    folding, spellings = None, None
    if fold is not None:
        expect(kind in (None, "text"), "only text is folded")
        symbols, offsets = content.lists("spellings")
        expect(offsets.size == index.row_count + 1, "each row has a spelling")
        to_arrow_strings(kind, symbols, offsets, None).validate(full=True)
        by_row = Keys(symbols, offsets, 0, index.row_count, None)
        folding, spellings = restore_folding(fold, by_row, index), build_spellings(open_backend("cpu"), by_row, index)
    ranking, first_state = _restore_ranking(content, index), content.count("states_used", 2**62)
    return TrieLayout(index, ranking, kind, keeps_repeats, folding, spellings, first_state)


def without_old_edges(index: KeyIndex[HostArray]) -> KeyIndex[HostArray]:
    """Zeroes the edges that only older roots reach. The others keep their indices, so states stay valid."""
    automaton, reached = index.automaton, _reached_edges(index)

    def keep_reached(array: HostArray) -> HostArray:
        kept = np.zeros(automaton.size + PADDING, array.dtype)
        kept[reached] = array[reached]
        return plain(kept)

    return replace(index, automaton=map_arrays(automaton, keep_reached))


def verify_trie(layout: TrieLayout[HostArray]) -> None:
    backend = open_backend("cpu")
    layout = entry_kernels(backend).join_pieces(layout)
    index = layout.index
    _verify_edges(index.automaton, layout.kind)
    again = restore_trie(trie_content(layout) | Content({"minimal": True}))
    expect(np.array_equal(_skips_and_flags(index), _skips_and_flags(again.index)), "skips add up")
    expect(np.array_equal(index.rows, again.index.rows), "each rank has the lowest of its rows")
    expect(index.node_count == again.index.node_count, "the nodes are counted")
    expect(index.has_empty_key == again.index.has_empty_key, "the empty key is noted")
    expect(np.greater_equal(astuple(index.bounds), astuple(again.index.bounds)), "the bounds hold")
    expect(np.array_equal(layout.ranking.winners, again.ranking.winners), "the tournament follows the weights")

    keys = spell(backend, index.automaton, widened_rows(backend, index.ranks))
    if layout.spellings is not None:
        by_row = spellings_by_row(backend, layout.spellings, index.row_count)
        given, is_gone = fold_keys(backend, layout, by_row), index.ranks == NO_ROW
        strings = (to_arrow_strings("bytes", side.symbols, np.asarray(side.offsets), is_gone) for side in (keys, given))
        expect(next(strings).equals(next(strings)), "each spelling folds to its key")


def _verify_edges(automaton: Automaton[HostArray], kind: str | None) -> None:
    """Checks everything that a kernel needs in order to stay within the arrays."""
    labels, links = expect_array(automaton.labels, labels_for(kind)), expect_array(automaton.links, UINT64)
    size = automaton.size
    expect(automaton.root < size <= min(labels.size - PADDING, links.size - 1), "the edges are padded")
    firsts, degrees = links[:size] >> 32, (labels[:size] >> 4 * labels.itemsize) + 1
    expect((firsts == 0) | (firsts + degrees <= size), "edges lead to edges")


def _reached_edges(index: KeyIndex[HostArray]) -> HostArray:
    """Returns the edges that the root reaches, in an order that does not depend on where they are stored."""
    return np.append(node_lists.list_nodes(index.automaton, index.bounds.depth)[1], index.automaton.root)


def _skips_and_flags(index: KeyIndex[HostArray]) -> HostArray:
    automaton, edges = index.automaton, _reached_edges(index)
    links = automaton.links[edges].astype(UINT32)
    return links if automaton.key_rows is None else np.append(links, automaton.key_rows[edges[links >= KEY_FLAG]])


def _restore_index(content: Content, kind: str | None, keeps_repeats: bool) -> KeyIndex[HostArray]:
    has_integers = kind == "integer sequences"
    symbols = content.tensor("nodes.symbols", UINT32 if has_integers else UINT8)
    offsets = content.offsets("nodes.offsets", UINT32, symbols.size)
    children = content.tensor("nodes.children", UINT32, shape=symbols.shape)
    key_counts = content.tensor("nodes.key_counts", UINT32, shape=(offsets.size - 1,))
    expect(key_counts.size and symbols.size < MAX_NODES, "there is a root, and the trie is within its limits")
    expect(symbols.max(initial=0) <= MAX_SYMBOL, "symbols are below 2^31")
    expect(keeps_repeats or key_counts.max() <= 1, "repeated keys are merged")
    listed = node_lists.NodeList(offsets, symbols.astype(UINT32, copy=False), children, key_counts)
    loaded = node_lists.from_nodes(listed, labels_for(kind), kind == "text")
    automaton = loaded.automaton
    expect(kind or not automaton.entry_count, "keys have a kind")

    ranks = content.tensor("ranks", UINT32)
    expect(automaton.entry_count <= ranks.size <= MAX_ROWS, "each entry has a row")
    rows = node_lists.lowest_rows(ranks, automaton.entry_count)
    expect(rows.max(initial=0) != NO_ROW, "each entry has a row")
    expect(not keeps_repeats or np.count_nonzero(ranks != NO_ROW) == rows.size, "each row has an entry of its own")

    if has_integers:
        parents = np.bincount(children, minlength=key_counts.size)[:-1]
        expect((parents == 1) | (offsets[:-2] == offsets[1:-1]), "a trie of integers shares no edges")
    automaton = map_arrays(node_lists.finish_loading(automaton, rows, content.flag("minimal")), plain)
    index = KeyIndex(automaton, plain(rows), ranks, loaded.node_count, loaded.bounds, bool(key_counts[-1]))
    return with_rebuild_limits(index)


def _restore_ranking(content: Content, index: KeyIndex[HostArray]) -> Ranking[HostArray]:
    backend = open_backend("cpu")
    if "weights" not in content.tensors:
        return ranking_of(backend, index.rows, None, INT64)
    weights = content.tensor("weights", INT64, FLOAT64, shape=index.rows.shape)
    return ranking_of(backend, index.rows, backend.primitives.encode(weights), weights.dtype)
