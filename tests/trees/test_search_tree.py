import bisect
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.oracles import NUMBERS, arrays_of, awkward, exact, rank_key
from tests.places import everywhere, host, needs_gpu, on_hardware


def check_exactly(place, keys, queries):
    tree = ww.SearchTree(place.put(keys))
    with np.errstate(invalid="ignore"):
        held, asked = [rank_key(key) for key in exact(keys)], [rank_key(query) for query in exact(queries)]
    ordered, placed = sorted(held), place.put(queries)
    assert host(tree.searchsorted(placed)).tolist() == [bisect.bisect_left(ordered, query) for query in asked]
    assert host(tree.searchsorted(placed, "right")).tolist() == [bisect.bisect_right(ordered, query) for query in asked]
    assert host(tree.find(placed)).tolist() == [held.index(query) if query in held else -1 for query in asked]


def check_against_numpy(place, keys, queries):
    tree, order = ww.SearchTree(keys, device=place.device), np.argsort(keys, kind="stable")
    left, right = (np.searchsorted(keys[order], queries, side) for side in ("left", "right"))
    placed = place.put(queries)
    np.testing.assert_array_equal(host(tree.searchsorted(placed)), left, strict=True)
    np.testing.assert_array_equal(host(tree.searchsorted(placed, side="right")), right)
    np.testing.assert_array_equal(host(tree.find(placed)), np.where(left < right, np.append(order, -1)[left], -1))


@everywhere
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_every_pair_of_dtypes_compares_exactly(place, dtype):
    keys = np.random.default_rng(0).permutation(np.tile(awkward(dtype), 2))
    for other in NUMBERS:
        check_exactly(place, keys, awkward(other))


@everywhere
@given(data=st.data())
def test_any_keys_and_queries(place, data):
    keys, queries = (data.draw(st.sampled_from(NUMBERS).flatmap(arrays_of)) for _ in range(2))
    check_exactly(place, keys, queries)


@everywhere
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("edge", [1, 8, 16, 64, 256, 512, 1024, 4096, 8192, 2**16])
def test_sizes_around_nodes_and_levels(place, dtype, edge):
    random = np.random.default_rng(edge)
    for count in (edge - 1, edge, edge + 1):
        keys = random.integers(-count, count + 1, count).astype(dtype)
        queries = random.integers(-count - 2, count + 3, min(count + 31, 2000)).astype(dtype)
        check_against_numpy(place, keys, np.append(queries, np.sort(keys)[-2:]))


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8"])
@pytest.mark.parametrize("pattern", ["random", "sorted", "constant"])
def test_large_batches(place, dtype, pattern):
    random, count = np.random.default_rng(1), place.size(1_200_007, 60_007)
    keys = (random.random(count) * 2**31).astype(dtype)
    keys = {"random": keys, "sorted": np.sort(keys), "constant": np.full_like(keys, keys[0])}[pattern]
    check_against_numpy(place, keys, np.concatenate([keys[::3], (random.random(count // 3) * 2**31).astype(dtype)]))


@everywhere
def test_answers_take_the_shape_of_the_queries(place):
    tree = ww.SearchTree([30, 10, 20], device=place.device)
    assert host(tree.find(place.put([[10, 11], [30, 20]]))).tolist() == [[1, -1], [0, 2]]
    assert host(tree.find(place.put(np.empty((0, 3), int)))).shape == (0, 3)
    assert tree.searchsorted(25) == 2
    assert isinstance(tree.searchsorted(25), np.int64)


@everywhere
@pytest.mark.parametrize("keys", [[], [None, None]])
def test_a_tree_with_no_keys_takes_any_query(place, keys):
    tree = ww.SearchTree(keys, device=place.device)
    assert len(tree) == 0
    assert tree.find([1.5, None]).tolist() == [-1, -1]
    assert tree.searchsorted(np.array([5], "M8[s]")).tolist() == [0]


@everywhere
def test_nulls_keep_their_rows_and_find_nothing(place):
    tree = ww.SearchTree(np.ma.array([5, 0, 7, 5], mask=[1, 1, 0, 0]), device=place.device)
    assert len(tree) == 2
    assert tree.find(np.ma.array([5, 0, 7, 7.5, 7], mask=[0, 0, 0, 0, 1])).tolist() == [3, -1, 2, -1, -1]
    with pytest.raises(ValueError, match=r"queries\[1\] is null"):
        tree.searchsorted([1, None])


@everywhere
def test_the_tree_keeps_its_own_keys(place):
    keys = np.array([3, 1, 2])
    tree = ww.SearchTree(keys, device=place.device)
    assert keys.tolist() == [3, 1, 2]
    keys[:] = 0
    assert tree.find([1, 2, 3]).tolist() == [1, 2, 0]


@everywhere
def test_moving_and_pickling(place):
    keys = np.random.default_rng(2).permutation(1000)
    tree = ww.SearchTree(keys).to(place.device)
    for twin in (tree, tree.to("cpu"), pickle.loads(pickle.dumps(tree))):
        assert twin.find(keys).tolist() == list(range(1000))
    assert pickle.loads(pickle.dumps(tree)).device == place.device
    assert tree.nbytes < 14 * len(tree)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ww.SearchTree([[1, 2]]), ValueError, "keys must have one dimension"),
        (lambda: ww.SearchTree(["a"]), TypeError, r"keys\[0\] is 'a'"),
        (lambda: ww.SearchTree(np.array([1j])), TypeError, "complex128"),
        (lambda: ww.SearchTree([1], device="gpu"), ValueError, "device must be"),
        (lambda: ww.SearchTree([1]).searchsorted([1], "up"), ValueError, "side must be"),
        (lambda: ww.SearchTree([1]).find(np.array([1], "M8[s]")), TypeError, "naive times.*numbers"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@on_hardware
def test_flight_times(place, real_data):
    departures, readings = real_data.flight_times(), real_data.weather_times()
    check_against_numpy(place, departures, np.concatenate([readings, departures]))


@needs_gpu
def test_more_than_two_to_the_31_queries():
    import cupy

    queries, places = cupy.zeros(2**31 + 999, "i4"), [0, 2**31 - 1, 2**31 + 998]
    queries[places[-1]] = 7
    rows = ww.SearchTree(np.array([7, 0], "i4"), device="cuda").find(queries)
    assert [int(rows[place]) for place in places] == [1, 1, 0]


@everywhere
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("count", [1500, 4096, 65_536, 131_073])
def test_keys_that_crowd_together(place, dtype, count):
    random, limits = np.random.default_rng(count), np.iinfo(dtype)
    spread = random.integers(limits.min, limits.max, count, dtype)
    for keys in (spread >> random.integers(0, limits.bits, count, dtype), np.append(spread[2:] % 999, spread[:2])):
        check_against_numpy(place, keys, random.choice(np.append(keys, keys - 1), place.size(1_200_000, 7000)))
