import pickle
import threading

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import warpwood as ww
from tests.places import everywhere, host, on_hardware
from tests.tries.model import PlainTrie, assert_same
from warpwood.tries.trie import build, updates

KINDS = {
    "text": (st.text("abé", max_size=4), {}),
    "folded": (st.text("sSßé\u0301", max_size=3), {"fold": "accents"}),
    "bytes": (st.lists(st.sampled_from([0, 1, 255]), max_size=4).map(bytes), {}),
    "integers": (st.lists(st.sampled_from([0, 256, 2**31 - 1]), min_size=1, max_size=4), {}),
}


@everywhere
@pytest.mark.parametrize("repeats", ["merge", "keep"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_run_of_updates(place, kind, repeats, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "SPARE_EDGES", 60)
    key, options = KINDS[kind]
    batches, picks = st.lists(st.none() | key, max_size=10), st.lists(st.integers(0, 99), max_size=5)

    class Updates(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.trie = ww.Trie([], device=place.device, repeats=repeats, **options)
            self.model, self.asked = PlainTrie(repeats=repeats, **options), []

        @rule(keys=batches, weight=st.sampled_from([None, None, 3, -2, 0.25]))
        def insert(self, keys, weight):
            weights = None if weight is None or not keys else [weight * (place % 3) for place in range(len(keys))]
            assert self.trie.insert(keys, weights).tolist() == self.model.insert(keys, weights)
            self.asked = keys

        @rule(keys=batches, step=st.integers(2, 5))
        def remove(self, keys, step):
            self.asked = keys + self.model.spellings[::step]
            assert self.trie.remove(self.asked) == self.model.remove(self.asked)

        def some_rows(self, picks):
            rows = [-1, *(row for row, key in enumerate(self.model.spellings) if key is not None)]
            return [rows[pick % len(rows)] for pick in picks]

        @rule(picks=picks)
        def remove_rows(self, picks):
            rows = self.some_rows(picks)
            assert self.trie.remove_rows(rows) == self.model.remove_rows(rows)

        @rule(picks=picks, call=st.sampled_from(["set_weights", "add_weights"]), unit=st.sampled_from([1, 1, -1, 0.5]))
        def reweigh(self, picks, call, unit):
            for either in (self.trie, self.model):
                getattr(either, call)(self.some_rows(picks), [unit * (pick % 7) for pick in picks])

        @rule(saves=st.booleans())
        def copy(self, saves):
            self.trie.check()
            self.trie.save(tmp_path / "trie")
            self.trie = ww.load(tmp_path / "trie", place.device) if saves else pickle.loads(pickle.dumps(self.trie))

        @invariant()
        def answers_agree(self):
            stems = [key[:end] for key in self.model.spellings if key for end in (1, 2, 9)]
            assert_same(self.trie, self.model, self.asked + stems)
            if kind == "integers" and stems:
                assert self.trie.rows_at(self.trie.walk(stems)).tolist() == list(map(self.model.find, stems))

    run_state_machine_as_test(Updates, settings=settings(max_examples=place.size(25, 3), stateful_step_count=15))


@everywhere
def test_keys_that_end_alike_share_nodes_and_nothing_else(place):
    trie = ww.Trie(["tap", "taps", "top", "tops"], device=place.device)
    assert (trie.insert(["tapes"]).tolist(), trie.remove(["tops"])) == ([4], 1)
    assert trie.find(["topes", "taps", "tops", "tapes"]).tolist() == [-1, 1, -1, 4]
    assert trie.count(["ta", "to"]).tolist() == [3, 1]


@everywhere
def test_repeated_keys_that_are_different_things(place):
    towns = ww.Trie(["Springfield", "Salem", "springfield"], [60, 100, 170], place.device, fold="case", repeats="keep")
    assert (towns.complete("s", 9).tolist(), towns.count("spr"), towns.find("SPRINGFIELD")) == ([2, 1, 0], 2, 0)
    assert towns.scan("to Springfield").row.tolist() == [0, 2]
    assert (towns.insert(["Salem"], [5]).tolist(), towns.remove(["SPRINGFIELD"])) == ([3], 2)
    assert towns.starting_with("").tolist() == [1, 3]


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("repeats", ["merge", "keep"])
def test_large_batches_match_a_fresh_build(place, repeats):
    random, count = np.random.default_rng(0), place.size(600_000, 6_000)
    keys, weights = random.integers(0, 60, (count, 4)), random.integers(-9, 9, count)
    trie = ww.Trie(keys[: -count // 20], weights[: -count // 20], place.device, repeats=repeats)
    trie.insert(keys[-count // 20 :], weights[-count // 20 :])
    assert trie._layout.index.is_updated
    fresh = ww.Trie(keys, weights, place.device, repeats=repeats)
    for either in (trie, fresh):
        either.remove(keys[::50])
        either.check()
    assert trie.node_count == fresh.node_count
    np.testing.assert_array_equal(trie.rows_at(trie.walk(keys)), fresh.find(keys))
    np.testing.assert_array_equal(trie.complete([[]], count).values, fresh.complete([[]], count).values)


@everywhere
def test_a_very_deep_key_comes_and_goes(place):
    deep, trie = "x" * 20_000, ww.Trie(["x", "xy"], device=place.device)
    trie.insert([deep, deep + "y"])
    with pytest.raises(ValueError, match="key of 20,001 bytes"):
        trie.scan("xy")
    assert (trie.remove([deep]), trie.find([deep, deep + "y"]).tolist(), trie.remove([deep + "y"])) == (1, [-1, 3], 1)
    assert (trie.node_count, trie.scan("xy").row.tolist()) == (3, [0, 1])


@everywhere
def test_a_removed_key_no_longer_limits_the_logits(place):
    trie = ww.Trie([[0], [1], [2], [900]], device=place.device)
    trie.remove([[900]])
    assert trie.mask([1.0, 2.0, 3.0, 4.0], trie.walk([[]])[0]).tolist() == [1, 2, 3, -np.inf]
    made_up = np.arange(trie._layout.first_state, trie._layout.state_bound + 2)
    assert trie.best_steps(np.zeros((made_up.size, 4)), made_up, 5).symbols.max() == 2


@on_hardware
def test_a_long_run_neither_grows_nor_rebuilds_often(place, monkeypatch):
    rebuilds, rebuild = [], updates.rebuild
    monkeypatch.setattr(updates, "rebuild", lambda *given: rebuilds.append(1) or rebuild(*given))
    keys = [f"{number * 2654435761 % 2**32:x}" for number in range(20_000)]
    trie = ww.Trie(keys, device=place.device)
    start = trie.nbytes
    for key in keys[:1500]:
        trie.remove(key)
        trie.insert(key)
        assert trie.nbytes < 3 * start
    assert 0 < len(rebuilds) < 5
    assert trie.find(keys[1499:1501]).tolist() == [21_499, 1500]


@everywhere
def test_a_failed_update_changes_nothing_then_or_later(place):
    trie = ww.Trie(["a"], [2**62], place.device)
    trie.insert(["b"])
    with pytest.raises(OverflowError, match="row 0"):
        trie.insert(["lost", "a"], [1, 2**62])
    assert trie.insert(["kept"]).tolist() == [2]
    assert trie.keys_at(trie.starting_with("")).tolist() == ["a", "b", "kept"]


@everywhere
@pytest.mark.parametrize("symbol", [-1, 2**31, 2**32 + 2])
def test_a_symbol_out_of_range_is_named(place, symbol):
    trie, keys = ww.Trie([[1, 2]], device=place.device), place.put([[1, 3], [1, symbol]])
    for call in (ww.Trie, trie.insert):
        with pytest.raises(ValueError, match=rf"keys\[1\] holds {symbol};"):
            call(keys)
    assert trie.insert([[1, 3]]).tolist() == [1]


@on_hardware
def test_readers_see_whole_updates(place):
    trie, done, seen = ww.Trie([f"{n}a" for n in range(500)], device=place.device), threading.Event(), set()

    def read():
        while not done.is_set():
            seen.add(tuple(host(trie.count(["", "7x", "499y"])).tolist()))

    reader = threading.Thread(target=read)
    reader.start()
    for _ in range(150):
        trie.insert(["7x", "499y"])
        trie.remove(["7x", "499y"])
    done.set()
    reader.join()
    assert seen <= {(500, 0, 0), (502, 1, 1)}


@everywhere
def test_no_copy_holds_a_removed_spelling(place, tmp_path):
    trie = ww.Trie(["Kept", "Secret", "Also"], device=place.device, fold="case")
    trie.remove(["SECRET"])
    trie.save(tmp_path / "trie")
    assert b"Secret" not in (tmp_path / "trie").read_bytes() + pickle.dumps(trie)
    labels = pickle.loads(pickle.dumps(trie)).to("cpu")._layout.index.automaton.labels
    assert not np.isin(labels & 0xFF, list(b"cr")).any()
