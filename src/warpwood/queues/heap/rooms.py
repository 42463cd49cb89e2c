"""Shares out the memory of heaps among their shards, on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, MAX_ITEMS, DType, HostArray
from warpwood.devices.protocols import Backend
from warpwood.queues.heap.layout import ROOM_STEP, SHARD, Heaps, node_of


def offsets_of(counts: HostArray) -> HostArray:
    return np.concatenate([np.zeros(1, INT64), np.cumsum(counts, dtype=INT64)])


def with_spare(sizes: HostArray) -> HostArray:
    """Each shard gets room to grow by half, and by half the mean, so that small shards seldom move the large."""
    return np.asarray(sizes + (sizes + int(sizes.mean())) // 2 + 1)


def added(backend: Backend[Any], count: int, size: int, where: Any, into: Any) -> HostArray:
    """Returns how many of a push's `size` entries go to each of `count` shards."""
    counts = np.full(count, size // count) if into is None else np.bincount(backend.fetch(into), minlength=count)
    return counts if where is None else counts * backend.fetch(where).reshape(-1)


def fixed(dtype: DType, count: int, capacity: int) -> Heaps:
    """Returns a layout with no memory. All zeros will be its empty heaps."""
    stride = -(-capacity // ROOM_STEP) * ROOM_STEP
    return Heaps(node=node_of(dtype), count=count, room=count * stride, stride=stride, most=capacity)


def plan(dtype: DType, sizes: HostArray, rooms: HostArray, capacity: int | None) -> tuple[Heaps, HostArray]:
    """Returns a layout with no memory, and its shards. They have the capacity, or else at least these rooms."""
    shards = np.zeros(sizes.size + 1, SHARD)
    shards["size"][:-1] = shards["used"][:-1] = sizes
    if capacity is not None:
        return fixed(dtype, sizes.size, capacity), shards
    shards["start"] = offsets_of(-(-rooms // ROOM_STEP) * ROOM_STEP)
    return Heaps(node=node_of(dtype), count=sizes.size, room=int(shards["start"][-1]), stride=0, most=MAX_ITEMS), shards
