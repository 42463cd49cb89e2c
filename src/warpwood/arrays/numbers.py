"""Reads numbers and times from any array, column, list or scalar."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy import ndarray

from warpwood.arrays.batch import Batch
from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import NUMPY
from warpwood.arrays.memory import INT64, DType, GpuArray, HostArray, plain
from warpwood.arrays.objects import is_column, is_masked_type, read_objects
from warpwood.arrays.order import NUMPY_NUMBERS, bfloat16, is_ordered
from warpwood.system.forks import LazyModule

columns = LazyModule("warpwood.arrays.columns")


def read_numbers(data: Any, name: str) -> Batch:
    """Reads `data` with every value exact, or raises an error that starts with `name`."""
    if type(data) is ndarray and data.dtype in NUMPY_NUMBERS:
        return Batch(plain(data))
    library = library_of(data)
    if library is NUMPY:
        batch = _read_numpy(data, name)
    elif library is not None:
        values = library.read(data, name)
        batch = Batch(values, library, data, type(values) is GpuArray)
    elif is_column(data):
        batch = columns.read_number_column(data, name)
    else:
        batch = read_objects(data, name)
    dtype = batch.values.dtype
    if dtype in NUMPY_NUMBERS:
        return batch
    if not is_ordered(dtype):
        found = "text" if dtype.kind in "UST" else dtype
        raise TypeError(f"{name} must hold bools, integers, floats of up to 64 bits or times, not {found}")
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic":
        return read_objects(list(batch.values) if batch.values.ndim else batch.values[()], name)  # type: ignore[index, arg-type]
    return batch


def read_integers(data: object, name: str) -> Batch:
    batch = read_numbers(data, name)
    batch.refuse_nulls(name)
    if not batch.typed:
        batch.values = plain(np.empty(batch.values.shape, INT64))
    elif batch.values.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {batch.values.dtype}")
    return batch


def read_count(value: Any, name: str, least: int | None = 0) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r:.60}") from None
    if least is not None and count < least:
        raise ValueError(f"{name} is {count}, but must be at least {least}")
    return count


def read_scalar(value: object, name: str) -> Batch:
    """Reads one number or time, onto the host."""
    library = library_of(value)
    batch = read_numbers(value if library is None or library is NUMPY else library.to_numpy(value), name)
    batch.refuse_nulls(name)
    if batch.values.shape:
        raise ValueError(f"{name} must be one value, but its shape is {batch.values.shape}")
    return batch


def read_number(value: object, name: str) -> int | float:
    if isinstance(value, int):
        return value
    batch = read_scalar(value, name)
    if batch.kind != "numbers":
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    return np.asarray(batch.values).item()  # type: ignore[no-any-return]


def read_dtype(dtype: Any) -> DType:
    """Reads a dtype of keys, as any of the array libraries names it."""
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        bfloat16()  # NumPy knows the name from then on
    found: DType = np.dtype(name if name != str(dtype) else dtype)
    if not is_ordered(found):
        raise TypeError(f"dtype must be one of bools, integers, floats of up to 64 bits or times, not {found}")
    if found.kind in "mM" and np.datetime_data(found)[0] == "generic":
        raise TypeError(f"dtype needs a unit, such as {found}[ms]")
    return found if found.isnative else found.newbyteorder("=")


def require_flat(batch: Batch, name: str) -> None:
    if batch.values.ndim != 1:
        raise ValueError(f"{name} must have one dimension, but its shape is {batch.values.shape}")


def _read_numpy(array: HostArray, name: str) -> Batch:
    masked = is_masked_type(type(array)) and np.ma.is_masked(array)
    nulls = np.ma.getmaskarray(array) if masked else None
    if array.dtype == object:
        return read_objects(array if nulls is None else np.where(nulls, np.array(None), array), name)
    return Batch(plain(array), nulls=nulls)
