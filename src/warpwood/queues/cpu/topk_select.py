"""Finding the k best items of a row, on one thread. Among equal codes, candidates always stay in index order.

For a small k, the row is cut into groups, and one vectorised pass finds the greatest code of each. The k best groups
(on a tie, the earlier) hold the k best items: any other item is beaten by the maximum of each of them. Only those
groups are read again, so the cost does not depend on the order of the input.

For a large k, a sample sets a threshold that a few more than k items should reach, as in Floyd and Rivest's selection,
and one vectorised pass collects those. The sample only sets the amount of work: a threshold that lets too many through
is raised on the way, and one that lets too few through is lowered for another pass.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import CACHE_LINE, UINT32, HostArray
from warpwood.devices.cpu.intrinsics import code_at, trailing_zeros
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, unsigned
from warpwood.devices.cpu.order import Order
from warpwood.devices.cpu.vectors import FLAGS, STREAMS, flags_within, greatest_codes

BLOCK = unsigned(FLAGS)  # items that one test compares with the threshold
LARGE_K = 2  # k is large once its square is this many times the length
CAPACITY_PER_K = 3  # of the scratch, for a large k; with less, the threshold is raised more often
MARGIN = 2.0  # standard deviations; a wider margin collects more items, and needs a second pass less often


class Scratch(NamedTuple):
    """The candidates, and memory to work in."""

    codes: HostArray
    positions: HostArray  # in the row
    spare_positions: HostArray
    spare_codes: HostArray  # twice as many


@kernel
def plan(length: int, k: int, itemsize: int) -> tuple[int, int]:
    """Returns the cache lines in a group (0 for no groups), and the capacity that the scratch needs.

    The size of a group balances the maxima against the items that are read again.
    """
    line = CACHE_LINE // itemsize
    lines = max(int(math.sqrt(length / k)) // line, 1)
    if length < max(2 * k, STREAMS) * lines * line or float(k) * k >= LARGE_K * length:
        return 0, min(length, CAPACITY_PER_K * k) + 2 * FLAGS
    return lines, max(length // (lines * line), (k + STREAMS) * lines * line)


@inline
def make_scratch(bits: HostArray, capacity: int) -> Scratch:
    codes, positions = np.empty(capacity, bits.dtype), np.empty(capacity, UINT32)
    return Scratch(codes, positions, np.empty(capacity, UINT32), np.empty(2 * capacity, bits.dtype))


@borrowing_kernel
def select(row: HostArray, k: int, lines: int, most: int, order: Order, scratch: Scratch) -> int:
    """Leaves from k to `most` candidates, among them the k best, at the front of the scratch. Returns how many."""
    count = _by_groups(row, k, lines, order, scratch) if lines else _by_sample(row, unsigned(k), order, scratch)
    if count <= unsigned(most):
        return count
    keep_best(scratch.codes, scratch.positions, count, unsigned(k), scratch.spare_codes)
    return unsigned(k)


@inline
def _by_groups(row: HostArray, k: int, lines: int, order: Order, scratch: Scratch) -> int:
    codes, positions, groups, spare = scratch
    size = unsigned(lines * CACHE_LINE // row.itemsize)
    per_stream = unsigned(row.size) // (size * unsigned(STREAMS))
    group_count = per_stream * unsigned(STREAMS)
    for step in range(per_stream):
        for stream, code in enumerate(greatest_codes(row, step * size, per_stream * size, lines, order)):
            group = unsigned(stream) * per_stream + step
            codes[group], groups[group] = code, group
    threshold = keep_best(codes, groups, group_count, unsigned(k), spare)

    # Read the k best groups again, and last the end of the row, which is in no group.
    count = ZERO
    for chosen in range(k + 1):
        start = groups[chosen] * size if chosen < k else group_count * size
        for position in range(start, start + size if chosen < k else unsigned(row.size)):
            code = code_at(row, position, order)
            codes[count], positions[count] = code, position  # overwritten later, unless it reaches the threshold
            count += unsigned(code >= threshold)
    return count


@inline
def _by_sample(row: HostArray, k: int, order: Order, scratch: Scratch) -> int:
    length, capacity = unsigned(row.size), unsigned(scratch.codes.size)
    top = unsigned(row.dtype.type(~ZERO))
    stride, rank = _plan_sample(length, k, capacity)
    while stride > ONE and rank < length // stride:
        threshold = _sample_threshold(row, stride, rank, order, scratch)
        # Ties with the threshold are collected separately and last, so that no more are taken than are needed.
        count = ZERO
        if threshold < top:
            count = _collect(row, (threshold + ONE, top), k, order, scratch, count)
        if count < k:
            count = _collect(row, (threshold, threshold), k, order, scratch, count)
        if count >= k:
            return count
        rank += rank
    if length > capacity:
        return _collect(row, (ZERO, top), k, order, scratch, ZERO)
    return take_all(row, ZERO, length, order, scratch)


@inline
def _plan_sample(length: int, k: int, capacity: int) -> tuple[int, int]:
    """Returns (stride, rank): the sample has one item in every `stride`, and that of `rank` is the threshold."""
    # This many of the k best should be in the sample, which balances its cost against that of the margin.
    wanted = max(math.sqrt(float(k) * k / length), 2.0)
    stride = max(unsigned(k / wanted), length // capacity + ONE)
    expected = k / stride
    return stride, unsigned(expected + MARGIN * math.sqrt(expected) + 2)


@inline
def _sample_threshold(row: HostArray, stride: int, rank: int, order: Order, scratch: Scratch) -> int:
    size, seed = unsigned(row.size) // stride, rank
    for index in range(size):
        seed, step = _random_below(seed, stride)
        scratch.codes[index] = code_at(row, index * stride + step, order)
    threshold, _ = _quickselect(scratch.codes, size, rank, scratch.spare_codes)
    return threshold


@borrowing_kernel
def take_all(bits: HostArray, first: int, length: int, order: Order, scratch: Scratch) -> int:
    """Makes a candidate of every item of the row that starts at `first`."""
    codes, positions = scratch.codes, scratch.positions
    for position in range(length):
        codes[position], positions[position] = code_at(bits, first + position, order), position
    return length


@borrowing_kernel
def _collect(row: HostArray, bounds: tuple[int, int], k: int, order: Order, scratch: Scratch, count: int) -> int:
    """Adds the items with codes within the bounds to `count` better candidates, except some that k others beat."""
    (low, high), (codes, positions, _, spare) = bounds, scratch
    only_ties = low == high
    for first in range(ZERO, unsigned(row.size), BLOCK):
        if count + BLOCK > unsigned(codes.size):  # the scratch is full, so the threshold rises
            threshold = keep_best(codes, positions, count, k, spare)
            count = k
            if threshold >= high:
                break
            low = threshold + ONE
        if only_ties and count >= k:
            break
        flags = _flags_of_block(row, first, low, high, order)
        while flags:
            position = first + trailing_zeros(flags)
            codes[count], positions[count] = code_at(row, position, order), position
            count += ONE
            flags &= flags - ONE
    return count


@inline
def _flags_of_block(row: HostArray, first: int, low: int, high: int, order: Order) -> int:
    """Returns a bit for each of up to BLOCK items from `first` on, set if its code is from `low` to `high`."""
    length = unsigned(row.size)
    if length >= BLOCK:
        start = min(first, length - BLOCK)  # the last block overlaps the one before
        return flags_within(row, start, low, high - low, order) >> (first - start)
    flags = ZERO
    for position in range(length):
        flags |= unsigned(low <= code_at(row, position, order) <= high) << position
    return flags


@inline
def _random_below(seed: int, limit: int) -> tuple[int, int]:
    """Returns the next seed of a linear congruential generator and a number below `limit`, for random sampling."""
    seed = seed * unsigned(6364136223846793005) + ONE
    return seed, ((seed >> unsigned(32)) * limit) >> unsigned(32)


@kernel
def keep_best(codes: HostArray, positions: HostArray, count: int, k: int, spare: HostArray) -> int:
    """Moves the k best of the first `count` pairs to the front, in their order. Returns the least of their codes."""
    threshold, ties = _quickselect(codes, count, k, spare)
    kept = ZERO
    for index in range(count):
        code = codes[index]
        codes[kept], positions[kept] = code, positions[index]
        tie = unsigned((code == threshold) & (ties > ZERO))
        ties -= tie
        kept += unsigned(code > threshold) + tie
    return threshold


@kernel
def _quickselect(codes: HostArray, count: int, k: int, spare: HostArray) -> tuple[int, int]:
    """Returns the k-th greatest code, and how many of the k greatest equal it.

    It partitions with no branch: each code is written to both halves of `spare`, and kept only where it belongs.
    """
    for index in range(count):
        spare[index] = codes[index]
    here, there = ZERO, count
    seed = count
    while True:
        seed, chosen = _random_below(seed, count)
        pivot = spare[here + chosen]
        above, below = ZERO, ZERO
        for index in range(count):
            code = spare[here + index]
            spare[here + above] = code
            spare[there + below] = code
            above += unsigned(code > pivot)
            below += unsigned(code < pivot)
        if k <= above:
            count = above
        elif k <= count - below:
            return unsigned(pivot), k - above
        else:
            k -= count - below
            count = below
            here, there = there, here
