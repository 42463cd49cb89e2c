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
from warpwood.graphs.cpu.labels import RouterView, as_answer
from warpwood.graphs.cpu.metric import DOWN, TWO, UP
from warpwood.graphs.cpu.vectors import Lines, emit_shorter, lanes_of, shorter

NO_ANCESTOR = 2**32 - 1  # at a depth past a vertex's own


class ByRank(NamedTuple):
    """Some sources or targets of a call, by rising rank."""

    ranks: HostArray
    indices: HostArray  # their rows, columns or pairs in the answer


class LaneLabels(NamedTuple):
    """The labels of as many vertices as a line has lanes, indexed by depth and lane."""

    lengths: HostArray
    ancestors: HostArray


def by_rank(ranks: HostArray) -> ByRank:
    indices = np.argsort(ranks)
    return ByRank(ranks[indices], indices.view(np.uint64))


def new_labels(height: int, dtype: DType) -> LaneLabels:
    lanes = lanes_of(dtype)
    return LaneLabels(aligned_empty(height * lanes, dtype).reshape(height, lanes), np.empty((height, lanes), UINT32))


@borrowing_kernel
def label_targets(
    start: int, stop: int, view: RouterView, ranks: HostArray, labels: LaneLabels, columns: HostArray
) -> None:
    """Writes the targets' labels to `columns`, by depth and target."""
    lanes = labels.lengths.shape[1]
    for first in range(start, stop, lanes):
        some = ranks[first : min(first + lanes, stop)]
        for depth in range(unsigned(_climb_together(view, some, DOWN, labels))):
            for lane in range(unsigned(some.size)):
                columns[depth, unsigned(first) + lane] = labels.lengths[depth, lane]


@borrowing_kernel
def fill_rows(
    view: RouterView,
    sources: ByRank,
    targets: ByRank,
    columns: HostArray,
    labels: LaneLabels,
    best: HostArray,
    rows: HostArray,
) -> None:
    """Fills each source's row from its label and the targets' `columns`. `best` is scratch for one row."""
    lanes = labels.lengths.shape[1]
    for first in range(0, sources.ranks.size, lanes):
        some = sources.ranks[first : first + lanes]
        _climb_together(view, some, UP, labels)
        for lane in range(some.size):
            _meet_all(view, labels, lane, view.depths[some[lane]], targets.ranks, columns, best)
            row = sources.indices[first + lane]
            for column in range(unsigned(best.size)):
                rows[row, targets.indices[column]] = as_answer(view, best[column])


@inline
def _meet_all(
    view: RouterView, labels: LaneLabels, lane: int, last: int, ranks: HostArray, columns: HostArray, best: HostArray
) -> None:
    first, stop = ZERO, unsigned(ranks.size)
    for column in range(stop):
        best[column] = view.no_route
    for depth in range(last + ONE):
        ancestor, here = labels.ancestors[depth, lane], labels.lengths[depth, lane]
        while first < stop and ranks[first] + view.sizes[ancestor] <= ancestor:
            first += ONE
        while first < stop and ranks[stop - ONE] > ancestor:
            stop -= ONE
        if first == stop:
            break
        for column in range(first, stop):
            best[column] = shorter(best[column], here, columns[depth, column])


@borrowing_kernel
def label_sources(view: RouterView, sources: ByRank, labels: LaneLabels, ups: HostArray) -> None:
    """Writes the sources' labels to `ups`, by pair and depth."""
    lanes = labels.lengths.shape[1]
    for first in range(0, sources.ranks.size, lanes):
        some = sources.ranks[first : first + lanes]
        _climb_together(view, some, UP, labels)
        for lane in range(some.size):
            for depth in range(view.depths[some[lane]] + ONE):
                ups[sources.indices[first + lane], depth] = labels.lengths[depth, lane]


@borrowing_kernel
def measure_pairs(
    view: RouterView, sources: HostArray, ups: HostArray, targets: ByRank, labels: LaneLabels, distances: HostArray
) -> None:
    lanes = labels.lengths.shape[1]
    for first in range(0, targets.ranks.size, lanes):
        some = targets.ranks[first : first + lanes]
        _climb_together(view, some, DOWN, labels)
        for lane in range(some.size):
            pair, best = targets.indices[first + lane], view.no_route
            for depth in range(view.depths[some[lane]] + ONE):
                ancestor = labels.ancestors[depth, lane]
                if not sources[pair] <= ancestor < sources[pair] + view.sizes[ancestor]:
                    break
                best = shorter(best, ups[pair, depth], labels.lengths[depth, lane])
            distances[pair] = as_answer(view, best)


@borrowing_kernel
def _climb_together(view: RouterView, starts: HostArray, direction: int, labels: LaneLabels) -> int:
    """Does `climb` of labels.py, with the same sums, for a vertex in each lane. Returns the longest label's size."""
    (lengths, ancestors), height = labels, 0
    for start in starts:
        height = max(height, view.depths[start] + 1)
    for depth in range(height):
        for lane in range(lengths.shape[1]):
            lengths[depth, lane], ancestors[depth, lane] = view.no_route, NO_ANCESTOR
    for lane, start in enumerate(starts):
        lengths[view.depths[start], lane], ancestors[view.depths[start], lane] = 0, start
    for depth in range(height - 1, 0, -1):
        stop = ZERO
        while stop < unsigned(starts.size):  # a run of lanes that have one ancestor here
            first, vertex = stop, ancestors[depth, stop]
            while stop < unsigned(starts.size) and ancestors[depth, stop] == vertex:
                stop += ONE
            if vertex != NO_ANCESTOR:
                link = view.offsets[vertex]
                high_depths = view.high_depths[link : view.offsets[vertex + ONE]]
                ways = view.lengths[TWO * link + direction :]
                _relax_lanes(lengths, high_depths, ways, depth, (first, stop), view.no_route)
                for lane in range(first, stop):
                    ancestors[depth - 1, lane] = view.highs[link]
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
