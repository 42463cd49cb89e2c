"""Conversions between common dtypes, in one pass on all threads. Others go to `arrays.convert.convert`."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial

import numpy as np

from warpwood.arrays import convert as any_dtypes
from warpwood.arrays.convert import BEYOND, LATEST, NAT, SECONDS
from warpwood.arrays.memory import FLOAT64, INT32, INT64, UINT8, UINT32, DType, HostArray, plain
from warpwood.devices.cpu.intrinsics import as_bits, pick
from warpwood.devices.cpu.jit import borrowing_kernel, signed, unsigned
from warpwood.devices.threads import cast, run_ranges

GRAIN = 1 << 16  # values that are worth waking a thread for
FLOAT32 = np.dtype("f4")


def convert(values: HostArray, target: DType) -> tuple[HostArray, HostArray | None]:
    if values.dtype == target:
        return values, None
    if (method := _method_for(values.dtype, target)) is None:
        is_cast = values.size >= GRAIN and any_dtypes.holds_all(values.dtype, target) and target.kind in "iu"
        return (cast(values, target), None) if is_cast else any_dtypes.convert(values, target)
    converted, fits = np.empty(values.shape, target), np.empty(values.shape, UINT8)
    given, bits = plain(values).ravel(), converted.ravel()
    bits = bits if target.kind in "iu" else bits.view(INT32 if target.itemsize == 4 else INT64)
    given = given.view(INT64) if target.kind in "mM" else given
    run_ranges(method, values.size, GRAIN, given, bits, fits.ravel())
    return converted, fits if np.count_nonzero(fits) else None


@cache
def _method_for(source: DType, target: DType) -> Callable[..., None] | None:
    if target.kind not in "mM":
        return METHODS.get((source, target))
    (unit, multiple), (target_unit, target_multiple) = np.datetime_data(source), np.datetime_data(target)
    if unit not in SECONDS or target_unit not in SECONDS:
        return None
    ratio = Fraction(SECONDS[unit] * multiple, SECONDS[target_unit] * target_multiple)
    if 1 not in ratio.as_integer_ratio() or ratio.numerator * ratio.denominator > LATEST:
        return None
    return partial(_rescale_times, times=ratio.numerator, over=ratio.denominator)


@borrowing_kernel
def _rescale_times(
    start: int, stop: int, values: HostArray, converted: HostArray, fits: HostArray, times: int, over: int
) -> None:
    """Multiplies by `times` or divides by `over`; the other is 1. A time too late for the unit rounds up to NaT."""
    reach = LATEST // times
    for index in range(unsigned(start), unsigned(stop)):
        ticks = values[index]
        if -reach <= ticks <= reach:
            whole, rest = divmod(ticks, over) if over > 1 else (ticks * times, 0)
            converted[index], fits[index] = whole + (rest != 0), rest != 0
        else:
            converted[index], fits[index] = -LATEST if NAT < ticks < 0 else NAT, ticks != NAT


@borrowing_kernel
def _narrow_integers(start: int, stop: int, values: HostArray, converted: HostArray, fits: HostArray) -> None:
    """Narrows to 32 bits. A kernel that uses `np.iinfo` makes Numba import SciPy when it is loaded."""
    least = -(2**31) if converted.dtype.type(-1) < 0 else 0
    most = least + 2**32 - 1
    for index in range(unsigned(start), unsigned(stop)):
        value = values[index]
        converted[index] = 0 if value > most else max(value, least)
        fits[index] = BEYOND if value > most else value < least


@borrowing_kernel
def _round_to_integers(start: int, stop: int, values: HostArray, converted: HostArray, fits: HostArray) -> None:
    least = float(-1 << 8 * converted.itemsize - 1)
    for index in range(unsigned(start), unsigned(stop)):
        value = np.float64(values[index])
        whole = max(np.ceil(value), least)
        within = np.ceil(value) < -least  # which NaN is not
        converted[index], fits[index] = signed(pick(within, whole, 0.0)), pick(within, signed(whole != value), BEYOND)


@borrowing_kernel
def _narrow_floats(start: int, stop: int, values: HostArray, bits: HostArray, fits: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        value, nearest = values[index], np.float32(values[index])
        own = np.float32(nearest).view(np.int32)
        bits[index] = own + (nearest < value) * (-1 if own < 0 else 1)
        fits[index] = (nearest < value) | (nearest > value)


@borrowing_kernel
def _round_to_doubles(start: int, stop: int, values: HostArray, bits: HostArray, fits: HostArray) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        value, nearest = values[index], float(values[index])
        past = nearest >= 2.0**63
        back = signed(pick(past, 0.0, nearest))
        bits[index] = signed(as_bits(nearest)) + ((back < value) & (not past)) * (-1 if value < 0 else 1)
        fits[index] = back != value


METHODS = {
    (INT64, INT32): _narrow_integers,
    (INT64, UINT32): _narrow_integers,
    (INT64, FLOAT64): _round_to_doubles,
    (FLOAT64, FLOAT32): _narrow_floats,
    **{(source, target): _round_to_integers for source in (FLOAT32, FLOAT64) for target in (INT32, INT64)},
}
