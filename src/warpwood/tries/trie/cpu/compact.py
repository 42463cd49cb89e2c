"""Rebuilds an automaton on the CPU, at a cost that depends on its edges and not on the symbols of its keys.

It copies what the root reaches, breadth first, with the copy as its own queue (Cheney, 1970). The first time, that
counts the edges into each node. The second time a node waits for the last of those (Kahn, 1962), which puts children
after their parents, as minimizing needs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, kernel, signed, unsigned
from warpwood.tries.trie.cpu.edges import SKIP, AutomatonView, children_of, last_symbol_of
from warpwood.tries.trie.cpu.minimize import minimize
from warpwood.tries.trie.layout import PADDING, Automaton, TrieBounds

AHEAD = unsigned(16)  # how far a gather prefetches
NO_KEY_ROWS = np.empty(0, UINT32)


class Copy(NamedTuple):
    labels: HostArray
    links: HostArray
    key_rows: HostArray  # empty unless the keys are integers
    counts: HostArray  # of the entries under each edge


def compact_automaton(old: Automaton[HostArray]) -> tuple[Automaton[HostArray], TrieBounds]:
    """Returns the automaton and the bounds that a fresh build of the same entries would have."""
    key_rows = plain(NO_KEY_ROWS if old.key_rows is None else old.key_rows)
    labels, links = np.zeros(old.size + PADDING, old.labels.dtype), np.zeros(old.size + 1, UINT64)
    copy = Copy(labels, links, np.empty_like(key_rows), np.empty(old.size, UINT32))
    nodes = np.zeros(old.size, UINT32)  # at a node's first edge: the edges into it, and in the end where it went
    for is_counting in (True, False):
        size, depth = _copy_reached(AutomatonView.of(old), key_rows, is_counting, nodes, copy)
    fanout, has_repeats = _relink(copy, size, nodes)
    labels, links = copy.labels[: size + PADDING], copy.links[: size + 1]
    if old.key_rows is None:
        counts = copy.counts if has_repeats else copy.counts[:0]
        new = minimize(Automaton(labels, links, None, 0, size, old.entry_count), counts, is_tree=False)
    else:
        new = Automaton(labels.copy(), links.copy(), copy.key_rows[:size].copy(), 0, size, old.entry_count)
    return new, TrieBounds(depth, fanout, last_symbol_of(new))


@kernel
def _copy_reached(
    old: AutomatonView, old_key_rows: HostArray, is_counting: bool, nodes: HostArray, copy: Copy
) -> tuple[int, int]:
    """Copies the reachable edges, which still link to the old ones. Returns their number, and the depth."""
    (old_labels, old_links, root, entry_count), (labels, links, key_rows, counts) = borrowed((old, copy))
    labels[0], links[0], counts[0] = old_labels[root], old_links[root], entry_count
    if key_rows.size:
        key_rows[0] = old_key_rows[root]
    edge, size, level_end, depth = ZERO, ONE, ONE, 0
    while edge < size:
        if edge == level_end:
            level_end, depth = size, depth + 1
        later = links[min(edge + AHEAD, size - ONE)] >> HALF
        prefetch(nodes, later)
        prefetch(old_labels, later)
        prefetch(old_links, later)
        first, degree = children_of(labels, links, edge)
        edges_in = signed(nodes[first])
        is_due = edges_in == (0 if is_counting else 1)
        nodes[first] = edges_in + 1 if is_counting else pick(is_due, signed(size), edges_in - 1)
        for child in range(first, first + degree * unsigned(is_due)):
            labels[size], links[size] = old_labels[child], old_links[child]
            up_to = pick(child + ONE < first + degree, old_links[child + ONE] & SKIP, unsigned(counts[edge]))
            counts[size] = up_to - (old_links[child] & SKIP)
            if key_rows.size:
                key_rows[size] = old_key_rows[child]
            size += ONE
        edge += ONE
    return signed(size), depth


@kernel
def _relink(copy: Copy, size: int, nodes: HostArray) -> tuple[int, bool]:
    """Points the links at the copies. Returns the most edges of any node, and whether any leaf has several entries."""
    labels, links, _, counts = borrowed(copy)
    fanout, has_repeats = ZERO, False
    nodes[0] = 0  # a leaf has no first edge
    for edge in range(unsigned(size)):
        first, degree = children_of(labels, links, edge)
        links[edge] = unsigned(nodes[first]) << HALF | links[edge] & LOW_HALF
        fanout = max(fanout, degree)
        has_repeats |= (degree == ZERO) & (counts[edge] > 1)
    return signed(fanout), has_repeats
