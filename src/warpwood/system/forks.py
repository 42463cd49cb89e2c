"""Delays a fork during the few operations that it would leave broken in the child.

A child has only the thread that forked. Whatever another thread had half done stays so for ever: an import or a
compile, with its lock held, or a heap in mid-sift. Such work runs inside `fork_barrier()`, and a fork waits for it.
"""

from __future__ import annotations

import functools
import importlib
import logging  # noqa: F401 (see the end of this file)
import os
import threading
import time
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

GIVE_WAY_SECONDS = 0.001  # a thread that enters barriers in a tight loop would otherwise never let a fork in

# Locks of other libraries that a fork must not catch held. They are taken last, since work in a barrier may need them.
FOREIGN_LOCKS: list[Any] = []

_this_thread = threading.local()
_barriers: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_enrolling = threading.RLock()
_held_for_fork: list[Any] = []


def fork_barrier() -> threading.RLock:
    """Returns a lock to enter with `with`. Each thread has its own, so threads block only a fork, not each other."""
    if _held_for_fork:
        time.sleep(GIVE_WAY_SECONDS)
    barrier: threading.RLock | None = getattr(_this_thread, "barrier", None)
    if barrier is None:
        barrier = threading.RLock()
        with _enrolling:
            _barriers.add(barrier)
        _this_thread.barrier = barrier
    return barrier


def blocks_forks(function: F) -> F:
    """Runs a function inside `fork_barrier()`. Use it if the function, or a library that it calls, may import."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with fork_barrier():
            return function(*arguments, **options)

    return cast(F, call)


def on_first_use(function: F) -> F:
    """Caches the result of a function that imports something, and runs it inside `fork_barrier()`."""
    return cast(F, functools.cache(blocks_forks(function)))


class LazyModule:
    """Stands for a module that is slow to load or may be missing, and imports it when one of its names is first used.

    Its functions block forks too, since the libraries that they call may import more.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools probe every global of a module for these
            raise AttributeError(name)
        with fork_barrier():
            value = getattr(importlib.import_module(self._name), name)
        vars(self)[name] = blocks_forks(value) if isinstance(value, FunctionType) else value
        return vars(self)[name]


def in_child(reset: Callable[[], object]) -> None:
    """Registers `reset` to run in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _hold(locks: list[Any]) -> None:
    for lock in locks:
        lock.acquire()
        _held_for_fork.append(lock)


def _before_fork() -> None:
    _hold([_enrolling])
    _hold(list(_barriers))
    _hold(FOREIGN_LOCKS)


def _after_fork() -> None:
    held = _held_for_fork.copy()
    _held_for_fork.clear()
    for lock in reversed(held):
        lock.release()


# Hooks run in reverse order. That of `logging` takes a lock which imports need, so it is registered before this one.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
