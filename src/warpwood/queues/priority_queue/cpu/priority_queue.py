"""A push or a pop of a priority queue is one kernel call, on one thread. Only a long refill is sorted by all."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT8, DType, HostArray
from warpwood.devices.cpu.intrinsics import Record
from warpwood.devices.cpu.jit import inline, kernel, unsigned
from warpwood.devices.cpu.order import Order
from warpwood.devices.threads import thread_count
from warpwood.queues.cpu.batch import NO_FLAGS, Batch, answer, fields_of, flat_or, keys_of, pack, stop
from warpwood.queues.cpu.records import FEWEST_THREADS, sort
from warpwood.queues.layout import RECORD, Arrivals, Bound, Status
from warpwood.queues.priority_queue.cpu.front_and_pool import absorb, refill, select
from warpwood.queues.priority_queue.layout import FrontAndPool

LONG_REFILL = 1 << 18  # entries


def push(layout: FrontAndPool, batch: Arrivals, where: HostArray | None) -> None:
    _push(layout.header, layout.pivots, layout.records, *fields_of(batch), flat_or(where, NO_FLAGS))


def pop(layout: FrontAndPool, k: int, bound: Bound, priorities: HostArray, items: HostArray, is_peek: bool) -> None:
    k = 0 if bound.is_below_all else k
    if k >= LONG_REFILL:
        sort_ahead(layout, k)
    bits, order, worst = keys_of(priorities.dtype)
    answers = order, worst, priorities.view(bits), items
    _pop(layout.header, layout.pivots, layout.records, k, bound.code - 2**63, is_peek, *answers)


def export(layout: FrontAndPool, size: int, popped: int, dtype: DType) -> HostArray:
    """Any further room is left for a bucket queue."""
    status, records = Status(*layout.words.tolist()), np.empty(size, RECORD)
    front = layout.records[layout.room - status.front - popped :]
    copy_records(layout.records[: status.pool], records)
    copy_records(front, records[status.pool :])
    return records


def copy_records(source: HostArray, target: HostArray) -> None:
    """As bytes, since NumPy would copy a field at a time."""
    target[: source.size].view(UINT8)[:] = source.view(UINT8)


def adopt(layout: FrontAndPool, records: HostArray, dtype: DType) -> None:
    copy_records(records, layout.records)
    layout.header["size"] = layout.header["pool"] = records.size


def sort_ahead(layout: FrontAndPool, k: int) -> None:
    """Sorts the level that a refill will take, which stays a valid one."""
    status = Status(*layout.words.tolist())
    if status.front < k and status.pool >= LONG_REFILL and thread_count() >= FEWEST_THREADS:
        level = layout.records[select(layout.header[0], layout.pivots, layout.records, k) : status.pool]
        level[:] = sort(level)


@kernel
def _push(
    headers: HostArray,
    pivots: HostArray,
    records: HostArray,
    bits: HostArray,
    order: Order,
    fits: HostArray,
    items: HostArray,
    most_item: int,
    where: HostArray,
) -> None:
    header, batch = headers[0], Batch(bits, order, fits, items, most_item)
    if header.is_stopped:
        return
    count, fault = pack(header, batch, where, records[header.pool : records.size - header.front])
    if fault:
        stop(header, fault, batch)
        return
    if count:
        absorb(header, pivots, records, count)
    header.size, header.arrivals = header.size + count, header.arrivals + bits.size


@inline
def take(header: Record, records: HostArray, count: int, is_peek: bool) -> HostArray:
    """Ends a pop of so many entries, and returns them."""
    taken = records[records.size - header.front :][:count]
    header.found = count
    if not is_peek:
        header.size, header.front = header.size - count, header.front - count
    return taken


@kernel
def _pop(
    headers: HostArray,
    pivots: HostArray,
    records: HostArray,
    k: int,
    signed_bound: int,
    is_peek: bool,
    order: Order,
    worst: int,
    bits: HostArray,
    items: HostArray,
) -> None:
    """The bound comes less 2^63, since Numba takes a Python integer for an int64 most quickly."""
    header, last_code, count = headers[0], unsigned(signed_bound) ^ unsigned(1 << 63), 0
    if not header.is_stopped:
        if not header.front or records[records.size - 1].code <= last_code:
            refill(header, pivots, records, k)
        front = records[records.size - header.front :][:k]
        count = front.size if front.size and front[front.size - 1].code <= last_code else 0
        while count < front.size and front[count].code <= last_code:
            count += 1
    answer(take(header, records, count, is_peek), order, worst, bits, items)
