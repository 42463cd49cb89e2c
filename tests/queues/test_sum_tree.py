"""A sum tree against running sums, and against itself on the CPU, bit for bit."""

import pickle

import numpy as np
import pytest

import warpwood as ww
from tests.places import everywhere, host, on_gpus


@everywhere
def test_no_row_of_weight_zero_is_given_and_a_large_weight_is_forgotten(place):
    sums = ww.SumTree([1, 0, 3, 0], place.device)
    assert (sums.sample([0, 0.24, 0.25, 1]).tolist(), sums.total, sums.least) == ([0, 0, 2, 2], 4, 1)
    sums.set([1], [1e30])
    sums.set([1, 3, 3, -1], [0, 9, 4, np.nan])
    assert (sums.total, sums.weights_at([3, -1]).tolist()) == (8, [4, 0])
    sums.set(range(4), 0)
    assert (sums.sample([0, 0.5, 1]).tolist(), sums.total, sums.least) == ([-1, -1, -1], 0, np.inf)
    assert ww.SumTree([], place.device).sample(0.5) == -1
    assert ww.SumTree([1e300, 0, 1e-300, 1e-300, 0], place.device).sample([np.nextafter(1, 0), 1]).tolist() == [0, 3]


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("size", [1, 31, 32, 33, 1024, 1025, 40_000])
def test_shares_lie_end_to_end(place, size):
    """Whole weights have exact sums, in any order."""
    random = np.random.default_rng(size)
    weights = random.integers(0, 9, size) * (random.random(size) < 0.7) + np.eye(1, size)[0]
    sums = ww.SumTree(place.put(weights))
    for count, dtype in [(1, "i8"), (50, "i4"), (place.size(20_000, 700), "i8")]:
        rows, new = random.integers(-1, size, count).astype(dtype), random.integers(1, 99, count).astype("f4")
        sums.set(place.put(rows), place.put(new))
        for row, weight in zip(rows[rows >= 0], new[rows >= 0], strict=True):
            weights[row] = weight
        uniforms, running = random.random((count, 2)), weights.cumsum()
        expected = np.searchsorted(running, uniforms * running[-1], side="right")
        np.testing.assert_array_equal(host(sums.sample(place.put(uniforms))), expected)
        np.testing.assert_array_equal(host(sums.weights_at(place.put(expected))), weights[expected])
        assert (host(sums.total), host(sums.least)) == (running[-1], weights[weights > 0].min())
    sums.check()


@on_gpus
def test_the_bits_depend_on_the_weights_alone(place):
    random, size = np.random.default_rng(0), place.size(2_000_000, 5000)
    weights = random.lognormal(sigma=12, size=size) * (random.random(size) < 0.5)
    sums, fresh = ww.SumTree(place.put(random.lognormal(sigma=30, size=size))), ww.SumTree(weights)
    for rows in np.split(random.permutation(size), [1, 200, 900]):
        sums.set(place.put(rows), place.put(weights[rows]))
    edges = (weights.cumsum() / weights.sum())[:: size // 300].clip(max=1)
    uniforms = np.concatenate([edges, np.nextafter(edges, 0), random.random(300)])
    rows = host(sums.sample(place.put(uniforms)))
    np.testing.assert_array_equal(rows, fresh.sample(uniforms))
    assert (host(sums.total), host(sums.least)) == (fresh.total, fresh.least)
    assert weights[rows].all()


BAD_CALLS = [
    (lambda sums, put: sums.set(put([0, 2]), put([5.0, -1])), r"weights\[1\]"),
    (lambda sums, put: sums.set(put([0]), put([np.nan])), r"weights\[0\]"),
    (lambda sums, put: sums.set(put([0, 1]), put([1e308, 1e308])), r"weights\[0\].* 4.49e\+307"),
    (lambda sums, put: sums.set(put([0, 3]), put([5.0, 1])), r"rows\[1\]"),
    (lambda sums, put: sums.set(put([-2]), put([1.0])), r"rows\[0\]"),
    (lambda sums, put: sums.weights_at(put([1, 3])), r"rows\[1\]"),
    (lambda sums, put: sums.sample(put([0.5, 1.5])), r"uniforms\[1\]"),
    (lambda sums, put: sums.sample(put([np.nan])), r"uniforms\[0\]"),
]


@everywhere
@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_a_bad_value_from_the_host_is_raised_at_once(place, call, message):
    sums = ww.SumTree([1, 0, 3], place.device)
    with pytest.raises(ValueError, match=message):
        call(sums, np.array)
    assert sums.weights_at([0, 1, 2]).tolist() == [1, 0, 3]
    sums.check()


@on_gpus
@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_a_bad_value_on_a_gpu_stops_the_tree(place, call, message):
    sums = ww.SumTree(place.put([1.0, 0, 3]))
    call(sums, place.put)
    assert np.isnan([host(sums.total), host(sums.least)]).all()
    with pytest.raises(ValueError, match=message):
        sums.sample(place.put([0.5]))
    sums.check()
    assert host(sums.total) == 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ww.SumTree([1, -1]), ValueError, r"weights\[1\]"),
        (lambda: ww.SumTree([1, np.inf]), ValueError, r"weights\[1\]"),
        (lambda: ww.SumTree([1, None]), ValueError, "null"),
        (lambda: ww.SumTree([[1]]), ValueError, "one dimension"),
        (lambda: ww.SumTree(np.array([1], "m8[s]")), TypeError, "must hold numbers"),
        (lambda: ww.SumTree([1]).set([0.0], [1]), TypeError, "rows must hold integers"),
        (lambda: ww.SumTree([1]).set([0], [1, 2]), ValueError, "weights has shape"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@everywhere
def test_copies_and_files(place, tmp_path):
    sums = ww.SumTree([1, 0, 3], place.device)
    sums.save(tmp_path / "saved")
    for twin in (pickle.loads(pickle.dumps(sums)), ww.load(tmp_path / "saved", place.device)):
        twin.set([1], [4])
        assert (twin.total, sums.total, repr(twin)) == (8, 4, f"SumTree(3 rows, device={place.device!r})")
