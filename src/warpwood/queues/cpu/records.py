"""Sorted runs of records on the CPU, and the pushing of records into buckets.

No two records are equal, so a record's place in a merge of many runs is the number that beat it in each. That tells
where to cut runs: for the k smallest, and between the threads of a long merge.
"""

from __future__ import annotations

import numba
import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray, plain
from warpwood.arrays.order import encoding_of
from warpwood.devices.cpu.intrinsics import Record, as_pointer, code_at, fetch_add, pick
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for, bits_of, order_of
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.threads import run_ranges, run_tasks, split
from warpwood.queues.layout import RECORD, Census, Window

GRAIN = 1 << 16  # records that are worth waking a thread for
FEW = 32  # records, up to which an insertion sort beats a radix sort
NO_ITEMS = plain(np.empty(0, INT64))


def pack(priorities: HostArray, items: HostArray | None, first_arrival: int) -> HostArray:
    records, bits = np.empty(priorities.size, RECORD), bits_of(priorities)
    items = NO_ITEMS if items is None else plain(items.reshape(-1))
    run_ranges(_pack, records.size, GRAIN, bits, order_of(priorities.dtype), items, first_arrival, records)
    return records


def unpack(records: HostArray, priorities: HostArray, items: HostArray) -> None:
    bits = priorities.reshape(-1).view(encoding_of(priorities.dtype).code)
    run_ranges(_unpack, records.size, GRAIN, records, order_of(priorities.dtype), bits, items.reshape(-1))


def unpack_sorted(records: HostArray, priorities: HostArray, items: HostArray) -> None:
    unpack(sort(records), priorities, items)


def sort(records: HostArray) -> HostArray:
    """By arrival, unless they are in that order already, and then stably by code."""
    done, order = np.empty(records.size, RECORD), np.arange(records.size, dtype=UINT32)
    if records.size <= FEW:
        _insertion_sort(records, done)
        return done
    if _arrived_in_order(records):
        codes = records["code"].copy()
    else:
        sort_pairs(records["arrival"].astype(UINT64), order)
        codes = records["code"][order]
    sort_pairs(codes, order)
    run_ranges(_gather, records.size, GRAIN, records, order, done)
    return done


def merge(first: HostArray, second: HostArray) -> HostArray:
    merged = np.empty(first.size + second.size, RECORD)
    run_ranges(_merge, merged.size, GRAIN, first, second, merged)
    return merged


def smallest(runs: list[HostArray], k: int) -> tuple[HostArray, list[int]]:
    counts = _cut_runs(_table(runs), k).tolist()
    found, *others = sorted((run[:count] for run, count in zip(runs, counts, strict=True)), key=len)
    for other in others:
        found = merge(found, other) if found.size else other
    return found, counts


def count_up_to(runs: list[HostArray], code: int) -> list[int]:
    return [_count_beating(run, unsigned(code), np.iinfo(INT64).max) for run in runs]


def census(records: HostArray, window: Window, legal: tuple[int, int]) -> Census:
    bounds = split(records.size, GRAIN, per_thread=1)
    counts = np.zeros((len(bounds) - 1, window.lasts.size + 1), INT64)
    extremes = np.empty((len(bounds) - 1, 2), UINT64)

    def count(part: int) -> None:
        own = records[bounds[part] : bounds[part + 1]]
        extremes[part] = _histogram(own, unsigned(window.first), window.lasts, counts[part])

    run_tasks(count, len(counts))
    least_legal, last_legal = legal
    least, illegal = int(extremes.min()), None
    if least < least_legal or int(extremes.max()) > last_legal:
        illegal = int(np.argmax((records["code"] < least_legal) | (records["code"] > last_legal)))
    return Census(counts.sum(axis=0), least, illegal)


def distribute(records: HostArray, window: Window, tails: list[HostArray | None]) -> None:
    addresses = np.array([0 if tail is None else tail.ctypes.data for tail in tails], UINT64)
    run_ranges(_distribute, records.size, GRAIN, records, unsigned(window.first), window.lasts, addresses)


def _table(runs: list[HostArray]) -> HostArray:
    return np.array([(run.ctypes.data, run.size) for run in runs], UINT64)


@inline
def beats(code: int, arrival: int, other: Record) -> bool:
    return (code < other.code) | ((code == other.code) & (arrival < other.arrival))


@kernel
def _pack(
    start: int, stop: int, bits: HostArray, order: Order, items: HostArray, first: int, records: HostArray
) -> None:
    for index in range(start, stop):
        record = records[index]
        record.code, record.arrival = code_at(bits, index, order), first + index
        record.item = items[index] if items.size else first + index


@kernel
def _unpack(start: int, stop: int, records: HostArray, order: Order, bits: HostArray, items: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        bits[index], items[index] = bits_for(records[index].code, order), records[index].item


@kernel
def _arrived_in_order(records: HostArray) -> bool:
    falls = 0
    for index in range(1, records.size):
        falls += records[index].arrival < records[index - 1].arrival
    return falls == 0


@kernel
def _insertion_sort(records: HostArray, done: HostArray) -> None:
    for index in range(records.size):
        record, hole = records[index], index
        while hole and beats(record.code, record.arrival, done[hole - 1]):
            done[hole] = done[hole - 1]
            hole -= 1
        done[hole] = record


@kernel
def _gather(start: int, stop: int, records: HostArray, order: HostArray, done: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        done[index] = records[order[index]]


@kernel
def _count_beating(run: HostArray, code: int, arrival: int) -> int:
    low, high = 0, run.size
    while low < high:
        middle = (low + high) // 2
        before = run[middle].code < code or (run[middle].code == code and run[middle].arrival < arrival)
        low, high = (middle + 1, high) if before else (low, middle)
    return low


@inline
def _precedes(one: Record, other: Record) -> bool:
    """As `beats`, with a branch: in a merge ties are rare or come in stretches, so it is predicted."""
    return one.code < other.code if one.code != other.code else one.arrival < other.arrival


@kernel
def _merge_path(first: HostArray, second: HostArray, count: int) -> int:
    """How many of the `count` smallest of two runs are in the first."""
    low, high = max(signed(count) - second.size, 0), min(signed(count), first.size)
    while low < high:
        middle = (low + high) >> 1
        too_few = _precedes(first[middle], second[signed(count) - 1 - middle])
        low, high = (middle + 1, high) if too_few else (low, middle)
    return unsigned(low)


@kernel
def _merge(start: int, stop: int, first: HostArray, second: HostArray, merged: HostArray) -> None:
    """Works from both ends at once, since each step must wait for the one before it at its own end."""
    front, back = unsigned(start), unsigned(stop)
    left, left_end = _merge_path(first, second, front), _merge_path(first, second, back)
    right, right_end = front - left, back - left_end
    while left < left_end and right < right_end:
        for _ in range(min(left_end - left, right_end - right)):
            one, other = first[left], second[right]
            from_left = _precedes(one, other)
            merged[front] = pick(from_left, one, other)
            front += ONE
            left += unsigned(from_left)
            right += unsigned(not from_left)

            one, other = first[left_end - ONE], second[right_end - ONE]
            from_right = _precedes(one, other)
            back -= ONE
            merged[back] = pick(from_right, other, one)
            left_end -= unsigned(not from_right)
            right_end -= unsigned(from_right)
    rest, place = (first, left) if left < left_end else (second, right)
    for step in range(back - front):
        merged[front + step] = rest[place + step]


@inline
def _front_of_run(table: HostArray, run: int, k: int) -> HostArray:
    """Up to k records. `table` has each run's address and size."""
    return numba.carray(as_pointer(table[run, 0]), min(signed(table[run, 1]), k), RECORD)


@kernel
def _cut_runs(table: HostArray, k: int) -> HostArray:
    """How many of the k smallest each run holds: a binary search for its first record that k others beat."""
    counts = np.zeros(len(table), np.int64)
    for own in range(len(table)):
        run = _front_of_run(table, own, k)
        low, high = 0, run.size
        while low < high:
            middle = (low + high) // 2
            rank = 0
            for other in range(len(table)):
                rank += _count_beating(_front_of_run(table, other, k), run[middle].code, run[middle].arrival)
            low, high = (middle + 1, high) if rank < k else (low, middle)
        counts[own] = low
    return counts


@inline
def _bucket_of(code: int, first: int, lasts: HostArray) -> int:
    """In the `Window` of this first code and these lasts, by a binary search with no branch."""
    low, size = ZERO, unsigned(lasts.size) + ONE
    while size > ONE:
        half = size >> ONE
        low += half * unsigned(lasts[low + half - ONE] < code)
        size -= half
    return unsigned(lasts.size) if code < first else low


@kernel
def _histogram(records: HostArray, first: int, lasts: HostArray, counts: HostArray) -> tuple[int, int]:
    """Adds to the count of each bucket. Gives the least and the greatest code."""
    least, greatest = ~ZERO, ZERO
    for record in records:
        least, greatest = min(least, record.code), max(greatest, record.code)
        counts[_bucket_of(record.code, first, lasts)] += 1
    return least, greatest


@kernel
def _distribute(start: int, stop: int, records: HostArray, first: int, lasts: HostArray, tails: HostArray) -> None:
    """`tails` holds the address of each bucket's next free slot. A thread reserves its slots by adding to that."""
    counts, reserved = np.zeros(tails.size, np.int64), np.empty(tails.size, np.uint64)
    record_bytes = unsigned(records.itemsize)
    _histogram(records[start:stop], first, lasts, counts)
    for bucket in range(tails.size):
        if counts[bucket]:
            reserved[bucket] = fetch_add(tails, bucket, unsigned(counts[bucket]) * record_bytes)
    for record in records[start:stop]:
        chosen = _bucket_of(record.code, first, lasts)
        numba.carray(as_pointer(reserved[chosen]), 1, RECORD)[0] = record
        reserved[chosen] += record_bytes
