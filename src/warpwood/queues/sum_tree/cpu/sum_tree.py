"""A sum tree on the CPU, as layout.py describes it. Paths go a level at a time, so that their cache misses overlap."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray, flat
from warpwood.devices.cpu.intrinsics import Record, as_bits, as_double, fetch_max, local_record, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.queues.cpu.batch import NO_INTEGERS, ROW, UNIFORM, WEIGHT, fault_word, flat_or
from warpwood.queues.layout import Status
from warpwood.queues.sum_tree.layout import FAN, FAN_BITS, Sums

GRAIN = 1 << 12  # paths that are worth waking a thread for
AT_ONCE = 16  # paths
LINE = 8  # numbers in a line of the cache
PATHS = np.dtype([("masses", "f8", AT_ONCE), ("nodes", "u8", AT_ONCE)])
PARTIAL_SUMS = np.dtype(
    [("pairs", "f8", FAN // 2), ("fours", "f8", FAN // 4), ("eights", "f8", 4), ("halves", "f8", 2)]
)
CHANGES, FAULT, IS_STOPPED = map(Status._fields.index, ("arrivals", "fault", "is_stopped"))


def assign(sums: Sums, rows: HostArray | None, weights: HostArray) -> None:
    given = flat_or(rows, NO_INTEGERS), flat(weights)
    assign_rows(sums.words, sums.sums, sums.leasts, sums.size, sums.depth, sums.most_weight, *given)


def sample(sums: Sums, uniforms: HostArray, may_stop: bool, rows: HostArray) -> None:
    given = sums.words, sums.sums, sums.size, sums.depth, flat(uniforms), may_stop, rows.ravel()
    run_ranges(sample_rows, rows.size, GRAIN, *given)


def weights_at(sums: Sums, rows: HostArray, may_stop: bool, weights: HostArray) -> None:
    leaves = sums.sums[sums.first_weight :][: sums.size]
    run_ranges(
        _weights_at, rows.size, FAN * GRAIN, sums.words, leaves, flat_or(rows, NO_INTEGERS), may_stop, weights.ravel()
    )


def root(sums: Sums, is_least: bool, answer: HostArray) -> None:
    with np.errstate(over="ignore"):
        answer[...] = np.nan if sums.words[IS_STOPPED] else sums.leasts[0] or np.inf if is_least else sums.sums[0]


@inline
def _nodes_in(size: int, level: int) -> int:
    return (max(size - 1, 0) >> FAN_BITS * level) + 1


@inline
def _stop(words: HostArray, fault: int) -> None:
    fetch_max(words, FAULT, fault)
    words[IS_STOPPED] = 1


@inline
def _prefetch_node(level: HostArray, node: int) -> None:
    for line in range(0, FAN, LINE):
        prefetch(level, signed(node) * FAN + line)


@inline
def _add_pairs(numbers: HostArray, first: int, sums: HostArray, count: int) -> None:
    for pair in range(count):
        sums[pair] = numbers[first + unsigned(2 * pair)] + numbers[first + unsigned(2 * pair + 1)]


@inline
def _add_children(level: HostArray, node: int, partial: Record) -> float:
    _add_pairs(level, node * unsigned(FAN), partial.pairs, FAN // 2)
    _add_pairs(partial.pairs, ZERO, partial.fours, FAN // 4)
    _add_pairs(partial.fours, ZERO, partial.eights, 4)
    _add_pairs(partial.eights, ZERO, partial.halves, 2)
    return partial.halves[0] + partial.halves[1]


@inline
def _least_child(level: HostArray, node: int) -> float:
    """Weights order as their bits do. Taking 1 from those makes 0 the greatest."""
    least = ~ZERO
    for child in range(unsigned(FAN)):
        least = min(least, as_bits(level[node * unsigned(FAN) + child]) - ONE)
    return as_double(least + ONE)


@borrowing_kernel
def assign_rows(
    words: HostArray,
    sums: HostArray,
    leasts: HostArray,
    size: int,
    depth: int,
    most_weight: float,
    rows: HostArray,
    weights: HostArray,
) -> None:
    """Each level adds up anew the nodes that hold one of the rows, or all if they are fewer."""
    fault, below, partial = ZERO, leasts.size, local_record(PARTIAL_SUMS)
    for index, weight in enumerate(weights):
        row = rows[index] if rows.size else index
        if row != -1 and not (0 <= row < size and 0 <= weight <= most_weight):
            fault = max(fault, fault_word(WEIGHT if 0 <= row < size else ROW, index))
    if words[IS_STOPPED] or fault:
        _stop(words, ZERO if words[IS_STOPPED] else fault)
        return
    words[CHANGES] += ONE
    for index, weight in enumerate(weights):
        row = rows[index] if rows.size else index
        if row != -1:
            sums[below + row] = weight + 0.0
    for level in range(1, depth + 1):
        nodes, own = _nodes_in(size, level), below - FAN * _nodes_in(size, level + 1)
        is_whole, children, shift = nodes <= weights.size, sums[below:], FAN_BITS * level
        least_children = children if level == 1 else leasts[below:]
        for task in range(nodes if is_whole else weights.size):
            node = unsigned(task if is_whole else max(rows[task], 0) >> shift)
            if not is_whole:
                _prefetch_node(least_children, rows[min(task + AT_ONCE // 2, rows.size - 1)] >> shift)
            sums[unsigned(own) + node] = _add_children(children, node, partial)
            leasts[unsigned(own) + node] = _least_child(least_children, node)
        below = own


@inline
def _step(sums: HostArray, pair: int, mass: float) -> tuple[int, float]:
    """One step down the binary tree, from the parent of a pair of sums. It never enters a side with no weight."""
    left, right = sums[pair + pair], sums[pair + pair + ONE]
    is_right = (right > 0) & (mass >= left)
    return pair + pair + unsigned(is_right), mass - as_double(pick(is_right, as_bits(left), ZERO))


@borrowing_kernel
def sample_rows(
    start: int,
    stop: int,
    words: HostArray,
    sums: HostArray,
    size: int,
    depth: int,
    uniforms: HostArray,
    may_stop: bool,
    rows: HostArray,
) -> None:
    """Where it may stop the tree, the tree has not stopped: the host raises each error at once."""
    paths, partial = local_record(PATHS), local_record(PARTIAL_SUMS)
    total = sums[0] if may_stop or not words[IS_STOPPED] else 0.0
    for first in range(start, stop, AT_ONCE):
        own, below = uniforms[first : min(first + AT_ONCE, stop)], 0
        for path, uniform in enumerate(own):
            paths.masses[path], paths.nodes[path] = np.inf if uniform == 1 else uniform * total, 0
        for level in range(depth, 0, -1):
            below += FAN * _nodes_in(size, level + 1)
            children, next_children = sums[below:], sums[below + FAN * _nodes_in(size, level) :]
            for path in range(own.size):
                _add_children(children, paths.nodes[path], partial)
                child, mass = _step(partial.halves, ZERO, paths.masses[path])
                child, mass = _step(partial.eights, child, mass)
                child, mass = _step(partial.fours, child, mass)
                child, mass = _step(partial.pairs, child, mass)
                paths.nodes[path], paths.masses[path] = _step(
                    children, paths.nodes[path] * unsigned(FAN // 2) + child, mass
                )
                if level > 1:
                    _prefetch_node(next_children, paths.nodes[path])
        for path, uniform in enumerate(own):
            rows[first + path] = signed(paths.nodes[path]) if 0 <= uniform <= 1 and total > 0 else -1
            if may_stop and not 0 <= uniform <= 1:
                _stop(words, fault_word(UNIFORM, first + path))


@borrowing_kernel
def _weights_at(
    start: int, stop: int, words: HostArray, leaves: HostArray, rows: HostArray, may_stop: bool, weights: HostArray
) -> None:
    is_stopped = not may_stop and words[IS_STOPPED]
    for index in range(unsigned(start), unsigned(stop)):
        row = rows[index]
        is_good = -1 <= row < leaves.size
        weights[index] = np.nan if is_stopped or not is_good else 0.0 if row < 0 else leaves[unsigned(row)]
        if may_stop and not is_good:
            _stop(words, fault_word(ROW, index))
