"""`occurs_in`, `extract` and `replace`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.places import everywhere, host, on_gpus
from tests.tries.model import folded
from tests.tries.test_scan import LETTERS, brute_force, listed
from warpwood.tries.trie.cpu import leftmost, replace, scan


def assert_follows(matches, trie, texts, replacements, whole_words):
    """`matches` are the leftmost-longest ones, as `scan` lists them."""
    rows, new = [[] for _ in texts], list(texts)
    for text, start, end, row in reversed(matches):
        rows[text].insert(0, row)
        if replacements[row] is not None:
            new[text] = new[text][:start] + replacements[row] + new[text][end:]
    placed = ww.Strings(texts, trie.device)
    assert listed(trie.scan(placed, False, whole_words)) == matches
    assert trie.extract(placed, whole_words=whole_words).tolist() == rows
    assert host(trie.occurs_in(placed, whole_words=whole_words)).tolist() == list(map(bool, rows))
    answer = trie.replace(placed, ww.Strings(replacements, trie.device), whole_words=whole_words)
    assert (type(answer), answer.device, answer.tolist()) == (ww.Strings, trie.device, new)


@everywhere
@given(
    pairs=st.lists(
        st.tuples(st.text(LETTERS, min_size=1, max_size=3), st.none() | st.text("xé", max_size=4)), max_size=20
    ),
    texts=st.lists(st.none() | st.text(LETTERS, max_size=50), max_size=5),
    whole_words=st.booleans(),
)
def test_any_text(place, pairs, texts, whole_words):
    keys, replacements = [key for key, _ in pairs], [new for _, new in pairs]
    trie = ww.Trie(keys, device=place.device)
    assert_follows(brute_force(keys, texts, False, whole_words), trie, texts, replacements, whole_words)


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("whole_words", [False, True])
@pytest.mark.parametrize("density", [-1, 2], ids=["lanes", "windows"])
def test_many_short_texts(place, density, whole_words, monkeypatch):
    monkeypatch.setattr(scan, "DENSE_FOR_WORDS" if whole_words else "DENSE", density)
    monkeypatch.setattr(leftmost, "BLOCK", 2000)
    monkeypatch.setattr(replace, "GRAIN", 200)
    random = np.random.default_rng(0)

    def some(count, least, most):
        return ["".join(random.choice(list(LETTERS), length)) for length in random.integers(least, most, count)]

    keys, texts = (
        list(dict.fromkeys(some(40, 1, 5))),
        [*some(place.size(900, 200), 0, 40), None, "", *some(2, 3000, 3001)],
    )
    texts[::17] = [None] * len(texts[::17])
    trie = ww.Trie(keys[:-1], device=place.device)
    trie.insert(keys[-1])
    replacements = [[None, "", "é", "x" * 150][row % 4] for row in range(len(keys))]
    assert_follows(brute_force(keys, texts, False, whole_words), trie, texts, replacements, whole_words)


@everywhere
@pytest.mark.parametrize("count", [1, 600])
@pytest.mark.parametrize("whole_words", [False, True])
def test_folded_text_keeps_what_lies_between_the_matches(place, count, whole_words, monkeypatch):
    monkeypatch.setattr(scan, "DENSE_FOR_WORDS" if whole_words else "DENSE", -1)
    keys = ["strasse", "s", "Łódź", "cafe"]
    text = "STRAẞE ß, lodz cafe\u0301 S. Cafés"
    assert folded(text, "accents") == "strasse ss, lodz cafe s. cafes"
    trie = ww.Trie(keys, device=place.device, fold="accents")
    expected = "0 ß, 2 3 1. " + ("Cafés" if whole_words else "31")
    assert trie.replace([text] * count, list("0123"), whole_words=whole_words) == [expected] * count
    rows = [int(letter) for letter in expected if letter.isdigit()]
    assert trie.extract([text] * count, whole_words=whole_words).tolist() == [rows] * count


@everywhere
def test_a_pandas_column(place):
    places = ww.Trie(["York", "New York", "Łódź"], device=place.device, fold="accents")
    notes = pd.Series(["NEW YORK to lodz", None, "Yorkshire"], index=[9, 8, 7])
    assert places.extract(notes).tolist() == [[1, 2], [], [0]]
    assert places.occurs_in(notes, whole_words=True).to_dict() == {9: True, 8: False, 7: False}
    assert places.replace(notes, ["YRK", "NYC", None]).dropna().to_dict() == {9: "NYC to lodz", 7: "YRKshire"}
    assert pl.Series(places.extract(["York, York"])).to_list() == [[0, 0]]


COLUMNS = {
    "list": list,
    "objects": lambda items: np.array(items, object),
    "pandas": lambda items: pd.Series(items, [5, 5, 1], name="notes"),
    "pandas objects": lambda items: pd.Series(items, dtype=object),
    "pandas string": lambda items: pd.Series(items, dtype="string[python]"),
    "pandas arrow": lambda items: pd.Series(items, dtype=pd.ArrowDtype(pa.string())),
    "pandas index": lambda items: pd.Index(items, name="notes"),
    "pandas array": lambda items: pd.array(items, dtype="string"),
    "polars": lambda items: pl.Series("^notes$", items),
    "arrow": pa.array,
    "arrow large": lambda items: pa.array(items, pa.large_string()),
    "arrow slice": lambda items: pa.array(["cat", *items])[1:],
    "arrow chunks": lambda items: pa.chunked_array([items[:1], items[1:]], pa.string()),
    "strings": ww.Strings,
}


@everywhere
@pytest.mark.parametrize("form", COLUMNS)
def test_replace_returns_what_it_got(place, form):
    make = COLUMNS[form]
    answer, expected = (
        ww.Trie(["cat"], device=place.device).replace(make(["a cat", None, ""]), "ü"),
        make(["a ü", None, ""]),
    )
    assert type(answer) is type(expected)
    for name in ("name", "dtype", "type"):
        assert getattr(answer, name, None) == getattr(expected, name, None)
    assert answer.equals(expected) if hasattr(answer, "equals") else list(answer) == list(expected)


@everywhere
def test_other_forms_of_text(place):
    trie = ww.Trie(["cat"], device=place.device)
    assert (trie.replace("cats", "dog"), trie.replace(None, "dog"), trie.replace("cat", None)) == ("dogs", None, "cat")
    assert (trie.replace([], "dog"), trie.replace(("cat",), ""), trie.replace("", "dog")) == ([], [""], "")
    assert trie.replace(np.array(["cat"]), "tiger").tolist() == ["tiger"]
    assert trie.replace(pd.Series(["cat"], dtype="category"), "dog").tolist() == ["dog"]
    assert trie.replace(pl.Series(["cat"], dtype=pl.Categorical), "dog").to_list() == ["dog"]
    assert trie.replace(pa.scalar("cat"), "dog") == pa.scalar("dog")
    assert (trie.occurs_in("cats"), trie.occurs_in(None), trie.extract("cat cat").tolist()) == (True, False, [0, 0])
    assert (trie.occurs_in([]).tolist(), trie.extract([]).tolist()) == ([], [])
    raw = ww.Trie([b"\0"], device=place.device)
    assert (raw.replace(b"a\0", b"\xff"), raw.replace([b"\0\0"], [b""])) == (b"a\xff", [b""])
    assert ww.Trie([], device=place.device).replace(["cat"], []) == ["cat"]


@everywhere
def test_repeated_and_removed_keys(place):
    towns = ww.Trie(["Salem", "York", "Salem"], device=place.device, repeats="keep")
    assert towns.extract(["Salem York", "", "Salem"]).tolist() == [[0, 2, 1], [], [0, 2]]
    assert towns.replace("Salem York", ["a", "b", "c"]) == "a b"
    towns.remove_rows([0, 1])
    assert towns.replace("Salem York", ["a", "b", "c"]) == "c York"


@pytest.mark.parametrize(
    ("keys", "call", "given", "error", "message"),
    [
        (["a", "b"], "replace", (["a"], ["x"]), ValueError, "replacements has 1 items.*each of the 2 rows"),
        (["a"], "replace", (["a"], ["x", "y"]), ValueError, "replacements has 2 items"),
        (["a"], "replace", (["a"], b"x"), TypeError, "replacements holds bytes, but must hold text"),
        (["a"], "replace", (["a"], [1]), TypeError, "replacements holds integer sequences"),
        (["a"], "replace", (["a"], {"a": "x"}), TypeError, "replacements must be a list"),
        (["a"], "extract", ([b"a"],), TypeError, "texts holds bytes"),
        (["a"], "extract", (np.array([["a"]]),), ValueError, "flat batch"),
        ([[1]], "occurs_in", ([[1]],), TypeError, "occurs_in takes text or bytes"),
        ([""], "occurs_in", ("a",), ValueError, "empty key"),
    ],
)
def test_bad_input(keys, call, given, error, message):
    with pytest.raises(error, match=message):
        getattr(ww.Trie(keys), call)(*given)


def test_an_answer_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="the new texts"):
        ww.Trie(["a"]).replace("a" * 10**6, "x" * 10**7)


def test_lists_on_the_host_go_straight_into_arrow_and_polars():
    lists = ww.Ragged([4, 6, 5], [0, 2, 2, 3])
    assert pa.array(lists).to_pylist() == pl.Series(lists).to_list() == [[4, 6], [], [5]]
    assert pa.array(lists, pa.list_(pa.int32())).type == pa.list_(pa.int32())
    assert pl.Series(ww.Strings(["a", None])).to_list() == ["a", None]


@pytest.mark.parametrize("lists", [[[0, 1], [], [1]], [[0], [1], [0]], [[0, 1], [1, 0], [1, 1]], [[], [], []], [[1]]])
def test_a_pandas_column_gets_a_list_or_a_string_for_each_row(lists):
    texts = ["".join("ab"[row] for row in rows) for rows in lists]
    frame = pd.DataFrame({"text": texts}, index=range(len(texts), 0, -1))
    frame = frame.assign(rows=ww.Trie(["a", "b"]).extract(frame.text), copied=ww.Strings(texts))
    assert ([rows.tolist() for rows in frame.rows], frame.copied.tolist()) == (lists, texts)


def test_a_pandas_column_with_no_text_at_all():
    trie, texts = ww.Trie(["a"]), pd.Series([np.nan, np.nan], index=[4, 2])  # as read_csv returns an empty column
    assert (trie.occurs_in(texts).tolist(), trie.extract(texts).tolist()) == ([False, False], [[], []])
    assert trie.replace(texts, "b").isna().to_dict() == {4: True, 2: True}
    with pytest.raises(TypeError, match="texts must be one column of text"):
        trie.occurs_in(pd.Series([np.nan, 1.0]))


def test_a_dropped_accent_belongs_to_the_character_before_it():
    assert ww.Trie(["a"], fold="accents").occurs_in([" \u0301a", "e\u0301a"], whole_words=True).tolist() == [
        True,
        False,
    ]


@on_gpus
def test_lists_on_a_gpu_are_not_copied_unasked(place):
    with pytest.raises(TypeError, match=r"call \.to_arrow\(\)"):
        pa.array(ww.Ragged(place.put([4]), place.put([0, 1])))
