"""Takes rows from one pandas, Polars or Arrow column, with a null for -1, on every core.

Items of a fixed width go through warpwood's own kernel. Any other column is taken by its library, a part to a thread.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.columns import without_empty_chunks
from warpwood.arrays.memory import INT64, HostArray, plain
from warpwood.arrays.objects import EXACT_IN_FLOAT
from warpwood.arrays.order import has_nan, is_ordered

MANY = 1 << 15  # rows, from which a thread or a kernel pays
SPARSE = 8  # a column that is this many times as long as the rows is not worth a pass to prepare it


@dataclass
class Gather:
    """Flat int64 rows that have been checked, and the means to take by them."""

    rows: HostArray
    take: Callable[[HostArray, HostArray, Any], HostArray]  # values, rows, and what -1 gives
    is_below: Callable[[HostArray, int], HostArray]
    in_parts: Callable[[Callable[[HostArray], Any], HostArray], list[Any]]  # calls a function on pieces of the rows

    @cached_property
    def misses(self) -> HostArray:
        return self.is_below(self.rows, 0)

    @cached_property
    def has_misses(self) -> bool:
        return bool(self.misses.any())

    def from_pandas(self, array: Any, always_nullable: bool) -> Any:
        """Of one of pandas' arrays. NumPy's integers and bools take their nullable form if there is a null."""
        pandas, dtype = sys.modules["pandas"], array.dtype
        own = getattr(dtype, "numpy_dtype", None) if type(array) is pandas.arrays.NumpyExtensionArray else dtype
        if isinstance(own, np.dtype) and is_ordered(own):
            taken = self._numbers(np.asarray(array), _nan(own))
            if has_nan(own) or not (always_nullable or self.has_misses):
                return taken
            nullable = pandas.arrays.BooleanArray if own.kind == "b" else pandas.arrays.IntegerArray
            return nullable(taken, self.misses.copy())
        if isinstance(dtype, pandas.DatetimeTZDtype):
            ticks = self._numbers(array.view(INT64), np.iinfo(INT64).min)
            return pandas.DatetimeIndex(ticks, dtype=dtype, copy=False).array
        if isinstance(dtype, pandas.CategoricalDtype):
            return pandas.Categorical.from_codes(self._numbers(array.codes, -1), dtype=dtype, validate=False)
        if isinstance(dtype, pandas.ArrowDtype):
            return pandas.arrays.ArrowExtensionArray(self.from_arrow(array.__arrow_array__()))
        if self.has_misses and _would_round(array):
            return self.from_pandas(pandas.array(np.asarray(array, object), dtype=object), always_nullable)
        if not self._suits(array) or isinstance(own, np.dtype):  # Python's objects are taken under the GIL
            return array.take(self.rows, allow_fill=True)
        if isinstance(array, pandas.arrays.ArrowExtensionArray):  # pandas' own strings
            return pandas.array(self.from_arrow(array.__arrow_array__()), dtype=dtype)
        return type(array)._concat_same_type(self.in_parts(lambda rows: array.take(rows, allow_fill=True), self.rows))

    def from_polars(self, column: Any) -> Any:
        series, dtype = type(column), column.dtype
        if not self._suits(column):
            return column.gather(series(_nullable(self.rows)))
        is_number = (dtype.is_integer() or dtype.is_float()) and "128" not in str(dtype)
        if is_number or dtype.is_temporal():
            return series(column.name, self.from_arrow(column.to_arrow()), dtype=dtype)
        whole = column.rechunk()
        taken, *rest = self.in_parts(lambda rows: whole.gather(series(_nullable(rows))), self.rows)
        for part in rest:
            taken.append(part)
        return taken

    def from_arrow(self, column: Any) -> Any:
        """An array gives an array, and a chunked array a chunked array."""
        if pa.types.is_run_end_encoded(column.type):
            import pyarrow.compute as pc

            return pc.run_end_encode(self.from_arrow(pc.run_end_decode(column)), run_end_type=pa.int64())
        if (plain_type := without_views(column.type)) != column.type:
            return self.from_arrow(column.cast(plain_type)).cast(column.type)
        is_chunked = isinstance(column, pa.ChunkedArray)
        column = without_empty_chunks(column) if is_chunked else column
        if not self._suits(column):
            return column.take(_nullable(self.rows))
        if is_chunked and column.num_chunks > 1 and not pa.types.is_dictionary(column.type):
            column = pa.table([column], [""]).combine_chunks().column(0)
        if is_chunked and column.num_chunks != 1:
            return column.take(_nullable(self.rows))
        array = column.chunk(0) if is_chunked else column
        if _has_fixed_width(array):
            parts = [self._fixed_width(array)]
        else:
            parts = self.in_parts(lambda rows: array.take(_nullable(rows)), self.rows)
        return pa.chunked_array(parts) if is_chunked else parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def _suits(self, column: Any) -> bool:
        return self.rows.size >= max(MANY, len(column) // SPARSE) and len(column) > 0

    def _numbers(self, values: HostArray, filler: Any) -> HostArray:
        if self._suits(values):
            return self.take(plain(values), self.rows, filler)
        taken = values[self.rows] if values.size else np.empty(self.rows.size, values.dtype)
        taken[self.misses] = filler
        return taken

    @cached_property
    def _validity(self) -> Any:
        return _bitmap(~self.misses) if self.has_misses else None

    def _fixed_width(self, array: Any) -> Any:
        items = np.frombuffer(array.buffers()[1], f"u{array.type.byte_width}", array.offset + len(array))
        validity = self._validity
        if array.null_count:
            validity = _bitmap(self._numbers(array.is_valid().to_numpy(zero_copy_only=False), False))
        taken = pa.py_buffer(self._numbers(items[array.offset :], 0))
        return pa.Array.from_buffers(array.type, self.rows.size, [validity, taken])


def without_views(kind: Any) -> Any:
    """The type with plain strings in place of views, from which Arrow cannot take."""
    if kind in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if kind == pa.string_view() else pa.large_binary()
    fields = [field.with_type(without_views(field.type)) for field in map(kind.field, range(kind.num_fields))]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_large_list(kind):
        return pa.large_list(*fields)
    is_list = pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)
    return pa.list_(*fields, getattr(kind, "list_size", -1)) if is_list else kind


def _would_round(array: Any) -> bool:
    """Sparse integers and intervals of integers have no null, so pandas turns them into floats beside one."""
    if getattr(getattr(array.dtype, "subtype", None), "kind", "O") not in "iu":
        return False
    integers = np.append(array.left, array.right) if hasattr(array, "left") else np.asarray(array)
    return bool(np.any((integers > EXACT_IN_FLOAT) | (integers < -EXACT_IN_FLOAT)))


def _nan(dtype: Any) -> Any:
    return np.array("NaT" if dtype.kind in "mM" else np.nan if has_nan(dtype) else 0, dtype)


def _has_fixed_width(array: Any) -> bool:
    kind, types = array.type, pa.types
    is_time = types.is_timestamp(kind) or types.is_duration(kind) or types.is_date(kind) or types.is_time(kind)
    return bool(is_time or types.is_integer(kind) or types.is_floating(kind))


def _bitmap(flags: HostArray) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _nullable(rows: HostArray) -> Any:
    return pa.Array.from_buffers(pa.int64(), rows.size, [_bitmap(rows >= 0), pa.py_buffer(plain(rows))])
