"""Converts columns between pandas, Polars and Arrow, without changing a value; and makes and measures them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import CONVERSION_ERRORS
from warpwood.arrays.chunks import one_array
from warpwood.arrays.columns import arrow_memory, as_arrow, is_polars, to_arrow, unnamed
from warpwood.arrays.memory import DType, HostArray, plain
from warpwood.arrays.objects import frame_columns

VIEW_BYTES = 16  # of a string view. Polars holds strings so, and its rows share the bytes of long ones.


def as_arrow_lists(values: Any, offsets: HostArray) -> pa.LargeListArray:
    """Cut a column into lists. The rows of a data frame become structs."""
    if (columns := frame_columns(values)) is None:
        values = convert_column(values, "pyarrow", "values")
    else:
        fields = {str(name): convert_column(column, "pyarrow", f"values[{name!r}]") for name, column in columns.items()}
        values = pa.StructArray.from_arrays(list(map(one_array, fields.values())), list(fields))
    return pa.LargeListArray.from_arrays(offsets, one_array(values))


def as_pandas_lists(lists: Any, item: DType) -> Any:
    """Return Arrow's lists, or a sequence of arrays, as one of pandas' arrays. Items of "U" or "S" have any length."""
    strings = {"U": pa.large_string(), "S": pa.large_binary()}
    kind = pa.large_list(strings[item.kind] if item.kind in strings else pa.from_numpy_dtype(item))
    lists = lists.cast(kind) if isinstance(lists, pa.Array) else pa.array(lists, kind)
    return sys.modules["pandas"].arrays.ArrowExtensionArray(lists)


def as_series(column: pa.Array, index: Any) -> Any:
    series = column.to_pandas()
    series.index = index
    return series


def as_table(columns: dict[str, HostArray]) -> pa.Table:
    return pa.table(columns)


def convert_column(column: Any, library: str, name: str) -> Any:
    """Return the values as a column of "pandas", "polars" or "pyarrow". Raises TypeError if that cannot hold them."""
    column = as_arrow(column, name)
    if pa.types.is_dictionary(column.type):  # or pandas and Polars would read the categories once for each chunk
        column = one_array(column)
    if library == "polars":
        return _as_polars(column, name)
    return _as_pandas(column) if library == "pandas" else column


def _as_polars(column: pa.Array | pa.ChunkedArray, name: str) -> Any:
    polars = sys.modules["polars"]
    try:
        return polars.Series(column)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
        raise TypeError(f"{name} holds {column.type}, which Polars cannot read: {error}") from None


def _as_pandas(column: pa.Array | pa.ChunkedArray) -> Any:
    """Convert to pandas. Integers become nullable, since a null would make them floats; nested types stay Arrow's."""
    pandas = sys.modules["pandas"]

    def nullable(kind: pa.DataType) -> Any:
        if pa.types.is_nested(kind):
            return pandas.ArrowDtype(kind)
        is_exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        return pandas.array(np.empty(0, kind.to_pandas_dtype())).dtype if is_exact else None

    try:
        return pa.table({"": column}).to_pandas(types_mapper=nullable)[""]
    except CONVERSION_ERRORS:  # such as a time of day with nanoseconds, which no dtype of pandas' own holds
        return pandas.Series(pandas.arrays.ArrowExtensionArray(column))


def read_stream(stream: Any, name: str) -> pa.Table:
    """Collect anything that has Arrow's stream protocol."""
    try:
        reader = pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise TypeError(f"{name} is a {type(stream).__name__}, whose Arrow stream is not a table: {error}") from None
    return reader.read_all()


def new_column(values: HostArray | pa.Array, nulls: HostArray | None, library: str) -> Any:
    """Return new values as a column of that library. Where there is a null, NumPy's values must be NaN or NaT."""
    if library == "pandas":
        return values if isinstance(values, np.ndarray) else sys.modules["pandas"].arrays.ArrowExtensionArray(values)
    if isinstance(values, np.ndarray):
        validity = None if nulls is None or not nulls.any() else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
        buffers = [validity, pa.py_buffer(values.view(np.uint8))]
        values = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, buffers)
    return convert_column(values, library, "the answer")


def missing_flags(column: Any) -> HostArray | None:
    """Return whether each value of any column is null, NaN or NaT; or None if none is."""
    if is_polars(column):
        column = unnamed(column)
        flags = (column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()).to_numpy()
    elif (array := arrow_memory(column)) is not None:
        is_encoded = pa.types.is_dictionary(array.type) or pa.types.is_run_end_encoded(array.type)
        array = to_arrow(array, "the column") if is_encoded else array
        flags = array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    else:
        flags = column.isna().to_numpy()
        if str(column.dtype).startswith("Float"):  # in which NaN may be a value
            flags = np.isnan(column.to_numpy(float, na_value=np.nan))
    return plain(flags) if flags.any() else None


def bytes_per_row(column: Any) -> float:
    """Estimate what a row takes once it has been taken from the column. What the rows share is left out."""
    if is_polars(column):
        is_shared = str(column.dtype).startswith(("String", "Binary", "Categorical", "Enum"))
        return VIEW_BYTES if is_shared else unnamed(column).estimated_size() / max(len(column), 1)
    if (array := arrow_memory(column)) is None:
        return float((column.cat.codes if str(column.dtype) == "category" else column).nbytes / max(len(column), 1))
    if pa.types.is_dictionary(array.type):
        return float(array.type.index_type.byte_width)
    try:
        return float(array.nbytes / max(len(array), 1))
    except pa.ArrowException:  # it cannot measure views, at whatever depth they lie
        return VIEW_BYTES
