"""The best entries of ranges of ranks, on the CPU. layout.py describes the tournament.

Taking the best entry of a range leaves two ranges. They wait in a heap, each under its own best entry.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import INT64, UINT64, HostArray, plain
from warpwood.devices.cpu.hashing import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import borrowed, load_vector, pick, spread
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.tries.layout import TOURNAMENT_BLOCK, Ranking

GRAIN = 1 << 11
NOBODY = ~ZERO  # as a winner, with the code 0, it loses to every entry
NO_CODES = np.empty(0, UINT64)
RANGE = np.dtype([("code", UINT64), ("winner", UINT64), ("start", INT64), ("stop", INT64)], align=True)


class Tournament(NamedTuple):
    """Without weights there are no codes, and each counts as 0."""

    rows: HostArray
    codes: HostArray
    winners: HostArray
    winner_codes: HostArray


def tournament(rows: HostArray, codes: HostArray | None) -> tuple[HostArray, HostArray | None]:
    blocks = rows.size // TOURNAMENT_BLOCK
    winners, winner_codes = np.empty(2 * blocks, UINT64), np.empty(0 if codes is None else 2 * blocks, UINT64)
    given = plain(rows), plain(NO_CODES if codes is None else codes)
    run_ranges(_play_blocks, blocks, 16 * GRAIN, *given, winners, winner_codes)
    _play_upward(winners, winner_codes)
    return plain(winners), None if codes is None else plain(winner_codes)


def best(
    ranking: Ranking[HostArray],
    rows: HostArray,
    spans: tuple[HostArray, HostArray],
    offsets: HostArray,
    total: int,
    as_ranks: bool,
) -> HostArray:
    arrays = rows, ranking.codes, ranking.winners, ranking.winner_codes
    played = Tournament(*(plain(NO_CODES if array is None else array) for array in arrays))
    found, count = np.empty(total, INT64), spans[0].size
    run_ranges(_best, count, GRAIN * count // (total + 1) + 1, played, *map(plain, (*spans, offsets)), as_ranks, found)
    return found


@inline
def _beats(code: Any, winner: Any, other_code: Any, other: Any) -> Any:
    return (code > other_code) | ((code == other_code) & (winner < other))


@inline
def _better(best: tuple[Any, Any], code: Any, winner: Any) -> tuple[Any, Any]:
    wins = _beats(code, winner, best[0], best[1])
    return pick(wins, code, best[0]), pick(wins, winner, best[1])


@inline
def _best_of(rows: HostArray, codes: HostArray, start: int, stop: int, best: tuple[Any, Any]) -> tuple[Any, Any]:
    for rank in range(unsigned(start), unsigned(stop)):
        best = _better(best, codes[rank] if codes.size else ZERO, unsigned(rows[rank]) << HALF | rank)
    return best


def _block_of(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> Any:
    bits = kind.dtype.bitwidth
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [first])
    return load_vector(builder, address, bits, TOURNAMENT_BLOCK * bits // 8)


def _lanes_at_extreme(builder: Any, vector: Any, extreme: str) -> Any:
    """A flag for each lane that holds the "umin" or the "umax" of a vector."""
    element = vector.type.element
    name = f"llvm.vector.reduce.{extreme}.v{TOURNAMENT_BLOCK}i{element.width}"
    reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(element, [vector.type]), name)
    return builder.icmp_unsigned("==", vector, spread(builder, builder.call(reduce, [vector]), vector))


@intrinsic  # type: ignore[untyped-decorator]
def _best_lane(typing: Any, rows: Any, codes: Any, first: Any) -> Any:
    """Which entry of the block from `first` on has the lowest row, among the heaviest unless `codes` is None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _block_of(context, builder, rows, arguments[0], arguments[2])
        if codes != types.none:
            heaviest = _lanes_at_extreme(builder, _block_of(context, builder, codes, *arguments[1:]), "umax")
            block = builder.or_(block, builder.sext(builder.not_(heaviest), block.type))
        flags = builder.bitcast(_lanes_at_extreme(builder, block, "umin"), ir.IntType(TOURNAMENT_BLOCK))
        return builder.zext(builder.cttz(flags, ir.IntType(1)(1)), ir.IntType(64))

    return types.uint64(rows, codes, types.uint64), generate


@kernel
def _play_blocks(
    start: int, stop: int, rows: HostArray, codes: HostArray, winners: HostArray, winner_codes: HostArray
) -> None:
    blocks = unsigned(winners.size // 2)
    for block in range(unsigned(start), unsigned(stop)):
        rank = block * unsigned(TOURNAMENT_BLOCK)
        if codes.size:
            rank += _best_lane(rows, codes, rank)
            winner_codes[blocks + block] = codes[rank]
        else:
            rank += _best_lane(rows, None, rank)
        winners[blocks + block] = unsigned(rows[rank]) << HALF | rank


@kernel
def _play_upward(winners: HostArray, codes: HostArray) -> None:
    for signed_node in range(winners.size // 2 - 1, 0, -1):
        node = unsigned(signed_node)
        left, right = node + node, node + node + ONE
        if codes.size:
            codes[node], winners[node] = _better((codes[left], winners[left]), codes[right], winners[right])
        else:
            winners[node] = min(winners[left], winners[right])
    winners[:1] = NOBODY
    codes[:1] = ZERO


@kernel
def _best_in_range(played: Tournament, start: int, stop: int) -> tuple[Any, Any]:
    rows, codes, winners, winner_codes = borrowed(played)
    low, high = (start + TOURNAMENT_BLOCK - 1) // TOURNAMENT_BLOCK, stop // TOURNAMENT_BLOCK
    if low >= high:
        return _best_of(rows, codes, start, stop, (ZERO, NOBODY))
    best = _best_of(rows, codes, start, low * TOURNAMENT_BLOCK, (ZERO, NOBODY))
    best = _best_of(rows, codes, high * TOURNAMENT_BLOCK, stop, best)
    low, high = low + winners.size // 2, high + winners.size // 2
    while low < high:
        for node in (low * (low & 1), (high - 1) * (high & 1)):  # node 0 holds nobody
            best = _better(best, winner_codes[node] if codes.size else ZERO, winners[node])
        low, high = (low + 1) // 2, high // 2
    return best


@inline
def _push(heap: HostArray, size: int, best: tuple[Any, Any], start: int, stop: int) -> None:
    hole = size
    while hole and _beats(best[0], best[1], heap[(hole - 1) // 2].code, heap[(hole - 1) // 2].winner):
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole].code, heap[hole].winner = best
    heap[hole].start, heap[hole].stop = start, stop


@inline
def _drop_root(heap: HostArray, left: int) -> None:
    hole, last = 0, heap[left]
    while 2 * hole + 1 < left:
        child = 2 * hole + 1
        child += _beats(heap[child + 1].code, heap[child + 1].winner, heap[child].code, heap[child].winner)
        if not _beats(heap[child].code, heap[child].winner, last.code, last.winner):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last


@kernel
def _best(
    start: int,
    stop: int,
    played: Tournament,
    starts: HostArray,
    counts: HostArray,
    offsets: HostArray,
    as_ranks: bool,
    found: HostArray,
) -> None:
    played, most = borrowed(played), 0
    for query in range(start, stop):
        most = max(most, offsets[query + 1] - offsets[query])
    heap = np.empty(most + 1, RANGE)
    for query in range(start, stop):
        size, low, high = 0, starts[query], starts[query] + counts[query]
        rank = high
        for place in range(offsets[query], offsets[query + 1]):
            for first, last in ((low, rank), (rank + 1, high)):
                if first < last:
                    _push(heap, size, _best_in_range(played, first, last), first, last)
                    size += 1
            low, high, rank = heap[0].start, heap[0].stop, signed(heap[0].winner & LOW_HALF)
            found[place] = rank if as_ranks else signed(heap[0].winner >> HALF)
            size -= 1
            _drop_root(heap, size)
