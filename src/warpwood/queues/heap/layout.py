"""Binary min-heaps, end to end.

A sift moves only small *nodes*: a code, and the slot in which the entry's arrival and item stay. A pop leaves its node
just past the end of the heap, where the next push finds the free slot. Only equal codes need their arrivals looked up.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from warpwood.arrays.memory import DType, HostArray
from warpwood.queues.layout import Block

PAYLOAD = np.dtype([("arrival", "i8"), ("item", "i8")], align=True)
# Shard s begins at s * stride + start, and has room up to the next. Of its slots, the first `used` were handed out.
SHARD = np.dtype([("start", "i8"), ("size", "u4"), ("used", "u4")], align=True)
# Rooms are multiples of this, and all heaps start one node late. So a node's four grandchildren share a sector.
ROOM_STEP = 4
# A ref numbers the arrivals of shard s as s, s + count, s + 2 count and so on, from the header's count of arrivals. So
# its threads share no counter. A shard reserves so many of those at a time, by raising the header's ceiling.
RESERVED_ARRIVALS = 1024
RESERVATION = np.dtype([("next", "i8"), ("end", "i8")], align=True)


@cache
def node_of(dtype: DType) -> DType:
    word = "u8" if dtype.itemsize == 8 else "u4"
    return np.dtype([("code", word), ("slot", word)], align=True)


@dataclass(frozen=True, kw_only=True)
class Heaps(Block):
    node: DType
    count: int  # of shards
    room: int  # of them all
    stride: int  # the room of each, if they have the same; or else 0
    most: int  # entries that one shard may hold

    def starts(self, shards: HostArray) -> HostArray:
        """Returns the first node of each shard, and the end of the last, given the shards on the host."""
        return np.asarray(1 + np.arange(self.count + 1) * self.stride + shards["start"])

    def parts(self) -> dict[str, tuple[DType, int]]:
        slots = self.room + 1
        return {"shards": (SHARD, self.count + 1), "nodes": (self.node, slots), "payloads": (PAYLOAD, slots)}
