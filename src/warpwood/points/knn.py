"""Exact nearest neighbours in a batch of clouds, with no structure to keep."""

# mypy: warn-return-any=False

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, SupportsIndex, overload

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import Answer, AnyBatch, Integer, Ints, T, Tensor
from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import NUMPY, Autograd
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, MAX_ITEMS, A, DType, Shape, device_of
from warpwood.arrays.numbers import read_count, read_integers
from warpwood.core.answers import to_caller
from warpwood.devices import open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_lengths
from warpwood.points import coordinates
from warpwood.points.arguments import queries_within
from warpwood.points.gradients import with_gradient
from warpwood.points.kd_tree import Distances, HostPoints, Neighbours, Radius
from warpwood.points.kernels import point_kernels
from warpwood.points.layout import MAX_DIMS, Clouds, Queries, Space
from warpwood.tracing.forms import Form, Given, Spec, size_of, spec_of
from warpwood.tracing.guards import traceable


def _form(given: Given) -> Form:
    points, queries = spec_of(given.points, "points"), spec_of(given.queries, "queries")
    _check_shapes(points.shape, queries.shape)
    shape, dtype = (queries.shape[-2], size_of(given.k, "k")), coordinates.arithmetic_for(points.dtype, queries.dtype)
    axes = {"queries": 2, "points": 2, "lengths": 0}
    if isinstance(given.limit, list | tuple) or len(getattr(given.limit, "shape", ())) > 0:
        axes["limit"] = 1

    def differentiable(autograd: Autograd, real: Given, search: Callable[..., Any]) -> Any:
        return _with_gradients(autograd, real.points, real.queries, search())

    return Form(axes, Neighbours(Spec(INT64, shape), Spec(dtype, shape)), differentiable=differentiable)


@overload
def knn(
    points: Tensor[T] | HostPoints,
    queries: Tensor[T],
    k: SupportsIndex = 1,
    *,
    lengths: Integer | AnyBatch | None = None,
    limit: Radius | None = None,
) -> Neighbours[T, T]: ...
@overload
def knn(
    points: Tensor[T],
    queries: HostPoints,
    k: SupportsIndex = 1,
    *,
    lengths: Integer | AnyBatch | None = None,
    limit: Radius | None = None,
) -> Neighbours[T, T]: ...
@overload
def knn(
    points: HostPoints,
    queries: HostPoints,
    k: SupportsIndex = 1,
    *,
    lengths: Integer | AnyBatch | None = None,
    limit: Radius | None = None,
) -> Neighbours[Ints, Distances]: ...
@traceable(_form)
def knn(
    points: object,
    queries: object,
    k: SupportsIndex = 1,
    *,
    lengths: Integer | AnyBatch | None = None,
    limit: Radius | None = None,
) -> Answer:
    """Find the `k` nearest points of each query, in each of a batch of clouds.

    The answer is that of a `KDTree` of each cloud, bit for bit. Use this for points that change from call to call, as
    in training, and a `KDTree` for points that are searched many times.

    Parameters
    ----------
    points : array_like
        Of shape (..., n, d), with d from 1 to 16: a cloud of n points for each index of the leading axes, if there are
        any. A point with a NaN or infinite coordinate is never found.
    queries : array_like
        Of shape (..., m, d), with the same leading axes. A query with such a coordinate finds nothing.
    k : int, default 1
        How many neighbours.
    lengths : array_like of int, optional
        One for each cloud: only so many of its first points count, and the rest may hold anything. A length below 0
        counts as 0, and one above n as all.
    limit : number or array_like, optional
        The greatest distance, inclusive: one for all queries, or one for each.

    Returns
    -------
    rows : array of int64
        Of shape (..., m, k): positions within the cloud, nearest first and ties to the lower; -1 past the last point
        found. It is a tensor if `queries` or `points` is one, and on that device.
    distances : array of float32 or float64
        The distance to each, or inf. In torch and JAX it carries the gradients of the points and of the queries, which
        are 0 at a distance of 0 or inf.

    Raises
    ------
    TypeError
        If the coordinates are not numbers, or the lengths not integers.
    ValueError
        If the shapes do not go together, `k` or `limit` is negative, the arrays are on different GPUs, or there are
        over 4,000,000,000 points or queries.
    OverflowError
        If a coordinate is past 1e18 in float32 or 1e152 in float64. On a GPU that is not checked, and counts as NaN.
    MemoryError
        If the answer does not fit.

    See Also
    --------
    KDTree : Keeps the tree, and has groups of any sizes, radii, periodic boxes and great circles.

    Notes
    -----
    A GPU tests every point of a cloud of up to 1,024 d points, if `k` is at most 32. Otherwise a tree is built, in
    O(d n log n) for each cloud. With GPU arrays the call never synchronizes, and it works inside CUDA graphs,
    ``torch.compile``, ``jax.jit`` and ``vmap``.

    Examples
    --------
    >>> import warpwood as ww
    >>> points = [[[0, 0], [3, 4]], [[1, 1], [9, 9]]]
    >>> rows, distances = ww.knn(points, [[[3, 0]], [[9, 1]]], k=2, lengths=[2, 1])
    >>> rows.tolist(), distances.tolist()
    ([[[0, 1]], [[0, -1]]], [[[3.0, 4.0]], [[8.0, inf]]])
    """
    if autograd := (library_of(points) or NUMPY).autograd(points) or (library_of(queries) or NUMPY).autograd(queries):
        points, queries = _as_tensors(autograd, points, queries)
        found = knn(autograd.constant(points), autograd.constant(queries), k, lengths=lengths, limit=limit)
        return _with_gradients(autograd, points, queries, found)
    cloud = coordinates.read_points(points, "points", False)
    asked = coordinates.read_points(queries, "queries", False, coordinates.column_names(points))
    _check_shapes(cloud.shape, asked.shape)
    k, shape = read_count(k, "k"), asked.shape[:-1]
    cut = None if lengths is None else _read_lengths(lengths, shape[:-1])
    radius = coordinates.read_radius(math.inf if limit is None else limit, "limit", shape)
    given = {"queries": asked, "points": cloud, "lengths": cut, "limit": radius}
    inputs = {name: read for name, read in given.items() if isinstance(read, Batch)}
    caller = cloud if asked.library is NUMPY or cloud.on_gpu > asked.on_gpu else asked
    device, dtype = _device_of(inputs, caller), coordinates.arithmetic_for(cloud.values.dtype, asked.values.dtype)
    caller.library.check_answer(dtype)
    caller.library.check_answer(INT64, cloud.shape[-2])
    size = math.prod(shape) * k
    advice = "use a smaller k, or fewer queries at a time"
    with (
        open_for(device, caller, *inputs.values()) as backend,
        require_memory(f"{size:,} neighbours", advice, device, size * (INT64.itemsize + dtype.itemsize)),
    ):
        if size:
            clouds = _put_clouds(backend, cloud, cut, dtype)
            placed = queries_within(backend, Queries(_put_points(backend, asked, "queries", dtype), shape), radius)
            rows, distances = point_kernels(backend).nearest_in_clouds(clouds, placed, k)
        else:
            rows, distances = backend.empty((*shape, k), INT64), backend.empty((*shape, k), dtype)
        return Neighbours(to_caller(backend, rows, caller), to_caller(backend, distances, caller))


def _check_shapes(points: Shape, queries: Shape) -> None:
    if len(points) < 2 or len(queries) != len(points) or (points[:-2], points[-1]) != (queries[:-2], queries[-1]):
        raise ValueError(
            f"points has shape {points} and queries {queries}, but they must be (..., n, d) and (..., m, d), with the "
            "same leading axes"
        )
    if not 1 <= points[-1] <= MAX_DIMS:
        raise ValueError(f"points has {points[-1]} coordinates, but knn takes from 1 to {MAX_DIMS} dimensions")
    for name, shape in (("points", points), ("queries", queries)):
        if isinstance(count := math.prod(shape[:-1]), int) and count > MAX_ITEMS:
            raise ValueError(f"{name} has shape {shape}, but knn takes at most {MAX_ITEMS:,} at once")


def _read_lengths(lengths: object, clouds: Shape) -> Batch:
    cut = read_integers(lengths, "lengths")
    if cut.shape != clouds:
        raise ValueError(f"lengths has shape {cut.shape}, but needs {clouds}: an integer for each cloud")
    return cut


def _device_of(inputs: dict[str, Batch], caller: Batch) -> str:
    device = device_of(caller.values)
    for name, read in inputs.items():
        if read.on_gpu and device_of(read.values) != device:
            raise ValueError(f"{name} is on {device_of(read.values)}, but the search would run on {device}")
    return device


def _put_points(backend: Backend[A], batch: Batch, name: str, dtype: DType, lengths: Any = None) -> A:
    """Only the CPU raises for bad coordinates, and not for those past a cloud's length."""
    points, faults = coordinates.prepare_points(backend, batch, Space(batch.shape[-1]), dtype)
    if not backend.is_gpu:
        if lengths is not None:
            faults = (faults.reshape(batch.shape[:-1]) * (np.arange(batch.shape[-2]) < lengths[..., None])).reshape(-1)
        coordinates.check_faults(backend, faults, batch, name, dtype)
    return points


def _put_clouds(backend: Backend[A], points: Batch, cut: Batch | None, dtype: DType) -> Clouds[A]:
    lengths = None if cut is None else as_lengths(backend, cut.values)
    placed = _put_points(backend, points, "points", dtype, lengths)
    return Clouds(placed, lengths, math.prod(points.shape[:-2]), points.shape[-2])


def _as_tensors(autograd: Autograd, points: Any, queries: Any) -> tuple[Any, Any]:
    """Returns both as tensors on one device. Only torch has gradients outside a trace."""
    torch = autograd.xp
    tensors = [side for side in (queries, points) if isinstance(side, torch.Tensor)]
    device = next((side.device for side in tensors if not side.is_cpu), tensors[0].device)

    def placed(side: Any, name: str) -> Any:
        if isinstance(side, torch.Tensor):
            return side.to(device) if side.is_cpu else side
        batch = coordinates.read_points(side, name, False)
        return torch.tensor(batch.library.to_numpy(side) if batch.on_gpu else batch.values, device=device)

    return placed(points, "points"), placed(queries, "queries")


def _with_gradients(autograd: Autograd, points: Any, queries: Any, found: Neighbours[Any, Any]) -> Any:
    (*clouds, count, k), dims = found.rows.shape, points.shape[-1]
    rows = autograd.xp.broadcast_to(found.rows.reshape((*clouds, count * k, 1)), (*clouds, count * k, dims))
    neighbours = autograd.pick(autograd.cast(points, found.distances.dtype), -2, rows, 0)
    sides = queries[..., None, :] - neighbours.reshape((*clouds, count, k, dims))
    return Neighbours(found.rows, with_gradient(autograd, found.distances, sides))
