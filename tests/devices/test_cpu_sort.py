"""The CPU's sort, and the merge of runs, against NumPy's stable sorts."""

import numpy as np
import pytest

from warpwood.devices.cpu import sort
from warpwood.queues.cpu import records
from warpwood.queues.layout import RECORD

pytestmark = pytest.mark.usefixtures("many_threads")


def spreads(size, dtype):
    random, top = np.random.default_rng(size), np.iinfo(dtype).max
    even = random.integers(0, top, size, dtype, endpoint=True)
    skewed = even >> random.integers(0, 8 * even.itemsize, size).astype(dtype)
    yield from (even, skewed, ~skewed, np.sort(even), np.sort(even)[::-1], even % 3, top - even % 3, even * 0)
    yield np.where(random.random(size) < 0.001, even, top // 2 + even % 100)  # one bucket takes nearly all
    yield even[random.integers(0, size // 9 + 1, size)] // 16 * 16 + even % 16  # clusters about as long as the reach


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_sorting_is_stable_for_any_spread(dtype):
    for size in (*range(36), 1023, 1025, 1033, 5000, sort.IN_CACHE, sort.IN_CACHE + 1, 5 * sort.IN_CACHE):
        for given in spreads(size, np.dtype(dtype)):
            codes, rows = given.copy(), np.arange(size, dtype="u4")
            sort.sort_pairs(codes, rows)
            assert np.array_equal(rows, np.argsort(given, kind="stable"))
            assert np.array_equal(codes, given[rows])


@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("size", [0, 1, 16, 17, 999, 200_000])
@pytest.mark.parametrize("distinct", [1, 7, 300, 10**9])
def test_records_sort_by_code_and_then_arrival(size, distinct):
    random, given = np.random.default_rng(0), np.empty(size, RECORD)
    given["code"], given["arrival"], given["item"] = random.integers(0, distinct, size), random.permutation(size), 5
    assert np.array_equal(records.sort(given), given[np.lexsort((given["arrival"], given["code"]))])
