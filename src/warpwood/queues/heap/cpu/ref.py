"""The ref of heaps with a capacity. layout.py says how it numbers arrivals.

It leaves the header's size alone, since threads would fight over it. The `Heap` counts the entries again.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from warpwood.arrays.memory import DType, HostArray
from warpwood.devices.cpu.intrinsics import fetch_max
from warpwood.devices.cpu.jit import inline, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_for, order_of
from warpwood.devices.cpu.ref import CpuRef, view_of
from warpwood.devices.cpu.scalars import as_key, code_of, key_with_bits, no_keys
from warpwood.devices.refs import Ref
from warpwood.queues.heap.cpu.heap import least_of_shard, pop_from_shard, push_to_shard
from warpwood.queues.heap.layout import RESERVATION, RESERVED_ARRIVALS, Heaps
from warpwood.queues.layout import Status, padding_code

ARRIVALS, CEILING = map(Status._fields.index, ("arrivals", "ceiling"))


class HeapRefView(NamedTuple):
    words: HostArray  # of the header
    shards: HostArray
    nodes: HostArray
    payloads: HostArray
    reservations: HostArray
    stride: int
    most: int
    keys: HostArray
    order: Order
    padding_code: int


class HeapRef(CpuRef):
    pass


def ref(heaps: Heaps, dtype: DType, reservations: HostArray) -> Ref:
    arrays, keys = (
        (heaps.words, heaps.shards, heaps.nodes, heaps.payloads, reservations.view(RESERVATION)),
        no_keys(dtype),
    )
    view = HeapRefView(*arrays, heaps.stride, heaps.most, keys, order_of(dtype), unsigned(padding_code(dtype)))
    return HeapRef(view, keys.dtype)


@inline
def _size(view: HeapRefView, shard: int) -> int:
    return signed(view.shards[unsigned(shard)].size) if 0 <= shard < view.reservations.size else -1


@inline
def _next_arrival(view: HeapRefView, shard: int) -> int:
    own, first, count = view.reservations[unsigned(shard)], signed(view.words[ARRIVALS]) + shard, view.reservations.size
    if not first <= own.next < own.end:
        own.next = max(own.next, first)
        own.end = own.next + RESERVED_ARRIVALS * count
        fetch_max(view.words, CEILING, own.end)
    own.next += count
    return own.next - count


@HeapRef.method
def size(heap: HeapRef, shard: int) -> int:
    return _size(view_of(heap), signed(shard))


@HeapRef.method
def push(heap: HeapRef, shard: int, priority: Any, item: int) -> bool:
    view, own = view_of(heap), signed(shard)
    key, side = as_key(priority, view.keys)
    if side or signed(item) < 0 or not 0 <= _size(view, own) < view.most:
        return False
    push_to_shard(view, own, code_of(key, view.order), _next_arrival(view, own), signed(item))
    return True


@HeapRef.method
def pop(heap: HeapRef, shard: int) -> tuple[Any, int]:
    view, own = view_of(heap), signed(shard)
    if _size(view, own) <= 0:
        return key_with_bits(bits_for(view.padding_code, view.order), view.keys), -1
    code, item = least_of_shard(view, own)
    pop_from_shard(view, own)
    return key_with_bits(bits_for(unsigned(code), view.order), view.keys), item
