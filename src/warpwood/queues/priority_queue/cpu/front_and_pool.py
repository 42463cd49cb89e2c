"""The steps of a priority queue on the CPU, as layout.py describes it.

Each step allocates before it moves anything, so the queue is whole if memory runs out.
"""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.hash import first_slot, mix
from warpwood.devices.cpu.intrinsics import Record, local_scratch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.queues.cpu.batch import store
from warpwood.queues.cpu.records import beats, copy, sorted_copy
from warpwood.queues.layout import RECORD
from warpwood.queues.priority_queue.layout import MOST_LEVELS

FAN = 6  # a level is split so that one part in this many forms the next
FEWEST = 64  # entries of a refill
LONGEST_REFILL = 3  # times what was asked for; a larger level is split first
# A push may move this many entries of the front for each of its own, and a few more. Or else the front joins the pool.
MOVES_EACH, MORE_MOVES = 8, 512
SCANNED = 256  # entries that a partition tests before it moves any
FOUND = np.dtype([("places", "u8", SCANNED + 1)])


@inline
def _swap(records: HostArray, first: int, second: int) -> None:
    code, arrival, item = records[first].code, records[first].arrival, records[first].item
    records[first] = records[second]
    store(records[second], code, arrival, item)


@borrowing_kernel
def _partition(records: HostArray, start: int, stop: int, code: int, arrival: int) -> int:
    """Moves to the end of the range those that do not follow the pivot, and returns where they start."""
    found, index, split = local_scratch(FOUND).places, unsigned(stop), unsigned(stop)
    while index > start:
        count, end = ZERO, unsigned(max(signed(index) - SCANNED, start))
        while index > end:
            index -= ONE
            found[count] = index
            count += unsigned(not beats(code, arrival, records[index]))
        for place in found[:count]:
            split -= ONE
            _swap(records, place, split)
    return signed(split)


@inline
def _last_level(header: Record, pivots: HostArray) -> int:
    """Returns where it starts."""
    return pivots[header.levels - 1].end if header.levels else 0


@inline
def _add_pivot(header: Record, pivots: HostArray, code: int, arrival: int, end: int) -> None:
    """If there is no room for it, the two smallest neighbouring levels become one."""
    if header.levels == MOST_LEVELS:
        dropped = 1
        for level in range(2, MOST_LEVELS - 1):
            if pivots[level + 1].end - pivots[level - 1].end < pivots[dropped + 1].end - pivots[dropped - 1].end:
                dropped = level
        copy(pivots[dropped + 1 :], pivots[dropped:])
        header.levels -= 1
    pivot = pivots[header.levels]
    pivot.code, pivot.arrival, pivot.end = code, arrival, end
    header.levels += 1


@borrowing_kernel
def _sink(header: Record, pivots: HostArray, records: HostArray, start: int, stop: int) -> None:
    """Takes new records from the end of the last level to their own. They pass a level by swapping with its first."""
    for level in range(header.levels - 1, -1, -1):
        pivot = pivots[level]
        stop = _partition(records, start, stop, pivot.code, pivot.arrival)
        for step in range(min(stop - start, start - pivot.end)):
            _swap(records, unsigned(pivot.end + step), unsigned(stop - 1 - step))
        start, stop = pivot.end, pivot.end + stop - start
        pivot.end = stop


@inline
def _are_cheap_to_merge(front: HostArray, near: HostArray, batch_size: int) -> bool:
    reach = MOVES_EACH * batch_size + MORE_MOVES
    if reach >= front.size:
        return bool(near.size <= MOVES_EACH * front.size + MORE_MOVES)
    for record in near:  # noqa: SIM110 (Numba has no generators)
        if not beats(record.code, record.arrival, front[reach]):
            return False
    return True


@kernel
def absorb(header: Record, pivots: HostArray, records: HostArray, count: int) -> None:
    """Takes in so many records that lie just past the pool."""
    start, stop, head, last = header.pool, header.pool + count, records.size - header.front, records[records.size - 1]
    split = _partition(records, start, stop, last.code, last.arrival) if header.front else stop
    if split == stop:
        _sink(header, pivots, records, start, stop)
        header.pool = stop
    elif _are_cheap_to_merge(records[head:], records[split:stop], count):
        near = sorted_copy(records[split:stop])
        _sink(header, pivots, records, start, split)
        _merge(near, records[head - near.size :])
        header.pool, header.front = split, header.front + near.size
    else:
        _sink(header, pivots, records, start, split)
        if split - _last_level(header, pivots) > stop - split + header.front:
            _add_pivot(header, pivots, last.code, last.arrival, split)
        copy(records[max(head, stop + header.front) :], records[stop:])
        header.pool, header.front = stop + header.front, 0


@borrowing_kernel
def _merge(run: HostArray, front: HostArray) -> None:
    """The front starts with a free place for each of the run, whose last does not follow its own."""
    source, target = unsigned(run.size), ZERO
    for record in run:
        while not beats(record.code, record.arrival, front[source]):
            front[target] = front[source]
            source, target = source + ONE, target + ONE
        front[target] = record
        target += ONE


@kernel
def _split(header: Record, pivots: HostArray, records: HostArray, start: int, stop: int, aim: int) -> None:
    """Adds a pivot that parts about `aim` entries from the end of this level. Each sample has its own stretch."""
    samples = np.empty(min(2 * int(np.sqrt(stop - start) / 8) + 12, 256), RECORD)
    stretch = (stop - start) // samples.size
    for index in range(samples.size):
        step = first_slot(mix(unsigned(header.arrivals + stop + index)), unsigned(stretch))
        samples[index] = records[start + index * stretch + signed(step)]
    pivot = sorted_copy(samples)[samples.size * aim // (stop - start)]
    _add_pivot(header, pivots, pivot.code, pivot.arrival, _partition(records, start, stop, pivot.code, pivot.arrival))


@kernel
def select(header: Record, pivots: HostArray, records: HostArray, k: int) -> int:
    """Makes the last level of the pool hold what the front lacks of `k` entries, or a few times that.

    Returns where that level starts.
    """
    aim, taken = max(k, FEWEST), header.pool  # the entries from `taken` on will go
    while True:
        start = _last_level(header, pivots)
        if taken - start > LONGEST_REFILL * aim:
            _split(header, pivots, records, start, taken, max((taken - start) // FAN, 3 * aim // 2))
        elif not header.levels or header.front + header.pool - start >= aim:
            return start
        else:
            taken = start
            header.levels -= 1


@kernel
def refill(header: Record, pivots: HostArray, records: HostArray, k: int) -> None:
    """Gives the front at least `k` entries, or all."""
    if header.front >= k or not header.pool:
        return
    start = select(header, pivots, records, k)
    run, head = sorted_copy(records[start : header.pool]), records.size - header.front
    copy(records[head:], records[head - run.size :])
    copy(run, records[records.size - run.size :])
    header.pool, header.front, header.levels = start, header.front + run.size, max(header.levels - 1, 0)
