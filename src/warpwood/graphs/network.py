"""What a `Graph` and a `Router` share: vertices with the user's ids, and the search methods."""

# mypy: warn-return-any=False

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Generic, NamedTuple, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from warpwood.arrays.hints import Answer, AnyBatch, ArrayT, Floats, FloatSeries, Ints, Label, Number, Series, T
from warpwood.arrays.libraries.base import NUMPY
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import FLOAT64, INT64, A, Shape
from warpwood.core.answers import lists_to_caller, to_caller, with_index
from warpwood.core.hints import AnySequences, HostSequences, TensorSequences
from warpwood.core.labels.columns import Read
from warpwood.core.ragged import Ragged
from warpwood.core.structure import Structure
from warpwood.core.transactions import draft_of
from warpwood.devices import open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import copy_of, spread
from warpwood.graphs.build import read_weights, replace_weights
from warpwood.graphs.graph_search import GraphSearch
from warpwood.graphs.layout import GraphLayout
from warpwood.graphs.vertices import Vertices, put_ids
from warpwood.tracing.forms import Form, Given, ListOf, Spec, one_each, per_query

D = TypeVar("D")


class Routes(NamedTuple, Generic[T, D]):
    """The answer of `Graph.paths` and `Router.paths`.

    Attributes
    ----------
    routes : Ragged or array
        For each pair, the ids of the vertices along its route, or the rows of its edges.
    distances : array of float64, or float64
        The length of each route, or inf.

    Examples
    --------
    >>> import warpwood as ww
    >>> route, distance = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).paths(0, 2)
    >>> route
    array([0, 1, 2])
    """

    routes: T
    distances: D


def _distances_form(given: Given) -> Form:
    return Form({"sources": 0}, Spec(FLOAT64, given.self.distances([], given.targets).shape[1:]))


def _paths_form(given: Given) -> Form:
    steps = ListOf(INT64 if given.edges else given.self._layout[1].dtype)
    return Form({"sources": 0, "targets": 0}, Routes(steps, Spec(FLOAT64)))


class Network(Structure[tuple[GraphLayout[Any], Vertices, *tuple[Any, ...]]], Generic[ArrayT]):
    """The base of `Graph` and `Router`. Its layout starts with the edges and the vertices; a subclass may add more."""

    _directed: bool

    def __len__(self) -> int:
        """The number of vertices."""
        return self._layout[0].size

    def __repr__(self) -> str:
        kind = "directed" if self._directed else "undirected"
        sizes = f"{len(self):,} vertices, {self._edge_count():,} edges"
        return f"{self._saved_as}({sizes}, {kind}, device={self._device!r})"

    @property
    def vertices(self) -> ArrayT:
        """The ids of the vertices, in the order that answers for all vertices have.

        Returns
        -------
        array
            A copy. Integers come in the array library that the graph was built from, and strings in a NumPy array of
            objects.

        Examples
        --------
        >>> import warpwood as ww
        >>> roads = ww.Graph.from_labels(["Oslo", "Oslo", "Voss"], ["Bergen", "Voss", "Bergen"], [490, 370, 102])
        >>> roads.vertices
        array(['Bergen', 'Oslo', 'Voss'], dtype=object)
        """
        with self._own_backend() as backend:
            ids = self._layout[1].ids(backend, backend.primitives.arange(len(self)))
            if ids.dtype == object:
                return ids
            fit_32_bits = backend.check_range(ids, 2**31 - 1, least=-(2**31)).first_outside is None
            self._origin.library.check_answer(ids.dtype, 0 if fit_32_bits else 2**63)
            return self._to_origin(backend, ids)

    @overload
    def positions(self, ids: Label) -> np.int64: ...
    @overload
    def positions(self, ids: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def positions(self, ids: HostSequences) -> Ints: ...
    @per_query(one_each("ids"))
    def positions(self, ids: Label | AnySequences) -> Answer:
        """Find the position of each id in `vertices`, which is its column in the answer of `distances`.

        Parameters
        ----------
        ids : int, str or array_like
            Ids of vertices, in any shape.

        Returns
        -------
        int64 or array of int64
            In the shape of `ids`. For a pandas Series, a Series.

        Notes
        -----
        It costs O(1) an id.

        Examples
        --------
        >>> import warpwood as ww
        >>> roads = ww.Graph.from_labels(["Oslo", "Oslo", "Voss"], ["Bergen", "Voss", "Bergen"], [490, 370, 102])
        >>> roads.positions(["Voss", "Bergen"])
        array([2, 0])
        """
        reads = self._read(ids=ids)
        with self._backend_for(self._layout, reads) as backend:
            (numbers,) = self._numbers(backend, reads)
            positions = copy_of(backend, numbers.reshape(reads["ids"].shape))
            return with_index(to_caller(backend, positions, reads["ids"]), ids)

    @overload
    def distances(  # type: ignore[overload-overlap]
        self, sources: Label, targets: Label, limit: Number | None = None, *, progress: bool = False
    ) -> np.float64: ...
    @overload
    def distances(
        self,
        sources: TensorSequences[T],
        targets: Label | AnySequences | None = None,
        limit: Number | None = None,
        *,
        progress: bool = False,
    ) -> T: ...
    @overload
    def distances(
        self, sources: FloatSeries[T], targets: Label, limit: Number | None = None, *, progress: bool = False
    ) -> T: ...
    @overload
    def distances(
        self, sources: Label, targets: FloatSeries[T], limit: Number | None = None, *, progress: bool = False
    ) -> T: ...
    @overload
    def distances(
        self,
        sources: Label | HostSequences,
        targets: Label | HostSequences | TensorSequences[object] | None = None,
        limit: Number | None = None,
        *,
        progress: bool = False,
    ) -> Floats: ...
    @overload
    def distances(
        self,
        sources: HostSequences | Series[object],
        targets: AnySequences | None = None,
        limit: Number | None = None,
        *,
        progress: bool = False,
    ) -> Floats: ...
    @per_query(_distances_form)
    def distances(
        self,
        sources: Label | AnySequences,
        targets: Label | AnySequences | None = None,
        limit: Number | None = None,
        *,
        progress: bool = False,
    ) -> Answer:
        """Find the length of the shortest route from each source to each target.

        Parameters
        ----------
        sources : int, str or array_like
            The ids of the vertices to start from.
        targets : int, str or array_like, optional
            The ids of the vertices to reach. By default all, in the order of `vertices`.
        limit : number, optional
            The greatest distance to search, inclusive.
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        float64 or array of float64
            With the axes of `sources` and then those of `targets`, and inf where there is no route within `limit`. Sums
            of integer weights are exact. A Series, if one side is a pandas Series and the other a single id.

        Raises
        ------
        MemoryError
            If the answer would not fit, at 8 bytes a distance.

        Notes
        -----
        In a `Graph`, a source costs about one visit to each edge that is nearer than both `limit` and its furthest
        target. In a `Router`, each source and each target costs a visit to a few hundred vertices of a city's roads,
        and `limit` saves nothing. Sources are searched in parallel.

        Examples
        --------
        >>> import warpwood as ww
        >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3])
        >>> graph.distances([0, 1])
        array([[ 0.,  2.,  5.],
               [inf,  0.,  3.]])
        >>> graph.distances([0, 1], 2, limit=4)
        array([inf,  3.])
        """
        reads = self._read(sources=sources) if targets is None else self._read(sources=sources, targets=targets)
        caller = reads["sources"]
        caller.library.check_answer(FLOAT64)
        shape = caller.shape + ((len(self),) if targets is None else reads["targets"].shape)
        with self._backend_for(self._layout, reads) as backend:
            starts, *ends = self._numbers(backend, reads)
            search = self._search(backend, limit, progress)
            found = search.distances(starts, ends[0] if ends else None, shape, for_host=not caller.on_gpu)
            answer = to_caller(backend, found, caller)
        return with_index(answer, sources if caller.shape else targets)

    @overload
    def between(self, sources: Label, targets: Label, *, progress: bool = False) -> np.float64: ...  # type: ignore[overload-overlap]
    @overload
    def between(
        self, sources: TensorSequences[T] | FloatSeries[T], targets: Label | AnySequences, *, progress: bool = False
    ) -> T: ...
    @overload
    def between(self, sources: Label | HostSequences, targets: FloatSeries[T], *, progress: bool = False) -> T: ...
    @overload
    def between(
        self,
        sources: Label | HostSequences,
        targets: Label | HostSequences | TensorSequences[object],
        *,
        progress: bool = False,
    ) -> Floats: ...
    @per_query(one_each("sources", "targets", answer=Spec(FLOAT64)))
    def between(
        self, sources: Label | AnySequences, targets: Label | AnySequences, *, progress: bool = False
    ) -> Answer:
        """Find the length of the shortest route from each source to its own target.

        Parameters
        ----------
        sources, targets : int, str or array_like
            The ids at the two ends of each route, in one shape. Either may be one id for all.
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        float64 or array of float64
            One distance a pair, or inf where there is no route. A Series, if the pairs come in a pandas Series.

        Raises
        ------
        ValueError
            If the two sides differ in shape.

        Notes
        -----
        In a `Graph`, pairs that share a source share one search, which stops at their furthest target. A `Router`
        visits a few hundred vertices for each pair of a city's roads.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).between([0, 2], [2, 0])
        array([ 5., inf])
        """
        reads = self._read(sources=sources, targets=targets)
        caller, shape = reads["sources"], _shape_of_pairs(reads)
        caller.library.check_answer(FLOAT64)
        with self._backend_for(self._layout, reads) as backend:
            starts, ends = (spread(backend, side, shape).reshape(-1) for side in self._numbers(backend, reads))
            totals = self._search(backend, None, progress).between(starts, ends, shape)
            return with_index(to_caller(backend, totals, caller), sources, targets)

    @overload
    def paths(  # type: ignore[overload-overlap]
        self, sources: Label, targets: Label, *, edges: bool = False, progress: bool = False
    ) -> Routes[NDArray[Any], np.float64]: ...
    @overload
    def paths(
        self, sources: TensorSequences[T], targets: Label | AnySequences, *, edges: bool = False, progress: bool = False
    ) -> Routes[Ragged[T], T]: ...
    @overload
    def paths(
        self, sources: FloatSeries[T], targets: Label | AnySequences, *, edges: bool = False, progress: bool = False
    ) -> Routes[Ragged[NDArray[Any]], T]: ...
    @overload
    def paths(
        self, sources: Label | HostSequences, targets: FloatSeries[T], *, edges: bool = False, progress: bool = False
    ) -> Routes[Ragged[NDArray[Any]], T]: ...
    @overload
    def paths(
        self,
        sources: Label | HostSequences,
        targets: Label | HostSequences | TensorSequences[object],
        *,
        edges: bool = False,
        progress: bool = False,
    ) -> Routes[Ragged[NDArray[Any]], Floats]: ...
    @per_query(_paths_form)
    def paths(
        self,
        sources: Label | AnySequences,
        targets: Label | AnySequences,
        *,
        edges: bool = False,
        progress: bool = False,
    ) -> Routes[Any, Any]:
        """Find a shortest route from each source to its own target.

        Ties between routes are broken the same way on every device. A `Graph` returns a route with the fewest edges.

        Parameters
        ----------
        sources, targets : int, str or array_like
            The ids at the two ends of each route, flat and of one length. Either may be one id for all.
        edges : bool, default False
            If True, a route lists its edges, each as its row among those that the graph was built from. Of parallel
            edges it lists the lightest, and then the lowest row.
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        routes : Ragged or array
            For each pair, the ids along its route with both ends, or the rows of its edges; an empty list if there is
            none. For one pair, one array.
        distances : array of float64, or float64
            The length of each route, or inf. A Series, if the pairs come in a pandas Series.

        Raises
        ------
        ValueError
            If the two sides are not flat or differ in length, or `edges` is True for a graph from a file of format
            version 1.
        MemoryError
            If the routes would not fit, at up to 96 bytes a step while they are computed.

        Notes
        -----
        It costs what `between` does, and a step for each edge of the routes.

        Examples
        --------
        >>> import warpwood as ww
        >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3])
        >>> routes, distances = graph.paths([0, 2], [2, 0])
        >>> routes.tolist(), distances
        ([[0, 1, 2], []], array([ 5., inf]))
        >>> graph.paths(0, 2, edges=True).routes
        array([0, 2])
        """
        if edges:
            self._require_rows("edges=True")
        reads = self._read(sources=sources, targets=targets)
        shape = _shape_of_pairs(reads)
        caller = check_sources(reads["sources"], shape)
        with (
            self._backend_for(self._layout, reads) as backend,
            require_memory("the routes from sources to targets", "pass fewer pairs at a time, or use between()"),
        ):
            starts, ends = (spread(backend, side, shape).reshape(-1) for side in self._numbers(backend, reads))
            steps, offsets, totals = self._search(backend, None, progress).paths(starts, ends, shape, bool(edges))
            if edges:
                caller.library.check_answer(INT64, self._edge_count())
                routes = lists_to_caller(backend, steps, offsets, caller, single=not shape)
            else:
                routes = self._ids_to_caller(backend, steps, offsets, caller, single=not shape)
            return Routes(routes, with_index(to_caller(backend, totals, caller), sources, targets))

    def with_weights(self, weights: AnyBatch) -> Self:
        """Return the same edges with new weights, for traffic, another vehicle or closed roads.

        Parameters
        ----------
        weights : array_like
            One non-negative number for each edge that the graph was built from, in that order. inf closes its edge.

        Returns
        -------
        Graph or Router
            A new one on the same device, which shares all but the weights with this one. This one is unchanged.

        Raises
        ------
        TypeError
            If the weights are not numbers.
        ValueError
            If one is null, negative or NaN; there is not one for each edge; or the graph comes from a file of format
            version 1, which has no edge rows.

        Notes
        -----
        A `Graph` copies the weights once. A `Router` also recomputes its shortcuts' weights, at a small fraction of the
        cost of preparing it.

        Examples
        --------
        >>> import warpwood as ww
        >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3])
        >>> graph.with_weights([2, 9, float("inf")]).distances(0)
        array([0., 2., 9.])
        """
        self._require_rows("with_weights")
        if weights is None:
            raise TypeError("weights must hold numbers, not None")
        batch, count = read_weights(weights)["weights"], self._edge_count()
        if batch.shape != (count,):
            raise ValueError(f"weights has shape {batch.shape}, but needs one entry for each of the {count:,} edges")
        changed = draft_of(self)
        with open_for(self._device, batch) as backend:
            edges = replace_weights(backend, self._layout[0], backend.put(batch.values), self._directed)
            changed._set_edges(backend, edges)
            backend.wait()
        return changed

    @abstractmethod
    def _search(self, backend: Backend[A], limit: Number | None, progress: bool) -> GraphSearch[A]:
        """Returns the object that runs one call's searches."""

    @abstractmethod
    def _set_edges(self, backend: Backend[A], graph: GraphLayout[A]) -> None:
        """Replaces this draft's edges, and recomputes whatever depends on their weights."""

    def _edge_count(self) -> int:
        return self._layout[0].heads.size // (1 if self._directed else 2)

    def _require_rows(self, wanted: str) -> None:
        if self._layout[0].rows is None:
            raise ValueError(
                f"{wanted} needs the rows of the edges, which a graph from a file of format version 1 does not have; "
                "build the graph again from its edges"
            )

    def _read(self, **ids: object) -> dict[str, Read]:
        return {name: self._layout[1].read(given, name) for name, given in ids.items()}

    def _numbers(self, backend: Backend[A], reads: dict[str, Read]) -> list[A]:
        return self._layout[1].numbers(backend, [put_ids(backend, read, name) for name, read in reads.items()])

    def _ids_to_caller(self, backend: Backend[A], numbers: A, offsets: A, caller: Read, single: bool) -> Any:
        ids = self._layout[1].ids(backend, numbers)
        if ids.dtype != object:
            return lists_to_caller(backend, ids, offsets, caller, single)
        return ids if single else Ragged._of_answer(ids, backend.fetch(offsets), NUMPY, "cpu")


def check_sources(sources: Read, shape: Shape) -> Read:
    if len(shape) > 1:
        raise ValueError(f"sources must be one vertex or a flat batch of them, but its shape is {shape}")
    sources.library.check_answer(FLOAT64)
    return sources


def _shape_of_pairs(reads: dict[str, Read]) -> Shape:
    source_shape, target_shape = reads["sources"].shape, reads["targets"].shape
    if source_shape and target_shape and source_shape != target_shape:
        raise ValueError(f"targets has shape {target_shape}, but sources has {source_shape}; they go in pairs")
    return source_shape or target_shape
