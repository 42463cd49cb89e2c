"""Many rounds on queues large enough to be refilled by samples and sorted in several passes, against NumPy's sort."""

import math
from fractions import Fraction

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, everywhere, host, on_gpus

# The next priorities, from those just popped and a uniform for each.
PUSHES = {
    "anywhere": lambda popped, uniforms: popped.max() + uniforms,
    "near": lambda popped, uniforms: popped.max() + uniforms / 20,
    "few values": lambda popped, uniforms: popped.max() + np.floor(3 * uniforms) / 8,
    "equal": lambda popped, uniforms: np.full_like(uniforms, popped.max()),
    "rising": lambda popped, uniforms: popped.max() + 2 + np.sort(uniforms),
    "heavy tail": lambda popped, uniforms: popped.max() + 0.001 / uniforms**3,
    "falling": lambda popped, uniforms: popped.min() - np.sort(uniforms),
}


class Model:
    def __init__(self):
        self.priorities, self.items, self.arrivals = np.empty(0), np.empty(0, int), 0

    def push(self, priorities):
        joined = np.append(self.priorities, priorities)
        order = np.argsort(joined, kind="stable")
        self.priorities = joined[order]
        self.items = np.append(self.items, self.arrivals + np.arange(priorities.size))[order]
        self.arrivals += priorities.size

    def pop(self, k):
        popped = self.priorities[:k], self.items[:k]
        self.priorities, self.items = self.priorities[k:], self.items[k:]
        return popped


def run_rounds(place, queue, pattern, pop):
    held, random, model = place.size(200_000, 14_000), np.random.default_rng(0), Model()
    first = np.zeros(held) if pattern == "equal" else random.random(held)
    queue.push(place.put(first))
    model.push(first)
    sizes = [1, 40, 700, 700, 3, 1500, 600, 600, held // 3, 20, 900, held, 5] * place.size(3, 1)
    for turn, k in enumerate(sizes):
        expected, items = pop(model, k, turn % 2 == 0)
        np.testing.assert_array_equal(host(items)[: expected[1].size], expected[1])
        assert (host(items)[expected[1].size :] == -1).all()
        new = PUSHES[pattern](expected[0], random.random(expected[0].size))
        queue.push(place.put(new))
        model.push(new)
        if turn % 5 == 4:
            queue.check()
    assert len(queue) == held


@everywhere
@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("pattern", PUSHES)
def test_a_priority_queue_keeps_its_order(place, pattern, is_fixed):
    queue = ww.PriorityQueue(capacity=place.size(200_000, 14_000) if is_fixed else None)
    run_rounds(place, queue, pattern, lambda model, k, pad: (model.pop(k), queue.pop(k, pad=pad).items))


@everywhere
@pytest.mark.parametrize(("width", "is_fixed"), [(2**-12, False), (2**-4, True), (2, True), (2**-6, False)])
@pytest.mark.parametrize("pattern", ["anywhere", "few values", "heavy tail", "equal"])
def test_a_bucket_queue_keeps_its_order(place, pattern, width, is_fixed):
    queue = ww.BucketQueue(width, capacity=place.size(200_000, 14_000) if is_fixed else None)

    def pop(model, k, pad):
        due = np.searchsorted(model.priorities // width, model.priorities[0] // width, side="right")
        return model.pop(min(k, due)), queue.pop(k, pad=pad).items

    run_rounds(place, queue, pattern, pop)


@everywhere
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i8", "u8"])
def test_buckets_part_exactly_at_their_edges(place, dtype):
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    widths = [0.1, 1 / 3, 3, 2.5, 7e-5, 1 + 2**-52, 2**53 + 1, 10**23, 3**500, 10**400, 5e-324]
    for width in widths[:: place.size(1, 3)]:
        numbers = [
            int(number) >> int(shift)
            for number, shift in zip(random.integers(-(2**63), 2**63, 12), range(0, 63, 4), strict=False)
        ]
        edges = [Fraction(width) * number for number in (*numbers, -3, -1, 0, 1, 2, 3)]
        if dtype.kind == "f":
            middle = np.array(
                [float(edge) for edge in edges if abs(edge) < Fraction(float(np.finfo(dtype).max))], dtype
            )
            values = np.concatenate(
                [middle, np.nextafter(middle, dtype.type(np.inf)), np.nextafter(middle, dtype.type(-np.inf))]
            )
        else:
            near = [math.ceil(edge) + step for edge in edges for step in (-1, 0, 1)]
            values = np.array([value for value in near if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max], dtype)
        queue = ww.BucketQueue(width)
        queue.push(place.put(values))
        buckets = [Fraction(value) // Fraction(width) for value in values.tolist()]
        for bucket in sorted(set(buckets)):
            assert len(queue.pop().items) == buckets.count(bucket)


@everywhere
@pytest.mark.parametrize("make", [ww.PriorityQueue, ww.BucketQueue, lambda: ww.Heap([])])
def test_ties_stay_in_order_past_four_billion_arrivals(place, make):
    queue = make()
    queue.push(np.zeros(3, "f4"))
    state = queue.__getstate__()
    state["_status"] = state["_status"]._replace(arrivals=2**32 - 2)
    queue.__setstate__(state)
    queue = queue.to(place.device)
    queue.push(place.put(np.zeros(4, "f4")))
    assert host(queue.pop(7).items).tolist() == [0, 1, 2, *range(2**32 - 2, 2**32 + 2)]


@pytest.mark.parametrize("make", [ww.PriorityQueue, lambda: ww.BucketQueue(1000), lambda: ww.Heap([])])
def test_memory_follows_the_entries(make):
    queue = make()
    queue.push(np.arange(300_000))
    while len(queue):
        queue.pop(1000)
        assert queue.nbytes <= max(8 * 24 * len(queue), 2**19)


@pytest.mark.parametrize("make", [ww.PriorityQueue, ww.BucketQueue])
def test_the_rounds_of_a_growing_queue_are_replayed_and_still_raise_at_once(make):
    queue, card = make(), emulator.CARD
    queue.push(EMULATOR.put(np.arange(300) // 3))
    for turn in range(12):
        ordinary, fetches = card.launches - card.replayed_launches, card.fetches
        priorities, items = queue.pop(3)
        queue.push(priorities - -100, items)
        assert host(items).tolist() == [3 * turn, 3 * turn + 1, 3 * turn + 2]
    assert (card.launches - card.replayed_launches, card.fetches) == (ordinary, fetches)
    with pytest.raises(ValueError, match=r"items\[0\] is not"):
        queue.push(priorities - -100, items - 99)
    assert len(queue) == 300
    queue.check()


@on_gpus
@pytest.mark.parametrize("reach", [3, 400, 900], ids=["near", "round the ring", "past the ring"])
def test_a_push_tells_the_host_the_size_of_the_next_bucket(place, reach):
    random, queue, plain = np.random.default_rng(reach), ww.BucketQueue(), ww.BucketQueue()
    lowest = 0
    for _ in range(40):
        priorities = lowest + random.integers(reach, size=16)
        queue.push(place.put(priorities)), plain.push(priorities)
        for k in random.choice([None, None, 2], random.integers(4)):
            expected = plain.pop(k)
            assert host(queue.pop(k).items).tolist() == expected.items.tolist()
            lowest = int(expected.priorities.max(initial=lowest))
    queue.check()
