"""Takes rows from pandas, Polars and Arrow columns and data frames, with a null or a filler for -1."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.columns import is_polars, unnamed
from warpwood.arrays.gathering import Gather, without_views
from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import frame_columns, is_pandas, pandas_index


def take_rows(values: Any, gather: Gather, fill: Any, index: Any, always_nullable: bool = False) -> Any:
    """From a column or a data frame. A pandas answer gets `index`, if there is one."""
    take = _take_column if frame_columns(values) is None else _take_frame
    taken = take(values, gather, fill, always_nullable)
    if index is not None and pandas_index(taken) is not None:
        taken.index = index
    return taken


def as_arrow_lists(values: Any, offsets: HostArray) -> Any:
    """A column cut into lists. The rows of a data frame become structs."""
    if frame_columns(values) is not None:
        table = pa.table(values) if pandas_index(values) is None else pa.Table.from_pandas(values, preserve_index=False)
        values = table.to_struct_array()
    elif is_pandas(values):
        values = pa.array(values)
    elif not isinstance(values, pa.Array):
        values = pa.chunked_array(values)
    return pa.LargeListArray.from_arrays(offsets, values.combine_chunks() if hasattr(values, "chunks") else values)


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
    """The same values as a column of another library."""
    if is_polars(column) and str(column.dtype) == "Object":
        raise TypeError(f"{name} holds Python objects, which only a Polars frame as left can take")
    column = pa.array(column) if is_pandas(column) else column.to_arrow() if is_polars(column) else column
    if library == "polars":
        return sys.modules["polars"].Series(column)
    return _as_pandas(column) if library == "pandas" else column


def _as_pandas(column: Any) -> Any:
    """pandas would make floats of integers beside a null. So those become nullable, and nested ones stay in Arrow."""
    pandas = sys.modules["pandas"]

    def nullable(kind: Any) -> Any:
        if pa.types.is_nested(kind):
            return pandas.ArrowDtype(kind)
        is_exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        return pandas.array(np.empty(0, kind.to_pandas_dtype())).dtype if is_exact else None

    return pa.table({"": column}).to_pandas(types_mapper=nullable)[""]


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
    column = column.cast(without_views(column.type))
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    filled = pa.chunked_array([*chunks, pa.repeat(_scalar(fill, column.type), 1)])
    taken = _filling(gather, len(column)).from_arrow(filled)
    return taken if isinstance(column, pa.ChunkedArray) else taken.combine_chunks()


def _take_polars(column: Any, gather: Gather, fill: Any) -> Any:
    if fill is None:
        return gather.from_polars(column)
    filler = type(column)([_scalar(fill, column[:0].to_arrow().type).as_py()], dtype=column.dtype)
    return _filling(gather, len(column)).from_polars(column.clone().append(filler))


def _filling(gather: Gather, filler_row: int) -> Gather:
    return replace(gather, rows=np.where(gather.misses, filler_row, gather.rows))


def _scalar(fill: Any, kind: Any) -> Any:
    try:
        scalar = pa.scalar(fill)
        if pa.types.is_temporal(kind) != pa.types.is_temporal(scalar.type):
            raise pa.ArrowTypeError("times and other values do not mix")
        if not (pa.types.is_temporal(kind) or (isinstance(fill, float) and pa.types.is_integer(kind))):
            return pa.scalar(fill, kind)
        if not scalar.cast(kind).cast(scalar.type).equals(scalar):
            raise pa.ArrowInvalid("it would be rounded")
        return scalar.cast(kind)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {kind} cannot hold: {error}") from None


def _take_pandas(column: Any, gather: Gather, fill: Any, always_nullable: bool) -> Any:
    pandas, array = sys.modules["pandas"], getattr(column, "array", column)
    taken = gather.from_pandas(array, always_nullable)
    if fill is not None and gather.has_misses:
        taken = _filled(pandas.array(taken, dtype=taken.dtype, copy=False), gather.misses, fill, array)
    if isinstance(column, pandas.Series | pandas.Index):
        kind = pandas.Series if isinstance(column, pandas.Series) else pandas.Index
        dtype = object if column.dtype == object else None  # or pandas would look for a narrower one
        return kind(taken, name=column.name, dtype=dtype, copy=False)
    return pandas.array(taken, dtype=taken.dtype, copy=False)


def _filled(taken: Any, misses: HostArray, fill: Any, source: Any) -> Any:
    """With no nulls left, integers and bools get back the dtype of their source."""
    try:
        taken[misses] = fill
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {taken.dtype} cannot hold: {error}") from None
    wraps_numpy = type(source) is sys.modules["pandas"].arrays.NumpyExtensionArray
    return taken.to_numpy(source.dtype.numpy_dtype) if wraps_numpy else taken
