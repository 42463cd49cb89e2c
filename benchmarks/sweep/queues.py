"""The plain way keeps an unsorted array, and selects from all of it."""

from functools import partial
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.sweep.entries import ARRAYS, Given, Job, entry

SHARD = 32  # entries in each of many heaps


def select(given: Given, x: Any, k: int, passed: Any = None) -> Job:
    way = "topk" if given.interface == "torch" else "argpartition"
    return Job(
        partial(ww.topk, x if passed is None else passed, k), way, partial(given.topk, x, k), lambda best: best[1]
    )


@entry("topk")
def one_row(given: Given) -> Job:
    x, x_ = given.both(given.floats())
    return select(given, x_, 10, x)


@entry("topk", ARRAYS, 1 << 18, "topk of short rows")
def short_rows(given: Given) -> Job:
    return select(given, given.array(given.floats(given.size, 64)), 2)


@entry("topk", ARRAYS, name="topk of a slice")
def sliced(given: Given) -> Job:
    """The last position of each sequence, as a language model's logits are cut."""
    return select(given, given.array(given.floats(8, 2, given.size))[:, -1], 10)


@entry("topk", ARRAYS, name="topk of a transpose")
def transposed(given: Given) -> Job:
    return select(given, given.array(given.floats(given.size, 16)).T, 10)


@entry("topk", ("torch",), 1 << 18, "topk and its gradient")
def with_gradient(given: Given) -> Job:
    import torch

    x = given.array(given.floats(given.size, 64)).requires_grad_()
    ones = torch.ones(given.size, 2, device=given.device)
    ours, plain = (lambda call=call: torch.autograd.grad(call(x, 2)[0], x, ones)[0] for call in (ww.topk, torch.topk))
    return Job(ours, "topk", plain)


@entry("TopK TopK.push TopK.merge TopK.result", ARRAYS)
def running_topk(given: Given) -> Job:
    chunks = list(given.array(given.floats(8, given.size)))

    def ours() -> Any:
        halves = ww.TopK(10), ww.TopK(10)
        for number, chunk in enumerate(chunks):
            halves[number % 2].push(chunk)
        halves[0].merge(halves[1])
        return halves[0].result().values

    def plain() -> Any:
        best = given.xp.concat([chunk[given.topk(chunk, 10)] for chunk in chunks])
        return best[given.topk(best, 10)]

    return Job(ours, "the best of each chunk", plain)


def filled(given: Given, count: int, make: Any = ww.PriorityQueue) -> tuple[Any, Any]:
    queue, priorities = make(), given.array(given.floats(count))
    queue.push(priorities)
    return queue, given.copy(priorities)


@entry("PriorityQueue.pop PriorityQueue.push PriorityQueue", ARRAYS, 1 << 16)
def queue_round(given: Given) -> Job:
    (queue, held), steps = filled(given, given.held), given.array(given.floats().astype(np.float32))

    def ours() -> Any:
        priorities, items = queue.pop(given.size)
        queue.push(priorities + steps, items)
        return items

    def plain() -> Any:
        items = given.topk(held, given.size, largest=False)
        held[items] += steps
        return items

    return Job(ours, "select and add", plain)


@entry("PriorityQueue.peek", ARRAYS, 1 << 16)
def peek(given: Given) -> Job:
    queue, held = filled(given, given.held)
    return Job(lambda: queue.peek(given.size).items, "select", lambda: given.topk(held, given.size, largest=False))


@entry("PriorityQueue.prune Queue.size", ARRAYS)
def prune(given: Given) -> Job:
    (queue, held), late = filled(given, given.size), given.array(given.floats() + 2)

    def ours() -> Any:
        queue.push(late), queue.prune(1)
        return queue.size

    def plain() -> Any:
        both = given.xp.concat([held, late])
        return len(both[both <= 1])

    return Job(ours, "concat and a mask", plain)


@entry("Queue.remove", ARRAYS)
def remove(given: Given) -> Job:
    (queue, held), xp = filled(given, given.held), given.xp
    old, new = given.array(np.arange(given.held)), given.array(given.distinct(given.size) + given.held)
    priorities = given.array(given.floats())

    def ours() -> int:
        queue.push(priorities, new)
        return queue.remove(new)

    def plain() -> int:
        items = xp.concat([old, new])
        stays = ~xp.isin(items, new)
        return len(items) - len((items[stays], xp.concat([held, priorities])[stays])[0])

    return Job(ours, "concat and isin", plain)


@entry("BucketQueue.pop BucketQueue.push BucketQueue", ARRAYS, 1 << 16)
def bucket_round(given: Given) -> Job:
    """Each bucket holds a batch, which goes to the back."""
    count, queue, xp = max(given.held // given.size, 2), ww.BucketQueue(), given.xp
    held = given.array(given.random.permutation(count * given.size) % count)
    queue.push(held)

    def ours() -> Any:
        priorities, items = queue.pop()
        queue.push(priorities + count, items)
        return items

    def plain() -> Any:
        (items,) = xp.nonzero(held == held.min())
        held[items] += count
        return items

    return Job(ours, "min and nonzero", plain)


@entry("Heap")
def heap_build(given: Given) -> Job:
    priorities, priorities_ = given.both(given.floats())
    return Job(lambda: ww.Heap(priorities), "argsort", lambda: given.argsort(priorities_), None)


@entry("Heap.pop Heap.push", ARRAYS, 1 << 18)
def heap_step(given: Given) -> Job:
    held, shards = given.array(given.floats(given.size, SHARD)), given.array(np.arange(given.size))
    heap, steps = ww.Heap(given.copy(held), capacity=SHARD), given.array(given.floats(given.size, 1))

    def ours() -> Any:
        priorities, items = heap.pop()
        heap.push(priorities + steps, items)
        return priorities

    def plain() -> Any:
        places = held.argmin(1)
        least = held[shards, places][:, None]
        held[shards, places] = (least + steps)[:, 0]
        return least

    return Job(ours, "argmin and add", plain)


def across_shards(name: str, given: Given) -> Job:
    held = given.array(given.floats(given.held))
    heap = ww.Heap(given.copy(held))

    def ours() -> Any:
        priorities, items = getattr(heap, name)(given.size)
        if name == "pop_smallest":
            heap.push(priorities, items)
        return items

    return Job(ours, "select", lambda: given.topk(held, given.size, largest=False))


def heap_listing(name: str, given: Given) -> Job:
    ours = partial(getattr, ww.Heap(given.array(given.floats(given.size, 8))), name)
    kept = ours()
    return Job(ours, "a copy", lambda: given.copy(kept))


for _name in ("smallest", "pop_smallest"):
    entry(f"Heap.{_name}", ARRAYS, 1 << 16)(partial(across_shards, _name))
for _name in ("sizes", "priorities"):
    entry(f"Heap.{_name}", ARRAYS)(partial(heap_listing, _name))


@entry("SumTree SumTree.total SumTree.least")
def sum_tree(given: Given) -> Job:
    weights, weights_ = given.both(given.floats().astype(float) + 1)

    def ours() -> Any:
        sums = ww.SumTree(weights)
        return sums.total / sums.least

    return Job(ours, "cumsum and min", lambda: weights_.cumsum(0)[-1] / weights_.min())


@entry("SumTree.sample SumTree.set SumTree.weights_at", ARRAYS)
def replay_buffer(given: Given) -> Job:
    weights, uniforms = given.array(given.below(9, given.held) + 1.0), given.array(given.random.random(given.size))
    sums = ww.SumTree(given.copy(weights))

    def ours() -> Any:
        rows = sums.sample(uniforms)
        sums.set(rows, 10 - sums.weights_at(rows))
        return rows

    def plain() -> Any:
        ends = weights.cumsum(0)
        rows = given.xp.searchsorted(ends, uniforms * ends[-1], side="right")
        weights[rows] = 10 - weights[rows]
        return rows

    return Job(ours, "cumsum and searchsorted", plain)


def in_jax(given: Given, ours: Any, state: Any, plain_way: str, plain: Any, held: Any) -> Job:
    """Each step takes its state and gives the next with an answer. Eight are one jitted loop."""
    import jax

    def looped(step: Any, first: Any) -> Any:
        loop = jax.jit(lambda start: jax.lax.scan(lambda now, _: step(now), start, length=8), donate_argnums=0)
        states = [jax.tree.map(jax.numpy.copy, first)]

        def run() -> Any:
            states[0], answers = loop(states[0])
            return answers.block_until_ready()

        return run

    return Job(looped(ours, state), plain_way, looped(plain, jax.numpy.asarray(held)))


def jax_calls(structure: str, names: str) -> str:
    return " ".join(f"warpwood.jax.{name}" for name in (structure, *(f"{structure}.{one}" for one in names.split())))


@entry(
    jax_calls("PriorityQueue", "push pop") + " warpwood.jax._State.check warpwood.jax._Queue.size", ("jax",), 1 << 13
)
def jax_queue(given: Given) -> Job:
    import jax

    import warpwood.jax as wj

    priorities = given.floats(given.held)
    queue = wj.PriorityQueue(given.held).push(priorities, np.arange(given.held))
    queue.check()

    def ours(queue: Any) -> Any:
        queue, (least, items) = queue.pop(given.size)
        return queue.push(least + 1, items), least + (queue.size < 0)

    def plain(held: Any) -> Any:
        negated, items = jax.lax.top_k(-held, given.size)
        return held.at[items].add(1), -negated

    return in_jax(given, ours, queue, "lax.top_k", plain, priorities)


@entry(jax_calls("Heap", "push pop sizes"), ("jax",), 1 << 16)
def jax_heaps(given: Given) -> Job:
    import warpwood.jax as wj

    priorities, shards = given.floats(given.size, SHARD), np.arange(given.size)

    def ours(heap: Any) -> Any:
        heap, (least, items) = heap.pop()
        return heap.push(least + 1, items), least[:, 0] + (heap.sizes < 0)

    def plain(held: Any) -> Any:
        places = held.argmin(1)
        return held.at[shards, places].add(1), held[shards, places]

    return in_jax(given, ours, wj.Heap(given.size, SHARD).push(priorities), "argmin", plain, priorities)


@entry(jax_calls("SumTree", "sample set weights_at total least"), ("jax",), 1 << 13)
def jax_sums(given: Given) -> Job:
    import jax.numpy as jnp

    import warpwood.jax as wj

    weights, uniforms = np.ones(given.held, np.float32), given.floats()

    def ours(sums: Any) -> Any:
        rows = sums.sample(uniforms)
        return sums.set(rows, sums.weights_at(rows) + 1), sums.total / sums.least

    def plain(held: Any) -> Any:
        ends = held.cumsum()
        rows = jnp.searchsorted(ends, uniforms * ends[-1], side="right")
        return held.at[rows].set(held[rows] + 1), ends[-1] / held.min()

    return in_jax(given, ours, wj.SumTree(weights), "cumsum and searchsorted", plain, weights)._replace(answer=None)
