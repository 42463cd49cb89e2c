"""`take`, which fetches the user's own data by rows: from lists and arrays here, and from data frames in columns.py."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import convert
from warpwood.arrays.hints import (
    Answer,
    AnyBatch,
    ArrowArray,
    ArrowColumn,
    FillT,
    Integer,
    PandasData,
    PolarsColumn,
    T,
    Table,
    Tensor,
)
from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import NUMPY
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, DType, HostArray, device_of
from warpwood.arrays.numbers import read_numbers, read_scalar
from warpwood.arrays.objects import is_column, is_null, pandas_index
from warpwood.arrays.order import is_float, is_ordered, kind_of
from warpwood.core.answers import to_caller
from warpwood.core.ragged import Ragged
from warpwood.core.rows import put_rows, read_rows
from warpwood.core.take.numbers import take_numbers
from warpwood.devices import open_for
from warpwood.devices.steps import copy_of
from warpwood.system.forks import LazyModule
from warpwood.tracing.guards import untraced

_columns = LazyModule("warpwood.core.take.columns")
_frames = LazyModule("warpwood.arrays.frames")

ItemT = TypeVar("ItemT", bound=np.generic)
ColumnT = TypeVar("ColumnT", bound=PandasData | PolarsColumn | ArrowColumn | Table)


@overload
def take(values: Sequence[T], rows: Integer, fill: FillT = ...) -> T | FillT: ...
@overload
def take(values: Sequence[T], rows: AnyBatch, fill: FillT = ...) -> list[T | FillT]: ...
@overload
def take(values: Sequence[T], rows: Ragged[Any], fill: FillT = ...) -> list[list[T | FillT]]: ...
@overload
def take(values: NDArray[ItemT], rows: Integer, fill: object = None) -> ItemT | NDArray[ItemT]: ...
@overload
def take(values: NDArray[ItemT], rows: AnyBatch, fill: object = None) -> NDArray[ItemT]: ...
@overload
def take(values: NDArray[ItemT], rows: Ragged[Any], fill: object = None) -> Ragged[NDArray[ItemT]]: ...
@overload
def take(values: Tensor[T], rows: Integer | AnyBatch, fill: object = None) -> T: ...
@overload
def take(values: Tensor[T], rows: Ragged[Any], fill: object = None) -> Ragged[T]: ...
@overload
def take(values: ColumnT, rows: AnyBatch, fill: object = None) -> ColumnT: ...
@overload
def take(values: ColumnT, rows: Ragged[Any], fill: object = None) -> ArrowArray: ...
@untraced
def take(values: Any, rows: Integer | AnyBatch | Ragged[Any], fill: object = None) -> Answer:
    """Fetch your own data by the rows that a search returned: ``values[rows]``, except that -1 means none.

    Plain indexing would turn each -1 into the last value.

    Parameters
    ----------
    values : list, array, column or data frame
        One item, or one slice along the first axis, for each row. Columns and frames may be pandas', Polars' or
        Arrow's.
    rows : int, array_like of int or Ragged
        Positions in `values`, or -1. For a column or a data frame they must be a flat batch or a `Ragged`.
    fill : scalar or dict, optional
        The value for -1; for a data frame, it may be a dict by column. By default a null: None in a list, a masked
        entry in NumPy, and a null in a column. torch, CuPy and JAX have no nulls, so there a -1 needs `fill`.

    Returns
    -------
    list, array, column or data frame
        Of the kind of `values`, and on its device. Integers stay exact, and torch's gradients flow. A NumPy answer is a
        masked array only if it has a null. A pandas answer has the index of `rows`, if that is a Series. Rows in a
        `Ragged` return nested lists for a list, a `Ragged` for an array, and an Arrow list array for a column or frame.

    Raises
    ------
    TypeError
        If `rows` does not hold integers, or `values` is none of these kinds; or if rows in a `Ragged` pick Python
        objects that Arrow would change.
    ValueError
        If a row is null, below -1 or past the end; if a -1 needs `fill`; or if `values` cannot hold `fill`.
    MemoryError
        If the answer would not fit.

    Notes
    -----
    It costs one step for each row, on every core for arrays and columns. On a GPU it synchronizes, to check the rows.

    Examples
    --------
    >>> import warpwood as ww
    >>> import numpy as np
    >>> rows = ww.SearchTree([30, 10, 20]).find([20, 25])
    >>> ww.take(["thirty", "ten", "twenty"], rows)
    ['twenty', None]
    >>> ww.take(np.array([300, 100, 200]), rows, fill=0)
    array([200,   0])
    """
    wanted, lists = read_rows(rows)
    library, fill = library_of(values), None if is_null(fill) else fill
    if library is not None and not values.ndim:
        raise ValueError("values has no dimensions, and so no rows")
    if library not in (None, NUMPY):
        return _take_on_device(read_numbers(values, "values"), wanted, lists, fill)
    if not (library or isinstance(values, list | tuple | range) or is_column(values)):
        raise TypeError(f"values must be an array, a column, a data frame or a list, not {type(values).__name__}")
    with open_for("cpu", wanted) as backend:
        places = put_rows(backend, wanted, len(values))
    offsets = None if lists is None else lists._host_offsets().astype(INT64)
    if library:
        nbytes = places.size * math.prod(values.shape[1:]) * values.itemsize
        with require_memory(f"the values of the {places.size:,} rows", "take fewer rows at a time", "cpu", nbytes):
            taken = _take_numpy(values, places, fill)
        return taken if offsets is None else Ragged._of_answer(taken, offsets, NUMPY, "cpu")
    if isinstance(values, list | tuple | range):
        taken = _take_list(values, places, fill)
        return taken if offsets is None else [taken[start:stop] for start, stop in pairwise(offsets.tolist())]
    if places.ndim != 1:
        raise ValueError(f"rows must be flat to take from a column or a data frame, but its shape is {places.shape}")
    taken = _columns.take_frame_or_column(values, _columns.Rows(places), fill)
    if offsets is not None:
        return _frames.as_arrow_lists(taken, offsets)
    if (index := pandas_index(rows)) is not None and pandas_index(taken) is not None:
        taken.index = index
    return taken


def _take_on_device(values: Batch, wanted: Batch, lists: Ragged | None, fill: Any) -> Any:
    library, device = values.library, device_of(values.values)
    filler = _filler(fill, values.values.dtype)
    with open_for(device, values, wanted) as backend:
        no_misses = "and this library has no nulls; pass fill=" if fill is None else None
        places = put_rows(backend, wanted, values.shape[0], no_misses)
        if autograd := library.autograd(values.source, fill):
            # The caller may change the rows before the backward pass reads them.
            own_rows = to_caller(backend, copy_of(backend, places), values)
            taken = autograd.take(
                values.source, own_rows, fill if fill is None or library.autograd(fill) else filler.item()
            )
        else:
            taken = to_caller(backend, backend.primitives.take(values.values, places, filler), values)
        if lists is None:
            return taken
        library.check_answer(INT64, places.size + 1)
        offsets = to_caller(backend, lists._host_offsets().astype(INT64), values)
        return Ragged._of_answer(taken, offsets, library, device)


def _take_list(values: Sequence[Any], places: HostArray, fill: object) -> Any:
    flat = places.reshape(-1)
    if flat.size < len(values):
        taken = np.fromiter((fill if place < 0 else values[place] for place in flat.tolist()), object, flat.size)
    else:
        taken = np.fromiter([*values, fill], object, len(values) + 1)[flat]
    return taken.reshape(places.shape).tolist()


def _take_numpy(values: HostArray, places: HostArray, fill: object) -> Any:
    content = np.ma.getdata(values)
    misses = np.asarray(places < 0).reshape(places.shape + (1,) * (values.ndim - 1))
    native = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
    if is_ordered(native):
        taken = take_numbers(content, places, _filler(fill, native)).astype(values.dtype, copy=False)
    else:
        shape = places.shape + values.shape[1:]
        taken = content[np.maximum(places, 0)] if len(values) else np.zeros(shape, values.dtype)
        if fill is not None or values.dtype == object:
            filler = np.empty((), object)
            filler[()] = fill
            if values.dtype != object and (filler := np.array(fill)).dtype.kind != values.dtype.kind.replace("T", "U"):
                raise TypeError(f"fill is {fill!r:.60}, which an array of {values.dtype} cannot hold")
            taken, misses = np.where(misses, filler, taken), np.zeros((), bool)
    if fill is not None and not np.ma.is_masked(values):
        return np.asarray(taken)[()]
    nulls = np.broadcast_to(misses & (fill is None), np.shape(taken))
    if np.ma.is_masked(values):
        nulls = nulls | take_numbers(np.ma.getmaskarray(values), places, False)
    return (np.ma.array(taken, mask=nulls.copy()) if nulls.any() else np.asarray(taken))[()]


def _filler(fill: object, dtype: DType) -> HostArray:
    """Return `fill` in this dtype. Only a float may be rounded, and not to infinity."""
    if fill is None:
        return np.zeros((), dtype)
    batch = read_scalar(fill, "fill")
    batch.conform(kind_of(dtype), dtype, "fill", "array")
    value, fit = convert(np.asarray(batch.values), dtype)
    if fit and not (is_float(dtype) and np.isfinite(value)):
        raise ValueError(f"fill is {fill}, which has no exact value in {dtype}")
    return np.asarray(batch.values).astype(dtype) if fit else value
