"""Calls a structure's method on each chunk of a Dask array or series. The method's form says what comes of it."""

from __future__ import annotations

import inspect
import threading
import uuid
import weakref
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, overload

import dask
import numpy as np
from dask import array as da
from dask.sizeof import sizeof

from warpwood.arrays.hints import Device
from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import loaded
from warpwood.core.structure import Structure
from warpwood.dask import answers
from warpwood.dask.answers import Part
from warpwood.dask.shared import share, snapshot
from warpwood.points.kd_tree import Neighbours
from warpwood.tracing.calls import as_answer, parts_of
from warpwood.tracing.forms import Form, Given, Spec

if TYPE_CHECKING:
    from dask import dataframe as dd

_on_gpu: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_moving = threading.Lock()


class _Nearest(Protocol):
    """A type checker knows `KDTree.nearest` from the other methods by these options."""

    def __call__(self, queries: list[float], /, *, k: int, limit: float) -> object: ...


@overload
def map_queries(
    method: _Nearest, queries: da.Array, *more: object, device: Device | None = None, **options: object
) -> Neighbours[da.Array, da.Array]: ...
@overload
def map_queries(
    method: Callable[..., object], queries: da.Array, *more: object, device: Device | None = None, **options: object
) -> da.Array: ...
@overload
def map_queries(  # type: ignore[overload-cannot-match]  # the check of the source skips Dask's types
    method: Callable[..., object],
    queries: dd.Series | dd.DataFrame,
    *more: object,
    device: Device | None = None,
    **options: object,
) -> dd.Series: ...
@overload
def map_queries(  # type: ignore[overload-cannot-match]
    method: Callable[..., object], queries: object, *more: object, device: Device | None = None, **options: object
) -> da.Array | dd.Series: ...
def map_queries(
    method: Callable[..., object], queries: object, *more: object, device: Device | None = None, **options: object
) -> da.Array | dd.Series | Neighbours[da.Array, da.Array]:
    """Call a structure's method, such as ``tree.find``, on each chunk of a Dask array or series.

    Parameters
    ----------
    method : bound method
        Any that has one answer or one list for each query, such as ``find``, ``nearest``, ``complete``, ``extract`` or
        ``replace``. Later changes to its structure do not show in the answer.
    queries : dask.array.Array, dask.dataframe.Series or dask.dataframe.DataFrame
        The method's first argument. If that is no batch of queries, as the `values` of ``SearchTree.sum`` are not, it
        is passed as it would be on one machine.
    *more
        Its further arguments. One that has an entry for each query is one value for all, or a Dask collection that is
        chunked like the queries. Any other, such as `replacements`, is passed as it would be on one machine.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.
    **options
        Its keyword arguments, such as ``by``, under the same rule as `more`.

    Returns
    -------
    dask.array.Array or dask.dataframe.Series
        The answers, in the method's own dtype and chunked like the queries. Nothing is computed yet. A series holds
        lists in Arrow, and an array holds lists and strings as objects. A method that returns a named tuple, as
        ``nearest`` does, gives one of lazy parts.

    Raises
    ------
    TypeError
        If `method` is not one of these, the queries are not such a collection, or a further argument is a batch of
        another kind. The method's own errors are raised at compute time, with a position within the chunk.

    Notes
    -----
    The structure goes through the scheduler once for each call, and to each worker once. Queries and answers stay on
    the workers.

    Examples
    --------
    >>> import warpwood as ww
    >>> import dask.array as da
    >>> from warpwood import dask as wd
    >>> tree = ww.SearchTree([4, 1])
    >>> wd.map_queries(tree.asof, da.arange(6, chunks=2), direction="forward").compute()
    array([ 1,  1,  0,  0,  0, -1])
    """
    structure, declared = getattr(method, "__self__", None), getattr(method, "form", None)
    if not isinstance(structure, Structure) or declared is None:
        raise TypeError("method must be a structure's method with one answer or one list a query, such as tree.find")
    bound = inspect.signature(method).bind(queries, *more, **options)
    bound.apply_defaults()
    lazy = {name: value for name, value in bound.arguments.items() if dask.is_dask_collection(value)}
    if not lazy:
        raise TypeError(f"queries must be a Dask array or series, not {type(queries).__name__}")
    host = snapshot(structure)
    fixed = {name: snapshot(value) for name, value in bound.arguments.items() if name not in lazy}
    specs = {name: _spec_of(value, name) for name, value in lazy.items()}
    form = declared(Given(**fixed, **specs, self=host, traits=host._traits))
    _check_arguments(form, lazy, fixed)
    call = _Call(host, method.__name__, fixed, list(lazy), form.answer, device and str(device))
    mapped = _map_blocks if isinstance(next(iter(lazy.values())), da.Array) else _map_partitions
    return as_answer(form, mapped(call, form, lazy))


def _spec_of(lazy: Any, name: str) -> Spec:
    if isinstance(lazy, da.Array):
        return Spec(lazy.dtype, lazy.shape)
    if not hasattr(lazy, "map_partitions"):
        raise TypeError(f"{name} must be a Dask array or series, not {type(lazy).__name__}")
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in (lazy.dtypes if lazy.ndim == 2 else [lazy.dtype])]
    are_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return Spec(np.result_type(*dtypes) if are_numbers else np.dtype(object), lazy._meta.shape)


def _check_arguments(form: Form, lazy: dict[str, Any], fixed: dict[str, Any]) -> None:
    if fixed.get("out") is not None:
        raise TypeError("out cannot be given, since the answer is lazy")
    are_arrays = isinstance(next(iter(lazy.values())), da.Array)
    for name, value in (lazy | fixed).items():
        is_alike = name in lazy and isinstance(value, da.Array) == are_arrays
        if (name in lazy or (name in form.axes and _is_batch(value))) and not is_alike:
            raise TypeError(f"{name} must be one value or chunked like queries, not {type(value).__name__}")
        if name in lazy and name not in form.axes and value.ndim:
            raise TypeError(f"{name} has no entry for each query, so it cannot be lazy; compute it first")


def _is_batch(value: object) -> bool:
    """Whether an argument has a value for each query. Unless it is lazy, every chunk would wrongly get them all."""
    if isinstance(value, dict):
        return any(map(_is_batch, value.values()))
    if dask.is_dask_collection(value):
        return True
    return bool(getattr(value, "shape", isinstance(value, Sized) and not isinstance(value, str | bytes)))


def _query_axes(form: Form, name: str, spec: Spec) -> int:
    """Return the number of axes that one query takes up. A string or a list is a whole query in one item."""
    return 0 if spec.dtype.kind in "OSTU" else form.axes.get(name, 0)


def _map_blocks(call: _Call, form: Form, lazy: dict[str, da.Array]) -> list[da.Array]:
    """The arrays share their leading axes. An answer's parts travel as one array of records, so a call runs once."""
    batch_axes, indexed = 0, []
    for name, array in lazy.items():
        own = _query_axes(form, name, _spec_of(array, name))
        if array.ndim < own:
            raise ValueError(f"{name} needs at least {own} dimensions, but its shape is {array.shape}")
        batch_axes = max(batch_axes, array.ndim - own)
        indexed += [array, (*map(str, range(array.ndim - own)), *(f"{name}-{axis}" for axis in range(own)))]
    added = {f"answer-{axis}": size for axis, size in enumerate(answers.shape_of(call.parts[0]))}
    found = da.blockwise(
        _answer_block,
        (*map(str, range(batch_axes)), *added),
        *indexed,
        call=share(call),
        new_axes=added,
        meta=np.empty((0,) * (batch_axes + len(added)), call.dtype),
        concatenate=True,
        name=f"{call.name}-{uuid.uuid4().hex}",
    )
    return [found[name] for name in call.dtype.names] if call.dtype.names else [found]


def _map_partitions(call: _Call, form: Form, lazy: dict[str, Any]) -> list[dd.Series]:
    """An answer's parts travel as the columns of a data frame."""
    from dask import dataframe

    if answers.shape_of(call.parts[0]):
        raise TypeError(f"{call.name} takes a Dask array of queries; see the data frame's to_dask_array()")
    for name, column in lazy.items():
        if column.ndim == 1 and _query_axes(form, name, _spec_of(column, name)):
            raise TypeError(f"{name} must be a Dask array, or a data frame with a column for each axis of a query")
    metas = [_as_column(column._meta) for column in lazy.values()]
    if any(map(answers.is_string, call.parts)):  # which of pandas' dtypes holds them is up to the method
        meta = _as_partition(call, call.on(call.structure, metas), metas[0])
    else:
        meta = _as_partition(call, [answers.empty_series(part, metas[0].index) for part in call.parts], metas[0])
    found = dataframe.map_partitions(
        _answer_partition, *lazy.values(), call=share(call), meta=meta, enforce_metadata=False
    )
    return [found] if meta.ndim == 1 else [found[name] for name in meta.columns]


@dataclass(frozen=True, eq=False)
class _Call:
    """A call of a structure's method, which each worker makes with its own chunks."""

    structure: Structure[Any]
    name: str
    fixed: dict[str, Any]
    lazy: list[str]  # the parameters that the chunks are for
    answer: Any  # to one query, as the form declares it
    device: Device | None  # as a string, since workers may not have torch

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.answer)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtypes = list(map(answers.array_dtype, self.parts))
        return dtypes[0] if len(dtypes) == 1 else np.dtype(list(zip(self.answer._fields, dtypes, strict=True)))

    def on(self, structure: Structure[Any], chunks: Any) -> list[Any]:
        return parts_of(getattr(structure, self.name)(**self.fixed, **dict(zip(self.lazy, chunks, strict=True))))

    def run(self, chunks: Any) -> list[Any]:
        if self.device is None or self.device == "cpu":
            return self.on(self.structure, chunks)
        with _moving:
            if self not in _on_gpu:
                _on_gpu[self] = self.structure.to(self.device)
        return self.on(_on_gpu[self], chunks)


sizeof.register(Structure)(lambda structure: structure.nbytes)
sizeof.register(_Call)(lambda call: sizeof(call.structure) + sizeof(call.fixed))


def _answer_block(*chunks: HostArray, call: _Call) -> HostArray:
    parts = list(map(answers.as_array, call.run(chunks)))
    if len(parts) == 1:
        return parts[0].astype(call.dtype, copy=False)
    return np.asarray(np.rec.fromarrays(parts, call.dtype))


def _answer_partition(*chunks: Any, call: _Call) -> Any:
    columns = list(map(_as_column, chunks))
    return _as_partition(call, call.run(columns), columns[0])


def _as_partition(call: _Call, found: list[Any], queries: Any) -> Any:
    index = queries.index
    columns = [answers.as_series(one, part, index) for one, part in zip(found, call.parts, strict=True)]
    if len(columns) == 1:
        return columns[0].rename(queries.name if queries.ndim == 1 else None)
    named = {name: column.array for name, column in zip(call.answer._fields, columns, strict=True)}
    return loaded("pandas", "DataFrame")(named, index)


def _as_column(chunk: Any) -> Any:
    """An index becomes a series."""
    return chunk.to_series() if hasattr(chunk, "to_series") else chunk
