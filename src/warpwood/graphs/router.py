"""A road network with shortcuts: a customizable contraction hierarchy (Dibbelt, Strasser and Wagner, 2016)."""

from __future__ import annotations

from warpwood.arrays.hints import ArrayT, Number
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import UINT32, A
from warpwood.core.structure import map_arrays
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.files.content import Content
from warpwood.graphs import saved
from warpwood.graphs.layout import GraphLayout
from warpwood.graphs.network import Network
from warpwood.graphs.prepare import STEPS, hierarchy_of, metric_of
from warpwood.graphs.progress import progress_bar
from warpwood.graphs.router_search import RouterSearch


class Router(Network[ArrayT], saved_as="Router"):
    """A road network that is prepared once, and then returns distances and routes in microseconds.

    `Graph.prepare` makes one. It needs no coordinates, and takes the graph's ids. Its distances equal the graph's:
    exactly for integer weights, and up to rounding for floats, which it adds in another order. Among tied routes it may
    return a different one than the graph does. One router returns the same answers on every device, saved or not.

    Parameters
    ----------
    graph : Graph
        A graph that removing a few vertices cuts in two, and its halves likewise, such as roads, rails and rivers.
    progress : bool, default False
        Whether to show a progress bar on stderr.

    Raises
    ------
    TypeError
        If `graph` is not a graph.
    ValueError
        If it would need too many shortcuts, as a social network or a dense graph does.
    MemoryError
        If the shortcuts would not fit.

    Notes
    -----
    Preparing costs about as much as a hundred whole searches on one core, and a router of roads holds about 250 bytes a
    vertex. It never changes, so many threads may search it.

    Every method raises `TypeError` if the ids are strings and the graph's are integers, or the reverse, and
    `ValueError` if an id is null or is not a vertex, or `limit` is negative or NaN. With integer weights, a distance
    above 2^53, which float64 would round, raises `OverflowError`.

    Examples
    --------
    >>> import warpwood as ww
    >>> router = ww.Graph([0, 0, 1], [1, 2, 2], weights=[2, 9, 3]).prepare()
    >>> router
    Router(3 vertices, 3 edges, directed, device='cpu')
    >>> router.distances([0, 1], [1, 2])
    array([[2., 5.],
           [0., 3.]])
    >>> router.with_weights([2, 4, 3]).paths(0, 2)
    Routes(routes=array([0, 2]), distances=np.float64(4.0))
    """

    def __init__(self, graph: Network[ArrayT], progress: bool = False) -> None:
        if not isinstance(graph, Network):
            raise TypeError(f"graph must be a Graph, not {type(graph).__name__}")
        self._device, self._origin, self._directed = graph._device, graph._origin, graph._directed
        edges, vertices = graph._layout[:2]
        with progress_bar(progress, STEPS, "Preparing") as report, open_backend(self._device) as backend:
            hierarchy = hierarchy_of(backend.fetch(edges.offsets), backend.fetch(edges.heads), report=report)
            self._layout = edges, vertices, map_arrays(hierarchy, backend.put)
            self._set_edges(backend, edges)
            backend.wait()
            report(1)

    def _search(self, backend: Backend[A], limit: Number | None, progress: bool) -> RouterSearch[A]:
        graph, _, hierarchy, metric = self._layout
        return RouterSearch(backend, (graph, hierarchy, metric), limit, progress)

    def _set_edges(self, backend: Backend[A], graph: GraphLayout[A]) -> None:
        vertices, hierarchy = self._layout[1], self._layout[2]
        most_bytes = 32 * hierarchy.highs.size  # two ways a link, each with a length and parts
        with require_memory("the weights of the shortcuts", "search the Graph instead", self._device, most_bytes):
            self._layout = graph, vertices, hierarchy, metric_of(backend, graph, hierarchy)

    def _content(self) -> Content:
        graph, vertices, hierarchy, _ = self._layout
        return saved.graph_content(graph, vertices, self._directed) | Content({}, {"order": hierarchy.order})

    def _restore(self, content: Content) -> None:
        graph, vertices = saved.restore_graph(content)
        self._directed = content.flag("directed")
        self._layout = graph, vertices, *saved.restore_router(graph, content.tensor("order", UINT32))

    def _verify(self) -> None:
        graph, vertices, hierarchy, metric = self._layout
        saved.verify_graph(graph, vertices, self._directed)
        saved.verify_router(graph, hierarchy, metric)
