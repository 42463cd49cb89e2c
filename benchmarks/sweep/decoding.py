"""Tries of token sequences. The plain way keeps a dense table of children, which a small vocabulary allows."""

from functools import cache, partial
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.sweep.entries import ARRAYS, Given, Job, entry

SYMBOLS, LENGTH = 256, 3


@cache
def _table(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct keys; the children of each node, with a last row for -1; and the row at each node."""
    codes = np.random.default_rng(0).choice(SYMBOLS**LENGTH, count, replace=False)
    keys, nodes = np.stack(np.unravel_index(codes, (SYMBOLS,) * LENGTH), 1), np.zeros(count, int)
    children, used = np.full((LENGTH * count + 2, SYMBOLS), -1, np.int32), 1
    for symbols in keys.T:
        edges, numbers = np.unique(nodes * SYMBOLS + symbols, return_inverse=True)
        children.flat[edges], nodes, used = used + np.arange(len(edges)), used + numbers, used + len(edges)
    rows = np.full(len(children), -1)
    rows[nodes] = np.arange(count)
    return keys, children, rows


class Beams:
    """Each has written the first symbol of a key."""

    def __init__(self, given: Given) -> None:
        keys, children, rows = _table(given.held // 64)
        self.trie, self.children, self.rows = ww.Trie(given.array(keys)), given.array(children), given.array(rows)
        self.keys = given.array(keys[given.below(len(keys))])
        self.states, self.nodes = self.trie.walk(self.keys[:, :1]), self.children[0, self.keys[:, 0]]


@entry("Trie", ARRAYS, name="Trie of sequences")
def build(given: Given) -> Job:
    keys = given.array(given.below(SYMBOLS, given.size, LENGTH))
    places = given.array(SYMBOLS ** np.arange(LENGTH))
    plain = lambda: len(given.xp.unique_inverse((keys * places).sum(1))[0])  # noqa: E731
    return Job(partial(ww.Trie, keys), "unique", plain, len)


@entry("Trie.walk Trie.rows_at", ARRAYS)
def walk(given: Given) -> Job:
    beams = Beams(given)

    def plain() -> Any:
        nodes = 0
        for symbols in beams.keys.T:
            nodes = beams.children[nodes, symbols]
        return beams.rows[nodes]

    return Job(lambda: beams.trie.rows_at(beams.trie.walk(beams.keys)), "a table", plain)


@entry("Trie.step", ARRAYS)
def step(given: Given) -> Job:
    beams, symbols = Beams(given), given.array(given.below(SYMBOLS))
    ours = partial(beams.trie.step, beams.states, symbols)
    return Job(lambda: ours() >= 0, "a table", lambda: beams.children[beams.nodes, symbols] >= 0)


def masked(given: Given) -> tuple[Beams, Any, Any]:
    beams, logits = Beams(given), given.array(given.floats(given.size, SYMBOLS))
    return beams, logits, lambda: given.xp.where(beams.children[beams.nodes] >= 0, logits, -np.inf)


@entry("Trie.mask", ARRAYS, 1 << 15)
def mask(given: Given) -> Job:
    beams, logits, plain = masked(given)
    return Job(partial(beams.trie.mask, logits, beams.states), "a table and where", plain)


@entry("Trie.best_steps", ARRAYS, 1 << 15)
def best_steps(given: Given) -> Job:
    beams, logits, plain = masked(given)
    ours = partial(beams.trie.best_steps, logits, beams.states, 1)
    return Job(ours, "a table, where and select", lambda: given.topk(plain(), 1), lambda steps: steps.symbols)


@entry("TrieLogitsProcessor.__call__ warpwood.huggingface.TrieLogitsProcessor", ("torch",), 1 << 15)
def processor(given: Given) -> Job:
    from warpwood.huggingface import TrieLogitsProcessor

    beams, logits, plain = masked(given)
    ours, tokens = TrieLogitsProcessor(beams.trie, 1, 0), beams.keys[:, [0, 0]]  # the prompt is one token
    ours(tokens[:, :1], logits)
    return Job(partial(ours, tokens, logits), "a table and where", plain)
