"""One large priority queue, in exact order."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.convert import BEYOND, ROUNDED_UP, convert
from warpwood.arrays.numbers import read_count, read_scalar
from warpwood.arrays.order import encode
from warpwood.queues.collector import Queue, read_flat
from warpwood.queues.runs import Runs


class PriorityQueue(Queue[Runs]):
    """Gives the smallest priorities first, and equal ones in the order of their arrival. It grows as needed.

    >>> import warpwood as ww
    >>> queue = ww.PriorityQueue()
    >>> queue.push([0.5, 0.25, 0.5], items=[70, 71, 72])
    >>> queue.pop(2)
    (array([0.25, 0.5 ]), array([71, 70]))
    """

    def __init__(self, *, dtype: Any = None, device: str | None = None) -> None:
        super().__init__(Runs(), dtype, device)

    def __len__(self) -> int:
        return len(self._layout)

    def _in_use(self) -> Runs:
        return self._layout.trimmed()

    def push(self, priorities: Any, items: Any = None) -> None:
        """Adds a batch. Over many calls an entry costs one sort of its batch and O(log n) merges."""
        with self._pushing(read_flat(priorities), items) as (backend, records):
            self._layout = self._layout.with_batch(backend, records)

    def peek(self, k: int) -> tuple[Any, Any]:
        """The priorities and items of the `k` smallest entries, or of all if there are fewer. O(k log n)."""
        with self._giving() as backend:
            return self._give_entries(backend, self._layout.smallest(backend, read_count(k, "k"))[0])

    def pop(self, k: int) -> tuple[Any, Any]:
        """As `peek`, and the entries leave the queue."""
        with self._giving() as backend:
            records, counts = self._layout.smallest(backend, read_count(k, "k"))
            self._layout = self._layout.without_first(backend, counts)
            return self._give_entries(backend, records)

    def prune(self, bound: Any) -> int:
        """Drops the entries whose priorities are above `bound`, and says how many. It costs a search of each run."""
        batch = read_scalar(bound, "bound")
        batch.conform(self._kind, self.dtype, "bound", "PriorityQueue")
        value, fit = convert(np.asarray(batch.values), self.dtype)
        if fit == BEYOND:
            return 0
        last = encode(value)[0] - int(fit == ROUNDED_UP)
        with self._giving() as backend:
            before = len(self)
            self._layout = (
                self._layout.only_first(backend, self._layout.count_up_to(backend, last)) if last >= 0 else Runs()
            )
            return before - len(self)
