import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf

import warpwood as ww
from tests.oracles import NUMBERS, arrays_of, awkward, stable_topk
from tests.places import CPU, everywhere, host, needs_gpu

PATTERNS = ["random", "rising", "falling", "constant", "few values", "mostly -inf", "last bits"]


def make(pattern, shape):
    random = np.random.default_rng(shape)
    x = random.standard_normal(shape, "f4")
    return {
        "random": lambda: x,
        "rising": lambda: np.sort(x),
        "falling": lambda: -np.sort(x),
        "constant": lambda: np.full_like(x, -inf),
        "few values": lambda: np.round(x),
        "mostly -inf": lambda: np.where(random.random(shape) < 0.001, x, -inf),
        "last bits": lambda: (1 + random.integers(0, 300, shape) * 2.0**-23).astype("f4"),
    }[pattern]()


def check(place, x, k, largest=True, placed=None):
    values, indices = map(host, ww.topk(place.put(x) if placed is None else placed, k, largest=largest))
    np.testing.assert_array_equal(indices, stable_topk(x, k, largest), strict=True)
    assert values.dtype == x.dtype
    assert values.tobytes() == np.take_along_axis(x, indices, -1).tobytes()


@everywhere
@given(data=st.data(), largest=st.booleans())
def test_any_short_row(place, data, largest):
    x = data.draw(st.sampled_from(NUMBERS).flatmap(lambda dtype: arrays_of(dtype, max_size=60)))
    check(place, x, data.draw(st.integers(0, x.size)), largest)


@everywhere
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_every_dtype_in_long_rows(place, dtype):
    random, pool = np.random.default_rng(0), awkward(dtype)
    # Few awkward values among many of one, so that the answer reaches well down the order.
    for filler in (pool[0], pool[pool.size // 3], pool[-1]):
        x = np.full((2, 20_011), filler)
        x[:, random.choice(x.shape[1], pool.size, replace=False)] = pool
        for largest in (True, False):
            check(place, x, 90, largest)
    if place.name != "emulator" or dtype in ("u1", "f8"):
        check(place, random.choice(pool, 120_001), 3600)
        check(place, random.choice(pool, (2, 5003)), 4000, largest=False)


@everywhere
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("rows", "length", "k"),
    [
        (9, 1, 1),
        (5, 129, 33),
        (70, 16, 16),
        (9, 61, 5),
        (7, 256, 8),
        (5, 509, 17),
        (3, 96, 96),
        (3, 97, 97),
        (2, 20_000, 384),
        (4, 150_001, 2048),
        (1, 3584, 3584),
        (2, 3585, 3585),
        (2, 7171, 3585),
        (3, 1024, 64),
        (3, 1024, 65),
        (13, 1025, 1),
        (13, 2049, 32),
        (12, 16_384, 32),
        (3, 50_257, 50),
        (1, 8193, 100),
        (1, 131_072, 2048),
        (2, 2049, 2049),
        (4, 9000, 2049),
        (1, 200_003, 5000),
    ],
)
def test_shapes_and_patterns(place, pattern, rows, length, k):
    check(place, make(pattern, (rows, length)), k, largest=k % 2 == 0)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_each_way_in_which_the_cpu_orders_an_answer(dtype):
    pool = awkward(dtype)
    for length, k in ((48, 7), (49, 7), (160, 160), (161, 161), (900, 160), (900, 161)):
        for largest in (True, False):
            check(CPU, np.random.default_rng(k).choice(pool, (3, length)), k, largest)


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("pattern", ["random", "rising", "few values"])
@pytest.mark.parametrize(("rows", "length", "k"), [(1, 3_000_001, 100), (1, 1_500_000, 20_000), (600, 4099, 40)])
def test_large_input(place, pattern, rows, length, k):
    if place.name == "emulator":
        rows, length = min(rows, 14), min(length, 1_200_001 if k == 100 else 60_000)
    check(place, make(pattern, (rows, length)), k)


@everywhere
@pytest.mark.parametrize("skew", [1, 2, 3])
def test_a_row_that_starts_anywhere_ignores_its_neighbours(place, skew):
    x = make("random", (30_000,))
    x[:skew] = x[-skew:] = inf
    x[skew], x[-skew - 1] = 9, 8
    check(place, x[skew:-skew], 5, placed=place.put(x)[skew:-skew])


@everywhere
@pytest.mark.parametrize(
    ("x", "k", "indices"),
    [
        ([7, 9, 3, 9, 9], 2, [1, 3]),
        ([7, 9, 3, 9, 9], 3, [1, 3, 4]),
        ([-inf, -inf, 6, -inf], 3, [2, 0, 1]),
        ([-3, -0.0, 0.0, 8, -0.0], 3, [3, 1, 2]),
        ([2.5, 1.5], 0, []),
        (np.tile(1 + np.array([3, 0, 5, 1]) * 2.0**-23, 50_000), 3, [2, 6, 10]),
    ],
)
def test_cases_that_other_libraries_got_wrong(place, x, k, indices):
    assert host(ww.topk(place.put(np.array(x, "f4")), k)[1]).tolist() == indices


@everywhere
@pytest.mark.parametrize("axis", [0, 1, -3, 2])
def test_any_axis(place, axis):
    x = make("few values", (4, 5, 6))
    values, indices = map(host, ww.topk(place.put(x), 3, axis=axis))
    np.testing.assert_array_equal(indices, np.argsort(-x, axis, kind="stable").take(range(3), axis))
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, axis))


@everywhere
def test_no_rows(place):
    assert [host(part).shape for part in ww.topk(place.put(np.empty((0, 5), "f4")), 2)] == [(0, 2), (0, 2)]


def test_times_rank_nat_highest():
    values, indices = ww.topk(np.array([5, "NaT", -7], "m8[s]"), 2)
    assert (indices.tolist(), values.dtype) == ([1, 0], np.dtype("m8[s]"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([2.5, 1.5], 3), ValueError, "k is 3, but must be from 0 to 2"),
        (([2.5], -1), ValueError, "k is -1"),
        (([2.5], 1.0), TypeError, "k must be an integer"),
        (([2.5], 1, 1), ValueError, "axis 1 does not exist"),
        ((2.5, 1), ValueError, "axis -1 does not exist"),
        (([[1, 2], [3, None]], 1), ValueError, r"x\[1, 1\] is null"),
        ((np.array(["a"]), 1), TypeError, "not text"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        ww.topk(*arguments)


@everywhere
def test_short_ragged_rows_stay_short(place):
    values, indices = ww.topk(ww.Ragged(place.put([4, 6, 5, 1]), place.put([0, 3, 3, 4])), 2)
    assert (values.tolist(), indices.tolist()) == ([[6, 5], [], [1]], [[1, 2], [], [0]])
    assert indices.device == place.device


@everywhere
@pytest.mark.parametrize("k", [0, 5, 100, 4000])
def test_ragged_rows_of_every_size(place, k):
    lengths = [3, 0, 64, 65, 100, 1024, 1500, 2000, 4097, 5000, 8000, 1, 600_001 if k == 5 else 7, 0]
    offsets = np.cumsum([2, *lengths])
    x = make("few values", (offsets[-1] + 3,))
    values, indices = ww.topk(ww.Ragged(place.put(x), place.put(offsets)), k, largest=False)
    rows = np.split(x, offsets)[1:-1]
    assert indices.tolist() == [stable_topk(row, k, largest=False).tolist() for row in rows]
    assert values.tolist() == [np.sort(row)[:k].tolist() for row in rows]


@needs_gpu
def test_a_row_above_two_to_the_31():
    import cupy

    x = cupy.zeros(2**31 + 2**20, "i1")
    places = [2**31 + 5, 7, 2**31 - 1, x.size - 1]
    for place, value in zip(places, (9, 8, 8, 8), strict=True):
        x[place] = value
    assert ww.topk(x, 6)[1].tolist() == [*places, 0, 1]
    assert ww.topk(x, 5000)[1][:6].tolist() == [*places, 0, 1]
