"""Reads a column of labels, such as `by`, and puts it on a device."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, UINT8, A, Shape, plain
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.objects import first_object, is_column, is_null, loaded
from warpwood.arrays.order import has_nan, is_float
from warpwood.core.labels.layout import Chunks, Piece, code_dtype
from warpwood.core.strings.keys import put_keys, quote_key
from warpwood.core.strings.read import holds_strings, read_keys
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.core.strings.strings import Strings
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest, item_at
from warpwood.devices.threads import cast, map_ranges, run_tasks
from warpwood.system.forks import LazyModule, blocks_forks

arrow = LazyModule("warpwood.core.strings.arrow")
chunks = LazyModule("warpwood.arrays.chunks")
columns = LazyModule("warpwood.arrays.columns")
dictionary = LazyModule("warpwood.core.labels.cpu.dictionary")

Read: TypeAlias = Batch | Sequences

LONG_COLUMN = 1 << 17  # strings, from which dictionary encoding or several threads pay
PART_STRINGS = 1 << 15  # that are worth waking a thread for
FEWEST_IN_CHUNK = 256  # strings, on average, that are worth a kernel call for each chunk


@dataclass(slots=True)
class Categorical(Batch):
    """A batch of codes: positions among the categories, or -1 for a null. Their dtype is that of `code_dtype`."""

    categories: Any = None  # a `Read`, and never None


def read_group_labels(data: object, name: str) -> Read:
    """Read numbers, times, strings or UUIDs, which count as their bytes. NaN and NaT count as nulls."""
    return copied(read_in_place(data, name))


def read_in_place(data: object, name: str) -> Read | Chunks:
    """As `read_group_labels`, but a long column of many or long strings stays in Arrow's memory."""
    if is_column(data) and (encoded := _read_categorical(data, name) or _read_long_strings(data)):
        return encoded
    data = with_uuids_as_bytes(data, name)
    read = read_keys(data, name) if isinstance(data, Strings) or holds_strings(data) else read_numbers(data, name)
    if isinstance(read, Batch) and not read.on_gpu and (nulls := read.missing()) is not read.nulls:
        read.nulls, read.typed = nulls, not np.all(nulls)
    return read


def may_have_nulls(read: Read) -> bool:
    """Whether some label may be null. Floats on a GPU may be, since the host cannot tell whether they are NaN."""
    return read.nulls is not None or (isinstance(read, Batch) and read.on_gpu and has_nan(read.values.dtype))


def _read_categorical(column: object, name: str) -> Categorical | None:
    """Returns None unless the column has categories, none of them null, and no more of them than rows."""
    parts = columns.split_categories(column)
    if parts is None or not 0 < len(parts[0]) <= parts[1].size:
        return None
    categories, codes = read_group_labels(parts[0], name), parts[1]
    if categories.nulls is not None or isinstance(categories, Categorical):  # Arrow lets categories repeat
        return None
    codes = plain(cast(codes, code_dtype(len(parts[0]))))
    return Categorical(codes, nulls=codes < 0 if codes.min() < 0 else None, categories=categories)


@blocks_forks
def _read_long_strings(column: object) -> Categorical | Chunks | None:
    """Dictionary-encode a long column of few, short strings, or leave it in place. Returns None for any other."""
    strings = columns.arrow_memory(column)
    if strings is None or not (kind := arrow.string_kind(strings.type)) or len(strings) < LONG_COLUMN:
        return None
    parts, nulls = chunks.chunks_of(strings), columns.nulls_of(strings)
    if len(parts) * FEWEST_IN_CHUNK > len(strings) or sys.byteorder != "little":
        return None
    pieces = [Piece._make((*arrow.string_buffers(part), arrow.view_addresses(part))) for part in parts]
    if strings.null_count < len(strings) and (encoded := dictionary.encode(pieces, kind)):
        codes, categories = encoded
        if nulls is not None:
            codes[nulls] = -1
        return Categorical(plain(codes), nulls=nulls, categories=categories)
    return Chunks(kind, strings, pieces, nulls)


def copied(read: Read | Chunks) -> Read:
    """Return strings that lie in Arrow's memory as one run of bytes, which they may be already."""
    if not isinstance(read, Chunks):
        return read
    if read.pieces[0].offsets is not None:
        strings: Sequences = arrow.read_strings(read.column, read.kind)
        return strings
    copies = map_ranges(lambda rows: arrow.read_strings(read.column[rows], read.kind), read.count, PART_STRINGS)
    return Sequences(read.kind, read.shape, *_concatenate(copies), read.nulls)


def with_uuids_as_bytes(data: Any, name: str) -> Any:
    """Replace Python's UUIDs, if the labels are those, with their bytes."""
    uuid = loaded("uuid", "UUID")
    if isinstance(data, uuid):
        return data.bytes
    items = columns.python_objects(data) if is_column(data) else data
    if not (isinstance(items, list | tuple) or (isinstance(items, np.ndarray) and items.dtype == object)):
        return data
    if not isinstance(first_object(items), uuid):
        return data
    for row, item in enumerate(items):
        if not (isinstance(item, uuid) or is_null(item) or item != item):
            raise TypeError(f"{name}[{row}] is {item!r:.60}, but those before are UUIDs")
    return [item.bytes if isinstance(item, uuid) else None for item in items]


def _concatenate(parts: list[Sequences]) -> tuple[Any, Any]:
    """Concatenate strings, with a thread for each part. Returns their symbols and offsets."""
    if len(parts) == 1:
        return parts[0].symbols, parts[0].offsets
    rows, starts = np.cumsum([(0, 0), *((part.count, part.symbols.size) for part in parts)], axis=0).T
    symbols, offsets = np.empty(starts[-1], UINT8), np.zeros(rows[-1] + 1, INT64)

    def copy(index: int) -> None:
        symbols[starts[index] : starts[index + 1]] = parts[index].symbols
        np.add(np.asarray(parts[index].offsets)[1:], starts[index], out=offsets[rows[index] + 1 : rows[index + 1] + 1])

    run_tasks(copy, len(parts))
    return plain(symbols), plain(offsets)


@dataclass(slots=True)
class Column:
    name: str
    kind: str | None  # None if there are only nulls
    shape: Shape
    labels: Any  # flat numbers or times, or `Keys`
    nulls: Any = None  # flat bools, one for each of `labels`
    codes: Any = None  # If not None, `labels` holds categories, and these are the positions among them.

    @classmethod
    def put(cls, backend: Backend[A], read: Read | Chunks, name: str) -> Column:
        """`Chunks` can only be looked up, and only on the CPU."""
        if isinstance(read, Chunks):
            return cls(name, read.kind, read.shape, read, read.nulls)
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
        """Return the first entries of a column that has no codes."""
        labels, nulls = self.labels, None if self.nulls is None else self.nulls[:count]
        if isinstance(labels, Keys):
            assert labels.offsets is not None
            labels = Keys(labels.symbols, labels.offsets[: count + 1], 0, count, nulls)
        return replace(self, labels=labels if isinstance(labels, Keys) else labels[:count], nulls=nulls)

    def describe(self, backend: Backend[A], place: int) -> str:
        """Return one label as text, for a message."""
        if self.nulls is not None and item_at(backend, self.nulls, place):
            return "null"
        if isinstance(self.labels, Keys):
            return quote_key(backend, self.labels, place)
        return str(item_at(backend, self.labels, place))
