"""An exact 0/1 knapsack by branch-and-bound, thousands of nodes at a time, on a PriorityQueue.

Batches pay when there are many nodes, as here, where values follow weights closely. A search of a thousand nodes is
done sooner one at a time, on heapq.
"""

import numpy as np

import warpwood as ww

BATCH = 4096


def solve(values: np.ndarray, weights: np.ndarray, capacity: int) -> int:
    order = np.argsort(-values / weights)
    values, weights = values[order], weights[order]
    value_sums, weight_sums = (np.concatenate([[0], np.cumsum(column)]) for column in (values, weights))
    densities, sums = np.append(values / weights, 0), ww.SearchTree(weight_sums)

    # A node has decided the first `level` things. It fits in one item, so the queue holds all the state.
    shape = (values.size + 1, capacity + 1, int(value_sums[-1]) + 1)
    queue, best = ww.PriorityQueue(dtype=float), 0
    queue.push([-np.inf], [np.ravel_multi_index((0, capacity, 0), shape)])
    while len(queue):
        level, room, value = np.unravel_index(queue.pop(BATCH)[1], shape)
        fits = weights[level] <= room
        room = np.concatenate([room, (room - weights[level])[fits]])
        value = np.concatenate([value, (value + values[level])[fits]])
        level = np.concatenate([level, level[fits]]) + 1

        # Taking the densest things that fit is a solution; adding a slice of the next bounds all solutions.
        stop = sums.searchsorted(weight_sums[level] + room, side="right") - 1
        greedy = value + value_sums[stop] - value_sums[level]
        bound = greedy + (room - (weight_sums[stop] - weight_sums[level])) * densities[stop]
        best = max(best, int(greedy.max()))
        promising = bound > best
        queue.push(-bound[promising], np.ravel_multi_index((level, room, value), shape)[promising])
        queue.prune(-best)
    return best


def by_dynamic_programming(values: np.ndarray, weights: np.ndarray, capacity: int) -> int:
    best = np.zeros(capacity + 1, int)
    for value, weight in zip(values, weights, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return int(best[-1])


if __name__ == "__main__":
    random = np.random.default_rng(0)
    weights = random.integers(100, 1000, 100)
    problem = weights + random.integers(80, 100, 100), weights, int(weights.sum() // 2)
    best = solve(*problem)
    assert best == by_dynamic_programming(*problem)
    print(f"The best load is worth {best}.")
