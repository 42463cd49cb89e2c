"""Records the calls of queues and sum trees as torch operators. Importing this registers them.

torch may drop or reorder an operator that does not declare what it changes. So each declares that it changes the
structure's ticket, the reads among them too. Such an operator must say how many tensors it returns.
"""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch

from warpwood.tracing.calls import parts_of
from warpwood.tracing.dynamo import is_being_read, is_compiling
from warpwood.tracing.forms import Given, Spec
from warpwood.tracing.inductor import call_directly
from warpwood.tracing.stateful import STATEFUL
from warpwood.tracing.tickets import STRUCTURES
from warpwood.tracing.torch import READS_STATE, as_json, count_tensors, describe, outside_the_graph

PARAMETERS = "(Tensor(a!) ticket, Tensor[] arrays, SymInt[] numbers, str call)"
OPERATORS = {"change": "()", "read": "Tensor", "take": "(Tensor, Tensor)"}  # by the number of their answers


def compile_stateful(
    name: str, guard: Callable[..., Any], structure: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """torch.compile reads this function, so it does little. It runs `_record` without reading it."""
    traits = structure._traits
    waits = traits is None or (_has_parameter(name, "pad") and not options.get("pad"))
    if waits or not is_being_read() or count_tensors([arguments, options]) < 0:
        return outside_the_graph(guard, (structure, *arguments), options)
    if traits[0] is None or traits[1] is None:
        first = (arguments[0] if arguments else options.get("priorities")) if name.endswith(".push") else None
        if not isinstance(first, torch.Tensor):
            return outside_the_graph(guard, (structure, *arguments), options)
        # The push will set the same when the graph runs. Later calls in this graph need them now.
        traits = traits[0] or str(first.dtype).removeprefix("torch."), traits[1] or str(first.device), traits[2]
        structure._traits = traits
    return _record(name, traits, structure._ticket, arguments, options)


@torch.compiler.assume_constant_result
def _has_parameter(name: str, parameter: str) -> bool:
    return parameter in STATEFUL[name].signature.parameters


@torch.compiler.allow_in_graph
def _record(name: str, traits: Any, ticket: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    given = STATEFUL[name].bind(arguments, options)
    specs = {key: spec for key, value in given.items() if (spec := describe(value, key)) is not None}
    answer = STATEFUL[name].answer(Given(**given | specs, traits=traits))
    numbers = {key: value for key, value in given.items() if isinstance(value, torch.SymInt)}
    fixed = given | dict.fromkeys([*specs, *numbers])
    text = json.dumps([name, fixed, list(specs), list(numbers), traits], default=as_json)
    operator = getattr(torch.ops.warpwood, list(OPERATORS)[0 if answer is None else len(parts_of(answer))]).default
    parts = operator(ticket, [given[key].detach() for key in specs], list(numbers.values()), text)
    return type(answer)(*parts) if isinstance(answer, tuple) else parts


@lru_cache(maxsize=1024)
def _parse(text: str) -> Any:
    """Returns the call's name, its fixed options, the names of its arrays and numbers, and its structure's traits."""
    return json.loads(text)


@cache
def _probe_on(device: str) -> Any:
    with torch.inference_mode(False):
        return None if device == "cpu" else torch.empty(1, dtype=torch.uint8, device=device)


def _run(ticket: Any, arrays: list[Any], numbers: list[int], text: str) -> Any:
    if is_compiling():  # after a graph break, torch.compile would read the code of the operator too
        return outside_the_graph(_run_now, (ticket, arrays, numbers, text), {})
    return _run_now(ticket, arrays, numbers, text)


def _run_now(ticket: Any, arrays: list[Any], numbers: list[int], text: str) -> Any:
    name, fixed, array_names, number_names, (_, device, _) = _parse(text)
    if (structure := STRUCTURES.get(ticket.item())) is None:
        raise ReferenceError(f"the structure of this graph's {name} is gone; keep it for as long as the graph")
    options = fixed | dict(zip(array_names + number_names, arrays + numbers, strict=True))
    answer = STATEFUL[name].run(structure, _probe_on(device), **options)
    return _each(answer, lambda part: torch.as_tensor(part, device=device))


def _shapes(ticket: Any, arrays: list[Any], numbers: list[Any], text: str) -> Any:
    name, fixed, array_names, number_names, traits = _parse(text)
    values = [*map(describe, arrays, array_names), *numbers]
    answer = STATEFUL[name].answer(
        Given(**fixed | dict(zip(array_names + number_names, values, strict=True)), traits=traits)
    )

    def empty(spec: Spec) -> Any:
        return ticket.new_empty(spec.shape, dtype=getattr(torch, spec.dtype.name), device=traits[1])

    return _each(answer, empty)


def _each(answer: Any, change: Callable[[Any], Any]) -> Any:
    return tuple(map(change, answer)) if isinstance(answer, tuple) else None if answer is None else change(answer)


_library = torch.library.Library("warpwood", "FRAGMENT")
for _name, _returns in OPERATORS.items():
    _library.define(f"{_name}{PARAMETERS} -> {_returns}", tags=(torch.Tag.pt2_compliant_tag, *READS_STATE))
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    _operator = getattr(torch.ops.warpwood, _name).default
    torch.library.register_fake(_operator, _shapes, lib=_library)
    call_directly(_operator, _run_now)
