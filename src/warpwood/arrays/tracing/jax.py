"""Records calls for JAX, as callbacks that get XLA's own buffers, and on a GPU its stream.

The callback holds the structure, and reads it afresh each time that XLA gets there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from warpwood.arrays.libraries import BY_TYPE
from warpwood.arrays.libraries.base import Library
from warpwood.arrays.libraries.jax import Jax, cupy_library, refuse_narrowing
from warpwood.arrays.memory import INT32, INT64, DType, Shape
from warpwood.arrays.tracing.calls import Call, arguments_of, as_answer, parts_of, replaced, take_apart
from warpwood.arrays.tracing.forms import Form, Spec
from warpwood.system.forks import on_first_use

DLPACK_CPU = 1


def record(name: str, given: dict[str, Any]) -> Any:
    if given.pop("out", None) is not None:
        raise ValueError("out cannot be given with JAX arrays, which never change")
    traits = getattr(given.get("self"), "_traits", None)
    call, form, arrays = take_apart(name, given, traits, _describe, jnp.broadcast_to)
    call, arrays = _with_fixed_options(call, arrays)
    opaque = partial(_opaque, call, form)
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


def _opaque(call: Call, form: Form, *arrays: Any) -> Any:
    """Where JAX has no int64, one leaves the callback as two int32, and XLA takes the low one."""
    specs, batch = parts_of(form.answer), call.batch_of(arrays)
    for spec in specs:
        Jax().check_answer(spec.dtype)
    narrows = jax.dtypes.canonicalize_dtype(INT64) != INT64
    halved = [narrows and spec.dtype == INT64 for spec in specs]
    shapes = [
        jax.ShapeDtypeStruct(batch + spec.shape + ((2,) if is_halved else ()), INT32 if is_halved else spec.dtype)
        for spec, is_halved in zip(specs, halved, strict=True)
    ]
    callback = buffer_callback(partial(_run, call, halved), shapes, vmap_method="broadcast_all")
    parts = callback(*map(jax.lax.stop_gradient, arrays))
    return as_answer(form, [part[..., 0] if is_halved else part for part, is_halved in zip(parts, halved, strict=True)])


def _run(call: Call, halved: list[bool], context: Any, answers: list[Any], *buffers: Any) -> None:
    platform, device = buffers[0].__dlpack_device__()
    outputs = list(map(_output, answers, halved))
    if platform != DLPACK_CPU:
        _on_gpu()(outputs, partial(call.run, more={}), buffers, device, context.stream, any(halved))
        return
    kind = _NarrowedArgument if any(halved) else np.ndarray
    parts = call.run([np.asarray(buffer).view(kind) for buffer in buffers], {})
    for (answer, shape, dtype), part in zip(outputs, parts, strict=True):
        np.asarray(answer).view(dtype).reshape(shape)[...] = part


def _output(buffer: Any, is_halved: bool) -> tuple[Any, Shape, DType]:
    """With the shape and dtype that the call gives."""
    shape = tuple(buffer.shape)
    return (buffer, shape[:-1], INT64) if is_halved else (buffer, shape, np.dtype(buffer.dtype))


@on_first_use
def _on_gpu() -> Callable[..., None]:
    cupy_library()  # which says what to install
    from warpwood.arrays.libraries.xla import answer_into

    return answer_into


class _NarrowedArgument(np.ndarray):
    """Its type leads a call to the adapter below, which refuses rows that int32 could not hold."""


class _Narrowing(Library):
    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        if dtype == INT64:
            refuse_narrowing(dtype, bound)


BY_TYPE[_NarrowedArgument] = _Narrowing()


class _Autograd:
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
