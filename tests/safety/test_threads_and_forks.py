"""Writers take turns, readers never wait, and a forked child finds everything whole."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warpwood as ww
from tests.places import everywhere

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@everywhere
def test_writers_lose_nothing(place):
    count = place.size(200, 24)
    tree, trie = ww.SearchTree([-1], device=place.device), ww.Trie(["x"], device=place.device)

    def write(number):
        rows = int(tree.insert([number, number + count])[0]), int(trie.insert([str(number), f"-{number}"])[0])
        assert (tree.remove([number + count]), trie.remove([f"-{number}"])) == (1, 1)
        return rows

    with ThreadPoolExecutor(4) as pool:
        tree_rows, trie_rows = zip(*pool.map(write, range(count)), strict=True)
    assert sorted(tree_rows) == sorted(trie_rows) == list(range(1, 2 * count, 2))
    assert tree.find(np.arange(count)).tolist() == list(tree_rows)
    assert trie.find(list(map(str, range(count)))).tolist() == list(trie_rows)
    assert len(tree) == len(trie) == count + 1


class Stalling(list):
    """Keys that hold up the call that reads them."""

    def __init__(self, keys):
        super().__init__(keys)
        self.is_read, self.may_go_on = threading.Event(), threading.Event()

    def __len__(self):
        self.is_read.set()
        assert self.may_go_on.wait(60)
        return super().__len__()


@pytest.mark.parametrize(("make", "old", "new"), [(ww.SearchTree, 1, 2), (ww.Trie, "a", "b")])
def test_readers_do_not_wait_for_a_writer(make, old, new, tmp_path):
    structure, keys = make([old]), Stalling([new])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(structure.insert, keys)
        keys.is_read.wait()
        structure.save(tmp_path / "saved")
        assert structure.find([old, new]).tolist() == [0, -1]
        keys.may_go_on.set()
        assert writing.result().tolist() == [1]


FORKING = """
import faulthandler, os, sys, threading, time, numpy as np, warpwood as ww

def fork_and_run(check):
    if not os.fork():
        faulthandler.dump_traceback_later(60, exit=True)
        os._exit(0 if check() else 1)
    assert os.wait()[1] == 0
"""


def run(program, **environment):
    command = [sys.executable, "-W", "ignore", "-c", FORKING + program]
    return subprocess.run(command, timeout=90, env=os.environ | environment).returncode


@needs_fork
@pytest.mark.parametrize(
    "moment", ['"numba" in sys.modules', '"scipy.linalg" in sys.modules'], ids=["import", "compile"]
)
def test_a_fork_during_a_first_call(moment, tmp_path):
    program = f"""
first_call = lambda: ww.take(np.arange(3), [2] * 40_000).min() == 2
threading.Thread(target=first_call).start()
while not ({moment}) and threading.active_count() > 1:
    time.sleep(0.001)
fork_and_run(first_call)
"""
    assert run(program, NUMBA_CACHE_DIR=str(tmp_path)) == 0


@needs_fork
def test_a_fork_while_other_threads_change_structures():
    program = """
keys = np.random.default_rng(0).permutation(100_000)
heap, queue, tree = ww.Heap(keys, shards=8), ww.PriorityQueue(), ww.SearchTree(keys)
queue.push(keys)
rounds = [lambda: heap.push(*heap.pop(5000)), lambda: queue.push(*queue.pop(5000)), lambda: tree.insert(keys[:9])]

def is_whole():
    for work in rounds:
        work()
    heap.check(), queue.check(), tree.check()
    return len(heap) in (100_000, 60_000) and len(queue) in (100_000, 95_000) and len(tree) % 9 == 1

def keep_on(work):
    while True:
        work()

assert is_whole()
for work in rounds:
    threading.Thread(target=keep_on, args=(work,), daemon=True).start()
for _ in range(12):
    time.sleep(0.01)
    fork_and_run(is_whole)
os._exit(0)
"""
    assert run(program) == 0


def test_no_call_imports_anything_where_a_fork_could_cut_in(tmp_path):
    program = f"""
from warpwood.system import forks
exposed, barrier = set(), forks.fork_barrier()

def note(event, details):
    is_held = repr(barrier).startswith("<locked")  # by this thread, or by the one that waits for it
    is_safe = lambda: is_held or any(lock.is_locked() for lock in forks.FOREIGN_LOCKS)
    if event == "import" and not is_safe():
        exposed.add(details[0])

sys.addaudithook(note)
tree = ww.SearchTree([1.5, None], by=["a", None])
tree.insert([2], by="b"), tree.remove([2], by="b"), tree.asof([3], by="a"), tree.in_range([0], 9, by="a").to_arrow()
trie = ww.Trie(["tea", None], [1, 2])
trie.keys_at(trie.complete(["t"], 1)), trie.scan("tea", whole_words=True), trie.check()
ww.IPTrie(["::/0"]).find("::1"), ww.BinaryTree([1]).to_dot(), ww.take(np.arange(2), [-1]), ww.BucketQueue().push([1])
graph = ww.Graph.from_labels(["a"], ["b"])
graph.paths("a", "b"), graph.within("a", 1)
graph.prepare().paths("a", "b"), ww.IntervalTree([1], [2]).containing(1), tree.argmax([1] * 3, 0, 9, by="a")
ww.KDTree([[0, 0]], metric="great-circle").within([[0, 0]], 1), trie.fuzzy(["te"]), ww.Trie(["a"], fold="case")
ww.SumTree([1]).sample([0.5]), ww.knn([[0, 0]], [[1, 1]]), ww.Heap([1], capacity=2).ref(), trie.add_weights([0], 1)
trie.replace(["tea"], "x"), trie.extract("tea"), trie.occurs_in(["t"]), trie.remove_rows([0])
graph.save({str(tmp_path / "saved")!r}), ww.load({str(tmp_path / "saved")!r})
assert not exposed, exposed
"""
    assert run(program) == 0


@needs_fork
def test_indexes_serve_threads_forks_and_interrupts_at_once():
    program = """
import pyarrow as pa, signal
ww.set_threads(4)
numbers = np.random.default_rng(0).permutation(70_000)
points = np.random.default_rng(0).random((20_000, 2))
frame = pa.table({"on": numbers, "by": numbers % 9, "row": numbers})
cloud, spans = ww.KDTree(points), ww.IntervalTree(numbers, numbers + 3)
router = ww.Graph(np.arange(999), np.arange(1, 1000), directed=False).prepare()
periods, sums = pa.table({"on": numbers, "end": numbers + 2}), ww.SumTree(numbers)
digits, texts = ww.Trie(["1", "12", "345"]), pa.array(numbers).cast("string")
calls = [
    lambda: cloud.nearest(points, 2).rows,
    lambda: spans.containing(numbers).values,
    lambda: router.distances(np.arange(200)),
    lambda: ww.join_asof(frame, frame, "on", by="by")["row_right"].to_numpy(),
    lambda: ww.join_window(frame, frame, "on", by="by", window=99, agg={"n": ("row", "sum")})["n"].to_numpy(),
    lambda: ww.join_overlap(frame, periods, left_on="on", right_on=("on", "end"))["end"].to_numpy(),
    lambda: ww.knn(points.reshape(20, -1, 2), points.reshape(20, -1, 2), 2).rows,
    lambda: digits.extract(texts).values,
    lambda: sums.sample(points),
]
expected, wrong = [call() for call in calls], []
is_right = lambda: all(np.array_equal(call(), answer) for call, answer in zip(calls, expected))
def keep_on():
    while is_right():
        pass
    wrong.append(True)
threads = [threading.Thread(target=keep_on, daemon=True) for _ in range(2)]
for thread in threads:
    thread.start()
signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(8):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.004 * (turn + 1))
        keep_on()
    except KeyboardInterrupt:
        fork_and_run(is_right)
os._exit(0 if is_right() and not wrong and all(thread.is_alive() for thread in threads) else 1)
"""
    assert run(program) == 0
