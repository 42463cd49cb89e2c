"""A monotone bucket queue."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any, SupportsIndex

import numpy as np

from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Number
from warpwood.arrays.memory import MAX_ITEMS, Shape, position
from warpwood.arrays.numbers import read_count, read_number
from warpwood.arrays.order import decode, is_float
from warpwood.core.invariants import expect
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.queues.arguments import read_batch
from warpwood.queues.bucket_queue.kernels import bucket_kernels
from warpwood.queues.bucket_queue.layout import BUCKETS, Buckets
from warpwood.queues.bucket_queue.width import MOST_LIMBS, Bucket, bucket_of, divisor_of, first_code
from warpwood.queues.calls import stateful
from warpwood.queues.layout import HEADER, Fault, Status
from warpwood.queues.priority_queue.single_queue import NO_BOUND, SingleQueue, padded_answer, push_answer
from warpwood.queues.queue import Entries

MOST_PADDED = 1 << 14  # entries, up to which a pop is padded to a power of two so that it can be replayed


class BucketQueue(SingleQueue[Buckets, ArrayT], saved_as="BucketQueue"):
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
    capacity : int, optional
        The most entries that it may hold. Its memory is then fixed, and on a GPU its pushes and padded pops never wait,
        so that a CUDA graph or torch.compile can hold them. By default it grows as needed.

    Raises
    ------
    TypeError
        If `width` is not a number.
    ValueError
        If it is not positive and finite, or `capacity` is negative or above 4,000,000,000.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Room for an entry takes 60 bytes, and empty buckets cost nothing. Each pop is one call, so choose a width at which
    buckets hold many entries. Calls from several threads run one at a time, and a failed call changes nothing.

    On a GPU, a queue with a capacity cannot raise at once what only the GPU can see. It refuses that push whole and
    *stops*: it takes and gives nothing until a later call has raised the error.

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

    _kernels, _growth, _sparsest = bucket_kernels, 1.5, 3

    def __init__(
        self,
        width: Number = 1,
        *,
        dtype: AnyDType | None = None,
        device: Device | None = None,
        capacity: SupportsIndex | None = None,
    ) -> None:
        super().__init__(dtype, device, capacity)
        width = read_number(width, "width")
        if not 0 < width < math.inf:
            raise ValueError(f"width is {width}, but must be positive and finite")
        self._width = Fraction(width)
        self._start_empty()

    @stateful(push_answer)
    def push(
        self,
        priorities: Number | Data[ArrayT],
        items: Integer | AnyBatch | None = None,
        *,
        where: bool | np.bool | AnyBatch | None = None,
    ) -> None:
        """Add a batch of entries.

        Parameters
        ----------
        priorities : number or array_like
            Flat numbers, in the last bucket popped or above it.
        items : int or array_like of int, optional
            A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
            arrival number, which counts all entries from 0.
        where : bool or array_like of bool, optional
            Which entries to take. Those that are left out are not checked, and still count as arrivals.

        Raises
        ------
        TypeError
            If the priorities are not numbers, or the items not integers.
        ValueError
            If a priority is below the last bucket popped, NaN or null, or has no exact value in `dtype`; if an item is
            negative; or if a shape does not fit. Nothing is then added.
        OverflowError
            If the entries do not fit the capacity. None of them is then added.

        Notes
        -----
        It costs two passes over the batch, and no sort. Entries more than 512 buckets ahead wait in a priority queue.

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
        self._upcoming = ()
        if where is None and self._replay_push(priorities, items):
            return
        batch = read_batch(priorities, "priorities")
        if batch.values.dtype.kind in "mM":
            raise TypeError(f"priorities must hold numbers, not {batch.values.dtype}")
        self._push(batch, items, where)

    @stateful(padded_answer)
    def pop(self, k: SupportsIndex | None = None, *, pad: bool = False) -> Entries[ArrayT, ArrayT]:
        """Remove the lowest bucket that is not empty, or its first `k` entries, and return them.

        Parameters
        ----------
        k : int, optional
            The most entries to take. By default, the whole bucket.
        pad : bool, default False
            Return exactly `k`. Past the bucket's last entry come the dtype's greatest value, or inf, and the item -1.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival. Empty if the queue is.
        items : array of int64
            The item of each.

        Raises
        ------
        ValueError
            If `k` is negative, or is missing with `pad`.

        Notes
        -----
        It costs one sort of the bucket, however many pops take it.

        Examples
        --------
        >>> import warpwood as ww
        >>> buckets = ww.BucketQueue(width=10)
        >>> buckets.push([14, 30, 11], items=[70, 71, 72])
        >>> buckets.pop()
        Entries(priorities=array([11, 14]), items=array([72, 70]))
        """
        if pad and k is None:
            raise ValueError("pad=True needs a k to pad to")
        most = MAX_ITEMS if k is None else read_count(k, "k")
        upcoming = self._upcoming
        count = min(upcoming[-1], most) if upcoming else None
        if count is not None and (count <= MOST_PADDED or count == most) and not pad and self._can_replay():
            # Buckets differ in size, and a replay is for one size.
            answer = self._replay_pop(count, count if count == most else 1 << (count - 1).bit_length())
        else:
            with self._own_backend() as backend:
                due = most if pad else self._count_due(backend, most, NO_BOUND) if count is None else count
                upcoming = self._upcoming  # which counting has read
                answer = self._take(backend, due, NO_BOUND, pad, is_peek=False)
        if upcoming and self._upcoming is upcoming:  # or else they have been read again since
            left = upcoming[-1] - min(upcoming[-1], most)
            self._upcoming = (*upcoming[:-1], left) if left else upcoming[:-1]
        return answer

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_upcoming": ()})

    def _blank(self, room: int) -> Buckets:
        return Buckets(room=room, divisor=divisor_of(self._width, self._dtype))

    def _fetch_status(self, backend: Backend[Any]) -> Status:
        """The counts of the window come right after the header, so one copy brings both."""
        if self._never_waits:
            return super()._fetch_status(backend)
        words = backend.fetch(self._layout.memory[: HEADER.itemsize + self._layout.counts.nbytes]).view(np.uint64)
        status, counts = Status(*words[: len(Status._fields)].tolist()), words[-BUCKETS:].tolist()
        first = status.base % BUCKETS
        is_all = not status.pool + status.front
        self._upcoming = tuple(filter(None, reversed(counts[first:] + counts[:first]))) if is_all else ()
        return status

    def _cursor(self) -> Bucket | None:
        return bucket_of(self._status.cursor, self._width, self._dtype) if self._status.pops else None

    def _error(self, fault: Fault, place: int, status: Status, shape: Shape | None) -> Exception:
        if fault != Fault.CURSOR:
            return super()._error(fault, place, status, shape)
        priority = decode(status.culprit, self._dtype)
        why = f"below bucket {self._cursor()}, the last one popped" if priority == priority else "in no bucket"
        at = f"[{place}] of an earlier push" if shape is None else position(place, shape)
        return ValueError(f"priorities{at} is {priority}, which is {why}")

    def _content(self) -> Content:
        cursor = self._cursor()
        return super()._content() | Content(
            {"width": str(self._width), "cursor": None if cursor is None else str(cursor)}
        )

    def _restore(self, content: Content) -> None:
        self._restore_queue_settings(content)
        expect(self._kind in (None, "numbers"), "priorities are numbers")
        width, cursor = content.settings["width"], content.settings["cursor"]
        expect(bool(re.fullmatch(r"[1-9][0-9]*(/[1-9][0-9]*)?", width)), "the width is a positive fraction")
        self._width = Fraction(width)
        expect(divisor_of(self._width, self._dtype).limbs <= MOST_LIMBS, "the width has no more digits than a number")
        if cursor is not None:
            bucket = float(cursor) if cursor in ("inf", "-inf") else int(cursor)
            self._status = self._status._replace(cursor=first_code(bucket, self._width, self._dtype), pops=1)
        self._restore_entries(content)

    def _verify(self) -> None:
        super()._verify()
        if (codes := self._layout.values["code"]).size:
            greatest, cursor = decode(int(codes.max()), self._dtype), self._cursor()
            expect(not is_float(self._dtype) or greatest == greatest, "no priority is NaN")
            lowest = bucket_of(int(codes.min()), self._width, self._dtype)
            expect(cursor is None or cursor <= lowest, "nothing is below the cursor")

    def _verify_layout(self, backend: Backend[Any]) -> None:
        super()._verify_layout(backend)
        layout, status = self._layout, self._status
        counts, owners = backend.fetch(layout.counts), backend.fetch(layout.owners)
        expect(status.pool + status.front + counts.sum() == status.size, "the buckets hold the other entries")
        pages = np.bincount(owners.astype(np.uint16), minlength=BUCKETS + 1)[1:]
        expect(pages == -(-counts // layout.page_size), "each bucket has the pages that it needs")
