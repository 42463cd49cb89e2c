"""Scanning on the CPU: a walk down the automaton from every byte at which a key might start.

The walks of a window of bytes advance together, one byte each in a round, and those that fall off are dropped with no
branch to mispredict. Threads take ranges of starting bytes, and read on past their ends as far as a text goes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray, flat, plain
from warpwood.core.strings.sequences import Keys, OneString
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.binary_search import upper_bound
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.cpu.packing import Packed, as_unsigned, unpack
from warpwood.devices.threads import TASKS_PER_THREAD, map_ranges, thread_count
from warpwood.tries.trie.cpu import leftmost
from warpwood.tries.trie.cpu.bloom import NO_FILTERS, make_filters, possible_starts
from warpwood.tries.trie.cpu.boundaries import ScanInput, is_inner, may_match
from warpwood.tries.trie.cpu.edges import (
    IS_KEY,
    NO_NULLS,
    SKIP,
    AutomatonView,
    IndexView,
    children_of,
    find_byte_edge,
    flat_keys,
    flat_nulls,
)
from warpwood.tries.trie.cpu.pieces import row_at
from warpwood.tries.trie.layout import KeyIndex, ScanOptions

GRAIN = 1 << 15
WAVE = 1 << 19  # bytes for each thread, after which overlapping candidates are dropped, so that they never pile up
WINDOW = 4096  # bytes whose walks advance together; their state stays in the cache
FEWEST_WALKS = 3072  # a window with fewer is widened, so that its longest walks still overlap their cache misses
# The method of leftmost.py is the faster one if keys start at over this share of the bytes. That is estimated from some
# pieces of this many bytes, if the texts have enough to pay for it.
DENSE, PIECES, PIECE_BYTES, SAMPLED_FROM = 0.25, 8, 64, 1 << 14
DENSE_FOR_WORDS = 0.6  # there, each key that a lane passes costs a missed branch
# A walk from one of a window's starts, its *owner*. A *hit*, a key that a walk passed, uses `edge` to link to the next.
WALK = np.dtype([(field, UINT64) for field in ("edge", "rank", "at", "owner")], align=True)
# An owner: its text, where that ends, and the first and last of its hits.
OWNER = np.dtype([(field, UINT64) for field in ("text", "end", "head", "tail")], align=True)
NO_HIT = ~ZERO
TEXT, START, END, ROW = range(4)
NO_BITS = flat(np.empty(0, UINT32))


def scan(
    index: KeyIndex[HostArray], texts: Keys[HostArray], options: ScanOptions[HostArray]
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    overlapping, word_bits = options.overlapping, NO_BITS if options.word_bits is None else options.word_bits
    if type(texts) is OneString and options.starts is None and len(texts.content) < 2 * GRAIN:
        found = _find_in_one(index.view, texts.content, texts.offsets, word_bits, overlapping)
        return found[TEXT], found[START], found[END], found[ROW]
    given = _scan_input(texts, options)
    if not overlapping and _suits_lanes(index.view, given):
        offsets, row, start, end = leftmost.find_leftmost(index.view, given, with_spans=True, only_first=False)
        return primitives.expand(offsets, row.size, None), start, end, row
    parts = _find_in_waves(given.symbols.size, overlapping, (index.view, *given, overlapping))
    if len(parts) == 1:
        return parts[0][TEXT], parts[0][START], parts[0][END], parts[0][ROW]
    text, start, end, row = (np.concatenate([part[field] for part in parts]) for field in range(4))
    return text, start, end, row


def list_rows(
    index: KeyIndex[HostArray], texts: Keys[HostArray], options: ScanOptions[HostArray], only_first: bool
) -> tuple[HostArray, HostArray]:
    given = _scan_input(texts, options)
    if _suits_lanes(index.view, given):
        offsets, rows = leftmost.find_leftmost(index.view, given, with_spans=False, only_first=only_first)
        return rows, offsets
    parts = _find_in_waves(given.symbols.size, False, (index.view, *given, False))
    text, rows = (np.concatenate([part[field] for part in parts]) for field in (TEXT, ROW))
    return rows, primitives.offsets(np.bincount(text, minlength=texts.count).astype(INT64, copy=False))


def _scan_input(texts: Keys[HostArray], options: ScanOptions[HostArray]) -> ScanInput:
    word_bits, inner = (NO_BITS if bits is None else bits for bits in (options.word_bits, options.inner))
    filters = NO_FILTERS if options.starts is None else plain(make_filters(*flat_keys(options.starts)))
    return ScanInput(*flat_keys(texts), flat_nulls(texts), word_bits, inner, filters)


def _suits_lanes(index: Packed, texts: ScanInput) -> bool:
    size, offsets = texts.symbols.size, texts.offsets
    if size < SAMPLED_FROM or offsets.size <= leftmost.LANES // 2 or np.diff(offsets).max() > leftmost.LONGEST_TEXT:
        return False
    given, step = (index, *texts._replace(word_bits=NO_BITS), False), size // PIECES
    starts = sum(_find_all(first, first + PIECE_BYTES, *given).shape[1] for first in range(0, PIECES * step, step))
    return starts > (DENSE_FOR_WORDS if texts.word_bits.size else DENSE) * PIECES * PIECE_BYTES


def _find_in_waves(size: int, overlapping: bool, given: tuple[Any, ...]) -> list[HostArray]:
    """Returns the matches in parts, which all threads find. `given` are the last arguments of `_find_all`."""
    parts, free, wave = [], 0, max(size, 1) if overlapping or size <= WAVE else WAVE * thread_count()
    for first in range(0, max(size, 1), wave):
        for part in _find_in_parts(first, min(wave, size - first), given):
            if not overlapping:
                kept, free = _keep_leftmost(part, free)
                part = part[:, :kept].copy()
            parts.append(part)
    return parts


def _find_in_parts(first: int, size: int, given: tuple[Any, ...]) -> list[HostArray]:
    def find(part: slice) -> HostArray:
        return _find_all(first + part.start, first + part.stop, *given)

    return map_ranges(find, size, GRAIN, TASKS_PER_THREAD)


@kernel
def _walk_together(
    edges: AutomatonView, symbols: HostArray, owners: HostArray, walks: HostArray, hits: HostArray
) -> tuple[HostArray, int]:
    """Lists the keys that the walks pass, shorter ones first. `hits` may be replaced by a longer array."""
    labels, links, _, _ = borrowed(edges)
    size, hit_count = unsigned(walks.size), ZERO
    while size:
        if hit_count + size > hits.size:
            hits = np.concatenate((hits, hits))
        for member in range(size):
            walk = walks[member]
            first, degree = children_of(labels, links, walk.edge)
            edge = find_byte_edge(labels, first, degree, unsigned(symbols[walk.at]))
            walk.edge = pick(edge < first + degree, edge, ZERO)  # edge 0 is nobody's child
            prefetch(links, edge)
        kept = ZERO
        for member in range(size):
            walk, hit, onward = walks[member], hits[hit_count], walks[kept]
            edge, at, owner = walk.edge, walk.at + ONE, walk.owner
            link = pick(edge == ZERO, ZERO, links[edge])
            rank = walk.rank + (link & SKIP)
            hit.rank, hit.at, hit.owner = rank, at, owner
            hit_count += unsigned(link & IS_KEY != ZERO)
            onward.edge, onward.rank, onward.at, onward.owner = edge, rank, at, owner
            kept += unsigned((link >> HALF != ZERO) & (at < owners[owner].end))
            prefetch(labels, link >> HALF)
        size = kept
    return hits, signed(hit_count)


@inline
def _start_walks(texts: ScanInput, text: int, starts: HostArray, root: int, owners: HostArray, walks: HostArray) -> int:
    """Fills in the OWNER of each start, which is in `text` or a later one, and starts a walk unless it is ruled out."""
    size = 0
    for owner in range(starts.size):
        while texts.offsets[text + 1] <= starts[owner]:
            text += 1
        owners[owner].text, owners[owner].end, owners[owner].head = text, texts.offsets[text + 1], NO_HIT
        walk = walks[size]
        walk.edge, walk.rank, walk.at, walk.owner = root, ZERO, starts[owner], owner
        size += not (texts.nulls.size and texts.nulls[text]) and not is_inner(texts.inner, starts[owner])
    return size


@inline
def _chain_hits(texts: ScanInput, hits: HostArray, starts: HostArray, owners: HostArray, overlapping: bool) -> None:
    """Chains to each owner those of its hits that count as matches; without `overlapping`, only the longest."""
    for index in range(hits.size):
        hit = hits[index]
        owner, start, stop = owners[hit.owner], starts[hit.owner], signed(hit.at)
        if not may_match(texts, signed(texts.offsets[owner.text]), start, stop, signed(owner.end)):
            continue
        if owner.head == NO_HIT or not overlapping:
            owner.head = index
        else:
            hits[owner.tail].edge = index
        hit.edge, owner.tail = NO_HIT, index


@inline
def _list_matches(
    hits: HostArray, starts: HostArray, owners: HostArray, trie: IndexView, found: HostArray, count: int
) -> int:
    for owner in range(starts.size):
        index = owners[owner].head
        while index != NO_HIT:
            found[TEXT, count], found[START, count] = owners[owner].text, starts[owner]
            rank = hits[index].rank
            found[END, count] = hits[index].at
            found[ROW, count] = row_at(trie.rows, trie.pieces, rank) if trie.pieces.starts.size else trie.rows[rank]
            count, index = count + 1, hits[index].edge
    return count


@kernel
def _find_all(
    start: int,
    stop: int,
    index: Packed,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    word_bits: HostArray,
    inner: HostArray,
    filters: HostArray,
    overlapping: bool,
) -> HostArray:
    """Returns the matches that start in a range, in order."""
    trie, room = unpack(index, IndexView), min(FEWEST_WALKS + WINDOW, stop - start)
    texts = borrowed(ScanInput(symbols, offsets, nulls, word_bits, inner, filters))
    owners, walks, hits = np.empty(room, OWNER), np.empty(room, WALK), np.empty(4 * room, WALK)
    starts, flags = np.empty(room, np.int64), np.empty(room, np.uint8)
    found, count = np.empty((4, room // 2 + 1), np.int64), 0
    text, width = upper_bound(offsets, 1, offsets.size, start) - 1, 0
    for first in range(start, stop, WINDOW):
        length = min(WINDOW, stop - first)
        width += signed(possible_starts(texts.symbols, first, length, texts.filters, starts[width:], flags))
        if width < FEWEST_WALKS and first + length < stop:
            continue
        size = _start_walks(texts, text, starts[:width], trie.edges.root, owners, walks)
        text = signed(owners[width - 1].text) if width else text
        hits, hit_count = _walk_together(trie.edges, texts.symbols, owners, walks[:size], hits)
        if hit_count:
            _chain_hits(texts, hits[:hit_count], starts, owners, overlapping)
            while count + hit_count > found.shape[1]:
                found = np.concatenate((found, found), axis=1)
            count = _list_matches(hits, starts[:width], owners, trie, found, count)
        width = 0
    return found[:, :count]


@kernel
def _find_in_one(index: Packed, text: bytes, offsets: HostArray, word_bits: HostArray, overlapping: bool) -> HostArray:
    """Returns the matches in one short text, which it takes as Python has it."""
    first, symbols = signed(0), as_unsigned(text)
    found = _find_all(
        first, symbols.size, index, symbols, offsets, NO_NULLS, word_bits, NO_BITS, NO_FILTERS, overlapping
    )
    return found if overlapping else found[:, : _keep_leftmost(found, first)[0]]


@kernel
def _keep_leftmost(found: HostArray, free: int) -> tuple[int, int]:
    """Moves to the front the matches from `free` on that no earlier one overlaps. Returns their count and end."""
    kept = 0
    for match in range(found.shape[1]):
        if found[START, match] >= free:
            for field in range(4):
                found[field, kept] = found[field, match]
            kept, free = kept + 1, found[END, match]
    return kept, free
