"""What the three queues share: entries that arrive in batches, and a capacity that they may have."""

# mypy: warn-return-any=False

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Generic, NamedTuple, Self, SupportsIndex, TypeVar

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Device, Integer
from warpwood.arrays.libraries.base import NUMPY
from warpwood.arrays.memory import BOOL, INT64, MAX_ITEMS, A, DType, GpuArray, Shape, position
from warpwood.arrays.numbers import read_dtype, read_integers
from warpwood.core.transactions import changes, under_lock
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_positions
from warpwood.files.content import Content
from warpwood.queues.arguments import read_capacity
from warpwood.queues.calls import stateful
from warpwood.queues.collector import Collector
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import RECORD, Arrivals, Fault, Status
from warpwood.queues.resident import B, Contents, Resident, narrows
from warpwood.tracing.forms import Given, Spec

P = TypeVar("P")
I = TypeVar("I")  # noqa: E741
LAST_CODE, LAST_INTEGER = 2**64 - 1, 2**63 - 1
FORMAT_WITH_CAPACITY = 3  # an older reader would open a queue that grows


class Entries(NamedTuple, Generic[P, I]):
    """The entries that a queue returns.

    Attributes
    ----------
    priorities : array
        The priority of each entry, smallest first.
    items : array of int64
        The item that was pushed with each, or else its arrival number.

    Examples
    --------
    >>> import warpwood as ww
    >>> priorities, items = ww.Heap([0.5, 0.25], items=[70, 71]).pop(2)
    >>> items
    array([71, 70])
    """

    priorities: P
    items: I


def entries_of_shape(given: Given, shape: Shape) -> Entries[Spec, Spec]:
    return Entries(Spec(read_dtype(given.traits[0]), shape), Spec(INT64, shape))


class Queue(Collector[B], Resident[B], Generic[B, ArrayT]):
    _shard_axis: int | None = None  # its length, if answers have one

    def __init__(self, dtype: AnyDType | None, device: Device | None, capacity: SupportsIndex | None) -> None:
        super().__init__(None, dtype, device)  # type: ignore[arg-type]
        self._capacity, self._has_origin = read_capacity(capacity), False

    def __len__(self) -> int:
        """The number of entries."""
        return self._current_size() if self._never_waits or self._has_refs else self._status.size

    @property
    @stateful(lambda _: Spec(INT64), reads=True, raises=False)
    def size(self) -> ArrayT:
        """The number of entries, for which a queue with a capacity does not wait.

        Returns
        -------
        array of int64
            With no dimensions, in the library of the first batch. It is -1 while the queue is stopped.

        Examples
        --------
        >>> import warpwood as ww
        >>> int(ww.Heap([15, 10, 20], capacity=8).size)
        3
        """
        with self._own_backend() as backend:
            size = backend.empty((), INT64)
            record_kernels(backend).sizes(self._layout, None, size)
            return self._to_origin(backend, size)

    @property
    def capacity(self) -> int | None:
        """The most entries that it holds, or that each shard of a heap does.

        Returns
        -------
        int or None
            None if it grows as needed.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.PriorityQueue(capacity=8).capacity
        8
        """
        return self._capacity

    @changes
    def remove(self, items: Integer | AnyBatch) -> int:
        """Drop every entry that has one of these items, as a simulation cancels events.

        Parameters
        ----------
        items : int or array_like of int
            Those that no entry has are passed over.

        Returns
        -------
        int
            How many entries were dropped.

        Raises
        ------
        TypeError
            If the items are not integers.

        Notes
        -----
        It rebuilds the queue in O(n), so remove many items in one call. It synchronizes with a GPU.

        Examples
        --------
        >>> import warpwood as ww
        >>> heap = ww.Heap([15, 10, 20], items=[7, 8, 7])
        >>> heap.remove([7, 9]), len(heap)
        (2, 1)
        """
        batch = read_integers(items, "items")
        with self._own_backend() as backend:
            self._bring(backend, batch)
            self._read_status(backend)
            if not batch.values.size:
                return 0
            listed = as_positions(backend, batch.values.reshape(-1))
            return self._drop(backend, LAST_CODE, backend.primitives.take(listed, backend.primitives.argsort(listed)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._set_traits()

    @classmethod
    def _bare(cls, dtype: DType, capacity: int, shards: int | None) -> Self:
        """Returns a queue that has its settings, and no layout yet."""
        queue = object.__new__(cls)
        queue._dtype, queue._kind, queue._device, queue._wanted_device = dtype, "numbers", "cpu", None
        queue._has_dtype, queue._capacity, queue._shard_axis = True, capacity, shards
        queue._set_traits()
        return queue

    @property
    def _is_fixed(self) -> bool:
        """Until the dtype and the device are known, there is nothing to fix."""
        is_known = self._has_origin or (self._has_dtype and self._wanted_device is not None)
        return self._capacity is not None and is_known

    @abstractmethod
    def _nothing(self, backend: Backend[Any]) -> Contents:
        """Returns the contents of an empty queue."""

    @abstractmethod
    def _kept(self, backend: Backend[Any], contents: Contents, flags: Any, last_code: int) -> B:
        """Returns a new layout with the entries that are flagged."""

    @under_lock
    def _current_size(self) -> int:
        with self._own_backend() as backend:
            self._read_status(backend)
            return self._status.size

    def _start_empty(self) -> None:
        with open_backend(self._device) as backend:
            self._move_in(backend, self._nothing(backend))
        self._set_traits()

    def _set_traits(self) -> None:
        dtype = str(self._dtype) if self._has_dtype else None
        device = self._device if self._has_origin or self._wanted_device is not None else None
        self._traits = None if self._capacity is None else (dtype, device, self._shard_axis)

    def _backend_to_push(self, priorities: Batch, *more: Batch | None) -> Backend[Any]:
        """Returns the back end for a push. The first batch moves the queue to its home, unless that was given."""
        was_fixed = self._has_origin or self._is_fixed
        if is_first := self._admit(priorities, "priorities"):
            self._has_origin = True
            self._set_traits()
        backend = self._backend_with(priorities, *more)
        if is_first and not was_fixed:
            if backend.is_capturing() and self._capacity is not None:
                raise TypeError(
                    "a CUDA graph cannot capture a queue's first push, unless it has a dtype= and a device="
                )
            with backend:
                self._move_in(backend, self._nothing(backend))
        return self._in_order(backend)

    def _arrivals_of(self, backend: Backend[Any], priorities: Batch, items: Batch | None) -> Arrivals:
        values, fits = self._converted(backend, priorities.values, self._dtype, "priorities")
        library = self._origin.library
        most_item = LAST_INTEGER if library is NUMPY or not narrows(library) else 2**31 - 1
        return tuple.__new__(Arrivals, (values, fits, self._as_integers(backend, items, "items"), most_item))

    def _flags_of(self, backend: Backend[A], where: Batch | None, count: int) -> A | None:
        return (
            None
            if where is None
            else repeated(backend, self._converted(backend, where.values, BOOL, "where")[0], count)
        )

    def _drop(self, backend: Backend[Any], last_code: int, items: Any) -> int:
        """Drops the entries above a code, or with one of the sorted items. The status has just been read."""
        contents, size = self._contents(backend), self._status.size
        flags = record_kernels(backend).keeps(contents.values, last_code, LAST_INTEGER, items)
        if not backend.is_gpu and flags.all():
            return 0
        self._replace(backend, contents, self._kept(backend, contents, flags, last_code))
        return size - self._status.size

    def _entries_to_origin(self, backend: Backend[Any], priorities: Any, items: Any) -> Entries[Any, Any]:
        if backend.is_gpu or self._origin.library is not NUMPY:
            priorities, items = self._to_origin(backend, priorities), self._to_origin(backend, items)
        return tuple.__new__(Entries, (priorities, items))  # in a third of the time of `Entries()`

    def _records_to_origin(self, backend: Backend[Any], records: Any) -> Entries[Any, Any]:
        priorities, items = (backend.empty(records.size, dtype) for dtype in (self._dtype, INT64))
        record_kernels(backend).unpack(records, priorities, items)
        return self._entries_to_origin(backend, priorities, items)

    def _error(self, fault: Fault, place: int, status: Status, shape: Shape | None) -> Exception:
        if fault == Fault.FULL:  # its place is a shard
            outcome = "an earlier push did not fit, and added nothing" if shape is None else "nothing was pushed"
            return OverflowError(f"{outcome}: {self._fullness(place, status)}")
        kind, at = type(self).__name__, f"[{place}] of an earlier push" if shape is None else position(place, shape)
        if fault == Fault.INEXACT:
            return ValueError(
                f"priorities{at} has no exact value in {self._dtype}, the dtype of this {kind}; make it with a dtype= "
                "that holds every batch"
            )
        if status.culprit <= LAST_INTEGER:
            return OverflowError(
                f'items{at} is {status.culprit:,}, too large for JAX\'s int32; turn on "jax_enable_x64"'
            )
        return ValueError(f"items{at} is not from 0 to 2^63 - 1")

    def _fullness(self, place: int, status: Status) -> str:
        capacity = MAX_ITEMS if self._capacity is None else self._capacity
        return f"the {type(self).__name__} has {status.size:,} entries, and a capacity of {capacity:,}"

    def _queue_settings(self) -> Content:
        settings = self._settings(self._status.arrivals)
        if self._capacity is None:
            return settings
        return settings | Content({"capacity": self._capacity}, version=FORMAT_WITH_CAPACITY)

    def _restore_queue_settings(self, content: Content) -> None:
        self._status = Status(arrivals=self._restore_settings(content))
        self._capacity = content.count("capacity", MAX_ITEMS) if "capacity" in content.settings else None
        self._has_origin = self._kind is not None

    def _open_restored(self, contents: Contents) -> None:
        """Checks the contents of a file, and moves them into a layout."""
        self._layout = contents  # type: ignore[assignment]
        self._verify()
        self._move_in(open_backend("cpu"), contents)
        self._set_traits()


def repeated(backend: Backend[A], values: A, count: int) -> A:
    """Returns `count` values, given that many or one."""
    if values.size == count:
        return values
    return backend.primitives.take(values.reshape((1,)), backend.primitives.full(count, 0, INT64))


def compress(backend: Backend[A], records: A, flags: A) -> A:
    """Returns the records whose flags are set."""
    if not isinstance(records, GpuArray):
        return np.compress(flags, records.view(f"V{RECORD.itemsize}")).view(RECORD)  # type: ignore[call-overload]
    rows = GpuArray(
        records.pointer,
        (records.size, RECORD.itemsize // INT64.itemsize),
        INT64,
        records.device,
        records.stream,
        records,
    )
    taken: Any = backend.primitives.take(rows, backend.primitives.nonzero(flags))  # type: ignore[arg-type]
    return GpuArray(taken.pointer, taken.shape[:1], RECORD, taken.device, taken.stream, taken)  # type: ignore[return-value]
