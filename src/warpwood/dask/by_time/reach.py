"""Which rows of the right frame the left rows of a span of time can match.

All the rows in the span's *core* may be needed. Of those before it, an as-of join needs only each group's last row, and
an overlap join only the intervals that have not ended. Of those after it, an as-of join needs each group's first row.
What is needed of many rows is among what is needed of their parts, so it can be found in a tree of small steps.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

import numpy as np

from warpwood.arrays.memory import INT64, HostArray
from warpwood.dask.by_time.rows import Rows, Span, read_keys
from warpwood.devices import cpu_backend
from warpwood.joins.names import Matched
from warpwood.joins.sides import Side, Sides
from warpwood.joins.window_options import Length, Offset, Window, read_offset

SLACK = 2.0**-48  # relative; several times what a key loses on its way to a time, and in a sum
NO_WINDOW = Span(0.0, 0.0)


@dataclass(frozen=True)
class Reach:
    right: Matched
    window: Span = NO_WINDOW  # what is added to a span of left times to give its core
    back: float = 0.0  # how far before the core a row that is needed may start
    ahead: float = 0.0  # and how far after it
    is_asof: bool = False

    @classmethod
    def of_asof(cls, right: Matched, direction: str, tolerance: Length | None) -> Reach:
        distance = math.inf if tolerance is None else _as_float(read_offset(tolerance, "tolerance")[0])
        back, ahead = 0.0 if direction == "forward" else distance, 0.0 if direction == "backward" else distance
        return cls(right, back=back, ahead=ahead, is_asof=True)

    @classmethod
    def of_window(cls, right: Matched, window: Window) -> Reach:
        return cls(right, Span(_as_float(window.low), _as_float(window.high)))

    def with_intervals(self, longest_left: float, longest_right: float) -> Reach:
        return Reach(self.right, Span(0.0, longest_left), back=longest_right)

    def core(self, left: Span) -> Span:
        return Span(_sum(left.low, self.window.low, -1), _sum(left.high, self.window.high, 1))

    def limits(self, core: Span) -> Span:
        """Return the span outside which no row is needed."""
        low = _sum(core.low, -self.back, -1) if self.back else core.low
        return Span(low, _sum(core.high, self.ahead, 1) if self.ahead else core.high)

    @property
    def length(self) -> float:
        """That of the limits of one left row."""
        low, high = self.window
        return self.back + self.ahead + (high - low if high > low else 0)

    def needed(self, rows: Rows, core: Span) -> Rows:
        if rows.ends is not None:
            return rows.where((rows.times <= core.high) & (rows.ends >= core.low))
        is_needed, limits = (rows.times >= core.low) & (rows.times <= core.high), self.limits(core)
        is_before = (rows.times >= limits.low) & (rows.times < core.low)
        is_after = (rows.times > core.high) & (rows.times <= limits.high)
        if is_before.any() or is_after.any():
            groups = _Groups(rows, self.right)
            is_needed[groups.outermost(is_before, np.maximum)] = True
            is_needed[groups.outermost(is_after, np.minimum)] = True
        return rows.where(is_needed)

    def without_ties(self, rows: Rows) -> Rows:
        """If all the keys are equal, keep the only rows that an as-of join can choose: each group's first and last."""
        groups, has_time = _Groups(rows, self.right), ~np.isnan(rows.times)
        keys = groups.keys[has_time]
        if (keys[1:] != keys[:-1]).any():
            return rows
        return rows.take(np.union1d(groups.outermost(has_time, np.minimum), groups.outermost(has_time, np.maximum)))


class _Groups:
    """The exact key and the group of each row."""

    def __init__(self, rows: Rows, matched: Matched) -> None:
        keys, side = np.asarray(read_keys(rows.frame, matched)[0][0].values), Side.of(rows.frame, matched)
        _, numbers, bound = Sides(side, side).number_groups(cpu_backend())
        self.keys = keys.view(INT64) if keys.dtype.kind in "mM" else keys
        self._numbers: HostArray = np.zeros(keys.size, INT64) if numbers is None else numbers
        self._count, self._positions = max(bound, 1), rows.positions

    def outermost(self, flags: HostArray, extreme: np.ufunc) -> HostArray:
        """Return each group's flagged row with the greatest or the least key. Ties are broken by position, alike."""
        rows = np.flatnonzero(flags & (self._numbers >= 0))
        for column in (self.keys, self._positions):
            values, groups = column[rows], self._numbers[rows].astype(INT64, copy=False)
            extremes = np.empty(self._count, values.dtype)
            extremes[groups] = values
            extreme.at(extremes, groups, values)
            rows = rows[values == extremes[groups]]
        return rows


def _as_float(offset: Offset) -> float:
    if -sys.float_info.max <= offset <= sys.float_info.max:
        return float(offset)
    return math.inf if offset > 0 else -math.inf


def _sum(time: float, offset: float, sign: int) -> float:
    """Return a number that is surely below their exact sum if `sign` is -1, and above it if that is 1."""
    bound = time + offset + sign * SLACK * (abs(time) + abs(offset))
    return sign * math.inf if math.isnan(bound) else bound
