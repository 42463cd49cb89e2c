"""How kernels are compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.ma  # Numba imports it as it first looks at an array, when nothing keeps a fork out

from warpwood.system.forks import FOREIGN_LOCKS

F = TypeVar("F", bound=Callable[..., Any])

# Kernels index with unsigned integers, which spare Numba's test for a negative index. Mixed with a signed integer
# they lose that, so kernels count with these.
unsigned: Any = np.uint64
signed: Any = np.int64
ZERO, ONE = unsigned(0), unsigned(1)

# The names here and in cache.py are private to Numba. Kernels must run without them.
with contextlib.suppress(ImportError):
    from numba.core.compiler_lock import global_compiler_lock

    FOREIGN_LOCKS.append(global_compiler_lock)

try:
    from warpwood.devices.cpu.cache import attach_cache
except (ImportError, AttributeError):

    def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
        """Each process compiles for itself."""


def kernel(function: F) -> F:
    """Compiles on first use, to run without the GIL. No C code calls it, and the wrapper for that is slow to make."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    attach_cache(dispatcher, function)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """A step of a kernel, pasted into its caller so that passing arrays costs no reference counting."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))
