"""A grid with as many vertices as the batch has items. The plain way is scipy's, on the CPU also beside a GPU."""

import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from benchmarks.sweep.entries import Given, Job, entry

NUMPY, LARGEST = ("numpy",), 1 << 16


class Grid:
    def __init__(self, given: Given) -> None:
        side = math.isqrt(given.size)
        cells = np.arange(side * side).reshape(side, side)
        firsts, seconds = (np.append(*pair) for pair in ((cells[:-1], cells[:, :-1]), (cells[1:], cells[:, 1:])))
        self.tails, self.heads = np.append(firsts, seconds), np.append(seconds, firsts)
        self.weights = given.random.random(self.tails.size) + 1
        self.sources, self.targets = given.below(cells.size, 2, 8)
        self.graph = ww.Graph(self.tails, self.heads, self.weights, device=given.device)
        self.matrix = self.to_matrix()

    def to_matrix(self) -> csr_array:
        return csr_array((self.weights, (self.tails, self.heads)))


def making(name: str, given: Given) -> Job:
    import pandas as pd

    grid, device = Grid(given), given.device
    names = pd.Series(np.append(grid.tails, grid.heads)).astype(str)
    tails, heads = names[: grid.tails.size], names[grid.tails.size :]

    def numbered(frame: Any) -> csr_array:
        numbers = pd.factorize(pd.concat([frame["from"], frame["to"]]))[0]
        return csr_array((frame["weight"], tuple(numbers.reshape(2, -1))))

    frame = pd.DataFrame({"from": tails.array, "to": heads.array, "weight": grid.weights})
    if name == "from_networkx":
        import networkx

        g = networkx.from_scipy_sparse_array(grid.matrix, create_using=networkx.DiGraph)
        plain = partial(networkx.to_scipy_sparse_array, g)
        return Job(partial(ww.Graph.from_networkx, g, device=device), "to_scipy_sparse_array", plain, None)
    if name == "read":
        folder = tempfile.TemporaryDirectory()
        frame.to_csv(Path(folder.name, "edges.csv"), index=False)
        ours = lambda: ww.Graph.read(Path(folder.name, "edges.csv"), device=device)  # noqa: E731
        return Job(ours, "read_csv", lambda: numbered(pd.read_csv(Path(folder.name, "edges.csv"))), None)
    parts = grid.matrix.indices, grid.matrix.indptr
    ours, plain_way, plain = {
        "": (partial(ww.Graph, grid.tails, grid.heads, grid.weights, device=device), "csr_array", grid.to_matrix),
        "from_scipy": (partial(ww.Graph.from_scipy, grid.matrix, device=device), "a copy", grid.matrix.copy),
        "from_labels": (
            partial(ww.Graph.from_labels, tails, heads, grid.weights, device=device),
            "factorize",
            partial(numbered, frame),
        ),
        "reverse": (grid.graph.reverse, "tocsc", grid.matrix.tocsc),
        "with_weights": (
            partial(grid.graph.with_weights, grid.weights),
            "csr_array",
            lambda order=np.argsort(grid.tails): csr_array((grid.weights[order], *parts)),  # noqa: B008
        ),
    }[name]
    return Job(ours, plain_way, plain, None)


for _name in ("", "from_scipy", "from_labels", "from_networkx", "read", "reverse"):
    entry(f"Graph.{_name}".rstrip("."), NUMPY, 1 << 13 if "networkx" in _name else LARGEST)(partial(making, _name))
entry("Network.with_weights", NUMPY, LARGEST, "Graph.with_weights")(partial(making, "with_weights"))


@entry("Network.positions", ("pandas",), name="Graph.positions")
def positions(given: Given) -> Job:
    import pandas as pd

    ids = pd.Index(given.distinct(given.held // 4))
    graph, asked = (
        ww.Graph.from_labels(ids[:1], ids[1:2], vertices=ids, device=given.device),
        ids[given.below(len(ids))],
    )
    return Job(partial(graph.positions, asked), "get_indexer", partial(ids.get_indexer, asked))


def search(name: str, is_prepared: bool, given: Given) -> Job:
    grid = Grid(given)
    call = getattr(grid.graph.prepare() if is_prepared else grid.graph, name)
    plain, pairs = partial(dijkstra, grid.matrix, indices=grid.sources), (range(8), grid.targets)
    if name == "distances":
        return Job(partial(call, grid.sources), "dijkstra", plain)
    if name == "between":
        return Job(partial(call, grid.sources, grid.targets), "dijkstra", lambda: plain()[pairs])
    if name == "paths":
        plain_paths = lambda: plain(return_predecessors=True)[0][pairs]  # noqa: E731
        return Job(partial(call, grid.sources, grid.targets), "dijkstra", plain_paths, lambda found: found.distances)
    if name == "nearest":
        return Job(
            partial(call, grid.sources), "dijkstra", partial(plain, min_only=True), lambda found: found.distances
        )
    reached = lambda: np.isfinite(plain(limit=20)).sum(1)  # noqa: E731
    return Job(partial(call, grid.sources, 20), "dijkstra", reached, lambda found: found.vertices.lengths)


for _name in ("distances", "between", "paths"):
    entry(f"Network.{_name}", NUMPY, LARGEST, f"Graph.{_name}")(partial(search, _name, False))
    entry(f"Network.{_name}", NUMPY, LARGEST, f"Router.{_name}")(partial(search, _name, True))
for _name in ("nearest", "within"):
    entry(f"Graph.{_name}", NUMPY, LARGEST)(partial(search, _name, False))


@entry("Graph.prepare Router", NUMPY, 1 << 14)
def prepare(given: Given) -> Job:
    """With a table of 256 by 256 places, which a router is made for."""
    grid = Grid(given)
    places = given.below(len(grid.graph), 256)
    plain = lambda: dijkstra(grid.matrix, indices=places)[:, places]  # noqa: E731
    return Job(lambda: grid.graph.prepare().distances(places, places), "dijkstra", plain)
