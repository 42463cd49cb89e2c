"""The checks of the queues read their records a block at a time, so faults are planted on both sides of each edge."""

import numpy as np
import pytest

import warpwood as ww
from warpwood.queues import saved as queues

SIZE = 40


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(queues, "BLOCK", 7)


@pytest.mark.parametrize("shards", [None, 3, 13, 60])
@pytest.mark.parametrize("spread", [1, 1000], ids=["ties", "distinct"])
def test_a_child_that_precedes_its_parent_is_found(shards, spread):
    heap = ww.Heap(np.random.default_rng(0).integers(spread, size=SIZE), shards=shards)
    heap.pop(where=np.arange(shards or 1) % 2 == 0)  # leaves spare room between the shards
    heap.check()
    records = heap._layout.nodes
    for start, size in zip(heap._layout.starts(heap._layout.shards), heap.sizes, strict=False):
        for node in range(1, size):
            pair = [start + node, start + (node - 1) // 2]
            records[pair] = records[pair[::-1]]
            with pytest.raises(ValueError, match="parents precede"):
                heap.check()
            records[pair] = records[pair[::-1]]


@pytest.mark.parametrize("popped", [0, 1000], ids=["dense arrivals", "sparse arrivals"])
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("code", 0, "sorted"),
        ("item", -1, "not negative"),
        ("arrival", -1, "has arrived"),
        ("arrival", 10**6, "has arrived"),
        ("arrival", None, "together"),
    ],
)
def test_a_bad_record_is_found_anywhere_in_the_front(popped, field, value, message):
    queue = ww.PriorityQueue()
    queue.push(np.arange(popped + SIZE))
    queue.pop(popped)
    queue.peek(SIZE)  # which sorts them all into the front
    queue.check()
    records = queue._layout.records[-SIZE:]
    for place in range(1, SIZE):
        before = records[field][place]
        records[field][place] = records[field][0] if value is None else value
        with pytest.raises(ValueError, match=message):
            queue.check()
        records[field][place] = before


def test_a_top_k_with_any_k_loads(tmp_path):
    best = ww.TopK(10**30)
    best.push([1, 2])
    best.save(tmp_path / "saved")
    assert ww.load(tmp_path / "saved").result()[0].tolist() == [2, 1]
