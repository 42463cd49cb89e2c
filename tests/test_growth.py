"""Work and memory grow as the job needs. Work is counted, never timed."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import warpwood as ww
from tests.places import everywhere
from warpwood.core.labels.cpu import table
from warpwood.devices import open_backend


def labels_of(numbers, kind):
    return numbers * 9 if kind is int else numbers.astype(str)


@pytest.mark.parametrize("kind", [int, str])
def test_batches_of_new_labels_do_not_each_rebuild_the_old(kind, monkeypatch):
    insert, built = table.insert, []

    def counting(labels, *arguments):
        built.append(labels.size if kind is int else labels.count)
        return insert(labels, *arguments)

    tree = ww.SearchTree(np.zeros(100_000), by=labels_of(np.arange(100_000), kind))
    monkeypatch.setattr(table, "insert", counting)
    for batch in np.arange(100_000, 140_000).reshape(20, -1):
        tree.insert(np.zeros(batch.size), by=labels_of(batch, kind))
    assert sum(built) < 20 * 2 * np.sqrt(2000 * 140_000)
    assert tree.find([0, 0], by=labels_of(np.array([5, 139_999]), kind)).tolist() == [5, 139_999]


@everywhere
@pytest.mark.parametrize("kept", [0, 7, 200])
@pytest.mark.parametrize("kinds", [(int,), (str,), (str, int, str)])
def test_pruned_groups_keep_just_the_labels_in_use(place, kinds, kept):
    numbers = np.arange(200)
    by = {name: labels_of(numbers // (1 + name), kind) for name, kind in enumerate(kinds)}
    layout = ww.SearchTree(numbers, by, place.device)._layout
    with open_backend(place.device) as backend:
        pruned = layout.groups.pruned(backend, layout.segments.parts[0].groups[200 - kept :], 100)
        if kept == 200:
            assert pruned is None
            return
        groups, renumbered = pruned
        assert sorted(backend.fetch(renumbered)) == list(range(kept))
    assert [len(labels) for labels in groups.columns] == [np.unique(own[200 - kept :]).size for own in by.values()]
    assert groups.label_count == kept


@pytest.mark.parametrize("groups", [None, 7])
def test_a_tree_that_turns_over_stays_small(groups):
    def by(keys):
        return None if groups is None else keys % groups

    keys = np.arange(1000)
    tree = ww.SearchTree(keys, by(keys))
    most = 2 * tree.nbytes
    for new in np.arange(1000, 21_000).reshape(-1, 100):
        tree.insert(new, by=by(new))
        tree.remove(new - 1000, by=by(new - 1000))
        assert tree.nbytes < most
    assert tree.keys.tolist() == list(range(20_000, 21_000))


@everywhere
@pytest.mark.parametrize("kinds", [(int,), (str,), (str, int, str)])
def test_the_labels_of_removed_keys_are_freed(place, kinds):
    def by(keys):
        return {name: labels_of(keys // (1 + name), kind) for name, kind in enumerate(kinds)}

    keys = np.arange(600)
    tree = ww.SearchTree(keys, by(keys), place.device)
    most = 4 * tree.nbytes
    for new in np.arange(600, place.size(12_000, 3000)).reshape(-1, 200):
        tree.insert(new, by=by(new))
        assert tree.remove(new - 600, by=by(new - 600)) == 200
        keys = np.arange(new[-1] - 699, new[-1] + 1)
        assert tree.find(keys, by=by(keys)).tolist() == [-1] * 100 + keys[100:].tolist()
        assert tree.nbytes < most
    tree.check()
    assert tree._layout.groups.label_count < 1500


@everywhere
@pytest.mark.parametrize("kind", [int, str])
def test_a_tree_that_loses_all_its_labels_takes_new_ones(place, kind):
    keys = np.arange(2000)
    tree = ww.SearchTree(keys, {"a": labels_of(keys, kind), "b": keys}, place.device)
    tree.remove(keys, by={"a": labels_of(keys, kind), "b": keys})
    tree.check()
    assert tree._layout.groups.label_count == 0
    by = {"a": labels_of(keys[:2], kind), "b": 1}
    assert tree.find([0, 1], by=by).tolist() == [-1, -1]
    assert tree.insert([0, 1], by=by).tolist() == tree.find([0, 1], by=by).tolist() == [2000, 2001]


@pytest.mark.parametrize("make", [ww.PriorityQueue, lambda: ww.BucketQueue(100), lambda: ww.Heap([])])
def test_a_queue_that_turns_over_stays_small(make):
    queue = make()
    queue.push(np.arange(1000))
    for batch in np.arange(1000, 31_000).reshape(-1, 100):
        queue.push(batch)
        queue.pop() if isinstance(queue, ww.BucketQueue) else queue.pop(100)
        assert queue.nbytes <= 8 * 24 * len(queue)
    assert len(queue) == 1000


def test_a_top_k_holds_only_k():
    best = ww.TopK(10)
    for chunk in np.arange(10_000).reshape(100, -1):
        best.push(chunk)
    assert best.nbytes == 10 * 16


def line(size):
    return ww.Graph(np.arange(size - 1), np.arange(1, size))


def same_rows(size):
    return pa.table({"t": np.zeros(size, int), "end": np.ones(size, int)})


SPREAD = {"spread": ("end", "std")}
JOBS = {
    "sorted keys": lambda size: ww.SearchTree(np.arange(size)),
    "equal keys": lambda size: ww.BinaryTree(np.zeros(size)),
    "equal keys removed": lambda size: ww.SearchTree(np.zeros(size)).remove(np.zeros(size)),
    "one deep key": lambda size: ww.Trie(["a" * size]).keys_at([0]),
    "one key repeated": lambda size: ww.Trie(["abc"] * size),
    "windows that hold every row": lambda size: ww.join_window(*[same_rows(size)] * 2, "t", window=1, agg=SPREAD),
    "overlaps that are only counted": lambda size: ww.join_overlap(*[same_rows(size)] * 2, ("t", "end"), how="anti"),
    "one long text replaced": lambda size: ww.Trie(["ab"]).replace("abc" * size, "x"),
    "equal points": lambda size: ww.knn(np.zeros((size, 2)), np.zeros((size, 2)), 3),
    "weights": lambda size: ww.SumTree(np.ones(size)).sample(np.zeros(size)),
    "a route along a line": lambda size: line(size).paths(0, size - 1),
    "small areas of a line": lambda size: line(size).within(np.arange(size), 3),
}


def peak_bytes(job, size):
    tracemalloc.start()
    try:
        job(size)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", JOBS)
def test_ten_times_the_size_takes_ten_times_the_memory(name):
    JOBS[name](50_000)  # loads the kernels, some of which only large input needs
    assert peak_bytes(JOBS[name], 50_000) < 12 * peak_bytes(JOBS[name], 5000)


def test_a_string_that_many_routes_share_is_made_once():
    routes, _ = ww.Graph.from_labels(["Oslo", "Voss"], ["Voss", "Bergen"]).paths("Oslo", ["Bergen"] * 50)
    assert routes.tolist() == [["Oslo", "Voss", "Bergen"]] * 50
    assert len(set(map(id, routes.values))) == 3


@pytest.mark.parametrize("dtype", ["i8", ">i8"])
def test_a_few_rows_of_a_view_do_not_copy_it(dtype):
    column = np.arange(2_000_000, dtype=dtype).reshape(-1, 2)[:, 1]
    assert ww.take(column, [[3, -1]]).tolist() == [[7, None]]
    assert (ww.take(column, 3), ww.take(column, -1, fill=0)) == (7, 0)
    assert peak_bytes(lambda row: ww.take(column, [row, -1]), 3) < 100_000
