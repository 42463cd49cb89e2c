"""The rows of queues in a loop. A round pops a batch, adds to its priorities and pushes it back.

What is added makes the pushes land anywhere in the queue ("far"), or just behind the front ("near"), as in A*.
"""

import heapq
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.harness import Result, add, agree, captured, speedup, speedup_in_turns, timed
from benchmarks.on_cpu import threads
from benchmarks.small_calls import jax_on_gpu

ROUNDS = 128  # of a graph or a jitted loop, so that refills are paid for
CHECKED = 40  # rounds
LANDINGS = ("far", "near")


def replayed(one_round: Callable[[], Any], rounds: int = ROUNDS) -> float:
    with captured() as graph:
        for _ in range(rounds):
            one_round()
    return timed(graph.replay, gpu=True) / rounds


def looped(one_round: Callable[[], Any], rounds: int) -> float:
    return timed(lambda: [one_round() for _ in range(rounds)]) / rounds


def in_microseconds(seconds: float, peer: str | None = None, peer_seconds: float | None = None) -> Result:
    return Result(seconds * 1e6, seconds, peer, peer_seconds)


def reach(landing: str, held: int, batch: int) -> float:
    return 1 if landing == "far" else 4 * batch / held


def rounds_in_torch(held: int, batch: int, landing: str, dtype: str, topk: Any, **options: Any) -> tuple[Any, Any]:
    """Returns a round of a queue, and one of `topk` on a plain array, after checking that they agree."""
    import torch

    torch.manual_seed(0)
    pool, steps = (torch.rand(size, dtype=getattr(torch, dtype), device="cuda") for size in (held, batch))
    queue, steps = ww.PriorityQueue[Any](**options), steps * reach(landing, held, batch)
    queue.push(pool)

    def by_queue() -> Any:
        priorities, items = queue.pop(batch, pad="capacity" in options)
        queue.push(priorities + steps, items)
        return priorities

    def by_topk() -> Any:
        priorities, rows = topk(pool, batch, largest=False)
        pool[rows] = priorities + steps
        return priorities

    agree(all(torch.equal(by_queue(), by_topk()) for _ in range(CHECKED)))
    return by_queue, by_topk


def replayed_queue(held: int, batch: int, landing: str, dtype: str) -> Result:
    by_queue, by_topk = rounds_in_torch(held, batch, landing, dtype, ww.topk, capacity=held)
    return in_microseconds(replayed(by_queue), "topk on a plain array", replayed(by_topk, 16))


def slower_of(measure: Callable[..., Result], *given: Any) -> Result:
    """Of the two landings."""
    return max(
        (measure(*given[:2], landing, *given[2:]) for landing in LANDINGS), key=lambda result: result.seconds or 0
    )


def eager_queue(held: int, batch: int, landing: str, is_fixed: bool) -> Result:
    import torch

    by_queue, by_topk = rounds_in_torch(
        held, batch, landing, "float32", torch.topk, **{"capacity": held} if is_fixed else {}
    )
    seconds, peer_seconds = timed(by_queue, gpu=True), replayed(by_topk, 16)
    return Result(peer_seconds / seconds, seconds, "torch.topk on a plain array, replayed", peer_seconds)


@cache
def xtructure_queue() -> Any:
    """Returns xtructure's BGPQ with the calls of `warpwood.jax.PriorityQueue`. Its batches have one size."""
    import jax
    import jax.numpy as jnp
    import xtructure

    fields = {"__annotations__": {"number": xtructure.FieldDescriptor[jnp.int32]}}
    item = xtructure.xtructure_dataclass(type("Item", (), fields))

    @jax.tree_util.register_pytree_node_class
    class Queue:
        def __init__(self, heap: Any) -> None:
            self.heap = heap

        def tree_flatten(self) -> Any:
            return (self.heap,), None

        @classmethod
        def tree_unflatten(cls, _: Any, leaves: Any) -> Any:
            return cls(*leaves)

        def push(self, priorities: Any, items: Any, where: Any = None) -> Any:
            batch, keys = self.heap.key_store.shape[1], priorities.astype(jnp.float32)
            if where is None and keys.size == batch:
                return Queue(self.heap.insert(keys, item(items)))
            count = keys.size if where is None else where.sum()
            if where is not None:
                keys, items = jax.lax.sort_key_val(jnp.where(where, keys, jnp.inf), items)
            keys = jnp.pad(keys, (0, -keys.size % batch), constant_values=jnp.inf).reshape(-1, batch)
            items = jnp.pad(items, (0, -items.size % batch)).reshape(-1, batch)
            insert = lambda row, heap: heap.insert(keys[row], item(items[row]))  # noqa: E731
            return Queue(jax.lax.fori_loop(0, -(-count // batch), insert, self.heap))

        def pop(self, k: int, bound: Any = None) -> Any:
            heap, keys, items = self.heap.delete_mins()
            return Queue(heap), (keys, items.number if bound is None else jnp.where(keys <= bound, items.number, -1))

    return lambda capacity, batch: Queue(xtructure.BGPQ.build(capacity, batch, item, jnp.float32))


def looped_queue(held: int, batch: int, landing: str) -> Result:
    jax = jax_on_gpu()
    import warpwood.jax as wj

    pool, steps = (jax.random.uniform(jax.random.key(size), (size,)) for size in (held, batch))
    steps *= reach(landing, held, batch)

    def one_round(_: int, state: Any) -> Any:
        queue, (priorities, items) = state[0].pop(batch)
        return queue.push(priorities + steps, items), priorities

    run = jax.jit(lambda state: jax.lax.fori_loop(0, ROUNDS, one_round, state), donate_argnums=0)
    fill = jax.jit(lambda queue: (queue.push(pool, jax.numpy.arange(held)), steps))
    states = [run(fill(queue)) for queue in (wj.PriorityQueue(held), xtructure_queue()(2 * held, batch))]
    agree((states[0][1] == states[1][1]).all())

    def advance(side: int) -> None:
        states[side] = jax.block_until_ready(run(states[side]))

    result = speedup(lambda: advance(0), {"xtructure": lambda: advance(1)})
    return Result(result.figure, result.seconds / ROUNDS, result.peer, result.peer_seconds / ROUNDS)


def replayed_heaps(shards: int, size: int, dtype: str) -> Result:
    import torch

    times, delays = (torch.rand(shards, width, dtype=getattr(torch, dtype), device="cuda") for width in (size, 1))
    heaps = ww.Heap(times, capacity=size)

    def by_heaps() -> Any:
        now, events = heaps.pop()
        heaps.push(now + delays, events)
        return now

    def by_min() -> Any:
        now, events = times.min(1, keepdim=True)
        times.scatter_(1, events, now + delays)
        return now

    agree(all(torch.equal(by_heaps(), by_min()) for _ in range(CHECKED)))
    return in_microseconds(replayed(by_heaps, 32), "torch.min", replayed(by_min, 32))


def bucket_rounds(is_fixed: bool) -> Result:
    """256 buckets of 1,024 each, in any order within. A round moves the lowest to the far end."""
    import torch

    order = torch.randperm(256 * 1024, device="cuda")
    first = order.double() / 1024
    buckets = ww.BucketQueue[Any](capacity=len(first) if is_fixed else None)
    buckets.push(first)
    shuffled = torch.randperm(1024, device="cuda").double() / 1024
    steps = 256 + shuffled - shuffled.sort().values

    def one_round() -> Any:
        priorities, items = buckets.pop(1024, pad=True) if is_fixed else buckets.pop()
        buckets.push(priorities + steps, items)
        return priorities

    agree(
        torch.equal(
            torch.cat([one_round() for _ in range(300)]), torch.arange(300 * 1024, device="cuda").double() / 1024
        )
    )
    return in_microseconds(replayed(one_round) if is_fixed else timed(one_round, gpu=True))


def replayed_sums(size: int, batch: int) -> Result:
    import torch

    weights, uniforms, new = (torch.rand(count, device="cuda") for count in (size, batch, batch))
    sums, exact = ww.SumTree(weights), weights.double().cumsum(0)
    agree(torch.equal(sums.sample(uniforms), torch.searchsorted(exact, uniforms.double() * exact[-1], right=True)))

    def by_cumsum() -> None:
        running = weights.cumsum(0)
        weights[torch.searchsorted(running, uniforms * running[-1]).clamp(max=size - 1)] = new

    by_cumsum()
    seconds = replayed(lambda: sums.set(sums.sample(uniforms), new))
    return in_microseconds(seconds, "torch's cumsum", replayed(by_cumsum, 16))


def worst_order(device: str, held: int, batch: int) -> Result:
    """The slowest of equal, rising and falling priorities, in the time of random ones."""
    import torch

    ramp, random = torch.arange(batch, dtype=torch.float64, device=device), torch.rand(batch, device=device).double()
    nexts = {
        "random": lambda popped: popped + random,
        "equal": lambda popped: popped + 0,
        "rising": lambda popped: popped + (held + ramp),
        "falling": lambda popped: popped.flip(0) - (batch + 1),
    }
    seconds, time_rounds = {}, replayed if device == "cuda" else looped
    for name, next_of in nexts.items():
        queue = ww.PriorityQueue[Any](capacity=held)
        queue.push(torch.rand(held, device=device).double() * (name != "equal"))

        def one_round(queue: Any = queue, next_of: Any = next_of) -> None:
            priorities, items = queue.pop(batch, pad=True)
            queue.push(next_of(priorities), items)

        one_round()
        seconds[name] = time_rounds(one_round, ROUNDS if batch < held else 2)
        agree(len(queue) == held)
    usual = seconds.pop("random")
    return Result(max(seconds.values()) / usual, max(seconds.values()), "random priorities", usual)


def queue_on_cpu(held: int, batch: int, landing: str) -> Result:
    import numba

    @numba.njit
    def heapified(priorities: np.ndarray) -> Any:
        heap = numba.typed.List([(priority, item) for item, priority in enumerate(priorities)])
        heapq.heapify(heap)
        return heap

    @numba.njit
    def by_heapq(heap: Any, steps: np.ndarray) -> float:
        popped = [heapq.heappop(heap) for _ in steps]
        for (priority, item), step in zip(popped, steps):  # noqa: B905 (Numba has no `strict`)
            heapq.heappush(heap, (priority + step, item))
        return popped[-1][0]

    random = np.random.default_rng(0)
    pool, steps = random.random(held, np.float32), random.random(batch, np.float32) * reach(landing, held, batch)
    queue, heap = ww.PriorityQueue(), heapified(pool)
    queue.push(pool)

    def by_queue() -> Any:
        priorities, items = queue.pop(batch)
        queue.push(priorities + steps, items)
        return priorities

    agree(all(by_queue()[-1] == by_heapq(heap, steps) for _ in range(CHECKED)))
    with threads(1):
        return speedup_in_turns(by_queue, {"heapq under njit": lambda: by_heapq(heap, steps)})


def sums_on_cpu(size: int, batch: int) -> Result:
    """cpprb draws its own uniforms, and returns the weights for importance sampling, so both sides do."""
    import cpprb

    random = np.random.default_rng(0)
    weights, new = random.random(size), random.random(batch)
    sums, buffer = ww.SumTree(weights), cpprb.PrioritizedReplayBuffer(size, {"done": {}}, alpha=1, eps=0)
    buffer.add(done=np.zeros(size), priorities=weights)
    uniforms, exact = random.random(batch), weights.cumsum()
    agree((sums.sample(uniforms) == np.searchsorted(exact, uniforms * exact[-1], side="right")).all())

    def by_tree() -> Any:
        rows = sums.sample(random.random(batch))
        corrections = (sums.weights_at(rows) / sums.least) ** -0.4
        sums.set(rows, new)
        return corrections

    with threads(1):
        return speedup_in_turns(
            by_tree, {"cpprb": lambda: buffer.update_priorities(buffer.sample(batch)["indexes"], new)}
        )


def whole_search(how: str, side: int, batch: int) -> Result:
    """A* of examples/a_star.py. The time in torch includes capturing the graph."""
    jax = jax_on_gpu() if how != "cpu" else __import__("jax")
    import numba
    import torch

    from examples import a_star

    terrain, plain = a_star.make_terrain(side), numba.njit(a_star.search_with_heapq)
    peer, theirs = "heapq under njit", lambda: plain(*terrain, side)
    if how == "torch":
        tensors = [torch.as_tensor(part, device="cuda") for part in terrain]
        ours = lambda: a_star.search_in_torch(*tensors, side, batch)  # noqa: E731
    else:
        arrays = jax.device_put(terrain, jax.devices("cpu" if how == "cpu" else "gpu")[0])
        search = jax.jit(a_star.search_in_jax, static_argnums=(2, 3, 4))
        ours = lambda: int(search(*arrays, side, batch)[0])  # noqa: E731
        if how == "jax":
            make = lambda capacity, _: xtructure_queue()(capacity, batch)  # noqa: E731
            peer, theirs = "xtructure", lambda: int(search(*arrays, side, batch, make)[0])
    agree(ours() == theirs() == plain(*terrain, side))
    return speedup(ours, {peer: theirs})


QUEUES = {(20, 256): (22, 10), (20, 4096): (35, 15), (24, 4096): (40, 18), (24, 65536): (120, 50)}
for (bits, batch), (must, aim) in QUEUES.items():
    for landing in LANDINGS:
        name = f"queue-replayed-2^{bits}-{batch}"
        add(f"{name}-{landing}", "cuda", "us", must, aim, replayed_queue, 1 << bits, batch, landing, "float32")
    add(f"{name}-float64", "cuda", "us", 1.5 * must, 1.5 * aim, slower_of, replayed_queue, 1 << bits, batch, "float64")
add("queue-eager-growing", "cuda", "x faster", 1.5, 4, slower_of, eager_queue, 1 << 20, 4096, False)
add("queue-eager-fixed", "cuda", "x faster", 1.5, 4, slower_of, eager_queue, 1 << 20, 4096, True)
add("queue-looped", "cuda", "x faster", 20, 50, slower_of, looped_queue, 1 << 20, 4096)
for (shards, size), (must, aim) in {(4096, 1024): (13, 6), (65536, 256): (55, 25), (1 << 20, 32): (550, 200)}.items():
    name = f"queue-heaps-{shards}x{size}"
    add(name, "cuda", "us", must, aim, replayed_heaps, shards, size, "float32")
    add(f"{name}-float64", "cuda", "us", 1.5 * must, 1.5 * aim, replayed_heaps, shards, size, "float64")
add("queue-buckets-replayed", "cuda", "us", 30, 12, bucket_rounds, True)
add("queue-buckets-eager", "cuda", "us", 120, 50, bucket_rounds, False)
add("queue-sums-2^20-256", "cuda", "us", 14, 6, replayed_sums, 1 << 20, 256)
add("queue-sums-2^24-4096", "cuda", "us", 22, 10, replayed_sums, 1 << 24, 4096)
add("queue-a-star-torch", "cuda", "x faster", 1, 5, whole_search, "torch", 2048, 4096)
add("queue-a-star-jax", "cuda", "x faster", 2, 10, whole_search, "jax", 1024, 2048)
for batch, targets in {1: (0.2, 0.6), 32: (1.5, 4), 256: (6, 15)}.items():
    for landing in LANDINGS:
        add(f"queue-{batch}-{landing}", "cpu", "x faster", *targets, queue_on_cpu, 100_000, batch, landing)
add("queue-sums", "cpu", "x faster", 2, 8, sums_on_cpu, 1 << 20, 256)
add("queue-a-star-jax", "cpu", "x faster", 0.15, 1, whole_search, "cpu", 1024, 512)
for device in ("cuda", "cpu"):
    for batch in (4096, 1 << 20):
        add(f"queue-worst-order-{batch}", device, "x the time", 3, 1.2, worst_order, device, 1 << 20, batch)
