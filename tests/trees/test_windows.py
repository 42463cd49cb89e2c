"""Closed ranges, and sums and extremes over ranges, against plain loops."""

import math

import numpy as np
import pandas as pd
import pytest

import warpwood as ww
from tests.oracles import CLOSED, is_inside
from tests.places import everywhere, host, on_gpus
from warpwood.trees.search_tree import windows
from warpwood.trees.search_tree.cuda.windows import CudaWindowKernels

nan, inf = np.nan, np.inf


@everywhere
@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("size", [0, 1, 2, 77, 300])
def test_against_plain_loops_before_and_after_updates(place, is_grouped, size):
    random = np.random.default_rng(size)
    keys, labels = random.integers(0, 40, size + 9), random.integers(0, 3, size + 9) * is_grouped
    lows, asked = random.integers(-4, 84, 40) / 2, random.integers(0, 4, 40) * is_grouped
    highs = lows + random.integers(-2, 50, 40) / 2
    integers = random.integers(-(2**54), 2**54, keys.size)
    floats = np.where(random.random(keys.size) < 0.2, nan, random.integers(-5, 5, keys.size) / 4)

    def by(column):
        return {"by": column} if is_grouped else {}

    tree, living = ww.SearchTree(keys[:size], **by(labels[:size]), device=place.device), list(range(size))
    for closed in CLOSED:
        if closed == "both":
            tree.insert(keys[size:], **by(labels[size:]))
            tree.remove(keys[:1], **by(labels[:1]))
            living = [row for row in range(keys.size) if (keys[row], labels[row]) != (keys[0], labels[0])]
        count = keys.size if closed in ("both", "neither") else size
        inside = [
            [row for row in living if labels[row] == label and is_inside(keys[row], low, high, closed)]
            for low, high, label in zip(lows, highs, asked, strict=True)
        ]
        present = [[row for row in rows if not np.isnan(floats[row])] for rows in inside]
        bounds, options = (place.put(lows), place.put(highs)), {"closed": closed, **by(asked)}
        assert host(tree.count(*bounds, **options)).tolist() == list(map(len, inside))
        assert tree.in_range(*bounds, **options).tolist() == [sorted(rows, key=keys.__getitem__) for rows in inside]
        for call, values, expected in (
            (tree.sum, integers, [sum(integers[rows].tolist()) for rows in inside]),
            (tree.sum, floats, [floats[rows].sum() for rows in present]),
            (tree.argmin, floats, [min(rows, key=floats.__getitem__, default=-1) for rows in present]),
            (tree.argmax, floats, [max(rows, key=floats.__getitem__, default=-1) for rows in present]),
            (tree.argmax, integers, [max(rows, key=integers.__getitem__, default=-1) for rows in inside]),
        ):
            assert host(call(place.put(values[:count]), *bounds, **options)).tolist() == expected


@everywhere
def test_a_sum_knows_nothing_of_what_lies_outside_its_range(place):
    tree = ww.SearchTree([1, 2, 3, 4, 5], device=place.device)
    assert tree.sum([1e17, nan, 1.0, 2.0, inf], [3, 2, 9], [5, 4, 9]).tolist() == [3, 1, 0]
    assert tree.sum([2**53, 1, None, 0, 0], [1], [3], closed="both").tolist() == [2**53 + 1]
    assert tree.sum([2**62] * 5, [4, None], 5).tolist() == [2**62, 0]
    assert tree.sum([2**63 - 1, 2**63 - 1, -(2**63), -(2**63), 2], None, None) == 0
    assert tree.sum(np.array([2**63, 5, 0, 0, 0], "u8"), 2, 4) == 5
    assert tree.sum([True] * 5, 2, None) == 4
    for values in ([2**62] * 5, [-(2**62)] * 5, np.array([2**63, 0, 0, 0, 0], "u8")):
        with pytest.raises(OverflowError, match=r"range\[1\]"):
            tree.sum(values, [4, 1], [4, 4])


@everywhere
def test_durations_add_up(place):
    tree, minutes = ww.SearchTree([1, 2, 3], device=place.device), np.array([20, "NaT", 25], "m8[m]")
    assert tree.sum(pd.Series(minutes.astype("m8[s]")), 0, 4) == np.timedelta64(45, "m")
    np.testing.assert_array_equal(tree.sum(minutes, [2, 2], [3, 4]), np.array([0, 25], "m8[m]"))
    with pytest.raises(OverflowError, match=r"range\[1\]"):
        tree.sum(np.array([-(2**62)] * 3, "m8[s]"), [1, 1], [2, 3])


@everywhere
def test_extremes_of_the_greatest_integers_and_of_times(place):
    tree = ww.SearchTree([1, 2, 3], device=place.device)
    assert tree.argmin([2**63 - 1] * 3, [2, 7], 8).tolist() == [1, -1]
    assert tree.argmax([-(2**63)] * 3, 2, 8) == 1
    assert tree.argmax(np.array([5, "NaT", 4], "M8[s]"), [1, 2, 2], [9, 9, 3]).tolist() == [0, 2, -1]


@on_gpus
def test_float_sums_have_the_same_bits_on_every_device(place):
    random = np.random.default_rng(0)
    keys, values = random.integers(0, 999, 9001), random.normal(size=9001) * 10.0 ** random.integers(-9, 9, 9001)
    values[:2], lows = [inf, -inf], random.integers(-9, 999, 500)
    tree = ww.SearchTree(keys, by=keys % 1)
    tree.remove([5], by=0)
    sums = [one.sum(values, lows, lows + 700, by=0) for one in (tree, tree.to(place.device))]
    assert sums[0].tobytes() == sums[1].tobytes()
    assert tree.sum(np.nan_to_num(values, posinf=0, neginf=0), None, None, by=0) == pytest.approx(
        math.fsum(values[2:][keys[2:] != 5])
    )


def test_a_rolling_sum_follows_the_index_of_a_frame():
    times = pd.to_datetime(["2024-03-01 10:30", "2024-03-01 09:00", "2024-03-01 10:00", "2024-03-01 10:10"])
    trades = pd.DataFrame({"time": times, "symbol": list("AAAB"), "size": [1, 2, 4, 8]}, index=[7, 5, 3, 1])
    tree, hour_ago = ww.SearchTree(trades.time, by=trades.symbol), trades.time - pd.Timedelta("1h")
    sums = tree.sum(trades["size"], hour_ago, trades.time, closed="right", by=trades.symbol)
    assert sums.to_dict() == {7: 5, 5: 2, 3: 4, 1: 8}


def test_errors_name_their_cause():
    tree, torch = ww.SearchTree([1, 2]), pytest.importorskip("torch")
    with pytest.raises(ValueError, match="values has 3 entries, but the tree has 2 rows"):
        tree.sum([1, 2, 3], 0, 9)
    with pytest.raises(TypeError, match="sum takes numbers"):
        tree.sum(np.zeros(2, "M8[s]"), 0, 9)
    with pytest.raises(TypeError, match="gradient"):
        tree.sum(torch.ones(2, requires_grad=True), 0, 9)
    with pytest.raises(ValueError, match="closed must be"):
        tree.count(0, 9, closed="open")


def test_many_sorted_ranges_in_groups_match_shuffled_ones(many_threads):
    random = np.random.default_rng(0)
    keys, lows = random.integers(0, 10**5, 300_000), np.sort(random.integers(-9, 10**5, 200_000))
    tree = ww.SearchTree(keys, by=random.integers(0, 50, keys.size))
    tree.insert(keys[:999], by=random.integers(0, 55, 999))
    asked, order = random.integers(0, 60, lows.size), random.permutation(lows.size)
    for ask in (lambda at, by: tree.count(at, at + 999, by=by), lambda at, by: tree.asof(at, "nearest", by=by)):
        np.testing.assert_array_equal(ask(lows, asked)[order], ask(lows[order], asked[order]))


@on_gpus
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_range_has_one_answer_alone_among_many_and_on_a_gpu(place, is_grouped, monkeypatch):
    random, size = np.random.default_rng(0), 5003
    keys, lows = random.permutation(size), random.integers(-9, size, 200)
    highs = lows + np.append(np.arange(60), random.integers(1200, size=140))
    floats = np.where(random.random(size) < 0.1, nan, random.normal(size=size) * 10.0 ** random.integers(9, size=size))
    floats[:4] = inf, -inf, -0.0, inf
    tree, by = ww.SearchTree(keys, keys % 2 if is_grouped else None), {"by": 1} if is_grouped else {}
    for name, values in (("sum", floats), ("sum", keys), ("argmin", floats), ("argmax", keys % 7)):
        together = getattr(tree, name)(values, lows, highs, **by)
        alone = [getattr(tree, name)(values, low, high, **by) for low, high in zip(lows, highs, strict=True)]
        few = getattr(tree, name)(values, lows[:40], highs[:40], **by)
        on_gpu = getattr(tree.to(place.device), name)(values, lows, highs, **by)
        assert together.tobytes() == np.array(alone).tobytes() == on_gpu.tobytes()
        assert few.tobytes() == together[:40].tobytes()
        with monkeypatch.context() as patched:
            patched.setattr(windows, "LARGE_ON_GPU", 0), patched.setattr(windows, "FEW_ON_GPU", 0)
            gathered = getattr(tree.to(place.device), name)(values, lows[::3], highs[::3], **by)
        assert gathered.tobytes() == together[::3].tobytes()


@on_gpus
def test_a_few_ranges_of_a_large_tree_read_only_their_values(place, monkeypatch):
    size = place.size(windows.LARGE_ON_GPU + 5, 20_011)
    monkeypatch.setattr(windows, "LARGE_ON_GPU", size - 5)
    monkeypatch.setattr(windows, "FEW_ON_GPU", 2)
    monkeypatch.setattr(CudaWindowKernels, "summarise", None)
    random, tree = np.random.default_rng(0), ww.SearchTree(np.arange(size))
    values, moved = random.normal(size=size).astype("f4"), tree.to(place.device)
    for lows, highs in (([3, 7, size - 40], [size // 3, 7, size]), ([5], [5]), (np.zeros(0, int), 9), (1, 99)):
        assert moved.sum(values, lows, highs).tobytes() == tree.sum(values, lows, highs).tobytes()
