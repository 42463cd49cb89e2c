"""A user's program. It runs, and `mypy --strict` must find in it exactly the types that it asserts.

A line that ends in `type: ignore` is a mistake that the checker must catch.
"""

import datetime
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, assert_type

import dask.array as da
import dask.dataframe as dd
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

import warpwood as ww
from warpwood import dask as wd

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

CPU, TWO = torch.device("cpu"), np.int64(2)
array, tensor, jax_array = np.array([0, 1]), torch.tensor([0, 1]), jnp.array([0, 1])
frame = pd.DataFrame({"time": [0, 1], "symbol": ["a", "b"]})


def expect(answer: object, kind: type) -> None:
    """The checker's view must also be the truth."""
    assert isinstance(answer, kind), type(answer)


def search_trees(sequence: Sequence[float]) -> None:
    tree = ww.SearchTree([1, 0, 2], device=CPU)
    expect(assert_type(tree.find(1), np.int64), np.int64)
    expect(assert_type(tree.find(sequence), Ints), np.ndarray)
    expect(assert_type(tree.find(array), Ints), np.ndarray)
    expect(assert_type(tree.find(frame.index), Ints), np.ndarray)
    expect(assert_type(tree.find(pl.Series([1])), Ints), np.ndarray)
    expect(assert_type(tree.find(tensor), Tensor), Tensor)
    expect(assert_type(tree.searchsorted(jax_array, "right"), jax.Array), jax.Array)
    expect(assert_type(tree.asof(frame["time"], tolerance=TWO), "pd.Series[int]"), pd.Series)
    expect(assert_type(tree.count(1, None), np.int64), np.int64)
    expect(assert_type(tree.count(0, tensor), Tensor), Tensor)
    expect(assert_type(tree.count(array, [2, 3]), Ints), np.ndarray)
    expect(assert_type(tree.in_range(0, 2), Ints), np.ndarray)
    expect(assert_type(tree.in_range(frame["time"], 2)[0], Ints), np.ndarray)
    expect(assert_type(tree.in_range(tensor, 2).values, Tensor), Tensor)
    expect(assert_type(tree.insert(tensor), Tensor), Tensor)
    expect(assert_type(tree.remove(array), int), int)
    expect(assert_type(tree.keys, NDArray[Any]), np.ndarray)
    expect(assert_type(ww.SearchTree(tensor).to(CPU).keys, Tensor), Tensor)
    expect(assert_type(ww.BinaryTree(jax_array).left, jax.Array), jax.Array)
    expect(assert_type(ww.BinaryTree(array).find(tensor), Tensor), Tensor)

    groups = ww.SearchTree(frame["time"], by=frame[["symbol"]])
    expect(assert_type(groups.count(0, 2, by="a"), np.int64), np.int64)
    expect(assert_type(groups.count(0, 2, by=["a", "b"]), Ints), np.ndarray)
    expect(assert_type(groups.count(0, 2, by=frame["symbol"]), "pd.Series[int]"), pd.Series)
    expect(assert_type(groups.count(0, 2, by=frame[["symbol"]]), "pd.Series[int]"), pd.Series)

    today = datetime.date(2030, 1, 1)
    expect(assert_type(ww.SearchTree([today]).asof(today, tolerance=datetime.timedelta(1)), np.int64), np.int64)


def joins() -> None:
    expect(assert_type(ww.join_asof(frame, frame, "time", by=["symbol"]), pd.DataFrame), pd.DataFrame)
    expect(assert_type(ww.join_asof(pl.DataFrame({"time": [1]}), frame, "time"), pl.DataFrame), pl.DataFrame)
    rolled = ww.join_window(frame, frame, "time", window=(-1, None), agg={"n": ("time", "count", 2)})
    expect(assert_type(rolled, pd.DataFrame), pd.DataFrame)
    lazy = pl.LazyFrame({"start": [1], "end": [2]})
    expect(assert_type(ww.join_overlap(lazy, lazy, ("start", "end"), how="semi"), pl.DataFrame), pl.DataFrame)
    tree, spans = ww.SearchTree(array), ww.IntervalTree(array, [2, None], closed="both")
    expect(assert_type(tree.sum(array, tensor, 2, closed="right"), Tensor), Tensor)
    expect(assert_type(tree.argmax([1.5, 2.5], array, None), Ints), np.ndarray)
    expect(assert_type(spans.count(0, 1), np.int64), np.int64)
    expect(assert_type(spans.containing(tensor).values, Tensor), Tensor)


def payloads() -> None:
    lists = ww.Ragged(array, [0, 2])
    expect(assert_type(ww.take(["a", "b"], 1), str | None), str)
    expect(assert_type(ww.take(["a", "b"], tensor), list[str | None]), list)
    expect(assert_type(ww.take(["a", "b"], lists, fill=""), list[list[str]]), list)
    expect(assert_type(ww.take(np.ones(2, np.float32), array), NDArray[np.float32]), np.ndarray)
    expect(assert_type(ww.take(tensor, array, fill=0), Tensor), Tensor)
    expect(assert_type(ww.take(jax_array, lists), ww.Ragged[jax.Array]), ww.Ragged)
    expect(assert_type(ww.take(frame["symbol"], array), "pd.Series[Any]"), pd.Series)
    expect(assert_type(ww.take(frame, array), pd.DataFrame), pd.DataFrame)
    expect(assert_type(ww.take(pl.Series([5, 6]), array), pl.Series), pl.Series)
    expect(assert_type(ww.take(pl.DataFrame({"a": [5, 6]}), array), pl.DataFrame), pl.DataFrame)


def tries() -> None:
    words, tokens = ww.Trie(["tea", "ten"], [1, 2], CPU, fold="case"), ww.Trie(tensor.reshape(1, 2))
    expect(assert_type(words.find("tea"), np.int64), np.int64)
    expect(assert_type(words.find(frame["symbol"]), "pd.Series[int]"), pd.Series)
    expect(assert_type(words.complete(["t"], TWO).values, Ints), np.ndarray)
    expect(assert_type(words.fuzzy(["tee"], 1).distances.values, Ints), np.ndarray)
    expect(assert_type(words.scan("a tea").start, Ints), np.ndarray)
    expect(assert_type(words.occurs_in("a tea"), np.bool), np.bool)
    expect(assert_type(words.occurs_in(frame["symbol"]), "pd.Series[bool]"), pd.Series)
    expect(assert_type(words.extract(["a tea"], whole_words=True).values, Ints), np.ndarray)
    expect(assert_type(words.replace("a tea", ["x", None]), str), str)
    expect(assert_type(words.replace(["a tea"], "x"), list[str]), list)
    expect(assert_type(words.replace(pl.Series(["a tea"]), "x"), pl.Series), pl.Series)
    words.set_weights([0], [2.5])
    words.add_weights(words.find("ten"), 1)
    expect(assert_type(words.remove_rows(words.complete(["te"], 1)), int), int)
    expect(assert_type(tokens.walk(tensor.reshape(1, 2)), Tensor), Tensor)


def addresses() -> None:
    table = ww.IPTrie(["10.0.0.0/8"], CPU)
    expect(assert_type(table.find("10.0.0.1"), np.int64), np.int64)
    expect(assert_type(table.find(["10.0.0.1"]), Ints), np.ndarray)
    expect(assert_type(table.find(ww.Strings(["10.0.0.1"])), Ints), np.ndarray)
    expect(assert_type(table.find(tensor), Tensor), Tensor)


def points(lazy: da.Array) -> None:
    cloud, table = np.zeros((2, 3)), pd.DataFrame({"x": [0.0], "y": [1.0], "z": [2.0]})
    tree = ww.KDTree(cloud)
    expect(assert_type(tree.nearest(cloud, TWO).rows, Ints), np.ndarray)
    expect(assert_type(tree.nearest(torch.zeros(2, 3), limit=1).distances, Tensor), Tensor)
    expect(assert_type(tree.count(table, 1), "pd.Series[int]"), pd.Series)
    expect(assert_type(ww.KDTree(torch.zeros(2, 3), by=[0, 1]).pairs(1).first, Tensor), Tensor)
    expect(assert_type(tree.ref(), ww.Ref), ww.Ref)
    expect(assert_type(ww.knn(cloud, cloud, TWO).rows, Ints), np.ndarray)
    expect(assert_type(ww.knn(torch.zeros(2, 3), torch.zeros(2, 3), lengths=1).distances, Tensor), Tensor)
    expect(assert_type(wd.map_queries(tree.nearest, lazy).rows, da.Array), da.Array)


def priorities() -> None:
    values, indices = ww.topk(tensor, k=TWO, axis=np.int32(0))
    expect(assert_type(values, Tensor), Tensor)
    expect(assert_type(indices, Tensor), Tensor)
    expect(assert_type(ww.topk(jax_array, 1), ww.Best[jax.Array, jax.Array]).values, jax.Array)
    expect(assert_type(ww.topk(array, 1).indices, Ints), np.ndarray)
    expect(assert_type(ww.topk(frame["time"], 1).indices, Ints), np.ndarray)
    expect(assert_type(ww.topk(ww.Ragged(array, [0, 2]), 1).indices[0], Ints), np.ndarray)
    expect(assert_type(ww.topk(ww.Ragged(tensor, [0, 2]), 1).values[TWO - 2], Tensor), Tensor)

    best = ww.TopK(TWO)
    best.push([3, 1])
    expect(assert_type(best.result().values, NDArray[Any]), np.ndarray)

    queue = ww.PriorityQueue[Tensor](dtype=torch.float32, device=CPU)
    queue.push(tensor)
    queue.push([5], items=[7])
    expect(assert_type(queue.pop(TWO), ww.Entries[Tensor, Tensor]).items, Tensor)

    buckets: ww.BucketQueue[jax.Array] = ww.BucketQueue(np.float32(0.5))
    buckets.push(jax_array)
    expect(assert_type(buckets.pop().priorities, jax.Array), jax.Array)

    expect(assert_type(ww.Heap(tensor, shards=TWO).pop(where=[True, False]).items, Tensor), Tensor)
    expect(assert_type(ww.Heap([3, 1], dtype=np.float32).sizes, NDArray[Any]), np.ndarray)

    fixed = ww.PriorityQueue[Tensor](torch.float32, capacity=8)
    fixed.push(tensor, where=tensor > 0)
    expect(assert_type(fixed.pop(TWO, pad=True).items, Tensor), Tensor)
    expect(assert_type(ww.SumTree(tensor).sample(torch.rand(2)), Tensor), Tensor)


def routes() -> None:
    graph = ww.Graph([0], [1], size=TWO)
    expect(assert_type(graph.distances(0, 1), np.float64), np.float64)
    expect(assert_type(graph.distances(0), Floats), np.ndarray)
    expect(assert_type(graph.distances(array, array, limit=TWO), Floats), np.ndarray)
    expect(assert_type(graph.distances(frame["time"]), Floats), np.ndarray)
    expect(assert_type(graph.distances(frame["time"], 1), "pd.Series[float]"), pd.Series)
    expect(assert_type(graph.distances(tensor), Tensor), Tensor)
    expect(assert_type(graph.positions(jax_array), jax.Array), jax.Array)
    expect(assert_type(graph.within(0, 1.5).distances, Floats), np.ndarray)
    expect(assert_type(graph.within(tensor, 1).vertices, ww.Ragged[Tensor]).values, Tensor)
    expect(assert_type(graph.nearest(array), ww.Nearest[Ints, Floats]).rows, np.ndarray)
    expect(assert_type(graph.paths(0, 1).distances, np.float64), np.float64)
    expect(assert_type(graph.paths(array, 1).routes, ww.Ragged), ww.Ragged)
    expect(assert_type(graph.paths(0, frame["time"]).distances, "pd.Series[float]"), pd.Series)
    expect(assert_type(graph.paths(tensor, 1), ww.Routes[ww.Ragged[Tensor], Tensor]).distances, Tensor)
    expect(assert_type(graph.between(0, 1), np.float64), np.float64)
    expect(assert_type(graph.between(0, frame["time"]), "pd.Series[float]"), pd.Series)
    router = graph.prepare().with_weights([2.5])
    expect(assert_type(router.between(tensor, 1), Tensor), Tensor)
    expect(assert_type(router.distances(array, array), Floats), np.ndarray)
    expect(assert_type(router.paths(array, 1, edges=True).routes, ww.Ragged), ww.Ragged)
    expect(assert_type(ww.Graph.from_labels(tensor, tensor).prepare().vertices, Tensor), Tensor)
    expect(assert_type(ww.Graph.from_labels(tensor, tensor).reverse().vertices, Tensor), Tensor)
    expect(assert_type(ww.Graph.from_labels(frame["symbol"], ["b", "c"]).vertices, NDArray[Any]), np.ndarray)


def files(path: Path) -> None:
    ww.SearchTree(array).save(path)
    loaded = assert_type(ww.load(path, device=CPU), ww.Structure)
    assert isinstance(loaded, ww.SearchTree)
    expect(assert_type(loaded.find(tensor), Tensor), Tensor)


def clusters(lazy_array: da.Array, lazy_series: dd.Series, lazy_frame: dd.DataFrame) -> None:
    tree = ww.SearchTree(array)
    expect(assert_type(wd.topk(lazy_array, TWO).indices, da.Array), da.Array)
    expect(assert_type(wd.map_queries(tree.find, lazy_array, device=CPU), da.Array), da.Array)
    expect(assert_type(wd.map_queries(tree.find, lazy_series), dd.Series), dd.Series)
    expect(assert_type(wd.join_asof(lazy_frame, lazy_frame, "t"), dd.DataFrame), dd.DataFrame)
    counts = wd.join_window(lazy_frame, lazy_frame, "t", window=1, agg={"n": ("t", "count")})
    expect(assert_type(counts, dd.DataFrame), dd.DataFrame)
    spans = pl.DataFrame({"t": [0], "end": [2]})
    expect(assert_type(wd.join_overlap(lazy_frame, spans, ("t", "end")), dd.DataFrame), dd.DataFrame)
    expect(assert_type(wd.distances(ww.Graph([0], [1]), lazy_array), da.Array), da.Array)


if TYPE_CHECKING:
    ww.SearchTree([1]).find("one")  # type: ignore[call-overload]
    ww.SearchTree([1], device=0)  # type: ignore[arg-type]
    ww.topk(array, 1.5)  # type: ignore[call-overload]
    ww.PriorityQueue().push(tensor)  # type: ignore[arg-type]
    torch.sum(ww.SearchTree([1]).find([1]))  # type: ignore[call-overload]


def main() -> None:
    ww.set_threads(TWO)
    ww.set_threads(None)
    search_trees((1, 2.5))
    joins()
    payloads()
    tries()
    addresses()
    points(da.from_array(np.zeros((2, 3))))  # type: ignore[no-untyped-call]
    priorities()
    routes()
    with tempfile.TemporaryDirectory() as folder:
        files(Path(folder, "tree.ww"))
    lazy_frame = dd.from_pandas(pd.DataFrame({"t": [1, 2], "end": [3, 4]}))  # type: ignore[no-untyped-call]
    clusters(da.from_array(array), dd.from_pandas(frame["time"]), lazy_frame)  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
