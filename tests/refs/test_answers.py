"""A ref gives the answers of the batch calls, on every place."""

import gc
import heapq
import pickle

import numpy as np
import pytest

import warpwood as ww
from tests.places import CPU, everywhere, host, on_gpus
from tests.points.test_searches import SHAPES, uniform
from tests.refs.calls import run

POP = ROOT = END = -2


def searched(place, ref, keys):
    answers = np.empty((len(keys), 3), np.int64)
    run(place, f"search_{keys.dtype}", len(keys), ref, keys, answers)
    return answers.T.tolist()


def batch_answers(tree, keys):
    return [answer.tolist() for answer in (tree.searchsorted(keys), tree.searchsorted(keys, "right"), tree.find(keys))]


@everywhere
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u4", "i8", "m8[s]"])
def test_a_tree_as_it_was_when_the_ref_was_made(place, dtype):
    random, kind = np.random.default_rng(0), np.dtype(dtype)
    ends = (
        [np.nan, np.inf, -np.inf, -0.0] if kind.kind == "f" else ["NaT"] if kind.kind == "m" else [np.iinfo(kind).max]
    )
    pool = np.append((random.integers(0, 900, 400) - 300 * (kind.kind != "u")).astype(kind), np.array(ends, kind))
    asked = pool.view("i8") if kind.kind == "m" else pool
    tree, seen = ww.SearchTree(pool[:0], device=place.device), []
    for change, keys in [(tree.insert, 0), (tree.insert, 5000), (tree.insert, 30), (tree.remove, 9), (tree.insert, 9)]:
        change(random.choice(pool[1:], keys))
        seen.append((tree.ref(), batch_answers(tree, pool)))
    del tree, change
    gc.collect()
    for ref, expected in seen:
        assert searched(place, ref, asked) == expected


@pytest.mark.parametrize(
    ("stored", "asked"), [("f4", "f8"), ("f8", "i8"), ("i4", "i8"), ("i8", "f8"), ("u8", "i8"), ("i8", "u8")]
)
def test_keys_of_another_dtype_are_compared_exactly_on_the_cpu(stored, asked):
    def values(dtype):
        integers = [
            0,
            1,
            2**24 + 1,
            2**31 - 1,
            2**31,
            2**53,
            2**53 + 1,
            2**63 - 1,
            2**63,
            2**64 - 1,
            -1,
            -(2**31) - 1,
            -(2**63),
        ]
        if dtype[0] == "f":
            return np.array([*integers, 0.1, 0.5, -0.5, 1e-60, 1e38, np.inf, -np.inf, np.nan], "f8").astype(dtype)
        return np.array([value for value in integers if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max], dtype)

    tree, keys = ww.SearchTree(values(stored)), np.append(values(asked), np.array([1e300] * (asked == "f8"), asked))
    assert searched(CPU, tree.ref(), keys) == batch_answers(tree, keys)


def walked(place, ref, keys, states=ROOT):
    width = max(map(len, keys)) + 1
    symbols = np.array([[*key, *[END] * (width - len(key))] for key in keys], np.int64)
    states, rows = np.full(len(keys), states, np.int64), np.empty(len(keys), np.int64)
    run(place, "walk", len(keys), ref, symbols, width, states, rows)
    return states, rows


@everywhere
@pytest.mark.parametrize("repeats", ["merge", "keep"])
@pytest.mark.parametrize("is_text", [True, False])
def test_a_trie_through_updates(place, is_text, repeats):
    random, symbols = np.random.default_rng(0), [*"abcdefghijé\0"] if is_text else [*range(0, 60, 3), 2**31 - 1]
    keys = [random.choice(np.array(symbols, object), random.integers(0, 4)).tolist() for _ in range(1500)]
    keys = ["".join(key) for key in keys] if is_text else keys
    spelled = [key.encode() for key in keys] if is_text else keys
    trie, seen = ww.Trie(keys[:1000], repeats=repeats, device=place.device), []
    for change in (
        lambda: None,
        lambda: trie.insert(keys[1000:1009]),
        lambda: trie.remove_rows([0, 5, 1003]),
        lambda: trie.remove(keys[20:25]),
    ):
        change()
        seen.append((trie.ref(), trie.find(keys), None if is_text else trie.walk(keys)))
    for ref, rows, states in seen:
        found = walked(place, ref, spelled)
        np.testing.assert_array_equal(found[1], rows)
        assert is_text or found[0].tolist() == states.tolist()


@everywhere
@pytest.mark.parametrize(
    "keys", [[], ["a", "ab", "b", "bb"], [[1], [1, 2], [2**31 - 1]]], ids=["none", "text", "integers"]
)
def test_made_up_states_and_symbols_stay_within_the_trie(place, keys):
    trie = ww.Trie(keys, device=place.device)
    trie.insert([key * 3 for key in keys])
    ref, low = trie.ref(), np.arange(300)
    for symbol in (-1, 256 + 97, 2**32 + 1, 2**63 - 1):
        assert [part.tolist() for part in walked(place, ref, [[symbol]])] == [[-1], [-1]]
    for symbol in (1, 97, 98):
        states = np.concatenate([low, low + (5 << 32), [-1, -(2**63), 2**63 - 1, 10**15]])
        rows = walked(place, ref, [[symbol]] * len(states), states)[1]
        assert rows[-4:].tolist() == [-1] * 4
        assert -1 <= rows.min() <= rows.max() < max(2 * len(keys), 1)


@everywhere
@pytest.mark.parametrize(("dtype", "dims"), [("f4", 3), ("f8", 2)])
@pytest.mark.parametrize("shape", ["uniform", "equal", "grid", "holes"])
def test_nearest(place, shape, dtype, dims):
    queries = SHAPES[shape](uniform(40, seed=1))[:, :dims].astype(dtype)
    for count, k in [(0, 2), (5, 0), (5, 9), (700, 1), (700, 20), (700, 130)]:
        tree = ww.KDTree(SHAPES[shape](uniform(count))[:, :dims].astype(dtype), device=place.device)
        rows, distances, found = np.empty((40, k), np.int64), np.empty((40, k), dtype), np.empty(40, np.int64)
        run(place, f"nearest_{queries.dtype}", 40, tree.ref(), queries, k, rows, distances, found)
        expected = tree.to("cpu").nearest(queries, k)
        assert [rows.tolist(), distances.tolist()] == [part.tolist() for part in expected]
        assert found.tolist() == (expected.rows >= 0).sum(axis=1).tolist()


def stepped(place, ref, shards, priorities, items):
    priorities, items, sizes = priorities.copy(), np.array(items, np.int64), np.empty(len(shards), np.int64)
    run(
        place, f"steps_{priorities.dtype}", len(shards), ref, np.array(shards), items.shape[1], priorities, items, sizes
    )
    return priorities, items, sizes


@everywhere
@pytest.mark.parametrize("dtype", ["f4", "i8", "i1"])
def test_refs_and_batch_calls_take_turns_at_one_heap(place, dtype, tmp_path):
    random, shards, capacity, width = np.random.default_rng(0), 40, 30, place.size(2500, 200)
    heap = ww.Heap(place.put(np.empty((shards, 0), dtype)), capacity=capacity)
    model, worst, arrival = [[] for _ in range(shards)], np.inf if dtype == "f4" else np.iinfo(dtype).max, 0
    refs = heap.ref(), heap.ref()
    for turn in range(4):
        priorities = random.integers(-3, 3, (shards, width)).astype(dtype)
        items = np.where(random.random((shards, width)) < 0.48, POP, random.integers(-1, 99, (shards, width)))
        items[:, -1] = POP
        found = stepped(place, refs[turn % 2], range(shards), priorities, items)
        for own, at in np.ndindex(items.shape):
            if items[own, at] == POP:
                priorities[own, at], _, items[own, at] = heapq.heappop(model[own]) if model[own] else (worst, 0, -1)
            elif is_taken := items[own, at] >= 0 and len(model[own]) < capacity:
                heapq.heappush(model[own], (priorities[own, at], arrival := arrival + 1, items[own, at]))
                items[own, at] = is_taken
            else:
                items[own, at] = False
        sizes = list(map(len, model))
        assert [part.tolist() for part in found] == [priorities.tolist(), items.tolist(), sizes]
        assert (host(heap.size).item(), len(heap), host(heap.sizes).tolist()) == (sum(sizes), sum(sizes), sizes)
        if turn % 2:
            heap.remove([7])
            model = [sorted(entry for entry in own if entry[2] != 7) for own in model]
        heap.push(place.put(np.zeros(shards, dtype)), place.put(np.full(shards, 100)))
        for own in model:
            heapq.heappush(own, (0, arrival := arrival + 1, 100))
        heap.check()
    heap.save(tmp_path / "heap")
    expected = [[entry[2] for entry in sorted(own)] + [-1] * (capacity - len(own)) for own in model]
    for same in (ww.load(tmp_path / "heap"), pickle.loads(pickle.dumps(heap)), heap):
        assert host(same.pop(capacity).items).tolist() == expected


@everywhere
def test_bad_shards_and_the_numbers_of_later_arrivals(place):
    heap = ww.Heap(place.put(np.zeros((3, 1), "f4")), capacity=4)
    found = stepped(place, heap.ref(), [-1, 3, 2**62, 1], np.zeros((4, 2), "f4"), [[5, POP]] * 3 + [[5, 6]])
    assert [part.tolist() for part in found[1:]] == [[[0, -1]] * 3 + [[1, 1]], [-1, -1, -1, 3]]
    heap.push(place.put(np.zeros(3, "f4")))
    assert host(heap.pop(4).items).tolist() == [[0, 3076, -1, -1], [1, 5, 6, 3077], [2, 3078, -1, -1]]


@on_gpus
def test_a_stopped_heap_takes_and_gives_nothing(place):
    heap = ww.Heap(place.put(np.zeros((1, 1), "f4")), capacity=4)
    ref = heap.ref()
    heap.push(place.put(np.zeros(1, "f4")), place.put([-5]))
    assert [part.tolist() for part in stepped(place, ref, [0], np.zeros((1, 2), "f4"), [[5, POP]])[1:]] == [
        [[0, -1]],
        [-1],
    ]
    with pytest.raises(ValueError, match="items"):
        heap.check()
    assert len(heap) == 1


@everywhere
@pytest.mark.parametrize("size", [0, 1, 33, 2000])
def test_a_sum_tree_sees_every_change(place, size):
    random = np.random.default_rng(size)
    sums = ww.SumTree(random.random(size) * (random.random(size) < 0.5), device=place.device)
    ref, uniforms = sums.ref(), np.append(random.random(200), [0, 1, -0.1, 1.1, np.nan])
    for _ in range(2):
        rows, totals = np.empty(205, np.int64), np.empty(205)
        run(place, "sample", 205, ref, uniforms, rows, totals)
        assert (rows.tolist(), totals[0]) == ([*sums.sample(uniforms[:-3]), -1, -1, -1], sums.total)
        sums.set(np.arange(0, size, 3), 2.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ww.SearchTree([1], by=[0]), "groups"),
        (lambda: ww.Trie(["a"], fold="case"), "folds"),
        (lambda: ww.KDTree([[1.0]], by=[0]), "groups"),
        (lambda: ww.KDTree([[1.0]], box=3), "periodic"),
        (lambda: ww.KDTree([[1.0, 2.0]], metric="great-circle"), "great-circle"),
        (lambda: ww.Heap([1.0]), "capacity"),
        (lambda: ww.Heap([], capacity=3), "dtype"),
        (lambda: ww.Heap(np.ones(1, "f2"), capacity=3), "float16"),
    ],
)
def test_what_has_no_ref_says_why(make, message):
    with pytest.raises(ValueError, match=message):
        make().ref()
