"""What each device does for the queues. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, DType, Shape
from warpwood.devices import KernelSet
from warpwood.queues.layout import Arrivals, Block, Bound


class Selection(Protocol[A]):
    def topk(
        self,
        items: A,
        k: int,
        largest: bool,
        in_order: bool = True,
        lengths: A | None = None,
        apart: tuple[Shape, int] | None = None,
    ) -> tuple[A, A]:
        """Returns values and int64 indices along the last axis. `lengths` has any int32 or int64 for each row.

        With `apart`, the items are flat, and hold rows of that shape which start so many items apart.
        """

    def move_axis(self, items: A, source: int, target: int) -> A:
        """`numpy.moveaxis`, as a contiguous array. Both axes count from the front, and one of them is the last."""

    def ragged_topk(self, items: A, offsets: A, k: int, largest: bool) -> tuple[A, A, A]:
        """Returns the same for rows of unequal length, which keep up to `k` each, and the answer's offsets."""

    def merge_best(
        self, old: tuple[A, A], new: tuple[A, A], labels: A | None, shift: int, shape: Shape, largest: bool
    ) -> tuple[A, A]:
        """Merges two answers of `topk`, with ties to the old. A new index picks a label, or has `shift` added."""


topk_kernels = KernelSet[Selection[Any]](__package__, "cpu.topk", "cuda.topk.CudaSelection")


class Records(Protocol[A]):
    """Flat arrays of `RECORD`."""

    def unpack(self, records: A, priorities: A, items: A) -> None: ...

    def sort(self, records: A) -> A:
        """A sorted copy."""

    def keeps(self, records: A, last_code: int, arrivals: int, items: A | None) -> A:
        """Whether each has a code up to `last_code`, came before `arrivals`, and has none of the sorted `items`."""

    def sizes(self, block: Block, shards: A | None, sizes: A) -> None:
        """Writes the size of the queue, or those of a heap's `shards`; or -1 if it has stopped."""


record_kernels = KernelSet[Records[Any]](__package__, "cpu.records", "cuda.records.CudaRecords")


class Queues(Protocol[A]):
    """What a priority queue and a bucket queue both do. A push that is refused stops the queue, and changes no more."""

    def push(self, layout: Any, batch: Arrivals, where: A | None) -> None: ...

    def pop(self, layout: Any, k: int, bound: Bound, priorities: A, items: A, is_peek: bool) -> None:
        """Finds up to k entries, and notes how many. The answers have room for k and are padded, or else are empty.

        With no room for answers, a peek of a bucket queue may note the size of the whole bucket.
        """

    def export(self, layout: Any, size: int, popped: int, dtype: DType) -> A:
        """The `size` records in any order, counting so many that the last call has just popped."""

    def adopt(self, layout: Any, records: A, dtype: DType) -> None:
        """Fills an empty queue, whose cursor and ceiling are set already."""
