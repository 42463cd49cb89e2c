"""One key at a time, for refs: from any number to a key of a structure's dtype, to its code, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import errors
from numba.np.numpy_support import as_dtype

from warpwood.arrays.memory import INT64, DType, HostArray, flat
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic


def no_keys(dtype: DType) -> HostArray:
    """Returns the empty array by which a view names the type of its keys. That of a time is int64."""
    return flat(np.empty(0, INT64 if dtype.kind in "mM" else dtype))


@intrinsic(types.uint64)
def code_of(emit: Emitter, key: Value, order: Value) -> Value:
    return emit.zext(emit.encode(emit.bitcast(key, ir.IntType(emit.types.key.bitwidth)), order), INDEX)


@intrinsic(lambda given: given.keys.dtype, bits=types.uint64)
def key_with_bits(emit: Emitter, bits: Value, keys: Value) -> Value:
    return emit.bitcast(emit.trunc(bits, ir.IntType(emit.types.keys.dtype.bitwidth)), keys.data.type.pointee)


def as_key(number: Any, keys: HostArray) -> tuple[Any, int]:
    """Returns the number in the dtype of `keys`, and the sign of the number minus that. No key lies between the two."""
    raise NotImplementedError("only compiled code calls this")


@extending.overload(as_key)  # type: ignore[untyped-decorator]
def _choose_as_key(number, keys) -> Callable[..., tuple[Any, int]]:  # type: ignore[no-untyped-def]
    given = types.unliteral(number)
    if not isinstance(given, types.Integer | types.Float | types.Boolean):
        raise errors.TypingError(f"a key or a priority must be a number, and a time its int64; this is a {given}")
    source, target = as_dtype(given), as_dtype(keys.dtype)
    to_source, to_target = source.type, target.type
    if source == target or source.kind == "b":
        return lambda number, keys: (to_target(number), 0)
    if source.kind == target.kind == "f":
        return lambda number, keys: (to_target(number), (number > to_target(number)) - (number < to_target(number)))
    if target.kind == "f":
        past = float(np.iinfo(source).max + 1)

        def to_float(number, keys):  # type: ignore[no-untyped-def]
            key = to_target(number)
            return key, -1 if key >= past else (number > to_source(key)) - (number < to_source(key))

        return to_float
    least, most = (to_target(end) for end in (np.iinfo(target).min, np.iinfo(target).max))
    if source.kind == "f":
        low, past = float(least), float(int(most) + 1)

        def float_to_integer(number, keys):  # type: ignore[no-untyped-def]
            if not low <= number < past:
                return (least, -1) if number < low else (most, 1)
            key = to_target(number)
            return key, (number > key) - (number < key)

        return float_to_integer
    # Numba would compare an int64 with a uint64 as floats.
    first, last = to_source(max(int(least), np.iinfo(source).min)), to_source(min(int(most), np.iinfo(source).max))
    return lambda number, keys: (
        (least, -1) if number < first else (most, 1) if number > last else (to_target(number), 0)
    )
