import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.places import everywhere, host, on_hardware
from warpwood.tries.trie import scan
from warpwood.tries.trie.cpu import scan as cpu_scan
from warpwood.tries.trie.layout import GRAM

LETTERS = "aab _é\u0301🐂٣"


def listed(matches):
    return list(zip(*(host(column).tolist() for column in matches), strict=True))


def brute_force(keys, texts, overlapping, whole_words):
    def in_word(piece):
        return bool(piece) and (unicodedata.category(piece)[0] in "LM" or piece.isdigit() or piece == "_")

    found = []
    for number, text in enumerate(texts):
        free = 0
        for start in range(len(text or "")):
            ends = sorted({start + len(key) for key in keys if text.startswith(key, start)})
            ends = [
                end for end in ends if not (whole_words and (in_word(text[:start][-1:]) or in_word(text[end:][:1])))
            ]
            if not overlapping:
                ends = ends[-1:] if start >= free else []
                free = max([free, *ends])
            found += [(number, start, end, keys.index(text[start:end])) for end in ends]
    return found


@everywhere
@pytest.mark.parametrize("overlapping", [True, False])
@given(
    keys=st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=20),
    texts=st.lists(st.none() | st.text(LETTERS, max_size=50), max_size=5),
    whole_words=st.booleans(),
)
def test_any_text(place, overlapping, keys, texts, whole_words):
    matches = ww.Trie(keys, device=place.device).scan(ww.Strings(texts, place.device), overlapping, whole_words)
    assert listed(matches) == brute_force(keys, texts, overlapping, whole_words)


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("overlapping", [True, False])
def test_matches_everywhere_and_across_every_boundary(place, overlapping):
    keys, size = ["a" * length for length in (2, 3, 7)] + ["aé", "éa"], place.size(70_001, 9001)
    texts = ["a" * size, "", "a", "aaé" * (size // 4), *["aa"] * 3000]
    matches = ww.Trie(keys, device=place.device).scan(texts, overlapping)
    assert listed(matches) == brute_force(keys, texts, overlapping, False)


@everywhere
@pytest.mark.parametrize("shortest", [1, 3, GRAM, GRAM + 2])
def test_a_filtered_scan_after_updates(place, shortest, monkeypatch):
    monkeypatch.setattr(scan, "FILTER_BYTES", -(10**9))
    random = np.random.default_rng(shortest)
    text = random.choice(list(b"ab\0"), 400).astype("u1").tobytes().decode()
    starts, sizes = random.integers(380, size=60), random.integers(shortest, shortest + 4, 60)
    keys = list(dict.fromkeys(text[start : start + size] for start, size in zip(starts, sizes, strict=True)))
    trie, texts = ww.Trie(keys[:-3], device=place.device), [text, keys[-1][:-1], keys[-1], text[:100]]
    trie.insert(keys[-3:])
    trie.remove(keys[:2])
    assert listed(trie.scan(texts)) == brute_force(["gone", "gone", *keys[2:]], texts, True, False)


@given(keys=st.lists(st.text("abc\0", min_size=1, max_size=8), max_size=9), text=st.text("abc\0", min_size=20))
def test_the_sieve_of_a_long_text_loses_nothing(keys, text):
    trie, copies = ww.Trie(keys), 40_000 // len(text)
    once = listed(trie.scan(text))
    assert listed(trie.scan([text] * copies)) == [(copy, *match[1:]) for copy in range(copies) for match in once]


@everywhere
@pytest.mark.parametrize(
    ("keys", "text", "options", "spans"),
    [
        (["r", "pqrs", "qrt"], "pqr", {"overlapping": False}, [(2, 3, 0)]),
        (["b", "aba"], "ab", {"overlapping": False}, [(1, 2, 0)]),
        (["ox", "🐂"], "é🐂ox", {}, [(1, 2, 1), (2, 4, 0)]),
        (["art"], "cart art arts", {"whole_words": True}, [(5, 8, 0)]),
        (["cafe"], "cafe\u0301 cafe", {"whole_words": True}, [(6, 10, 0)]),
        ([b"ox"], b"\xffox\xc3 \xc3\xa9ox ox\xf0", {"whole_words": True}, [(1, 3, 0), (10, 12, 0)]),
    ],
)
def test_hard_cases(place, keys, text, options, spans):
    assert [match[1:] for match in listed(ww.Trie(keys, device=place.device).scan(text, **options))] == spans


@everywhere
def test_bytes_under_a_null_do_not_match(place):
    column = pa.array(["ab", "ab"])
    column = pa.Array.from_buffers(column.type, 2, [pa.py_buffer(b"\2"), *column.buffers()[1:]])
    assert listed(ww.Trie(["ab"], device=place.device).scan(column)) == [(1, 0, 2, 0)]


@everywhere
def test_tries_that_cannot_scan(place):
    for keys, message in ((["", "a"], "empty key"), (["a" * 4097], "4,097 bytes")):
        with pytest.raises(ValueError, match=message):
            ww.Trie(keys, device=place.device).scan(["ża"])
    assert len(ww.Trie(["a" * 4096], device=place.device).scan("a" * 4097).row) == 2
    with pytest.raises(TypeError, match="text or bytes"):
        ww.Trie([[1]]).scan([[1]])


@on_hardware
@pytest.mark.parametrize("overlapping", [True, False])
def test_prose(place, real_data, overlapping):
    peer = pytest.importorskip("ahocorasick_rs")
    words, prose = real_data.english_words()[::3], real_data.prose()
    kind = peer.MatchKind.Standard if overlapping else peer.MatchKind.LeftmostLongest
    expected = np.array(peer.AhoCorasick(words, kind).find_matches_as_indexes(prose, overlapping))
    matches = ww.Trie(words, device=place.device).scan(prose, overlapping)
    expected = expected[np.lexsort((expected[:, 2], expected[:, 1]))]
    np.testing.assert_array_equal(np.stack([matches.row, matches.start, matches.end], axis=1), expected)


@everywhere
@pytest.mark.parametrize("shortest", [1, 3, 4, 5, 8, 9])
def test_a_long_text_with_keys_of_any_least_length(place, shortest):
    text = "".join("ab\0"[letter] for letter in np.random.default_rng(shortest).integers(0, 3, 9000))
    spans = [(0, shortest), (4095, shortest + 1), (4093, 12), (9000 - shortest, shortest)]
    keys, texts = [text[start : start + length] for start, length in spans], [text[:8190], None, text[8190:]]
    matches = ww.Trie(keys, device=place.device).scan(ww.Strings(texts, place.device))
    assert listed(matches) == brute_force(keys, texts, True, False)


@pytest.mark.parametrize("overlapping", [True, False])
def test_stretches_with_few_matches_between_those_with_many(overlapping):
    keys = ["a", "aab", "abcde"]
    texts = ["." * 5000 + "abcde" + "." * 3190 + "a" * 3071, "aab" * 3000 + "." * 9000, "." * 4000 + "abcde"]
    assert listed(ww.Trie(keys).scan(texts, overlapping)) == brute_force(keys, texts, overlapping, False)


def test_overlapping_candidates_do_not_pile_up(many_threads, monkeypatch):
    widths, keep = [], cpu_scan._keep_leftmost
    monkeypatch.setattr(cpu_scan, "WAVE", 125)
    monkeypatch.setattr(
        cpu_scan, "_keep_leftmost", lambda found, free: widths.append(found.shape[1]) or keep(found, free)
    )
    assert ww.Trie(["a" * 7]).scan(["a" * 9000], overlapping=False).start.tolist() == list(range(0, 8994, 7))
    assert max(widths) == 1000
