"""The inner loops of the k-d tree as LLVM vectors. Nothing here is fused or reordered, so sums have the GPU's bits.

A *probe* is a query in these functions: its coordinates, and the periods or an empty array, in the sums' dtype.

The sum to a box takes the same steps as the sum to a point, and each step rounds monotonically. So it bounds the sums
of the points in the box as they are computed, and not just as they would be in exact arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.types import float64, int64

from warpwood.devices.cpu.emitter import INDEX, WORD, Emitter, Value, intrinsic
from warpwood.points.layout import LEAF, TWIN

BLOCK = 4  # entries of a sorted list that move at once
UNROLLED_DIMS = 3  # the usual case, which gets straight code beside the loop over any number of axes


class Probe:
    """Emits the code for the sums of squared differences from one query."""

    def __init__(self, emit: Emitter, query: Value, periods: Value) -> None:
        self._emit, self._query, self._periods = emit, query, periods

    def sums(self, stored: Value, item: Value, run: int, runs: int, difference: Callable[..., Value]) -> Value:
        """Emits the sums to `runs` items of `stored`, from `item` on. An item has `run` values for each axis.

        `difference` gets those values, the query's coordinate, and the period or None.
        """
        emit, dims, lanes = self._emit, self._query.nitems, run * runs
        vector = ir.VectorType(self._query.data.type.pointee, lanes)
        total = emit.variable(vector(None))

        def square(axis: Value, dims: Value, periodic: bool) -> Value:
            start = emit.add(emit.mul(item, dims), axis)
            starts = [start, emit.add(start, dims)][:runs]
            parts = [emit.load_vector(emit.at(stored.data, emit.mul(one, INDEX(run))), run) for one in starts]
            values = emit.fpext(emit.shuffle(parts[0], parts[-1], range(lanes)), vector)
            period = emit.repeat(emit.item(self._periods, axis), lanes) if periodic else None
            side = difference(self, values, emit.repeat(emit.item(self._query, axis), lanes), period)
            return emit.fmul(side, side)

        def add_all(periodic: bool) -> None:
            with emit.for_range(dims) as loop:
                emit.store(emit.fadd(emit.load(total), square(loop.index, dims, periodic)), total)

        with emit.if_else(emit.icmp_signed("!=", self._periods.nitems, INDEX(0))) as (wrapped, flat):
            with wrapped:
                add_all(periodic=True)
            with flat, emit.if_else(emit.icmp_signed("==", dims, INDEX(UNROLLED_DIMS))) as (usual, other):
                with usual:
                    squares = [square(INDEX(axis), INDEX(UNROLLED_DIMS), False) for axis in range(UNROLLED_DIMS)]
                    emit.store(reduce(emit.fadd, squares), total)
                with other:
                    add_all(periodic=False)
        return emit.load(total)

    def to_points(self, values: Value, coordinate: Value, period: Value | None) -> Value:
        side = self._emit.fsub(values, coordinate)
        if period is None:
            return side
        return self._shorter_way(self._magnitude(side), self._magnitude(values), coordinate, period)

    def to_nearest_side(self, ends: Value, coordinate: Value, period: Value | None) -> Value:
        near, _ = self._sides(ends, coordinate)
        if period is None:
            return near
        _, outermost = self._sides(ends, ends.type(None))
        return self._shorter_way(near, outermost, coordinate, period)

    def to_farthest_side(self, ends: Value, coordinate: Value, period: Value | None) -> Value:
        _, far = self._sides(ends, coordinate)
        if period is None:
            return far
        innermost, _ = self._sides(ends, ends.type(None))
        return self._shorter_way(far, innermost, coordinate, period)

    def _shorter_way(self, direct: Value, magnitude: Value, coordinate: Value, period: Value) -> Value:
        """Emits the lesser of `direct` and the way round: from the query to one wall, and from the other wall on."""
        emit = self._emit
        wall = emit.fmul(period, period.type([0.5] * period.type.count))
        return emit.lesser(emit.fadd(emit.fsub(wall, self._magnitude(coordinate)), emit.fsub(wall, magnitude)), direct)

    def _magnitude(self, vector: Value) -> Value:
        return self._emit.greater(vector, self._emit.fneg(vector))

    def _sides(self, ends: Value, coordinate: Value) -> tuple[Value, Value]:
        """Emits the least and the greatest difference to each pair of ends, in both lanes of the pair."""
        emit, lanes = self._emit, range(ends.type.count)
        past = emit.fmul(emit.fsub(ends, coordinate), ends.type([(-1.0) ** lane for lane in lanes]))
        swapped = emit.shuffle(past, past, [lane ^ 1 for lane in lanes])
        return emit.greater(emit.greater(past, swapped), ends.type(None)), emit.fneg(emit.lesser(past, swapped))


@intrinsic(leaf=int64)
def twin_sums(emit: Emitter, points: Value, leaf: Value, query: Value, periods: Value, sums: Value) -> None:
    """Writes the sums to the points of this leaf and the next."""
    emit.store_vector(Probe(emit, query, periods).sums(points, leaf, LEAF, 2, Probe.to_points), sums.data)


@intrinsic(lambda given: given.query.dtype, node=int64)
def least_sum(emit: Emitter, boxes: Value, node: Value, query: Value, periods: Value) -> Value:
    """Returns the least sum to a node's box."""
    return emit.extract_element(Probe(emit, query, periods).sums(boxes, node, 2, 1, Probe.to_nearest_side), WORD(0))


@intrinsic(lambda given: types.UniTuple(given.query.dtype, 2), node=int64)
def least_sums(emit: Emitter, boxes: Value, node: Value, query: Value, periods: Value) -> list[Value]:
    """Returns the least sums to a node's box and to the next node's."""
    sums = Probe(emit, query, periods).sums(boxes, node, 2, 2, Probe.to_nearest_side)
    return [emit.extract_element(sums, WORD(lane)) for lane in (0, 2)]


@intrinsic(lambda given: given.query.dtype, node=int64)
def greatest_sum(emit: Emitter, boxes: Value, node: Value, query: Value, periods: Value) -> Value:
    return emit.extract_element(Probe(emit, query, periods).sums(boxes, node, 2, 1, Probe.to_farthest_side), WORD(0))


@intrinsic(lambda given: types.UniTuple(given.values.dtype, 2), start=int64, count=int64)
def extremes(emit: Emitter, values: Value, start: Value, count: Value) -> list[Value]:
    """Returns the least and the greatest of `count` values from `start` on. There must be at least LEAF."""
    first, stop = emit.at(values.data, start), emit.sub(count, INDEX(LEAF))
    last = emit.load_vector(emit.at(first, stop), LEAF)
    ends = [(emit.variable(last), combine) for combine in (emit.lesser, emit.greater)]
    with cgutils.for_range_slice(emit.builder, INDEX(0), stop, INDEX(LEAF)) as (offset, _):
        more = emit.load_vector(emit.at(first, offset), LEAF)
        for end, combine in ends:
            emit.store(combine(emit.load(end), more), end)
    return [emit.fold(emit.load(end), combine) for end, combine in ends]


@intrinsic(lambda given: given.values.dtype, count=int64, wanted=int64)
def select_in_twin(emit: Emitter, values: Value, count: Value, wanted: Value) -> Value:
    """Returns the `wanted`-th least of the first `count` values, by comparing all pairs."""
    twin = emit.load_vector(values.data, TWIN)
    counts = ir.VectorType(ir.IntType(emit.types.values.dtype.bitwidth), TWIN)
    below = emit.variable(counts(None))
    with emit.for_range(count) as loop:
        is_less = emit.fcmp_ordered("<", emit.repeat(emit.item(values, loop.index), TWIN), twin)
        emit.store(emit.add(emit.load(below), emit.zext(is_less, counts)), below)
    is_present = emit.icmp_signed("<", counts(list(range(TWIN))), emit.broadcast(count, counts(None)))
    is_early = emit.icmp_signed("<", emit.load(below), emit.broadcast(wanted, counts(None)))
    return emit.fold(emit.select(emit.and_(is_present, is_early), twin, twin.type(-math.inf)), emit.greater)


@intrinsic(blocks=int64, key=float64, tag=float64)
def insert_sorted(emit: Emitter, keys: Value, tags: Value, blocks: Value, key: Value, tag: Value) -> None:
    """Inserts a float64 key and tag into `blocks` blocks of sorted ones. The last entry drops out.

    Each slot has a loser, the worse of its entry and the new one. A beaten entry is replaced by the previous loser.
    """
    new_key, new_tag = emit.repeat(key, BLOCK), emit.repeat(tag, BLOCK)
    key_carry, tag_carry = emit.variable(new_key), emit.variable(new_tag)

    def shifted(carry: Value, losers: Value) -> Value:
        before = emit.load(carry)
        emit.store(losers, carry)
        return emit.shuffle(before, losers, range(BLOCK - 1, 2 * BLOCK - 1))

    with emit.for_range(blocks) as loop:
        keys_at, tags_at = (emit.at(array.data, emit.mul(loop.index, INDEX(BLOCK))) for array in (keys, tags))
        old_keys, old_tags = emit.load_vector(keys_at, BLOCK), emit.load_vector(tags_at, BLOCK)
        below, up_to = (emit.fcmp_ordered(test, new_key, old_keys) for test in ("<", "<="))
        beaten = emit.or_(below, emit.and_(up_to, emit.fcmp_ordered("<", new_tag, old_tags)))
        keys_before = shifted(key_carry, emit.greater(old_keys, new_key))
        tags_before = shifted(tag_carry, emit.select(beaten, old_tags, new_tag))
        emit.store_vector(emit.minimum(keys_before, old_keys), keys_at)
        emit.store_vector(emit.select(beaten, tags_before, old_tags), tags_at)
