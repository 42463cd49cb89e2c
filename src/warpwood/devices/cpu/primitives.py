"""The CPU's `Primitives`."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT32, DType, HostArray, Shape, flat
from warpwood.devices.cpu.binary_search import upper_bound
from warpwood.devices.cpu.intrinsics import code_at, pick, prefetch
from warpwood.devices.cpu.jit import borrowing_kernel, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for, bits_of, order_of
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import map_tasks, run_ranges, run_tasks, split

GRAIN = 1 << 16
FEW_KEYS = 256  # up to this many, NumPy's sort is done before the radix sort has started
FEW_POSITIONS = 32  # up to this many, Python sees that none is negative faster than a kernel starts
AHEAD = 16  # how far a gather prefetches
FAR_AHEAD = unsigned(128)  # the same for `take`, whose steps are so short that it needs more to cover a miss
SHORT_LIST = 4  # items
CACHED_BYTES = 1 << 23  # of values, up to which prefetching only adds work


def encode(keys: HostArray, reverse: bool = False, codes: HostArray | None = None) -> HostArray:
    codes = np.empty(keys.size, f"u{keys.itemsize}") if codes is None else codes
    run_ranges(_encode, keys.size, 2 * GRAIN, bits_of(keys), order_of(keys.dtype, reverse), codes)
    return codes


def decode(codes: HostArray, dtype: DType) -> HostArray:
    bits = np.empty(codes.size, codes.dtype)
    run_ranges(_decode, codes.size, 2 * GRAIN, flat(codes), order_of(dtype), bits)
    return bits.view(dtype)


def is_nan(keys: HostArray) -> HostArray:
    flags: HostArray = np.isnan(keys.reshape(-1))
    return flags


def argsort(keys: HostArray, reverse: bool = False) -> HostArray:
    if keys.size <= FEW_KEYS:
        codes = keys.ravel() if keys.dtype.kind in "iu" and not reverse else encode(keys, reverse)
        return codes.argsort(kind="stable")
    codes, order = encode(keys, reverse), row_numbers(keys.size)
    sort_pairs(codes, order)
    return order.astype(INT64)


def row_numbers(count: int) -> HostArray:
    """Returns `arange(count)` as uint32."""
    rows = np.empty(count, UINT32)
    run_ranges(_number, count, 4 * GRAIN, rows)
    return rows


def take(values: HostArray, positions: HostArray, fill: object = 0) -> HostArray:
    """As in `Primitives`, but here and in `scatter` the positions may have any integer dtype."""
    is_few = positions.size <= FEW_POSITIONS and positions.dtype is INT64 and values.ndim == positions.ndim == 1
    if is_few and values.size and min(positions.tolist(), default=-1) >= 0:
        return values.take(positions)
    shape, filler = positions.shape + values.shape[1:], np.array(fill, values.dtype)
    if not (values.size and positions.size):
        return np.full(shape, filler)
    taken, bits = np.empty(shape, values.dtype), bits_of(values)
    given = bits, flat(positions), filler.view(bits.dtype)[()], taken.ravel().view(bits.dtype)
    run_ranges(_take if values.ndim < 2 else _take_slices, positions.size, GRAIN, *given)
    return taken


def take_rows(rows: HostArray, positions: HostArray) -> HostArray:
    taken = np.empty(positions.shape, INT64)
    run_ranges(_take_rows, positions.size, GRAIN, flat(rows), flat(positions), taken.ravel())
    return taken


def scatter(values: HostArray, positions: HostArray, target: HostArray) -> None:
    bits = bits_of(values)
    run_ranges(_scatter, positions.size, GRAIN, bits, flat(positions), target.view(bits.dtype))


def arange(count: int, first: int = 0, step: int = 1) -> HostArray:
    return np.arange(first, first + count * step, step, dtype=INT64) if step else np.full(count, first, INT64)


def full(shape: Shape | int, value: object, dtype: DType) -> HostArray:
    return np.full(shape, value, dtype)


def add(numbers: HostArray, more: HostArray | int) -> HostArray:
    return _elementwise(np.add, numbers, more, INT64)


def subtract(numbers: HostArray, less: HostArray) -> HostArray:
    return _elementwise(np.subtract, numbers, less, INT64)


def minimum(numbers: HostArray, most: int) -> HostArray:
    return _elementwise(np.minimum, numbers, most, INT64)


def is_below(numbers: HostArray, bound: int) -> HostArray:
    return _elementwise(np.less, numbers, bound, BOOL)


def pair(high: HostArray, low: HostArray) -> HostArray:
    pairs = np.empty(high.shape, INT64)
    run_ranges(_pair, pairs.size, 2 * GRAIN, flat(high), flat(low), pairs.ravel())
    return pairs


def blank(numbers: HostArray, flags: HostArray, fill: int = -1) -> HostArray:
    if flags.size != numbers.size or numbers.size < GRAIN:
        return np.where(flags.reshape(numbers.shape if flags.size == numbers.size else ()), fill, numbers)
    blanked = np.empty(numbers.shape, INT64)
    run_ranges(_blank, numbers.size, 2 * GRAIN, flat(numbers), flat(flags).view(UINT8), fill, blanked.reshape(-1))
    return blanked


def run_starts(numbers: HostArray) -> HostArray:
    starts = np.empty(numbers.size, BOOL)
    starts[:1] = True
    np.not_equal(numbers[1:], numbers[:-1], out=starts[1:])
    return starts


def nonzero(flags: HostArray) -> HostArray:
    return flags.ravel().nonzero()[0]


def offsets(counts: HostArray) -> HostArray:
    counts, sums = flat(counts), np.zeros(counts.size + 1, INT64)
    if counts.size < 8 * GRAIN:
        _running_sum(0, counts.size, counts, 0, sums)
        return sums
    bounds = split(counts.size, 4 * GRAIN, per_thread=1)
    totals = map_tasks(lambda part: counts[bounds[part] : bounds[part + 1]].sum(dtype=INT64), len(bounds) - 2)
    before = np.cumsum([0, *totals], dtype=INT64)
    run_tasks(lambda part: _running_sum(bounds[part], bounds[part + 1], counts, before[part], sums), len(bounds) - 1)
    return sums


def expand(offsets: HostArray, total: int, starts: HostArray | None) -> HostArray:
    expanded, offsets = np.empty(total, INT64), flat(offsets)
    run_ranges(_expand, total, GRAIN, offsets, offsets[:0] if starts is None else flat(starts), expanded)
    return expanded


def sum_groups(weights: HostArray, groups: HostArray) -> HostArray | int:
    sums = np.zeros(weights.size, weights.dtype)
    overflowed = _sum_in_order(flat(weights), flat(groups), weights.dtype == INT64, sums)
    return sums if overflowed < 0 else overflowed


def _elementwise(operation: np.ufunc, firsts: HostArray, second: HostArray | int, dtype: DType) -> HostArray:
    """Applies a ufunc on all threads. NumPy's own loops release the GIL."""
    result = np.empty(firsts.shape, dtype)
    results, firsts = result.ravel(), firsts.ravel()
    seconds = second.ravel() if isinstance(second, np.ndarray) else np.array(second)
    if results.size < 8 * GRAIN:
        operation(firsts, seconds, out=results)
        return result

    def apply(start: int, stop: int) -> None:
        operation(firsts[start:stop], seconds[start:stop] if seconds.size != 1 else seconds, out=results[start:stop])

    run_ranges(apply, results.size, 4 * GRAIN)
    return result


@borrowing_kernel
def _encode(start: int, stop: int, bits: HostArray, order: Order, codes: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        codes[index] = code_at(bits, index, order)


@borrowing_kernel
def _decode(start: int, stop: int, codes: HostArray, order: Order, bits: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        bits[index] = bits_for(unsigned(codes[index]), order)


@borrowing_kernel
def _number(start: int, stop: int, rows: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        rows[index] = index


@borrowing_kernel
def _take(start: int, stop: int, values: HostArray, positions: HostArray, fill: int, taken: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        if values.nbytes > CACHED_BYTES:
            prefetch(values, positions[min(index + FAR_AHEAD, unsigned(stop - 1))])
        position = signed(positions[index])
        taken[index] = pick(position < 0, fill, values[unsigned(max(position, 0))])


@borrowing_kernel
def _take_slices(start: int, stop: int, values: HostArray, positions: HostArray, fill: int, taken: HostArray) -> None:
    width = taken.size // positions.size
    for index in range(start, stop):
        prefetch(values, positions[min(index + AHEAD, stop - 1)] * width)
        for column in range(width):
            taken[index * width + column] = fill if positions[index] < 0 else values[positions[index] * width + column]


@borrowing_kernel
def _take_rows(start: int, stop: int, rows: HostArray, positions: HostArray, taken: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        prefetch(rows, positions[min(index + unsigned(AHEAD), unsigned(stop - 1))])
        position = unsigned(positions[index])
        row = rows[position] if position < unsigned(rows.size) else NO_ROW
        taken[index] = -1 if row == NO_ROW else row


@borrowing_kernel
def _scatter(start: int, stop: int, values: HostArray, positions: HostArray, target: HostArray) -> None:
    """Skips one-byte flags that are already set, since threads that write the same few contend for a cache line."""
    for index in range(unsigned(start), unsigned(stop)):
        if positions[index] >= 0 and (target.itemsize > 1 or target[unsigned(positions[index])] != values[index]):
            target[unsigned(positions[index])] = values[index]


@borrowing_kernel
def _pair(start: int, stop: int, highs: HostArray, lows: HostArray, pairs: HostArray) -> None:
    low_step = unsigned(lows.size > 1)
    for index in range(unsigned(start), unsigned(stop)):
        high, low = highs[index], lows[index * low_step]
        pairs[index] = -1 if high | low < 0 else high << 32 | low


@borrowing_kernel
def _blank(start: int, stop: int, numbers: HostArray, flags: HostArray, fill: int, blanked: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        blanked[index] = pick(flags[index] != 0, fill, numbers[index])


@borrowing_kernel
def _running_sum(start: int, stop: int, counts: HostArray, total: int, sums: HostArray) -> None:
    for index in range(start, stop):
        total += counts[index]
        sums[index + 1] = total


@borrowing_kernel
def _expand(start: int, stop: int, offsets: HostArray, starts: HostArray, expanded: HostArray) -> None:
    """A list writes SHORT_LIST items even if it has fewer, and later lists write over those. That saves a branch."""
    owner, index, step = upper_bound(offsets, 1, offsets.size, start) - 1, start, signed(starts.size > 0)
    while index < stop:
        base, end = starts[owner] - offsets[owner] if starts.size else owner, min(offsets[owner + 1], stop)
        if index + SHORT_LIST <= stop:
            for item in range(index, index + SHORT_LIST):
                expanded[unsigned(item)] = base + item * step
            index += SHORT_LIST
        for item in range(index, end):
            expanded[unsigned(item)] = base + item * step
        owner, index = owner + 1, end


@borrowing_kernel
def _sum_in_order(weights: HostArray, groups: HostArray, integers: bool, sums: HostArray) -> int:
    overflowed = -1
    for index in range(weights.size):
        group, weight = groups[index], weights[index]
        if group < 0:
            continue
        if integers and (sums[group] > 2**63 - 1 - weight if weight > 0 else sums[group] < -(2**63) - weight):
            overflowed = max(overflowed, group)
        sums[group] += weight
    return overflowed
