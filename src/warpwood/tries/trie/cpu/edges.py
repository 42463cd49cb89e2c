"""The edges of an automaton, as CPU kernels read them. layout.py says what they hold."""

from __future__ import annotations

from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.types import uint64

from warpwood.arrays.memory import UINT32, UINT64, HostArray, flat, plain
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.binary_search import binary_search
from warpwood.devices.cpu.emitter import FLAG, INDEX, Emitter, Value, intrinsic
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.jit import ONE, ZERO, inline, unsigned
from warpwood.devices.cpu.packing import Packed, pack
from warpwood.tries.trie.cpu.pieces import PiecesView
from warpwood.tries.trie.layout import KEY_FLAG, Automaton, KeyIndex

IS_KEY, SKIP = unsigned(KEY_FLAG), unsigned(KEY_FLAG - 1)
LANES = 32  # labels of bytes that are compared at once, which is enough for nearly all nodes
NO_NULLS = flat(np.empty(0, bool))


class AutomatonView(NamedTuple):
    """The kernels' view of an `Automaton`."""

    labels: HostArray
    links: Annotated[HostArray, UINT64]
    root: Annotated[int, UINT64]
    entry_count: Annotated[int, UINT64]

    @classmethod
    def of(cls, automaton: Automaton[HostArray]) -> AutomatonView:
        labels, links = plain(automaton.labels), plain(automaton.links)
        return cls(labels, links, unsigned(automaton.root), unsigned(automaton.entry_count))


class IndexView(NamedTuple):
    """The kernels' view of a `KeyIndex`."""

    edges: AutomatonView
    rows: Annotated[HostArray, UINT32]
    pieces: PiecesView


def pack_automaton(automaton: Automaton[HostArray]) -> Packed:
    return pack(AutomatonView.of(automaton), automaton.labels.dtype)


def pack_index(index: KeyIndex[HostArray]) -> Packed:
    view = IndexView(AutomatonView.of(index.automaton), index.rows, PiecesView.of(index))
    return pack(view, index.automaton.labels.dtype)


def flat_keys(keys: Keys[HostArray]) -> tuple[HostArray, HostArray]:
    """Returns the symbols and the offsets."""
    if (offsets := keys.offsets) is not None:
        return keys.symbols, offsets
    return flat(keys.symbols), flat(np.arange(keys.count + 1) * keys.width)


def flat_nulls(keys: Keys[HostArray]) -> HostArray:
    return NO_NULLS if keys.nulls is None else flat(keys.nulls)


def last_symbol_of(automaton: Automaton[HostArray]) -> int:
    """Returns the greatest symbol of an automaton that has not been updated, or -1 if it has none."""
    labels = automaton.labels[1 : automaton.size]
    return int(labels.astype(f"u{labels.itemsize // 2}").max()) if labels.size else -1


@intrinsic(uint64)
def symbol_bits(emit: Emitter, labels: Value) -> Value:
    """Returns half the width of a label, as a constant."""
    return INDEX(emit.types.labels.dtype.bitwidth // 2)


@intrinsic(uint64, first=uint64, byte=uint64)
def _lane_with_byte(emit: Emitter, labels: Value, first: Value, byte: Value) -> Value:
    """Returns which of the LANES labels from labels[first] on first has this byte as its symbol; LANES if none."""
    vector = emit.load_vector(emit.at(labels.data, first), LANES, ir.IntType(16))
    equal = emit.icmp_unsigned("==", emit.and_(vector, vector.type([0xFF] * LANES)), emit.broadcast(byte, vector))
    return emit.zext(emit.cttz(emit.bitcast(equal, ir.IntType(LANES)), FLAG(0)), INDEX)


@intrinsic(uint64, first=uint64, word=uint64)
def lanes_among(emit: Emitter, labels: Value, first: Value, word: Value) -> Value:
    """Returns a bit for each of LANES labels from labels[first] on, set if its low byte occurs in `word`."""
    low_bytes = emit.trunc(emit.load_vector(emit.at(labels.data, first), LANES), ir.VectorType(ir.IntType(8), LANES))
    word_bytes = emit.bitcast(word, ir.VectorType(ir.IntType(8), 8))
    wanted = (emit.shuffle(word_bytes, word_bytes, [byte] * LANES) for byte in range(8))
    return emit.as_flags(reduce(emit.or_, [emit.icmp_unsigned("==", low_bytes, byte) for byte in wanted]))


@inline
def symbol_at(labels: HostArray, edge: int) -> Any:
    return unsigned(labels[edge]) & (ONE << symbol_bits(labels)) - ONE


@inline
def children_of(labels: HostArray, links: HostArray, edge: int) -> tuple[int, int]:
    """Returns the first edge out of an edge's child, and how many there are."""
    first = links[edge] >> HALF
    return first, ((unsigned(labels[edge]) >> symbol_bits(labels)) + ONE) * unsigned(first != ZERO)


@inline
def label_for(labels: HostArray, symbol: int, degree: int) -> Any:
    return unsigned(symbol) | max(unsigned(degree), ONE) - ONE << symbol_bits(labels)


@inline
def link_for(first: int, degree: int, is_key: bool, skip: int) -> Any:
    return unsigned(first) * unsigned(degree != 0) << HALF | IS_KEY * unsigned(is_key) | unsigned(skip)


@inline
def skip_or(links: HostArray, edge: int, end: int, count: int) -> Any:
    """Returns a node's entries before one of its edges: all `count` of them if that is `end`, past its last edge."""
    return links[edge] & SKIP if edge < end else unsigned(count)


_search_symbols = binary_search(lambda labels, edge, symbol: symbol_at(labels, edge) < symbol)


@inline
def first_edge_from(labels: HostArray, first: int, degree: int, symbol: int) -> Any:
    """Returns the first of a node's edges whose symbol is not below this one, or the edge past its last."""
    return unsigned(_search_symbols(labels, first, first + degree, symbol))


@inline
def find_byte_edge(labels: HostArray, first: int, degree: int, symbol: int) -> Any:
    """Returns the node's edge with this uint64 byte, or if it has none, some edge at or past `first + degree`."""
    edge, passed = first + _lane_with_byte(labels, first, symbol), first + unsigned(LANES)
    while (edge == passed) & (passed < first + degree):
        edge += _lane_with_byte(labels, edge, symbol)
        passed += unsigned(LANES)
    return edge
