"""Replays a plan, with no Python between its launches. Numba compiles this, so no C compiler is needed.

Everything here is a 64-bit integer, addresses too. The driver's functions take narrower ones in the same registers.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.types import int64

from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import borrowing_kernel, c_function
from warpwood.devices.cuda.runtime.card import DRIVER_FUNCTIONS
from warpwood.devices.replay import plan as layout
from warpwood.devices.replay.plan import CAPTURING, MOST_WORDS, STEP_HEAD, Action, Header

STREAM, CONTEXT, EVENT = int(Header.STREAM), int(Header.CONTEXT), int(Header.EVENT)
KEEPS_MEMORY, STEP_COUNT, FIRST_STEP = int(Header.KEEPS_MEMORY), int(Header.STEP_COUNT), int(layout.FIRST_STEP)
LAUNCH, LAUNCH_TOGETHER, FILL, COPY = map(int, Action)
(CU_LAUNCH, CU_LAUNCH_TOGETHER, CU_FILL, CU_COPY, CU_RECORD, CU_IS_CAPTURING, CU_GET_CONTEXT, CU_PUSH, CU_POP) = range(
    Header.FUNCTIONS, Header.FUNCTIONS + len(DRIVER_FUNCTIONS)
)
LOW_HALF = 2**32 - 1  # of a word that holds a C int


def word_address(emit: Emitter, address: Value, index: Value) -> Value:
    return emit.at(emit.inttoptr(address, INDEX.as_pointer()), index)


@intrinsic(int64, address=int64, index=int64)
def read(emit: Emitter, address: Value, index: Value) -> Value:
    """Returns word `index` from `address` on."""
    return emit.load(word_address(emit, address, index), typ=INDEX)


@intrinsic(address=int64, index=int64, value=int64)
def write(emit: Emitter, address: Value, index: Value, value: Value) -> None:
    emit.store(value, word_address(emit, address, index))


@intrinsic(int64)
def stack_words(emit: Emitter) -> Value:
    """Returns the address of MOST_WORDS uninitialized words on the stack."""
    with emit.goto_entry_block():
        words = emit.alloca(INDEX, MOST_WORDS)
    return emit.ptrtoint(words, INDEX)


@intrinsic(int64, function=int64, arguments=lambda given: types.UniTuple(int64, len(given.arguments)))
def call_c(emit: Emitter, function: Value, arguments: Value) -> Value:
    """Calls the C function at an address."""
    values = [emit.extract_value(arguments, index) for index in range(len(emit.types.arguments))]
    return emit.call(emit.inttoptr(function, ir.FunctionType(INDEX, [INDEX] * len(values)).as_pointer()), values)


@borrowing_kernel
def _call_driver(plan: int, function: int, arguments: tuple[int, ...]) -> int:
    return call_c(read(plan, function), arguments) & LOW_HALF  # type: ignore[no-any-return]


@borrowing_kernel
def run_plan(plan: int, slots: int) -> int:
    """Returns the driver's status, which is 0 on success, or CAPTURING. `slots` is the address of their addresses."""
    stream, result = read(plan, STREAM), stack_words()
    status = _call_driver(plan, CU_GET_CONTEXT, (result,))
    must_enter = read(result, 0) != read(plan, CONTEXT)
    if must_enter and not status:
        status = _call_driver(plan, CU_PUSH, (read(plan, CONTEXT),))
    if status:
        return status
    if stream and read(plan, KEEPS_MEMORY):  # the default stream cannot be captured
        write(result, 0, 0)
        status = CAPTURING if _call_driver(plan, CU_IS_CAPTURING, (stream, result)) or read(result, 0) else 0
    if not status:
        status = _run_steps(plan, slots)
        if read(plan, EVENT):
            status = _call_driver(plan, CU_RECORD, (read(plan, EVENT), stream)) or status
    if must_enter:
        _call_driver(plan, CU_POP, (result,))
    return status


@borrowing_kernel
def _run_steps(plan: int, slots: int) -> int:
    words, parameters, step = stack_words(), stack_words(), plan + 8 * FIRST_STEP
    for _ in range(read(plan, STEP_COUNT)):
        word_count, parameter_count, patch_count = read(step, 5), read(step, 6), read(step, 7)
        offsets = step + 8 * (STEP_HEAD + word_count)
        patches = offsets + 8 * parameter_count
        for index in range(word_count):
            write(words, index, read(step, STEP_HEAD + index))
        for index in range(parameter_count):
            write(parameters, index, words + read(offsets, index))
        for index in range(patch_count):
            word, slot = read(patches, 2 * index), read(patches, 2 * index + 1)
            write(words, word, read(words, word) + read(slots, slot))
        status = _run_step(plan, step, words, parameters)
        if status:
            return status
        step = patches + 16 * patch_count
    return 0


@borrowing_kernel
def _run_step(plan: int, step: int, words: int, parameters: int) -> int:
    action, stream = read(step, 0), read(plan, STREAM)
    if action == COPY and read(words, 0) == read(words, 1):
        return 0
    if action >= FILL:
        function = CU_FILL if action == FILL else CU_COPY
        return _call_driver(plan, function, (read(words, 0), read(words, 1), read(words, 2), stream))
    launch = (read(step, 1), read(step, 2), 1, 1, read(step, 3), 1, 1, read(step, 4), stream, parameters)
    if action == LAUNCH:
        return _call_driver(plan, CU_LAUNCH, launch + (0,))  # noqa: RUF005 (Numba cannot unpack into a tuple)
    return _call_driver(plan, CU_LAUNCH_TOGETHER, launch)


@c_function
def _replay(request: int) -> int:
    return run_plan(read(request, 0), request + 8)


def replay_function() -> Callable[[bytes], int]:
    """Returns `run_plan` for Python. It takes the address of a plan, and then that of each slot, packed as bytes."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(_replay())
