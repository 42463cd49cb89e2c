"""Routers on the CPU: allocates scratch memory and calls the kernels."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, HostArray
from warpwood.devices.threads import run_ranges, thread_count
from warpwood.graphs.cpu import labels, tables
from warpwood.graphs.cpu.labels import DistanceLabel, RouterView
from warpwood.graphs.cpu.metric import customize, no_route
from warpwood.graphs.cpu.sweep import Sweep, new_sweep, sweep_rows
from warpwood.graphs.cpu.tables import ByRank
from warpwood.graphs.cpu.tasks import over_sources, with_scratch
from warpwood.graphs.cpu.vectors import lanes_of
from warpwood.graphs.layout import Listing, RouterJob

__all__ = ["between", "customize", "paths", "sweep", "table"]

CLIMBS_PER_TASK = 64  # fewer would share work more evenly, but spend more of the time in Python
COLUMNS = 4096  # of a table at one time. More would climb from each source less often, but outgrow the cache.
LABEL_COST, SWEEP_COST = 90, 1  # of a target's label, and of a vertex in a sweep, in entries of a table
LABELLED_PER_TASK = 1 << 20  # entries of the pairs' labels. More would share more ancestors, but outgrow the cache.
SWEPT_PER_TASK = 1 << 16  # vertices; the sweeps of a small graph share a task
FIRST_STEPS = 1 << 16  # room for the routes of a task, which grows if they need more


def table(job: RouterJob[HostArray], answer: HostArray) -> None:
    """Fills a table. Few sources with many targets use `sweep`, but only if sums are exact and so the same."""
    dtype, count = job.metric.lengths.dtype, job.sources.size
    sweeps = -(-count // lanes_of(dtype))
    if dtype == UINT32 and job.targets.size * (LABEL_COST + count) > SWEEP_COST * sweeps * job.hierarchy.order.size:
        sweep(job, answer)
        return
    sources = tables.by_rank(job.sources)
    for first in range(0, job.targets.size, COLUMNS):
        _fill_columns(job, sources, first, answer.reshape(count, -1))


def sweep(job: RouterJob[HostArray], answer: HostArray) -> None:
    view, rows = _view_of(job), answer.reshape(job.sources.size, -1)
    size, dtype = view.order.size, view.lengths.dtype
    lanes = lanes_of(dtype)

    def fill(part: slice, scratch: Sweep) -> None:
        label = _new_label(job)
        for first in range(part.start, part.stop, lanes):
            some = slice(first, first + lanes)
            sweep_rows(view, job.sources[some], job.targets, label, scratch, rows[some])

    step = lanes * (SWEPT_PER_TASK // (size + job.targets.size) + 1)
    over_sources(len(rows), step, job.report, with_scratch(lambda: new_sweep(size, dtype), fill))


def between(job: RouterJob[HostArray]) -> HostArray:
    view, distances = _view_of(job), np.empty(job.sources.size)
    height, dtype = max(job.hierarchy.height, 1), view.lengths.dtype

    def measure(part: slice) -> None:
        sources, targets = job.sources[part], tables.by_rank(job.targets[part])
        scratch, ups = tables.new_labels(height, dtype), np.empty((sources.size, height), dtype)
        tables.label_sources(view, tables.by_rank(sources), scratch, ups)
        tables.measure_pairs(view, sources, ups, targets, scratch, distances[part])

    share = min(-(-distances.size // thread_count()), LABELLED_PER_TASK // height)
    over_sources(distances.size, max(share, CLIMBS_PER_TASK), job.report, measure)
    return distances


def paths(job: RouterJob[HostArray], edges: bool) -> Listing[HostArray]:
    counts, distances = np.empty(job.sources.size, INT64), np.empty(job.sources.size)
    height, given = job.hierarchy.height, tuple(_view_of(job))

    def trace(part: slice) -> list[HostArray]:
        lengths, ancestry = np.empty((2, height), job.metric.lengths.dtype), np.empty((4, height), UINT32)
        pieces, room = [], FIRST_STEPS + 2 * height
        while part.start < part.stop:
            pairs, chain, steps = (
                (job.sources[part], job.targets[part]),
                np.empty(4 * room, UINT32),
                np.empty(room, UINT32),
            )
            listing = counts[part], steps, distances[part]
            done, total = labels.trace_pairs(given, pairs, lengths, ancestry, chain, edges, listing)
            pieces.append(steps[:total].copy())
            part, room = slice(part.start + done, part.stop), 2 * room
        return pieces

    by_task = over_sources(counts.size, CLIMBS_PER_TASK, job.report, trace)
    return counts, np.concatenate([piece for pieces in by_task for piece in pieces], dtype=INT64), distances


def _fill_columns(job: RouterJob[HostArray], sources: ByRank, first: int, rows: HostArray) -> None:
    """Fills up to COLUMNS columns of a table, from the `first` on."""
    view, height, dtype = _view_of(job), job.hierarchy.height, job.metric.lengths.dtype
    ranks, indices = tables.by_rank(job.targets[first : first + COLUMNS])
    targets, columns = ByRank(ranks, indices + np.uint64(first)), np.empty((height, ranks.size), dtype)

    def label(start: int, stop: int) -> None:
        tables.label_targets(start, stop, view, ranks, tables.new_labels(height, dtype), columns)

    def fill(part: slice) -> None:
        some, scratch = ByRank(sources.ranks[part], sources.indices[part]), tables.new_labels(height, dtype)
        tables.fill_rows(view, some, targets, columns, scratch, np.empty(ranks.size, dtype), rows)

    def report(count: int) -> None:
        job.report(count * (first + ranks.size) // rows.shape[1] - count * first // rows.shape[1])

    run_ranges(label, ranks.size, CLIMBS_PER_TASK)
    over_sources(len(rows), CLIMBS_PER_TASK, report, fill)


def _view_of(job: RouterJob[HostArray]) -> RouterView:
    hierarchy, metric = job.hierarchy, job.metric
    tree = hierarchy.order, hierarchy.depths, hierarchy.sizes
    links = hierarchy.offsets, hierarchy.lows, hierarchy.highs, hierarchy.high_depths, metric.lengths, metric.parts
    return RouterView._make([*tree, *links, no_route(metric.lengths.dtype), job.cutoff, metric.too_far])


def _new_label(job: RouterJob[HostArray]) -> DistanceLabel:
    height = job.hierarchy.height
    return DistanceLabel(np.empty(height, job.metric.lengths.dtype), np.empty(height, UINT32), np.empty(height, UINT32))
