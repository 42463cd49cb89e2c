"""Keeps Numba's compiled kernels in warpwood's own cache.

Numba's cache numbers its files without a lock and trusts what it loads, so two processes can corrupt it permanently. It
looks only at a function's own file for changes. And it sets up the whole compiler before it loads anything, which
imports scipy.linalg and nearly doubles a first call.

This needs names that are private to Numba. Where one has changed, kernels are compiled afresh in each process.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from warpwood.devices.cache import CacheEntry, user_folder
from warpwood.devices.cpu.sources import source_digest
from warpwood.devices.notice import notice

# What a changed name or signature raises.
NUMBA_HAS_CHANGED = (AttributeError, ImportError, LookupError, TypeError, ValueError, pickle.PickleError)
VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)


def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    with contextlib.suppress(*NUMBA_HAS_CHANGED):
        dispatcher._cache = KernelCache(function)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache that a dispatcher consults before it compiles a signature, and fills afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._sources = source_digest(function.__module__)  # now, since the files may change while the process runs

    def load_overload(self, *request: Any, **options: Any) -> Any:
        with contextlib.suppress(*NUMBA_HAS_CHANGED):
            signature, context = request
            if (content := self._entry(signature, context.codegen()).read()) is not None:
                rtsys.initialize(context)
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        notice.began()
        return None

    def save_overload(self, *result: Any, **options: Any) -> None:
        notice.ended()
        with contextlib.suppress(*NUMBA_HAS_CHANGED):
            signature, compiled = result
            if not compiled.library.has_dynamic_globals:  # those are addresses, which hold in this process alone
                self._entry(signature, compiled.codegen).write(serialize.dumps(compiled._reduce()))

    def _entry(self, signature: Any, codegen: Any) -> CacheEntry:
        module = self._function.__module__
        machine = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        key = self._function.__qualname__, signature, self._sources, VERSIONS, machine
        return CacheEntry(_folders(), f"{module.removeprefix('warpwood.')}.{self._function.__name__}", key)


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or numba.config.CACHE_DIR:
        return [Path(chosen) / "warpwood"]
    return [Path(__file__).parent / "__pycache__", user_folder()]
