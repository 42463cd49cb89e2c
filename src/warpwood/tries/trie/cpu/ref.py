"""A trie's ref.

The state of an integer trie is that of the batch calls. Text shares its edges among prefixes, so there a state is
rank << 32 | edge, with the rank of the first entry under the prefix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from warpwood.arrays.memory import HostArray, flat
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.jit import ZERO, inline, signed, unsigned
from warpwood.devices.cpu.ref import CpuRef, view_of
from warpwood.devices.refs import Ref
from warpwood.tries.trie.cpu import pieces
from warpwood.tries.trie.cpu.edges import (
    IS_KEY,
    SKIP,
    AutomatonView,
    children_of,
    find_byte_edge,
    first_edge_from,
    symbol_at,
    symbol_bits,
)
from warpwood.tries.trie.layout import TrieLayout


class TrieRefView(NamedTuple):
    edges: AutomatonView
    rows: HostArray  # by rank for text, and by edge for integers
    pieces: pieces.PiecesView
    size: int
    first_state: int  # 0 for text


class TrieRef(CpuRef):
    pass


def ref(layout: TrieLayout[HostArray]) -> Ref:
    index, automaton = layout.index, layout.index.automaton
    rows, first_state = (index.rows, 0) if automaton.key_rows is None else (automaton.key_rows, layout.first_state)
    parts = pieces.PiecesView(*map(flat, pieces.PiecesView.of(index)))
    view = TrieRefView(AutomatonView.of(automaton), flat(rows), parts, unsigned(automaton.size), unsigned(first_state))
    return TrieRef(view, automaton.symbol_dtype)


@inline
def _is_text(view: TrieRefView) -> bool:
    return bool(symbol_bits(view.edges.labels) == 8)


@inline
def _read_state(view: TrieRefView, state: int) -> tuple[bool, Any, Any]:
    """Returns whether it can be a state, its edge, and for text its rank."""
    bits = unsigned(signed(state))
    if not _is_text(view):
        return bits - view.first_state < view.size, bits - view.first_state, ZERO
    return bits & LOW_HALF < view.size and bits >> HALF < view.edges.entry_count, bits & LOW_HALF, bits >> HALF


@TrieRef.method
def root(trie: TrieRef) -> int:
    view = view_of(trie)
    return int(signed(view.first_state + view.edges.root))


@TrieRef.method
def step(trie: TrieRef, state: int, symbol: int) -> int:
    view, wanted = view_of(trie), unsigned(signed(symbol))
    (labels, links, _, entry_count), (is_state, edge, rank) = view.edges, _read_state(view, state)
    if not is_state or wanted >> symbol_bits(labels):
        return -1
    first, degree = children_of(labels, links, edge)
    if _is_text(view):
        edge = find_byte_edge(labels, first, degree, wanted)
    else:
        edge = first_edge_from(labels, first, degree, wanted)
    if edge >= first + degree or symbol_at(labels, edge) != wanted:
        return -1
    if not _is_text(view):
        return int(signed(view.first_state + edge))
    rank += links[edge] & SKIP
    return int(signed(rank << HALF | edge)) if rank < entry_count else -1


@TrieRef.method
def row_at(trie: TrieRef, state: int) -> int:
    view = view_of(trie)
    is_state, edge, rank = _read_state(view, state)
    if not is_state or not view.edges.links[edge] & IS_KEY:
        return -1
    return int(signed(pieces.row_at(view.rows, view.pieces, rank) if _is_text(view) else view.rows[edge]))
