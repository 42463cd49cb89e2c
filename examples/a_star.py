"""A* across rough terrain, a batch of cells a step. The step never asks the host anything.

So on a GPU, torch captures it as one CUDA graph, and JAX runs the whole search as one `while_loop`. A batch may settle
a cell too early. That cell is queued again when a shorter way turns up, so the answer is exact.
"""

import heapq
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import warpwood as ww
import warpwood.jax as wj

FAR = 2**29  # the cost of a wall, and the distance of a cell that has not been reached
STEPS_PER_GRAPH = 32


def make_terrain(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cost of entering each cell of a walled square, and a lower bound of the way from there to the goal.

    Both are flat. The start is the cell `side + 1`, and the goal lies in the opposite corner.
    """
    costs = np.pad(np.random.default_rng(0).integers(1, 10, (side - 2, side - 2)), 1, constant_values=FAR)
    to_goal = np.abs(np.arange(side) - (side - 2))
    return costs.ravel().astype(np.int32), (to_goal[:, None] + to_goal).ravel().astype(np.int32)


def search_in_torch(costs: torch.Tensor, estimates: torch.Tensor, side: int, batch: int) -> int:
    start, goal, device = side + 1, side * side - side - 2, costs.device
    moves, turns = torch.tensor([-side, -1, 1, side], device=device), torch.arange(4 * batch, device=device)
    distances, claims = torch.full_like(costs, FAR), torch.zeros(len(costs), dtype=torch.long, device=device)
    distances[start] = 0
    queue = ww.PriorityQueue[torch.Tensor](capacity=64 * (side + batch))
    queue.push(estimates[start], torch.tensor(start, device=device))

    def step() -> torch.Tensor:
        """Returns whether the queue had anything that could still shorten the way."""
        priorities, cells = queue.pop(batch, bound=distances[goal], pad=True)
        own = cells.clamp(min=start)
        is_current = (cells >= 0) & (priorities == distances[own] + estimates[own])
        neighbours = (own[:, None] + moves).ravel()
        offers = torch.where(is_current, distances[own], FAR).repeat_interleave(4) + costs[neighbours]
        is_shorter = offers < distances[neighbours]
        distances.scatter_reduce_(0, neighbours, offers, "amin")
        is_best = is_shorter & (offers == distances[neighbours])
        claims[torch.where(is_best, neighbours, 0)] = turns  # of equal offers to one cell, one is kept
        queue.push(offers + estimates[neighbours], neighbours, where=is_best & (claims[neighbours] == turns))
        return cells[0] >= 0

    if costs.is_cuda:
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
            for _ in range(STEPS_PER_GRAPH):
                goes_on = step()
        graph.replay()
        while goes_on:
            graph.replay()
    else:
        while step():
            pass
    queue.check()  # raises if a push did not fit
    return int(distances[goal])


def search_in_jax(
    costs: jax.Array, estimates: jax.Array, side: int, batch: int, make_queue: Callable[..., Any] = wj.PriorityQueue
) -> tuple[jax.Array, Any]:
    """Returns the length of the way, and the queue to check."""
    start, goal = side + 1, side * side - side - 2
    moves, turns = jnp.array([-side, -1, 1, side]), jnp.arange(4 * batch)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        queue, distances, claims, _ = state
        queue, (priorities, cells) = queue.pop(batch, bound=distances[goal])
        own = jnp.maximum(cells, start)
        is_current = (cells >= 0) & (priorities == distances[own] + estimates[own])
        neighbours = (own[:, None] + moves).ravel()
        offers = jnp.repeat(jnp.where(is_current, distances[own], FAR), 4) + costs[neighbours]
        is_shorter = offers < distances[neighbours]
        distances = distances.at[jnp.where(is_shorter, neighbours, 0)].min(jnp.where(is_shorter, offers, FAR))
        is_best = is_shorter & (offers == distances[neighbours])
        claims = claims.at[jnp.where(is_best, neighbours, 0)].set(turns)
        queue = queue.push(offers + estimates[neighbours], neighbours, where=is_best & (claims[neighbours] == turns))
        return queue, distances, claims, cells[0] >= 0

    queue = make_queue(64 * (side + batch), jnp.int32).push(estimates[start, None], jnp.array([start]))
    state = queue, jnp.full_like(costs, FAR).at[start].set(0), jnp.zeros(costs.size, turns.dtype), jnp.array(True)
    queue, distances, _, _ = jax.lax.while_loop(lambda state: state[3], step, state)
    return distances[goal], queue


def search_with_heapq(costs: np.ndarray, estimates: np.ndarray, side: int) -> int:
    start, goal = side + 1, side * side - side - 2
    distances, queue = np.full(costs.size, FAR), [(np.int64(estimates[start]), start)]
    distances[start] = 0
    while queue[0][1] != goal:
        priority, cell = heapq.heappop(queue)
        if priority == distances[cell] + estimates[cell]:
            for neighbour in (cell - side, cell - 1, cell + 1, cell + side):
                offer = distances[cell] + costs[neighbour]
                if offer < distances[neighbour]:
                    distances[neighbour] = offer
                    heapq.heappush(queue, (offer + estimates[neighbour], neighbour))
    return int(distances[goal])


if __name__ == "__main__":
    side, batch = 300, 256
    terrain = make_terrain(side)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    length = search_in_torch(*(torch.as_tensor(part, device=device) for part in terrain), side, batch)
    in_jax, queue = jax.jit(search_in_jax, static_argnums=(2, 3))(*terrain, side, batch)
    queue.check()
    assert length == in_jax == search_with_heapq(*terrain, side)
    print(f"The shortest way costs {length}.")
