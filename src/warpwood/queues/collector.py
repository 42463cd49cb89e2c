"""What the queues and `TopK` share: they take many batches, and the first sets their dtype, library and device."""

from __future__ import annotations

from typing import Any

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyDType, Device
from warpwood.arrays.memory import FLOAT64, INT64, A, Array, DType, position
from warpwood.arrays.numbers import read_dtype
from warpwood.arrays.order import kind_of
from warpwood.core.structure import Layout
from warpwood.devices import choose_device, open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import exactly
from warpwood.files.content import Content
from warpwood.queues.mutable import LastStream, Mutable


class Collector(Mutable[Layout]):
    def __init__(self, layout: Layout, dtype: AnyDType | None, device: Device | None) -> None:
        self._layout = layout
        self._dtype, self._has_dtype = FLOAT64 if dtype is None else read_dtype(dtype), dtype is not None
        self._device, self._wanted_device = choose_device(device, "cpu"), device
        open_backend(self._device)  # a GPU that cannot be used is an error now, not at the first push
        self._kind: str | None = None  # until the first batch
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
        return self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} entries of {self._dtype}, device={self._device!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._device != "cpu" or self._wanted_device is not None:
            self._wanted_device = self._device

    def _settings(self, arrivals: int) -> Content:
        dtype = str(self._dtype) if self._has_dtype else None
        return Content({"dtype": dtype, "kind": self._kind, "arrivals": arrivals})

    def _restore_settings(self, content: Content) -> int:
        """Returns the number of arrivals."""
        self._has_dtype = content.settings.get("dtype") is not None
        self._dtype, self._kind = content.dtype_and_kind() if self._has_dtype else (FLOAT64, None)
        self._wanted_device, self._last_stream = None, LastStream()
        return content.count("arrivals", 2**63 - 1 if self._kind else 0)

    def _admit(self, batch: Batch, name: str) -> bool:
        """Checks a batch's kind. Returns whether it is the first, which sets the dtype, library and device."""
        if batch.values.dtype is self._dtype and self._kind == "numbers" and batch.nulls is None:
            return False
        batch.refuse_nulls(name)
        if is_first := self._kind is None and batch.typed:
            self._dtype, self._has_dtype = self._dtype if self._has_dtype else batch.values.dtype, True
            self._kind = kind_of(self._dtype, batch.zoned)
            self._choose_home(self._wanted_device, batch)
            batch.library.check_answer(self._dtype, 2**63)
        batch.conform(self._kind, self._dtype, name, type(self).__name__)
        return is_first

    def _exact(self, backend: Backend[A], values: Array, name: str) -> A:
        if not values.size:
            return backend.empty(values.shape, self._dtype)
        converted, place = exactly(backend, values, self._dtype)
        if place is not None:
            raise ValueError(
                f"{name}{position(place, values.shape)} has no exact value in {self._dtype}, the dtype of this "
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
