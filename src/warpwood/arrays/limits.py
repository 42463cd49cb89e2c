"""Raises early for input that is too long, and for answers that would not fit in memory."""

from __future__ import annotations

import math
from collections.abc import Sized
from typing import Any

import numpy as np

from warpwood.system import cgroups
from warpwood.system.forks import LazyModule

psutil = LazyModule("psutil")

WORTH_CHECKING = 1 << 28  # bytes, from which the host's free memory is looked up
AMPLE = 1 << 60  # bytes, more than any device has


def check_length(data: Any, name: str, most: int, rule: str, axis: int | None = None) -> None:
    """Raises ValueError for over `most` entries, in all or along `axis`. Call it before reading, which may copy."""
    if type(data) is np.ndarray and 0 < data.size <= most:
        return
    shape = data.shape if hasattr(data, "shape") else (len(data),) if isinstance(data, Sized) else ()
    for size in shape:
        if not isinstance(size, int):  # a lazy array does not know it yet
            return
    length = math.prod(shape) if axis is None else shape[axis] if -len(shape) <= axis < len(shape) else 0
    if length > most:
        raise ValueError(f"{name} has {length:,} entries, but {rule}")


def available_memory(device: str, wanted: int) -> int:
    """Returns the bytes that a call may use, if it wants up to `wanted`.

    On a GPU an allocation that is too large fails, so no check is needed. The host may grant it, and kill the process.
    """
    if device != "cpu" or wanted < WORTH_CHECKING:
        return AMPLE
    return _free_on_host()


def _free_on_host() -> int:
    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available, cgroups.free_memory(used.rss - getattr(used, "shared", 0))]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(cap - used.vms)
    return max(int(min(rooms)), 0)


class require_memory:
    """Raises MemoryError if `nbytes` are not free. It, and any from the block, states `what` and `advice`."""

    __slots__ = ("_advice", "_nbytes", "_what")

    def __init__(self, what: str, advice: str, device: str = "cpu", nbytes: int = 0) -> None:
        self._what, self._advice, self._nbytes = what, advice, nbytes
        if nbytes >= WORTH_CHECKING and nbytes > available_memory(device, nbytes):
            raise self._error()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, MemoryError):
            raise self._error() from None

    def _error(self) -> MemoryError:
        size = f"{self._nbytes / 1e9:,.1f} GB, more" if self._nbytes >= WORTH_CHECKING else "more memory"
        return MemoryError(f"{self._what} would take {size} than is free; {self._advice}")
