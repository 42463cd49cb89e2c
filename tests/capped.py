"""Makes calls under a cap on memory. It runs as a process of its own, reads them from stdin, and prints what each did.

Under the cap, a copy of any of the long inputs is a MemoryError. So a ValueError shows that the refusal came first.
"""

import json
import resource
import sys
import tempfile

import numpy as np
import psutil
import pyarrow as pa

import warpwood as ww

ROOM = 400 << 20
N = 100_000


def repeated(shape, value=0):
    return np.broadcast_to(np.array(value, "U1" if isinstance(value, str) else "u1"), shape)


def mapped(size):
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        return np.memmap(file, "u1", "r", shape=size)


def make_structures():
    words = [f"{number:06}" for number in range(N)]
    made = {
        "tree": ww.SearchTree(np.arange(N)),
        "trie": ww.Trie(words),
        "nested": ww.Trie(["a" * length for length in range(1, 33)]),
        "tokens": ww.Trie([[1, 2], [1, 3]]),
        "line": ww.Graph(np.arange(N - 1), np.arange(1, N)),
        "heap": ww.Heap(np.arange(8.0), shards=2),
        "queue": ww.PriorityQueue(),
        "best": ww.TopK(2),
        "spans": ww.IntervalTree(np.zeros(N), np.ones(N)),
        "sums": ww.SumTree(np.ones(9)),
        "frame": pa.table({"start": np.zeros(N, int), "end": np.ones(N, int)}),
        "cloud": ww.KDTree(np.random.default_rng(0).random((N, 2))),
    }
    made["router"] = made["line"].prepare()
    made["queue"].push([1.0])
    made["best"].push([1.0])
    return made


def answers(tree, trie, nested, tokens, line, heap, queue, best, spans, cloud, router, sums, frame):
    few = frame.slice(0, 2)
    parts = (
        tree.in_range(5, 9),
        trie.complete("00001", 2),
        nested.scan("b" * N + "aaa").row,
        tokens.count([[1]]),
        line.within(3, 2)[0],
        line.paths(3, 6)[0],
        heap.priorities,
        queue.peek(9)[0],
        best.result()[0],
        spans.containing(0)[:9],
        cloud.nearest([[0, 0]], 2).rows,
        cloud.within([[0, 0]], 0.01).rows,
        router.distances([0], [5]),
        router.paths(3, 6).routes,
        sums.sample([0.5]),
        np.asarray(ww.join_overlap(few, few, ("start", "end"))["end"]),
        np.asarray(ww.join_window(few, few, "end", window=9, agg={"n": ("end", "sum")})["n"]),
        np.asarray(nested.replace(["ab"], "c")),
    )
    return [part.tolist() for part in parts]


def main():
    ww.set_threads(2)
    structures = make_structures()
    before = answers(**structures)  # this also compiles the kernels, which the cap might not leave room for
    inputs = {"repeated": repeated, "on_disk": mapped(4_000_000_001), "zeros": np.zeros(N, int)}
    cap = psutil.Process().memory_info().vms + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    outcomes = {}
    for call in json.load(sys.stdin):
        try:
            outcome = repr(eval(call, {"np": np, "ww": ww, "N": N, **inputs, **structures}))
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        outcomes[call] = outcome, answers(**structures) == before
    json.dump(outcomes, sys.stdout)


if __name__ == "__main__":
    main()
