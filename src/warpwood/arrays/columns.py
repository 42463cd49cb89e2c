"""Reads pandas, Polars and Arrow columns, by way of Arrow."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import CONVERSION_ERRORS, exact_array
from warpwood.arrays.batch import Batch
from warpwood.arrays.chunks import one_array
from warpwood.arrays.memory import INT32, INT64, UINT8, DType, HostArray, plain
from warpwood.arrays.objects import is_pandas, loaded, read_objects
from warpwood.arrays.sequences import Kind

STRING_KINDS: dict[Any, Kind] = {pa.large_string(): "text", pa.large_binary(): "bytes"}
VIEW_BYTES = 16
FEWEST_IN_CHUNK = 256  # strings, on average, that repay a call for each chunk


def is_polars(column: Any) -> bool:
    return isinstance(column, loaded("polars", "Series"))


def unnamed(column: Any) -> Any:
    """A Polars column whose methods are safe to call. Most look it up by name, and `^...$` would be a pattern."""
    return column.alias("")


def numpy_dtype(column: Any) -> DType | None:
    """The dtype of a pandas column that NumPy backs, or None for one of pandas' own dtypes."""
    is_wrapper = type(column) is sys.modules["pandas"].arrays.NumpyExtensionArray
    dtype = column.dtype.numpy_dtype if is_wrapper else column.dtype
    return dtype if isinstance(dtype, np.dtype) else None


def python_objects(column: Any) -> HostArray | None:
    """The items of a column that holds Python objects, which Arrow would misread."""
    if is_pandas(column) and str(column.dtype) == "object":
        return np.asarray(column.to_numpy())
    if is_polars(column) and str(column.dtype) == "Object":
        return np.fromiter(column.to_list(), object, len(column))
    return None


def objects_with_nulls(column: Any) -> HostArray | None:
    """`python_objects`, with None wherever pandas sees a missing value, such as NaN among strings."""
    objects = python_objects(column)
    if objects is None or not is_pandas(column):
        return objects
    return np.where(sys.modules["pandas"].isna(objects), np.array(None), objects)


def as_arrow(column: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """The same values in Arrow, with their chunks and encoding. Raises TypeError if Arrow cannot hold them."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    objects = objects_with_nulls(column)
    try:
        if objects is not None:
            return exact_array(objects.tolist())
        if is_pandas(column) and str(column.dtype) == "category":
            array = getattr(column, "array", column)
            codes, categories = pa.array(array.codes, mask=array.codes < 0), as_arrow(array.categories, name)
            return pa.DictionaryArray.from_arrays(codes, one_array(categories), ordered=array.ordered)
        if is_polars(column):
            return column.to_arrow()
        is_whole = is_pandas(column) or hasattr(column, "__arrow_c_array__")
        return pa.array(column) if is_whole else pa.chunked_array(column)
    except CONVERSION_ERRORS as error:
        holds = "is a kind of column" if objects is None else "holds Python objects"
        raise TypeError(f"{name} {holds} that Arrow cannot read: {error}") from None


def to_arrow(column: Any, name: str) -> Any:
    """One Arrow array with no dictionary or run-end encoding."""
    try:
        return _to_arrow(pa.repeat(column, 1) if isinstance(column, pa.Scalar) else as_arrow(column, name))
    except (pa.ArrowInvalid, pa.ArrowTypeError, NotImplementedError) as error:
        raise TypeError(f"{name} is a kind of column that Arrow cannot read: {error}") from None


def _to_arrow(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = one_array(column)
        # Arrow cannot take from views, and 32-bit offsets may not hold every row's string.
        return column.dictionary.cast(_joinable(column.dictionary.type)).take(column.indices)
    if pa.types.is_run_end_encoded(column.type):
        import pyarrow.compute as pc

        column = pc.run_end_decode(column)
    return one_array(column)


def without_empty_chunks(column: Any) -> Any:
    """One that is a slice can point past its buffers, and then cannot be joined to the others."""
    return pa.chunked_array([chunk for chunk in column.chunks if len(chunk)], column.type)


class StringBuffers(NamedTuple):
    """The memory of a column of strings, as it lies."""

    kind: Kind
    chunks: list[tuple[HostArray, HostArray | None]]  # each one's bytes and offsets, or its views' bytes and None
    column: Any  # in Arrow


def string_buffers(column: Any) -> StringBuffers | None:
    """None unless the column already holds strings in Arrow's memory, in chunks that are not tiny."""
    array = getattr(column, "array", column) if is_pandas(column) else column
    if isinstance(array, loaded("pandas.arrays", "ArrowExtensionArray")):
        array = array.__arrow_array__()
    elif isinstance(array, pa.Array) or has_views(array):
        array = pa.chunked_array([array] if isinstance(array, pa.Array) else array)
    if not isinstance(array, pa.ChunkedArray) or array.num_chunks * FEWEST_IN_CHUNK > len(array):
        return None
    kind = STRING_KINDS.get(_joinable(array.type))
    array = without_empty_chunks(array)
    return kind and StringBuffers(kind, list(map(_buffers_of, array.chunks)), array)


def _buffers_of(strings: Any) -> tuple[HostArray, HostArray | None]:
    _, bounds, *contents = strings.buffers()
    first, last = strings.offset, strings.offset + len(strings)
    if has_views(strings):
        return np.frombuffer(bounds, UINT8)[first * VIEW_BYTES : last * VIEW_BYTES], None
    width = INT64 if strings.type in STRING_KINDS else INT32
    return np.frombuffer(contents[0] or b"", UINT8), np.frombuffer(bounds, width, last + 1)[first:]


def has_views(column: Any) -> bool:
    """Whether a column holds strings as views, and not as one run of bytes."""
    if is_polars(column):
        return str(column.dtype) in ("String", "Binary")
    return getattr(column, "type", None) in (pa.string_view(), pa.binary_view())


def plain_strings(column: Any, bounds: list[int], run_tasks: Callable[[Callable[[int], object], int], None]) -> Any:
    """Such a column as one array of large strings. Each task copies the rows between two of the bounds."""
    views = pa.chunked_array([column] if isinstance(column, pa.Array) else column)
    kind, parts = _joinable(views.type), [None] * (len(bounds) - 1)
    offsets = np.empty(len(views) + 1, INT64)
    offsets[0] = 0

    def cast(part: int) -> None:
        start, stop = bounds[part : part + 2]
        array = _to_arrow(views[start:stop]).cast(kind)
        own = np.frombuffer(array.buffers()[1], INT64)[array.offset :][: len(array) + 1]
        np.subtract(own[1:], own[0], out=offsets[start + 1 : stop + 1])
        parts[part] = np.frombuffer(array.buffers()[2] or b"", UINT8)[own[0] : own[-1]]  # type: ignore[call-overload]

    run_tasks(cast, len(parts))
    starts = np.cumsum([0, *offsets[bounds[1:]]])
    symbols = np.empty(starts[-1], UINT8)

    def join(part: int) -> None:
        symbols[starts[part] : starts[part + 1]] = parts[part]
        offsets[bounds[part] + 1 : bounds[part + 1] + 1] += starts[part]

    run_tasks(join, len(parts))
    validity = views.is_valid().combine_chunks().buffers()[1] if views.null_count else None
    return pa.Array.from_buffers(kind, len(views), [validity, pa.py_buffer(offsets), pa.py_buffer(symbols)])


def split_categories(column: Any) -> tuple[Any, HostArray] | None:
    """Of a categorical column: its categories, and each row's place among them or -1. None for any other column."""
    if is_pandas(column):
        array = getattr(column, "array", column)
        if isinstance(array, sys.modules["pandas"].Categorical):
            return array.categories, plain(array.codes)
        if not isinstance(array.dtype, sys.modules["pandas"].ArrowDtype):
            return None
        column = pa.array(array)
    elif is_polars(column) and str(column.dtype).startswith(("Categorical", "Enum")):
        if hasattr(column.cat, "to"):
            return _split_polars_categories(unnamed(column))
        column = column.to_arrow()
    if not isinstance(column, pa.Array | pa.ChunkedArray) or not pa.types.is_dictionary(column.type):
        return None
    if not len(column):
        return None
    if isinstance(column, pa.ChunkedArray):
        column = one_array(column)
    codes = column.indices.cast(pa.int64()).fill_null(-1) if column.null_count else column.indices
    return column.dictionary, plain(codes.to_numpy())


def _split_polars_categories(column: Any) -> tuple[Any, HostArray] | None:
    """Its codes may be shared with other columns, so some of the categories may be theirs."""
    physical = column.to_physical()
    last = physical.max()
    if last is None or last >= len(column):
        return None
    categories = type(column)(np.arange(last + 1), dtype=physical.dtype).cat.to(column.dtype, strict=False).cast(str)
    return categories, plain((physical.cast(int).fill_null(-1) if column.null_count() else physical).to_numpy())


def is_string_column(column: Any) -> bool:
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return False
    kind = to_arrow(
        column[:1] if hasattr(column, "__getitem__") and not isinstance(column, pa.Scalar) else column, "the column"
    ).type
    return _joinable(kind) in STRING_KINDS or bool(pa.types.is_fixed_size_binary(kind))


def sorted_positions(array: Any) -> HostArray:
    import pyarrow.compute as pc

    return np.frombuffer(pc.sort_indices(array).buffers()[1], INT64, len(array)) if len(array) else np.empty(0, INT64)


def nulls_of(array: Any) -> HostArray | None:
    return plain(array.is_null().to_numpy(zero_copy_only=False)) if array.null_count else None


def read_number_column(column: Any, name: str) -> Batch:
    if (objects := python_objects(column)) is not None:
        return read_objects(objects, name)
    if is_pandas(column):
        # In a column that NumPy backs, NaN and NaT are values, but Arrow would take them for nulls.
        if numpy_dtype(column) is not None:
            return Batch(plain(column.to_numpy()))
        if isinstance(column.dtype, sys.modules["pandas"].DatetimeTZDtype):
            return Batch(plain(column.to_numpy(f"M8[{column.dtype.unit}]")), zoned=True)
    batch = _read_arrow(to_arrow(column, name), name)
    if isinstance(column, pa.Scalar):
        assert isinstance(batch.values, np.ndarray)
        batch.values = batch.values.reshape(())
        batch.nulls = None if batch.nulls is None else batch.nulls.reshape(())
    return batch


def _joinable(kind: Any) -> Any:
    """The type itself, or for strings the one whose offsets cannot overflow."""
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.binary(), pa.binary_view()) else kind


def _read_arrow(array: Any, name: str) -> Batch:
    kind, types, nulls = array.type, pa.types, nulls_of(array)
    if types.is_null(kind):
        return Batch(plain(np.zeros(len(array), INT64)), nulls=nulls, typed=False)
    if types.is_boolean(kind):
        return Batch(plain(array.fill_null(False).to_numpy(zero_copy_only=False)), nulls=nulls)
    if types.is_time(kind):  # a time of day is the time since midnight
        ticks = array.view(pa.int32() if types.is_time32(kind) else pa.int64()).cast(pa.int64())
        return _read_arrow(ticks.view(pa.duration(kind.unit)), name)
    is_time = types.is_timestamp(kind) or types.is_duration(kind) or types.is_date(kind)
    if not (is_time or types.is_integer(kind) or types.is_floating(kind)):
        raise TypeError(f"{name} must be one column of bools, integers, floats or times, not {kind}")
    # Without its validity bitmap, a column of integers with nulls stays integers on the way to NumPy.
    dense = pa.Array.from_buffers(kind, len(array), [None, array.buffers()[1]], offset=array.offset)
    zoned = getattr(kind, "tz", None) is not None
    return Batch(plain(dense.to_numpy(zero_copy_only=False)), nulls=nulls, zoned=zoned)
