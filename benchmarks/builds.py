"""The rows of builds that are cheap enough for each step of a loop, and of searches in batches of clouds."""

import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, speedup, speedup_in_turns, timed
from benchmarks.on_cpu import threads
from benchmarks.points import pykdtree_on_one_thread, uniform

SEARCHES = 100_000


def times_as_long(result: Result) -> Result:
    return Result(1 / result.figure, result.seconds, result.peer, result.peer_seconds)


def binary_tree(count: int) -> Result:
    import torch

    keys = torch.randint(-(2**31), 2**31 - 1, (count,), dtype=torch.int32, device="cuda")
    tree = ww.BinaryTree(keys)
    agree(torch.equal(tree.inorder(), keys.argsort(stable=True)))
    agree(torch.equal(tree.find(keys), ww.SearchTree(keys).find(keys)))
    return times_as_long(speedup(lambda: ww.BinaryTree(keys), {"torch.sort": keys.sort}, gpu=True))


def build_and_search(count: int) -> Result:
    import torch

    keys, queries = torch.rand(count, device="cuda"), torch.rand(SEARCHES, device="cuda")
    peers = {"torch.sort and searchsorted": lambda: torch.searchsorted(keys.sort().values, queries)}
    agree(torch.equal(ww.SearchTree(keys).searchsorted(queries), *(peer() for peer in peers.values())))
    return speedup_in_turns(lambda: ww.SearchTree(keys).searchsorted(queries), peers, gpu=True)


def kd_tree(count: int) -> Result:
    import torch

    points = torch.as_tensor(uniform(count), device="cuda")
    ww.KDTree(points).check()
    seconds = timed(lambda: ww.KDTree(points), gpu=True)
    return Result(seconds * 1e6, seconds)


def interval_tree(count: int) -> Result:
    """Ranges as in a genome, of which one in a thousand is empty."""
    import torch

    starts = torch.randint(250_000_000, (count,), device="cuda")
    ends, some = starts + torch.randint(1000, (count,), device="cuda"), starts[:100, None]
    overlaps = (starts < some + 5000) & (ends > some) & (starts < ends)
    agree(torch.equal(ww.IntervalTree(starts, ends).count(some[:, 0], some[:, 0] + 5000), overlaps.sum(1)))
    seconds = timed(lambda: ww.IntervalTree(starts, ends), gpu=True)
    return Result(seconds * 1e6, seconds)


def knn_on_gpu(clouds: int, size: int, k: int) -> Result:
    import torch

    points = torch.as_tensor(uniform(clouds * size), device="cuda").view(clouds, size, 3)
    exact = torch.cdist(points[-1].double(), points[-1].double()).topk(k, largest=False).values
    agree(torch.allclose(ww.knn(points, points, k).distances[-1].double(), exact, atol=1e-6))
    peers = {"torch.cdist and topk": lambda: torch.cdist(points, points).topk(k, largest=False)}
    return speedup(lambda: ww.knn(points, points, k), peers, gpu=True)


def knn_on_cpu(clouds: int, size: int, k: int) -> Result:
    points, (peer, one_thread) = uniform(clouds * size).reshape(clouds, size, 3), pykdtree_on_one_thread()

    def theirs() -> list[np.ndarray]:
        return [peer(cloud).query(cloud, k)[0] for cloud in points]

    with threads(1), one_thread:
        agree(np.allclose(ww.knn(points, points, k).distances, theirs(), atol=1e-6))
        return speedup_in_turns(lambda: ww.knn(points, points, k), {"pykdtree": theirs})


def ragged_topk(lists: int, length: int, k: int) -> Result:
    """The lists have from 1 to twice `length` items."""
    import torch

    lengths = torch.randint(1, 2 * length, (lists,), device="cuda")
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    values = torch.rand(max(int(offsets[-1]), lists * length), device="cuda")
    ragged, array = ww.Ragged(values, offsets), values[: lists * length].view(lists, length)
    best = ww.topk(ragged, k).values
    agree(all(torch.equal(best[row], ragged[row].sort(descending=True).values[:k]) for row in range(0, lists, 997)))
    return times_as_long(speedup_in_turns(lambda: ww.topk(ragged, k), {"an array": lambda: ww.topk(array, k)}, True))


for power, must in ((16, 6), (20, 6), (24, 5)):
    add(f"build-binary-2^{power}", "cuda", "x the time", must, 2, binary_tree, 1 << power)
add("build-search-1000", "cuda", "x faster", 0.8, 1.5, build_and_search, 1000)
add("build-search-100000", "cuda", "x faster", 1, 1.5, build_and_search, 100_000)
add("build-kdtree-1000", "cuda", "us", 150, 50, kd_tree, 1000)
add("build-kdtree-100000", "cuda", "us", 500, 200, kd_tree, 100_000)
add("build-intervals", "cuda", "us", 500, 200, interval_tree, 100_000)
add("knn-32x1024", "cuda", "x faster", 10, 25, knn_on_gpu, 32, 1024, 20)
add("knn-16x8192", "cuda", "x faster", 22, 60, knn_on_gpu, 16, 8192, 16)
add("knn-16x1024", "cpu", "x faster", 2.3, 4, knn_on_cpu, 16, 1024, 20)
add("topk-ragged", "cuda", "x the time", 8, 2, ragged_topk, 65_536, 64, 8)
