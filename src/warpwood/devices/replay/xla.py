"""The handler by which XLA replays plans on a GPU, with no Python between the steps of a loop.

Each call in a compiled program is a `Site`, whose address is an attribute of that call. The handler looks among the
site's plans for a current one on XLA's stream. Only if there is none does it call into Python, which records one.
XLA keeps a site until the work of its program is done, so only an update can take memory from under that work.

The structs are those of xla/ffi/api/c_api.h in jaxlib, version 0.3, counted in 64-bit words.
"""

from __future__ import annotations

import ctypes
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.types import int64

from warpwood.arrays.memory import UINT64, HostArray
from warpwood.devices.cpu.emitter import Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import borrowing_kernel, c_function
from warpwood.devices.replay.native import LOW_HALF, STREAM, call_c, read, run_plan, stack_words, word_address, write
from warpwood.devices.replay.plan import Header, Plan

API_VERSION = 0 | 3 << 32  # major and minor
EXTENSION, API, CONTEXT, ARGUMENT_COUNT, ARGUMENTS, RESULT_COUNT, RESULTS, ATTRIBUTES = 1, 2, 3, 7, 9, 12, 14, 20
CREATE_ERROR, GET_STREAM, ALLOCATE, FREE, GET_DEVICE = 6, 10, 15, 16, 23  # among the API's functions
ASKS_FOR_METADATA, METADATA, BUFFER_DATA, SCALAR_VALUE, INTERNAL_ERROR = 1, 3, 3, 1, 13

USERS, FIRST_PLAN, RECORD, FAILURE = range(4)  # the words of a site
NEXT, SCRATCH_BYTES, IS_CURRENT = int(Header.NEXT), int(Header.SCRATCH_BYTES), int(Header.IS_CURRENT)
MOST_PLANS = 64  # of a site: one for each GPU and stream
LAUNCH_FAILED = ctypes.create_string_buffer(b"warpwood: a kernel launch failed")

_sites: weakref.WeakValueDictionary[int, Site] = weakref.WeakValueDictionary()  # by address


class Site:
    """One call in a compiled program. `record(site, device, stream)` returns a plan and its IS_CURRENT word."""

    def __init__(self, record: Callable[[Site, int, int], tuple[Plan, HostArray]]) -> None:
        self._record, self._lock = record, threading.RLock()
        self._words = np.array([0, 0, RECORD_ADDRESS, ctypes.addressof(LAUNCH_FAILED)], UINT64)
        self._plans: list[tuple[Plan, HostArray]] = []
        self._messages: deque[Any] = deque(maxlen=MOST_PLANS)  # each outlives the moment at which XLA copies it
        self.address = self._words.ctypes.data
        _sites[self.address] = self

    def __call__(self, device: int, stream: int) -> int:
        """Adds a plan and returns 0; or returns the address of a message that says why it cannot."""
        try:
            plan, is_current = self._record(self, device, stream)
            with self._lock:
                if len(self._plans) >= MOST_PLANS or not all(word[0] for _, word in self._plans):
                    self.clear()
                plan.words[NEXT], plan.words[IS_CURRENT] = self._words[FIRST_PLAN], is_current.ctypes.data
                self._plans.append((plan, is_current))
                self._words[FIRST_PLAN] = plan.address
            return 0
        except BaseException as error:
            message = ctypes.create_string_buffer(f"{type(error).__name__}: {error}".encode(errors="replace"))
            self._messages.append(message)
            return ctypes.addressof(message)

    def clear(self) -> None:
        """Drops the plans, once no thread is in the middle of one."""
        with self._lock:
            self._words[FIRST_PLAN] = 0
            time.sleep(0)  # a system call, so that other cores see the store before the count is read
            while self._words[USERS]:
                time.sleep(0)
            for plan, _ in self._plans:
                plan.hold_memory()
            self._plans.clear()


@ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int64, ctypes.c_uint64, ctypes.POINTER(ctypes.c_uint64))  # type: ignore[untyped-decorator]
def _record_plan(site: int, device: int, stream: int, message: Any) -> None:
    message[0] = _sites[site](device, stream)


RECORD_ADDRESS = ctypes.cast(_record_plan, ctypes.c_void_p).value


@intrinsic(address=int64, index=int64, value=int64)
def _add_atomically(emit: Emitter, address: Value, index: Value, value: Value) -> None:
    emit.atomic_rmw("add", word_address(emit, address, index), value, "seq_cst")


@borrowing_kernel
def _call_xla(frame: int, function: int, block: int, arguments: tuple[int, ...]) -> int:
    """Calls one of the API's functions on a struct of these fields, which `block` holds. Returns its error, or 0."""
    write(block, 0, 8 * (2 + len(arguments)))
    write(block, 1, 0)
    for index in range(len(arguments)):
        write(block, 2 + index, arguments[index])
    return call_c(read(read(frame, API), function), (block,))  # type: ignore[no-any-return]


@borrowing_kernel
def _current_plan(site: int, stream: int) -> int:
    plan = read(site, FIRST_PLAN)
    while plan and not (read(plan, STREAM) == stream and read(read(plan, IS_CURRENT), 0)):
        plan = read(plan, NEXT)
    return plan  # type: ignore[no-any-return]


@borrowing_kernel
def _replay(frame: int, site: int, plan: int) -> int:
    block, slots, context = stack_words(), stack_words(), read(frame, CONTEXT)
    inputs, outputs, nbytes = read(frame, ARGUMENT_COUNT), read(frame, RESULT_COUNT), read(plan, SCRATCH_BYTES)
    for index in range(inputs):
        write(slots, index, read(read(read(frame, ARGUMENTS), index), BUFFER_DATA))
    for index in range(outputs):
        write(slots, inputs + index, read(read(read(frame, RESULTS), index), BUFFER_DATA))
    if nbytes:
        error = _call_xla(frame, ALLOCATE, block, (context, nbytes, 16, 0))
        if error:
            return error
        write(slots, inputs + outputs, read(block, 5))
    status, error = run_plan(plan, slots), 0
    if nbytes:  # XLA's pool hands memory out in the order of this stream
        error = _call_xla(frame, FREE, block, (context, nbytes, read(slots, inputs + outputs)))
    return _call_xla(frame, CREATE_ERROR, block, (read(site, FAILURE), INTERNAL_ERROR)) if status else error


@c_function
def handler(frame: int) -> int:
    """Returns the address of an error, or 0."""
    extension = read(frame, EXTENSION)
    if extension and read(extension, 1) & LOW_HALF == ASKS_FOR_METADATA:
        for index, value in enumerate((24, 0, API_VERSION, 0)):  # the version's struct, and no traits
            write(read(extension, METADATA), 1 + index, value)
        return 0
    block, context = stack_words(), read(frame, CONTEXT)
    error = _call_xla(frame, GET_STREAM, block, (context, 0))
    if error:
        return error
    stream, site = read(block, 3), read(read(read(read(frame, ATTRIBUTES), 0), SCALAR_VALUE), 0)
    while True:
        _add_atomically(site, USERS, 1)
        plan = _current_plan(site, stream)
        error = _replay(frame, site, plan) if plan else 0
        _add_atomically(site, USERS, -1)
        if plan:
            return error
        error = _call_xla(frame, GET_DEVICE, block, (context, 0))
        if error:
            return error
        write(block, 0, 0)
        call_c(read(site, RECORD), (site, read(block, 3) & LOW_HALF, stream, block))
        message = read(block, 0)
        if message:
            return _call_xla(frame, CREATE_ERROR, block, (message, INTERNAL_ERROR))
