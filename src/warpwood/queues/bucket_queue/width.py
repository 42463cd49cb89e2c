"""Finds which codes fall in which bucket, in exact arithmetic on the host, so that no kernel ever divides."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from warpwood.arrays.convert import convert
from warpwood.arrays.memory import UINT64, DType
from warpwood.arrays.order import decode, encode, encoding_of, is_float
from warpwood.queues.layout import MOST_BUCKETS, Window

Bucket = int | float  # a whole number, or for an infinite priority that infinity

NO_WINDOW = Window(0, np.empty(0, UINT64))


@dataclass(frozen=True)
class BucketEdges:
    width: Fraction
    dtype: DType

    def bucket_of(self, code: int) -> Bucket:
        priority = decode(code, self.dtype)
        return priority if math.isinf(priority) else Fraction(priority) // self.width

    def codes_of(self, bucket: Bucket) -> tuple[int, int]:
        """Returns the first and the last code of a bucket."""
        if isinstance(bucket, float):
            return (encode(np.array(bucket, self.dtype))[0],) * 2
        first, after = self._first_codes(bucket, 2)
        return first, after - 1

    def greatest_code(self) -> int:
        """Returns the greatest code of any priority but NaN."""
        return self.codes_of(math.inf)[1] if is_float(self.dtype) else 2 ** (8 * self.dtype.itemsize) - 1

    def window_from(self, bucket: int) -> Window:
        first, *afters = self._first_codes(bucket, MOST_BUCKETS + 1)
        return Window(first, np.array([after - 1 for after in afters], UINT64))

    def _first_codes(self, start: int, count: int) -> list[int]:
        """Returns, for each bucket from `start` on, the least code of a priority in or after it, ignoring -inf."""
        above, below = self.width.as_integer_ratio()
        edges = range(start * above, (start + count) * above, above)
        if is_float(self.dtype):
            return encode(convert(np.array([_float_ceiling(edge, below) for edge in edges]), self.dtype)[0])
        offset, end = encoding_of(self.dtype).offset, self.greatest_code() + 1
        return [min(max(offset - -edge // below, 0), end) for edge in edges]


def _float_ceiling(above: int, below: int) -> float:
    try:
        nearest = above / below
    except OverflowError:
        return math.inf if above > 0 else -sys.float_info.max
    numerator, denominator = nearest.as_integer_ratio()
    return math.nextafter(nearest, math.inf) if numerator * below < above * denominator else nearest
