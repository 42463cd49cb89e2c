"""What a call declares of itself, so that a tracer or Dask knows the shape of its answer without running it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from warpwood.arrays.libraries.base import Autograd
from warpwood.arrays.memory import INT64, DType, Shape

# A call's arguments by name, with defaults filled in and a `Spec` for each array. A method's also has `traits`, the
# `_traits` of its structure. Sizes and integers may be symbolic: pass them on, since `int()` would pin them.
Given: TypeAlias = SimpleNamespace
F = TypeVar("F", bound=Callable[..., Any])

# The dtypes that stand for strings of any length.
STRINGS: dict[str | None, DType] = {"text": np.dtype(str), "bytes": np.dtype(bytes)}


@dataclass(frozen=True)
class Spec:
    """An array without its values."""

    dtype: DType
    shape: Shape = ()


@dataclass(frozen=True)
class ListOf:
    """A list of any length, which no tracer can hold."""

    dtype: DType


@dataclass(frozen=True)
class Form:
    """A call that answers each query of a batch by itself. The batch is the leading axes of its arrays."""

    # The parameters that have an entry for each query, and how many trailing axes one entry has.
    axes: Mapping[str, int]
    # The answer to one query: a `Spec` or a `ListOf`, or a named tuple of them.
    answer: Any = Spec(INT64)
    # Arguments to make the call with, in place of those given. They must stay right if the batch gains a leading axis.
    options: Mapping[str, Any] = field(default_factory=dict)
    # For an answer that carries a gradient: makes it by the library's own operations, from the real arguments and a
    # function that makes the call, with any arrays replaced that it is given by name.
    differentiable: Callable[[Autograd, Given, Callable[..., Any]], Any] | None = None


def per_query(form: Callable[[Given], Form]) -> Callable[[F], F]:
    """Declares the form of a call. Unless the call is also `traceable`, its form is given the structure, as `self`."""

    def declare(function: F) -> F:
        function.form = form  # type: ignore[attr-defined]
        return function

    return declare


def one_each(*names: str, axes: int = 0, answer: Any = Form.answer) -> Callable[[Given], Form]:
    """Declares an answer for each query, by default one int64. A query has `axes` axes in each of these parameters."""
    form = Form(dict.fromkeys(names, axes), answer)
    return lambda _: form


def rows_for_each(*names: str, axes: int = 0) -> Callable[[Given], Form]:
    """As `one_each`, for a list of rows."""
    return one_each(*names, axes=axes, answer=ListOf(INT64))


def spec_of(argument: object, name: str) -> Spec:
    if not isinstance(argument, Spec):
        raise TypeError(f"in a traced call, {name} must be an array of the library that traces it")
    return argument


def size_of(argument: Any, name: str) -> Any:
    """An integer that decides the shape of the answer."""
    if not hasattr(argument, "__index__"):
        found = "an array" if isinstance(argument, Spec) else f"{argument!r:.60}"
        raise TypeError(f"in a traced call, {name} must be a Python integer, not {found}")
    if isinstance(argument, int) and argument < 0:
        raise ValueError(f"{name} is {argument}, but must be at least 0")
    return argument
