"""The rows of top-k and decoding inside models: unsorted, replayed, compiled and jitted."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, captured, speedup, speedup_in_turns, timed, wait_for_gpu
from benchmarks.on_cpu import threads
from benchmarks.on_gpu import topk_input

CALLS_PER_GRAPH = 10  # so that the cost of starting a graph is not what is timed
VOCABULARY, TOP = 128_256, 50
SYMBOLS, BEAMS = 2048, 70


def replayed(call: Callable[..., Any], inputs: Sequence[Any]) -> float:
    """The time of a call inside a CUDA graph, which takes the inputs in turn."""
    call(inputs[0])
    with captured() as graph:
        for x in islice(cycle(inputs), CALLS_PER_GRAPH):
            call(x)
    return timed(graph.replay, gpu=True) / CALLS_PER_GRAPH


def unsorted(rows: int, length: int, k: int, dtype: str) -> Result:
    """The passes that a row takes depend on its values, so for a single row each call of the graph has its own."""
    import torch

    inputs = topk_input(CALLS_PER_GRAPH if rows == 1 else rows, length, dtype).split(rows)
    for x in inputs:
        values, indices = ww.topk(x, k, sorted=False)
        expected = x.sort(descending=True, stable=True).indices[:, :k]
        agree(torch.equal(indices.sort().values, expected.sort().values) and torch.equal(values, x.gather(1, indices)))
    seconds = replayed(lambda x: ww.topk(x, k, sorted=False), inputs)
    return Result(seconds * 1e6, seconds, "torch", replayed(lambda x: torch.topk(x, k, sorted=False), inputs))


def quarter_full(k: int, in_order: bool) -> Result:
    import torch

    x = topk_input(256, 131_072)
    lengths = torch.full((len(x),), x.shape[1] // 4, dtype=torch.int32, device="cuda")
    values = ww.topk(x, k, sorted=in_order, lengths=lengths).values
    agree(torch.equal(values.sort(descending=True).values, x[:, : x.shape[1] // 4].topk(k).values))
    seconds = replayed(lambda x: ww.topk(x, k, sorted=in_order, lengths=lengths), [x])
    full = replayed(lambda x: ww.topk(x, k, sorted=in_order), [x])
    return Result(seconds / full, seconds, "full rows", full)


def compiled() -> Result:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # or its workers are still starting while this is timed
    import torch

    x = topk_input(256, VOCABULARY)
    ours, theirs = (torch.compile(lambda x, topk=topk: topk(x, TOP), fullgraph=True) for topk in (ww.topk, torch.topk))
    agree(torch.equal(ours(x).values, theirs(x).values))
    return speedup_in_turns(
        lambda: ours(x), {"torch": lambda: torch.topk(x, TOP), "compiled torch": lambda: theirs(x)}, gpu=True
    )


def jitted() -> Result:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    x = jax.random.normal(jax.random.key(0), (256, VOCABULARY))
    agree(x.device.platform == "gpu", "the devices")
    ours, theirs = jax.jit(lambda x: ww.topk(x, TOP)), jax.jit(lambda x: jax.lax.top_k(x, TOP))
    agree((ours(x).values == theirs(x)[0]).all())
    wait = jax.block_until_ready
    return speedup_in_turns(lambda: wait(ours(x)), {"lax.top_k": lambda: wait(theirs(x))})


def one_call() -> Result:
    import torch

    x = topk_input(1, VOCABULARY)
    agree(torch.equal(ww.topk(x, TOP).values, x.topk(TOP).values))
    peers = {"torch": lambda: (x.topk(TOP), wait_for_gpu())}
    return speedup_in_turns(lambda: (ww.topk(x, TOP), wait_for_gpu()), peers)


@contextmanager
def one_thread() -> Iterator[Any]:
    """For both warpwood and torch, which it gives."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    try:
        with threads(1):
            yield torch
    finally:
        torch.set_num_threads(before)


def topk_on_cpu(shape: tuple[int, int], k: int, dim: int) -> Result:
    with one_thread() as torch:
        x = torch.randn(shape)
        agree(torch.equal(ww.topk(x, k, dim).values, x.topk(k, dim).values))
        return speedup(lambda: ww.topk(x, k, dim), {"torch": lambda: x.topk(k, dim)})


def processor() -> Result:
    """128 beams that have written two tokens of a key."""
    from warpwood.huggingface import TrieLogitsProcessor

    with one_thread() as torch:
        keys, scores = torch.randint(1, 50_257, (100_000, 6)), torch.randn(128, 50_257)
        only_keys, tokens = TrieLogitsProcessor(ww.Trie(keys), 1, 0), torch.nn.functional.pad(keys[:128], (1, 0))
        for width in (1, 2, 3):
            masked = only_keys(tokens[:, :width], scores)
        legal = torch.zeros_like(scores, dtype=torch.bool)
        beams, rows = (keys[:128, None, :2] == keys[:, :2]).all(-1).nonzero(as_tuple=True)
        legal[beams, keys[rows, 2]] = True
        agree(torch.equal(masked, scores.masked_fill(~legal, -torch.inf)))
        result = speedup(lambda: only_keys(tokens[:, :3], scores), {"one copy": scores.clone})
        return Result(1 / result.figure, result.seconds, result.peer, result.peer_seconds)


def _csr_levels(torch: Any, keys: Any) -> list[tuple[Any, Any, int]]:
    """For each depth: where each node's edges start, their symbols, and the most that a node has. An edge is a node."""
    levels, nodes = [], torch.zeros(len(keys), dtype=torch.int64)
    for column in keys.T:
        edges, nodes = torch.unique(nodes * SYMBOLS + column, return_inverse=True)
        degrees = torch.bincount(edges // SYMBOLS)
        levels.append((torch.nn.functional.pad(degrees.cumsum(0), (1, 0)), edges % SYMBOLS, int(degrees.max())))
    return levels


def _beam_steps(torch: Any, trie: ww.Trie, levels: list[tuple[Any, Any, int]], prefixes: Any) -> tuple[Any, Any]:
    """The step after these prefixes, by warpwood and by torch. Both know the most children of a node of that depth."""
    searches, held, depth = prefixes.shape
    nodes, states = torch.zeros(searches, held, dtype=torch.int64), trie.walk(prefixes)
    for (starts, labels, _), column in zip(levels, prefixes.unbind(-1), strict=False):
        nodes = torch.searchsorted(torch.repeat_interleave(starts.diff()) * SYMBOLS + labels, nodes * SYMBOLS + column)
    logits, scores = torch.randn(searches, held, SYMBOLS), torch.randn(searches, held, 1)
    starts, labels, most = levels[depth]

    def ours() -> tuple[Any, Any, Any]:
        k = min(most, BEAMS)
        values, steps = trie.best_steps(logits, states, k)
        best, places = ww.topk((values + scores).view(searches, -1), BEAMS)
        chosen = steps.view(searches, -1).gather(1, places)
        return best, chosen, trie.step(states.gather(1, places // k), chosen)

    def theirs() -> tuple[Any, Any, Any]:
        edges = starts[nodes][..., None] + torch.arange(most)
        is_past = edges >= starts[nodes + 1][..., None]
        steps = labels[edges.clamp_(max=len(labels) - 1)]
        values = logits.gather(2, steps).masked_fill_(is_past, -torch.inf)
        best, places = (values + scores).view(searches, -1).topk(BEAMS)
        return best, steps.view(searches, -1).gather(1, places), edges.view(searches, -1).gather(1, places)

    agree(torch.equal(ours()[0], theirs()[0]) and (ours()[2] >= 0).all())
    return ours, theirs


def beam_step() -> Result:
    """The mean step of 32 beam searches among 1 M ids of 8 symbols. A search starts with one beam."""
    with one_thread() as torch:
        keys = torch.randint(0, SYMBOLS, (1_000_000, 8))
        trie, levels, beams = ww.Trie(keys), _csr_levels(torch, keys), keys[: 32 * BEAMS].view(32, BEAMS, -1)
        steps = (_beam_steps(torch, trie, levels, beams[:, : BEAMS if depth else 1, :depth]) for depth in range(8))
        seconds, peer_seconds = np.mean([(timed(ours), timed(theirs)) for ours, theirs in steps], axis=0)
        return Result(peer_seconds / seconds, seconds, "torch on CSR arrays", peer_seconds)


for shape, targets in {
    (1, VOCABULARY, TOP, "float32"): (13, 8),
    (1, 131_072, 2048, "float32"): (20, 12),
    (64, 50_257, 5000, "float32"): (40, 20),
    (4096, 16_384, 2048, "bfloat16"): (330, 150),
}.items():
    add("topk-unsorted-{}x{}-k{}-{}".format(*shape), "cuda", "us", *targets, unsorted, *shape)
add("topk-lengths-k50", "cuda", "x the time", 0.6, 0.3, quarter_full, TOP, True)
add("topk-lengths-k2048-unsorted", "cuda", "x the time", 0.6, 0.3, quarter_full, 2048, False)
add("topk-compiled", "cuda", "x faster", 5, 10, compiled)
add("topk-jitted", "cuda", "x faster", 6, 15, jitted)
add("topk-one-call", "cuda", "x faster", 3, 5, one_call)
add("topk-4096x8-k2", "cpu", "x faster", 1, 3, topk_on_cpu, (4096, 8), 2, 1)
add("topk-4096x1024-k4-axis0", "cpu", "x faster", 1, 3, topk_on_cpu, (4096, 1024), 4, 0)
add("logits-processor", "cpu", "x the time", 1.5, 1, processor)
add("beam-step", "cpu", "x faster", 1, 3, beam_step)
