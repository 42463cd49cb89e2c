"""What each device does for heaps. `offsets` are int64, and say where each shard's part of another array starts."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from warpwood.arrays.memory import A, DeviceArray, DType
from warpwood.devices import KernelSet
from warpwood.devices.refs import Ref
from warpwood.queues.heap.layout import Heaps
from warpwood.queues.layout import Arrivals

Given = TypeVar("Given", bound=DeviceArray, contravariant=True)


class HeapKernels(Protocol[A]):
    """A `trail` has an int64 for each push or pop, which starts as -1. It gets the node where that one's sift ended."""

    def build(self, heaps: Heaps, offsets: A, priorities: A, items: A | None, longest: int) -> None:
        """Makes heaps of the first arrivals. The shards have their sizes already, the greatest being `longest`."""

    def adopt(self, heaps: Heaps, offsets: A, records: A, dtype: DType, longest: int) -> None:
        """The same of records. With a `longest` of 0 they are taken to be heaps already."""

    def export(self, heaps: Heaps, offsets: A, size: int, dtype: DType) -> A:
        """The first records of each shard."""

    def list_priorities(self, heaps: Heaps, rows: A) -> None:
        """Fills a row for each shard. Past its end comes the worst priority."""

    def push(self, heaps: Heaps, batch: Arrivals, where: A | None, into: A | None, trail: A | None) -> None:
        """Without `into`, the batch has a row for each shard. A push that is refused stops the heaps."""

    def pop(self, heaps: Heaps, where: A | None, priorities: A, items: A, trail: A | None) -> None:
        """The answers have a row for each shard."""

    def discard(self, heaps: Heaps, offsets: A, dtype: DType, trail: A | None) -> None:
        """Pops so many from each shard, with no answer."""

    def peek(self, heaps: Heaps, offsets: A, size: int, dtype: DType) -> A:
        """So many of the smallest of each shard, as records with the node's position in `heaps` as their item."""

    def look_up(self, heaps: Heaps, peeked: A, dtype: DType) -> None:
        """Gives such records their real items."""


heap_kernels = KernelSet[HeapKernels[Any]](__package__, "cpu.heap", "cuda.heap.CudaHeaps")


class HeapRefs(Protocol[Given]):
    def ref(self, heaps: Heaps, dtype: DType, reservations: Given) -> Ref:
        """`reservations` has the bytes of a `RESERVATION` for each shard."""


heap_refs = KernelSet[HeapRefs[Any]](__package__, "cpu.ref", "cuda.ref.CudaHeapRefs")
