"""Reads the rows that a caller passes in: flat, of any shape, or in the lists of a `Ragged`."""

from __future__ import annotations

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, A, position
from warpwood.arrays.numbers import read_integers
from warpwood.core.ragged import Ragged
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import exactly, item_at


def read_rows(rows: object) -> tuple[Batch, Ragged | None]:
    """Returns the rows, and the `Ragged` that they came in, if any."""
    if not isinstance(rows, Ragged):
        return read_integers(rows, "rows"), None
    if type(rows) is not Ragged:
        raise TypeError("rows must hold integers, not strings")
    lists = rows._trimmed("rows")
    return read_integers(lists.values, "rows.values"), lists


def put_rows(backend: Backend[A], rows: Batch, count: int, no_misses: str | None = None) -> A:
    """Returns the rows as int64 on the device. Raises ValueError unless each is -1 or below `count`.

    `no_misses` refuses -1 too, and says why.
    """
    wide, index = exactly(backend, rows.values, INT64)
    if index is None:
        index = backend.check_range(wide, count - 1, least=0 if no_misses else -1).first_outside
    if index is not None:
        row = item_at(backend, backend.put(rows.values), index)
        why = no_misses if row == -1 else f"but must be -1 or one of the {count:,} rows"
        raise ValueError(f"rows{position(index, rows.shape)} is {row}, {why}")
    return wide
