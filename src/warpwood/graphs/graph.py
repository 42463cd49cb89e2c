"""A weighted graph in compressed sparse rows, and the ways to make one."""

# mypy: warn-return-any=False

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Self, SupportsIndex, overload

from numpy.typing import NDArray

from warpwood.arrays.hints import AnyBatch, ArrayT, Data, Device, Floats, Ints, Label, NewArrayT, Number, Series, T
from warpwood.arrays.limits import check_length, require_memory
from warpwood.arrays.memory import FLOAT64, A, device_of
from warpwood.arrays.numbers import read_count
from warpwood.core.answers import Origin, lists_to_caller, to_caller
from warpwood.core.hints import AnySequences, HostSequences, TensorSequences
from warpwood.core.labels.columns import Read
from warpwood.core.ragged import Ragged
from warpwood.core.transactions import draft_of
from warpwood.devices import choose_device, open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.graphs import saved
from warpwood.graphs.build import MAX_VERTICES, build, check_lengths, check_shapes, read_weights, reverse_edges
from warpwood.graphs.graph_search import GraphSearch
from warpwood.graphs.layout import GraphLayout
from warpwood.graphs.network import D, Network, Routes, check_sources
from warpwood.graphs.router import Router
from warpwood.graphs.vertices import Vertices, as_integers, put_ids, read_ids, read_numeric_ids
from warpwood.system.forks import LazyModule
from warpwood.tracing.forms import Form, Given, ListOf, per_query

formats = LazyModule("warpwood.graphs.formats")

__all__ = ["Graph", "Nearest", "Reached", "Routes"]


class Reached(NamedTuple, Generic[T, D]):
    """The answer of `Graph.within`.

    Attributes
    ----------
    vertices : Ragged or array
        For each source, the ids of the vertices near it, nearest first.
    distances : Ragged or array of float64
        The distance to each.

    Examples
    --------
    >>> import warpwood as ww
    >>> vertices, distances = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).within(0, 3)
    >>> vertices
    array([0, 1])
    """

    vertices: T
    distances: D


class Nearest(NamedTuple, Generic[T, D]):
    """The answer of `Graph.nearest`.

    Attributes
    ----------
    rows : array of int64
        For each vertex, the position of its nearest source among the sources, or -1.
    distances : array of float64
        The distance from that source, or inf.

    Examples
    --------
    >>> import warpwood as ww
    >>> rows, distances = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).nearest([0, 1])
    >>> rows
    array([0, 1, 1])
    """

    rows: T
    distances: D


def _within_form(given: Given) -> Form:
    return Form({"sources": 0}, Reached(ListOf(given.self._layout[1].dtype), ListOf(FLOAT64)))


class Graph(Network[ArrayT], saved_as="Graph"):
    """A weighted graph, for shortest paths from many sources at once.

    Here the vertices are the numbers from 0. `from_labels` takes any integers or strings as their ids, and `read`,
    `from_scipy` and `from_networkx` take other forms. Methods take and return your own ids. An answer is in the array
    library and on the device of the sources, or in NumPy for lists and columns.

    Parameters
    ----------
    tails, heads : array_like of int
        Flat and of one length: edge `i` runs from ``tails[i]`` to ``heads[i]``. Whole-number floats work too.
    weights : array_like, optional
        The length of each edge, a non-negative number. By default 1. Of parallel edges, the lightest is used.
    size : int, optional
        The number of vertices. By default, one more than the greatest in any edge.
    directed : bool, default True
        If False, every edge runs both ways.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the edges live.

    Raises
    ------
    TypeError
        If the vertices are not integers, or the weights not numbers.
    ValueError
        If a vertex is null, negative or not below `size`; a weight is null, negative or NaN; the lengths differ; or
        there are over 2^31 - 1 vertices or 4,000,000,000 edges, an undirected one counting twice.
    MemoryError
        If the graph would not fit. For ids with large gaps, use `from_labels`.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs one sort of the edges. A graph never changes, so many threads may search it. Searches stop at Ctrl-C.

    Every method raises `TypeError` if the ids are strings and the graph's are integers, or the reverse, and
    `ValueError` if an id is null or is not a vertex, or `limit` is negative or NaN. With integer weights, a distance
    above 2^53, which float64 would round, raises `OverflowError`.

    Examples
    --------
    >>> import warpwood as ww
    >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], weights=[2, 9, 3])
    >>> graph
    Graph(3 vertices, 3 edges, directed, device='cpu')
    >>> graph.distances(0)
    array([0., 2., 5.])
    """

    def __init__(
        self,
        tails: Data[ArrayT],
        heads: AnyBatch,
        weights: AnyBatch | None = None,
        size: SupportsIndex | None = None,
        directed: bool = True,
        device: Device | None = None,
    ) -> None:
        check_lengths(directed, tails=tails, heads=heads, weights=weights)
        ids = {"tails": read_numeric_ids(tails, "tails"), "heads": read_numeric_ids(heads, "heads")}
        size = None if size is None else read_count(size, "size")
        if size is not None and size > MAX_VERTICES:
            raise ValueError(f"size is {size:,}, but a Graph holds at most {MAX_VERTICES:,} vertices")
        more = read_weights(weights)
        self._set_up({**ids, **more}, directed, device)
        with open_for(self._device, *ids.values(), *more.values()) as backend:
            edges = [backend.put(as_integers(backend, read, name).values) for name, read in ids.items()]
            edges += [backend.put(column.values) for column in more.values()]
            layout = build(backend, edges, size, self._directed)
            backend.wait()
        self._layout = layout, Vertices(layout.size)

    @classmethod
    def from_labels(
        cls,
        tails: TensorSequences[NewArrayT] | HostSequences | Series[object],
        heads: AnySequences,
        weights: AnyBatch | None = None,
        vertices: AnySequences | None = None,
        directed: bool = True,
        device: Device | None = None,
    ) -> Graph[NewArrayT]:
        """Make a graph whose vertices have any integers or strings as their ids.

        Parameters
        ----------
        tails, heads : array_like of int or of str
            Flat and of one length: edge `i` runs from ``tails[i]`` to ``heads[i]``. Whole-number floats work too.
        weights : array_like, optional
            The length of each edge, a non-negative number. By default 1. Of parallel edges, the lightest is used.
        vertices : array_like of int or of str, optional
            Every id once, in the order that answers for all vertices will have. It may hold ids that have no edge. By
            default, the ids of the edges, sorted.
        directed : bool, default True
            If False, every edge runs both ways.
        device : str or torch.device, optional
            "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the edges live.

        Returns
        -------
        Graph
            A graph whose methods take and return these ids.

        Raises
        ------
        TypeError
            If the ids are not all integers or all strings, or the weights not numbers.
        ValueError
            If an id is null, `vertices` repeats or lacks one, a weight is null, negative or NaN, or the lengths differ.

        Notes
        -----
        It costs a look-up of each id in a hash table, and a sort of the ids and of the edges.

        Examples
        --------
        >>> import warpwood as ww
        >>> roads = ww.Graph.from_labels(["Oslo", "Oslo", "Voss"], ["Bergen", "Voss", "Bergen"], [490, 370, 102])
        >>> roads.paths("Oslo", "Bergen")
        Routes(routes=array(['Oslo', 'Voss', 'Bergen'], dtype=object), distances=np.float64(472.0))
        """
        check_lengths(directed, tails=tails, heads=heads, weights=weights)
        check_length(vertices, "vertices", MAX_VERTICES, f"a Graph holds at most {MAX_VERTICES:,} vertices")
        given = {"tails": tails, "heads": heads} | ({} if vertices is None else {"vertices": vertices})
        ids = {name: read_ids(column, name) for name, column in given.items()}
        more = read_weights(weights)
        graph: Graph[Any] = object.__new__(cls)
        graph._set_up({"tails": ids["tails"], "heads": ids["heads"], **more}, directed, device)
        with open_for(graph._device, *ids.values(), *more.values()) as backend:
            columns = [put_ids(backend, read, name) for name, read in ids.items()]
            known = Vertices.of_edges(backend, *columns) if vertices is None else Vertices.of_list(backend, columns[2])
            edges = [known.numbers(backend, [column])[0] for column in columns[:2]]
            edges += [backend.put(column.values) for column in more.values()]
            graph._layout = build(backend, edges, known.size, graph._directed), known
            backend.wait()
        return graph

    @classmethod
    def from_scipy(cls, matrix: Any, directed: bool = True, device: Device | None = None) -> Self:
        """Make a graph from a SciPy sparse matrix.

        Parameters
        ----------
        matrix : scipy.sparse array or matrix
            Square. Each entry ``[i, j]`` that it stores is the weight of an edge from `i` to `j`, zeros and repeats
            included.
        directed : bool, default True
            If False, every edge runs both ways.
        device : str or torch.device, optional
            "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, the CPU.

        Returns
        -------
        Graph
            With a vertex for each row, numbered from 0.

        Raises
        ------
        TypeError
            If `matrix` is not sparse.
        ValueError
            If it is not square, or an entry is negative or NaN.

        Notes
        -----
        It costs one sort of the entries.

        Examples
        --------
        >>> import warpwood as ww
        >>> from scipy import sparse
        >>> matrix = sparse.csr_array([[0, 2, 9], [0, 0, 3], [0, 0, 0]])
        >>> ww.Graph.from_scipy(matrix).distances(0)
        array([0., 2., 5.])
        """
        if not hasattr(matrix, "tocoo"):
            raise TypeError(f"matrix must be a scipy sparse array, not {type(matrix).__name__}")
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"matrix must be square, but its shape is {matrix.shape}")
        entries = matrix.tocoo()
        return cls(entries.row, entries.col, entries.data, matrix.shape[0], directed, device)

    @classmethod
    def from_networkx(cls, g: Any, weight: str | None = "weight", device: Device | None = None) -> Graph[NDArray[Any]]:
        """Make a graph from one of NetworkX's.

        Parameters
        ----------
        g : networkx.Graph
            Directed or not, and with or without parallel edges. Its nodes are all integers or all strings.
        weight : str or None, default "weight"
            The attribute that holds an edge's length. With None, every edge counts 1.
        device : str or torch.device, optional
            "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, the CPU.

        Returns
        -------
        Graph
            With the nodes of `g` as its vertices, in their order.

        Raises
        ------
        TypeError
            If the nodes are of another kind.
        ValueError
            If an edge lacks the attribute, or its weight is negative or NaN.

        Notes
        -----
        It reads the edges one by one in Python, which costs far more than the build.

        Examples
        --------
        >>> import warpwood as ww
        >>> import networkx as nx
        >>> ww.Graph.from_networkx(nx.path_graph("abc"), weight=None).distances("c")
        array([2., 1., 0.])
        """
        edges = list(g.edges(data=weight or False, default=None))
        weights = None if weight is None else [edge[2] for edge in edges]
        if weights is not None and None in weights:
            tail, head, _ = edges[weights.index(None)]
            raise ValueError(f"the edge from {tail!r} to {head!r} has no {weight!r}; weight=None counts hops instead")
        nodes = list(g)
        if any(isinstance(node, tuple | frozenset) for node in nodes):
            raise TypeError("nodes must be integers or strings; networkx.convert_node_labels_to_integers makes them so")
        tails, heads = [edge[0] for edge in edges], [edge[1] for edge in edges]
        return cls.from_labels(tails, heads, weights, nodes, g.is_directed(), device)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        columns: Sequence[str | int] | None = None,
        directed: bool | None = None,
        device: Device | None = None,
        *,
        header: bool | None = None,
        delimiter: str | None = None,
    ) -> Graph[NDArray[Any]]:
        r"""Read a graph from a file: DIMACS, Matrix Market, or a list of edges in text or Parquet, gzipped or not.

        The format is recognized from the content. An ambiguous file raises ValueError, with a message that names the
        option for each way of reading it.

        Parameters
        ----------
        path : str or path-like
            The file, or "-" for stdin. Text is UTF-8.
        columns : sequence of str or int, optional
            The columns of the tail, the head and the weight, by name or by position from 0. With only two, every edge
            counts 1. By default those with names such as ``source``, ``target`` and ``weight``, or with no header the
            first three. A fourth column is the weight of the way back.
        directed : bool, optional
            If False, every edge runs both ways. By default an edge runs one way unless the file says otherwise, as a
            symmetric matrix does, or a column such as ``directed``, ``oneway`` or ``Type``. True ignores such columns.
        device : str or torch.device, optional
            "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, the CPU.
        header : bool, optional
            Whether the first row of a text edge list names its columns. By default the file decides.
        delimiter : str, optional
            What separates the fields of a text edge list. By default the file decides among commas, tabs, semicolons,
            bars and spaces.

        Returns
        -------
        Graph
            With the file's own ids. Those of DIMACS and Matrix Market start at 1. Those of an edge list are integers if
            all are written as integers, and otherwise text.

        Raises
        ------
        OSError
            If the file cannot be read.
        ValueError
            If its format is not one of these, it is ambiguous, a row is bad, or a weight is negative or NaN.

        Notes
        -----
        It costs a parse of the whole file on the host, and the build. To open a large graph often, `save` it.

        Examples
        --------
        >>> import warpwood as ww
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "roads.csv")
        ...     _ = path.write_text("source,target,weight\nOslo,Voss,370\nVoss,Bergen,102\n")
        ...     roads = ww.Graph.read(path)
        >>> roads.distances("Oslo", "Bergen")
        np.float64(472.0)
        """
        edges = formats.read_edges(os.fspath(path), columns, directed, header, delimiter)
        if edges.size is None:
            return cls.from_labels(edges.tails, edges.heads, edges.weights, None, edges.directed, device)
        graph: Graph[Any] = cls(edges.tails - 1, edges.heads - 1, edges.weights, edges.size, edges.directed, device)
        graph._layout = graph._layout[0], Vertices(edges.size, first=1)
        return graph

    def reverse(self) -> Self:
        """Reverse every edge, to get the distances *to* a few vertices from all the others.

        Returns
        -------
        Graph
            A new graph with the same vertices, or the graph itself if it is undirected.

        Notes
        -----
        It costs one sort of the edges.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).reverse().distances(2)
        array([5., 3., 0.])
        """
        if not self._directed:
            return self
        other = draft_of(self)
        with open_backend(self._device) as backend:
            other._set_edges(backend, reverse_edges(backend, self._layout[0]))
            backend.wait()
        return other

    def prepare(self, progress: bool = False) -> Router[ArrayT]:
        """Add shortcuts to a road network, so that its distances and routes take microseconds.

        Parameters
        ----------
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        Router
            On the same device, with the same ids and edge rows.

        Raises
        ------
        ValueError
            If the graph would need too many shortcuts, as a social network or a dense graph does.
        MemoryError
            If the shortcuts would not fit.

        Notes
        -----
        It costs about as much as a hundred whole searches on one core, and runs on the host for either device.

        Examples
        --------
        >>> import warpwood as ww
        >>> router = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).prepare()
        >>> router.between(0, 2)
        np.float64(5.0)
        """
        return Router(self, progress)

    @overload
    def within(self, sources: Label, limit: Number, *, progress: bool = False) -> Reached[NDArray[Any], Floats]: ...
    @overload
    def within(
        self, sources: TensorSequences[T], limit: Number, *, progress: bool = False
    ) -> Reached[Ragged[T], Ragged[T]]: ...
    @overload
    def within(
        self, sources: HostSequences | Series[object], limit: Number, *, progress: bool = False
    ) -> Reached[Ragged[NDArray[Any]], Ragged[Floats]]: ...
    @per_query(_within_form)
    def within(self, sources: Label | AnySequences, limit: Number, *, progress: bool = False) -> Reached[Any, Any]:
        """List the vertices that lie within a distance of each source.

        Parameters
        ----------
        sources : int, str or array_like
            The id of one vertex to start from, or a flat batch of them.
        limit : number
            The greatest distance, inclusive.
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        vertices : Ragged or array
            For each source, the ids that it reaches, its own included, nearest first. For one source, one array.
        distances : Ragged or array of float64
            The distance to each.

        Raises
        ------
        ValueError
            If `sources` is not flat.
        MemoryError
            If the answer would not fit, at 64 bytes a vertex while it is computed.

        Notes
        -----
        The cost depends on the area reached, not on the size of the graph.

        Examples
        --------
        >>> import warpwood as ww
        >>> near = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3]).within([0, 1], 3)
        >>> near.vertices.tolist(), near.distances.tolist()
        ([[0, 1], [1, 2]], [[0.0, 2.0], [0.0, 3.0]])
        """
        reads = self._read(sources=sources)
        caller = check_sources(reads["sources"], reads["sources"].shape)
        with (
            self._backend_for(self._layout, reads) as backend,
            require_memory("the vertices within limit of the sources", "lower limit, or pass fewer sources at a time"),
        ):
            (starts,) = self._numbers(backend, reads)
            vertices, distances, offsets = self._search(backend, limit, progress).within(starts)
            return Reached(
                self._ids_to_caller(backend, vertices, offsets, caller, single=not caller.shape),
                lists_to_caller(backend, distances, offsets, caller, single=not caller.shape),
            )

    @overload
    def nearest(
        self, sources: TensorSequences[T], *, limit: Number | None = None, progress: bool = False
    ) -> Nearest[T, T]: ...
    @overload
    def nearest(
        self, sources: Label | HostSequences | Series[object], *, limit: Number | None = None, progress: bool = False
    ) -> Nearest[Ints, Floats]: ...
    def nearest(
        self, sources: Label | AnySequences, *, limit: Number | None = None, progress: bool = False
    ) -> Nearest[Any, Any]:
        """Find, for every vertex, the source that reaches it by the shortest route.

        Routes run *from* the sources. For the source that each vertex can get *to* soonest, use ``reverse()``.

        Parameters
        ----------
        sources : int, str or array_like
            The id of one vertex to start from, or a flat batch of them.
        limit : number, optional
            The greatest distance to search, inclusive.
        progress : bool, default False
            Whether to show a progress bar on stderr.

        Returns
        -------
        rows : array of int64
            For each of `vertices`, the position in `sources` of its nearest, or -1 if none reaches it within `limit`.
            Ties go to the earlier source.
        distances : array of float64
            The distance from that source, or inf.

        Raises
        ------
        ValueError
            If `sources` is not flat.

        Notes
        -----
        It costs one search of the graph, however many sources there are.

        Examples
        --------
        >>> import warpwood as ww
        >>> street = ww.Graph([0, 1, 2], [1, 2, 3], directed=False)
        >>> street.nearest([3, 0])
        Nearest(rows=array([1, 1, 0, 0]), distances=array([0., 1., 1., 0.]))
        """
        reads = self._read(sources=sources)
        caller = check_sources(reads["sources"], reads["sources"].shape)
        with self._backend_for(self._layout, reads) as backend:
            (starts,) = self._numbers(backend, reads)
            rows, distances = self._search(backend, limit, progress).nearest(starts)
            return Nearest(to_caller(backend, rows, caller), to_caller(backend, distances, caller))

    def _search(self, backend: Backend[A], limit: Number | None, progress: bool) -> GraphSearch[A]:
        return GraphSearch(backend, self._layout[0], limit, progress)

    def _set_edges(self, backend: Backend[A], graph: GraphLayout[A]) -> None:
        self._layout = graph, self._layout[1]

    def _content(self) -> Content:
        return saved.graph_content(self._layout[0], self._layout[1], self._directed)

    def _restore(self, content: Content) -> None:
        self._directed, self._layout = content.flag("directed"), saved.restore_graph(content)

    def _verify(self) -> None:
        saved.verify_graph(self._layout[0], self._layout[1], self._directed)

    def _set_up(self, columns: dict[str, Read], directed: bool, device: Device | None) -> None:
        self._directed = bool(directed)
        check_shapes(columns)
        homes = [device_of(column.array) for column in columns.values()]
        self._device = choose_device(device, next((home for home in homes if home != "cpu"), "cpu"))
        self._origin = Origin(columns["tails"].library, columns["tails"].on_gpu)


def unprepared(network: Network[Any]) -> Graph[Any]:
    """Returns the graph inside a router. It shares the router's arrays."""
    graph: Graph[Any] = object.__new__(Graph)
    vars(graph).update(vars(network), _layout=network._layout[:2])
    return graph
