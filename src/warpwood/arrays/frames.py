"""Takes rows from pandas, Polars and Arrow columns and data frames, with a null or a filler for -1."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import CONVERSION_ERRORS, exact_filler
from warpwood.arrays.chunks import one_array
from warpwood.arrays.columns import as_arrow, is_polars, unnamed
from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import frame_columns, is_pandas, pandas_index
from warpwood.core.take.columns import Gather


def take_rows(values: Any, gather: Gather, fill: Any, index: Any, always_nullable: bool = False) -> Any:
    """From a column or a data frame. A pandas answer gets `index`, if there is one."""
    take = _take_column if frame_columns(values) is None else _take_frame
    taken = take(values, gather, fill, always_nullable)
    if index is not None and pandas_index(taken) is not None:
        taken.index = index
    return taken


def as_arrow_lists(values: Any, offsets: HostArray) -> Any:
    """A column cut into lists. The rows of a data frame become structs."""
    if (columns := frame_columns(values)) is None:
        values = convert_column(values, "pyarrow", "values")
    else:
        fields = {str(name): convert_column(column, "pyarrow", f"values[{name!r}]") for name, column in columns.items()}
        values = pa.StructArray.from_arrays(list(map(one_array, fields.values())), list(fields))
    return pa.LargeListArray.from_arrays(offsets, one_array(values))


def as_series(column: Any, index: Any) -> Any:
    series = column.to_pandas()
    series.index = index
    return series


def as_table(columns: dict[str, HostArray]) -> Any:
    return pa.table(columns)


def as_frame(columns: dict[Any, Any], library: str) -> Any:
    """A data frame of "pandas", "polars" or "pyarrow", from columns of that library."""
    if library == "pyarrow":
        return pa.table(columns)
    if library == "polars":
        return sys.modules["polars"].DataFrame(columns)
    return sys.modules["pandas"].DataFrame(columns, copy=False)


def convert_column(column: Any, library: str, name: str) -> Any:
    """The same values as a column of "pandas", "polars" or "pyarrow". Raises TypeError if that cannot hold them."""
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


def _as_pandas(column: Any) -> Any:
    """pandas would make floats of integers beside a null. So those become nullable, and nested ones stay in Arrow."""
    pandas = sys.modules["pandas"]

    def nullable(kind: Any) -> Any:
        if pa.types.is_nested(kind):
            return pandas.ArrowDtype(kind)
        is_exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        return pandas.array(np.empty(0, kind.to_pandas_dtype())).dtype if is_exact else None

    try:
        return pa.table({"": column}).to_pandas(types_mapper=nullable)[""]
    except CONVERSION_ERRORS:  # such as a time of day with nanoseconds, which no dtype of pandas' own holds
        return pandas.Series(pandas.arrays.ArrowExtensionArray(column))


def _take_frame(frame: Any, gather: Gather, fill: Any, always_nullable: bool) -> Any:
    """`fill` may be a dict, with a filler for some of the columns."""
    if isinstance(fill, dict) and (unknown := fill.keys() - (frame_columns(frame) or {}).keys()):
        raise ValueError(f"fill names {unknown.pop()!r}, which is not a column")

    def take(column: Any, name: Any) -> Any:
        return _take_column(column, gather, fill.get(name) if isinstance(fill, dict) else fill, always_nullable)

    if isinstance(frame, pa.Table | pa.RecordBatch):
        columns = list(map(take, frame.columns, frame.column_names))
        fields = [
            field.with_type(new.type).with_nullable(True) for field, new in zip(frame.schema, columns, strict=True)
        ]
        return type(frame).from_arrays(columns, schema=pa.schema(fields))
    if hasattr(frame, "get_columns"):
        return type(frame)({column.name: take(column, column.name) for column in frame.get_columns()})
    by_place = {place: take(frame.iloc[:, place], name) for place, name in enumerate(frame.columns)}
    taken = sys.modules["pandas"].DataFrame(by_place, index=range(gather.rows.size), copy=False)
    taken.columns = frame.columns
    return taken


def _take_column(column: Any, gather: Gather, fill: Any, always_nullable: bool) -> Any:
    if is_pandas(column):
        return _take_pandas(column, gather, fill, always_nullable)
    if is_polars(column):
        return _take_polars(unnamed(column), gather, fill).alias(column.name)
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.chunked_array(column)
    if fill is None:
        return gather.from_arrow(column)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    filled = pa.chunked_array([*chunks, exact_filler(fill, column.type)])
    taken = _filling(gather, len(column)).from_arrow(filled)
    return taken if isinstance(column, pa.ChunkedArray) else one_array(taken)


def _take_polars(column: Any, gather: Gather, fill: Any) -> Any:
    if fill is None:
        return gather.from_polars(column)
    polars = sys.modules["polars"]
    try:
        if column.dtype == polars.Object:
            filler = polars.Series([fill], dtype=polars.Object)
        else:
            filler = polars.Series(exact_filler(fill, column[:0].to_arrow().type)).cast(column.dtype)
    except polars.exceptions.PolarsError as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {column.dtype} cannot hold: {error}") from None
    return _filling(gather, len(column)).from_polars(column.clone().append(filler))


def _filling(gather: Gather, filler_row: int) -> Gather:
    return replace(gather, rows=np.where(gather.misses, filler_row, gather.rows))


def _take_pandas(column: Any, gather: Gather, fill: Any, always_nullable: bool) -> Any:
    pandas, array = sys.modules["pandas"], getattr(column, "array", column)
    fills = fill is not None and gather.has_misses
    if fills and isinstance(array.dtype, pandas.ArrowDtype):  # pandas would let Arrow round the filler
        fill = None if pandas.isna(fill) is True else fill
        taken = type(array)(_take_column(array.__arrow_array__(), gather, fill, always_nullable))
    else:
        taken = gather.from_pandas(array, always_nullable)
        if fills:
            taken = _filled(pandas.array(taken, dtype=taken.dtype, copy=False), gather.misses, fill, array)
    if isinstance(column, pandas.Series | pandas.Index):
        kind = pandas.Series if isinstance(column, pandas.Series) else pandas.Index
        dtype = object if str(taken.dtype) == "object" else None  # or pandas would look for a narrower one
        return kind(taken, name=column.name, dtype=dtype, copy=False)
    return pandas.array(taken, dtype=taken.dtype, copy=False)


def _filled(taken: Any, misses: HostArray, fill: Any, source: Any) -> Any:
    """With no nulls left, integers and bools get back the dtype of their source."""
    try:
        with np.errstate(over="raise"):
            # Among objects, a tuple or a list is one value.
            taken[misses] = np.fromiter([fill], object) if str(taken.dtype) == "object" else fill
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {taken.dtype} cannot hold: {error}") from None
    wraps_numpy = type(source) is sys.modules["pandas"].arrays.NumpyExtensionArray
    return taken.to_numpy(source.dtype.numpy_dtype) if wraps_numpy else taken
