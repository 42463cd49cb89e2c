"""Once a call returns, the caller may change its input and its answer, and no structure or later call suffers."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, GPU, everywhere, host, needs_gpu, on_gpus
from warpwood.devices.cuda.runtime import transfer
from warpwood.devices.cuda.runtime.cards import open_card


def keep_busy(place):
    """The emulator always acts as if its stream were."""
    if place is GPU:
        import cupy

        spin = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 100000000;); }'
        cupy.RawKernel(spin, "spin")((1,), (1,), ())


def pushed(collector, values):
    collector.push(values)
    return collector


def keepers(device):
    """Calls that keep their input, or may still be at work on it, each with a way to see what it got."""
    tokens = ww.Trie([[0]], device=device)
    return [
        (lambda x: pushed(ww.TopK(2, device=device), x), lambda best: best.result().values),
        (lambda x: pushed(ww.PriorityQueue(device=device), x), lambda queue: queue.pop(4).priorities),
        (lambda x: pushed(ww.BucketQueue(99, device=device), x), lambda queue: queue.pop().priorities[-4:]),
        (lambda x: ww.Heap(x, device=device), lambda heap: heap.pop(4).items),
        (
            lambda x: pushed(ww.PriorityQueue(dtype=x.dtype, device=device, capacity=len(x)), x),
            lambda queue: queue.pop(4).priorities,
        ),
        (lambda x: ww.SumTree(x, device), lambda sums: sums.weights_at([0, 1])),
        (lambda x: ww.SearchTree(x, device=device), lambda tree: tree.find([9, 8])),
        (lambda x: ww.IntervalTree(x, x + 1, device=device), lambda spans: spans.count([9, 8], 10)),
        (lambda x: ww.KDTree(x[:, None], device=device), lambda tree: tree.nearest([[9], [8]]).rows),
        (lambda x: ww.SearchTree(x, x, device), lambda tree: tree.find([9, 8], by=[9, 8])),
        (lambda x: ww.BinaryTree(x, device=device), lambda tree: tree.find([9, 8])),
        (lambda x: ww.Trie(x[:, None], x, device), lambda trie: trie.complete([[]], 2).values),
        (lambda x: ww.Graph.from_labels([9], [8], x[:1], x[:2], device=device), lambda graph: graph.distances(9)),
        (lambda x: tokens.count(x[:, None] * 0), lambda answer: answer[:2]),
    ]


@everywhere
@pytest.mark.parametrize("size", [4, transfer.TINY // 4], ids=["tiny", "larger"])
def test_the_input_may_be_refilled(place, size):
    values = np.array([9, 8] + [1] * (size - 2))
    buffer = (
        np.empty_like(values) if place.name == "cpu" else open_card(int(place.device[5:])).pinned(8 * size).view("i8")
    )
    for keep, look in keepers(place.device):
        expected = look(keep(values.copy())).tolist()  # it also loads the kernels, which waits
        buffer[:] = values
        keep_busy(place)
        kept = keep(buffer)
        buffer[:] = 2
        assert look(kept).tolist() == expected


def test_the_emulator_sees_a_pinned_copy_that_nobody_waited_for(monkeypatch):
    buffer = emulator.CARD.pinned(2 * transfer.TINY).view("i8")
    monkeypatch.setattr(transfer, "upload", lambda card, stream, source, pointer: card.upload(pointer, source, stream))
    buffer[:] = 9
    best = pushed(ww.TopK(1, device=EMULATOR.device), buffer)
    buffer[:] = 2
    assert best.result().values.tolist() == [2]


@needs_gpu
def test_a_pinned_tensor_may_be_refilled():
    import torch

    buffer, best = torch.tensor([9, 8, 1, 1]).pin_memory(), ww.TopK(2, device="cuda")
    pushed(pushed(ww.TopK(2, device="cuda"), buffer), buffer)
    torch.cuda._sleep(200_000_000)
    best.push(buffer)
    buffer.fill_(2)
    assert best.result().values.tolist() == [9, 8]


@pytest.mark.parametrize("library", ["numpy", "torch", "emulator", pytest.param("cupy", marks=needs_gpu)])
def test_writing_to_offsets_changes_no_later_call(library):
    place = {"emulator": EMULATOR, "cupy": GPU}.get(library)
    array = place.put if place else pytest.importorskip(library).asarray
    trie, offsets = ww.Trie([[1, 2], [3]], device=place and place.device), array([0, 2, 3])
    for lists in (trie.keys_at(array([0, 1])), ww.Ragged(array([1, 2, 3]), offsets)):
        if library == "numpy":
            assert not lists.offsets.flags.writeable
            assert not pickle.loads(pickle.dumps(lists)).offsets.flags.writeable
        else:
            getattr(lists.offsets, "content", lists.offsets)[1] = 10**12
        getattr(offsets, "content", offsets)[1] = 10**12
        assert (host(trie.find(lists)).tolist(), ww.topk(lists, 1).values.tolist()) == ([0, 1], [[2], [3]])


def test_values_that_have_shrunk_are_refused():
    torch = pytest.importorskip("torch")
    lists = ww.Ragged(torch.arange(9), [0, 9])
    lists.values.set_(torch.arange(1))
    for call in (ww.Trie, lambda x: ww.topk(x, 1), lambda x: ww.take([1], x)):
        with pytest.raises(ValueError, match="when its offsets were checked"):
            call(lists)


@on_gpus
def test_an_out_that_overlaps_the_logits_is_refused(place):
    trie, buffer = ww.Trie([[0]], device=place.device), place.put(np.zeros((3, 4)))
    with pytest.raises(ValueError, match="overlaps"):
        trie.mask(buffer[:2], trie.walk([[], []]), out=buffer[1:])


def test_a_captured_graph_keeps_what_it_reads_and_no_longer(monkeypatch):
    tree, queries = ww.SearchTree([1, 2], device=EMULATOR.device), EMULATOR.put([1])
    memory = weakref.ref(tree._layout.segments.parts[0].keys.levels.owner)
    graph, other = type("Graph", (), {})(), ww.SearchTree([3], device=EMULATOR.device)
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    monkeypatch.setattr(emulator.CARD, "replayed", [])  # a call looks at one graph, so other tests' would delay this
    emulator.CARD.graph = graph
    tree.find(queries)
    emulator.CARD.graph = tree = None
    other.find([1])  # a call that is not replayed lets go of what graphs no longer need
    assert memory() is not None
    del graph
    gc.collect()
    other.find([1])
    assert memory() is None


@needs_gpu
def test_a_replayed_graph_sees_the_structure_as_it_was():
    import time

    import torch

    keys = torch.arange(100_000, device="cuda")
    tree, graph = ww.SearchTree(keys), torch.cuda.CUDAGraph()
    memory = weakref.ref(tree._layout.segments.parts[0].keys.levels.owner)
    tree.find(keys)
    with torch.cuda.graph(graph):
        rows = tree.find(keys)
    tree.remove(keys)
    litter = [torch.full((size,), -1, device="cuda") for size in (50_000, 100_000, 114_304) for _ in range(9)]
    graph.replay()
    assert torch.equal(rows, keys)
    del graph, litter
    torch.cuda.synchronize()
    for _ in range(500):  # the driver reports the end of a graph from a thread of its own
        ww.topk(keys, 1)
        if memory() is None:
            break
        time.sleep(0.01)
    assert memory() is None


def test_only_another_stream_or_a_graph_waits_for_a_build(monkeypatch):
    card, waited = emulator.CARD, []
    card.finish_builds()
    monkeypatch.setattr(card, "wait_for_mark", waited.append)
    monkeypatch.setattr(card.library, "stream", 7)
    waits = card.waits
    tree = ww.SearchTree(keys := EMULATOR.put([2, 1]))
    tree.find(keys)
    assert (waited, card.waits) == ([], waits)
    monkeypatch.setattr(card.library, "stream", 8)
    keys = EMULATOR.put([2, 1])
    assert host(tree.find(keys)).tolist() == [0, 1]
    tree.find(keys)
    assert len(waited) == 1
    tree = ww.SearchTree(keys)
    monkeypatch.setattr(card, "graph", type("Graph", (), {})())
    tree.find(keys)
    assert len(waited) == 2


@needs_gpu
def test_a_build_that_is_still_running_is_seen_by_other_streams_and_graphs():
    torch = pytest.importorskip("torch")
    keys, side = torch.arange(1 << 16, device="cuda"), torch.cuda.Stream()
    ww.SearchTree(keys.flip(0)).find(keys)
    for shift, is_captured in enumerate((False, True), 1):
        torch.cuda.synchronize()
        torch.cuda._sleep(200_000_000)
        tree, graph = ww.SearchTree(keys + shift), torch.cuda.CUDAGraph()
        with torch.cuda.stream(side):
            if is_captured:
                graph.capture_begin()
            rows = tree.find(keys)
            if is_captured:
                graph.capture_end()
                graph.replay()
            assert torch.equal(rows, (keys - shift).clamp(min=-1))
