"""Runs work that an exception from a signal handler would corrupt, in a thread where no handler runs.

LLVM calls back into Python through ctypes while a kernel is compiled or loaded. An exception that is raised in such a
callback is lost, and LLVM carries on with garbage. Python runs its handlers only in the main thread.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def away_from_signals(work: Callable[[], T]) -> T:
    """Returns `work()`. Ctrl-C interrupts the wait at once, while the work runs on to completion."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Lock()  # an interrupted `join` can make Python exit without waiting for the thread
    done.acquire()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    try:
        threading.Thread(target=run, name="warpwood-compiler").start()
    except RuntimeError:  # Python is shutting down, or the process may have no more threads
        return work()
    done.acquire()
    if errors:
        raise errors.pop()
    return results[0]
