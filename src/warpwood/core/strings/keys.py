"""Strings and integer sequences on a device."""

from __future__ import annotations

from typing import Any

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import BOOL, INT64, A, GpuArray
from warpwood.arrays.objects import pandas_index
from warpwood.core.answers import Origin, lists_to_caller
from warpwood.core.ragged import Ragged
from warpwood.core.strings.sequences import Keys, Sequences, to_arrow_strings
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, copy_of, item_at, ranges
from warpwood.system.forks import LazyModule

frames = LazyModule("warpwood.arrays.frames")

SHOWN_BYTES = 60  # bytes of a string that an error message quotes


def put_keys(backend: Backend[A], read: Sequences) -> Keys[A]:
    if not backend.is_gpu or type(read.symbols) is GpuArray:
        return read
    offsets = None if read.offsets is None else backend.put(read.offsets)
    nulls = None if read.nulls is None else backend.put(read.nulls)
    return Keys(backend.put(read.symbols), offsets, read.width, read.count, nulls)


def used_symbols(backend: Backend[A], keys: Keys[A]) -> tuple[A, int]:
    """Returns the symbols that belong to some key, and where they start."""
    if keys.offsets is None:
        return keys.symbols.reshape(-1), 0
    start, stop = (item_at(backend, keys.offsets, end) for end in (0, keys.count))
    return keys.symbols[start:stop], start


def offsets_of(backend: Backend[A], keys: Keys[A]) -> A:
    """Returns the offsets as int64, and computes them if the keys all have one width."""
    if keys.offsets is None:
        return backend.primitives.arange(keys.count + 1, step=keys.width)
    return backend.convert(keys.offsets, INT64)[0]


def take_keys(backend: Backend[A], keys: Keys[A], rows: A) -> Keys[A]:
    """Returns a copy of the keys in these rows, with no nulls. A row of -1 becomes the empty key."""
    primitives, bounds = backend.primitives, offsets_of(backend, keys)
    starts = primitives.take(bounds, rows)
    positions, offsets = ranges(backend, starts, primitives.subtract(primitives.take(bounds[1:], rows), starts))
    symbols = primitives.take(keys.symbols.reshape(-1), positions)
    return Keys(backend.put(symbols), backend.put(offsets), 0, rows.size, None)


def copy_keys(backend: Backend[A], keys: Keys[A]) -> Keys[A]:
    """Returns a copy that has int64 offsets, no symbols outside them, and no null flags."""
    symbols, start = used_symbols(backend, keys)
    offsets = backend.primitives.add(offsets_of(backend, keys), -start)
    return Keys(backend.put(copy_of(backend, symbols)), backend.put(offsets), 0, keys.count, None)


def join_keys(backend: Backend[A], first: Keys[A], second: Keys[A]) -> Keys[A]:
    """Concatenates two batches of keys. `first` must have int64 offsets, and no symbols outside them."""
    symbols, start = used_symbols(backend, second)
    offsets = backend.primitives.add(offsets_of(backend, second), first.symbols.size - start)
    nulls = None
    if first.nulls is not None or second.nulls is not None:
        nulls = backend.put(concatenate(backend, [_nulls_of(backend, first), _nulls_of(backend, second)]))
    symbols = concatenate(backend, [first.symbols, backend.convert(symbols, first.symbols.dtype)[0]])
    offsets = concatenate(backend, [offsets_of(backend, first), offsets[1:]])
    return Keys(backend.put(symbols), backend.put(offsets), 0, first.count + second.count, nulls)


def keys_to_caller(backend: Backend[A], keys: Keys[A], kind: str | None, caller: Batch, rows: Any) -> Any:
    """Returns keys in the caller's form: strings in Arrow, and integer sequences in a `Ragged`.

    `rows` is the argument that `caller` was read from. A `Ragged` gives an Arrow list array, and a Series a Series.
    """
    index, in_lists = pandas_index(rows), isinstance(rows, Ragged)
    if kind == "integer sequences":
        if index is None and not in_lists:
            return lists_to_caller(backend, keys.symbols, keys.offsets, caller, single=not caller.shape)
        column = lists_to_caller(backend, keys.symbols, keys.offsets, Origin()).to_arrow()
    else:
        nulls = None if keys.nulls is None else backend.fetch(keys.nulls)
        column = to_arrow_strings(kind, backend.fetch(keys.symbols), backend.fetch(offsets_of(backend, keys)), nulls)
    if in_lists:
        return frames.as_arrow_lists(column, rows._host_offsets().astype(INT64))
    if index is not None:
        return frames.as_series(column, index)
    return column if caller.shape else column[0].as_py()


def quote_key(backend: Backend[A], strings: Keys[A], index: int) -> str:
    """Returns the start of a string, for a message."""
    assert strings.offsets is not None
    start, stop = (item_at(backend, strings.offsets, end) for end in (index, index + 1))
    shown = backend.fetch(strings.symbols[start : min(stop, start + SHOWN_BYTES)])
    return repr(shown.tobytes().decode(errors="ignore"))


def _nulls_of(backend: Backend[A], keys: Keys[A]) -> A:
    return backend.primitives.full(keys.count, False, BOOL) if keys.nulls is None else keys.nulls
