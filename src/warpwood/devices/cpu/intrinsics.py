"""Single instructions that Numba has no names for: prefetch, counts of bits, bit casts and atomics."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.types import float64, intp, uint64

from warpwood.arrays.memory import CACHE_LINE
from warpwood.devices.cpu.emitter import BYTE_POINTER, FLAG, INDEX, Emitter, Value, intrinsic

Record: TypeAlias = Any  # one item of a structured dtype, whose fields are attributes in a kernel


def _item_type(given: Any) -> Any:
    return given.array.dtype


@intrinsic(_item_type, index=intp)
def code_at(emit: Emitter, array: Value, index: Value, order: Value) -> Value:
    """Returns the code of the key whose bits are array[index]."""
    return emit.encode(emit.item(array, index), order)


@intrinsic(uint64, index=intp)
def word_at(emit: Emitter, array: Value, index: Value) -> Value:
    """Returns the eight bytes from array[index] on, as a little-endian integer."""
    loaded = emit.load(emit.bitcast(emit.at(array.data, index), INDEX.as_pointer()), align=1, typ=INDEX)
    return loaded if sys.byteorder == "little" else emit.bswap(loaded)


@intrinsic(index=intp)
def prefetch(emit: Emitter, array: Value, index: Value) -> None:
    """Starts loading array[index] into the cache. The index may be out of bounds."""
    emit.prefetch(emit.at(array.data, index))


@intrinsic(lambda given: given.first, condition=types.boolean, second=lambda given: given.first)
def pick(emit: Emitter, condition: Value, first: Value, second: Value) -> Value:
    """Returns `first if condition else second`, of two numbers or records, with no branch to mispredict."""
    chosen = emit.select(condition, first, second)
    chosen.set_metadata("unpredictable", emit.module.add_metadata([]))
    return chosen


@intrinsic(uint64, value=uint64)
def leading_zeros(emit: Emitter, value: Value) -> Value:
    return emit.ctlz(value, FLAG(0))


@intrinsic(uint64, value=uint64)
def trailing_zeros(emit: Emitter, value: Value) -> Value:
    return emit.cttz(value, FLAG(0))


@intrinsic(types.int64, value=types.int64)
def count_ones(emit: Emitter, value: Value) -> Value:
    return emit.ctpop(value)


@intrinsic(uint64, first=uint64, second=uint64)
def multiply_high(emit: Emitter, first: Value, second: Value) -> Value:
    """Returns the upper 64 bits of the product."""
    wide = ir.IntType(128)
    return emit.trunc(emit.lshr(emit.mul(emit.zext(first, wide), emit.zext(second, wide)), wide(64)), INDEX)


@intrinsic(float64, first=float64, second=float64, third=float64)
def multiply_add(emit: Emitter, first: Value, second: Value, third: Value) -> Value:
    """Returns first * second + third, rounded once."""
    return emit.fma(first, second, third)


@intrinsic(float64, bits=uint64)
def as_double(emit: Emitter, bits: Value) -> Value:
    return emit.bitcast(bits, ir.DoubleType())


@intrinsic(uint64, value=float64)
def as_bits(emit: Emitter, value: Value) -> Value:
    return emit.bitcast(value, INDEX)


@intrinsic(types.voidptr, address=uint64)
def as_pointer(emit: Emitter, address: Value) -> Value:
    """Turns an address into a pointer for `numba.carray`, for a kernel that takes a variable number of arrays."""
    return emit.inttoptr(address, BYTE_POINTER)


@intrinsic(_item_type, index=intp, expected=_item_type, new=_item_type)
def compare_and_swap(emit: Emitter, array: Value, index: Value, expected: Value, new: Value) -> Value:
    """Atomically stores `new` if array[index] is `expected`. Like the next three, it returns what was there."""
    return emit.extract_value(emit.cmpxchg(emit.at(array.data, index), expected, new, "monotonic"), 0)


@intrinsic(_item_type, index=intp, value=_item_type)
def fetch_add(emit: Emitter, array: Value, index: Value, value: Value) -> Value:
    return emit.atomic_rmw("add", emit.at(array.data, index), value, "monotonic")


@intrinsic(_item_type, index=intp, value=_item_type)
def fetch_min(emit: Emitter, array: Value, index: Value, value: Value) -> Value:
    return emit.atomic_rmw("umin", emit.at(array.data, index), value, "monotonic")


@intrinsic(_item_type, index=intp, value=_item_type)
def fetch_max(emit: Emitter, array: Value, index: Value, value: Value) -> Value:
    return emit.atomic_rmw("umax", emit.at(array.data, index), value, "monotonic")


@intrinsic(lambda given: given.argument)
def borrowed(emit: Emitter, argument: Value) -> Value:
    """Returns a kernel's argument, an array or a tuple of them, without reference counting. The caller keeps it alive.

    Numba counts atomically whenever an array is passed to an inlined function with branches, which can dominate it.
    """

    def uncounted(kind: Any, value: Value) -> Value:
        if isinstance(kind, types.Array):
            value.meminfo = value.meminfo.type(None)
            return value._getvalue()
        for index, part in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            member = emit.unpacked(part, emit.extract_value(value, index))
            value = emit.insert_value(value, uncounted(part, member), index)
        return value

    return uncounted(emit.types.argument, argument)


@intrinsic(lambda given: given.dtype.dtype)
def local_record(emit: Emitter, dtype: Value) -> Value:
    """Returns a struct on the stack, as in C: a zeroed record of 64-bit fields, which lasts until the kernel returns.

    While only `@inline` functions use it, its fields live in registers. Those of a record in an array would not.
    """
    return _on_stack(emit, is_zeroed=True)


@intrinsic(lambda given: given.dtype.dtype)
def local_scratch(emit: Emitter, dtype: Value) -> Value:
    """As `local_record`, but not zeroed, so that a small call does not pay for room that only a large one uses."""
    return _on_stack(emit, is_zeroed=False)


def _on_stack(emit: Emitter, is_zeroed: bool) -> Value:
    record = emit.types.dtype.dtype
    with emit.goto_entry_block():
        memory = emit.alloca(ir.ArrayType(INDEX, record.size // 8))
    memory.align = CACHE_LINE  # for vectors, if it holds arrays
    if is_zeroed:
        emit.store(memory.type.pointee(None), memory)
    return emit.bitcast(memory, emit.context.get_value_type(record))
