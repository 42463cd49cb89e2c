"""Converts columns between pandas, Polars and Arrow, without changing a value."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import CONVERSION_ERRORS
from warpwood.arrays.chunks import one_array
from warpwood.arrays.columns import as_arrow
from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import frame_columns


def as_arrow_lists(values: Any, offsets: HostArray) -> pa.LargeListArray:
    """Cut a column into lists. The rows of a data frame become structs."""
    if (columns := frame_columns(values)) is None:
        values = convert_column(values, "pyarrow", "values")
    else:
        fields = {str(name): convert_column(column, "pyarrow", f"values[{name!r}]") for name, column in columns.items()}
        values = pa.StructArray.from_arrays(list(map(one_array, fields.values())), list(fields))
    return pa.LargeListArray.from_arrays(offsets, one_array(values))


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
