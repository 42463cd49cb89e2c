"""Exact nearest neighbours among points."""

# mypy: warn-return-any=False

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from warpwood.arrays.hints import (
    Answer,
    AnyBatch,
    ArrayT,
    Device,
    HostBatch,
    Ints,
    Number,
    PandasFrame,
    T,
    Table,
    Tensor,
)
from warpwood.arrays.libraries.base import Autograd, Traced
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import FLOAT64, INT64, A, Array, DType, HostArray
from warpwood.arrays.numbers import read_count, read_integers, read_number
from warpwood.core.answers import lists_to_caller, to_caller, with_index
from warpwood.core.draw import MOST_NODES, Drawable
from warpwood.core.hints import By
from warpwood.core.labels.groups import Groups, read_by
from warpwood.core.ragged import Ragged
from warpwood.core.structure import Structure
from warpwood.devices import open_for
from warpwood.devices.refs import Ref
from warpwood.devices.steps import as_positions
from warpwood.files.content import Content
from warpwood.points import coordinates, gradients, saved
from warpwood.points.arguments import SearchArguments
from warpwood.points.build import build_tree, rows_to_keep
from warpwood.points.draw import draw
from warpwood.points.kernels import point_kernels, points_refs
from warpwood.points.layout import KDArrays, PointsLayout, Space
from warpwood.points.radius import list_pairs, list_within
from warpwood.tracing.forms import Form, Given, ListOf, Spec, per_query, size_of, spec_of
from warpwood.tracing.guards import traceable

D = TypeVar("D")
Distances: TypeAlias = NDArray[np.floating]
HostPoints: TypeAlias = HostBatch | Table | dict[Any, Any]
Radius: TypeAlias = Number | AnyBatch


class Neighbours(NamedTuple, Generic[T, D]):
    """The answer of `KDTree.nearest` and `KDTree.within`.

    Attributes
    ----------
    rows : array or Ragged of int64
        For each query, the positions of its neighbours in the tree's input, nearest first.
    distances : array or Ragged of float32 or float64
        The distance to each.

    Examples
    --------
    >>> import warpwood as ww
    >>> rows, distances = ww.KDTree([[0, 0], [3, 4]]).nearest([[3, 3]])
    >>> rows, distances
    (array([[1]]), array([[1.]]))
    """

    rows: T
    distances: D


class Pairs(NamedTuple, Generic[T]):
    """The answer of `KDTree.pairs`.

    Attributes
    ----------
    first : array of int64
        The lower row of each pair.
    second : array of int64
        The higher row.
    distances : array of float32 or float64
        The distance between the two.

    Examples
    --------
    >>> import warpwood as ww
    >>> ww.KDTree([[0, 0], [9, 9], [3, 4]]).pairs(5)
    Pairs(first=array([0]), second=array([2]), distances=array([5.]))
    """

    first: T
    second: T
    distances: T


def _traits_of(tree: KDArrays[A], periods: HostArray | None) -> tuple[str, int, bool, tuple[float, ...] | None]:
    """Returns what tracers need: the dtype's name, the dimensions, whether it is a sphere, and the periods."""
    space = tree.space
    return tree.dtype.name, space.dims, space.spherical, None if periods is None else tuple(periods.tolist())


def _nearest_form(given: Given) -> Form:
    row, dtype = (size_of(given.k, "k"),), _distance_dtype(given)

    def differentiable(autograd: Autograd, real: Given, search: Callable[..., Any]) -> Any:
        rows, distances = search()
        return Neighbours(rows, _with_gradient(real.self, autograd, real.queries[..., None, :], rows, distances))

    answer = Neighbours(Spec(INT64, row), Spec(dtype, row))
    return Form({"queries": 1, "limit": 0, "by": 0}, answer, differentiable=differentiable)


def _within_form(given: Given) -> Form:
    return Form({"queries": 1, "radius": 0, "by": 0}, Neighbours(ListOf(INT64), ListOf(_distance_dtype(given))))


def _distance_dtype(given: Given) -> DType:
    return coordinates.arithmetic_for(np.dtype(given.traits[0]), spec_of(given.queries, "queries").dtype)


def _points_form(given: Given) -> Form:
    stored, dims, *_ = given.traits
    return Form({"rows": 0}, Spec(np.dtype(stored), (dims,)))


def _with_gradient(tree: KDTree[Any], autograd: Autograd, queries: Any, rows: Any, distances: Any) -> Any:
    """Attaches a gradient to the distances from `queries` to the points in `rows`. `tree` may be a tracer's proxy."""
    *_, spherical, periods = tree._traits
    if spherical:
        distances = distances + autograd.refusal(queries, gradients.OF_ARCS)
    else:
        distances = gradients.with_gradient(autograd, distances, queries - tree._points_at(rows), periods)
    is_refused = tree._refusal is not None and autograd.xp.__name__ == "torch"  # JAX cannot ask about a tensor
    return distances + tree._refusal if is_refused else distances


def _count_form(given: Given) -> Form:
    return Form({"queries": 1, "radius": 0, "by": 0})


class KDTree(Structure[PointsLayout[Any]], Drawable, Generic[ArrayT], saved_as="KDTree"):
    """Points in up to 16 dimensions, for exact searches of the nearest ones, or of those within a radius.

    A point's *row* is its position in the input. Answers are ordered by the sum of the squared differences, with ties
    to the lower row, and are bitwise identical on every device. The arithmetic is float32 if the dtypes of both the
    points and the queries fit in it, and otherwise float64.

    Parameters
    ----------
    points : array_like or data frame
        Of shape (n, d), with d from 1 to 16. A point with a NaN, infinite or null coordinate keeps its row, and is
        never found.
    by : array_like or data frame, optional
        A label for each point, in one column or several. Every query then names its group, and finds only points of
        that group. A point with a null label is never found.
    metric : {"euclidean", "great-circle"}, default "euclidean"
        "great-circle" takes latitude and longitude in degrees, and returns metres on a sphere of radius 6,371,008.8, in
        float64. A frame's columns that are named like ``lat`` and ``lon`` are found by their names.
    box : number or array_like, optional
        The period of all axes, or of each, with inf for none. Distances then take the shorter way round, and points
        outside the box are wrapped into it.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `points` lives.

    Raises
    ------
    TypeError
        If the points are not numbers.
    ValueError
        If a shape is wrong, there are over 16 dimensions or 4,000,000,000 points, `metric` is unknown, a period is not
        positive, or a latitude is past 90.
    OverflowError
        If a coordinate is past 1e18 in float32 or 1e152 in float64, or is an integer of 2^53 or more.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs O(d n log n), whatever the points are. The tree takes about 1.7 times the memory of its points in
    three dimensions.

    Every search raises `TypeError` if the queries are not numbers, or `by` is missing or unexpected. It raises
    `ValueError` if a shape is wrong, `radius` or `limit` is negative or NaN, a latitude is past 90, or an input is on
    another GPU than the tree; and `OverflowError` if a coordinate is too large to square. Values on a GPU are not
    checked: a bad one finds nothing.

    Examples
    --------
    >>> import warpwood as ww
    >>> tree = ww.KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.nearest([[3, 0], [6, 9]], k=2).rows
    array([[0, 1],
           [2, 1]])
    """

    def __init__(
        self,
        points: Tensor[ArrayT] | HostPoints | PandasFrame[object],
        by: By = None,
        metric: Literal["euclidean", "great-circle"] = "euclidean",
        box: Number | AnyBatch | None = None,
        device: Device | None = None,
    ) -> None:
        if metric not in saved.METRICS:
            raise ValueError(f'metric must be "euclidean" or "great-circle", not {metric!r}')
        if (spherical := metric == "great-circle") and box is not None:
            raise ValueError("box cannot be used with great-circle distance, which wraps by itself")
        coordinates.check_by_is_no_axis(points, by, is_all_axes=not spherical)
        try:
            batch = coordinates.read_points(points, "points", spherical)
        except Traced as error:
            raise Traced(f"{error}, or {gradients.KNN_ADVICE}", error.library) from None
        dims, row_count = coordinates.dims_of(batch, spherical), batch.shape[0]
        dtype = FLOAT64 if spherical else coordinates.arithmetic_for(batch.values.dtype)
        periods, labels = coordinates.read_periods(box, dims, dtype), read_by(by, (row_count,), "a column of points")
        self._choose_home(device, batch)
        with open_for(self._device, batch, *labels.values()) as backend:
            space = Space(dims, spherical, None if periods is None else backend.put(periods))
            placed, faults = coordinates.prepare_points(backend, batch, space, dtype)
            missing = coordinates.check_faults(backend, faults, batch, "points", dtype)
            groups, numbers = Groups.empty(labels).extended(backend, labels, (row_count,)) if labels else (None, None)
            rows = rows_to_keep(backend, faults, numbers) if missing or labels else None
            if rows is not None and rows.size < row_count:
                placed = backend.primitives.take(placed, rows)
                numbers = None if numbers is None else backend.primitives.take(numbers, rows)
            tree = build_tree(backend, space, placed, rows, numbers, 0 if groups is None else groups.label_count)
            names = None if spherical else coordinates.column_names(points)
            self._layout = PointsLayout(tree, groups, row_count, names)
            backend.end_build()
        self._traits = _traits_of(tree, periods)
        if autograd := batch.library.autograd(points):
            self._refusal = autograd.refusal(points, gradients.OF_STORED_POINTS).cpu()

    def __len__(self) -> int:
        """The number of points that can be found."""
        return self._layout.tree.count

    def __repr__(self) -> str:
        tree, space = self._layout.tree, self._layout.tree.space
        what = "places" if space.spherical else f"points of {tree.dtype} in {space.dims}-D"
        notes = ", periodic" * (space.periods is not None) + ", grouped" * (self._layout.groups is not None)
        return f"KDTree({len(self):,} {what}{notes}, device={self._device!r})"

    @overload
    def nearest(
        self, queries: Tensor[T], k: SupportsIndex = 1, limit: Radius | None = None, *, by: By = None
    ) -> Neighbours[T, T]: ...
    @overload
    def nearest(
        self,
        queries: HostPoints | PandasFrame[object],
        k: SupportsIndex = 1,
        limit: Radius | None = None,
        *,
        by: By = None,
    ) -> Neighbours[Ints, Distances]: ...
    @traceable(_nearest_form)
    def nearest(self, queries: object, k: SupportsIndex = 1, limit: Radius | None = None, *, by: By = None) -> Answer:
        """Find the `k` points that are nearest to each query.

        Parameters
        ----------
        queries : array_like or data frame
            Points, with their coordinates along the last axis: (m, d) for a batch. A frame with the column names that
            the tree was built from is matched by name. A query with a NaN, infinite or null coordinate finds nothing.
        k : int, default 1
            How many to find. It may exceed the number of points.
        limit : number or array_like, optional
            The greatest distance, inclusive: one for all queries, or one for each.
        by : label, array_like or data frame, optional
            The group of each query, or one for all, if the tree has groups. An unknown group has no points.

        Returns
        -------
        rows : array of int64
            Of shape (m, k), nearest first, in the library and on the device of `queries`; -1 past the last point found.
        distances : array of float32 or float64
            The distance to each, or inf. In torch and JAX, a Euclidean distance carries the gradient of its query.

        Raises
        ------
        ValueError
            If `k` is negative.
        MemoryError
            If the answer does not fit.

        Notes
        -----
        In a few dimensions a query costs about O(k log k + log n). With GPU arrays the call never synchronizes, and it
        works inside ``torch.compile``, ``jax.jit`` and ``vmap``.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.KDTree([[0, 0], [3, 4], [6, 8]]).nearest([[0, 0]], k=3, limit=5)
        Neighbours(rows=array([[ 0,  1, -1]]), distances=array([[ 0.,  5., inf]]))
        """
        layout = self._layout
        call = SearchArguments(layout, queries, math.inf if limit is None else limit, "limit", by)
        k = read_count(k, "k")
        call.batch.library.check_answer(call.dtype)
        size = math.prod(call.shape) * k
        nbytes = size * (INT64.itemsize + call.dtype.itemsize)
        with (
            self._backend_for(layout, call.inputs) as backend,
            require_memory(f"{size:,} neighbours", "use a smaller k, or fewer queries at a time", self._device, nbytes),
        ):
            kernels = point_kernels(backend)
            found = kernels.nearest(layout.tree, kernels.locate(layout.tree, call.queries(backend)), k)
            rows, distances = to_caller(backend, found[0], call.batch), to_caller(backend, found[1], call.batch)
        if autograd := call.batch.library.autograd(queries, self._refusal):
            distances = _with_gradient(self, autograd, call.batch.source[..., None, :], rows, distances)
        return Neighbours(rows, distances)

    @overload
    def within(self, queries: Tensor[T], radius: Radius, *, by: By = None) -> Neighbours[Ragged[T], Ragged[T]]: ...
    @overload
    def within(
        self, queries: HostPoints | PandasFrame[object], radius: Radius, *, by: By = None
    ) -> Neighbours[Ragged[Ints], Ragged[Distances]]: ...
    @per_query(_within_form)
    def within(self, queries: object, radius: Radius, *, by: By = None) -> Answer:
        """Find all the points within a radius of each query.

        Parameters
        ----------
        queries : array_like or data frame
            Points, with their coordinates along the last axis: (m, d) for a batch. A frame with the column names that
            the tree was built from is matched by name. A query with a NaN, infinite or null coordinate finds nothing.
        radius : number or array_like
            The greatest distance, inclusive: one for all queries, or one for each.
        by : label, array_like or data frame, optional
            The group of each query, or one for all, if the tree has groups. An unknown group has no points.

        Returns
        -------
        rows : Ragged of int64
            A list for each query, nearest first, in the library and on the device of `queries`. For one query of shape
            (d,), its list as an array.
        distances : Ragged of float32 or float64
            The distance to each. In torch, a Euclidean distance carries the gradient of its query.

        Raises
        ------
        MemoryError
            If the answer does not fit, which is known before any of it is allocated.

        Notes
        -----
        It searches twice, to count and to list, and then sorts each list. On a GPU it synchronizes, to learn the size.

        Examples
        --------
        >>> import warpwood as ww
        >>> rows, distances = ww.KDTree([[0, 0], [3, 4], [6, 8]]).within([[3, 4], [20, 0]], 5)
        >>> rows.tolist(), distances.tolist()
        ([[1, 0, 2], []], [[0.0, 5.0, 5.0], []])
        """
        layout = self._layout
        call = SearchArguments(layout, queries, radius, "radius", by)
        call.batch.library.check_answer(call.dtype)
        with self._backend_for(layout, call.inputs) as backend:
            *parts, offsets = list_within(backend, layout.tree, call.queries(backend))
            single = not call.shape
            rows, distances = (lists_to_caller(backend, part, offsets, call.batch, single) for part in parts)
        if autograd := call.batch.library.autograd(queries, self._refusal):
            source = call.batch.source
            if single:
                return Neighbours(rows, _with_gradient(self, autograd, source, rows, distances))
            repeated = source.reshape(-1, source.shape[-1])[rows.owners]
            distances._values = _with_gradient(self, autograd, repeated, rows.values, distances.values)
        return Neighbours(rows, distances)

    @overload
    def count(self, queries: Tensor[T] | PandasFrame[T], radius: Radius, *, by: By = None) -> T: ...
    @overload
    def count(self, queries: HostPoints, radius: Radius, *, by: By = None) -> Ints: ...
    @traceable(_count_form)
    def count(self, queries: object, radius: Radius, *, by: By = None) -> Answer:
        """Count the points within a radius of each query.

        Parameters
        ----------
        queries : array_like or data frame
            Points, with their coordinates along the last axis: (m, d) for a batch. A frame with the column names that
            the tree was built from is matched by name. A query with a NaN, infinite or null coordinate finds nothing.
        radius : number or array_like
            The greatest distance, inclusive: one for all queries, or one for each.
        by : label, array_like or data frame, optional
            The group of each query, or one for all, if the tree has groups. An unknown group has no points.

        Returns
        -------
        array of int64
            One count for each query, in the library and on the device of `queries`. For a pandas frame, a Series.

        Notes
        -----
        It reads only the points near the ball's surface. With GPU arrays the call never synchronizes, and it
        works inside ``torch.compile``, ``jax.jit`` and ``vmap``.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.KDTree([[0, 0], [3, 4], [6, 8]]).count([[0, 0], [0, 0]], [5, 10])
        array([2, 3])
        """
        layout = self._layout
        call = SearchArguments(layout, queries, radius, "radius", by)
        with self._backend_for(layout, call.inputs) as backend:
            kernels = point_kernels(backend)
            counts = kernels.count(layout.tree, kernels.locate(layout.tree, call.queries(backend)))
            return with_index(to_caller(backend, counts, call.batch), queries)

    def pairs(self, radius: Number) -> Pairs[ArrayT]:
        """Find all pairs of the tree's points that lie within a radius of each other, and in one group.

        Parameters
        ----------
        radius : number
            The greatest distance, inclusive.

        Returns
        -------
        first, second : array of int64
            The rows of each pair, once, with ``first < second``, sorted by `first` and then `second`. They come in the
            array library that the tree was built from.
        distances : array of float32 or float64
            The distance between the two.

        Raises
        ------
        TypeError
            If `radius` is not a number.
        MemoryError
            If the answer does not fit, which is known before any of it is allocated.

        Notes
        -----
        It costs about what `within` does for all the points, in half the memory.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.KDTree([[0, 0], [3, 4], [6, 8]]).pairs(5)
        Pairs(first=array([0, 1]), second=array([1, 2]), distances=array([5., 5.]))
        """
        layout, reach = self._layout, coordinates.read_radius(read_number(radius, "radius"), "radius", ())
        assert isinstance(reach, float)
        self._origin.library.check_answer(INT64, layout.row_count)
        self._origin.library.check_answer(layout.tree.dtype)
        with self._own_backend() as backend:
            first, second, distances = (self._to_origin(backend, part) for part in list_pairs(backend, layout, reach))
        return Pairs(first, second, distances if self._refusal is None else distances + self._refusal)

    def ref(self) -> Ref:
        """Return the tree as an argument of your own Numba function or CUDA kernel.

        Returns
        -------
        Ref
            With ``nearest(point, rows, distances)``, which fills the two arrays and returns how many points it found.

        Raises
        ------
        ValueError
            If the tree has groups, a periodic box or great-circle distance.

        Notes
        -----
        It copies nothing, and waits for the GPU. In CUDA its type is ``warpwood::PointsRef<Real, dimensions>``.

        Examples
        --------
        >>> import numba, warpwood as ww
        >>> import numpy as np
        >>> rows, distances = np.empty(1, np.int64), np.empty(1)
        >>> search = numba.njit(lambda tree, rows, distances: tree.nearest((3.0, 3.0), rows, distances))
        >>> search(ww.KDTree([[0, 0], [3, 4]]).ref(), rows, distances), rows, distances
        (1, array([1]), array([1.]))
        """
        tree, space = self._layout.tree, self._layout.tree.space
        if self._layout.groups is not None or space.periods is not None or space.spherical:
            raise ValueError("a KDTree with groups, a periodic box or great-circle distance has no ref")
        with self._own_backend() as backend:
            backend.wait()
            return points_refs(backend).ref(tree)

    def to_dot(self, most_nodes: SupportsIndex = MOST_NODES) -> str:
        """Draw the boxes at the top of the tree, and up to 512 of its points, on the first two axes.

        A notebook shows this picture automatically if the ``draw`` extra and Graphviz are installed. Points on the
        Earth are seen from above the North Pole.

        Parameters
        ----------
        most_nodes : int, default 63
            How many boxes to draw at most. Each level has its own colour.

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
        Only what is drawn is copied to the host.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.KDTree([[0, 0], [3, 4], [6, 8]]).to_dot().count("shape=point")
        3
        """
        with self._own_backend() as backend:
            return draw(backend, self._layout.tree, read_count(most_nodes, "most_nodes"))

    @traceable(_points_form)
    def _points_at(self, rows: object) -> Answer:
        """Returns the stored coordinates of rows that a search found, and zeros for -1."""
        layout, batch = self._layout, read_integers(rows, "rows")
        by_row = self._points_by_row()
        with self._backend_of((layout, by_row), batch, "rows") as backend:
            points = backend.primitives.take(by_row, as_positions(backend, batch.values))
            return to_caller(backend, points, batch)

    def _points_by_row(self) -> Array:
        """Returns the points in row order. They are cached on first use, unless a CUDA graph owns their memory."""
        layout = self._layout
        if "points" in layout.by_row:
            return layout.by_row["points"]
        with self._own_backend() as backend:
            points = point_kernels(backend).unpack(layout.tree, layout.row_count)
            if backend.is_capturing():
                return points
            backend.wait()
        return layout.by_row.setdefault("points", points)

    def _content(self) -> Content:
        return saved.content_of(self._layout)

    def _restore(self, content: Content) -> None:
        self._layout = saved.restore(content)
        self._traits = _traits_of(self._layout.tree, self._layout.tree.space.periods)

    def _verify(self) -> None:
        saved.verify(self._layout)
