"""Scanning on the CPU: a walk down the automaton from every byte at which a key might start.

The walks of a window of bytes advance together, one byte each in a round, and those that fall off are dropped with no
branch to mispredict. Threads take ranges of starting bytes, and read on past their ends as far as a text goes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, UINT32, UINT64, DType, HostArray, plain
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import borrowed, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.threads import run_tasks, split, thread_count
from warpwood.tries.trie.cpu.bloom import NO_FILTERS, make_filters, possible_starts
from warpwood.tries.trie.cpu.edges import IS_KEY, SKIP, AutomatonView, children_of, find_byte_edge, flat
from warpwood.tries.trie.layout import KeyIndex, ScanOptions

GRAIN = 1 << 15
WAVE = 1 << 18  # bytes for each thread, after which overlapping candidates are dropped, so that they never pile up
WINDOW = 4096  # bytes whose walks advance together; their state stays in the cache
# A walk from one of a window's starts, its *owner*. A *hit*, a key that a walk passed, uses `edge` to link to the next.
WALK = np.dtype([(field, UINT64) for field in ("edge", "rank", "at", "owner")], align=True)
# An owner: its text, where that ends, and the first and last of its hits.
OWNER = np.dtype([(field, UINT64) for field in ("text", "end", "head", "tail")], align=True)
NO_HIT = ~ZERO
TEXT, START, END, RANK = range(4)


class ScanInput(NamedTuple):
    """The bytes to scan, and the arrays that rule out positions in them. Each of the last four may be empty."""

    symbols: HostArray
    offsets: HostArray
    nulls: HostArray
    word_bits: HostArray
    inner: HostArray
    filters: HostArray


def scan(
    index: KeyIndex[HostArray], texts: Keys[HostArray], options: ScanOptions[HostArray]
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    size, overlapping = texts.symbols.size, options.overlapping
    symbols, offsets = flat(texts)
    bytes_ = ScanInput(
        symbols,
        offsets,
        nulls=_or_empty(texts.nulls, BOOL),
        word_bits=_or_empty(options.word_bits, UINT32),
        inner=_or_empty(options.inner, UINT32),
        filters=NO_FILTERS if options.starts is None else make_filters(*flat(options.starts)),
    )
    parts, free, wave = [], 0, max(size, 1) if overlapping else WAVE * thread_count()
    for first in range(0, max(size, 1), wave):
        for part in _find_in_parts(
            first, min(wave, size - first), AutomatonView.of(index.automaton), bytes_, overlapping
        ):
            if not overlapping:
                kept, free = _keep_leftmost(part, free)
                part = part[:, :kept].copy()
            parts.append(part)
    text, start, end, rank = (np.concatenate([part[field] for part in parts]) for field in range(4))
    return text, start, end, rank


def _or_empty(array: HostArray | None, dtype: DType) -> HostArray:
    return plain(np.empty(0, dtype) if array is None else array)


def _find_in_parts(first: int, size: int, edges: AutomatonView, texts: ScanInput, overlapping: bool) -> list[HostArray]:
    bounds = [first + bound for bound in split(size, GRAIN)]
    parts: list[Any] = [None] * (len(bounds) - 1)

    def search(part: int) -> None:
        text = int(texts.offsets[1:].searchsorted(texts.offsets.dtype.type(bounds[part]), "right"))
        parts[part] = _find_all(bounds[part], bounds[part + 1], text, edges, texts, overlapping)

    run_tasks(search, len(parts))
    return parts


@inline
def _is_word_at(symbols: HostArray, at: int, end: int, word_bits: HostArray) -> Any:
    """Returns whether a word character starts at `at`. Bytes that are not UTF-8 are not word characters."""
    if at >= end:
        return False
    point = signed(symbols[at])
    size = 1 if point < 0x80 else 0 if point < 0xC2 else 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    if not size or at + size > end:
        return False
    point &= 0xFF >> (size + (size > 1))
    for step in range(1, size):
        if symbols[at + step] & 0xC0 != 0x80:
            return False
        point = point << 6 | symbols[at + step] & 0x3F
    return point < 32 * word_bits.size and word_bits[point >> 5] >> (point & 31) & 1 != 0


@kernel
def _stands_alone(symbols: HostArray, begin: int, start: int, stop: int, end: int, word_bits: HostArray) -> bool:
    before = start - 1
    while before > begin and before > start - 4 and symbols[before] & 0xC0 == 0x80:
        before -= 1
    if start > begin and _is_word_at(symbols, before, start, word_bits):
        return False
    return not _is_word_at(symbols, stop, end, word_bits)


@inline
def _is_inner(inner: HostArray, at: int) -> bool:
    return inner.size > 0 and inner[at >> 5] >> (at & 31) & 1 != 0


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
        size += not (texts.nulls.size and texts.nulls[text]) and not _is_inner(texts.inner, starts[owner])
    return size


@inline
def _chain_hits(texts: ScanInput, hits: HostArray, starts: HostArray, owners: HostArray, overlapping: bool) -> None:
    """Chains to each owner those of its hits that count as matches; without `overlapping`, only the longest."""
    symbols, offsets, _, word_bits, inner, _ = texts
    for index in range(hits.size):
        hit = hits[index]
        owner, start, stop = owners[hit.owner], starts[hit.owner], signed(hit.at)
        if _is_inner(inner, stop):
            continue
        if word_bits.size and not _stands_alone(
            symbols, signed(offsets[owner.text]), start, stop, signed(owner.end), word_bits
        ):
            continue
        if owner.head == NO_HIT or not overlapping:
            owner.head = index
        else:
            hits[owner.tail].edge = index
        hit.edge, owner.tail = NO_HIT, index


@inline
def _list_matches(hits: HostArray, starts: HostArray, owners: HostArray, found: HostArray, count: int) -> int:
    for owner in range(starts.size):
        index = owners[owner].head
        while index != NO_HIT:
            found[TEXT, count], found[START, count] = owners[owner].text, starts[owner]
            found[END, count], found[RANK, count] = hits[index].at, hits[index].rank
            count, index = count + 1, hits[index].edge
    return count


@kernel
def _find_all(start: int, stop: int, text: int, edges: AutomatonView, texts: ScanInput, overlapping: bool) -> HostArray:
    """Returns the matches that start in a range, which begins in `text`, in order."""
    texts, owners = borrowed(texts), np.empty(WINDOW, OWNER)
    walks, hits = np.empty(WINDOW, WALK), np.empty(4 * WINDOW, WALK)
    starts, flags = np.empty(WINDOW, np.int64), np.empty(WINDOW, np.uint8)
    found, count = np.empty((4, WINDOW), np.int64), 0
    for first in range(start, stop, WINDOW):
        width = signed(possible_starts(texts.symbols, first, min(WINDOW, stop - first), texts.filters, starts, flags))
        size = _start_walks(texts, text, starts[:width], edges.root, owners, walks)
        text = signed(owners[width - 1].text) if width else text
        hits, hit_count = _walk_together(edges, texts.symbols, owners, walks[:size], hits)
        if hit_count:
            _chain_hits(texts, hits[:hit_count], starts, owners, overlapping)
            while count + hit_count > found.shape[1]:
                found = np.concatenate((found, found), axis=1)
            count = _list_matches(hits, starts[:width], owners, found, count)
    return found[:, :count]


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
