"""The user's ids for a graph's vertices, and the numbers from 0 that stand for them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import FLOAT64, INT64, UINT64, A, DType, plain, position
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.order import is_float
from warpwood.core.labels.columns import Column, Read
from warpwood.core.labels.labels import Labels, own_copy
from warpwood.core.strings.read import holds_strings, read_keys
from warpwood.core.strings.sequences import Keys, to_arrow_strings
from warpwood.core.strings.strings import Strings
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_positions, concatenate, exactly, item_at
from warpwood.system.forks import fork_barrier
from warpwood.tracing.forms import STRINGS


def read_ids(ids: object, name: str) -> Read:
    """Reads strings, integers, or floats that `put_ids` will check."""
    if isinstance(ids, Strings) or holds_strings(ids):
        return read_keys(ids, name)
    batch = read_numbers(ids, name)
    if batch.typed and batch.values.dtype.kind in "mM":
        raise TypeError(f"{name} must hold integers or strings, not {batch.values.dtype}")
    return batch


def read_numeric_ids(ids: object, name: str) -> Batch:
    batch = read_numbers(ids, name)
    batch.refuse_nulls(name)
    if not batch.typed:
        batch.values = plain(np.empty(batch.shape, INT64))
    elif batch.values.dtype.kind in "bmM":
        raise TypeError(f"{name} must hold integers, not {batch.values.dtype}")
    return batch


def as_integers(backend: Backend[Any], ids: Batch, name: str) -> Batch:
    """Converts floats to int64 on the device, or raises if one is not a whole number."""
    if not (ids.typed and is_float(ids.values.dtype)):
        return ids
    ids.refuse_nulls(name)
    integers, index = exactly(backend, ids.values, INT64)
    if index is None:
        return replace(ids, values=integers)
    found = item_at(backend, backend.convert(ids.values, FLOAT64)[0], index)
    where = f"{name}{position(index, ids.shape)}"
    if math.isnan(found):
        raise ValueError(f"{where} is nan, but a vertex needs an id")
    raise TypeError(f"{where} is {found}, but {name} must hold integers, or whole floats that fit in int64")


def put_ids(backend: Backend[A], ids: Read, name: str) -> Column:
    return Column.put(backend, as_integers(backend, ids, name) if isinstance(ids, Batch) else ids, name)


@dataclass(frozen=True)
class Vertices:
    """The ids of the vertices: either `size` consecutive integers from `first` on, or `labels`."""

    size: int
    first: int = 0
    labels: Labels | None = None

    @classmethod
    def of_list(cls, backend: Backend[A], column: Column) -> Vertices:
        """Numbers the ids in the order of the column, which must have no repeats."""
        if len(column.shape) != 1:
            raise ValueError(f"vertices must have one dimension, but its shape is {column.shape}")
        labels = Labels.of(backend, column.kind, own_copy(backend, column.labels))
        to_first = backend.primitives.subtract(labels.find(backend, column), backend.primitives.arange(column.shape[0]))
        if (index := backend.check_range(to_first, 0).first_outside) is not None:
            found = column.describe(backend, index)
            raise ValueError(f"vertices[{index}] is {found}, but ids must be distinct and not null")
        return cls(len(labels), labels=labels)

    @classmethod
    def of_edges(cls, backend: Backend[A], tails: Column, heads: Column) -> Vertices:
        """Numbers the distinct ids of the edges, in sorted order."""
        if getattr(heads.labels, "dtype", None) == UINT64:  # the first column sets the dtype
            tails, heads = heads, tails
        labels = Labels().including(backend, tails).including(backend, heads).in_order(backend)
        return cls(len(labels), labels=labels)

    @property
    def dtype(self) -> DType:
        """That of the ids, as a form declares it."""
        if self.labels is None or not self.labels.tables:
            return INT64
        return STRINGS[self.labels.kind] if self.labels.kind in STRINGS else self.labels.tables[0].labels.dtype

    def read(self, ids: object, name: str) -> Read:
        return read_numeric_ids(ids, name) if self.labels is None else read_ids(ids, name)

    def numbers(self, backend: Backend[A], columns: list[Column]) -> list[A]:
        """Returns each column's vertex numbers, as flat int64. Raises ValueError unless every id is a vertex."""
        numbers = [self._look_up(backend, column) for column in columns]
        shares_a_check = backend.is_gpu and len(numbers) > 1  # since each check synchronizes
        if shares_a_check and backend.check_range(concatenate(backend, numbers), self.size - 1).first_outside is None:
            return numbers
        for column, own in zip(columns, numbers, strict=True):
            if (index := backend.check_range(own, self.size - 1).first_outside) is not None:
                found = column.describe(backend, index)
                rule = "a vertex needs an id" if found == "null" else f"the graph {self._extent()}"
                raise ValueError(f"{column.name}{position(index, column.shape)} is {found}, but {rule}")
        return numbers

    def ids(self, backend: Backend[A], numbers: A) -> Any:
        """Returns the ids of these vertices: integers on the device, or strings in a NumPy array of objects."""
        if self.labels is None or not self.labels.tables:
            return backend.primitives.add(numbers, self.first) if self.first else numbers
        if numbers.size > self.size and self.labels.kind != "integers":  # so that each string is created only once
            return self.ids(backend, backend.primitives.arange(self.size))[backend.fetch(numbers)]
        ids = self.labels.at(backend, numbers)
        if not isinstance(ids, Keys):
            return ids
        assert ids.offsets is not None
        with fork_barrier():
            strings = to_arrow_strings(self.labels.kind, backend.fetch(ids.symbols), backend.fetch(ids.offsets), None)
            return strings.to_numpy(zero_copy_only=False)

    def _look_up(self, backend: Backend[A], column: Column) -> A:
        if self.labels is not None:
            return self.labels.find(backend, column)
        numbers = as_positions(backend, column.labels)
        return backend.primitives.add(numbers, -self.first) if self.first else numbers

    def _extent(self) -> str:
        if self.labels is not None:
            return "has no such vertex"
        return f"has the vertices {self.first} to {self.first + self.size - 1}" if self.size else "has no vertices"
