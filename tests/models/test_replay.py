"""A call that is repeated on a GPU, or jitted, is replayed by native code, and answers as the ordinary call does."""

import contextlib
import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, GPU, host, needs_gpu, on_gpus
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.tracing import plans

ENOUGH = plans.CALLS_BEFORE_RECORDING + 1
rng = np.random.default_rng(0)


def numbers(*shape):
    return rng.integers(0, 40, shape).astype("f4")


def symbols(*shape):
    return rng.integers(0, 3, shape).astype("i4")


def calls_on(device):
    """Pairs of a call, and a maker of its arrays. The trees have updates pending, which takes more launches."""
    keys, labels = np.arange(60, dtype="f4") % 41, np.arange(60) % 3
    tree, grouped = ww.SearchTree(keys, device=device), ww.SearchTree(keys, labels, device)
    tree.insert([7.5]), tree.remove([3])
    named, spans = ww.SearchTree(keys, labels.astype(str), device), ww.IntervalTree(keys, keys + labels, device=device)
    binary, table = ww.BinaryTree(keys, device=device), ww.IPTrie(["0.0.0.0/31", "0.0.0.0/29"], device=device)
    trie, cloud = (
        ww.Trie([[0], [0, 1], [2, 1], [1, 0, 2], [9]], device=device),
        ww.KDTree(keys.reshape(-1, 3), device=device),
    )
    trie.remove([[9]])
    return [
        (lambda x: ww.topk(x, 2), lambda: [numbers(5, 9)]),
        (lambda x: ww.topk(x, 3, 1, False), lambda: [numbers(2, 40, 35)]),
        (lambda x: ww.topk(x, 50), lambda: [numbers(40_000)]),
        (lambda x: ww.topk(x, 3000), lambda: [numbers(20_000)]),
        (lambda x, n: ww.topk(x, 2, lengths=n), lambda: [numbers(5, 9), symbols(5)]),
        (lambda x: tree.searchsorted(x, side="right"), lambda: [numbers(7)]),
        (tree.find, lambda: [symbols(7)]),
        (lambda x: tree.asof(x, "nearest", 0.75), lambda: [numbers(7)]),
        (lambda x: tree.count(x, 20), lambda: [numbers(7)]),
        (lambda x: tree.count(x, x, closed="both"), lambda: [numbers(7)]),
        (lambda x, by: grouped.find(x, by=by), lambda: [numbers(7), symbols(7)]),
        (lambda x: named.find(x, by="1"), lambda: [numbers(7)]),
        (spans.count, lambda: [symbols(7), numbers(7)]),
        (binary.find, lambda: [numbers(7)]),
        (table.find, lambda: [symbols(7)]),
        (trie.find, lambda: [symbols(7, 2)]),
        (trie.match_length, lambda: [symbols(7, 2)]),
        (lambda x: trie.rows_at(trie.walk(x)), lambda: [symbols(7, 2)]),
        (lambda x, at: trie.mask(x, trie.walk(at), eos=[3, 4]), lambda: [numbers(7, 5), symbols(7, 1)]),
        (lambda x, at: trie.best_steps(x, trie.walk(at), 2), lambda: [numbers(7, 5), symbols(7, 1)]),
        (lambda x: cloud.nearest(x, 3, 30), lambda: [numbers(200, 3)]),
        (cloud.count, lambda: [numbers(7, 3), numbers(7)]),
    ]


def eager_calls_on(device):
    """The same, of calls that JAX does not trace, or on slices, which it does not have."""
    tree, trie = ww.SearchTree(np.arange(60) % 41, device=device), ww.Trie([[0], [0, 1], [2, 1]], device=device)

    def mask_in_place(x, at):
        last = x[:, -1]
        assert trie.mask(last, trie.walk(at), out=last) is last
        return x

    return [
        (lambda x, low: tree.sum(x, low, 30), lambda: [numbers(60), numbers(7)]),
        (lambda x: tree.sum(x, 3, None), lambda: [numbers(60)]),
        (tree.argmin, lambda: [np.where(symbols(60), numbers(60), np.nan), symbols(7), numbers(7)]),
        (tree.argmax, lambda: [symbols(60), symbols(7), numbers(7)]),
        (lambda x: ww.topk(x[:, -1], 2), lambda: [numbers(5, 2, 9)]),
        (lambda x: ww.topk(x[:, 1:], 50, 1), lambda: [numbers(2, 10_000)]),
        (lambda x, at: trie.best_steps(x[:, 0], trie.walk(at), 2), lambda: [numbers(7, 3, 5), symbols(7, 1)]),
        (lambda x, at: trie.mask(x[:, :4], trie.walk(at)), lambda: [numbers(7, 5), symbols(7, 1)]),
        (mask_in_place, lambda: [numbers(7, 2, 5), symbols(7, 1)]),
        (lambda x, at: trie._mask_with_floor(x, trie.walk(at), [3], -9.0), lambda: [-numbers(7, 5), symbols(7, 1)]),
    ]


def same(found, expected):
    assert type(found) is type(expected) or not isinstance(expected, tuple)
    for part, other in zip(
        *(answer if isinstance(answer, tuple) else [answer] for answer in (found, expected)), strict=True
    ):
        assert (part.get() if hasattr(part, "get") else part).tolist() == other.tolist()


@contextlib.contextmanager
def only_replays(monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(Stream, "launch")
        yield


@pytest.fixture(params=["emulator", *(pytest.param(name, marks=needs_gpu) for name in ("cupy", "torch"))])
def library(request):
    """A place, and a function that makes its arrays."""
    place = EMULATOR if request.param == "emulator" else GPU
    if request.param == "torch":
        return place, partial(pytest.importorskip("torch").tensor, device="cuda")
    return place, place.put


@pytest.mark.parametrize("calls", [calls_on, eager_calls_on])
def test_repeated_calls_are_replayed(library, calls, monkeypatch):
    place, put = library
    for (call, make), (on_cpu, _) in zip(calls(place.device), calls("cpu"), strict=True):
        for turn in range(ENOUGH + 2):  # a library's very first array only loads its adapter
            arrays = make()
            with only_replays(monkeypatch) if turn >= ENOUGH else contextlib.nullcontext():
                same(call(*map(put, arrays)), on_cpu(*arrays))


def test_views_of_one_shape_each_get_their_own_answer(library):
    place, put = library
    tree, queue = ww.SearchTree(np.arange(40), device=place.device), ww.Heap(numbers(3, 0), None, None, capacity=999)
    queue, expected = queue.to(place.device), queue
    for _ in range(ENOUGH + 2):
        wide = numbers(6, 16)
        for part in (np.s_[:3, :8], np.s_[::2, :8], np.s_[3:, 1:9], np.s_[:3, ::2]):
            for view in (put(wide)[part], put(wide[part].copy())):
                same(ww.topk(view, 3), ww.topk(wide[part], 3))
                same(ww.topk(view, 2, axis=0), ww.topk(wide[part], 2, axis=0))
                same(tree.find(view), wide[part].astype(int))
                queue.push(view), expected.push(wide[part])
    same(queue.pop(500), expected.pop(500))


def test_sums_between_many_scalars_leave_room_for_other_plans(monkeypatch):
    tree, values, lows = ww.SearchTree([1, 2], device=EMULATOR.device), EMULATOR.put([5.0, 7.0]), EMULATOR.put([0, 2])
    for low in range(plans.MOST_VARIANTS):
        for _ in range(ENOUGH):
            tree.sum(values, low, 9)
    for turn in range(ENOUGH + 1):
        with only_replays(monkeypatch) if turn == ENOUGH else contextlib.nullcontext():
            same(tree.sum(values, lows, 9), np.array([12, 7]))


def test_sums_that_must_wait_stay_right(library):
    place, put = library
    trees = [ww.SearchTree(np.arange(30), device=device) for device in (place.device, "cpu")]
    for change in (lambda tree: None, lambda tree: tree.insert([4]), lambda tree: tree.remove([5])):
        change(trees[0]), change(trees[1])
        for values in [make(trees[1]._layout.row_count) for make in (numbers, symbols) for _ in range(ENOUGH + 1)]:
            same(trees[0].sum(put(values), put(np.arange(3)), 9), trees[1].sum(values, np.arange(3), 9))


@pytest.mark.parametrize(("dtype", "size"), [("f4", 50), ("i8", 5000), ("u1", 1)])
def test_a_new_tree_at_each_step_is_replayed(library, dtype, size, monkeypatch):
    put = library[1]
    steps = []
    for turn in range(ENOUGH + 2):
        keys, queries = numbers(size).astype(dtype), numbers(3, 4) / 2
        with only_replays(monkeypatch) if turn > ENOUGH else contextlib.nullcontext():
            tree = ww.SearchTree(put(keys))
            same(tree.searchsorted(put(queries), "right"), ww.SearchTree(keys).searchsorted(queries, "right"))
            same(tree.find(put(queries)), ww.SearchTree(keys).find(queries))
        steps.append((tree, ww.SearchTree(keys)))
    for tree, expected in steps[-2:]:
        tree.check()
        assert (tree.nbytes, type(tree.keys)) == (steps[0][0].nbytes, type(put(keys)))
        for _ in range(ENOUGH):
            same(tree.find(put(queries)), expected.find(queries))
        same(pickle.loads(pickle.dumps(tree)).find(queries), expected.find(queries))
        tree.insert([0]), expected.insert([0])
        same(tree.searchsorted(put(queries)), expected.searchsorted(queries))


def test_a_new_tree_is_not_replayed_on_another_stream_or_in_a_graph(monkeypatch):
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    x = EMULATOR.put(np.arange(9))
    for _ in range(ENOUGH + 1):
        ww.SearchTree(x).find(x)
    tree, replayed = ww.SearchTree(x), emulator.CARD.replayed_launches
    with monkeypatch.context() as patched:
        patched.setattr(emulator.CARD, "graph", type("Graph", (), {})())
        tree.find(x)
    monkeypatch.setattr(emulator.CARD.library, "stream", 11)
    same(tree.find(x), np.arange(9))
    assert emulator.CARD.replayed_launches == replayed


@on_gpus
def test_a_plan_serves_only_its_own_arguments(place):
    x = place.put(np.arange(64.0))
    for _ in range(ENOUGH):
        ww.topk(x[:32], 1), ww.topk(x[:32], 1, -1, True)
    for _ in range(ENOUGH):
        assert [host(ww.topk(part, 1).values).item() for part in (x[1:33], x[:33], x[::2])] == [32, 32, 62]
        assert host(ww.topk(x[:32], 1, -1, False).values) == 0
        with pytest.raises(TypeError, match="k must be an integer"):
            ww.topk(x[:32], 1.0)
        with pytest.raises(ValueError, match="k is 33"):
            ww.topk(x[:32], 33)


@on_gpus
def test_a_mask_in_place_is_replayed_and_an_overlap_is_still_refused(place, monkeypatch):
    trie = ww.Trie([[1]], device=place.device)
    states = place.put(trie.walk([[]]))
    for turn in range(ENOUGH + 1):
        logits, wide = place.put(np.ones((1, 4), "f4")), place.put(np.ones((1, 8), "f4"))
        with only_replays(monkeypatch) if turn == ENOUGH else contextlib.nullcontext():
            assert trie.mask(logits, states, out=logits) is logits
        assert host(logits).tolist() == [[-np.inf, 1, -np.inf, -np.inf]]
        trie.mask(wide[:, :4], states, out=wide[:, 4:])
        with pytest.raises(ValueError, match="overlaps"):
            trie.mask(wide[:, :4], states, out=wide[:, 2:6])


@on_gpus
def test_a_replay_sees_every_update_and_frees_the_old_layout(place):
    tree, x = ww.SearchTree(np.arange(9), device=place.device), place.put([99])
    for size in range(9, 12):
        assert [host(tree.searchsorted(x)).item() for _ in range(ENOUGH)] == [size] * ENOUGH
        layout = weakref.ref(tree._layout)
        tree.insert([0])
        assert layout() is None


@on_gpus
def test_a_replay_sees_a_trie_change_by_row(place):
    trie, x = ww.Trie([[1], [1], [1]], device=place.device, repeats="keep"), place.put([[1]])
    for row in range(3):
        for _ in range(2):
            assert [host(trie.find(x)).item() for _ in range(ENOUGH)] == [row] * ENOUGH
            trie.add_weights([row], 1)
        trie.remove_rows([row])


def test_no_cache_grows_without_bound(monkeypatch):
    monkeypatch.setattr(plans, "MOST_SHAPES", 4)
    tree, x = ww.SearchTree([1], device=EMULATOR.device), EMULATOR.put(np.arange(40))
    for size in range(1, 40):
        for _ in range(ENOUGH if size % 2 else 1):
            tree.find(x[:size])
    assert (len(tree._plans.replays), len(tree._plans.counts) <= 4) == (4, True)


def test_memory_outlives_a_replay_on_another_stream_or_in_a_graph(monkeypatch):
    tree, x = ww.SearchTree(np.arange(99), device=EMULATOR.device), EMULATOR.put([1])
    memory = weakref.ref(tree._layout.segments.parts[0].keys.levels.owner)
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    for _ in range(ENOUGH):
        tree.find(x), ww.topk(x, 1)
    graph = emulator.CARD.graph = type("Graph", (), {})()
    replayed = emulator.CARD.replayed_launches
    tree.find(x)
    emulator.CARD.graph = None
    assert (emulator.CARD.replayed_launches, emulator.CARD.replayed[-1][1]) == (replayed, tree._layout)
    del graph
    while emulator.CARD.replayed:
        ww.topk(x[:0], 0)
    monkeypatch.setattr(emulator.CARD, "busy", True)
    del tree
    gc.collect()
    ww.topk(x, 1)
    assert memory() is not None
    emulator.CARD.busy = False
    ww.topk(x, 1)
    assert memory() is None


@on_gpus
def test_threads_replay_while_another_updates(place):
    tree, x, done = ww.SearchTree(np.arange(9), device=place.device), place.put([99]), threading.Event()

    def ask():
        while not done.is_set():
            least = len(tree)
            assert least <= host(tree.searchsorted(x)).item() <= len(tree)

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(ask) for _ in range(2)]
        for _ in range(10):
            tree.insert([0]), done.wait(0.01)
        done.set()
    assert [reader.result() for reader in readers] == [None, None]


@needs_gpu
def test_one_call_on_a_gpu_needs_no_numba():
    program = "import cupy, sys, warpwood; warpwood.topk(cupy.ones(9), 2); assert 'numba' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
def jax(place):
    jax = pytest.importorskip("jax")
    from tests.emulator import xla

    with xla.replaying() if place is EMULATOR else contextlib.nullcontext():
        yield jax
    assert not xla.scratch


@on_gpus
@pytest.mark.parametrize("x64", [False, True])
def test_jitted_calls_are_replayed(place, x64, jax, monkeypatch):
    with jax.enable_x64(x64):
        for (call, make), (on_cpu, _) in zip(calls_on(place.device), calls_on("cpu"), strict=True):
            fast, first, second = jax.jit(call), make(), make()
            same(fast(*first), on_cpu(*first))
            with monkeypatch.context() as patched:
                patched.delattr("warpwood.devices.replay.recorder.Recorder.record")
                same(fast(*second), on_cpu(*second))


@on_gpus
def test_a_jitted_call_may_take_lists_and_empty_arrays(place, jax):
    tree = ww.SearchTree([1, 2, 2], by=[0, 0, 1], device=place.device)
    assert jax.jit(lambda by: tree.find([2, 2], by=by))(np.array([1, 0], "i4")).tolist() == [2, 1]
    assert jax.jit(lambda x: tree.find(x, by=1))(np.zeros((0, 2), "i4")).shape == (0, 2)
    assert jax.jit(jax.vmap(lambda x: tree.count(x, [2, 9], by=0)))(np.eye(2, dtype="i4")).tolist() == [[1, 2]] * 2


@on_gpus
def test_a_jitted_loop_sees_updates_from_any_thread(place, jax):
    tree = ww.SearchTree(np.arange(9, dtype="i4"), device=place.device)
    step = lambda _, total: total + tree.searchsorted(total + 99)  # noqa: E731
    total, done = jax.jit(lambda: jax.lax.fori_loop(0, 10, step, jax.numpy.int32(0))), threading.Event()

    def ask():
        with jax.default_device(device):
            while not done.is_set():
                least = len(tree)
                assert 10 * least <= total().item() <= 10 * len(tree)

    device = total().device
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(ask)
        for size in range(10, 16):
            layout = weakref.ref(tree._layout)
            tree.insert([0])
            assert total() == 10 * size
        done.set()
    reader.result()
    assert layout() is None


@on_gpus
def test_an_error_of_a_jitted_call_stays_one(place, jax):
    trie = ww.Trie([[9]], device=place.device)
    mask = jax.jit(lambda x: trie.mask(x, jax.numpy.zeros(1, int)))
    for _ in range(2):
        with pytest.raises(Exception, match="ValueError: a key holds the symbol 9"):
            mask(np.ones((1, 4), "f4")).block_until_ready()
    with pytest.raises(Exception, match="but the SearchTree is on cpu"):
        jax.jit(ww.SearchTree([1]).find)(np.ones(1, "i4")).block_until_ready()
