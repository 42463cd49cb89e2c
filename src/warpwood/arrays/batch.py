"""A caller's numbers or times, checked and ready for a back end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import Array, DType, HostArray, Shape, plain, position
from warpwood.arrays.order import has_nan, kind_of


class Input(Protocol):
    """An argument that has been read: a `Batch` of numbers, or strings."""

    library: Library
    on_gpu: bool

    @property
    def array(self) -> Array:
        """The array whose device is that of the input."""

    def move_arrays(self, move: Callable[[Array], Array]) -> None: ...


@dataclass(slots=True)
class Batch:
    values: Array
    library: Library = NUMPY  # answers are returned in this library,
    source: Any = None  # on the device of this array
    on_gpu: bool = False  # where the caller has it, and so where answers go
    nulls: HostArray | None = None  # None unless some entry is null; only host data has nulls
    zoned: bool = False  # the values are UTC instants
    typed: bool = True  # False for a list that is empty or all null, whose dtype is arbitrary
    any_time: bool = False  # it holds only NaT with no unit, which is compatible with every kind of time

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def array(self) -> Array:
        """The array whose device is that of the batch."""
        return self.values

    def move_arrays(self, move: Callable[[Array], Array]) -> None:
        self.values = move(self.values)

    @property
    def kind(self) -> str | None:
        return kind_of(self.values.dtype, self.zoned) if self.typed else None

    def conform(self, kind: str | None, dtype: DType, name: str, owner: str) -> None:
        """Raises TypeError unless the values compare with keys of `kind` (None if there are no keys) and `dtype`."""
        own = self.kind
        if own == kind:
            return
        if self.any_time and kind not in (None, "numbers"):
            self.values = plain(np.full(self.values.shape, "NaT", dtype))
        elif own and kind:
            raise TypeError(f"{name} holds {own}, which cannot be compared with the {owner}'s {kind}")
        elif kind_of(self.values.dtype) != kind_of(dtype):  # one side has no keys, so only the shape matters
            self.values = plain(np.zeros(self.values.shape, dtype))

    def missing(self) -> HostArray | None:
        """Returns whether each value on the host is null, NaN or NaT; or None if none is."""
        if not has_nan(self.values.dtype) or not (nans := np.isnan(np.asarray(self.values))).any():
            return self.nulls
        return np.asarray(nans if self.nulls is None else nans | self.nulls)

    def refuse_nulls(self, name: str) -> None:
        if self.nulls is not None:
            where = position(int(np.argmax(self.nulls)), self.nulls.shape)
            raise ValueError(f"{name}{where} is null, and this call cannot take nulls; drop or fill them first")
