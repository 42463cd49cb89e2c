"""The best entries of ranges of ranks, on the CPU.

Taking the best entry of a range leaves two ranges. They wait in a heap, ordered by their own best entries.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, HostArray
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.jit import borrowing_kernel, inline, kernel, signed
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.entries import join_pieces
from warpwood.tries.trie.cpu.tournament import RankingView, beats, best_in_range, prefetch_around
from warpwood.tries.trie.cpu.tournament import tournament as tournament
from warpwood.tries.trie.layout import Spans, TrieLayout

GRAIN = 1 << 11
RANGE = np.dtype([("code", UINT64), ("winner", UINT64), ("start", INT64), ("stop", INT64)], align=True)
# A query: the range of its last winner, that one's rank, and the number of ranges in its heap.
SEARCH = np.dtype([(field, INT64) for field in ("start", "stop", "rank", "waiting")], align=True)
TAKING_TURNS = 16  # queries whose cache misses overlap
ENTRIES_PER_ANSWER = 16  # joining the pieces of this many costs what one answer loses by searching through them


def best(
    layout: TrieLayout[HostArray], spans: Spans[HostArray], offsets: HostArray, total: int, as_ranks: bool
) -> HostArray:
    (starts, counts), found = spans, np.empty(total, INT64)
    if total * ENTRIES_PER_ANSWER > layout.index.automaton.entry_count:
        layout = join_pieces(layout)
    grain = GRAIN * starts.size // (total + 1) + 1
    run_ranges(write_best, starts.size, grain, layout.ranking_view, starts, counts, offsets, as_ranks, found)
    return found


@inline
def _push(heap: HostArray, size: int, best: tuple[int, int], start: int, stop: int) -> None:
    hole = size
    while hole and beats(best[0], best[1], heap[(hole - 1) >> 1].code, heap[(hole - 1) >> 1].winner):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole].code, heap[hole].winner = best
    heap[hole].start, heap[hole].stop = start, stop


@inline
def _drop_root(heap: HostArray, left: int) -> None:
    hole, last = 0, heap[left]
    while 2 * hole + 1 < left:
        child = 2 * hole + 1
        child += beats(heap[child + 1].code, heap[child + 1].winner, heap[child].code, heap[child].winner)
        if not beats(heap[child].code, heap[child].winner, last.code, last.winner):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last


@inline
def _take_best(ranking: RankingView, search: Any, heap: HostArray) -> Any:
    """Adds the two ranges that a search's last winner left to its heap, and takes the next winner."""
    for first, last in ((search.start, search.rank), (search.rank + 1, search.stop)):
        if first < last:
            _push(heap, search.waiting, best_in_range(ranking, first, last), first, last)
            search.waiting += 1
    winner = heap[0].winner
    search.start, search.stop, search.rank = heap[0].start, heap[0].stop, signed(winner & LOW_HALF)
    search.waiting -= 1
    _drop_root(heap, search.waiting)
    prefetch_around(ranking.stored, search.rank)
    return winner


@kernel
def write_best(
    start: int,
    stop: int,
    packed: Packed,
    starts: HostArray,
    counts: HostArray,
    offsets: HostArray,
    as_ranks: bool,
    found: HostArray,
) -> None:
    """The queries of a block take turns, a winner each, so that their cache misses overlap."""
    ranking, most = unpack(packed, RankingView), 0
    for first in range(start, stop, TAKING_TURNS):
        most = max(most, offsets[min(first + TAKING_TURNS, stop)] - offsets[first])
    searches, heaps = np.empty(TAKING_TURNS, SEARCH), np.empty(most + TAKING_TURNS, RANGE)
    for first in range(start, stop, TAKING_TURNS):
        last = min(first + TAKING_TURNS, stop)
        _start_searches(ranking, starts[first:last], counts[first:last], searches)
        _take_turns(ranking, offsets[first : last + 1], as_ranks, searches, heaps, found)


@borrowing_kernel
def _start_searches(ranking: RankingView, starts: HostArray, counts: HostArray, searches: HostArray) -> None:
    for member in range(starts.size):
        search = searches[member]
        search.start, search.waiting = starts[member], 0
        search.rank = search.stop = starts[member] + counts[member]
        prefetch_around(ranking.stored, search.start)
        prefetch_around(ranking.stored, search.stop)


@borrowing_kernel
def _take_turns(
    ranking: RankingView, offsets: HostArray, as_ranks: bool, searches: HostArray, heaps: HostArray, found: HostArray
) -> None:
    """Writes the winners of a block of searches. Each heap has room for one more range than its number of winners."""
    most = 0
    for member in range(offsets.size - 1):
        most = max(most, offsets[member + 1] - offsets[member])
    for turn in range(most):
        for member in range(offsets.size - 1):
            at = offsets[member] + turn
            if at < offsets[member + 1]:
                winner = _take_best(ranking, searches[member], heaps[offsets[member] - offsets[0] + member :])
                found[at] = signed(winner & LOW_HALF if as_ranks else winner >> HALF)
