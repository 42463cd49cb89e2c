"""What a priority queue and a bucket queue share: they are one queue, with no shards, that pops a batch in order."""

from __future__ import annotations

import contextlib
import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import ArrayT
from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.limits import WORTH_CHECKING, require_memory
from warpwood.arrays.memory import INT64, MAX_ITEMS, DType
from warpwood.core.invariants import expect
from warpwood.core.transactions import draft_of
from warpwood.devices import KernelSet
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import copy_of
from warpwood.files.content import Content
from warpwood.queues import saved
from warpwood.queues.arguments import check_flat, check_items, check_where, read_items, read_where, traced
from warpwood.queues.calls import replay
from warpwood.queues.kernels import Queues, record_kernels
from warpwood.queues.layout import RECORD, Bound, Status
from warpwood.queues.priority_queue.layout import FrontAndPool
from warpwood.queues.queue import LAST_CODE, Entries, Queue, compress, entries_of_shape
from warpwood.queues.resident import Contents, Unfinished
from warpwood.system.forks import fork_barrier
from warpwood.tracing.forms import Given, size_of

L = TypeVar("L", bound=FrontAndPool)
NO_BOUND = Bound()
LEAST_ROOM, LITTLE_ROOM = 64, 1 << 13  # entries; a queue with little room never moves into less
FIRST_LOOK = 16  # entries, beyond twice those of the last pop, up to which a pop first counts how many are due


def push_answer(given: Given) -> None:
    if traced(given.priorities):
        check_flat(given.priorities.shape)
        if traced(given.items):
            check_items(given.items, given.priorities.shape)
        if traced(given.where):
            check_where(given.where, given.priorities.shape, "entries")


def padded_answer(given: Given) -> Any:
    return entries_of_shape(given, (size_of(given.k, "k"),))


class SingleQueue(Queue[L, ArrayT]):
    _kernels: ClassVar[KernelSet[Queues[Any]]]
    # A queue that grows gets room for so many times its entries, and moves into less once it has `_sparsest` times.
    _growth: ClassVar[float]
    _sparsest: ClassVar[int]
    # The sizes of the next buckets, last first, where the host knows them. A GPU's pops then need not wait to count.
    _upcoming: tuple[int, ...] = ()

    @abstractmethod
    def _blank(self, room: int) -> L:
        """Returns a layout with no memory."""

    @classmethod
    def _with_no_memory(cls, dtype: DType, capacity: int) -> Self:
        queue = cls._bare(dtype, capacity, None)
        queue._layout = queue._blank(capacity)
        return queue

    def _replay_push(self, priorities: Any, items: object) -> bool:
        """Pushes as if it had a capacity, if it grows on a GPU and has room. Returns whether it did."""
        link, status = self._link, self._status
        if type(priorities) not in REPLAYABLE or link is None or not self._can_replay():
            return False
        if not 0 < (count := math.prod(priorities.shape)) <= self._layout.room - status.size:
            return False
        link.alarm.clear()
        self._begin()
        replay(self, self.push.method, link.probe, (priorities, items), {})  # type: ignore[attr-defined]
        if (lowest := link.alarm.watch_for_all_clear()) is not None:
            self._status = status.after(count, count)
            self._upcoming = (lowest,) if lowest else ()
        else:
            with self._own_backend() as backend:
                self._read_status(backend, tuple(priorities.shape))
        return True

    def _replay_pop(self, count: int, padded: int) -> Entries[Any, Any]:
        """Pops so many entries as if it had a capacity. They are known to be all that a pop of `padded` gives."""
        assert self._link is not None
        self._begin()
        entries = replay(self, self.pop.method, self._link.probe, (padded,), {"pad": True})  # type: ignore[attr-defined]
        if padded > count:
            entries = tuple.__new__(Entries, (entries[0][:count], entries[1][:count]))
        self._status = self._status.after(-count, 0)
        if self._is_sparse():
            with self._own_backend() as backend:
                self._shrink(backend)
        return entries  # type: ignore[no-any-return]

    def _can_replay(self) -> bool:
        is_growing_on_gpu = self._link is not None and self._capacity is None and not self._never_waits
        return is_growing_on_gpu and not self._unfinished and self._probe() is not None

    def _push(self, priorities: Batch, items: object, where: object) -> None:
        shape, count = priorities.values.shape, priorities.values.size
        check_flat(shape)
        own, flags = read_items(items, shape), None if where is None else read_where(where, shape, "entries")
        with self._backend_to_push(priorities, own, flags) as backend:
            if not count:
                return
            waits = self._will_wait(backend, self._origin, priorities, own, flags)
            if self._capacity is None and self._status.size + count > self._layout.room:
                self._move(backend, self._status.size + count)
            elif flags is None and count > self._layout.room and self._link is not None:
                raise OverflowError(f"cannot push {count:,} entries: the capacity is {self._capacity:,}")
            batch, taken = self._arrivals_of(backend, priorities, own), self._flags_of(backend, flags, count)
            self._begin()
            with fork_barrier():
                self._kernels(backend).push(self._layout, batch, taken)
            if waits:
                self._read_status(backend, shape)
                if flags is not None:
                    self._shrink(backend)

    def _take(self, backend: Backend[Any], k: int, bound: Bound, is_padded: bool, is_peek: bool) -> Entries[Any, Any]:
        """Unless it is padded, `k` is the number of entries that are due."""
        if k >= WORTH_CHECKING // RECORD.itemsize:
            nbytes = k * (self._dtype.itemsize + INT64.itemsize)
            require_memory(f"k={k:,} entries", "ask for a smaller k", self._device, nbytes)
        priorities, items = backend.empty(k, self._dtype), backend.empty(k, INT64)
        if k:
            if not is_peek:
                self._begin()
            with fork_barrier():
                self._kernels(backend).pop(self._layout, k, bound, priorities, items, is_peek)
            if not (is_peek or self._never_waits):
                if is_padded or not backend.is_gpu:
                    self._read_status(backend)
                else:  # it need not wait
                    self._status = self._status.after(-k, 0)
                self._shrink(backend)
        return self._entries_to_origin(backend, priorities, items)

    def _count_due(self, backend: Backend[Any], k: int, bound: Bound) -> int:
        """Returns how many entries a pop would give. It looks at few first, since what it looks at is sorted."""
        asked, nothing = 2 * self._status.found + FIRST_LOOK, (backend.empty(0, self._dtype), backend.empty(0, INT64))
        while True:
            with fork_barrier():
                self._kernels(backend).pop(self._layout, min(asked, k, MAX_ITEMS), bound, *nothing, True)
            self._read_status(backend)
            if self._status.found != asked or asked >= k:
                return min(self._status.found, k)
            asked *= 8

    def _room_for(self, size: int, backend: Backend[Any]) -> int:
        if self._capacity is not None:
            return self._capacity if self._is_fixed else 0
        room = max(int(self._growth * size), LEAST_ROOM)
        return min(room, MAX_ITEMS) if backend.is_gpu else room

    def _move(self, backend: Backend[Any], size: int) -> None:
        """Moves a queue that grows into room for so many entries."""
        self._read_status(backend)
        old, status, room = self._layout, self._status, self._room_for(size, backend)
        if status.pool + status.front < status.size:  # buckets must be cut into other pages
            self._layout = self._housed(backend, self._contents(backend).values, status, room)
            return
        new = self._allocated(backend, self._blank(room), status)
        backend.copy(old.pivots, new.pivots)
        backend.copy(old.records[: status.pool], new.records)
        backend.copy(old.records[old.room - status.front :], new.records[room - status.front :])
        self._layout = new

    def _is_sparse(self) -> bool:
        return LITTLE_ROOM < self._layout.room > self._sparsest * self._status.size and self._capacity is None

    def _shrink(self, backend: Backend[Any]) -> None:
        if self._is_sparse():
            with contextlib.suppress(MemoryError):
                self._move(backend, self._status.size)

    def _housed(self, backend: Backend[Any], records: Any, status: Status, room: int) -> L:
        kept = Status(arrivals=status.arrivals, cursor=status.cursor, pops=status.pops, ceiling=status.ceiling)
        layout = self._allocated(backend, self._blank(room), kept)
        if records.size:
            self._kernels(backend).adopt(layout, records, self._dtype)
        return layout

    def _nothing(self, backend: Backend[Any]) -> Contents:
        return Contents(backend.empty(0, RECORD))

    def _contents(self, backend: Backend[Any]) -> Contents:
        return Contents(self._kernels(backend).export(self._layout, self._status.size, 0, self._dtype))

    def _filled(self, backend: Backend[Any], contents: Contents, status: Status) -> L:
        return self._housed(backend, contents.values, status, self._room_for(contents.values.size, backend))

    def _kept(self, backend: Backend[Any], contents: Contents, flags: Any, last_code: int) -> L:
        status = self._status._replace(ceiling=min(self._status.ceiling, last_code))
        return self._filled(backend, Contents(compress(backend, contents.values, flags)), status)

    def _undone(self, backend: Backend[Any], step: Unfinished, now: Status) -> L:
        """What a pop took still lies beside the front, and what a push added is known by its arrival."""
        popped = max(step.before.size - now.size, 0)
        records = self._kernels(backend).export(self._layout, now.size + popped, popped, self._dtype)
        records = compress(
            backend, records, record_kernels(backend).keeps(records, LAST_CODE, step.before.arrivals, None)
        )
        if popped and now.pops:
            now = now._replace(cursor=now.last_cursor, pops=now.pops - 1)
        return self._housed(backend, records, now._replace(arrivals=step.before.arrivals), self._layout.room)

    def _for_signal_handler(self) -> Self:
        """Even a peek moves entries about, so the handler gets a copy, on which the change under way is undone."""
        if self._never_waits:
            return super()._for_signal_handler()
        twin = draft_of(self)
        twin._unfinished = []
        with twin._own_backend() as backend:
            twin._layout = replace(self._layout, memory=copy_of(backend, self._layout.memory))
        twin._unfinished = [
            step._replace(layout=twin._layout) for step in self._unfinished if step.layout is self._layout
        ]
        return twin

    def _content(self) -> Content:
        return self._queue_settings() | saved.entries_content(saved.in_order(self._layout.values), self._dtype)

    def _restore_entries(self, content: Content) -> None:
        records = saved.restore_entries(content, self._dtype)
        saved.verify_order(records)
        expect(self._capacity is None or records.size <= self._capacity, "the entries fit the capacity")
        self._status = self._status._replace(size=records.size, ceiling=int(records["code"][-1]) if records.size else 0)
        self._open_restored(Contents(records))

    def _verify(self) -> None:
        saved.verify_entries(self._layout.values, self._dtype, self._status.arrivals)
        expect(self._layout.values["code"].max(initial=0) <= self._status.ceiling, "no entry is above the ceiling")

    def _verify_layout(self, backend: Backend[Any]) -> None:
        layout, status = self._layout, self._status
        expect(status.pool + status.front <= status.size <= layout.room, "the entries fit their room")
        pool, front = (
            backend.fetch(layout.records[part])
            for part in (slice(status.pool), slice(layout.room - status.front, None))
        )
        saved.verify_front_and_pool(front, pool, backend.fetch(layout.pivots[: status.levels]))
