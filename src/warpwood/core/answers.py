"""Hands answers over in the caller's own kind of array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import INT64, Array, GpuArray, device_of
from warpwood.arrays.objects import COMMON_TYPES, loaded, pandas_index
from warpwood.core.ragged import Ragged
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import copy_of


class Caller(Protocol):
    """Where an answer goes. A `Batch` and `Sequences` are callers."""

    @property
    def library(self) -> Library: ...

    @property
    def on_gpu(self) -> bool: ...

    @property
    def source(self) -> Any:
        """The caller's own array, on whose device the answer belongs; or None."""


@dataclass(frozen=True)
class Origin:
    """The caller of a call that has no query, such as `tree.keys`: whoever gave the structure its data."""

    library: Library = NUMPY
    on_gpu: bool = False
    source: None = None


def to_caller(backend: Backend[Any], answer: Array, caller: Caller) -> Any:
    """The answer as an array of the caller's, which shares no memory with a structure."""
    if not backend.is_gpu and caller.library is NUMPY:
        host: Any = answer
        if not host.ndim:
            return host[()]
        return host if host.flags.writeable else host.copy()
    if backend.placeholders is not None:  # also if the queries were a list, and only `by` was traced
        caller = Origin(backend.placeholders, on_gpu=True)
    if not caller.on_gpu:
        answer = backend.fetch(answer) if isinstance(answer, GpuArray) else np.asarray(answer)
        return caller.library.on_host().wrap(answer if answer.flags.writeable else answer.copy(), caller.source)
    if not isinstance(answer, GpuArray):
        answer = backend.put(answer)
    elif isinstance(answer.owner, GpuArray):
        answer = copy_of(backend, answer)
    return caller.library.wrap(answer, caller.source)


def lists_to_caller(backend: Backend[Any], values: Any, offsets: Any, caller: Caller, single: bool = False) -> Any:
    """A `Ragged` with a list for each query; or for a `single` query, which is no batch, its list as an array."""
    caller.library.check_answer(INT64, values.size + 1)
    if single:
        return to_caller(backend, values, caller)
    device = device_of(values) if caller.on_gpu else "cpu"
    library = caller.library if caller.on_gpu else caller.library.on_host()
    return Ragged._of_answer(to_caller(backend, values, caller), to_caller(backend, offsets, caller), library, device)


def with_index(answers: Any, query: Any, *more: Any) -> Any:
    """One answer a query. If the queries came in a pandas Series, so do these, since pandas matches rows by index."""
    if type(query) in COMMON_TYPES and not more:
        return answers
    if (
        type(answers) is not np.ndarray
        or (index := pandas_index(query, *more)) is None
        or answers.shape != (len(index),)
    ):
        return answers
    return loaded("pandas", "Series")(answers, index=index, copy=False)
