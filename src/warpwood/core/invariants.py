"""Checks of a structure's invariants, which raise ValueError."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import DType, HostArray, Shape


def expect(holds: Any, invariant: str) -> None:
    """Raises unless `holds`, a bool or an array or list of them, is all true."""
    if not np.all(holds):
        raise ValueError(f"a broken invariant: {invariant}")


def expect_array(array: Any, dtype: DType, shape: Shape | None = None) -> HostArray:
    """Checks an array's dtype and shape, and returns it. Without `shape`, it must be flat."""
    invariant = "each array has its dtype and shape"
    expect(isinstance(array, np.ndarray), invariant)
    expect(array.dtype == dtype and array.shape == ((array.size,) if shape is None else shape), invariant)
    return np.asarray(array)


def expect_rows(rows: HostArray, bound: int) -> None:
    expect(not rows.size or rows.max() < bound, "rows are below the number of rows")
