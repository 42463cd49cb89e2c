"""A router's lengths as LLVM vectors. A *line* is a cache line of them, with a *lane* for each of a few searches."""

from __future__ import annotations

from llvmlite import ir

from warpwood.arrays.memory import CACHE_LINE, DType
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic


def lanes_of(dtype: DType) -> int:
    return CACHE_LINE // dtype.itemsize


class Lines:
    """An intrinsic's array of lengths, which starts on a cache line."""

    def __init__(self, emit: Emitter, array: Value) -> None:
        element = array.data.type.pointee
        self.lanes = CACHE_LINE // emit.context.get_abi_sizeof(element)
        self._emit, self._data, self._line = emit, array.data, ir.VectorType(element, self.lanes)

    def address(self, index: Value) -> Value:
        lines = self._emit.bitcast(self._data, self._line.as_pointer())
        return self._emit.gep(lines, [self._emit.zext(index, INDEX)], source_etype=self._line)

    def load(self, index: Value) -> Value:
        return self._emit.load(self.address(index), typ=self._line)


def emit_shorter(emit: Emitter, old: Value, first: Value, second: Value) -> Value:
    """Emits min(old, first + second), of lengths or vectors of them."""
    is_float = isinstance(getattr(old.type, "element", old.type), ir.DoubleType)
    return emit.minimum(old, emit.fadd(first, second) if is_float else emit.add(first, second))


shorter = intrinsic(lambda given: given.old, first=lambda given: given.old, second=lambda given: given.old)(
    emit_shorter
)
