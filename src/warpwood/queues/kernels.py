"""What each device does for the queues. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, HostArray, Shape
from warpwood.devices import KernelSet
from warpwood.queues.layout import Census, Shards, Sifts, Window


class Selection(Protocol[A]):
    def topk(self, items: A, k: int, largest: bool, in_order: bool = True, lengths: A | None = None) -> tuple[A, A]:
        """Returns values and int64 indices along the last axis. `lengths` has any int32 or int64 for each row."""

    def move_axis(self, items: A, source: int, target: int) -> A:
        """`numpy.moveaxis`, as a contiguous array. Both axes count from the front, and one of them is the last."""

    def ragged_topk(self, items: A, offsets: HostArray, answer_offsets: HostArray, largest: bool) -> tuple[A, A]:
        """Returns the same for rows of unequal length. The int64 `answer_offsets` say how many to take from each."""

    def merge_best(
        self, old: tuple[A, A], new: tuple[A, A], labels: A | None, shift: int, shape: Shape, largest: bool
    ) -> tuple[A, A]:
        """Merges two answers of `topk`, with ties to the old. A new index picks a label, or has `shift` added."""


topk_kernels = KernelSet[Selection[Any]](__package__, "cpu.topk", "cuda.topk.CudaSelection")


class Records(Protocol[A]):
    """Flat arrays of `RECORD`. A run is one that is sorted."""

    def pack(self, priorities: A, items: A | None, first_arrival: int) -> A:
        """Without int64 `items`, each item is the arrival number."""

    def unpack(self, records: A, priorities: A, items: A) -> None: ...

    def unpack_sorted(self, records: A, priorities: A, items: A) -> None:
        """`sort` and then `unpack`, which a GPU does in one launch."""

    def sort(self, records: A) -> A:
        """A new run."""

    def merge(self, first: A, second: A) -> A: ...

    def smallest(self, runs: list[A], k: int) -> tuple[A, list[int]]:
        """The run of the k smallest of at least k records, and how many came from each run."""

    def count_up_to(self, runs: list[A], code: int) -> list[int]: ...

    def census(self, records: A, window: Window, legal: tuple[int, int]) -> Census:
        """`legal` is a range of codes, with both ends."""

    def distribute(self, records: A, window: Window, tails: list[A | None]) -> None:
        """Fills the free tail of each bucket, which `census` has sized, in any order."""


record_kernels = KernelSet[Records[Any]](__package__, "cpu.records", "cuda.records.CudaRecords")


class Heaps(Protocol[A]):
    """Binary min-heaps of records, changed in place. `counts` has an int64 for each shard."""

    def build(self, priorities: A, items: A | None, shards: Shards) -> A:
        """The heaps of the first arrivals, as `Records.pack` makes them. The shards have no spare room."""

    def relocate(self, heaps: A, shards: Shards, starts: HostArray, filler: int) -> A:
        """A copy with other starts. Free room gets the code `filler` and the item -1."""

    def push(self, heaps: A, sifts: Sifts[A], batch: A, order: A | None) -> None:
        """`batch` has a row for each shard; or else `order` lists the places of its records, shard after shard."""

    def pop(self, heaps: A, sifts: Sifts[A], filler: int, popped: A) -> None:
        """`popped` has a row for each shard, which is filled up as in `relocate`, or is empty."""

    def undo(self, heaps: A, sifts: Sifts[A], are_pushes: bool) -> None:
        """Takes back those that were done, last first, and clears their trail. So it may itself be cut short."""

    def peek(self, heaps: A, shards: Shards, counts: HostArray) -> A:
        """The smallest of each shard, end to end, each with its position in `heaps` as its item."""

    def gather(self, heaps: A, peeked: A) -> A:
        """The records that `peek` stood for."""


heap_kernels = KernelSet[Heaps[Any]](__package__, "heap.cpu.heap", "heap.cuda.heap.CudaHeaps")
