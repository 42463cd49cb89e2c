import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.places import CPU, everywhere, host, on_gpus, on_hardware
from warpwood.tries.trie.cpu import minimize, sort
from warpwood.tries.trie.cuda import build

TEXTS = st.lists(st.none() | st.text("ab\0é🐂", max_size=5), max_size=30)
BYTES = st.lists(st.none() | st.binary(max_size=3), max_size=30)
SEQUENCES = st.lists(st.none() | st.lists(st.sampled_from([0, 1, 255, 256, 2**31 - 1]), max_size=4), max_size=30)


def symbols(key):
    return tuple(key.encode() if isinstance(key, str) else key)


def check(place, keys, queries):
    first = {symbols(key): row for row, key in reversed(list(enumerate(keys))) if key is not None}
    trie = ww.Trie(keys, device=place.device)
    assert trie.find(queries).tolist() == [-1 if key is None else first.get(symbols(key), -1) for key in queries]
    assert trie.node_count == len({key[:end] for key in first for end in range(len(key) + 1)} | {()})
    assert len(trie) == len(first)


@everywhere
@pytest.mark.parametrize("lists", [TEXTS, BYTES, SEQUENCES], ids=["text", "bytes", "integers"])
@given(data=st.data())
def test_any_keys(place, lists, data):
    keys = data.draw(lists)
    check(place, keys, keys + data.draw(lists))


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("small_keys", [0, 10**5])
def test_keys_that_race_for_the_same_edges(place, small_keys, monkeypatch):
    monkeypatch.setattr(build, "FEW_KEYS", 100)
    monkeypatch.setattr(build, "SMALL_KEYS", small_keys)
    random, count = np.random.default_rng(0), place.size(60_000, 5_000)
    keys = ["shared" * 3 + "".join(map(str, random.integers(0, 3, length))) for length in random.integers(0, 24, count)]
    keys += [key[:end] for key, end in zip(keys, range(50), strict=False)] + ["s" * 300 + str(n) for n in range(200)]
    check(place, keys, keys + [key[:-1] for key in keys])


@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("spell", [bytes, list])
def test_the_cpu_sorts_groups_of_every_size(spell, monkeypatch):
    monkeypatch.setattr(sort, "GRAIN", 16)
    monkeypatch.setattr(sort, "LARGE_GROUP", 4 * sort.SMALL_GROUP)
    monkeypatch.setattr(minimize, "FIRST_SLOTS", 4 * int(minimize.INTERLEAVED))
    random = np.random.default_rng(0)
    stems = [[200] * length for length in (0, 6, 7, 8, 14, 30, 60)]
    endings = (random.integers(0, 3, length).tolist() for length in random.integers(0, 16, 3000))
    keys = [spell(stems[place % 7] + ending) for place, ending in enumerate(endings)] + [spell([9] * 20)] * 300
    check(CPU, keys, keys + [key[:-1] for key in keys])
    kept = ww.Trie(keys, repeats="keep")
    assert kept.starting_with([spell([])]).values.tolist() == sorted(range(len(keys)), key=keys.__getitem__)
    kept.check()


@on_gpus
def test_a_table_that_is_too_small_is_rebuilt(place, monkeypatch):
    monkeypatch.setattr(build, "_estimate_distinct", lambda ranks: 700)
    monkeypatch.setattr(build, "SMALL_KEYS", 0)
    keys = [f"{number * 7919:x}" for number in range(3000)]
    check(place, keys, keys)


@on_gpus
@pytest.mark.parametrize("small_keys", [0, 10**5])
@pytest.mark.parametrize("repeats", ["merge", "keep"])
@pytest.mark.parametrize(("kinds", "width"), [(2, 6), (9, 5), (40, 6), (2**31, 2)])
def test_both_builds_on_a_gpu_and_the_shortcuts_of_wide_nodes(place, small_keys, repeats, kinds, width, monkeypatch):
    monkeypatch.setattr(build, "SMALL_KEYS", small_keys)
    random = np.random.default_rng(0)
    keys = [key[: random.integers(width * 2)] for key in random.integers(kinds, size=(1500, width)).tolist()]
    held, more = [None, *keys[:1200]], keys[1200:]
    trie, expected = ww.Trie(held, device=place.device, repeats=repeats), ww.Trie(held, repeats=repeats)

    def assert_agrees(either):
        either.check()
        assert either.node_count == expected.node_count
        assert either.find(keys).tolist() == either.rows_at(either.walk(keys)).tolist() == expected.find(keys).tolist()
        assert either.count(keys).tolist() == expected.count(keys).tolist()
        first = max(held[1:], key=len)[0]
        assert (either.step(either.walk([[]] * 3), [first, first + 2**32, -1]) >= 0).tolist() == [True, False, False]

    assert_agrees(trie)
    assert trie.insert(more).tolist() == expected.insert(more).tolist()
    assert_agrees(trie)
    assert_agrees(expected.to(place.device))
    assert_agrees(pickle.loads(pickle.dumps(trie)))


@everywhere
def test_keys_that_end_alike_share_their_edges(place):
    trie = ww.Trie([f"{number:05}" + "x" * 30 for number in range(20_000)], device=place.device)
    assert trie.node_count > 600_000
    assert trie.nbytes < 10.1 * len(trie)


@everywhere
@given(keys=TEXTS)
def test_the_automaton_is_minimal(place, keys):
    distinct = {key.encode() for key in keys if key is not None}
    prefixes = {key[:end] for key in distinct for end in range(len(key) + 1)}
    endings = {frozenset(key[len(prefix) :] for key in distinct if key.startswith(prefix)) for prefix in prefixes}
    edges = sum(len({ending[0] for ending in node if ending}) for node in endings)
    assert ww.Trie(keys, device=place.device)._layout.index.automaton.size == 1 + edges


@everywhere
def test_nodes_of_all_256_bytes(place):
    keys = [bytes([first, second]) for first in (0, 7, 255) for second in range(256)] + [bytes([n]) for n in range(256)]
    check(place, keys, keys + [bytes([8, n]) for n in range(256)])
    trie = ww.Trie(keys[1:], device=place.device)
    trie.insert([keys[0], b"\x08\xff"])
    assert trie.count([b"\0", b"\x08", b""]).tolist() == [257, 2, len(keys) + 1]
    trie.check()


@everywhere
def test_a_set_is_taken_in_sorted_order(place):
    trie = ww.Trie({"cd", None, "ab"}, device=place.device)
    assert trie.insert(frozenset(["z", "y"])).tolist() == [3, 4]
    assert trie.find(["ab", "cd", "y"]).tolist() == [0, 1, 3]
    assert trie.remove({"ab", "z"}) == 2
    assert ww.Trie({"b": 1, "a": 2}.keys(), [1, 2], place.device).find(["b", "a"]).tolist() == [0, 1]


@everywhere
def test_in(place):
    words, sequences = ww.Trie(["tea"], device=place.device), ww.Trie([[1, 2], []], device=place.device)
    assert ["tea" in words, "te" in words, "" in words] == [True, False, False]
    assert [[1, 2] in sequences, (1,) in sequences, [] in sequences] == [True, False, True]
    with pytest.raises(TypeError, match="one key"):
        words.__contains__(["tea"])


@everywhere
def test_weights_at_keeps_the_form_of_the_rows(place):
    trie = ww.Trie(["a", "b", None, "a"], [0.5, 2, 9, 1], place.device)
    assert host(trie.weights_at(place.put([[3, 1], [2, -1]]))).tolist() == [[1.5, 2], [0, 0]]
    assert trie.weights_at(trie.complete(["", "x"], 2)).tolist() == [[2, 1.5], []]
    assert trie.weights_at(pd.Series([1], index=[7])).to_dict() == {7: 2}
    assert trie.weights_at(0) == 1.5
    assert ww.Trie(["a"], device=place.device).weights_at([0, -1]).tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"rows\[0\] is 4"):
        trie.weights_at([4])


@everywhere
def test_shared_prefixes(place):
    trie = ww.Trie([[1, 2, 3], [1, 2, 4], [1, 5], [2, 1]], device=place.device)
    assert (trie.node_count, trie.find([[1, 5], [1, 2], [2, 1]]).tolist()) == (8, [2, -1, 3])


@everywhere
def test_zero_bytes_and_accents_are_ordinary(place):
    check(place, ["k", "k\0", "k\0z", "\0"], ["k", "k\0", "k\0z", "\0", "k\0\0", ""])
    check(place, ["cafe", "café"], ["cafe", "café"])


@everywhere
@pytest.mark.parametrize("depth", [4999, 200_000])
def test_deep_keys_survive_a_pickle(place, depth):
    deep = "x" * depth
    trie = pickle.loads(pickle.dumps(ww.Trie([deep + "x", deep + "xy"], device=place.device)))
    assert trie.find([deep + "x", deep + "xy", deep]).tolist() == [0, 1, -1]
    assert trie.node_count == depth + 3


@everywhere
def test_a_trie_built_on_one_device_answers_on_another(place):
    keys = [str(number**2) for number in range(2000)]
    for trie in (ww.Trie(keys).to(place.device), ww.Trie(keys, device=place.device).to("cpu")):
        assert trie.find(keys).tolist() == list(range(2000))


@everywhere
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8"])
def test_arrays_of_symbols(place, dtype):
    keys = np.array([[1, 2], [0, 0], [1, 2], [1, 3]], dtype)
    trie = ww.Trie(place.put(keys))
    assert (trie.device, len(trie), trie.node_count) == (place.device, 3, 6)
    assert host(trie.find(place.put(keys.reshape(2, 2, 2)))).tolist() == [[0, 1], [0, 3]]
    assert host(trie.find(place.put(keys[3]))) == 3
    assert trie.find([1, 3]) == 3


@everywhere
def test_ragged_keys_may_leave_values_unused(place):
    keys = ww.Ragged(place.put([-9, 4, 5, 4, -9]), place.put(np.array([1, 3, 3, 4], "i4")))
    trie = ww.Trie(keys)
    assert host(trie.find(keys)).tolist() == [0, 1, 2]
    assert trie.find([[4], [], [5]]).tolist() == [2, 1, -1]


@everywhere
def test_no_keys_and_empty_keys(place):
    assert ww.Trie([], device=place.device).find(["a", ""]).tolist() == [-1, -1]
    assert ww.Trie(place.put(np.empty((3, 0), int))).find([[], [0]]).tolist() == [0, -1]
    assert ww.Trie(["a"], device=place.device).find([]).tolist() == []
    assert ww.Trie(["a", ""], device=place.device).find("") == 1


@everywhere
def test_strings_stay_on_their_device(place):
    words = ww.Strings(["łoś", None, "", "ox"], device=place.device)
    assert (len(words), words[0], words[1], words[-1], words.device) == (4, "łoś", None, "ox", place.device)
    assert pickle.loads(pickle.dumps(words)).tolist() == ["łoś", None, "", "ox"]
    assert ww.Strings(pa.array([b"\xff"]), place.device).to_arrow().to_pylist() == [b"\xff"]
    trie = ww.Trie(words)
    rows = trie.find(words)
    assert (trie.device, type(rows), host(rows).tolist()) == (place.device, type(place.put([0])), [0, -1, 2, 3])
    assert ww.Trie(words, device="cpu").find("ox") == 3


@everywhere
@pytest.mark.parametrize("symbol", [-1, 2**31, 2**32 + 1])
def test_a_bad_symbol_names_its_row(place, symbol):
    bad = np.array([[1, 1], [1, 1], [1, symbol]])
    for keys in (place.put(bad), bad.tolist(), ww.Ragged(place.put(bad.ravel()), place.put([1, 1, 5, 6]))):
        with pytest.raises(ValueError, match=rf"keys\[2\] holds {symbol}"):
            ww.Trie(keys, device=place.device)
    with pytest.raises(ValueError, match=r"queries\[2\]"):
        ww.Trie([[1, 1]], device=place.device).find(bad)


@on_gpus
def test_a_bad_symbol_on_the_gpu_finds_nothing(place):
    queries = place.put([[1, 1], [1, -1], [1, 2**32 + 1], [-1, 1]])
    assert host(ww.Trie([[1, 1]], device=place.device).find(queries)).tolist() == [0, -1, -1, -1]


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        (["a", b"b"], TypeError, r"keys\[1\] is b'b', but those before are text"),
        ([[1], None, "b"], TypeError, r"keys\[2\]"),
        ([[1], b"b"], TypeError, r"keys\[1\]"),
        (["a", 1.5], TypeError, r"keys\[1\]"),
        ([[1], [1.0]], TypeError, r"keys\[1\] holds 1.0"),
        ([[1], ["a"]], TypeError, r"keys\[1\] holds 'a'"),
        ([[1], [2**70]], ValueError, r"keys\[1\] holds"),
        ([[1], [2, None]], ValueError, r"keys\[1\] holds a null"),
        (["a", "\ud800"], ValueError, r"keys\[1\] holds a lone surrogate"),
        ("word", ValueError, "single key"),
        ([1, 2], ValueError, "single key"),
        (np.ones((2, 2)), TypeError, "must hold integers"),
        (pa.array([1, 2]), TypeError, "not int64"),
    ],
)
def test_bad_keys_name_their_cause(keys, error, message):
    with pytest.raises(error, match=message):
        ww.Trie(keys)


@pytest.mark.parametrize("option", [{"fold": "upper"}, {"repeats": True}])
def test_unknown_options(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        ww.Trie(["a"], **option)


def test_kinds_do_not_mix():
    with pytest.raises(TypeError, match="queries holds bytes, but the trie's keys are text"):
        ww.Trie(["a"]).find([b"a"])


@on_hardware
def test_polish_words(place, real_data):
    words = real_data.polish_words()
    trie = ww.Trie(ww.Strings(words, place.device))
    assert (len(trie), trie.node_count) == (4_327_699, 8_030_329)
    np.testing.assert_array_equal(trie.find(words), np.arange(len(words)))
    stems = pc.utf8_slice_codeunits(words[:300_000], 0, -1)
    np.testing.assert_array_equal(trie.find(stems), pc.index_in(stems, words).fill_null(-1))


@everywhere
def test_more_queries_than_a_block_among_nodes_of_every_width(place):
    random = np.random.default_rng(0)
    drawn = random.zipf(1.3, (2, place.size(3000, 300), 3)) % 5000
    keys, asked = ([key[: random.integers(1, 4)] for key in side.tolist()] for side in drawn)
    keys = [list(key) for key in dict.fromkeys(map(tuple, keys))]
    weights = random.integers(5, size=len(keys))
    trie, rows = ww.Trie(keys, weights, place.device), random.integers(len(keys), size=600)
    rows[::7] = -1

    assert trie.find(asked).tolist() == [keys.index(key) if key in keys else -1 for key in asked]
    assert trie.keys_at(rows).tolist() == [keys[row] if row >= 0 else [] for row in rows]
    first_states = trie.walk(drawn[1, :, :1])
    assert trie.step(first_states, drawn[1, :, 1]).tolist() == trie.walk(drawn[1, :, :2]).tolist()
    best_first = np.argsort(-weights, kind="stable").tolist()
    expected = [[row for row in best_first if keys[row][: len(prefix)] == prefix][:20] for prefix in asked[:50]]
    assert trie.complete(asked[:50], 20).tolist() == expected
