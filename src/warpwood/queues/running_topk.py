"""Top-k over a stream of chunks.

The layout is the values and indices of a few sorted runs, oldest first, each more than twice as long as the next. So
chunks much shorter than k are merged among themselves before they meet the k best.
"""

from __future__ import annotations

import math
from typing import Any, Generic, Self, SupportsIndex

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyBatch, AnyDType, ArrayT, Data, Device
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, MAX_ITEMS, A, Shape
from warpwood.arrays.numbers import read_count, read_integers, read_numbers
from warpwood.core.invariants import expect
from warpwood.core.transactions import changes, draft_of, under_lock
from warpwood.devices import open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import copy_of
from warpwood.files.content import Content
from warpwood.queues.collector import Collector
from warpwood.queues.kernels import topk_kernels
from warpwood.queues.mutable import LastStream
from warpwood.queues.topk import Best

NUMBERINGS = ("positions", "given")  # the ways in which a chunk gets its indices


class TopK(Collector[tuple[Any, ...]], Generic[ArrayT], saved_as="TopK"):
    """The `k` best items of data that comes in chunks.

    Its result is what `topk` would return for all the chunks, concatenated along their last axis.

    Answers come in the array library of the first batch. A type checker cannot see that batch, so for any library but
    NumPy annotate it, as in ``TopK[torch.Tensor](10)``. They carry no gradient.

    Parameters
    ----------
    k : int
        How many items to keep, for each row if the chunks have several axes.
    largest : bool, default True
        If False, the smallest are the best.
    dtype : dtype, optional
        Of the values, as NumPy or torch names it. By default that of the first batch. It must hold every batch exactly.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the first chunk lives.

    Raises
    ------
    TypeError
        If `dtype` is not one of numbers or times.
    ValueError
        If `k` is negative.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    It keeps at most ``2 * k`` items a row, however many are pushed. Calls from several threads run one at a time, and a
    failed or interrupted call changes nothing.

    Examples
    --------
    >>> import warpwood as ww
    >>> best = ww.TopK(2)
    >>> best.push([3, 9, 4])
    >>> best.push([9, 1])
    >>> best.result()
    Best(values=array([9, 9]), indices=array([1, 3]))
    """

    def __init__(
        self, k: SupportsIndex, largest: bool = True, *, dtype: AnyDType | None = None, device: Device | None = None
    ) -> None:
        super().__init__((), dtype, device)
        self._k, self._largest = read_count(k, "k"), bool(largest)
        self._arrivals = 0
        self._numbering: frozenset[str] = frozenset()  # how its chunks got their indices

    def __len__(self) -> int:
        """The number of items in each row of the result."""
        return min(self._k, self._arrivals)

    @changes
    def push(self, chunk: Data[ArrayT], indices: AnyBatch | None = None) -> None:
        """Add the next chunk.

        Parameters
        ----------
        chunk : array_like
            Numbers or times, with no nulls. Its last axis may be of any length, and its others must be as in the chunks
            before.
        indices : array_like of int, optional
            Your own non-negative numbers for the items, to be reported in place of their positions. They have the shape
            of `chunk`, or of its last axis.

        Raises
        ------
        TypeError
            If the chunk cannot be compared with those before.
        ValueError
            If it has a null or a value that `dtype` cannot hold exactly, a shape does not fit, or an index is negative.

        Notes
        -----
        It costs a `topk` of the chunk, and a merge.

        Examples
        --------
        >>> import warpwood as ww
        >>> best = ww.TopK(2)
        >>> best.push([3, 9, 4], indices=[70, 71, 72])
        >>> best.result().indices
        array([71, 72])
        """
        check_length(chunk, "chunk", MAX_ITEMS, f"a TopK takes at most {MAX_ITEMS:,} a row in one push", axis=-1)
        batch = read_numbers(chunk, "chunk")
        shape, given = batch.shape, None if indices is None else read_integers(indices, "indices")
        if not shape or shape[-1] > MAX_ITEMS:
            raise ValueError(f"chunk has shape {shape}, but needs a last axis of at most {MAX_ITEMS:,} items")
        if given is not None and given.shape not in (shape, shape[-1:]):
            raise ValueError(f"indices has shape {given.shape}, but chunk has {shape}")
        if not batch.typed and shape == (0,):
            return
        self._check_rows(shape, "chunk")
        with self._backend_to_take(batch, "chunk", given) as backend:
            values = self._exact(backend, batch.values, "chunk")
            labels = None if given is None else self._integers(backend, given.values, "indices")
            best = topk_kernels(backend).topk(values, min(self._k, shape[-1]), self._largest)
            self._join(backend, best, labels, shape[-1])
            self._numbering |= {"given" if given else "positions"} if shape[-1] else set()

    @changes
    def merge(self, other: TopK[ArrayT]) -> None:
        """Add the chunks of another `TopK`, as if they came next.

        Parameters
        ----------
        other : TopK
            With the same `k` and `largest`. It is not changed. Its positions are shifted past the items that this one
            has seen, but indices that were pushed with its chunks are kept.

        Raises
        ------
        TypeError
            If its values cannot be compared with this one's.
        ValueError
            If its `k`, `largest` or rows differ, `dtype` cannot hold one of its values exactly, or it took some chunks
            with indices and some without.

        Notes
        -----
        It costs O(k) a row.

        Examples
        --------
        >>> import warpwood as ww
        >>> first, second = ww.TopK(2), ww.TopK(2)
        >>> first.push([3, 9, 4])
        >>> second.push([8, 1])
        >>> first.merge(second)
        >>> first.result()
        Best(values=array([9, 8]), indices=array([1, 3]))
        """
        if not isinstance(other, TopK) or (other._k, other._largest) != (self._k, self._largest):
            raise ValueError(f"other must be a TopK with k={self._k} and largest={self._largest}")
        other = draft_of(other)  # a snapshot, unaffected by other threads
        other._last_stream = LastStream(other._last_stream.handle)
        if not other._layout:
            return
        if len(other._numbering) > 1:
            raise ValueError(
                "other took some chunks with indices and some without, so its positions cannot be renumbered"
            )
        best = other.result()
        values, indices = read_numbers(best.values, "other"), read_integers(best.indices, "other")
        values.zoned = other._kind == "zoned times"
        self._check_rows(values.shape, "other")
        with self._backend_to_take(values, "other", indices) as backend:
            run = self._exact(backend, values.values, "other"), backend.convert(indices.values, INT64)[0]
            self._join(backend, run, None, other._arrivals, shifted="given" not in other._numbering)
            self._numbering |= other._numbering

    @changes
    def result(self) -> Best[ArrayT, ArrayT]:
        """Return the best items so far. More chunks may follow.

        Returns
        -------
        values : array
            Best first: `k` for each row, or as many as were pushed. Ties go to the earlier item.
        indices : array of int64
            The position of each in the joined chunks, or the index that was pushed with it.

        Notes
        -----
        It costs O(k) a row.

        Examples
        --------
        >>> import warpwood as ww
        >>> best = ww.TopK(5, largest=False)
        >>> best.push([3, 9, 4])
        >>> best.result()
        Best(values=array([3, 4, 9]), indices=array([0, 2, 1]))
        """
        with self._own_backend() as backend:
            self._fold(backend, wholly=True)
            kept = self._layout or (backend.empty(0, self._dtype), backend.empty(0, INT64))
            return Best(*(self._to_origin(backend, copy_of(backend, part)) for part in kept))

    def _backend_to_take(self, batch: Batch, name: str, indices: Batch | None) -> Backend[Any]:
        self._admit(batch, name)
        return self._in_order(open_for(self._device, *filter(None, (batch, indices))))

    @under_lock
    def _on_host(self, compact: bool) -> Self:
        snapshot = super()._on_host(compact=True)
        snapshot._last_stream = LastStream()
        return snapshot

    def _check_rows(self, shape: Shape, name: str) -> None:
        if self._layout and shape[:-1] != (rows := self._layout[0].shape[:-1]):
            raise ValueError(f"{name} has rows of shape {shape[:-1]}, but the chunks before had {rows}")

    def _compact(self, backend: Backend[A]) -> None:
        self._fold(backend, wholly=True)

    def _content(self) -> Content:
        settings = {"k": self._k, "largest": self._largest, **{way: way in self._numbering for way in NUMBERINGS}}
        return self._settings(self._arrivals) | Content(
            settings, dict(zip(("values", "indices"), self._layout, strict=False))
        )

    def _restore(self, content: Content) -> None:
        self._arrivals = self._restore_settings(content)
        self._k, self._largest = content.count("k", math.inf), content.flag("largest")
        self._numbering, self._layout = frozenset(filter(content.flag, NUMBERINGS)), ()
        if content.tensors:
            values = content.tensor("values", self._dtype, shape=None)
            self._layout = values, content.tensor("indices", INT64, shape=values.shape)
        self._verify()

    def _verify(self) -> None:
        expect((self._layout[0].shape[-1] if self._layout else 0) == len(self), "what has arrived is kept")
        if self._layout:
            values = self._layout[0]
            codes = self._own_backend().primitives.encode(values, not self._largest).reshape(values.shape)
            expect(self._kind is not None and (codes[..., :-1] >= codes[..., 1:]).all(), "the best come first")

    def _join(
        self, backend: Backend[A], new: tuple[A, A], labels: A | None, arrivals: int, shifted: bool = True
    ) -> None:
        shift, (*rows, width) = self._arrivals if shifted else 0, new[0].shape
        self._arrivals += arrivals
        if labels is None and shifted:
            self._origin.library.check_answer(INT64, self._arrivals)
        if not self._layout or self._layout[-1].shape[-1] > 2 * width:
            self._layout += backend.empty((*rows, 0), self._dtype), backend.empty((*rows, 0), INT64)
        self._merge_into_last(backend, new, labels, shift)
        self._fold(backend, wholly=False)

    def _fold(self, backend: Backend[A], wholly: bool) -> None:
        while len(self._layout) > 2 and (wholly or self._layout[-3].shape[-1] <= 2 * self._layout[-1].shape[-1]):
            self._layout, (values, indices) = self._layout[:-2], self._layout[-2:]
            self._merge_into_last(backend, (values, indices), None, 0)

    def _merge_into_last(self, backend: Backend[A], new: tuple[A, A], labels: A | None, shift: int) -> None:
        *older, values, indices = self._layout
        shape = (*values.shape[:-1], min(self._k, values.shape[-1] + new[0].shape[-1]))
        self._layout = (
            *older,
            *topk_kernels(backend).merge_best((values, indices), new, labels, shift, shape, self._largest),
        )
