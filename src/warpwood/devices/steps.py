"""Small steps that are the same on every back end, put together from its primitives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, MAX_ITEMS, UINT32, UINT64, A, DeviceArray, DType, Shape, device_of
from warpwood.arrays.order import widest
from warpwood.devices.protocols import NO_ROW, Backend, Memory

T = TypeVar("T", bound=tuple[Any, ...])

FEW_SORTED = 256  # rows, up to which one call of NumPy's sorts faster than a radix sort for each column


def copy_of(backend: Backend[A], array: A) -> A:
    copy = backend.empty(array.shape, array.dtype)
    backend.copy(array, copy)
    return copy


def concatenate(backend: Memory[A], parts: list[A]) -> A:
    joined, done = backend.empty(sum(part.size for part in parts), parts[0].dtype), 0
    for part in parts:
        backend.copy(part, joined[done:])
        done += part.size
    return joined


def concatenate_each(backend: Memory[A], parts: Sequence[T]) -> T:
    """Concatenates tuples of arrays into one tuple: all their first arrays, all their second, and so on."""
    if len(parts) == 1:
        return parts[0]
    return cast(T, tuple(concatenate(backend, list(column)) for column in zip(*parts, strict=True)))


def item_at(backend: Backend[A], array: A, position: int) -> Any:
    if isinstance(array, np.ndarray):
        return array.item(position)
    return backend.fetch(array[position : position + 1]).item()


def offsets_and_total(backend: Backend[A], counts: A) -> tuple[A, int]:
    offsets = backend.primitives.offsets(counts)
    return offsets, item_at(backend, offsets, counts.size)


def ranges(backend: Backend[A], starts: A, counts: A) -> tuple[A, A]:
    """Returns the positions in each range, end to end, and the offsets of the ranges among them."""
    offsets, total = offsets_and_total(backend, counts)
    nbytes = 2 * total * INT64.itemsize  # the positions, and what the caller takes from them
    with require_memory(f"the {total:,} rows of the answer", "ask for fewer in one call", device_of(offsets), nbytes):
        return backend.primitives.expand(offsets, total, starts), offsets


def inverse(backend: Backend[A], order: A) -> A:
    """Returns the inverse of a permutation."""
    positions = backend.empty(order.size, order.dtype)
    backend.primitives.scatter(backend.primitives.arange(order.size), order, positions)
    return positions


def sort_by(backend: Backend[A], *columns: A) -> A:
    """Returns the stable order by the first column, then by the second, and so on."""
    if not backend.is_gpu and columns[0].size <= FEW_SORTED and all(column.dtype.kind in "iu" for column in columns):
        return cast(A, np.lexsort(cast(Any, columns[::-1])))
    take, order = backend.primitives.take, backend.primitives.argsort(columns[-1])
    for column in reversed(columns[:-1]):
        order = take(order, backend.primitives.argsort(take(column, order)))
    return order


def distinct(backend: Backend[A], numbers: A) -> A:
    """Returns the distinct int64 numbers other than -1, in order."""
    primitives = backend.primitives
    rising = concatenate(
        backend, [primitives.full(1, -1, INT64), primitives.take(numbers, primitives.argsort(numbers))]
    )
    return primitives.take(rising[1:], primitives.nonzero(primitives.run_starts(rising)[1:]))


def narrowed(backend: Backend[A], rows: A) -> A:
    """Returns int64 rows as uint32, with NO_ROW for -1."""
    return backend.convert(backend.primitives.blank(rows, backend.primitives.is_below(rows, 0), NO_ROW), UINT32)[0]


def widened_rows(backend: Backend[A], rows: A) -> A:
    """Returns uint32 rows as int64, with -1 for NO_ROW."""
    return backend.primitives.take_rows(rows, backend.primitives.arange(rows.size))


def as_index(backend: Backend[A], rows: A) -> A:
    """Returns uint32 rows as positions for `take` and `scatter`. The CPU's can read them as they are."""
    return backend.convert(rows, INT64)[0] if backend.is_gpu else rows


def without_nulls(backend: Backend[A], rows: A, nulls: DeviceArray | None, fill: int = -1) -> A:
    """Returns the int64 rows, with `fill` wherever `nulls`, if there are any, is set."""
    return rows if nulls is None else backend.primitives.blank(rows, backend.put(nulls), fill)


def spread(backend: Backend[A], numbers: A, shape: Shape) -> A:
    """Broadcasts one int64 to `shape`, or reshapes an array of that size."""
    if numbers.size != math.prod(shape):
        numbers = backend.primitives.add(backend.primitives.full(shape, 0, INT64), numbers)
    return numbers.reshape(shape)


def exactly(backend: Backend[A], values: DeviceArray, dtype: DType) -> tuple[A, int | None]:
    """Returns the values as `dtype`, and the first position where that changed one, or None."""
    converted, fits = backend.convert(values, dtype)
    return converted, None if fits is None else backend.check_range(fits, 0).first_outside


def as_widest(backend: Backend[A], values: DeviceArray) -> A:
    """Returns the same values in 64 bits, on the device."""
    return backend.convert(values, widest(values.dtype))[0]


def as_positions(backend: Backend[A], integers: DeviceArray) -> A:
    """Returns the integers as int64, in which any that is too large comes out negative."""
    return backend.put(integers).view(INT64) if integers.dtype == UINT64 else backend.convert(integers, INT64)[0]


def as_lengths(backend: Backend[A], integers: DeviceArray) -> A:
    """Returns the integers as int64, in which any that is too large comes out as MAX_ITEMS."""
    wide, fits = backend.convert(integers, INT64)
    return wide if fits is None else backend.primitives.blank(wide, fits, MAX_ITEMS)
