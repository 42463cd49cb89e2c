"""One item, or a few, get the answers that they get in a large batch, on both sides of each limit on "few"."""

import numpy as np
import pytest

import warpwood as ww
from warpwood.core.strings.read import FEW_STRINGS
from warpwood.devices import open_backend
from warpwood.devices.cpu.backend import FEW_INTEGERS
from warpwood.devices.cpu.primitives import FEW_KEYS, FEW_POSITIONS
from warpwood.devices.cpu.primitives import GRAIN as PRIMITIVES_GRAIN
from warpwood.devices.steps import FEW_SORTED, sort_by
from warpwood.trees.search_tree.cpu.descent import GRAIN as SEARCH_GRAIN
from warpwood.tries.ip_trie.cpu.ip import BLOCK
from warpwood.tries.trie import queries
from warpwood.tries.trie.cpu.scan import GRAIN as SCAN_GRAIN
from warpwood.tries.trie.cpu.text import SHORT_TEXT


def words(count, seed):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(list("abABéß"), random.integers(1, 6))) for _ in range(count)]


@pytest.fixture(params=["plain", "folded", "repeats", "updated", "folded and updated"])
def trie(request):
    fold, repeats = "accents" if "folded" in request.param else None, "keep" if request.param == "repeats" else "merge"
    trie = ww.Trie([*words(300, 0), None], np.arange(301) % 7, fold=fold, repeats=repeats)
    if "updated" in request.param:
        trie.find("a"), trie.complete("a", 1), trie.keys_at(0)  # so that the old layout has its views
        trie.insert(words(20, 1))
        trie.insert("Éé")
        trie.remove(words(20, 0))
    return trie


def test_one_string_gets_what_it_gets_in_a_batch(trie):
    batch = ["", *words(40, 2)]
    for ask in (trie.find, trie.longest_prefix, trie.count, trie.match_length):
        answers = [ask(word) for word in batch]
        assert {type(answer) for answer in answers} == {np.int64}
        assert answers == ask(batch).tolist()
        for count in (FEW_STRINGS, FEW_STRINGS + 1):
            assert answers[:count] == ask(batch[:count]).tolist()
    assert [word in trie for word in batch] == (trie.find(batch) >= 0).tolist()
    for k in (None, 2):
        rows, distances = trie.fuzzy(batch, 1, k)
        singly = [tuple(part.tolist() for part in trie.fuzzy(word, 1, k)) for word in batch]
        assert singly == list(zip(rows.tolist(), distances.tolist(), strict=True))


def test_one_bytes_object():
    trie = ww.Trie([b"\xff\0", b""])
    assert [trie.find(key) for key in (b"\xff\0", b"", b"\xff")] == [0, 1, -1]
    assert ww.Trie([b"\xa9"]).scan("é".encode()).start.tolist() == [1]
    with pytest.raises(TypeError, match="holds text, but the trie's keys are bytes"):
        trie.find("a")


@pytest.mark.parametrize("count", [0, 1, queries.FEW_QUERIES, queries.FEW_QUERIES + 1])
def test_one_kernel_call_gives_what_the_steps_give(trie, count, monkeypatch):
    prefixes, rows = ["", None, *words(count, 3)][:count], np.arange(count) * 7 % 302 - 1

    def ask():
        most = queries.FEW_ITEMS // max(count, 1)
        return [trie.complete(prefixes, k).tolist() for k in (0, 3, most, most + 1)], trie.keys_at(rows).to_pylist()

    at_once = ask()
    monkeypatch.setattr(queries, "FEW_QUERIES", -1)
    assert at_once == ask()


@pytest.mark.parametrize("fold", [None, "case"])
@pytest.mark.parametrize("length", [queries.FEW_ITEMS, queries.FEW_ITEMS + 1])
def test_a_key_that_just_fills_the_room_for_few_or_does_not_fit(length, fold):
    assert ww.Trie(["a", "B" * length], fold=fold).keys_at(1) == "B" * length


@pytest.mark.parametrize("size", [0, 9, SHORT_TEXT, SHORT_TEXT + 1, 2 * SCAN_GRAIN - 1, 2 * SCAN_GRAIN])
@pytest.mark.parametrize("letter", ["xx", "é"])
def test_one_text_has_the_matches_that_it_has_in_a_batch(trie, letter, size):
    text = f"Ab {letter}a ab "[:size] if size < 10 else f"Ab {letter}a ".ljust(size - 2 - (letter == "é")) + "ab"
    for options in ((True, False), (False, True)):
        alone, second = trie.scan(text, *options), trie.scan([" " * (SHORT_TEXT + 1), text], *options)
        assert not alone.text.any()
        assert all(np.array_equal(one, other) for one, other in zip(alone[1:], second[1:], strict=True))
        assert all(column.flags.writeable and column.flags.c_contiguous for column in alone)


@pytest.mark.parametrize("count", [1, SEARCH_GRAIN, SEARCH_GRAIN + 1])
@pytest.mark.parametrize("dtype", ["i4", "f4", "u8", "m8[7h]"])
def test_few_and_many_searches(dtype, count):
    keys, wanted = (np.arange(100) * 3).astype(dtype), (np.arange(count) * 7 % 400).astype(dtype)
    assert np.array_equal(ww.SearchTree(keys).searchsorted(wanted), np.searchsorted(keys, wanted))


@pytest.mark.parametrize("count", [BLOCK, BLOCK + 1])
def test_addresses_on_both_sides_of_a_block(count):
    table, addresses = ww.IPTrie(["10.0.0.0/8", "::/1"]), ["::1", "10.0.0.1", None] * count
    assert table.find(addresses[:count]).tolist() == ([1, 0, -1] * count)[:count]
    with pytest.raises(ValueError, match=rf"addresses\[{count - 1}\] is '-'"):
        table.find([*addresses[: count - 1], "-"])


@pytest.mark.parametrize("extra", [0, 1])
def test_primitives_of_few_and_of_many(extra):
    backend, random = open_backend("cpu"), np.random.default_rng(0)
    primitives = backend.primitives
    for dtype in ("u8", "f4"):
        keys = random.integers(9, size=FEW_KEYS + extra).astype(dtype)
        assert np.array_equal(primitives.argsort(keys), np.argsort(keys, kind="stable"))
        assert np.array_equal(primitives.argsort(keys, reverse=True), np.argsort(9 - keys, kind="stable"))
    first, second = random.integers(-2, 3, (2, FEW_SORTED + extra))
    assert np.array_equal(sort_by(backend, first, second), np.argsort(9 * first + second, kind="stable"))
    for least in (0, -1):
        positions = np.arange(FEW_POSITIONS + extra) + least
        assert np.array_equal(primitives.take(np.arange(99), positions, -1), positions)
    numbers = np.arange(FEW_INTEGERS + extra)
    assert backend.check_range(numbers, 99) == (None, None, numbers.max(), numbers.sum())
    assert backend.check_range(numbers, 4)[:2] == (5, 5)
    numbers = np.arange(8 * PRIMITIVES_GRAIN - 1 + extra)
    assert np.array_equal(primitives.add(numbers, 2), numbers + 2)
    assert np.array_equal(primitives.offsets(numbers)[1:], np.cumsum(numbers))
