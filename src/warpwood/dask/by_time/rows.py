"""Some rows of a frame, with their times and their positions in the whole frame."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import SECONDS
from warpwood.arrays.memory import FLOAT64, INT64, HostArray
from warpwood.joins.names import Matched
from warpwood.joins.sides import read_key_columns


class Span(NamedTuple):
    """The times from `low` to `high`, both included."""

    low: float
    high: float

    @classmethod
    def of(cls, times: HostArray) -> Span:
        return cls(float(np.fmin.reduce(times, initial=math.inf)), float(np.fmax.reduce(times, initial=-math.inf)))

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    def within(self, other: Span) -> Span:
        return Span(max(self.low, other.low), min(self.high, other.high))


NO_TIME = Span(math.inf, -math.inf)


class Rows(NamedTuple):
    frame: pd.DataFrame
    positions: HostArray  # they rise as the rows of the whole frame do, and so break ties
    times: HostArray  # of each key, or of each interval's start; NaN for a null
    ends: HostArray | None  # of intervals

    @classmethod
    def of(cls, frame: pd.DataFrame, positions: HostArray, matched: Matched) -> Rows:
        keys, scale = read_keys(frame, matched)
        times, *ends = (_as_times(batch, scale) for batch in keys)
        if ends and matched.side == "right":
            ends[0][np.isnan(ends[0])] = math.inf  # there a null end is open
        return cls(frame, positions, times, ends[0] if ends else None)

    def take(self, rows: HostArray) -> Rows:
        ends = None if self.ends is None else self.ends[rows]
        return Rows(self.frame.take(rows), self.positions[rows], self.times[rows], ends)

    def where(self, flags: HostArray) -> Rows:
        return self if flags.all() else self.take(np.flatnonzero(flags))


def read_keys(frame: pd.DataFrame, matched: Matched) -> tuple[list[Batch], int | None]:
    """Return the exact keys, and their scale if they are decimals."""
    return read_key_columns([(matched.describe(name), frame[name]) for name in matched.on])


def combine(*parts: Rows) -> Rows:
    """Put rows together in the order of the whole frame."""
    filled = sorted((part for part in parts if part.times.size), key=lambda part: part.positions[0])
    rows = filled[0] if filled else parts[0]
    if len(filled) > 1:
        frames, positions, times, ends = zip(*filled, strict=True)
        frame = concat(list(frames), uniform=True, ignore_index=True)  # unlike pandas, Dask unites categories
        all_ends = None if rows.ends is None else np.concatenate(ends)
        rows = Rows(frame, np.concatenate(positions), np.concatenate(times), all_ends)
    is_in_order = (rows.positions[1:] > rows.positions[:-1]).all()
    return rows if is_in_order else rows.take(np.argsort(rows.positions))


def _as_times(keys: Batch, scale: int | None) -> HostArray:
    """Round keys to floats. Times and durations count seconds, as a window does."""
    values = np.asarray(keys.values)
    if values.dtype.kind in "mM":
        unit, multiple = np.datetime_data(values.dtype)
        times: HostArray = values.view(INT64) * float(SECONDS[unit] * multiple)
    else:
        times = values / 10.0**scale if scale else values.astype(FLOAT64)
    if (missing := keys.missing()) is not None:
        times[missing] = math.nan
    return times
