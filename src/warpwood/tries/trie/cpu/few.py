"""Whole queries in one kernel call, for answers so small that a call for each step would take longer than the work.

The kernels here only chain the steps that a large batch takes one at a time, on all threads. Each writes into room for
the longest answer that there could be.
"""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, HostArray, flat
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.jit import FALSE, borrowing_kernel, kernel, signed
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.tries.trie.cpu.complete import write_best
from warpwood.tries.trie.cpu.edges import IndexView, flat_keys, flat_nulls
from warpwood.tries.trie.cpu.pieces import NO_PIECES, rank_of
from warpwood.tries.trie.cpu.select import descend
from warpwood.tries.trie.cpu.walk import FIRST_RANK, NO_JUMPS, walk_queries
from warpwood.tries.trie.layout import TrieLayout


def best_under(layout: TrieLayout[HostArray], prefixes: Keys[HostArray], k: int) -> tuple[HostArray, HostArray]:
    rows, offsets = np.empty(prefixes.count * k, INT64), np.empty(prefixes.count + 1, INT64)
    symbols, bounds = flat_keys(prefixes)
    total = _complete(layout.index.view, layout.ranking_view, symbols, bounds, flat_nulls(prefixes), k, offsets, rows)
    return rows if total == rows.size else rows[:total].copy(), offsets


def keys_of(layout: TrieLayout[HostArray], rows: HostArray) -> Keys[HostArray]:
    index, count = layout.index, rows.size
    symbols = np.empty(count * index.bounds.depth, index.automaton.symbol_dtype)
    offsets, nulls = np.empty(count + 1, INT64), np.empty(count, BOOL)
    new_ranks = (index.pieces or NO_PIECES).new_ranks
    given = index.view, index.automaton.view, index.ranks, new_ranks, flat(rows)
    total = _spell(*given, index.bounds.depth, symbols, offsets, nulls)
    return Keys(flat(symbols[:total].copy()), flat(offsets), 0, count, flat(nulls))


def spellings_of(layout: TrieLayout[HostArray], rows: HostArray, room: int) -> Keys[HostArray] | None:
    """Returns None if the spellings have more than `room` bytes."""
    assert layout.spellings is not None
    symbols, offsets, nulls = np.empty(room, UINT8), np.empty(rows.size + 1, INT64), np.empty(rows.size, BOOL)
    index, spellings = layout.index, layout.spellings
    given = index.view, index.ranks, (index.pieces or NO_PIECES).new_ranks, flat(spellings.numbers)
    total = _copy_spellings(
        *given, flat(spellings.symbols), flat(spellings.offsets), flat(rows), symbols, offsets, nulls
    )
    return None if total > room else Keys(flat(symbols[:total].copy()), flat(offsets), 0, rows.size, flat(nulls))


@kernel
def _complete(
    index: Packed,
    played: Packed,
    symbols: HostArray,
    bounds: HostArray,
    nulls: HostArray,
    k: int,
    offsets: HostArray,
    rows: HostArray,
) -> int:
    """Writes the best `k` rows under each prefix, and the offsets of those lists. Returns the number of rows."""
    first, count = signed(0), offsets.size - 1
    starts, sizes = np.empty(count, np.int64), np.empty(count, np.int64)
    walk_queries(first, count, index, NO_JUMPS, symbols, bounds, nulls, signed(FIRST_RANK), first, starts, sizes)
    offsets[0] = 0
    for prefix in range(count):
        offsets[prefix + 1] = offsets[prefix] + min(sizes[prefix], k)
    write_best(first, count, played, starts, sizes, offsets, FALSE, rows)
    return int(offsets[count])


@kernel
def _spell(
    index: Packed,
    automaton: Packed,
    ranks_by_row: HostArray,
    new_ranks: HostArray,
    rows: HostArray,
    depth: int,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
) -> int:
    """Writes each key `depth` symbols after the last, and then closes the gaps. Returns the number of symbols."""
    ranks, lengths = np.empty(rows.size, np.int64), np.empty(rows.size, np.int64)
    pieces = unpack(index, IndexView).pieces
    for key in range(rows.size):
        ranks[key] = -1 if rows[key] < 0 else rank_of(ranks_by_row, pieces, new_ranks, rows[key])
        nulls[key] = ranks[key] < 0
        offsets[key], lengths[key] = key * depth, depth
    descend(signed(0), rows.size, automaton, ranks, offsets, symbols, lengths, lengths[:0])
    total = 0
    for key in range(rows.size):
        offsets[key] = total
        for step in range(lengths[key]):
            symbols[total + step] = symbols[key * depth + step]
        total += lengths[key]
    offsets[rows.size] = total
    return total


@borrowing_kernel
def _copy_spellings(
    index: Packed,
    ranks_by_row: HostArray,
    new_ranks: HostArray,
    numbers: HostArray,
    texts: HostArray,
    bounds: HostArray,
    rows: HostArray,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
) -> int:
    """Returns the number of bytes, of which it writes as many as there is room for."""
    total = offsets[0] = 0
    pieces = unpack(index, IndexView).pieces
    for key in range(rows.size):
        nulls[key] = rows[key] < 0 or rank_of(ranks_by_row, pieces, new_ranks, rows[key]) < 0
        if not nulls[key]:
            start, stop = bounds[numbers[rows[key]]], bounds[numbers[rows[key]] + 1]
            for step in range(min(stop - start, symbols.size - total)):
                symbols[total + step] = texts[start + step]
            total += stop - start
        offsets[key + 1] = total
    return total
