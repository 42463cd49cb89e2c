"""Exact conversion of host queries to the dtype of a structure's keys.

A query is rounded up to the least value of that dtype that is not below it, and its *fit* is EXACT, ROUNDED_UP or
BEYOND. No key lies between a query and that value, so ranks are unchanged, and only an exact fit can equal a key.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cache

import numpy as np

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, DType, HostArray
from warpwood.arrays.order import is_bfloat16, is_float

EXACT, ROUNDED_UP, BEYOND = 0, 1, 2  # BEYOND: above every value of the dtype

NAT = np.iinfo(INT64).min
LATEST = np.iinfo(INT64).max
MONTHS = {"Y": 12, "M": 1}
SECONDS = {"W": 604_800, "D": 86_400, "h": 3_600, "m": 60, "s": 1} | {
    unit: Fraction(1, 1000**power) for power, unit in enumerate(("ms", "us", "ns", "ps", "fs", "as"), 1)
}


@cache
def holds_all(source: DType, target: DType) -> bool:
    """Whether every value of `source` is a value of `target`. NumPy also calls int64 to float64 safe."""
    if source.kind in "mM" or (source.kind in "iu" and source.itemsize == 8):
        return source == target
    if is_bfloat16(target):
        return source.itemsize == 1 or source == target
    return bool(np.can_cast(source, target))


def convert(values: HostArray, target: DType) -> tuple[HostArray, HostArray | None]:
    """Returns the values as `target`, which must be of their kind, and their fits, or None if all are exact."""
    if values.dtype == target:
        return values, None
    if values.dtype.kind in "biu" and holds_all(values.dtype, target):  # unlike a NaN, these raise no warning
        return values.astype(target), None
    if not values.ndim and values.dtype is INT64 and target.char in "fd" and abs(int(values)) <= 2**24:
        return values.astype(target), None  # such as a bound or a filler of 0
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if holds_all(values.dtype, target):
            return values.astype(target), None
        method = _to_times if target.kind in "mM" else _to_floats if is_float(target) else _to_integers
        converted, fits = method(values.reshape(-1), target)
    return converted.reshape(values.shape), fits.astype(UINT8).reshape(values.shape)


def _to_integers(values: HostArray, target: DType) -> tuple[HostArray, HostArray]:
    least, most = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    if is_float(values.dtype):
        values = values.astype(FLOAT64)
        whole = np.ceil(values)
        beyond = ~(whole < float(most + 1))
    else:
        whole, beyond = values, values > most
    below = whole < least
    converted = np.where(beyond | below, 0, whole).astype(target)
    converted[below] = least
    return converted, np.where(beyond, BEYOND, below | (whole != values))


def _to_floats(values: HostArray, target: DType) -> tuple[HostArray, HostArray]:
    wide = values.astype(FLOAT64)
    nearest = wide.astype(target)
    back = nearest.astype(FLOAT64)
    under, over = back < wide, back > wide
    if values.dtype.kind in "iu" and values.itemsize == 8:  # these may have been rounded on the way to `wide`
        kept, past_integers = back == wide, wide >= float(np.iinfo(values.dtype).max + 1)
        whole = np.where(past_integers, 0, wide).astype(values.dtype)
        under |= kept & ~past_integers & (whole < values)
        over |= kept & (past_integers | (whole > values))
    nearest[under] = np.nextafter(nearest[under], np.array(np.inf, target))
    return nearest, under | over


def _to_times(values: HostArray, target: DType) -> tuple[HostArray, HostArray]:
    unit, multiple = np.datetime_data(values.dtype)
    target_unit, target_multiple = np.datetime_data(target)
    ticks, missing = values.view(INT64), np.isnat(values)
    fits = np.zeros(ticks.shape, bool)
    if unit in MONTHS and target_unit not in MONTHS:
        ticks, unit, multiple = _first_days(ticks.astype(object) * (multiple * MONTHS[unit])), "D", 1
    elif target_unit in MONTHS and unit not in MONTHS:
        days, fits = _scale(ticks.astype(object), Fraction(SECONDS[unit] * multiple, SECONDS["D"]))
        ticks, unit, multiple = _month_of(days - 1) + 1, "M", 1
        fits |= _first_days(ticks) != days
    lengths = MONTHS if unit in MONTHS else SECONDS
    ratio = Fraction(lengths[unit] * multiple, lengths[target_unit] * target_multiple)
    if 1 not in (ratio.numerator, ratio.denominator) or ratio.numerator * ratio.denominator > LATEST:
        ticks = ticks.astype(object)  # odd units, such as 7 hours against 5: Python's integers cannot overflow
    reach = int(LATEST / ratio)
    early, late = ticks < -reach, ticks > reach
    scaled, rounded = _scale(np.where(early | late, 0, ticks), ratio)
    converted = np.select([missing | late, early], [NAT, -LATEST], scaled.astype(INT64))
    return converted.view(target), (fits | rounded | early | late) & ~missing


def _scale(ticks: HostArray, ratio: Fraction) -> tuple[HostArray, HostArray]:
    product = ticks * ratio.numerator
    rounded = product % ratio.denominator != 0
    return product // ratio.denominator + rounded, rounded


# The calendar repeats every 400 years. NumPy converts within one such cycle, where it cannot overflow.
CYCLE_MONTHS, CYCLE_DAYS = 4_800, 146_097


def _first_days(months: HostArray) -> HostArray:
    within = (months % CYCLE_MONTHS).astype(INT64).view("M8[M]").astype("M8[D]").view(INT64)
    return np.asarray(months // CYCLE_MONTHS * CYCLE_DAYS + within)


def _month_of(days: HostArray) -> HostArray:
    within = (days % CYCLE_DAYS).astype(INT64).view("M8[D]").astype("M8[M]").view(INT64)
    return np.asarray(days // CYCLE_DAYS * CYCLE_MONTHS + within)
