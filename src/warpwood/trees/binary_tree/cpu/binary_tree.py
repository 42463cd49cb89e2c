"""The binary tree on the CPU, built like a quicksort, a whole level at a time.

Each group of keys picks a pivot, which becomes a node, and is partitioned into the groups of that node's children. Each
step is spread over the threads by keys or by groups.

Keys are ordered by code and then row, so none equals its pivot. The prefix sum of "below the pivot" gives every key its
index in a stable partition, and that of the groups' children gives every child its slot in the next level.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpwood.arrays.convert import EXACT
from warpwood.arrays.memory import INT64, UINT8, UINT32, HostArray, plain
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.backend import CpuBackend
from warpwood.devices.cpu.hash import HALF, mix
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import ONE, inline, kernel, signed, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import run_ranges
from warpwood.trees.binary_tree.layout import PIVOT_SAMPLES, BinaryLayout

GRAIN = 1 << 15  # keys that are worth waking a thread for
SLOW_GRAIN = GRAIN // 8  # the same, for pivots to choose or queries to answer
INTERLEAVED = 32  # queries that descend together, so that their cache misses overlap


class PendingKeys(NamedTuple):
    """The keys that are not yet nodes, in groups: one for each node of the next level, its keys in row order."""

    codes: HostArray
    rows: HostArray
    owners: HostArray  # each key's group


class PendingGroups(NamedTuple):
    starts: HostArray  # of each group and of the end
    bases: HostArray  # how many keys come before each group in key order


class NodesView(NamedTuple):
    """The whole tree, or the level that is being made, whose node g is the pivot of group g."""

    codes: HostArray
    rows: HostArray
    left: HostArray
    right: HostArray


class Splits(NamedTuple):
    """How the groups split."""

    starts: HostArray  # of the groups
    below_before: HostArray  # for each key and the end: how many keys before it are below their pivots
    slots: HostArray  # for each group and the end: how many children the groups before it have


def build(keys: HostArray, rows: HostArray | None, seed: int, most_levels: int) -> BinaryLayout[HostArray] | None:
    count, levels = keys.size, 0
    tree = BinaryLayout.blank(CpuBackend(), keys.dtype, count)
    rows = np.arange(count, dtype=UINT32) if rows is None else rows
    pending = PendingKeys(primitives.encode(keys), rows, np.zeros(count, UINT32))
    groups = PendingGroups(np.array([0, count], INT64), np.zeros(1, INT64))
    while pending.codes.size:
        if levels == most_levels:
            return None
        pending, groups = _split(tree, PendingKeys(*map(plain, pending)), PendingGroups(*map(plain, groups)), seed)
        levels += 1
    return replace(tree, levels=levels)


def _split(
    tree: BinaryLayout[HostArray], keys: PendingKeys, groups: PendingGroups, seed: int
) -> tuple[PendingKeys, PendingGroups]:
    """Fills in the next level."""
    count, group_count = keys.codes.size, groups.bases.size
    level = slice(tree.codes.size - count, tree.codes.size - count + group_count)
    pivots = NodesView(tree.codes[level], tree.rows[level], tree.left[level], tree.right[level])
    run_ranges(_choose_pivots, group_count, SLOW_GRAIN, keys, groups, seed, pivots)
    splits = _plan_splits(keys, groups, pivots)

    left, children = count - group_count, splits.slots[-1]
    moved = PendingKeys(np.empty(left, tree.codes.dtype), np.empty(left, UINT32), np.empty(left, UINT32))
    next_groups = PendingGroups(np.full(children + 1, left), np.empty(children, INT64))
    run_ranges(_link, group_count, GRAIN, splits, groups.bases, level.stop, pivots, tree.inorder, next_groups)
    run_ranges(_partition, count, GRAIN, keys, splits, pivots.rows, moved)
    return moved, next_groups


def find(tree: BinaryLayout[HostArray], queries: HostArray, fits: HostArray | None) -> HostArray:
    rows = np.full(queries.shape, -1, INT64)
    nodes = NodesView(plain(tree.codes), plain(tree.rows), plain(tree.left), plain(tree.right))
    run_ranges(_find, rows.size if tree.levels else 0, SLOW_GRAIN, nodes, primitives.encode(queries), rows.reshape(-1))
    return rows if fits is None else np.where(fits == EXACT, rows, -1)


def _plan_splits(keys: PendingKeys, groups: PendingGroups, pivots: NodesView) -> Splits:
    below = np.empty(keys.codes.size, UINT8)
    run_ranges(_compare, below.size, GRAIN, keys, pivots, below)
    below_before = primitives.offsets(below)
    children = np.empty(groups.bases.size, UINT8)
    run_ranges(_count_children, children.size, GRAIN, groups.starts, below_before, children)
    return Splits(groups.starts, below_before, primitives.offsets(children))


@inline
def _is_below(code: int, row: int, other_code: int, other_row: int) -> bool:
    return (code < other_code) | ((code == other_code) & (row < other_row))


@kernel
def _choose_pivots(
    start: int, stop: int, keys: PendingKeys, groups: PendingGroups, seed: int, pivots: NodesView
) -> None:
    """Picks the median of one sample from each of PIVOT_SAMPLES equal parts of a group, or of a whole small one."""
    (codes, rows, _), (starts, bases), (pivot_codes, pivot_rows, _, _) = keys, groups, pivots
    samples = np.empty(PIVOT_SAMPLES, np.int64)  # their indices, kept in key order by insertion sort
    for group in range(start, stop):
        first, size = starts[group], starts[group + 1] - starts[group]
        count = min(size, PIVOT_SAMPLES) if seed else 1
        stride = size // count if seed else 1
        for sample in range(count):
            random = mix(unsigned(seed) << HALF | unsigned(bases[group] + sample)) >> HALF
            target = first + sample * stride + signed(random * unsigned(stride) >> HALF)
            hole = sample
            while hole and _is_below(codes[target], rows[target], codes[samples[hole - 1]], rows[samples[hole - 1]]):
                samples[hole] = samples[hole - 1]
                hole -= 1
            samples[hole] = target
        median = samples[count // 2]
        pivot_codes[group], pivot_rows[group] = codes[median], rows[median]


@kernel
def _compare(start: int, stop: int, keys: PendingKeys, pivots: NodesView, below: HostArray) -> None:
    (codes, rows, owners), (pivot_codes, pivot_rows, _, _) = keys, pivots
    for key in range(unsigned(start), unsigned(stop)):
        below[key] = _is_below(codes[key], rows[key], pivot_codes[owners[key]], pivot_rows[owners[key]])


@inline
def _sides(starts: HostArray, below_before: HostArray, group: int) -> tuple[int, int]:
    """Returns how many of the group's keys go left, and how many right."""
    lefts = below_before[starts[group + 1]] - below_before[starts[group]]
    return lefts, starts[group + 1] - starts[group] - 1 - lefts


@kernel
def _count_children(start: int, stop: int, starts: HostArray, below_before: HostArray, children: HostArray) -> None:
    for group in range(start, stop):
        lefts, rights = _sides(starts, below_before, group)
        children[group] = min(lefts, 1) + min(rights, 1)


@kernel
def _link(
    start: int,
    stop: int,
    splits: Splits,
    bases: HostArray,
    next_node: int,
    pivots: NodesView,
    inorder: HostArray,
    next_groups: PendingGroups,
) -> None:
    """Points each pivot at its children, whose level starts at `next_node`, and lays out their groups."""
    starts, below_before, slots = splits
    (_, pivot_rows, left, right), (next_starts, next_bases) = pivots, next_groups
    for group in range(start, stop):
        lefts, rights = _sides(starts, below_before, group)
        left_slot, right_slot = slots[group], slots[group + 1] - 1
        first, base = starts[group] - group, bases[group]  # each group before it has lost its pivot
        inorder[base + lefts] = pivot_rows[group]
        left[group] = next_node + left_slot if lefts else NO_ROW
        right[group] = next_node + right_slot if rights else NO_ROW
        if lefts:
            next_starts[left_slot], next_bases[left_slot] = first, base
        if rights:
            next_starts[right_slot], next_bases[right_slot] = first + lefts, base + lefts + 1


@kernel
def _partition(
    start: int, stop: int, keys: PendingKeys, splits: Splits, pivot_rows: HostArray, moved: PendingKeys
) -> None:
    """Moves each key but the pivots to its child's group. The side cannot be predicted, so arithmetic picks it."""
    (codes, rows, owners), (moved_codes, moved_rows, moved_owners) = keys, moved
    starts, below_before, slots = splits
    for key in range(unsigned(start), unsigned(stop)):
        group = unsigned(owners[key])
        if rows[key] == pivot_rows[group]:
            continue
        first, end = starts[group], starts[group + ONE]
        goes_left = below_before[key + ONE] - below_before[key]
        if_left = first + below_before[key] - below_before[unsigned(first)]
        if_right = signed(key) + below_before[unsigned(end)] - below_before[key] - (rows[key] > pivot_rows[group])
        target = unsigned(if_right + (if_left - if_right) * goes_left - signed(group))
        moved_codes[target], moved_rows[target] = codes[key], rows[key]
        moved_owners[target] = slots[group] * goes_left + (slots[group + ONE] - 1) * (1 - goes_left)


@kernel
def _find(start: int, stop: int, tree: NodesView, queries: HostArray, found: HostArray) -> None:
    """Finds each query. A search continues left of an equal key, so the last one that it meets has the lowest row."""
    codes, rows, left, right = tree
    nodes = np.empty(INTERLEAVED, np.uint32)
    for first in range(start, stop, INTERLEAVED):
        nodes[:] = 0
        descending = True
        while descending:
            descending = False
            for query in range(first, min(first + INTERLEAVED, stop)):
                node = nodes[query - first]
                if node == NO_ROW:
                    continue
                if codes[node] == queries[query]:
                    found[query] = rows[node]
                node = right[node] if codes[node] < queries[query] else left[node]
                nodes[query - first] = node
                descending = True
                prefetch(codes, node)
                prefetch(left, node)
                prefetch(right, node)
