"""Keeps the plans of GPU calls that a program repeats, and replays them. devices/replay says what a plan is.

Plans are found by the call and the shape of its first array, and each then checks that the arguments are its own.
A structure keeps its own plans among its attributes, which an update replaces, so no plan outlives its layout.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.memory import PER_THREAD, GpuArray
from warpwood.devices.cuda.runtime.cards import open_card
from warpwood.system.forks import LazyModule, blocks_forks

if TYPE_CHECKING:
    from warpwood.devices.replay.eager import Replay
    from warpwood.devices.replay.recorder import ArraySpec
    from warpwood.devices.replay.xla import Site

eager, recorder = LazyModule("warpwood.devices.replay.eager"), LazyModule("warpwood.devices.replay.recorder")

# Recording costs several ordinary calls, and the first loads Numba. So a call is recorded once it has been repeated.
CALLS_BEFORE_RECORDING = 4
MOST_SHAPES = 256  # with plans, for one structure or function; as many other calls are counted
MOST_VARIANTS = 8  # plans for one shape, which are tried in turn
MOST_SCRATCH = 1 << 26  # bytes; a call that needs more gains nothing, and its ordinary path allocates in pieces
PLAIN_TYPES = frozenset((int, float, bool, str, type(None)))
IS_CURRENT = np.ones(1, np.int64)
MOST_LISTED = 32  # integers in a list, such as `eos`


class Plans:
    """Those of a function, or of a structure until its next update."""

    __slots__ = ("counts", "is_current", "replays", "sites")

    def __init__(self) -> None:
        self.replays: dict[Hashable, tuple[Replay, ...]] = {}
        self.counts: dict[Hashable, int] = {}
        self.is_current = IS_CURRENT.copy()  # native code reads it
        self.sites: dict[int, weakref.ref[Site]] = {}  # in XLA's programs, by address

    def add_site(self, site: Site) -> None:
        sites, address = self.sites, site.address
        sites[address] = weakref.ref(site, lambda _: sites.pop(address, None))

    def forget(self) -> None:
        self.replays, self.counts = {}, {}

    def expire(self) -> None:
        self.is_current[0] = 0
        for reference in self.sites.copy().values():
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
    plans: Plans | None,
    name: Hashable,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """Returns `function(*arguments, **options)`. With no `plans`, the first argument is a structure, which has them.

    The first argument besides that is an array of a type in REPLAYABLE.
    """
    first = arguments[plans is None]
    if REPLAYABLE[type(first)].is_on_gpu(first):
        own, key = plans or arguments[0]._plans or plans_of(arguments[0])[0], (name, first.shape)
        for replay in (variants := own.replays.get(key, ())):
            if (answer := replay(arguments, options)) is not None:
                if answer is eager.DECLINED:
                    return function(*arguments, **options)
                return None if answer is ... else answer
        if _count(own, key) > 1 and len(variants) < MOST_VARIANTS:
            _record_if_repeated(function, plans, key, arguments, options)
    return function(*arguments, **options)


def _count(plans: Plans, key: Hashable) -> int:
    if len(plans.counts) >= MOST_SHAPES and key not in plans.counts:
        plans.counts.clear()
    count = plans.counts[key] = plans.counts.get(key, 0) + 1
    return count


def _describe(value: Any) -> tuple[Any, ...] | None:
    """Returns None for an argument that no plan can take."""
    kind = type(value)
    if kind in PLAIN_TYPES:
        return kind, value
    if kind is list and len(value) <= MOST_LISTED and all(type(item) is int for item in value):
        return kind, *value
    description: tuple[Any, ...] | None = REPLAYABLE[kind].describe(value) if kind in REPLAYABLE else None
    return description


def _record_if_repeated(
    function: Callable[..., Any],
    plans: Plans | None,
    key: Hashable,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> None:
    skipped = plans is None
    described = key, *options, *map(_describe, (*arguments[skipped:], *options.values()))
    if None in described or (skipped and arguments[0]._refusal is not None):
        return
    if plans is None:
        plans, twin = plans_of(arguments[0])
        arguments = (twin, *arguments[1:])
    if _count(plans, described) + 1 >= CALLS_BEFORE_RECORDING and (
        replay := _record(function, arguments, options, skipped)
    ):
        plans.counts.pop(described, None)
        if len(plans.replays) >= MOST_SHAPES and key not in plans.replays:
            plans.replays.pop(next(iter(plans.replays.copy())), None)  # the oldest
        plans.replays[key] = (replay, *plans.replays.get(key, ()))


def _read(array: Any) -> tuple[GpuArray, ArraySpec]:
    library = REPLAYABLE[type(array)]
    flat, stride = library.rows_apart(array) or (array, 0)
    read = library.read(flat, "an array")
    span = (read.size, stride) if stride else None
    return read, recorder.ArraySpec(tuple(array.shape), read.dtype, read.pointer & 15, span)


@blocks_forks
def _record(
    function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any], skipped: int
) -> Replay | None:
    """A call that cannot be replayed gets a replay that says so. If it is an error, the ordinary call raises that."""
    values = (*arguments, *options.values())
    arrays = [value for value in values if type(value) in REPLAYABLE]
    library, identities = REPLAYABLE[type(arrays[0])], list(map(id, arrays))
    reads, specs = zip(*map(_read, arrays), strict=True)
    card, stream, recording = open_card(reads[0].device), reads[0].stream, None
    with card.entered():
        if card.is_capturing(stream):
            return None

    def call(*placeholders: Any) -> Any:
        given = [placeholders[identities.index(id(one))] if type(one) in REPLAYABLE else one for one in values]
        return function(*given[: len(arguments)], **dict(zip(options, given[len(arguments) :], strict=True)))

    is_one_stream = stream != PER_THREAD and all(REPLAYABLE[type(array)] is library for array in arrays)
    if is_one_stream and all(read.device == card.index for read in reads):
        with contextlib.suppress(TypeError, ValueError, OverflowError, MemoryError):
            made = recorder.Recorder(card, library, library.check_answer).record(call, specs, stream)
            # Only an array that is changed in place is sure not to overlap an input in part.
            is_safe = all(identities.count(identities[number]) > 1 for number in made.written)
            recording = made if is_safe and made.plan.scratch_bytes <= MOST_SCRATCH else None
    replay: Replay = eager.write_replay(arguments, options, skipped, recording, stream)
    return replay
