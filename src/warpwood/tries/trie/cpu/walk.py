"""Walks down an automaton on the CPU: by the symbols of a query, or by a rank."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray, Shape, flat, plain
from warpwood.core.strings.sequences import Keys, OneString
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import local_scratch, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.packing import Packed, as_unsigned, unpack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.batch_walk import FALLEN, NO_KEY, WALK, go_down
from warpwood.tries.trie.cpu.binary_search import INTERLEAVED, SEARCHES, find_edges, start_search
from warpwood.tries.trie.cpu.edges import (
    IS_KEY,
    SKIP,
    AutomatonView,
    IndexView,
    children_of,
    flat_keys,
    flat_nulls,
    symbol_at,
)
from warpwood.tries.trie.cpu.pieces import PiecesView, row_at
from warpwood.tries.trie.cpu.select import descend
from warpwood.tries.trie.layout import Automaton, KeyIndex, TrieLayout, WalkMode

GRAIN = 1 << 11
STATE, ROW, LONGEST_ROW, COUNT, KEY_RANK, FIRST_RANK, END = map(int, WalkMode)
# With at least this many queries, `find` builds a table for the first two bytes, whose nodes are the widest.
JUMPING_QUERIES, NO_JUMPS = 1 << 15, plain(np.zeros((0, 0), UINT64))
NO_NUMBERS, NO_KEY_ROWS = np.empty(0, INT64), flat(np.empty(0, UINT32))
NOUGHT: Any = np.int64(0)  # adding an int to it is the quickest way to make a NumPy scalar
WALKS = np.dtype([("of", WALK, (int(INTERLEAVED),)), ("answers", INT64, (1,))], align=True)


def walk(
    index: KeyIndex[HostArray], queries: Keys[HostArray], mode: WalkMode, shape: Shape, first_state: int = 0
) -> HostArray:
    if type(queries) is OneString and not shape:
        answer: HostArray = NOUGHT + _walk_one(index.view, queries.content, int(mode))
        return answer
    answers = np.empty(shape, INT64)
    _walk_all(index, queries, int(mode), first_state, answers.ravel(), NO_NUMBERS)
    return answers if shape else answers[()]


def spans(index: KeyIndex[HostArray], prefixes: Keys[HostArray]) -> tuple[HostArray, HostArray]:
    starts, counts = np.empty(prefixes.count, INT64), np.empty(prefixes.count, INT64)
    _walk_all(index, prefixes, FIRST_RANK, 0, starts, counts)
    return starts, counts


def step(layout: TrieLayout[HostArray], states: HostArray, symbols: HostArray | None) -> HostArray:
    automaton, answers = layout.index.automaton, np.empty(states.shape, INT64)
    given = automaton.view, automaton.size, layout.first_state, flat(states)
    if symbols is None:
        key_rows = NO_KEY_ROWS if automaton.key_rows is None else flat(automaton.key_rows)
        run_ranges(_rows_at, states.size, 8 * GRAIN, *given, key_rows, answers.ravel())
    else:
        run_ranges(_step, states.size, 8 * GRAIN, *given, flat(symbols), answers.ravel())
    return answers


def measure(automaton: Automaton[HostArray], ranks: HostArray, most: int) -> tuple[HostArray, HostArray]:
    lengths, repeats = np.empty(ranks.size, INT64), np.empty(ranks.size, INT64)
    lengths.fill(most)
    no_symbols = np.empty(0, automaton.symbol_dtype)
    run_ranges(descend, ranks.size, GRAIN, automaton.view, ranks, NO_NUMBERS, no_symbols, lengths, repeats)
    return lengths, repeats


def spell(automaton: Automaton[HostArray], ranks: HostArray, offsets: HostArray, symbols: HostArray) -> None:
    lengths = offsets[1:] - offsets[:-1]
    run_ranges(descend, ranks.size, GRAIN, automaton.view, ranks, offsets, symbols, lengths, NO_NUMBERS)


def _walk_all(
    index: KeyIndex[HostArray],
    queries: Keys[HostArray],
    mode: int,
    first_state: int,
    answers: HostArray,
    counts: HostArray,
) -> None:
    (symbols, offsets), nulls, jumps = flat_keys(queries), flat_nulls(queries), NO_JUMPS
    if (
        queries.count >= JUMPING_QUERIES
        and mode == ROW
        and index.automaton.labels.itemsize == 2 * symbols.itemsize == 2
    ):
        table = np.zeros((256, 256), UINT64)
        _list_jumps(AutomatonView.of(index.automaton), table)
        jumps = plain(table)
    run_ranges(
        walk_queries,
        answers.size,
        GRAIN,
        index.view,
        jumps,
        symbols,
        offsets,
        nulls,
        mode,
        first_state,
        answers,
        counts,
    )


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


@inline
def _start_at_root(edges: AutomatonView, walk: Any, at: int, end: int) -> None:
    walk.at, walk.end, walk.edge = at, end, edges.root
    walk.low, walk.high = ZERO, edges.entry_count
    walk.last_key = pick(edges.links[edges.root] & IS_KEY != ZERO, ZERO, NO_KEY)


@inline
def _tracks_all(mode: int) -> bool:
    return mode not in (ROW, KEY_RANK, STATE)


@borrowing_kernel
def _walk_one(index: Packed, query: bytes, mode: int) -> int:
    """Takes the query as Python has it."""
    (edges, rows, pieces), scratch = unpack(index, IndexView), local_scratch(WALKS)
    walks, answers = scratch.of[:1], scratch.answers[:]
    _start_at_root(edges, walks[0], 0, len(query))
    go_down(edges, as_unsigned(query), walks, _tracks_all(mode))
    _answer(walks, edges.links, rows, mode, signed(0), answers, answers[:0])
    _ranks_to_rows(rows, pieces, mode, answers)
    return int(answers[0])


@borrowing_kernel
def walk_queries(
    start: int,
    stop: int,
    index: Packed,
    jumps: HostArray,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    mode: int,
    first_state: int,
    answers: HostArray,
    counts: HostArray,
) -> None:
    (edges, rows, pieces), walks = unpack(index, IndexView), local_scratch(WALKS).of[:]
    for first in range(unsigned(start), unsigned(stop), INTERLEAVED):
        size = min(INTERLEAVED, unsigned(stop) - first)
        for member in range(size):
            walk = walks[member]
            _start_at_root(edges, walk, offsets[first + member], offsets[first + member + ONE])
            prefetch(symbols, walk.at)
            if jumps.size and walk.at + ONE < walk.end:
                jump = jumps[symbols[walk.at], symbols[walk.at + ONE]]
                walk.edge, walk.low = pick(jump == ZERO, edges.root, jump >> HALF), jump & SKIP
                walk.at += pick(jump == ZERO, ZERO, unsigned(2))
        go_down(edges, symbols, walks[:size], _tracks_all(mode))
        for member in range(size if nulls.size else ZERO):
            if nulls[first + member]:
                walk = walks[member]
                walk.at, walk.edge, walk.last_key = offsets[first + member], FALLEN, NO_KEY
        _answer(walks[:size], edges.links, rows, mode, first_state, answers[first:], counts[first:])
        _ranks_to_rows(rows, pieces, mode, answers[first : first + size])


@borrowing_kernel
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


@inline
def _ranks_to_rows(rows: HostArray, pieces: PiecesView, mode: int, answers: HostArray) -> None:
    count = answers.size if mode in (ROW, LONGEST_ROW) else 0
    if pieces.starts.size:
        for member in range(count):
            if answers[member] >= 0:
                answers[member] = row_at(rows, pieces, answers[member])
    elif rows.size:
        for member in range(count):
            answers[member] = pick(answers[member] < 0, -1, signed(rows[max(answers[member], 0)]))


@borrowing_kernel
def _step(
    start: int,
    stop: int,
    automaton: Packed,
    size: int,
    first_state: int,
    states: HostArray,
    symbols: HostArray,
    answers: HostArray,
) -> None:
    edges, searches = unpack(automaton, AutomatonView), local_scratch(SEARCHES)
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
    automaton: Packed,
    size: int,
    first_state: int,
    states: HostArray,
    key_rows: HostArray,
    answers: HostArray,
) -> None:
    links = unpack(automaton, AutomatonView).links
    for query in range(unsigned(start), unsigned(stop)):
        edge = unsigned(states[query]) - unsigned(first_state)
        answers[query] = signed(key_rows[edge]) if edge < unsigned(size) and links[edge] & IS_KEY else -1
