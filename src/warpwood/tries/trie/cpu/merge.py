"""Merges a batch's own trie into an automaton on the CPU. updates.py explains the method."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT32, HostArray, plain
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.primitives import offsets
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu import edges
from warpwood.tries.trie.cpu.edges import SKIP, AutomatonView, children_of, skip_or, symbol_at
from warpwood.tries.trie.layout import PADDING, PAIR, Automaton, KeyIndex, Merge, MergeSizes

GRAIN = 1 << 12
AHEAD = 8  # how many nodes ahead the old edges are prefetched
NO_KEY_ROWS = np.empty(0, UINT32)


class Target(NamedTuple):
    """The arrays that hold the old edges, and take the new."""

    labels: HostArray
    links: HostArray
    key_rows: HostArray  # empty unless the keys are integers


class EdgeRange(NamedTuple):
    """The edges of a node."""

    first: int
    degree: int


def plan(
    old: Automaton[HostArray], batch: KeyIndex[HostArray], first_row: int, sign: int
) -> tuple[Merge[HostArray], MergeSizes]:
    size, views = batch.automaton.size, (AutomatonView.of(old), AutomatonView.of(batch.automaton))
    pairs, changed = np.zeros(size, PAIR), np.zeros(size, UINT8)
    positions, rooms = np.empty(batch.automaton.entry_count, INT64), np.empty(size, INT64)
    _pair(*views, plain(batch.rows), first_row, sign, pairs, changed, positions)
    changes = offsets(changed)
    _size_rooms(*views, sign, pairs, changes, rooms)
    merge = Merge(old, batch.automaton, sign, pairs, changes, offsets(rooms), positions)
    return merge, MergeSizes(changes.item(size), merge.starts.item(size), int(rooms.max()))


def write(merge: Merge[HostArray], target: Automaton[HostArray]) -> None:
    arrays = Target(target.labels, target.links, NO_KEY_ROWS if target.key_rows is None else target.key_rows)
    for array in arrays:
        array[target.root : target.size + PADDING] = 0
    given = AutomatonView.of(merge.batch), merge.sign, merge.pairs, merge.changes, merge.starts
    run_ranges(_write, merge.pairs.size, GRAIN, *given, arrays, target.root)


@inline
def _old_children(labels: HostArray, links: HostArray, pair: Any) -> tuple[int, int]:
    first, degree = ZERO, ZERO
    if pair.old_edge != NO_ROW:
        first, degree = children_of(labels, links, pair.old_edge)
    return first, degree


@inline
def _prefetch_old(labels: HostArray, links: HostArray, pairs: HostArray, node: int) -> None:
    """Prefetches for later nodes: first the old edge into each, and then the old edges out of it."""
    edge = pairs[min(node + 2 * AHEAD, pairs.size - 1)].old_edge
    prefetch(labels, edge)
    prefetch(links, edge)
    edge = unsigned(pairs[min(node + AHEAD, pairs.size - 1)].old_edge)
    first = links[pick(edge == NO_ROW, ZERO, edge)] >> HALF
    prefetch(labels, first)
    prefetch(links, first)


@kernel
def _pair(
    old: AutomatonView,
    batch: AutomatonView,
    rows: HostArray,
    first_row: int,
    sign: int,
    pairs: HostArray,
    changes: HostArray,
    positions: HostArray,
) -> None:
    """Pairs each node of the batch with its old node, in one pass, since parents come before their children."""
    (old_labels, old_links, old_root, old_count), (labels, links, _, entry_count) = borrowed((old, batch))
    ranks, old_ranks = np.zeros(pairs.size, np.uint64), np.zeros(pairs.size, np.uint64)  # the first under each node
    pairs[0].count, pairs[0].old_edge, pairs[0].old_count = entry_count, old_root, old_count
    for node in range(pairs.size):
        _prefetch_old(old_labels, old_links, pairs, node)
        pair = pairs[node]
        first, degree = children_of(labels, links, node)
        old_first, old_degree = _old_children(old_labels, old_links, pair)
        old_end = old_first + old_degree
        pair.old_own = skip_or(old_links, old_first, old_end, pair.old_count)
        pair.key_row = first_row + rows[ranks[node]]
        for entry in range(skip_or(links, first, first + degree, pair.count)):
            positions[ranks[node] + entry] = old_ranks[node] + unsigned(pair.old_own)
        for edge in range(first, first + degree):
            child, symbol = pairs[edge], symbol_at(labels, edge)
            child.parent = node
            child.count = skip_or(links, edge + ONE, first + degree, pair.count) - (links[edge] & SKIP)
            old_edge = edges.first_edge_from(old_labels, old_first, old_degree, symbol)
            child.old_edge, child.old_index = NO_ROW, old_edge - old_first
            child.old_skip = skip_or(old_links, old_edge, old_end, pair.old_count)
            if old_edge < old_end and symbol_at(old_labels, old_edge) == symbol:
                child.old_edge = old_edge
                child.old_count = skip_or(old_links, old_edge + ONE, old_end, pair.old_count) - child.old_skip
            changes[edge] = child.old_edge == NO_ROW if sign > 0 else child.old_count == child.count
            ranks[edge] = ranks[node] + (links[edge] & SKIP)
            old_ranks[edge] = old_ranks[node] + child.old_skip


@kernel
def _size_rooms(
    old: AutomatonView, batch: AutomatonView, sign: int, pairs: HostArray, changes: HostArray, sizes: HostArray
) -> None:
    old, batch = borrowed((old, batch))
    for node in range(pairs.size):
        first, degree = children_of(batch.labels, batch.links, node)
        _, old_degree = _old_children(old.labels, old.links, pairs[node])
        new_degree = signed(old_degree) + sign * (changes[first + degree] - changes[first])
        sizes[node] = max(signed(old_degree), new_degree) if new_degree else 0


@inline
def _write_own_edge(
    batch: AutomatonView, sign: int, pairs: HostArray, node: int, new: EdgeRange, at: int, target: Target
) -> None:
    """Writes the edge into a node of the batch."""
    pair, link = pairs[node], batch.links[node]
    first, degree = children_of(batch.labels, batch.links, node)
    is_key = pair.old_own + sign * signed(skip_or(batch.links, first, first + degree, pair.count)) > 0
    target.labels[at] = edges.label_for(target.labels, symbol_at(batch.labels, node), new.degree)
    target.links[at] = edges.link_for(new.first, new.degree, is_key, pair.old_skip + sign * signed(link & SKIP))
    if target.key_rows.size and is_key:
        target.key_rows[at] = target.key_rows[pair.old_edge] if pair.old_own else pair.key_row


@inline
def _copy_edges(target: Target, start: int, stop: int, shift: int, more_skipped: int) -> None:
    labels, links, key_rows = target
    for edge in range(unsigned(start), unsigned(stop)):
        labels[edge + unsigned(shift)] = labels[edge]
        links[edge + unsigned(shift)] = links[edge] + unsigned(more_skipped)
        if key_rows.size:
            key_rows[edge + unsigned(shift)] = key_rows[edge]


@borrowing_kernel
def _write(
    start: int,
    stop: int,
    batch: AutomatonView,
    sign: int,
    pairs: HostArray,
    changes: HostArray,
    starts: HostArray,
    target: Target,
    root: int,
) -> None:
    """Each node of the batch writes the edge into itself, and the old edges out of it that the batch lacks."""
    for node in range(start, stop):
        _prefetch_old(target.labels, target.links, pairs, node)
        if sign < 0 and changes[node + 1] > changes[node]:
            continue
        pair = pairs[node]
        first, degree = children_of(batch.labels, batch.links, node)
        old_first, old_degree = _old_children(target.labels, target.links, pair)
        new = EdgeRange(root + 1 + starts[node], signed(old_degree) + sign * (changes[first + degree] - changes[first]))
        siblings, _ = children_of(batch.labels, batch.links, pair.parent)
        at = root + 1 + starts[pair.parent] + pair.old_index + sign * (changes[node] - changes[siblings])
        _write_own_edge(batch, sign, pairs, node, new, at if node else root, target)

        # The runs of old edges before each edge of the batch, and after its last.
        copied, end = signed(old_first), first + degree
        for edge in range(first, end + ONE if old_degree else first):
            until = signed(old_first) + (signed(pairs[edge].old_index) if edge < end else signed(old_degree))
            shift = new.first - signed(old_first) + sign * (changes[edge] - changes[first])
            _copy_edges(target, copied, until, shift, sign * signed(skip_or(batch.links, edge, end, pair.count)))
            copied = until + (edge < end and pairs[edge].old_edge != NO_ROW)
