"""The rows of a trie that is built or changed at every step."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, timed
from benchmarks.on_cpu import threads


def _on_gpu(array: np.ndarray) -> Any:
    import cupy

    return cupy.asarray(array)


def change_row(call: str, rounds: int) -> Result:
    """The mean of a run of calls with one row each, which is long enough for the trie to join its pieces often."""
    (names, populations), random = data.places(), np.random.default_rng(0)
    rows, expected = random.permutation(len(names))[:rounds].tolist(), populations.copy()
    with threads(1):
        for _ in range(2):  # the first pass loads the kernels
            trie = ww.Trie(names, populations)
            change, weights = getattr(trie, call), [] if call == "remove_rows" else [[7]]
            start = time.perf_counter()
            for row in rows:
                change([row], *weights)
            seconds = (time.perf_counter() - start) / rounds
    expected[rows] = {"set_weights": 7, "add_weights": expected[rows] + 7, "remove_rows": 0}[call]
    agree(np.array_equal(trie.weights_at(np.arange(len(names))), expected))
    return Result(seconds * 1e6, seconds)


def insert_sequences(count: int, size: int, rounds: int, put: Callable[[np.ndarray], Any] = _on_gpu) -> Result:
    """The mean of a run of inserts, with whatever copies and rebuilds fall into it."""
    keys = np.random.default_rng(0).integers(2048, size=(count + size * rounds, 8), dtype=np.int32)
    first, batches = put(keys[:count]), [put(batch) for batch in np.split(keys[count:], rounds)]
    peer_seconds = timed(lambda: ww.Trie(first), gpu=put is _on_gpu)
    for _ in range(2):  # the first pass loads the kernels
        trie = ww.Trie(first)
        trie.find(keys[:1])  # an answer on the host waits for the GPU
        start = time.perf_counter()
        for batch in batches:
            trie.insert(batch)
        trie.find(keys[:1])
        seconds = (time.perf_counter() - start) / rounds
    agree(np.array_equal(trie.find(keys), np.arange(len(keys))))
    return Result(peer_seconds / seconds, seconds, "building", peer_seconds)


def build_small(kind: str, count: int, device: str = "cuda", put: Callable[[np.ndarray], Any] = _on_gpu) -> Result:
    if kind == "words":
        keys = ww.Strings(data.polish_words()[:count], device)
    else:
        keys = put(np.random.default_rng(0).integers(2048, size=(count, 8), dtype=np.int32))
    agree(ww.Trie(keys).find(keys).get().tolist() == list(range(count)))
    seconds = timed(lambda: ww.Trie(keys), gpu=put is _on_gpu)
    return Result(seconds * 1e6, seconds)


add("trie-set-weight", "cpu", "us", 60, 10, change_row, "set_weights", 10_000)
add("trie-add-weight", "cpu", "us", 60, 10, change_row, "add_weights", 10_000)
add("trie-remove-row", "cpu", "us", 1000, 200, change_row, "remove_rows", 5000)
add("trie-insert-100", "cuda", "x faster", 10, 30, insert_sequences, 10**6, 100, 100)
add("trie-build-1000-words", "cuda", "us", 400, 150, build_small, "words", 1000)
add("trie-build-1000-sequences", "cuda", "us", 400, 150, build_small, "sequences", 1000)
add("trie-build-30000-words", "cuda", "us", 1000, 300, build_small, "words", 30_000)
