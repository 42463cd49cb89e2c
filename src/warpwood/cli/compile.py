"""`warpwood compile`: makes each structure's common calls once, which leaves their kernels in the caches.

A kernel is compiled for each dtype, and on the CPU a large input takes other kernels than a small one. So each job runs
at two sizes, on the usual dtypes. Whatever it leaves out is still compiled on first use.
"""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable

import numpy as np

import warpwood as ww
from warpwood.cli.output import Output
from warpwood.cli.terminal import pick_device
from warpwood.devices.notice import notice

SIZES = (1 << 8, 1 << 18)


def run_compile(families: list[str], device: str, as_json: bool) -> None:
    if unknown := [family for family in families if family not in JOBS]:
        raise ValueError(f"{unknown[0]!r} is no family; they are {', '.join(JOBS)}")
    notice.is_wanted = False
    devices = dict.fromkeys(["cpu", pick_device(device)[0]])  # a GPU's calls use some of the CPU's kernels too
    output = Output(["family", "device", "seconds"], as_json)
    for family in families or JOBS:
        for name in devices:
            start = time.perf_counter()
            for size in SIZES:
                JOBS[family](np.random.default_rng(0), size, name)
            output.write([family], [name], [round(time.perf_counter() - start, 1)])


def _joins(random: np.random.Generator, size: int, device: str) -> None:
    from warpwood.arrays.frames import as_table

    times, symbols = random.integers(0, size, size), random.choice(["a", "b"], size)
    for keys in (times.view("M8[us]"), np.sort(times).view("M8[ns]"), times / 2):
        frame = as_table({"on": keys, "by": symbols, "number": times, "small": times.astype("f4")})
        ww.join_asof(frame, frame, "on", by="by", direction="nearest", device=device)
        ww.join_asof(frame, frame, "on", by="number", device=device)
        agg = {how: ("small", how) for how in ("mean", "std", "max", "last")} | {"sum": ("number", "sum")}
        ww.join_window(frame, frame, "on", by="by", window=(None, 0), agg=agg, device=device)
        ww.join_overlap(frame, frame, ("on", "on"), by="by", how="left", closed="both", device=device)


def _trees(random: np.random.Generator, size: int, device: str) -> None:
    numbers, labels = random.integers(0, size, size), random.choice(["a", "b"], size)
    for keys in (numbers.astype(code) for code in ("i4", "i8", "f4", "f8", "M8[us]")):
        later = (numbers + 1).astype(keys.dtype)
        for by in (None, labels):
            tree, spans = ww.SearchTree(keys, by, device), ww.IntervalTree(keys, later, by, device=device)
            tree.asof(np.sort(keys), "nearest", by=by)
            tree.in_range(keys, later, by=by)
            tree.sum(numbers, keys, None, by=by)
            spans.overlapping(keys, later, by=by)
            first = None if by is None else by[0]
            tree.insert(keys[:2], by=first)
            tree.remove(keys[2], by=first)
            tree.find(keys, by=by)


def _tries(random: np.random.Generator, size: int, device: str) -> None:
    numbers = random.integers(0, 10**9, size)
    words = numbers.astype(str).tolist()
    for trie in (ww.Trie(words, numbers, device), ww.Trie(words, device=device, fold="accents")):
        trie.find(words)
        trie.keys_at(trie.complete(words[:9], 3, max_distance=1))
        trie.complete(words[:9], 3)
        trie.fuzzy(words[: size // 16], 1)
        trie.scan(words * 5)
        trie.insert(["new"])
        trie.remove(words[:1])
    tokens = random.integers(0, 99, (size, 3))
    trie, logits = ww.Trie(tokens, device=device), random.random((4, 100), np.float32)
    states = trie.step(trie.walk(tokens[:4, :1]), tokens[:4, 1])
    trie.mask(logits, states)
    trie.best_steps(logits, states, 2)
    ww.IPTrie(["10.0.0.0/8", "::/1"], device).find(["10.0.0.1", "::1"])


def _queues(random: np.random.Generator, size: int, device: str) -> None:
    for values in (random.integers(0, size, size).astype(code) for code in ("i8", "f4", "f8")):
        for k, rows in ((2, values.reshape(-1, 8)), (50, values), (size // 2, values)):
            ww.TopK(k, device=device).push(rows)
            ww.topk(rows, k)
        for queue in (ww.PriorityQueue(device=device), ww.Heap(values, device=device)):
            queue.push(values[:99])
            queue.pop(9)
        buckets = ww.BucketQueue(9, device=device)
        buckets.push(values)
        buckets.pop()


def _points(random: np.random.Generator, size: int, device: str) -> None:
    for dtype in (np.float32, np.float64):
        for points in (random.random((size, dimensions)).astype(dtype) for dimensions in (2, 3)):
            tree = ww.KDTree(points, device=device)
            for k in (1, 8, 16):
                tree.nearest(points, k)
            tree.within(points, 1 / size)


def _graphs(random: np.random.Generator, size: int, device: str) -> None:
    line = np.arange(min(size, 1 << 12))
    for weights in (random.integers(1, 9, line.size), random.random(line.size)):
        graph = ww.Graph(line, line + 1, weights, directed=False, device=device)
        graph.within(line[:9], 9)
        graph.nearest(line[:9])
        for routing in (graph, graph.prepare()) if importlib.util.find_spec("pymetis") else (graph,):
            routing.distances(line[:99])
            routing.distances(line[:9], line[:9])
            routing.paths(line[:9], line[1:10])


JOBS: dict[str, Callable[[np.random.Generator, int, str], None]] = {
    "joins": _joins,
    "trees": _trees,
    "tries": _tries,
    "queues": _queues,
    "points": _points,
    "graphs": _graphs,
}
