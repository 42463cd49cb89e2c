"""Reads Python scalars and lists without the rounding that NumPy's own guess at a dtype can bring."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import convert
from warpwood.arrays.memory import FLOAT64, INT64, UINT64, HostArray, Shape, plain, position
from warpwood.arrays.order import is_bfloat16, kind_of

EXACT_IN_FLOAT = 2**53
# The commonest arguments, which need no search among the loaded modules to tell that they are no columns.
COMMON_TYPES = frozenset((np.ndarray, list, tuple, str, bytes, int, float, np.int64, np.float64, type(None)))


def loaded(module: str, name: str) -> Any:
    """Returns a class without importing its module. If it is not loaded yet, returns (), which has no instances."""
    return getattr(sys.modules.get(module), name, ())


def is_pandas(column: Any) -> bool:
    kinds = loaded("pandas", "Series"), loaded("pandas", "Index"), loaded("pandas.api.extensions", "ExtensionArray")
    return isinstance(column, kinds)


def is_masked_type(kind: type) -> bool:
    """Whether this is a masked array's type. Asking NumPy would import `numpy.ma`."""
    return kind is not np.ndarray and issubclass(kind, loaded("numpy.ma", "MaskedArray"))


def is_column(data: Any) -> bool:
    """Whether `data` comes from pandas, Polars, Arrow or another library with Arrow's C interface.

    A `Ragged` has that interface too, but is read by its own arrays, which may be on a GPU.
    """
    if type(data) in COMMON_TYPES:
        return False
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        return not isinstance(data, loaded("warpwood.core.ragged", "Ragged"))
    return is_pandas(data) or isinstance(data, loaded("pyarrow", "Scalar"))


def pandas_index(*queries: Any) -> Any:
    """Returns the index of the first of them that is a pandas Series or data frame, or None."""
    for query in queries:
        if type(query) in COMMON_TYPES:
            continue
        if isinstance(query, (loaded("pandas", "Series"), loaded("pandas", "DataFrame"))):
            return query.index
    return None


def frame_columns(data: Any) -> dict[Any, Any] | None:
    """Returns the columns of a pandas, Polars or Arrow data frame, or of a dict; None for anything else."""
    if type(data) in COMMON_TYPES:
        return None
    if isinstance(data, dict):
        return data
    names = getattr(data, "column_names" if type(data).__module__.startswith("pyarrow") else "columns", None)
    return None if names is None else {name: data[name] for name in names}


def is_null(item: Any) -> bool:
    modules = sys.modules
    return (
        item is None
        or item is getattr(modules.get("pandas"), "NA", None)
        or item is getattr(modules.get("numpy.ma"), "masked", None)
    )


def first_object(items: Iterable[Any]) -> Any:
    """Returns the item that tells what a column of objects holds: its first that is no null, and no float like NaN."""
    return next((item for item in items if not is_null(item) and not isinstance(item, float)), None)


def read_objects(data: Any, name: str) -> Batch:
    if type(data) in (float, np.float64, np.int64) or (type(data) is int and abs(data) < 2**63):
        return Batch(plain(np.array(data)))
    if isinstance(data, np.ndarray) and data.size:
        data = data.tolist()
    types = set(map(type, data)) if isinstance(data, list | tuple) else set()
    if (masked := loaded("numpy.ma", "MaskedArray")) in types:
        return read_objects([row.tolist() if type(row) is masked else row for row in data], name)
    if type(None) in types and types <= {type(None), bool, int, float} and len(types) > 1:
        items = np.array(data, object)
        nulls = np.equal(items, np.array(None))
        items[nulls] = False
        return Batch(read_objects(items, name).values, nulls=nulls)
    try:
        guess = np.asarray(data)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None
    if not guess.size:
        return Batch(plain(np.empty(guess.shape, INT64)), typed=False)
    only_floats = bool(types) and types <= {float, np.float64}
    if guess.dtype.kind in "biuc" or only_floats or (guess.dtype.kind == "f" and not _may_be_rounded(guess)):
        return Batch(plain(guess))
    return _read_items(_flatten(data, guess.ndim), guess.shape, name)


def _may_be_rounded(guess: HostArray) -> bool:
    """Whether the floats may stand for large integers, for masked entries, or for signed and unsigned integers."""
    if guess.dtype != FLOAT64:
        return False
    return bool(np.any(np.isnan(guess) | (np.abs(guess) >= EXACT_IN_FLOAT)) or np.all(guess == np.floor(guess)))


def _flatten(data: Any, depth: int) -> list[Any]:
    items = [data]
    for _ in range(depth):
        items = [item for row in items for item in row]
    return items


def _read_items(items: list[Any], shape: Shape, name: str) -> Batch:
    """Reads items one by one. This is the slow path, for nulls, times and large integers."""
    if float in (types := set(map(type, items))) and types <= {float, np.float64}:
        return Batch(plain(np.array(items).reshape(shape)))

    def describe(index: int) -> str:
        return f"{name}{position(index, shape)} is {items[index]!r:.60}"

    nulls = np.array([is_null(item) for item in items])
    present = np.flatnonzero(~nulls)
    scalars, first_kind = [], ""
    for index in present.tolist():
        try:
            scalar, kind = _scalar(items[index])
        except OverflowError:
            raise OverflowError(f"{describe(index)}, too long for 64 bits") from None
        if kind is None:
            raise TypeError(f"{describe(index)}, not a number or a time")
        first_kind = first_kind or kind
        if kind and kind != first_kind:
            raise TypeError(f"{describe(index)}, but those before are {first_kind}")
        scalars.append(scalar)
    exact, changed = _exact_numbers(scalars) if first_kind == "numbers" else _exact_times(scalars)
    if changed is not None:
        raise OverflowError(f"{describe(int(present[changed]))}, which no dtype holds exactly with the rest")
    values = np.zeros(len(items), exact.dtype)
    values[present] = exact
    return Batch(
        plain(values.reshape(shape)),
        nulls=nulls.reshape(shape) if nulls.any() else None,
        zoned=first_kind == "zoned times",
        typed=bool(present.size),
        any_time=bool(present.size) and not first_kind,
    )


def _scalar(item: Any) -> tuple[Any, str | None]:
    """Returns a Python number or a NumPy time, and its kind: "" for a NaT that fits any, None if it is neither."""
    if isinstance(item, int | float):
        return item, "numbers"
    if isinstance(item, datetime.time) and item.tzinfo is None:  # a time of day is the time since midnight
        item = datetime.datetime.combine(datetime.date.min, item) - datetime.datetime.min
    if isinstance(item, datetime.date | datetime.timedelta):
        if item != item:
            return np.datetime64("NaT", "s"), ""
        zoned = isinstance(item, datetime.datetime) and item.utcoffset() is not None
        time = _numpy_time(item, zoned)
        return time, kind_of(time.dtype, zoned)
    held = np.asarray(item)
    if held.dtype.kind in "mM":
        if np.datetime_data(held.dtype)[0] == "generic":
            return np.datetime64("NaT", "s"), "" if np.isnat(held) else None
        return held[()], kind_of(held.dtype)
    if is_bfloat16(held.dtype) or (held.dtype.kind in "biuf" and held.itemsize <= 8):
        return held.item(), "numbers"
    return item, None


def _numpy_time(item: Any, zoned: bool) -> Any:
    if hasattr(item, "to_numpy"):  # pandas' subclasses, which carry nanoseconds
        return item.to_numpy()
    if isinstance(item, datetime.timedelta):
        return np.timedelta64(item // datetime.timedelta(microseconds=1), "us")
    if zoned:
        return np.datetime64(item.replace(tzinfo=None)) - np.timedelta64(item.utcoffset())
    return np.datetime64(item)


def _exact_numbers(numbers: list[Any]) -> tuple[HostArray, int | None]:
    """Returns the numbers in the first dtype that holds them all, or the index of the first that float64 changes."""
    has_floats = any(isinstance(number, float) for number in numbers)
    for dtype in (FLOAT64, INT64, UINT64) if has_floats else (INT64, UINT64, FLOAT64):
        try:
            held = np.array(numbers, dtype)
        except (OverflowError, ValueError):
            continue
        if all(new == old or old != old for new, old in zip(held.tolist(), numbers, strict=True)):
            return held, None
    inexact = (isinstance(n, int) and (abs(n) > sys.float_info.max or float(n) != n) for n in numbers)
    return np.empty(0), next(index for index, changed in enumerate(inexact) if changed)


def _exact_times(times: list[Any]) -> tuple[HostArray, int | None]:
    """Returns the times in the finest of their units, and the index of the first that does not fit, if any."""
    dtypes = {time.dtype for time in times if not np.isnat(time)} or {time.dtype for time in times[:1]}
    if not dtypes:
        return np.empty(0, INT64), None
    held = np.full(len(times), "NaT", np.result_type(*dtypes))
    changed = np.zeros(len(times), bool)
    for dtype in dtypes:
        positions = [index for index, time in enumerate(times) if time.dtype == dtype]
        held[positions], fits = convert(np.array([times[index] for index in positions], dtype), held.dtype)
        changed[positions] = False if fits is None else fits
    return held, int(np.argmax(changed)) if changed.any() else None
