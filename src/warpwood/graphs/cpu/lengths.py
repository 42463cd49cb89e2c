"""How the CPU's kernels represent distances.

A *length* is a uint64: an integer, or the bits of a double, which sort as the double does. The array `best` has the
tentative length of each vertex with its bits flipped, so that untouched, zeroed memory means "unreached".

Where a function needs only the dtype of the graph's weights, it takes any weight as `like`.
"""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import as_bits, as_double
from warpwood.devices.cpu.jit import ZERO, inline, kernel, signed, unsigned
from warpwood.graphs.layout import TOO_FAR

LARGEST_DOUBLE = unsigned(0x7FEFFFFFFFFFFFFF)


@kernel
def add(length: int, weight: float) -> int:
    """Adds, saturating where sums stop being exact. Weights have 32 bits only if no sum of them can overflow."""
    if isinstance(weight, np.uint32):
        return length + weight
    if isinstance(weight, np.uint64):
        return min(length + min(weight, unsigned(TOO_FAR)), unsigned(TOO_FAR))
    total = as_bits(as_double(length) + weight)
    return min(total, LARGEST_DOUBLE) if weight < np.inf else total


@kernel
def difference(length: int, base: int, like: float) -> float:
    """Returns `length - base` as a float."""
    if isinstance(like, np.float64):
        return as_double(length) - as_double(base)
    return float(signed(length - base))


@inline
def length_at(best: HostArray, vertex: int) -> int:
    return unsigned(best.dtype.type(~best[vertex]))


@kernel
def answer_at(best: HostArray, vertex: int, like: float) -> float:
    length = length_at(best, vertex)
    inexact = length == (LARGEST_DOUBLE if isinstance(like, np.float64) else unsigned(TOO_FAR))
    return np.inf if best[vertex] == 0 else np.nan if inexact else difference(length, ZERO, like)
