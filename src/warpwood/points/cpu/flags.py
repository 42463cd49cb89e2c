"""Makes *flags*, an int64 with a bit for each of a twin's places, and moves values by them. It is all in vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import UINT8, HostArray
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
def write_places(typing: Any, places: Any, start: Any, flags: Any, left: Any, right: Any) -> Any:
    """Fills a twin of uint32 places from `start` on. Flagged ones count up from `left`, and the rest from `right`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, twin = Emitter(context, builder, signature, arguments), ir.VectorType(WORD, TWIN)
        flags, left, right = (emit.repeat(value, TWIN) for value in arguments[2:])
        count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(twin, [twin]), f"llvm.ctpop.v{TWIN}i32")
        before = builder.call(count, [builder.and_(flags, twin([(1 << lane) - 1 for lane in range(TWIN)]))])
        own = builder.and_(flags, twin([1 << lane for lane in range(TWIN)]))
        on_right = builder.add(right, builder.sub(twin(list(range(TWIN))), before))
        chosen = builder.select(builder.icmp_unsigned("==", own, twin(None)), on_right, builder.add(left, before))
        emit.store(chosen, emit.at(emit.array(0).data, arguments[1]))

    return types.void(places, types.int64, types.uint32, types.uint32, types.uint32), generate


@intrinsic  # type: ignore[untyped-decorator]
def compress(typing: Any, values: Any, start: Any, flags: Any, target: Any) -> Any:
    """Moves the flagged values of the twin at `start` down to `target`, in order. It spoils the rest of that twin."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, width = Emitter(context, builder, signature, arguments), values.dtype.bitwidth // 32
        data, (start, flags, target), lanes = emit.array(0).data, arguments[1:], WORDS // width
        table = context.insert_const_bytes(builder.module, _permutations(width).tobytes())
        for first in range(0, TWIN, lanes):
            own = builder.and_(builder.lshr(flags, INDEX(first)), INDEX((1 << lanes) - 1))
            row = emit.at(table, builder.mul(own, INDEX(WORDS)))
            order = builder.zext(emit.load(row, ir.IntType(8), WORDS), ir.VectorType(WORD, WORDS))
            moved = words = emit.load(emit.at(data, builder.add(start, INDEX(first))), WORD, WORDS)
            for lane in map(WORD, range(WORDS)):
                word = builder.extract_element(words, builder.extract_element(order, lane))
                moved = builder.insert_element(moved, word, lane)
            emit.store(moved, emit.at(data, target))
            target = builder.add(target, builder.ctpop(own))

    return types.void(values, types.int64, types.int64, types.int64), generate


def _permutations(width: int) -> HostArray:
    """For each setting of the flags of a vector whose values take `width` words: its words, the flagged ones first."""
    is_flagged = np.arange(1 << WORDS // width)[:, None] >> np.arange(WORDS) // width & 1
    return np.argsort(1 - is_flagged, kind="stable").astype(UINT8)
