"""Converts an automaton to and from its form in a file: a list of nodes, with children before their parents."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT8, UINT32, UINT64, DType, HostArray, plain
from warpwood.core.invariants import expect
from warpwood.devices.cpu.intrinsics import borrowed, prefetch
from warpwood.devices.cpu.jit import ONE, inline, kernel, signed, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.tries.trie.cpu.compact import compact_automaton
from warpwood.tries.trie.cpu.edges import SKIP, AutomatonView, children_of, label_for, link_for, skip_or, symbol_at
from warpwood.tries.trie.layout import INTEGER_LABELS, MAX_NODES, MAX_ROWS, PADDING, Automaton, TrieBounds

FAULTS = (
    "",
    "children come before their parents",
    "the edges of a node rise by symbol",
    "every edge leads to a key",
    "the trie is within its limits",
)
VALID, OUT_OF_ORDER, UNSORTED, DEAD_END, TOO_LARGE = range(len(FAULTS))
# The bytes that UTF-8 allows in each state, and the state that they lead to. State 0 lies between characters.
UTF8 = (
    (0, 0x00, 0x7F, 0), (0, 0xC2, 0xDF, 1), (0, 0xE0, 0xE0, 4), (0, 0xE1, 0xEC, 2), (0, 0xED, 0xED, 5),
    (0, 0xEE, 0xEF, 2), (0, 0xF0, 0xF0, 6), (0, 0xF1, 0xF3, 3), (0, 0xF4, 0xF4, 7),
    (1, 0x80, 0xBF, 0), (2, 0x80, 0xBF, 1), (3, 0x80, 0xBF, 2),
    (4, 0xA0, 0xBF, 1), (5, 0x80, 0x9F, 1), (6, 0x90, 0xBF, 2), (7, 0x80, 0x8F, 2),
)  # fmt: skip
AHEAD = unsigned(32)  # how far a scatter prefetches
# A node whose children are being listed.
VISIT = np.dtype([(field, UINT64) for field in ("first", "next", "end", "count")], align=True)


class NodeList(NamedTuple):
    """Node i has the edges from offsets[i] to offsets[i + 1]. The last node is the root. All are uint32."""

    offsets: HostArray
    symbols: HostArray
    children: HostArray
    key_counts: HostArray  # of the entries that end at each node


class LoadedAutomaton(NamedTuple):
    automaton: Automaton[HostArray]
    node_count: int
    bounds: TrieBounds


def list_nodes(automaton: Automaton[HostArray], depth: int) -> tuple[NodeList, HostArray]:
    """Returns the reachable nodes, in an order that depends only on their edges, and the index of each edge."""
    size = automaton.size
    offsets, key_counts = np.zeros(size + 3, UINT32), np.empty(size + 2, UINT32)
    symbols, children = np.empty(size, UINT32), np.empty(size, UINT32)
    sources, stack = np.empty(size, UINT32), np.empty(depth + 1, VISIT)
    count = _list_nodes(AutomatonView.of(automaton), NodeList(offsets, symbols, children, key_counts), sources, stack)
    expect(count >= 0, "the edges form no circle, and no path longer than the depth")
    edges = offsets[count]
    return NodeList(offsets[: count + 1], symbols[:edges], children[:edges], key_counts[:count]), sources[:edges]


def from_nodes(nodes: NodeList, labels: DType, is_text: bool) -> LoadedAutomaton:
    """Builds an automaton from nodes whose offsets are already checked. Any other fault raises ValueError.

    The edges are stored in the reverse of the nodes' order, so children come after their parents.
    """
    size = nodes.symbols.size + 1
    arrays = np.zeros(size + PADDING, labels), np.zeros(size + 1, UINT64)
    nodes = NodeList(*map(plain, nodes))
    fault, entry_count, node_count, depth = _write_edges(nodes, *arrays)
    expect(fault == VALID, FAULTS[fault])
    expect(not is_text or _spells_text(nodes, _states_before()), "text is UTF-8")
    bounds = TrieBounds(depth, int(np.diff(nodes.offsets).max()), int(nodes.symbols.max()) if size > 1 else -1)
    return LoadedAutomaton(Automaton(*arrays, None, 0, size, entry_count), node_count, bounds)


def finish_loading(automaton: Automaton[HostArray], rows: HostArray, is_minimal: bool) -> Automaton[HostArray]:
    """Adds the rows of the keys to an automaton of integers. Minimizes any other, unless it is minimal already."""
    if automaton.labels.dtype != INTEGER_LABELS:
        return automaton if is_minimal else compact_automaton(automaton)[0]
    first_ranks = np.zeros(automaton.size, UINT32)
    _find_first_ranks(AutomatonView.of(automaton), first_ranks)
    return replace(automaton, key_rows=rows[first_ranks] if rows.size else first_ranks)


def lowest_rows(ranks: HostArray, entry_count: int) -> HostArray:
    """Returns the lowest row that has each rank, or NO_ROW."""
    rows = np.full(entry_count, NO_ROW, UINT32)
    expect(_scatter_backward(plain(ranks), rows), "ranks are below the number of entries")
    return rows


@kernel
def _scatter_backward(ranks: HostArray, rows: HostArray) -> bool:
    row = unsigned(ranks.size)
    while row:
        row -= ONE
        prefetch(rows, ranks[max(row, AHEAD) - AHEAD])
        if ranks[row] < rows.size:
            rows[ranks[row]] = row
        elif ranks[row] != NO_ROW:
            return False
    return True


@inline
def _start_visit(visit: Any, first: int, degree: int, count: int) -> None:
    visit.first, visit.next = first, first
    visit.end, visit.count = first + degree, count


@kernel
def _list_nodes(edges: AutomatonView, nodes: NodeList, sources: HostArray, stack: HostArray) -> int:
    """Lists nodes depth first; node 0 is the leaf with one entry. Returns their number, or -1 if they do not fit."""
    numbers = np.full(sources.size, NO_ROW, np.uint32)  # of each node, at its first edge
    child_numbers = np.empty(sources.size, np.uint32)
    (labels, links, root, entry_count), (offsets, symbols, children, key_counts) = borrowed((edges, nodes))
    listed, top = 0, 0
    if entry_count:
        key_counts[0], listed = 1, 1
    first, degree = children_of(labels, links, root)
    _start_visit(stack[0], first, degree, entry_count)
    while top >= 0:
        visit = stack[top]
        if visit.next < visit.end:
            edge = visit.next
            first, degree = children_of(labels, links, edge)
            count = skip_or(links, edge + ONE, visit.end, visit.count) - (links[edge] & SKIP)
            if (numbers[first] != NO_ROW) if degree else (count == ONE):
                child_numbers[edge] = numbers[first] if degree else 0
                visit.next += ONE
            elif top + 1 == stack.size:
                return -1
            else:
                top += 1
                _start_visit(stack[top], first, degree, count)
            continue
        start = unsigned(offsets[listed])
        if listed == key_counts.size or start + visit.end - visit.first > sources.size:
            return -1
        for edge in range(visit.first, visit.end):
            sources[start + edge - visit.first] = edge
            symbols[start + edge - visit.first] = symbol_at(labels, edge)
            children[start + edge - visit.first] = child_numbers[edge]
        offsets[listed + 1] = start + visit.end - visit.first
        key_counts[listed] = skip_or(links, visit.first, visit.end, visit.count)
        if visit.first < visit.end:
            numbers[visit.first] = listed
        top -= 1
        if top >= 0:
            child_numbers[stack[top].next] = listed
            stack[top].next += ONE
        listed += 1
    return listed


@kernel
def _write_edges(nodes: NodeList, labels: HostArray, links: HostArray) -> tuple[int, int, int, int]:
    """Writes the edges. Returns a fault or VALID, and the root's number of entries, number of prefixes and depth."""
    offsets, symbols, children, key_counts = nodes
    size, root = symbols.size + 1, key_counts.size - 1
    totals, prefixes, depths = np.empty(root + 1, UINT32), np.empty(root + 1, UINT32), np.empty(root + 1, UINT32)
    for node in range(root + 1):
        total, prefix_count, depth = signed(key_counts[node]), 1, 0
        for listed in range(signed(offsets[node]), signed(offsets[node + 1])):
            child, edge = signed(children[listed]), size - signed(offsets[node + 1]) + listed - signed(offsets[node])
            if child >= node:
                return OUT_OF_ORDER, 0, 0, 0
            if listed > offsets[node] and symbols[listed] <= symbols[listed - 1]:
                return UNSORTED, 0, 0, 0
            if not totals[child]:
                return DEAD_END, 0, 0, 0
            degree = signed(offsets[child + 1]) - signed(offsets[child])
            labels[edge] = label_for(labels, symbols[listed], degree)
            links[edge] = link_for(size - signed(offsets[child + 1]), degree, key_counts[child] != 0, total)
            total += totals[child]
            prefix_count += prefixes[child]
            depth = max(depth, depths[child] + 1)
        if total > MAX_ROWS or prefix_count > MAX_NODES:
            return TOO_LARGE, 0, 0, 0
        totals[node], prefixes[node], depths[node] = total, prefix_count, depth
    degree = signed(offsets[root + 1]) - signed(offsets[root])
    labels[0], links[0] = label_for(labels, 0, degree), link_for(1, degree, key_counts[root] != 0, 0)
    return VALID, signed(totals[root]), signed(prefixes[root]), signed(depths[root])


@kernel
def _find_first_ranks(edges: AutomatonView, ranks: HostArray) -> None:
    labels, links, _, _ = borrowed(edges)
    for edge in range(ranks.size):
        first, degree = children_of(labels, links, edge)
        for child in range(first, first + degree):
            ranks[child] = ranks[edge] + (links[child] & SKIP)


def _states_before() -> HostArray:
    """Returns a table: for each byte and bit set of UTF-8 states, the states from which the byte leads into the set."""
    table, sets = np.zeros((256, 256), UINT8), np.arange(256, dtype=UINT8)
    for state, low, high, following in UTF8:
        table[low : high + 1] |= (sets >> following & 1) << state
    return table


@kernel
def _spells_text(nodes: NodeList, states_before: HostArray) -> bool:
    offsets, symbols, children, key_counts = nodes
    states = np.empty(key_counts.size, np.uint8)  # the states from which everything under each node is valid
    for node in range(key_counts.size):
        states[node] = 1 if key_counts[node] else 0xFF
        for edge in range(offsets[node], offsets[node + 1]):
            states[node] &= states_before[symbols[edge], states[children[edge]]]
    return bool(states[-1] & 1)
