"""Maps positions in a segment to its live entries, on the CPU. layout.py defines positions, ranks and tombstones."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, HostArray, flat, plain
from warpwood.devices.cpu.binary_search import binary_search, lower_bound
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import code_at, local_record, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for, bits_of, order_of
from warpwood.devices.cpu.packing import Packed, pack, unpack
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.layout import Candidates, Queries, Segment, Tombstones

GRAIN = 1 << 14
INTERLEAVED = unsigned(128)  # queries whose cache misses overlap
INDICES = np.dtype([("of", "i8", int(INTERLEAVED))])
SIGN_BIT = unsigned(2**63)  # flipping it turns a pair into its code
NO_NUMBERS, NO_PAIRS, ALL_EXACT = (plain(np.empty(0, dtype)) for dtype in (INT64, UINT64, UINT8))


class TombstoneView(NamedTuple):
    """The kernels' view of `Tombstones`."""

    positions: Annotated[HostArray, UINT32]
    blocks: Annotated[HostArray, UINT32]
    shift: Annotated[int, UINT64]


class SegmentView(NamedTuple):
    """The kernels' view of a `Segment`."""

    codes: HostArray
    rows: Annotated[HostArray, UINT32]
    pairs: Annotated[HostArray, UINT64]
    removed: TombstoneView


def pack_tombstones(removed: Tombstones[HostArray] | None) -> Packed:
    return pack(tombstone_view(removed))


def pack_segment(segment: Segment[HostArray]) -> Packed:
    keys, pairs = segment.keys, NO_PAIRS if segment.pairs is None else segment.pairs.levels
    return pack(SegmentView(keys.levels, keys.rows, pairs, tombstone_view(segment.removed)), keys.levels.dtype)


def tombstone_view(removed: Tombstones[HostArray] | None) -> TombstoneView:
    if removed is None:
        return TombstoneView(np.empty(0, UINT32), np.zeros(2, UINT32), HALF)
    return TombstoneView(removed.positions, removed.index, removed.shift)


NONE_REMOVED = pack_tombstones(None)


def flat_fits(fits: HostArray | None) -> HostArray:
    return ALL_EXACT if fits is None else _flat(fits)


def count_live(
    removed: Tombstones[HostArray] | None, starts: HostArray | None, stops: HostArray, earlier: HostArray | None
) -> HostArray:
    starts = np.zeros((), INT64) if starts is None else starts
    counts = np.empty(stops.shape or starts.shape, INT64)
    given = NONE_REMOVED if removed is None else removed.view, _flat(starts), _flat(stops), _flat(earlier)
    run_ranges(_count_live, counts.size, 4 * GRAIN, *given, counts.ravel())
    return counts


def locate(removed: Tombstones[HostArray], ranks: HostArray) -> HostArray:
    positions = np.empty(ranks.size, INT64)
    run_ranges(_locate, ranks.size, 4 * GRAIN, plain(removed.positions), _flat(ranks), positions)
    return positions


def find_in_group(
    segment: Segment[HostArray], positions: HostArray, queries: Queries[HostArray], earlier: HostArray | None
) -> HostArray:
    rows = np.full(positions.shape, -1, INT64) if earlier is None else earlier
    query_arrays = bits_of(queries.values), flat_fits(queries.fits)
    given = segment.view, _flat(positions), _flat(queries.groups), *query_arrays, order_of(segment.keys.dtype)
    run_ranges(_find_in_group, positions.size, GRAIN, *given, rows.ravel())
    return rows


def neighbours(
    segment: Segment[HostArray],
    positions: HostArray,
    groups: HostArray | None,
    before: bool,
    with_keys: bool,
    best: Candidates[HostArray] | None,
) -> Candidates[HostArray]:
    tree, is_first = segment.keys, best is None
    if best is None:
        best = Candidates(np.empty(positions.shape if with_keys else 0, tree.dtype), np.empty(positions.shape, INT64))
    given = segment.view, _flat(positions), _flat(groups), order_of(tree.dtype), before, is_first
    found = best.keys.ravel().view(tree.levels.dtype), best.rows.ravel()
    run_ranges(_neighbours, positions.size, GRAIN, *given, *found)
    return best


def _flat(array: HostArray | None) -> HostArray:
    return NO_NUMBERS if array is None else flat(array)


@inline
def removed_before(positions: HostArray, blocks: HostArray, shift: int, position: int) -> Any:
    """Returns how many tombstones lie below the unsigned position."""
    block = position >> shift
    return unsigned(lower_bound(positions, blocks[block], blocks[block + ONE], position))


@inline
def is_removed(positions: HostArray, blocks: HostArray, shift: int, position: int) -> Any:
    before = removed_before(positions, blocks, shift, position)
    return before < unsigned(positions.size) and positions[before] == position


# Tombstone i has tombstones[i] - i live entries before it.
_tombstones_before_rank = binary_search(lambda tombstones, index, rank: tombstones[index] - signed(index) <= rank)


@inline
def _position_of(tombstones: HostArray, rank: int) -> int:
    return rank + _tombstones_before_rank(tombstones, 0, tombstones.size, rank)


@borrowing_kernel
def _count_live(
    start: int,
    stop: int,
    removed: Packed,
    starts: HostArray,
    stops: HostArray,
    earlier: HostArray,
    counts: HostArray,
) -> None:
    positions, blocks, shift = unpack(removed, TombstoneView)
    if starts.size == stops.size == counts.size and not (positions.size or earlier.size):  # this loop vectorizes
        for query in range(unsigned(start), unsigned(stop)):
            counts[query] = max(stops[query] - starts[query], 0)
        return
    start_step, stop_step = unsigned(starts.size > 1), unsigned(stops.size > 1)
    for query in range(unsigned(start), unsigned(stop)):
        low = unsigned(starts[query * start_step])
        high = max(unsigned(stops[query * stop_step]), low)
        if positions.size:
            low -= removed_before(positions, blocks, shift, low)
            high -= removed_before(positions, blocks, shift, high)
        counts[query] = signed(high - low) + (earlier[query] if earlier.size else 0)


@borrowing_kernel
def _locate(start: int, stop: int, tombstones: HostArray, ranks: HostArray, positions: HostArray) -> None:
    skipped = 0  # ranks mostly come in runs, so the last count of tombstones is tried first
    for query in range(start, stop):
        position = ranks[query] + skipped
        is_past_last = skipped == 0 or tombstones[skipped - 1] < position
        if not (is_past_last and (skipped == tombstones.size or position < tombstones[skipped])):
            position = _position_of(tombstones, ranks[query])
            skipped = position - ranks[query]
        positions[query] = position


@borrowing_kernel
def _entries_beside(
    segment: SegmentView, positions: HostArray, groups: HostArray, before: bool, indices: HostArray
) -> None:
    """Writes the key index of the live entry beside each position, or -1 if its group has none."""
    _, rows, pairs, (tombstones, blocks, shift) = segment
    for query in range(unsigned(positions.size)):
        position = positions[query] - before
        if tombstones.size and position >= 0 and is_removed(tombstones, blocks, shift, unsigned(position)):
            rank = position - signed(removed_before(tombstones, blocks, shift, unsigned(position))) - before
            position = _position_of(tombstones, rank) if rank >= 0 else -1
        indices[query] = position if position < rows.size else -1
        prefetch(pairs, position if groups.size else 0)
    for query in range(unsigned(positions.size)):
        if groups.size and indices[query] >= 0:
            pair = pairs[unsigned(indices[query])] ^ SIGN_BIT
            indices[query] = signed(pair & LOW_HALF) if signed(pair >> HALF) == groups[query] else -1
        prefetch(rows, indices[query])


@borrowing_kernel
def _find_in_group(
    start: int,
    stop: int,
    packed: Packed,
    positions: HostArray,
    groups: HostArray,
    queries: HostArray,
    fits: HostArray,
    order: Order,
    found: HostArray,
) -> None:
    segment = unpack(packed, SegmentView)
    indices, codes, rows = local_record(INDICES).of[:], segment.codes, segment.rows
    for first in range(unsigned(start), unsigned(stop), INTERLEAVED):
        last = min(first + INTERLEAVED, unsigned(stop))
        _entries_beside(segment, positions[first:last], groups[first:last], False, indices)
        for query in range(first, last):
            index = indices[query - first]
            may_match = index >= 0 and found[query] < 0 and not (fits.size and fits[query])
            if may_match and codes[unsigned(index)] == code_at(queries, query, order):
                found[query] = rows[unsigned(index)]


@borrowing_kernel
def _neighbours(
    start: int,
    stop: int,
    packed: Packed,
    positions: HostArray,
    groups: HostArray,
    order: Order,
    before: bool,
    is_first: bool,
    best_keys: HostArray,
    best_rows: HostArray,
) -> None:
    segment = unpack(packed, SegmentView)
    indices, codes, rows = local_record(INDICES).of[:], segment.codes, segment.rows
    for first in range(unsigned(start), unsigned(stop), INTERLEAVED):
        last = min(first + INTERLEAVED, unsigned(stop))
        _entries_beside(segment, positions[first:last], groups[first:last], before, indices)
        for member in range(last - first if best_keys.size else ZERO):
            prefetch(codes, indices[member])
        for query in range(first, last):
            index = indices[query - first]
            entry = unsigned(index)
            if not best_keys.size:
                best_rows[query] = -1 if index < 0 else signed(rows[entry])
            elif index < 0:
                if is_first:
                    best_keys[query], best_rows[query] = 0, -1
            elif is_first or best_rows[query] < 0 or (codes[entry] >= code_at(best_keys, query, order)) == before:
                best_keys[query], best_rows[query] = bits_for(unsigned(codes[entry]), order), rows[entry]
