"""A thousand separate event simulations side by side, each on one shard of a Heap.

Each follows a colony of cells. When a cell's time comes it dies, or it divides into two that each get a time of their
own. So a step takes one event from every shard, and adds two events to only some of them. The heaps have a capacity, so
the step never asks the host anything, and on a GPU it is captured as one CUDA graph.
"""

import heapq

import numpy as np
import torch

import warpwood as ww

COLONIES, MOST_CELLS, END = 1000, 400, 6.0


def simulate(lifetimes: torch.Tensor, divides: torch.Tensor) -> torch.Tensor:
    """The size of each colony at the end. Both arrays have a row for each colony, and a column for each cell to be."""
    born = torch.ones(COLONIES, 1, dtype=torch.long, device=lifetimes.device)
    events = ww.Heap(lifetimes[:, :1], items=born - 1, capacity=MOST_CELLS)
    is_running, outlived = born[:, 0] > 0, torch.zeros_like(born[:, 0])
    pair = torch.arange(2, device=lifetimes.device)

    def step() -> None:
        times, cells = events.pop(where=is_running)
        outlived.add_(((cells >= 0) & (times > END))[:, 0])
        is_running.logical_and_(times[:, 0] <= END)  # an empty shard gives inf
        is_parent = is_running[:, None] & divides.gather(1, cells.clamp(min=0)) & (born + 2 <= MOST_CELLS)
        children = (born + pair).clamp(max=MOST_CELLS - 1)
        events.push(times + lifetimes.gather(1, children), children, where=is_parent[:, 0])
        born.add_(2 * is_parent)

    advance = step
    if lifetimes.is_cuda:
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        advance = graph.replay
    while is_running.any():
        for _ in range(50):
            advance()
    events.check()  # raises if a push was refused
    return events.sizes + outlived


def simulate_one(lifetimes: np.ndarray, divides: np.ndarray) -> int:
    events, born = [(lifetimes[0], 0)], 1
    while events and events[0][0] <= END:
        time, cell = heapq.heappop(events)
        if divides[cell] and born + 2 <= MOST_CELLS:
            for child in (born, born + 1):
                heapq.heappush(events, (time + lifetimes[child], child))
            born += 2
    return len(events)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    fates = random.exponential(size=(COLONIES, MOST_CELLS)), random.random((COLONIES, MOST_CELLS)) < 0.7
    device = "cuda" if torch.cuda.is_available() else "cpu"
    sizes = simulate(*(torch.as_tensor(fate, device=device) for fate in fates)).cpu().numpy()
    assert sizes.tolist() == list(map(simulate_one, *fates))
    print(f"{(sizes == 0).mean():.0%} of the colonies died out, and the largest has {sizes.max()} cells.")
