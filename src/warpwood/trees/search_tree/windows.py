"""Sums, extremes and variances of a caller's values over ranges of a search tree's keys, or over a join's windows.

The values are put in the order of the keys, without their nulls, and cut into blocks. Each block's summary is a leaf of
a binary tree, in which node i sums up nodes 2i and 2i + 1. A short range is summed up from left to right. A longer one
has three parts: its *head*, from the end of its first block back to its start; whole blocks, which two nodes a level
cover; and its *tail*, from the start of its last block on. All of them lie inside it, and nothing is ever subtracted.
Both devices combine the same parts in the same order, so float answers have the same bits.
A few ranges of a large tree need no such pass: only their values are gathered, and floats add up in that order.

A variance adds up differences from one of the range's own values, so it does not matter how far those are from zero.
"""

from __future__ import annotations

from typing import Any, Generic

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import FLOAT64, INT64, UINT32, UINT64, A, DType, Shape, position
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.arrays.order import has_nan, is_float
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_index, as_widest, item_at, offsets_and_total
from warpwood.system.cached import cached_property
from warpwood.tracing.forms import Form, Given, Spec
from warpwood.trees.search_tree.kernels import WindowKernels, window_kernels
from warpwood.trees.search_tree.layout import Leaves, Reduction, SearchLayout, Segment

ALL_ONES = 2**64 - 1
# Ranges are few if the tree has so many times the keys that they have together. On a GPU one block takes a whole range.
FEW, FEW_ON_GPU = 4, 64
LARGE_ON_GPU = 1 << 22  # keys; a pass over fewer costs less than the wait to learn whether the ranges are few


class OrderedValues(Generic[A]):
    """The values of some uint32 rows, in that order and without the missing ones. Calls share their summaries.

    With `only_sums`, a missing value stays in its place as a zero.
    """

    def __init__(self, backend: Backend[A], values: Batch, rows: A, only_sums: bool = False) -> None:
        self._backend, self._nodes = backend, dict[tuple[Reduction, int], A]()
        self._values = as_widest(backend, backend.primitives.take(backend.put(values.values), as_index(backend, rows)))
        self._rows = rows
        self._kept_before: A | None = None  # for each position; None if all are kept
        missing = self._missing_flags(values)
        if missing is None or not (backend.is_gpu or backend.fetch(missing).any()):
            return
        if only_sums:
            self._values = backend.primitives.blank(self._values.view(INT64), missing, 0).view(self._values.dtype)
        else:
            self._leave_out(missing)

    @property
    def is_whole(self) -> bool:
        """Whether it is known that no value was missing."""
        return self._kept_before is None

    def kept(self, firsts: A, counts: A) -> tuple[A, A]:
        """Turns ranges of the given rows into ranges of the values that were kept, as the other calls take them."""
        if self._kept_before is None:
            return firsts, counts
        primitives = self._backend.primitives
        stops, firsts = (primitives.take(self._kept_before, ends) for ends in (primitives.add(firsts, counts), firsts))
        return firsts, primitives.subtract(stops, firsts)

    def sums(self, firsts: A, counts: A) -> tuple[A, A | None]:
        """Returns float64 sums and None; or int64 sums and their excess, as in `WindowKernels.reduce`."""
        words, kind = self._values.view(UINT64), self._values.dtype.kind
        if kind == "f":
            return self._reduce(Reduction.FLOAT_SUM, words, False, firsts, counts)[0].view(FLOAT64), None
        sums, excess = self._reduce(Reduction.INTEGER_SUM, words, kind != "u", firsts, counts)
        return sums.view(INT64), excess

    def float_sums_as_in_tree(self, offsets: A, firsts: A, key_count: int) -> A:
        """The values are those of some ranges, end to end. Each sum has the bits that it has among all the keys."""
        kernels: WindowKernels[A] = window_kernels(self._backend)
        return kernels.add_as_in_tree(self._values, offsets, firsts, key_count)

    def extreme_rows(self, firsts: A, counts: A, is_greatest: bool) -> A:
        """Returns the row of each range's least or greatest value, the lowest of ties, or -1."""
        return self._reduce(Reduction.LEAST, self._codes, is_greatest, firsts, counts)[0].view(INT64)

    def end_rows(self, firsts: A, counts: A, is_last: bool) -> A:
        """Returns the row of each range's first or last value, or -1."""
        primitives = self._backend.primitives
        places = primitives.add(primitives.add(firsts, counts), -1) if is_last else firsts
        return primitives.take_rows(self._rows, primitives.blank(places, primitives.is_below(counts, 1)))

    def variances(self, firsts: A, counts: A) -> A:
        """Returns float64 variances that divide by n - 1, and NaN below two values."""
        are_codes = not is_float(self._values.dtype)
        words = self._codes if are_codes else self._values.view(UINT64)
        return self._reduce(Reduction.SPREAD, words, are_codes, firsts, counts)[0].view(FLOAT64)

    @cached_property
    def _codes(self) -> A:
        return self._backend.primitives.encode(self._values)

    def _reduce(self, reduction: Reduction, words: A, has_mask: bool, firsts: A, counts: A) -> tuple[A, A | None]:
        kernels: WindowKernels[A] = window_kernels(self._backend)
        leaves = Leaves(words, self._rows, ALL_ONES * has_mask)
        if (key := (reduction, leaves.mask)) not in self._nodes:
            self._nodes[key] = kernels.summarise(leaves, reduction)
        return kernels.reduce(leaves, self._nodes[key], reduction, firsts, counts)

    def _missing_flags(self, values: Batch) -> A | None:
        backend = self._backend
        if values.nulls is None:
            return backend.primitives.is_nan(self._values) if has_nan(self._values.dtype) else None
        return backend.primitives.take(backend.put(np.asarray(values.missing())), as_index(backend, self._rows))

    def _leave_out(self, missing: A) -> None:
        """Moves the other values to the front. The arrays keep their length, so that a GPU need not be asked for it."""
        primitives, count = self._backend.primitives, missing.size
        self._kept_before = primitives.subtract(primitives.arange(count + 1), primitives.offsets(missing))
        places = primitives.blank(self._kept_before[:count], missing)
        values, rows = primitives.full(count, 0, self._values.dtype), primitives.full(count, 0, UINT32)
        primitives.scatter(self._values, places, values)
        primitives.scatter(self._rows, places, rows)
        self._values, self._rows = values, rows


def read_values(values: Any, layout: SearchLayout[A], call: str) -> Batch:
    check_length(values, "values", layout.row_count, f"the tree has {layout.row_count:,} rows")
    batch = read_numbers(values, "values")
    require_flat(batch, "values")
    if batch.values.size != layout.row_count:
        raise ValueError(f"values has {batch.values.size:,} entries, but the tree has {layout.row_count:,} rows")
    if call == "sum" and batch.kind not in (None, "numbers", "durations"):
        raise TypeError(f"values holds {batch.kind}, but sum takes numbers or durations")
    if call == "sum" and batch.library.autograd(values):
        raise TypeError("values needs a gradient, which sum does not carry; pass values.detach()")
    return batch


def sum_form(given: Given) -> Form:
    dtype = read_values(given.values, given.self._layout, "sum").values.dtype
    answer = Spec(dtype if dtype.kind == "m" else FLOAT64 if is_float(dtype) else INT64)
    return Form({"low": 0, "high": 0, "by": 0}, answer)


def check_answer(library: Library, values: Batch, call: str) -> None:
    if call == "sum" and values.kind == "durations" and library is not NUMPY:
        raise TypeError("sums of durations can only be returned in NumPy; pass low and high as NumPy arrays")
    if call == "sum":
        library.check_answer(FLOAT64 if is_float(values.values.dtype) else INT64, 2**63)
    else:
        library.check_answer(INT64, values.values.size + 1)


def reduce(backend: Backend[A], segment: Segment[A], values: Batch, spans: tuple[A, A], shape: Shape, call: str) -> A:
    """Reduces the values over ranges. `spans` has each one's first position and length; no entry may be removed."""
    primitives, (firsts, counts), key_count = backend.primitives, spans, segment.keys.count
    rows, by_group = segment.keys.rows, None if segment.pairs is None else segment.pairs.rows
    if few := _if_few(backend, counts, key_count):
        positions = primitives.expand(*few, firsts)
        if by_group is not None:
            positions = as_index(backend, primitives.take(by_group, positions))
        rows, spans = primitives.take(rows, positions), (few[0][: counts.size], counts)
    elif by_group is not None:
        rows = primitives.take(rows, as_index(backend, by_group))
    ordered = OrderedValues(backend, values, backend.put(rows), only_sums=call == "sum")
    if call != "sum":
        return ordered.extreme_rows(*ordered.kept(*spans), is_greatest=call == "argmax").reshape(shape)
    if few and is_float(values.values.dtype):
        return ordered.float_sums_as_in_tree(few[0], firsts, key_count).reshape(shape)
    sums, excess = ordered.sums(*spans)
    if (first_overflow := first_overflow_of(backend, sums, excess, values.values.dtype)) is not None:
        where = position(first_overflow, shape)
        raise OverflowError(f"the sum of range{where} does not fit in int64; pass the values as floats")
    return sums.reshape(shape) if values.kind != "durations" else sums.view(values.values.dtype).reshape(shape)


def _if_few(backend: Backend[A], counts: A, key_count: int) -> tuple[A, int] | None:
    """Returns the offsets and the total of the ranges' lengths, if it is quicker to gather only their values."""
    if backend.is_gpu and (key_count < max(LARGE_ON_GPU, FEW_ON_GPU * counts.size) or backend.is_capturing()):
        return None
    offsets, total = offsets_and_total(backend, counts)
    return (offsets, total) if (FEW_ON_GPU if backend.is_gpu else FEW) * total < key_count else None


def first_overflow_of(backend: Backend[A], sums: A, excess: A | None, dtype: DType) -> int | None:
    """Returns the position of a sum that does not fit in int64, or as a duration would read as NaT; or None."""
    first = None if excess is None else backend.check_range(excess, 0).first_outside
    if first is None and dtype.kind == "m":
        not_times = backend.primitives.nonzero(backend.primitives.is_nan(sums.view(dtype)))
        return item_at(backend, not_times, 0) if not_times.size else None
    return first
