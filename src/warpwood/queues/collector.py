"""What the queues and `TopK` share: they take many batches, and the first sets their dtype, library and device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyDType, Device
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import FLOAT64, INT64, MAX_ITEMS, A, Array, DType, Shape, position
from warpwood.arrays.numbers import read_dtype, read_integers, read_numbers
from warpwood.arrays.order import kind_of
from warpwood.core.structure import Layout, Structure
from warpwood.core.transactions import under_lock
from warpwood.devices import choose_device, open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import exactly
from warpwood.files.content import Content
from warpwood.queues.kernels import record_kernels

P = TypeVar("P")
I = TypeVar("I")  # noqa: E741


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


@dataclass
class LastStream:
    """The stream of the last call. A draft shares it, since work that a failed call has launched still runs."""

    handle: int | None = None


class Collector(Structure[Layout]):
    def __init__(self, layout: Layout, dtype: AnyDType | None, device: Device | None) -> None:
        self._layout = layout
        self._dtype: DType | None = None if dtype is None else read_dtype(dtype)
        self._device, self._wanted_device = choose_device(device, "cpu"), device
        open_backend(self._device)  # a GPU that cannot be used is an error now, not at the first push
        self._kind: str | None = None  # until the first batch
        self._arrivals = 0
        self._last_stream = LastStream()

    @property
    def dtype(self) -> DType:
        """The dtype of the priorities or values that it holds.

        Returns
        -------
        numpy.dtype
            The one that was asked for, or else that of the first batch. Before either, float64.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.PriorityQueue(dtype="float32").dtype
        dtype('float32')
        """
        return FLOAT64 if self._dtype is None else self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} entries of {self.dtype}, device={self._device!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._device != "cpu" or self._wanted_device is not None:
            self._wanted_device = self._device

    @property
    def _is_half_changed(self) -> bool:
        return False

    @under_lock
    def _on_host(self, compact: bool) -> Self:
        """Returns a copy that is always compact, since spare room holds removed entries or uninitialised memory."""
        snapshot = super()._on_host(compact=True)
        snapshot._last_stream = LastStream()
        return snapshot

    def _content(self) -> Content:
        dtype = None if self._dtype is None else str(self._dtype)
        return Content({"dtype": dtype, "kind": self._kind, "arrivals": self._arrivals})

    def _restore(self, content: Content) -> None:
        has_dtype = content.settings.get("dtype") is not None
        self._dtype, self._kind = content.dtype_and_kind() if has_dtype else (None, None)
        self._arrivals = content.count("arrivals", 2**63 - 1 if self._kind else 0)
        self._wanted_device, self._last_stream = None, LastStream()

    def _own_backend(self) -> Backend[Any]:
        return self._in_order(super()._own_backend())

    def _backend_to_take(self, batch: Batch, name: str, *more: Batch | None) -> Backend[Any]:
        """Returns the back end for a call that takes a batch. The first batch sets the dtype, library and device."""
        batch.refuse_nulls(name)
        if self._kind is None and batch.typed:
            self._dtype = batch.values.dtype if self._dtype is None else self._dtype
            self._kind = kind_of(self._dtype, batch.zoned)
            self._choose_home(self._wanted_device, batch)
            batch.library.check_answer(self._dtype, 2**63)
        batch.conform(self._kind, self.dtype, name, type(self).__name__)
        return self._in_order(open_for(self._device, batch, *filter(None, more)))

    def _in_order(self, backend: Backend[A]) -> Backend[A]:
        self._last_stream.handle = backend.follow(self._last_stream.handle)
        return backend

    def _exact(self, backend: Backend[A], values: Array, name: str) -> A:
        if not values.size:
            return backend.empty(values.shape, self.dtype)
        converted, place = exactly(backend, values, self.dtype)
        if place is not None:
            raise ValueError(
                f"{name}{position(place, values.shape)} has no exact value in {self.dtype}, the dtype of this "
                f"{type(self).__name__}; make it with a dtype= that holds every batch"
            )
        return converted

    def _integers(self, backend: Backend[A], values: Array, name: str) -> A:
        """Returns items or indices as int64. Raises ValueError if one is negative or too large."""
        converted, fits = backend.convert(values, INT64)
        checked = backend.check_range(converted, float("inf"))
        place = checked.first_outside if fits is None else backend.check_range(fits, 0).first_outside
        if place is not None:
            raise ValueError(f"{name}{position(place, values.shape)} is not from 0 to 2^63 - 1")
        self._origin.library.check_answer(INT64, int(checked.largest) + 1)
        return converted


class Queue(Collector[Layout]):
    """A collector of records: priorities, each with an item."""

    def _arrive(self, backend: Backend[A], priorities: Array, items: Array | None) -> tuple[A, A | None, int]:
        """Counts a batch's arrivals. Returns its converted priorities, any items as int64, and its first arrival."""
        exact, first = self._exact(backend, priorities, "priorities"), self._arrivals
        self._arrivals += priorities.size
        if items is None:
            self._origin.library.check_answer(INT64, self._arrivals)
        return exact, None if items is None else self._integers(backend, items, "items"), first

    def _pack(self, backend: Backend[A], priorities: Batch, items: Batch | None) -> Any:
        return record_kernels(backend).pack(
            *self._arrive(backend, priorities.values, None if items is None else items.values)
        )

    def _records_to_origin(self, backend: Backend[Any], records: Any, shape: Shape | None = None) -> Entries[Any, Any]:
        priorities, items = (backend.empty(shape or records.size, dtype) for dtype in (self.dtype, INT64))
        record_kernels(backend).unpack(records, priorities, items)
        return Entries(self._to_origin(backend, priorities), self._to_origin(backend, items))


def read_items(items: object, priorities: Batch) -> Batch | None:
    if items is None:
        return None
    batch = read_integers(items, "items")
    if batch.shape != priorities.shape:
        raise ValueError(f"items has shape {batch.shape}, but priorities has {priorities.shape}")
    return batch


def read_priorities(priorities: object) -> Batch:
    rule = f"a batch holds at most {MAX_ITEMS:,}"
    check_length(priorities, "priorities", MAX_ITEMS, rule)
    batch = read_numbers(priorities, "priorities")
    if batch.values.size > MAX_ITEMS:  # a stream has no length until it has been read
        raise ValueError(f"priorities has {batch.values.size:,} entries, but {rule}")
    return batch


def read_flat(priorities: object) -> Batch:
    batch = read_priorities(priorities)
    if batch.values.ndim > 1:
        raise ValueError(f"priorities must have one dimension, but its shape is {batch.values.shape}")
    return batch
