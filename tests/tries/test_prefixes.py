"""Prefix queries and updates, against a dict."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import warpwood as ww
from tests.places import everywhere, host, on_hardware
from warpwood.tries.trie.cuda.complete import FEW_RANGES

KEYS = {
    "text": st.text("ab\0é🐂", max_size=4),
    "integers": st.lists(st.sampled_from([0, 1, 300, 2**31 - 1]), max_size=4).map(tuple),
}
WEIGHTS = [st.none(), st.integers(-3, 3) | st.just(2**53 + 1), st.sampled_from([0.1, 0.2, 0.3, -1.0, 1e16])]


class Model:
    def __init__(self):
        self.rows, self.weights, self.keys = {}, {}, []

    def insert(self, keys, weights):
        for key, weight in zip(keys, weights or [1] * len(keys), strict=True):
            if key is not None:
                self.rows.setdefault(key, len(self.keys))
                self.weights[key] = self.weights.get(key, 0) + weight
            self.keys.append(key)
        return [self.rows.get(key, -1) for key in keys]

    def remove(self, keys):
        gone = self.rows.keys() & keys
        self.keys = [None if key in gone else key for key in self.keys]
        for key in gone:
            del self.rows[key], self.weights[key]
        return len(gone)

    def check(self, trie, queries, k):
        under = [
            sorted(key for key in self.rows if query is not None and key[: len(query)] == query) for query in queries
        ]
        assert trie.count(queries).tolist() == list(map(len, under))
        assert trie.starting_with(queries).tolist() == [[self.rows[key] for key in keys] for keys in under]
        assert trie.starting_with(queries, k).tolist() == [[self.rows[key] for key in keys[:k]] for keys in under]
        heaviest = [sorted((-self.weights[key], self.rows[key]) for key in keys)[:k] for keys in under]
        assert trie.complete(queries, k).tolist() == [[row for _, row in pairs] for pairs in heaviest]
        passed = [[key for key in self.rows if query is not None and query[: len(key)] == key] for query in queries]
        assert trie.longest_prefix(queries).tolist() == [
            self.rows[max(keys, key=len)] if keys else -1 for keys in passed
        ]
        spelled = trie.keys_at([*range(len(self.keys)), -1])
        if isinstance(spelled, ww.Ragged):
            assert spelled.tolist() == [list(key or ()) for key in self.keys] + [[]]
        else:
            assert spelled.to_pylist() == [*self.keys, None]


@everywhere
@pytest.mark.parametrize("kind", KEYS)
@settings(max_examples=30)
@given(data=st.data(), weight=st.sampled_from(WEIGHTS), k=st.integers(0, 12))
def test_queries_between_updates(place, kind, data, weight, k):
    def draw():
        keys = data.draw(st.lists(st.none() | KEYS[kind], max_size=60))
        weights = [data.draw(weight) for _ in keys]
        return keys, weights if weights and None not in weights else None

    model, first = Model(), draw()
    trie = ww.Trie(*first, device=place.device)
    model.insert(*first)
    for _ in range(2):
        model.check(trie, [key and key[:2] for key in draw()[0]] + model.keys[:5], k)
        more, fewer = draw(), draw()[0]
        assert trie.insert(*more).tolist() == model.insert(*more)
        assert trie.remove(fewer) == model.remove(fewer)
        assert len(trie) == len(model.rows)


@everywhere
def test_completion_in_long_ranges(place):
    random, model = np.random.default_rng(0), Model()
    keys, weights = [f"{number:o}" for number in random.integers(0, 9000, 3001)], random.integers(0, 50, 3001).tolist()
    model.insert(keys, weights)
    trie = ww.Trie(keys, weights, place.device)
    for k in (FEW_RANGES, FEW_RANGES + 1, 3 * FEW_RANGES):
        model.check(trie, ["", "1", "17", "2", "777", "8"], k)


@everywhere
def test_cases_that_other_libraries_got_wrong(place):
    assert ww.Trie(["ab", "", None, "ab"], device=place.device).longest_prefix(["abc", "b"]).tolist() == [0, 1]
    rows = ww.Trie(["ło", "łoś", "los"], device=place.device).starting_with(["", "ł", "ło", "łoś", "łośx"])
    assert rows.tolist() == [[2, 0, 1], [0, 1], [0, 1], [1], []]
    trie = ww.Trie(["tea", "ten", "team", "to"], weights=[5, 9, 7, 20], device=place.device)
    assert trie.complete(["te"], 3).tolist() == [[1, 2, 0]]
    assert (trie.complete("te", 1).tolist(), trie.keys_at(2), trie.count("t")) == ([1], "team", 4)


@everywhere
def test_keys_on_the_device(place):
    trie = ww.Trie(place.put([[1, 2], [1, 3]]), place.put(np.array([1, 2], "u1")))
    assert host(trie.insert(place.put([[1, 2], [0, 0]]), place.put([1.5, 0]))).tolist() == [0, 3]
    assert host(trie.insert(ww.Ragged(place.put([9, 1, 9]), place.put([1, 2])))).tolist() == [4]
    rows = trie.complete(place.put([[1], [7]]), 5)
    assert (rows.device, rows.tolist()) == (place.device, [[0, 1, 4], []])
    assert trie.keys_at(rows.values).tolist() == [[1, 2], [1, 3], [1]]
    assert trie.remove(place.put([[1, 2], [1, 2], [5, 5]])) == 1


@everywhere
def test_errors_leave_the_trie_as_it_was(place):
    trie = ww.Trie([[1], [2]], [2**62, 2**53 + 1], place.device)
    for call, error, message in [
        (lambda: trie.insert([[1]], [2**62]), OverflowError, "row 0"),
        (lambda: trie.insert([[3]], [0.5]), OverflowError, "float64"),
        (lambda: trie.insert([[3], [-1]]), ValueError, r"keys\[1\]"),
        (lambda: trie.insert(["a"]), TypeError, "text"),
        (lambda: trie.insert([[3]], [1, 2]), ValueError, "weights has shape"),
        (lambda: trie.keys_at([0, 2]), ValueError, r"rows\[1\] is 2"),
        (lambda: trie.keys_at([-2]), ValueError, r"rows\[0\] is -2"),
        (lambda: trie.complete([[]], -1), ValueError, "k is -1"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert trie.complete([[]], 9).tolist() == [[0, 1]]


@on_hardware
@pytest.mark.usefixtures("many_threads")
def test_a_million_keys_race_down_one_prefix(place):
    keys = np.concatenate([np.full((10**6, 24), 7, "i2"), np.indices((100, 100, 100), "i2").reshape(3, -1).T], axis=1)
    placed = place.put(keys)
    for _ in range(3):
        trie = ww.Trie(placed)
        assert (len(trie), trie.node_count) == (10**6, 25 + 100 + 10**4 + 10**6)
        np.testing.assert_array_equal(host(trie.starting_with(placed[0, :24])), np.arange(10**6))
    np.testing.assert_array_equal(host(trie.insert(placed)), np.arange(10**6))


@on_hardware
def test_a_key_of_a_million_symbols(place):
    key = np.random.default_rng(0).integers(0, 9, 10**6)
    trie = ww.Trie([key, key[:-1]], device=place.device)
    assert (trie.find(key), trie.count(key[:5])) == (0, 2)
    np.testing.assert_array_equal(trie.keys_at(1), key[:-1])


@on_hardware
def test_places(place, real_data):
    names, populations = real_data.places()
    trie, listed = ww.Trie(names, populations, place.device), names.to_pylist()
    assert trie.keys_at(trie.starting_with("")).to_pylist() == sorted(listed)
    for prefix in ("S", "New ", "北", "Łó"):
        rows = [row for row, name in enumerate(listed) if name.startswith(prefix)]
        assert trie.complete(prefix, 10).tolist() == sorted(rows, key=lambda row: -populations[row])[:10]
    assert trie.keys_at(np.arange(len(names))).equals(names.cast(pa.large_string()))
