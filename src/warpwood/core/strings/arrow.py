"""Reads strings and lists of integers through Arrow, whose columns already are (symbols, offsets)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from warpwood.arrays.chunks import LARGE_STRINGS, one_array
from warpwood.arrays.columns import nulls_of, objects_with_nulls, read_number_column, to_arrow
from warpwood.arrays.memory import INT32, INT64, UINT8, HostArray, Shape, plain, position
from warpwood.arrays.numbers import read_integers
from warpwood.arrays.objects import is_column, is_null
from warpwood.core.strings.sequences import MAX_SYMBOL, Kind, Sequences

BYTES = (bytes, bytearray, memoryview)
ARROW_TYPES = {"text": pa.large_string(), "bytes": pa.large_binary(), "integer sequences": pa.large_list(pa.int64())}
STRING_KINDS: dict[Any, Kind] = {pa.large_string(): "text", pa.large_binary(): "bytes"}
VIEWS, VIEW_BYTES = (pa.string_view(), pa.binary_view()), 16


def string_kind(kind: pa.DataType) -> Kind | None:
    """Returns "text" or "bytes", or None for a type that holds no strings of varying length."""
    return STRING_KINDS.get(LARGE_STRINGS.get(kind, kind))


def string_buffers(strings: pa.Array) -> tuple[HostArray, HostArray | None]:
    """Returns the bytes and offsets of strings without a copy; or for views, the bytes of the views and None."""
    _, bounds, *contents = strings.buffers()
    first, last = strings.offset, strings.offset + len(strings)
    if strings.type in VIEWS:
        return np.frombuffer(bounds, UINT8)[first * VIEW_BYTES : last * VIEW_BYTES], None
    width = INT64 if strings.type in STRING_KINDS else INT32
    return np.frombuffer(contents[0] or b"", UINT8), np.frombuffer(bounds, width, last + 1)[first:]


def view_addresses(strings: pa.Array) -> tuple[int, ...]:
    """Returns the addresses of the buffers that string views point into; none for other strings."""
    return tuple(buffer.address if buffer else 0 for buffer in strings.buffers()[2:]) if strings.type in VIEWS else ()


def read_strings(column: pa.Array | pa.ChunkedArray, kind: Kind) -> Sequences:
    """Returns the strings as bytes and offsets. One array that is laid out like that is not copied."""
    if not len(column):  # an empty column need not have buffers
        return Sequences(kind, (0,), plain(np.empty(0, UINT8)), plain(np.zeros(1, INT64)))
    large = ARROW_TYPES[kind]
    array = one_array(column if column.type in (pa.string(), pa.binary(), large) else column.cast(large))
    symbols, offsets = string_buffers(array)
    assert offsets is not None
    symbols, offsets = symbols[offsets[0] : offsets[-1]], offsets - offsets[0] if offsets[0] else offsets
    return Sequences(kind, (len(array),), plain(symbols), plain(offsets), nulls_of(array))


def is_string_column(column: Any) -> bool:
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return False
    can_slice = hasattr(column, "__getitem__") and not isinstance(column, pa.Scalar)
    try:
        kind = to_arrow(column[:1] if can_slice else column, "the column").type
    except TypeError:  # the reader of numbers raises it again, with the column's name
        return False
    return bool(string_kind(kind) or pa.types.is_fixed_size_binary(kind))


def read_through_arrow(data: Any, name: str) -> Sequences:
    if is_column(data) and (objects := objects_with_nulls(data)) is not None:
        data = objects
    if is_column(data):
        array = to_arrow(data, name)
        return _read_arrow(array, () if isinstance(data, pa.Scalar) else (len(array),), name)
    if isinstance(data, (str, *BYTES)) or is_null(data):
        return _read_items([data], (), name)
    if isinstance(data, np.ndarray):
        # Arrow would cut NumPy's fixed-width strings at their first zero byte.
        return _read_items(data.reshape(-1).tolist(), data.shape, name)
    if not isinstance(data, Iterable) or isinstance(data, set | frozenset | Mapping):
        raise TypeError(f"{name} must be a list, array or column of strings or sequences, not {type(data).__name__}")
    items = data if isinstance(data, list) else list(data)
    if items and isinstance(items[0], int | np.integer):
        return Sequences("integer sequences", (), read_integers(items, name).values, None)
    return _read_items(items, (len(items),), name)


def _kind_of_type(item_type: type) -> Kind | None:
    if issubclass(item_type, str):
        return "text"
    if issubclass(item_type, BYTES):
        return "bytes"
    return "integer sequences" if issubclass(item_type, list | tuple | range | np.ndarray) else None


def _read_items(items: list[Any], shape: Shape, name: str) -> Sequences:
    # Arrow would quietly turn text into bytes, or bytes into integers, to make a mixed list fit.
    types = set(map(type, items)) - {type(None)}
    kinds = set(map(_kind_of_type, types))
    arrays = {kind for kind in types - {np.ndarray} if kind is np.ma.MaskedArray or hasattr(kind, "__dlpack__")}
    if arrays:
        return _read_items([item.tolist() if type(item) in arrays else item for item in items], shape, name)
    if None in kinds and any(is_null(item) and item is not None for item in items):
        return _read_items([None if is_null(item) else item for item in items], shape, name)
    if None in kinds or len(kinds) > 1:
        _raise_for_bad_item(items, shape, name)
    kind = kinds.pop() if kinds else None
    try:
        # Integer sequences are left to inference, since a stated type would accept 1.0 as a symbol.
        array = pa.array(items, ARROW_TYPES[kind] if kind in ("text", "bytes") else None, from_pandas=False)
        return _read_arrow(to_arrow(array, name), shape, name)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        if kind != "integer sequences":
            _raise_for_bad_item(items, shape, name)
    # Sequences of several integer dtypes are fine, though Arrow infers no type for them.
    _check_symbols(items, shape, name)
    lists = [None if item is None else [int(symbol) for symbol in item] for item in items]
    return _read_arrow(pa.array(lists, ARROW_TYPES[kind]), shape, name)


def _raise_for_bad_item(items: list[Any], shape: Shape, name: str) -> NoReturn:
    """Raises an error that names the first item of another kind. The caller knows that there is one."""
    first = None
    for index, item in enumerate(items):
        if item is None:
            continue
        kind = _kind_of_type(type(item))
        first = first or kind
        if kind is None or kind != first:
            expected = f"but those before are {first}" if first else "not text, bytes or a sequence of integers"
            raise TypeError(f"{name}{position(index, shape)} is {item!r:.60}, {expected}")
        if kind == "text" and item.encode(errors="replace").decode() != item:
            raise ValueError(f"{name}{position(index, shape)} holds a lone surrogate, which UTF-8 cannot store")
    raise TypeError(f"{name} cannot be read as {first}")


def _check_symbols(items: list[Any], shape: Shape, name: str) -> None:
    for index, item in enumerate(items):
        for symbol in () if item is None else item:
            if isinstance(symbol, bool) or not isinstance(symbol, int | np.integer):
                raise TypeError(f"{name}{position(index, shape)} holds {symbol!r:.60}, which is not an integer")
            if not 0 <= symbol <= MAX_SYMBOL:
                raise ValueError(f"{name}{position(index, shape)} holds {symbol}; symbols run from 0 to 2^31 - 1")


def _read_arrow(array: pa.Array, shape: Shape, name: str) -> Sequences:
    kind, types, nulls = array.type, pa.types, nulls_of(array)
    # pandas gives the dtype float64 to a column of text that has no values.
    if types.is_null(kind) or (types.is_floating(kind) and array.null_count == len(array)):
        return Sequences(None, shape, plain(np.empty(0, UINT8)), plain(np.zeros(len(array) + 1, INT64)), nulls)
    if strings := "bytes" if types.is_fixed_size_binary(kind) else string_kind(kind):
        read = read_strings(array, strings)
        read.shape = shape
        return read
    element = getattr(kind, "value_type", None)
    if element is None or not (types.is_integer(element) or types.is_null(element)):
        raise TypeError(f"{name} must be one column of text, bytes or lists of integers, not {kind}")
    offsets = np.zeros(len(array) + 1, INT64)
    np.cumsum(array.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    symbols = read_number_column(array.flatten(), name)
    if symbols.nulls is not None:
        row = int(np.searchsorted(offsets, np.argmax(symbols.nulls), side="right")) - 1
        raise ValueError(f"{name}{position(row, shape)} holds a null symbol")
    return Sequences("integer sequences", shape, symbols.values, plain(offsets), nulls)
