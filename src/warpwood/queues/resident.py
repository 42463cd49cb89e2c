"""A structure whose whole state lies on its device, in one block that kernels change in place.

A kernel checks its own arguments. If it refuses them it changes nothing, and stops the structure. On the CPU, and for a
queue that may grow, the host then reads the header after each change, and raises at once. Any other structure *never
waits*: the host learns of an error from an alarm, or when a call has to wait anyway.

A call that waits can be undone. It notes the way back before it changes anything, and whichever call comes next finds
that note if the change never ended.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import convert
from warpwood.arrays.libraries.base import Library, Replayable
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT32, INT64, UINT8, UINT64, A, Array, DType, GpuArray, Shape, device_of
from warpwood.core.answers import Caller, Origin
from warpwood.core.structure import map_arrays
from warpwood.core.transactions import busy_error, draft_of, under_lock
from warpwood.devices import cpu_backend, move, open_backend, open_for
from warpwood.devices.cuda.runtime.alarm import Alarm
from warpwood.devices.protocols import Backend, HeldStream
from warpwood.queues.layout import FAULT_WORDS, Bell, Block, Fault, Status, split_fault
from warpwood.queues.mutable import LastStream, Mutable

B = TypeVar("B", bound=Block)


@dataclass(frozen=True)
class Contents:
    """What a structure holds, with no spare room. It is the layout of a copy that is saved, pickled or moved."""

    values: Any  # records, or weights
    offsets: Any = None  # of a heap's shards among them


class Unfinished(NamedTuple):
    layout: Block
    before: Status
    note: Any  # the `Contents` before, or whatever else `_undone` needs


@dataclass
class Link:
    """The host's side of a structure on a GPU. Drafts share it."""

    alarm: Alarm
    stream: HeldStream | None = None  # of the last call, if the structure never waits
    probe: Any = None  # an array of the origin's library, by which a replay knows that library's stream and modes

    def bell(self, is_fixed: bool) -> Bell:
        return Bell(self.alarm.address, self.alarm.number, 0 if is_fixed else self.alarm.all_clear)


def narrows(library: Library) -> bool:
    """Whether its integers have 32 bits, as JAX's do without x64."""
    try:
        library.check_answer(INT64, 2**63)
    except OverflowError:
        return True
    return False


class Resident(Mutable[B]):
    _tracing_advice = ". torch.compile can trace a queue that has a capacity, and JAX those of warpwood.jax"
    _has_origin = True  # a queue has none until its first batch
    _never_waits = False
    _has_refs = False  # then it may change between calls, so its status is read for each, and none is undone
    _link: Link | None = None  # None on the CPU, and in the shell round a JAX array
    _status = Status()  # as last read; if it never waits, that may be long ago
    # A draft shares this list, and gets a new one as it begins. So only a change that failed leaves anything in it.
    _unfinished: list[Unfinished] = []  # noqa: RUF012 (`_settle` replaces it before any change)

    @property
    @abstractmethod
    def _is_fixed(self) -> bool:
        """Whether its memory stays where it is."""

    @abstractmethod
    def _contents(self, backend: Backend[Any]) -> Contents:
        """Returns a copy. The status has just been read."""

    @abstractmethod
    def _filled(self, backend: Backend[Any], contents: Contents, status: Status) -> B:
        """Returns a new layout, which keeps the counts of `status` that its contents do not tell."""

    @abstractmethod
    def _undone(self, backend: Backend[Any], step: Unfinished, now: Status) -> B:
        """Returns a new layout like the structure's own, as that was before the step."""

    @abstractmethod
    def _error(self, fault: Fault, place: int, status: Status, shape: Shape | None) -> Exception:
        """`shape` is that of the batch, unless the error comes from an earlier call."""

    def _verify_layout(self, backend: Backend[Any]) -> None:
        """Checks whatever the contents would not show."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        with open_backend(self._device) as backend:
            self._move_in(backend, cast(Contents, self._layout))
            backend.wait()

    @under_lock
    def _on_host(self, compact: bool) -> Self:
        """Returns a copy whose layout is its `Contents`, since spare room holds entries that have been removed."""
        snapshot = draft_of(self)
        with snapshot._own_backend() as backend:
            snapshot._read_status(backend)
            if not compact:
                snapshot._verify_layout(backend)
            snapshot._layout = map_arrays(snapshot._contents(backend), backend.fetch)
        for name in ("_link", "_never_waits", "_last_stream", "_unfinished", "_has_refs", "_reservations"):
            vars(snapshot).pop(name, None)
        snapshot._device = "cpu"
        return snapshot

    def _move_in(self, backend: Backend[Any], contents: Contents) -> None:
        self._settle(backend, lambda: self._filled(backend, contents, self._status))

    def _settle(self, backend: Backend[Any], make_layout: Callable[[], B]) -> None:
        """Gives the structure its first layout on its device."""
        gpu: Any = backend
        self._link = Link(Alarm(gpu.card, type(self).__name__)) if backend.is_gpu else None
        self._last_stream, self._unfinished = LastStream(backend.follow(None)), []
        self._layout = make_layout()
        self._never_waits = self._is_fixed and backend.is_gpu
        if self._link is not None and self._never_waits:
            self._link.stream = gpu.follow_on_gpu(None)
            backend.wait()  # the next call may be captured in a graph, which can follow no other stream

    def _around(self, memory: Array, library: Library) -> Self:
        """Returns a shell: a structure like this one, which `_with_no_memory` made, with its state in a JAX array."""
        shell = draft_of(self)
        shell._layout, shell._never_waits = replace(self._layout, memory=memory), True
        shell._device, shell._origin = device_of(memory), Origin(library, isinstance(memory, GpuArray))
        return shell

    def _allocated(self, backend: Backend[Any], blank: B, status: Status, is_zeroed: bool = True) -> B:
        """Returns the layout with memory, which is all zeros but for its status. A GPU may zero only the header."""
        with require_memory(f"the {type(self).__name__}", "make it smaller", self._device, nbytes := blank.nbytes):
            memory = backend.zeros(nbytes) if is_zeroed or not backend.is_gpu else backend.empty(nbytes, UINT8)
        bell = Bell() if self._link is None else self._link.bell(self._is_fixed)
        layout = replace(blank, memory=memory, bell=bell)
        if not is_zeroed and backend.is_gpu:
            cast(Any, backend).fill(layout.header, 0)
        if any(status):
            backend.copy(backend.put(np.array(status, UINT64)), layout.words)
        return layout

    def _probe(self) -> Any:
        link, origin = self._link, self._origin
        assert link is not None
        if link.probe is None and origin.on_gpu and isinstance(origin.library, Replayable):
            with open_backend(self._device, origin.library) as backend:
                link.probe = backend.empty(1, UINT8).owner
        return link.probe

    def _backend_with(self, *batches: Batch | None) -> Backend[Any]:
        """Returns the back end for a change: on the stream of its GPU arrays, or else on the origin's."""
        for batch in batches:
            if batch is not None and batch.on_gpu:
                return open_for(self._device, *(given for given in batches if given is not None and given.on_gpu))
        if self._device == "cpu":
            return cpu_backend()
        return open_backend(self._device, self._origin.library if self._origin.on_gpu else None)

    def _own_backend(self) -> Backend[Any]:
        return self._in_order(self._backend_with())

    def _in_order(self, backend: Backend[A]) -> Backend[A]:
        """The layout's plans are for the stream of the last call."""
        link = self._link
        if link is not None and link.stream is None:
            last = self._last_stream.handle
            super()._in_order(backend)
            if self._last_stream.handle != last:
                self._layout.plans.forget()
        elif link is not None and backend.is_capturing():
            backend.keep_for_replay(self._layout)
        elif link is not None and (stream := cast(Any, backend).follow_on_gpu(link.stream)) is not link.stream:
            self._layout.plans.forget()
            link.stream = stream
        if self._unfinished:
            with backend:
                self._undo(backend)
            self._unfinished.clear()
        if self._has_refs and link is None:
            self._read_status(backend)
        return backend

    def _begin(self, note: Any = None) -> None:
        """Comes just before the kernel that makes a change."""
        if not (self._never_waits or self._has_refs):
            self._unfinished.append(tuple.__new__(Unfinished, (self._layout, self._status, note)))
            self._unfinished = []

    def _replace(self, backend: Backend[Any], before: Contents, layout: B) -> None:
        """Makes a change by way of a new layout."""
        if self._is_fixed:
            self._begin(before)
            backend.copy(layout.memory, self._layout.memory)
        else:
            self._layout = layout
        self._read_status(backend)

    def _undo(self, backend: Backend[Any]) -> None:
        """It ends in one copy, so it may itself be cut short."""
        step, layout = self._unfinished[-1], self._layout
        if step.layout is not layout:  # only the draft had that one, but its kernel may yet write to the shared alarm
            backend.wait()
            return
        now = Status(*backend.fetch(layout.words).tolist())
        if (now.size, now.arrivals) != (step.before.size, step.before.arrivals):
            is_copy = isinstance(step.note, Contents)
            restored = self._filled(backend, step.note, step.before) if is_copy else self._undone(backend, step, now)
            backend.copy(restored.memory, layout.memory)
        elif now.is_stopped:
            self._resume(backend)

    def _for_signal_handler(self) -> Self:
        if self._unfinished or self._never_waits:
            raise busy_error(self)
        return self

    def _read_status(self, backend: Backend[Any], shape: Shape | None = None) -> None:
        """Waits, and raises the error of a structure that has stopped, which then goes on."""
        if not backend.is_gpu:
            status = tuple.__new__(Status, self._layout.words.tolist())
        elif backend.is_capturing():
            raise TypeError(f"this call of a {type(self).__name__} waits for the GPU, so no CUDA graph can capture it")
        else:
            status = self._fetch_status(backend)
        self._status = status
        if status.is_stopped:
            self._resume(backend)
            raise self._error(*split_fault(status.fault), status, shape)

    def _fetch_status(self, backend: Backend[Any]) -> Status:
        return Status(*backend.fetch(self._layout.words).tolist())

    def _raise_if_stopped(self) -> None:
        with self._own_backend() as backend:
            if not backend.is_capturing():
                self._read_status(backend)

    def _resume(self, backend: Backend[Any]) -> None:
        self._status = self._status._replace(fault=0, is_stopped=0, culprit=0)
        if self._never_waits and self._link is None:  # a JAX array never changes
            return
        if self._link is not None:
            self._link.alarm.clear()
        words = self._layout.words[FAULT_WORDS]
        backend.copy(backend.zeros(words.nbytes), words)

    def _will_wait(self, backend: Backend[Any], caller: Caller, *batches: Batch | None) -> bool:
        """Returns whether a call will read the status when it ends. It may as well if its caller works on the host, or
        it copies an array from there. An error from an earlier call is then raised first."""
        if not self._never_waits:
            return True
        arrays = [batch.values for batch in batches if batch is not None]
        on_host = [array for array in arrays if not isinstance(array, GpuArray)]
        is_hosts = any(array.ndim for array in on_host) or (len(on_host) == len(arrays) and not caller.on_gpu)
        if waits := is_hosts and self._link is not None and not backend.is_capturing():
            self._read_status(backend)
        return waits

    def _converted(self, backend: Backend[A], values: Array, dtype: DType, name: str) -> tuple[A, A | None]:
        """As `Backend.convert`. One number from the host goes as the argument of a launch, which a graph can hold."""
        if backend.is_gpu and isinstance(values, np.ndarray):
            if not values.ndim:
                value, fit = convert(values, dtype)
                full = backend.primitives.full
                return full((), value, dtype), full((), fit, UINT8) if fit else None
            if backend.is_capturing():
                raise TypeError(f"{name} is on the host, where a CUDA graph cannot read it; pass a GPU array")
        return backend.convert(values, dtype)

    def _as_integers(self, backend: Backend[A], batch: Batch | None, name: str) -> A | None:
        """Returns int64, or on a GPU perhaps int32. Any integer that is too large comes out negative."""
        if batch is None:
            return None
        if batch.values.dtype is INT64 and not backend.is_gpu:
            return cast(A, batch.values)
        values = batch.values.view(INT64) if batch.values.dtype == UINT64 else batch.values
        return self._converted(backend, values, INT32 if backend.is_gpu and values.dtype == INT32 else INT64, name)[0]

    def _bring(self, backend: Backend[Any], batch: Batch) -> None:
        """For an argument of a call that answers in the origin's library: moves it to the host if it must."""
        if isinstance(batch.values, GpuArray) and not backend.can_read(batch.values):
            batch.values = move(batch.values, "cpu", batch.library)
