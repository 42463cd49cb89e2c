"""The decorators of public calls. They import torch's or JAX's side only once that library is tracing.

Most tracers pass stand-ins for arrays, and reading one raises `Traced`, so an ordinary call makes no check for them.
torch.compile reads Python's bytecode instead, and must be turned aside before it gets to the function.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, TypeVar, cast

from warpwood.arrays.libraries.base import REPLAYABLE, Traced
from warpwood.system.forks import LazyModule
from warpwood.tracing.calls import DECLARED, Declared
from warpwood.tracing.dynamo import has_compiler, is_compiling
from warpwood.tracing.forms import Form, Given, per_query
from warpwood.tracing.plans import Plans, call_or_replay
from warpwood.tracing.tickets import Ticketed

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

RECORDERS = {library: LazyModule(f"warpwood.tracing.{library}") for library in ("torch", "jax")}
CALLED_BY_SYNTAX = ("__init__", "__len__", "__contains__", "__getitem__", "__repr__")


def traceable(form: Callable[[Given], Form]) -> Callable[[F], F]:
    """Lets torch and JAX record a function, or a method of a `Guarded` class, that never waits for a GPU.
    Once such a call has been repeated on a GPU, it is replayed.

    Arguments that are not arrays pass through. An `out` is filled with the answer.
    """

    def declare(function: F) -> F:
        name = function.__qualname__
        DECLARED[name], is_method = Declared(function, form), "." in name
        plans = None if is_method else Plans()

        def call(*arguments: Any, **options: Any) -> Any:
            if has_compiler() and is_compiling():
                from warpwood.tracing.torch import compile_call

                return compile_call(name, is_method, call, arguments, options)
            try:
                if len(arguments) <= is_method or type(arguments[is_method]) not in REPLAYABLE:
                    return function(*arguments, **options)
                return call_or_replay(function, plans, name, arguments, options)
            except Traced as error:
                library = error.library
            return RECORDERS[library].record(name, DECLARED[name].bind(arguments, options))

        return per_query(form)(_standing_for(function, call))

    return declare


def replayed(method: F) -> F:
    """Replays a method that tracers do not record, once it has been repeated on a GPU with arguments for which it does
    not wait. Its first argument, by position, is an array."""
    name = method.__qualname__

    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        if type(arguments[1]) in REPLAYABLE:
            return call_or_replay(method, None, (name, *map(_outline, arguments[2:])), arguments, options)
        return method(*arguments, **options)

    return cast(F, call)


def _outline(argument: Any) -> Hashable:
    """Tells apart the plans of calls whose first array always has one shape."""
    kind = type(argument)
    is_array = kind in REPLAYABLE and REPLAYABLE[kind].is_on_gpu(argument)
    return cast(Hashable, argument.shape if is_array else argument if kind is str else None)


def untraced(function: F) -> F:
    """Makes torch.compile break its graph at a function, and run it as it is."""

    def call(*arguments: Any, **options: Any) -> Any:
        if has_compiler() and is_compiling():
            from warpwood.tracing.torch import outside_the_graph

            return outside_the_graph(function, arguments, options)
        return function(*arguments, **options)

    return _standing_for(function, call)


def untraced_methods(cls: C) -> C:
    """Marks as `untraced` each public method and property that has no guard yet. `device` only reads a string."""
    for name, member in list(vars(cls).items()):
        if (name.startswith("_") and name not in CALLED_BY_SYNTAX) or name == "device":
            continue
        if isinstance(member, FunctionType) and not hasattr(member, "is_guarded"):
            setattr(cls, name, untraced(member))
        elif isinstance(member, property) and member.fget is not None and not hasattr(member.fget, "is_guarded"):
            setattr(cls, name, member.getter(untraced(member.fget)))
        elif isinstance(member, classmethod | staticmethod):
            setattr(cls, name, type(member)(untraced(member.__func__)))
    return cls


class Guarded(Ticketed):
    """A class whose public methods are `untraced`, but for those that are `traceable`."""

    __slots__ = ()

    _plans: Plans | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("__init__", "__setstate__"):
            if name in vars(cls):
                setattr(cls, name, _registering(vars(cls)[name]))
        untraced_methods(cls)


def _registering(method: F) -> F:
    @functools.wraps(method)
    def make(self: Guarded, /, *arguments: Any, **options: Any) -> None:
        method(self, *arguments, **options)
        self._register()

    return cast(F, make)


def _standing_for(function: F, guard: Any) -> F:
    # torch.compile keeps its few compiled versions of a function on the code object, so each guard needs its own.
    guard.__code__ = guard.__code__.replace(co_name=function.__name__)
    functools.update_wrapper(guard, function).is_guarded = True  # type: ignore[attr-defined]
    return cast(F, guard)
