"""The three queues against heapq, call by call."""

import copy
import heapq
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import warpwood as ww
from tests import emulator
from tests.oracles import NUMBERS, arrays_of, awkward, exact, rank_key
from tests.places import everywhere, host, on_hardware

DTYPES = st.sampled_from([np.dtype(code) for code in ("i1", "i8", "u8", "f4", "f8")])
CAPACITIES = st.sampled_from([None, None, 0, 7, 64])
BOUNDS = st.sampled_from([-math.inf, -200, -0.5, 0, 1e-300, 127, 2**53 + 1, 2**64 - 1, 1e300, math.nan])
X = [15, 10, 20, 8, 25, 5, 30, 12]


def entries(answer):
    priorities, items = map(host, answer)
    return [
        (rank_key(priority), item)
        for priority, item in zip(exact(priorities.ravel()), items.ravel().tolist(), strict=True)
    ]


def run(machine, place):
    run_state_machine_as_test(lambda: machine(place), settings=settings(max_examples=25, stateful_step_count=25))


def filler(dtype):
    return (0, math.inf if dtype.kind == "f" else np.iinfo(dtype).max), -1


class Machine(RuleBasedStateMachine):
    """The model has a (key, arrival) for each entry, and an entry's item is its arrival."""

    def __init__(self, place):
        super().__init__()
        self.place, self.arrivals, self.model = place, 0, []

    def number(self, priorities):
        with np.errstate(invalid="ignore"):
            return [(rank_key(priority), self.arrivals + step) for step, priority in enumerate(exact(priorities))]

    def draw_flags(self, data, count):
        return data.draw(
            st.lists(st.booleans(), min_size=count, max_size=count).map(lambda flags: np.array(flags, bool))
        )

    def push_or_overflow(self, fits, priorities, **options):
        if fits:
            self.queue.push(self.place.put(priorities), **options)
            self.arrivals += priorities.size
            return True
        with pytest.raises(OverflowError, match="capacity"):  # noqa: PT012 (a GPU's error comes from the second)
            self.queue.push(self.place.put(priorities), **options)
            len(self.queue)
        return False

    def add(self, priorities, where):
        new = [entry for entry, is_taken in zip(self.number(priorities), where, strict=True) if is_taken]
        fits = self.capacity is None or len(self.model) + len(new) <= self.capacity
        if self.push_or_overflow(fits, priorities, where=None if where.all() else self.place.put(where)):
            self.model = sorted(self.model + new)

    def without(self, items):
        kept = [entry for entry in self.model if entry[1] not in items]
        self.model, dropped = kept, len(self.model) - len(kept)
        return dropped

    @rule(items=st.lists(st.integers(-1, 120), max_size=30))
    def remove(self, items):
        assert self.queue.remove(self.place.put(np.array(items, int))) == self.without(items)

    @rule()
    def pickle(self):
        self.queue.check()
        self.queue = pickle.loads(pickle.dumps(self.queue))


class PriorityMachine(Machine):
    @initialize(dtype=DTYPES, capacity=CAPACITIES)
    def start(self, dtype, capacity):
        self.dtype, self.capacity, self.queue = dtype, capacity, ww.PriorityQueue(capacity=capacity)
        self.queue.push(self.place.put(np.empty(0, dtype)))

    @rule(data=st.data(), takes_all=st.booleans())
    def push(self, data, takes_all):
        priorities = data.draw(arrays_of(self.dtype, max_size=50))
        self.add(priorities, self.draw_flags(data, priorities.size) | takes_all)

    @rule(k=st.integers(0, 20), pad=st.booleans())
    def pop(self, k, pad):
        expected, self.model = self.model[:k], self.model[k:]
        expected += [filler(self.dtype)] * (k - len(expected)) * pad
        assert entries(self.queue.peek(k, pad=pad)) == entries(self.queue.pop(k, pad=pad)) == expected

    @rule(k=st.integers(0, 60), pad=st.booleans(), bound=BOUNDS, is_array=st.booleans())
    def pop_up_to(self, k, pad, bound, is_array):
        expected = [entry for entry in self.model[:k] if entry[0] <= rank_key(bound)]
        self.model = self.model[len(expected) :]
        expected += [filler(self.dtype)] * (k - len(expected)) * pad
        given = self.place.put(np.array(bound)) if is_array else bound
        assert entries(self.queue.pop(k, bound=given, pad=pad)) == expected

    @rule(bound=BOUNDS)
    def prune(self, bound):
        kept = [entry for entry in self.model if entry[0] <= rank_key(bound)]
        assert self.queue.prune(bound) == len(self.model) - len(kept)
        self.model = kept

    @invariant()
    def sizes(self):
        assert len(self.queue) == int(host(self.queue.size)) == len(self.model)


class BucketMachine(Machine):
    @initialize(
        dtype=DTYPES, width=st.sampled_from([1, 3, 0.1, 2.5, 2**40, 10**30, 1e-320, 1e308]), capacity=CAPACITIES
    )
    def start(self, dtype, width, capacity):
        self.dtype, self.width, self.cursor, self.capacity = dtype, Fraction(width), -math.inf, capacity
        self.queue = ww.BucketQueue(width, dtype=dtype, device=self.place.device, capacity=capacity)

    def bucket(self, priority):
        return priority if not math.isfinite(priority) else Fraction(priority) // self.width

    @rule(data=st.data(), legal=st.booleans())
    def push(self, data, legal):
        small = st.lists(st.integers(0, 127), max_size=30).map(lambda values: np.array(values, self.dtype))
        priorities = data.draw(small | arrays_of(self.dtype, max_size=30))
        allowed = np.array([self.bucket(priority) >= self.cursor for priority in priorities.tolist()], bool)
        if legal or allowed.all():
            self.add(priorities, allowed)
        elif self.capacity is None or priorities.size <= self.capacity:
            with pytest.raises(ValueError, match=rf"priorities\[{np.argmin(allowed)}\]"):  # noqa: PT012
                self.queue.push(self.place.put(priorities))
                len(self.queue)

    @rule(k=st.none() | st.integers(0, 9), pad=st.booleans())
    def pop(self, k, pad):
        if self.model and k != 0:
            self.cursor = self.bucket(self.model[0][0][1])
        expected = [entry for entry in self.model[:k] if self.bucket(entry[0][1]) == self.cursor]
        self.model, pad = self.model[len(expected) :], pad and k is not None
        assert entries(self.queue.pop(k, pad=pad)) == expected + [filler(self.dtype)] * (pad and k - len(expected))

    @invariant()
    def sizes(self):
        assert len(self.queue) == len(self.model)


class HeapMachine(Machine):
    @initialize(data=st.data(), dtype=DTYPES, shards=st.integers(1, 4), spare=st.none() | st.integers(0, 20))
    def start(self, data, dtype, shards, spare):
        self.dtype, priorities = dtype, data.draw(arrays_of(dtype, max_size=120))
        self.capacity = None if spare is None else -(-priorities.size // shards) + spare
        self.queue = ww.Heap(self.place.put(priorities), shards=shards, capacity=self.capacity)
        numbered, self.arrivals = self.number(priorities), priorities.size
        self.model = [[numbered[row] for row in part] for part in np.array_split(range(len(numbered)), shards)]
        for shard in self.model:
            heapq.heapify(shard)

    def add_to(self, shards, priorities, where, **options):
        model = copy.deepcopy(self.model)
        for shard, entry in zip(shards, self.number(priorities.ravel()), strict=True):
            if where[shard]:
                heapq.heappush(model[shard], entry)
        fits = self.capacity is None or max(map(len, model)) <= self.capacity
        if self.push_or_overflow(fits, priorities, where=self.place.put(where), **options):
            self.model = model

    def without(self, items):
        before = sum(map(len, self.model))
        self.model = [[entry for entry in shard if entry[1] not in items] for shard in self.model]
        for shard in self.model:
            heapq.heapify(shard)
        return before - sum(map(len, self.model))

    @rule(data=st.data(), width=st.integers(0, 12))
    def push(self, data, width):
        count = len(self.model)
        priorities = data.draw(arrays_of(self.dtype, min_size=width * count, max_size=width * count))
        self.add_to(np.repeat(range(count), width), priorities.reshape(count, width), self.draw_flags(data, count))

    @rule(data=st.data(), into=st.lists(st.integers(0, 3), max_size=20), dtype=st.sampled_from(["u1", "i4", "i8"]))
    def push_into(self, data, into, dtype):
        into = np.array(into, dtype) % len(self.model)
        priorities = data.draw(arrays_of(self.dtype, min_size=into.size, max_size=into.size))
        self.add_to(into, priorities, self.draw_flags(data, len(self.model)), into=self.place.put(into))

    @rule(data=st.data(), k=st.integers(0, 9))
    def pop(self, data, k):
        where = self.draw_flags(data, len(self.model))
        expected = [
            heapq.heappop(shard) if shard and is_chosen else filler(self.dtype)
            for shard, is_chosen in zip(self.model, where, strict=True)
            for _ in range(k)
        ]
        assert entries(self.queue.pop(k, self.place.put(where))) == expected

    @rule(k=st.integers(0, 40))
    def pop_smallest(self, k):
        expected = sorted(entry for shard in self.model for entry in shard)[:k]
        assert entries(self.queue.smallest(k)) == entries(self.queue.pop_smallest(k)) == expected
        for shard in self.model:
            while shard and shard[0] in expected:
                heapq.heappop(shard)

    @invariant()
    def layouts(self):
        assert host(self.queue.sizes).tolist() == [len(shard) for shard in self.model]
        assert len(self.queue) == sum(map(len, self.model))
        for row, shard in zip(host(self.queue.priorities).tolist(), self.model, strict=True):
            assert list(map(rank_key, row[: len(shard)])) == [priority for priority, _ in shard]
        assert self.capacity is not None or self.queue.nbytes <= 8 * 24 * (len(self.queue) + len(self.model)) + 1000


@everywhere
@pytest.mark.parametrize("machine", [PriorityMachine, BucketMachine, HeapMachine])
def test_against_heapq(place, machine):
    run(machine, place)


@everywhere
def test_heap_layouts(place):
    assert host(ww.Heap(place.put(X)).priorities).tolist() == [5, 8, 15, 10, 25, 20, 30, 12]
    for first in (1, 0):
        heap = ww.Heap(X[:first] if not first else place.put(X[:first]))
        heap.push(place.put(X[first:]))
        assert (heap.device, host(heap.priorities).tolist()) == (place.device, [5, 10, 8, 12, 25, 20, 30, 15])
    for shards in (ww.Heap(X, shards=2, device=place.device), ww.Heap(np.reshape(X, (2, 4)), device=place.device)):
        assert shards.smallest(3)[0].tolist() == [5, 8, 10]
        assert shards.pop(4)[0].tolist() == [[8, 10, 15, 20], [5, 12, 25, 30]]
        shards.push([2, 1], items=[7, 9])
        assert shards.pop()[1].tolist() == [[7], [9]]


@everywhere
def test_buckets_keep_repeats_grow_and_refuse_whole(place):
    buckets = ww.BucketQueue(device=place.device)
    buckets.push([0, 4, 1, 9, 11, 14, 4, 9], [0, 1, 2, 3, 4, 5, 1, 3])
    assert [buckets.pop()[1].tolist() for _ in range(7)] == [[0], [2], [1, 1], [3, 3], [4], [5], []]
    buckets.push([20] * 100_000 + [10**15])
    with pytest.raises(ValueError, match=r"priorities\[1\] is 13, which is below bucket 14"):
        buckets.push([30, 13])
    assert (len(buckets.pop()[1]), buckets.pop()[0].tolist()) == (100_000, [10**15])


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("spread", [1, 50, 3000])
def test_many_threads_push_into_few_buckets(place, spread):
    priorities = np.random.default_rng(0).integers(0, 8 * spread, (3, place.size(400_001, 9001)))
    buckets = ww.BucketQueue(width=8 if spread < 100 else 20)
    for batch in priorities:
        buckets.push(place.put(batch))
    popped = [host(buckets.pop()[1]) for _ in range(min(spread, place.size(3000, 20)))]
    order = np.argsort(priorities.ravel(), kind="stable")
    np.testing.assert_array_equal(np.concatenate(popped), order[: priorities.size - len(buckets)])
    assert spread > 1 or not len(buckets)


@everywhere
@pytest.mark.usefixtures("many_threads")
def test_large_batches(place):
    size = place.size(300_000, 5000)
    priorities = np.random.default_rng(0).integers(0, size, 3 * size).astype("f4")
    order, queue = np.argsort(priorities, kind="stable"), ww.PriorityQueue()
    for batch in np.split(priorities, [2 * size, 2 * size + size // 2, 3 * size - size // 5, 3 * size - 513]):
        queue.push(place.put(batch))
    for source in (ww.Heap(place.put(priorities), shards=37).pop_smallest, queue.pop):
        np.testing.assert_array_equal(np.concatenate([host(source(k)[1]) for k in (1, size, 3 * size)]), order)
    layout = host(ww.Heap(place.put(priorities)).priorities)
    assert (layout[1:] >= layout[(np.arange(1, layout.size) - 1) // 2]).all()
    # One shard holds all the smallest.
    assert host(ww.Heap(place.put(np.arange(size)), shards=50).smallest(99)[1]).tolist() == list(range(99))


@everywhere
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_a_batch_is_taken_exactly_or_refused(place, dtype):
    with np.errstate(invalid="ignore", over="ignore"):
        for source in map(np.dtype, ("i8", "u8", "f8", "i1")):
            values, queue = awkward(source), ww.PriorityQueue(dtype=dtype, device=place.device)
            back = exact(values.astype("f8" if dtype == "bfloat16" else dtype).astype(dtype))
            held = np.array([rank_key(a) == rank_key(b) for a, b in zip(exact(values), back, strict=True)])
            queue.push(place.put(values[held]))
            for value in values[~held][:: place.size(3, 11)]:
                with pytest.raises(ValueError, match=r"priorities\[1\].*dtype="):
                    queue.push(place.put(np.array([0, value], source)))
            assert [priority for priority, _ in entries(queue.pop(999))] == sorted(map(rank_key, exact(values[held])))


def test_a_refused_first_batch_sets_nothing():
    queue = ww.BucketQueue()
    with pytest.raises(ValueError, match="nan"):
        queue.push(np.array([np.nan], "f4"))
    queue.push([])
    queue.push([2**60 + 1])
    assert entries(queue.pop()) == [((0, 2**60 + 1), 0)]


@pytest.mark.parametrize("make", [ww.PriorityQueue, ww.BucketQueue, lambda **options: ww.Heap([], **options)])
def test_running_out_of_memory_changes_nothing(make, monkeypatch):
    queue = make(device=emulator.DEVICE)
    queue.push(np.zeros(1000))
    monkeypatch.setattr(emulator.CARD.library, "largest_allocation", 30_000)
    with pytest.raises(MemoryError):
        queue.push(np.zeros(1200))
    monkeypatch.setattr(emulator.CARD.library, "largest_allocation", 5000)
    pop = queue.pop if isinstance(queue, ww.BucketQueue) else lambda: queue.pop(1001)
    with pytest.raises(MemoryError):
        pop()
    monkeypatch.undo()
    queue.push(0)
    assert pop()[1].tolist() == list(range(1001))


@everywhere
def test_copies_are_their_own(place):
    heap = ww.Heap(X, device=place.device)
    for twin in (copy.copy(heap), heap.to("cpu" if place.device != "cpu" else emulator.DEVICE)):
        assert twin.pop(2)[0].tolist() == [5, 8]
    assert heap.pop()[0].tolist() == [5]


def test_times_as_priorities():
    queue = ww.PriorityQueue()
    queue.push(np.array([5, "NaT", 2], "M8[s]"))
    queue.push(np.array([3000], "M8[ms]"))
    assert queue.prune(np.datetime64(4500, "ms")) == 2
    assert queue.pop(9)[0].tolist() == np.array([2, 3], "M8[s]").tolist()


@on_hardware
def test_python_threads_share_a_queue(place):
    queue = ww.PriorityQueue(device=place.device)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(queue.push, np.arange(6400).reshape(64, 100)))
    assert queue.pop(10**6)[0].tolist() == list(range(6400))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ww.PriorityQueue().push([1, 2], [0]), ValueError, "items has shape"),
        (lambda: ww.PriorityQueue().push([1, 2], [0, -1]), ValueError, r"items\[1\]"),
        (lambda: ww.PriorityQueue().push([1], [2**63]), ValueError, r"items\[0\]"),
        (lambda: ww.PriorityQueue().push([1], [0.5]), TypeError, "items must hold integers"),
        (lambda: ww.PriorityQueue().push([1, None]), ValueError, r"priorities\[1\] is null"),
        (lambda: ww.PriorityQueue().push([[1]]), ValueError, "one dimension"),
        (lambda: ww.PriorityQueue().pop(-1), ValueError, "k is -1"),
        (lambda: ww.PriorityQueue(dtype=str), TypeError, "dtype must be"),
        (lambda: ww.PriorityQueue(dtype="f4").push(np.array([1], "m8[s]")), TypeError, "durations"),
        (lambda: ww.PriorityQueue(dtype="m8"), TypeError, "needs a unit"),
        (lambda: ww.BucketQueue(0), ValueError, "width is 0"),
        (lambda: ww.Heap(X, shards=0), ValueError, "shards is 0"),
        (lambda: ww.Heap([X], shards=2), ValueError, "a row for each shard"),
        (lambda: ww.Heap(X, shards=2).push([1, 2, 3]), ValueError, "each of 2 shards"),
        (lambda: ww.Heap(X, shards=2).pop(where=[0, 1]), ValueError, "where must be a bool"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@everywhere
def test_what_where_leaves_out_is_not_checked(place):
    heap, where = ww.Heap([[2], [1]], device=place.device), [True, False]
    heap.push(*heap.pop(where=where), where=where)
    heap.push([3, 0.5], where=where)
    assert heap.pop(2)[1].tolist() == [[0, 4], [1, -1]]


@everywhere
@pytest.mark.parametrize("make", [ww.PriorityQueue, ww.BucketQueue, lambda **options: ww.Heap([], **options)])
def test_a_pickle_holds_no_spare_room(place, make):
    queue = make(device=place.device, capacity=10_000)
    queue.push([1, 2, 2, 2, 2, 10**9])
    copied = pickle.dumps(queue)
    assert len(copied) < 2000
    assert (pickle.loads(copied).capacity, pickle.loads(copied).nbytes) == (10_000, queue.nbytes)


@pytest.mark.parametrize("listed", [[5, 7, 7], [-3, 0, 9], [0, 2**63 - 1], [2**63 - 2, 2**63 - 1], [-(2**63)], [11]])
def test_removing_items_that_are_close_together_or_far_apart(listed):
    items, queue = [*range(10), 2**63 - 1], ww.PriorityQueue()
    queue.push(np.arange(len(items)), items)
    left = [item for item in items if item not in listed]
    assert (queue.remove(listed), queue.pop(99).items.tolist()) == (len(items) - len(left), left)
