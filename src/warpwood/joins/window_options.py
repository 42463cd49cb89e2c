"""Reads and checks the windows and functions of a window join. It needs no frame."""

from __future__ import annotations

import decimal
import math
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from warpwood.arrays.convert import SECONDS
from warpwood.arrays.durations import read_duration
from warpwood.arrays.hints import Duration, Number
from warpwood.arrays.memory import DType
from warpwood.arrays.numbers import read_scalar
from warpwood.arrays.order import is_float
from warpwood.joins.layout import Edge
from warpwood.trees.search_tree.arguments import read_closed
from warpwood.trees.search_tree.asof import is_calendar

Function: TypeAlias = Literal["count", "sum", "mean", "min", "max", "var", "std", "first", "last"]
Length: TypeAlias = Number | Duration | decimal.Decimal | str
WindowLike: TypeAlias = Length | tuple[Length | None, Length | None]
Aggregates: TypeAlias = Mapping[Any, tuple[Hashable, str] | tuple[Hashable, str, WindowLike]]
Offset: TypeAlias = Fraction | float  # exact, and a float only if it is infinite

FUNCTIONS = get_args(Function)
CODES = 2**64


class Window(NamedTuple):
    """What is added to a row's key to give the ends of its window: plain numbers, or seconds."""

    low: Offset
    high: Offset
    is_time: bool | None  # None if its ends are 0 or open, which suit any keys

    def edges(self, closed: str, dtype: DType, scale: int | None) -> tuple[Edge, Edge]:
        """Return the ends as the kernels take them, for 64-bit keys of this dtype, or decimals of this scale."""
        holds_low, holds_high = read_closed(closed)
        if is_float(dtype):
            return _float_edge(self.low, not holds_low), _float_edge(self.high, holds_high)
        tick = Fraction(10) ** -(scale or 0)
        if dtype.kind in "mM":
            unit, multiple = np.datetime_data(dtype)
            tick = Fraction(SECONDS[unit] * multiple)
        low, high = (end if isinstance(end, float) else end / tick for end in (self.low, self.high))
        return _integer_edge(low, not holds_low), _integer_edge(high, holds_high)


class Aggregate(NamedTuple):
    column: Hashable
    function: Function
    window: Window


@dataclass(frozen=True)
class WindowOptions:
    aggregates: dict[Hashable, Aggregate]  # by the name of the column that each makes
    closed: str

    @classmethod
    def read(cls, window: WindowLike | None, agg: Aggregates, closed: str) -> WindowOptions:
        read_closed(closed)
        if not isinstance(agg, Mapping):
            raise TypeError(f'agg must be a dict such as {{"volume": ("size", "sum")}}, not {agg!r:.60}')
        if not agg:
            raise ValueError('agg is empty; give it an entry such as "volume": ("size", "sum")')
        common = None if window is None else _read_window(window, "window")
        return cls({name: _read_aggregate(entry, f"agg[{name!r}]", common) for name, entry in agg.items()}, closed)

    @property
    def reach(self) -> Window:
        """The least window that holds all the others. No row of the right frame outside it matters."""
        lows, highs, are_times = zip(*(aggregate.window for aggregate in self.aggregates.values()), strict=True)
        return Window(min(lows), max(highs), next((is_time for is_time in are_times if is_time is not None), None))

    def check(self, dtype: DType, name: str) -> None:
        """Raise TypeError unless every window can be added to the keys of this dtype and name."""
        if is_calendar(dtype):
            raise TypeError(f"{name} counts months or years, which have no fixed length; cast the times to days")
        for own, aggregate in self.aggregates.items():
            if aggregate.window.is_time not in (None, dtype.kind in "mM"):
                holds, needs = ("numbers", "a number") if aggregate.window.is_time else ("times", "a duration")
                raise TypeError(f"{name} holds {holds}, so the window of agg[{own!r}] must be {needs}")


def exact_number(number: Any) -> Offset:
    """A float stands for the digits that it prints as, so that 0.1 is a tenth beside decimals."""
    if abs(number) == math.inf:
        return float(number)
    return Fraction(repr(number) if isinstance(number, float) and not number.is_integer() else number)


def _read_aggregate(entry: Any, name: str, common: Window | None) -> Aggregate:
    if not (isinstance(entry, tuple | list) and len(entry) in (2, 3) and isinstance(entry[0], Hashable)):
        raise TypeError(f"{name} must be (column, function) or (column, function, window), not {entry!r:.60}")
    column, function, *own = entry
    if not isinstance(function, str) or function not in FUNCTIONS:
        raise ValueError(f"{name} has the unknown function {function!r:.60}; use one of {', '.join(FUNCTIONS)}")
    window = _read_window(own[0], f"the window of {name}") if own and own[0] is not None else common
    if window is None:
        raise ValueError(f"window is None, so {name} must be (column, function, window)")
    return Aggregate(column, function, window)  # type: ignore[arg-type]


def _read_window(window: Any, name: str) -> Window:
    if not isinstance(window, tuple | list):
        length, is_time = read_offset(window, name)
        read = Window(-length, Fraction(0), is_time)
    elif len(window) != 2:
        raise ValueError(f"{name} must be one length, or a start and an end, not {window!r:.60}")
    else:
        low, low_is_time = (-math.inf, None) if window[0] is None else read_offset(window[0], name)
        high, high_is_time = (math.inf, None) if window[1] is None else read_offset(window[1], name)
        if {low_is_time, high_is_time} == {True, False}:
            raise TypeError(f"{name} is {window!r:.60}, which mixes a number with a length of time")
        read = Window(low, high, high_is_time if low_is_time is None else low_is_time)
    if read.high < read.low:
        raise ValueError(f"{name} is {window!r:.60}, which ends before it starts")
    return read


def read_offset(given: Any, name: str) -> tuple[Offset, bool | None]:
    """Also returns whether it is a length of time."""
    value: Any = given
    if isinstance(given, str):
        text = given.strip()
        value = read_duration(text[text.startswith(("-", "+")) :], name) * (-1 if text.startswith("-") else 1)
    elif not isinstance(given, int | decimal.Decimal):
        value = np.asarray(read_scalar(given, name).values)[()]
    if value != value:
        raise ValueError(f"{name} is {given}, but cannot be NaN or NaT")
    if isinstance(value, np.datetime64) or (isinstance(value, np.timedelta64) and is_calendar(value.dtype)):
        raise TypeError(f"{name} must be a number or a fixed length of time, not {given!r:.60}")
    if isinstance(value, np.timedelta64):
        unit, multiple = np.datetime_data(value.dtype)
        return Fraction(SECONDS[unit] * multiple) * int(value.astype(np.int64)), True
    offset = exact_number(value.item() if isinstance(value, np.generic) else value)
    return offset, None if offset == 0 or isinstance(offset, float) else False


def _integer_edge(ticks: Offset, passes_equal: bool) -> Edge:
    """With `passes_equal`, a key that lies just on the edge counts as before it."""
    ticks = max(-CODES, min(ticks, CODES))
    shift = math.floor(ticks) + 1 if passes_equal else math.ceil(ticks)
    return Edge(0.0, min(abs(shift), CODES - 1), shift < 0, shift >= CODES)


def _float_edge(offset: Offset, passes_equal: bool) -> Edge:
    if not -sys.float_info.max <= offset <= sys.float_info.max:
        return _integer_edge(offset, passes_equal)
    return Edge(float(offset), int(passes_equal), False, False)
