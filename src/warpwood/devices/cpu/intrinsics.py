"""What Numba has no words for, as portable LLVM IR: vectors, prefetch and atomics."""

from __future__ import annotations

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import CACHE_LINE

BYTE_POINTER, WORD = ir.IntType(8).as_pointer(), ir.IntType(32)
# One core reads memory faster from a few places at once, each prefetched. More than this crowd the first-level cache.
STREAMS, LINES_AHEAD = 4, 16
FLAGS = 64  # keys that `flags_within` tests, one for each bit of its answer


def address_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of array[index], from an intrinsic's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def load_vector(builder: Any, address: Any, bits: int, nbytes: int) -> Any:
    """`nbytes` from `address` on, as integers of `bits` bits."""
    vector = ir.VectorType(ir.IntType(bits), nbytes * 8 // bits)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=bits // 8, typ=vector)


def spread(builder: Any, value: Any, model: Any) -> Any:
    """A scalar cut to the width of `model`, and repeated if that is a vector."""
    is_vector = isinstance(model.type, ir.VectorType)
    element = model.type.element if is_vector else model.type
    value = builder.trunc(value, element) if value.type.width > element.width else value
    if not is_vector:
        return value
    first = builder.insert_element(ir.Constant(model.type, None), value, WORD(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(WORD, model.type.count), None))


def emit_encode(builder: Any, bits: Any, order: Any) -> Any:
    """The code of arrays/order.py, for a scalar or a vector. `order` is (offset, infinity, flip)."""
    offset, infinity, flip = (spread(builder, builder.extract_value(order, part), bits) for part in range(3))
    zero = ir.Constant(bits.type, None)
    result = cgutils.alloca_once(builder, bits.type)
    is_float = builder.icmp_unsigned("!=", builder.extract_value(order, 1), ir.IntType(64)(0))
    with builder.if_else(is_float) as (floats, integers):
        with floats:
            magnitude = builder.and_(bits, builder.not_(offset))
            signed = builder.select(builder.icmp_signed("<", bits, zero), builder.sub(zero, magnitude), magnitude)
            is_nan = builder.sext(builder.icmp_signed(">", magnitude, infinity), bits.type)
            builder.store(builder.or_(builder.add(signed, offset), is_nan), result)
        with integers:
            builder.store(builder.add(bits, offset), result)
    return builder.xor(builder.load(result), flip)


@intrinsic  # type: ignore[untyped-decorator]
def code_at(typing: Any, bits: Any, index: Any, order: Any) -> Any:
    """The code of the key whose bits are bits[index]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_encode(builder, builder.load(address_of(context, builder, signature, arguments)), arguments[2])

    return bits.dtype(bits, index, order), generate


@intrinsic  # type: ignore[untyped-decorator]
def word_at(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes from array[index] on, the first lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        address = builder.bitcast(address_of(context, builder, signature, arguments), word.as_pointer())
        loaded = builder.load(address, align=1, typ=word)
        return loaded if sys.byteorder == "little" else builder.bswap(loaded)

    return types.uint64(array, index), generate


def emit_prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, WORD, WORD, WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # For reading, into every level, as data.
    builder.call(function, [builder.bitcast(address, BYTE_POINTER), WORD(0), WORD(3), WORD(1)])


@intrinsic  # type: ignore[untyped-decorator]
def greatest_codes(typing: Any, bits: Any, index: Any, stride: Any, lines: Any, order: Any) -> Any:
    """The greatest code in `lines` runs of 64 bytes, from each of STREAMS places `stride` apart from bits[index] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = bits.dtype.bitwidth
        line, number = ir.VectorType(ir.IntType(width), CACHE_LINE * 8 // width), arguments[2].type
        start = address_of(context, builder, signature, arguments)
        starts = [builder.gep(start, [builder.mul(arguments[2], number(stream))]) for stream in range(STREAMS)]
        bests = [cgutils.alloca_once_value(builder, ir.Constant(line, None)) for _ in starts]
        with cgutils.for_range(builder, arguments[3]) as loop:
            for start, best in zip(starts, bests, strict=True):
                address = builder.gep(start, [builder.mul(loop.index, number(line.count))])
                emit_prefetch(builder, builder.gep(address, [number(LINES_AHEAD * line.count)]))
                codes = emit_encode(builder, load_vector(builder, address, width, CACHE_LINE), arguments[4])
                so_far = builder.load(best)
                builder.store(builder.select(builder.icmp_unsigned(">", codes, so_far), codes, so_far), best)
        name = f"llvm.vector.reduce.umax.v{line.count}i{width}"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(line.element, [line]), name)
        greatest = [builder.call(reduce, [builder.load(best)]) for best in bests]
        return context.make_tuple(builder, signature.return_type, greatest)

    return types.UniTuple(bits.dtype, STREAMS)(bits, index, types.uint64, types.int64, order), generate


@intrinsic  # type: ignore[untyped-decorator]
def flags_within(typing: Any, bits: Any, index: Any, low: Any, span: Any, order: Any) -> Any:
    """A bit for each of FLAGS keys from bits[index] on, which is set if its code is from `low` to `low + span`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, address = bits.dtype.bitwidth, address_of(context, builder, signature, arguments)
        keys = ir.VectorType(ir.IntType(width), FLAGS)
        loaded = builder.load(builder.bitcast(address, keys.as_pointer()), align=width // 8, typ=keys)
        past_low = builder.sub(emit_encode(builder, loaded, arguments[4]), spread(builder, arguments[2], loaded))
        flags = builder.icmp_unsigned("<=", past_low, spread(builder, arguments[3], loaded))
        return builder.bitcast(flags, ir.IntType(64))

    return types.uint64(bits, index, types.uint64, types.uint64, order), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts loading array[index] into the cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit_prefetch(builder, address_of(context, builder, signature, arguments))

    return types.void(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def pick(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, of two numbers or records, with no branch to mispredict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return first(types.boolean, first, first), generate


@intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Atomically stores `new` if array[index] is `expected`. Gives what was there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, arguments[2], arguments[3], "monotonic"), 0)

    return array.dtype(array, index, array.dtype, array.dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def as_pointer(typing: Any, address: Any) -> Any:
    """For `numba.carray`, where a kernel takes more arrays than it can name."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], BYTE_POINTER)

    return types.voidptr(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing: Any, first: Any, second: Any, third: Any) -> Any:
    """first * second + third, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


def _bitcast(source: Any, target: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def cast(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return cast


as_double, as_bits = _bitcast(types.uint64, types.float64), _bitcast(types.float64, types.uint64)


def _atomic(operation: str) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def update(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = address_of(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, address, arguments[2], "monotonic")

        return array.dtype(array, index, array.dtype), generate

    return update


# Each updates array[index] atomically and gives what was there.
fetch_add = _atomic("add")
fetch_min = _atomic("umin")


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(typing: Any, given: Any) -> Any:
    """A kernel's own argument, an array or a tuple with some, without reference counts: its caller keeps it alive.

    Numba counts atomically each time that an array goes into a step with branches, which can cost more than the step.
    """

    def uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for place, part in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            value = builder.insert_value(
                value, uncounted(context, builder, part, builder.extract_value(value, place)), place
            )
        return value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return uncounted(context, builder, given, arguments[0])

    return given(given), generate
