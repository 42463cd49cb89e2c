"""A monotone bucket queue.

A window of buckets lies at the cursor. Each is an unsorted array that doubles when it is full, and is sorted once, when
it is popped. Entries outside the window wait in sorted runs, so a far priority costs no more than a near one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Generic

from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Number
from warpwood.arrays.memory import INT64, A, position
from warpwood.arrays.numbers import read_number
from warpwood.arrays.order import decode
from warpwood.core.invariants import expect
from warpwood.core.transactions import changes
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.queues import saved
from warpwood.queues.bucket_queue.width import NO_WINDOW, Bucket, BucketEdges
from warpwood.queues.collector import Entries, Queue, read_flat, read_items
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import MOST_BUCKETS, RECORD, Census
from warpwood.queues.runs import Run, Runs


@dataclass(frozen=True)
class Buckets:
    near: dict[Bucket, Run]  # those that hold something; these runs are not sorted
    far: Runs


class BucketQueue(Queue[Buckets], Generic[ArrayT], saved_as="BucketQueue"):
    """A queue that pops its whole lowest bucket at once, for priorities that never fall below the last bucket popped.

    An entry is a priority, which is a number, and an integer item that identifies it. It goes in bucket ``priority //
    width``.

    Answers come in the array library of the first batch. A type checker cannot see that batch, so for any library but
    NumPy annotate it, as in ``BucketQueue[torch.Tensor](10)``. They carry no gradient.

    Parameters
    ----------
    width : number, default 1
        The range of priorities that share a bucket.
    dtype : dtype, optional
        Of the priorities, as NumPy or torch names it. By default that of the first batch. It must hold every batch
        exactly.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the first batch lives.

    Raises
    ------
    TypeError
        If `width` is not a number.
    ValueError
        If it is not positive and finite.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    An entry takes 24 bytes, and empty buckets cost nothing. Each pop is one call, so choose a width at which buckets
    hold many entries. Calls from several threads run one at a time, and a failed or interrupted call changes nothing.

    Examples
    --------
    >>> import warpwood as ww
    >>> buckets = ww.BucketQueue(width=10)
    >>> buckets.push([14, 3, 11, 10**15])
    >>> while len(buckets):
    ...     print(buckets.pop().priorities)
    [3]
    [11 14]
    [1000000000000000]
    """

    def __init__(self, width: Number = 1, *, dtype: AnyDType | None = None, device: Device | None = None) -> None:
        super().__init__(Buckets({}, Runs()), dtype, device)
        width = read_number(width, "width")
        if not 0 < width < math.inf:
            raise ValueError(f"width is {width}, but must be positive and finite")
        self._width = Fraction(width)
        self._cursor: Bucket | None = None  # the last bucket popped
        self._base, self._window = 0, NO_WINDOW  # the window's first bucket, and its codes
        self._nearest_far: Bucket | None = None

    def __len__(self) -> int:
        """The number of entries."""
        return sum(map(len, self._layout.near.values())) + len(self._layout.far)

    @changes
    def push(self, priorities: Number | Data[ArrayT], items: Integer | AnyBatch | None = None) -> None:
        """Add a batch of entries.

        Parameters
        ----------
        priorities : number or array_like
            Flat numbers, in the last bucket popped or above it.
        items : int or array_like of int, optional
            A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
            arrival number, which counts all entries from 0.

        Raises
        ------
        TypeError
            If the priorities are not numbers, or the items not integers.
        ValueError
            If a priority is below the last bucket popped, NaN or null, or has no exact value in `dtype`; if an item is
            negative; or if a shape does not fit. Nothing is then added.

        Notes
        -----
        It costs two passes over the batch. Entries beyond a window of 512 buckets near the lowest are also sorted.

        Examples
        --------
        >>> import warpwood as ww
        >>> buckets = ww.BucketQueue(width=10)
        >>> buckets.push(25)
        >>> buckets.pop().priorities
        array([25])
        >>> buckets.push([21, 19])
        Traceback (most recent call last):
        ValueError: priorities[1] is 19, which is below bucket 2, the last one popped
        """
        batch = read_flat(priorities)
        if batch.values.dtype.kind in "mM":
            raise TypeError(f"priorities must hold numbers, not {batch.values.dtype}")
        own = read_items(items, batch)
        with self._backend_to_take(batch, "priorities", own) as backend:
            records = self._pack(backend, batch, own)
            if not records.size:
                return
            edges = BucketEdges(self._width, self.dtype)
            legal = 0 if self._cursor is None else edges.codes_of(self._cursor)[0], edges.greatest_code()
            census = record_kernels(backend).census(records, self._window, legal)
            if census.first_illegal is not None:
                place = census.first_illegal
                priority = decode(int(backend.fetch(records[place : place + 1])["code"][0]), self.dtype)
                why = f"below bucket {self._cursor}, the last one popped" if priority == priority else "in no bucket"
                raise ValueError(f"priorities{position(place, batch.values.shape)} is {priority}, which is {why}")
            if self._move_window(edges, edges.bucket_of(census.least)):
                census = record_kernels(backend).census(records, self._window, legal)
            self._fill(backend, records, census, edges)

    @changes
    def pop(self) -> Entries[ArrayT, ArrayT]:
        """Remove the lowest bucket that is not empty, and return its entries.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival. Empty if the queue is.
        items : array of int64
            The item of each.

        Notes
        -----
        It costs one sort of the bucket.

        Examples
        --------
        >>> import warpwood as ww
        >>> buckets = ww.BucketQueue(width=10)
        >>> buckets.push([14, 30, 11], items=[70, 71, 72])
        >>> buckets.pop()
        Entries(priorities=array([11, 14]), items=array([72, 70]))
        """
        with self._own_backend() as backend:
            near, far = self._layout.near.copy(), self._layout.far
            lowest = min([*near, self._nearest_far] if self._nearest_far is not None else near, default=None)
            if lowest is None:
                return self._records_to_origin(backend, backend.empty(0, RECORD))
            if lowest == self._nearest_far:
                edges = BucketEdges(self._width, self.dtype)
                records, counts = far.smallest(backend, sum(far.count_up_to(backend, edges.codes_of(lowest)[1])))
                if lowest in near:
                    records = record_kernels(backend).merge(
                        record_kernels(backend).sort(near.pop(lowest).records), records
                    )
                far, unpack = far.without_first(backend, counts), record_kernels(backend).unpack
                self._nearest_far = _first_bucket(backend, far, edges)
            else:
                records, unpack = near.pop(lowest).records, record_kernels(backend).unpack_sorted
            self._layout, self._cursor = Buckets(near, far), lowest
            priorities, items = backend.empty(records.size, self.dtype), backend.empty(records.size, INT64)
            unpack(records, priorities, items)
            return Entries(self._to_origin(backend, priorities), self._to_origin(backend, items))

    def _compact(self, backend: Backend[A]) -> None:
        near = {bucket: Run.of(run.records) for bucket, run in self._layout.near.items()}
        self._layout = Buckets(near, self._layout.far.trimmed())

    def _content(self) -> Content:
        records = saved.in_order(self._layout.far, [run.records for run in self._layout.near.values()])
        settings = {"width": str(self._width), "cursor": None if self._cursor is None else str(self._cursor)}
        return super()._content() | Content(settings) | saved.entries_content(records, self.dtype)

    def _restore(self, content: Content) -> None:
        """The entries are in order, so they all wait in one far run."""
        super()._restore(content)
        expect(self._kind in (None, "numbers"), "priorities are numbers")
        self._width, self._cursor = saved.restore_width(content), saved.restore_cursor(content)
        self._base, self._window = 0, NO_WINDOW
        self._layout = Buckets({}, Runs.of(saved.restore_entries(content, self.dtype)))
        with self._own_backend() as backend:
            self._nearest_far = _first_bucket(backend, self._layout.far, BucketEdges(self._width, self.dtype))
        self._verify()

    def _verify(self) -> None:
        edges, far = BucketEdges(self._width, self.dtype), saved.sorted_runs(self._layout.far)
        near = {bucket: run.records for bucket, run in self._layout.near.items()}
        saved.verify_entries([*far, *near.values()], self.dtype, self._arrivals)
        for bucket, records in near.items():
            ends = (edges.bucket_of(int(code)) for code in (records["code"].min(), records["code"].max()))
            expect([end == bucket for end in ends], "entries are in their buckets")
        expect([run["code"][-1] <= edges.greatest_code() for run in far], "no priority is NaN")
        firsts = [edges.bucket_of(int(run["code"][0])) for run in far]
        expect(self._nearest_far == min(firsts, default=None), "the nearest far bucket is known")
        expect(self._cursor is None or self._cursor <= min([*near, *firsts, math.inf]), "nothing is below the cursor")

    def _move_window(self, edges: BucketEdges, lowest: Bucket) -> bool:
        """Moves the window to the lowest bucket in use, once that has left its first half."""
        lowest = min([lowest, *self._layout.near])
        if isinstance(lowest, float) or (self._window.lasts.size and 0 <= lowest - self._base < MOST_BUCKETS // 2):
            return False
        if lowest < self._base and self._layout.near:  # keeps the buckets in use within one window
            return False
        self._base, self._window = lowest, edges.window_from(lowest)
        return True

    def _fill(self, backend: Backend[A], records: A, census: Census, edges: BucketEdges) -> None:
        near, far = dict(self._layout.near), self._layout.far
        *counts, outside = census.counts.tolist()
        tails: list[Any] = [None] * len(counts)
        for step, count in enumerate(counts):
            if count:
                bucket = near[self._base + step] = _grown(backend, near.get(self._base + step), count)
                tails[step] = bucket.memory if count == bucket.stop else bucket.memory[bucket.stop - count :]
        tails.append(backend.empty(outside, RECORD) if outside else None)
        record_kernels(backend).distribute(records, self._window, tails)
        if outside:
            far = far.with_batch(backend, tails[-1])
            self._nearest_far = _first_bucket(backend, far, edges)
        self._layout = Buckets(near, far)


def _grown(backend: Backend[A], bucket: Run | None, count: int) -> Run:
    if bucket is None:
        return Run.of(backend.empty(count, RECORD))
    memory, size = bucket.memory, bucket.stop + count
    if size > memory.size:
        memory = backend.empty(max(size, 2 * bucket.stop), RECORD)
        backend.copy(bucket.records, memory)
    return Run(memory, 0, size)


def _first_bucket(backend: Backend[A], runs: Runs, edges: BucketEdges) -> Bucket | None:
    return edges.bucket_of(int(backend.fetch(runs.smallest(backend, 1)[0])["code"][0])) if runs.runs else None
