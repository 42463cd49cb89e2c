"""Changes to a structure: one writer at a time, and each change whole or not at all.

A change works on a shallow copy of the structure, the draft, and ends by giving the structure the draft's attributes in
one assignment. Readers therefore need no lock, and neither an error, an interrupt nor a fork can catch a change half
made. It follows that a change must replace an attribute's value, and never alter it in place. The queues do
alter their arrays, and note the way back first; see queues/resident.py.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from warpwood.arrays.libraries import tracing_library
from warpwood.system.forks import in_child
from warpwood.tracing.dynamo import has_compiler, is_compiling
from warpwood.tracing.guards import untraced

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S")


class Turn:
    """The right to change one structure."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_taken = False  # whoever holds the lock and finds this set is a signal handler, within another call


# They lie outside the structures, which can so be copied and pickled, and a forked child starts with none held.
_turns: weakref.WeakKeyDictionary[Any, Turn] = weakref.WeakKeyDictionary()
in_child(_turns.clear)


def turn_of(structure: object) -> Turn:
    return _turns.get(structure) or _turns.setdefault(structure, Turn())


def draft_of(structure: S) -> S:
    draft = object.__new__(type(structure))
    draft.__dict__ = structure.__dict__.copy()
    draft.__dict__.pop("_plans", None)
    return draft


def _expire_plans(state: Any) -> None:
    """For the attributes that a structure has just given up."""
    if (plans := state.get("_plans")) is not None:
        plans.expire()
        del state["_plans"]


def busy_error(structure: object) -> RuntimeError:
    return RuntimeError(
        f"this {type(structure).__name__} is in the middle of a call; let the signal handler raise an exception, "
        "which undoes that call, and make the call where that is caught"
    )


def changes(method: F, when_compiled: Callable[..., Any] | None = None) -> F:
    """Marks a method that changes its structure. Its `self` is the draft.

    torch.compile breaks its graph there, unless it is given a function to read in the method's place.
    """

    @functools.wraps(method)
    def change(structure: Any, *arguments: Any, **options: Any) -> Any:
        if has_compiler() and is_compiling():
            return compiled(structure, *arguments, **options)
        if library := tracing_library():
            raise TypeError(
                f"{method.__qualname__} changes its structure, but this function is being traced by {library}, which "
                "would make the change only once; make the call outside the traced function"
                + getattr(structure, "_tracing_advice", "")
            )
        turn, before, after = turn_of(structure), None, None
        try:
            with turn.lock:
                if turn.is_taken:
                    raise busy_error(structure)
                before, draft = structure.__dict__, draft_of(structure)
                try:
                    turn.is_taken = True
                    answer = method(draft, *arguments, **options)
                    structure.__dict__ = after = draft.__dict__
                    if "_plans" in before:
                        _expire_plans(before)
                finally:
                    turn.is_taken = False
            return answer
        except BaseException:
            # Python looks for signals as it releases a lock, and the caller would then never get the answer.
            with turn.lock:
                if structure.__dict__ is after:
                    _expire_plans(before)
                    structure.__dict__ = before
                    _expire_plans(after)
            raise

    # It guards itself: in a wrapper, an interrupt could come after the change was made, and would not undo it.
    compiled = when_compiled or untraced(change)
    change.__code__ = change.__code__.replace(co_name=method.__name__)  # type: ignore[attr-defined]
    change.is_guarded = True  # type: ignore[attr-defined]
    return cast(F, change)


def under_lock(method: F) -> F:
    """Marks a method that reads a queue, which must follow the last change on its stream, and may see it in place."""

    @functools.wraps(method)
    def read(queue: Any, *arguments: Any, **options: Any) -> Any:
        turn = turn_of(queue)
        with turn.lock:
            was_taken = turn.is_taken
            if was_taken:
                queue = queue._for_signal_handler()
            try:
                turn.is_taken = True
                return method(queue, *arguments, **options)
            finally:
                turn.is_taken = was_taken

    return cast(F, read)
