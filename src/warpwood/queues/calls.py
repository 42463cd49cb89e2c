"""Wraps the public calls of a `Resident`, so that a GPU replays them and torch.compile records them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.core.answers import Origin
from warpwood.core.transactions import changes, draft_of, under_lock
from warpwood.queues.resident import Resident
from warpwood.tracing.dynamo import has_compiler, is_compiling
from warpwood.tracing.forms import Given
from warpwood.tracing.plans import call_or_replay
from warpwood.tracing.stateful import STATEFUL, Stateful

F = TypeVar("F", bound=Callable[..., Any])


def stateful(answer: Callable[[Given], Any], reads: bool = False, raises: bool = True) -> Callable[[F], F]:
    """Marks a public call that a structure which never waits can replay, and that torch.compile can then record.

    `answer` is as in `Stateful`. A call that `raises` reports any earlier error that the alarm has rung for.
    """

    def declare(method: F) -> F:
        name = method.__qualname__

        def run(structure: Resident[Any], probe: Any, *arguments: Any, **options: Any) -> Any:
            if structure._link is None or not structure._never_waits:
                return method(structure, *arguments, **options)
            if raises and structure._link.alarm.is_set():
                structure._raise_if_stopped()
            if probe is None or (not structure._has_origin and method.__name__ == "push"):
                return method(structure, *arguments, **options)
            return replay(structure, method, probe, arguments, options)

        @functools.wraps(method)
        def call(structure: Resident[Any], *arguments: Any, **options: Any) -> Any:
            if structure._never_waits:
                return run(structure, structure._probe(), *arguments, **options)
            return method(structure, *arguments, **options)

        def compiled(structure: Resident[Any], *arguments: Any, **options: Any) -> Any:
            from warpwood.tracing.torch_state import compile_stateful

            return compile_stateful(name, guard, structure, arguments, options)

        def read(structure: Resident[Any], *arguments: Any, **options: Any) -> Any:
            if has_compiler() and is_compiling():
                return compiled(structure, *arguments, **options)
            return locked(structure, *arguments, **options)

        locked = under_lock(call)
        read.__code__ = read.__code__.replace(co_name=method.__name__)  # as in tracing/guards.py
        guard: Any = functools.wraps(method)(read) if reads else changes(call, compiled)
        guard.is_guarded, guard.method = True, method
        STATEFUL[name] = Stateful(method, under_lock(run) if reads else changes(run), answer, inspect.signature(method))
        return cast(F, guard)

    return declare


def replay(
    structure: Resident[Any], method: Any, probe: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Makes a call without waiting, on the stream of the array `probe`, and answers in that array's library."""

    def on_twin(probe: Any, *arguments: Any, **options: Any) -> Any:
        twin, library = draft_of(structure), library_of(probe)
        assert library is not None
        twin._origin, twin._never_waits = Origin(library, on_gpu=True), True
        return method(twin, *arguments, **options)

    first: Any = arguments[0] if arguments else next(iter(options.values()), None)
    key = method, first.shape if type(first) in REPLAYABLE else first if type(first) is int else None
    return call_or_replay(on_twin, structure._layout.plans, key, (probe, *arguments), options)
