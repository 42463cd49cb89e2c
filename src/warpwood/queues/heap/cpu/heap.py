"""Binary min-heaps of records on the CPU, one for each shard.

A build goes up a level at a time (Floyd, 1964), with the nodes of that level in every shard spread over the threads:
their subtrees are disjoint. Pushes and pops of one heap depend on each other, so there a thread takes whole shards.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, HostArray, plain
from warpwood.devices.cpu.intrinsics import Record, local_record, prefetch
from warpwood.devices.cpu.jit import borrowing_kernel, inline, kernel, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.queues.cpu.records import beats, pack
from warpwood.queues.layout import RECORD, Shards, Sifts

GRAIN = 1 << 13  # sifts that are worth waking a thread for
COPIES_PER_SIFT = 8  # records that take about as long to copy
SCOUTED = 32  # heaps whose reads are started ahead: enough to cover the latency of memory
CACHED_RECORDS = 1 << 18  # up to here the heaps stay in the cache, and scouting is only more work
SCOUTS = np.dtype([("nodes", "i8", SCOUTED)])  # the left one of the two children that each is about to compare


class ShardTable(NamedTuple):
    """Each heap's start and size, and its part in a call.

    That is so many pushes, pops, peeks or copies, and where its part of the call's other array starts, be that the
    trail, the peeked records or the relocated heaps.
    """

    starts: HostArray
    sizes: HostArray
    counts: HostArray
    other_starts: HostArray


def build(priorities: HostArray, items: HostArray | None, shards: Shards) -> HostArray:
    heaps = pack(priorities, items, 0)
    for level in reversed(range(int(shards.sizes.max()).bit_length() - 1)):
        run_ranges(_heapify_level, shards.sizes.size << level, GRAIN, heaps, shards.starts, shards.sizes, level)
    return heaps


def relocate(heaps: HostArray, shards: Shards, starts: HostArray, filler: int) -> HostArray:
    moved = np.empty(starts[-1], RECORD)
    table = ShardTable(plain(shards.starts), shards.sizes, shards.sizes, starts)
    _over_shards(_relocate, table, moved.size // COPIES_PER_SIFT, heaps, unsigned(filler), moved)
    return moved


def push(heaps: HostArray, sifts: Sifts[HostArray], batch: HostArray, order: HostArray | None) -> None:
    places, width = np.empty(0, INT64) if order is None else order, batch.size // sifts.counts.size
    _over_shards(_push, _table_of(sifts), batch.size, heaps, sifts.trail, batch.reshape(-1), width, plain(places))


def pop(heaps: HostArray, sifts: Sifts[HostArray], filler: int, popped: HostArray) -> None:
    rows = popped.reshape(sifts.counts.size, popped.size // sifts.counts.size)
    _over_shards(_pop, _table_of(sifts), sifts.trail.size, heaps, sifts.trail, unsigned(filler), rows)


def undo(heaps: HostArray, sifts: Sifts[HostArray], are_pushes: bool) -> None:
    _over_shards(_undo, _table_of(sifts), sifts.trail.size, heaps, sifts.trail, are_pushes)


def peek(heaps: HostArray, shards: Shards, counts: HostArray) -> HostArray:
    frontiers, peeked = np.empty((2, counts.sum()), RECORD)
    table = ShardTable(plain(shards.starts), shards.sizes, counts, np.cumsum(counts) - counts)
    _over_shards(_peek, table, peeked.size, heaps, frontiers, peeked)
    return np.asarray(peeked)


def gather(heaps: HostArray, peeked: HostArray) -> HostArray:
    return np.asarray(heaps.take(peeked["item"]))


def _table_of(sifts: Sifts[HostArray]) -> ShardTable:
    return ShardTable(plain(sifts.shards.starts), sifts.shards.sizes, sifts.counts, sifts.trail_starts)


def _over_shards(function: Any, table: ShardTable, sifts: int, *arguments: Any) -> None:
    count = table.sizes.size
    run_ranges(function, count, GRAIN * count // (sifts + 1) + 1, table, *arguments)


@inline
def _store(record: Record, code: int, arrival: int, item: int) -> None:
    record.code, record.arrival, record.item = code, arrival, item


@inline
def _sift_down(heaps: HostArray, start: int, size: int, hole: int, source: int) -> int:
    """Puts the record at node `source` into the hole, or below it, and says where."""
    code, arrival, item = heaps[start + source].code, heaps[start + source].arrival, heaps[start + source].item
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        right = heaps[start + min(child + 1, size - 1)]
        child += beats(right.code, right.arrival, heaps[start + child])
        if beats(code, arrival, heaps[start + child]):
            break
        heaps[start + hole] = heaps[start + child]
        hole = child
    _store(heaps[start + hole], code, arrival, item)
    return hole


@inline
def _sift_up(heaps: HostArray, start: int, hole: int, record: Record, item: int) -> int:
    """Puts the record, with this item, into the hole or above it, and says where."""
    while hole and beats(record.code, record.arrival, heaps[start + (hole - 1) // 2]):
        heaps[start + hole] = heaps[start + (hole - 1) // 2]
        hole = (hole - 1) // 2
    _store(heaps[start + hole], record.code, record.arrival, item)
    return hole


@kernel
def _heapify_level(start: int, stop: int, heaps: HostArray, starts: HostArray, sizes: HostArray, level: int) -> None:
    nodes_above = (1 << level) - 1
    for index in range(start, stop):
        shard, node = index >> level, nodes_above + (index & nodes_above)
        if 2 * node + 1 < sizes[shard]:
            _sift_down(heaps, starts[shard], sizes[shard], node, node)


@kernel
def _relocate(start: int, stop: int, table: ShardTable, heaps: HostArray, filler: int, moved: HostArray) -> None:
    starts, sizes, _, new_starts = table
    for shard in range(start, stop):
        for node in range(sizes[shard]):
            moved[new_starts[shard] + node] = heaps[starts[shard] + node]
        for slot in range(new_starts[shard] + sizes[shard], new_starts[shard + 1]):
            _store(moved[slot], filler, -1, -1)


@borrowing_kernel
def _push(
    start: int,
    stop: int,
    table: ShardTable,
    heaps: HostArray,
    trail: HostArray,
    batch: HostArray,
    width: int,
    order: HostArray,
) -> None:
    starts, sizes, counts, trail_starts = table
    for shard in range(start, stop):
        soon = min(shard + SCOUTED, stop - 1)
        for node in (sizes[soon], (sizes[soon] - 1) >> 1, (sizes[soon] - 3) >> 2):
            prefetch(heaps, starts[soon] + node)
        for done in range(counts[shard]):
            record = batch[order[trail_starts[shard] + done] if order.size else shard * width + done]
            trail[trail_starts[shard] + done] = _sift_up(heaps, starts[shard], sizes[shard] + done, record, record.item)


@inline
def _scout(heaps: HostArray, table: ShardTable, first: int, last: int) -> None:
    """Brings into the cache the path of each of these heaps' next pop, a level at a time, so that misses overlap."""
    starts, sizes, counts, _ = table
    scouts, deepest = local_record(SCOUTS), 0
    for shard in range(first, last):
        scouts.nodes[shard - first] = 1 if counts[shard] else sizes[shard]
        deepest = max(deepest, sizes[shard] if counts[shard] else 0)
        for node in (0, 2, sizes[shard] - 1):
            prefetch(heaps, starts[shard] + node)
    while deepest > 3:
        for shard in range(first, last):
            root, child = starts[shard], scouts.nodes[shard - first]
            if child + 1 < sizes[shard]:
                child = 2 * (child + (heaps[unsigned(root + child + 1)].code < heaps[unsigned(root + child)].code)) + 1
                prefetch(heaps, root + child)
                prefetch(heaps, root + child + 2)
                scouts.nodes[shard - first] = child
        deepest >>= 1


@borrowing_kernel
def _pop(
    start: int, stop: int, table: ShardTable, heaps: HostArray, trail: HostArray, filler: int, popped: HostArray
) -> None:
    """The root moves to the slot that its pop frees, as `Sifts` has it."""
    starts, sizes, counts, trail_starts = table
    for shard in range(start, stop):
        if (shard - start) % SCOUTED == 0 and heaps.size > CACHED_RECORDS:
            _scout(heaps, table, shard, min(shard + SCOUTED, stop))
        root = starts[shard]
        for done in range(counts[shard]):
            left = sizes[shard] - done - 1
            code, arrival, item = heaps[root].code, heaps[root].arrival, heaps[root].item
            trail[trail_starts[shard] + done] = _sift_down(heaps, root, left, 0, left)
            _store(heaps[root + left], code, arrival, item)
            if done < popped.shape[1]:
                _store(popped[shard, done], code, arrival, item)
        for done in range(counts[shard], popped.shape[1]):
            _store(popped[shard, done], filler, -1, -1)


@inline
def _swap(heaps: HostArray, first: int, second: int) -> None:
    code, arrival, item = heaps[first].code, heaps[first].arrival, heaps[first].item
    heaps[first] = heaps[second]
    _store(heaps[second], code, arrival, item)


@kernel
def _undo(start: int, stop: int, table: ShardTable, heaps: HostArray, trail: HostArray, are_pushes: bool) -> None:
    """A sift turned the records of a path round by one place. Swaps turn them back."""
    starts, sizes, counts, trail_starts = table
    for shard in range(start, stop):
        root = starts[shard]
        for done in range(counts[shard] - 1, -1, -1):
            node = trail[trail_starts[shard] + done]
            if node < 0:
                continue
            trail[trail_starts[shard] + done] = -1
            if are_pushes:
                slot = ancestor = sizes[shard] + done
                while ancestor != node:
                    ancestor = (ancestor - 1) // 2
                    _swap(heaps, root + slot, root + ancestor)
            else:
                while node:
                    _swap(heaps, root + node, root + (node - 1) // 2)
                    node = (node - 1) // 2
                _swap(heaps, root, root + sizes[shard] - done - 1)


@kernel
def _peek(start: int, stop: int, table: ShardTable, heaps: HostArray, frontiers: HostArray, peeked: HostArray) -> None:
    """Best first: the next smallest is always a child of one already taken. Those, the frontier, wait in a heap."""
    starts, sizes, counts, peeked_starts = table
    for shard in range(start, stop):
        root, own = starts[shard], peeked_starts[shard]
        frontier_size = 0
        first, last = 0, 0  # the nodes that join it next
        for done in range(counts[shard]):
            for node in range(first, min(last + 1, sizes[shard])):
                _sift_up(frontiers, own, frontier_size, heaps[root + node], root + node)
                frontier_size += 1
            peeked[own + done] = frontiers[own]
            frontier_size -= 1
            _sift_down(frontiers, own, frontier_size, 0, frontier_size)
            first = 2 * (peeked[own + done].item - root) + 1
            last = first + 1
