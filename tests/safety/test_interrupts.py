"""An exception from a signal handler, or Ctrl-C, leaves a structure as it was before the call."""

import itertools
import pickle
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import CPU, EMULATOR, everywhere
from warpwood.devices import threads
from warpwood.queues.heap.cpu import heap as cpu_heap

PACKAGE = str(Path(ww.__file__).parent)
X = np.random.default_rng(0).permutation(40)


class AlarmError(Exception):
    pass


def ring(*_):
    raise AlarmError


def filled(queue):
    queue.push(X)
    queue.push(X[:7])
    return queue


def seen(structure):
    """All that a user could tell about it."""
    structure = pickle.loads(pickle.dumps(structure.to("cpu")))
    structure.check()
    if isinstance(structure, ww.SearchTree):
        parts = structure.keys, structure.rows, structure.insert([0], by=["a"])
    elif isinstance(structure, ww.Trie):
        parts = structure.complete("", 99), structure.insert(["?"])
    elif isinstance(structure, ww.TopK):
        parts = structure.result()
    elif isinstance(structure, ww.SumTree):
        parts = structure.weights_at(range(40)), structure.total
    elif isinstance(structure, ww.Heap):
        parts = structure.priorities, *structure.pop(99)
    else:
        structure.push([39, 19] if isinstance(structure, ww.BucketQueue) and len(structure) > 40 else [39])
        parts = structure.pop(99) if isinstance(structure, ww.PriorityQueue) else (*structure.pop(), *structure.pop())
    return [part.tolist() for part in parts]


CHANGES = {
    "tree insert": (lambda device: ww.SearchTree(X, ["a"] * 40, device), lambda tree: tree.insert([1], by="b")),
    "tree remove": (lambda device: ww.SearchTree(X, ["a"] * 40, device), lambda tree: tree.remove([1], by="a")),
    "trie insert": (lambda device: ww.Trie(["a", "b"], device=device), lambda trie: trie.insert(["b", "c"])),
    "trie remove": (lambda device: ww.Trie(["a", "b"], device=device), lambda trie: trie.remove(["b"])),
    "trie remove_rows": (lambda device: ww.Trie(["a", "b"], device=device), lambda trie: trie.remove_rows([1])),
    "trie add_weights": (lambda device: ww.Trie(["a", "b"], device=device), lambda trie: trie.add_weights([1], 2)),
    "heap pop": (lambda device: ww.Heap(X, shards=3, device=device), lambda heap: heap.pop(13)),
    "heap pop_smallest": (lambda device: ww.Heap(X, shards=3, device=device), lambda heap: heap.pop_smallest(9)),
    "heap push": (lambda device: filled(ww.Heap([], device=device)), lambda heap: heap.push([-1, 5, -2, 99])),
    "queue pop": (lambda device: filled(ww.PriorityQueue(device=device)), lambda queue: queue.pop(30)),
    "queue prune": (lambda device: filled(ww.PriorityQueue(device=device)), lambda queue: queue.prune(3)),
    "bucket pop": (lambda device: filled(ww.BucketQueue(20, device=device)), lambda queue: queue.pop()),
    "bucket push": (lambda device: filled(ww.BucketQueue(20, device=device)), lambda queue: queue.push([1, 10**9])),
    "queue push": (lambda device: filled(ww.PriorityQueue(device=device)), lambda queue: queue.push([-1, 5, 99])),
    "queue growth": (lambda device: filled(ww.PriorityQueue(device=device)), lambda queue: queue.push(X)),
    "heap remove": (lambda device: ww.Heap(X, shards=3, device=device), lambda heap: heap.remove([1, 2, 30])),
    "top-k push": (lambda device: filled(ww.TopK(5, device=device)), lambda best: best.push([99])),
}


# A GPU does not wait for these, and so cannot undo them.
CPU_CHANGES = {
    "fixed pop": (lambda _: filled(ww.PriorityQueue(capacity=50)), lambda queue: queue.pop(30)),
    "fixed remove": (lambda _: filled(ww.BucketQueue(20, capacity=50)), lambda queue: queue.remove([1, 2, 30])),
    "fixed heap push": (lambda _: ww.Heap(X, shards=2, capacity=30), lambda heap: heap.push([-1, 5])),
    "sums set": (lambda _: ww.SumTree(X), lambda sums: sums.set([3, -1, 3, 7], [1, 2, 99, 0])),
}


def warmed_up(device):
    """A queue on the emulator whose next pop and push are replayed."""
    queue = ww.PriorityQueue()
    queue.push(EMULATOR.put(X))
    for _ in range(6):
        queue.pop(3), queue.push(EMULATOR.put(X[:3]))
    return queue


REPLAYED_CHANGES = {
    "replayed pop": (warmed_up, lambda queue: queue.pop(3)),
    "replayed push": (warmed_up, lambda queue: queue.push(EMULATOR.put(X[:3]))),
}


def interrupted(call, structure, step):
    """Raises at the given one of the points where Python looks for signals: as a function starts, or a C one ends."""
    steps = itertools.count()

    def watch(frame, event, _):
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE) and next(steps) == step:
            raise AlarmError

    sys.setprofile(watch)
    try:
        call(structure)
    except AlarmError:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("place", "change"),
    [
        *itertools.product([CPU, EMULATOR], CHANGES),
        *itertools.product([CPU], CPU_CHANGES),
        *itertools.product([EMULATOR], REPLAYED_CHANGES),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_an_interrupt_at_any_point_undoes_the_call(place, change):
    make, call = (CHANGES | CPU_CHANGES | REPLAYED_CHANGES)[change]
    structure, twin = make(place.device), make(place.device)
    before = seen(structure)
    call(twin)
    for step in itertools.count(0, 1 if change in REPLAYED_CHANGES else place.size(1, 7)):
        if not interrupted(call, structure, step):
            break
        assert seen(structure) == before
    assert step > 20
    assert seen(structure) == seen(twin) != before


@everywhere
@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_a_heap_is_restored_node_for_node(place, size, monkeypatch):
    random = np.random.default_rng(size)
    heap = ww.Heap(random.integers(20, size=(5, size)), device=place.device)
    heap.push(random.integers(20, size=5))  # so that there is spare room, and the next push works in place
    before = seen(heap)
    with monkeypatch.context() as patched:
        patched.setattr(ww.Heap, "_read_status", ring)
        with pytest.raises(AlarmError):
            heap.push(random.integers(-9, 20, size=(5, size // 2 + 1)), where=[True, False, True, True, True])
    assert seen(heap) == before
    monkeypatch.setattr(ww.Heap, "_entries_to_origin", ring)
    for k in (1, size // 2, size + 9):
        with pytest.raises(AlarmError):
            heap.pop(k)
    monkeypatch.undo()
    assert seen(heap) == before


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("shards", [None, 64])
def test_a_real_alarm_in_a_long_pop_loses_nothing(shards, monkeypatch):
    heap, pop = ww.Heap(np.random.default_rng(0).permutation(2**20), shards=shards), cpu_heap.pop
    ww.Heap([1]).pop()
    before = heap.priorities
    monkeypatch.setattr(
        cpu_heap, "pop", lambda *given: (signal.setitimer(signal.ITIMER_REAL, 0.001), pop(*given), signal.pause())
    )
    handler = signal.signal(signal.SIGALRM, ring)
    try:
        with pytest.raises(AlarmError):
            heap.pop(2**19 // (shards or 1))
    finally:
        signal.signal(signal.SIGALRM, handler)
    np.testing.assert_array_equal(heap.priorities, before)


def test_a_handler_may_read_but_not_change(monkeypatch):
    queue, heap, peeked = filled(ww.PriorityQueue()), ww.Heap(X), []
    to_caller = ww.PriorityQueue._entries_to_origin

    def as_a_handler(draft, *given):
        monkeypatch.undo()
        peeked.append(queue.peek(1).priorities.tolist())
        with pytest.raises(RuntimeError, match="in the middle of a call"):
            queue.push([1])
        return to_caller(draft, *given)

    monkeypatch.setattr(ww.PriorityQueue, "_entries_to_origin", as_a_handler)
    assert [queue.pop(1).priorities.tolist()] == peeked == [[0]]
    monkeypatch.setattr(ww.Heap, "_entries_to_origin", lambda *_: heap.check())
    with pytest.raises(RuntimeError, match="in the middle of a call"):
        heap.pop(3)
    monkeypatch.undo()
    assert heap.pop(40).priorities.tolist() == list(range(40))


@pytest.mark.usefixtures("many_threads")
def test_no_task_runs_on_after_an_interrupt():
    caller, has_started, may_end, running = threading.current_thread(), threading.Event(), threading.Event(), []

    def task(index):
        if threading.current_thread() is caller:
            has_started.wait()
            threading.Timer(0.05, may_end.set).start()
            raise KeyboardInterrupt
        running.append(index)
        has_started.set()
        may_end.wait()
        running.remove(index)

    with pytest.raises(KeyboardInterrupt):
        threads.run_tasks(task, 100)
    assert running == []


@pytest.mark.parametrize("make", [ww.PriorityQueue, ww.BucketQueue])
def test_an_abandoned_push_cannot_give_the_next_its_all_clear(make, monkeypatch):
    queue, card, launch = make(), emulator.CARD, emulator.CARD.launch
    queue.push(EMULATOR.put([5, 6]))

    def interrupted(function, *arguments):
        if not queue._unfinished:  # it is still moving to more room
            return launch(function, *arguments)
        card._submit(lambda: None, put_off=True)  # the GPU has not got to it yet
        launch(function, *arguments)
        raise AlarmError

    with monkeypatch.context() as patched:
        patched.setattr(card, "launch", interrupted)
        with pytest.raises(AlarmError):
            queue.push(EMULATOR.put(np.full(100, 5)))
    assert card._put_off
    size = queue.size
    assert not card._put_off
    assert (size.get(), len(queue.pop(1).items)) == (2, 1)
