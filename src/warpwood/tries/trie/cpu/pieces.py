"""Reads the arrays by rank through the pieces that updates have left. layout.py describes them."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, HostArray, plain
from warpwood.devices.cpu.intrinsics import pick
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.tries.trie.layout import KeyIndex, Pieces

NO_NUMBERS, NO_CODES = plain(np.empty(0, UINT32)), plain(np.empty(0, UINT64))
NO_PIECES = Pieces(NO_NUMBERS, NO_NUMBERS, NO_NUMBERS, NO_NUMBERS, NO_CODES, NO_CODES, NO_CODES, NO_NUMBERS)


class PiecesView(NamedTuple):
    """What a kernel needs in order to find an entry. The arrays are empty if there are no pieces."""

    starts: Annotated[HostArray, UINT32]
    sources: Annotated[HostArray, UINT32]
    rows: Annotated[HostArray, UINT32]

    @classmethod
    def of(cls, index: KeyIndex[HostArray]) -> PiecesView:
        pieces = index.pieces or NO_PIECES
        return cls(pieces.starts, pieces.sources, pieces.rows)


@inline
def piece_holding(firsts: HostArray, number: int) -> Any:
    """Returns the last piece whose start or source is not above `number`, or else piece 0. It has no branch to miss."""
    piece, left = ZERO, unsigned(firsts.size - 1)
    while left > ONE:
        half = left >> ONE
        piece = pick(unsigned(firsts[piece + half]) <= unsigned(number), piece + half, piece)
        left -= half
    return piece


@borrowing_kernel
def value_at(stored: HostArray, starts: HostArray, sources: HostArray, of_pieces: HostArray, rank: int) -> Any:
    """Returns the row or the code of an entry, given those of the stored entries and those of the pieces."""
    if not starts.size:
        return stored[unsigned(rank)]
    piece = piece_holding(starts, rank)
    if starts[piece] + 1 == starts[piece + ONE]:
        return of_pieces[piece]
    return stored[unsigned(rank) - starts[piece] + sources[piece]]


@inline
def row_at(rows: HostArray, pieces: PiecesView, rank: int) -> Any:
    return value_at(rows, pieces.starts, pieces.sources, pieces.rows, signed(rank))


@borrowing_kernel
def rank_of(ranks: HostArray, pieces: PiecesView, new_ranks: HostArray, row: int) -> int:
    """Returns the rank of a row's entry, or -1 if it has none."""
    rank = ranks[row] if row < ranks.size else new_ranks[row - ranks.size]
    if rank == NO_ROW or pieces.starts.size == 1:
        return -1
    if row >= ranks.size or not pieces.starts.size:
        return int(signed(rank))
    piece = piece_holding(pieces.sources, rank)
    moved = signed(rank) - signed(pieces.sources[piece]) + signed(pieces.starts[piece])
    is_there = pieces.rows[piece] < ranks.size and pieces.starts[piece] <= moved < pieces.starts[piece + ONE]
    return int(moved) if is_there else -1
