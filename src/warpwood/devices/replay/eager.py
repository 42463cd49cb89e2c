"""Replays a plan from Python.

A loop over the arguments would cost as much as the launch. So, as `dataclasses` does for a class, each plan gets a
function written for it, which checks that the arguments are like those recorded, allocates, and calls native code.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.memory import UINT8
from warpwood.devices.replay import native
from warpwood.devices.replay.recorder import Recording

# From the arguments and the options to the answer; or to None if it does not fit them, or cannot run just now.
# An answer of None comes as an ellipsis.
Replay: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], Any]

# It comes back with CAPTURING while a CUDA graph is captured, which only the ordinary call can tie to the structure.
REPLAY = """
def replay(arguments, options):
    if len(arguments) != {count} or len(options) != {option_count}:
        return None
    {values} = {sources}
    if not ({checks}):
        return None
    if plan is None:
        return DECLINED
    try:
        {allocations}
    except (MemoryError, RuntimeError):
        return None
    if status := run_plan(pack(plan_address, {addresses})):
        if status < 0:
            return None
        raise RuntimeError(f"a kernel launch failed with CUDA error {{status}}")
    if card.held:
        card.release_now(stream)
    {writes}
    return {answer}
"""
DECLINED = object()  # the answer of a call that was found not to be replayable


def write_replay(
    arguments: Sequence[Any], options: Mapping[str, Any], skipped: int, recording: Recording | None, stream: int
) -> Replay:
    """The first `skipped` arguments are not looked at. The recording's inputs are the arrays among the others."""
    sources = [f"arguments[{index}]" for index in range(skipped, len(arguments))]
    sources += [f"options.get({name!r}, DECLINED)" for name in options]
    values = {f"value{index}": value for index, value in enumerate((*arguments[skipped:], *options.values()))}
    arrays = [name for name, value in values.items() if type(value) in REPLAYABLE]
    library = REPLAYABLE[type(values[arrays[0]])]
    names: dict[str, Any] = {"DECLINED": DECLINED, "address_of": library.address_of, "stream": stream, "plan": None}
    fields = dict.fromkeys(("allocations", "addresses", "writes", "answer"), "None")
    if recording is not None:
        fields = _launch_fields(recording, library, arrays, names)
    text = REPLAY.format(
        count=len(arguments),
        option_count=len(options),
        values=", ".join(values),
        sources=", ".join(sources),
        checks=" and ".join(_checks(values, arrays, names)),
        **fields,
    )
    defined: dict[str, Replay] = {}
    exec(_compile(text), names, defined)
    return defined["replay"]


@lru_cache(maxsize=256)
def _compile(text: str) -> CodeType:
    return compile(text, "<a replay>", "exec")


def _checks(values: dict[str, Any], arrays: list[str], names: dict[str, Any]) -> list[str]:
    """Returns expressions that hold for like arguments. They leave the address of each array in a variable."""
    checks = []
    for name, value in values.items():
        names[f"type_of_{name}"] = type(value)
        checks.append(f"type({name}) is type_of_{name}")
        if name in arrays:
            library = REPLAYABLE[type(value)]
            names[f"is_like_{name}"], names[f"skew_of_{name}"] = library.matcher(value), library.address_of(value) & 15
            checks += [
                f"is_like_{name}({name})",
                f"(at_{name} := address_of({name}))",
                f"at_{name} & 15 == skew_of_{name}",
            ]
            earlier = arrays[: arrays.index(name)]  # two arguments that were one array were recorded as one
            checks += [f"{name} {'is' if values[other] is value else 'is not'} {other}" for other in earlier]
        else:
            names[f"old_{name}"] = value.copy() if type(value) is list else value
            checks.append(f"{name} == old_{name}")
            checks += [f"all(type(item) is int for item in {name})"] * (type(value) is list)
    return checks


def _launch_fields(recording: Recording, library: Any, arrays: list[str], names: dict[str, Any]) -> dict[str, str]:
    plan, answer_type, outputs, written = recording
    specs = [*outputs, *[((plan.scratch_bytes,), UINT8)] * bool(plan.scratch_bytes)]
    made = {f"made{index}": spec for index, spec in enumerate(specs) if not isinstance(spec, int)}
    slots = [arrays[spec] if isinstance(spec, int) else f"made{index}" for index, spec in enumerate(specs)]
    names |= {f"allocate_{name}": library.allocator(*spec[:2]) for name, spec in made.items()}
    names |= {"plan": plan, "plan_address": plan.address, "card": plan.card, "run_plan": native.replay_function()}
    names |= {"pack": struct.Struct(f"{1 + len(arrays) + len(slots)}Q").pack, "note_write": library.note_write}
    names |= {"answer_type": answer_type, "new_tuple": tuple.__new__}
    parts = "".join(f"{slot}, " for slot in slots[: len(outputs)])
    forms = {None: parts.removesuffix(", "), list: f"[{parts}]", type(None): "..."}
    answer = forms.get(answer_type, f"new_tuple(answer_type, ({parts}))")
    return {
        "allocations": "; ".join(f"{name} = allocate_{name}()" for name in made) or "pass",
        "addresses": ", ".join(f"at_{slot}" if slot in arrays else f"address_of({slot})" for slot in arrays + slots),
        "writes": "; ".join(f"note_write({arrays[number]})" for number in written),
        "answer": answer,
    }
