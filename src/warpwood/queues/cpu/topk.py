"""Top-k on the CPU.

`topk_short.py` handles short rows with a small k. In any other row, `topk_select.py` finds the best items, which are
then sorted. A long row is first cut into parts for the threads, and their best are merged. Equal candidates stay in
index order until the final, stable sort, so ties go to the lower index.
"""

from __future__ import annotations

import math

import numpy as np

from warpwood.arrays.memory import INT64, HostArray, Shape
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import borrowing_kernel, inline, kernel, unsigned
from warpwood.devices.cpu.order import Order, bits_of, order_of
from warpwood.devices.cpu.sort import sort_into, sort_pairs
from warpwood.devices.threads import map_ranges, run_ranges, thread_count
from warpwood.queues.cpu.axes import move_axis
from warpwood.queues.cpu.topk_select import Scratch, keep_best, make_scratch, plan, select, take_all
from warpwood.queues.cpu.topk_short import ANSWER, FIRST, LENGTH, TILE_SIZE, K, is_short, short_rows
from warpwood.queues.layout import worst_key

__all__ = ["ANSWER", "FIRST", "LENGTH", "K", "merge_best", "move_axis", "ragged_topk", "select_rows", "topk"]

GRAIN = 1 << 18  # items that are worth waking a thread for
PART_PER_K = 16  # a part is at least this many times k, or merging would cost more than the threads gain
RANKED_WHOLE = 32  # items, up to which ranking them all beats selecting first
FEW = 32  # pairs, up to which comparing each with all the others beats a radix sort
SURPLUS = 2  # sorting up to this many times k candidates costs less than picking exactly k first
AHEAD = 32  # how far the gathering of values prefetches


def topk(
    items: HostArray,
    k: int,
    largest: bool,
    in_order: bool = True,
    lengths: HostArray | None = None,
    apart: tuple[Shape, int] | None = None,
) -> tuple[HostArray, HostArray]:
    given, stride = apart or (items.shape, items.shape[-1])
    shape, length = (*given[:-1], k), given[-1]
    rows = math.prod(shape[:-1]) if k else 0
    jobs = _even_jobs(rows, stride, length, k)
    if lengths is None or not rows:
        values, indices, total = np.empty(rows * k, items.dtype), np.empty(rows * k, INT64), rows * length
    else:
        jobs[LENGTH] = np.clip(lengths.reshape(-1).astype(INT64), 0, length)
        jobs[K] = np.minimum(jobs[LENGTH], k)
        values, indices = np.full(rows * k, worst_key(items.dtype, largest)), np.full(rows * k, -1, INT64)
        total = int(jobs[LENGTH].sum())
    select_rows(items, jobs, total, largest, in_order, (values, indices))
    return values.reshape(shape), indices.reshape(shape)


def ragged_topk(items: HostArray, offsets: HostArray, k: int, largest: bool) -> tuple[HostArray, HostArray, HostArray]:
    lengths = np.diff(offsets)
    kept = np.minimum(lengths, k)
    answer_offsets = np.concatenate([[0], np.cumsum(kept)])
    answer = np.empty(answer_offsets[-1], items.dtype), np.empty(answer_offsets[-1], INT64)
    jobs = np.array([offsets[:-1], answer_offsets[:-1], lengths, kept], INT64)
    select_rows(items, jobs, int(offsets[-1] - offsets[0]), largest, True, answer)
    return *answer, answer_offsets


def select_rows(
    items: HostArray, jobs: HostArray, total: int, largest: bool, in_order: bool, answer: tuple[HostArray, HostArray]
) -> None:
    """Writes each job's answer into flat values and indices. `total` is the sum of the jobs' lengths."""
    bits, order, count = bits_of(items), order_of(items.dtype, reverse=not largest), jobs.shape[1]
    values, indices = answer[0].view(bits.dtype), answer[1]
    # A row that would keep one thread busy for long after the others have finished is shared among them all.
    longest = max(2 * GRAIN, total // (2 * thread_count())) if total > 2 * GRAIN else total
    grain = GRAIN * count // (total + 1) + 1
    run_ranges(_whole_rows, count, grain, bits, jobs, longest, order, in_order, values, indices)
    if total > longest:
        for first, start, length, k in jobs.T[(jobs[LENGTH] > longest) & (jobs[K] > 0)].tolist():
            own = bits[first : first + length]
            best = _in_parts(own, k, order, in_order)
            run_ranges(_write_answer, k, GRAIN // 4, own, best, values[start:], indices[start:])


def merge_best(
    old: tuple[HostArray, HostArray],
    new: tuple[HostArray, HostArray],
    labels: HostArray | None,
    shift: int,
    shape: Shape,
    largest: bool,
) -> tuple[HostArray, HostArray]:
    (old_values, old_indices), (new_values, positions) = old, new
    if labels is None:
        new_indices = positions + shift
    else:
        new_indices = labels[positions] if labels.ndim == 1 else np.take_along_axis(labels, positions, -1)
    values, order = topk(np.concatenate([old_values, new_values], -1), shape[-1], largest)
    return values, np.take_along_axis(np.concatenate([old_indices, new_indices], -1), order, -1)


def _in_parts(row: HostArray, k: int, order: Order, in_order: bool) -> HostArray:
    """Returns the positions of the k best. Each thread selects from one part of the row."""

    def search(part: slice) -> tuple[HostArray, HostArray]:
        own = row[part]
        lines, capacity = plan(own.size, k, row.itemsize)
        scratch = make_scratch.py_func(own, capacity)  # type: ignore[attr-defined]  # NumPy asks for huge pages
        count = select(own, k, lines, SURPLUS * k, order, scratch)
        scratch.positions[:count] += part.start
        return scratch.codes[:count], scratch.positions[:count]

    found = map_ranges(search, row.size, max(GRAIN, PART_PER_K * k))
    codes, positions = map(np.concatenate, zip(*found, strict=True)) if len(found) > 1 else found[0]
    if codes.size > (SURPLUS * k if in_order else k):
        keep_best(codes, positions, unsigned(codes.size), unsigned(k), np.empty(2 * codes.size, row.dtype))
        codes, positions = codes[:k], positions[:k]
    if in_order:
        sort_pairs(np.invert(codes, out=codes), positions)
    return np.asarray(positions[:k])


@kernel
def _even_jobs(rows: int, stride: int, length: int, k: int) -> HostArray:
    jobs = np.empty((4, rows), np.int64)
    for row in range(rows):
        jobs[FIRST, row], jobs[ANSWER, row], jobs[LENGTH, row], jobs[K, row] = row * stride, row * k, length, k
    return jobs


@kernel
def _write_answer(
    start: int, stop: int, row: HostArray, best: HostArray, values: HostArray, indices: HostArray
) -> None:
    for rank in range(unsigned(start), unsigned(stop)):
        prefetch(row, best[min(rank + unsigned(AHEAD), unsigned(stop - 1))])
        indices[rank], values[rank] = best[rank], row[best[rank]]


@kernel
def _whole_rows(
    start: int,
    stop: int,
    bits: HostArray,
    jobs: HostArray,
    longest: int,
    order: Order,
    in_order: bool,
    values: HostArray,
    indices: HostArray,
) -> None:
    """Answers the rows of up to `longest` items. Arrays are passed separately, since a tuple slows a tiny call."""
    if not short_rows(start, stop, bits, jobs, order, np.empty(TILE_SIZE, bits.dtype), values, indices):
        return
    scratch = make_scratch(bits, RANKED_WHOLE)
    for row in range(start, stop):
        first, answer, length, k = jobs[FIRST, row], jobs[ANSWER, row], jobs[LENGTH, row], jobs[K, row]
        if not k or length > longest or is_short(length, k):
            continue
        if length <= RANKED_WHOLE:
            count = take_all(bits, unsigned(first), unsigned(length), order, scratch)
        else:
            lines, capacity = plan(length, k, bits.itemsize)
            if capacity > scratch.codes.size:
                scratch = make_scratch(bits, capacity)
            most = SURPLUS * k if k > FEW and in_order else k
            count = select(bits[first : first + length], k, lines, most, order, scratch)

        if not in_order and count == k:
            for index in range(count):
                scratch.spare_positions[index] = scratch.positions[index]
        elif count <= FEW:
            _order_by_counting(scratch, count)
        else:
            _order_by_sorting(scratch, count)
        for rank in range(unsigned(k)):
            position = scratch.spare_positions[rank]
            indices[unsigned(answer) + rank] = position
            values[unsigned(answer) + rank] = bits[unsigned(first) + position]


@borrowing_kernel
def _order_by_counting(scratch: Scratch, count: int) -> None:
    """Writes `spare_positions`, best first. A rank is the number of better pairs, which vectorises."""
    codes, positions, ordered, _ = scratch
    for index in range(count):
        code, position = codes[index], positions[index]
        rank = np.uint32(0)
        for other in range(count):
            rank = np.uint32(rank + ((codes[other] > code) | ((codes[other] == code) & (positions[other] < position))))
        ordered[rank] = position


@inline
def _order_by_sorting(scratch: Scratch, count: int) -> None:
    """Does the same by a radix sort, of flipped codes since that puts the least first."""
    codes, positions, ordered, spare = scratch
    for index in range(count):
        codes[index] = ~codes[index]
    sort_into(codes[:count], positions[:count], spare[:count], ordered[:count])
