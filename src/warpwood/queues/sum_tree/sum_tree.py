"""Weighted sampling from weights that change."""

# mypy: warn-return-any=False

from __future__ import annotations

from dataclasses import replace
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import (
    Answer,
    AnyBatch,
    ArrayT,
    Data,
    Device,
    Floats,
    FloatSeries,
    HostBatch,
    Integer,
    Ints,
    Number,
    Series,
    Tensor,
)
from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import FLOAT64, INT64, MAX_ITEMS, A, Array, DType, Shape, position
from warpwood.arrays.numbers import read_integers, require_flat
from warpwood.core.answers import to_caller, with_index
from warpwood.core.invariants import expect
from warpwood.core.transactions import changes
from warpwood.devices import open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.refs import Ref
from warpwood.devices.steps import copy_of
from warpwood.files.content import Content
from warpwood.queues.arguments import check_integers, read_batch, traced
from warpwood.queues.calls import stateful
from warpwood.queues.layout import Fault, Status
from warpwood.queues.queue import repeated
from warpwood.queues.resident import Contents, Resident, Unfinished, narrows
from warpwood.queues.sum_tree.kernels import sum_kernels, sum_refs
from warpwood.queues.sum_tree.layout import Sums
from warpwood.system.forks import fork_barrier
from warpwood.tracing.forms import Given, Spec, one_each, per_query, spec_of

T = TypeVar("T")
FLOAT32 = np.dtype("f4")
FORMAT = 3  # the first that has sum trees


def _check_set(rows: Any, weights: Any) -> None:
    check_integers(rows, "rows")
    if weights.shape not in ((), rows.shape):
        raise ValueError(f"weights has shape {weights.shape}, but rows has {rows.shape}")


def _set_answer(given: Given) -> None:
    if traced(given.rows, given.weights):
        _check_set(given.rows, given.weights)


def _weights_answer(given: Given) -> Spec:
    check_integers(spec_of(given.rows, "rows"), "rows")
    return Spec(FLOAT64, given.rows.shape)


def _read_reals(values: object, name: str) -> Batch:
    batch = read_batch(values, name)
    batch.refuse_nulls(name)
    if batch.values.dtype.kind in "mM":
        raise TypeError(f"{name} must hold numbers, not {batch.values.dtype}")
    return batch


class SumTree(Resident[Sums], Generic[ArrayT], saved_as="SumTree"):
    """Draws rows in proportion to weights that change, as prioritized replay does.

    Each row has a share of the total, and the shares lie end to end in the order of the rows. Sums depend on the
    weights alone, never on how they came about, and have the same bits on every device. Answers carry no gradient.

    Parameters
    ----------
    weights : array_like
        Flat, finite and not negative. They are kept as float64. Rows that are not yet in use take a weight of 0.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `weights` lives.

    Raises
    ------
    TypeError
        If the weights are not numbers.
    ValueError
        If one is null, negative, NaN, or so large that the total could overflow: above 1.8e308 divided by the number of
        rows, rounded up to a power of two.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs O(n), and a row takes 13 bytes. Calls from several threads run one at a time.

    On a GPU, no call with GPU arrays waits, so a CUDA graph or torch.compile can hold them. A bad row, weight or
    uniform then cannot be raised at once. The tree refuses that call and *stops*: it takes nothing, and gives -1 and
    NaN, until a later call has raised the error. `check` always raises it.

    Examples
    --------
    >>> import warpwood as ww
    >>> sums = ww.SumTree([1, 0, 3])
    >>> sums.sample([0.1, 0.25, 0.9])
    array([0, 2, 2])
    >>> sums.set([1], [4])
    >>> float(sums.total)
    8.0
    """

    _real = FLOAT64  # of answers, which JAX may have to narrow
    _is_fixed = True

    def __init__(self, weights: Data[ArrayT], device: Device | None = None) -> None:
        batch = _read_reals(weights, "weights")
        require_flat(batch, "weights")
        self._choose_home(device, batch)
        with open_for(self._device, batch) as backend:
            self._move_in(backend, Contents(self._as_reals(backend, batch, "weights")))
            self._read_status(backend, batch.shape)

    def __len__(self) -> int:
        """The number of rows."""
        return self._layout.size

    def __repr__(self) -> str:
        return f"SumTree({len(self):,} rows, device={self._device!r})"

    @property
    @stateful(lambda _: Spec(FLOAT64), reads=True, raises=False)
    def total(self) -> ArrayT:
        """The sum of all weights.

        Returns
        -------
        array of float64
            With no dimensions, in the library of the first weights. It is NaN while the tree is stopped.

        Examples
        --------
        >>> import warpwood as ww
        >>> float(ww.SumTree([1, 0, 3]).total)
        4.0
        """
        return self._root(is_least=False)

    @property
    @stateful(lambda _: Spec(FLOAT64), reads=True, raises=False)
    def least(self) -> ArrayT:
        """The least weight above 0, by which prioritized replay scales its corrections.

        Returns
        -------
        array of float64
            As for `total`. It is inf if no row has a weight.

        Examples
        --------
        >>> import warpwood as ww
        >>> float(ww.SumTree([2, 0, 3]).least)
        2.0
        """
        return self._root(is_least=True)

    @stateful(_set_answer)
    def set(self, rows: Integer | AnyBatch, weights: Number | AnyBatch) -> None:
        """Give rows new weights.

        Parameters
        ----------
        rows : int or array_like of int
            Of repeated rows the last counts. -1 is passed over, and its weight is not checked.
        weights : number or array_like
            One for each row, or one for all.

        Raises
        ------
        TypeError
            If the rows are not integers, or the weights not numbers.
        ValueError
            If a row does not exist, a weight is not one that the constructor would take, or the shapes differ. No
            weight is then changed.

        Notes
        -----
        A row costs O(log n).

        Examples
        --------
        >>> import warpwood as ww
        >>> sums = ww.SumTree([1, 1, 1])
        >>> sums.set([0, 2, 2], [5, 6, 7])
        >>> sums.weights_at([0, 1, 2])
        array([5., 1., 7.])
        """
        own, batch = read_integers(rows, "rows"), _read_reals(weights, "weights")
        _check_set(own.values, batch.values)
        if (count := own.values.size) > MAX_ITEMS:
            raise ValueError(f"rows has {count:,} entries, but a batch holds at most {MAX_ITEMS:,}")
        with self._in_order(self._backend_with(own, batch)) as backend:
            if not count:
                return
            waits, kernels = self._will_wait(backend, self._origin, own, batch), sum_kernels(backend)
            places, reals = self._as_integers(backend, own, "rows"), self._as_reals(backend, batch, "weights")
            reals = repeated(backend, reals, count)
            if not self._never_waits:
                before = backend.empty(count, FLOAT64)
                kernels.weights_at(self._layout, places, False, before)
                self._begin((places.copy(), before))  # type: ignore[union-attr]
            with fork_barrier():
                kernels.assign(self._layout, places, reals)
            if waits:
                self._read_status(backend, own.shape)

    @overload
    def sample(self, uniforms: Number) -> np.int64: ...
    @overload
    def sample(self, uniforms: Tensor[T] | Series[T]) -> T: ...
    @overload
    def sample(self, uniforms: HostBatch) -> Ints: ...
    @per_query(one_each("uniforms"))
    @stateful(lambda given: Spec(INT64, spec_of(given.uniforms, "uniforms").shape), reads=True)
    def sample(self, uniforms: Number | AnyBatch) -> Answer:
        """Find the row whose share of the total holds each uniform.

        Parameters
        ----------
        uniforms : number or array_like
            From 0 to 1, drawn as you like: independent, or one from each of even strata. A share includes its lower
            end, and 1 gives the last row that has a weight.

        Returns
        -------
        array of int64
            In the shape and library of `uniforms`. A row of weight 0 is never given. With a total of 0, all are -1.

        Raises
        ------
        ValueError
            If a uniform is null, NaN, or outside that range.

        Notes
        -----
        A sample costs O(log n).

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SumTree([1, 0, 3, 0]).sample([0, 0.24, 0.25, 1])
        array([0, 0, 2, 2])
        """
        batch = _read_reals(uniforms, "uniforms")
        batch.library.check_answer(INT64, self._layout.size)
        with self._in_order(self._backend_for(None, {"uniforms": batch})) as backend:
            waits, rows = self._will_wait(backend, batch, batch), backend.empty(batch.shape, INT64)
            reals = self._as_reals(backend, batch, "uniforms")
            sum_kernels(backend).sample(self._layout, reals, waits or self._link is not None, rows)
            if waits:
                self._read_status(backend, batch.shape)
            return with_index(to_caller(backend, rows, batch), uniforms)

    @overload
    def weights_at(self, rows: Integer) -> np.float64: ...
    @overload
    def weights_at(self, rows: Tensor[T] | FloatSeries[T]) -> T: ...
    @overload
    def weights_at(self, rows: HostBatch) -> Floats: ...
    @per_query(one_each("rows", answer=Spec(FLOAT64)))
    @stateful(_weights_answer, reads=True)
    def weights_at(self, rows: Integer | AnyBatch) -> Answer:
        """Return the weights of some rows.

        Parameters
        ----------
        rows : int or array_like of int
            -1 gives a weight of 0.

        Returns
        -------
        array of float64
            In the shape and library of `rows`.

        Raises
        ------
        TypeError
            If the rows are not integers.
        ValueError
            If one does not exist.

        Notes
        -----
        A row costs O(1).

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SumTree([1, 0, 3]).weights_at([2, -1])
        array([3., 0.])
        """
        batch = read_integers(rows, "rows")
        batch.library.check_answer(self._real)
        with self._in_order(self._backend_for(None, {"rows": batch})) as backend:
            waits, weights = self._will_wait(backend, batch, batch), backend.empty(batch.shape, self._real)
            places = self._as_integers(backend, batch, "rows")
            sum_kernels(backend).weights_at(self._layout, places, waits or self._link is not None, weights)
            if waits:
                self._read_status(backend, batch.shape)
            return with_index(to_caller(backend, weights, batch), rows)

    @changes
    def ref(self) -> Ref:
        """Return the tree as an argument of your own Numba function or CUDA kernel.

        Returns
        -------
        Ref
            With ``sample(u)`` and ``total()``; and on the CPU ``set(row, weight)``, which changes the tree.
            It sees every change.

        Notes
        -----
        It copies nothing, and waits for the GPU. In CUDA its type is ``warpwood::SumTreeRef``.
        From now on an interrupted call of this tree is not undone.

        Examples
        --------
        >>> import numba, warpwood as ww
        >>> numba.njit(lambda sums: sums.sample(0.5))(ww.SumTree([1.0, 0.0, 3.0]).ref())
        2
        """
        with self._own_backend() as backend:
            self._read_status(backend)
            self._has_refs = True
            return sum_refs(backend).ref(self._layout)

    @classmethod
    def _with_no_memory(cls, size: int) -> Self:
        tree = object.__new__(cls)
        tree._layout, tree._traits = Sums(size=size), None
        return tree

    def _around(self, memory: Array, library: Library) -> Self:
        shell = super()._around(memory, library)
        shell._real = FLOAT32 if narrows(library) else FLOAT64
        return shell

    def _root(self, is_least: bool) -> Any:
        with self._own_backend() as backend:
            answer = backend.empty((), self._real)
            sum_kernels(backend).root(self._layout, is_least, answer)
            return self._to_origin(backend, answer)

    def _as_reals(self, backend: Backend[A], batch: Batch, name: str) -> A:
        dtype: DType = FLOAT32 if backend.is_gpu and batch.values.dtype == FLOAT32 else FLOAT64
        return self._converted(backend, batch.values, dtype, name)[0]

    def _contents(self, backend: Backend[Any]) -> Contents:
        return Contents(copy_of(backend, self._layout.sums[self._layout.first_weight :][: self._layout.size]))

    def _filled(self, backend: Backend[Any], contents: Contents, status: Status) -> Sums:
        layout = self._allocated(backend, Sums(size=contents.values.size), Status())
        sum_kernels(backend).assign(layout, None, contents.values)
        return layout

    def _move_in(self, backend: Backend[Any], contents: Contents) -> None:
        super()._move_in(backend, contents)
        self._status = Status(arrivals=1)  # making it was its first change
        self._traits = "float64", self._device, None

    def _undone(self, backend: Backend[Any], step: Unfinished, now: Status) -> Sums:
        layout = replace(self._layout, memory=copy_of(backend, self._layout.memory))
        sum_kernels(backend).assign(layout, *step.note)
        layout.words[:] = step.before
        return layout

    def _error(self, fault: Fault, place: int, status: Status, shape: Shape | None) -> Exception:
        at = f"[{place}] of an earlier call" if shape is None else position(place, shape)
        if fault == Fault.ROW:
            return ValueError(f"rows{at} is neither -1 nor one of the {self._layout.size:,} rows")
        if fault == Fault.UNIFORM:
            return ValueError(f"uniforms{at} is not from 0 to 1")
        return ValueError(f"weights{at} is not a number from 0 to {self._layout.most_weight:.3g}")

    def _content(self) -> Content:
        return Content({}, {"weights": self._layout.values}, FORMAT)

    def _restore(self, content: Content) -> None:
        backend = open_backend("cpu")
        self._move_in(backend, Contents(content.tensor("weights", FLOAT64)))
        self._read_status(backend, (len(self),))

    def _verify(self) -> None:
        weights = self._layout.values
        expect((weights >= 0) & (weights <= Sums(size=weights.size).most_weight), "weights are finite and not negative")

    def _verify_layout(self, backend: Backend[Any]) -> None:
        fresh = self._filled(backend, self._contents(backend), Status())
        for name in ("sums", "leasts", "claims"):
            own, expected = (backend.fetch(getattr(layout, name)) for layout in (self._layout, fresh))
            expect(np.array_equal(own, expected), "each node sums up its children")
