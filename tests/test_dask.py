"""On a real cluster of worker processes."""

import decimal
import gc
import itertools
import os
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import warpwood as ww
from benchmarks.graphs import grid
from tests.places import on_hardware

distributed = pytest.importorskip("distributed")
da, dd, wd = map(pytest.importorskip, ("dask.array", "dask.dataframe", "warpwood.dask"))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@on_hardware
def test_the_answers_of_one_machine(client, place):
    random, options = np.random.default_rng(0), {"device": place.device}
    x = random.integers(0, 9, (5, 200, 3)).astype("f4")
    for axis, k, largest in ((1, 30, True), (-3, 5, False), (2, 0, True)):
        found = da.compute(*wd.topk(da.from_array(x, (2, 11, 2)), k, axis, largest, **options))
        for ours, expected in zip(found, ww.topk(x, k, axis, largest), strict=True):
            np.testing.assert_array_equal(ours, expected, strict=True)

    keys, queries = random.integers(0, 50, (2, 100))
    tree, lazy = ww.SearchTree(keys, by=keys % 3), da.from_array(queries, 30)
    rows = wd.map_queries(tree.asof, lazy, "nearest", by=lazy % 3, **options)
    expected = tree.asof(queries, "nearest", by=queries % 3)
    tree.remove(keys, by=keys % 3)
    np.testing.assert_array_equal(rows.compute(), expected)
    trie = ww.Trie(keys.reshape(-1, 2) % 4)
    found = wd.map_queries(trie.find, da.from_array(queries.reshape(-1, 2) % 5, (9, 1)), **options)
    np.testing.assert_array_equal(found.compute(), trie.find(queries.reshape(-1, 2) % 5))
    words = pd.Series(["b", None, "a", "c"], [9, 10, 11, 12], name="word")
    found = wd.map_queries(ww.Trie(["a", "b"]).find, dd.from_pandas(words, 2), **options)
    assert found.compute().to_dict() == {9: 1, 10: -1, 11: 0, 12: -1}

    graph, named = ww.Graph(*grid(12)), ww.Graph.from_labels(["a"], ["b"])
    np.testing.assert_array_equal(
        wd.distances(graph, range(99), [5, 7], 600, **options), graph.distances(range(99), [5, 7], 600)
    )
    assert wd.distances(named, ["b", "a"], **options).compute().tolist() == [[np.inf, 0], [0, 1]]


def test_a_worker_that_dies_loses_nothing(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (25,) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        time.sleep(0.01)
        return block

    keys = np.random.default_rng(0).permutation(4000)
    queries = da.from_array(keys, 100).map_blocks(die_once, meta=keys[:0])
    rows = wd.map_queries(ww.SearchTree(keys).find, queries)
    found, best = da.compute(rows, wd.topk(rows, 3)[1])
    assert (tmp_path / "died").exists()
    assert (found.tolist(), best.tolist()) == (list(range(4000)), [3999, 3998, 3997])


def test_bad_input_raises_at_once():
    x, tree = da.zeros(4), ww.SearchTree([1])
    for call, error, message in [
        (lambda: wd.topk(x, 5), ValueError, "k is 5"),
        (lambda: wd.topk(x[x > 0], 1), TypeError, "chunk sizes"),
        (lambda: wd.map_queries(tree.insert, x), TypeError, "method must be"),
        (lambda: wd.map_queries(tree.asof, x, tolerance=x), TypeError, "tolerance has no entry for each query"),
        (lambda: wd.map_queries(ww.Trie([[1]]).mask, x, 0, out=np.zeros(4)), TypeError, "out cannot be given"),
        (lambda: wd.map_queries(tree.find, [1]), TypeError, "Dask array or series"),
        (lambda: wd.distances(ww.Graph([0], [1]), [2]), ValueError, r"\[0\] is 2"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_sources_and_targets_are_read_as_on_one_machine():
    graph, targets = ww.Graph.from_labels(["ab", "a"], ["a", "b"]), np.array(["a", "b"], object)
    for sources in ("ab", ["ab"], pd.Series(["a", "ab"])):
        for some in (None, "b", targets.copy()):
            lazy, expected = wd.distances(graph, sources, some), graph.distances(sources, some)
            if isinstance(some, np.ndarray):
                some[:] = "ab"
            np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)


def test_queries_of_other_kinds():
    trie, keys = ww.Trie([[1, 2], [3, 4]]), da.from_array(np.array([[3, 4], [1, 2], [1, 1]]), 2)
    states = wd.map_queries(trie.step, wd.map_queries(trie.walk, keys[:, :1]), keys[:, 1])
    assert wd.map_queries(trie.rows_at, states).compute(scheduler="sync").tolist() == [1, 0, -1]
    index = dd.from_pandas(pd.Series([7, 8, 9]), 2).index
    assert wd.map_queries(ww.SearchTree([2, 0]).find, index).compute(scheduler="sync").tolist() == [1, -1, 0]
    with pytest.raises(TypeError, match="chunked like queries"):
        wd.map_queries(ww.SearchTree([1]).count, da.arange(4, chunks=2), np.arange(4))


def trades_and_quotes():
    """With many ties, null labels, and labels of different dtypes on the two sides."""
    random = np.random.default_rng(0)

    def frame(size):
        columns = {"time": random.integers(0, 20, size), "symbol": random.choice(["a", "b", "c", "d", None], size)}
        return pd.DataFrame(columns | {"venue": random.integers(0, 3, size), "row": np.arange(size)})

    trades, quotes = frame(500), frame(900)
    return trades.astype({"venue": "f4"}), quotes.astype({"symbol": "category"})


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_a_join_returns_the_rows_of_one_machine(client, direction):
    (trades, quotes), options = trades_and_quotes(), {"by": ["symbol", "venue"], "direction": direction}
    joined = wd.join_asof(dd.from_pandas(trades, 4), dd.from_pandas(quotes, 5), "time", **options)
    expected = ww.join_asof(trades, quotes, "time", **options)
    pd.testing.assert_frame_equal(joined.compute().sort_index()[["row", "row_right"]], expected[["row", "row_right"]])
    assert joined[joined.time > 9].row_right.sum().compute() == expected[expected.time > 9].row_right.sum()


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_join_outlives_a_worker(client, tmp_path, is_sorted):
    def die_once(part, partition_info=None):
        if partition_info and partition_info["number"] == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    trades, quotes = (one.sort_values("time", ignore_index=True) if is_sorted else one for one in trades_and_quotes())
    joined = wd.join_asof(dd.from_pandas(trades, 4), dd.from_pandas(quotes, 6), "time", by="symbol")
    rows = joined.map_partitions(die_once, meta=joined._meta).compute().sort_index().row_right
    assert (tmp_path / "died").exists()
    pd.testing.assert_series_equal(rows, ww.join_asof(trades, quotes, "time", by="symbol").row_right)


def test_a_join_keeps_the_futures_of_its_frames(client):
    parts = [pd.DataFrame({"time": [time]}) for time in range(3)]
    futures = client.scatter(parts, hash=False)
    keys = [future.key for future in futures]
    total = wd.join_asof(dd.from_delayed(futures), dd.from_pandas(parts[0], 1), "time").time.sum()
    del futures
    gc.collect()
    assert all(client.who_has().get(key) for key in keys)
    assert total.compute() == 3


def test_a_join_keeps_python_objects_and_categories_that_vary(client):
    import dask

    quotes = pd.DataFrame({"time": np.arange(600) % 2, "symbol": range(600), "kind": np.arange(600) // 2})
    quotes["extra"] = [{"a": 1}, {"b": 2**60 + 1}] * 300
    with dask.config.set({"dataframe.convert-string": False}):
        left, right = (
            dd.from_pandas(quotes[["time", "symbol"]], 2),
            dd.from_pandas(quotes, 4).astype({"kind": "category"}),
        )
        joined = wd.join_asof(left, right, "time", by="symbol").compute().sort_index()
    assert joined.to_dict("list") == quotes.to_dict("list")


TIMES = [0, 7, 1, 6, 2, 5, 3, 4]


def assert_same_join(frame, on, by):
    """The partitions all span the same times, so both sides are shuffled."""
    import dask

    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_map(lambda start: frame[start : start + 2], range(0, 8, 2), meta=frame[:0])
        joined, expected = wd.join_asof(lazy, lazy, on, by=by), ww.join_asof(frame, frame, on, by=by)
        assert any("shuffle" in str(key) for key in joined.__dask_graph__())
        pd.testing.assert_frame_equal(joined.compute().sort_index(), expected, check_index_type=False)
    assert joined.dtypes.equals(expected.dtypes)


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.arrays.ArrowExtensionArray(column)
            for column in (
                pa.array(map(decimal.Decimal, range(8))),
                pa.array([[2**60 + 1], None] * 4),
                pa.array([{"a": 1}, None] * 4),
                pa.array(list("abcdefgh")),
                pa.array(list("abcdefgh")).dictionary_encode(),
                pa.array(range(8), pa.timestamp("s", "+05:30")),
            )
        ),
        pd.array(list("abcdefgh"), "string[pyarrow]"),
        pd.array([2**60 + 1, None] * 4),
        pd.date_range("2024", periods=8, tz="Asia/Tokyo"),
        pd.date_range("2024", periods=8, tz="+05:30"),
        pd.arrays.SparseArray(np.arange(8.0)),
        np.arange(8) * 1j,
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_join_keeps_each_dtype(client, column):
    assert_same_join(pd.DataFrame({"time": TIMES, "group": np.arange(8) % 3, "thing": column}), "time", "group")


@pytest.mark.parametrize(
    "names",
    [[0, 1, 2], ["position", "hash", 2], ["1", "0", "*"], [("time", ""), ("group", ""), ("bid", "max")]],
    ids=str,
)
def test_a_join_keeps_each_name(client, names):
    frame = pd.DataFrame(dict(zip(names, (TIMES, np.arange(8) % 3, range(8)), strict=True))).rename_axis(7)
    frame.columns.names = ["field", "measure"][: frame.columns.nlevels]
    assert_same_join(frame, names[:1], names[1:2])


def test_a_join_keeps_an_index_of_several_levels(client):
    index = pd.MultiIndex.from_arrays(
        [list("aabbccdd"), pd.date_range("2024", periods=8, tz="UTC")], names=["time", None]
    )
    assert_same_join(pd.DataFrame({"time": TIMES, "size": range(8)}).set_axis(index), "time", None)


def query_calls():
    """Every method that `map_queries` accepts, with arguments that are cut into chunks."""
    numbers, words = np.arange(6), np.array(["a", "ab", "c", "b", "", "abc"], object)
    pairs, tree, graph = np.arange(12).reshape(6, 2) % 3, ww.SearchTree([4, 1]), ww.Graph(*grid(3))
    text, tokens = ww.Trie(["a", "ab", "b"] * 2, [1.5, 2, 3] * 2), ww.Trie(pairs)
    networks, states = ww.IPTrie(["0.0.0.0/30", "::/1"]), tokens.walk(pairs[:, :1])
    yield from ((method, numbers) for method in (tree.find, tree.searchsorted, tree.asof, ww.BinaryTree([4]).find))
    yield from ((method, numbers) for method in (text.weights_at, tokens.weights_at, graph.positions, networks.find))
    yield from ((method, pairs) for method in (text.weights_at, tokens.weights_at, tree.find, graph.positions))
    for method in (tree.count, ww.IntervalTree([1], [4]).count, graph.between, graph.prepare().between):
        yield method, numbers, numbers + 2
    for name in ("find", "count", "longest_prefix", "match_length"):
        yield from ((getattr(text, name), words), (getattr(tokens, name), pairs))
    yield from ((tokens.walk, pairs), (tokens.step, states, pairs[:, 1]), (tokens.rows_at, states))
    yield networks.find, np.arange(96, dtype="u1").reshape(6, 16) * 2
    for metric, built, asked in itertools.product(["euclidean", "great-circle"], ["f4", "f8"], ["f4", "i2", "i8"]):
        points = ww.KDTree(pairs.astype(built), metric=metric)
        yield from ((points.count, pairs.astype(asked), numbers), (points.nearest, pairs.astype(asked)))
    yield ww.KDTree(pairs.astype("f4")).within, pairs.astype("f4"), numbers
    yield from ((method, words) for method in (text.starting_with, text.fuzzy, text.occurs_in, text.extract))
    yield from ((text.complete, words, 2), (text.replace, words, "xyz"), (text.replace, words, list("uvwxyz")))
    yield from ((text.keys_at, numbers - 1), (tokens.keys_at, numbers - 1), (ww.Trie([b"a"]).keys_at, numbers % 2 - 1))
    intervals, sums, named = (
        ww.IntervalTree([1], [4]),
        ww.SumTree(range(6)),
        ww.Graph.from_labels(words[1:], words[:-1]),
    )
    yield from ((method, numbers, numbers + 2) for method in (tree.in_range, intervals.overlapping, graph.paths))
    yield from ((intervals.containing, numbers), (sums.weights_at, numbers), (sums.sample, numbers / 6))
    yield from ((method, [0.5, 2], None, numbers) for method in (tree.sum, tree.argmin, tree.argmax))
    yield from ((named.paths, words, "b"), (named.within, words, 1), (graph.within, numbers, 300))
    logits = np.arange(18, dtype="f4").reshape(6, 3)
    yield from (
        (graph.distances, numbers, [1, 2]),
        (tokens.mask, logits, states),
        (tokens.best_steps, logits, states, 2),
    )


def as_lists(answers):
    return [
        np.asarray(one).tolist() for one in (answers.to_pylist() if isinstance(answers, pa.Array) else answers.tolist())
    ]


def mapped_parts(method, arguments, cut):
    """Each lazy part of an answer, with that of one machine."""
    found = wd.map_queries(method, *(cut(one) if isinstance(one, np.ndarray) else one for one in arguments))
    expected = method(*arguments)
    assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
    return zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]


def test_lazy_answers_declare_the_shape_and_dtype_that_they_have():
    tried = set()
    for method, *arguments in query_calls():
        tried.add(method.__qualname__)
        for lazy, right in mapped_parts(method, arguments, lambda one: da.from_array(one, (4, 2)[: one.ndim])):
            found, is_plain = lazy.compute(scheduler="sync"), isinstance(right, np.ndarray)
            declared = (right.shape, right.dtype) if is_plain else ((len(right),), object)
            assert (lazy.shape, lazy.dtype) == (found.shape, found.dtype) == declared, method
            assert as_lists(found) == as_lists(right), method
        if all(np.ndim(one) < 2 for one in arguments) and method.__name__ != "distances":
            for lazy, right in mapped_parts(
                method, arguments, lambda one: dd.from_pandas(pd.Series(one, range(10, 16)), 2)
            ):
                found = lazy.compute(scheduler="sync")
                assert (found.dtype, found.index.tolist()) == (lazy.dtype, list(range(10, 16))), method
                assert as_lists(pa.array(found.tolist(), from_pandas=True)) == as_lists(right), method
    classes = [one for one in (getattr(ww, name) for name in ww.__all__) if isinstance(one, type)]
    members = [getattr(one, name) for one in classes for name in dir(one) if not name.startswith("_")]
    assert tried == {member.__qualname__ for member in members if hasattr(member, "form")}


def test_a_frame_of_points_gives_series_of_lists(client):
    points = pd.DataFrame({"x": [0, 1, 5], "y": 0}, [7, 8, 9], dtype="f4")
    rows, distances = wd.map_queries(ww.KDTree(points).within, dd.from_pandas(points, 2), 1)
    assert rows.compute().to_dict() == {7: [0, 1], 8: [1, 0], 9: [2]}
    assert distances.dtype == distances.compute().dtype == pd.ArrowDtype(pa.large_list(pa.float32()))


@pytest.mark.parametrize("labels", [(1, 2), range(2), {"a": [1, 2]}, ww.Strings(["a", "b"]), pa.array([1, 2])])
def test_a_batch_as_long_as_a_chunk_is_not_given_to_every_chunk(labels):
    with pytest.raises(TypeError, match="chunked like queries"):
        wd.map_queries(ww.SearchTree([1, 1], by=labels).find, da.ones(4, chunks=2), by=labels)


def test_a_partition_of_a_series_is_not_taken_for_a_point():
    with pytest.raises(TypeError, match="a column for each axis"):
        wd.map_queries(ww.KDTree([[0, 0]]).count, dd.from_pandas(pd.Series([0.0] * 4), 2), 1)
