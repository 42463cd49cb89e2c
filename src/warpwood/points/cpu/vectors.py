"""The inner loops of the k-d tree as LLVM vectors. Nothing here is fused or reordered, so sums have the GPU's bits.

A *probe* is a query as these take it: its coordinates, and the periods or an empty array, in the arithmetic's dtype.

The sum to a box takes the same steps as the sum to a point, and each step rounds monotonically. So it bounds the sums
of the points in the box as they are computed, and not just as they would be in exact arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.devices.cpu.intrinsics import WORD, address_of, spread
from warpwood.points.layout import LEAF, TWIN

BLOCK = 4  # entries of a sorted list that move at once
UNROLLED_DIMS = 3  # the usual case, which gets straight code beside the loop over any number of axes
INDEX = ir.IntType(64)


class Emitter:
    """Writes vector code."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, self.context, self._types, self._arguments = builder, context, signature.args, arguments

    def array(self, place: int) -> Any:
        return self.context.make_array(self._types[place])(self.context, self.builder, self._arguments[place])

    def at(self, address: Any, offset: Any) -> Any:
        return self.builder.gep(address, [INDEX(offset) if isinstance(offset, int) else offset])

    def load(self, address: Any, element: Any, count: int) -> Any:
        vector = ir.VectorType(element, count)
        return self.builder.load(self.builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, vector.type.as_pointer()), align=4)

    def shuffle(self, first: Any, second: Any, lanes: Iterable[int]) -> Any:
        chosen = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(WORD, len(chosen)), chosen))

    def repeat(self, value: Any, count: int) -> Any:
        one = self.builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, WORD(0))
        return self.shuffle(one, one, [0] * count)

    def lesser(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", first, second), first, second)

    def greater(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", first, second), first, second)

    def least(self, first: Any, second: Any) -> Any:
        """`lesser` of float64 vectors, from which LLVM makes no masked store. Those are slow on AMD."""
        kind, name = ir.FunctionType(first.type, [first.type] * 2), f"llvm.minnum.v{first.type.count}f64"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [first, second], fastmath=("nnan", "nsz"))

    def fold(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        while half := vector.type.count // 2:
            halves = (self.shuffle(vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(*halves)
        return self.builder.extract_element(vector, WORD(0))

    def sum_squares(self, run: int, runs: int, difference: Callable[[Any, Any, Any], Any]) -> Any:
        """For a call of (array, item, query, periods). An item has `run` values an axis, and `runs` items are read.

        `difference` gets those values, the query's coordinate, and the period or None.
        """
        builder, stored, query, periods = self.builder, self.array(0), self.array(2), self.array(3)
        kind, real = (self.context.get_value_type(self._types[place].dtype) for place in (0, 2))
        lanes = run * runs

        def square(axis: Any, dims: Any, periodic: bool) -> Any:
            start = builder.add(builder.mul(self._arguments[1], dims), axis)
            starts = [start, builder.add(start, dims)][:runs]
            parts = [self.load(self.at(stored.data, builder.mul(one, INDEX(run))), kind, run) for one in starts]
            values = self.shuffle(parts[0], parts[-1], range(lanes))
            values = values if kind == real else builder.fpext(values, ir.VectorType(real, lanes))
            coordinate = self.repeat(builder.load(self.at(query.data, axis), typ=real), lanes)
            period = self.repeat(builder.load(self.at(periods.data, axis), typ=real), lanes) if periodic else None
            side = difference(values, coordinate, period)
            return builder.fmul(side, side)

        total = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(real, lanes), None))

        def add_all(periodic: bool) -> None:
            with cgutils.for_range(builder, query.nitems) as loop:
                builder.store(builder.fadd(builder.load(total), square(loop.index, query.nitems, periodic)), total)

        with builder.if_else(builder.icmp_signed("!=", periods.nitems, INDEX(0))) as (wrapped, flat):
            with wrapped:
                add_all(periodic=True)
            with flat, builder.if_else(builder.icmp_signed("==", query.nitems, INDEX(UNROLLED_DIMS))) as (usual, other):
                with usual:
                    first, *later = (square(INDEX(axis), INDEX(UNROLLED_DIMS), False) for axis in range(UNROLLED_DIMS))
                    for term in later:
                        first = builder.fadd(first, term)
                    builder.store(first, total)
                with other:
                    add_all(periodic=False)
        return builder.load(total)

    def to_points(self, values: Any, coordinate: Any, period: Any) -> Any:
        side = self.builder.fsub(values, coordinate)
        if period is None:
            return side
        return self._shorter_way(self._magnitude(side), self._magnitude(values), coordinate, period)

    def to_nearest_side(self, ends: Any, coordinate: Any, period: Any) -> Any:
        near, _ = self._sides(ends, coordinate)
        if period is None:
            return near
        _, outermost = self._sides(ends, ir.Constant(ends.type, None))
        return self._shorter_way(near, outermost, coordinate, period)

    def to_farthest_side(self, ends: Any, coordinate: Any, period: Any) -> Any:
        _, far = self._sides(ends, coordinate)
        if period is None:
            return far
        innermost, _ = self._sides(ends, ir.Constant(ends.type, None))
        return self._shorter_way(far, innermost, coordinate, period)

    def _shorter_way(self, direct: Any, magnitude: Any, coordinate: Any, period: Any) -> Any:
        """The way round leads from the query to one wall of the box, and from the other wall to the point."""
        builder = self.builder
        wall = builder.fmul(period, ir.Constant(period.type, [0.5] * period.type.count))
        around = builder.fadd(builder.fsub(wall, self._magnitude(coordinate)), builder.fsub(wall, magnitude))
        return self.lesser(around, direct)

    def _magnitude(self, vector: Any) -> Any:
        return self.greater(vector, self.builder.fneg(vector))

    def _sides(self, ends: Any, coordinate: Any) -> tuple[Any, Any]:
        """The least and the greatest difference to each pair of ends, in both lanes of the pair."""
        builder, lanes = self.builder, range(ends.type.count)
        past = builder.fmul(builder.fsub(ends, coordinate), ir.Constant(ends.type, [(-1.0) ** lane for lane in lanes]))
        swapped = self.shuffle(past, past, [lane ^ 1 for lane in lanes])
        near = self.greater(self.greater(past, swapped), ir.Constant(ends.type, None))
        return near, builder.fneg(self.lesser(past, swapped))


@intrinsic  # type: ignore[untyped-decorator]
def twin_sums(typing: Any, points: Any, leaf: Any, query: Any, periods: Any, sums: Any) -> Any:
    """Writes the sums to the points of this leaf and the next."""

    def generate(*call: Any) -> None:
        emit = Emitter(*call)
        emit.store(emit.sum_squares(LEAF, 2, emit.to_points), emit.array(4).data)

    return types.void(points, types.int64, query, periods, sums), generate


def _box_sums(boxes_read: int, difference: str) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def measure(typing: Any, boxes: Any, node: Any, query: Any, periods: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            emit = Emitter(context, builder, signature, arguments)
            total = emit.sum_squares(2, boxes_read, getattr(emit, difference))
            sums = [builder.extract_element(total, WORD(2 * box)) for box in range(boxes_read)]
            return sums[0] if boxes_read == 1 else context.make_tuple(builder, signature.return_type, sums)

        answer = query.dtype if boxes_read == 1 else types.UniTuple(query.dtype, boxes_read)
        return answer(boxes, types.int64, query, periods), generate

    return measure


# The least sum to a node's box; those to its box and the next node's; and the greatest sum to its box.
least_sum = _box_sums(1, "to_nearest_side")
least_sums = _box_sums(2, "to_nearest_side")
greatest_sum = _box_sums(1, "to_farthest_side")


@intrinsic  # type: ignore[untyped-decorator]
def extremes(typing: Any, values: Any, start: Any, count: Any) -> Any:
    """The least and the greatest of `count` values from `start` on. There must be at least LEAF."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit, real = Emitter(context, builder, signature, arguments), context.get_value_type(values.dtype)
        first, stop = address_of(context, builder, signature, arguments), builder.sub(arguments[2], INDEX(LEAF))
        last = emit.load(emit.at(first, stop), real, LEAF)
        ends = [(cgutils.alloca_once_value(builder, last), combine) for combine in (emit.lesser, emit.greater)]
        with cgutils.for_range_slice(builder, INDEX(0), stop, INDEX(LEAF)) as (offset, _):
            more = emit.load(emit.at(first, offset), real, LEAF)
            for end, combine in ends:
                builder.store(combine(builder.load(end), more), end)
        folded = [emit.fold(builder.load(end), combine) for end, combine in ends]
        return context.make_tuple(builder, signature.return_type, folded)

    return types.UniTuple(values.dtype, 2)(values, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def select_in_twin(typing: Any, values: Any, count: Any, wanted: Any) -> Any:
    """Of the first `count` values, the greatest that has fewer than `wanted` below it. It compares all with all."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit, real = Emitter(context, builder, signature, arguments), context.get_value_type(values.dtype)
        twin, counts = emit.load(emit.array(0).data, real, TWIN), ir.VectorType(ir.IntType(values.dtype.bitwidth), TWIN)
        below = cgutils.alloca_once_value(builder, counts(None))
        with cgutils.for_range(builder, arguments[1]) as loop:
            other = emit.repeat(builder.load(emit.at(emit.array(0).data, loop.index)), TWIN)
            is_less = builder.zext(builder.fcmp_ordered("<", other, twin), counts)
            builder.store(builder.add(builder.load(below), is_less), below)
        count, wanted = (spread(builder, value, counts(None)) for value in arguments[1:])
        is_present = builder.icmp_signed("<", counts(list(range(TWIN))), count)
        is_wanted = builder.and_(is_present, builder.icmp_signed("<", builder.load(below), wanted))
        return emit.fold(builder.select(is_wanted, twin, twin.type(-math.inf)), emit.greater)

    return values.dtype(values, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def insert_sorted(typing: Any, keys: Any, tags: Any, blocks: Any, key: Any, tag: Any) -> Any:
    """Puts a float64 key and tag in their place among so many blocks of sorted ones. The last entry drops out.

    Each place has a loser, the later of its entry and the new one. An entry that loses gives way to the loser before.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit = Emitter(context, builder, signature, arguments)
        new_key, new_tag = (emit.repeat(value, BLOCK) for value in arguments[3:])
        key_carry, tag_carry = (cgutils.alloca_once_value(builder, new) for new in (new_key, new_tag))

        def shifted(carry: Any, losers: Any) -> Any:
            before = builder.load(carry)
            builder.store(losers, carry)
            return emit.shuffle(before, losers, range(BLOCK - 1, 2 * BLOCK - 1))

        with cgutils.for_range(builder, arguments[2]) as loop:
            keys_at, tags_at = (
                emit.at(emit.array(side).data, builder.mul(loop.index, INDEX(BLOCK))) for side in (0, 1)
            )
            old_keys, old_tags = (emit.load(address, ir.DoubleType(), BLOCK) for address in (keys_at, tags_at))
            below, up_to = (builder.fcmp_ordered(test, new_key, old_keys) for test in ("<", "<="))
            beaten = builder.or_(below, builder.and_(up_to, builder.fcmp_ordered("<", new_tag, old_tags)))
            keys_before = shifted(key_carry, emit.greater(old_keys, new_key))
            tags_before = shifted(tag_carry, builder.select(beaten, old_tags, new_tag))
            emit.store(emit.least(keys_before, old_keys), keys_at)
            emit.store(builder.select(beaten, tags_before, old_tags), tags_at)

    return types.void(keys, tags, types.int64, types.float64, types.float64), generate
