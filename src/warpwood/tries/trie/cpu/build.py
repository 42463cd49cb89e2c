"""Builds a trie on the CPU: it sorts the keys, lays out their prefix tree, and minimizes it.

In sorted order, a key adds one edge for each symbol past those that it shares with the key before. So the edges at each
depth can be counted beforehand, and one pass writes them all breadth first: the path of the last key is the last edge
of each depth, and a node's edges come one after another.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT32, INT64, UINT8, UINT32, UINT64, DType, HostArray, plain
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.tries.trie.cpu.edges import IS_KEY, children_of, flat_keys, label_for, last_symbol_of, symbol_at
from warpwood.tries.trie.cpu.minimize import minimize
from warpwood.tries.trie.cpu.sort import sort_keys
from warpwood.tries.trie.layout import INTEGER_LABELS, MAX_NODES, PADDING, Automaton, KeyIndex, TrieBounds

AHEAD = unsigned(16)  # how far a gather prefetches
EDGE, RANK = range(2)  # at each depth of a path: its edge, and the first rank under that


class KeyIndexView(NamedTuple):
    """The kernels' view of a `KeyIndex` while it is written, before it is minimized."""

    labels: HostArray
    links: HostArray
    key_counts: HostArray  # of the entries that end at each edge; empty unless keys may repeat
    key_rows: HostArray  # empty unless the keys are integers
    rows: HostArray  # at first the rows of the sorted keys; in the end it starts with those of the entries
    ranks: HostArray


def index(keys: Keys[HostArray], labels: DType, keeps_repeats: bool, minimizes: bool) -> KeyIndex[HostArray]:
    symbols, offsets = flat_keys(keys)
    # A copy costs little next to a build, and saves compiling for each dtype.
    symbols = plain(symbols if symbols.dtype == UINT8 else symbols.astype(INT32, copy=False))
    offsets = plain(offsets.astype(INT64, copy=False))
    rows, lengths = np.arange(keys.count, dtype=UINT32), np.diff(offsets)
    if keys.nulls is not None:
        rows, lengths = rows[~keys.nulls], lengths[~keys.nulls]
    shared = sort_keys(symbols, offsets, rows)
    size, depth = 1 + int(lengths.sum()) - int(shared.sum()), int(lengths.max(initial=0))
    if size > MAX_NODES:
        raise ValueError(f"keys has about {size:,} distinct prefixes; a Trie holds at most {MAX_NODES:,}")

    has_integers = labels == INTEGER_LABELS
    tree = KeyIndexView(
        np.zeros(size + PADDING, labels),
        np.zeros(size + 1, UINT64),
        key_counts=np.zeros(size * keeps_repeats, UINT32),
        key_rows=np.zeros(size * has_integers, UINT32),
        rows=rows,
        ranks=np.full(offsets.size - 1, NO_ROW, UINT32),
    )
    path = np.zeros((depth + 2, 2), UINT32)
    _find_levels(lengths, shared, path)
    entry_count, fanout = _write_edges(symbols, offsets, shared, path, tree)
    automaton = Automaton(tree.labels, tree.links, tree.key_rows if has_integers else None, 0, size, entry_count)
    if minimizes and not has_integers:
        automaton = minimize(automaton, tree.key_counts, is_tree=True)
    rows = rows if entry_count == rows.size else rows[:entry_count].copy()
    bounds = TrieBounds(depth, fanout, last_symbol_of(automaton))
    return KeyIndex(automaton, plain(rows), plain(tree.ranks), size, bounds, bool(tree.links[0] & IS_KEY))


def add_shortcuts(index: KeyIndex[HostArray]) -> KeyIndex[HostArray]:
    """The CPU needs none, since its binary searches overlap their cache misses."""
    return index


@kernel
def _find_levels(lengths: HostArray, shared: HostArray, path: HostArray) -> None:
    """Starts the path at each depth on the edge before that depth's first."""
    for key in range(lengths.size):  # a key has an edge at each depth past `shared`, up to its length
        path[unsigned(shared[key]) + ONE, EDGE] += ONE
        path[unsigned(lengths[key]) + ONE, EDGE] -= ONE
    width, last = np.uint32(0), ZERO
    for depth in range(1, len(path)):
        width = np.uint32(width + path[depth, EDGE])
        path[depth, EDGE] = last
        last += width


@inline
def _branch_off(labels: HostArray, links: HostArray, edge: int, child: Any) -> Any:
    """Adds an edge at `child` to a node, and returns how many edges the node now has."""
    first, degree = children_of(labels, links, edge)
    labels[edge] = label_for(labels, symbol_at(labels, edge), degree + ONE)
    links[edge] |= pick(first == ZERO, child << HALF, ZERO)
    return degree + ONE


@kernel
def _write_edges(
    symbols: HostArray, offsets: HostArray, shared: HostArray, path: HostArray, tree: KeyIndexView
) -> tuple[int, int]:
    """Writes all the edges. Returns the number of entries, and the most edges of any node."""
    labels, links, key_counts, key_rows, rows, ranks = borrowed(tree)
    count, entry_count, fanout = unsigned(rows.size), ZERO, ZERO
    for key in range(count):
        later, soon = rows[min(key + AHEAD + AHEAD, count - ONE)], min(key + AHEAD, count - ONE)
        prefetch(offsets, later)
        prefetch(ranks, later)
        prefetch(symbols, offsets[rows[soon]] + shared[soon])

        row, common = unsigned(rows[key]), unsigned(shared[key])
        start = unsigned(offsets[row])
        length = unsigned(offsets[row + ONE]) - start
        edge, skip = unsigned(path[common, EDGE]), entry_count - path[common, RANK]
        if common < length:
            fanout = max(fanout, _branch_off(labels, links, edge, path[common + ONE, EDGE] + ONE))
        for depth in range(common + ONE, length + ONE):
            edge = path[depth, EDGE] + ONE
            path[depth, EDGE], path[depth, RANK] = edge, entry_count
            labels[edge] = symbols[start + depth - ONE]
            links[edge] = pick(depth < length, path[depth + ONE, EDGE] + ONE << HALF, ZERO) | skip
            skip = ZERO

        is_new = common < length or not key
        links[edge] |= IS_KEY
        if key_rows.size and is_new:
            key_rows[edge] = row
        if key_counts.size:
            key_counts[edge] += ONE
        ranks[row], rows[entry_count] = path[length, RANK], row
        entry_count += unsigned(is_new or key_counts.size > 0)
    return signed(entry_count), signed(fanout)
