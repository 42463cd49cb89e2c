"""Computes the columns of a window join.

Each side is put in order once, by group and key, so that a window is a range of positions in the right side. Each
distinct window is found once, each column is put in order once, and functions that need the same sum share it. The
device gives counts, sums, variances and rows. What is left is done to each value alone, on the host.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import NAT
from warpwood.arrays.memory import FLOAT64, INT64, UINT8, A, DType, HostArray, plain
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.order import widest
from warpwood.devices import cpu_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_index, exactly, without_nulls
from warpwood.devices.threads import run_ranges
from warpwood.joins.kernels import JoinKernels, join_kernels
from warpwood.joins.layout import Order
from warpwood.joins.sides import JoinKeys, Sides
from warpwood.joins.window_options import Aggregate, Window, WindowOptions
from warpwood.system.cached import cached_property
from warpwood.system.forks import LazyModule
from warpwood.trees.search_tree.windows import OrderedValues, first_overflow_of

columns = LazyModule("warpwood.arrays.frames")
decimals = LazyModule("warpwood.arrays.decimals")
frames = LazyModule("warpwood.joins.frames")

GRAIN = 1 << 17  # values that are worth waking a thread for
OF_ANY_COLUMN = ("count", "first", "last")
KINDS = {"sum": "biufm", "mean": "biufm", "std": "biufm", "var": "biuf", "min": "biufmM", "max": "biufmM"}  # NumPy's
LONGEST = float(2**63 - 1024)  # the greatest float that is a duration


@dataclass(frozen=True)
class Values:
    """A column of the right frame. If no function needs its values, the batch only says which are missing."""

    name: Hashable
    batch: Batch
    scale: int | None  # of decimals

    @classmethod
    def read(cls, sides: Sides, name: Hashable, aggregates: dict[Hashable, Aggregate]) -> Values:
        described, column = sides.right.named(name)
        needs = {own: one.function for own, one in aggregates.items() if one.function not in OF_ANY_COLUMN}
        if not needs:
            return cls(name, Batch(plain(np.zeros(len(column), UINT8)), nulls=columns.missing_flags(column)), None)
        try:
            (batch,), scale = decimals.read_decimals([(described, column)]) or ([read_numbers(column, described)], None)
        except TypeError as error:
            own, function = next(iter(needs.items()))
            raise TypeError(f"agg[{own!r}] cannot take the {function} of {described}: {error}") from None
        for own, function in needs.items():
            if batch.values.ndim != 1 or batch.values.dtype.kind not in KINDS[function]:
                holds = batch.kind if batch.values.ndim == 1 else "lists"
                raise TypeError(f"agg[{own!r}] cannot take the {function} of {described}, which holds {holds}")
        return cls(name, batch, scale)


def aggregate(backend: Backend[A], sides: Sides, options: WindowOptions) -> dict[Hashable, Any]:
    """Return the new columns, in the library of the left frame and the order of `agg`."""
    by_column: dict[Hashable, dict[Hashable, Aggregate]] = {}
    for name, one in options.aggregates.items():
        by_column.setdefault(one.column, {})[name] = one
    read = [Values.read(sides, name, aggregates) for name, aggregates in by_column.items()]
    join, answers = OrderedJoin(backend, sides, options), dict[Hashable, Any]()
    for values, aggregates in zip(read, by_column.values(), strict=True):
        ordered = OrderedValues(backend, values.batch, join.right.rows)
        for window in dict.fromkeys(one.window for one in aggregates.values()):
            functions = Functions(join, values, ordered, window)
            answers |= {own: functions.column(one.function) for own, one in aggregates.items() if one.window == window}
    return {name: answers[name] for name in options.aggregates}


class OrderedJoin(Generic[A]):
    """Both sides in order, and the windows that have been found."""

    def __init__(self, backend: Backend[A], sides: Sides, options: WindowOptions) -> None:
        self.backend, self.sides, self._closed = backend, sides, options.closed
        self._kernels: JoinKernels[A] = join_kernels(backend)
        keys = sides.read_keys()
        left, right = _in_one_dtype(sides, keys)
        self._dtype, self._scale = right.values.dtype, keys.scale
        if right.typed:
            options.check(self._dtype, sides.right.matched.describe(sides.right.matched.on[0]))
        groups = sides.number_groups(backend)
        self.right = self._order(right, groups.right, groups.bound)
        self.left = self.right if sides.are_alike else self._order(left, groups.left, groups.bound)
        self._positions = backend.primitives.full(left.values.size, -1, INT64)  # of each row of the left frame
        rows = as_index(backend, self.left.rows)
        backend.primitives.scatter(backend.primitives.arange(rows.size), rows, self._positions)
        self._ranges: dict[Window, tuple[A, A]] = {}
        self._counts: dict[Window, HostArray] = {}

    def ranges(self, window: Window) -> tuple[A, A]:
        """Return the first position and the length of the window of each position of the left side."""
        if window not in self._ranges:
            edges = window.edges(self._closed, self._dtype, self._scale)
            self._ranges[window] = self._kernels.windows(self.left, self.right, *edges)
        return self._ranges[window]

    def counts(self, window: Window) -> HostArray:
        """Return the number of rows in the window of each row."""
        if window not in self._counts:
            self._counts[window] = self.by_row(self.ranges(window)[1], 0)
        return self._counts[window]

    def by_row(self, answers: A, fill: float) -> HostArray:
        """Put answers in the order of the left frame, on the host. A row with a null key or label gets `fill`."""
        return self.backend.fetch(self.backend.primitives.take(answers, self._positions, fill))

    def _order(self, keys: Batch, groups: A | None, group_count: int) -> Order[A]:
        backend = self.backend
        if keys.nulls is not None:
            groups = backend.primitives.full(keys.values.size, 0, INT64) if groups is None else groups
            groups = without_nulls(backend, groups, keys.nulls)
        return self._kernels.order(backend.put(keys.values), groups, max(group_count, 1))


class Functions(Generic[A]):
    """The functions of one column over one window."""

    def __init__(self, join: OrderedJoin[A], values: Values, ordered: OrderedValues[A], window: Window) -> None:
        self._join, self._values, self._ordered, self._window = join, values, ordered, window
        self._ranges = ordered.kept(*join.ranges(window))
        self._dtype = values.batch.values.dtype
        self._has_returned_sums = False

    def column(self, function: str) -> Any:
        sides = self._join.sides
        if function in ("min", "max", "first", "last"):
            find = self._ordered.extreme_rows if function in ("min", "max") else self._ordered.end_rows
            rows = self._join.by_row(find(*self._ranges, function in ("max", "last")), -1)
            return frames.take_for(sides.left.frame, sides.right.frame, [self._values.name], rows)[0]
        if function in ("count", "sum"):
            return columns.new_column(self._counts.copy() if function == "count" else self._sum(), None, sides.library)
        reals = self._mean() if function == "mean" else self._spread(is_root=function == "std")
        needs_nulls = sides.library != "pandas"
        nulls = self._counts < (1 if function == "mean" else 2) if needs_nulls else None
        return columns.new_column(_as_durations(reals, self._dtype), nulls, sides.library)

    @cached_property
    def _counts(self) -> HostArray:
        return self._join.counts(self._window) if self._ordered.is_whole else self._join.by_row(self._ranges[1], 0)

    @cached_property
    def _sums(self) -> tuple[HostArray, HostArray | None]:
        """The sums, and for integers how many times 2^64 each is off by; None if none has overflowed."""
        sums, excess = self._ordered.sums(*self._ranges)
        if excess is None or self._join.backend.check_range(excess, 0).first_outside is None:
            return self._join.by_row(sums, 0), None
        return self._join.by_row(sums, 0), self._join.by_row(excess, 0)

    @cached_property
    def _variances(self) -> HostArray:
        return self._join.by_row(self._ordered.variances(*self._ranges), np.nan)

    def _sum(self) -> Any:
        sums, excess = self._sums
        if self._values.scale is not None:
            return decimals.as_decimals(sums, np.zeros_like(sums) if excess is None else excess, self._values.scale)
        if (row := first_overflow_of(cpu_backend(), sums, excess, self._dtype)) is not None:
            name = self._join.sides.right.matched.describe(self._values.name)
            raise OverflowError(f"the sum of {name} for row {row} of left does not fit in 64 bits; cast it to floats")
        if self._has_returned_sums:
            sums = sums.copy()  # so that no two columns share memory
        self._has_returned_sums = True
        return sums.view(self._dtype) if self._dtype.kind == "m" else sums

    def _mean(self) -> HostArray:
        sums, excess = self._sums
        means = _each(np.divide, sums if excess is None else sums + excess * 2.0**64, self._counts)
        return means / 10.0**self._values.scale if self._values.scale else means

    def _spread(self, is_root: bool) -> HostArray:
        spreads = _each(np.sqrt if is_root else np.positive, self._variances)
        return spreads / (10.0 if is_root else 100.0) ** self._values.scale if self._values.scale else spreads


def _each(operation: Callable[..., object], *operands: HostArray) -> HostArray:
    """Apply a ufunc that gives floats, on all threads."""
    answers = np.empty(operands[0].size, FLOAT64)

    def apply(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            operation(*(operand[start:stop] for operand in operands), out=answers[start:stop])

    run_ranges(apply, answers.size, GRAIN)
    return answers


def _as_durations(reals: HostArray, dtype: DType) -> HostArray:
    """Round to the unit of `dtype`, if that is one of durations. NaN becomes NaT."""
    if dtype.kind != "m":
        return reals
    ticks = np.rint(np.clip(np.nan_to_num(reals), -LONGEST, LONGEST)).astype(INT64)
    return np.where(np.isnan(reals), NAT, ticks).view(dtype)


def _in_one_dtype(sides: Sides, keys: JoinKeys) -> tuple[Batch, Batch]:
    """Return the keys of both sides in one 64-bit dtype, with NaN and NaT among their nulls."""
    batches = keys.left[0], keys.right[0]
    dtypes = [widest(batch.values.dtype) for batch in batches]
    are_integers = all(dtype.kind in "iu" for dtype in dtypes)
    errors = []
    for dtype in dict.fromkeys(dtypes if are_integers else [np.result_type(*dtypes)]):
        converted = []
        for side, batch in zip((sides.left, sides.right), batches, strict=True):
            values, nulls = np.asarray(batch.values), batch.missing()
            if nulls is not None and values.dtype != dtype:
                values = np.where(nulls, np.zeros((), values.dtype), values)
            values, changed = exactly(cpu_backend(), values, dtype)
            if changed is not None:
                errors.append(f"{side.matched.describe(side.matched.on[0])}[{changed}] has no exact value in {dtype}")
                break
            converted.append(replace(batch, values=values, nulls=nulls))
        else:
            return converted[0], converted[1]
    raise ValueError(f"{errors[0]}, in which the keys of the two frames are compared; cast both to one dtype")
