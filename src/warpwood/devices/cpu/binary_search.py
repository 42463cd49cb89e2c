"""Binary search, for kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warpwood.devices.cpu.jit import ONE, inline, signed, unsigned


def binary_search(is_before: Callable[[Any, int, Any], bool]) -> Callable[[Any, int, int, Any], int]:
    """Makes `search(values, low, high, target)`, which returns the first index from `low` up to `high` for which
    `is_before(values, index, target)` is false, or else `high`. The index that `is_before` gets is unsigned."""
    test = inline(is_before)

    @inline
    def search(values: Any, low: int, high: int, target: Any) -> int:
        first, last = unsigned(low), unsigned(high)
        while first < last:
            middle = (first + last) >> ONE
            first, last = (middle + ONE, last) if test(values, middle, target) else (first, middle)
        return signed(first)

    return search


lower_bound = binary_search(lambda values, index, target: values[index] < target)
upper_bound = binary_search(lambda values, index, target: values[index] <= target)
