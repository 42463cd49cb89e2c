"""A stable radix sort of codes with their rows, from the most significant digit down.

A range of the array is split by a counting sort into buckets between its least and its greatest code, and so is each
large bucket in turn, unless it is sorted already. That leaves every code a few steps from its final position, which is
found with no branch: it moves back past the greater codes just before it, and on past the lesser ones just after it.

A long array is first split by all threads. Each makes the histogram of its own part, and a prefix sum of those says
where each part writes each bucket, so threads never collide. The buckets, which now fit the cache, sort in parallel.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, UINT64, HostArray
from warpwood.devices.cpu.intrinsics import as_bits, leading_zeros, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import map_tasks, run_tasks, split, thread_count

IN_CACHE = 1 << 16  # pairs that fit the cache
# Wider digits take fewer passes, but write to more places at once, which only a range that fits the cache can afford.
DIGIT_BITS, IN_CACHE_DIGIT_BITS = 10, 14
GRAIN = 1 << 16  # pairs that are worth waking a thread for
REACH = unsigned(8)  # a longer reach splits fewer buckets again, but compares every code with more neighbours
BLOCK = unsigned(1024)  # codes whose positions are found in one vectorised loop
# The scratch has a cursor for each bucket, and then a stack with the two ends of each range that waits to be split.
# Those are disjoint and longer than REACH, so it needs one word for every STACK_SHARE pairs.
CURSORS, STACK_SHARE = (1 << IN_CACHE_DIGIT_BITS) + 1, int(REACH) // 2
AHEAD = unsigned(8)  # how far past its cursor in a bucket a long scatter prefetches: a line of 64-bit codes
SKEW_BITS = unsigned(6)  # codes are skewed if most lie in the lowest 2^-SKEW_BITS of their range


class Pairs(NamedTuple):
    codes: HostArray
    rows: HostArray

    def part(self, part: slice) -> Pairs:
        return Pairs(self.codes[part], self.rows[part])


class Digit(NamedTuple):
    """How a code picks its bucket."""

    base: int  # where the first bucket starts
    shift: int  # the bits to drop; with none, a bucket's codes are all equal
    is_logarithmic: bool  # the buckets widen as they go, to suit skewed codes


def sort_pairs(codes: HostArray, rows: HostArray, spare: HostArray | None = None) -> None:
    """Sorts both arrays in place by `codes`. `spare` is optional scratch, with as many bytes as the two take."""
    if _is_sorted(codes):
        return
    if spare is None:
        spare_codes, spare_rows = np.empty_like(codes), np.empty_like(rows)
    else:
        spare_codes = spare[: codes.nbytes].view(codes.dtype)
        spare_rows = spare[codes.nbytes :][: rows.nbytes].view(rows.dtype)
    if codes.size <= IN_CACHE:
        spare_codes[:], spare_rows[:] = codes, rows
        sort_into.py_func(spare_codes, spare_rows, codes, rows)  # type: ignore[attr-defined]
    else:
        _sort_long(Pairs(codes, rows), Pairs(spare_codes, spare_rows), _most_for_one_thread(codes.size))


def sort_buckets(starts: HostArray, pairs: Pairs) -> Pairs:
    """Returns the pairs with those from each start to the next in order. It overwrites the arrays that it is given."""
    target = Pairs(np.empty_like(pairs.codes), np.empty_like(pairs.rows))
    _sort_on_all_threads(starts, pairs, target, _most_for_one_thread(pairs.codes.size))
    return target


def _most_for_one_thread(size: int) -> int:
    return max(size // (2 * thread_count()), 4 * IN_CACHE)


def _sort_long(pairs: Pairs, spare: Pairs, most: int) -> None:
    _sort_on_all_threads(_split_on_all_threads(pairs, spare), spare, pairs, most)


def _sort_on_all_threads(starts: HostArray, spare: Pairs, pairs: Pairs, most: int) -> None:
    """Sorts each bucket of `spare` into `pairs`. One of over `most` is too much for a thread, and is split again."""
    cuts = np.searchsorted(starts, split(pairs.codes.size, GRAIN))
    sizes = np.diff(starts)
    longest = min(int(sizes.max()), most)

    def sort_part(part: int) -> None:
        scratch = np.empty(CURSORS + longest // STACK_SHARE, UINT32)
        _sort_buckets(starts[cuts[part] : cuts[part + 1] + 1], most, *spare, *pairs, scratch)

    run_tasks(sort_part, cuts.size - 1)
    for bucket in np.flatnonzero(sizes > most):
        own = slice(*starts[bucket : bucket + 2])
        if not _is_sorted(pairs.codes[own]):
            _sort_long(pairs.part(own), spare.part(own), most)


def _split_on_all_threads(pairs: Pairs, target: Pairs) -> HostArray:
    """Moves the pairs into buckets in the target. Returns where each bucket starts, and where the last one ends."""
    size = pairs.codes.size
    parts = [pairs.part(slice(*ends)) for ends in pairwise(split(size, GRAIN, per_thread=1))]
    extremes = np.array(map_tasks(lambda part: _extremes(parts[part].codes), len(parts)), UINT64)
    base, shift, is_logarithmic, buckets = _choose_digit(pairs.codes, extremes.min(), extremes.max(), DIGIT_BITS)
    digit = Digit(unsigned(base), unsigned(shift), is_logarithmic)  # they came back as plain ints
    counts = np.zeros((len(parts), buckets), UINT32)
    run_tasks(lambda part: _histogram(parts[part].codes, digit, counts[part]), len(parts))
    # An exclusive prefix sum, by bucket and then by part.
    cursors = (np.cumsum(counts.T).reshape(buckets, -1).T - counts).astype(UINT32, order="C")
    starts = np.append(cursors[0].astype(INT64), size)
    run_tasks(lambda part: _scatter(parts[part], digit, cursors[part], target), len(parts))
    return starts


@inline
def sort_into(codes: HostArray, rows: HostArray, sorted_codes: HostArray, sorted_rows: HostArray) -> None:
    """Sorts on one thread, from the first two arrays, which it overwrites, into two others of the same size."""
    starts = np.empty(2, np.int64)
    starts[0], starts[1] = 0, codes.size
    scratch = np.empty(CURSORS + codes.size // STACK_SHARE, np.uint32)
    _sort_buckets(starts, codes.size, codes, rows, sorted_codes, sorted_rows, scratch)


@borrowing_kernel
def _sort_buckets(
    starts: HostArray,
    most: int,
    codes: HostArray,
    rows: HostArray,
    sorted_codes: HostArray,
    sorted_rows: HostArray,
    scratch: HostArray,
) -> None:
    """Sorts each bucket into the output. Buckets of more than `most` pairs are only copied."""
    for bucket in range(starts.size - 1):
        own = slice(starts[bucket], starts[bucket + 1])
        source, target = Pairs(codes[own], rows[own]), Pairs(sorted_codes[own], sorted_rows[own])
        if source.codes.size > most or _is_sorted(source.codes):
            _copy(source, target)
        else:
            _sort_roughly(source, target, scratch)
            _finish_sorting(source, target, scratch)


@inline
def _sort_roughly(pairs: Pairs, spare: Pairs, scratch: HostArray) -> None:
    """Splits ranges in place, using `spare`, until any two codes that are out of order are at most REACH apart."""
    codes, rows = pairs
    top = CURSORS
    if codes.size > REACH + ONE:
        scratch[top], scratch[top + 1] = 0, codes.size
        top += 2
    while top > CURSORS:
        top -= 2
        start, stop = unsigned(scratch[top]), unsigned(scratch[top + 1])
        own = Pairs(codes[start:stop], rows[start:stop])
        if _is_sorted(own.codes):
            continue
        copy = Pairs(spare.codes[start:stop], spare.rows[start:stop])
        _copy(own, copy)
        digit, buckets = _count_buckets(copy.codes, scratch)
        for bucket in range(buckets):  # counts become starts, and large buckets go on the stack
            size = unsigned(scratch[bucket])
            scratch[bucket] = start
            if size > REACH + ONE and digit.shift:
                scratch[top], scratch[top + 1] = start, start + size
                top += 2
            start += size
        _scatter(copy, digit, scratch, pairs)


@inline
def _count_buckets(codes: HostArray, counts: HostArray) -> tuple[Digit, int]:
    """Chooses a digit and makes its histogram. Returns the digit and the number of buckets."""
    least, greatest = _extremes(codes)
    bits = DIGIT_BITS if codes.size > IN_CACHE else min(bit_length(codes.size) - 1, IN_CACHE_DIGIT_BITS)
    base, shift, is_logarithmic, buckets = _choose_digit(codes, least, greatest, bits)
    digit = Digit(base, shift, is_logarithmic)
    counts[:buckets] = 0
    _histogram(codes, digit, counts)
    return digit, buckets


@inline
def bit_length(value: int) -> int:
    return 64 - signed(leading_zeros(unsigned(value)))


@borrowing_kernel
def _choose_digit(codes: HostArray, least: int, greatest: int, bits: int) -> tuple[int, int, bool, int]:
    """Returns the fields of a `Digit` that separates `least` from `greatest`, and its buckets, at most 2^bits + 1."""
    shift = unsigned(max(bit_length(greatest - least) - bits, 0))
    fifth = codes.size // 5
    sampled = unsigned(max(codes[fifth], codes[2 * fifth], codes[3 * fifth], codes[4 * fifth]))
    if shift and sampled - least < (greatest - least) >> SKEW_BITS:
        digit = Digit(least, unsigned(bit_length(_logarithm(greatest - least)) - bits), True)
    else:
        digit = Digit(least >> shift << shift, shift, False)
    return digit.base, digit.shift, digit.is_logarithmic, _bucket_of(greatest, digit) + ONE


@inline
def _logarithm(value: int) -> int:
    """Returns a scaled logarithm: the bits of a double rise evenly with its exponent."""
    return as_bits(float(value) + 1.0) - as_bits(1.0)


@inline
def _bucket_of(code: int, digit: Digit) -> int:
    above_base = unsigned(code) - digit.base
    return (_logarithm(above_base) if digit.is_logarithmic else above_base) >> digit.shift


@borrowing_kernel
def _histogram(codes: HostArray, digit: Digit, counts: HostArray) -> None:
    for index in range(unsigned(codes.size)):
        counts[_bucket_of(codes[index], digit)] += ONE


@borrowing_kernel
def _scatter(source: Pairs, digit: Digit, cursors: HostArray, target: Pairs) -> None:
    """Moves each pair to its bucket. `cursors` has each bucket's next position in the target."""
    (codes, rows), (moved_codes, moved_rows) = source, target
    for index in range(unsigned(codes.size)):
        code, row = codes[index], rows[index]
        bucket = _bucket_of(code, digit)
        position = unsigned(cursors[bucket])
        cursors[bucket] = position + ONE
        if moved_codes.size > IN_CACHE:
            prefetch(moved_codes, position + AHEAD)
            prefetch(moved_rows, position + AHEAD + AHEAD)
        moved_codes[position], moved_rows[position] = code, row


@inline
def _finish_sorting(source: Pairs, target: Pairs, positions: HostArray) -> None:
    """Sorts what `_sort_roughly` left. `positions` has room for a block."""
    (codes, rows), (sorted_codes, sorted_rows) = source, target
    size = unsigned(codes.size)
    for first in range(ZERO, size, BLOCK):
        last = min(first + BLOCK, size)
        # From `low` to `high`, a code has all its neighbours, so the loop needs no tests and vectorises.
        low = min(max(first, REACH), last)
        high = max(min(last + REACH, size), low + REACH) - REACH
        for index in range(low, high):
            code, position = codes[index], index
            for step in range(ONE, REACH + ONE):
                position += unsigned(codes[index + step] < code) - unsigned(codes[index - step] > code)
            positions[index - first] = position
        # Nearer the ends of the array, it has fewer.
        for start, stop in ((first, low), (high, last)):
            for index in range(start, stop):
                code, position = codes[index], index
                for step in range(ONE, REACH + ONE):
                    position += unsigned(index + step < size and codes[index + step] < code)
                    position -= unsigned(step <= index and codes[index - step] > code)
                positions[index - first] = position
        for index in range(first, last):
            position = positions[index - first]
            sorted_codes[position], sorted_rows[position] = codes[index], rows[index]


@borrowing_kernel
def _is_sorted(codes: HostArray) -> bool:
    """Checks a few codes first, which is usually enough to tell, and then whole blocks with no branch."""
    size = unsigned(codes.size)
    first, step = ONE, REACH
    while first < size:
        falls = ZERO
        for index in range(first, min(first + step, size)):
            falls += unsigned(codes[index] < codes[index - ONE])
        if falls:
            return False
        first += step
        step = BLOCK
    return True


@borrowing_kernel
def _extremes(codes: HostArray) -> tuple[int, int]:
    least = greatest = codes[0]
    for index in range(unsigned(codes.size)):
        least, greatest = min(least, codes[index]), max(greatest, codes[index])
    return unsigned(least), unsigned(greatest)


@borrowing_kernel
def _copy(source: Pairs, target: Pairs) -> None:
    (codes, rows), (copied_codes, copied_rows) = source, target
    for index in range(unsigned(codes.size)):
        copied_codes[index] = codes[index]
    for index in range(unsigned(codes.size)):
        copied_rows[index] = rows[index]
