import contextlib
import functools
import pickle
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.places import everywhere, host
from tests.tries.model import PlainTrie, assert_same, folded
from warpwood.tries.trie import fold, scan

LETTERS = "sSß ﬆeÉ\u0301İŁᾷ🐂"
FOLDS = pytest.mark.parametrize("fold", ["case", "accents"])


def spans(matches):
    return list(zip(*(host(column).tolist() for column in matches[1:]), strict=True))


@everywhere
def test_places_as_people_type_them(place):
    places = ww.Trie(["São Paulo", "Łódź", "München", "New York"], device=place.device, fold="accents")
    assert places.complete(["sao p", "LODZ", "mu\u0308nc", "new y"], 1).tolist() == [[0], [1], [2], [3]]
    assert ("NEW YORK" in places, places.keys_at(1)) == (True, "Łódź")
    cased = ww.Trie(["München", "Straße"], device=place.device, fold="case")
    assert cased.find(["MÜNCHEN", "munchen", "STRASSE"]).tolist() == [0, -1, 1]


@everywhere
def test_the_signs_of_other_scripts_stay(place):
    keys = ["कुल", "कल", "が", "か", "한", "하", "≠", "="]
    assert ww.Trie(keys, device=place.device, fold="accents").find(keys).tolist() == list(range(8))


@everywhere
@FOLDS
def test_every_character(place, fold):
    points = [
        point for point in range(sys.maxunicode + 1) if unicodedata.category(chr(point)) not in ("Cn", "Co", "Cs")
    ]
    characters = [chr(point) for point in points[:: place.size(1, 13)]]
    expected = [folded(character, fold) for character in characters]
    trie = ww.Trie(characters, device=place.device, fold=fold)
    first = {key: row for row, key in reversed(list(enumerate(expected)))}
    assert trie.find(characters).tolist() == [first[key] for key in expected]
    assert trie.node_count == ww.Trie(expected).node_count


@everywhere
@FOLDS
@given(keys=st.lists(st.none() | st.text(LETTERS, max_size=4)), queries=st.lists(st.none() | st.text(LETTERS)))
def test_any_keys(place, fold, keys, queries):
    trie = ww.Trie(keys, device=place.device, fold=fold)
    assert_same(trie, PlainTrie(keys, fold=fold), keys + queries + [f"{key}ß" for key in keys])
    trie.check()


@everywhere
def test_offsets_are_those_of_the_text_as_given(place):
    assert spans(ww.Trie(["paris"], device=place.device, fold="case").scan(["İzmir, Gießen, PARIS."])) == [(15, 20, 0)]
    trie = ww.Trie(["s", "ss", "cafe"], device=place.device, fold="accents")
    assert spans(trie.scan(["ß cafe\u0301!"])) == [(0, 1, 1), (2, 7, 2)]
    assert spans(trie.scan("s" + "\u0301" * 100 + "S")) == [(0, 101, 0), (0, 102, 1), (101, 102, 0)]


def brute_force(model, texts, overlapping, whole_words):
    found = []
    for number, text in enumerate(texts):
        pieces = [model.compared(character) for character in text or ""]
        cuts, free = [place for place, piece in enumerate(pieces) if piece] + [len(pieces)], 0
        for start in cuts:
            ends = [end for end in cuts if "".join(pieces[start:end]) in model.keys.values()]
            if whole_words:
                beside = {end: "".join(pieces[:start])[-1:] + "".join(pieces[end:])[:1] for end in ends}
                ends = [end for end in ends if not any(map(scan.is_word_character, beside[end]))]
            if not overlapping:
                ends = ends[-1:] if start >= free else []
                free = max([free, *ends])
            found += [
                (number, start, end, row)
                for end in ends
                for row, key in model.keys.items()
                if key == "".join(pieces[start:end])
            ]
    return found


@everywhere
@FOLDS
@given(
    keys=st.lists(st.text(LETTERS.replace("\u0301", ""), min_size=1, max_size=2), max_size=20),
    texts=st.lists(st.none() | st.text(LETTERS, max_size=40), max_size=4),
    options=st.tuples(st.booleans(), st.booleans()),
    repeats=st.sampled_from(["merge", "keep"]),
    filters=st.booleans(),
)
def test_any_scan(place, fold, keys, texts, options, repeats, filters):
    trie = ww.Trie(keys, device=place.device, fold=fold, repeats=repeats)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "FILTER_BYTES", -1000 if filters else 1000)
        found = list(zip(*(column.tolist() for column in trie.scan(texts, *options)), strict=True))
    assert found == brute_force(PlainTrie(keys, fold=fold, repeats=repeats), texts, *options)


def test_only_text_folds():
    with pytest.raises(TypeError, match="keys holds bytes, but a trie with fold= takes only text"):
        ww.Trie([b"a"], fold="case")
    with pytest.raises(TypeError, match="takes only text"):
        ww.Trie([], fold="case").insert([[1]])


@contextlib.contextmanager
def another_unicode(changes):
    """Stands in for a Python that folds these characters otherwise."""
    usual = fold._fold
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fold, "_fold", lambda character, name: changes.get(character) or usual(character, name))
        patch.setattr(fold, "_table", functools.cache(fold._table.__wrapped__))
        yield


@everywhere
@FOLDS
@pytest.mark.parametrize("repeats", ["merge", "keep"])
@pytest.mark.parametrize("is_saved_by_the_newer", [False, True])
def test_a_file_opens_whole_under_another_unicode(place, fold, repeats, is_saved_by_the_newer, tmp_path):
    older = {"\ua7cb": "\ua7cb", "\U00010d50": "\U00010d50"}
    newer = {"\ua7cb": "\u0264", "\U00010d50": "\U00010d70"}  # as from Unicode 16
    keys = [
        "gone \ua7cb",
        "ß\ua7cbÉ\u0301",
        "ß\u0264É\u0301",
        None,
        "\U00010d50",
        "\U00010d70",
        "A\U00010d50\U00020000",
        "",
    ]
    with another_unicode(newer if is_saved_by_the_newer else older):
        saved = ww.Trie(keys, range(8), fold=fold, repeats=repeats)
        saved.remove(keys[0])
        saved.save(tmp_path / "trie")
    with another_unicode(older if is_saved_by_the_newer else newer):
        loaded = ww.load(tmp_path / "trie", place.device)
        for trie in (saved, loaded):
            trie.insert(["\ua7cb new", keys[4]])
        loaded.save(tmp_path / "again")
        for trie in (loaded, ww.load(tmp_path / "again"), pickle.loads(pickle.dumps(saved))):
            trie.check()
            assert trie.find(keys).tolist() == saved.find(keys).tolist()
            assert trie.weights_at(range(10)).tolist() == saved.weights_at(range(10)).tolist()


@everywhere
@pytest.mark.parametrize("repeats", ["merge", "keep"])
def test_a_spelling_that_is_inserted_again_is_not_kept_again(place, repeats, tmp_path):
    keys = [f"{'a popular search, ' * 5}{number}" for number in range(50)]
    batch = [*keys, None, *map(str.upper, keys), *keys]
    trie = ww.Trie(keys, [2] * 50, place.device, fold="case", repeats=repeats)
    trie.insert(batch)
    texts, before = trie._layout.spellings.texts.count, trie.nbytes
    for _ in range(4):
        trie.insert(batch)
    assert (texts, trie._layout.spellings.texts.count) == (100, 100)
    trie.save(tmp_path / "trie")
    for one in (trie, ww.load(tmp_path / "trie", place.device)):
        one.check()
        assert one.keys_at(range(50 + 5 * len(batch))).to_pylist() == keys + 5 * batch
        assert repeats == "keep" or one.nbytes - before < 9 * 4 * len(batch)


@everywhere
def test_only_nulls(place):
    trie = ww.Trie(ww.Strings(["a", None, None]).to_arrow()[1:], device=place.device, fold="case")
    assert trie.insert([None, "A"]).tolist() == [-1, 3]
    assert trie.keys_at(range(4)).to_pylist() == [None, None, None, "A"]
