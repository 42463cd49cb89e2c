"""Array-backed binary min-heaps: one, or one for each of many shards."""

# mypy: warn-return-any=False

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Self, SupportsIndex

import numpy as np

from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Scalar
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, MAX_ITEMS, UINT8, A, DType, HostArray, Shape, position
from warpwood.arrays.numbers import read_count, read_integers
from warpwood.arrays.order import is_float
from warpwood.core.draw import MOST_NODES, Drawable, Drawing
from warpwood.core.invariants import expect
from warpwood.core.transactions import changes, under_lock
from warpwood.devices import open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.refs import Ref
from warpwood.files.content import Content
from warpwood.queues import saved
from warpwood.queues.arguments import read_batch, read_items, read_where
from warpwood.queues.calls import stateful
from warpwood.queues.heap import rooms
from warpwood.queues.heap.arguments import check_into, check_rows, pop_answer, push_answer, sizes_answer
from warpwood.queues.heap.kernels import heap_kernels, heap_refs
from warpwood.queues.heap.layout import RESERVATION, Heaps
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import RECORD, Fault, Status
from warpwood.queues.queue import LAST_INTEGER, Entries, Queue, compress, repeated
from warpwood.queues.resident import Contents, Unfinished
from warpwood.system.forks import LazyModule, fork_barrier

cpu_heap = LazyModule("warpwood.queues.heap.cpu.heap")

SPARSEST = 5  # heaps that fill less of their memory than one part in this many are moved into less
MOST_SHARDS_DRAWN = 4
FIRST_LOOK = 8  # `smallest` first takes this many from each shard, beyond twice its even share
SORTED_PER_STEP = 1 << 13  # entries that a GPU sorts in about the time that it takes one more from a shard


class NoRoomError(Exception):
    """A push did not fit heaps that may grow."""


class Heap(Queue[Heaps, ArrayT], Drawable, saved_as="Heap"):
    """A binary min-heap, or many separate ones, called shards, that push and pop in parallel.

    An entry is a priority, which is a number or a time, and an integer item that identifies it. The smallest priority
    comes first, and equal ones in order of arrival. Answers come in the array library of `priorities`, and carry no
    gradient. For one large queue, use `PriorityQueue`.

    Parameters
    ----------
    priorities : array_like
        Numbers or times, with no nulls: flat, or 2-D with a row for each shard. It may be empty.
    items : array_like of int, optional
        A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
        arrival number, which counts all entries from 0.
    shards : int, optional
        Cuts flat `priorities` into this many even parts, in order. By default there is one heap, and answers have no
        axis for the shards.
    dtype : dtype, optional
        Of the priorities, as NumPy or torch names it. By default that of the first batch. It must hold every batch
        exactly.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `priorities` lives.
    capacity : int, optional
        The most entries that each shard may hold. The memory is then fixed, and on a GPU pushes and pops never wait,
        so that a CUDA graph or torch.compile can hold them. By default the heaps grow as needed.

    Raises
    ------
    TypeError
        If the priorities are not numbers or times, or the items not integers.
    ValueError
        If a priority is null or has no exact value in `dtype`, an item is negative, `shards` is below 1, or a shape
        does not fit.
    OverflowError
        If a shard does not fit the capacity.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs O(n). An entry takes 24 bytes, or 32 with a priority of 64 bits. One thread works on each shard, so
    one heap belongs on the CPU, and a GPU needs thousands of shards. Calls from several threads run one at a time, and
    a failed call changes nothing. Every method that takes `k` raises `ValueError` if it is negative.

    On a GPU, a heap with a capacity cannot raise at once what only the GPU can see. It refuses that push whole and
    *stops*: it takes and gives nothing until a later call has raised the error.

    Examples
    --------
    >>> import warpwood as ww
    >>> ww.Heap([15, 10, 20]).pop()
    Entries(priorities=array([10]), items=array([1]))
    >>> ww.Heap([[15, 10, 20], [25, 5, 30]]).pop(2).priorities
    array([[10, 15],
           [ 5, 25]])
    """

    def __init__(
        self,
        priorities: Data[ArrayT],
        items: AnyBatch | None = None,
        shards: SupportsIndex | None = None,
        *,
        dtype: AnyDType | None = None,
        device: Device | None = None,
        capacity: SupportsIndex | None = None,
    ) -> None:
        super().__init__(dtype, device, capacity)
        batch = read_batch(priorities, "priorities")
        shape, size = batch.values.shape, batch.values.size
        if len(shape) not in (1, 2) or (len(shape) == 2 and (not shape[0] or shards not in (None, shape[0]))):
            raise ValueError(f"priorities has shape {shape}, but must be 1-D, or 2-D with a row for each shard")
        count = shape[0] if len(shape) == 2 else read_count(1 if shards is None else shards, "shards", 1)
        self._count, self._shard_axis = count, count if len(shape) == 2 or shards is not None else None
        longest, own = -(-size // count), read_items(items, shape)
        if self._capacity is not None and longest > self._capacity:
            raise OverflowError(f"a shard would have {longest:,} entries, but the capacity is {self._capacity:,}")
        with require_memory(f"the {count:,} shards", "ask for fewer shards", "cpu", 5 * INT64.itemsize * count):
            offsets = rooms.offsets_of(size // count + (np.arange(count) < size % count))
        self._has_origin = self._admit(batch, "priorities")
        with open_for(self._device, *filter(None, (batch, own))) as backend:
            values = self._exact(backend, batch.values, "priorities")
            numbers = None if own is None else self._integers(backend, own.values, "items")
            self._origin.library.check_answer(INT64, size if own is None else 0)
            self._status = Status(size=size, arrivals=size)

            def build() -> Heaps:
                layout = self._with_shards(backend, np.diff(offsets), self._status)
                if size:
                    heap_kernels(backend).build(layout, backend.put(offsets), values, numbers, longest)
                return layout

            self._settle(backend, build)
        self._set_traits()

    @property
    @stateful(sizes_answer, reads=True, raises=False)
    def sizes(self) -> ArrayT:
        """The number of entries in each shard.

        Returns
        -------
        array of int64
            A copy. A single heap counts as one shard. All are -1 while the heap is stopped.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Heap([15, 10, 20, 8, 25], shards=2).sizes
        array([3, 2])
        """
        with self._own_backend() as backend:
            return self._to_origin(backend, self._sizes(backend))

    @property
    @under_lock
    def priorities(self) -> ArrayT:
        """The priorities in heap order: the children of entry `i` are ``2 * i + 1`` and ``2 * i + 2``.

        Returns
        -------
        array
            A copy, with a row for each shard if there are shards. Short rows end in the dtype's greatest value, or inf.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Heap([15, 10, 20, 8, 25, 5, 30, 12]).priorities
        array([ 5,  8, 15, 10, 25, 20, 30, 12])
        """
        with self._own_backend() as backend:
            self._read_status(backend)
            width = int(backend.check_range(self._sizes(backend), MAX_ITEMS).largest)
            rows = backend.empty(self._shape(width), self._dtype)
            heap_kernels(backend).list_priorities(self._layout, rows)
            return self._to_origin(backend, rows)

    @under_lock
    def to_dot(self, most_nodes: SupportsIndex = MOST_NODES) -> str:
        """Draw the top of the heap, or of its first four shards.

        A notebook shows this picture automatically if the ``draw`` extra and Graphviz are installed.

        Parameters
        ----------
        most_nodes : int, default 63
            About how many nodes to draw. An ellipsis stands for the rest.

        Returns
        -------
        str
            Source code for Graphviz, in its DOT language.

        Raises
        ------
        ValueError
            If `most_nodes` is negative.

        Notes
        -----
        Only the nodes that are drawn are copied to the host.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Heap([15, 10, 20]).to_dot().startswith("digraph")
        True
        """
        with self._own_backend() as backend:
            sizes, drawing = self._host_sizes(backend), Drawing()
            shown = min(self._count, MOST_SHARDS_DRAWN)
            counts = np.minimum(sizes, min(max(read_count(most_nodes, "most_nodes") // shown, 1), MAX_ITEMS))
            counts[shown:] = 0
            records = self._export(backend, counts).values
            priorities, items = backend.empty(records.size, self._dtype), backend.empty(records.size, INT64)
            record_kernels(backend).unpack(records, priorities, items)
            for shard, top in enumerate(np.split(backend.fetch(priorities), np.cumsum(counts[: shown - 1]))):
                children = [(2 * node + 1, 2 * node + 2) for node in range(top.size)]
                children_or_none = [[child if child < sizes[shard] else -1 for child in pair] for pair in children]
                drawing.add_binary_tree(f"s{shard}_", top, children_or_none)
            if shown < self._count:
                drawing.add_ellipsis(None)
            return drawing.source()

    @stateful(push_answer)
    def push(
        self,
        priorities: Scalar | AnyBatch,
        items: Integer | AnyBatch | None = None,
        where: bool | np.bool | AnyBatch | None = None,
        *,
        into: Integer | AnyBatch | None = None,
    ) -> None:
        """Add entries to each shard, or to the shards that `into` names.

        Parameters
        ----------
        priorities : scalar or array_like
            Numbers or times, with no nulls. With shards, one entry or one row for each, which goes in from left to
            right. For a single heap, or with `into`, one value or a flat batch.
        items : int or array_like of int, optional
            A number from 0 to 2^63 - 1 that comes back with each entry, in the shape of `priorities`. By default its
            arrival number, which counts all entries from 0.
        where : bool or array_like of bool, optional
            Which shards take part, with one bool for each. By default all do. Entries that are left out are not
            checked, and still count as arrivals.
        into : int or array_like of int, optional
            The shard of each entry, or of all. Each shard takes its entries in the order given.

        Raises
        ------
        TypeError
            If the priorities cannot be compared with those before, or `items` or `into` does not hold integers.
        ValueError
            If a priority is null or has no exact value in `dtype`, an item is negative, a shard does not exist, or a
            shape does not fit.
        OverflowError
            If some shard's entries do not fit the capacity. No shard then takes any.

        Notes
        -----
        An entry costs O(log n). Each shard takes its entries one after another.

        Examples
        --------
        >>> import warpwood as ww
        >>> heaps = ww.Heap([[15, 10], [25, 5]])
        >>> heaps.push([1, 2], where=[True, False])
        >>> heaps.pop().priorities
        array([[1],
               [5]])
        >>> heaps.push([4, 3], into=[1, 1])
        >>> heaps.sizes
        array([2, 3])
        """
        batch, flags = read_batch(priorities, "priorities"), read_where(where, (self._count,), "shards")
        shape, size = batch.values.shape, batch.values.size
        shards = None if into is None else read_integers(into, "into")
        check_rows(shape, self._shard_axis) if shards is None else check_into(shards.values, shape)
        own = read_items(items, shape)
        with self._backend_to_push(batch, own, flags, shards) as backend:
            if not size:
                return
            waits, taken = (
                self._will_wait(backend, self._origin, batch, own, flags, shards),
                self._flags_of(backend, flags, self._count),
            )
            arrivals, targets = self._arrivals_of(backend, batch, own), self._as_integers(backend, shards, "into")
            targets = None if targets is None else repeated(backend, targets.reshape((targets.size,)), size)
            while True:
                trail = self._begin_sifts(backend, size, are_pushes=True)
                with fork_barrier():
                    heap_kernels(backend).push(self._layout, arrivals, taken, targets, trail)
                try:
                    return self._read_status(backend, shape) if waits else None
                except NoRoomError:
                    self._make_room(backend, rooms.added(backend, self._count, size, taken, targets))

    @stateful(pop_answer)
    def pop(self, k: SupportsIndex = 1, where: bool | np.bool | AnyBatch | None = None) -> Entries[ArrayT, ArrayT]:
        """Remove the `k` smallest entries of each shard, and return them.

        Parameters
        ----------
        k : int, default 1
            How many to take from each shard.
        where : bool or array_like of bool, optional
            Which shards take part, with one bool for each. By default all do.

        Returns
        -------
        priorities : array
            Of shape ``(shards, k)``, or ``(k,)`` for a single heap, smallest first. Where a shard runs out or takes no
            part, the dtype's greatest value, or inf.
        items : array of int64
            The item of each, or -1 where there is no entry.

        Raises
        ------
        ValueError
            If `where` is not a bool for each shard.
        MemoryError
            If the answer would not fit.

        Notes
        -----
        An entry costs O(log n). Each shard pops its entries one after another.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Heap([15.0, 10.0]).pop(3)
        Entries(priorities=array([10., 15., inf]), items=array([ 1,  0, -1]))
        """
        k, flags = read_count(k, "k"), read_where(where, (self._count,), "shards")
        with self._own_backend() as backend:
            if flags is not None:
                self._bring(backend, flags)
            shape, nbytes = self._shape(k), self._count * k * (self._dtype.itemsize + 2 * INT64.itemsize)
            with require_memory(f"k={k:,} entries from each shard", "ask for a smaller k", self._device, nbytes):
                priorities, items = backend.empty(shape, self._dtype), backend.empty(shape, INT64)
            taken, trail = self._flags_of(backend, flags, self._count), self._begin_sifts(backend, items.size, False)
            if k:
                with fork_barrier():
                    heap_kernels(backend).pop(self._layout, taken, priorities, items, trail)
            self._after_pops(backend)
            return self._entries_to_origin(backend, priorities, items)

    @under_lock
    def smallest(self, k: SupportsIndex) -> Entries[ArrayT, ArrayT]:
        """Return the `k` smallest entries of all shards together, and leave them in place.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.

        Returns
        -------
        priorities : array
            Flat, smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        Each of s shards offers about ``2 * k / s + 8`` entries, which are then sorted. A shard that holds more of the
        answer is asked again. If the shards are few for that `k`, a GPU sorts all the entries instead.

        Examples
        --------
        >>> import warpwood as ww
        >>> heaps = ww.Heap([[15, 10, 20], [25, 5, 30]])
        >>> heaps.smallest(3)
        Entries(priorities=array([ 5, 10, 15]), items=array([4, 1, 0]))
        >>> heaps.sizes
        array([3, 3])
        """
        k = read_count(k, "k")
        with self._own_backend() as backend:
            self._read_status(backend)
            size = self._status.size
            if backend.is_gpu and min(k, size) // self._count > FIRST_LOOK + size // SORTED_PER_STEP:
                return self._records_to_origin(
                    backend, record_kernels(backend).sort(self._contents(backend).values)[:k]
                )
            return self._records_to_origin(backend, self._smallest(backend, k)[0])

    @changes
    def pop_smallest(self, k: SupportsIndex) -> Entries[ArrayT, ArrayT]:
        """Remove the `k` smallest entries of all shards together, and return them.

        Parameters
        ----------
        k : int
            How many. If there are fewer, all are returned.

        Returns
        -------
        priorities : array
            Flat, smallest first, and equal ones in order of arrival.
        items : array of int64
            The item of each.

        Notes
        -----
        It costs as much as `smallest`, and O(log n) for each entry removed.

        Examples
        --------
        >>> import warpwood as ww
        >>> heaps = ww.Heap([[15, 10, 20], [25, 5, 30]])
        >>> heaps.pop_smallest(3)
        Entries(priorities=array([ 5, 10, 15]), items=array([4, 1, 0]))
        >>> heaps.sizes
        array([1, 2])
        """
        with self._own_backend() as backend:
            records, counts = self._smallest(backend, read_count(k, "k"))
            answer = self._records_to_origin(backend, records)
            trail = self._begin_sifts(backend, records.size, are_pushes=False)
            with fork_barrier():
                heap_kernels(backend).discard(self._layout, backend.put(rooms.offsets_of(counts)), self._dtype, trail)
            self._after_pops(backend)
            return answer

    @changes
    def ref(self) -> Ref:
        """Return the heaps as an argument of your own Numba function or CUDA kernel, which may change them.

        Returns
        -------
        Ref
            With ``push(shard, priority, item)``, ``pop(shard)`` and ``size(shard)``.
            A shard belongs to one thread at a time.

        Raises
        ------
        ValueError
            If the heap has no capacity or no dtype yet, or holds bools or floats of 16 bits.

        Notes
        -----
        It waits for the GPU, and takes 16 bytes for each shard. In CUDA its type is ``warpwood::HeapRef<Priority>``.
        From now on an interrupted call of this heap is not undone.

        Examples
        --------
        >>> import numba, warpwood as ww
        >>> heap = ww.Heap([15.0, 10.0], capacity=8)
        >>> numba.njit(lambda heap: heap.pop(0))(heap.ref()), len(heap)
        ((10.0, 1), 1)
        """
        if self._capacity is None or not self._has_dtype:
            raise ValueError("only a Heap with a capacity, and with a dtype or some entries, has a ref")
        if not self._is_fixed:  # no batch has chosen its device yet
            self._wanted_device = self._device
            self._start_empty()
        if self._dtype.kind == "b" or (is_float(self._dtype) and self._dtype.itemsize == 2):
            raise ValueError(f"a Heap of {self._dtype} has no ref; give it the dtype float32 or int8")
        with self._own_backend() as backend:
            if not self._has_refs:
                self._reservations = backend.zeros(self._count * RESERVATION.itemsize)
            self._read_status(backend)
            self._has_refs = True
            return heap_refs(backend).ref(self._layout, self._dtype, self._reservations)

    @classmethod
    def _with_no_memory(cls, dtype: DType, capacity: int, shards: int) -> Self:
        heap = cls._bare(dtype, capacity, shards)
        heap._count, heap._layout = shards, rooms.fixed(dtype, shards, capacity)
        return heap

    def _shape(self, width: int) -> Shape:
        return (width,) if self._shard_axis is None else (self._count, width)

    def _read_status(self, backend: Backend[Any], shape: Shape | None = None) -> None:
        """A ref reserves arrivals in the header's ceiling, and on the CPU counts its entries only in the shards."""
        if self._has_refs and not backend.is_gpu:
            self._layout.header["size"] = self._layout.shards["size"].sum(dtype=INT64)
        try:
            super()._read_status(backend, shape)
        finally:
            if self._status.ceiling > self._status.arrivals:
                self._status = self._status._replace(arrivals=self._status.ceiling)

    def _sizes(self, backend: Backend[A]) -> A:
        sizes = backend.empty(self._count, INT64)
        record_kernels(backend).sizes(self._layout, self._layout.shards, sizes)
        return sizes

    def _host_sizes(self, backend: Backend[Any]) -> HostArray:
        self._read_status(backend)
        return backend.fetch(self._layout.shards)["size"][:-1].astype(INT64)

    def _export(self, backend: Backend[Any], counts: HostArray) -> Contents:
        offsets = rooms.offsets_of(counts)
        placed = backend.put(offsets)
        return Contents(heap_kernels(backend).export(self._layout, placed, int(offsets[-1]), self._dtype), placed)

    def _smallest(self, backend: Backend[A], k: int) -> tuple[A, HostArray]:
        """Merges a few of each shard's smallest, and looks deeper into the shards that gave all they were asked for."""
        sizes, kernels = self._host_sizes(backend), heap_kernels(backend)
        k, starts = min(k, self._status.size), self._layout.starts(backend.fetch(self._layout.shards))
        most = np.minimum(sizes, k)
        asked = np.minimum(most, 2 * k // sizes.size + FIRST_LOOK)
        while True:
            offsets = rooms.offsets_of(asked)
            peeked = kernels.peek(self._layout, backend.put(offsets), int(offsets[-1]), self._dtype)
            best = record_kernels(backend).sort(peeked)[:k]
            shards = np.searchsorted(starts, backend.fetch(best)["item"], side="right") - 1
            counts = np.bincount(shards, minlength=sizes.size)
            drained = (counts == asked) & (asked < most)
            if not drained.any():
                kernels.look_up(self._layout, best, self._dtype)
                return best, counts
            asked = np.where(drained, np.minimum(4 * asked, most), asked)

    def _begin_sifts(self, backend: Backend[A], count: int, are_pushes: bool) -> A | None:
        """Returns the trail for so many, by which they can be undone."""
        if self._never_waits:
            return None
        trail = backend.primitives.full(count, -1, INT64)
        self._begin((trail, are_pushes))
        return trail

    def _after_pops(self, backend: Backend[Any]) -> None:
        if not self._never_waits:
            self._read_status(backend)
            if self._capacity is None and SPARSEST * (self._status.size + self._count) < self._layout.room:
                with contextlib.suppress(MemoryError):
                    self._make_room(backend, 0)

    def _make_room(self, backend: Backend[Any], added: HostArray | int) -> None:
        sizes = self._host_sizes(backend)
        if (sizes + added).max() > MAX_ITEMS:
            raise OverflowError(f"nothing was pushed: a shard holds at most {MAX_ITEMS:,} entries")
        contents = self._export(backend, sizes)
        self._layout = self._with_shards(backend, sizes, self._status, rooms.with_spare(sizes + added))
        heap_kernels(backend).adopt(self._layout, contents.offsets, contents.values, self._dtype, 0)

    def _with_shards(
        self, backend: Backend[Any], sizes: HostArray, status: Status, room: HostArray | None = None
    ) -> Heaps:
        """Returns a layout whose shards have these sizes, and no entries yet."""
        blank, shards = rooms.plan(
            self._dtype, sizes, sizes if room is None else room, self._capacity if self._is_fixed else None
        )
        layout = self._allocated(
            backend, blank, Status(size=int(sizes.sum()), arrivals=status.arrivals), is_zeroed=False
        )
        backend.copy(backend.put(shards), layout.shards)
        return layout

    def _nothing(self, backend: Backend[Any]) -> Contents:
        return Contents(backend.empty(0, RECORD), backend.put(np.zeros(self._count + 1, INT64)))

    def _contents(self, backend: Backend[Any]) -> Contents:
        return self._export(backend, self._host_sizes(backend))

    def _filled(self, backend: Backend[Any], contents: Contents, status: Status, are_heaps: bool = True) -> Heaps:
        sizes = np.diff(backend.fetch(contents.offsets))
        layout = self._with_shards(backend, sizes, status)
        if contents.values.size:
            longest = 0 if are_heaps else int(sizes.max())
            heap_kernels(backend).adopt(layout, contents.offsets, contents.values, self._dtype, longest)
        return layout

    def _kept(self, backend: Backend[Any], contents: Contents, flags: Any, last_code: int) -> Heaps:
        """Each shard keeps its entries in their order, and is then made a heap again."""
        offsets = backend.primitives.take(backend.primitives.offsets(flags.view(UINT8)), contents.offsets)
        return self._filled(backend, Contents(compress(backend, contents.values, flags), offsets), self._status, False)

    def _undone(self, backend: Backend[Any], step: Unfinished, now: Status) -> Heaps:
        """It is rare, so the CPU does it for every device."""
        trail, are_pushes = step.note
        layout = replace(self._layout, memory=backend.fetch(self._layout.memory).copy())
        cpu_heap.undo(layout, backend.fetch(trail), are_pushes)
        layout.words[:] = Status(size=step.before.size, arrivals=step.before.arrivals)
        return replace(layout, memory=backend.put(layout.memory))

    def _error(self, fault: Fault, place: int, status: Status, shape: Shape | None) -> Exception:
        if fault == Fault.FULL and self._capacity is None:
            return NoRoomError()
        if fault != Fault.SHARD:
            return super()._error(fault, place, status, shape)
        at = f"[{place}] of an earlier push" if shape is None else position(place, shape)
        shard = status.culprit - (2**64 if status.culprit > LAST_INTEGER else 0)
        return ValueError(f"into{at} is {shard}, not one of the {self._count} shards")

    def _fullness(self, place: int, status: Status) -> str:
        return f"shard {place:,} of the Heap would pass its capacity of {self._capacity:,}"

    def _content(self) -> Content:
        shards = Content({"sharded": self._shard_axis is not None}, {"offsets": self._layout.offsets})
        return self._queue_settings() | shards | saved.entries_content(self._layout.values, self._dtype)

    def _restore(self, content: Content) -> None:
        self._restore_queue_settings(content)
        records = saved.restore_entries(content, self._dtype)
        offsets, is_sharded = content.offsets("offsets", INT64, records.size), content.flag("sharded")
        expect(offsets.size == 2 or (is_sharded and offsets.size > 2), "a heap has its shards")
        expect(self._capacity is None or np.diff(offsets).max() <= self._capacity, "the shards fit the capacity")
        self._count, self._shard_axis = offsets.size - 1, offsets.size - 1 if is_sharded else None
        self._status = self._status._replace(size=records.size)
        self._open_restored(Contents(records, offsets))

    def _verify(self) -> None:
        expect(self._layout.values.size == self._status.size, "the shards hold all the entries")
        saved.verify_entries(self._layout.values, self._dtype, self._status.arrivals)
        saved.verify_heaps(self._layout.values, self._layout.offsets)
