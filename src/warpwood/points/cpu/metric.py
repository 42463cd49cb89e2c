"""Converts coordinates to points, sums to distances, and a radius to a sum. cuda/metric.cuh takes the same steps.

Sines are series in plain arithmetic, since a library's differ between devices in the last bit. The arcsine's terms are
all positive, so it never falls as its argument rises. That makes "within the radius" the same as "up to some sum".
"""

from __future__ import annotations

import math

import numpy as np
from llvmlite import ir
from numba import types

from warpwood.arrays.memory import FLOAT64, UINT8, DType, HostArray, plain
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import borrowing_kernel, inline, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.points.layout import ARCSINE_TERMS, EARTH_RADIUS, FLOAT32, SINE_TERMS, Fault, Space

GRAIN = 1 << 15  # points
# The ratio of each term to the one before it, from the last term to the first.
SINE_RATIOS = np.array([1 / (2 * n * (2 * n + 1)) for n in range(SINE_TERMS, 0, -1)])
COSINE_RATIOS = np.array([1 / (2 * n * (2 * n - 1)) for n in range(SINE_TERMS, 0, -1)])
ARCSINE_RATIOS = np.array([(2 * n - 1) ** 2 / (2 * n * (2 * n + 1)) for n in range(ARCSINE_TERMS, 0, -1)])
NONE, MISSING, TOO_LARGE, PAST_POLE = map(int, Fault)
NO_PERIODS = {dtype: plain(np.empty(0, dtype)) for dtype in (FLOAT32, FLOAT64)}


def periods_in(space: Space[HostArray], dtype: DType) -> HostArray:
    """Returns the periods in this dtype, or an empty array if no axis has one."""
    return NO_PERIODS[dtype] if space.periods is None else plain(np.asarray(space.periods, dtype))


def prepare(values: HostArray, space: Space[HostArray], largest: float) -> tuple[HostArray, HostArray]:
    given = plain(values.reshape(-1, space.columns))
    points, faults = np.empty((len(given), space.dims), values.dtype), np.empty(len(given), UINT8)
    run_ranges(_prepare, len(given), GRAIN, given, periods_in(space, values.dtype), largest, points, faults)
    if space.spherical:
        assert values.dtype == FLOAT64
        run_ranges(_put_on_sphere, len(given), GRAIN // 8, points, faults)
    return points, faults


@borrowing_kernel
def _prepare(
    start: int, stop: int, given: HostArray, periods: HostArray, largest: float, points: HostArray, faults: HostArray
) -> None:
    if not periods.size and given.shape[1] == points.shape[1] and _copy_valid(start, stop, given, largest, points):
        faults[start:stop] = NONE
        return
    for index in range(start, stop):
        fault = NONE
        for axis in range(given.shape[1]):
            value = given[index, axis]
            if not abs(value) <= largest:
                fault = max(fault, TOO_LARGE if math.isfinite(value) else MISSING)
            elif periods.size and 2 * abs(value) > periods[axis]:
                value = np.fmod(value, periods[axis])
                if 2 * abs(value) > periods[axis]:
                    value -= np.copysign(periods[axis], value)
            points[index, axis] = value
        faults[index] = fault
        for axis in range(points.shape[1] if fault else 0):
            points[index, axis] = np.nan


@inline
def _copy_valid(start: int, stop: int, given: HostArray, largest: float, points: HostArray) -> bool:
    """Copies the points in a loop that vectorises, for the usual case. Returns whether none has a fault."""
    source, target, is_valid = given.flat, points.flat, True
    for item in range(unsigned(start * given.shape[1]), unsigned(stop * given.shape[1])):
        target[item] = value = source[item]
        is_valid &= abs(value) <= largest
    return is_valid


@borrowing_kernel
def _put_on_sphere(start: int, stop: int, points: HostArray, faults: HostArray) -> None:
    for index in range(start, stop):
        if abs(points[index, 0]) > 90:
            faults[index] = PAST_POLE
            points[index, 0] = points[index, 1] = points[index, 2] = np.nan
        elif not faults[index]:
            height, width = _sine_and_cosine(points[index, 0])
            east, ahead = _sine_and_cosine(points[index, 1])
            points[index, 0] = width * ahead
            points[index, 1] = width * east
            points[index, 2] = height


@inline
def _series(ratios: HostArray, square: float) -> float:
    total = 1.0
    for term in range(ratios.size):
        total = 1 + ratios[term] * square * total
    return total


@borrowing_kernel
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Returns the sine and the cosine. Whole quarter turns are subtracted exactly first."""
    degrees = degrees if abs(degrees) < 360 else np.fmod(degrees, 360.0)
    quarters = math.floor(degrees / 90 + 0.5)
    angle = (degrees - 90 * quarters) * (math.pi / 180)
    sine = angle * _series(SINE_RATIOS, -(angle * angle))
    cosine = _series(COSINE_RATIOS, -(angle * angle))
    if quarters & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quarters & 2 else (sine, cosine)


@borrowing_kernel
def _arc(chord: float) -> float:
    """Returns the arc in metres. Above a sine of 1/2 the arcsine is reflected. Each part stops at 30 degrees."""
    sine = min(chord / 2, 1.0)
    small = sine if sine <= 0.5 else math.sqrt((1 - sine) / 2)
    angle = small * _series(ARCSINE_RATIOS, small * small)
    angle = min(angle, math.pi / 6) if sine <= 0.5 else max(math.pi / 2 - 2 * angle, math.pi / 6)
    return 2 * EARTH_RADIUS * angle


@inline
def distance_of(total: float, spherical: bool) -> float:
    """Returns the distance as a float64. The square root of a float32 is rounded to float32."""
    return _arc(np.float64(np.sqrt(total))) if spherical else np.float64(np.sqrt(total))


@intrinsic(types.int64)
def _bits_of(emit: Emitter, value: Value) -> Value:
    return emit.sext(emit.bitcast(value, ir.IntType(emit.types.value.bitwidth)), INDEX)


@intrinsic(lambda given: given.like.dtype, bits=lambda given: types.Integer.from_bitwidth(given.like.dtype.bitwidth))
def _with_bits(emit: Emitter, bits: Value, like: Value) -> Value:
    return emit.bitcast(bits, like.data.type.pointee)


@borrowing_kernel
def bound_of(radius: float, spherical: bool, like: HostArray) -> float:
    """Returns the greatest finite sum, in the dtype of `like`, whose distance is within the radius; or else -1.

    Sums sort as their bits do. So this is an exponential search of the bits from a guess, and then a binary search.
    """
    real = like.dtype.type
    if not radius >= 0:
        return real(-1)
    chord = 2 * math.sin(min(radius / (2 * EARTH_RADIUS), math.pi / 2)) if spherical else radius
    infinity, step = _bits_of(real(np.inf)), 1
    low = min(_bits_of(real(chord * chord)), infinity - 1)
    high = low + 1
    while distance_of(_with_bits(low, like), spherical) > radius:
        low, high = max(low - step, 0), low
        step *= 2
    while high < infinity and distance_of(_with_bits(high, like), spherical) <= radius:
        low, high = high, high + min(step, infinity - high)
        step *= 2
    while high - low > 1:
        middle = low + (high - low) // 2
        if distance_of(_with_bits(middle, like), spherical) <= radius:
            low = middle
        else:
            high = middle
    return _with_bits(low, like)
