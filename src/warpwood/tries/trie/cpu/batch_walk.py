"""Takes a block of walks down an automaton together, on the CPU.

Each walk takes one symbol in a round, with its next node prefetched. The longest come first, so each round covers a
shorter prefix of the block, and has no branch to mispredict. A walk that finds no edge idles on edge 0, which is
nobody's child, until enough have fallen off to pay for a pass that drops them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import UINT64, HostArray
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import local_scratch, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, unsigned
from warpwood.tries.trie.cpu.binary_search import INTERLEAVED, SEARCHES, find_edges, start_search
from warpwood.tries.trie.cpu.edges import IS_KEY, SKIP, AutomatonView, find_byte_edge, symbol_at, symbol_bits

ORDERED = unsigned(40)  # walks are sorted by length up to this many symbols
# A query: its next symbol and its end, the edge that it came by, and the ranks under that.
FIELDS = ("at", "end", "edge", "low", "high", "last_key")
WALK = np.dtype([(field, UINT64) for field in FIELDS], align=True)
# The rows of a block of running walks. `MEMBER` is the index of the WALK, and `FIRST` the node's first edge.
MEMBER, START, LENGTH, EDGE, FIRST, LOW = range(6)
BLOCK_SHAPE = LOW + 1, int(INTERLEAVED)
SCRATCH = np.dtype(
    [
        ("block", UINT64, BLOCK_SHAPE),
        ("cursors", UINT64, (int(ORDERED) + 1,)),  # of the counting sort
        ("searchers", UINT64, (int(INTERLEAVED),)),  # for each search among integers, its walk's index in the block
    ],
    align=True,
)
NO_KEY = FALLEN = ~ZERO  # as a WALK's `last_key`, and as its `edge`


@inline
def _order_by_length(links: HostArray, walks: HostArray, block: HostArray, cursors: HostArray) -> Any:
    """Counting-sorts the walks into the block, the longest first. Returns how many have a symbol left."""
    cursors[:] = 0
    for member in range(unsigned(walks.size)):
        cursors[ORDERED - min(walks[member].end - walks[member].at, ORDERED)] += ONE
    total = ZERO
    for bucket in range(ORDERED + ONE):
        cursors[bucket], total = total, total + cursors[bucket]
    going = cursors[ORDERED]
    for member in range(unsigned(walks.size)):
        walk = walks[member]
        bucket = ORDERED - min(walk.end - walk.at, ORDERED)
        turn = cursors[bucket]
        cursors[bucket] = turn + ONE
        block[MEMBER, turn], block[START, turn], block[LENGTH, turn] = member, walk.at, walk.end - walk.at
        block[EDGE, turn], block[FIRST, turn], block[LOW, turn] = walk.edge, links[walk.edge] >> HALF, walk.low
    return going


@inline
def _look(labels: HostArray, links: HostArray, symbols: HostArray, block: HostArray, turn: int, step: int) -> None:
    """The first half of a step: finds the next edge, or 0, and prefetches it. FIRST moves past the node's last edge."""
    first = block[FIRST, turn]
    degree = (unsigned(labels[block[EDGE, turn]]) >> symbol_bits(labels)) + ONE
    edge = find_byte_edge(labels, first, degree, unsigned(symbols[block[START, turn] + step]))
    block[EDGE, turn] = edge = pick((edge < first + degree) & (first != ZERO), edge, ZERO)
    prefetch(links, edge)
    block[FIRST, turn] = first + degree


@inline
def _look_among_integers(
    edges: AutomatonView, symbols: HostArray, scratch: Any, searches: Any, going: int, step: int
) -> None:
    """The same for all walks in a trie of integers. Those at a node of several edges search it together."""
    labels, links, block, count = edges.labels, edges.links, scratch.block, ZERO
    for turn in range(going):
        first, symbol = block[FIRST, turn], unsigned(symbols[block[START, turn] + step])
        degree = (unsigned(labels[block[EDGE, turn]]) >> symbol_bits(labels)) + ONE
        block[FIRST, turn] = first + degree
        if (degree > ONE) & (first != ZERO):
            start_search(searches, count, first, degree, symbol)
            scratch.searchers[count] = turn
            count += ONE
        else:
            block[EDGE, turn] = pick(symbol_at(labels, first) == symbol, first, ZERO)
            prefetch(links, first)
    find_edges(labels, searches, count)
    for search in range(count):
        block[EDGE, scratch.searchers[search]] = searches.edges[search]
        prefetch(links, searches.edges[search])


@inline
def _track(links: HostArray, walk: Any, edge: int, end: int, low: int) -> None:
    """Records what a walk needs to know of this step if it falls off later."""
    walk.at += unsigned(edge != ZERO)
    walk.high = pick((edge != ZERO) & (edge + ONE < end), low + (links[edge + ONE] & SKIP), walk.high)
    walk.last_key = pick((edge != ZERO) & (links[edge] & IS_KEY != ZERO), low + (links[edge] & SKIP), walk.last_key)


@inline
def _advance(labels: HostArray, links: HostArray, block: HostArray, turn: int) -> Any:
    """The second half: moves the walk along that edge, and prefetches the node. Returns 1 if it has fallen off."""
    edge = block[EDGE, turn]
    link = pick(edge == ZERO, ZERO, links[edge])
    block[FIRST, turn] = link >> HALF
    block[LOW, turn] += link & SKIP
    prefetch(labels, link >> HALF)
    return unsigned(edge == ZERO)


@inline
def _drop_ended(block: HostArray, going: int, steps: int, walks: HostArray) -> tuple[int, int]:
    """Drops the walks that have ended, keeping the order of the rest. Returns their number and shortest length."""
    kept, shortest = ZERO, ~ZERO
    for turn in range(going):
        _leave(block, turn, walks)
        goes_on = (block[EDGE, turn] != ZERO) & (block[LENGTH, turn] > steps)
        shortest = min(shortest, pick(goes_on, block[LENGTH, turn], shortest))
        for row in range(LOW + 1):
            block[row, kept] = block[row, turn]
        kept += unsigned(goes_on)
    return kept, shortest


@inline
def _leave(block: HostArray, turn: int, walks: HostArray) -> None:
    walk = walks[block[MEMBER, turn]]
    walk.edge, walk.low = pick(block[EDGE, turn] == ZERO, FALLEN, block[EDGE, turn]), block[LOW, turn]


@borrowing_kernel
def go_down(edges: AutomatonView, symbols: HostArray, walks: HostArray, tracks_all: bool) -> None:
    """Takes each walk to its end. Its `at`, `high` and `last_key` are kept up to date only with `tracks_all`."""
    labels, links, scratch, searches = edges.labels, edges.links, local_scratch(SCRATCH), local_scratch(SEARCHES)
    block, step, shortest = scratch.block, ZERO, ZERO
    going = _order_by_length(links, walks, block, scratch.cursors)
    while going:
        if symbol_bits(labels) == 8:
            for turn in range(going):
                _look(labels, links, symbols, block, turn, step)
        else:
            _look_among_integers(edges, symbols, scratch, searches, going, step)
        for turn in range(going if tracks_all else ZERO):
            _track(links, walks[block[MEMBER, turn]], block[EDGE, turn], block[FIRST, turn], block[LOW, turn])
        fallen, step = ZERO, step + ONE
        for turn in range(going):
            fallen += _advance(labels, links, block, turn)
        if step >= max(ORDERED, shortest) or fallen * unsigned(4) > going:
            going, shortest = _drop_ended(block, going, step, walks)
        while going and block[LENGTH, going - ONE] == step:
            going -= ONE
            _leave(block, going, walks)
