"""Gives every task the same structure, frame or array, which goes to each worker once."""

from __future__ import annotations

import copy
import uuid
from typing import Any

import dask

from warpwood.arrays.objects import loaded
from warpwood.core.structure import Structure


def share(value: Any) -> Any:
    """Return the value as a task's result, which Dask can rebuild."""
    return dask.delayed(value, name=f"shared-{uuid.uuid4().hex}", traverse=False)


def snapshot(value: Any) -> Any:
    """Return a copy on the host, in which later changes do not show."""
    if isinstance(value, Structure) and value.device != "cpu":
        return value.to("cpu")
    if isinstance(value, (loaded("pandas", "DataFrame"), loaded("pandas", "Series"))):
        return value.copy()
    return copy.copy(value)
