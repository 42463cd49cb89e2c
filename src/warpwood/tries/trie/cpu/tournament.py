"""Finds the best entry of a range of ranks, on the CPU. layout.py describes the tournament."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.types import uint64

from warpwood.arrays.memory import UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.emitter import FLAG, Emitter, Value, intrinsic
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, unsigned
from warpwood.devices.cpu.packing import Packed, pack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.layout import TOURNAMENT_BLOCK, TrieLayout

GRAIN = 1 << 15  # blocks that are worth waking a thread for
NOBODY = ~ZERO  # as a winner, with the code 0, it loses to every entry
NO_CODES = np.empty(0, UINT64)
PREFETCHED_LEVELS = 4  # of the tournament; those above mostly stay in the cache


class Tournament(NamedTuple):
    """Without weights there are no codes, and each counts as 0."""

    rows: Annotated[HostArray, UINT32]
    codes: Annotated[HostArray, UINT64]
    winners: Annotated[HostArray, UINT64]
    winner_codes: Annotated[HostArray, UINT64]


def pack_tournament(layout: TrieLayout[HostArray]) -> Packed:
    arrays = layout.index.rows, layout.ranking.codes, layout.ranking.winners, layout.ranking.winner_codes
    return pack(Tournament(*(NO_CODES if array is None else array for array in arrays)))


def tournament(rows: HostArray, codes: HostArray | None) -> tuple[HostArray, HostArray | None]:
    blocks = rows.size // TOURNAMENT_BLOCK
    winners, winner_codes = np.empty(2 * blocks, UINT64), np.empty(0 if codes is None else 2 * blocks, UINT64)
    given = plain(rows), plain(NO_CODES if codes is None else codes)
    run_ranges(_play_blocks, blocks, GRAIN, *given, winners, winner_codes)
    _play_upward(winners, winner_codes)
    return plain(winners), None if codes is None else plain(winner_codes)


@intrinsic(types.boolean, code=uint64, winner=uint64, other_code=uint64, other=uint64)
def beats(emit: Emitter, code: Value, winner: Value, other_code: Value, other: Value) -> Value:
    """Returns whether the code is greater, or is equal with a lower winner, by one comparison of 128 bits."""
    wide = ir.IntType(128)
    code, winner, other_code, other = (emit.zext(value, wide) for value in (code, winner, other_code, other))
    ours = emit.or_(emit.shl(code, wide(64)), other)
    return emit.icmp_unsigned(">", ours, emit.or_(emit.shl(other_code, wide(64)), winner))


@inline
def _better(best: tuple[int, int], code: int, winner: int) -> tuple[int, int]:
    wins = beats(code, winner, best[0], best[1])
    return pick(wins, code, best[0]), pick(wins, winner, best[1])


@inline
def _best_of(rows: HostArray, codes: HostArray, start: int, stop: int, best: tuple[int, int]) -> tuple[int, int]:
    for rank in range(unsigned(start), unsigned(stop)):
        best = _better(best, codes[rank] if codes.size else ZERO, unsigned(rows[rank]) << HALF | rank)
    return best


@intrinsic(uint64, first=uint64)
def _best_lane(emit: Emitter, rows: Value, codes: Value, first: Value) -> Value:
    """Returns the lane of the block at `first` with the lowest row, among the heaviest unless `codes` is None."""

    def lanes_at(vector: Value, extreme: str) -> Value:
        return emit.icmp_unsigned("==", vector, emit.broadcast(emit.extreme(vector, extreme), vector))

    block = emit.load_vector(emit.at(rows.data, first), TOURNAMENT_BLOCK)
    if emit.types.codes != types.none:
        heaviest = lanes_at(emit.load_vector(emit.at(codes.data, first), TOURNAMENT_BLOCK), "umax")
        block = emit.or_(block, emit.sext(emit.not_(heaviest), block.type))
    return emit.cttz(emit.as_flags(lanes_at(block, "umin")), FLAG(1))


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
def best_in_range(played: Tournament, start: int, stop: int) -> tuple[int, int]:
    rows, codes, winners, winner_codes = borrowed(played)
    if stop - start < TOURNAMENT_BLOCK:
        return _best_of(rows, codes, start, stop, (ZERO, NOBODY))
    best = ZERO, NOBODY
    for first in (unsigned(start), unsigned(stop - TOURNAMENT_BLOCK)):  # the first and last blocks, whole or not
        rank = first + (_best_lane(rows, codes, first) if codes.size else _best_lane(rows, None, first))
        best = _better(best, codes[rank] if codes.size else ZERO, unsigned(rows[rank]) << HALF | rank)
    low, high = start // TOURNAMENT_BLOCK + 1, (stop - 1) // TOURNAMENT_BLOCK
    left, right = unsigned(low + winners.size // 2), unsigned(high + winners.size // 2)
    other = ZERO, NOBODY  # each side has its own best, so that neither waits for the other
    while left < right:
        left_node, right_node = left * (left & ONE), (right - ONE) * (right & ONE)  # node 0 holds nobody
        best = _better(best, winner_codes[left_node] if codes.size else ZERO, winners[left_node])
        other = _better(other, winner_codes[right_node] if codes.size else ZERO, winners[right_node])
        left, right = (left + ONE) >> ONE, right >> ONE
    return _better(best, other[0], other[1])


@inline
def prefetch_around(played: Tournament, rank: int) -> None:
    """Prefetches what a range that starts or stops beside this rank will read."""
    prefetch(played.rows, rank)
    prefetch(played.codes, rank)
    for level in range(PREFETCHED_LEVELS):
        node = (played.winners.size // 2 + rank // TOURNAMENT_BLOCK) >> level
        prefetch(played.winners, node)
        prefetch(played.winner_codes, node)
