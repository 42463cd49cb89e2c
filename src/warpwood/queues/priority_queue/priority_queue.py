"""One large priority queue, in exact order."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import BEYOND, ROUNDED_UP, convert
from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Scalar, Tensor
from warpwood.arrays.memory import GpuArray
from warpwood.arrays.numbers import read_count, read_numbers, read_scalar
from warpwood.arrays.order import encode
from warpwood.core.transactions import changes
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.queues.arguments import read_batch, traced
from warpwood.queues.calls import stateful
from warpwood.queues.layout import Bound
from warpwood.queues.priority_queue.kernels import queue_kernels
from warpwood.queues.priority_queue.layout import FrontAndPool
from warpwood.queues.priority_queue.single_queue import NO_BOUND, SingleQueue, padded_answer, push_answer
from warpwood.queues.queue import LAST_CODE, Entries
from warpwood.tracing.forms import Given


def _check_bound(bound: Any) -> None:
    if bound.shape:
        raise ValueError(f"bound must be one value, but its shape is {bound.shape}")


def _pop_answer(given: Given) -> Any:
    if traced(given.bound):
        _check_bound(given.bound)
    return padded_answer(given)


class PriorityQueue(SingleQueue[FrontAndPool, ArrayT], saved_as="PriorityQueue"):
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
    capacity : int, optional
        The most entries that it may hold. Its memory is then fixed, and on a GPU its pushes and padded pops never wait,
        so that a CUDA graph or torch.compile can hold them. By default it grows as needed.

    Raises
    ------
    TypeError
        If `dtype` is not one of numbers or times.
    ValueError
        If `capacity` is negative, or above 4,000,000,000.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    An entry takes 24 bytes. A call costs a few microseconds, so batches pay from about ten entries on the CPU. Calls
    from several threads run one at a time, and a failed call changes nothing.

    On a GPU, a queue with a capacity cannot raise at once what only the GPU can see. It refuses that push whole and
    *stops*: it takes and gives nothing until a later call has raised the error.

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

    _kernels, _growth, _sparsest = queue_kernels, 2, 7

    def __init__(
        self, dtype: AnyDType | None = None, device: Device | None = None, capacity: SupportsIndex | None = None
    ) -> None:
        super().__init__(dtype, device, capacity)
        self._start_empty()

    @stateful(push_answer)
    def push(
        self,
        priorities: Scalar | Data[ArrayT],
        items: Integer | AnyBatch | None = None,
        *,
        where: bool | np.bool | AnyBatch | None = None,
    ) -> None:
        """Add a batch of entries.

        Parameters
        ----------
        priorities : scalar or array_like
            Flat numbers or times, with no nulls. NaN and NaT come out last.
        items : int or array_like of int, optional
            A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
            arrival number, which counts all entries from 0.
        where : bool or array_like of bool, optional
            Which entries to take. Those that are left out are not checked, and still count as arrivals.

        Raises
        ------
        TypeError
            If the priorities cannot be compared with those before, or the items are not integers.
        ValueError
            If a priority is null or has no exact value in `dtype`, an item is negative, or a shape does not fit.
        OverflowError
            If the entries do not fit the capacity. None of them is then added.

        Notes
        -----
        Only entries that will be popped soon are sorted. The others are appended.

        Examples
        --------
        >>> import warpwood as ww
        >>> queue = ww.PriorityQueue()
        >>> queue.push([30, 10, 20])
        >>> queue.push(15, items=99)
        >>> queue.pop(3).items
        array([ 1, 99,  2])
        """
        if self._link is None or where is not None or not self._replay_push(priorities, items):
            self._push(read_batch(priorities, "priorities"), items, where)

    @stateful(padded_answer, reads=True)
    def peek(self, k: SupportsIndex, *, pad: bool = False) -> Entries[ArrayT, ArrayT]:
        """Return the `k` smallest entries, and leave them in the queue.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.
        pad : bool, default False
            Return exactly `k`. Past the last entry come the dtype's greatest value, or inf, and the item -1.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        It costs as much as a pop.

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
        k = read_count(k, "k")
        # It may overwrite what the last pop took. With new attributes, an interrupt no longer tries to undo that pop.
        self.__dict__ = self.__dict__.copy()
        with self._own_backend() as backend:
            return self._take(backend, k if pad else self._at_most(backend, k), NO_BOUND, pad, is_peek=True)

    @stateful(_pop_answer)
    def pop(
        self, k: SupportsIndex, *, bound: Scalar | Tensor[object] | None = None, pad: bool = False
    ) -> Entries[ArrayT, ArrayT]:
        """Remove the `k` smallest entries, and return them.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.
        bound : scalar, optional
            Only entries whose priorities are up to this, inclusive, are returned. The others stay.
        pad : bool, default False
            Return exactly `k`. Past the last entry come the dtype's greatest value, or inf, and the item -1.

        Returns
        -------
        priorities : array
            Smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        Amortized, an entry costs O(log n) on the CPU. On a GPU, many pops share one pass over the queue.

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
        if self._link is not None and bound is None and not pad and self._can_replay():
            return self._replay_pop(min(k, self._status.size), k)
        with self._own_backend() as backend:
            if bound is None:
                return self._take(backend, k if pad else self._at_most(backend, k), NO_BOUND, pad, is_peek=False)
            limit = self._bound_of(backend, read_numbers(bound, "bound"))
            return self._take(backend, k if pad else self._count_due(backend, k, limit), limit, pad, is_peek=False)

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
        It rebuilds the queue in O(n) if it drops anything, and costs little if not. It synchronizes with a GPU.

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
            limit = self._bound_of(backend, read_scalar(bound, "bound"))
            self._read_status(backend)
            if limit.is_below_all:
                size = self._status.size
                self._replace(
                    backend, self._contents(backend), self._filled(backend, self._nothing(backend), self._status)
                )
                return size
            return self._drop(backend, limit.code, None) if limit.code < self._status.ceiling else 0

    def _blank(self, room: int) -> FrontAndPool:
        return FrontAndPool(room=room)

    def _at_most(self, backend: Backend[Any], k: int) -> int:
        if self._never_waits:
            self._read_status(backend)
        return min(k, self._status.size)

    def _bound_of(self, backend: Backend[Any], bound: Batch) -> Bound:
        bound.refuse_nulls("bound")
        _check_bound(bound)
        bound.conform(self._kind, self._dtype, "bound", "PriorityQueue")
        self._bring(backend, bound)
        if isinstance(bound.values, GpuArray):
            return Bound(LAST_CODE, False, *backend.convert(bound.values, self._dtype))
        value, fit = convert(bound.values, self._dtype)
        code = LAST_CODE if fit == BEYOND else encode(value)[0] - int(fit == ROUNDED_UP)
        return Bound(max(code, 0), code < 0)

    def _restore(self, content: Content) -> None:
        self._restore_queue_settings(content)
        self._restore_entries(content)
