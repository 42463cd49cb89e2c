"""GPU calls keep to the caller's stream, and the queries never wait for it."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, GPU, host, needs_gpu, on_gpus
from warpwood.devices.cuda.runtime import transfer
from warpwood.devices.cuda.runtime.cards import open_card

KEYS = np.random.default_rng(0).permutation(100_000).astype("i4")


def queries_of_every_kind(device):
    tree, trie = ww.SearchTree(KEYS, device=device), ww.Trie(KEYS[:2000].reshape(-1, 1), device=device)

    def ask(x):
        selections = [ww.topk(x[:length], k)[1] for length, k in ((100, 5), (40_000, 50), (40_000, 3000))]
        return [tree.searchsorted(x[:999]), tree.find(x[:999]), trie.find(x[:999, None]), *selections]

    return ask


def check(answers, x):
    for answer, expected in zip(answers, queries_of_every_kind("cpu")(x), strict=True):
        assert answer.tolist() == expected.tolist()


def test_queries_never_wait():
    ask, x = queries_of_every_kind(EMULATOR.device), EMULATOR.put(KEYS.astype("i8"))
    before = emulator.CARD.waits
    answers = ask(x)
    assert emulator.CARD.waits == before
    check(map(host, answers), KEYS)


def test_joins_and_routes_never_wait():
    keys, device = KEYS[:3000], EMULATOR.device
    plain, grouped = ww.SearchTree(keys, device=device), ww.SearchTree(keys, by=keys % 7, device=device)
    for tree, by in ((plain, None), (grouped, keys[:9] % 7)):
        tree.remove(keys[:9], by=by)
        tree.insert(keys[:9], by=by)
    binary, routes = ww.BinaryTree(keys, device=device), ww.IPTrie(["0.0.0.0/8"], device=device)
    trie = ww.Trie(keys.reshape(-1, 1), device=device)
    x, above, by = (EMULATOR.put(part.astype("i8")) for part in (keys[9:99], keys[9:99] + 1, keys[9:99] % 7))
    before = emulator.CARD.waits
    rows = [plain.asof(x, "nearest", 1), grouped.asof(x, by=by), grouped.find(x, by=by), binary.find(x)]
    rows.append(trie.longest_prefix(x[:, None]))
    ones, zeros = [plain.count(x, above), grouped.count(x, above, by=by), trie.count(x[:, None])], routes.find(x)
    assert emulator.CARD.waits == before
    assert [host(part).tolist() for part in rows] == [list(range(9, 99))] * 5
    assert [host(part).tolist() for part in (*ones, zeros)] == [[1] * 90] * 3 + [[0] * 90]


def test_a_structure_outlives_its_work_on_another_stream(monkeypatch):
    tree, queries = ww.SearchTree(KEYS, device=EMULATOR.device), EMULATOR.put([1])
    memory = weakref.ref(tree._layout.segments.parts[0].keys.levels.owner)
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    monkeypatch.setattr(emulator.CARD, "busy", True)
    tree.find(queries)
    del tree
    ww.topk(queries, 1)
    gc.collect()
    assert memory() is not None
    emulator.CARD.busy = False
    ww.topk(queries, 1)
    assert memory() is None


@on_gpus
@pytest.mark.usefixtures("many_threads")
def test_large_copies_go_in_pieces(place, monkeypatch):
    monkeypatch.setattr(transfer, "PIECE", 30_000)
    monkeypatch.setattr(open_card(int(place.device[5:])), "spare_pinned", [])
    tree = ww.SearchTree(KEYS, device=place.device)
    np.testing.assert_array_equal(tree.find(KEYS[:20_001]), np.arange(20_001))


@needs_gpu
def test_torch_side_stream_and_graph():
    import torch

    ask, x, side = (
        queries_of_every_kind("cuda"),
        torch.zeros(KEYS.size, dtype=torch.int64, device="cuda"),
        torch.cuda.Stream(),
    )
    fresh = torch.from_numpy(KEYS).cuda()
    with torch.cuda.stream(side):
        ask(x.copy_(fresh).zero_())  # loading a kernel for the first time waits for the GPU
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(400_000_000)
        x.copy_(fresh)
        answers = ask(x)
        assert not side.query()
        built = ww.SearchTree(x)
    assert built.find(KEYS[:5]).tolist() == [0, 1, 2, 3, 4]
    check(answers, KEYS)

    graph = torch.cuda.CUDAGraph()
    gc.collect()  # freeing the graphs of earlier tests in the middle of a capture would break it
    with torch.cuda.graph(graph):
        answers = [*ask(x), ww.topk(x.to(torch.int16), 1)[1]][:-1]  # the last kernel is first loaded here
    for shift in (1, 2):
        x.copy_(fresh.roll(shift))
        graph.replay()
        check(answers, np.roll(KEYS, shift))


@needs_gpu
def test_cupy_graph():
    import cupy

    ask, x = queries_of_every_kind("cuda"), GPU.put(KEYS * 0)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        ask(x)
        stream.begin_capture()
        answers = ask(x)
        graph = stream.end_capture()
        x.set(KEYS)
        graph.launch()
        check(answers, KEYS)


@needs_gpu
def test_many_threads_share_a_gpu():
    ask, x = queries_of_every_kind("cuda"), GPU.put(KEYS)
    with ThreadPoolExecutor(8) as pool:
        for answers in pool.map(ask, [x] * 16):
            check(answers, KEYS)


@needs_gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_running_out_of_memory_leaves_the_structure_usable(library):
    xp, graph = pytest.importorskip(library), ww.Graph([0], [1], size=10**7, device="cuda")
    sources = xp.from_dlpack(GPU.put(np.zeros(10**5, int)))
    with pytest.raises(MemoryError):
        graph.distances(sources)
    assert graph.distances(sources[:1], [1]).tolist() == [[1]]


@needs_gpu
def test_ten_thousand_calls_leak_nothing():
    import cupy

    tree, queue, x = ww.SearchTree(KEYS, device="cuda"), ww.PriorityQueue(), GPU.put(KEYS[:5000])
    graph, used = ww.Graph([0], [1], device="cuda"), []
    for _ in range(2):
        with cupy.cuda.Stream():
            for _ in range(1000):
                tree.find(x), ww.topk(x, 5), queue.push(x), queue.pop(x.size), graph.distances(0)
            cupy.cuda.Device().synchronize()
        ww.topk(x, 1)
        used.append(cupy.get_default_memory_pool().used_bytes())
    assert used[0] == used[1]


def test_a_queue_that_keeps_its_state_on_the_host_cannot_be_captured(monkeypatch):
    best = ww.TopK(2, device=emulator.DEVICE)
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    monkeypatch.setattr(emulator.CARD, "graph", lambda: None)
    with pytest.raises(TypeError, match="CUDA graph"):
        best.push(emulator.EmulatedArray.of(np.arange(3.0)))
