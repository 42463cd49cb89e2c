"""Walks down an automaton on the CPU: by the symbols of a query, or by a rank."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray, Shape, plain
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import local_record, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, kernel, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.batch_walk import FALLEN, NO_KEY, WALK, go_down
from warpwood.tries.trie.cpu.binary_search import INTERLEAVED, SEARCHES, find_edges, start_search
from warpwood.tries.trie.cpu.edges import IS_KEY, SKIP, AutomatonView, children_of, flat, symbol_at
from warpwood.tries.trie.cpu.select import SelectOutput, descend
from warpwood.tries.trie.layout import Automaton, KeyIndex, TrieLayout, WalkMode

GRAIN = 1 << 11
STATE, ROW, LONGEST_ROW, COUNT, KEY_RANK, FIRST_RANK, END = map(int, WalkMode)
# With at least this many queries, `find` builds a table for the first two bytes, whose nodes are the widest.
JUMPING_QUERIES, NO_JUMPS = 1 << 15, np.zeros((0, 0), UINT64)
NO_COUNTS, NO_NULLS = np.empty(0, INT64), plain(np.empty(0, bool))


def walk(
    index: KeyIndex[HostArray], queries: Keys[HostArray], mode: WalkMode, shape: Shape, first_state: int = 0
) -> HostArray:
    return _walk_all(index, queries, mode, first_state, NO_COUNTS).reshape(shape)


def spans(index: KeyIndex[HostArray], prefixes: Keys[HostArray]) -> tuple[HostArray, HostArray]:
    counts = np.empty(prefixes.count, INT64)
    return _walk_all(index, prefixes, WalkMode.FIRST_RANK, 0, counts), counts


def step(layout: TrieLayout[HostArray], states: HostArray, symbols: HostArray | None) -> HostArray:
    automaton, answers = layout.index.automaton, np.empty(states.shape, INT64)
    given = AutomatonView.of(automaton), automaton.size, layout.first_state, plain(states.reshape(-1))
    if symbols is None:
        key_rows = plain(np.empty(0, UINT32) if automaton.key_rows is None else automaton.key_rows)
        run_ranges(_rows_at, states.size, 8 * GRAIN, *given, key_rows, answers.reshape(-1))
    else:
        run_ranges(_step, states.size, 8 * GRAIN, *given, plain(symbols.reshape(-1)), answers.reshape(-1))
    return answers


def measure(automaton: Automaton[HostArray], ranks: HostArray, most: int) -> tuple[HostArray, HostArray]:
    lengths, repeats = np.full(ranks.size, most, INT64), np.empty(ranks.size, INT64)
    output = SelectOutput(plain(NO_COUNTS), np.empty(0, automaton.symbol_dtype), lengths, repeats)
    run_ranges(descend, ranks.size, GRAIN, AutomatonView.of(automaton), plain(ranks), output)
    return lengths, repeats


def spell(automaton: Automaton[HostArray], ranks: HostArray, offsets: HostArray, symbols: HostArray) -> None:
    output = SelectOutput(plain(offsets), symbols, np.diff(offsets), NO_COUNTS)
    run_ranges(descend, ranks.size, GRAIN, AutomatonView.of(automaton), plain(ranks), output)


def _walk_all(
    index: KeyIndex[HostArray], queries: Keys[HostArray], mode: WalkMode, first_state: int, counts: HostArray
) -> HostArray:
    answers = np.empty(queries.count, INT64)
    nulls = NO_NULLS if queries.nulls is None else plain(queries.nulls.reshape(-1))
    query_arrays = *flat(queries), nulls, int(mode), first_state
    edges, jumps = AutomatonView.of(index.automaton), NO_JUMPS
    if queries.count >= JUMPING_QUERIES and mode == ROW and edges.labels.itemsize == 2 * queries.symbols.itemsize == 2:
        jumps = np.zeros((256, 256), UINT64)
        _list_jumps(edges, jumps)
    run_ranges(_walk, queries.count, GRAIN, edges, jumps, plain(index.rows), *query_arrays, answers, counts)
    return answers


@kernel
def _list_jumps(edges: AutomatonView, jumps: HostArray) -> None:
    """Writes, for each two first bytes, the edge that they lead to << 32 | the entries skipped; or 0 for none."""
    labels, links, root, _ = edges
    first, degree = children_of(labels, links, root)
    for upper in range(first, first + degree):
        second, count = children_of(labels, links, upper)
        for edge in range(second, second + count):
            skipped = (links[upper] & SKIP) + (links[edge] & SKIP)
            jumps[symbol_at(labels, upper), symbol_at(labels, edge)] = edge << unsigned(32) | skipped


@kernel
def _walk(
    start: int,
    stop: int,
    edges: AutomatonView,
    jumps: HostArray,
    rows: HostArray,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    mode: int,
    first_state: int,
    answers: HostArray,
    counts: HostArray,
) -> None:
    walks, root = np.empty(INTERLEAVED, WALK), edges.root
    empty_key = ZERO if edges.links[root] & IS_KEY else NO_KEY
    for first in range(unsigned(start), unsigned(stop), INTERLEAVED):
        size = min(INTERLEAVED, unsigned(stop) - first)
        for member in range(size):
            walk = walks[member]
            walk.at, walk.end = offsets[first + member], offsets[first + member + ONE]
            prefetch(symbols, walk.at)
            walk.edge, walk.low = root, ZERO
            walk.high, walk.last_key = edges.entry_count, empty_key
            if jumps.size and walk.at + ONE < walk.end:
                jump = jumps[symbols[walk.at], symbols[walk.at + ONE]]
                walk.edge, walk.low = pick(jump == ZERO, root, jump >> HALF), jump & SKIP
                walk.at += pick(jump == ZERO, ZERO, unsigned(2))
        go_down(edges, symbols, walks[:size], mode not in (ROW, KEY_RANK, STATE))
        for member in range(size if nulls.size else ZERO):
            if nulls[first + member]:
                walk = walks[member]
                walk.at, walk.edge, walk.last_key = offsets[first + member], FALLEN, NO_KEY
        _answer(walks[:size], edges.links, rows, mode, first_state, answers[first:], counts[first:])


@kernel
def _answer(
    walks: HostArray,
    links: HostArray,
    rows: HostArray,
    mode: int,
    first_state: int,
    answers: HostArray,
    counts: HostArray,
) -> None:
    gives_rows = mode in (ROW, LONGEST_ROW)
    for member in range(walks.size):
        walk = walks[member]
        has_arrived = walk.edge != FALLEN
        count = signed(walk.high - walk.low) if has_arrived else 0
        if mode in (ROW, KEY_RANK):
            is_key = links[pick(has_arrived, walk.edge, ZERO)] & IS_KEY != ZERO
            answers[member] = pick(has_arrived & is_key, signed(walk.low), -1)
        elif mode == LONGEST_ROW:
            answers[member] = signed(walk.last_key)
        elif mode == STATE:
            answers[member] = first_state + signed(walk.edge) if has_arrived else -1
        elif mode == FIRST_RANK:
            answers[member] = signed(walk.low) if has_arrived else 0
        else:
            answers[member] = count if mode == COUNT else signed(walk.at)
        if counts.size:
            counts[member] = count
        prefetch(rows, answers[member] if gives_rows else 0)
    for member in range(walks.size if gives_rows and rows.size else 0):
        answers[member] = pick(answers[member] < 0, -1, signed(rows[max(answers[member], 0)]))


@borrowing_kernel
def _step(
    start: int,
    stop: int,
    edges: AutomatonView,
    size: int,
    first_state: int,
    states: HostArray,
    symbols: HostArray,
    answers: HostArray,
) -> None:
    searches = local_record(SEARCHES)
    for block in range(unsigned(start), unsigned(stop), INTERLEAVED):
        count = min(INTERLEAVED, unsigned(stop) - block)
        for turn in range(count):
            edge = unsigned(states[block + turn]) - unsigned(first_state)
            is_state = edge < unsigned(size)
            first, degree = children_of(edges.labels, edges.links, pick(is_state, edge, ZERO))
            start_search(searches, turn, first, degree * unsigned(is_state), unsigned(symbols[block + turn]))
        find_edges(edges.labels, searches, count)
        for turn in range(count):
            edge = searches.edges[turn]
            answers[block + turn] = pick(edge == ZERO, -1, first_state + signed(edge))


@borrowing_kernel
def _rows_at(
    start: int,
    stop: int,
    edges: AutomatonView,
    size: int,
    first_state: int,
    states: HostArray,
    key_rows: HostArray,
    answers: HostArray,
) -> None:
    for query in range(unsigned(start), unsigned(stop)):
        edge = unsigned(states[query]) - unsigned(first_state)
        answers[query] = signed(key_rows[edge]) if edge < unsigned(size) and edges.links[edge] & IS_KEY else -1
