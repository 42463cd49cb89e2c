"""Keys as CPU kernels take them: their bits, and the three numbers that turn bits into codes."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from warpwood.arrays.memory import DType, HostArray, flat
from warpwood.arrays.order import encoding_of
from warpwood.devices.cpu.jit import inline

Order: TypeAlias = tuple[Any, Any, Any]  # offset, infinity and flip, as uint64


def bits_of(keys: HostArray) -> HostArray:
    """Returns the keys' bits as a flat, read-only view, so that one compiled kernel serves every dtype of a width."""
    return flat(keys).view(encoding_of(keys.dtype).code)


@cache
def order_of(dtype: DType, reverse: bool = False) -> Order:
    code, offset, infinity = encoding_of(dtype)
    return np.uint64(offset), np.uint64(infinity), np.uint64(np.iinfo(code).max if reverse else 0)


@inline
def bits_for(code: int, order: Order) -> int:
    """Returns the bits of the key with this uint64 code. The caller truncates them to the key's width."""
    offset, infinity, _ = order
    return offset | (offset - code) if (infinity != 0) & (code < offset) else code - offset
