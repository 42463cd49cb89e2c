"""A queue with a capacity has fixed memory. On a GPU it never waits, and stops where it cannot raise."""

import gc
import warnings

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import CPU, EMULATOR, GPU, everywhere, host, needs_gpu, on_gpus
from warpwood.devices.cuda.runtime import alarm

KINDS = {
    "queue": ww.PriorityQueue,
    "buckets": lambda **options: ww.BucketQueue(100, **options),
    "heap": lambda **options: ww.Heap([], **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def padded_pop(queue, k):
    return queue.pop(k) if isinstance(queue, ww.Heap) else queue.pop(k, pad=True)


def lists(entries):
    return [host(part).tolist() for part in entries]


def with_two(make, place):
    queue = make(capacity=4)
    queue.push(place.put(np.array([3, 1], "f4")))
    return queue


@pytest.fixture
def silent_alarms(monkeypatch):
    """As if the GPU had not yet got to the refused push."""
    monkeypatch.setattr(alarm.Alarm, "is_set", lambda _: False)
    yield
    for board in alarm._boards.values():
        board[:] = 0


@everywhere
def test_padding_and_entries_that_are_left_out(place):
    queue = ww.PriorityQueue(device=place.device, capacity=4)
    queue.push([3.0, np.nan, 1.0, 3.0], [0, -7, 2, 3], where=[True, False, True, True])
    assert (int(queue.size), queue.capacity) == (3, 4)
    assert lists(queue.pop(2, bound=2, pad=True)) == [[1, np.inf], [2, -1]]
    assert lists(queue.peek(3, pad=True)) == [[3, 3, np.inf], [0, 3, -1]]
    with pytest.raises(OverflowError, match="2 entries, and a capacity of 4"):
        queue.push([0.0, 0.0, 0.0])
    queue.push(9.0)
    assert (queue.remove([3, 9]), lists(queue.pop(5))) == (1, [[3, 9], [0, 4]])


@everywhere
def test_a_bucket_is_popped_in_parts(place):
    buckets = ww.BucketQueue(10, device=place.device, capacity=8)
    buckets.push([14.0, 3.0, 11.0, 7.0, 5.0])
    assert buckets.pop(2).priorities.tolist() == [3, 5]
    buckets.push(4.0)
    assert buckets.pop(3, pad=True).priorities.tolist() == [4, 7, np.inf]
    with pytest.raises(ValueError, match="needs a k"):
        buckets.pop(pad=True)


@everywhere
def test_one_full_shard_refuses_the_push_for_all(place):
    heap = ww.Heap(np.empty((2, 0)), device=place.device, capacity=1)
    heap.push([4.0], into=[1])
    with pytest.raises(OverflowError, match="shard 1"):
        heap.push([1.0, 2.0])
    assert heap.sizes.tolist() == [0, 1]
    with pytest.raises(OverflowError, match="capacity is 1"):
        ww.Heap([1, 2, 3], shards=2, device=place.device, capacity=1)


@on_gpus
@each_kind
@pytest.mark.usefixtures("silent_alarms")
@pytest.mark.parametrize(
    ("priorities", "items", "error", "message"),
    [
        ([5.0, 6, 7], [0, 1, 2], OverflowError, "an earlier push did not fit"),
        ([5.0, 6], [0, -1], ValueError, r"items\[1\] of an earlier push"),
        ([5.0, 0.1], [0, 1], ValueError, r"priorities\[1\] of an earlier push has no exact value"),
    ],
)
def test_a_refused_push_stops_the_queue_until_it_is_raised(place, make, priorities, items, error, message):
    queue = with_two(make, place)
    queue.push(place.put(priorities), place.put(items))
    queue.push(place.put([0.0]))
    assert (host(queue.size), lists(padded_pop(queue, 1))) == (-1, [[np.inf], [-1]])
    with pytest.raises(error, match=message):
        len(queue)
    queue.check()
    queue.push(place.put([2.0]))
    assert lists(padded_pop(queue, 4)) == [[1, 2, 3, np.inf], [1, 2, 0, -1]]


@on_gpus
@pytest.mark.usefixtures("silent_alarms")
@pytest.mark.parametrize(
    "wait",
    [
        len,
        repr,
        ww.PriorityQueue.check,
        lambda queue: queue.pop(1),
        lambda queue: queue.remove([9]),
        lambda queue: queue.to("cpu"),
        lambda queue: queue.prune(9),
        lambda queue: queue.push([1.0]),
    ],
)
def test_every_call_that_waits_raises_the_error_once(place, wait):
    queue = with_two(ww.PriorityQueue, place)
    queue.push(place.put(np.zeros(3, "f4")))
    with pytest.raises(OverflowError):
        wait(queue)
    assert len(queue) == 2


@on_gpus
def test_other_calls_raise_it_once_the_host_can_tell(place):
    heap, buckets = ww.Heap(place.put(np.ones((2, 1))), capacity=4), with_two(ww.BucketQueue, place)
    buckets.pop(1, pad=True)
    heap.push(place.put([1.0, 2.0]), into=place.put([0, 2]))
    buckets.push(place.put(np.array([1, 0], "f4")))
    assert (host(heap.sizes).tolist(), host(buckets.size)) == ([-1, -1], -1)
    with pytest.raises(ValueError, match=r"into\[1\] of an earlier push is 2, not one of the 2 shards"):
        heap.pop()
    with pytest.raises(ValueError, match=r"priorities\[1\] of an earlier push is 0.0, which is below bucket 1"):
        buckets.pop(1, pad=True)
    assert (len(heap), len(buckets)) == (2, 1)


@on_gpus
@each_kind
def test_a_queue_that_is_dropped_with_its_error_warns(place, make):
    queue = with_two(make, place)
    queue.push(place.put(np.zeros(3, "f4")))
    assert host(queue.size) == -1
    with pytest.warns(RuntimeWarning, match="deleted before the error was raised"):  # noqa: PT031
        del queue
        gc.collect()


def test_an_error_that_comes_after_the_queue_is_gone_warns_too(monkeypatch):
    queue = with_two(ww.PriorityQueue, EMULATOR)
    emulator.CARD._submit(lambda: None, put_off=True)
    queue.push(EMULATOR.put(np.zeros(3, "f4")))
    with warnings.catch_warnings(action="error"):
        del queue
        gc.collect()
    emulator.CARD.catch_up()
    with pytest.warns(RuntimeWarning, match="deleted before the error was raised"):
        with_two(ww.PriorityQueue, EMULATOR)


def rounds_on(place):
    """Returns steps that never wait, with GPU arrays for all their arguments, and some plain numbers."""
    put, first = place.put, place.put(np.arange(40, dtype="f4") % 17)
    queue, buckets, sums = ww.PriorityQueue(capacity=999), ww.BucketQueue(4, capacity=999), ww.SumTree(first)
    queue.push(first), buckets.push(first)
    heap = ww.Heap(first, shards=2, capacity=999)
    late, flags, shards, bound, uniforms = (
        put(np.array([90, 70], "f2")),
        put([True, False]),
        put([1, 1]),
        put(50.5),
        put([0.2, 0.9]),
    )
    return [
        lambda: (queue.push(late, shards, where=flags), *queue.pop(3, bound=bound, pad=True), queue.size)[1:],
        lambda: (queue.push(8.0, 5), *queue.peek(2, pad=True), *queue.pop(1, bound=16, pad=True))[1:],
        lambda: (buckets.push(late, where=flags), *buckets.pop(2, pad=True), buckets.size)[1:],
        lambda: (heap.push(late, into=shards), heap.push(late, into=0), *heap.pop(3, flags), heap.sizes)[2:],
        lambda: (heap.push(late, shards, flags), *heap.pop())[1:],
        lambda: (sums.set(rows := sums.sample(uniforms), late), rows, sums.weights_at(rows), sums.total, sums.least)[
            1:
        ],
    ]


def test_they_never_wait_and_are_replayed():
    for step, plain_step in zip(rounds_on(EMULATOR), rounds_on(CPU), strict=True):
        for turn in range(8):
            card = emulator.CARD
            before = card.waits, card.fetches, card.launches - card.replayed_launches
            found = step()
            assert (card.waits, card.fetches) == before[:2]
            assert turn < 5 or card.launches - card.replayed_launches == before[2]
            assert lists(found) == lists(plain_step())


@needs_gpu
def test_the_replays_of_a_cuda_graph_change_them():
    import cupy

    for step, plain_step in zip(rounds_on(GPU), rounds_on(CPU), strict=True):
        assert lists(step()) == lists(plain_step())
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            found = step()
            graph = stream.end_capture()
            for _ in range(8):
                graph.launch()
                stream.synchronize()
                assert lists(found) == lists(plain_step())


def test_another_stream_is_followed_without_a_wait(monkeypatch):
    queue, card = with_two(ww.PriorityQueue, EMULATOR), emulator.CARD
    for _ in range(9):
        queue.peek(1, pad=True)
    waits, card.orders = card.waits, []
    for stream in (7, 7, 0, 7):
        monkeypatch.setattr(card.library, "stream", stream)
        queue.peek(1, pad=True)
    assert (card.waits, card.orders) == (waits, [(0, 7), (7, 0), (0, 7)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (len, "waits for the GPU"),
        (lambda queue: queue.pop(1), "waits for the GPU"),
        (lambda queue: queue.push([1.0, 2.0]), "is on the host"),
        (lambda _: ww.PriorityQueue(capacity=4).push(EMULATOR.put([1.0])), "first push"),
        (lambda _: ww.PriorityQueue().push(EMULATOR.put([1.0])), "only a queue with a capacity"),
    ],
)
def test_what_a_graph_cannot_capture_says_so(call, message, monkeypatch):
    queue = with_two(ww.PriorityQueue, EMULATOR)
    monkeypatch.setattr(emulator.CARD.library, "stream", 7)
    monkeypatch.setattr(emulator.CARD, "graph", lambda: None)
    with pytest.raises(TypeError, match=message):
        call(queue)


@everywhere
@each_kind
def test_the_memory_stays_where_it_is_and_a_file_keeps_the_capacity(place, make, tmp_path):
    queue = with_two(make, place)
    memory = queue._layout.memory
    assert queue.remove([0]) == 1
    queue.push(place.put(np.array([7, 8, 9], "f4")))
    assert queue._layout.memory is memory
    queue.save(tmp_path / "saved")
    loaded = ww.load(tmp_path / "saved", place.device)
    with pytest.raises(OverflowError):
        loaded.push([9.0])
    assert (loaded.capacity, lists(padded_pop(loaded, 4))) == (4, [[1, 7, 8, 9], [1, 2, 3, 4]])


@each_kind
@pytest.mark.parametrize(("capacity", "error"), [(-1, ValueError), (1.5, TypeError), (10**10, ValueError)])
def test_a_bad_capacity_is_refused(make, capacity, error):
    with pytest.raises(error, match="capacity"):
        make(capacity=capacity)
