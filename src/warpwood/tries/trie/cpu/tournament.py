"""Finds the best entry of a range of ranks, on the CPU. layout.py describes the tournament."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.types import uint64

from warpwood.arrays.memory import UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.emitter import FLAG, Emitter, Value, intrinsic
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.packing import Packed, pack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.pieces import NO_CODES, NO_PIECES, piece_holding
from warpwood.tries.trie.layout import TOURNAMENT_BLOCK, TrieLayout

GRAIN = 1 << 15  # blocks that are worth waking a thread for
NOBODY = ~ZERO  # as a winner, with the code 0, it loses to every entry
PREFETCHED_LEVELS = 4  # of the tournament; those above mostly stay in the cache


class Tournament(NamedTuple):
    """Without weights there are no codes, and each counts as 0."""

    rows: Annotated[HostArray, UINT32]
    codes: Annotated[HostArray, UINT64]
    winners: Annotated[HostArray, UINT64]
    winner_codes: Annotated[HostArray, UINT64]


class RankingView(NamedTuple):
    """The tournament of the stored entries, and the fields of `Pieces`, which are empty if there are none."""

    stored: Tournament
    of_pieces: Tournament
    starts: Annotated[HostArray, UINT32]
    sources: Annotated[HostArray, UINT32]
    bests: Annotated[HostArray, UINT32]


def pack_ranking(layout: TrieLayout[HostArray]) -> Packed:
    ranking, pieces = layout.ranking, layout.index.pieces or NO_PIECES
    arrays = layout.index.rows, ranking.codes, ranking.winners, ranking.winner_codes
    stored = Tournament(*(NO_CODES if array is None else array for array in arrays))
    of_pieces = Tournament(pieces.rows, pieces.codes, pieces.winners, pieces.winner_codes)
    return pack(RankingView(stored, of_pieces, pieces.starts, pieces.sources, pieces.bests))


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
def best_in_tournament(played: Tournament, start: int, stop: int) -> tuple[int, int]:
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


@borrowing_kernel
def _best_in_piece(ranking: RankingView, piece: int, start: int, stop: int) -> tuple[int, int]:
    """Returns the best of the ranks that lie both in a piece and in a range."""
    first, best = signed(ranking.starts[piece]), signed(ranking.starts[piece] + ranking.bests[piece])
    if start <= best < stop:
        return ranking.of_pieces.codes[piece], unsigned(ranking.of_pieces.rows[piece]) << HALF | unsigned(best)
    shift, last = signed(ranking.sources[piece]) - first, signed(ranking.starts[piece + 1])
    code, winner = best_in_tournament(ranking.stored, max(start, first) + shift, min(stop, last) + shift)
    return code, winner - unsigned(shift)


@borrowing_kernel
def _best_in_pieces(ranking: RankingView, start: int, stop: int) -> tuple[int, int]:
    first, last = signed(piece_holding(ranking.starts, start)), signed(piece_holding(ranking.starts, stop - 1))
    best = _best_in_piece(ranking, first, start, stop)
    if first < last:
        code, winner = _best_in_piece(ranking, last, start, stop)
        best = _better(best, code, winner)
    if first + 1 < last:
        between = signed(best_in_tournament(ranking.of_pieces, first + 1, last)[1] & LOW_HALF)
        code, winner = _best_in_piece(ranking, between, start, stop)
        best = _better(best, code, winner)
    return best


@inline
def best_in_range(ranking: RankingView, start: int, stop: int) -> tuple[int, int]:
    """Returns the code of the best entry of a range of ranks, and its row << 32 | its rank."""
    if ranking.starts.size:
        return _best_in_pieces(ranking, start, stop)
    return best_in_tournament(ranking.stored, start, stop)


@inline
def prefetch_around(played: Tournament, rank: int) -> None:
    """Prefetches what a range that starts or stops beside this rank will read."""
    prefetch(played.rows, rank)
    prefetch(played.codes, rank)
    for level in range(PREFETCHED_LEVELS):
        node = (played.winners.size // 2 + rank // TOURNAMENT_BLOCK) >> level
        prefetch(played.winners, node)
        prefetch(played.winner_codes, node)
