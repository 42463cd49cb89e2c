"""The k best items of each row of an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, NoReturn, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyBatch, HostBatch, Integer, Ints, Series, T, Tensor
from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import NUMPY, Autograd
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT32, INT64, MAX_ITEMS, Array, Shape, device_of
from warpwood.arrays.numbers import read_count, read_integers, read_numbers
from warpwood.arrays.objects import loaded
from warpwood.core.answers import lists_to_caller, to_caller
from warpwood.core.ragged import Ragged
from warpwood.devices import open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_lengths
from warpwood.queues.kernels import topk_kernels
from warpwood.tracing.forms import Form, Given, Spec, size_of, spec_of
from warpwood.tracing.guards import traceable

V = TypeVar("V")
I = TypeVar("I")  # noqa: E741


class Best(NamedTuple, Generic[V, I]):
    """The answer of `topk` and of `TopK.result`.

    Attributes
    ----------
    values : array or Ragged
        The best items, best first.
    indices : array or Ragged of int64
        The position of each in the input.

    Examples
    --------
    >>> import warpwood as ww
    >>> values, indices = ww.topk([7, 9, 3], 2)
    >>> indices
    array([1, 0])
    """

    values: V
    indices: I


def _form(given: Given) -> Form:
    """A traced call counts its axis from the end, and takes the axes before it as the batch."""
    x, k, axis = spec_of(given.x, "x"), size_of(given.k, "k"), _read_axis(given.axis, given.dim)
    _check_axis(x.shape, axis)
    if isinstance(k, int) and isinstance(x.shape[axis], int):  # symbolic sizes are checked when the graph runs
        _check_k(k, x.shape[axis], axis)
    axis = axis % len(x.shape) - len(x.shape)
    shape = (k, *x.shape[axis:][1:])

    def differentiable(autograd: Autograd, real: Given, select: Callable[..., Any]) -> Any:
        indices = select().indices
        return Best(_values_at(autograd, real.x, axis, indices, real.lengths, real.largest), indices)

    answer = Best(Spec(x.dtype, shape), Spec(INT64, shape))
    return Form({"x": -axis, "lengths": -axis - 1}, answer, {"axis": axis, "dim": None}, differentiable)


@overload
def topk(
    x: Tensor[T],
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: SupportsIndex | None = None,
    lengths: Integer | AnyBatch | None = None,
) -> Best[T, T]: ...
@overload
def topk(
    x: HostBatch | Series[object],
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: SupportsIndex | None = None,
    lengths: Integer | AnyBatch | None = None,
) -> Best[NDArray[Any], Ints]: ...
@overload
def topk(
    x: Ragged[Tensor[T]],
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: SupportsIndex | None = None,
) -> Best[Ragged[T], Ragged[T]]: ...
@overload
def topk(
    x: Ragged[NDArray[Any]],
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: SupportsIndex | None = None,
) -> Best[Ragged[NDArray[Any]], Ragged[Ints]]: ...
@traceable(_form)
def topk(
    x: Any,
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    dim: SupportsIndex | None = None,
    lengths: Integer | AnyBatch | None = None,
) -> Best[Any, Any]:
    """Find the `k` largest or smallest items along an axis, and their indices.

    Parameters
    ----------
    x : array_like or Ragged
        Numbers or times, with no nulls. NaN and NaT rank above all else. A `Ragged` is searched within each list.
        A torch ``DTensor`` gives two more, which are replicated along `axis`; every rank must make the call.
    k : int
        How many to give, from 0 to the length of the axis. The lists of a `Ragged` may be shorter, and then stay short.
    axis : int, default -1
        The axis to search along.
    largest : bool, default True
        If False, the smallest are the best.
    sorted : bool, default True
        If False, the same items come in any order, which may differ between devices. That is faster for a large `k`.
    dim : int, optional
        torch's name for `axis`.
    lengths : array_like of int, optional
        One for each row, so in the shape of `x` without `axis`: only so many of the row's first items count, and the
        rest are not read. Where that leaves fewer than `k`, the answer ends in the index -1 and the dtype's worst
        value: for floats -inf, or inf for the smallest. A length below 0 counts as 0, and one past the end as all.

    Returns
    -------
    values : array or Ragged
        The best items, best first, in the shape of `x` with `k` along `axis`. They are in the library and on the device
        of `x`, or in NumPy for a list or a column. With torch and JAX, gradients flow through them.
    indices : array or Ragged of int64
        The position of each along `axis`. Ties go to the lower index.

    Raises
    ------
    TypeError
        If `x` does not hold numbers or times, `lengths` does not hold integers, or both `axis` and `dim` are given.
    ValueError
        If `x` has a null, `axis` does not exist or is longer than 4,000,000,000, `k` is out of range, or `lengths` has
        another shape or is on another GPU.

    Notes
    -----
    It runs where `x` lives, and for an array never waits for a GPU. For a small `k` it costs little more than reading
    `x` once, whatever the order of `x`. It can be compiled, exported and transformed by torch, and by JAX. Along a
    sharded axis of a ``DTensor``, the ranks exchange only their own best `k`.

    Examples
    --------
    >>> import warpwood as ww
    >>> ww.topk([7, 9, 3, 9, 8], 3)
    Best(values=array([9, 9, 8]), indices=array([1, 3, 4]))
    >>> ww.topk([[7, 9, 3], [4, 1, 6]], 1, largest=False).values
    array([[3],
           [1]])
    >>> ww.topk([[7, 9, 3], [4, 1, 6]], 2, lengths=[1, 3]).indices
    array([[ 0, -1],
           [ 2,  0]])
    """
    if dim is not None or type(axis) is not int:
        axis = _read_axis(axis, dim)
    if isinstance(x, Ragged):
        if lengths is not None:
            raise TypeError("lengths cannot be given with a Ragged, whose lists have their own")
        return _ragged_topk(x, k, axis, bool(largest))
    if (library := library_of(x) or NUMPY) is NUMPY:  # a GPU refuses a copy that is too large by itself
        check_length(x, "x", MAX_ITEMS, f"topk takes at most {MAX_ITEMS:,} along its axis", axis)
    elif isinstance(x, loaded("torch.distributed.tensor", "DTensor")):
        return _sharded_topk(x, read_count(k, "k", None), axis, largest, sorted, lengths)
    elif autograd := library.autograd(x):
        indices = topk(autograd.constant(x), k, axis, largest, sorted, lengths=lengths).indices
        return Best(_values_at(autograd, x, axis, indices, lengths, largest), indices)
    is_last = axis == -1 or axis + 1 == getattr(x, "ndim", None)
    apart = library.rows_apart(x) if is_last else None  # as in a slice, which then needs no copy
    batch = read_numbers(apart[0] if apart else x, "x")  # before `k`: reading a traced one would pin it to its example
    k = k if type(k) is int else read_count(k, "k", None)
    items, shape = batch.values, tuple(x.shape) if apart else batch.values.shape
    if batch.nulls is not None or not -len(shape) <= axis < len(shape) or not 0 <= k <= shape[axis] <= MAX_ITEMS:
        _refuse(batch, shape, k, axis)
    library.check_answer(INT64, shape[axis])

    axis, last = axis % len(shape), len(shape) - 1
    cuts = [] if lengths is None else [_read_lengths(lengths, shape, device_of(items), axis)]
    with open_for(device_of(items), batch, *cuts) if cuts else open_backend(device_of(items), library) as backend:
        kernels, placed = topk_kernels(backend), _put_lengths(backend, cuts[0].values) if cuts else None
        rows = items if axis == last else kernels.move_axis(items, axis, last)
        values, indices = kernels.topk(rows, k, bool(largest), bool(sorted), placed, apart and (shape, apart[1]))
        if axis != last:
            values, indices = kernels.move_axis(values, last, axis), kernels.move_axis(indices, last, axis)
        return Best(library.wrap(values, x), library.wrap(indices, x))


def _refuse(batch: Batch, shape: Shape, k: int, axis: int) -> NoReturn:
    batch.refuse_nulls("x")
    _check_axis(shape, axis)
    _check_k(k, shape[axis], axis)
    raise ValueError(f"x has {shape[axis]:,} items along axis {axis}; topk takes at most {MAX_ITEMS:,}")


def _read_axis(axis: Any, dim: Any) -> int:
    if dim is not None and axis != -1:
        raise TypeError("dim is another name for axis; give only one of them")
    return read_count(axis, "axis", None) if dim is None else read_count(dim, "dim", None)


def _read_lengths(lengths: Any, shape: Shape, device: str, axis: int) -> Batch:
    cut, rows = read_integers(lengths, "lengths"), shape[:axis] + shape[axis + 1 :]
    if cut.shape != rows:
        raise ValueError(f"lengths has shape {cut.shape}, but needs {rows}: an integer for each row of x")
    if cut.on_gpu and device_of(cut.values) != device:
        raise ValueError(f"lengths is on {device_of(cut.values)}, but x is on {device}")
    return cut


def _put_lengths(backend: Backend[Any], lengths: Array) -> Any:
    return backend.put(lengths) if lengths.dtype in (INT32, INT64) else as_lengths(backend, lengths)


def _values_at(autograd: Autograd, x: Any, axis: int, indices: Any, lengths: Any, largest: bool) -> Any:
    if lengths is None:
        return autograd.gather(x, axis, indices)
    return autograd.pick(x, axis, indices, -np.inf if largest else np.inf)


def _check_axis(shape: Shape, axis: int) -> None:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis {axis} does not exist in x, whose shape is {shape}")


def _check_k(k: int, length: int, axis: int) -> None:
    if not 0 <= k <= length:
        raise ValueError(f"k is {k}, but must be from 0 to {length}, the length of x along axis {axis}")


def _sharded_topk(x: Any, k: int, axis: int, largest: bool, is_sorted: bool, lengths: Any) -> Best[Any, Any]:
    """Each rank selects its own best. All ranks then select among those, in order of index so that ties stay right."""
    from warpwood.arrays.libraries.dtensor import Shards, in_full

    _check_axis(shape := tuple(x.shape), axis)
    _check_k(k, shape[axis], axis)
    axis %= len(shape)
    shards = Shards(x, axis)
    if lengths is not None:
        cut = _read_lengths(in_full(lengths), shape, str(x.device), axis)
        lengths = shards.own_lengths(cut.source if cut.on_gpu else np.array(cut.values))  # torch warns if read-only
    if not shards.is_cut:
        return Best(*map(shards.wrap, topk(shards.own, k, axis, largest, is_sorted, lengths=lengths)))
    own = topk(shards.own, min(k, shards.own.shape[axis]), axis, largest, sorted=False, lengths=lengths)
    values, indices, counts = shards.exchange(own.values, own.indices, k)
    best = topk(values, k, axis, largest, is_sorted, lengths=counts)
    indices = indices.gather(axis, best.indices.clamp(min=0)).masked_fill(best.indices < 0, -1)
    return Best(shards.wrap(best.values), shards.wrap(indices))


def _ragged_topk(
    x: Ragged[Any], k: SupportsIndex, axis: SupportsIndex, largest: bool
) -> Best[Ragged[Any], Ragged[Any]]:
    if type(x) is not Ragged:
        raise TypeError("x must hold numbers or times, not strings")
    if axis not in (1, -1):
        raise ValueError(f"axis is {axis}, but the top k of a Ragged are taken within each list, along axis -1")
    batch, bounds = read_numbers(x._checked_values("x"), "x"), read_integers(x._offsets, "x.offsets")
    batch.refuse_nulls("x")
    items, k = batch.values, min(read_count(k, "k"), MAX_ITEMS)
    if items.size > MAX_ITEMS and (longest := int(np.diff(x._host_offsets()).max(initial=0))) > MAX_ITEMS:
        raise ValueError(f"x has a list of {longest:,} items; topk takes at most {MAX_ITEMS:,}")
    batch.library.check_answer(INT64, items.size + 1)
    with open_backend(device_of(items), batch.library) as backend:
        offsets = backend.convert(bounds.values, INT64)[0]
        *answers, answer_offsets = topk_kernels(backend).ragged_topk(items, offsets, k, largest)
        values, indices = (lists_to_caller(backend, answer, answer_offsets, batch) for answer in answers)
        if autograd := batch.library.autograd(x.values):
            owners = backend.primitives.expand(answer_offsets, answers[0].size, None)
            firsts = to_caller(backend, backend.primitives.take(offsets, owners), batch)
            values._values = autograd.gather(x.values, 0, firsts + indices.values)
    return Best(values, indices)
