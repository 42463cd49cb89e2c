"""The pytrees of warpwood.jax give what the structures give, eagerly and in JAX's loops."""

import contextlib
import pickle

import numpy as np
import pytest

import warpwood as ww
from tests.places import EMULATOR, everywhere

jax = pytest.importorskip("jax")
jnp = jax.numpy
import warpwood.jax as wj  # noqa: E402
from tests.emulator import xla  # noqa: E402


@contextlib.contextmanager
def running_on(place, x64=False):
    device = jax.devices("gpu" if place.name == "gpu" else "cpu")[0]
    with jax.enable_x64(x64), xla.replaying() if place is EMULATOR else jax.default_device(device):
        yield


@everywhere
@pytest.mark.parametrize("x64", [False, True])
def test_a_scan_of_all_three(place, x64):
    first, delays = np.arange(900, dtype="f4") % 47, np.random.default_rng(0).integers(0, 64, (9, 3)).astype("f4")
    queue, heap, sums = ww.PriorityQueue(), ww.Heap(np.empty((3, 0), "f4")), ww.SumTree(first)
    queue.push(first), heap.push(first.reshape(3, -1))
    expected = []
    for delay in delays:
        times, items = queue.pop(3, bound=delay[0] - 9, pad=True)
        queue.push(times + delay, items, where=items >= 0)
        now, events = heap.pop(2, delay > 9)
        heap.push(now[:, 0] + delay, events[:, 0], delay > 9)
        heap.push(delay, into=delay.astype(int) % 3)
        sums.set(rows := sums.sample(delay / 64), delay)
        expected.append(
            (times, items, queue.size, now, events, heap.sizes, rows, sums.weights_at(rows), sums.total, sums.least)
        )

    def step(state, delay):
        queue, heap, sums = state
        queue, (times, items) = queue.pop(3, bound=delay[0] - 9)
        queue = queue.push(times + delay, items, where=items >= 0)
        heap, (now, events) = heap.pop(2, delay > 9)
        heap = heap.push(now[:, 0] + delay, events[:, 0], delay > 9).push(delay, into=delay.astype(int) % 3)
        sums = sums.set(rows := sums.sample(delay / 64), delay)
        reads = sums.weights_at(rows), sums.total, sums.least
        return (queue, heap, sums), (times, items, queue.size, now, events, heap.sizes, rows, *reads)

    with running_on(place, x64):
        start = wj.PriorityQueue(900).push(first), wj.Heap(3, 350).push(first.reshape(3, -1)), wj.SumTree(first)
        for _ in range(2):  # the start is not changed
            end, found = jax.lax.scan(step, start, delays)
            for part, expected_part in zip(found, zip(*expected, strict=True), strict=True):
                np.testing.assert_array_equal(part, expected_part)
        assert (found[1].dtype, found[-1].dtype) == ((np.int64, np.float64) if x64 else (np.int32, np.float32))
        for structure in end:
            structure.check()


@everywhere
def test_while_cond_vmap_and_grad(place):
    def pop_or_skip(state):
        queue, total = state
        queue, (priorities, _) = queue.pop(1)
        return jax.lax.cond(priorities[0] > 2, lambda: queue.push(priorities - 2), lambda: queue), total + priorities[0]

    def drain(values):
        return jax.lax.while_loop(
            lambda state: state[0].size > 0, pop_or_skip, (wj.PriorityQueue(4).push(values), 0.0)
        )[1]

    with running_on(place):
        values = jnp.array([[5.0, 1.0], [2.0, 4.0]])
        assert jax.jit(drain)(values[0]) == 10
        assert jax.vmap(drain)(values).tolist() == [10, 8]
        best = jax.grad(lambda x: x[wj.PriorityQueue(2).push(x).pop(1)[1].items[0]])
        assert best(values[0]).tolist() == [0, 1]


@everywhere
def test_a_refused_change_stops_only_what_it_returns(place):
    with running_on(place):
        queue, heap, sums = wj.PriorityQueue(2).push([5.0]), wj.Heap(2, 1), wj.SumTree([1.0, 3.0])
        full = jax.jit(lambda queue: queue.push(jnp.zeros(2)))(queue)
        assert (full.size, full.push([1.0]).pop(1)[1].items.tolist(), queue.size) == (-1, [-1], 1)
        assert (sums.sample([2.0, 0.5]).tolist(), sums.set([2], [1.0]).sample([0.5]).tolist()) == ([-1, 1], [-1])
        for stopped, error, message in [
            (full, OverflowError, "capacity of 2"),
            (full, OverflowError, "capacity of 2"),
            (queue.push([1.0], [-1]), ValueError, r"items\[0\]"),
            (heap.push([1.0], into=[2]), ValueError, r"into\[0\]"),
            (wj.SumTree([1.0, -1.0]), ValueError, r"weights\[1\]"),
        ]:
            with pytest.raises(error, match=message):
                stopped.check()
        for sound in (queue, heap, sums, pickle.loads(pickle.dumps(queue))):
            sound.check()


def test_arrival_numbers_that_int32_cannot_hold_are_refused():
    queue = wj.PriorityQueue(4)
    state = queue._state.at[2].set(np.uint32(2**31 - 1))  # the low half of the count of arrivals
    late = jax.tree.map(lambda _: state, queue)
    assert late.push([1.0, 1.0], [7, 8]).pop(2)[1].items.tolist() == [7, 8]
    with pytest.raises(OverflowError, match="int32"):
        late.push([1.0, 1.0]).check()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wj.PriorityQueue(4, jnp.float64), TypeError, "jax_enable_x64"),
        (lambda: wj.PriorityQueue(4).push(jnp.ones((2, 2))), ValueError, "one dimension"),
        (lambda: wj.PriorityQueue(4).push([1.0], [0.5]), TypeError, "items must hold integers"),
        (lambda: wj.PriorityQueue(4).push([1.0], where=[1]), ValueError, "where must be a bool"),
        (lambda: wj.PriorityQueue(4).pop(1, bound=[1, 2]), ValueError, "one value"),
        (lambda: wj.Heap(2, 4).push([1.0]), ValueError, "each of 2 shards"),
        (lambda: wj.SumTree([1.0]).set([0], [1.0, 2.0]), ValueError, "weights has shape"),
        (lambda: jax.jit(lambda x: ww.SumTree([1.0]).sample(x))(0.5), TypeError, "traced"),
    ],
)
def test_bad_arguments_are_refused_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_integers_that_jax_would_wrap_round_are_refused():
    with pytest.raises(OverflowError, match="items holds 1,099,511,627,776"):
        wj.PriorityQueue(4).push([1.0], np.array([2**40]))
    with pytest.raises(OverflowError, match="priorities holds"):
        wj.Heap(1, 4, "int32").push([[np.int64(2**32 + 1), 5]])
    with pytest.raises(OverflowError, match="rows holds"):
        wj.SumTree([1.0, 1.0]).set(np.array([2**32]), [9.0])
