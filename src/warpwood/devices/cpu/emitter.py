"""Writes LLVM IR for what Numba cannot express, such as vectors. `intrinsic` makes that IR callable from a kernel."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Value: TypeAlias = Any  # an LLVM value; or for an array, Numba's struct with its `data` and `nitems`

FLAG, WORD, INDEX = ir.IntType(1), ir.IntType(32), ir.IntType(64)
BYTE_POINTER = ir.IntType(8).as_pointer()


def intrinsic(returns: Any = types.void, **casts: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns `function(emit, *values)` into a function that kernels can call without the first argument.

    `returns` is the Numba type of the result, and each of `casts` the type to which that argument is converted. Either
    may be a function of the arguments' types, which it gets as attributes: ``lambda given: given.array.dtype``.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        names = list(inspect.signature(function).parameters)[1:]

        @functools.wraps(function)
        def choose_signature(_: Any, *argument_types: Any) -> Any:
            given = SimpleNamespace(**dict(zip(names, argument_types, strict=True)))
            wanted = [returns, *(casts.get(name, getattr(given, name)) for name in names)]
            result, *parameters = (kind if isinstance(kind, types.Type) else kind(given) for kind in wanted)
            return result(*parameters), generate

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            emit = Emitter(context, builder, SimpleNamespace(**dict(zip(names, signature.args, strict=True))))
            result = function(emit, *map(emit.unpacked, signature.args, arguments))
            return context.make_tuple(builder, signature.return_type, result) if isinstance(result, list) else result

        return extending.intrinsic(choose_signature)

    return decorate


class Emitter:
    """llvmlite's `IRBuilder`, to which it forwards unknown methods, with helpers for vectors and loops.

    `types` has the Numba type of each of the intrinsic's arguments.
    """

    def __init__(self, context: Any, builder: Any, argument_types: SimpleNamespace) -> None:
        self.context, self.builder, self.types = context, builder, argument_types

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def unpacked(self, kind: Any, value: Value) -> Value:
        is_array = isinstance(kind, types.Array)
        return self.context.make_array(kind)(self.context, self.builder, value) if is_array else value

    def variable(self, first_value: Value) -> Value:
        return cgutils.alloca_once_value(self.builder, first_value)

    def for_range(self, count: Value) -> Any:
        """Returns a `with` block that runs `count` times. The loop counter is the `index` of its `as` target."""
        return cgutils.for_range(self.builder, count)

    @contextlib.contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, end = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        self.cbranch(condition(), body, end)
        self.position_at_end(body)
        yield
        self.branch(test)
        self.position_at_end(end)

    def call_llvm(self, name: str, result_type: Any, *arguments: Value, **options: Any) -> Value:
        kind = ir.FunctionType(result_type, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}"), arguments, **options)

    def at(self, address: Value, offset: Value | int) -> Value:
        return self.gep(address, [INDEX(offset) if isinstance(offset, int) else offset])

    def item(self, array: Value, index: Value) -> Value:
        return self.load(self.at(array.data, index))

    def prefetch(self, address: Value) -> None:
        """Prefetches for reading, into every level of the cache."""
        self.call_llvm("prefetch.p0", ir.VoidType(), self.bitcast(address, BYTE_POINTER), WORD(0), WORD(3), WORD(1))

    def load_vector(self, address: Value, count: int, element: Any = None) -> Value:
        """Loads `count` items from `address` on, by default of the type that it points to."""
        vector = ir.VectorType(element or address.type.pointee, count)
        return self.load(self.bitcast(address, vector.as_pointer()), align=1, typ=vector)

    def store_vector(self, vector: Value, address: Value, align: int = 1) -> Value:
        return self.store(vector, self.bitcast(address, vector.type.as_pointer()), align=align)

    def shuffle(self, first: Value, second: Value, lanes: Iterable[int]) -> Value:
        chosen = list(lanes)
        return self.shuffle_vector(first, second, ir.VectorType(WORD, len(chosen))(chosen))

    def repeat(self, value: Value, count: int) -> Value:
        one = self.insert_element(ir.VectorType(value.type, 1)(None), value, WORD(0))
        return self.shuffle(one, one, [0] * count)

    def broadcast(self, integer: Value, model: Value) -> Value:
        """Truncates the integer to the width of `model`, and repeats it if that is a vector."""
        is_vector = isinstance(model.type, ir.VectorType)
        integer = self.trunc(integer, model.type.element if is_vector else model.type)
        return self.repeat(integer, model.type.count) if is_vector else integer

    def as_flags(self, truths: Value) -> Value:
        """Packs a vector of bools into an integer of 64 bits, with a bit for each lane."""
        return self.zext(self.bitcast(truths, ir.IntType(truths.type.count)), INDEX)

    def lesser(self, first: Value, second: Value) -> Value:
        """Returns the lesser of two floats, or `second` if either is NaN."""
        return self.select(self.fcmp_ordered("<", first, second), first, second)

    def greater(self, first: Value, second: Value) -> Value:
        return self.select(self.fcmp_ordered(">", first, second), first, second)

    def minimum(self, first: Value, second: Value) -> Value:
        """Returns the minimum of float64 or uint32. For `lesser`, LLVM would emit masked stores, slow on AMD."""
        is_vector = isinstance(first.type, ir.VectorType)
        lanes = f"v{first.type.count}" if is_vector else ""
        if isinstance(first.type.element if is_vector else first.type, ir.DoubleType):
            return self.call_llvm(f"minnum.{lanes}f64", first.type, first, second, fastmath=("nnan", "nsz"))
        return self.call_llvm(f"umin.{lanes}i32", first.type, first, second)

    def fold(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        while half := vector.type.count // 2:
            vector = combine(*(self.shuffle(vector, vector, range(start, start + half)) for start in (0, half)))
        return self.extract_element(vector, WORD(0))

    def extreme(self, vector: Value, which: str) -> Value:
        """Reduces a vector of integers with "umin" or "umax"."""
        element = vector.type.element
        return self.call_llvm(f"vector.reduce.{which}.v{vector.type.count}i{element.width}", element, vector)

    def encode(self, bits: Value, order: Value) -> Value:
        """Returns the code of arrays/order.py, for a scalar or a vector. `order` is (offset, infinity, flip)."""
        offset, infinity, flip = (self.broadcast(self.extract_value(order, part), bits) for part in range(3))
        zero, code = bits.type(None), cgutils.alloca_once(self.builder, bits.type)
        with self.if_else(self.icmp_unsigned("!=", self.extract_value(order, 1), INDEX(0))) as (floats, integers):
            with floats:
                magnitude = self.and_(bits, self.not_(offset))
                signed = self.select(self.icmp_signed("<", bits, zero), self.sub(zero, magnitude), magnitude)
                is_nan = self.sext(self.icmp_signed(">", magnitude, infinity), bits.type)
                self.store(self.or_(self.add(signed, offset), is_nan), code)
            with integers:
                self.store(self.add(bits, offset), code)
        return self.xor(self.load(code), flip)
