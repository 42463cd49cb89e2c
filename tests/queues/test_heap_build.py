import heapq

import numpy as np
import pytest

import warpwood as ww
from tests.places import everywhere, host, on_gpus


@everywhere
@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
@pytest.mark.parametrize(
    ("size", "shards"), [(127, 1), (128, 1), (2047, 1), (2048, 1), (9001, 1), (382, 3), (6142, 3), (12_290, 3)]
)
def test_the_layout_is_that_of_heapq(place, dtype, size, shards):
    priorities, items = np.random.default_rng(size).integers(0, 99, size).astype(dtype), 7 * np.arange(size)
    heap = ww.Heap(place.put(priorities), place.put(items), shards)
    heap.check()
    layouts, popped = host(heap.priorities), host(heap.pop(40)[1])
    for shard, rows in enumerate(np.array_split(np.arange(size), shards)):
        entries = list(zip(priorities[rows].tolist(), items[rows].tolist(), strict=True))
        heapq.heapify(entries)
        assert layouts[shard, : rows.size].tolist() == [priority for priority, _ in entries]
        assert popped[shard].tolist() == [item for _, item in sorted(entries)[:40]]


@on_gpus
def test_a_gpu_sorts_for_many_of_the_smallest_of_few_shards(place):
    priorities = np.random.default_rng(0).integers(50, size=700)
    heap = ww.Heap(place.put(priorities), shards=2)
    for k in (300, 999):
        assert host(heap.smallest(k).items).tolist() == priorities.argsort(kind="stable")[:k].tolist()
