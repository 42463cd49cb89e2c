"""What an entry of the sweep is, and the inputs that it draws."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

ARRAYS, COLUMNS, TEXT = ("numpy", "torch"), ("numpy", "torch", "pandas"), ("list", "pandas")
TOPICS = ["trees", "queues", "tries", "decoding", "points", "graphs", "containers", "frames"]

# The public names that have no entry, with what stands for one.
NO_WORK = """Best Entries Matches Nearest Neighbours Pairs Reached Routes Similar Steps Ref Structure get_include
    set_threads Structure.device Structure.nbytes Collector.dtype Queue.capacity Ragged.device Ragged.offsets
    Ragged.values Trie.node_count Network.vertices"""
DRAWINGS = "BinaryTree.to_dot Heap.to_dot KDTree.to_dot Trie.to_dot"  # of a few dozen nodes
ROWS_OF_THEIR_OWN = {
    "ref-*": "SearchTree.ref KDTree.ref Heap.ref SumTree.ref Trie.ref",
    "cluster-*": "warpwood.dask.join_asof warpwood.dask.join_window warpwood.dask.join_overlap",
    "*-dask": "warpwood.dask.topk warpwood.dask.map_queries warpwood.dask.distances",
}


class Job(NamedTuple):
    """`answer` turns what ours returns into what the plain way returns. With None, they have nothing in common."""

    ours: Callable[[], Any]
    plain_way: str
    plain: Callable[[], Any]
    answer: Callable[[Any], Any] | None = lambda found: found


@dataclass
class Given:
    """Draws the inputs of one job. `size` is that of the batch, and `held` that of a structure that is asked."""

    size: int
    held: int
    device: str
    interface: str
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def xp(self) -> Any:
        """The library of the plain way, under the names of the array API standard."""
        return importlib.import_module(f"array_api_compat.{'torch' if self.interface == 'torch' else 'numpy'}")

    def array(self, values: Any) -> Any:
        """For the plain way, and for arguments that are never columns."""
        return self.xp.asarray(values, device=self.device) if self.interface == "torch" else np.asarray(values)

    def put(self, values: Any) -> Any:
        """As the user passes it."""
        if self.interface == "pandas":
            import pandas as pd

            return pd.Series(values) if np.ndim(values[0]) == 0 else pd.DataFrame(values)
        return values if self.interface == "list" else self.array(values)

    def both(self, values: np.ndarray) -> tuple[Any, Any]:
        return self.put(values), self.array(values)

    def distinct(self, count: int) -> np.ndarray:
        """Shuffled integers about 16 apart."""
        return self.random.permutation(np.arange(count) * 16 + self.random.integers(16, size=count))

    def below(self, stop: int, *shape: int) -> np.ndarray:
        return self.random.integers(stop, size=shape or self.size)

    def floats(self, *shape: int) -> np.ndarray:
        """Distinct float32 from 0 to 1, so that there are no ties to break."""
        count = int(np.prod(shape or self.size))
        return (self.random.permutation(count) / count).astype(np.float32).reshape(shape or -1)

    def argsort(self, values: Any) -> Any:
        return self.xp.argsort(values, stable=False)

    def topk(self, values: Any, k: int, largest: bool = True) -> Any:
        """The sorted indices along the last axis."""
        if self.interface == "torch":
            return values.topk(k, largest=largest).indices
        best = np.argpartition(values, -k)[..., -k:] if largest else np.argpartition(values, k - 1)[..., :k]
        order = np.argsort(np.take_along_axis(values, best, -1))
        return np.take_along_axis(best, order[..., ::-1] if largest else order, -1)

    def expand(self, firsts: Any, stops: Any) -> tuple[Any, Any]:
        """The number of the range and the position, for each position of each range."""
        xp, counts = self.xp, stops - firsts
        owners = xp.repeat(xp.arange(len(counts), device=self.device), counts)
        return owners, xp.arange(len(owners), device=self.device) + (stops - counts.cumsum(0))[owners]

    def copy(self, values: Any) -> Any:
        return self.xp.asarray(values, copy=True)


def on_host(answer: Any) -> Any:
    if hasattr(answer, "detach"):
        return answer.detach().cpu().numpy()
    return answer.to_pylist() if hasattr(answer, "to_pylist") else answer


class Entry(NamedTuple):
    name: str
    calls: list[str]
    interfaces: tuple[str, ...]
    largest: int
    make: Callable[[Given], Job]


ENTRIES: list[Entry] = []


def entry(calls: str, interfaces: tuple[str, ...] = COLUMNS, largest: int = 1 << 20, name: str = "") -> Any:
    """Adds the job of some public calls. `largest` limits the batch, where the plain way would take too long."""

    def add(make: Callable[[Given], Job]) -> Callable[[Given], Job]:
        ENTRIES.append(Entry(name or calls.split()[0], calls.split(), interfaces, largest, make))
        return make

    return add


def all_entries() -> list[Entry]:
    for topic in TOPICS:
        importlib.import_module(f"benchmarks.sweep.{topic}")
    return ENTRIES
