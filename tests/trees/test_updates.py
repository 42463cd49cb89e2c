import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from sortedcontainers import SortedList

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, everywhere, host
from tests.trees.test_asof import DIRECTIONS, plain_asof
from warpwood.trees.search_tree.cpu import search_tree as cpu_tree

KEYS = st.integers(0, 60)


class TreeMachine(RuleBasedStateMachine):
    """The model holds (label, key, row)."""

    def __init__(self, place, labels):
        super().__init__()
        self.place, self.labels, self.model, self.row_count = place, labels, SortedList(), 0

    def draw(self, data, keys=KEYS, **sizes):
        pairs = data.draw(st.lists(st.tuples(st.sampled_from(self.labels), keys), **sizes))
        return pairs, [key for _, key in pairs], [label for label, _ in pairs] if len(self.labels) > 1 else None

    def add(self, pairs):
        rows = list(range(self.row_count, self.row_count + len(pairs)))
        self.model.update((*pair, row) for pair, row in zip(pairs, rows, strict=True) if None not in pair)
        self.row_count += len(pairs)
        return rows

    def between(self, label, low, high):
        return [] if None in (label, low) else list(self.model.irange((label, low), (label, high)))

    @initialize(size=st.sampled_from([0, 5, 150]))
    def start(self, size):
        random = np.random.default_rng(size)
        pairs = [
            (self.labels[label], key)
            for label, key in random.integers(0, [min(len(self.labels), 2), 60], (size, 2)).tolist()
        ]
        by = [label for label, _ in pairs] if len(self.labels) > 1 else None
        self.tree = ww.SearchTree([key for _, key in pairs], by, self.place.device)
        self.add(pairs)

    @rule(data=st.data())
    def insert(self, data):
        pairs, keys, by = self.draw(data, st.none() | KEYS, max_size=8)
        assert self.tree.insert(keys, by=by).tolist() == self.add(pairs)

    @rule(data=st.data())
    def remove(self, data):
        pairs, keys, by = self.draw(data, st.none() | KEYS | st.just(0.5), max_size=4)
        gone = [entry for entry in self.model if entry[:2] in pairs]
        assert self.tree.remove(keys, by=by) == len(gone)
        for entry in gone:
            self.model.remove(entry)

    @rule(data=st.data(), width=st.integers(-1, 9), direction=st.sampled_from(DIRECTIONS), equal=st.booleans())
    def ask(self, data, width, direction, equal):
        pairs, keys, by = self.draw(data, KEYS | st.just(30.5), min_size=1, max_size=10)
        tree, highs = pickle.loads(pickle.dumps(self.tree)), [key + width for key in keys]
        inside = [[row for *_, row in self.between(label, key, key + width)] for label, key in pairs]
        assert tree.in_range(keys, highs, by=by).tolist() == inside
        assert tree.count(keys, highs, by=by).tolist() == list(map(len, inside))
        equals = [self.between(label, key, key + 0.25) for label, key in pairs]
        assert tree.find(keys, by=by).tolist() == [entries[0][2] if entries else -1 for entries in equals]
        if by is None or None not in by:
            assert tree.searchsorted(keys, by=by).tolist() == [
                len(self.between(label, -1, key)) for label, key in pairs
            ]
        groups = [self.between(label, -1, 99) for label, _ in pairs]
        places = [
            plain_asof([entry[1] for entry in group], key, direction, 3, equal)
            for group, key in zip(groups, keys, strict=True)
        ]
        expected = [group[place][2] if place >= 0 else -1 for group, place in zip(groups, places, strict=True)]
        assert tree.asof(keys, direction, 3, equal, by=by).tolist() == expected
        assert list(zip(tree.keys.tolist(), tree.rows.tolist(), strict=True)) == sorted(
            entry[1:] for entry in self.model
        )
        assert len(tree) == len(self.model)


@everywhere
@pytest.mark.parametrize("labels", [[0], [5, -7, 2**40, None], ["b", "", "é", None]], ids=["plain", "integers", "text"])
def test_against_a_sorted_list(place, labels):
    run_state_machine_as_test(
        lambda: TreeMachine(place, labels), settings=settings(max_examples=20, stateful_step_count=20)
    )


@everywhere
def test_updates_keep_rows_and_never_round(place):
    tree = ww.SearchTree(place.put(np.array([9, 0], "i1")))
    assert (host(tree.insert(place.put([5, 2, 5]))).tolist(), tree.in_range([0], [9]).tolist()) == (
        [2, 3, 4],
        [[1, 3, 2, 4]],
    )
    for key in (2.5, 128, np.nan):
        with pytest.raises(ValueError, match=r"keys\[1\] has no exact value in int8"):
            tree.insert([1, key])
    assert (tree.remove([5, 7, 5]), len(tree), tree.find([5, 9]).tolist(), tree.insert(1)) == (2, 3, [-1, 0], 5)
    assert (type(tree.keys), tree.keys.dtype, host(tree.keys).tolist()) == (type(place.put([0])), "i1", [0, 1, 2, 9])
    assert tree.in_range(place.put([1, 2]), 99).tolist() == [[5, 3, 0], [3, 0]]
    assert (tree.in_range(0, 2).tolist(), tree.count([None, 0], 5).tolist(), tree.count(0, []).tolist()) == (
        [1, 5],
        [0, 3],
        [],
    )


def test_small_batches_cost_no_rebuild_each_and_memory_comes_back(monkeypatch):
    tree, sorted_keys, build = ww.SearchTree(np.arange(200_000)), [], cpu_tree.build
    monkeypatch.setattr(cpu_tree, "build", lambda *given: sorted_keys.append(given[0].size) or build(*given))
    for step in range(300):
        tree.insert(np.full(20, step))
        tree.remove(np.arange(20) + 1000 + 20 * step)
    assert sum(sorted_keys) < 10 * 200_000
    tree.remove(np.arange(190_000))
    assert tree.nbytes < 14 * len(tree) == 14 * 10_000


@everywhere
@pytest.mark.parametrize("label", [int, str])
def test_new_groups_among_many(place, label):
    tree, rows = ww.SearchTree(np.zeros(1500), [label(3 * number) for number in range(1500)], place.device), {}
    for step in range(8):
        labels = [label(3 * number + 1) for number in range(30 * step, 30 * step + 30)]
        rows |= zip(labels, tree.insert(np.zeros(30), by=labels).tolist(), strict=True)
        assert (len(tree._layout.groups.columns[0].tables) == 1) == (step == 5)
        assert tree.find(np.zeros(len(rows) + 2), by=[*rows, label(6), label(2)]).tolist() == [*rows.values(), 2, -1]
    assert tree.count(0, 1, by=[label(6), label(2)]).tolist() == [1, 0]


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("values", [1, 40, 2**62])
def test_merged_batches_keep_equal_keys_in_row_order(place, values):
    sizes = [2049, 1023, 1, 1024, place.size(300_000, 5000), 1025]
    batches = np.split(np.random.default_rng(0).integers(0, values, sum(sizes)), np.cumsum(sizes)[:-1])
    tree = ww.SearchTree(place.put(batches[0]))
    for done, batch in enumerate(batches[1:], 2):
        tree.insert(place.put(batch))
        tree.check()
        np.testing.assert_array_equal(host(tree.rows), np.argsort(np.concatenate(batches[:done]), kind="stable"))


def test_find_stays_one_launch_after_updates():
    tree, queries = ww.SearchTree(np.arange(1000), device=EMULATOR.device), EMULATOR.put([5, 6, 2000, 2001, 3000])
    tree.insert([2000, 2001]), tree.remove([5, 2001])
    before = emulator.CARD.launches
    assert host(tree.find(queries)).tolist() == [-1, 6, 1000, -1, -1]
    assert emulator.CARD.launches == before + 1


@everywhere
@pytest.mark.parametrize("groups", [None, 3])
def test_runs_of_tombstones_are_skipped(place, groups):
    keys = np.arange(3000)
    by, doomed = None if groups is None else keys % groups, np.r_[0:70, 1000:1300, 1301, 2950:3000]
    tree, left = ww.SearchTree(keys, by, place.device), np.setdiff1d(keys, doomed)
    tree.remove(doomed, by=None if by is None else by[doomed])
    fresh = ww.SearchTree(np.ma.array(keys, mask=np.isin(keys, doomed)), by)
    assert len(tree) == left.size
    for ask in (
        lambda own: own.find(keys, by=by),
        lambda own: own.searchsorted(keys, by=by),
        lambda own: own.asof(keys, by=by),
        lambda own: own.asof(keys, "forward", allow_exact_matches=False, by=by),
        lambda own: own.in_range(keys - 9, keys + 400 * (keys % 500 == 0), by=by),
    ):
        assert ask(tree).tolist() == ask(fresh).tolist()
