"""Routers on the CPU: allocates scratch memory and calls the kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, HostArray
from warpwood.devices.threads import run_ranges, thread_count
from warpwood.graphs.cpu import labels, tables
from warpwood.graphs.cpu.labels import Chain, Label, Tree
from warpwood.graphs.cpu.metric import customize, no_route
from warpwood.graphs.cpu.sweep import Sweep, new_sweep, sweep_rows
from warpwood.graphs.cpu.tables import Ends
from warpwood.graphs.cpu.tasks import over_sources, with_scratch
from warpwood.graphs.cpu.vectors import lanes_of
from warpwood.graphs.layout import Hierarchy, Metric, Question

__all__ = ["between", "customize", "paths", "sweep", "table"]

CLIMBS_PER_TASK = 64  # fewer would share work more evenly, but spend more of the time in Python
COLUMNS = 4096  # of a table at one time. More would climb from each source less often, but outgrow the cache.
LABEL_COST, SWEEP_COST = 90, 1  # of a target's label, and of a vertex in a sweep, in entries of a table
LABELLED_PER_TASK = 1 << 20  # entries of the pairs' labels. More would share more ancestors, but outgrow the cache.
SWEPT_PER_TASK = 1 << 16  # vertices; the sweeps of a small graph share a task
FIRST_STEPS = 1 << 16  # room for the routes of a task, which grows if they need more


def table(
    hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray], answer: HostArray
) -> None:
    """Fills a table. Few sources with many targets use `sweep`, but only if sums are exact and so the same."""
    dtype, count = metric.lengths.dtype, question.sources.size
    sweeps = -(-count // lanes_of(dtype))
    if dtype == UINT32 and question.targets.size * (LABEL_COST + count) > SWEEP_COST * sweeps * hierarchy.order.size:
        sweep(hierarchy, metric, question, answer)
        return
    tree, sources = _tree(hierarchy, metric, question), tables.by_rank(question.sources)
    for first in range(0, question.targets.size, COLUMNS):
        _fill_columns(tree, hierarchy.height, question, sources, first, answer.reshape(count, -1))


def sweep(
    hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray], answer: HostArray
) -> None:
    tree, rows = _tree(hierarchy, metric, question), answer.reshape(question.sources.size, -1)
    size, dtype = hierarchy.order.size, metric.lengths.dtype
    lanes = lanes_of(dtype)

    def fill(part: slice, scratch: Sweep) -> None:
        label = _new_label(hierarchy, tree)
        for first in range(part.start, part.stop, lanes):
            some = slice(first, first + lanes)
            sweep_rows(tree, question.sources[some], question.targets, label, scratch, rows[some])

    step = lanes * (SWEPT_PER_TASK // (size + question.targets.size) + 1)
    over_sources(len(rows), step, question.report, with_scratch(lambda: new_sweep(size, dtype), fill))


def between(hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray]) -> HostArray:
    tree, distances = _tree(hierarchy, metric, question), np.empty(question.sources.size)
    height, dtype = max(hierarchy.height, 1), metric.lengths.dtype

    def measure(part: slice) -> None:
        sources, targets = question.sources[part], tables.by_rank(question.targets[part])
        scratch, ups = tables.new_labels(height, dtype), np.empty((sources.size, height), dtype)
        tables.label_sources(tree, tables.by_rank(sources), scratch, ups)
        tables.measure_pairs(tree, sources, ups, targets, scratch, distances[part])

    share = min(-(-distances.size // thread_count()), LABELLED_PER_TASK // height)
    over_sources(distances.size, max(share, CLIMBS_PER_TASK), question.report, measure)
    return distances


def paths(
    hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray], edges: bool
) -> tuple[HostArray, HostArray, HostArray]:
    tree = _tree(hierarchy, metric, question)
    counts, distances = np.empty(question.sources.size, INT64), np.empty(question.sources.size)

    def trace(part: slice) -> list[HostArray]:
        both = _new_label(hierarchy, tree), _new_label(hierarchy, tree)
        pieces, room = [], FIRST_STEPS + 2 * hierarchy.height
        while part.start < part.stop:
            chain = Chain(np.empty(room, UINT32), np.empty(room, UINT32), np.empty(2 * room, UINT32))
            pairs, steps = (question.sources[part], question.targets[part]), np.empty(room, UINT32)
            done, total = labels.trace_pairs(tree, pairs, both, chain, edges, (counts[part], steps, distances[part]))
            pieces.append(steps[:total].copy())
            part, room = slice(part.start + done, part.stop), 2 * room
        return pieces

    by_task = over_sources(counts.size, CLIMBS_PER_TASK, question.report, trace)
    return counts, np.concatenate([piece for pieces in by_task for piece in pieces], dtype=INT64), distances


def _fill_columns(
    tree: Tree, height: int, question: Question[HostArray], sources: Ends, first: int, rows: HostArray
) -> None:
    (ranks, places), dtype = tables.by_rank(question.targets[first : first + COLUMNS]), tree.lengths.dtype
    targets, columns = Ends(ranks, places + np.uint64(first)), np.empty((height, ranks.size), dtype)

    def label(start: int, stop: int) -> None:
        tables.label_targets(start, stop, tree, ranks, tables.new_labels(height, dtype), columns)

    def fill(part: slice) -> None:
        some, scratch = Ends(sources.ranks[part], sources.places[part]), tables.new_labels(height, dtype)
        tables.fill_rows(tree, some, targets, columns, scratch, np.empty(ranks.size, dtype), rows)

    def report(count: int) -> None:
        question.report(count * (first + ranks.size) // rows.shape[1] - count * first // rows.shape[1])

    run_ranges(label, ranks.size, CLIMBS_PER_TASK)
    over_sources(len(rows), CLIMBS_PER_TASK, report, fill)


def _tree(hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray]) -> Tree:
    given: dict[str, Any] = (
        vars(hierarchy) | vars(metric) | {"no_route": no_route(metric.lengths.dtype), "cutoff": question.cutoff}
    )
    return Tree(*(given[name] for name in Tree._fields))


def _new_label(hierarchy: Hierarchy[HostArray], tree: Tree) -> Label:
    height = hierarchy.height
    return Label(np.empty(height, tree.lengths.dtype), np.empty(height, UINT32), np.empty(height, UINT32))
