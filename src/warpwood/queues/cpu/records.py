"""Flat arrays of records on the CPU."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import BOOL, UINT32, UINT64, HostArray, flat
from warpwood.devices.cpu.binary_search import lower_bound
from warpwood.devices.cpu.intrinsics import Record
from warpwood.devices.cpu.jit import ZERO, borrowing_kernel, inline, kernel, unsigned
from warpwood.devices.cpu.order import Order
from warpwood.devices.cpu.sort import sort_into, sort_pairs
from warpwood.devices.threads import run_ranges, thread_count
from warpwood.queues.cpu.batch import NO_FLAGS, NO_INTEGERS, answer, flat_or, keys_of
from warpwood.queues.layout import RECORD, Block

GRAIN = 1 << 16  # records that are worth waking a thread for
FEWEST_THREADS = 4  # that share a sort, which is twice the work of one thread's
TABLE_BYTES = 8  # for each record, up to which items are looked up in a table, and not searched for
FEW = 16  # records, up to which an insertion sort beats a radix sort


def unpack(records: HostArray, priorities: HostArray, items: HostArray) -> None:
    bits, order, _ = keys_of(priorities.dtype)
    run_ranges(_unpack, records.size, GRAIN, records, order, priorities.ravel().view(bits), items.ravel())


def sort(records: HostArray) -> HostArray:
    """On all threads: by arrival, and then stably by code."""
    if records.size < GRAIN or thread_count() < FEWEST_THREADS:
        return sorted_copy(records)
    done, order = np.empty(records.size, RECORD), np.arange(records.size, dtype=UINT32)
    sort_pairs(records["arrival"].astype(UINT64), order)
    sort_pairs(records["code"][order], order)
    run_ranges(_gather, records.size, GRAIN, records, order, done)
    return done


def keeps(records: HostArray, last_code: int, arrivals: int, items: HostArray | None) -> HostArray:
    flags, listed = np.empty(records.size, BOOL), flat_or(items, NO_INTEGERS)
    table = _table_of(listed, TABLE_BYTES * records.size)
    run_ranges(_keeps, records.size, GRAIN, records, unsigned(last_code), arrivals, listed, table, flags)
    return flags


def _table_of(items: HostArray, most_bytes: int) -> HostArray:
    """Returns a flag for each integer from the first sorted item to just past the last, unless those are too many."""
    if not items.size or (span := int(items[-1]) - int(items[0])) >= most_bytes:
        return NO_FLAGS
    table = np.zeros(span + 2, BOOL)
    table[items - items[0]] = True
    return flat(table)


def sizes(block: Block, shards: HostArray | None, sizes: HostArray) -> None:
    (header,) = block.header
    sizes[...] = -1 if header["is_stopped"] else header["size"] if shards is None else shards["size"][:-1]


@inline
def beats(code: int, arrival: int, other: Record) -> bool:
    return (code < other.code) | ((code == other.code) & (arrival < other.arrival))


@inline
def copy(source: HostArray, target: HostArray) -> None:
    """From the first on, so the target may overlap the source from before."""
    for index in range(unsigned(source.size)):
        target[index] = source[index]


@kernel
def sorted_copy(records: HostArray) -> HostArray:
    """On this thread: by code, and then each run of equal codes by arrival."""
    size, done = records.size, np.empty(records.size, RECORD)
    if size <= FEW:
        copy(records, done)
        _insertion_sort(done)
        return done
    keys, order = np.empty((3, size), np.uint64), np.empty((2, size), np.uint32)
    for index in range(unsigned(size)):
        keys[0, index], order[0, index] = records[index].code, index
    sort_into(keys[0], order[0], keys[1], order[1])
    _gather(0, size, records, order[1], done)
    start = 0
    while start < size:
        stop = start + 1
        while stop < size and keys[1, unsigned(stop)] == keys[1, unsigned(start)]:
            stop += 1
        if stop - start > FEW:
            for index in range(unsigned(start), unsigned(stop)):
                keys[0, index], order[0, index] = done[index].arrival, order[1, index]
            sort_into(keys[0, start:stop], order[0, start:stop], keys[2, start:stop], order[1, start:stop])
            _gather(start, stop, records, order[1], done)
        elif stop - start > 1:
            _insertion_sort(done[start:stop])
        start = stop
    return done


@borrowing_kernel
def _insertion_sort(records: HostArray) -> None:
    for index in range(1, records.size):
        code, arrival, item, hole = records[index].code, records[index].arrival, records[index].item, index
        while hole and beats(code, arrival, records[hole - 1]):
            records[hole] = records[hole - 1]
            hole -= 1
        records[hole].code, records[hole].arrival, records[hole].item = code, arrival, item


@borrowing_kernel
def _gather(start: int, stop: int, records: HostArray, order: HostArray, done: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        done[index] = records[order[index]]


@borrowing_kernel
def _unpack(start: int, stop: int, records: HostArray, order: Order, bits: HostArray, items: HostArray) -> None:
    answer(records[start:stop], order, ZERO, bits[start:stop], items[start:stop])


@borrowing_kernel
def _keeps(
    start: int,
    stop: int,
    records: HostArray,
    last_code: int,
    arrivals: int,
    items: HostArray,
    table: HostArray,
    flags: HostArray,
) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        record = records[index]
        if table.size:
            is_listed = table[min(unsigned(record.item) - unsigned(items[0]), unsigned(table.size - 1))]
        else:
            place = lower_bound(items, 0, items.size, record.item)
            is_listed = place < items.size and items[place] == record.item
        flags[index] = (record.code <= last_code) & (record.arrival < arrivals) & (not is_listed)
