"""The rows of refs, in a user's own Numba function or CUDA kernel."""

import numba
import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, speedup, speedup_in_turns
from benchmarks.points import uniform
from examples import fill_pits, simulations_in_threads

KEYS, TURNS = 1 << 20, 100_000


def flood() -> Result:
    terrain = fill_pits.hills(2000)
    agree(np.array_equal(fill_pits.fill_pits(terrain), fill_pits.fill_pits_with_heapq(terrain)))
    peers = {"heapq under njit": lambda: fill_pits.fill_pits_with_heapq(terrain)}
    return speedup(lambda: fill_pits.fill_pits(terrain), peers)


def searches() -> Result:
    """Each turn's key depends on the answer before it, as where a batch will not do."""
    keys, queries = np.sort(np.random.default_rng(0).random(KEYS)), np.random.default_rng(1).random(TURNS)

    def loop_of(search):
        @numba.njit
        def loop(keys, queries):
            rank = 0
            for turn in range(TURNS):
                rank = search(keys, queries[(turn + rank) % TURNS])
            return rank

        return loop

    ours = loop_of(numba.njit(lambda tree, key: tree.lower_bound(key)))
    theirs, tree = loop_of(numba.njit(lambda keys, key: np.searchsorted(keys, key))), ww.SearchTree(keys).ref()
    agree(ours(tree, queries) == theirs(keys, queries))
    return speedup_in_turns(lambda: ours(tree, queries), {"np.searchsorted under njit": lambda: theirs(keys, queries)})


def neighbours(k: int) -> Result:
    from numba_kdtree import KDTree

    points, queries = uniform(KEYS), uniform(TURNS, seed=1)

    @numba.njit
    def ours(tree, queries):
        rows, distances, total = np.empty(k, np.int64), np.empty(k, np.float32), 0.0
        for query in queries:
            tree.nearest(query, rows, distances)
            total += distances[-1]
        return total

    @numba.njit
    def theirs(tree, queries):
        total = 0.0
        for query in queries:
            total += tree.query(query, k)[0][0, -1]
        return total

    ref, peer = ww.KDTree(points).ref(), KDTree(points)
    agree(np.isclose(ours(ref, queries), theirs(peer, queries)))
    return speedup(lambda: ours(ref, queries), {"numba-kdtree": lambda: theirs(peer, queries)})


def simulations(shops: int, machines: int, steps: int) -> Result:
    """The peer replays a CUDA graph of a pop, one fused kernel and a push."""
    import cupy

    example = simulations_in_threads
    failures, events = example.start(shops, machines, "cuda")
    stepped = ww.Heap(cupy.asarray(failures), cupy.tile(cupy.arange(machines), (shops, 1)), capacity=machines)
    next_failure = cupy.ElementwiseKernel(
        "int32 time, int64 machine", "int32 next", "next = time + 1 + (time * 40503ll + machine * 9973 + i) % 1021"
    )

    def step() -> cupy.ndarray:
        times, machine = stepped.pop()
        stepped.push(next_failure(times, machine), machine)
        return times

    with cupy.cuda.Stream(non_blocking=True) as stream:
        step()
        stream.begin_capture()
        times = step()
        graph = stream.end_capture()

        def replayed(count: int = steps) -> np.ndarray:
            for _ in range(count):
                graph.launch(stream)
            return times.get()[:, 0]

        agree(np.array_equal(replayed(steps - 1), example.run_on_gpu(events, shops, steps)))
        peers = {"a step at a time, replayed": replayed}
        return speedup(lambda: example.run_on_gpu(events, shops, steps), peers, gpu=True)


add("ref-flood", "cpu", "x faster", 1, 2, flood)
add("ref-search", "cpu", "x faster", 1.5, 3, searches)
add("ref-nearest-1", "cpu", "x faster", 1.5, 3, neighbours, 1)
add("ref-nearest-16", "cpu", "x faster", 1.5, 3, neighbours, 16)
add("ref-simulations", "cuda", "x faster", 1.5, 5, simulations, 65_536, 32, 1000)
