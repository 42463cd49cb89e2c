"""What a call declares of itself, so that a tracer knows the shape of its answer without running it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeAlias

from warpwood.arrays.libraries.base import Autograd
from warpwood.arrays.memory import INT64, DType, Shape

# A call's arguments by name, with defaults filled in and a `Spec` for each array. A method's also has `traits`, the
# `_traits` of its structure. Sizes and integers may be symbolic: pass them on, since `int()` would pin them.
Given: TypeAlias = SimpleNamespace


@dataclass(frozen=True)
class Spec:
    """An array without its values."""

    dtype: DType
    shape: Shape = ()


@dataclass(frozen=True)
class Form:
    """A call that answers each query of a batch by itself. The batch is the leading axes of its arrays."""

    # The parameters that have an entry for each query, and how many trailing axes one entry has.
    axes: Mapping[str, int]
    # The answer to one query: a `Spec`, or a named tuple of them.
    answer: Any = Spec(INT64)
    # Arguments to make the call with, in place of those given. They must stay right if the batch gains a leading axis.
    options: Mapping[str, Any] = field(default_factory=dict)
    # For an answer that carries a gradient: makes it by the library's own operations, from the real arguments and a
    # function that makes the call, with any arrays replaced that it is given by name.
    differentiable: Callable[[Autograd, Given, Callable[..., Any]], Any] | None = None


def one_each(*names: str, axes: int = 0) -> Callable[[Given], Form]:
    """Declares one int64 for each query. A query has an entry in each of these parameters, with `axes` axes."""
    form = Form(dict.fromkeys(names, axes))
    return lambda _: form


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
