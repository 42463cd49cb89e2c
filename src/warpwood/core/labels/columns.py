"""A caller's column of labels, read and put on a device."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, DType, HostArray, Shape, plain
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.objects import is_column
from warpwood.arrays.order import has_nan, is_float
from warpwood.arrays.sequence_reader import holds_strings
from warpwood.arrays.sequences import Sequences
from warpwood.core.sequences import put_keys, quote_key
from warpwood.core.strings import Strings, read_keys
from warpwood.devices.protocols import Backend, Keys
from warpwood.devices.steps import as_widest, item_at
from warpwood.devices.threads import cast, run_tasks, split
from warpwood.system.forks import blocks_forks

Read: TypeAlias = Batch | Sequences

PART_STRINGS = 1 << 15  # that are worth waking a thread for
ENCODED_STRINGS = 1 << 17  # from here on, a column of strings may repay dictionary encoding


@dataclass(slots=True)
class Categorical(Batch):
    """Its values are codes: places among the categories, or -1 for a null. `code_for` gives their dtype."""

    categories: Any = None  # a `Read`


def read_group_labels(data: Any, name: str) -> Read:
    """Numbers, times or strings. NaN and NaT are nulls."""
    if is_column(data) and (categorical := _read_categorical(data, name) or _dictionary_encoded(data)):
        return categorical
    data = _with_plain_strings(data) if is_column(data) else data
    read = read_keys(data, name) if isinstance(data, Strings) or holds_strings(data) else read_numbers(data, name)
    if isinstance(read, Batch) and not read.on_gpu and has_nan(read.values.dtype):
        nulls = np.asarray(np.isnan(np.asarray(read.values)) | (False if read.nulls is None else read.nulls))
        if nulls.any():
            read.nulls, read.typed = nulls, not nulls.all()
    return read


def code_for(count: int) -> DType:
    """The dtype of codes for so many labels. Narrow ones spare memory, but each dtype has kernels of its own."""
    return np.dtype(np.int16) if count <= np.iinfo(np.int16).max else INT64


def may_have_nulls(read: Read) -> bool:
    """The host cannot tell whether floats on a GPU are NaN."""
    return read.nulls is not None or (isinstance(read, Batch) and read.on_gpu and has_nan(read.values.dtype))


@blocks_forks
def encode_together(first: Read, second: Read) -> tuple[HostArray, HostArray, int] | None:
    """Codes from one dictionary for two columns on the host, and its size. None unless they have few, short strings."""
    if not (isinstance(first, Sequences) and isinstance(second, Sequences) and first.kind == second.kind):
        return None
    if max(first.count, second.count) >= ENCODED_STRINGS:  # so long a column was tried as it was read
        return None
    from warpwood.core.labels.cpu import dictionary

    chunks: list[Any] = [(read.symbols, read.offsets) for read in (first, second)]
    if (encoded := dictionary.encode(chunks, first.kind)) is None:
        return None
    sides = np.split(encoded[0], [first.count])
    for codes, read in zip(sides, (first, second), strict=True):
        if read.nulls is not None:
            codes[np.asarray(read.nulls)] = -1
    return sides[0], sides[1], encoded[1].count


@blocks_forks
def _with_plain_strings(column: Any) -> Any:
    """A long column of string views, as Polars has them, is copied on every core."""
    from warpwood.arrays.columns import has_views, plain_strings

    bounds = split(len(column), PART_STRINGS, per_thread=1) if has_views(column) and isinstance(column, Sized) else []
    return plain_strings(column, bounds, run_tasks) if len(bounds) > 2 else column


@blocks_forks
def _read_categorical(column: Any, name: str) -> Categorical | None:
    """None unless the codes spare work, and tell every null."""
    from warpwood.arrays.columns import split_categories

    parts = split_categories(column)
    if parts is None or not 0 < len(parts[0]) <= parts[1].size:
        return None
    categories, codes = read_group_labels(parts[0], name), parts[1]
    if categories.nulls is not None or isinstance(categories, Categorical):  # Arrow lets categories repeat
        return None
    codes = plain(cast(codes, code_for(len(parts[0]))))
    return Categorical(codes, nulls=codes < 0 if codes.min() < 0 else None, categories=categories)


@blocks_forks
def _dictionary_encoded(column: Any) -> Categorical | None:
    """None unless it is a long column of few, short strings."""
    from warpwood.arrays.columns import nulls_of, string_buffers

    is_long = isinstance(column, Sized) and len(column) >= ENCODED_STRINGS
    if not is_long or (strings := string_buffers(column)) is None or strings.column.null_count == len(column):
        return None
    from warpwood.core.labels.cpu import dictionary

    if (encoded := dictionary.encode(strings.chunks, strings.kind)) is None:
        return None
    (codes, categories), nulls = encoded, nulls_of(strings.column)
    if nulls is not None:
        codes[nulls] = -1
    return Categorical(plain(codes), nulls=nulls, categories=categories)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str | None  # None if there are only nulls
    shape: Shape
    labels: Any  # flat numbers or times, or `Keys`
    nulls: Any = None  # flat bools, one for each of `labels`
    codes: Any = None  # If there are any, `labels` holds categories, and these say which each entry has.

    @classmethod
    def put(cls, backend: Backend[Any], read: Read, name: str) -> Column:
        if isinstance(read, Sequences):
            strings = put_keys(backend, read)
            return cls(name, read.kind, read.shape, strings, strings.nulls)
        if isinstance(read, Categorical):
            codes = backend.convert(read.values, INT64)[0] if backend.is_gpu else read.values
            return replace(cls.put(backend, read.categories, name), shape=read.shape, codes=codes)
        labels, primitives = backend.put(read.values).reshape(-1), backend.primitives
        nulls = None if read.nulls is None else backend.put(read.nulls.reshape(-1))
        if not is_float(labels.dtype):
            return cls(name, "integers" if read.kind == "numbers" else read.kind, read.shape, labels, nulls)
        labels = as_widest(backend, labels)
        labels = backend.put(primitives.decode(primitives.encode(labels), labels.dtype))  # so that -0.0 is 0.0
        nulls = primitives.is_nan(labels) if read.on_gpu else nulls
        return cls(name, "floats" if read.typed else None, read.shape, labels, nulls)

    def head(self, count: int) -> Column:
        """The first entries of a column that has no codes."""
        labels, nulls = self.labels, None if self.nulls is None else self.nulls[:count]
        if isinstance(labels, Keys):
            assert labels.offsets is not None
            labels = Keys(labels.symbols, labels.offsets[: count + 1], 0, count, nulls)
        return replace(self, labels=labels if isinstance(labels, Keys) else labels[:count], nulls=nulls)

    def describe(self, backend: Backend[Any], place: int) -> str:
        """One label, for a message."""
        if self.nulls is not None and item_at(backend, self.nulls, place):
            return "null"
        if isinstance(self.labels, Keys):
            return quote_key(backend, self.labels, place)
        return str(item_at(backend, self.labels, place))
