"""The arrays of the queues. Both devices build and read the same ones, so a structure moves by copying."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple

import numpy as np

from warpwood.arrays.memory import A, DType, HostArray
from warpwood.arrays.order import is_float

MOST_BUCKETS = 512  # in the window of a bucket queue
# An entry of a queue. Records order by code, then arrival, so no two of one queue are equal.
RECORD = np.dtype([("code", "u8"), ("arrival", "i8"), ("item", "i8")], align=True)


@cache
def worst_key(dtype: DType, largest: bool) -> HostArray:
    """Returns the value that pads a row with fewer than k items. For times it is the earliest or the latest."""
    if is_float(dtype):
        return np.array(-np.inf if largest else np.inf).astype(dtype)
    if dtype.kind == "b":
        return np.array(not largest)
    if dtype.kind in "mM":
        return np.array(1 - 2**63 if largest else 2**63 - 1).view(dtype)
    return np.array(np.iinfo(dtype).min if largest else np.iinfo(dtype).max, dtype)


@dataclass(frozen=True)
class Shards:
    """Heap s is the first sizes[s] records from starts[s] on, with room up to starts[s + 1]. Both are int64."""

    starts: HostArray
    sizes: HostArray


@dataclass(frozen=True)
class Sifts(Generic[A]):
    """So many pushes into each shard, or pops from it.

    `trail` has an int64 for each, shard after shard: -1 until it is done, and then the node where its sift ended. A pop
    also leaves its record in the slot that it frees. That is all that it takes to run them backward.
    """

    shards: Shards
    counts: HostArray
    trail: A

    @property
    def trail_starts(self) -> HostArray:
        return np.asarray(np.cumsum(self.counts) - self.counts)


@dataclass(frozen=True)
class Window:
    """Bucket b takes the codes up to lasts[b] that none before it takes, from `first` on. One more takes the rest."""

    first: int
    lasts: HostArray  # uint64


class Census(NamedTuple):
    counts: HostArray  # of each bucket of a window, and of the one more
    least: int  # code
    first_illegal: int | None
