"""The summaries of each `Reduction` on the CPU, as tuples of words. cuda/windows.cu takes the same steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import as_bits, as_double, pick
from warpwood.devices.cpu.jit import ONE, ZERO, inline, signed, unsigned
from warpwood.trees.search_tree.layout import Leaves, Reduction

Summary: TypeAlias = tuple[Any, ...]

QUIET_NAN, SIGN = unsigned(0x7FF8 << 48), unsigned(63)
TWO, THREE = unsigned(2), unsigned(3)


class Steps(NamedTuple):
    """What the kernels need to know of one kind of summary."""

    load: Callable[[HostArray, int], Summary]  # from a word of an array on
    leaf: Callable[[Leaves[HostArray], int], Summary]  # of the value at a position
    combine: Callable[[Summary, Summary, int], Summary]  # it also takes the leaves' mask
    extend: Callable[[Summary, Summary, int], Summary]  # the same, for a summary that is not empty and a leaf
    finish: Callable[[Summary], tuple[int, int]]  # the answer and its excess


@inline
def _load_one(words: HostArray, first: int) -> Summary:
    return (words[first],)


@inline
def _load_two(words: HostArray, first: int) -> Summary:
    return words[first], words[first + ONE]


@inline
def _load_four(words: HostArray, first: int) -> Summary:
    return words[first], words[first + ONE], words[first + TWO], words[first + THREE]


@inline
def _bits_of_answer(value: float) -> Any:
    """Devices differ in the bits of the NaN that they make."""
    return QUIET_NAN if np.isnan(value) else as_bits(value)


@inline
def _float_leaf(leaves: Leaves[HostArray], position: int) -> Summary:
    return (leaves.words[position],)


@inline
def _add_floats(one: Summary, other: Summary, mask: int) -> Summary:
    return (as_bits(as_double(one[0]) + as_double(other[0])),)


@inline
def _float_sum(summary: Summary) -> tuple[int, int]:
    return _bits_of_answer(as_double(summary[0]) + 0.0), ZERO


@inline
def _integer_leaf(leaves: Leaves[HostArray], position: int) -> Summary:
    word = leaves.words[position]
    return word, (ZERO - (word >> SIGN)) & leaves.mask


@inline
def _add_integers(one: Summary, other: Summary, mask: int) -> Summary:
    low = one[0] + other[0]
    return low, one[1] + other[1] + unsigned(low < one[0])


@inline
def _integer_sum(summary: Summary) -> tuple[int, int]:
    return summary[0], summary[1] + (summary[0] >> SIGN)


@inline
def _code_leaf(leaves: Leaves[HostArray], position: int) -> Summary:
    return leaves.words[position] ^ leaves.mask, unsigned(leaves.rows[position])


@inline
def _lesser(one: Summary, other: Summary, mask: int) -> Summary:
    wins = (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    return pick(wins, one[0], other[0]), pick(wins, one[1], other[1])


@inline
def _least_row(summary: Summary) -> tuple[int, int]:
    return summary[1], ZERO


@inline
def _spread_leaf(leaves: Leaves[HostArray], position: int) -> Summary:
    return ONE, leaves.words[position], ZERO, ZERO


@inline
def _difference(word: int, anchor: int, are_codes: int) -> Any:
    """Integers are subtracted before they are rounded."""
    if not are_codes:
        return as_double(word) - as_double(anchor)
    size = float(max(word, anchor) - min(word, anchor))
    return pick(word < anchor, -size, size)


@inline
def _extend_spread(one: Summary, leaf: Summary, mask: int) -> Summary:
    step = _difference(leaf[1], one[1], mask)
    return one[0] + ONE, one[1], as_bits(as_double(one[2]) + step), as_bits(as_double(one[3]) + step * step)


@inline
def _combine_spreads(one: Summary, other: Summary, mask: int) -> Summary:
    """Moves the other's sums to the first one's anchor."""
    if not one[0] or not other[0]:
        return one if one[0] else other
    step = _difference(other[1], one[1], mask)
    moved = as_double(other[2]) + float(signed(other[0])) * step
    squares = as_double(other[3]) + step * (as_double(other[2]) + moved)
    return one[0] + other[0], one[1], as_bits(as_double(one[2]) + moved), as_bits(as_double(one[3]) + squares)


@inline
def _variance(summary: Summary) -> tuple[int, int]:
    count, total, squares = float(signed(summary[0])), as_double(summary[2]), as_double(summary[3])
    has_overflowed = np.isfinite(total) and not np.isfinite(squares)
    about_mean = np.inf if has_overflowed else squares - total * (total / count)
    return _bits_of_answer((0.0 if about_mean < 0 else about_mean) / (count - 1)), ZERO


STEPS = {
    Reduction.FLOAT_SUM: Steps(_load_one, _float_leaf, _add_floats, _add_floats, _float_sum),
    Reduction.INTEGER_SUM: Steps(_load_two, _integer_leaf, _add_integers, _add_integers, _integer_sum),
    Reduction.LEAST: Steps(_load_two, _code_leaf, _lesser, _lesser, _least_row),
    Reduction.SPREAD: Steps(_load_four, _spread_leaf, _combine_spreads, _extend_spread, _variance),
}
