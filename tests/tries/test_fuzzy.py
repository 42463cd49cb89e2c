import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import process
from rapidfuzz.distance import OSA

import warpwood as ww
from tests.places import everywhere, host, on_gpus, on_hardware
from tests.tries.model import PlainTrie
from warpwood.arrays import limits
from warpwood.tries.trie import fuzzy
from warpwood.tries.trie.cpu import edges

KEYS = {
    "text": st.text("ab\0éè€🐂🐃", max_size=7),
    "bytes": st.lists(st.sampled_from([0, 1, 0x80, 0xC3]), max_size=7).map(bytes),
    "integers": st.lists(st.sampled_from([0, 1, 256, 257, 2**31 - 1]), min_size=1, max_size=7),
}


@pytest.fixture(params=["one side", "both sides"])
def sides(request, monkeypatch):
    monkeypatch.setattr(fuzzy, "ENTRIES_PER_QUERY", dict.fromkeys(range(4), 10**9 * (request.param == "both sides")))


def pairs(similar):
    return [list(zip(*lists, strict=True)) for lists in zip(*(part.tolist() for part in similar), strict=True)]


@everywhere
@pytest.mark.usefixtures("sides")
@pytest.mark.parametrize("kind", KEYS)
@given(data=st.data(), edits=st.integers(0, 3), k=st.none() | st.integers(0, 4), swaps=st.booleans())
def test_any_keys(place, kind, data, edits, k, swaps):
    keys, queries = (data.draw(st.lists(st.none() | KEYS[kind], max_size=size)) for size in (30, 8))
    weights, repeats = [len(key or "") % 3 for key in keys], data.draw(st.sampled_from(["merge", "keep"]))
    trie, model = ww.Trie(keys, weights, place.device, repeats=repeats), PlainTrie(keys, weights, repeats=repeats)
    queries += [key[::-1] for key in keys[:5] if key]
    assert pairs(trie.fuzzy(queries, edits, k, swaps)) == [model.near(query, edits, k, swaps) for query in queries]
    completions = trie.complete(queries, k or 9, max_distance=edits)
    assert completions.tolist() == [model.complete(query, k or 9, edits) for query in queries]


@everywhere
@pytest.mark.usefixtures("sides", "many_threads")
@pytest.mark.parametrize("edits", [1, 2, 3])
def test_every_short_word_against_every_other(place, edits, monkeypatch):
    monkeypatch.setattr(fuzzy, "PART_HITS", dict.fromkeys([False, True], 30_000))
    words = ["".join(word) for size in range(place.size(7, 5)) for word in itertools.product("aéż", repeat=size)]
    rows, distances = ww.Trie(words, device=place.device).fuzzy(words, edits)
    found = np.full((len(words), len(words)), edits + 1)
    found[rows.owners, rows.values] = distances.values
    np.testing.assert_array_equal(found, process.cdist(words, words, scorer=OSA.distance, score_cutoff=edits))
    assert rows.values.size == np.count_nonzero(found <= edits)


@on_hardware
@pytest.mark.usefixtures("sides")
def test_nodes_with_more_edges_than_a_vector_holds(place):
    letters = [chr(point) for first in (0x30, 0x4E00) for point in range(first, first + edges.LANES + 5)]
    words = ["".join(word) for word in itertools.product(letters, letters, ["", letters[-1]])]
    queries = words[::201]
    rows, distances = ww.Trie(words, device=place.device).fuzzy(queries, 1)
    found = np.full((len(queries), len(words)), 2)
    found[rows.owners, rows.values] = distances.values
    np.testing.assert_array_equal(found, process.cdist(queries, words, scorer=OSA.distance, score_cutoff=1))


@everywhere
def test_edits_count_characters(place):
    words = ww.Trie(["żółw", "form", "from", "farm", "for", ""], [1, 5, 9, 7, 2, 1], place.device)
    assert pairs(words.fuzzy(["zółw", "form", "x"], 1)) == [[(0, 1)], [(1, 0), (2, 1), (3, 1), (4, 1)], [(5, 1)]]
    assert pairs(words.fuzzy(["form"], 1, k=2, transpositions=False)) == [[(1, 0), (3, 1)]]
    assert pairs(ww.Trie(["abc"], device=place.device).fuzzy(["ca"], 3)) == [[(0, 3)]]
    assert ww.Trie(["Straße"], device=place.device, fold="case").fuzzy("STRASE", 1).distances.tolist() == [1]


@everywhere
def test_completion_with_typos(place):
    towns = ww.Trie(["london", "lindau", "lyon"], [1, 9, 5], place.device)
    assert towns.complete(["lond", "lnod"], 5, max_distance=1).tolist() == [[0, 1], [0]]


@everywhere
@pytest.mark.usefixtures("sides")
def test_long_keys_that_branch_at_every_step(place):
    keys = ["n" * length + ending for length in range(400) for ending in "az"] + ["n" * 5000]
    queries = ["n" * 200 + "x" + "n" * 101 + "a", "n" * 2500 + "xy" + "n" * 2499]
    assert pairs(ww.Trie(keys, device=place.device).fuzzy(queries, 2)) == [
        PlainTrie(keys).near(query, 2) for query in queries
    ]


@everywhere
@pytest.mark.usefixtures("sides")
def test_it_follows_updates(place):
    trie = ww.Trie(["cat", "cot"], device=place.device)
    assert trie.fuzzy("cut", 1).rows.tolist() == [0, 1]
    trie.insert(["but"], [5])
    trie.remove(["cat"])
    assert trie.fuzzy("cut", 1).rows.tolist() == [2, 1]


@on_gpus
def test_a_bad_symbol_on_the_gpu_is_one_edit(place):
    rows, distances = ww.Trie([[1, 2]], device=place.device).fuzzy(place.put([[1, 2**32 + 2], [-1, 2]]), 1)
    assert (host(rows.values).tolist(), host(distances.values).tolist()) == ([0, 0], [1, 1])


def test_an_answer_that_cannot_fit_raises(monkeypatch):
    monkeypatch.setattr(limits, "_free_on_host", lambda: 2**30)
    trie = ww.Trie([f"{number:03x}" for number in range(4096)])
    with pytest.raises(MemoryError, match="pass a smaller k or max_distance"):
        trie.fuzzy(["abc"] * 1_000_000, 3)


@pytest.mark.parametrize("edits", [-1, 4])
def test_the_distance_is_limited(edits):
    with pytest.raises(ValueError, match=f"max_distance is {edits}"):
        ww.Trie(["a"]).fuzzy("a", edits)


@on_hardware
def test_polish_words(place, real_data):
    words = real_data.polish_words()[::40].to_pylist()
    queries = [word[:2] + word[3:5][::-1] + word[5:] for word in words[::100]]
    rows, distances = ww.Trie(words, device=place.device).fuzzy(queries, 2)
    for number in range(0, len(queries), 10):
        expected = process.extract(queries[number], words, scorer=OSA.distance, score_cutoff=2, limit=None)
        assert list(zip(distances[number], rows[number], strict=True)) == sorted(found[1:] for found in expected)
