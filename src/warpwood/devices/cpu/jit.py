"""How kernels are compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.ma  # Numba would import it on first seeing an array, outside any fork barrier

from warpwood.system.forks import FOREIGN_LOCKS
from warpwood.system.signals import away_from_signals

F = TypeVar("F", bound=Callable[..., Any])

# Kernels index with unsigned integers, which skip Numba's test for a negative index. Mixing one with a signed integer
# loses that, so kernels count with these.
unsigned: Any = np.uint64
signed: Any = np.int64
ZERO, ONE = unsigned(0), unsigned(1)
FALSE: Any = np.False_  # for an argument of another kernel, which Numba would compile anew for the literal

if numba.config.DISABLE_JIT:
    raise RuntimeError("warpwood's CPU kernels cannot run uncompiled; unset the environment variable NUMBA_DISABLE_JIT")

# The names here and in cache.py are private to Numba. Kernels must run without them.
_is_compiling: Callable[[], bool] = bool  # whether this thread holds the compiler's lock
with contextlib.suppress(ImportError, AttributeError):
    from numba.core.compiler_lock import global_compiler_lock

    FOREIGN_LOCKS.append(global_compiler_lock)
    _is_compiling = global_compiler_lock.is_locked

with contextlib.suppress(ImportError):
    import numba.core.typing.bufproto  # like `numpy.ma` above, on first seeing `bytes`

try:
    from warpwood.devices.cpu.cache import attach_cache
except (ImportError, AttributeError):

    def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
        """Each process compiles for itself."""


def kernel(function: F) -> F:
    """Compiles a function on first use, to run without the GIL. The wrapper for C callers is slow, and left out."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    attach_cache(dispatcher, function)
    dispatcher.compile = partial(_compile, dispatcher.compile)
    return cast(F, dispatcher)


def borrowing_kernel(function: F) -> F:
    """A kernel that only borrows its arrays: neither it nor any kernel that it calls makes one or returns one.

    So it needs no reference counts, which cost two atomic updates for each array passed to an inlined loop.
    """
    dispatcher: Any = kernel(function)
    with contextlib.suppress(AttributeError):  # the option is private to Numba, and only speed depends on it
        if dispatcher.targetdescr.options._nrt:
            dispatcher.targetoptions["_nrt"] = False
    return dispatcher


def c_function(function: Callable[[int], int]) -> Callable[[], int]:
    """For a C function of one 64-bit integer. The result compiles it on first use, and returns its address."""
    signature = numba.int64(numba.int64)

    def compile_or_load(_: Any) -> Any:
        try:
            compiled = numba.core.ccallback.CFunc(function, (signature.args, signature.return_type), {}, {})
        except (AttributeError, TypeError):  # the class is private to Numba, and only the cache depends on it
            return numba.cfunc(signature)(function)
        attach_cache(compiled, function)
        compiled.compile()
        return compiled

    load = cache(partial(_compile, compile_or_load, signature))
    return lambda: int(load().address)


def _compile(compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """Compiles or loads a signature that is new to a dispatcher, in a thread where no signal handler runs."""
    if _is_compiling():  # another thread would wait forever for the compiler's lock
        return compile_or_load(signature)
    return away_from_signals(partial(compile_or_load, signature))


def inline(function: F) -> F:
    """Marks a step of a kernel, which is inlined into its caller so that passing arrays costs no reference counts."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))
