"""Reads and changes the rows and weights of a trie's entries, on the CPU.

An update leaves the stored arrays as they are, and writes a new list of pieces, cut at the ranks that it changes. Once
that list is a few times the square root of the rows, the pieces are joined into new arrays. So a run of small updates
spends about as long on copying lists as on joining them, and each takes a few microseconds in a million rows.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT32, UINT64, HostArray, flat, plain
from warpwood.devices.cpu.binary_search import upper_bound
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.pieces import NO_CODES, NO_NUMBERS, NO_PIECES, PiecesView, piece_holding, rank_of, value_at
from warpwood.tries.trie.cpu.tournament import Tournament, best_in_tournament, tournament
from warpwood.tries.trie.layout import KeyIndex, NewEntries, Pieces, Ranking, Totals, TrieLayout

GRAIN = 1 << 16
AHEAD = unsigned(16)  # how far a gather prefetches
COPIED = 1 << 18  # values that are worth waking a thread for
PIECES_PER_ROOT = 3  # times the square root of the rows; more are joined less often, but make each update longer
INSERT, DELETE, REWEIGH = range(3)
UNKNOWN = NO_ROW  # in `Pieces.bests`, until the piece has been searched
NO_RANKS = plain(np.empty(0, INT64))


def rows_at(index: KeyIndex[HostArray], ranks: HostArray) -> HostArray:
    pieces, rows = index.pieces or NO_PIECES, np.empty(ranks.size, INT64)
    run_ranges(
        _gather, ranks.size, GRAIN, index.rows, pieces.starts, pieces.sources, pieces.rows, flat(ranks), -1, rows
    )
    return rows


def codes_at(layout: TrieLayout[HostArray], ranks: HostArray, fill: int) -> HostArray:
    pieces, codes = layout.index.pieces or NO_PIECES, np.empty(ranks.size, UINT64)
    given = layout.ranking.codes, pieces.starts, pieces.sources, pieces.codes
    run_ranges(_gather, ranks.size, GRAIN, *given, flat(ranks), unsigned(fill), codes)
    return codes


def ranks_of(index: KeyIndex[HostArray], rows: HostArray, missing: int) -> HostArray:
    pieces, ranks = index.pieces or NO_PIECES, np.empty(rows.size, INT64)
    given = index.ranks, pieces.starts, pieces.sources, pieces.rows, pieces.new_ranks
    run_ranges(_find_ranks, rows.size, GRAIN, *given, flat(rows), missing, ranks)
    return ranks


def flag_known(ranks: HostArray, nulls: HostArray | None) -> HostArray:
    return flat(np.greater_equal(ranks, 0, dtype=BOOL) if nulls is None else (ranks >= 0) | nulls)


def total_weights(
    ranks: HostArray, order: HostArray, weights: HostArray, before: HostArray | None
) -> Totals[HostArray]:
    distinct, totals = np.empty(ranks.size, INT64), np.empty(ranks.size, weights.dtype)
    weights = flat(weights)
    given = flat(ranks), order, weights, weights[:0] if before is None else flat(before), weights.dtype == INT64
    fault = _total_runs(*given, distinct, totals)
    return Totals(distinct, totals, None if fault == ranks.size else fault)


def set_codes(layout: TrieLayout[HostArray], ranks: HostArray, codes: HostArray) -> TrieLayout[HostArray]:
    new_ranks = (layout.index.pieces or NO_PIECES).new_ranks
    return _edit(layout, REWEIGH, ranks, NO_NUMBERS, codes, new_ranks)


def insert(layout: TrieLayout[HostArray], new: NewEntries[HostArray]) -> tuple[TrieLayout[HostArray], HostArray]:
    index, positions = layout.index, flat(new.positions)
    earlier, rows = (index.pieces or NO_PIECES).new_ranks, new.rows + np.uint32(index.row_count)
    new_ranks, known = (
        np.empty(earlier.size + new.ranks.size, UINT32),
        NO_RANKS if new.known is None else flat(new.known),
    )
    _move_ranks(earlier, positions, 1, new_ranks)
    _rank_new_rows(new.ranks, known, positions, new_ranks[earlier.size :])
    found = np.empty(new.ranks.size, INT64) if new.known is None else rows_at(index, known)
    _list_new_rows(new.ranks, rows, known.size > 0, found)
    return _edit(layout, INSERT, positions, rows, NO_CODES if new.codes is None else new.codes, new_ranks), found


def delete(layout: TrieLayout[HostArray], ranks: HostArray) -> TrieLayout[HostArray]:
    earlier = (layout.index.pieces or NO_PIECES).new_ranks
    new_ranks = np.empty(earlier.size, UINT32)
    _move_ranks(earlier, flat(ranks), -1, new_ranks)
    return _edit(layout, DELETE, ranks, NO_NUMBERS, NO_CODES, new_ranks)


def join_pieces(layout: TrieLayout[HostArray]) -> TrieLayout[HostArray]:
    index, pieces, codes = layout.index, layout.index.pieces, layout.ranking.codes
    if pieces is None:
        return layout
    rows, ranks = index.rows, index.ranks
    if pieces.new_ranks.size or pieces.starts[-1] != rows.size:  # or else only weights have changed
        rows, ranks = _joined(rows, pieces, pieces.rows), _joined_ranks(index, pieces)
    codes = None if codes is None else _joined(codes, pieces, pieces.codes)
    ranking = Ranking(codes, layout.ranking.dtype, *tournament(rows, codes))
    return replace(layout, index=replace(index, rows=rows, ranks=ranks, pieces=None), ranking=ranking)


def _edit(
    layout: TrieLayout[HostArray],
    action: int,
    ranks: HostArray,
    rows: HostArray,
    codes: HostArray,
    new_ranks: HostArray,
) -> TrieLayout[HostArray]:
    """Inserts before, deletes or reweighs the entries at some sorted ranks. A rank of -1 is skipped."""
    index, ranking = layout.index, layout.ranking
    old, stored_codes = index.pieces or _one_piece(layout), NO_CODES if ranking.codes is None else ranking.codes
    room = old.starts.size + 2 * ranks.size
    columns, new_codes = np.empty((4, room), UINT32), np.empty(room, UINT64)
    given = index.rows, stored_codes, old.starts, old.sources, old.bests, old.rows, old.codes
    count = _cut_pieces(*given, action, flat(ranks), flat(rows), flat(codes), columns, new_codes)

    is_full = count + new_ranks.size > PIECES_PER_ROOT * math.isqrt(index.row_count)
    if not is_full:
        winner_codes = NO_CODES if ranking.winner_codes is None else ranking.winner_codes
        _find_bests(index.rows, stored_codes, ranking.winners, winner_codes, count, columns, new_codes)
    columns.setflags(write=False)
    starts, sources, bests, rows = (
        columns[0, : count + 1],
        columns[1, : count + 1],
        columns[2, :count],
        columns[3, :count],
    )
    codes = flat(new_codes[:count])
    winners: Any = (NO_CODES, NO_CODES) if is_full else tournament(rows, codes)
    pieces = Pieces(starts, sources, bests, rows, codes, winners[0], winners[1], flat(new_ranks))
    layout = replace(layout, index=replace(index, pieces=pieces))
    return join_pieces(layout) if is_full else layout


def _one_piece(layout: TrieLayout[HostArray]) -> Pieces[HostArray]:
    """Returns the stored entries as one piece, or as none if there are none."""
    rows, codes = layout.index.rows[:1], layout.ranking.codes
    bounds, bests = plain(np.array([0, layout.index.rows.size][: rows.size + 1], UINT32)), np.full(1, UNKNOWN, UINT32)
    codes = plain(np.zeros(1, UINT64) if codes is None else codes[:1])
    return Pieces(bounds, bounds, plain(bests), rows, codes, NO_CODES, NO_CODES, NO_NUMBERS)


def _joined(stored: HostArray, pieces: Pieces[HostArray], of_pieces: HostArray) -> HostArray:
    joined = np.empty(pieces.starts[-1], stored.dtype)
    run_ranges(_copy_pieces, joined.size, COPIED, stored, pieces.starts, pieces.sources, of_pieces, joined)
    return plain(joined)


def _joined_ranks(index: KeyIndex[HostArray], pieces: Pieces[HostArray]) -> HostArray:
    moved, ranks = np.full(index.rows.size + 1, NO_ROW, UINT32), np.empty(index.row_count, UINT32)
    _list_moved_ranks(pieces.starts, pieces.sources, pieces.rows, index.ranks.size, moved)
    run_ranges(_look_up_ranks, index.ranks.size, COPIED, index.ranks, moved, ranks)
    ranks[index.ranks.size :] = pieces.new_ranks
    return plain(ranks)


@borrowing_kernel
def _gather(
    start: int,
    stop: int,
    stored: HostArray,
    starts: HostArray,
    sources: HostArray,
    of_pieces: HostArray,
    ranks: HostArray,
    fill: int,
    values: HostArray,
) -> None:
    for item in range(unsigned(start), unsigned(stop)):
        prefetch(stored, ranks[min(item + AHEAD, unsigned(stop - 1))])  # few entries have moved far
        if ranks[item] < 0:
            values[item] = fill
        elif starts.size:
            values[item] = value_at(stored, starts, sources, of_pieces, ranks[item])
        else:
            values[item] = stored[unsigned(ranks[item])]


@borrowing_kernel
def _find_ranks(
    start: int,
    stop: int,
    stored: HostArray,
    starts: HostArray,
    sources: HostArray,
    piece_rows: HostArray,
    new_ranks: HostArray,
    rows: HostArray,
    missing: int,
    ranks: HostArray,
) -> None:
    pieces = PiecesView(starts, sources, piece_rows)
    for item in range(unsigned(start), unsigned(stop)):
        prefetch(stored, rows[min(item + AHEAD, unsigned(stop - 1))])
        if rows[item] < 0:
            ranks[item] = -1
        else:
            rank = rank_of(stored, pieces, new_ranks, rows[item])
            ranks[item] = missing if rank < 0 else rank


@borrowing_kernel
def _total_runs(
    ranks: HostArray,
    order: HostArray,
    weights: HostArray,
    before: HostArray,
    integers: bool,
    distinct: HostArray,
    totals: HostArray,
) -> int:
    """Returns the first item at which a sum overflows or becomes NaN, or else the number of items."""
    fault, head = ranks.size, 0
    for place in range(order.size):
        item = order[place]
        distinct[place], totals[place] = -1, 0
        if ranks[item] < 0:
            continue
        if not place or ranks[order[place - 1]] != ranks[item]:
            head, distinct[place] = place, ranks[item]
            totals[head] = before[item] if before.size else weights[item]
        total, weight = totals[head], weights[item]
        totals[head] = total + weight if before.size else weight
        overflows = integers and (total > 2**63 - 1 - weight if weight > 0 else total < -(2**63) - weight)
        if before.size and (overflows or totals[head] != totals[head]):
            fault = min(fault, item)
    return fault


@borrowing_kernel
def _move_ranks(ranks: HostArray, positions: HostArray, sign: int, moved: HostArray) -> None:
    """Writes where each rank is once entries are inserted before, or deleted at, the sorted positions."""
    for row in range(ranks.size):
        rank = signed(ranks[row])
        passed = upper_bound(positions, 0, positions.size, rank)
        is_gone = rank == NO_ROW or (sign < 0 and passed > 0 and positions[passed - 1] == rank)
        moved[row] = NO_ROW if is_gone else rank + sign * passed


@borrowing_kernel
def _rank_new_rows(own_ranks: HostArray, known: HostArray, positions: HostArray, ranks: HostArray) -> None:
    for row in range(own_ranks.size):
        if own_ranks[row] != NO_ROW:
            ranks[row] = positions[own_ranks[row]] + own_ranks[row]
        elif known.size and known[row] >= 0:
            ranks[row] = known[row] + upper_bound(positions, 0, positions.size, known[row])
        else:
            ranks[row] = NO_ROW


@borrowing_kernel
def _list_new_rows(own_ranks: HostArray, rows: HostArray, has_known: bool, found: HostArray) -> None:
    for row in range(own_ranks.size):
        if own_ranks[row] != NO_ROW:
            found[row] = rows[own_ranks[row]]
        elif not has_known:
            found[row] = -1


@inline
def _copy_run(source: HostArray, first: int, count: int, added: int, target: HostArray, at: int) -> None:
    for step in range(count):
        target[at + step] = source[first + step] + unsigned(added)


@inline
def _write_piece(columns: HostArray, piece: int, start: int, source: int, best: int, row: int) -> None:
    columns[0, piece], columns[1, piece], columns[2, piece], columns[3, piece] = start, source, best, row


@borrowing_kernel
def _cut_pieces(
    stored_rows: HostArray,
    stored_codes: HostArray,
    starts: HostArray,
    sources: HostArray,
    bests: HostArray,
    piece_rows: HostArray,
    piece_codes: HostArray,
    action: int,
    ranks: HostArray,
    rows: HostArray,
    codes: HostArray,
    columns: HostArray,
    new_codes: HostArray,
) -> int:
    """Writes the new pieces' starts, sources, bests and rows to `columns`, and returns how many there are."""
    piece, count = ZERO, ZERO  # the old piece that comes next, and the new ones so far
    done, shift = 0, 0  # the old rank that comes next, and how far it moves
    for edit in range(ranks.size + 1):
        until = ranks[edit] if edit < ranks.size else signed(starts[-1])
        while done < until:
            if done == starts[piece] and starts[piece + ONE] <= until:
                whole = (piece_holding(starts, until) if until < starts[-1] else unsigned(starts.size - 1)) - piece
                _copy_run(starts, piece, whole, shift, columns[0], count)
                _copy_run(sources, piece, whole, 0, columns[1], count)
                _copy_run(bests, piece, whole, 0, columns[2], count)
                _copy_run(piece_rows, piece, whole, 0, columns[3], count)
                _copy_run(piece_codes, piece, whole, 0, new_codes, count)
                piece, count, done = piece + whole, count + whole, signed(starts[piece + whole])
                continue
            source = signed(sources[piece]) + done - starts[piece]
            _write_piece(columns, count, done + shift, source, UNKNOWN, stored_rows[source])
            new_codes[count] = stored_codes[source] if stored_codes.size else ZERO
            count, done = count + ONE, min(signed(starts[piece + ONE]), until)
            piece += unsigned(done == starts[piece + ONE])
        if edit == ranks.size or until < 0:
            continue
        source = signed(sources[piece]) + done - starts[piece]
        if action != DELETE:
            row = rows[edit] if action == INSERT else value_at(stored_rows, starts, sources, piece_rows, done)
            _write_piece(columns, count, done + shift, source, 0, row)
            new_codes[count] = codes[edit] if codes.size else ZERO
            count += ONE
        shift += (action == INSERT) - (action == DELETE)
        if action != INSERT:
            done += 1
            piece += unsigned(done == starts[piece + ONE])
    _write_piece(columns, count, done + shift, stored_rows.size, 0, 0)
    return int(signed(count))


@borrowing_kernel
def _find_bests(
    rows: HostArray,
    codes: HostArray,
    winners: HostArray,
    winner_codes: HostArray,
    count: int,
    columns: HostArray,
    piece_codes: HostArray,
) -> None:
    """Finds the best entry of each piece that was cut."""
    stored = Tournament(rows, codes, winners, winner_codes)
    for piece in range(unsigned(count)):
        if columns[2, piece] != UNKNOWN:
            continue
        source, length = signed(columns[1, piece]), signed(columns[0, piece + ONE] - columns[0, piece])
        columns[2, piece] = 0
        if length > 1:
            piece_codes[piece], winner = best_in_tournament(stored, source, source + length)
            columns[2, piece], columns[3, piece] = signed(winner & LOW_HALF) - source, winner >> HALF


@borrowing_kernel
def _copy_pieces(
    start: int,
    stop: int,
    stored: HostArray,
    starts: HostArray,
    sources: HostArray,
    of_pieces: HostArray,
    joined: HostArray,
) -> None:
    piece, rank = piece_holding(starts, start), unsigned(start)
    while rank < unsigned(stop):
        end, shift = min(unsigned(starts[piece + ONE]), unsigned(stop)), unsigned(sources[piece]) - starts[piece]
        if starts[piece] + 1 == starts[piece + ONE]:
            joined[rank] = of_pieces[piece]
        else:
            for copied in range(rank, end):
                joined[copied] = stored[copied + shift]
        piece, rank = piece + ONE, end


@borrowing_kernel
def _list_moved_ranks(
    starts: HostArray, sources: HostArray, rows: HostArray, stored_rows: int, moved: HostArray
) -> None:
    for piece in range(rows.size):
        if rows[piece] < stored_rows:
            shift = unsigned(sources[piece]) - starts[piece]
            for rank in range(unsigned(starts[piece]), unsigned(starts[piece + 1])):
                moved[rank + shift] = rank


@borrowing_kernel
def _look_up_ranks(start: int, stop: int, ranks: HostArray, moved: HostArray, new_ranks: HostArray) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        new_ranks[row] = moved[min(unsigned(ranks[row]), unsigned(moved.size - 1))]
