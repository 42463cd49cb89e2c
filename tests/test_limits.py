"""What is too large is refused early, by name, and leaves the structure as it was."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from warpwood.arrays import limits
from warpwood.graphs import graph_search
from warpwood.graphs.cpu import graph as cpu_graph

# Each call, in the names that tests/capped.py gives, and how its error or its answer starts.
CALLS = {
    # Inputs past a limit.
    "ww.SearchTree(on_disk)": "ValueError: keys .*4,000,000,000",
    "ww.SearchTree([1], by=repeated(2**32))": "ValueError: by has shape",
    "tree.insert(on_disk[:-1])": "ValueError: keys .*4,000,000,000",
    "ww.BinaryTree(on_disk)": "ValueError: keys .*4,000,000,000",
    "ww.topk(on_disk, 1)": "ValueError: x .*4,000,000,000",
    "best.push(on_disk)": "ValueError: chunk .*4,000,000,000",
    "queue.push(on_disk)": "ValueError: priorities .*4,000,000,000",
    "ww.Heap(on_disk)": "ValueError: priorities .*4,000,000,000",
    "ww.Trie(on_disk[: 2**31, None])": "ValueError: .*2,147,483,647",
    "tokens.insert(on_disk[: 2**31 - 2, None])": "ValueError: .*2,147,483,647",
    "ww.SearchTree(repeated(2**32))": "ValueError: keys .*4,000,000,000",
    "ww.SearchTree(range(2**32))": "ValueError: keys .*4,000,000,000",
    "tree.insert(repeated(2**32))": "ValueError: keys .*4,000,000,000",
    "ww.BinaryTree(repeated(2**32))": "ValueError: keys .*4,000,000,000",
    "ww.topk(repeated(2**32), 1)": "ValueError: x .*4,000,000,000",
    "best.push(repeated(2**32))": "ValueError: chunk .*4,000,000,000",
    "queue.push(repeated(2**32))": "ValueError: priorities .*4,000,000,000",
    "heap.push(repeated((2, 2**31)))": "ValueError: priorities .*4,000,000,000",
    "ww.Trie(repeated(2**31, 'a'))": "ValueError: keys .*2,147,483,647",
    "ww.Trie([[2**31]])": r"ValueError: keys\[0\] holds 2147483648",
    "ww.Trie(['a' * 4097]).scan('a')": "ValueError: .*4,096",
    "tokens.mask(np.zeros((1, 99)), [0], eos=range(32))": "ValueError: eos .*31",
    "ww.IPTrie(repeated(2**30 + 1, 'a'))": "ValueError: networks .*1,073,741,824",
    "ww.Graph(repeated(2**32), repeated(2**32))": "ValueError: tails .*4,000,000,000",
    "ww.Graph([0], [1], repeated(2**32))": "ValueError: weights .*4,000,000,000",
    "ww.Graph(repeated(2**31), repeated(2**31), directed=False)": "ValueError: tails .*counts twice",
    "ww.Graph.from_labels(on_disk, on_disk)": "ValueError: tails .*4,000,000,000",
    "ww.Graph.from_labels([0], [0], vertices=repeated(2**31))": "ValueError: vertices .*2,147,483,647",
    "ww.Graph([0], [1], size=2**31)": "ValueError: size .*2,147,483,647",
    "ww.Graph([0], [2**31 - 1])": r"ValueError: heads\[0\]",
    "ww.IntervalTree(repeated(2**32), repeated(2**32))": "ValueError: starts .*4,000,000,000",
    "ww.IntervalTree([1], repeated(2**32))": "ValueError: ends ",
    "tree.sum(repeated(2**32), 0, 1)": "ValueError: values has 4,294,967,296 entries",
    "ww.KDTree(repeated((2**32, 2)))": "ValueError: points .*4,000,000,000",
    "ww.KDTree(repeated((9, 17)))": "ValueError: points .*16",
    "cloud.nearest(repeated((2**32, 2)))": "ValueError: queries .*4,000,000,000",
    "router.with_weights(repeated(2**32))": "ValueError: weights",
    "ww.SumTree(repeated(2**32))": "ValueError: weights .*4,000,000,000",
    "ww.PriorityQueue(dtype=float, capacity=2**32)": "ValueError: capacity .*4,000,000,000",
    "ww.knn(repeated((9, 17)), repeated((9, 17)))": "ValueError: points .*16",
    "ww.knn(repeated((2**32, 2)), [[0, 0]])": "ValueError: points .*4,000,000,000",
    "trie.replace('a', repeated(2**32, 'a'))": "ValueError: replacements",
    # Answers that cannot fit.
    "ww.PriorityQueue(dtype=float, capacity=10**9).push([1])": "MemoryError",
    "ww.Heap([1.0], shards=N, capacity=10_000)": "MemoryError",
    "queue.pop(10**9, pad=True)": "MemoryError",
    "ww.knn(np.zeros((N, 2)), np.zeros((N, 2)), N)": "MemoryError",
    "ww.join_overlap(frame, frame, ('start', 'end'))": "MemoryError: .*10,000,000,000",
    "nested.replace(['a' * 3200] * 1000, 'b' * N)": "MemoryError",
    "spans.containing(zeros)": "MemoryError: .*10,000,000,000 rows",
    "cloud.nearest(np.zeros((N, 2)), N)": "MemoryError",
    "cloud.within(np.zeros((N, 2)), 2)": "MemoryError",
    "cloud.pairs(2)": "MemoryError",
    "router.distances(zeros)": "MemoryError: .*80.0 GB",
    "router.distances(zeros, zeros)": "MemoryError: .*80.0 GB",
    "router.paths(zeros, N - 1)": "MemoryError: the routes",
    "ww.Graph([0], [2**31 - 2])": "MemoryError: .*size 2,147,483,647 .*8.6 GB.*from_labels",
    "line.distances(zeros)": "MemoryError: .*80.0 GB.*targets=",
    "line.within(zeros, N)": "MemoryError: .*lower limit",
    "line.paths(np.arange(N), N - 1)": "MemoryError: the routes from sources to targets",
    "line.paths(zeros, 9000)": "MemoryError: the routes from sources to targets",
    "tree.in_range(zeros, N)": "MemoryError: .*10,000,000,000 rows",
    "trie.starting_with([''] * N)": "MemoryError: .*10,000,000,000 rows",
    "trie.complete([''] * N, N)": "MemoryError: .*smaller k",
    "nested.scan('a' * 10**7)": "MemoryError: the matches in texts .*GB",
    "nested.scan(['a' * 100] * N)": "MemoryError: the matches in texts .*GB",
    "tokens.best_steps(np.zeros((1, 4)), [0], 10**30)": "MemoryError: k=",
    "heap.pop(10**9)": "MemoryError: k=",
    "heap.pop(10**30)": "MemoryError: k=",
    "ww.Heap([1], shards=10**30)": "MemoryError: .*shards",
    "ww.take(np.zeros((2, N)), zeros)": "MemoryError: .*100,000 rows .*80.0 GB",
    # Large arguments with small answers.
    "ww.topk([1], 10**30)": "ValueError: k is",
    "trie.complete('00001', 10**30).size": "10$",
    "trie.starting_with('00001', 10**30).size": "10$",
    "queue.peek(10**30)[0].size": "1$",
    "heap.smallest(10**30)[0].size": "8$",
    "line.within(N - 3, 10**400)[0].size": "3$",
    "line.within(np.arange(9000), 1)[0].values.size": "18000$",
    "line.paths(0, np.arange(9000) % 2)[0].values.size": "13500$",
    "nested.scan('b' * 10**7 + 'aa').row.size": "3$",
    "nested.scan(['a'] * 10**6).row.size": "1000000$",
    "len(ww.join_overlap(frame, frame, ('start', 'end'), how='semi'))": "100000$",
    "ww.join_window(frame, frame, 'end', window=9, agg={'n': ('end', 'sum')})['n'][0].as_py()": "100000$",
    "nested.occurs_in(['a' * 100] * N).sum().item()": "100000$",
    "nested.extract(['a' * 100] * N).values.size": "400000$",
    "ww.take(range(10**12), [5, -1])": r"\[5, None\]",
    "ww.take(repeated(10**12, 7), [5, -1], fill=0).tolist()": r"\[7, 0\]",
}


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("needs a cap on the address space")
    command, root = [sys.executable, "-m", "tests.capped"], Path(__file__).parent.parent
    result = subprocess.run(command, input=json.dumps(list(CALLS)), cwd=root, capture_output=True, text=True)
    assert not result.returncode, result.stderr
    return json.loads(result.stdout)


def test_calls_under_a_cap_on_memory(outcomes):
    assert {call: outcome for call, (outcome, _) in outcomes.items() if not re.match(CALLS[call], outcome)} == {}
    assert [call for call in CALLS if not outcomes[call][1]] == [], "these changed a structure"


@pytest.fixture
def little_memory(monkeypatch):
    """A host with 1 MB free that grants every allocation, as one that overcommits does."""
    monkeypatch.setattr(limits, "WORTH_CHECKING", 0)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    ww.set_threads(2)
    yield
    ww.set_threads(None)


def line(size):
    return ww.Graph(np.arange(size - 1), np.arange(1, size))


@pytest.mark.parametrize(
    ("call", "arguments"),
    [("within", (np.zeros(500, int), 1000)), ("paths", (np.arange(500), 999)), ("paths", (0, np.full(500, 999)))],
    ids=["within", "paths of many sources", "paths of one source"],
)
def test_a_search_stops_once_its_answer_cannot_fit(call, arguments, little_memory, monkeypatch):
    graph, search, listed = line(1000), getattr(cpu_graph, call), []

    def counting(*given):
        listing = search(*given)
        listed.append(listing[1].size)
        return listing

    monkeypatch.setattr(graph_search, "FEWEST_PAIRS", 4)
    monkeypatch.setattr(cpu_graph, call, counting)
    with pytest.raises(MemoryError, match="sources"):
        getattr(graph, call)(*arguments)
    assert 10_000 < sum(listed) < 50_000  # of about 500,000


def test_answers_in_batches_are_the_same(request, monkeypatch):
    random = np.random.default_rng(0)
    graph, sources = line(1000), random.integers(0, 40, 300) * 20
    targets = sources + random.integers(-2, 9, 300).clip(-sources)

    def ask():
        return [part.tolist() for part in (*graph.within(sources, 5), *graph.paths(sources, targets))]

    whole = ask()
    request.getfixturevalue("little_memory")
    monkeypatch.setattr(graph_search, "FEWEST_PAIRS", 3)
    assert ask() == whole


def test_a_file_that_cannot_fit_is_not_read(little_memory, tmp_path):
    ww.SearchTree(np.arange(100_000)).save(tmp_path / "saved")
    with pytest.raises(MemoryError, match=r"loading .*saved"):
        ww.load(tmp_path / "saved")


def test_an_answer_from_a_gpu_must_fit_on_the_host(little_memory):
    tree = ww.SearchTree(np.arange(1000), device=emulator.DEVICE)
    with pytest.raises(MemoryError, match="a copy on the host"):
        tree.in_range(np.zeros(200, int), 1000)
    assert tree.in_range(1, 3).tolist() == [1, 2]


def test_a_lazy_column_has_no_length_to_check():
    frames, pandas = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    assert ww.topk(frames.from_pandas(pandas.Series([3, 1, 4]), npartitions=1), 1)[1].tolist() == [2]
