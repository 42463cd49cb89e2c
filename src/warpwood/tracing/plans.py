"""Keeps the plans of GPU calls that a program repeats, and replays them. devices/replay says what a plan is.

A plan is found by all that decides the work: the call, each array's shape, dtype and stream, and the other arguments.
A structure keeps its own plans among its attributes, which an update replaces, so no plan outlives its layout.
"""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.memory import PER_THREAD, UINT8, GpuArray
from warpwood.devices.cuda.runtime.cards import open_card
from warpwood.system.forks import LazyModule, blocks_forks

if TYPE_CHECKING:
    from warpwood.devices.replay.recorder import Recording
    from warpwood.devices.replay.xla import Site

native, recorder = LazyModule("warpwood.devices.replay.native"), LazyModule("warpwood.devices.replay.recorder")

# Recording costs several ordinary calls, and the first loads Numba. So a call is recorded once it has been repeated.
CALLS_BEFORE_RECORDING = 4
MOST_PLANS = 256  # of one structure or function; as many other calls are counted
MOST_SCRATCH = 1 << 26  # bytes; a call that needs more gains nothing, and its ordinary path allocates in pieces
PLAIN_TYPES = frozenset((int, float, bool, str, type(None)))
MOST_LISTED = 32  # integers in a list, such as `eos`

Replay = Callable[[list[Any]], Any]  # from the arrays to the answer; or to None, if the ordinary call must be made


class Plans:
    """Those of a function, or of a structure until its next update."""

    __slots__ = ("counts", "is_current", "replays", "sites")

    def __init__(self) -> None:
        self.replays: dict[Hashable, Replay] = {}
        self.counts: dict[Hashable, int] = {}
        self.is_current = np.ones(1, np.int64)  # native code reads it
        self.sites: weakref.WeakValueDictionary[int, Site] = weakref.WeakValueDictionary()  # in XLA's programs

    def expire(self) -> None:
        self.is_current[0] = 0
        for reference in self.sites.valuerefs():
            if (site := reference()) is not None:
                site.clear()


def plans_of(structure: Any) -> tuple[Plans, Any]:
    """Returns the structure's plans, and a twin of it that no update changes, on which to record them."""
    while True:
        state = structure.__dict__
        plans: Plans = state.get("_plans") or state.setdefault("_plans", Plans())
        if structure.__dict__ is state:  # or else an update has come between, and may not have seen these plans
            twin = object.__new__(type(structure))
            twin.__dict__, twin._refusal = state, None
            return plans, twin


def call_or_replay(
    function: Callable[..., Any],
    structure: Any,
    own_plans: Plans,
    name: Hashable,
    arguments: Sequence[Any],
    options: Any,
) -> Any:
    """Returns `function(structure, *arguments, **options)`, without `structure` if that is None."""
    key, arrays = [name, *options], []
    for value in (*arguments, *options.values()) if options else arguments:
        kind = type(value)
        if kind in PLAIN_TYPES:
            key.append((kind, value))
        elif kind in REPLAYABLE and (description := REPLAYABLE[kind].describe(value)) is not None:
            key.append(description)
            arrays.append(value)
        elif kind is list and len(value) <= MOST_LISTED and all(type(item) is int for item in value):
            key.append((kind, *value))
        else:
            break
    else:
        if len(arrays) > 1:  # an `out` may be another argument too
            key.append(tuple(_first_occurrences(arrays)))
        plans = own_plans if structure is None else structure._plans or plans_of(structure)[0]
        if replay := plans.replays.get(found := tuple(key)):
            if (answer := replay(arrays)) is not None:
                return answer
        elif _is_repeated(plans, found):
            _record(function, structure, own_plans, found, arguments, options)
    return function(*arguments, **options) if structure is None else function(structure, *arguments, **options)


def _first_occurrences(arrays: list[Any]) -> list[int]:
    identities = list(map(id, arrays))
    return list(map(identities.index, identities))


def _is_repeated(plans: Plans, key: Hashable) -> bool:
    if len(plans.counts) >= MOST_PLANS and key not in plans.counts:
        plans.counts.clear()
    count = plans.counts[key] = plans.counts.get(key, 0) + 1
    return count >= CALLS_BEFORE_RECORDING


@blocks_forks
def _record(
    function: Callable[..., Any], structure: Any, plans: Plans, key: Hashable, arguments: Sequence[Any], options: Any
) -> None:
    """A call that cannot be replayed is remembered too. If it is an error, the ordinary call raises that."""
    arrays = [value for value in (*arguments, *options.values()) if type(value) in REPLAYABLE]
    library, firsts = REPLAYABLE[type(arrays[0])], _first_occurrences(arrays)
    is_plain = structure is None or structure._refusal is None
    plans, twin = (plans, None) if structure is None else plans_of(structure)

    def call(*placeholders: Any) -> Any:
        unused = (placeholders[first] for first in firsts)
        values = [next(unused) if type(value) in REPLAYABLE else value for value in (*arguments, *options.values())]
        positional, named = values[: len(arguments)], dict(zip(options, values[len(arguments) :], strict=True))
        return function(*positional, **named) if twin is None else function(twin, *positional, **named)

    replay: Replay = _decline
    if is_plain and all(REPLAYABLE[type(array)] is library for array in arrays):
        try:
            reads: list[GpuArray] = [library.read(array, "an array") for array in arrays]
            card, stream = open_card(reads[0].device), reads[0].stream
            if stream != PER_THREAD and all(read.device == card.index for read in reads):
                card.enter()
                try:
                    if card.is_capturing(stream):
                        return
                finally:
                    card.leave()
                specs = [recorder.ArraySpec(read.shape, read.dtype, read.pointer & 15) for read in reads]
                recording = recorder.Recorder(card, library, library.check_answer).record(call, specs, stream)
                # Only an array that is changed in place is sure to overlap no input in part.
                if recording.plan.scratch_bytes <= MOST_SCRATCH and all(firsts.count(n) > 1 for n in recording.written):
                    replay = _replay_of(recording, library, len(arrays), stream)
        except (TypeError, ValueError, OverflowError, MemoryError):
            pass
    if len(plans.replays) >= MOST_PLANS:
        plans.replays.pop(next(iter(plans.replays.copy())), None)  # the oldest
    plans.replays[key] = replay
    plans.counts.pop(key, None)


def _decline(arrays: list[Any]) -> None:
    """The replay of a call that has none."""


def _replay_of(recording: Recording, library: Any, input_count: int, stream: int) -> Replay:
    plan, answer_type, outputs, written = recording
    card, address_of, run_plan = plan.card, library.address_of, native.replay_function()
    allocators = [library.allocator(*output[:2]) for output in outputs if not isinstance(output, int)]
    allocators += [library.allocator((plan.scratch_bytes,), UINT8)] if plan.scratch_bytes else []
    pack, part_count = struct.Struct(f"{1 + input_count + len(allocators)}Q").pack, len(outputs)
    returned_input = outputs[0] if isinstance(outputs[0], int) else None
    if returned_input is not None:
        if answer_type is not None:
            return _decline
        pack = struct.Struct(f"{1 + input_count}Q8x{len(allocators)}Q").pack

    def replay(arrays: list[Any]) -> Any:
        try:
            made = [allocate() for allocate in allocators]
        except (MemoryError, RuntimeError):
            return None
        if status := run_plan(pack(plan.address, *map(address_of, arrays + made))):
            if status < 0:  # a CUDA graph is being captured, and must keep the structure alive
                return None
            raise RuntimeError(f"a kernel launch failed with CUDA error {status}")
        if card.held:
            card.release_now(stream)
        for number in written:
            library.note_write(arrays[number])
        if answer_type is None:
            return made[0] if returned_input is None else arrays[returned_input]
        return made[:part_count] if answer_type is list else tuple.__new__(answer_type, made[:part_count])

    return replay
