"""A router's lengths as LLVM vectors. A *line* is a cache line of them, with a *lane* for each of a few searches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import CACHE_LINE, DType
from warpwood.devices.cpu.intrinsics import WORD

INDEX = ir.IntType(64)


def lanes_of(dtype: DType) -> int:
    return CACHE_LINE // dtype.itemsize


class Emitter:
    """Writes vector code for a call whose first argument holds lengths."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, dtype = builder, signature.args[0].dtype
        self.line = ir.VectorType(context.get_value_type(dtype), 8 * CACHE_LINE // dtype.bitwidth)
        self.arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
            if isinstance(kind, types.Array)
        ]

    @contextmanager
    def loop_while(self, condition: Callable[[], Any]) -> Iterator[None]:
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition(), body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(end)

    def item(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array.data, [index]))

    def line_at(self, array: Any, index: Any) -> Any:
        """The address of a line, in an array that starts on one."""
        lines = self.builder.bitcast(array.data, self.line.as_pointer())
        return self.builder.gep(lines, [self.builder.zext(index, INDEX)], source_etype=self.line)

    def load_line(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.line_at(array, index), typ=self.line)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(WORD, len(lanes))(lanes))

    def repeat(self, value: Any, count: int | None = None) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, WORD(0))
        return self.shuffle(one, one, [0] * (count or self.line.count))


@intrinsic  # type: ignore[untyped-decorator]
def shorter(typing: Any, old: Any, first: Any, second: Any) -> Any:
    """The lesser of `old` and `first + second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_shorter(builder, *arguments)

    return old(old, old, old), generate


def emit_shorter(builder: Any, old: Any, first: Any, second: Any) -> Any:
    """Of lengths or vectors of them. From a comparison LLVM would make masked stores, which are slow on AMD."""
    is_vector = isinstance(old.type, ir.VectorType)
    is_float = isinstance(old.type.element if is_vector else old.type, ir.DoubleType)
    lanes = f"v{old.type.count}" if is_vector else ""
    name = f"llvm.minnum.{lanes}f64" if is_float else f"llvm.umin.{lanes}i32"
    least = cgutils.get_or_insert_function(builder.module, ir.FunctionType(old.type, [old.type] * 2), name)
    if is_float:
        return builder.call(least, [old, builder.fadd(first, second)], fastmath=("nnan", "nsz"))
    return builder.call(least, [old, builder.add(first, second)])
