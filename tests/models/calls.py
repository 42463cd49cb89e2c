"""Every call that can be traced, each as a function of its arrays, with two different batches to give it."""

import numpy as np

import warpwood as ww


def traceable_calls(device):
    """By name: a function, and a maker of its arguments for a batch of some size. All fit JAX's 32 bits."""
    rng = np.random.default_rng(0)
    keys, labels = rng.integers(0, 40, 60).astype("f4"), rng.integers(0, 3, 60)
    tree, binary = ww.SearchTree(keys, device=device), ww.BinaryTree(keys, device=device)
    grouped = ww.SearchTree(keys, by={"a": labels, "b": labels % 2}, device=device)
    spans = ww.IntervalTree(keys, keys + labels, device=device)
    trie = ww.Trie([[0], [0, 1], [2, 1], [2, 2], [1, 0, 2]], device=device)
    table = ww.IPTrie(["0.0.0.0/30", "0.0.0.0/29", "::/1"], device=device)
    known = trie.walk([[], [0], [2], [1, 0], [1, 1]]).astype("i4")

    def numbers(size):
        return rng.integers(0, 40, size).astype("f4")

    def symbols(*shape):
        return rng.integers(0, 3, shape).astype("i4")

    def logits(size):
        return rng.standard_normal((size, 5)).astype("f4")

    def clouds(size):
        return rng.standard_normal((size, 6, 3)).astype("f4")

    def decoding(size):
        return logits(size), rng.choice(known, size)

    return {
        "topk": (lambda x: ww.topk(x, 2), lambda n: [logits(n)]),
        "topk along 0": (lambda x: ww.topk(x, 2, 0, False), lambda n: [logits(n)]),
        "topk of lengths": (lambda x, n: ww.topk(x, 2, dim=-1, lengths=n), lambda n: [logits(n), symbols(n)]),
        "searchsorted": (lambda x: tree.searchsorted(x, side="right"), lambda n: [numbers(n)]),
        "find": (lambda x, a: grouped.find(x, by={"a": a, "b": a % 2}), lambda n: [numbers(n), symbols(n)]),
        "asof": (lambda x: tree.asof(x + 0.5, "nearest", tolerance=0.75), lambda n: [numbers(n)]),
        "count": (lambda x: (tree.count(x.min(), x), tree.count(x, None), tree.count(3, x)), lambda n: [numbers(n)]),
        "intervals": (lambda x: (spans.count(x, x + 2), spans.count(None, x)), lambda n: [numbers(n)]),
        "binary": (binary.find, lambda n: [numbers(n)]),
        "walks": (
            lambda x: (trie.find(x), trie.longest_prefix(x), trie.match_length(x), trie.count(x[..., :1])),
            lambda n: [symbols(n, 2)],
        ),
        "steps": (lambda x: trie.rows_at(trie.step(trie.walk(x[..., :1]), x[..., 1])), lambda n: [symbols(n, 2)]),
        "mask": (lambda x, at: trie.mask(x, at, eos=[3, 4], where=x[..., 0] < 1), decoding),
        "best_steps": (lambda x, at: trie.best_steps(x, at, 3, eos=4), decoding),
        "knn": (lambda x, n: ww.knn(x, x[..., :2, :] + 1, 4, lengths=n), lambda n: [clouds(n), symbols(n) + 3]),
        "ipv4": (table.find, lambda n: [rng.integers(0, 12, n).astype("i4")]),
        "ipv6": (table.find, lambda n: [rng.integers(0, 256, (n, 16)).astype("u1")]),
    }
