"""Queues with a capacity, and sum trees, under torch.compile and in torch's CUDA graphs."""

import numpy as np
import pytest

import warpwood as ww
from tests.places import needs_gpu, on_hardware

torch = pytest.importorskip("torch")
from torch._dynamo.testing import CompileCounter  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def make_step(device):
    """Returns a step that makes every call that never waits. Some answers are unused, and some calls are alike."""
    first = torch.arange(40.0, device=device) % 17
    queue, buckets = ww.PriorityQueue(capacity=200), ww.BucketQueue(4, capacity=200)
    heap, sums = ww.Heap(first, shards=2, capacity=200), ww.SumTree(first)
    queue.push(first), buckets.push(first)

    def step(delays):
        queue.pop(1, pad=True)
        before, (times, items) = queue.size, queue.pop(2, bound=delays.sum() * 9, pad=True)
        queue.push(times + delays, items, where=items >= 0)
        lowest = buckets.pop(2, pad=True)
        buckets.push(lowest.priorities + delays, where=lowest.items >= 0)
        now, events = heap.pop(where=delays > 0)
        heap.push(now[:, 0] + delays, events[:, 0], into=events[:, 0] % 2)
        total, rows = sums.total, sums.sample(delays / 8)
        sums.set(rows, delays)
        reads = queue.size, *queue.peek(3, pad=True), heap.sizes, sums.weights_at(rows), sums.total, sums.least
        return before, times, items, *lowest, now, events, total, rows, *reads

    return step


def check_steps(fast, device):
    plain = make_step("cpu")
    for turn in range(8):
        delays = torch.tensor([1.0, 2.0 + turn % 3])
        torch.testing.assert_close(
            [part.cpu() for part in fast(delays.to(device))], list(plain(delays)), rtol=0, atol=0
        )


@on_hardware
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_step_keeps_its_order(place, backend):
    check_steps(torch.compile(make_step(place.device), fullgraph=True, backend=backend), place.device)


@on_hardware
def test_inference_mode(place):
    with torch.inference_mode():
        check_steps(torch.compile(make_step(place.device), fullgraph=True, backend="aot_eager"), place.device)


@needs_gpu
def test_reduce_overhead():
    check_steps(torch.compile(make_step("cuda"), fullgraph=True, mode="reduce-overhead"), "cuda")


@needs_gpu
def test_a_cuda_graph_keeps_its_queues_alive():
    step, delays = make_step("cuda"), torch.ones(2, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        answers = step(delays)
    del step
    litter = [torch.full((size,), 255, dtype=torch.uint8, device="cuda") for size in range(512, 30_000, 512)]
    check_steps(lambda given: (delays.copy_(given), graph.replay(), answers)[2], "cuda")
    assert all(part.min() == 255 for part in litter)


@on_hardware
def test_the_first_push_may_be_compiled_and_new_queues_share_a_graph(place):
    def smallest(queue, values):
        queue.push(values)
        return queue.pop(2, pad=True).items

    fast = torch.compile(smallest, fullgraph=True, backend=(counter := CompileCounter()))
    for _ in range(12):
        queue = ww.PriorityQueue(capacity=8)
        assert fast(queue, torch.tensor([5, 1, 3], device=place.device)).tolist() == [1, 2]
        assert (len(queue), queue.dtype) == (1, np.int64)
    assert counter.frame_count == 1


@on_hardware
def test_errors_stay_errors(place):
    queue = ww.PriorityQueue(capacity=2)
    push = torch.compile(lambda values: queue.push(values), fullgraph=True, backend="aot_eager")
    push(torch.ones(2, device=place.device))
    with pytest.raises(OverflowError, match="capacity"):  # noqa: PT012 (a GPU's error comes from the second)
        push(torch.ones(2, device=place.device))
        queue.check()
    assert len(queue) == 2


def test_a_call_that_waits_breaks_the_graph():
    queue = ww.PriorityQueue(capacity=8)
    queue.push(torch.tensor([5.0, 1.0]))

    def step(delay):
        return queue.pop(1).priorities + delay

    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(step, fullgraph=True, backend="eager")(torch.ones(1))
    torch.compiler.reset()
    assert torch.compile(step, backend="eager")(torch.ones(1)).tolist() == [2]
