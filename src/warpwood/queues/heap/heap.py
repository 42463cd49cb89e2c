"""Array-backed binary min-heaps: one, or one for each of many shards."""

# mypy: warn-return-any=False

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Generic, SupportsIndex

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device, Integer, Scalar
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import BOOL, INT64, A, HostArray, position
from warpwood.arrays.numbers import read_count, read_integers, read_numbers
from warpwood.arrays.order import encode, is_float
from warpwood.core.draw import MOST_NODES, Drawable, Drawing
from warpwood.core.invariants import expect
from warpwood.core.transactions import changes, under_lock
from warpwood.devices import move
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.queues import saved
from warpwood.queues.collector import Entries, Queue, read_items, read_priorities
from warpwood.queues.kernels import heap_kernels, record_kernels
from warpwood.queues.layout import RECORD, Shards, Sifts
from warpwood.system.forks import fork_barrier

SPARSEST = 8  # heaps that fill less of their memory than one part in this many are moved into less
MOST_SHARDS_DRAWN = 4
FIRST_LOOK = 8  # `smallest` first takes this many from each shard, beyond twice its even share


@dataclass(frozen=True)
class Unfinished:
    """Pushes or pops that a call has begun, and that must be undone if it did not end."""

    heaps: Any
    sifts: Sifts[Any]
    are_pushes: bool


class Heap(Queue[Any], Drawable, Generic[ArrayT], saved_as="Heap"):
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

    Raises
    ------
    TypeError
        If the priorities are not numbers or times, or the items not integers.
    ValueError
        If a priority is null or has no exact value in `dtype`, an item is negative, `shards` is below 1, or a shape
        does not fit.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs O(n), and an entry takes 24 bytes. One thread works on each shard, so one heap belongs on the CPU,
    and a GPU needs thousands of shards. Calls from several threads run one at a time, and a failed or interrupted call
    changes nothing. Every method that takes `k` raises `ValueError` if it is negative.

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
    ) -> None:
        super().__init__(None, dtype, device)
        batch = read_priorities(priorities)
        shape, size = batch.values.shape, batch.values.size
        if len(shape) not in (1, 2) or (len(shape) == 2 and (not shape[0] or shards not in (None, shape[0]))):
            raise ValueError(f"priorities has shape {shape}, but must be 1-D, or 2-D with a row for each shard")
        self._sharded = len(shape) == 2 or shards is not None
        count = shape[0] if len(shape) == 2 else read_count(1 if shards is None else shards, "shards", 1)
        with require_memory(f"the {count:,} shards", "ask for fewer shards", "cpu", 3 * INT64.itemsize * count):
            sizes = size // count + (np.arange(count) < size % count)
            self._shards = Shards(_starts(sizes), sizes)
        # A draft shares this list, and gets a new one as it ends. So only a change that failed leaves anything in it.
        self._unfinished: list[Unfinished] = []
        own = read_items(items, batch)
        with self._backend_to_take(batch, "priorities", own) as backend:
            values, numbers, _ = self._arrive(backend, batch.values, None if own is None else own.values)
            self._layout = heap_kernels(backend).build(values, numbers, self._shards)

    def __len__(self) -> int:
        """The number of entries in all shards."""
        return int(self._shards.sizes.sum())

    @property
    @under_lock
    def sizes(self) -> ArrayT:
        """The number of entries in each shard.

        Returns
        -------
        array of int64
            A copy. A single heap counts as one shard.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Heap([15, 10, 20, 8, 25], shards=2).sizes
        array([3, 2])
        """
        with self._own_backend() as backend:
            return self._to_origin(backend, self._shards.sizes.copy())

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
            sizes = self._shards.sizes
            width = int(sizes.max())
            rows = heap_kernels(backend).relocate(
                self._layout, self._shards, np.arange(sizes.size + 1) * width, self._filler()
            )
            return self._records_to_origin(backend, rows, self._shape(width))[0]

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
            shard_count, drawing = self._shards.sizes.size, Drawing()
            shown = min(shard_count, MOST_SHARDS_DRAWN)
            most_each = max(read_count(most_nodes, "most_nodes") // shown, 1)
            for shard in range(shown):
                drawing.add_binary_tree(f"s{shard}_", *self._top_of(backend, shard, most_each))
            if shown < shard_count:
                drawing.add_ellipsis(None)
            return drawing.source()

    @changes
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
            Which shards take part, with one bool for each. By default all do. Entries that are left out still count as
            arrivals.
        into : int or array_like of int, optional
            The shard of each entry, or of all. Each shard takes its entries in the order given.

        Raises
        ------
        TypeError
            If the priorities cannot be compared with those before, or `items` or `into` does not hold integers.
        ValueError
            If a priority is null or has no exact value in `dtype`, an item is negative, a shard does not exist, or a
            shape does not fit.

        Notes
        -----
        An entry costs O(log n). Each shard takes its entries one after another. `into` is read on the host.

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
        batch, selected = read_priorities(priorities), self._selected(where)
        shards = None if into is None else self._read_into(into, batch)
        if shards is None:
            self._check_rows(batch.shape)
        own = read_items(items, batch)
        with self._backend_to_take(batch, "priorities", own) as backend:
            if not selected.all() and (self._sharded or shards is not None):
                _blank_left_out(backend, selected if shards is None else selected[shards], batch, own)
            records = self._pack(backend, batch, own)
            if not self._layout.size:  # a heap made from an empty list takes its device from this batch
                self._layout = backend.empty(0, RECORD)
            if shards is None:
                counts, order = selected * (records.size // selected.size), None
            else:
                counts = selected * np.bincount(shards, minlength=selected.size)
                order = backend.primitives.argsort(backend.put(np.where(selected[shards], shards, selected.size)))
            sizes = self._shards.sizes + counts
            if (sizes > np.diff(self._shards.starts)).any():
                self._make_room(backend, sizes)
            if counts.any():
                with fork_barrier():
                    sifts = self._begin(backend, counts, are_pushes=True)
                    heap_kernels(backend).push(self._layout, sifts, records, order)
            self._shards = Shards(self._shards.starts, sizes)

    @changes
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
        k, selected = read_count(k, "k"), self._selected(where)
        with self._own_backend() as backend:
            counts = selected * np.minimum(self._shards.sizes, min(k, len(self)))
            shape, nbytes = self._shape(k), counts.size * k * (RECORD.itemsize + self.dtype.itemsize + INT64.itemsize)
            with require_memory(f"k={k:,} entries from each shard", "ask for a smaller k", self._device, nbytes):
                popped = backend.empty(counts.size * k, RECORD)
                answer = backend.empty(shape, self.dtype), backend.empty(shape, INT64)
            self._remove(backend, counts, popped)
            record_kernels(backend).unpack(popped, *answer)
            return Entries(self._to_origin(backend, answer[0]), self._to_origin(backend, answer[1]))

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
        answer is asked again.

        Examples
        --------
        >>> import warpwood as ww
        >>> heaps = ww.Heap([[15, 10, 20], [25, 5, 30]])
        >>> heaps.smallest(3)
        Entries(priorities=array([ 5, 10, 15]), items=array([4, 1, 0]))
        >>> heaps.sizes
        array([3, 3])
        """
        with self._own_backend() as backend:
            return self._records_to_origin(backend, self._smallest(backend, read_count(k, "k"))[0])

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
            self._remove(backend, counts, backend.empty(0, RECORD))
            return answer

    @property
    def _is_half_changed(self) -> bool:
        return bool(self._unfinished)

    def _in_order(self, backend: Backend[A]) -> Backend[A]:
        """Every call comes through here, and so first undoes a change that was cut short."""
        super()._in_order(backend)
        for step in self._unfinished:
            with backend, fork_barrier():
                heap_kernels(backend).undo(step.heaps, step.sifts, step.are_pushes)
        self._unfinished.clear()
        return backend

    def _compact(self, backend: Backend[A]) -> None:
        shards = Shards(_starts(self._shards.sizes), self._shards.sizes)
        self._layout = heap_kernels(backend).relocate(self._layout, self._shards, shards.starts, 0)
        self._shards, self._unfinished = shards, []

    def _content(self) -> Content:
        shards = Content({"sharded": self._sharded}, {"offsets": self._shards.starts})
        return super()._content() | shards | saved.entries_content(self._layout, self.dtype)

    def _restore(self, content: Content) -> None:
        super()._restore(content)
        self._layout, self._unfinished = saved.restore_entries(content, self.dtype), []
        starts = content.offsets("offsets", INT64, self._layout.size)
        self._sharded, self._shards = content.flag("sharded"), Shards(starts, np.diff(starts))
        expect(starts.size == 2 or (self._sharded and starts.size > 2), "a heap has its shards")
        self._verify()

    def _verify(self) -> None:
        saved.verify_entries([self._layout], self.dtype, self._arrivals)
        saved.verify_heaps(self._layout, self._shards.starts)

    def _top_of(self, backend: Backend[A], shard: int, most: int) -> tuple[HostArray, list[list[int]]]:
        """The priorities of a shard's first nodes, and the two children of each, with -1 for none."""
        start, size = int(self._shards.starts[shard]), int(self._shards.sizes[shard])
        count = min(size, most)
        priorities, items = backend.empty(count, self.dtype), backend.empty(count, INT64)
        record_kernels(backend).unpack(self._layout[start : start + count], priorities, items)
        children = [[child if child < size else -1 for child in (2 * node + 1, 2 * node + 2)] for node in range(count)]
        return backend.fetch(priorities), children

    def _smallest(self, backend: Backend[A], k: int) -> tuple[A, HostArray]:
        """Merges a few of each shard's smallest, and looks deeper into the shards that gave all they were asked for."""
        sizes, k = self._shards.sizes, min(k, len(self))
        most = np.minimum(sizes, k)
        asked = np.minimum(most, 2 * k // sizes.size + FIRST_LOOK)
        while True:
            best = record_kernels(backend).sort(heap_kernels(backend).peek(self._layout, self._shards, asked))[:k]
            shards = np.searchsorted(self._shards.starts, backend.fetch(best)["item"], side="right") - 1
            counts = np.bincount(shards, minlength=sizes.size)
            drained = (counts == asked) & (asked < most)
            if not drained.any():
                return heap_kernels(backend).gather(self._layout, best), counts
            asked = np.where(drained, np.minimum(4 * asked, most), asked)

    def _remove(self, backend: Backend[A], counts: HostArray, popped: A) -> None:
        left = Shards(self._shards.starts, self._shards.sizes - counts)
        with fork_barrier():
            sifts = self._begin(backend, counts, are_pushes=False)
            heap_kernels(backend).pop(self._layout, sifts, self._filler(), popped)
        self._shards = left
        if SPARSEST * (len(self) + counts.size) < self._layout.size:
            with contextlib.suppress(MemoryError):
                self._make_room(backend, left.sizes)

    def _begin(self, backend: Backend[A], counts: HostArray, are_pushes: bool) -> Sifts[A]:
        """Heaps change in place, so the way back is noted first."""
        sifts = Sifts(self._shards, counts, backend.primitives.full(int(counts.sum()), -1, INT64))
        self._unfinished.append(Unfinished(self._layout, sifts, are_pushes))
        self._unfinished = []
        return sifts

    def _make_room(self, backend: Backend[A], sizes: HostArray) -> None:
        """Each shard gets room to grow by half, and by half the mean, so that small shards seldom move the large."""
        starts = _starts(sizes + (sizes + int(sizes.mean())) // 2 + 2)
        self._layout = heap_kernels(backend).relocate(self._layout, self._shards, starts, 0)
        self._shards = Shards(starts, self._shards.sizes)

    def _check_rows(self, shape: tuple[int, ...]) -> None:
        count = self._shards.sizes.size
        if self._sharded and (len(shape) not in (1, 2) or shape[0] != count):
            raise ValueError(f"priorities has shape {shape}, but needs one row or one entry for each of {count} shards")
        if not self._sharded and len(shape) > 1:
            raise ValueError(f"priorities must have one dimension, but its shape is {shape}")

    def _read_into(self, into: object, priorities: Batch) -> HostArray:
        """The shard of each entry, as flat int64."""
        given, shape, count = read_integers(into, "into"), priorities.shape, self._shards.sizes.size
        if len(shape) > 1 or given.shape not in ((), shape):
            raise ValueError(f"into has shape {given.shape} and priorities {shape}, but they must be flat and alike")
        shards = np.asarray(move(given.values, "cpu", given.library))
        if (is_outside := (shards < 0) | (shards >= count)).any():
            place = int(np.argmax(is_outside))
            raise ValueError(
                f"into{position(place, given.shape)} is {shards.flat[place]}, not one of the {count} shards"
            )
        return np.broadcast_to(shards.astype(INT64), priorities.values.size)

    def _selected(self, where: object) -> HostArray:
        count = self._shards.sizes.size
        if where is None:
            return np.ones(count, BOOL)
        mask = read_numbers(where, "where")
        mask.refuse_nulls("where")
        if mask.values.dtype != BOOL or mask.values.shape not in ((), (count,)):
            raise ValueError(
                f"where must be a bool for each of {count} shards, not {mask.values.shape} of {mask.values.dtype}"
            )
        return np.broadcast_to(np.asarray(move(mask.values, "cpu", mask.library)), count)

    def _shape(self, width: int) -> tuple[int, ...]:
        return (self._shards.sizes.size, width) if self._sharded else (width,)

    def _filler(self) -> int:
        if is_float(self.dtype) or self.dtype == BOOL:
            return encode(np.array(np.inf).astype(self.dtype))[0]
        return int(2 ** (8 * self.dtype.itemsize) - 1)


def _blank_left_out(backend: Backend[Any], is_taken: HostArray, *batches: Batch | None) -> None:
    """Entries or rows that are left out are read as zeros, so that nothing in them is refused."""
    rows = backend.put(np.where(is_taken, np.arange(is_taken.size), -1))
    for batch in filter(None, batches):
        batch.values = backend.primitives.take(backend.put(batch.values.reshape(batch.shape or (1,))), rows)


def _starts(rooms: HostArray) -> HostArray:
    return np.concatenate([[0], np.cumsum(rooms)])
