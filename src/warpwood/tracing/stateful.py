"""Calls that read or change a structure in place, and that a graph must therefore keep in the order written."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from warpwood.tracing.forms import Given


class Stateful(NamedTuple):
    """A structure that has such calls has the `_traits` (dtype, device, shards), or None if it cannot be traced.

    The first two are names, or None until the first batch. `shards` is None unless answers have an axis for them.
    """

    method: Callable[..., Any]  # with no lock, draft or replay
    run: Callable[..., Any]  # `run(structure, probe, **options)` works and answers in the library of the array `probe`
    answer: Callable[[Given], Any]  # checks the shapes, and returns None, a `Spec` or a named tuple of them
    signature: inspect.Signature

    def bind(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
        bound = self.signature.bind(None, *arguments, **options)
        bound.apply_defaults()
        return {name: value for name, value in bound.arguments.items() if name != "self"}


STATEFUL: dict[str, Stateful] = {}  # by qualified name
