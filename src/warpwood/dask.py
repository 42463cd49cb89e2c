"""warpwood's calls on a Dask cluster. Every result is lazy, and is computed by the current client.

Structures travel as ordinary task results, never as scattered data or actors, so Dask can rebuild whatever a dead
worker held. Workers compute on their CPUs, or with `device="cuda"` on their GPUs.
"""

from __future__ import annotations

import copy
import math
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, overload

import dask
import numpy as np
from dask import array as da
from dask.sizeof import sizeof

from warpwood.arrays.hints import Device, Duration, Label, Number
from warpwood.arrays.memory import FLOAT64, INT64, DType, HostArray, Shape
from warpwood.arrays.numbers import read_count
from warpwood.core.hints import AnySequences
from warpwood.core.structure import Structure
from warpwood.graphs.graph import Graph
from warpwood.graphs.router import Router
from warpwood.joins.names import Names, read_matched
from warpwood.points.coordinates import arithmetic_for
from warpwood.points.kd_tree import KDTree, Neighbours
from warpwood.queues.running_topk import TopK
from warpwood.queues.topk import Best
from warpwood.queues.topk import topk as local_topk
from warpwood.trees.search_tree.asof import Direction
from warpwood.tries.ip_trie.ip_trie import IPTrie
from warpwood.tries.trie.trie import Trie

if TYPE_CHECKING:
    from dask import dataframe as dd

FAN_IN = 8  # answers that one task merges
CHUNK_BYTES = 64 << 20  # of distances
FEWEST_CHUNKS = 64  # so that even a small matrix spreads over the workers
TAKE_NUMBERS = ("weights_at", "step", "rows_at")  # a trie's methods whose queries are rows or states, and not keys
TAKE_KEYS = ("find", "searchsorted", "asof", "count", "longest_prefix", "match_length", "walk", "positions", "between")
ONE_ANSWER = TAKE_KEYS + TAKE_NUMBERS  # the methods that return one answer for each query

sizeof.register(Structure)(lambda structure: structure.nbytes)
_on_gpu: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_moving = threading.Lock()


def topk(
    x: da.Array, k: SupportsIndex, axis: SupportsIndex = -1, largest: bool = True, device: Device | None = None
) -> Best[da.Array, da.Array]:
    """Find the `k` largest or smallest items along an axis of a Dask array, as `warpwood.topk` would on one machine.

    Parameters
    ----------
    x : dask.array.Array
        Numbers or times, in chunks of known sizes.
    k : int
        How many to return, from 0 to the length of the axis.
    axis : int, default -1
        The axis to search along.
    largest : bool, default True
        If False, the smallest are the best.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    values : dask.array.Array
        The best items, best first, in the shape of `x` with `k` along `axis`. Nothing is computed yet.
    indices : dask.array.Array of int64
        The position of each along the whole axis. Ties go to the lower index.

    Raises
    ------
    TypeError
        If `x` is not a Dask array whose chunk sizes are known.
    ValueError
        If `axis` does not exist, or `k` is out of range.

    Notes
    -----
    Each chunk is read once, on its own worker. Only its `k` best move, and they are merged eight chunks at a time.

    Examples
    --------
    >>> import dask.array as da
    >>> from warpwood import dask as wd
    >>> wd.topk(da.from_array([7, 9, 3, 9, 8], chunks=2), 3).indices.compute()
    array([1, 3, 4])
    """
    if not isinstance(x, da.Array) or any(map(math.isnan, x.shape)):
        raise TypeError("x must be a Dask array whose chunk sizes are known; see its compute_chunk_sizes()")
    axis = read_count(axis, "axis", None)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"axis {axis} does not exist in x")
    x, k = da.swapaxes(x, axis, -1), read_count(k, "k")
    if k > x.shape[-1]:
        raise ValueError(f"k is {k}, but must be from 0 to {x.shape[-1]}, the length of x along axis {axis}")
    blocks, starts = x.to_delayed(), np.cumsum((0, *x.chunks[-1])).tolist()
    grids = np.empty((2, *blocks.shape[:-1], 1), object)
    for index in np.ndindex(*blocks.shape[:-1]):
        parts = [
            dask.delayed(_shard)(block, k, largest, start, device)
            for block, start in zip(blocks[index], starts, strict=False)
        ]
        while len(parts) > 1:
            parts = [
                dask.delayed(_merge)(k, largest, *parts[first : first + FAN_IN])
                for first in range(0, len(parts), FAN_IN)
            ]
        shape = (*(sizes[chunk] for sizes, chunk in zip(x.chunks, index, strict=False)), k)
        for side, dtype in enumerate((x.dtype, np.int64)):
            grids[(side, *index, 0)] = da.from_delayed(parts[0][side], shape, dtype)
    values, indices = (da.swapaxes(da.block(grid.tolist()), axis, -1) for grid in grids)
    return Best(values, indices)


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
def map_queries(
    method: Callable[..., object],
    queries: da.Array | dd.Series | dd.DataFrame,
    *more: object,
    device: Device | None = None,
    **options: object,
) -> da.Array | dd.Series | Neighbours[da.Array, da.Array]:
    """Call a structure's method, such as ``tree.find``, on each chunk of a Dask array or series.

    Parameters
    ----------
    method : bound method
        One that returns one answer a query: ``find``, ``searchsorted``, ``asof``, ``count``, ``longest_prefix``,
        ``match_length``, ``weights_at``, ``positions``, ``walk``, ``step``, ``rows_at`` or ``between``; or a
        `KDTree`'s ``nearest``. Later changes to its structure do not show in the answer.
    queries : dask.array.Array or dask.dataframe.Series
        The method's first argument.
    *more
        Its further arguments. Each is one value, or a Dask collection that is chunked like `queries`.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.
    **options
        Its keyword arguments, such as ``by``, under the same rule as `more`.

    Returns
    -------
    dask.array.Array or dask.dataframe.Series
        The answers, in the method's own dtype and chunked like `queries`. Nothing is computed yet. ``nearest`` returns
        two arrays, its rows and its distances.

    Raises
    ------
    TypeError
        If `method` is not one of these, `queries` is not such a collection, or a further argument is a batch of another
        kind. The method's own errors are raised at compute time, with a position within the chunk.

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
    structure, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
    is_nearest = isinstance(structure, KDTree) and name == "nearest"
    if not isinstance(structure, Structure) or not (name in ONE_ANSWER or is_nearest):
        raise TypeError(f"method must be one of a structure's {', '.join(ONE_ANSWER)}, such as tree.find")
    is_series = hasattr(queries, "map_partitions")
    if not (is_series or isinstance(queries, da.Array)):
        raise TypeError(f"queries must be a Dask array or series, not {type(queries).__name__}")
    if is_series and is_nearest:
        raise TypeError("nearest takes a Dask array of queries; see the data frame's to_dask_array()")
    if is_series and isinstance(structure, KDTree) and queries.ndim == 1:
        raise TypeError("a KDTree takes a Dask array or data frame of queries, with a column for each axis")
    given = [queries, *more, *options.values()]
    for value in filter(_is_batch, given):
        if not (hasattr(value, "map_partitions") if is_series else isinstance(value, da.Array)):
            raise TypeError(f"a further argument must be one value or chunked like queries, not {type(value).__name__}")
    lazy = [index for index, value in enumerate(given) if dask.is_dask_collection(value)]
    fixed = [None if index in lazy else value for index, value in enumerate(given)]
    call, columns = _Call(name, fixed, lazy, list(options), device and str(device)), [given[index] for index in lazy]
    if is_series:
        from dask import dataframe

        meta = (queries.name if queries.ndim == 1 else None, _answer_dtype(structure, name))
        return dataframe.map_partitions(call.as_series, *columns, structure=_as_delayed(structure), meta=meta)
    if isinstance(structure, KDTree) and is_nearest:
        return _map_nearest(call, structure, read_count(more[0] if more else options.get("k", 1), "k"), columns)
    return _map_blocks(call, structure, columns)


def _is_batch(value: object) -> bool:
    """Whether an argument has a value for each query. Unless it is lazy, every chunk would wrongly get them all."""
    if isinstance(value, dict):
        return any(map(_is_batch, value.values()))
    if dask.is_dask_collection(value):
        return True
    return bool(getattr(value, "shape", isinstance(value, Sized) and not isinstance(value, str | bytes)))


def _answer_dtype(structure: Structure[Any], name: str) -> DType:
    if isinstance(structure, Trie) and name == "weights_at":
        return structure._layout.ranking.dtype
    return FLOAT64 if name == "between" else INT64


def _blockwise(
    call: _Call, structure: Structure[Any], columns: list[da.Array], kept_axes: int, new_axes: Shape, dtype: DType
) -> da.Array:
    """Maps `call` over the chunks of the queries, `columns[0]`, and of arrays that share their leading axes.

    The answer has the first `kept_axes` axes of the queries, followed by `new_axes`.
    """
    axes = tuple(range(columns[0].ndim))
    added = dict(enumerate(new_axes, len(axes)))
    return da.blockwise(
        call.as_records if dtype.names else call,
        (*axes[:kept_axes], *added),
        *(part for column in columns for part in (column, axes[: column.ndim])),
        structure=_as_delayed(structure),
        new_axes=added,
        meta=np.empty((0,) * (kept_axes + len(added)), dtype),
        concatenate=True,
        name=f"{call.name}-{uuid.uuid4().hex}",
    )


def _map_blocks(call: _Call, structure: Structure[Any], columns: list[da.Array]) -> da.Array:
    """Maps a method with one answer a query. A query that is a point or a sequence takes up the last axis."""
    queries = columns[0]
    in_rows = isinstance(structure, KDTree) or (
        queries.dtype.kind in "iu"
        and (
            (isinstance(structure, Trie) and call.name in TAKE_KEYS)
            or (isinstance(structure, IPTrie) and queries.dtype == np.uint8)
        )
    )
    return _blockwise(call, structure, columns, queries.ndim - in_rows, (), _answer_dtype(structure, call.name))


def _map_nearest(call: _Call, tree: KDTree[Any], k: int, columns: list[da.Array]) -> Neighbours[da.Array, da.Array]:
    """Maps `nearest`. A task returns rows and distances as one array of records, so that the search runs once."""
    queries = columns[0]
    records = np.dtype([("rows", np.int64), ("distances", arithmetic_for(tree._layout.tree.dtype, queries.dtype))])
    found = _blockwise(call, tree, columns, queries.ndim - 1, (k,), records)
    return Neighbours(found["rows"], found["distances"])


def distances(
    graph: Graph[Any] | Router[Any],
    sources: da.Array | Label | AnySequences,
    targets: Label | AnySequences | None = None,
    limit: Number | None = None,
    device: Device | None = None,
) -> da.Array:
    """Find shortest distances as `warpwood.Graph.distances` does, with the sources spread over the workers.

    Parameters
    ----------
    graph : Graph or Router
        It must fit in each worker's memory.
    sources : int, str, array_like or dask.array.Array
        The ids of the vertices to start from. A Dask array must be flat, and of a known length.
    targets : int, str or array_like, optional
        The ids of the vertices to reach. By default all, in the order of ``graph.vertices``.
    limit : number, optional
        The greatest distance to search, inclusive.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.array.Array of float64
        With the axes of `sources` and then those of `targets`, and inf where there is no route within `limit`. Nothing
        is computed yet.

    Raises
    ------
    ValueError
        If an id is not a vertex, `limit` is negative or NaN, or a Dask array is not flat or of unknown length. A bad id
        in a Dask array raises at compute time.

    Notes
    -----
    The graph goes to each worker once. A chunk holds at most about 64 MiB of distances, or one source's, so the whole
    answer need not fit on one machine.

    Examples
    --------
    >>> import warpwood as ww
    >>> from warpwood import dask as wd
    >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3])
    >>> wd.distances(graph, [0, 1]).compute()
    array([[ 0.,  2.,  5.],
           [inf,  0.,  3.]])
    """
    columns = graph.distances([], targets, limit).shape[1:]
    vertices = graph.vertices
    targets = None if targets is None else vertices[np.asarray(graph.positions(targets))]
    if not isinstance(sources, da.Array):
        positions = np.asarray(graph.positions(sources))
        flat = distances(graph, da.from_array(vertices[positions.reshape(-1)], chunks=-1), targets, limit, device)
        return flat.reshape(positions.shape + columns)
    if sources.ndim != 1 or math.isnan(sources.size):
        raise ValueError(f"sources must be flat and of a known length, but its shape is {sources.shape}")
    rows = min(CHUNK_BYTES // (8 * math.prod(columns) + 1), sources.size // FEWEST_CHUNKS) + 1
    call = _Call("distances", [None, targets, limit], [0], [], device and str(device))
    return _blockwise(call, graph, [sources.rechunk(rows)], 1, columns, FLOAT64)


def join_asof(
    left: dd.DataFrame,
    right: dd.DataFrame,
    on: Hashable | None = None,
    *,
    left_on: Hashable | None = None,
    right_on: Hashable | None = None,
    by: Names | None = None,
    left_by: Names | None = None,
    right_by: Names | None = None,
    direction: Direction = "backward",
    tolerance: Number | Duration | str | None = None,
    allow_exact_matches: bool = True,
    suffix: str = "_right",
    device: Device | None = None,
) -> dd.DataFrame:
    """Join two Dask data frames as `warpwood.join_asof` would on one machine. Only each group must fit a worker.

    Parameters
    ----------
    left, right : dask.dataframe.DataFrame
        The frames, in any order and with any partitions.
    on, left_on, right_on : str, optional
        The column of times or numbers: one name for both frames, or one for each.
    by, left_by, right_by : str or list of str
        The columns that must be equal in both rows. They are required, since the work is divided by group.
    direction : {"backward", "forward", "nearest"}, default "backward"
        Where to look.
    tolerance : number, timedelta or str, optional
        The greatest distance between two keys that match, inclusive.
    allow_exact_matches : bool, default True
        If False, a row with an equal key is skipped.
    suffix : str, default "_right"
        What is added to the name of a column of `right` if `left` has that name too.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.dataframe.DataFrame
        The rows of `left` with their index, in any order, beside the columns of `right`. Ties are broken as on one
        machine. Nothing is computed yet.

    Raises
    ------
    TypeError
        If a frame is not Dask's, or the keys or the tolerance cannot be compared.
    ValueError
        If `by` is not given, a column is missing, or an option is wrong.

    Notes
    -----
    It costs one of Dask's shuffles for each frame, into as many partitions as the larger count, and a join of each.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from warpwood import dask as wd
    >>> quotes = dd.from_dict({"time": [5, 0, 1], "symbol": ["A", "A", "B"], "bid": [101, 100, 55]}, npartitions=2)
    >>> trades = dd.from_dict({"time": [6, 30, 3], "symbol": ["A", "B", "A"]}, npartitions=2)
    >>> wd.join_asof(trades, quotes, on="time", by="symbol").compute().sort_index().bid.tolist()
    [101, 55, 100]
    """
    from dask import dataframe

    from warpwood.joins.shuffled import join_shuffled

    for side, frame in (("left", left), ("right", right)):
        if not isinstance(frame, dataframe.DataFrame):
            raise TypeError(f"{side} must be a Dask data frame, not a {type(frame).__name__}; see dd.from_pandas")
    matched = read_matched((on, left_on, right_on), (by, left_by, right_by))
    if not matched[0].by:
        raise ValueError("by is missing, but a join on Dask divides its work by group")
    names = {"left_on": matched[0].on, "right_on": matched[1].on}  # in lists, since a name may be a tuple
    names |= {"left_by": matched[0].by, "right_by": matched[1].by}
    rules = {"direction": direction, "tolerance": tolerance, "allow_exact_matches": allow_exact_matches}
    return join_shuffled(left, right, matched, {**names, **rules, "suffix": suffix, "device": device and str(device)})


def _as_delayed(structure: Structure[Any]) -> Any:
    host = copy.copy(structure) if structure.device == "cpu" else structure.to("cpu")
    return dask.delayed(host, name=f"{type(structure).__name__}-{uuid.uuid4().hex}", traverse=False)


@dataclass(frozen=True, eq=False)
class _Call:
    """A call of a structure's method, which each worker makes with its own chunks."""

    name: str
    arguments: list[object]  # with None at the `lazy` indices, which the chunks fill in
    lazy: list[int]
    keywords: list[str]  # the names of the last few arguments
    device: Device | None  # as a string, since workers may not have torch

    def __call__(self, *chunks: Any, structure: Any) -> Any:
        if self.device not in (None, "cpu"):
            with _moving:
                if structure not in _on_gpu:
                    _on_gpu[structure] = structure.to(self.device)
                structure = _on_gpu[structure]
        arguments = list(self.arguments)
        for index, chunk in zip(self.lazy, chunks, strict=True):
            arguments[index] = chunk
        cut = len(arguments) - len(self.keywords)
        options = dict(zip(self.keywords, arguments[cut:], strict=True))
        return getattr(structure, self.name)(*arguments[:cut], **options)

    def as_series(self, *chunks: Any, structure: Any) -> Any:
        series = chunks[0].to_series() if hasattr(chunks[0], "to_series") else chunks[0]
        if series.ndim == 2:  # a data frame, whose answer is a series already
            return self(*chunks, structure=structure)
        answers = np.asarray(self(*chunks, structure=structure))
        return type(series)(answers, index=series.index, name=series.name)

    def as_records(self, *chunks: Any, structure: Any) -> HostArray:
        parts = self(*chunks, structure=structure)
        return np.asarray(np.rec.fromarrays(parts, names=parts._fields))


def _shard(block: HostArray, k: int, largest: bool, start: int, device: Device | None) -> tuple[HostArray, HostArray]:
    best = TopK(k, largest, device=device)
    best.push(block)
    values, indices = best.result()
    return values, indices + start


def _merge(k: int, largest: bool, *parts: tuple[HostArray, HostArray]) -> tuple[HostArray, HostArray]:
    """Merges answers, which come in the order of their chunks so that a tie still goes to the lower index."""
    values, indices = (np.concatenate(side, axis=-1) for side in zip(*parts, strict=True))
    best, positions = local_topk(values, min(k, values.shape[-1]), largest=largest)
    return best, np.take_along_axis(indices, positions, -1)
