"""The keys within a few edits of each query, on the CPU. fuzzy.py, in the folder above, explains the method.

Most edges lead nowhere, so a node's edges are first filtered with one vector comparison. With no edit to spare, only
the query's own characters are worth trying. With one to spare, any other character leads to the same states, and is
worth trying only if the child then ends a match or has one of the query's characters.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, HostArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.intrinsics import borrowed, fetch_add, pick, prefetch, trailing_zeros
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu import levenshtein
from warpwood.tries.trie.cpu.edges import (
    IS_KEY,
    LANES,
    SKIP,
    AutomatonView,
    children_of,
    flat_keys,
    flat_nulls,
    lanes_among,
    skip_or,
    symbol_at,
)
from warpwood.tries.trie.cpu.levenshtein import BYTE, LOW_BYTE, STATES, Query, after_edit, distance_of, useful_bytes
from warpwood.tries.trie.layout import Automaton, Tolerance

GRAIN = 16
SORTED_BY = 5  # leading symbols by which queries are sorted
MOST_FRAMES = 32
CHUNK = unsigned(LANES)
# A node whose edges are being tried: a bit in `chosen` for each of those from `base` on, the rest up to `end`, and then
# the `deferred` one.
FIELDS = ("chosen", "base", "end", "deferred", "low", "high", *STATES)
FRAME = np.dtype([*((field, UINT64) for field in FIELDS), ("depth", INT64)], align=True)


def search(
    automaton: Automaton[HostArray], queries: Keys[HostArray], part: range, tolerance: Tolerance, room: int
) -> tuple[HostArray, int]:
    hits, total = np.empty((4, room), INT64), np.zeros(1, INT64)
    (symbols, offsets), nulls = flat_keys(queries), flat_nulls(queries)
    if len(part) < queries.count:
        offsets, nulls = offsets[part.start : part.stop + 1], nulls[part.start :]
    query_arrays = symbols, offsets, nulls, _order_by_prefix(symbols, offsets, tolerance.backward)
    run_ranges(_search_all, len(part), GRAIN, automaton.view, *query_arrays, tuple(tolerance), hits, total)
    return hits, total.item()


def reverse(keys: Keys[HostArray], is_text: bool) -> HostArray:
    symbols, offsets = flat_keys(keys)
    turned = np.empty_like(symbols)
    run_ranges(_reverse, keys.count, 256 * GRAIN, symbols, offsets, is_text, turned)
    return turned


def _order_by_prefix(symbols: HostArray, offsets: HostArray, backward: bool) -> HostArray:
    """Returns an order of the queries by their first symbols, since those that start alike visit the same nodes."""
    if offsets.size - 1 <= GRAIN or not symbols.size:
        return np.arange(offsets.size - 1)
    starts = np.zeros(offsets.size - 1, UINT64)
    for step in range(SORTED_BY):
        positions = offsets[1:] - 1 - step if backward else offsets[:-1] + step
        starts = starts << BYTE | symbols.take(positions, mode="clip").astype(UINT8)
    return primitives.argsort(starts)


@kernel
def _reverse(start: int, stop: int, symbols: HostArray, offsets: HostArray, is_text: bool, turned: HostArray) -> None:
    symbols = borrowed(symbols)
    for key in range(start, stop):
        at, end = offsets[key], offsets[key + 1]
        while at < end:
            size = _character_size(symbols, at, end, is_text)
            for byte in range(size):
                turned[offsets[key] + end - at - size + byte] = symbols[at + byte]
            at += size


@inline
def _character_size(symbols: HostArray, at: int, end: int, is_text: bool) -> int:
    size = 1
    while is_text and size < 4 and at + size < end and symbols[at + size] & 0xC0 == 0x80:
        size += 1
    return size


@inline
def _characters_of(symbols: HostArray, at: int, end: int, tolerance: Tolerance) -> HostArray:
    characters, length = np.zeros(end - at, UINT32), 0
    while at < end:
        size = _character_size(symbols, at, end, tolerance.is_text)
        for byte in range(size):
            characters[length] |= signed(symbols[at + byte]) << 8 * byte
        at += size
        length += 1
    return characters[:length][::-1].copy() if tolerance.backward else characters[:length]


@kernel
def _search_all(
    start: int,
    stop: int,
    automaton: Packed,
    symbols: HostArray,
    offsets: HostArray,
    nulls: HostArray,
    order: HostArray,
    tolerance_fields: tuple[Any, ...],
    hits: HostArray,
    total: HostArray,
) -> None:
    edges, tolerance = unpack(automaton, AutomatonView), Tolerance(*tolerance_fields)
    symbols, hits, total = borrowed((symbols, hits, total))
    stack = np.empty(MOST_FRAMES + 1, FRAME)
    for number in order[start:stop]:
        if nulls.size and nulls[number]:
            continue
        characters = _characters_of(symbols, signed(offsets[number]), signed(offsets[number + 1]), tolerance)
        query = Query(number, characters, levenshtein.list_limits(characters.size, tolerance), tolerance)
        _search(edges, query, stack, hits, total)


@inline
def _report(hits: HostArray, total: HostArray, query: int, distance: int, start: int, count: int) -> None:
    at = fetch_add(total, 0, 1)
    if at < hits.shape[1]:
        hits[0, at], hits[1, at], hits[2, at], hits[3, at] = query, distance, start, count


@inline
def _first_lanes(count: int) -> Any:
    return (ONE << min(count, CHUNK)) - ONE


@inline
def _choose(labels: HostArray, links: HostArray, frame: Any, query: Query) -> Any:
    """Returns a bit for each edge from `frame.base` on that may lead to a match."""
    base, depth, edited, allowed = frame.base, frame.depth, frame.edited, frame.allowed
    count = min(frame.end - base, CHUNK)
    chosen = _first_lanes(count)
    if frame.partial:
        return chosen if edited else chosen & lanes_among(labels, base, levenshtein.continuations(frame, query))
    own = lanes_among(labels, base, useful_bytes(frame.window, frame.rows, frame.swaps, allowed))
    if not edited:
        return chosen & own
    is_near = distance_of(edited, query.characters.size, depth + 1) >= 0
    if count == ONE or after_edit(edited, query, depth + 1, allowed) or (is_near and query.tolerance.of_prefixes):
        return chosen
    useful = useful_bytes(levenshtein.next_window(frame.window, query.characters, depth), edited, ZERO, allowed)
    near_key, first_lead = IS_KEY * unsigned(is_near), 0xC0 if query.tolerance.is_text else 0x100
    for lane in range(count):
        first, degree = children_of(labels, links, base + lane)
        goes_on = (lanes_among(labels, first, useful) & _first_lanes(degree) != ZERO) | (degree > CHUNK)
        is_partial = signed(unsigned(labels[base + lane]) & LOW_BYTE) >= first_lead
        own |= unsigned(goes_on | is_partial | (links[base + lane] & near_key != ZERO)) << lane
    return chosen & own


@inline
def _arrive(edges: AutomatonView, edge: int, frame: Any, query: Query, hits: HostArray, total: HostArray) -> Any:
    """Reports a frame's node if it is a match, and returns whether anything under it can be one."""
    first, degree = children_of(edges.labels, edges.links, edge)
    prefetch(edges.labels, first)
    prefetch(edges.links, first)
    prefetch(edges.links, first + degree)
    distance = -1 if frame.partial else distance_of(frame.rows, query.characters.size, frame.depth)
    if distance >= 0 and query.tolerance.of_prefixes:
        _report(hits, total, query.number, distance, frame.low, frame.high - frame.low)
        frame.allowed = (ONE << BYTE * unsigned(distance)) - ONE  # only a nearer prefix matters from here on
        frame.rows &= frame.allowed
        frame.swaps &= frame.allowed
    elif (distance >= 0) & (edges.links[edge] & IS_KEY != ZERO):
        own = skip_or(edges.links, first, first + degree, frame.high - frame.low)
        _report(hits, total, query.number, distance, frame.low, own)
    frame.chosen, frame.deferred = ZERO, ZERO
    frame.base, frame.end = first - CHUNK, first + degree
    frame.edited = after_edit(frame.rows, query, frame.depth, frame.allowed)
    return (degree != ZERO) & (frame.rows | frame.swaps != ZERO)


@inline
def _has_more(frame: Any) -> Any:
    return (frame.chosen != ZERO) | (frame.base + CHUNK < frame.end)


@inline
def _ranks_under(links: HostArray, frame: Any, edge: int) -> tuple[int, int]:
    high = pick(edge + ONE < frame.end, frame.low + (links[edge + ONE] & SKIP), frame.high)
    return frame.low + (links[edge] & SKIP), high


@inline
def _next_edge(labels: HostArray, links: HostArray, frame: Any, query: Query) -> Any:
    """Returns the frame's next edge to follow, or 0. One that holds over half of the entries is deferred to the end."""
    while True:
        while not frame.chosen and frame.base + CHUNK < frame.end:
            frame.base += CHUNK
            frame.chosen = _choose(labels, links, frame, query)
        if not frame.chosen:
            edge, frame.deferred = frame.deferred, ZERO
            return edge
        edge = frame.base + trailing_zeros(frame.chosen)
        frame.chosen &= frame.chosen - ONE
        low, high = _ranks_under(links, frame, edge)
        if not (_has_more(frame) & ((high - low) * unsigned(2) > frame.high - frame.low)):
            return edge
        frame.deferred = edge


@borrowing_kernel
def _search(edges: AutomatonView, query: Query, stack: HostArray, hits: HostArray, total: HostArray) -> None:
    labels, links, edge, entry_count = edges
    levenshtein.start_states(stack[0], query)
    stack[0].low, stack[0].high = ZERO, entry_count
    top = 0
    while True:
        top -= not _arrive(edges, edge, stack[top], query, hits, total)
        edge = ZERO
        while not edge:
            if top < 0:
                return
            edge = _next_edge(labels, links, stack[top], query)
            top -= edge == ZERO
        frame = stack[top]
        top += _has_more(frame) | (frame.deferred != ZERO)  # the last child takes its parent's frame
        stack[top].low, stack[top].high = _ranks_under(links, frame, edge)
        levenshtein.read_symbol(frame, symbol_at(labels, edge), labels.itemsize == 2, query, stack[top])
