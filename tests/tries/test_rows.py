"""The updates that go by row: `set_weights`, `add_weights` and `remove_rows`."""

import pickle
import threading

import numpy as np
import pytest

import warpwood as ww
from tests.places import everywhere, host, on_hardware
from tests.tries.model import PlainTrie, assert_same


@everywhere
def test_entries_change_by_row_and_take_no_new_one(place):
    towns = ww.Trie(["Springfield", "Springfield", "Salem"], [60, 170, 100], place.device, repeats="keep")
    towns.set_weights([0, -1], [500, 9])
    towns.add_weights(place.put([2, 2]), place.put([50, 50]))
    assert towns.complete(["S"], 3).tolist() == [[0, 2, 1]]
    assert towns.remove_rows([0, 0]) == 1
    assert (towns.find(["Springfield"]).tolist(), towns.insert(["Selma"]).tolist()) == ([1], [3])
    with pytest.raises(ValueError, match=r"rows\[1\] is 0, whose key was removed"):
        towns.set_weights([1, 0], [1, 1])
    assert towns.weights_at([1]).tolist() == [170]


@everywhere
def test_rows_and_weights_of_every_form(place):
    words = ww.Trie(["a", "b", "a", "c"], device=place.device)
    words.set_weights(2, 7)  # a merged row
    words.add_weights([[1, 3], [3, -1]], 2)
    words.add_weights(words.starting_with(["a", "c"]), np.array([1, 2], "i1"))
    words.set_weights([], [])
    assert (words.weights_at([0, 1, 2, 3]).tolist(), words.weights_at(0).dtype) == ([8, 3, 8, 7], np.int64)
    words.set_weights([0, 2, 1], [1, 0.5, -np.inf])
    assert words.weights_at([0, 1, 3]).tolist() == [0.5, -np.inf, 7]
    assert (words.remove_rows([]), words.remove_rows(2), words.keys_at([0, 1]).tolist()) == (0, 1, [None, "b"])


@everywhere
def test_floats_are_added_in_order(place):
    words = ww.Trie(["a", "b"], [1e16, 0], place.device)
    words.add_weights([0, 1, 0, 1, 0, 1], [1, 1, 1, 1, -1e16, 1e16])
    assert words.weights_at([0, 1]).tolist() == [0, 1e16 + 2]


@everywhere
@pytest.mark.parametrize(
    ("call", "given", "error", "message"),
    [
        ("set_weights", ([0, 4], [1, 1]), ValueError, r"rows\[1\] is 4, but must be -1 or one of the 4 rows"),
        ("remove_rows", ([0, -2],), ValueError, r"rows\[1\] is -2"),
        ("remove_rows", ([0, 2],), ValueError, r"rows\[1\] is 2, whose key was removed or is null"),
        ("add_weights", (3, 1), ValueError, "rows is 3, whose key was removed"),
        ("remove_rows", ([0.0],), TypeError, "rows must hold integers"),
        ("set_weights", ([0, 1], [1]), ValueError, r"weights has shape \(1,\), but rows has \(2,\)"),
        ("set_weights", ([0], ["1"]), TypeError, "weights"),
        ("set_weights", ([0], [None]), ValueError, "weights"),
        ("set_weights", ([0, 1], [1, np.nan]), ValueError, r"weights\[1\] is NaN"),
        ("set_weights", ([0], [2**63]), OverflowError, r"weights\[0\] has no exact value"),
        ("add_weights", ([0, 1, 1], [1, 2**62, -(2**62)]), OverflowError, "row 1 add up to more than int64"),
        ("add_weights", ([0, 0], [np.inf, -np.inf]), ValueError, "row 0 add up to NaN"),
    ],
)
def test_bad_input_changes_nothing(place, call, given, error, message):
    words = ww.Trie(["a", "b", None, "c"], [1, 2**62, 0, 0], place.device)
    words.remove("c")
    with pytest.raises(error, match=message):
        getattr(words, call)(*given)
    assert (words.weights_at([0, 1]).tolist(), words.weights_at(0).dtype, len(words)) == ([1, 2**62], np.int64, 2)


@everywhere
def test_states_outlast_a_change_of_weights_but_not_a_removal(place):
    trie = ww.Trie([[1, 2], [1, 2], [3]], device=place.device, repeats="keep")
    states = trie.walk([[1]])
    trie.set_weights([1], [5])
    trie.add_weights([2], [0.5])
    assert trie.rows_at(trie.step(states, [2])).tolist() == [0]
    trie.remove_rows([0])
    assert trie.rows_at(trie.walk([[1, 2]])).tolist() == [1]
    with pytest.raises(ValueError, match="update"):
        trie.step(states, [2])


@everywhere
def test_one_of_two_empty_keys(place):
    trie = ww.Trie(["", "", "a"], device=place.device, repeats="keep")
    trie.remove_rows([0])
    trie.check()
    assert trie.find("") == 1
    trie.remove_rows([1])
    assert trie.scan("a").row.tolist() == [2]


@everywhere
@pytest.mark.parametrize("repeats", ["merge", "keep"])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_small_updates_among_many_entries(place, repeats, weighted):
    """On the CPU these leave long pieces, and enough of them for a tournament."""
    random = np.random.default_rng(0)
    keys = ["".join(random.choice(list("abc"), random.integers(1, 8))) for _ in range(1000)]
    weights = random.integers(0, 30, 700).tolist() if weighted else None
    trie, model = (
        ww.Trie(keys[:700], weights, place.device, repeats=repeats),
        PlainTrie(keys[:700], weights, None, repeats),
    )
    for turn in range(place.size(160, 24)):
        rows = random.choice(list(model.keys), 2).tolist()
        calls = [("insert", [keys[700 + turn]]), ("remove_rows", rows)]
        calls += [
            (name, rows, random.integers(-5, 40, 2).tolist()) for name in ("set_weights", "add_weights")
        ] * weighted
        name, *given = calls[turn % len(calls)]
        assert np.array_equal(getattr(trie, name)(*given), getattr(model, name)(*given))
        if turn % 23 == 0:
            assert_same(trie, model, ["", "ab", keys[turn], keys[700 + turn]])
            assert trie.complete("b", 10).tolist() == model.complete("b", 10)
            assert trie.fuzzy("abca", 1).rows.tolist() == [row for row, _ in model.near("abca", 1)]
            assert trie.keys_at(rows).tolist() == [model.spellings[row] for row in rows]
            matches = trie.scan("abcabba")
            spans = zip(matches.start, matches.end, strict=True)
            assert [model.keys[row] for row in matches.row] == ["abcabba"[start:end] for start, end in spans]
    trie.check()
    assert_same(pickle.loads(pickle.dumps(trie)), model, ["", "c"])


@everywhere
@pytest.mark.usefixtures("many_threads")
def test_large_batches_of_weights(place):
    random, count = np.random.default_rng(0), place.size(600_000, 20_000)
    keys, weights = np.arange(count)[:, None], random.integers(0, 1000, count)
    trie, rows = ww.Trie(keys, weights, place.device), random.integers(0, count, count)
    trie.add_weights(rows, rows % 5)
    np.add.at(weights, rows, rows % 5)
    assert trie.remove_rows(np.arange(0, count, 2)) == count // 2
    best = 1 + 2 * np.argsort(-weights[1::2], kind="stable")[:50]
    np.testing.assert_array_equal(trie.complete([[]], 50).values, best)
    trie.check()


@on_hardware
def test_a_long_run_of_weights_does_not_grow(place):
    trie = ww.Trie([f"{number:x}" for number in range(10_000)], np.zeros(10_000, int), place.device)
    start = trie.nbytes
    for row in np.random.default_rng(0).permutation(10_000)[:3000].tolist():
        trie.add_weights(row, 1)
        assert trie.nbytes < 1.1 * start
    assert (trie.weights_at(np.arange(10_000)).sum(), trie.insert("new")) == (3000, 10_000)


@on_hardware
def test_readers_see_whole_changes_of_weights(place):
    trie, done, seen = ww.Trie([f"{n}a" for n in range(500)], device=place.device), threading.Event(), set()

    def read():
        while not done.is_set():
            seen.add(tuple(host(trie.complete("", 2)).tolist()))

    reader = threading.Thread(target=read)
    reader.start()
    for _ in range(300):
        trie.set_weights([7, 499], [3, 2])
        trie.set_weights([7, 499], 1)
    done.set()
    reader.join()
    assert seen <= {(0, 1), (7, 499)}
