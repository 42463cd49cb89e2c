"""One small structure of each kind, and questions that use all of it.

version1/, version2/ and version3/ hold them as those formats saved them. Those files never change: every later version
must open them.
"""

import numpy as np

import warpwood as ww


def search_tree(device):
    tree = ww.SearchTree(
        np.arange(40).astype("M8[s]"), {"city": ["a", "é"] * 20, "unit": [1, 1, 2**40, 3] * 10}, device
    )
    tree.insert(np.array([7], "M8[s]"), by={"city": "b", "unit": 1})
    tree.remove(np.datetime64(4, "s"), by={"city": "a", "unit": 1})
    return tree


def ask_search_tree(tree):
    by = {"city": ["a", "b", "é"], "unit": [1, 1, 3]}
    return tree.asof(np.full(3, 7, "M8[s]"), by=by), tree.insert(np.full(3, 1, "M8[s]"), by=by), tree.rows


def heap(device):
    made = ww.Heap(np.array([15, 10, 20, 8, 25, 5, 30], "i2"), shards=2, device=device)
    made.pop(where=[True, False])
    return made


def priority_queue(device):
    queue = ww.PriorityQueue(device=device)
    for batch in (np.arange(9) % 4 / 2, [0.5, np.nan]):
        queue.push(batch)
    queue.pop(2)
    return queue


def bucket_queue(device):
    buckets = ww.BucketQueue(0.1, device=device)
    for batch in ([0.05, 0.25, 0.21, 1e9, np.inf], [0.22]):
        buckets.push(batch)
    buckets.pop()
    return buckets


def top_k(device):
    best = ww.TopK(2, largest=False, device=device)
    best.push(np.array([[3, 1, 2], [0, 0, 5]], "f2"))
    return best


def then(change, ask):
    return lambda structure: (change(structure), ask(structure))[1]


SPECIMENS = {
    "search_tree": (search_tree, ask_search_tree),
    "binary_tree": (
        lambda device: ww.BinaryTree([5.5, None, 2, 8, 2], device=device),
        lambda tree: (tree.find([2, 8]), tree.inorder(), tree.left),
    ),
    "text_trie": (
        lambda device: ww.Trie(["tea", "ten", None, "łoś", "tea", *"abcdefgh"], [5, 9, 0, 1, 5, *[1] * 8], device),
        lambda trie: (trie.complete("", 3), trie.scan("a łoś").end, trie.keys_at([3, 0]), trie.insert(["to"])),
    ),
    "integer_trie": (
        lambda device: ww.Trie([[1, 2], [1, 3], []], device=device),
        lambda trie: trie.best_steps(np.arange(8.0).reshape(2, 4), trie.walk([[1], []]), 3, eos=0),
    ),
    "ip_trie": (
        lambda device: ww.IPTrie(["10.0.0.0/8", "10.1.0.0/16", "::/1"], device),
        lambda table: [table.find(["10.1.0.1", "::1", "9.0.0.0"])],
    ),
    "heap": (heap, then(lambda made: made.push([10, 1]), lambda made: made.pop(5))),
    "priority_queue": (priority_queue, then(lambda queue: queue.push([0.5]), lambda queue: queue.pop(99))),
    "bucket_queue": (
        bucket_queue,
        then(lambda queue: queue.push([0.2]), lambda queue: [queue.pop()[1] for _ in range(4)]),
    ),
    "top_k": (top_k, then(lambda best: best.push([[1], [-1]]), lambda best: best.result())),
    "graph": (
        lambda device: ww.Graph.from_labels(["a", "b", "a"], ["b", "c", "c"], [1, 2, 9], directed=False, device=device),
        lambda graph: (*graph.paths("c", ["a", "b"]), graph.vertices),
    ),
    "numbered_graph": (
        lambda device: ww.Graph.from_labels([3, 0], [1, 3], [0.5, 2], device=device),
        lambda graph: graph.within(0, 9),
    ),
}

IN_VERSION_1 = list(SPECIMENS)
DAYS, CORNERS = np.array([1, 1, 2, 2, 2], "M8[D]"), [[0, 0], [0.5, 9.5], [3, 4], [np.nan, 1], [3, 5]]
SPECIMENS |= {
    "interval_tree": (
        lambda device: ww.IntervalTree([5, 0, 7, 8, None], [10.5, 5, 7, None, 2], [DAYS, [0.5] * 5], "right", device),
        lambda tree: (
            tree.overlapping([4, 0], [9, 99], by=[DAYS[1:3], [0.5] * 2]),
            tree.containing([5, 99], by=[DAYS[1:3], [0.5] * 2]),
        ),
    ),
    "folded_trie": (
        lambda device: ww.Trie(["Łódź", "São", "lodz", "sa"], [1.5, 2, 3, 0], device, fold="accents", repeats="keep"),
        lambda trie: (trie.keys_at(trie.complete("LO", 3)), *trie.fuzzy(["sau"], 1), trie.insert(["Sao"])),
    ),
    "kd_tree": (
        lambda device: ww.KDTree(
            np.tile(CORNERS, (8, 1)) + np.arange(40)[:, None] / 64, ["a", "b"] * 20, box=10, device=device
        ),
        lambda tree: (*tree.nearest([[9.5, 0], [3, 4]], 3, by=["a", "b"]), tree.pairs(0.2).second),
    ),
    "globe": (
        lambda device: ww.KDTree(CORNERS, metric="great-circle", device=device),
        lambda tree: tree.within([[3, 4.25]], 100_000),
    ),
    "router": (
        lambda device: ww.Graph([0, 1, 2, 3, 0, 0], [1, 2, 3, 4, 3, 1], [2, 3, 4, 1, 12, 1], device=device).prepare(),
        lambda router: (
            router.distances([0, 2]),
            *router.paths([0], [4], edges=True),
            router.with_weights([1] * 6).between([0], [4]),
        ),
    ),
}


def with_capacity(queue):
    queue.push([3, 1, 3, 25, 14], items=[9, 8, 7, 6, 5])
    queue.pop(1)
    return queue


def ask_with_capacity(queue):
    queue.push([14, 3])
    return (*queue.pop(9), np.array(queue.capacity))


IN_VERSION_2 = list(SPECIMENS)
SPECIMENS |= {
    "fixed_queue": (
        lambda device: with_capacity(ww.PriorityQueue(dtype="f4", device=device, capacity=6)),
        ask_with_capacity,
    ),
    "fixed_buckets": (
        lambda device: with_capacity(ww.BucketQueue(10, dtype="i8", device=device, capacity=6)),
        ask_with_capacity,
    ),
    "fixed_heap": (lambda device: with_capacity(ww.Heap([], dtype="i2", device=device, capacity=6)), ask_with_capacity),
    "sum_tree": (
        lambda device: ww.SumTree(np.arange(40) % 7 / 10, device),
        lambda sums: (sums.sample([0, 0.3, 1]), sums.weights_at([8, 39]), sums.total),
    ),
}
IN_VERSION_3 = ["kd_tree", *SPECIMENS.keys() - IN_VERSION_2]


def answers(name, structure):
    return repr([part.tolist() for part in SPECIMENS[name][1](structure)])
