"""Binary min-heaps on the CPU, one for each shard.

A build goes up a level at a time (Floyd, 1964), with the nodes of that level in every shard spread over the threads:
their subtrees are disjoint. Pushes and pops of one heap depend on each other, so there a thread takes whole shards.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, DType, HostArray
from warpwood.devices.cpu.binary_search import upper_bound
from warpwood.devices.cpu.intrinsics import fetch_add, local_record, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for
from warpwood.devices.threads import map_ranges, run_ranges
from warpwood.queues.cpu.batch import (
    FULL,
    NO_FLAGS,
    NO_INTEGERS,
    SHARD,
    Batch,
    entry_at,
    fault_of,
    fault_word,
    fields_of,
    flat_or,
    keys_of,
    kind_and_place,
    stop,
    store,
)
from warpwood.queues.heap.cpu.sifts import pop_root, push_entry, sift_down
from warpwood.queues.heap.layout import PAYLOAD, Heaps
from warpwood.queues.layout import RECORD, Arrivals

GRAIN = 1 << 13  # sifts that are worth waking a thread for
COPY_GRAIN = 1 << 16  # and entries to copy
SCOUTED = 32  # heaps whose reads are started ahead: enough to cover the latency of memory
CACHED_BYTES = 1 << 19  # up to here the nodes stay in the cache, and scouting is only more work
SCOUTS = np.dtype([("nodes", "i8", SCOUTED)])  # the left one of the two children that each is about to compare
NO_TRAIL = np.empty(0, INT64)


class Table(NamedTuple):
    """`Heaps`, as kernels take them. A plain tuple of these fields is quicker to pass from Python."""

    headers: HostArray
    shards: HostArray
    nodes: HostArray
    payloads: HostArray
    stride: int
    most: int


def build(heaps: Heaps, offsets: HostArray, priorities: HostArray, items: HostArray | None, longest: int) -> None:
    run_ranges(
        _fill, priorities.size, COPY_GRAIN, _fields(heaps), offsets, fields_of(Arrivals(priorities, None, items, 0))
    )
    _heapify(heaps, longest, heaps.payloads[:0])


def adopt(heaps: Heaps, offsets: HostArray, records: HostArray, dtype: DType, longest: int) -> None:
    run_ranges(_adopt, records.size, COPY_GRAIN, _fields(heaps), offsets, records)
    _heapify(heaps, longest, heaps.payloads)


def export(heaps: Heaps, offsets: HostArray, size: int, dtype: DType) -> HostArray:
    records = np.empty(size, RECORD)
    run_ranges(_export, size, COPY_GRAIN, _fields(heaps), offsets, records)
    return records


def list_priorities(heaps: Heaps, rows: HostArray) -> None:
    bits, order, worst = keys_of(rows.dtype)
    run_ranges(_list_priorities, rows.size, COPY_GRAIN, _fields(heaps), order, worst, rows.ravel().view(bits))


def push(
    heaps: Heaps, batch: Arrivals, where: HostArray | None, into: HostArray | None, trail: HostArray | None
) -> None:
    given = _fields(heaps), fields_of(batch), flat_or(where, NO_FLAGS), flat_or(into, NO_INTEGERS)
    size, own_trail = batch.priorities.size, NO_TRAIL if trail is None else trail
    if size < 2 * GRAIN:
        _check_and_push(*given, own_trail)
    elif _admit(*given):
        map_ranges(lambda part: _push(part.start, part.stop, *given, own_trail), heaps.count, _grain(heaps, size))


def pop(
    heaps: Heaps, where: HostArray | None, priorities: HostArray, items: HostArray, trail: HostArray | None
) -> None:
    bits, order, worst = keys_of(priorities.dtype)
    given = _fields(heaps), NO_INTEGERS, flat_or(where, NO_FLAGS), NO_TRAIL if trail is None else trail, order, worst
    run_ranges(_pop, heaps.count, _grain(heaps, items.size), *given, priorities.ravel().view(bits), items.ravel())


def discard(heaps: Heaps, offsets: HostArray, dtype: DType, trail: HostArray | None) -> None:
    bits, order, worst = keys_of(dtype)
    given = _fields(heaps), offsets, NO_FLAGS, NO_TRAIL if trail is None else trail, order, worst
    run_ranges(_pop, heaps.count, _grain(heaps, int(offsets[-1])), *given, np.empty(0, bits), NO_TRAIL)


def peek(heaps: Heaps, offsets: HostArray, size: int, dtype: DType) -> HostArray:
    nodes, payloads, peeked = (np.empty(size, kind) for kind in (heaps.node, PAYLOAD, RECORD))
    run_ranges(_peek, heaps.count, _grain(heaps, size), _fields(heaps), offsets, nodes, payloads, peeked)
    return peeked


def look_up(heaps: Heaps, peeked: HostArray, dtype: DType) -> None:
    starts, nodes = heaps.starts(heaps.shards), peeked["item"]
    own = starts[np.searchsorted(starts, nodes, side="right") - 1]
    peeked["item"] = heaps.payloads["item"][own + heaps.nodes["slot"][nodes].astype(INT64)]


def undo(heaps: Heaps, trail: HostArray, are_pushes: bool) -> None:
    """Takes back the pushes or pops of a trail, and leaves the header to the caller."""
    nodes = trail[trail >= 0]
    _undo(_fields(heaps), nodes, np.searchsorted(heaps.starts(heaps.shards), nodes, side="right") - 1, are_pushes)


def _fields(heaps: Heaps) -> tuple[Any, ...]:
    return heaps.header, heaps.shards, heaps.nodes, heaps.payloads, heaps.stride, heaps.most


def _grain(heaps: Heaps, sifts: int) -> int:
    return GRAIN * heaps.count // (sifts + 1) + 1


def _heapify(heaps: Heaps, longest: int, payloads: HostArray) -> None:
    for level in reversed(range(longest.bit_length() - 1)):
        run_ranges(_heapify_level, heaps.count << level, GRAIN, _fields(heaps), payloads, level)


@inline
def _start(table: Table, shard: int) -> int:
    return unsigned(1 + shard * table.stride + table.shards[unsigned(shard)].start)


@inline
def _shard_holding(offsets: HostArray, index: int) -> int:
    return upper_bound(offsets, 0, offsets.size, index) - 1


@inline
def _place(table: Table, start: int, node: int, code: int, arrival: int, item: int) -> None:
    own, payload = table.nodes[start + node], table.payloads[start + node]
    own.code, own.slot, payload.arrival, payload.item = code, node, arrival, item


@borrowing_kernel
def _fill(start: int, stop: int, heaps: tuple[Any, ...], offsets: HostArray, fields: tuple[Any, ...]) -> None:
    table, batch = Table(*heaps), Batch(*fields)
    for shard in range(_shard_holding(offsets, start), _shard_holding(offsets, stop - 1) + 1):
        root, first = _start(table, shard), offsets[shard]
        for index in range(max(first, start), min(offsets[shard + 1], stop)):
            code, arrival, item = entry_at(batch, index, 0)
            _place(table, root, unsigned(index - first), code, arrival, item)


@borrowing_kernel
def _adopt(start: int, stop: int, heaps: tuple[Any, ...], offsets: HostArray, records: HostArray) -> None:
    table = Table(*heaps)
    for shard in range(_shard_holding(offsets, start), _shard_holding(offsets, stop - 1) + 1):
        root, first = _start(table, shard), offsets[shard]
        for index in range(max(first, start), min(offsets[shard + 1], stop)):
            record = records[unsigned(index)]
            _place(table, root, unsigned(index - first), record.code, record.arrival, record.item)


@borrowing_kernel
def _export(start: int, stop: int, heaps: tuple[Any, ...], offsets: HostArray, records: HostArray) -> None:
    table = Table(*heaps)
    for shard in range(_shard_holding(offsets, start), _shard_holding(offsets, stop - 1) + 1):
        root, first = _start(table, shard), offsets[shard]
        for index in range(max(first, start), min(offsets[shard + 1], stop)):
            node = table.nodes[root + unsigned(index - first)]
            payload = table.payloads[root + node.slot]
            store(records[unsigned(index)], node.code, payload.arrival, payload.item)


@borrowing_kernel
def _list_priorities(start: int, stop: int, heaps: tuple[Any, ...], order: Order, worst: int, bits: HostArray) -> None:
    table = Table(*heaps)
    width = max(bits.size // (table.shards.size - 1), 1)
    for shard in range(start // width, (stop - 1) // width + 1):
        root, first, size = _start(table, shard), shard * width, table.shards[unsigned(shard)].size
        for node in range(max(start - first, 0), min(stop - first, width)):
            code = unsigned(table.nodes[root + unsigned(node)].code) if node < size else worst
            bits[unsigned(first + node)] = bits_for(code, order)


@borrowing_kernel
def _heapify_level(start: int, stop: int, heaps: tuple[Any, ...], payloads: HostArray, level: int) -> None:
    table, nodes_above = Table(*heaps), (1 << level) - 1
    for index in range(start, stop):
        shard, node = index >> level, unsigned(nodes_above + (index & nodes_above))
        size = unsigned(table.shards[unsigned(shard)].size)
        if node < size >> ONE:
            sift_down(table.nodes, payloads, _start(table, shard), size, node, node)


@inline
def _room(table: Table, shard: int) -> int:
    return min(signed(_start(table, shard + 1) - _start(table, shard)), table.most)


@inline
def _fault_of_rows(table: Table, batch: Batch, where: HostArray, first: int) -> tuple[int, int]:
    """Returns any fault, and the number of entries that are taken."""
    shards, fault, taken = table.shards, ZERO, 0
    width = batch.bits.size // (shards.size - 1)
    for shard in range(shards.size - 1):
        if not where.size or where[unsigned(shard)]:
            taken += width
            if shards[unsigned(shard)].size + width > _room(table, shard):
                fault = max(fault, fault_word(FULL, shard))
            for index in range(shard * width, (shard + 1) * width):
                fault = max(fault, fault_of(batch, index, entry_at(batch, index, first)[2]))
    return fault, taken


@inline
def _fault_of_scatter(table: Table, batch: Batch, where: HostArray, into: HostArray, first: int) -> tuple[int, int]:
    """The same with `into`. The sizes count the entries for a while, so the time is that of the batch alone."""
    shards, fault, taken = table.shards, ZERO, 0
    for index, shard in enumerate(into):
        if not 0 <= shard < shards.size - 1:
            return fault_word(SHARD, index), 0
    for index, shard in enumerate(into):
        if not where.size or where[shard]:
            if shards[shard].size >= _room(table, shard):
                fault = max(fault, fault_word(FULL, shard))
            fault, taken = max(fault, fault_of(batch, index, entry_at(batch, index, first)[2])), taken + 1
            shards[shard].size += 1
    for shard in into:
        shards[shard].size -= not where.size or where[shard]
    return fault, taken


@borrowing_kernel
def _admit(heaps: tuple[Any, ...], fields: tuple[Any, ...], where: HostArray, into: HostArray) -> bool:
    """Checks a push, and either counts it in the header or stops the heaps."""
    table, batch = Table(*heaps), Batch(*fields)
    header = table.headers[0]
    if header.is_stopped or not batch.bits.size:
        return False
    first = max(header.arrivals, signed(header.ceiling))
    if into.size:
        fault, taken = _fault_of_scatter(table, batch, where, into, first)
    else:
        fault, taken = _fault_of_rows(table, batch, where, first)
    if fault:
        stop(header, fault, batch)
        kind, place = kind_and_place(fault)
        header.culprit = unsigned(into[place]) if kind == SHARD else header.culprit
        return False
    header.size, header.arrivals = header.size + taken, first + batch.bits.size
    return True


@inline
def push_to_shard(table: Any, shard: int, code: int, arrival: int, item: int) -> int:
    """Returns where among all the nodes the entry's ends up. So does `pop_from_shard`, of the node that it moves."""
    own, root = table.shards[unsigned(shard)], _start(table, shard)
    size, used = unsigned(own.size), unsigned(own.used)
    node = push_entry(table.nodes, table.payloads, root, size, used, code, arrival, item)
    own.size, own.used = size + ONE, max(used, size + ONE)
    return root + node


@inline
def least_of_shard(table: Any, shard: int) -> tuple[int, int]:
    """Returns the code and the item of a shard's root."""
    root = _start(table, shard)
    return table.nodes[root].code, table.payloads[root + table.nodes[root].slot].item


@inline
def pop_from_shard(table: Any, shard: int) -> int:
    own, root = table.shards[unsigned(shard)], _start(table, shard)
    node = pop_root(table.nodes, table.payloads, root, unsigned(own.size))
    own.size -= 1
    return root + node


@inline
def _push_one(table: Table, batch: Batch, shard: int, index: int, first: int, trail: HostArray) -> None:
    code, arrival, item = entry_at(batch, index, first)
    node = push_to_shard(table, shard, code, arrival, item)
    if trail.size:
        trail[unsigned(index)] = node


@inline
def _prefetch_end(table: Table, shard: int) -> None:
    root, size = _start(table, shard), unsigned(table.shards[unsigned(shard)].size)
    prefetch(table.nodes, root + size)
    prefetch(table.nodes, root + (size >> ONE))


@borrowing_kernel
def _push(
    start: int,
    stop: int,
    heaps: tuple[Any, ...],
    fields: tuple[Any, ...],
    where: HostArray,
    into: HostArray,
    trail: HostArray,
) -> None:
    """Pushes into these shards what has been admitted. With `into`, each thread looks through the whole batch."""
    table, batch = Table(*heaps), Batch(*fields)
    first, width = table.headers[0].arrivals - batch.bits.size, batch.bits.size // (table.shards.size - 1)
    for index, shard in enumerate(into):
        if start <= shard < stop and (not where.size or where[shard]):
            _prefetch_end(table, into[min(index + SCOUTED, into.size - 1)])
            _push_one(table, batch, shard, index, first, trail)
    for shard in range(start, start if into.size else stop):
        _prefetch_end(table, min(shard + SCOUTED, stop - 1))
        if not where.size or where[unsigned(shard)]:
            for index in range(shard * width, (shard + 1) * width):
                _push_one(table, batch, shard, index, first, trail)


@borrowing_kernel
def _check_and_push(
    heaps: tuple[Any, ...], fields: tuple[Any, ...], where: HostArray, into: HostArray, trail: HostArray
) -> None:
    if _admit(heaps, fields, where, into):
        _push(0, Table(*heaps).shards.size - 1, heaps, fields, where, into, trail)


@inline
def _scout(table: Table, where: HostArray, first: int, last: int) -> None:
    """Brings into the cache the path of each of these heaps' next pop, a level at a time, so that misses overlap."""
    nodes, scouts, deepest = table.nodes, local_record(SCOUTS), 0
    for shard in range(first, last):
        root, size = _start(table, shard), signed(table.shards[unsigned(shard)].size)
        is_taken = not where.size or where[unsigned(shard)]
        scouts.nodes[shard - first], deepest = 1 if is_taken else size, max(deepest, size if is_taken else 0)
        prefetch(nodes, root + ONE)
        prefetch(nodes, root + unsigned(size) - ONE)
    for shard in range(first, last):
        root = _start(table, shard)
        prefetch(table.payloads, root + nodes[root].slot)
    while deepest > 3:
        for shard in range(first, last):
            root, child = _start(table, shard), unsigned(scouts.nodes[shard - first])
            if child + ONE < table.shards[unsigned(shard)].size:
                child += unsigned(nodes[root + child + ONE].code < nodes[root + child].code)
                prefetch(nodes, root + child + child + ONE)
                scouts.nodes[shard - first] = child + child + ONE
        deepest >>= 1


@borrowing_kernel
def _pop(
    start: int,
    stop: int,
    heaps: tuple[Any, ...],
    offsets: HostArray,
    where: HostArray,
    trail: HostArray,
    order: Order,
    worst: int,
    bits: HostArray,
    items: HostArray,
) -> None:
    """Each shard has a row of the answer and the trail; or else, with no answer, the part that `offsets` give it."""
    table, popped = Table(*heaps), 0
    nodes, width = table.nodes, items.size // (table.shards.size - 1)
    is_stopped, is_large = table.headers[0].is_stopped, nodes.nbytes > CACHED_BYTES
    for shard in range(start, stop):
        if is_large and (shard - start) % SCOUTED == 0:
            _scout(table, where, shard, min(shard + SCOUTED, stop))
        own = table.shards[unsigned(shard)]
        first, end = (offsets[shard], offsets[shard + 1]) if offsets.size else (shard * width, (shard + 1) * width)
        is_taken = not is_stopped and (not where.size or where[unsigned(shard)])
        count = min(signed(own.size), end - first) if is_taken else 0
        for index in range(unsigned(first), unsigned(first + count)):
            if width:
                code, items[index] = least_of_shard(table, shard)
                bits[index] = bits_for(code, order)
            node = pop_from_shard(table, shard)
            if trail.size:
                trail[index] = node
        for index in range(first + count, end if width else 0):
            bits[index], items[index] = bits_for(worst, order), -1
        popped += count
    fetch_add(table.headers.view(np.int64), 0, -popped)


@inline
def _swap(nodes: HostArray, first: int, second: int) -> None:
    code, slot = nodes[first].code, nodes[first].slot
    nodes[first] = nodes[second]
    nodes[second].code, nodes[second].slot = code, slot


@borrowing_kernel
def _undo(heaps: tuple[Any, ...], trail: HostArray, shards: HostArray, are_pushes: bool) -> None:
    """A sift turned the nodes of a path round by one place. Swaps turn them back."""
    table = Table(*heaps)
    for index in range(trail.size - 1, -1, -1):
        own, root = table.shards[shards[index]], signed(_start(table, shards[index]))
        node = trail[index] - root
        if are_pushes:
            own.size -= 1
            ancestor = signed(own.size)
            while ancestor != node:
                ancestor = (ancestor - 1) // 2
                _swap(table.nodes, root + own.size, root + ancestor)
        else:
            while node:
                _swap(table.nodes, root + node, root + (node - 1) // 2)
                node = (node - 1) // 2
            _swap(table.nodes, root, root + own.size)
            own.size += 1


@borrowing_kernel
def _peek(
    start: int,
    stop: int,
    heaps: tuple[Any, ...],
    offsets: HostArray,
    nodes: HostArray,
    payloads: HostArray,
    peeked: HostArray,
) -> None:
    """Best first: the next smallest is always a child of one already taken. Those, the frontier, wait in a heap."""
    table = Table(*heaps)
    for shard in range(start, stop):
        root, own, size, used = signed(_start(table, shard)), unsigned(offsets[shard]), ZERO, ZERO
        first, last = 0, 0  # the nodes that join it next
        for index in range(offsets[shard], offsets[shard + 1]):
            for place in range(root + first, root + min(last + 1, table.shards[shard].size)):
                node = table.nodes[place]
                arrival = table.payloads[unsigned(root) + node.slot].arrival
                push_entry(nodes, payloads, own, size, used, node.code, arrival, place)
                size, used = size + ONE, max(used, size + ONE)
            payload = payloads[own + nodes[own].slot]
            store(peeked[index], nodes[own].code, payload.arrival, payload.item)
            pop_root(nodes, payloads, own, size)
            size -= ONE
            first = 2 * (peeked[index].item - root) + 1
            last = first + 1
