"""A router's distances on the CPU, for a table or for pairs, from the labels of the sources and of the targets.

Both are sorted by rank. Neighbours in that order share their highest ancestors, which have most of the links, so they
climb together, one in each lane of a vector. And in a table the targets below any ancestor of a source are adjacent, so
each depth of the source's label lowers one range of its row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from warpwood.arrays.memory import UINT32, DType, HostArray, aligned_empty
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, unsigned
from warpwood.graphs.cpu.labels import Tree, as_answer
from warpwood.graphs.cpu.metric import DOWN, TWO, UP
from warpwood.graphs.cpu.vectors import Lines, emit_shorter, lanes_of, shorter

NO_ANCESTOR = 2**32 - 1  # at a depth past a vertex's own


class Ends(NamedTuple):
    """Some sources or targets of a call, by rising rank."""

    ranks: HostArray
    places: HostArray  # their rows, columns or pairs in the answer


class Labels(NamedTuple):
    """The labels of as many vertices as a line has lanes, indexed by depth and lane."""

    lengths: HostArray
    ancestors: HostArray


def by_rank(ranks: HostArray) -> Ends:
    places = np.argsort(ranks)
    return Ends(ranks[places], places.view(np.uint64))


def new_labels(height: int, dtype: DType) -> Labels:
    lanes = lanes_of(dtype)
    return Labels(aligned_empty(height * lanes, dtype).reshape(height, lanes), np.empty((height, lanes), UINT32))


@borrowing_kernel
def label_targets(start: int, stop: int, tree: Tree, ranks: HostArray, labels: Labels, columns: HostArray) -> None:
    """Writes the targets' labels to `columns`, by depth and target."""
    lanes = labels.lengths.shape[1]
    for first in range(start, stop, lanes):
        some = ranks[first : min(first + lanes, stop)]
        for depth in range(unsigned(_climb_together(tree, some, DOWN, labels))):
            for lane in range(unsigned(some.size)):
                columns[depth, unsigned(first) + lane] = labels.lengths[depth, lane]


@borrowing_kernel
def fill_rows(
    tree: Tree, sources: Ends, targets: Ends, columns: HostArray, labels: Labels, best: HostArray, rows: HostArray
) -> None:
    """Fills each source's row from its label and the targets' `columns`. `best` is scratch for one row."""
    lanes = labels.lengths.shape[1]
    for first in range(0, sources.ranks.size, lanes):
        some = sources.ranks[first : first + lanes]
        _climb_together(tree, some, UP, labels)
        for lane in range(some.size):
            _meet_all(tree, labels, lane, tree.depths[some[lane]], targets.ranks, columns, best)
            row = sources.places[first + lane]
            for column in range(unsigned(best.size)):
                rows[row, targets.places[column]] = as_answer(tree, best[column])


@inline
def _meet_all(
    tree: Tree, labels: Labels, lane: int, own_depth: int, ranks: HostArray, columns: HostArray, best: HostArray
) -> None:
    first, stop = ZERO, unsigned(ranks.size)
    for column in range(stop):
        best[column] = tree.no_route
    for depth in range(own_depth + ONE):
        ancestor, here = labels.ancestors[depth, lane], labels.lengths[depth, lane]
        while first < stop and ranks[first] + tree.sizes[ancestor] <= ancestor:
            first += ONE
        while first < stop and ranks[stop - ONE] > ancestor:
            stop -= ONE
        if first == stop:
            break
        for column in range(first, stop):
            best[column] = shorter(best[column], here, columns[depth, column])


@borrowing_kernel
def label_sources(tree: Tree, sources: Ends, labels: Labels, ups: HostArray) -> None:
    """Writes the sources' labels to `ups`, by pair and depth."""
    lanes = labels.lengths.shape[1]
    for first in range(0, sources.ranks.size, lanes):
        some = sources.ranks[first : first + lanes]
        _climb_together(tree, some, UP, labels)
        for lane in range(some.size):
            for depth in range(tree.depths[some[lane]] + ONE):
                ups[sources.places[first + lane], depth] = labels.lengths[depth, lane]


@borrowing_kernel
def measure_pairs(
    tree: Tree, sources: HostArray, ups: HostArray, targets: Ends, labels: Labels, distances: HostArray
) -> None:
    lanes = labels.lengths.shape[1]
    for first in range(0, targets.ranks.size, lanes):
        some = targets.ranks[first : first + lanes]
        _climb_together(tree, some, DOWN, labels)
        for lane in range(some.size):
            pair, best = targets.places[first + lane], tree.no_route
            for depth in range(tree.depths[some[lane]] + ONE):
                ancestor = labels.ancestors[depth, lane]
                if not sources[pair] <= ancestor < sources[pair] + tree.sizes[ancestor]:
                    break
                best = shorter(best, ups[pair, depth], labels.lengths[depth, lane])
            distances[pair] = as_answer(tree, best)


@borrowing_kernel
def _climb_together(tree: Tree, starts: HostArray, direction: int, labels: Labels) -> int:
    """Does `climb` of labels.py, with the same sums, for a vertex in each lane. Returns the longest label's size."""
    (lengths, ancestors), height = labels, 0
    for start in starts:
        height = max(height, tree.depths[start] + 1)
    for depth in range(height):
        for lane in range(lengths.shape[1]):
            lengths[depth, lane], ancestors[depth, lane] = tree.no_route, NO_ANCESTOR
    for lane, start in enumerate(starts):
        lengths[tree.depths[start], lane], ancestors[tree.depths[start], lane] = 0, start
    for depth in range(height - 1, 0, -1):
        stop = ZERO
        while stop < unsigned(starts.size):  # a run of lanes that have one ancestor here
            first, vertex = stop, ancestors[depth, stop]
            while stop < unsigned(starts.size) and ancestors[depth, stop] == vertex:
                stop += ONE
            if vertex != NO_ANCESTOR:
                link = tree.offsets[vertex]
                high_depths = tree.high_depths[link : tree.offsets[vertex + ONE]]
                ways = tree.lengths[TWO * link + direction :]
                _relax_lanes(lengths, high_depths, ways, depth, (first, stop), tree.no_route)
                for lane in range(first, stop):
                    ancestors[depth - 1, lane] = tree.highs[link]
    return height


@intrinsic(depth=types.int64, no_route=lambda given: given.array.dtype)
def _relax_lanes(
    emit: Emitter, array: Value, high_depths: Value, ways: Value, depth: Value, lanes: Value, no_route: Value
) -> None:
    """For each link i, in a range of lanes: line[high_depths[i]] = min(that, line[depth] + ways[2 * i])."""
    lines = Lines(emit, array)
    numbers = ir.VectorType(INDEX, lines.lanes)(list(range(lines.lanes)))
    first, stop = (emit.repeat(emit.extract_value(lanes, end), lines.lanes) for end in (0, 1))
    is_own = emit.and_(emit.icmp_signed(">=", numbers, first), emit.icmp_signed("<", numbers, stop))
    here = emit.select(is_own, lines.load(depth), emit.repeat(no_route, lines.lanes))
    with emit.for_range(high_depths.nitems) as loop:
        high, way = emit.item(high_depths, loop.index), emit.item(ways, emit.add(loop.index, loop.index))
        emit.store(emit_shorter(emit, lines.load(high), here, emit.repeat(way, lines.lanes)), lines.address(high))
