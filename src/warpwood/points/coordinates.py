"""Reads a caller's coordinates, periods and radii."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import holds_all
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import FLOAT64, MAX_ITEMS, A, DType, GpuArray, HostArray, Shape, plain, position
from warpwood.arrays.numbers import read_numbers, read_scalar
from warpwood.arrays.objects import frame_columns, is_column, pandas_index
from warpwood.devices.protocols import Backend
from warpwood.points.kernels import point_kernels
from warpwood.points.layout import FLOAT32, LARGEST, MAX_DIMS, Fault, Space

MISSING = int(Fault.MISSING)
FEW_FAULTS = 4096  # which are quicker to fetch than to check with a kernel
LARGEST_INTEGER = 2**53 - 1  # float64 distinguishes each integer up to this one from its neighbours
# Words that mark a column as a latitude or a longitude, in the order in which they are tried.
LAT_LON_WORDS = [("lats?|.*latitudes?", "(lon|lng|long)s?|.*longitudes?"), ("ys?", "xs?")]
UNNAMED = r"(column_?|f)?\d+"  # what the frame libraries call a column that was given no name
LENGTH_RULE = f"a KDTree takes at most {MAX_ITEMS:,} at once"


@cache
def arithmetic_for(*dtypes: DType) -> DType:
    return FLOAT32 if all(holds_all(dtype, FLOAT32) for dtype in dtypes) else FLOAT64


def column_names(data: object) -> tuple[str, ...] | None:
    frame = frame_columns(data)
    return None if frame is None else tuple(map(str, frame))


def read_points(data: Any, name: str, spherical: bool, names: Sequence[str] | None = None) -> Batch:
    """Reads points with coordinates on the last axis, and NaN for a null. A frame's columns are matched to `names`."""
    check_length(data, name, MAX_ITEMS, LENGTH_RULE, axis=0)
    if (spherical or names) and _is_row_of_a_frame(data):
        row = read_points({key: [value] for key, value in data.items()}, name, spherical, names)
        return Batch(row.values.reshape(-1))
    if (frame := frame_columns(data)) is None:
        if is_column(data) and re.search("list|array", str(getattr(data, "type", getattr(data, "dtype", ""))).lower()):
            raise TypeError(
                f"{name} is a column of lists; pass an (n, d) array, or a frame with a column for each axis"
            )
        batch = _read_coordinates(data, name)
        if batch.nulls is not None:
            batch.values, batch.nulls = plain(_as_floats(batch, name)), None
        return batch
    keys = _lat_lon_columns(list(frame), name) if spherical else _match_columns(list(frame), names, name)
    columns = [_read_column(frame[key], f"{name}[{key!r}]") for key in keys]
    if not columns or len({column.shape for column in columns}) > 1:
        raise ValueError(f"{name} must have at least one column, and their lengths must agree")
    return Batch(plain(np.stack(columns, axis=-1)))


def check_by_is_no_axis(data: object, by: object, is_all_axes: bool) -> None:
    """Raises if `by` is a column's name, which would be taken for one label, or is a column that is also an axis."""
    if by is None or (frame := frame_columns(data)) is None:
        return
    if isinstance(by, str) and by in frame:
        raise TypeError(f"by takes the labels themselves, not the name of their column; pass frame[{by!r}]")
    for label in frame_columns(by) or [getattr(by, "name", None)]:
        if is_all_axes and label is not None and label in frame:
            raise ValueError(f"{label!r} is in by and would be an axis too; pass only the columns of coordinates")


def _is_row_of_a_frame(data: Any) -> bool:
    index = pandas_index(data)
    return index is not None and data.ndim == 1 and len(index) > 0 and all(isinstance(key, str) for key in index)


def _read_coordinates(data: object, name: str) -> Batch:
    batch = read_numbers(data, name)
    if batch.kind not in (None, "numbers"):
        raise TypeError(f"{name} must hold numbers, not {batch.kind}")
    return batch


def _read_column(column: object, name: str) -> HostArray:
    batch = _read_coordinates(column, name)
    if isinstance(batch.values, GpuArray):
        raise TypeError(f"{name} is on a GPU; stack the columns into one array there")
    return _as_floats(batch, name)


def _as_floats(batch: Batch, name: str) -> HostArray:
    values = np.asarray(batch.values)
    floats = values.astype(arithmetic_for(values.dtype), copy=False)
    floats = floats if batch.nulls is None else np.where(batch.nulls, np.nan, floats)
    if _may_be_rounded(values.dtype) and (beyond := np.abs(floats) > LARGEST_INTEGER).any():
        raise _too_large(name + position(int(np.argmax(beyond)), values.shape), values.dtype, FLOAT64)
    return floats


def _match_columns(keys: list[Any], names: Sequence[str] | None, name: str) -> list[Any]:
    """Returns the columns to read: by name if the frame has all `names`, in any letter case, or else by position."""
    by_name = {str(key): key for key in keys}
    if names is not None and not by_name.keys() >= set(names) and len({own.lower() for own in names}) == len(names):
        by_name, names = {given.lower(): key for given, key in by_name.items()}, [own.lower() for own in names]
    if names is not None and by_name.keys() >= set(names):
        return [by_name[own] for own in names]
    if names is not None and any(given in names and given != own for given, own in zip(by_name, names, strict=False)):
        raise ValueError(f"the columns of {name} match {', '.join(names)} neither by name nor by position")
    return keys


def _lat_lon_columns(keys: list[Any], name: str) -> list[Any]:
    """Returns the latitude column and then the longitude. Only columns that have no names are taken by position."""
    if all(re.fullmatch(UNNAMED, str(key)) for key in keys):
        return keys
    for patterns in LAT_LON_WORDS:
        latitudes, longitudes = ([key for key in keys if _has_word(str(key), pattern)] for pattern in patterns)
        if latitudes or longitudes:
            break
    if len(keys) == 2 and len(latitudes + longitudes) == 1:
        others = [key for key in keys if key not in latitudes + longitudes]
        return (latitudes or others) + (longitudes or others)
    if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes:
        return latitudes + longitudes
    raise ValueError(
        f"the names of the columns of {name} ({', '.join(map(str, keys)):.200}) do not tell which is the latitude and "
        "which the longitude; pass two columns named lat and lon, or an array with the latitude first"
    )


def _has_word(name: str, pattern: str) -> bool:
    """Returns whether a word of the name matches. Words are split at capital letters and at non-letters."""
    words = re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(re.fullmatch(pattern, word.lower()) for word in words)


def dims_of(points: Batch, spherical: bool) -> int:
    """Checks the shape of the points, and returns the number of dimensions of their tree."""
    if len(points.shape) != 2:
        advice = "; for points on a line, use reshape(-1, 1)" if len(points.shape) == 1 else ""
        raise ValueError(f"points must have the shape (n, d), but its shape is {points.shape}{advice}")
    columns = points.shape[1]
    if spherical and columns != 2:
        raise ValueError(f"points has {columns} columns, but great-circle distance takes 2: latitude and longitude")
    if not 1 <= columns <= MAX_DIMS:
        raise ValueError(f"points has {columns:,} columns, but a KDTree takes from 1 to {MAX_DIMS} dimensions")
    return 3 if spherical else columns


def read_periods(box: Any, dims: int, dtype: DType) -> HostArray | None:
    """Returns the period of each axis, or None if no axis has one."""
    if box is None:
        return None
    batch = _read_coordinates(box, "box")
    batch.refuse_nulls("box")
    if batch.shape not in ((), (dims,)):
        raise ValueError(f"box has shape {batch.shape}, but must be one period, or one for each of {dims} axes")
    periods = np.full(dims, batch.library.to_numpy(box) if batch.on_gpu else batch.values, FLOAT64)
    if not (valid := are_periods(periods, dtype)).all():
        axis = int(np.argmin(valid))
        rule = f"a period must be above 0 and at most {LARGEST[dtype]:g}, or inf for none"
        raise ValueError(f"box{position(axis, batch.shape)} is {periods[axis]}, but {rule}")
    return plain(periods.astype(dtype).astype(FLOAT64)) if np.isfinite(periods).any() else None


def are_periods(periods: HostArray, dtype: DType) -> HostArray:
    return np.asarray(((periods >= np.finfo(dtype).tiny) & (periods <= LARGEST[dtype])) | (periods == math.inf))


def read_radius(radius: object, name: str, shape: Shape) -> float | Batch:
    """Reads one radius for all queries, or one for each. A null among those becomes NaN, which finds nothing."""
    if type(radius) is float and radius >= 0:
        return radius
    batch = _read_coordinates(radius, name)
    if batch.shape not in ((), shape):
        raise ValueError(f"{name} has shape {batch.shape}, but must be one number, or one for each query: {shape}")
    if batch.on_gpu:
        return batch
    values = np.asarray(batch.values if batch.shape else read_scalar(radius, name).values, FLOAT64)
    if not (valid := (values >= 0) | (False if batch.nulls is None else batch.nulls)).all():
        index = int(np.argmin(valid))
        raise ValueError(f"{name}{position(index, batch.shape)} is {values.flat[index]}, but must be 0 or more")
    if not batch.shape:
        return float(values)
    return Batch(plain(values if batch.nulls is None else np.where(batch.nulls, np.nan, values)))


def prepare_points(backend: Backend[A], batch: Batch, space: Space[A], dtype: DType) -> tuple[A, A]:
    """Returns the points in the kernels' form, and the `Fault` of each."""
    values = backend.convert(batch.values, dtype)[0]
    largest = float(LARGEST_INTEGER) if _may_be_rounded(batch.values.dtype) else LARGEST[dtype]
    return point_kernels(backend).prepare(values, space, largest)


def check_faults(backend: Backend[A], faults: A, batch: Batch, name: str, dtype: DType) -> int:
    """Raises for the first point whose fault is an error. Otherwise returns how many points are missing."""
    if faults.size <= FEW_FAULTS and not np.count_nonzero(backend.fetch(faults)):
        return 0
    checked = backend.check_range(faults, MISSING)
    if checked.first_outside is None:
        return int(checked.total)
    where = name + position(checked.first_outside, batch.shape[:-1])
    if checked.culprit == Fault.PAST_POLE:
        raise ValueError(f"{where} has a latitude past 90 degrees; are the columns swapped? Latitude comes first")
    raise _too_large(where, batch.values.dtype, dtype)


def _may_be_rounded(dtype: DType) -> bool:
    return not holds_all(dtype, FLOAT64)


def _too_large(where: str, given: DType, dtype: DType) -> OverflowError:
    if _may_be_rounded(given):
        return OverflowError(f"{where} has an integer of 2^53 or more, which float64 would round; subtract an origin")
    advice = "use float64" if dtype == FLOAT32 else "scale the points down"
    return OverflowError(
        f"{where} has a coordinate past {LARGEST[dtype]:g}, whose square could overflow {dtype}; {advice}"
    )
