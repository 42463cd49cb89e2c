"""Records calls for JAX, as one primitive.

Where JAX has the values at hand, as under `grad` or `vmap` outside `jit`, the primitive makes the ordinary call, so
nothing is compiled. In a compiled program it is a callback into Python on the CPU, and a replayed plan on a GPU. Both
hold the structure, and see it as it is each time that XLA gets there.
"""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from warpwood.arrays.libraries import BY_TYPE
from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.libraries.jax import Jax, refuse_narrowing
from warpwood.arrays.memory import INT64, DType
from warpwood.devices.cuda.runtime.cards import open_card
from warpwood.devices.steps import copy_of
from warpwood.system.forks import LazyModule, blocks_forks
from warpwood.tracing.calls import Call, arguments_of, as_answer, parts_of, replaced, take_apart
from warpwood.tracing.forms import Spec
from warpwood.tracing.plans import Plans, plans_of

recorder, xla = LazyModule("warpwood.devices.replay.recorder"), LazyModule("warpwood.devices.replay.xla")


@dataclass(frozen=True, eq=False)
class Operation:
    """The primitive's one parameter."""

    call: Any  # a `Call`, or for jax_state.py something like one
    specs: list[Spec]  # of the parts of one query's answer
    is_in_place: bool = False  # the first part is the first argument, changed

    def __repr__(self) -> str:
        return str(self.call.name)


# JAX's caches of a primitive's parameters would otherwise keep structures alive. The name is private.
with contextlib.suppress(AttributeError):
    jax._src.util.weakref_cache_key_types.add(Operation)


def record(name: str, given: dict[str, Any]) -> Any:
    if given.pop("out", None) is not None:
        raise ValueError("out cannot be given with JAX arrays, which never change")
    traits = getattr(given.get("self"), "_traits", None)
    call, form, arrays = take_apart(name, given, traits, _describe, jnp.broadcast_to)
    call, arrays = _with_fixed_options(call, arrays)
    operation = Operation(call, parts_of(form.answer))
    for spec in operation.specs:
        Jax().check_answer(spec.dtype)

    def opaque(*arrays: Any) -> Any:
        inputs = varying_alike([jax.lax.stop_gradient(array) for array in arrays])
        return as_answer(form, _primitive.bind(*inputs, operation=operation))

    differentiable = form.differentiable
    if differentiable is None or not any(jnp.issubdtype(array.dtype, jnp.floating) for array in arrays):
        return opaque(*arrays)

    def composed(*arrays: Any) -> Any:
        return differentiable(
            _Autograd(), arguments_of(call, arrays), lambda **others: opaque(*replaced(call, arrays, others))
        )

    answer = jax.custom_jvp(opaque)
    answer.defjvp(partial(jax.jvp, composed))
    return answer(*arrays)


def _describe(value: Any, name: str) -> Spec | None:
    return Spec(np.dtype(value.dtype), tuple(value.shape)) if isinstance(value, jax.Array) else None


def _with_fixed_options(call: Call, arrays: list[Any]) -> tuple[Call, list[Any]]:
    """Takes the arrays that do not follow the batch to the host, since vmap would give them its axis."""
    options, slots, kept = dict(call.options), [], []
    for slot, array in zip(call.slots, arrays, strict=True):
        if slot.axes is not None:
            slots.append(slot)
            kept.append(array)
        elif isinstance(array, jax.core.Tracer):
            raise TypeError(f"{slot.parameter} is the same for a whole call, and cannot be traced; pass a Python value")
        else:
            options[slot.parameter] = np.asarray(array)
    return call._replace(options=options, slots=slots), kept


def varying_alike(arrays: list[Any]) -> list[Any]:
    """Under `shard_map`, an array's type says along which axes of the mesh it differs between devices. The answer
    differs wherever an argument does, and its gradient would be summed wrongly if its type did not say so."""
    own_axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    all_axes = reduce(frozenset.union, own_axes)
    return [
        array if axes == all_axes else jax.lax.pcast(array, tuple(all_axes - axes), to="varying")
        for array, axes in zip(arrays, own_axes, strict=True)
    ]


_primitive = Primitive("warpwood")


@_primitive.def_impl
def _call_now(*arrays: Any, operation: Operation) -> Any:
    if any(len(array.devices()) > 1 for array in arrays if isinstance(array, jax.Array)):  # XLA must gather it
        return jax.jit(partial(_primitive.bind, operation=operation))(*arrays)
    return [jnp.asarray(part) for part in operation.call.run([jnp.asarray(array) for array in arrays], {})]


def _answer_types(*arguments: Any, operation: Operation) -> list[Any]:
    batch, first = operation.call.batch_of(arguments), arguments[0]
    unsharded = first.sharding.update(spec=jax.P())
    return [
        first.update(batch + spec.shape, jax.dtypes.canonicalize_dtype(spec.dtype), False, sharding=unsharded)
        for spec in operation.specs
    ]


def _batched(arrays: list[Any], axes: list[int | None], operation: Operation) -> tuple[Any, list[int]]:
    """The rule for vmap: its axis becomes the first of the batch."""
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    inputs = [
        jnp.broadcast_to(array, (size, *array.shape)) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    return _primitive.bind(*inputs, operation=operation), [0] * len(operation.specs)


def _lower(make_call: Callable[..., Any]) -> Callable[..., Any]:
    """Where JAX has no int64, one leaves the call as two int32, and XLA takes the low one."""

    def rule(context: Any, *operands: Any, operation: Operation) -> Any:
        narrows = jax.dtypes.canonicalize_dtype(INT64) != INT64
        halved = [narrows and spec.dtype == INT64 for spec in operation.specs]
        shapes = [
            jax.ShapeDtypeStruct(answer.shape + (2,) * is_halved, answer.dtype)
            for answer, is_halved in zip(context.avals_out, halved, strict=True)
        ]
        call = make_call(context, operation, shapes, _Narrowing() if narrows else NUMPY)

        def answer(*arrays: Any) -> list[Any]:
            return [part[..., 0] if is_halved else part for part, is_halved in zip(call(*arrays), halved, strict=True)]

        return mlir.lower_fun(answer, multiple_results=True)(context, *operands)

    return rule


def _as_callback(context: Any, operation: Operation, shapes: list[Any], library: Library) -> Any:
    kind, in_place = np.ndarray if library is NUMPY else _NarrowedArgument, operation.is_in_place

    def run(_: Any, outputs: list[Any], *buffers: Any) -> None:
        arrays = [np.asarray(one).view(kind) for one in buffers]
        if in_place:
            arrays[0], given = np.asarray(outputs[0]).view(kind), arrays[0]
            if arrays[0].ctypes.data != given.ctypes.data:
                arrays[0][...] = given
        for output, part in list(zip(outputs, operation.call.run(arrays, {}), strict=True))[in_place:]:
            np.asarray(output).reshape(-1).view(part.dtype)[:] = np.reshape(part, -1)

    return buffer_callback(run, shapes, input_output_aliases={0: 0} if in_place else None)


def _as_replay(context: Any, operation: Operation, shapes: list[Any], library: Library) -> Any:
    call, aliases = operation.call, {0: 0} if operation.is_in_place else None
    inputs = [recorder.ArraySpec(tuple(argument.shape), np.dtype(argument.dtype)) for argument in context.avals_in]

    @blocks_forks
    def record_plan(site: Any, device: int, stream: int) -> Any:
        plans, more = Plans(), {}
        if "self" in call.options:
            plans, more["self"] = plans_of(call.options["self"])
        plans.add_site(site)
        backend = recorder.Recorder(open_card(device), None, library.check_answer)

        def run(first: Any, *others: Any) -> Any:
            """XLA may ignore the alias, as when it fuses a call with a slice. A copy onto itself is skipped."""
            if operation.is_in_place:
                first = copy_of(backend, backend.placeholders.read(first, "the state")).owner
            return call.run([first, *others], more)

        return backend.record(run, inputs, stream).plan, plans.is_current

    site = xla.Site(record_plan)
    context.module_context.add_host_callback(site)  # which XLA keeps for as long as the program may be running
    return partial(
        jax.ffi.ffi_call(register_handler("CUDA"), shapes, input_output_aliases=aliases), site=np.uint64(site.address)
    )


@cache
def register_handler(platform: str) -> str:
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(xla.handler())
    jax.ffi.register_ffi_target("warpwood_replay", jax.ffi.pycapsule(handler), platform)
    return "warpwood_replay"


def register(primitive: Primitive) -> None:
    """Says how XLA runs a primitive whose parameter is an `Operation`."""
    primitive.multiple_results = True
    primitive.def_abstract_eval(_answer_types)
    mlir.register_lowering(primitive, _lower(_as_callback), "cpu")
    mlir.register_lowering(primitive, _lower(_as_replay), "cuda")


register(_primitive)
batching.primitive_batchers[_primitive] = _batched


class _NarrowedArgument(np.ndarray):
    """Its type leads a call to the adapter below, which refuses rows that int32 could not hold."""


class _Narrowing(Library):
    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        if dtype == INT64:
            refuse_narrowing(dtype, bound)


BY_TYPE[_NarrowedArgument] = _Narrowing()


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _refusing_gradient(array: Any, message: str) -> Any:
    return array


def _raise_instead(message: str, *_: Any) -> Any:
    raise TypeError(message)


_refusing_gradient.defvjp(lambda array, _: (array, None), _raise_instead)


class _Autograd:
    xp = jnp

    def constant(self, array: Any) -> Any:
        return jax.lax.stop_gradient(array)

    def refusal(self, array: Any, message: str) -> Any:
        return _refusing_gradient(array.reshape(-1)[:0].sum(), message)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def gather(self, values: Any, axis: int, indices: Any) -> Any:
        return jnp.take_along_axis(values, indices, axis)

    def pick(self, values: Any, axis: int, indices: Any, fill: float) -> Any:
        if not values.shape[axis]:
            return jnp.full(indices.shape, fill, values.dtype)
        return jnp.where(indices < 0, fill, self.gather(values, axis, jnp.maximum(indices, 0)))

    def mask(self, logits: Any, mask: Callable[[Any], Any], out: Any) -> Any:
        return jnp.where(jnp.isinf(mask(jnp.zeros_like(logits))), -jnp.inf, logits)

    def take(self, values: Any, rows: Any, fill: Any) -> Any:
        return values.at[rows].get(mode="fill", fill_value=fill, wrap_negative_indices=False)
