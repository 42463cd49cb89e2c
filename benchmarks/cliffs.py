"""Sweeps for cliffs: times each kind of call at several sizes, on random data and on data that is far from random.

Each line gives the time on random data, and that on each other spread as a multiple of it.
"""

import argparse
import fnmatch
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.harness import timed

RANGE = 1 << 40
SPREADS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "random": lambda random, size: random.integers(0, RANGE, size),
    "sorted": lambda random, size: np.sort(random.integers(0, RANGE, size)),
    "reversed": lambda random, size: np.sort(random.integers(0, RANGE, size))[::-1].copy(),
    "constant": lambda random, size: np.full(size, RANGE // 3),
    "three values": lambda random, size: random.integers(1, 4, size) * (RANGE // 4),
    "skewed": lambda random, size: np.minimum(random.zipf(1.3, size), RANGE - 1),
}


@dataclass
class Source:
    """Makes the arrays of a job, in one spread, on one device."""

    spread: str
    size: int
    device: str
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def put(self, array: np.ndarray) -> Any:
        if self.device == "cpu":
            return array
        import cupy

        return cupy.asarray(array)

    def draw(self) -> np.ndarray:
        return SPREADS[self.spread](self.random, self.size)

    def keys(self) -> Any:
        return self.put(self.draw())

    def floats(self, *shape: int) -> Any:
        return self.put(self.draw().astype(np.float32).reshape(shape or -1))

    def below(self, count: int) -> Any:
        keys = self.draw()
        return self.put(keys % count if self.spread == "skewed" else keys // -(-RANGE // count))

    def sequences(self) -> Any:
        return self.put((self.draw()[:, None] >> np.arange(35, -1, -5) & 31).astype(np.int32))

    def points(self) -> Any:
        """Each axis has the spread, so sorted points lie along a diagonal."""
        return self.put(np.stack([self.draw() for _ in range(3)], axis=1).astype(np.float32))


def tree_build(source: Source) -> Callable[[], Any]:
    keys = source.keys()
    return lambda: ww.SearchTree(keys)


def tree_find(source: Source) -> Callable[[], Any]:
    tree, queries = ww.SearchTree(source.keys()), source.keys()
    return lambda: tree.find(queries)


def tree_asof(source: Source) -> Callable[[], Any]:
    keys, groups, queries, asked = source.keys(), source.below(1000), source.keys(), source.below(1000)
    return lambda: ww.SearchTree(keys, by=groups).asof(queries, by=asked)


def tree_sum(source: Source) -> Callable[[], Any]:
    keys, values = source.keys(), source.floats()
    tree, lows = ww.SearchTree(keys), keys - RANGE // 100
    return lambda: tree.sum(values, lows, keys)


def intervals_count(source: Source) -> Callable[[], Any]:
    starts, points = source.keys(), source.keys()
    ends, later = starts + RANGE // source.size, points + 1
    return lambda: ww.IntervalTree(starts, ends).count(points, later)


def trie_build(source: Source) -> Callable[[], Any]:
    keys = source.sequences()
    return lambda: ww.Trie(keys, repeats="keep")


def trie_find(source: Source) -> Callable[[], Any]:
    keys = source.sequences()
    trie = ww.Trie(keys)
    return lambda: trie.find(keys)


def trie_complete(source: Source) -> Callable[[], Any]:
    """The weights have the spread."""
    keys = Source("random", source.size, source.device).sequences()
    trie, prefixes = ww.Trie(keys, source.keys()), keys[::16, :2].copy()
    return lambda: trie.complete(prefixes, 10)


def topk_sorted(source: Source) -> Callable[[], Any]:
    x = source.floats(16, -1)
    return lambda: ww.topk(x, 50)


def topk_unsorted(source: Source) -> Callable[[], Any]:
    x = source.floats(16, -1)
    return lambda: ww.topk(x, x.shape[1] // 16, sorted=False)


def heap_build(source: Source) -> Callable[[], Any]:
    priorities = source.floats()
    return lambda: ww.Heap(priorities)


def priority_queue(source: Source) -> Callable[[], Any]:
    batches = source.floats(8, -1)

    def fill_and_drain() -> list[Any]:
        queue = ww.PriorityQueue()
        for batch in batches:
            queue.push(batch)
        return [queue.pop(len(batch)) for batch in batches]

    return fill_and_drain


def bucket_queue(source: Source) -> Callable[[], Any]:
    priorities = source.below(64)

    def fill_and_drain() -> None:
        queue = ww.BucketQueue()
        queue.push(priorities)
        while len(queue):
            queue.pop()

    return fill_and_drain


def kdtree_build(source: Source) -> Callable[[], Any]:
    points = source.points()
    return lambda: ww.KDTree(points)


def kdtree_nearest(source: Source) -> Callable[[], Any]:
    tree, queries = ww.KDTree(source.points()), source.points()
    return lambda: tree.nearest(queries, 8)


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (
        *(tree_build, tree_find, tree_asof, tree_sum, intervals_count, trie_build, trie_find, trie_complete),
        *(topk_sorted, topk_unsorted, heap_build, priority_queue, bucket_queue, kdtree_build, kdtree_nearest),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help=f"with wildcards, of: {', '.join(JOBS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--powers", type=int, nargs="+", default=[12, 16, 20], help="the sizes, as powers of two")
    options = parser.parse_args()
    print(f"{'job':<16}{'size':>6}", *(f"{spread:>13}" for spread in SPREADS), sep="")
    for name, job in JOBS.items():
        for power in options.powers if any(fnmatch.fnmatch(name, one) for one in options.names) else ():
            sources = (Source(spread, 1 << power, options.device) for spread in SPREADS)
            usual, *others = (timed(job(source), gpu=options.device == "cuda") for source in sources)
            ratios = (f"{seconds / usual:>13.2f}" for seconds in others)
            print(f"{name:<16}{f'2^{power}':>6}{usual * 1e3:>10.3f} ms", *ratios, sep="", flush=True)


if __name__ == "__main__":
    main()
