"""Top-k of short rows, several at a time.

The codes of a few rows are copied into the columns of a tile. One vectorised pass down the tile then finds the first
greatest code of every row, which is struck out before the next of k passes. A zero stands for a code that is struck
out, and for the end of a shorter row.
"""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic
from warpwood.devices.cpu.intrinsics import Record, local_record
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, unsigned
from warpwood.devices.cpu.order import Order

# A table of jobs has these rows: where each row's items and its answer start, and the size of each.
FIRST, ANSWER, LENGTH, K = range(4)

LONGEST = 256  # items in a row, whose indices must fit in the narrowest code
MOST_PASSES = 16  # the greatest k at which this beats selecting and sorting
COLUMNS = unsigned(16)
TILE_SIZE = (LONGEST + 1) * int(COLUMNS)  # the last line takes the answers of a pass
WINNERS = unsigned(LONGEST) * COLUMNS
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
    """Answers the rows that are short. Returns how many others there are."""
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
def _fill_tile(batch: Record, bits: HostArray, order: Order, tile: HostArray) -> None:
    for column in range(batch.count):
        first = batch.firsts[column]
        for position in range(batch.lengths[column]):
            tile[position * COLUMNS + column] = bits[first + position]
    _encode_columns(tile, batch.lengths[:], batch.height, order)


@inline
def _answer_tile(batch: Record, bits: HostArray, tile: HostArray, values: HostArray, indices: HostArray) -> None:
    for rank in range(batch.passes):
        _first_greatest(tile, LONGEST, batch.height)
        for column in range(batch.count):
            if rank < batch.ks[column]:
                answer, position = batch.answers[column], unsigned(tile[WINNERS + column])
                if not tile[position * COLUMNS + column]:
                    position = _first_left(indices[answer : answer + rank])
                tile[position * COLUMNS + column] = 0
                indices[answer + rank], values[answer + rank] = position, bits[batch.firsts[column] + position]


@inline
def _first_left(taken: HostArray) -> int:
    """Returns the first index that is not taken, which is the best once only zeros are left."""
    position, index = 0, 0
    while index < taken.size:
        position, index = (position + 1, 0) if taken[index] == position else (position, index + 1)
    return unsigned(position)


def _line_at(emit: Emitter, tile: Value, line: Value) -> Value:
    return emit.at(tile.data, emit.mul(line, INDEX(int(COLUMNS))))


@intrinsic(height=types.uint64)
def _encode_columns(emit: Emitter, tile: Value, lengths: Value, height: Value, order: Value) -> None:
    """Turns `height` lines of bits into codes, or into zeros past each column's length, which is not 0."""
    wide, vector = emit.load_vector(lengths.data, int(COLUMNS)), ir.VectorType(tile.data.type.pointee, int(COLUMNS))
    lasts = emit.trunc(emit.sub(wide, wide.type([1] * vector.count)), vector)
    with emit.for_range(height) as loop:
        address = _line_at(emit, tile, loop.index)
        bits = emit.load_vector(address, vector.count)
        is_past = emit.icmp_unsigned(">", emit.broadcast(loop.index, bits), lasts)
        emit.store_vector(emit.select(is_past, vector(None), emit.encode(bits, order)), address)


@intrinsic(target=types.uint64, height=types.uint64)
def _first_greatest(emit: Emitter, tile: Value, target: Value, height: Value) -> None:
    """Writes into the line `target`, for each column, the first of `height` lines that has its greatest code."""
    vector = ir.VectorType(tile.data.type.pointee, int(COLUMNS))
    greatest, positions = emit.variable(vector(None)), emit.variable(vector(None))
    with emit.for_range(height) as loop:
        codes = emit.load_vector(_line_at(emit, tile, loop.index), vector.count)
        is_greater = emit.icmp_unsigned(">", codes, emit.load(greatest))
        emit.store(emit.select(is_greater, codes, emit.load(greatest)), greatest)
        emit.store(emit.select(is_greater, emit.broadcast(loop.index, codes), emit.load(positions)), positions)
    emit.store_vector(emit.load(positions), _line_at(emit, tile, target))
