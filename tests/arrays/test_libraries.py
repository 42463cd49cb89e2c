"""Answers come back in the caller's library and on the caller's device."""

import numpy as np
import pytest

import warpwood as ww
from tests.places import CPU, GPU, everywhere, needs_gpu, on_gpus, on_hardware

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")


def in_torch(place, values):
    return torch.tensor(values, device=place.device)


def in_jax(place, values):
    return jax.device_put(np.array(values), jax.devices(place.name)[0])


def same_home(answer, query):
    return isinstance(answer, type(query)) and answer.device == query.device


@on_hardware
@pytest.mark.parametrize("hold", [in_torch, in_jax])
def test_every_call(place, hold):
    keys = hold(place, [30, 10, 20])
    tree, trie = ww.SearchTree(keys), ww.Trie(ww.Ragged(keys, hold(place, [0, 1, 3])))
    with jax.enable_x64():
        distances = ww.Graph(hold(place, [0]), hold(place, [1]), hold(place, [0.5])).distances(hold(place, [0]))
    answers = [tree.find(keys), tree.searchsorted(keys[0]), trie.find(keys[:, None]), *ww.topk(keys, 2), distances]
    assert (tree.device, trie.device) == (place.device, place.device)
    assert [answer.tolist() for answer in answers] == [[0, 1, 2], 2, [0, -1, -1], [30, 20], [0, 2], [[0, 0.5]]]
    assert all(same_home(answer, keys) for answer in answers)
    assert tree.find(keys[:0]).tolist() == []
    assert ww.SearchTree(keys, device="cpu").find(20) == 2


@everywhere
@pytest.mark.parametrize("hold", [in_torch, in_jax])
def test_host_queries_come_back_to_the_host(place, hold):
    queries = hold(CPU, [[10, 11]])
    rows = ww.SearchTree([30, 10], device=place.device).find(queries)
    assert same_home(rows, queries)
    assert rows.tolist() == [[1, -1]]


@on_gpus
def test_gpu_queries_to_a_cpu_structure_raise(place):
    for call in (ww.SearchTree([1]).find, ww.Trie([[1]]).find, ww.Graph([0], [1]).distances):
        with pytest.raises(ValueError, match=rf"\.to\('{place.device}'\)"):
            call(place.put([1]))


def test_a_gpu_that_is_not_there_is_an_error():
    with pytest.raises(RuntimeError, match=r"does not exist|install"):
        ww.SearchTree([1], device="cuda:64")


@on_hardware
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "bfloat16", "float64"])
def test_torch_dtypes_and_strides(place, dtype):
    x = in_torch(place, [[0, 1], [1, 0], [1, 1]]).to(getattr(torch, dtype)).T
    values, indices = ww.topk(x, 2)
    assert (values.dtype, indices.dtype, indices.tolist()) == (x.dtype, torch.int64, [[1, 2], [0, 2]])
    assert ww.topk(x, 1, axis=0)[1].tolist() == [[1, 0, 0]]
    assert ww.SearchTree(x[1]).find(x).tolist() == [[1, 0, 0], [0, 1, 0]]


@on_hardware
def test_gradients_flow_through_the_values(place):
    x = in_torch(place, [1.0, 3.0, 2.0]).requires_grad_()
    (ww.topk(x, 2)[0] ** 2).sum().backward()
    assert x.grad.tolist() == [0, 6, 4]


@on_hardware
def test_jax_narrows_only_rows(place):
    keys = in_jax(place, [1, 0])
    assert ww.SearchTree(keys).find(keys).dtype == np.int32
    assert ww.topk(keys.astype("bfloat16"), 1)[0].dtype == "bfloat16"
    with jax.enable_x64():
        assert ww.SearchTree(keys).find(keys).dtype == np.int64
    with pytest.raises(TypeError, match="jax_enable_x64"):
        ww.Graph(keys, keys).distances(keys)
    with pytest.raises(TypeError, match="traced"):
        jax.jit(ww.SearchTree)(keys)


@needs_gpu
def test_cupy_strides_and_alignment():
    values = GPU.put(np.arange(10, 0, -1))
    unaligned = GPU.put(np.frombuffer(b"\0" + values.get().tobytes(), np.uint8))[1:].view(values.dtype)
    for array in (values[::-1].copy()[::-1], values.repeat(2)[::2], unaligned):
        assert ww.SearchTree(array).find(array).tolist() == list(range(10))


@needs_gpu
def test_edges_from_several_libraries():
    graph = ww.Graph(in_torch(GPU, [0, 1]), GPU.put([1, 2]), [2, 3])
    assert (graph.device, graph.distances(0, in_torch(GPU, [2])).tolist()) == (GPU.device, [5])


@on_hardware
@pytest.mark.parametrize("hold", [in_torch, in_jax])
def test_queues_answer_in_the_library_of_their_first_batch(place, hold):
    first = hold(place, [3.0, 1.0])
    heap, queue, buckets, best = ww.Heap(first), ww.PriorityQueue(), ww.BucketQueue(), ww.TopK(1, largest=False)
    for collector in (queue, buckets, best):
        collector.push(first)
    for collector in (heap, queue, buckets, best):
        collector.push([0])
    for priorities, items in (heap.pop(), queue.pop(1), buckets.pop(), best.result()):
        assert (priorities.tolist(), items.tolist()) == ([0], [2])
        assert same_home(priorities, first)
        assert same_home(items, first)


@on_hardware
def test_gradients_flow_through_ragged_values(place):
    x = in_torch(place, [1.0, 3.0, 2.0]).requires_grad_()
    ww.topk(ww.Ragged(x, in_torch(place, [0, 2, 3])), 1)[0].values.sum().backward()
    assert x.grad.tolist() == [0, 1, 1]
