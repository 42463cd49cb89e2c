"""Follows integer keys a symbol at a time, to constrain a language model. On a GPU, these calls never synchronize."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import Autograd
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import BOOL, INT64, A, DType, GpuArray, HostArray, Shape, device_of, position
from warpwood.arrays.numbers import read_integers, read_numbers
from warpwood.arrays.order import is_float
from warpwood.core.answers import to_caller
from warpwood.devices import move
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_positions
from warpwood.tracing.forms import Form, Given, Spec, size_of, spec_of
from warpwood.tries.trie.build import exact_bounds
from warpwood.tries.trie.kernels import decode_kernels
from warpwood.tries.trie.layout import MOST_EOS, Decoding, Strided, TrieLayout

V = TypeVar("V")
S = TypeVar("S")


class Steps(NamedTuple, Generic[V, S]):
    """The answer of `Trie.best_steps`: the best legal symbols for each state, best first.

    Attributes
    ----------
    values : array
        Their logits, and -inf past the last legal symbol.
    symbols : array of int64
        The symbols, and -1 past the last.

    Examples
    --------
    >>> import warpwood as ww
    >>> trie = ww.Trie([[0], [2]])
    >>> trie.best_steps([[0.1, 0.9, 0.5]], trie.walk([[]]), k=1)
    Steps(values=array([[0.5]]), symbols=array([[2]]))
    """

    values: V
    symbols: S


def mask_form(given: Given) -> Form:
    def differentiable(autograd: Autograd, real: Given, mask: Callable[..., Any]) -> Any:
        return autograd.mask(real.logits, lambda zeros: mask(logits=zeros), None)

    logits = spec_of(given.logits, "logits")
    return Form({"logits": 1, "states": 0, "where": 0}, Spec(logits.dtype, logits.shape[-1:]), {}, differentiable)


def best_steps_form(given: Given) -> Form:
    def differentiable(autograd: Autograd, real: Given, best_steps: Callable[..., Any]) -> Any:
        symbols = best_steps().symbols
        return Steps(autograd.pick(real.logits, -1, symbols, -np.inf), symbols)

    row = (size_of(given.k, "k"),)
    answer = Steps(Spec(spec_of(given.logits, "logits").dtype, row), Spec(INT64, row))
    return Form({"logits": 1, "states": 0}, answer, {}, differentiable)


def require_integers(layout: TrieLayout[A]) -> TrieLayout[A]:
    if layout.kind not in (None, "integer sequences"):
        raise TypeError(f"only integer keys can be followed a symbol at a time, and these are {layout.kind}")
    return layout


def read_states(layout: TrieLayout[A], states: Any) -> Batch:
    """Reads states. One from before an update raises ValueError on the host, and is off the trie on a GPU."""
    batch = read_integers(states, "states")
    if layout.first_state and isinstance(batch.values, np.ndarray):
        is_old = (batch.values >= 0) & (batch.values < layout.first_state)
        if is_old.any():
            where = position(int(np.argmax(is_old)), batch.shape)
            raise ValueError(f"states{where} is from before an update or a save of the trie; walk its prefix again")
    return batch


class NextSymbols:
    """The checked arguments of `mask` and `best_steps`, which choose the next symbol for each state."""

    def __init__(self, layout: TrieLayout[Any], logits: Any, states: Any, eos: Any, where: Any = None) -> None:
        self._layout = require_integers(layout)
        library = library_of(logits)
        apart = library and library.rows_apart(logits)
        self.logits, self._states = read_numbers(apart[0] if apart else logits, "logits"), read_states(layout, states)
        self._shape = shape = tuple(logits.shape) if apart else self.logits.shape
        self._source = logits if apart else self.logits.source
        self.inputs = {"logits": self.logits, "states": self._states}
        self.logits.refuse_nulls("logits")
        if not is_float(self.logits.values.dtype):
            raise TypeError(f"logits must hold floats, not {self.logits.values.dtype}")
        if not shape or shape[:-1] != self._states.shape:
            raise ValueError(f"logits has shape {shape}, but needs a row for each of the {self._states.shape} states")
        self._stride = apart[1] if apart else shape[-1]
        if where is not None:
            self.inputs["where"] = _read_where(where, self._states.shape)
        self._eos = _read_eos(eos)
        if len(self._eos) > MOST_EOS or any(not 0 <= end < shape[-1] for end in self._eos):
            raise ValueError(f"eos must be at most {MOST_EOS} symbols from 0 to {shape[-1] - 1}, not {self._eos!s:.60}")

    def mask(self, backend: Backend[A], out: Any, floor: float = -np.inf) -> Any:
        """Masks the logits. Legal ones below the negative `floor` are clamped to it, unless they need a gradient."""
        logits, library = self.logits, self.logits.library
        self._check_width()
        target = None if out is None else self._writable(out)

        def masked_copy(source: Strided[Any]) -> Any:
            return to_caller(backend, self._mask_into(backend, source, None, floor), logits)

        if autograd := library.autograd(self._source, out):
            return autograd.mask(self._source, lambda zeros: masked_copy(self._pack(zeros)), out)
        source = Strided(logits.values, self._stride)
        if target is None:
            return masked_copy(source)
        if isinstance(target.items, GpuArray) == backend.is_gpu:
            self._mask_into(backend, self._without_overlap(target, source), target, floor)
        else:
            _fetch_rows(backend, self._mask_into(backend, source, None, floor), target)
        library.note_write(out)
        return out

    def best(self, backend: Backend[A], k: int) -> Steps[Any, Any]:
        logits, index = self.logits, self._layout.index
        self._check_width()
        source, given = Strided(backend.put(logits.values), self._stride), self._decoding(backend)
        nbytes = given.states.size * k * (logits.values.dtype.itemsize + INT64.itemsize)
        with require_memory(f"k={k:,} steps for each state", "ask for a smaller k", device_of(index.rows), nbytes):
            best = decode_kernels(backend).best_steps(given, source, index.bounds.fanout, k)
        values, symbols = (to_caller(backend, part, logits) for part in best)
        autograd = logits.library.autograd(self._source)
        return Steps(values if autograd is None else autograd.pick(self._source, -1, symbols, -np.inf), symbols)

    def _decoding(self, backend: Backend[A]) -> Decoding[A]:
        layout, states = self._layout, as_positions(backend, self._states.values)
        return Decoding(layout.index.automaton, states, layout.first_state, self._shape[-1], self._eos)

    def _check_width(self) -> None:
        layout, width = self._layout, self._shape[-1]
        if layout.index.bounds.last_symbol >= width and (symbol := exact_bounds(layout).last_symbol) >= width:
            raise ValueError(f"a key holds the symbol {symbol}, but logits has only {width} columns")

    def _pack(self, logits: Any) -> Strided[Any]:
        return Strided(read_numbers(logits, "logits").values, self._shape[-1])

    def _mask_into(self, backend: Backend[Any], source: Strided[Any], target: Strided[Any] | None, floor: float) -> Any:
        dtype, given = source.items.dtype, self._decoding(backend)
        target = target or Strided(backend.empty(self._shape, dtype), given.width)
        where = backend.put(self.inputs["where"].values) if "where" in self.inputs else None
        source = Strided(backend.put(source.items), source.stride)
        decode_kernels(backend).mask(given, source, where, _bits_of(floor, dtype), target)
        return target.items

    def _writable(self, out: Any) -> Strided[Any]:
        library, wanted = self.logits.library, self.logits.values
        if isinstance(out, np.ndarray if self._source is None else type(self._source)):
            memory, stride = library.rows_apart(out) or (out, self._shape[-1])
            items = library.writable(memory)
            form = self._shape, wanted.dtype, device_of(wanted)
            if items is not None and (tuple(out.shape), items.dtype, device_of(items)) == form:
                return Strided(items, stride)
        raise ValueError(
            "out must be a writable array with the library, device, shape and dtype of logits, whose rows are "
            "contiguous and evenly spaced"
        )

    def _without_overlap(self, target: Strided[Any], source: Strided[Any]) -> Strided[Any]:
        """Returns the logits, or a copy if the kernel could overwrite some that it has yet to read."""
        if not _overlap(source, target):
            return source
        if self._stride != self._shape[-1]:
            return self._pack(self._source)
        if isinstance(source.items, GpuArray):
            raise ValueError("out overlaps logits without being the same array, so it would overwrite unread logits")
        return Strided(source.items.copy(), source.stride)


def _overlap(first: Strided[Any], second: Strided[Any]) -> bool:
    """Returns whether the two share memory, other than by being exactly the same rows."""
    one, other = first.items, second.items
    gap = other.pointer - one.pointer if isinstance(one, GpuArray) else other.ctypes.data - one.ctypes.data
    return bool(-other.nbytes < gap < one.nbytes and (gap or first.stride != second.stride))


def _fetch_rows(backend: Backend[A], masked: A, target: Strided[HostArray]) -> None:
    """Copies masked rows from a GPU into the host's memory."""
    if target.items.size == masked.size:
        backend.fetch_into(masked, target.items)
    else:
        width = masked.shape[-1]
        rows = np.lib.stride_tricks.sliding_window_view(target.items, width, writeable=True)[:: target.stride]
        rows[...] = backend.fetch(masked).reshape(-1, width)


@cache
def _bits_of(value: float, dtype: DType) -> int:
    return int(np.array(value).astype(dtype).view(f"u{dtype.itemsize}"))


def _read_where(where: Any, shape: Shape) -> Batch:
    batch = read_numbers(where, "where")
    batch.refuse_nulls("where")
    if batch.values.shape != shape or (batch.values.size and batch.values.dtype != BOOL):
        found = f"{batch.values.shape} of {batch.values.dtype}"
        raise ValueError(f"where must be a bool for each of the {shape} states, not {found}")
    return batch


def _read_eos(eos: Any) -> list[int]:
    if eos is None or type(eos) is int:
        return [] if eos is None else [eos]
    if type(eos) is not list or any(type(end) is not int for end in eos):
        batch = read_integers(eos, "eos")
        eos = np.asarray(move(batch.values, "cpu", batch.library)).reshape(-1).tolist()
    return sorted(set(eos))
