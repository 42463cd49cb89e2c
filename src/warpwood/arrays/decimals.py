"""Reads columns of decimals as integers: each value times 10 to the power of a *scale*."""

from __future__ import annotations

import decimal
from typing import Any

import numpy as np
import pyarrow as pa

from warpwood.arrays.batch import Batch
from warpwood.arrays.columns import nulls_of, python_objects, to_arrow
from warpwood.arrays.memory import INT64, HostArray, plain
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.objects import first_object, is_pandas

MOST = np.iinfo(INT64).max
SUM_DIGITS = 38  # of a decimal of 128 bits, which holds any sum of 2^32 numbers of 64


def read_decimals(columns: list[tuple[str, Any]]) -> tuple[list[Batch], int] | None:
    """Reads named columns at one scale, which it also returns; or returns None if none of them holds decimals.

    Beside decimals, the others must hold integers.
    """
    arrays = [to_arrow(column, name) if _may_hold_decimals(column) else None for name, column in columns]
    scales = [array.type.scale if array is not None and pa.types.is_decimal(array.type) else None for array in arrays]
    if all(scale is None for scale in scales):
        return None
    common, batches = max(scale or 0 for scale in scales), []
    for (name, column), array, scale in zip(columns, arrays, scales, strict=True):
        batch = _read_integers(column, name) if scale is None else _read_digits(array, name)
        batch.values = plain(_rescaled(batch, 10 ** (common - (scale or 0)), name, common))
        batches.append(batch)
    return batches, common


def as_decimals(sums: HostArray, excess: HostArray, scale: int) -> pa.Array:
    """Returns the decimals whose digits are the int64 `sums` plus `excess` times 2^64."""
    words = np.stack([sums, excess + (sums >> 63)], axis=1)
    return pa.Array.from_buffers(pa.decimal128(SUM_DIGITS, scale), sums.size, [None, pa.py_buffer(words)])


def _may_hold_decimals(column: Any) -> bool:
    if (objects := python_objects(column)) is not None:
        return isinstance(first_object(objects), decimal.Decimal)
    if is_pandas(column) and str(column.dtype) == "category":
        return _may_hold_decimals(column.dtype.categories)
    return "decimal" in str(column.type if isinstance(column, pa.ChunkedArray) else column.dtype).lower()


def _read_digits(array: pa.Array, name: str) -> Batch:
    nulls, width = nulls_of(array), array.type.byte_width
    dtype, each = np.dtype(f"i{min(width, 8)}"), max(width // 8, 1)
    words = np.frombuffer(array.buffers()[1] or b"", dtype, len(array) * each, array.offset * width * bool(len(array)))
    lowest, higher = words[::each].astype(INT64), words.reshape(-1, each)[:, 1:]
    _refuse((higher != (lowest >> 63)[:, None]).any(axis=1), nulls, name, array.type.scale)
    return Batch(lowest, nulls=nulls)


def _read_integers(column: Any, name: str) -> Batch:
    try:
        batch = read_numbers(column, name)
    except TypeError as error:
        raise TypeError(f"{name} cannot be compared with decimals: {error}") from None
    if not batch.typed or batch.values.dtype.kind in "biu":
        return batch
    if (missing := batch.missing()) is not None and missing.all():  # pandas reads an empty column as floats
        return Batch(plain(np.zeros(batch.shape, INT64)), nulls=missing, typed=False)
    raise TypeError(f"{name} holds {batch.values.dtype}, which cannot be compared with decimals; cast one of them")


def _rescaled(batch: Batch, factor: int, name: str, scale: int) -> HostArray:
    values = np.asarray(batch.values)
    if factor == 1 and values.dtype == INT64:
        return values
    values = values.view(np.uint8) if values.dtype.kind == "b" else values
    _refuse((values > MOST // factor) | (values < -(MOST // factor)), batch.nulls, name, scale)
    return np.asarray(values.astype(INT64) * min(factor, MOST))


def _refuse(is_too_long: HostArray, nulls: HostArray | None, name: str, scale: int) -> None:
    is_too_long = is_too_long if nulls is None else is_too_long & ~nulls
    if is_too_long.any():
        raise OverflowError(
            f"{name}[{np.argmax(is_too_long)}] does not fit in 64 bits with {scale} decimal places; "
            "cast the decimals to fewer places, or to floats"
        )
