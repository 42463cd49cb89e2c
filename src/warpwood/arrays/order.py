"""The sort order of keys, which is the same for every structure and device.

Kernels never compare keys as numbers. They turn each into a *code*, an unsigned integer of the same width that
sorts as the key does. An integer or a time has `offset` added, with wrap-around, which also carries NaT to the top.
A float becomes `offset` plus or minus its magnitude bits, so the two zeros meet, and every NaN becomes all ones.
"""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import DType, HostArray
from warpwood.system.forks import on_first_use

INTEGERS = tuple(np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
NUMPY_NUMBERS = frozenset((*INTEGERS, *(np.dtype(code) for code in ("?", "f2", "f4", "f8"))))


@on_first_use
def bfloat16() -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    """Checks by name, since importing ml_dtypes takes several times as long as importing warpwood."""
    return bool(dtype.type.__name__ == "bfloat16")


@cache
def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def has_nan(dtype: DType) -> bool:
    """Whether the dtype has NaN, or NaT."""
    return dtype.kind in "mM" or is_float(dtype)


@cache
def is_ordered(dtype: DType) -> bool:
    return dtype in NUMPY_NUMBERS or dtype.kind in "mM" or is_bfloat16(dtype)


class Encoding(NamedTuple):
    code: DType
    offset: int
    infinity: int  # a float's bits for +inf; 0 for the other kinds


@cache
def encoding_of(dtype: DType) -> Encoding:
    code = np.dtype(f"u{dtype.itemsize}")
    sign = 1 << (8 * dtype.itemsize - 1)
    if is_float(dtype):
        return Encoding(code, sign, int(np.array(np.inf, dtype).view(code)))
    return Encoding(code, {"b": 0, "u": 0, "i": sign, "m": sign - 1, "M": sign - 1}[dtype.kind], 0)


def widened(dtype: DType) -> DType:
    """Returns the dtype of 32 or 64 bits that holds every value of `dtype`."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype("f4" if is_float(dtype) else "i4")


def widest(dtype: DType) -> DType:
    """Returns the dtype of 64 bits that holds every value of `dtype`."""
    return dtype if dtype.itemsize == 8 else np.dtype("f8" if is_float(dtype) else "i8")


@cache
def kind_of(dtype: DType, zoned: bool = False) -> str:
    """Returns the kind of a dtype, such as "numbers". Keys compare only with keys of their own kind."""
    if dtype.kind == "M":
        return "zoned times" if zoned else "naive times"
    if dtype.kind == "m":
        return "durations in months or years" if np.datetime_data(dtype)[0] in ("Y", "M") else "durations"
    return "numbers"


def encode(keys: HostArray) -> list[int]:
    """Returns the codes of a few keys."""
    code, offset, infinity = encoding_of(keys.dtype)
    greatest, all_bits = np.iinfo(code).max, keys.reshape(-1).view(code).tolist()
    if not infinity:
        return [(bits + offset) & greatest for bits in all_bits]
    return [
        greatest if bits % offset > infinity else 2 * offset - bits if bits >= offset else offset + bits
        for bits in all_bits
    ]


def decode(code: int, dtype: DType) -> Any:
    """Returns the key that has this code, as a Python number."""
    unsigned, offset, infinity = encoding_of(dtype)
    bits = 2 * offset - code if infinity and code < offset else (code - offset) & np.iinfo(unsigned).max
    return np.array(bits, unsigned).view(dtype).item()


class Wide(IntEnum):
    """How kernels read the 64 bits of a number or time."""

    UNSIGNED = 0
    SIGNED = 1
    REAL = 2
    TIME = 3

    @classmethod
    def of(cls, dtype: DType) -> Wide:
        return cls(min("uifmM".index(dtype.kind), cls.TIME))
