"""Takes rows from pandas, Polars and Arrow columns and data frames, with a null or a filler for -1.

Numbers and times go through `take_numbers`, whose threads fill one array. Any other column is taken by its own library,
a range of rows on each thread.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.arrow_objects import exact_filler
from warpwood.arrays.chunks import OVERFLOWS, chunks_of, has_overflowed, large_type, one_array
from warpwood.arrays.columns import as_arrow, is_polars, numpy_dtype, unnamed
from warpwood.arrays.memory import INT64, HostArray, plain
from warpwood.arrays.objects import EXACT_IN_FLOAT, is_pandas, loaded
from warpwood.arrays.order import has_nan, is_ordered
from warpwood.core.take.numbers import MANY_ROWS, take_numbers
from warpwood.devices import open_backend
from warpwood.devices.threads import map_ranges
from warpwood.system.cached import cached_property

SPARSE = 8  # a column that is this many times as long as the rows is not worth a pass to prepare it


class Rows:
    """Flat int64 rows that have been checked, and the forms of them that all the columns of a frame share."""

    def __init__(self, positions: HostArray) -> None:
        self.positions = plain(positions)
        self.size = positions.size

    @cached_property
    def misses(self) -> HostArray:
        flags: HostArray = open_backend("cpu").primitives.is_below(self.positions, 0)
        return flags

    @cached_property
    def has_misses(self) -> bool:
        return bool(self.misses.any())

    @cached_property
    def in_arrow(self) -> pa.Array:
        """With a null for -1."""
        validity = _bitmap(~self.misses) if self.has_misses else None
        return pa.Array.from_buffers(pa.int64(), self.size, [validity, pa.py_buffer(self.positions)])

    def are_many(self, column_length: int) -> bool:
        return column_length > 0 and self.size >= max(MANY_ROWS, column_length // SPARSE)

    def filled(self, filler_row: int) -> Rows:
        return Rows(np.where(self.misses, filler_row, self.positions))


def take_frame_or_column(values: Any, rows: Rows, fill: object) -> Any:
    """For a data frame, `fill` may be a dict with a filler for some of the columns."""
    in_arrow = isinstance(values, pa.Table | pa.RecordBatch)
    if not (in_arrow or isinstance(values, (loaded("pandas", "DataFrame"), loaded("polars", "DataFrame")))):
        return take_column(values, rows, fill)
    names: list[Hashable] = list(values.column_names if in_arrow else values.columns)
    fills = fill if isinstance(fill, dict) else dict.fromkeys(names, fill)
    if unknown := fills.keys() - set(names):
        raise ValueError(f"fill names {unknown.pop()!r}, which is not a column")
    if in_arrow:
        taken = [take_column(column, rows, fills.get(name)) for name, column in zip(names, values.columns, strict=True)]
        fields = [old.with_type(new.type).with_nullable(True) for old, new in zip(values.schema, taken, strict=True)]
        return type(values).from_arrays(taken, schema=pa.schema(fields))
    if isinstance(values, loaded("polars", "DataFrame")):
        return type(values)({name: take_column(values[name], rows, fills.get(name)) for name in names})
    # pandas allows a name twice, so its columns go by position.
    columns = {place: take_column(values.iloc[:, place], rows, fills.get(name)) for place, name in enumerate(names)}
    frame = sys.modules["pandas"].DataFrame(columns, index=range(rows.size), copy=False)
    frame.columns = values.columns
    return frame


def take_column(column: Any, rows: Rows, fill: object = None, always_nullable: bool = False) -> Any:
    """Return a column of the same kind. In pandas, integers and bools become nullable if they need to, or always."""
    if is_polars(column):
        return _take_polars(unnamed(column), rows, fill).alias(column.name)
    if not is_pandas(column):
        taken = _take_arrow(as_arrow(column, "values"), rows, fill)
        return one_array(taken) if isinstance(column, pa.Array) else taken
    pandas = sys.modules["pandas"]
    fill = fill if fill is not None and rows.has_misses else None
    taken = _take_pandas(getattr(column, "array", column), rows, fill, always_nullable)
    if not isinstance(column, pandas.Series | pandas.Index):
        return pandas.array(taken, dtype=taken.dtype, copy=False)
    kind = pandas.Series if isinstance(column, pandas.Series) else pandas.Index
    dtype = object if str(taken.dtype) == "object" else None  # or pandas would look for a narrower one
    return kind(taken, name=column.name, dtype=dtype, copy=False)


def _take_pandas(array: Any, rows: Rows, fill: object, always_nullable: bool) -> Any:
    """Takes from one of pandas' arrays, and returns one of those or of NumPy's."""
    pandas, dtype = sys.modules["pandas"], numpy_dtype(array)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        taken = _take_arrow(array.__arrow_array__(), rows, None if pandas.isna(fill) is True else fill)
        return type(array)(taken) if isinstance(array.dtype, pandas.ArrowDtype) else pandas.array(taken, array.dtype)
    if dtype is not None and is_ordered(dtype):
        null = np.array("NaT" if dtype.kind in "mM" else np.nan if has_nan(dtype) else 0, dtype)
        taken = take_numbers(np.asarray(array), rows.positions, null)
        if not has_nan(dtype) and (always_nullable or rows.has_misses):
            nullable = pandas.arrays.BooleanArray if dtype.kind == "b" else pandas.arrays.IntegerArray
            taken = nullable(taken, rows.misses.copy())
    elif isinstance(array.dtype, pandas.DatetimeTZDtype):
        ticks = take_numbers(array.view(INT64), rows.positions, np.iinfo(INT64).min)
        taken = pandas.DatetimeIndex(ticks, dtype=array.dtype, copy=False).array
    elif isinstance(array.dtype, pandas.CategoricalDtype):
        codes = take_numbers(array.codes, rows.positions, -1)
        taken = pandas.Categorical.from_codes(codes, dtype=array.dtype, validate=False)
    elif rows.has_misses and _would_round(array):
        taken = pandas.array(np.asarray(array, object), dtype=object).take(rows.positions, allow_fill=True)
    elif dtype is None:
        parts = map_ranges(lambda part: array.take(rows.positions[part], allow_fill=True), rows.size, MANY_ROWS)
        taken = parts[0] if len(parts) == 1 else type(array)._concat_same_type(parts)
    else:  # Python's objects are taken under the GIL, so threads would not help
        taken = array.take(rows.positions, allow_fill=True)
    if fill is None:
        return taken
    taken = pandas.array(taken, dtype=taken.dtype, copy=False)
    try:
        with np.errstate(over="raise"):
            # Among objects, a tuple or a list is one value.
            taken[rows.misses] = np.fromiter([fill], object) if str(taken.dtype) == "object" else fill
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {taken.dtype} cannot hold: {error}") from None
    return taken if dtype is None else taken.to_numpy(dtype)  # with no nulls left, integers need not be nullable


def _would_round(array: Any) -> bool:
    """Sparse integers and intervals of integers have no null, so pandas turns them into floats beside one."""
    if getattr(getattr(array.dtype, "subtype", None), "kind", "O") not in "iu":
        return False
    integers = np.append(array.left, array.right) if hasattr(array, "left") else np.asarray(array)
    return bool(np.any((integers > EXACT_IN_FLOAT) | (integers < -EXACT_IN_FLOAT)))


def _take_polars(column: Any, rows: Rows, fill: object) -> Any:
    series, dtype = type(column), column.dtype
    if fill is not None:
        column, rows = column.clone().append(_polars_filler(column, fill)), rows.filled(len(column))
    if not rows.are_many(len(column)):
        return column.gather(series(rows.in_arrow))
    if dtype.is_temporal() or ((dtype.is_integer() or dtype.is_float()) and "128" not in str(dtype)):
        return series(_take_fixed_width(column.to_arrow(), rows), dtype=dtype)
    column, positions = column.rechunk(), rows.in_arrow
    taken, *rest = map_ranges(lambda part: column.gather(series(positions[part])), rows.size, MANY_ROWS)
    for part in rest:
        taken.append(part)
    return taken


def _polars_filler(column: Any, fill: object) -> Any:
    polars = sys.modules["polars"]
    if column.dtype == polars.Object:
        return polars.Series([fill], dtype=polars.Object)
    try:
        return polars.Series(exact_filler(fill, column[:0].to_arrow().type)).cast(column.dtype)
    except polars.exceptions.PolarsError as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {column.dtype} cannot hold: {error}") from None


def _take_arrow(column: pa.Array | pa.ChunkedArray, rows: Rows, fill: object) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return pc.run_end_encode(_take_arrow(pc.run_end_decode(column), rows, fill), run_end_type=pa.int64())
    if fill is not None:
        rows = rows.filled(len(column))
        column = pa.chunked_array([*chunks_of(column), exact_filler(fill, kind)])
    array, positions = _without_views(one_array(column)), rows.in_arrow
    is_number = pa.types.is_primitive(kind) and kind.bit_width in (8, 16, 32, 64)
    if is_number and rows.are_many(len(array)):
        return pa.chunked_array([_take_fixed_width(array, rows)])
    kind = array.type if pa.types.is_dictionary(kind) else kind  # merged categories may need wider codes
    parts = map_ranges(lambda part: _take_chunks(array, positions[part], kind), rows.size, MANY_ROWS)
    return pa.chunked_array([chunk for part in parts for chunk in part])


def _take_fixed_width(array: pa.Array, rows: Rows) -> pa.Array:
    items = np.frombuffer(array.buffers()[1], f"u{array.type.byte_width}", array.offset + len(array))[array.offset :]
    validity = rows.in_arrow.buffers()[0]
    if array.null_count:
        validity = _bitmap(take_numbers(array.is_valid().to_numpy(zero_copy_only=False), rows.positions, False))
    taken = take_numbers(items, rows.positions, 0)
    return pa.Array.from_buffers(array.type, rows.size, [validity, pa.py_buffer(taken)])


def _take_chunks(array: pa.Array, positions: pa.Array, kind: pa.DataType) -> list[pa.Array]:
    """Return those rows as arrays of `kind`: one, or several if its 32-bit offsets cannot hold them all."""
    try:
        taken = array.take(positions)
        if not has_overflowed(taken):
            return [taken if taken.type == kind else taken.cast(kind)]
        del taken
    except OVERFLOWS:
        if len(positions) < 2:
            raise
    half = len(positions) // 2
    return _take_chunks(array, positions[:half], kind) + _take_chunks(array, positions[half:], kind)


def _without_views(array: pa.Array) -> pa.Array:
    """Arrow cannot take from string views, at whatever depth they lie."""
    try:
        array.take(pa.nulls(0, pa.int64()))
    except pa.ArrowNotImplementedError:
        if large_type(array.type) == array.type:
            raise TypeError(f"Arrow cannot take rows from a column of {array.type}") from None
        return _without_views(array.cast(large_type(array.type)))
    return array


def _bitmap(flags: HostArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
