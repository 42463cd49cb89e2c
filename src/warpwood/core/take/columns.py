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

from warpwood.arrays.chunks import OVERFLOWS, has_overflowed, large_type, one_array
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
        array = _without_views(one_array(column))
        kind = array.type if pa.types.is_dictionary(array.type) else column.type  # merged categories may need more bits
        if not self._suits(array):
            chunks = _take_chunks(array, self.rows, kind)
        elif _has_fixed_width(array):
            chunks = [self._fixed_width(array)]
        else:
            parts = self.in_parts(lambda rows: _take_chunks(array, rows, kind), self.rows)
            chunks = [chunk for part in parts for chunk in part]
        taken = pa.chunked_array(chunks)
        return taken if isinstance(column, pa.ChunkedArray) else one_array(taken)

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


def _without_views(array: pa.Array) -> pa.Array:
    """Arrow cannot take from string views, at whatever depth they lie."""
    try:
        array.take(pa.nulls(0, pa.int64()))
    except pa.ArrowNotImplementedError:
        if large_type(array.type) == array.type:
            raise TypeError(f"Arrow cannot take rows from a column of {array.type}") from None
        return _without_views(array.cast(large_type(array.type)))
    return array


def _take_chunks(array: pa.Array, rows: HostArray, kind: pa.DataType) -> list[pa.Array]:
    """Return those rows as arrays of `kind`: one, or several if its 32-bit offsets cannot hold them all."""
    try:
        taken = array.take(_nullable(rows))
        if not has_overflowed(taken):
            return [taken if taken.type == kind else taken.cast(kind)]
        del taken
    except OVERFLOWS:
        if rows.size < 2:
            raise
    return [chunk for half in np.array_split(rows, 2) for chunk in _take_chunks(array, half, kind)]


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
