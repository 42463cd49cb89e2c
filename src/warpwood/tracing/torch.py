"""Records calls as torch operators. Importing this registers them.

`warpwood::call` is a function of its arguments alone. `warpwood::ask` also reads a structure, which its ticket names.
It looks that up each time, and is kept out of the CUDA graphs of torch.compile, so that it sees every update.

A ticket is a tensor so that it is an input of the graph. An integer would be compiled in, and each new structure would
need a new graph. torch.compile takes a NumPy array too, but misreads it under inference mode or another default device.
"""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch

from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.libraries.torch import TorchAutograd, dtype_of, is_differentiated, is_exporting, is_stand_in
from warpwood.tracing.calls import (
    DECLARED,
    Call,
    Slot,
    arguments_of,
    as_answer,
    parts_of,
    replaced,
    take_apart,
)
from warpwood.tracing.dynamo import is_being_read, is_compiling
from warpwood.tracing.forms import Spec
from warpwood.tracing.inductor import call_directly
from warpwood.tracing.plans import Plans, call_or_replay
from warpwood.tracing.tickets import STRUCTURES, issue_tickets

# The second tag is the one that keeps torch from folding a call with constant arguments into its answer.
READS_STATE = (torch.Tag.cudagraph_unsafe, torch.Tag.nondeterministic_seeded)
OPERATORS = {
    "call": ("(Tensor[] arrays, SymInt[] numbers, str call) -> Tensor[]", ()),
    "ask": ("(Tensor[] arrays, SymInt[] numbers, str call, Tensor ticket) -> Tensor[]", READS_STATE),
}
_plans = Plans()  # of the calls that have no structure


def compile_call(
    name: str, is_method: bool, guard: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """torch.compile reads this function, so it does little. It runs `_record_in_graph` without reading it."""
    if not is_being_read():
        return outside_the_graph(guard, arguments, options)
    arguments, options = _with_plain_k(name, arguments, options)
    rest = arguments[1:] if is_method else arguments
    if count_tensors([rest, options]) < 1:
        return outside_the_graph(guard, arguments, options)
    if not is_method:
        return _record_in_graph(name, None, None, arguments, options)
    structure = arguments[0]
    return _record_in_graph(name, structure._traits, structure._refusal, (structure._ticket, *rest), options)


def _with_plain_k(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, Any]:
    """`k` decides the shape of an answer, so it cannot stay an array. torch.compile sees a NumPy integer as one too."""
    place = _place_of_k(name)
    if place is not None and place < len(arguments):
        arguments = (*arguments[:place], _plain(arguments[place]), *arguments[place + 1 :])
    return arguments, {**options, "k": _plain(options["k"])} if "k" in options else options


@torch.compiler.assume_constant_result
def _place_of_k(name: str) -> int | None:
    parameters = list(DECLARED[name].signature.parameters)
    return parameters.index("k") if "k" in parameters else None


def _plain(number: Any) -> Any:
    if isinstance(number, (np.ndarray, np.generic)) and not number.ndim:
        return torch.as_tensor(number, device="cpu").item()
    return number.item() if isinstance(number, torch.Tensor) and not number.ndim else number


@torch.compiler.disable
def outside_the_graph(function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return function(*arguments, **options)


def record(name: str, given: dict[str, Any]) -> Any:
    if torch.jit.is_tracing():
        raise TypeError(f"torch.jit.trace cannot record {name}; use torch.compile or torch.export")
    if (structure := given.get("self")) is not None:
        given["self"] = StandIn(name.partition(".")[0], structure._ticket, structure._traits, structure._refusal)
    return _record(name, given)


class StandIn:
    """A structure within a graph. Its traceable methods can be called, and are recorded."""

    def __init__(self, class_name: str, ticket: Any, traits: Any, refusal: Any) -> None:
        self._class_name, self._ticket, self._traits, self._refusal = class_name, ticket, traits, refusal

    def __getattr__(self, method: str) -> Callable[..., Any]:
        name = f"{self._class_name}.{method}"
        return lambda *arguments, **options: _record(name, DECLARED[name].bind((self, *arguments), options))


def _make_ticket(number: int) -> Any:
    """A real tensor on the CPU, whatever mode or default device is in force."""
    with torch.inference_mode(False):
        return torch.frombuffer(np.array([number], np.int64), dtype=torch.int64)


@cache
def name_for_saving(answer_type: Any) -> None:
    """A saved program can give back only those named tuples that torch knows by name, both to save and to load it."""
    torch.utils._pytree._register_namedtuple(answer_type, serialized_type_name=f"warpwood.{answer_type.__name__}")


@torch.compiler.allow_in_graph
def _record_in_graph(name: str, traits: Any, refusal: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A method's `self` is its ticket."""
    given = DECLARED[name].bind(arguments, options)
    if "self" in given:
        given["self"] = StandIn(name.partition(".")[0], given["self"], traits, refusal)
    return _record(name, given)


def count_tensors(value: Any) -> float:
    """Below zero if the value holds anything that a graph cannot."""
    if isinstance(value, torch.Tensor):
        return float("-inf") if hasattr(value, "device_mesh") else 1  # a DTensor
    if isinstance(value, (list, tuple, dict)):
        return sum([count_tensors(item) for item in (value.values() if isinstance(value, dict) else value)])
    return 0 if value is None or isinstance(value, (int, float, str)) else float("-inf")


def _record(name: str, given: dict[str, Any]) -> Any:
    out, structure = given.pop("out", None), given.pop("self", None)
    is_method = structure is not None
    if is_method and is_exporting():
        raise TypeError(f"torch.export cannot record {name}, since a program cannot hold a structure; call it outside")
    call, form, arrays = take_apart(name, given, structure._traits if is_method else None, describe, torch.broadcast_to)
    if is_exporting() and isinstance(form.answer, tuple):
        name_for_saving(form.answer.__class__)
    numbers = {key: value for key, value in call.options.items() if isinstance(value, torch.SymInt)}
    fixed = call._replace(options={key: value for key, value in call.options.items() if key not in numbers})
    text = json.dumps([list(numbers), *fixed], default=as_json)
    operator = torch.ops.warpwood.ask.default if is_method else torch.ops.warpwood.call.default
    tickets = [structure._ticket] if is_method else []

    def answer_with(**others: Any) -> Any:
        inputs = [array.detach() for array in replaced(call, arrays, others)]
        return as_answer(form, operator(inputs, list(numbers.values()), text, *tickets))

    sources = [*arrays, structure._refusal] if is_method and structure._refusal is not None else arrays
    if form.differentiable is not None and any(map(is_differentiated, sources)):
        answer = form.differentiable(TorchAutograd(), arguments_of(call, arrays, self=structure), answer_with)
    else:
        answer = answer_with()
    if out is None:
        return answer
    if not isinstance(out, torch.Tensor) or _layout(out) != _layout(answer):
        raise ValueError("out must be a tensor with the device, shape and dtype of the answer")
    return out.copy_(answer)


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.device


def describe(value: Any, name: str) -> Spec | None:
    if not isinstance(value, torch.Tensor):
        return None
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not is_stand_in(value):
        raise TypeError(f"{name} is a {type(value).__name__} with no memory of its own to read; pass a plain tensor")
    return Spec(dtype_of(value, name), tuple(value.shape))


def as_json(value: Any) -> Any:
    for symbolic, plain in ((torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool)):
        if isinstance(value, symbolic):
            return plain(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError(f"a traced call takes tensors, numbers, text and lists of numbers, not a {type(value).__name__}")


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[list[str], Call]:
    """The names of the numbers, and the call."""
    names, *fields = json.loads(text)
    call = Call(*fields)
    return names, call._replace(slots=[Slot(*slot) for slot in call.slots])


def _run(arrays: list[Any], numbers: list[int], text: str, ticket: Any = None) -> list[Any]:
    if is_compiling():  # after a graph break, torch.compile would read the code of the operator too
        return outside_the_graph(_run_now, (arrays, numbers, text, ticket), {})  # type: ignore[no-any-return]
    return _run_now(arrays, numbers, text, ticket)


def _run_now(arrays: list[Any], numbers: list[int], text: str, ticket: Any = None) -> list[Any]:
    plans: Plans | None
    if ticket is None:
        plans, arguments = _plans, arrays + numbers
    elif (structure := STRUCTURES.get(ticket.item())) is not None:
        plans, arguments = None, [structure, *arrays, *numbers]
    else:
        name = _parse(text)[1].name
        raise ReferenceError(f"the structure of this graph's {name} is gone; keep it for as long as the graph")
    if type(arrays[0]) not in REPLAYABLE:
        return _answering(text)(*arguments)
    return call_or_replay(_answering(text), plans, text, arguments, {})  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _answering(text: str) -> Callable[..., list[Any]]:
    """Returns the call as a function of its structure, if it has one, its arrays and its numbers."""
    names, call = _parse(text)
    names, first = (["self", *names], 1) if "." in call.name else (names, 0)

    def answer(*arguments: Any) -> list[Any]:
        arrays = arguments[first : first + len(call.slots)]
        others = arguments[:first] + arguments[first + len(call.slots) :]
        parts = call.run(arrays, dict(zip(names, others, strict=True)))
        if not isinstance(arrays[0], torch.Tensor):  # it is being recorded
            return parts
        # An answer follows the first of its call's queries, which may have been a list.
        return [torch.as_tensor(part, device=_device_of(arrays)).contiguous() for part in parts]

    return answer


def _device_of(arrays: Sequence[Any]) -> Any:
    return next((array.device for array in arrays if not array.is_cpu), arrays[0].device)


def _shapes(arrays: list[Any], numbers: list[Any], text: str, ticket: Any = None) -> list[Any]:
    names, call = _parse(text)
    specs = [Spec(dtype_of(array, "an array"), tuple(array.shape)) for array in arrays]
    form, batch = call.form(specs, dict(zip(names, numbers, strict=True))), call.batch_of(arrays)
    empty = partial(arrays[0].new_empty, device=_device_of(arrays))
    return [empty(batch + part.shape, dtype=getattr(torch, part.dtype.name)) for part in parts_of(form.answer)]


def _batched(
    operator: Any, info: Any, in_dims: Any, arrays: list[Any], numbers: list[Any], text: str, *tickets: Any
) -> Any:
    """The rule for vmap: its axis becomes the first of the batch. Only `ask` has a ticket."""
    inputs = []
    for array, axis, slot in zip(arrays, in_dims[0], _parse(text)[1].slots, strict=True):
        if slot.axes is not None:
            inputs.append(array.expand(info.batch_size, *array.shape) if axis is None else array.movedim(axis, 0))
        elif axis is None:
            inputs.append(array)
        else:
            raise ValueError(f"vmap cannot map over {slot.parameter}, which is the same for a whole call")
    parts = operator(inputs, numbers, text, *tickets)
    return parts, [0] * len(parts)


_library = torch.library.Library("warpwood", "DEF")
for _name, (_schema, _tags) in OPERATORS.items():
    _library.define(_name + _schema, tags=(torch.Tag.pt2_compliant_tag, *_tags))
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    _operator = getattr(torch.ops.warpwood, _name).default
    torch.library.register_fake(_operator, _shapes, lib=_library)
    torch.library.register_vmap(_operator, partial(_batched, _operator), lib=_library)
    call_directly(_operator, _run_now)
issue_tickets(_make_ticket)
