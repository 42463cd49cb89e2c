"""The rows of calls that are so small that their fixed cost is all: eager, compiled, jitted, and one item at a time."""

import heapq
import os
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, speedup_in_turns, timed
from benchmarks.on_gpu import topk_input

KEYS, QUERIES, STEPS = 1 << 20, 4096, 200


def eager_search() -> Result:
    import torch

    keys, queries = torch.rand(KEYS, device="cuda").sort().values, torch.rand(QUERIES, device="cuda")
    tree = ww.SearchTree(keys)
    agree(torch.equal(tree.searchsorted(queries), torch.searchsorted(keys, queries)))
    peers = {"torch": lambda: torch.searchsorted(keys, queries)}
    return speedup_in_turns(lambda: tree.searchsorted(queries), peers, gpu=True)


def eager_topk(rows: int, length: int, k: int) -> Result:
    import torch

    x = topk_input(rows, length)
    agree(torch.equal(ww.topk(x, k).values, x.topk(k).values))
    return speedup_in_turns(lambda: ww.topk(x, k), {"torch": lambda: torch.topk(x, k)}, gpu=True)


def compiled_topk(rows: int, length: int, k: int) -> Result:
    """With a softmax of the values, as in a router of experts."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import torch

    def compiled(topk: Callable[..., Any]) -> Callable[..., Any]:
        def route(x: Any) -> Any:
            values, indices = topk(x, k)
            return values.softmax(-1), indices

        route.__code__ = route.__code__.replace()  # or each side would first try the other's guards
        return torch.compile(route, fullgraph=True, dynamic=False)

    x, ours, theirs = topk_input(rows, length), compiled(ww.topk), compiled(torch.topk)
    agree(torch.allclose(ours(x)[0], theirs(x)[0]))
    return speedup_in_turns(lambda: ours(x), {"compiled torch": lambda: theirs(x)}, gpu=True)


def jax_on_gpu() -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    agree(jax.default_backend() == "gpu", "the devices")
    return jax


def in_loop(ours: Callable[[Any], Any], peer: str, theirs: Callable[[Any], Any], start: Any) -> Result:
    """Each side is a step of `fori_loop`, from the state to the next."""
    jax = jax_on_gpu()
    mine, other = (
        jax.jit(lambda x, step=step: jax.lax.fori_loop(0, STEPS, lambda _, x: step(x), x)) for step in (ours, theirs)
    )
    agree((mine(start) == other(start)).all())
    result = speedup_in_turns(lambda: mine(start).block_until_ready(), {peer: lambda: other(start).block_until_ready()})
    return Result(result.figure, result.seconds / STEPS, peer, result.peer_seconds / STEPS)


def looped_search() -> Result:
    jax = jax_on_gpu()
    keys, queries = (jax.random.uniform(jax.random.key(size), (size,)) for size in (KEYS, QUERIES))
    tree, keys = ww.SearchTree(keys), keys.sort()

    def step_by(search: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: (search(x) * 7919 % KEYS) / KEYS

    theirs = step_by(lambda x: jax.numpy.searchsorted(keys, x, method="scan_unrolled"))
    return in_loop(step_by(tree.searchsorted), "jnp.searchsorted, unrolled", theirs, queries)


def looped_topk(rows: int, length: int, k: int) -> Result:
    jax = jax_on_gpu()

    def step_by(topk: Callable[..., Any]) -> Callable[[Any], Any]:
        def step(x: Any) -> Any:
            values, indices = topk(x, k)
            return x - values[:, -1:] * (indices[:, :1] % 2)

        return step

    x = jax.random.normal(jax.random.key(0), (rows, length))
    return in_loop(step_by(ww.topk), "lax.top_k", step_by(jax.lax.top_k), x)


def few_searches() -> Result:
    random = np.random.default_rng(0)
    keys, queries = np.sort(random.random(KEYS)), random.random(8)
    tree = ww.SearchTree(keys)
    agree((tree.searchsorted(queries) == np.searchsorted(keys, queries)).all())
    return speedup_in_turns(lambda: tree.searchsorted(queries), {"NumPy": lambda: np.searchsorted(keys, queries)})


def one_word() -> Result:
    import marisa_trie

    names, _ = data.places()
    ours, theirs = ww.Trie(names), marisa_trie.Trie(names.to_pylist())
    agree(all(("Lisboa" in trie, "Lisbox" in trie) == (True, False) for trie in (ours, theirs)))
    return speedup_in_turns(lambda: "Lisboa" in ours, {"marisa-trie": lambda: "Lisboa" in theirs})


def one_completion() -> Result:
    """Both sides take the same prefixes in turn, those of random places."""
    import marisa_trie

    names, weights = data.places()
    ours, theirs = ww.Trie(names, weights), marisa_trie.Trie(names.to_pylist())
    keys = theirs.keys()
    weight_of = dict(zip(keys, ours.weights_at(ours.find(keys)).tolist(), strict=True))
    prefixes = [
        key[:4] for key in np.random.default_rng(0).choice([key for key in keys if len(key) >= 4], 101).tolist()
    ]

    def by_warpwood() -> list[list[str]]:
        return [ours.keys_at(ours.complete(prefix, 10)).to_pylist() for prefix in prefixes]

    def by_marisa() -> list[list[str]]:
        return [heapq.nlargest(10, theirs.keys(prefix), key=weight_of.__getitem__) for prefix in prefixes]

    agree(
        all(
            [*map(weight_of.get, a)] == [*map(weight_of.get, b)]
            for a, b in zip(by_warpwood(), by_marisa(), strict=True)
        )
    )
    result = speedup_in_turns(by_warpwood, {"marisa-trie and heapq": by_marisa})
    return Result(result.figure, result.seconds / len(prefixes), result.peer, result.peer_seconds / len(prefixes))


def one_line() -> Result:
    from ahocorasick_rs import AhoCorasick

    names = sorted({name for name in data.places()[0].to_pylist()[:50_000] if len(name) > 4})
    ours, theirs = ww.Trie(names), AhoCorasick(names)
    line = f"The train from {names[99]} was late, and so we drove the rest of the way on a road by the sea."[:80]
    agree(len(ours.scan(line).row) == len(theirs.find_matches_as_indexes(line, overlapping=True)) > 0)
    peers = {"ahocorasick_rs": lambda: theirs.find_matches_as_indexes(line, overlapping=True)}
    return speedup_in_turns(lambda: ours.scan(line), peers)


def one_request(call: str) -> Result:
    """The time of a call that a service makes for each request."""
    random = np.random.default_rng(0)
    if call == "fuzzy":
        words = data.english_words()
        ask, requests = ww.Trie(words).fuzzy, [(word[1:], 1) for word in random.choice(words, 99).tolist()]
    elif call == "address":
        ask, requests = ww.IPTrie(data.networks()).find, [(f"{first}.3.2.1",) for first in range(1, 100)]
    elif call == "nearest":
        ask, requests = ww.KDTree(random.random((KEYS, 3))).nearest, [(point, 5) for point in random.random((99, 3))]
    else:
        router = ww.Graph(*data.new_york_roads()).prepare()
        ask, requests = router.paths, random.integers(len(router), size=(99, 2)).tolist()
    ask(*requests[0])  # or a call that compiles would be the only one timed
    turns = cycle(requests)
    seconds = timed(lambda: ask(*next(turns)))
    return Result(seconds * 1e6, seconds)


add("small-search", "cuda", "x faster", 0.8, 1.3, eager_search)
for shape in ((4096, 64, 2), (64, 256, 8)):
    add("small-topk-{}x{}-k{}".format(*shape), "cuda", "x faster", 1.5, 2.5, eager_topk, *shape)
    add("small-compiled-topk-{}x{}-k{}".format(*shape), "cuda", "x faster", 0.9, 1.2, compiled_topk, *shape)
add("small-looped-search", "cuda", "x faster", 1, 2, looped_search)
add("small-looped-topk-4096x64-k2", "cuda", "x faster", 1.3, 2.5, looped_topk, 4096, 64, 2)
add("small-looped-topk-1x128256-k50", "cuda", "x faster", 3, 5, looped_topk, 1, 128_256, 50)
add("small-search", "cpu", "x faster", 0.35, 1, few_searches)
add("small-contains", "cpu", "x faster", 0.08, 0.3, one_word)
add("small-complete", "cpu", "x faster", 0.8, 2, one_completion)
add("small-scan", "cpu", "x faster", 0.07, 0.25, one_line)
for call, targets in {"fuzzy": (55, 15), "address": (8, 2), "nearest": (30, 8), "paths": (120, 40)}.items():
    add(f"small-{call}", "cpu", "us", *targets, one_request, call)
