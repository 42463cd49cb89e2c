"""Reads pandas, Polars and Arrow columns, through Arrow."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import CONVERSION_ERRORS, exact_array
from warpwood.arrays.batch import Batch
from warpwood.arrays.chunks import large_type, one_array
from warpwood.arrays.memory import INT64, DType, HostArray, plain
from warpwood.arrays.objects import is_pandas, loaded, read_objects


def is_polars(column: object) -> bool:
    return isinstance(column, loaded("polars", "Series"))


def unnamed(column: Any) -> Any:
    """Return a Polars column without its name. Most methods look the name up, and would read `^...$` as a pattern."""
    return column.alias("")


def numpy_dtype(column: Any) -> DType | None:
    """Return the dtype of a pandas column that NumPy backs, or None for one of pandas' own dtypes."""
    is_wrapper = type(column) is sys.modules["pandas"].arrays.NumpyExtensionArray
    dtype = column.dtype.numpy_dtype if is_wrapper else column.dtype
    return dtype if isinstance(dtype, np.dtype) else None


def python_objects(column: Any) -> HostArray | None:
    """Return the items of a column of Python objects, or None for any other column."""
    if is_pandas(column) and column.dtype.kind == "O" and str(column.dtype) == "object":
        return np.asarray(column.to_numpy())
    if is_polars(column) and str(column.dtype) == "Object":
        return np.fromiter(column.to_list(), object, len(column))
    return None


def objects_with_nulls(column: Any) -> HostArray | None:
    """Return `python_objects`, with None wherever pandas sees a missing value, such as NaN among strings."""
    objects = python_objects(column)
    if objects is None or not is_pandas(column):
        return objects
    return np.where(sys.modules["pandas"].isna(objects), np.array(None), objects)


def as_arrow(column: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """Return the same values in Arrow, with their chunks and encoding. Raises TypeError if Arrow cannot hold them."""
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


def to_arrow(column: Any, name: str) -> pa.Array:
    """Return one Arrow array with no dictionary or run-end encoding. UUIDs become their bytes."""
    array = pa.repeat(column, 1) if isinstance(column, pa.Scalar) else as_arrow(column, name)
    try:
        if pa.types.is_run_end_encoded(array.type):
            import pyarrow.compute as pc

            array = pc.run_end_decode(array)
        array = one_array(array)
        if pa.types.is_dictionary(array.type):
            # Arrow cannot take from views, and 32-bit offsets may not hold every row's string.
            array = array.dictionary.cast(large_type(array.dictionary.type)).take(array.indices)
        return array.storage if getattr(array.type, "extension_name", None) == "arrow.uuid" else array
    except (pa.ArrowInvalid, pa.ArrowTypeError, NotImplementedError) as error:
        raise TypeError(f"{name} is a kind of column that Arrow cannot read: {error}") from None


def arrow_memory(column: Any) -> pa.Array | pa.ChunkedArray | None:
    """Return the column without a copy, or None unless it lies in Arrow's memory. Of Polars, only strings count."""
    array = getattr(column, "array", column) if is_pandas(column) else column
    if isinstance(array, loaded("pandas.arrays", "ArrowExtensionArray")):
        return array.__arrow_array__()
    if is_polars(array) and str(array.dtype) in ("String", "Binary"):
        return pa.chunked_array(array)
    return array if isinstance(array, pa.Array | pa.ChunkedArray) else None


def split_categories(column: Any) -> tuple[Any, HostArray] | None:
    """Return a column's categories, and each row's position among them or -1. None if it is not categorical."""
    if is_pandas(column) and str(column.dtype) == "category":
        array = getattr(column, "array", column)
        return array.categories, plain(array.codes)
    if is_polars(column) and str(column.dtype).startswith(("Categorical", "Enum")):
        if hasattr(column.cat, "to"):
            return _split_polars_categories(unnamed(column))
        column = column.to_arrow()
    if (chunks := arrow_memory(column)) is None or not (pa.types.is_dictionary(chunks.type) and len(chunks)):
        return None
    array = one_array(chunks)
    codes = array.indices.cast(pa.int64()).fill_null(-1) if array.null_count else array.indices
    return array.dictionary, plain(codes.to_numpy())


def _split_polars_categories(column: Any) -> tuple[Any, HostArray] | None:
    """As `split_categories`. Polars may share codes between columns, so some categories may be unused here."""
    physical = column.to_physical()
    last = physical.max()
    if last is None or last >= len(column):
        return None
    categories = type(column)(np.arange(last + 1), dtype=physical.dtype).cat.to(column.dtype, strict=False).cast(str)
    return categories, plain((physical.cast(int).fill_null(-1) if column.null_count() else physical).to_numpy())


def sorted_positions(array: pa.Array) -> HostArray:
    import pyarrow.compute as pc

    return np.frombuffer(pc.sort_indices(array).buffers()[1], INT64, len(array)) if len(array) else np.empty(0, INT64)


def nulls_of(array: pa.Array | pa.ChunkedArray) -> HostArray | None:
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


def _read_arrow(array: pa.Array, name: str) -> Batch:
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
