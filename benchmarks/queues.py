"""The rows of the heap and the queues. A rate counts the entries that go both in and out in a second."""

import heapq
import itertools
import time
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, speedup, wait_for_gpu
from benchmarks.on_cpu import threads

ROUNDS = 256  # timed together, so that the rare large merges are paid for


def against_argsort(ours: Any, keys: Any) -> Result:
    result = speedup(ours, {"cupy.argsort": keys.argsort}, gpu=True)
    return Result(1 / result.figure, result.seconds, result.peer, result.peer_seconds)


def heap_build() -> Result:
    import cupy

    priorities = cupy.random.default_rng(0).random(1 << 26, dtype=cupy.float32)
    heap = ww.Heap(priorities)
    layout = heap.priorities
    agree((layout[1:] >= layout[(cupy.arange(1, layout.size) - 1) // 2]).all())
    agree((cupy.sort(layout) == cupy.sort(priorities)).all() and (heap.pop(99)[1] == priorities.argsort()[:99]).all())
    return against_argsort(lambda: ww.Heap(priorities), priorities)


def bucket_queue() -> Result:
    import cupy

    priorities = cupy.random.default_rng(0).integers(0, 256, 1 << 24, dtype=cupy.int32)

    def push_and_drain() -> list[Any]:
        buckets = ww.BucketQueue()
        buckets.push(priorities)
        return [buckets.pop()[1] for _ in range(256)]

    agree((cupy.concatenate(push_and_drain()) == priorities.argsort()).all())
    return against_argsort(push_and_drain, priorities)


def _rounds(held: int, batch: int) -> tuple[np.ndarray, np.ndarray]:
    """A queue's first entries, and batches that keep pace with what is popped, as in a simulation."""
    random = np.random.default_rng(0)
    drift = np.arange(ROUNDS)[:, None] * batch / held / 2
    return random.random(held), random.random((ROUNDS, batch)) + drift


def _time_rounds(push: Any, pop: Any, batches: Any, gpu: bool = False) -> tuple[float, Any]:
    """The mean time of a round after the first, and the items that the first gave."""
    push(batches[0])
    items, start = pop(len(batches[0])), time.perf_counter()
    for batch in batches[1:]:
        push(batch)
        pop(len(batch))
    if gpu:
        wait_for_gpu()
    return (time.perf_counter() - start) / (len(batches) - 1), items


def _run(first: Any, batches: Any) -> tuple[float, Any]:
    """The median of five queues."""
    results = []
    for _ in range(5):
        queue = ww.PriorityQueue()
        queue.push(first)
        results.append(_time_rounds(queue.push, lambda k, queue=queue: queue.pop(k)[1], batches, queue.device != "cpu"))
    return sorted(results, key=lambda result: result[0])[2]


def _run_heapq(first: np.ndarray, batches: np.ndarray) -> tuple[float, list[int]]:
    numbers = itertools.count()
    heap = list(zip(first.tolist(), numbers, strict=False))
    heapq.heapify(heap)

    def push(batch: list[float]) -> None:
        for entry in zip(batch, numbers, strict=False):
            heapq.heappush(heap, entry)

    return _time_rounds(push, lambda k: [heapq.heappop(heap)[1] for _ in range(k)], batches[:64].tolist())


def priority_queue_on_cpu() -> Result:
    first, batches = _rounds(1 << 20, 1 << 14)
    with threads(1):
        seconds, popped = _run(first, batches)
    peer_seconds, expected = _run_heapq(first, batches)
    agree(popped.tolist() == expected)
    return Result(peer_seconds / seconds, seconds, "heapq", peer_seconds)


def priority_queue_on_gpu() -> Result:
    import cupy

    first, batches = map(cupy.asarray, _rounds(1 << 24, 1 << 16))
    seconds, popped = _run(first, list(batches))
    agree((popped == cupy.concatenate([first, batches[0]]).argsort()[: 1 << 16]).all())
    return Result(batches.shape[1] / seconds / 1e6, seconds)


def heap_step(size: int, dtype: type) -> Result:
    """Each of 4,096 simulations takes the earliest of its events, and sets it later."""
    random = np.random.default_rng(0)
    times, delays, shards = random.random((4096, size), dtype), random.random(4096, dtype), np.arange(4096)
    heaps = ww.Heap(times)

    def by_heaps() -> np.ndarray:
        now, events = heaps.pop()
        heaps.push(now[:, 0] + delays, events[:, 0])
        return now[:, 0]

    def by_argmin() -> np.ndarray:
        events = times.argmin(axis=1)
        now = times[shards, events]
        times[shards, events] = now + delays
        return now

    agree(all(np.array_equal(by_heaps(), by_argmin()) for _ in range(9)))
    with threads(1):
        return speedup(by_heaps, {"numpy.argmin": by_argmin})


add("heap-step", "cpu", "x faster", 1, 3, heap_step, 1024, np.float64)
add("heap-step-64", "cpu", "x faster", 0.7, 1.5, heap_step, 64, np.float32)
add("heap-build", "cuda", "x the time", 1.5, 0.5, heap_build)
add("priority-queue", "cuda", "M entries/s", 60, 400, priority_queue_on_gpu)
add("bucket-queue", "cuda", "x the time", 12, 5, bucket_queue)
add("priority-queue", "cpu", "x faster", 30, 80, priority_queue_on_cpu)
