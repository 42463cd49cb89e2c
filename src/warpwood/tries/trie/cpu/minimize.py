"""Minimizes a trie of bytes on the CPU: equal subtrees are merged into one copy.

Two subtrees are equal if their roots have the same edges, once the children have been merged, and as many entries end
at their last child. So nodes are taken from the leaves up, and looked up by those edges in a hash table of the nodes
that have been kept.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, HostArray
from warpwood.devices.cpu.hash import FIRST_MIX, HALF, LOW_HALF, first_slot, mix, next_slot
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.tries.trie.cpu.edges import children_of
from warpwood.tries.trie.layout import PADDING, Automaton

INTERLEAVED = unsigned(128)  # nodes whose slots are prefetched together
# Most nodes in a trie of words are duplicates, so the table starts small enough to cache. Half full, it grows once.
FIRST_SLOTS, SLOTS_PER_EDGE = 1 << 20, 1.25
DEGREE = unsigned(0xFF)  # the bits of a hash that are the node's number of edges, less one


class EdgeArrays(NamedTuple):
    labels: HostArray
    links: HostArray
    counts: HostArray  # by edge: the entries, if it leads to a leaf; empty if no key repeats; equal for equal subtrees
    kept_at: HostArray  # by a node's first edge: the first edge of its kept copy, once known; empty for a tree


def minimize(whole: Automaton[HostArray], counts: HostArray, is_tree: bool) -> Automaton[HostArray]:
    """Returns the minimal automaton, and overwrites `whole`, in which children must come after their parents."""
    size, most_slots = whole.size, int(SLOTS_PER_EDGE * whole.size) + 1
    given = EdgeArrays(whole.labels, whole.links, counts, np.zeros(0 if is_tree else size, UINT32))
    labels, links = np.empty(size, whole.labels.dtype), np.empty(size, UINT64)
    kept = EdgeArrays(labels, links, np.empty_like(counts), given.kept_at[:0])
    # A slot holds the low half of a hash << 32 | the first kept edge.
    table = np.full(min(most_slots, FIRST_SLOTS) if is_tree else most_slots, 0, UINT64)
    left, start = _keep_distinct(given, size, kept, size, table, size if table.size == most_slots else table.size // 2)
    if left:
        full, table = table, np.full(most_slots, 0, UINT64)
        _rehash(full[full != 0], kept, table)
        _, start = _keep_distinct(given, left, kept, start, table, size)

    start -= 1
    kept.labels[start], kept.links[start] = whole.labels[0], whole.links[0]
    labels, links = np.zeros(size - start + PADDING, whole.labels.dtype), np.zeros(size - start + 1, UINT64)
    _move_to_front(kept, start, labels, links)
    return Automaton(labels, links, None, 0, size - start, whole.entry_count)


@inline
def _hash(nodes: EdgeArrays, first: int, degree: int) -> Any:
    hashed = unsigned(nodes.counts[first + degree - ONE]) if nodes.counts.size else ZERO
    for edge in range(first, first + degree):
        hashed = (hashed ^ hashed >> HALF ^ nodes.links[edge]) * FIRST_MIX + unsigned(nodes.labels[edge])
    return mix(hashed) & ~DEGREE | degree - ONE


@inline
def _are_equal(nodes: EdgeArrays, first: int, kept: EdgeArrays, other: int, degree: int) -> bool:
    is_equal = not nodes.counts.size or nodes.counts[first + degree - ONE] == kept.counts[other + degree - ONE]
    for step in range(degree):
        is_equal &= nodes.labels[first + step] == kept.labels[other + step]
        is_equal &= nodes.links[first + step] == kept.links[other + step]
    return is_equal


@inline
def _next_run(nodes: EdgeArrays, left: int, parents: HostArray) -> tuple[int, int]:
    """Lists the last edges below `left` that lead to new nodes, none of which holds another of those edges.

    Returns their number, and the edges that are left. An edge to a node that has been seen is only relinked.
    """
    size, end = ZERO, left
    while size < INTERLEAVED and left and (nodes.links[left - ONE] >> HALF) - ONE >= end - ONE:  # a leaf's 0 wraps
        left -= ONE
        first = nodes.links[left] >> HALF
        known = unsigned(nodes.kept_at[first]) if nodes.kept_at.size else ZERO
        nodes.links[left] = pick(known == ZERO, first, known) << HALF | nodes.links[left] & LOW_HALF
        parents[size] = left
        size += unsigned((first != ZERO) & (known == ZERO))
    return size, left


@kernel
def _keep_distinct(
    nodes: EdgeArrays, stop: int, kept: EdgeArrays, kept_start: int, table: HostArray, room: int
) -> tuple[int, int]:
    """Goes back from `stop`, keeping new nodes before `kept_start` and pointing the links at the kept ones.

    It pauses once it has kept `room` nodes. Returns the edges that are left, and where the kept ones start.
    """
    nodes, kept = borrowed((nodes, kept))
    parents, hashes = np.empty(INTERLEAVED, UINT64), np.empty(INTERLEAVED, UINT64)
    slots, left, start = unsigned(table.size), unsigned(stop), unsigned(kept_start)
    while left and room > 0:
        size, left = _next_run(nodes, left, parents)
        for member in range(size):
            first, degree = children_of(nodes.labels, nodes.links, parents[member])
            hashes[member] = _hash(nodes, first, degree)
            prefetch(table, first_slot(hashes[member], slots))
        for member in range(size):
            other = table[first_slot(hashes[member], slots)] & LOW_HALF
            prefetch(kept.labels, other)
            prefetch(kept.links, other)
        for member in range(size):
            edge = parents[member]
            first, degree = children_of(nodes.labels, nodes.links, edge)
            slot, tag = first_slot(hashes[member], slots), hashes[member] & LOW_HALF
            while table[slot]:
                if table[slot] >> HALF == tag and _are_equal(nodes, first, kept, table[slot] & LOW_HALF, degree):
                    break
                slot = next_slot(slot, slots)
            else:
                start, room = start - degree, room - 1
                for step in range(degree):
                    kept.labels[start + step] = nodes.labels[first + step]
                    kept.links[start + step] = nodes.links[first + step]
                if nodes.counts.size:
                    kept.counts[start + degree - ONE] = nodes.counts[first + degree - ONE]
                table[slot] = tag << HALF | start
            nodes.links[edge] = table[slot] << HALF | nodes.links[edge] & LOW_HALF
            if nodes.kept_at.size:
                nodes.kept_at[first] = table[slot]
    return signed(left), signed(start)


@kernel
def _rehash(entries: HostArray, kept: EdgeArrays, table: HostArray) -> None:
    kept, slots = borrowed(kept), unsigned(table.size)
    for entry in entries:
        slot = first_slot(_hash(kept, entry & LOW_HALF, (entry >> HALF & DEGREE) + ONE), slots)
        while table[slot]:
            slot = next_slot(slot, slots)
        table[slot] = entry


@kernel
def _move_to_front(kept: EdgeArrays, start: int, labels: HostArray, links: HostArray) -> None:
    shift = unsigned(start)
    for edge in range(unsigned(kept.links.size) - shift):
        link = kept.links[shift + edge]
        labels[edge], links[edge] = kept.labels[shift + edge], link - (shift << HALF) if link > LOW_HALF else link
