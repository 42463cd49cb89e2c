"""Vector operations that make *flags*, an int64 with a bit for each of TWIN values, and move values by them."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numba import types
from numba.types import int64

from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.cpu.emitter import INDEX, WORD, Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import inline
from warpwood.points.layout import TWIN

WORDS = 8  # of 32 bits, which AVX2 permutes in one step


@inline
def flags_between(first: int, last: int) -> int:
    """Returns the flags of the lanes from `first` up to `last`. Either may lie outside the twin."""
    return (1 << min(last, TWIN)) - (1 << max(first, 0))


def _comparison(test: str) -> Any:
    @intrinsic(int64, start=int64, bound=lambda given: given.values.dtype)
    def compare(emit: Emitter, values: Value, start: Value, bound: Value) -> Value:
        holds = emit.fcmp_ordered if isinstance(emit.types.bound, types.Float) else emit.icmp_unsigned
        return emit.as_flags(holds(test, emit.load_vector(emit.at(values.data, start), TWIN), emit.repeat(bound, TWIN)))

    return compare


# Both take (values, start, bound), and flag the values from `start` on that are at most, or below, the bound.
flags_up_to, flags_below = _comparison("<="), _comparison("<")


@intrinsic(start=int64, flags=int64, index=int64)
def compress(emit: Emitter, values: Value, start: Value, flags: Value, targets: Value, index: Value) -> None:
    """Copies the flagged values of the twin at `start` to targets[index:]. It may overwrite up to WORDS more.

    It works in place too, if `index` is not past `start`.
    """
    source, target = emit.at(values.data, start), emit.at(targets.data, index)
    if has_avx2(emit.context):
        _compress_vectors(emit, source, target, flags, width=emit.types.values.dtype.bitwidth // 32)
    else:
        _compress_values(emit, source, target, flags)


def has_avx2(context: Any) -> bool:
    """Returns whether the target CPU has AVX2. LLVM has no portable shuffle by lane numbers that are not constants."""
    with contextlib.suppress(AttributeError, TypeError):  # the name is private to Numba, and only speed depends on it
        return "+avx2" in context.codegen().magic_tuple()[-1]
    return False


def _compress_values(emit: Emitter, source: Value, target: Value, flags: Value) -> None:
    for index in range(TWIN):
        emit.store(emit.load(emit.at(source, index)), target)
        target = emit.at(target, emit.and_(emit.lshr(flags, INDEX(index)), INDEX(1)))


def _compress_vectors(emit: Emitter, source: Value, target: Value, flags: Value, width: int) -> None:
    table, lanes = emit.context.insert_const_bytes(emit.module, _permutations(width).tobytes()), WORDS // width
    for first in range(0, TWIN, lanes):
        own = emit.and_(emit.lshr(flags, INDEX(first)), INDEX((1 << lanes) - 1))
        order = emit.load_vector(emit.at(table, emit.mul(own, INDEX(4 * WORDS))), WORDS, WORD)
        words = emit.load_vector(emit.at(source, first), WORDS, WORD)
        emit.store_vector(emit.call_llvm("x86.avx2.permd", words.type, words, order), target)
        target = emit.at(target, emit.ctpop(own))


def _permutations(width: int) -> HostArray:
    """Returns, for each set of flags, the word order that moves flagged values first. A value has `width` words."""
    is_flagged = np.arange(1 << WORDS // width)[:, None] >> np.arange(WORDS) // width & 1
    return np.argsort(1 - is_flagged, kind="stable").astype(UINT32)
