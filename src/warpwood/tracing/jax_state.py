"""Runs the calls of a queue or a sum tree on a JAX array that holds its state.

A call that changes the state returns it, and tells XLA that the two may share memory. XLA copies the state first if
anything still needs the old one, so the call is a pure function like any other.
"""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching

from warpwood.arrays.libraries import library_of
from warpwood.arrays.memory import UINT8, Shape
from warpwood.tracing.calls import parts_of
from warpwood.tracing.forms import Given, Spec
from warpwood.tracing.jax import Operation, register, varying_alike
from warpwood.tracing.stateful import STATEFUL


class StateCall(NamedTuple):
    """What tracing/jax.py needs of a `Call`. Its first array is the state."""

    name: str
    make: Callable[..., Any]  # `make(*settings)` is an empty structure with no memory
    settings: tuple[Hashable, ...]
    array_names: tuple[str, ...]
    fixed: tuple[tuple[str, Hashable], ...]
    is_change: bool

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.fixed)

    def batch_of(self, arrays: Any) -> Shape:
        return ()

    def run(self, arrays: list[Any], more: dict[str, Any]) -> list[Any]:
        state, library = arrays[0], library_of(arrays[0])
        assert library is not None
        memory = _writable(state) if isinstance(state, np.ndarray) else library.read(state, "the state")
        shell = self.make(*self.settings)._around(memory, library)
        answer = STATEFUL[self.name].method(
            shell, **self.options, **dict(zip(self.array_names, arrays[1:], strict=True))
        )
        return [state] * self.is_change + ([] if answer is None else parts_of(answer))


def _writable(state: Any) -> Any:
    """Kernels are compiled for writable state, also those that only read it."""
    return np.frombuffer((ctypes.c_char * state.nbytes).from_address(state.ctypes.data), UINT8)


def call_on_state(
    name: str, make: Callable[..., Any], settings: tuple[Hashable, ...], state: Any, is_change: bool, **given: Any
) -> list[Any]:
    """Returns the new state, if it is a change, and then the parts of the answer."""
    arrays = {key: value for key, value in given.items() if isinstance(value, jax.Array)}
    fixed = tuple((key, value) for key, value in given.items() if key not in arrays)
    call = StateCall(name, make, settings, tuple(arrays), fixed, is_change)
    return _call(call, state, *map(jax.lax.stop_gradient, arrays.values()))  # type: ignore[no-any-return]


@partial(jax.jit, static_argnums=0, inline=True)
def _call(call: StateCall, state: Any, *arrays: Any) -> Any:
    specs = {
        name: Spec(np.dtype(array.dtype), array.shape) for name, array in zip(call.array_names, arrays, strict=True)
    }
    answer = STATEFUL[call.name].answer(Given(**call.options, **specs, traits=call.make(*call.settings)._traits))
    parts = [Spec(np.dtype(state.dtype), state.shape)] * call.is_change + ([] if answer is None else parts_of(answer))
    return _primitive.bind(*varying_alike([state, *arrays]), operation=Operation(call, parts, call.is_change))


_primitive = Primitive("warpwood_state")
register(_primitive)


@_primitive.def_impl
def _call_now(*arrays: Any, operation: Operation) -> Any:
    with jax.disable_jit(False):
        return _call(operation.call, *arrays)


def _batched(arrays: list[Any], axes: list[int | None], operation: Operation) -> tuple[Any, list[int]]:
    """The rule for vmap: one call after another."""
    mapped = [
        None if axis is None else jax.numpy.moveaxis(array, axis, 0) for array, axis in zip(arrays, axes, strict=True)
    ]

    def call_one(own: list[Any]) -> Any:
        given = [array if one is None else one for array, one in zip(arrays, own, strict=True)]
        return _primitive.bind(*given, operation=operation)

    return jax.lax.map(call_one, mapped), [0] * len(operation.specs)


batching.primitive_batchers[_primitive] = _batched
