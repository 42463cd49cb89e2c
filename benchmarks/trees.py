"""The rows of as-of joins, updates and sums."""

import time
from functools import partial

import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, timed, wait_for_gpu
from benchmarks.on_cpu import threads

ROUNDS = 200


def asof(device: str, power: int) -> Result:
    """Times to the nanosecond over a year, as int64. Only pandas' answer stays in sorted order."""
    import pandas as pd

    random, year = np.random.default_rng(0), 365 * 86_400 * 10**9
    columns = [random.integers(0, most, 1 << size) for size in (power - 2, power) for most in (year, 1000)]
    right = pd.DataFrame({"time": columns[0], "group": columns[1], "row": np.arange(columns[0].size)})
    left, joined = pd.DataFrame({"time": columns[2], "group": columns[3]}), []

    def by_pandas() -> None:
        ordered = left.sort_values("time")
        joined[:] = ordered.index, pd.merge_asof(ordered, right.sort_values("time"), on="time", by="group").row

    if device == "cuda":
        import cupy

        columns = list(map(cupy.asarray, columns))

    def ours() -> np.ndarray:
        return ww.SearchTree(columns[0], by=columns[1]).asof(columns[2], by=columns[3])

    peer_seconds, rows = timed(by_pandas), ours()
    agree(np.array_equal((rows.get() if device == "cuda" else rows)[joined[0]], joined[1].fillna(-1)))
    with threads(1):
        seconds = timed(ours, gpu=device == "cuda")
    return Result(peer_seconds / seconds, seconds, "pandas with its sorts, one CPU core", peer_seconds)


def inserts() -> Result:
    import torch

    keys = torch.randint(-(2**62), 2**62, ((1 << 26) + ROUNDS * (1 << 16),), device="cuda")
    first, batches = keys[: 1 << 26], keys[1 << 26 :].split(1 << 16)
    for _ in range(2):  # the first pass warms the memory pools
        tree = ww.SearchTree(first)
        wait_for_gpu()
        start = time.perf_counter()
        for batch in batches:
            tree.insert(batch)
            tree.searchsorted(batch[:1024])
        wait_for_gpu()
        seconds = (time.perf_counter() - start) / ROUNDS
    agree(torch.equal(tree.searchsorted(keys[::64]), torch.searchsorted(keys.sort().values, keys[::64].contiguous())))
    peer_seconds = timed(lambda: ww.SearchTree(first).searchsorted(batches[0][:1024]), gpu=True)
    return Result(peer_seconds / seconds, seconds, "building again", peer_seconds)


def after_updates(device: str) -> Result:
    """2^20 queries, half of them keys, in a tree of 2^24 that has had one key inserted and one removed."""
    random = np.random.default_rng(0)
    keys = random.integers(-(2**62), 2**62, 1 << 24)
    queries = random.permutation(np.concatenate([keys[: 1 << 19], keys[: 1 << 19] + 1]))
    if device == "cuda":
        import cupy

        keys, queries = cupy.asarray(keys), cupy.asarray(queries)
    fresh, updated = ww.SearchTree(keys), ww.SearchTree(keys[:-1])
    updated.insert(keys[-1:])
    updated.remove(keys[-2:-1])
    agree((updated.find(queries) == fresh.find(queries)).all())
    with threads(1):
        seconds, peer_seconds = (timed(partial(tree.find, queries), device == "cuda") for tree in (updated, fresh))
    return Result(seconds / peer_seconds, seconds, "a fresh tree", peer_seconds)


def few_sums() -> Result:
    """The peer pads each range to the longest, and gathers them into one array."""
    import torch

    torch.manual_seed(0)
    keys, values = torch.rand(2, 1 << 26, dtype=torch.float64, device="cuda")
    tree, (ordered, order), lows = ww.SearchTree(keys), keys.sort(), keys[:64].clone()
    highs = lows + 1000 / len(keys)

    def by_torch() -> torch.Tensor:
        firsts, stops = torch.searchsorted(ordered, lows), torch.searchsorted(ordered, highs)
        ranks = firsts[:, None] + torch.arange(int((stops - firsts).max()), device="cuda")
        return torch.where(ranks < stops[:, None], values[order[ranks.clip(max=len(keys) - 1)]], 0).sum(1)

    agree(torch.allclose(tree.sum(values, lows, highs), by_torch()))
    seconds, peer_seconds = timed(partial(tree.sum, values, lows, highs), gpu=True), timed(by_torch, gpu=True)
    return Result(peer_seconds / seconds, seconds, "torch", peer_seconds)


add("tree-asof", "cuda", "x faster", 300, 2000, asof, "cuda", 24)
add("tree-asof", "cpu", "x faster", 2, 4, asof, "cpu", 22)
add("tree-inserts", "cuda", "x faster", 8, 25, inserts)
add("tree-sum-few", "cuda", "x faster", 0.3, 1, few_sums)
for device in ("cpu", "cuda"):
    add("tree-find-updated", device, "x the time", 1.5, 1.1, after_updates, device)
