"""A call taken apart into its arrays, which a graph carries, and all the rest, which is fixed when it is traced."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import Shape
from warpwood.system.cached import cached_property
from warpwood.tracing.forms import Form, Given, Spec


@dataclass(frozen=True)
class Declared:
    function: Callable[..., Any]
    form: Callable[[Given], Form]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def bind(self, arguments: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
        bound = self.signature.bind(*arguments, **options)
        bound.apply_defaults()
        return dict(bound.arguments)


DECLARED: dict[str, Declared] = {}  # by qualified name


class Slot(NamedTuple):
    """Where an array belongs among the arguments."""

    parameter: str
    column: int | str | None  # its place in a list or dict of columns
    axes: int | None  # of one query; None if it does not follow the batch


class Call(NamedTuple):
    """All that is known of a call but its arrays. An exported program holds it as JSON, so the fields must stay."""

    name: str
    options: dict[str, Any]  # with None in each slot
    slots: list[Slot]  # the first follows the batch
    host_batches: dict[str, int]  # lists and NumPy arrays that follow the batch, and the axes of one query
    answer_axes: int  # of the first part of one query's answer
    traits: Any

    def form(self, specs: Sequence[Spec], more: dict[str, Any]) -> Form:
        """`more` has the options that were not fixed."""
        return DECLARED[self.name].form(Given(**_filled(self.options | more, self.slots, specs), traits=self.traits))

    def batch_of(self, arrays: Sequence[Any]) -> Shape:
        return _batch_shape(arrays[0].shape, self.slots[0])

    def run(self, arrays: Sequence[Any], more: dict[str, Any]) -> list[Any]:
        """The parts of the answer. The call itself sees a batch of at most one axis, whatever `vmap` has added."""
        batch_axes = arrays[0].ndim - (self.slots[0].axes or 0)
        options = self.options | more if more else self.options
        if batch_axes > 1:
            return self._run_flat(arrays, options)
        return self._answer(arrays, options, batch_axes)

    def _run_flat(self, arrays: Sequence[Any], options: dict[str, Any]) -> list[Any]:
        batch, options = self.batch_of(arrays), options.copy()
        for name, axes in self.host_batches.items():
            host = np.asarray(options[name])
            options[name] = _flat(np.broadcast_to(host, batch + host.shape[host.ndim - axes :]), batch)
        pairs = zip(arrays, self.slots, strict=True)
        parts = self._answer([array if slot.axes is None else _flat(array, batch) for array, slot in pairs], options, 1)
        return [part.reshape(batch + tuple(part.shape[1:])) for part in parts]

    def _answer(self, arrays: Sequence[Any], options: dict[str, Any], batch_axes: int) -> list[Any]:
        parts = parts_of(DECLARED[self.name].function(**_filled(options, self.slots, arrays)))
        if parts[0].ndim != batch_axes + self.answer_axes:
            raise ValueError(f"in a traced call of {self.name}, the batch must be that of its arrays, not of a list")
        return parts


def take_apart(
    name: str,
    given: dict[str, Any],
    traits: Any,
    describe: Callable[[Any, str], Spec | None],
    broadcast: Callable[[Any, Shape], Any],
) -> tuple[Call, Form, list[Any]]:
    """A call, and its arrays, each of which has the whole batch. `describe` gives None for what is no array."""
    slots, arrays, specs = [], [], []
    for slot, value in _leaves(given):
        if (spec := describe(value, slot.parameter)) is not None:
            slots.append(slot)
            arrays.append(value)
            specs.append(spec)
    form = DECLARED[name].form(Given(**_filled(given, slots, specs), traits=traits))
    slots = [slot._replace(axes=form.axes.get(slot.parameter)) for slot in slots]
    batches = {at: _batch_shape(specs[at].shape, slot) for at, slot in enumerate(slots) if slot.axes is not None}
    if not batches:
        raise TypeError(f"in a traced call, {next(iter(form.axes))} must be an array of the library that traces it")
    leader = max(batches, key=lambda at: len(batches[at]))
    for at, batch in batches.items():
        if batch and batch != batches[leader]:
            found = f"{slots[at].parameter} has shape {specs[at].shape}"
            raise ValueError(f"{found}, which does not go with the {specs[leader].shape} of {slots[leader].parameter}")
        if len(batch) < len(batches[leader]):
            arrays[at] = broadcast(arrays[at], batches[leader] + specs[at].shape)
    options = _filled(given, slots, [None] * len(slots)) | dict(form.options)
    in_slots = {slot.parameter for slot in slots}
    hosts = {key: axes for key, axes in form.axes.items() if key not in in_slots and _is_batch(options[key])}
    order = sorted(range(len(slots)), key=lambda at: at != leader)
    call = Call(name, options, [slots[at] for at in order], hosts, len(parts_of(form.answer)[0].shape), traits)
    return call, form, [arrays[at] for at in order]


def replaced(call: Call, arrays: Sequence[Any], others: dict[str, Any]) -> list[Any]:
    return [others.get(slot.parameter, array) for slot, array in zip(call.slots, arrays, strict=True)]


def arguments_of(call: Call, arrays: Sequence[Any], **more: Any) -> Given:
    return Given(**_filled(call.options | more, call.slots, arrays))


def parts_of(answer: Any) -> list[Any]:
    return list(answer) if isinstance(answer, tuple) else [answer]


def as_answer(form: Form, parts: Sequence[Any]) -> Any:
    return type(form.answer)(*parts) if isinstance(form.answer, tuple) else parts[0]


def _leaves(given: dict[str, Any]) -> Iterator[tuple[Slot, Any]]:
    """Only `by` may be several arrays."""
    for name, value in given.items():
        if name == "by" and isinstance(value, dict | list | tuple):
            columns = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((Slot(name, key, None), column) for key, column in columns)
        else:
            yield Slot(name, None, None), value


def _filled(options: dict[str, Any], slots: Sequence[Slot], values: Sequence[Any]) -> dict[str, Any]:
    filled = options.copy()
    for (name, column, _), value in zip(slots, values, strict=True):
        if column is None:
            filled[name] = value
        else:
            filled[name] = dict(filled[name]) if isinstance(filled[name], dict) else list(filled[name])
            filled[name][column] = value
    return filled


def _batch_shape(shape: Shape, slot: Slot) -> Shape:
    assert slot.axes is not None
    if len(shape) < slot.axes:
        raise ValueError(f"{slot.parameter} needs at least {slot.axes} dimensions, but its shape is {tuple(shape)}")
    return tuple(shape)[: len(shape) - slot.axes]


def _is_batch(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "ndim", 0))


def _flat(array: Any, batch: Shape) -> Any:
    return array.reshape((math.prod(batch), *array.shape[len(batch) :]))
