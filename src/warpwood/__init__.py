"""Joins, tries, top-k, nearest neighbours and shortest paths over whole arrays, on a GPU or on every CPU core.

- Numbers and times in order: `SearchTree`, `IntervalTree`, `BinaryTree`.
- From data frames to a data frame: `join_asof`, `join_window`, `join_overlap`.
- Text, token sequences and addresses: `Trie`, `IPTrie`.
- The best few, and queues: `topk`, `TopK`, `PriorityQueue`, `BucketQueue`, `Heap`; and `SumTree`, for sampling.
- Shortest paths: `Graph`, `Router`.
- Nearest neighbours: `KDTree`; and `knn`, for clouds that change at each step.
- In your own Numba function or CUDA kernel: `Ref`, `get_include`.

A call takes a whole batch: a NumPy, torch, CuPy or JAX array, a pandas, Polars or Arrow column, or a list. It answers
in the same array library, or in NumPy for lists and columns; a pandas Series gives a Series wherever there is one
answer a query. Most answers are *rows*: positions in the input that a structure was built from, with -1 for none. They
are int64, or int32 in JAX without x64. `take` fetches your own data by them.

>>> import warpwood as ww
>>> rows = ww.SearchTree([30, 10, 20]).find([20, 25])
>>> ww.take(["thirty", "ten", "twenty"], rows)
['twenty', None]
"""

from typing import TYPE_CHECKING

from warpwood.core.exports import MODULES, export_later, import_export
from warpwood.core.load import load
from warpwood.core.ragged import Ragged
from warpwood.core.strings.strings import Strings
from warpwood.core.structure import Structure
from warpwood.core.take import take
from warpwood.devices.threads import set_threads
from warpwood.tracing.guards import untraced

# Type checkers read the families' names here. A running program imports each when it first asks for it.
if TYPE_CHECKING:
    from warpwood.devices.refs import Ref, get_include
    from warpwood.graphs.graph import Graph, Nearest, Reached, Routes
    from warpwood.graphs.router import Router
    from warpwood.joins.asof import join_asof
    from warpwood.joins.overlap import join_overlap
    from warpwood.joins.window import join_window
    from warpwood.points.kd_tree import KDTree, Neighbours, Pairs
    from warpwood.points.knn import knn
    from warpwood.queues.bucket_queue.bucket_queue import BucketQueue
    from warpwood.queues.heap.heap import Heap
    from warpwood.queues.priority_queue.priority_queue import PriorityQueue
    from warpwood.queues.queue import Entries
    from warpwood.queues.running_topk import TopK
    from warpwood.queues.sum_tree.sum_tree import SumTree
    from warpwood.queues.topk import Best, topk
    from warpwood.trees.binary_tree.binary_tree import BinaryTree
    from warpwood.trees.interval_tree.interval_tree import IntervalTree
    from warpwood.trees.search_tree.search_tree import SearchTree
    from warpwood.tries.ip_trie.ip_trie import IPTrie
    from warpwood.tries.trie.decode import Steps
    from warpwood.tries.trie.fuzzy import Similar
    from warpwood.tries.trie.scan import Matches
    from warpwood.tries.trie.trie import Trie
else:
    export_later("warpwood.graphs.graph", "Graph", "Nearest", "Reached", "Routes")
    export_later("warpwood.graphs.router", "Router")
    export_later("warpwood.joins.asof", "join_asof")
    export_later("warpwood.devices.refs", "Ref", "get_include")
    export_later("warpwood.joins.overlap", "join_overlap")
    export_later("warpwood.joins.window", "join_window")
    export_later("warpwood.points.kd_tree", "KDTree", "Neighbours", "Pairs")
    export_later("warpwood.points.knn", "knn")
    export_later("warpwood.queues.bucket_queue.bucket_queue", "BucketQueue")
    export_later("warpwood.queues.queue", "Entries")
    export_later("warpwood.queues.sum_tree.sum_tree", "SumTree")
    export_later("warpwood.queues.heap.heap", "Heap")
    export_later("warpwood.queues.priority_queue.priority_queue", "PriorityQueue")
    export_later("warpwood.queues.running_topk", "TopK")
    export_later("warpwood.queues.topk", "Best", "topk")
    export_later("warpwood.trees.binary_tree.binary_tree", "BinaryTree")
    export_later("warpwood.trees.interval_tree.interval_tree", "IntervalTree")
    export_later("warpwood.trees.search_tree.search_tree", "SearchTree")
    export_later("warpwood.tries.trie.decode", "Steps")
    export_later("warpwood.tries.trie.fuzzy", "Similar")
    export_later("warpwood.tries.ip_trie.ip_trie", "IPTrie")
    export_later("warpwood.tries.trie.scan", "Matches")
    export_later("warpwood.tries.trie.trie", "Trie")

    @untraced
    def __getattr__(name: str) -> object:
        if name not in MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = import_export(name)
        return globals()[name]


__version__ = "0.2.0"

__all__ = [
    "Best",
    "BinaryTree",
    "BucketQueue",
    "Entries",
    "Graph",
    "Heap",
    "IPTrie",
    "IntervalTree",
    "KDTree",
    "Matches",
    "Nearest",
    "Neighbours",
    "Pairs",
    "PriorityQueue",
    "Ragged",
    "Reached",
    "Ref",
    "Router",
    "Routes",
    "SearchTree",
    "Similar",
    "Steps",
    "Strings",
    "Structure",
    "SumTree",
    "TopK",
    "Trie",
    "get_include",
    "join_asof",
    "join_overlap",
    "join_window",
    "knn",
    "load",
    "set_threads",
    "take",
    "topk",
]


def __dir__() -> list[str]:
    """Leaves the internal modules out of tab completion."""
    return [*__all__, "__version__"]
