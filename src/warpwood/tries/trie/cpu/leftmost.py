"""The leftmost-longest matches in many short texts, on the CPU, where keys start at most of their bytes.

A walk from every byte would mostly find matches that an earlier one overlaps. So here a text has one walk at a time,
which starts where its last match ended. Each of a few *lanes* holds a text, and they take turns of one byte, so that
their cache misses overlap. A turn has no branch on whether its walk goes on, which nothing could predict.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import leading_zeros, local_scratch, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.devices.threads import map_tasks
from warpwood.tries.trie.cpu.boundaries import ScanInput, is_inner, may_match
from warpwood.tries.trie.cpu.edges import IS_KEY, SKIP, IndexView, children_of, find_byte_edge
from warpwood.tries.trie.cpu.pieces import row_at

LANES = 32  # at most 64
BLOCK = 1 << 17  # bytes of text for one task; its scratch stays in the second-level cache
LONGEST_TEXT = BLOCK // 4  # longer ones would leave most lanes idle
ROW, START, END = range(3)
# A lane's text and its end; its walk; the end and the rank plus 1 of that walk's longest match so far, or of none; and
# where its next match is written.
FIELDS = ("text", "end", "start", "at", "edge", "rank", "match_end", "match_rank", "slot")
STATE = np.dtype([("lanes", np.dtype([(field, UINT64) for field in FIELDS], align=True), (LANES,))], align=True)


def find_leftmost(index: Packed, texts: ScanInput, with_spans: bool, only_first: bool) -> list[HostArray]:
    """Returns the offsets of each text's matches, and their rows; and `with_spans` their starts and ends."""
    offsets, counts = texts.offsets, np.zeros(texts.offsets.size - 1, INT64)
    bounds = [
        *np.searchsorted(offsets, np.arange(0, texts.symbols.size, BLOCK, dtype=offsets.dtype)).tolist(),
        counts.size,
    ]

    def find(block: int) -> HostArray:
        first, last = bounds[block : block + 2]
        found = np.empty((END + 1 if with_spans else 1, offsets[last] - offsets[first]), UINT32)
        _walk_lanes(first, last, index, texts, only_first, found, counts)
        return found[:, : _close_gaps(first, last, index, offsets, counts, found)].copy()

    parts = map_tasks(find, len(bounds) - 1)
    lists, rows = primitives.offsets(counts), np.concatenate([part[ROW] for part in parts], dtype=INT64)
    if not with_spans:
        return [lists, rows]
    spans, done = np.empty((2, rows.size), INT64), 0
    for first, part in zip(bounds, parts, strict=False):
        np.add(part[START:], int(offsets[first]), out=spans[:, done : done + part.shape[1]], dtype=INT64)
        done += part.shape[1]
    return [lists, rows, *spans]


@inline
def _next_text(texts: ScanInput, text: int, last: int) -> Any:
    """Returns the first text from this one on that is neither empty nor null, or else `last`."""
    while text < last and (texts.offsets[text] == texts.offsets[text + 1] or (texts.nulls.size and texts.nulls[text])):
        text += 1
    return text


@inline
def _enter_text(lane: Any, offsets: HostArray, text: int, base: int, root: int) -> None:
    start = unsigned(offsets[text])
    lane.text, lane.end, lane.slot = text, offsets[text + 1], start - base
    lane.start, lane.at, lane.edge, lane.rank = start, start, root, ZERO
    lane.match_end, lane.match_rank = start + ONE, ZERO


@inline
def _find_edge(labels: HostArray, links: HostArray, symbols: HostArray, lane: Any) -> None:
    first, degree = children_of(labels, links, lane.edge)
    edge = find_byte_edge(labels, first, degree, unsigned(symbols[lane.at]))
    lane.edge = pick(edge < first + degree, edge, ZERO)
    prefetch(links, edge)


@inline
def _is_allowed(texts: ScanInput, lane: Any) -> bool:
    begin, start, stop = signed(texts.offsets[lane.text]), signed(lane.start), signed(lane.at + ONE)
    return not is_inner(texts.inner, start) and may_match(texts, begin, start, stop, signed(lane.end))


@inline
def _follow_edge(lane: Any, link: int, root: int, base: int, found: HostArray) -> Any:
    """Writes the match so far. If the walk ends, it keeps that and starts the next. Returns whether it kept one."""
    at, rank, is_key = lane.at + ONE, lane.rank + (link & SKIP), link & IS_KEY != ZERO
    match_end, match_rank = pick(is_key, at, lane.match_end), pick(is_key, rank + ONE, lane.match_rank)
    found[ROW, lane.slot] = match_rank - ONE
    if len(found) > 1:
        found[START, lane.slot], found[END, lane.slot] = lane.start - base, match_end - base
    ends = (link >> HALF == ZERO) | (at == lane.end)
    is_kept = ends & (match_rank != ZERO)
    lane.start, lane.at = pick(ends, match_end, lane.start), pick(ends, match_end, at)
    lane.edge, lane.rank = pick(ends, root, lane.edge), pick(ends, ZERO, rank)
    lane.match_end, lane.match_rank = match_end + unsigned(ends), pick(ends, ZERO, match_rank)
    lane.slot += unsigned(is_kept)
    return is_kept


@borrowing_kernel
def _walk_lanes(
    first: int, last: int, index: Packed, texts: ScanInput, only_first: bool, found: HostArray, counts: HostArray
) -> None:
    """Writes each text's matches, with ranks for rows, from the place of its first byte in the block on."""
    (labels, links, root, _), lanes = unpack(index, IndexView).edges, local_scratch(STATE).lanes
    symbols, offsets, base = texts.symbols, texts.offsets, unsigned(texts.offsets[first])
    has_rules, busy, text = texts.word_bits.size + texts.inner.size > 0, ZERO, _next_text(texts, first, last)
    while busy < LANES and text < last:
        _enter_text(lanes[busy], offsets, text, base, root)
        busy, text = busy + ONE, _next_text(texts, text + 1, last)
    while busy:
        for turn in range(busy):
            _find_edge(labels, links, symbols, lanes[turn])
        finished = ZERO
        for turn in range(busy):
            lane = lanes[turn]
            link = pick(lane.edge == ZERO, ZERO, links[lane.edge])  # edge 0 is nobody's child
            if has_rules and link & IS_KEY and not _is_allowed(texts, lane):
                link ^= IS_KEY
            prefetch(labels, link >> HALF)
            is_kept = _follow_edge(lane, link, root, base, found)
            finished |= unsigned((lane.at == lane.end) | (only_first & is_kept)) << turn
        while finished:  # from the last lane down, so that one which moves has had its turn
            turn = unsigned(63) - leading_zeros(finished)
            lane, finished = lanes[turn], finished ^ ONE << turn
            counts[lane.text] = lane.slot + base - unsigned(offsets[lane.text])
            if text < last:
                _enter_text(lane, offsets, text, base, root)
                text = _next_text(texts, text + 1, last)
            else:
                busy -= ONE
                lanes[turn] = lanes[busy]


@borrowing_kernel
def _close_gaps(first: int, last: int, index: Packed, offsets: HostArray, counts: HostArray, found: HostArray) -> int:
    """Moves the matches to the front, turns their ranks into rows, and counts them."""
    (_, rows, pieces), total = unpack(index, IndexView), ZERO
    for text in range(first, last):
        start = unsigned(offsets[text] - offsets[first])
        for slot in range(start, start + unsigned(counts[text])):
            rank = found[ROW, slot]
            found[ROW, total] = row_at(rows, pieces, rank) if pieces.starts.size else rows[rank]
            for field in range(START, len(found)):
                found[field, total] = found[field, slot]
            total += ONE
    return int(signed(total))
