"""`warpwood demo`: each structure on the words of Python's standard library, beside the usual tool."""

from __future__ import annotations

import heapq
import re
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy import sparse, spatial
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from warpwood.arrays.memory import HostArray
from warpwood.cli.terminal import pick_device
from warpwood.devices import home_library, move
from warpwood.devices.threads import thread_count

SOURCES = 64
NEIGHBOURS = 8


class Job(NamedTuple):
    title: str
    ours: Callable[[], Any]
    tool: str
    theirs: Callable[[], Any]
    sample: str


def run_demo(device: str) -> bool:
    """Prints the demo, and returns whether every answer agreed."""
    console = Console(markup=False, highlight=False)
    device, reason = pick_device(device)
    if reason:
        console.print(f"Using the CPU: {reason}", style="dim")
    library = home_library(device)
    words = _standard_library_words()
    where = f"cpu, {thread_count()} threads" if device == "cpu" else device
    console.print(f"Read {len(words):,} words. Running on {where}; the first run also compiles the kernels.\n")

    table, agreed = Table("Job", "warpwood", "Usual tool", "Its time", "Same answers"), True
    for job in _jobs(words, device):
        console.print(job.sample)
        job.ours()
        ours, our_time = _timed(job.ours, library.to_numpy)
        theirs, their_time = _timed(job.theirs, lambda answer: answer)
        same = np.array_equal(ours, theirs)
        agreed &= same
        table.add_row(job.title, our_time, job.tool, their_time, "yes" if same else "NO")
    console.print(table)
    return agreed


def _timed(call: Callable[[], Any], to_host: Callable[[Any], Any]) -> tuple[Any, str]:
    start = time.perf_counter()
    answer = to_host(call())
    return answer, f"{(time.perf_counter() - start) * 1e3:,.1f} ms"


def _standard_library_words() -> list[str]:
    root = Path(sysconfig.get_path("stdlib"))
    files = [
        *root.glob("*.py"),
        *(path for path in root.glob("*/*.py") if path.parent.name not in ("site-packages", "test")),
    ]
    text = b"\n".join(path.read_bytes() for path in sorted(files)).decode(errors="replace")
    return re.findall(r"[^\W\d]\w*", text)


class Corpus(NamedTuple):
    """The words as numbers. The jobs run on the device of the trie."""

    vocabulary: list[str]
    ids: HostArray  # each word's position in the vocabulary
    trie: ww.Trie

    @property
    def pairs(self) -> HostArray:
        """A number for each word and the next."""
        return np.asarray(self.ids[:-1] * len(self.vocabulary) + self.ids[1:])

    def count_pairs(self) -> tuple[HostArray, HostArray, HostArray]:
        """The two words of each distinct pair, and how often it occurs."""
        distinct, counts = np.unique(self.pairs, return_counts=True)
        return distinct // len(self.vocabulary), distinct % len(self.vocabulary), counts

    def put(self, array: HostArray) -> Any:
        return home_library(self.trie.device).wrap(move(array, self.trie.device), None)


def _jobs(words: list[str], device: str) -> Iterator[Job]:
    vocabulary = list(dict.fromkeys(words))
    keys, text = ww.Strings(vocabulary, device), ww.Strings(words, device)
    trie = ww.Trie(keys)

    def with_dict() -> list[int]:
        rows = {word: row for row, word in enumerate(vocabulary)}
        return [rows[word] for word in words]

    asked = ["lambda", "heappush", "warpwood"]
    sample = f"{trie}\n  find({asked}) gives {trie.find(asked).tolist()}"
    yield Job("Trie: build, find", lambda: ww.Trie(keys).find(text), "dict", with_dict, sample)
    corpus = Corpus(vocabulary, home_library(device).to_numpy(trie.find(text)), trie)
    for make_job in (_ranking_job, _commonest_job, _neighbours_job, _distances_job):
        yield make_job(corpus)


def _ranking_job(corpus: Corpus) -> Job:
    pairs, phrase = corpus.pairs, corpus.trie.find(["import", "os"]) @ [len(corpus.vocabulary), 1]
    placed = corpus.put(pairs)
    tree = ww.SearchTree(placed)
    uses = tree.searchsorted(phrase, "right") - tree.searchsorted(phrase)
    return Job(
        "SearchTree: build, rank",
        lambda: ww.SearchTree(placed).searchsorted(placed),
        "NumPy",
        lambda: np.searchsorted(np.sort(pairs), pairs),
        f"{tree}\n  'import os' occurs {uses} times, first as word {tree.find(phrase):,}",
    )


def _commonest_job(corpus: Corpus) -> Job:
    vocabulary, (tails, heads, counts) = corpus.vocabulary, corpus.count_pairs()
    placed, listed = corpus.put(counts), counts.tolist()
    best = home_library(corpus.trie.device).to_numpy(ww.topk(placed, 3)[1])
    return Job(
        "topk: 100 commonest",
        lambda: ww.topk(placed, 100)[1],
        "heapq",
        lambda: heapq.nlargest(100, range(len(listed)), key=listed.__getitem__),
        f"topk\n  the commonest pairs are {[f'{vocabulary[tails[pair]]} {vocabulary[heads[pair]]}' for pair in best]}",
    )


def _distances_job(corpus: Corpus) -> Job:
    """An edge leads from each word to each word that follows it, and costs the bits of surprise in that."""
    trie, (tails, heads, counts) = corpus.trie, corpus.count_pairs()
    bits = np.log2(np.bincount(tails, counts)[tails] / counts)
    graph = ww.Graph(tails, heads, bits, len(corpus.vocabulary), device=trie.device)
    matrix, sources = sparse.csr_matrix((bits, (tails, heads)), (len(graph), len(graph))), np.arange(SOURCES)
    surprise = graph.distances(trie.find("def"), trie.find("return"))
    return Job(
        f"Graph: {SOURCES} sources",
        lambda: graph.distances(corpus.put(sources)),
        "scipy",
        lambda: dijkstra(matrix, indices=sources),
        f"{graph}\n  the likeliest chain of words from 'def' to 'return' costs {surprise:.1f} bits\n",
    )


def _neighbours_job(corpus: Corpus) -> Job:
    """A word's point is where it is first and last used, so its neighbours are words of the same piece of code."""
    vocabulary, ids, _ = corpus
    firsts, from_the_end = (np.unique(order, return_index=True)[1] for order in (ids, ids[::-1]))
    points = np.stack([firsts, ids.size - 1 - from_the_end], axis=1).astype(float)
    placed, word = corpus.put(points), "heappushpop"
    tree = ww.KDTree(placed)
    near = tree.nearest(points[vocabulary.index(word)], 4).rows[1:]
    return Job(
        f"KDTree: build, {NEIGHBOURS} nearest",
        lambda: ww.KDTree(placed).nearest(placed, NEIGHBOURS).distances,
        "scipy",
        lambda: spatial.KDTree(points).query(points, NEIGHBOURS)[0],
        f"{tree}\n  first and last used closest to {word!r} are {[vocabulary[row] for row in near]}",
    )
