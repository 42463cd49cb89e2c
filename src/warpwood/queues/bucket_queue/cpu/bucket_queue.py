"""A push or a pop of a bucket queue is one kernel call, on one thread. See layout.py."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT64, DType, HostArray
from warpwood.devices.cpu.intrinsics import Record, multiply_high, trailing_zeros
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.order import Order
from warpwood.queues.bucket_queue.layout import BUCKETS, OWNER_BITS, Buckets
from warpwood.queues.bucket_queue.width import MOST_LIMBS, Divisor
from warpwood.queues.cpu.batch import (
    CURSOR,
    NO_FLAGS,
    Batch,
    answer,
    entry_at,
    fault_word,
    fields_of,
    flat_or,
    keys_of,
    pack,
    stop,
)
from warpwood.queues.cpu.records import copy
from warpwood.queues.layout import RECORD, Arrivals, Bound, Status
from warpwood.queues.priority_queue.cpu import priority_queue
from warpwood.queues.priority_queue.cpu.front_and_pool import absorb, refill
from warpwood.queues.priority_queue.cpu.priority_queue import take

RING, TOP_BIT, ALL_ONES = unsigned(BUCKETS), unsigned(1 << 63), unsigned(2**64 - 1)
PLACE_MASK = (1 << OWNER_BITS) - 1
# The words of a divisor, before its reciprocals.
LIMBS, SCALE, OFFSET, INFINITY, RECIPROCALS = range(5)


class Queue(NamedTuple):
    """The arrays of a bucket queue. A plain tuple of these fields is quicker to pass from Python."""

    headers: HostArray
    pivots: HostArray
    records: HostArray
    counts: HostArray
    owners: HostArray
    pages: HostArray
    divisor: HostArray


def push(layout: Buckets, batch: Arrivals, where: HostArray | None) -> None:
    _push(_fields(layout, batch.priorities.dtype), fields_of(batch), flat_or(where, NO_FLAGS))


def pop(layout: Buckets, k: int, bound: Bound, priorities: HostArray, items: HostArray, is_peek: bool) -> None:
    bits, order, worst = keys_of(priorities.dtype)
    _pop(_fields(layout, priorities.dtype), k, is_peek, order, worst, priorities.view(bits), items)


def export(layout: Buckets, size: int, popped: int, dtype: DType) -> HostArray:
    records, status = priority_queue.export(layout, size, popped, dtype), Status(*layout.words.tolist())
    _export(Queue(*_fields(layout, dtype)), records[status.pool + status.front + popped :])
    return records


def adopt(layout: Buckets, records: HostArray, dtype: DType) -> None:
    _distribute(Queue(*_fields(layout, dtype)), records)


def _fields(layout: Buckets, dtype: DType) -> tuple[Any, ...]:
    window = layout.counts, layout.owners, layout.pages
    return layout.header, layout.pivots, layout.records, *window, _words_of(layout.divisor, dtype)


@cache
def _words_of(divisor: Divisor, dtype: DType) -> HostArray:
    offset, infinity, _ = keys_of(dtype)[1]
    head = np.array([divisor.limbs, divisor.scale % 2**64, offset, infinity], UINT64)
    return np.concatenate([head, np.frombuffer(divisor.reciprocals, UINT64)])


@borrowing_kernel
def _bucket_of(code: int, divisor: HostArray) -> int:
    """Returns the number of the bucket that a code lies in. See width.py."""
    limbs, offset, infinity = signed(divisor[LIMBS]), divisor[OFFSET], divisor[INFINITY]
    if not limbs:
        return code
    is_negative, shift, is_huge = code < offset, -signed(divisor[SCALE]), False
    digits = offset - code if is_negative else code - offset
    if infinity:
        fraction_bits = trailing_zeros(infinity)
        exponent, is_huge = max(digits >> fraction_bits, ONE), digits >= infinity
        digits -= (exponent - ONE) << fraction_bits
        shift += signed(exponent)
    carry, quotient, first = ZERO, ZERO, RECIPROCALS + MOST_LIMBS * is_negative
    for limb in range(limbs + 1):
        word = divisor[unsigned(first + limb)] if limb < limbs else ZERO
        product = digits * word + carry
        carry = multiply_high(digits, word) + unsigned(product < carry)
        if shift > 0:
            is_huge |= (product >> unsigned(64 - shift) if shift < 64 else product) != ZERO
        if -64 < shift < 64:
            quotient |= product << unsigned(shift) if shift > 0 else product >> unsigned(-shift)
        shift += 64
    if infinity and (is_huge or quotient >> unsigned(62)):
        return ZERO if is_negative else ALL_ONES
    zero = TOP_BIT if infinity else offset
    return zero - quotient - ONE if is_negative else zero + quotient


@inline
def _is_shared(bucket: int, divisor: HostArray) -> bool:
    """Whether the number stands for many buckets, each of one float."""
    return (divisor[INFINITY] != ZERO) & ((bucket == ZERO) | (bucket == ALL_ONES))


@borrowing_kernel
def _share_bucket(code: int, other: int, divisor: HostArray) -> bool:
    bucket = _bucket_of(code, divisor)
    return code == other or (bucket == _bucket_of(other, divisor) and not _is_shared(bucket, divisor))


@inline
def _page(queue: Queue, page: int) -> HostArray:
    size = queue.pages.size // queue.owners.size
    return queue.pages[page * size : (page + 1) * size]


@inline
def _choose_base(queue: Queue, header: Record, records: HostArray) -> int:
    """The window starts at the cursor. Before there is one, at the least bucket of the batch that first fills it."""
    least = header.cursor if header.pops else ALL_ONES
    if header.size > header.pool + header.front:
        return max(header.base, _bucket_of(least, queue.divisor) if header.pops else ZERO)
    for index in range(0 if header.pops else records.size):
        least = min(least, records[index].code)
    return _bucket_of(least, queue.divisor)


@kernel
def _distribute(queue: Queue, records: HostArray) -> None:
    """Adds records that have been checked. Those outside the window go first, since only they can run out of memory."""
    if not records.size:
        return
    header, counts, owners, pages = queue.headers[0], queue.counts, queue.owners, queue.pages
    base, page_size = _choose_base(queue, header, records), pages.size // owners.size
    places, ends = np.empty(records.size, np.uint16), np.empty((2, BUCKETS), np.int64)
    outside, gap = 0, queue.records[header.pool :]
    for index in range(unsigned(records.size)):
        bucket = _bucket_of(records[index].code, queue.divisor)
        is_inside = bucket >= base and bucket - base < RING and not _is_shared(bucket, queue.divisor)
        places[index] = bucket % RING if is_inside else RING
        if not is_inside:
            gap[outside] = records[index]
            outside += 1
    if outside:
        absorb(header, queue.pivots, queue.records, outside)
    ends[:] = 0  # of each bucket's entries, and of its last page
    for page in range(owners.size):
        if owners[page]:
            place = (owners[page] & PLACE_MASK) - 1
            filled = counts[place] - (owners[page] >> OWNER_BITS) * page_size
            if filled < page_size:
                ends[0, place], ends[1, place] = page * page_size + filled, (page + 1) * page_size
    free = 0
    for index in range(unsigned(records.size)):
        place = places[index]
        if place == BUCKETS:
            continue
        if ends[0, place] == ends[1, place]:
            while owners[free]:
                free += 1
            owners[free] = counts[place] // page_size << OWNER_BITS | (place + 1)
            ends[0, place], ends[1, place] = free * page_size, (free + 1) * page_size
        pages[unsigned(ends[0, place])] = records[index]
        ends[0, place] += 1
        counts[place] += 1
    header.size, header.base = header.size + records.size, base


@inline
def _first_too_low(queue: Queue, header: Record, batch: Batch, where: HostArray) -> int:
    """Returns the fault of the first priority that is NaN or below the cursor's bucket, or 0."""
    offset, infinity, _ = batch.order
    for index in range(batch.bits.size):
        code = entry_at(batch, index, 0)[0]
        is_late = header.pops > 0 and code < header.cursor and not _share_bucket(code, header.cursor, queue.divisor)
        if (is_late or (infinity and code > offset + infinity)) and (not where.size or where[index]):
            return fault_word(CURSOR, index)
    return ZERO


@kernel
def _push(arrays: tuple[Any, ...], fields: tuple[Any, ...], where: HostArray) -> None:
    queue, batch = Queue(*arrays), Batch(*fields)
    header = queue.headers[0]
    if header.is_stopped:
        return
    records = np.empty(min(batch.bits.size, queue.records.size - header.size), RECORD)
    count, fault = pack(header, batch, where, records)
    fault = max(fault, _first_too_low(queue, header, batch, where))
    if fault:
        stop(header, fault, batch)
        return
    _distribute(queue, records[:count])
    header.arrivals += batch.bits.size


@borrowing_kernel
def _copy_buckets(queue: Queue, starts: HostArray, records: HostArray) -> None:
    """Copies each bucket whose start is not negative."""
    for page in range(queue.owners.size):
        place = (queue.owners[page] & PLACE_MASK) - 1
        if place >= 0 and starts[place] >= 0:
            own = _page(queue, page)
            first = (queue.owners[page] >> OWNER_BITS) * own.size
            copy(own[: queue.counts[place] - first], records[starts[place] + first :])


@kernel
def _export(queue: Queue, records: HostArray) -> None:
    _copy_buckets(queue, np.cumsum(queue.counts) - queue.counts, records)


@kernel
def _drain(queue: Queue, place: int) -> None:
    """Moves a bucket into the priority queue."""
    header, starts = queue.headers[0], np.full(BUCKETS, -1)
    starts[place] = header.pool
    _copy_buckets(queue, starts, queue.records)
    absorb(header, queue.pivots, queue.records, queue.counts[place])
    queue.counts[place] = 0
    for page in range(queue.owners.size):
        queue.owners[page] *= queue.owners[page] & PLACE_MASK != place + 1


@kernel
def _pop(
    arrays: tuple[Any, ...], k: int, is_peek: bool, order: Order, worst: int, bits: HostArray, items: HostArray
) -> None:
    queue = Queue(*arrays)
    header, records, divisor, count = queue.headers[0], queue.records, queue.divisor, 0
    if not header.is_stopped and header.size:
        refill(header, queue.pivots, records, 1)
        queued = _bucket_of(records[records.size - header.front].code, divisor) if header.front else ZERO
        if header.size > header.pool + header.front:
            nearest = header.base
            while not queue.counts[nearest % RING]:
                nearest += ONE
            if is_peek and not items.size and (not header.front or nearest < queued):
                header.found = queue.counts[nearest % RING]
                return
            if not header.front or nearest <= queued:
                _drain(queue, signed(nearest % RING))
                refill(header, queue.pivots, records, max(k, 1))
        first = records[records.size - header.front].code
        if _share_bucket(first, records[records.size - 1].code, divisor):
            refill(header, queue.pivots, records, k)
        front = records[records.size - header.front :][:k]
        count, end = 0, front.size
        while count < end:
            middle = (count + end) // 2
            count, end = (middle + 1, end) if _share_bucket(first, front[middle].code, divisor) else (count, middle)
        if count and not is_peek:
            header.last_cursor, header.cursor, header.pops = header.cursor, first, header.pops + 1
    answer(take(header, records, count, is_peek), order, worst, bits, items)
