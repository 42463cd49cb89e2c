import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.oracles import arrays_of, stable_topk
from tests.places import everywhere, host


@everywhere
@given(data=st.data(), k=st.integers(0, 12), largest=st.booleans(), cuts=st.lists(st.integers(0, 30), max_size=4))
def test_any_cutting_returns_the_answer_of_topk(place, data, k, largest, cuts):
    x = data.draw(arrays_of(np.dtype("f4"), min_size=60, max_size=60)).reshape(2, 30)
    chunks, first, second = np.split(x, sorted(cuts), axis=1), ww.TopK(k, largest), ww.TopK(k, largest)
    for step, chunk in enumerate(chunks):
        (first if step < 2 else second).push(place.put(chunk))
    first.merge(pickle.loads(pickle.dumps(second)))
    values, indices = map(host, first.result())
    np.testing.assert_array_equal(indices, stable_topk(x, k, largest))
    assert values.tobytes() == np.take_along_axis(x, indices, 1).tobytes()


@everywhere
def test_own_indices_are_kept_and_memory_does_not_grow(place):
    best, other = ww.TopK(2), ww.TopK(2)
    best.push(place.put([[1, 7, 3], [9, 0, 0]]), place.put([10, 20, 30]))
    held = best.nbytes
    other.push([[5, 8], [9, 1]], [[40, 50], [60, 70]])
    best.merge(other)
    host(best.result()[0])[:] = 0
    assert [host(part).tolist() for part in best.result()] == [[[8, 7], [9, 9]], [[50, 20], [10, 60]]]
    assert (best.nbytes, len(best), best.device) == (held, 2, place.device)


def test_bad_chunks_change_nothing():
    best = ww.TopK(2)
    assert best.result()[1].tolist() == []
    best.push([[1], [2]])
    for arguments, message in [
        (([1],), "rows of shape"),
        (([[0.5], [1]],), "dtype="),
        (([[1], [1]], [1, 2]), "indices"),
    ]:
        with pytest.raises(ValueError, match=message):
            best.push(*arguments)
    with pytest.raises(ValueError, match="k=2"):
        best.merge(ww.TopK(3))
    assert best.result()[0].tolist() == [[1], [2]]


def test_a_stream_of_mixed_indices_cannot_be_merged():
    mixed = ww.TopK(1)
    mixed.push([9])
    mixed.push([0], indices=[77])
    with pytest.raises(ValueError, match="some chunks with indices"):
        ww.TopK(1).merge(mixed)


@everywhere
def test_many_short_chunks_cost_no_merge_with_all_the_best_each(place, monkeypatch, tmp_path):
    merged, merge = [], ww.TopK._merge_into_last
    monkeypatch.setattr(
        ww.TopK, "_merge_into_last", lambda self, *given: (merge(self, *given), merged.append(self._layout[-1].size))
    )
    x, best = np.random.default_rng(0).integers(0, 50, 2000), ww.TopK(900)
    for chunk in x.reshape(-1, 10):
        best.push(place.put(chunk))
        assert best.nbytes < 2 * 900 * 16
    assert sum(merged) < 12 * x.size
    best.check()
    copy = pickle.loads(pickle.dumps(best))
    best.save(tmp_path / "best.ww")
    for own in (best, copy, ww.load(tmp_path / "best.ww", place.device)):
        np.testing.assert_array_equal(host(own.result()[1]), stable_topk(x, 900, largest=True))
