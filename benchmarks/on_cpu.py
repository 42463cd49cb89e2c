"""The CPU rows: one thread against a peer's one, and sixteen threads against one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from benchmarks import data, graphs
from benchmarks.harness import Result, add, agree, speedup, speedup_in_turns, timed

# NumPy's searchsorted became several times faster in 2.5.
OLD_NUMPY = 4 if np.lib.NumpyVersion(np.__version__) < "2.5.0" else 1


@contextmanager
def threads(count: int) -> Iterator[None]:
    ww.set_threads(count)
    try:
        yield
    finally:
        ww.set_threads(None)


@cache
def _search() -> tuple[ww.SearchTree, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    keys, queries = (random.integers(-(2**63), 2**63 - 1, 1 << power) for power in (24, 22))
    tree, ordered = ww.SearchTree(keys), np.sort(keys)
    agree(np.array_equal(tree.searchsorted(queries), np.searchsorted(ordered, queries)))
    return tree, ordered, queries


@cache
def polish_trie() -> tuple[ww.Trie, Any]:
    words = data.polish_words()
    trie = ww.Trie(words)
    agree(np.array_equal(trie.find(words), np.arange(len(words))) and trie.node_count == 8_030_329)
    return trie, words


@cache
def _roads() -> tuple[ww.Graph, Any]:
    graph, matrix = ww.Graph(*data.new_york_roads()), graphs.to_scipy(*data.new_york_roads())
    agree(np.array_equal(graph.distances([0, 99_999]), dijkstra(matrix, indices=[0, 99_999])))
    return graph, matrix


def searchsorted() -> Result:
    tree, ordered, queries = _search()
    with threads(1):
        return speedup(lambda: tree.searchsorted(queries), {"NumPy": lambda: np.searchsorted(ordered, queries)})


def trie_build() -> Result:
    import marisa_trie

    _, words = polish_trie()
    listed = words.to_pylist()
    with threads(1):
        return speedup(lambda: ww.Trie(words), {"marisa-trie": lambda: marisa_trie.Trie(listed)})


def topk() -> Result:
    import torch

    x = np.random.default_rng(0).standard_normal(1 << 26, np.float32)
    values, indices = ww.topk(x, 100)
    agree(np.array_equal(values, np.sort(x[np.argpartition(x, -100)[-100:]])[::-1]) and (x[indices] == values).all())
    torch.set_num_threads(1)
    peers = {"numpy.argpartition": lambda: np.argpartition(x, -100), "torch": lambda: torch.from_numpy(x).topk(100)}
    with threads(1):
        return speedup(lambda: ww.topk(x, 100), peers)


def distances() -> Result:
    graph, matrix = _roads()
    with threads(1):
        return speedup(lambda: graph.distances([0]), {"scipy": lambda: dijkstra(matrix, indices=[0])})


def reading() -> Result:
    path = data.path("graphs/USA-road-d.NY.gr.gz")
    agree(ww.Graph.read(path).distances(1).sum() == 186_686_642_878)
    seconds = timed(lambda: ww.Graph.read(path))
    return Result(seconds, seconds)


def reading_csv(ids: str) -> Result:
    """From the page cache. pyarrow has one thread too."""
    import pyarrow as pa
    from pyarrow import csv

    def peer() -> ww.Graph:
        return ww.Graph.from_labels(*csv.read_csv(path).columns)

    random, prefix = np.random.default_rng(0), "stop " if ids == "text" else ""
    edges = zip(*random.integers(0, 100_000, (2, 300_000)), random.integers(1, 1000, 300_000), strict=True)
    with tempfile.TemporaryDirectory() as folder, threads(1), ExitStack() as cleanup:
        cleanup.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(1)
        path = Path(folder, "edges.csv")
        path.write_text("source,target,weight\n" + "".join(f"{prefix}{u},{prefix}{v},{w}\n" for u, v, w in edges))
        sources = peer().vertices[:3]
        agree(np.array_equal(ww.Graph.read(path).distances(sources), peer().distances(sources)))
        result = speedup_in_turns(lambda: ww.Graph.read(path), {"pyarrow.csv and from_labels": peer})
    return replace(result, figure=1 / result.figure)


def loading(kind: str) -> Result:
    """From the page cache, against building from an array in memory."""
    keys = data.polish_words() if kind == "trie" else np.random.default_rng(0).permutation(_search()[1])
    make = ww.Trie if kind == "trie" else ww.SearchTree
    with tempfile.TemporaryDirectory() as folder, threads(1):
        make(keys).save(f"{folder}/saved")
        agree(np.array_equal(ww.load(f"{folder}/saved").find(keys[:9999]), np.arange(9999)))
        return speedup(lambda: ww.load(f"{folder}/saved"), {"building": lambda: make(keys)})


def dask_workers() -> Result:
    """An 800 x 200 matrix on New York, with one thread in each worker."""
    from distributed import Client, LocalCluster

    from warpwood import dask as wd

    (graph, _), (sources, targets) = _roads(), np.split(np.random.default_rng(0).integers(0, 264_346, 1000), [800])
    expected, times = graph.distances(sources, targets), []
    for workers in (min(os.cpu_count() or 1, 16), 1):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            client.run(ww.set_threads, 1)
            agree(
                np.array_equal(wd.distances(graph, sources[: 8 * workers], targets).compute(), expected[: 8 * workers])
            )
            times.append(timed(lambda: agree((wd.distances(graph, sources, targets).compute() == expected).all())))
    return Result(times[1] / times[0], times[0], "one worker", times[1])


def scaling(prepare: Callable[[], Callable[[], Any]]) -> Result:
    call = prepare()
    with threads(1):
        expected, alone = call(), timed(call)
    with threads(16):
        agree(np.array_equal(call(), expected))
        seconds = timed(call)
    return Result(alone / seconds, seconds, "one thread", alone)


def _many_searches() -> Callable[[], Any]:
    tree, _, queries = _search()
    return lambda: tree.searchsorted(queries)


def _many_words() -> Callable[[], Any]:
    trie, words = polish_trie()
    return lambda: trie.find(words)


def _many_sources() -> Callable[[], Any]:
    graph, _ = _roads()
    return lambda: graph.distances(np.arange(200) * 1300)


add("searchsorted", "cpu", "x faster", 4 * OLD_NUMPY, 8 * OLD_NUMPY, searchsorted)
add("trie-build-words", "cpu", "x faster", 2.5, 6, trie_build)
add("topk", "cpu", "x faster", 8, 13, topk)
add("distances-new-york-1", "cpu", "x faster", 3, 4.5, distances)
for name, prepare in {"searchsorted": _many_searches, "trie-find": _many_words, "distances": _many_sources}.items():
    add(f"16-threads-{name}", "cpu", "x faster", 7, 13, scaling, prepare)
add("read-new-york", "cpu", "s", 1, 0.3, reading)
for ids in ("integer", "text"):
    add(f"read-csv-{ids}-ids", "cpu", "x the time", 1.5, 1.1, reading_csv, ids)
add("load-tree", "cpu", "x faster", 1, 3, loading, "tree")
add("load-trie", "cpu", "x faster", 10, 50, loading, "trie")
add("16-workers-dask", "cpu", "x faster", 1, 8, dask_workers)
add("memory-tree", "cpu", "bytes a key", 14, 13, lambda: Result(_search()[0].nbytes / len(_search()[0])))
