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


@everywhere
@pytest.mark.parametrize("dtype", ["?", "i2", "f8"])
@pytest.mark.parametrize(("size", "shards"), [(0, 3), (2, 3), (20, 3), (150_001, 5000)])
def test_short_shards_are_heaps_and_end_in_padding(place, dtype, size, shards, many_threads):
    priorities = np.random.default_rng(size).integers(-9, 9, size).astype(dtype)
    layouts = host(ww.Heap(place.put(priorities), shards=shards).priorities).tolist()
    padding = {"?": True, "i2": 2**15 - 1, "f8": np.inf}[dtype]
    for layout, part in zip(layouts, np.array_split(priorities, shards), strict=True):
        entries = list(zip(part.tolist(), range(part.size), strict=True))
        heapq.heapify(entries)
        assert layout == [priority for priority, _ in entries] + [padding] * (-(-size // shards) - part.size)


@on_gpus
def test_a_gpu_sorts_for_many_of_the_smallest_of_few_shards(place):
    priorities = np.random.default_rng(0).integers(50, size=700)
    heap = ww.Heap(place.put(priorities), shards=2)
    for k in (300, 999):
        assert host(heap.smallest(k).items).tolist() == priorities.argsort(kind="stable")[:k].tolist()
