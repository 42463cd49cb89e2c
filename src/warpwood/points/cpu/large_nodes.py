"""Splits one large node with all threads, each of which takes a run of its positions.

A sample yields two keys that almost surely have the median between them (Floyd and Rivest, 1975), so only the few keys
in that bracket are left to one thread. The counts of each run then determine where its points go.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from warpwood.arrays.hints import T
from warpwood.arrays.memory import UINT32, HostArray
from warpwood.devices.threads import map_tasks, split
from warpwood.points.cpu.split import BuildBuffers, Partition, divide, ends_of, select, split_subtrees
from warpwood.points.layout import LEAF, TWIN, sample_of

GRAIN = 1 << 16  # points
SAMPLE = 1 << 14
MARGIN = 2 * math.isqrt(SAMPLE)  # four standard deviations of the median's rank in the sample


def split_together(number: int, height: int, buffers: BuildBuffers) -> None:
    """Splits the `number`-th node of this height. One with several groups, or no right side, gets only one thread."""
    begin, half = number * LEAF << height, LEAF << (height - 1)
    end = min(begin + 2 * half, buffers.rows[0].size)
    if begin + half >= end or buffers.starts[np.searchsorted(buffers.starts, begin, "right")] < end:
        split_subtrees(number, number + 1, height, height, buffers)
        return
    columns = buffers.columns[height % 2]
    runs = [slice(begin + start, begin + stop) for start, stop in pairwise(split(end - begin, GRAIN, per_thread=1))]
    ends = np.array(_each(runs, lambda run: [ends_of(keys, run.start, run.stop - run.start) for keys in columns]))
    widths = ends[..., 1].max(axis=0).astype(columns.dtype) - ends[..., 0].min(axis=0).astype(columns.dtype)
    axis, node = int(widths.argmax()), (buffers.planes.size >> height) + number
    plane, ties = _select_together(columns[axis], runs, half)
    buffers.axes[node], buffers.planes[node] = axis, plane if widths[axis] else np.inf
    _divide_together(buffers, height, runs, axis, plane, ties)


def _each(runs: list[slice], task: Callable[[slice], T]) -> list[T]:
    return map_tasks(lambda part: task(runs[part]), len(runs))


def _select_together(keys: HostArray, runs: list[slice], wanted: int) -> tuple[float, int]:
    """Returns what `select` does, using all threads."""
    own = keys[runs[0].start : runs[-1].stop]
    sample, rank = np.sort(own[sample_of(own.size, SAMPLE)]), wanted * SAMPLE // own.size
    low, high = sample[rank - MARGIN], sample[rank + MARGIN] if rank + MARGIN < SAMPLE else np.inf

    def sift(run: slice) -> tuple[int, HostArray]:
        is_below = keys[run] < low
        return int(np.count_nonzero(is_below)), keys[run][(keys[run] <= high) ^ is_below]

    counts, parts = zip(*_each(runs, sift), strict=True)
    bracket = np.concatenate(parts)
    if 0 < wanted - sum(counts) <= bracket.size:
        own, wanted = bracket, wanted - sum(counts)
    plane, ties = select(own, wanted, np.empty(own.size + TWIN, own.dtype))
    return keys.dtype.type(plane), ties


def _divide_together(buffers: BuildBuffers, height: int, runs: list[slice], axis: int, plane: float, ties: int) -> None:
    keys = buffers.columns[height % 2][axis]
    counts = _each(runs, lambda run: (np.count_nonzero(keys[run] < plane), np.count_nonzero(keys[run] == plane)))
    left, right, shares = runs[0].start, runs[0].start + (LEAF << (height - 1)), {}
    for run, (below, equal) in zip(runs, counts, strict=True):
        lefts = int(below) + min(ties, int(equal))
        shares[run.start] = Partition(axis, plane, ties, left, left + lefts, right)
        ties -= lefts - int(below)
        left += lefts
        right += run.stop - run.start - lefts
    _each(runs, lambda run: divide(buffers, height, run.start, run.stop, shares[run.start], np.empty(TWIN, UINT32)))
