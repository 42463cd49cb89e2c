"""The shortcuts of the CPU's search tree, against NumPy."""

import itertools

import numpy as np
import pytest

import warpwood as ww
from tests.oracles import awkward
from warpwood.trees.search_tree.cpu import descent, search_tree


def keys_of(size, dtype):
    random, pool = np.random.default_rng(size), awkward(np.dtype(dtype))
    even = random.integers(0, 2**30, size)
    for keys in (even, even % 50, even * 0 + 7, even >> even % 30, (even % 9 << 26) + even % 5000):
        yield keys.astype(dtype)
    yield random.choice(pool[pool == pool], size)


def check(tree, keys, queries):
    order = np.argsort(keys, kind="stable")
    left, right = (np.searchsorted(keys[order], queries, side) for side in ("left", "right"))
    assert np.array_equal(tree.searchsorted(queries), left)
    assert np.array_equal(tree.searchsorted(queries, "right"), right)
    assert np.array_equal(tree.find(queries), np.where(left < right, order[np.minimum(left, keys.size - 1)], -1))


@pytest.mark.parametrize("dtype", ["i4", "f4", "i8", "u8"])
@pytest.mark.parametrize("size", [1, 8, 17, 128, 129, 4099, 30_000])
def test_shuffled_sorted_and_repeated_queries(dtype, size, monkeypatch):
    monkeypatch.setattr(descent, "thread_count", lambda: 1)  # so that the table is made for as low a level as ever
    monkeypatch.setattr(search_tree, "FEWEST_SWEPT", 10_000)
    random, pool = np.random.default_rng(0), awkward(np.dtype(dtype))
    for keys in keys_of(size, dtype):
        tree, some = ww.SearchTree(keys), np.concatenate([keys[:3000], keys[:3000] + 1, keys[:3000] - 1, pool])
        queries = random.choice(some, 20_000)
        for batch in (queries, np.sort(queries), np.repeat(some[-pool.size - 60 :], 130)):
            check(tree, keys, batch)


def test_sorted_queries_of_another_dtype():
    keys = np.arange(0, 300, 3, dtype="i4")
    check(ww.SearchTree(keys), keys, np.repeat([-1e30, *np.arange(-2, 302, 0.5), 1e30, np.nan], 70))


@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("fall", [None, 1, 1023, 1024, 1025, 150_528, 300_002])
def test_a_build_notices_one_key_out_of_order(fall):
    keys = np.arange(300_003) // 2
    if fall:
        keys[fall:] -= 5
    check(ww.SearchTree(keys), keys, keys[::7])


TIMES = np.array([-(2**40), -3, 0, 0, 5, 86_400, 2**40, "NaT"], "m8[s]")
POOLS = [awkward(np.dtype(code)) for code in ("i2", "i4", "u8", "i8", "f4", "f8")]


@pytest.mark.parametrize(
    ("keys", "queries"),
    [
        *itertools.product([*POOLS, np.array([7, 0, 7, 2]), np.array([np.nan, -0.0, 0.5, np.inf])], POOLS),
        *itertools.product([TIMES, TIMES[1:6], TIMES[[7, 5, 2]]], [TIMES.view("m8[ns]"), TIMES.view("m8[D]")]),
    ],
)
def test_many_queries_of_another_dtype_get_the_answers_of_few(keys, queries):
    tree, copies = ww.SearchTree(keys), 50_000 // queries.size
    for ask in (tree.find, tree.searchsorted, lambda given: tree.searchsorted(given, "right")):
        np.testing.assert_array_equal(ask(np.tile(queries, copies)), np.tile(ask(queries), copies))
