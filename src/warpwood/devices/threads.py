"""One pool of threads for work that releases the GIL: CPU kernels, and copies to and from a GPU.

The calling thread works too, and waits only for tasks that another thread has started. So many callers can share the
pool without deadlock. A forked child starts with a fresh pool. Numba's `parallel=True` is safe in neither case.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import SupportsIndex

import numpy as np

from warpwood.arrays.hints import T
from warpwood.arrays.memory import DType, HostArray
from warpwood.arrays.objects import loaded
from warpwood.system import cgroups
from warpwood.system.forks import in_child

# Cutting work finer than one task a thread evens out slow tasks, and lets Ctrl-C through between them.
TASKS_PER_THREAD = 8
CAST_GRAIN = 1 << 18  # items that are worth waking a thread for


class _Job:
    """Tasks that the caller and its helpers take in turn.

    A signal handler may raise in the caller between any two steps. So this uses only plain locks and iterators, whose
    operations are atomic, and no `Condition`, which such an exception can leave locked.
    """

    def __init__(self, task: Callable[[int], object], count: int, helpers: int) -> None:
        self.seats = [threading.Lock() for _ in range(helpers)]  # a helper holds its own while it works
        self.error: BaseException | None = None
        self._waiting = zip(itertools.repeat(task), range(count))

    def work(self) -> None:
        while (turn := next(self._waiting, None)) is not None:
            task, index = turn
            task(index)

    def help(self, seat: threading.Lock) -> None:
        with seat:
            try:
                self.work()
            except BaseException as error:
                self.error = error
                self._cancel()

    def finish(self) -> None:
        """Returns once no task is running, and none will start."""
        self._cancel()
        for seat in self.seats:
            with seat:
                pass

    def _cancel(self) -> None:
        """Stops new tasks. It drops the function, so that a queued request for help does not keep its arrays alive."""
        self._waiting = zip((), (), strict=True)


class _Pool:
    def __init__(self) -> None:
        self._requests: SimpleQueue[tuple[_Job, threading.Lock]] = SimpleQueue()
        self._size = 0
        self._growing = threading.RLock()

    def run(self, job: _Job) -> None:
        """Runs the job. However it ends, no helper is still using the caller's arrays."""
        try:
            self._ask_for_help(job)
            job.work()
            job.finish()
        except BaseException:
            while True:
                with contextlib.suppress(BaseException):  # a second Ctrl-C must not cut this wait short
                    job.finish()
                    break
            raise
        if job.error is not None:
            raise job.error

    def _ask_for_help(self, job: _Job) -> None:
        with self._growing:
            while self._size < len(job.seats):
                threading.Thread(target=self._serve, name=f"warpwood-{self._size}", daemon=True).start()
                self._size += 1
        for seat in job.seats:
            self._requests.put((job, seat))

    def _serve(self) -> None:
        while True:
            _Job.help(*self._requests.get())


_pool = _Pool()
_cap: int | None = None
_core_quota = functools.cache(cgroups.core_quota)


def _forget_pool() -> None:
    global _pool
    _pool = _Pool()


in_child(_forget_pool)


def set_threads(count: SupportsIndex | None) -> None:
    """Cap the CPU threads that one call may use, for the whole process. Answers do not depend on it.

    Parameters
    ----------
    count : int or None
        At least 1, the calling thread included. None restores the default: the environment variable
        ``WARPWOOD_THREADS``, or else the cores that the process may use.

    Raises
    ------
    TypeError
        If `count` is not an integer.
    ValueError
        If it is below 1.

    Notes
    -----
    It costs nothing: threads start when a call first needs them. In a worker of torch's DataLoader, a call also uses no
    more than ``torch.get_num_threads()``, which is 1 there unless the worker sets it.

    Examples
    --------
    >>> import warpwood as ww
    >>> ww.set_threads(2)
    >>> ww.set_threads(None)
    """
    global _cap
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"count is {count}, but a call needs at least 1 thread")
    _cap = None if count is None else operator.index(count)


def thread_count() -> int:
    """Returns the threads that a call may use. In a worker of torch's DataLoader, torch's number is also a cap."""
    get_worker_info = loaded("torch.utils.data", "get_worker_info")
    if get_worker_info and get_worker_info() is not None:
        return min(_wanted_threads(), int(loaded("torch", "get_num_threads")()))
    return _wanted_threads()


def _wanted_threads() -> int:
    if _cap is not None:
        return _cap
    if setting := os.environ.get("WARPWOOD_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"WARPWOOD_THREADS is {setting!r}, but must be a whole number, 1 or more")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _core_quota()))


def run_tasks(task: Callable[[int], object], count: int, most_threads: int | None = None) -> None:
    """Runs task(0) to task(count - 1), in any order."""
    helpers = min(thread_count(), count, most_threads or count) - 1 if count > 1 else 0
    if helpers:
        _pool.run(_Job(task, count, helpers))
    else:
        for index in range(count):
            task(index)


def split(size: int, grain: int, per_thread: int = TASKS_PER_THREAD) -> list[int]:
    """Returns the bounds of even ranges that cover `size` items. `grain` is the fewest worth waking a thread for."""
    parts = size // grain
    if parts > 1:
        threads = thread_count()
        parts = min(parts, threads * per_thread)
        parts -= parts % threads if parts > threads else 0
    parts = max(parts, 1)
    return [size * part // parts for part in range(parts + 1)]


def far_apart(count: int) -> list[int]:
    """Returns an order for the parts of a new array, in which those that run at the same time lie far apart.

    Neighbours would fault on the same huge page, and each would clear one, only for all but one to be thrown away.
    """
    if count < 2:
        return [0] * count
    step = -(-count // thread_count())
    return [part for first in range(step) for part in range(first, count, step)]


def run_ranges(kernel: Callable[..., object], size: int, grain: int, *arguments: object) -> None:
    """Runs kernel(start, stop, *arguments) over ranges that cover `size` items."""
    if size < 2 * grain:  # a small call skips the pool
        kernel(0, size, *arguments)
        return
    bounds = split(size, grain)
    order = far_apart(len(bounds) - 1)
    run_tasks(lambda task: kernel(bounds[order[task]], bounds[order[task] + 1], *arguments), len(order))


def map_tasks(task: Callable[[int], T], count: int) -> list[T]:
    """Returns [task(0), ..., task(count - 1)], computed in any order."""
    results: dict[int, T] = {}
    run_tasks(lambda index: results.setdefault(index, task(index)), count)
    return [results[index] for index in range(count)]


def map_ranges(function: Callable[[slice], T], size: int, grain: int, per_thread: int = 1) -> list[T]:
    """Cuts `size` items into ranges, by default one for each thread, and returns the result for each, in order."""
    if size < 2 * grain:  # a small call skips the pool
        return [function(slice(0, size))]
    bounds = split(size, grain, per_thread)
    return map_tasks(lambda part: function(slice(bounds[part], bounds[part + 1])), len(bounds) - 1)


def cast(values: HostArray, dtype: DType) -> HostArray:
    """Returns `values.astype(dtype)`, using all threads; or the values themselves if they have that dtype."""
    if values.dtype == dtype:
        return values
    result = np.empty(values.shape, dtype)
    flat, given = result.reshape(-1), values.reshape(-1)
    run_ranges(lambda start, stop: np.copyto(flat[start:stop], given[start:stop], "unsafe"), flat.size, CAST_GRAIN)
    return result
