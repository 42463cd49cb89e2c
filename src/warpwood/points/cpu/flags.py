"""Makes *flags*, an int64 with a bit for each of a twin's places, and moves values by them. It is all in vectors."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.cpu.intrinsics import WORD
from warpwood.devices.cpu.jit import inline
from warpwood.points.cpu.vectors import INDEX, Emitter
from warpwood.points.layout import TWIN

WORDS = 8  # of 32 bits, which AVX2 permutes in one step


@inline
def flags_between(first: int, last: int) -> int:
    """Those of the places from `first` up to `last`, either of which may lie outside the twin."""
    return (1 << min(last, TWIN)) - (1 << max(first, 0))


def _comparison(test: str) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def compare(typing: Any, values: Any, start: Any, bound: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            emit, bound = Emitter(context, builder, signature, arguments), arguments[2]
            twin = emit.load(emit.at(emit.array(0).data, arguments[1]), bound.type, TWIN)
            holds = builder.fcmp_ordered if isinstance(values.dtype, types.Float) else builder.icmp_unsigned
            return builder.zext(builder.bitcast(holds(test, twin, emit.repeat(bound, TWIN)), ir.IntType(TWIN)), INDEX)

        return types.int64(values, types.int64, values.dtype), generate

    return compare


# Of (values, start, bound): the flags of the values from `start` on that are at most the bound; and that are less.
flags_up_to, flags_below = _comparison("<="), _comparison("<")


@intrinsic  # type: ignore[untyped-decorator]
def count_flags(typing: Any, flags: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def compress(typing: Any, values: Any, start: Any, flags: Any, targets: Any, place: Any) -> Any:
    """Copies the flagged values of the twin at `start` to targets[place:], and spoils up to WORDS values after them.

    It works in place too, if `place` is not past `start`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, (_, start, flags, _, place) = Emitter(context, builder, signature, arguments), arguments
        ends = emit.at(emit.array(0).data, start), emit.at(emit.array(3).data, place)
        if has_avx2(context):
            _compress_vectors(emit, *ends, flags, width=values.dtype.bitwidth // 32)
        else:
            _compress_values(emit, *ends, flags)

    return types.void(values, types.int64, types.int64, targets, types.int64), generate


def has_avx2(context: Any) -> bool:
    """Of the CPU that Numba compiles for. LLVM has no portable shuffle by lanes that are not constants."""
    with contextlib.suppress(AttributeError, TypeError):  # the name is private to Numba, and only speed depends on it
        return "+avx2" in context.codegen().magic_tuple()[-1]
    return False


def _compress_values(emit: Emitter, source: Any, target: Any, flags: Any) -> None:
    builder = emit.builder
    for place in range(TWIN):
        builder.store(builder.load(emit.at(source, place)), target)
        target = emit.at(target, builder.and_(builder.lshr(flags, INDEX(place)), INDEX(1)))


def _compress_vectors(emit: Emitter, source: Any, target: Any, flags: Any, width: int) -> None:
    builder, words, lanes = emit.builder, ir.VectorType(WORD, WORDS), WORDS // width
    permute = cgutils.get_or_insert_function(builder.module, ir.FunctionType(words, [words] * 2), "llvm.x86.avx2.permd")
    table = emit.context.insert_const_bytes(builder.module, _permutations(width).tobytes())
    for first in range(0, TWIN, lanes):
        own = builder.and_(builder.lshr(flags, INDEX(first)), INDEX((1 << lanes) - 1))
        order = emit.load(emit.at(table, builder.mul(own, INDEX(4 * WORDS))), WORD, WORDS)
        emit.store(builder.call(permute, [emit.load(emit.at(source, first), WORD, WORDS), order]), target)
        target = emit.at(target, builder.ctpop(own))


def _permutations(width: int) -> HostArray:
    """For each setting of the flags of a vector whose values take `width` words: its words, the flagged ones first."""
    is_flagged = np.arange(1 << WORDS // width)[:, None] >> np.arange(WORDS) // width & 1
    return np.argsort(1 - is_flagged, kind="stable").astype(UINT32)
