"""Each way in which the CPU finds the best of a row, against one stable sort."""

import numpy as np
import pytest

import warpwood as ww
from tests.oracles import awkward, stable_topk
from warpwood.devices.cpu.jit import unsigned
from warpwood.devices.cpu.order import bits_of, order_of
from warpwood.devices.cpu.vectors import FLAGS
from warpwood.queues.cpu import topk_select


def rows_of(shape, dtype):
    random, pool = np.random.default_rng(0), awkward(np.dtype(dtype))
    spread = random.integers(0, 120 if pool.itemsize == 1 else 30_000, shape).astype(dtype)
    return spread, np.sort(spread), np.sort(spread)[..., ::-1], np.zeros(shape, dtype), random.choice(pool, shape)


def check(x, ks):
    for largest in (True, False):
        order = stable_topk(x, x.shape[-1], largest)
        for k in ks:
            values, indices = ww.topk(x, k, largest=largest)
            assert np.array_equal(indices, order[..., :k])
            assert values.tobytes() == np.take_along_axis(x, indices, -1).tobytes()


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8", "u8"])
def test_every_share_of_many_rows(dtype):
    for length in (32, 33, 63, 64, 65, 128, 256, 257, 1000, 4099):
        ks = {1, 5, 16, 32, length // 10, length // 3, length - 1, length}
        for x in rows_of((40, length), dtype):  # enough rows that some samples set the threshold too high
            check(x, ks)


@pytest.mark.usefixtures("many_threads")
def test_large_shares_of_a_long_row():
    for x in rows_of((600_001,), "f4"):
        check(x, (70, 3000, 15_000, 60_000, 590_000))


@pytest.mark.parametrize("k", [1, 50, 300])
def test_a_threshold_that_lets_too_many_through_is_raised(k):
    for x in rows_of((5001,), "f4"):
        capacity = topk_select.CAPACITY_PER_K * k + 2 * FLAGS
        scratch, every_code = topk_select.make_scratch.py_func(bits_of(x), capacity), (unsigned(0), unsigned(2**32 - 1))
        count = topk_select._collect(bits_of(x), every_code, unsigned(k), order_of(x.dtype), scratch, unsigned(0))
        found = scratch.positions[:count]
        assert np.array_equal(found[stable_topk(x[found], k)], stable_topk(x, k))
