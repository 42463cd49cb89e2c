"""Returns new strings in the form in which a caller gave the old ones."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from warpwood.arrays.memory import A
from warpwood.arrays.objects import is_column, is_pandas, loaded
from warpwood.core.strings.sequences import Keys, Sequences, to_arrow_strings
from warpwood.core.strings.strings import Strings
from warpwood.devices.protocols import Backend
from warpwood.system.forks import blocks_forks


def strings_like(backend: Backend[A], strings: Keys[A], read: Sequences, given: Any) -> Any:
    """Returns `strings`, of which there are as many as in `given`. That is the argument that `read` came from."""
    if type(given) in (str, bytes):
        content = backend.fetch(strings.symbols).tobytes()
        return content.decode() if read.kind == "text" else content
    arrays: list[Any] = [strings.symbols, strings.offsets, strings.nulls]
    if read.on_gpu:
        backend.wait()  # a `Strings` may be read on any stream
    else:
        arrays = [None if array is None else backend.fetch(array) for array in arrays]
    if isinstance(given, Strings):
        return given._with_content(*arrays)
    column = to_arrow_strings(read.kind, *arrays)
    if is_column(given):
        return _column_like(column, given)
    items = column.to_pylist()
    if isinstance(given, np.ndarray):  # strings of a fixed width may have grown, and would lose trailing zero bytes
        keeps_dtype = given.dtype.kind == "T" and not column.null_count
        return np.array(items, given.dtype if keeps_dtype else object).reshape(read.shape)
    return items if read.shape else items[0]


@blocks_forks
def _column_like(column: Any, given: Any) -> Any:
    import pyarrow as pa

    if isinstance(given, loaded("polars", "Series")):
        return sys.modules["polars"].Series(given.name, column)
    if is_pandas(given):
        return _pandas_like(column, given)
    column = _cast_like(column, getattr(given, "type", None))
    if isinstance(given, pa.Scalar):
        return column[0]
    return pa.chunked_array([column]) if isinstance(given, pa.ChunkedArray) else column


def _cast_like(column: Any, kind: Any) -> Any:
    """Casts large strings to another of Arrow's types for strings, if that can hold so many bytes."""
    import pyarrow as pa

    is_narrow = isinstance(kind, pa.DataType) and kind in (pa.string(), pa.binary(), pa.string_view(), pa.binary_view())
    return column.cast(kind) if is_narrow and column.nbytes < 2**31 else column


def _pandas_like(column: Any, given: Any) -> Any:
    """Keeps a dtype of strings or of objects. Categories become plain strings."""
    pandas, dtype = sys.modules["pandas"], given.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        values = pandas.arrays.ArrowExtensionArray(_cast_like(column, dtype.pyarrow_dtype))
    elif isinstance(dtype, pandas.StringDtype):
        values = dtype.__from_arrow__(column)
    elif isinstance(dtype, np.dtype):
        values = column.to_numpy(zero_copy_only=False)
    else:
        values = column.to_pandas().array
    if isinstance(given, pandas.Series):
        return pandas.Series(values, given.index, values.dtype, given.name, copy=False)
    return pandas.Index(values, values.dtype, name=given.name) if isinstance(given, pandas.Index) else values
