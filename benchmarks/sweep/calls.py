"""Finds the public classes, functions, methods and properties."""

import importlib
import importlib.util
import inspect
from collections.abc import Iterator
from typing import Any

import warpwood as ww

# Each optional module, and the package that it needs.
EXTRAS = {"warpwood.jax": "jax", "warpwood.dask": "dask", "warpwood.huggingface": "transformers"}
CALLED_BY_SYNTAX = ("__getitem__", "__call__")


def _exports() -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(ww, name)) for name in ww.__all__)
    for module, package in EXTRAS.items():
        if importlib.util.find_spec(package):
            for name, value in vars(importlib.import_module(module)).items():
                if not name.startswith("_") and f"{getattr(value, '__module__', '')}.".startswith(f"{module}."):
                    yield f"{module}.{name}", value


def _members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that a class has from warpwood."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("warpwood")
        if is_ours and (not name.startswith("_") or name in CALLED_BY_SYNTAX):
            prefix = "warpwood.jax." * (cls.__module__ == "warpwood.jax")
            yield prefix + function.__qualname__, member if isinstance(member, property) else function


def public_calls() -> dict[str, Any]:
    """By name. A method that several classes share is named for the class that defines it."""
    found = dict(_exports())
    for cls in list(filter(inspect.isclass, found.values())):
        found.update(_members(cls))
    return found
