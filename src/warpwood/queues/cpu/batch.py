"""The entries that a push brings and a pop returns, and the faults that stop a structure."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, DType, HostArray, flat, plain
from warpwood.arrays.order import encoding_of
from warpwood.devices.cpu.intrinsics import Record, code_at
from warpwood.devices.cpu.jit import ONE, ZERO, inline, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for, order_of
from warpwood.queues.layout import PLACE_BITS, Arrivals, Fault, padding_code

FULL, CURSOR, ITEM, INEXACT, SHARD, WEIGHT, ROW, UNIFORM = map(int, Fault)
KIND_SHIFT, LAST_PLACE = unsigned(PLACE_BITS), unsigned((1 << PLACE_BITS) - 1)
# An empty array stands for None, so that one compiled kernel serves both.
NO_FITS, NO_INTEGERS, NO_FLAGS = (plain(np.empty(0, dtype)) for dtype in (UINT8, INT64, BOOL))


class Batch(NamedTuple):
    """`Arrivals`, as kernels take them. A plain tuple of these fields is quicker to pass from Python."""

    bits: HostArray
    order: Order
    fits: HostArray
    items: HostArray
    most_item: int


def flat_or(array: HostArray | None, missing: HostArray) -> HostArray:
    return missing if array is None else flat(array)


@cache
def keys_of(dtype: DType) -> tuple[DType, Order, Any]:
    """Returns the dtype of a key's bits, their order, and the code that pads an answer."""
    return encoding_of(dtype).code, order_of(dtype), unsigned(padding_code(dtype))


def fields_of(arrivals: Arrivals) -> tuple[HostArray, Order, HostArray, HostArray, int]:
    priorities, fits, items, most_item = arrivals
    bits, order, _ = keys_of(priorities.dtype)
    own_fits, own_items = NO_FITS if fits is None else flat(fits), NO_INTEGERS if items is None else flat(items)
    return flat(priorities).view(bits), order, own_fits, own_items, most_item


@inline
def fault_word(kind: int, place: int) -> int:
    return unsigned(kind) << KIND_SHIFT | (LAST_PLACE - unsigned(place))


@inline
def kind_and_place(fault: int) -> tuple[int, int]:
    return signed(fault >> KIND_SHIFT), signed(~fault & LAST_PLACE)


@inline
def entry_at(batch: Batch, index: int, first: int) -> tuple[int, int, int]:
    """Returns the code, arrival and item. `first` is the arrival number of the batch's first entry."""
    arrival = first + signed(index)
    code = unsigned(code_at(batch.bits, index, batch.order))
    return code, arrival, batch.items[unsigned(index)] if batch.items.size else arrival


@inline
def fault_of(batch: Batch, index: int, item: int) -> int:
    if batch.fits.size and batch.fits[unsigned(index)]:
        return fault_word(INEXACT, index)
    return fault_word(ITEM, index) if unsigned(item) > unsigned(batch.most_item) else ZERO


@inline
def stop(header: Record, fault: int, batch: Batch) -> None:
    kind, place = kind_and_place(fault)
    header.fault, header.is_stopped = fault, ONE
    if kind != FULL:
        code, _, item = entry_at(batch, place, header.arrivals)
        header.culprit = unsigned(item) if kind == ITEM else code


@inline
def pack(header: Record, batch: Batch, where: HostArray, records: HostArray) -> tuple[int, int]:
    """Writes the entries that `where` leaves in, as far as they fit. Returns their number, and any fault."""
    count, fault, ceiling, first = 0, ZERO, header.ceiling, header.arrivals
    for index in range(batch.bits.size):
        if where.size and not where[unsigned(index)]:
            continue
        code, arrival, item = entry_at(batch, index, first)
        fault, ceiling = max(fault, fault_of(batch, index, item)), max(ceiling, code)
        if count < records.size:
            store(records[unsigned(count)], code, arrival, item)
        count += 1
    header.ceiling = ceiling
    return count, max(fault, fault_word(FULL, 0) if count > records.size else ZERO)


@inline
def store(record: Record, code: int, arrival: int, item: int) -> None:
    record.code, record.arrival, record.item = code, arrival, item


@inline
def answer(records: HostArray, order: Order, worst: int, bits: HostArray, items: HostArray) -> None:
    """Fills the answer with the records, and pads the rest."""
    count = unsigned(min(records.size, items.size))
    for index in range(count):
        bits[index], items[index] = bits_for(records[index].code, order), records[index].item
    for index in range(count, unsigned(items.size)):
        bits[index], items[index] = bits_for(worst, order), -1
