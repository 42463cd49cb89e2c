"""Top-k of short rows, several at a time.

The codes of a few rows are copied into the columns of a tile. One vectorised pass down the tile then finds the first
greatest code of every row, which is struck out before the next of k passes. A zero stands for a code that is struck
out, and for the end of a shorter row.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import emit_encode, load_vector, spread
from warpwood.devices.cpu.jit import ONE, inline, unsigned
from warpwood.devices.cpu.order import Order
from warpwood.devices.cpu.phases import borrowing_kernel, local_record

# A table of jobs has these rows: where each row's items and its answer start, and the size of each.
FIRST, ANSWER, LENGTH, K = range(4)

LONGEST = 256  # items in a row, whose places must fit in the narrowest code
MOST_PASSES = 16  # the greatest k at which this beats selecting and sorting
COLUMNS = unsigned(16)
TILE_SIZE = (LONGEST + 1) * int(COLUMNS)  # the last line takes the answers of a pass
PLACES = unsigned(LONGEST) * COLUMNS
# The jobs of a tile's columns, how many there are, and the greatest length and k among them.
BATCH = np.dtype(
    [(field, "u8", int(COLUMNS)) for field in ("firsts", "answers", "lengths", "ks")]
    + [(field, "u8") for field in ("count", "height", "passes")]
)


@inline
def is_short(length: int, k: int) -> bool:
    return length <= LONGEST and k <= MOST_PASSES


@borrowing_kernel
def short_rows(
    start: int,
    stop: int,
    bits: HostArray,
    jobs: HostArray,
    order: Order,
    tile: HostArray,
    values: HostArray,
    indices: HostArray,
) -> int:
    """Answers the rows that are short. Says how many others there are."""
    batch, others = local_record(BATCH), 0
    for row in range(start, stop + 1):
        length, k = (jobs[LENGTH, row], jobs[K, row]) if row < stop else (0, 0)
        if row == stop or batch.count == COLUMNS:
            _fill_tile(batch, bits, order, tile)
            _answer_tile(batch, bits, tile, values, indices)
            batch.count = batch.height = batch.passes = 0
        if not is_short(length, k):
            others += 1
        elif k:
            column = unsigned(batch.count)
            batch.firsts[column], batch.answers[column] = jobs[FIRST, row], jobs[ANSWER, row]
            batch.lengths[column], batch.ks[column] = length, k
            batch.height, batch.passes = max(batch.height, unsigned(length)), max(batch.passes, unsigned(k))
            batch.count += ONE
    return others


@inline
def _fill_tile(batch: Any, bits: HostArray, order: Order, tile: HostArray) -> None:
    for column in range(batch.count):
        first = batch.firsts[column]
        for place in range(batch.lengths[column]):
            tile[place * COLUMNS + column] = bits[first + place]
    _encode_columns(tile, batch.lengths[:], batch.height, order)


@inline
def _answer_tile(batch: Any, bits: HostArray, tile: HostArray, values: HostArray, indices: HostArray) -> None:
    for rank in range(batch.passes):
        _first_greatest(tile, LONGEST, batch.height)
        for column in range(batch.count):
            if rank < batch.ks[column]:
                answer, place = batch.answers[column], unsigned(tile[PLACES + column])
                if not tile[place * COLUMNS + column]:
                    place = _first_left(indices[answer : answer + rank])
                tile[place * COLUMNS + column] = 0
                indices[answer + rank], values[answer + rank] = place, bits[batch.firsts[column] + place]


@inline
def _first_left(taken: HostArray) -> Any:
    """The first place that is not taken, which is the best once only zeros are left."""
    place, index = 0, 0
    while index < taken.size:
        place, index = (place + 1, 0) if taken[index] == place else (place, index + 1)
    return unsigned(place)


def _line_at(context: Any, builder: Any, tile_type: Any, tile: Any, line: Any) -> tuple[Any, Any]:
    """The address of a line of the tile, and its items."""
    width, top = tile_type.dtype.bitwidth, context.make_array(tile_type)(context, builder, tile).data
    address = builder.gep(top, [builder.mul(line, line.type(int(COLUMNS)))])
    items = load_vector(builder, address, width, int(COLUMNS) * width // 8)
    return builder.bitcast(address, items.type.as_pointer()), items


@intrinsic  # type: ignore[untyped-decorator]
def _encode_columns(typing: Any, tile: Any, lengths: Any, height: Any, order: Any) -> Any:
    """Turns `height` lines of bits into codes, or into zeros past each column's length, which is not 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, wide = _line_at(context, builder, lengths, arguments[1], ir.IntType(64)(0))
        vector = ir.VectorType(ir.IntType(tile.dtype.bitwidth), int(COLUMNS))
        lasts = builder.trunc(builder.sub(wide, ir.Constant(wide.type, [1] * vector.count)), vector)
        with cgutils.for_range(builder, arguments[2]) as loop:
            address, bits = _line_at(context, builder, tile, arguments[0], loop.index)
            is_past = builder.icmp_unsigned(">", spread(builder, loop.index, bits), lasts)
            codes = builder.select(is_past, ir.Constant(vector, None), emit_encode(builder, bits, arguments[3]))
            builder.store(codes, address, align=1)

    return types.void(tile, lengths, types.uint64, order), generate


@intrinsic  # type: ignore[untyped-decorator]
def _first_greatest(typing: Any, tile: Any, target: Any, height: Any) -> Any:
    """Writes into the line `target`, for each column, the first of `height` lines that has its greatest code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, line = _line_at(context, builder, tile, arguments[0], arguments[1])
        greatest, places = (cgutils.alloca_once_value(builder, ir.Constant(line.type, None)) for _ in range(2))
        with cgutils.for_range(builder, arguments[2]) as loop:
            _, codes = _line_at(context, builder, tile, arguments[0], loop.index)
            is_greater = builder.icmp_unsigned(">", codes, builder.load(greatest))
            builder.store(builder.select(is_greater, codes, builder.load(greatest)), greatest)
            builder.store(builder.select(is_greater, spread(builder, loop.index, codes), builder.load(places)), places)
        builder.store(builder.load(places), address, align=1)

    return types.void(tile, types.uint64, types.uint64), generate
