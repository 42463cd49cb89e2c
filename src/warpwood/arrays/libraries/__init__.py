"""One adapter for each array library, imported when its first array arrives."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

import numpy as np

from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.system.forks import blocks_forks, on_first_use

# The adapter of every type met so far; None for lists, columns and other things that are not arrays.
BY_TYPE: dict[type, Library | None] = {np.ndarray: NUMPY, list: None}


def library_of(data: Any) -> Library | None:
    try:
        return BY_TYPE[type(data)]
    except KeyError:
        return BY_TYPE.setdefault(type(data), _identify(data))


@blocks_forks
def _identify(data: Any) -> Library | None:
    import array_api_compat

    if isinstance(data, np.ndarray):
        return NUMPY
    if array_api_compat.is_torch_array(data):
        from warpwood.arrays.libraries.torch import Torch

        return Torch()
    if array_api_compat.is_cupy_array(data):
        from warpwood.arrays.libraries.cupy import CuPy

        return CuPy()
    if array_api_compat.is_jax_array(data):
        from warpwood.arrays.libraries.jax import Jax

        return Jax()
    return None


def tracing_library() -> str | None:
    """The name of the library that is tracing or transforming the function that this thread is in, if one is."""
    for name in ("torch", "jax"):
        if sys.modules.get(name) is not None and library_named(name).is_tracing():
            return name
    return None


@on_first_use
def library_named(name: str) -> Library:
    """The adapter of torch, CuPy or JAX, or NumPy's if that package is not installed."""
    adapter = {"torch": "Torch", "cupy": "CuPy", "jax": "Jax"}[name]
    if importlib.util.find_spec(name) is None:
        return NUMPY
    library: Library = getattr(importlib.import_module(f"{__name__}.{name}"), adapter)()
    return library
