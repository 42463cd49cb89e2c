"""Turns Python objects into Arrow values without changing any.

Arrow infers a type from the first items and forces the others into it: a datetime after a date loses its hours, and
every time loses its nanoseconds and takes the first one's zone. So each conversion is read back and compared.
"""

from __future__ import annotations

import datetime
import decimal
import math
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.objects import is_null

# Arrow either converts items of one of these types exactly, or raises. So they need not be read back.
PLAIN_TYPES = {str, bytes, bool, int, float, decimal.Decimal, datetime.date, datetime.timedelta}
CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def exact_array(items: list[Any]) -> pa.Array:
    """Return the items as an Arrow array, or raise one of `CONVERSION_ERRORS` if no type holds them all."""
    array = pa.array(items, from_pandas=False)
    if _is_plain(items) or _first_changed(items, array) is None:
        return array
    array = pa.array(items, _in_nanoseconds(array.type), from_pandas=False)
    if (index := _first_changed(items, array)) is not None:
        raise TypeError(f"item {index}, {items[index]!r:.80}, would change in a column of {array.type}")
    return array


def exact_filler(fill: object, kind: pa.DataType) -> pa.Array:
    """Return `fill` as an array of one item of this type. Only a float may be rounded, and not to infinity."""
    if pa.types.is_dictionary(kind):
        code, category = pa.array([0], kind.index_type), exact_filler(fill, kind.value_type)
        return pa.DictionaryArray.from_arrays(code, category, ordered=kind.ordered)
    try:
        if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
            return _cast_time(exact_array([fill]), kind)
        filler = pa.array([fill], kind, from_pandas=False)
        stored = (getattr(filler, "storage", filler) if isinstance(fill, bytes) else filler)[0].as_py()
        if not (_is_same(fill, stored) or (pa.types.is_floating(kind) and math.isfinite(stored))):
            raise ValueError(f"it would become {stored!r:.60}")
        return filler
    except CONVERSION_ERRORS as error:
        raise ValueError(f"fill is {fill!r:.60}, which a column of {kind} cannot hold: {error}") from None


def _cast_time(time: pa.Array, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_temporal(time.type):
        raise TypeError("it is not a time")
    if bool(getattr(time.type, "tz", None)) != bool(getattr(kind, "tz", None)) and not time.null_count:
        raise TypeError("only one of them has a time zone")
    if not time.cast(kind).cast(time.type).equals(time):
        raise ValueError("it would be rounded")
    return time.cast(kind)


def _is_plain(items: list[Any]) -> bool:
    types = set(map(type, items)) - {type(None)}
    if types in ({np.ndarray}, {np.datetime64}, {np.timedelta64}):
        dtype, *others = {item.dtype for item in items if item is not None}
        return not others and (dtype.kind in "biuf" or dtype in ("M8[ns]", "m8[ns]"))
    return len(types) <= 1 and types <= PLAIN_TYPES


def _first_changed(items: list[Any], array: pa.Array) -> int | None:
    pairs = zip(items, array.to_pylist(), strict=True)
    return next((index for index, (given, stored) in enumerate(pairs) if not _is_same(given, stored)), None)


def _is_same(given: Any, stored: Any) -> bool:
    """Allows a sequence to come back as a list, a number as an equal one, and a dict with None for missing keys."""
    if stored is None or stored != stored:
        return is_null(given) or bool(given != given)
    if isinstance(given, dict):
        stored = dict(stored)  # a map comes back as a list of pairs
        return given.keys() <= stored.keys() and all(_is_same(given.get(key), stored[key]) for key in stored)
    if isinstance(stored, list | tuple):
        return len(given) == len(stored) and all(map(_is_same, given, stored))
    if isinstance(given, datetime.datetime) and isinstance(stored, datetime.datetime) and given.tzinfo:
        return _clock_and_zone(given) == _clock_and_zone(stored)
    return bool(given == stored) and isinstance(given, bool | np.bool) == isinstance(stored, bool)


def _clock_and_zone(time: datetime.datetime) -> tuple[object, ...]:
    """Returns the local time and its zone, by Arrow's name for it, which is the same for every time zone library."""
    return time.replace(tzinfo=None), time.utcoffset(), pa.timestamp("s", time.tzinfo).tz


def _in_nanoseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_nanoseconds(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_in_nanoseconds(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz)
    return pa.duration("ns") if pa.types.is_duration(kind) else kind
