"""Exact division of a priority by the width of a bucket.

The host has fractions. Kernels multiply by a reciprocal with enough bits that the whole part is never wrong (Granlund
and Montgomery, 1994). Their bucket numbers are uint64, offset as codes are. Floats that lie 2^62 widths or more from
zero are each a bucket of their own, and all get the number 0 or 2^64 - 1.
"""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.convert import convert
from warpwood.arrays.memory import DType
from warpwood.arrays.order import decode, encode, encoding_of, is_float

Bucket = int | float  # a whole number, or for an infinite priority that infinity

WIDEST = 2**1024  # any wider bucket parts the numbers in the same way
MOST_LIMBS = 18  # of 64 bits, which the reciprocal of any width up to that needs


class Divisor(NamedTuple):
    """As in buckets.cuh. A reciprocal is `limbs` words, least significant first, divided by 2^scale."""

    limbs: int  # 0 for integers that are each a bucket of their own
    scale: int  # for floats, it also takes the bias off their exponent
    reciprocals: bytes  # MOST_LIMBS words rounded up, for positive priorities, and as many rounded down


@cache
def divisor_of(width: Fraction, dtype: DType) -> Divisor:
    if width <= 1 and not is_float(dtype):
        return Divisor(0, 0, bytes(16 * MOST_LIMBS))
    above, below = min(width, Fraction(WIDEST)).as_integer_ratio()
    odd_bits = max((number // (number & -number)).bit_length() for number in (above, below))
    limbs = -(-(odd_bits + 68) // 64)
    scale = 64 * limbs - 2 + above.bit_length() - below.bit_length()
    rounded_up = math.ceil(Fraction(below, above) * Fraction(2) ** scale)
    if infinity := encoding_of(dtype).infinity:
        fraction_bits = (infinity & -infinity).bit_length() - 1
        scale += (infinity >> fraction_bits) // 2 + fraction_bits
    words = [(number >> 64 * limb) % 2**64 for number in (rounded_up, rounded_up - 1) for limb in range(MOST_LIMBS)]
    return Divisor(limbs, scale, np.array(words, np.uint64).tobytes())


def bucket_of(code: int, width: Fraction, dtype: DType) -> Bucket:
    priority = decode(code, dtype)
    return priority if math.isinf(priority) else Fraction(priority) // width


def first_code(bucket: Bucket, width: Fraction, dtype: DType) -> int:
    """Returns the least code of a priority in the bucket or after it; or, if there is none, the greatest code."""
    if not is_float(dtype):
        return min(max(encoding_of(dtype).offset + math.ceil(bucket * width), 0), 2 ** (8 * dtype.itemsize) - 1)
    edge = bucket if isinstance(bucket, float) else _float_ceiling(bucket * width)
    return encode(convert(np.array([edge]), dtype)[0])[0]


def _float_ceiling(number: Fraction) -> float:
    try:
        nearest = float(number)
    except OverflowError:
        return math.inf if number > 0 else -sys.float_info.max
    return math.nextafter(nearest, math.inf) if nearest < number else nearest
