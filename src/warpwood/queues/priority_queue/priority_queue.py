"""One large priority queue, in exact order."""

from __future__ import annotations

from typing import Generic, SupportsIndex

import numpy as np

from warpwood.arrays.convert import BEYOND, ROUNDED_UP, convert
from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Scalar, Tensor
from warpwood.arrays.memory import A
from warpwood.arrays.numbers import read_count, read_scalar
from warpwood.arrays.order import encode
from warpwood.core.transactions import changes, under_lock
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.queues import saved
from warpwood.queues.collector import Entries, Queue, read_flat, read_items
from warpwood.queues.runs import Runs


class PriorityQueue(Queue[Runs], Generic[ArrayT], saved_as="PriorityQueue"):
    """One large queue, with batches going in and out.

    An entry is a priority, which is a number or a time, and an integer item that identifies it. The smallest priority
    comes first, and equal ones in order of arrival.

    Answers come in the array library of the first batch. A type checker cannot see that batch, so for any library but
    NumPy annotate it, as in ``PriorityQueue[torch.Tensor]()``. They carry no gradient.

    Parameters
    ----------
    dtype : dtype, optional
        Of the priorities, as NumPy or torch names it. By default that of the first batch. It must hold every batch
        exactly.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the first batch lives.

    Raises
    ------
    TypeError
        If `dtype` is not one of numbers or times.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    An entry takes 24 bytes, and the queue grows as needed. A call has a fixed cost far above one ``heappush``, so use
    batches of hundreds on the CPU, and of thousands on a GPU. Calls from several threads run one at a time, and a
    failed or interrupted call changes nothing.

    Every method raises `ValueError` if `k` is negative, or `bound` is null or more than one value; and `TypeError` if
    `bound` cannot be compared with the priorities.

    Examples
    --------
    >>> import warpwood as ww
    >>> queue = ww.PriorityQueue()
    >>> queue.push([0.5, 0.25, 0.5], items=[70, 71, 72])
    >>> queue.pop(2)
    Entries(priorities=array([0.25, 0.5 ]), items=array([71, 70]))
    """

    def __init__(self, *, dtype: AnyDType | None = None, device: Device | None = None) -> None:
        super().__init__(Runs(), dtype, device)

    def __len__(self) -> int:
        """The number of entries."""
        return len(self._layout)

    @changes
    def push(self, priorities: Scalar | Data[ArrayT], items: Integer | AnyBatch | None = None) -> None:
        """Add a batch of entries.

        Parameters
        ----------
        priorities : scalar or array_like
            Flat numbers or times, with no nulls. NaN and NaT come out last.
        items : int or array_like of int, optional
            A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
            arrival number, which counts all entries from 0.

        Raises
        ------
        TypeError
            If the priorities cannot be compared with those before, or the items are not integers.
        ValueError
            If a priority is null or has no exact value in `dtype`, an item is negative, or a shape does not fit.

        Notes
        -----
        Amortized, an entry costs its share of one sort of its batch, and O(log n) merges.

        Examples
        --------
        >>> import warpwood as ww
        >>> queue = ww.PriorityQueue()
        >>> queue.push([30, 10, 20])
        >>> queue.push(15, items=99)
        >>> queue.pop(3).items
        array([ 1, 99,  2])
        """
        batch = read_flat(priorities)
        own = read_items(items, batch)
        with self._backend_to_take(batch, "priorities", own) as backend:
            self._layout = self._layout.with_batch(backend, self._pack(backend, batch, own))

    @under_lock
    def peek(self, k: SupportsIndex) -> Entries[ArrayT, ArrayT]:
        """Return the `k` smallest entries, and leave them in the queue.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        It costs O(k log n).

        Examples
        --------
        >>> import warpwood as ww
        >>> queue = ww.PriorityQueue()
        >>> queue.push([30, 10, 20])
        >>> queue.peek(2)
        Entries(priorities=array([10, 20]), items=array([1, 2]))
        >>> len(queue)
        3
        """
        with self._own_backend() as backend:
            return self._records_to_origin(backend, self._layout.smallest(backend, read_count(k, "k"))[0])

    @changes
    def pop(self, k: SupportsIndex, *, bound: Scalar | Tensor[object] | None = None) -> Entries[ArrayT, ArrayT]:
        """Remove the `k` smallest entries, and return them.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.
        bound : scalar, optional
            Only entries whose priorities are up to this, inclusive, are returned. The others stay.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        It costs O(k log n).

        Examples
        --------
        >>> import warpwood as ww
        >>> queue = ww.PriorityQueue()
        >>> queue.push([30, 10, 20])
        >>> queue.pop(2)
        Entries(priorities=array([10, 20]), items=array([1, 2]))
        >>> len(queue)
        1
        >>> queue.pop(5, bound=29).items
        array([], dtype=int64)
        """
        k = read_count(k, "k")
        with self._own_backend() as backend:
            if bound is not None:
                k = min(k, sum(self._counts_up_to(backend, bound)))
            records, counts = self._layout.smallest(backend, k)
            self._layout = self._layout.without_first(backend, counts)
            return self._records_to_origin(backend, records)

    @changes
    def prune(self, bound: Scalar | Tensor[object]) -> int:
        """Drop the entries whose priorities are above a bound, as branch and bound does once it has a better solution.

        Parameters
        ----------
        bound : scalar
            The greatest priority to keep.

        Returns
        -------
        int
            How many entries were dropped.

        Notes
        -----
        It costs a binary search in each of the queue's O(log n) sorted runs.

        Examples
        --------
        >>> import warpwood as ww
        >>> queue = ww.PriorityQueue()
        >>> queue.push([30, 10, 20])
        >>> queue.prune(20)
        1
        >>> queue.pop(3).priorities
        array([10, 20])
        """
        with self._own_backend() as backend:
            before = len(self)
            self._layout = self._layout.only_first(backend, self._counts_up_to(backend, bound))
            return before - len(self)

    def _counts_up_to(self, backend: Backend[A], bound: object) -> list[int]:
        """How many priorities of each run are not above the bound."""
        batch, runs = read_scalar(bound, "bound"), self._layout.runs
        batch.conform(self._kind, self.dtype, "bound", "PriorityQueue")
        value, fit = convert(np.asarray(batch.values), self.dtype)
        if fit == BEYOND:
            return [len(run) for run in runs]
        last = encode(value)[0] - int(fit == ROUNDED_UP)
        return self._layout.count_up_to(backend, last) if last >= 0 else [0] * len(runs)

    def _compact(self, backend: Backend[A]) -> None:
        self._layout = self._layout.trimmed()

    def _content(self) -> Content:
        return super()._content() | saved.entries_content(saved.in_order(self._layout), self.dtype)

    def _restore(self, content: Content) -> None:
        super()._restore(content)
        self._layout = Runs.of(saved.restore_entries(content, self.dtype))
        self._verify()

    def _verify(self) -> None:
        saved.verify_entries(saved.sorted_runs(self._layout), self.dtype, self._arrivals)
