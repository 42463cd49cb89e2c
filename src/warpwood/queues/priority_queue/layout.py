"""A priority queue is one array: an unsorted *pool* at its start, a sorted *front* at its end, and a gap between.

Every entry of the front precedes every entry of the pool. A pop takes from the head of the front, beside the gap, and
so leaves what it took in the gap. When the front runs short, the least of the pool are sorted and put behind it. A push
merges into the front only those entries that precede its last, and appends the others to the pool.

The CPU also keeps a few pivots, which part the pool into levels of ever smaller entries, as a quickheap does (Navarro
and Paredes, 2010). It then refills from the last level alone. A GPU reads a whole pool quickly, and drops the pivots.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from warpwood.arrays.memory import DType
from warpwood.queues.layout import RECORD, Block

MOST_LEVELS = 16
# Entries of the pool before `end` follow this code and arrival. Those from `end` on do not.
PIVOT = np.dtype([("code", "u8"), ("arrival", "i8"), ("end", "i8")], align=True)


@dataclass(frozen=True, kw_only=True)
class FrontAndPool(Block):
    room: int  # entries

    def parts(self) -> dict[str, tuple[DType, int]]:
        return {"pivots": (PIVOT, MOST_LEVELS), "records": (RECORD, self.room)}
