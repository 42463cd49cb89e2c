"""A bucket queue is a window of unsorted buckets, and a priority queue.

The window is a ring of BUCKETS neighbouring buckets from `base` on. A bucket is a few pages, in order of arrival. The
priority queue holds the entries that fall outside the window, and the bucket that is being popped.
"""

from __future__ import annotations

from dataclasses import dataclass

from warpwood.arrays.memory import INT64, UINT32, DType
from warpwood.queues.bucket_queue.width import Divisor
from warpwood.queues.layout import RECORD
from warpwood.queues.priority_queue.layout import FrontAndPool
from warpwood.system.cached import cached_property

BUCKETS = 512
FULL_PAGES = 1024  # that hold a full queue; each bucket may have one more, which is partly filled
MOST_PAGES = FULL_PAGES + BUCKETS
# A page's owner is 0 if it is free. Otherwise it has its bucket's place in the ring, plus 1, and above that the
# page's place in the bucket.
OWNER_BITS = 16


@dataclass(frozen=True, kw_only=True)
class Buckets(FrontAndPool):
    divisor: Divisor

    @cached_property
    def page_size(self) -> int:
        return max(-(-self.room // FULL_PAGES), 1)

    @cached_property
    def page_count(self) -> int:
        return self.room if self.page_size == 1 else MOST_PAGES

    def parts(self) -> dict[str, tuple[DType, int]]:
        window = {"counts": (INT64, BUCKETS), "owners": (UINT32, self.page_count)}
        return window | {"pages": (RECORD, self.page_count * self.page_size)} | super().parts()
