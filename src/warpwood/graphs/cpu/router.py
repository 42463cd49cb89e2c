"""Routers on the CPU: the scratch of their kernels, and the spreading of work over threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from warpwood.arrays.memory import CACHE_LINE, INT64, UINT32, HostArray
from warpwood.devices.threads import far_apart, run_ranges, run_tasks
from warpwood.graphs.cpu import labels, tables
from warpwood.graphs.cpu.labels import Chain, Label, Tree
from warpwood.graphs.cpu.metric import customize, no_route
from warpwood.graphs.cpu.sweep import Sweep, new_sweep, sweep_rows
from warpwood.graphs.cpu.tables import Columns
from warpwood.graphs.layout import Hierarchy, Metric, Question

__all__ = ["between", "customize", "paths", "sweep", "table"]

CLIMBS_PER_TASK = 64  # fewer would share work more evenly, but spend more of the time in Python
COLUMNS = 4096  # of a table at one time. More would climb from each source less often, but outgrow the cache.
SWEPT_PER_TASK = 1 << 16  # vertices; the sweeps of a small graph share a task
FIRST_STEPS = 1 << 16  # room for the routes of a task, which grows if they need more


def table(
    hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray], answer: HostArray
) -> None:
    rows = answer.reshape(question.sources.size, -1)
    for first in range(0, question.targets.size, COLUMNS):
        _fill_columns(hierarchy, _tree(hierarchy, metric, question), question, first, rows)


def sweep(
    hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray], answer: HostArray
) -> None:
    tree, rows = _tree(hierarchy, metric, question), answer.reshape(question.sources.size, -1)
    size, lanes = hierarchy.order.size, CACHE_LINE // metric.lengths.itemsize
    spare: list[Sweep] = []

    def fill(part: slice) -> None:
        try:
            scratch = spare.pop()
        except IndexError:
            scratch = new_sweep(size, metric.lengths.dtype)
        label = _new_label(hierarchy, tree)
        for first in range(part.start, part.stop, lanes):
            some = slice(first, first + lanes)
            sweep_rows(tree, question.sources[some], question.targets, label, scratch, rows[some])
        spare.append(scratch)

    _over_sources(question, lanes * (SWEPT_PER_TASK // (size + question.targets.size) + 1), fill)


def between(hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray]) -> HostArray:
    tree, distances = _tree(hierarchy, metric, question), np.empty(question.sources.size)

    def measure(part: slice) -> None:
        up, down = _new_label(hierarchy, tree), _new_label(hierarchy, tree)
        labels.measure_pairs(tree, question.sources[part], question.targets[part], up, down, distances[part])

    _over_sources(question, CLIMBS_PER_TASK, measure)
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

    pieces = [piece for some in _over_sources(question, CLIMBS_PER_TASK, trace) for piece in some]
    return counts, np.concatenate(pieces, dtype=INT64), distances


def _fill_columns(
    hierarchy: Hierarchy[HostArray], tree: Tree, question: Question[HostArray], first: int, rows: HostArray
) -> None:
    targets, dtype = question.targets[first : first + COLUMNS], tree.lengths.dtype
    by_rank = np.argsort(targets)
    columns = Columns(
        targets[by_rank], (first + by_rank).view(np.uint64), np.empty((hierarchy.height, targets.size), dtype)
    )

    def label(start: int, stop: int) -> None:
        tables.label_columns(tree, start, stop, columns, _new_label(hierarchy, tree))

    def fill(part: slice) -> None:
        best = np.empty(targets.size, dtype)
        tables.fill_table(tree, question.sources[part], columns, _new_label(hierarchy, tree), best, rows[part])

    def report(count: int) -> None:
        question.report(count * (first + targets.size) // rows.shape[1] - count * first // rows.shape[1])

    run_ranges(label, targets.size, CLIMBS_PER_TASK)
    _over_sources(replace(question, report=report), CLIMBS_PER_TASK, fill)


def _over_sources(question: Question[HostArray], step: int, work: Callable[[slice], Any]) -> list[Any]:
    """The results of `work` for slices of the sources."""
    count = question.sources.size
    results: list[Any] = [None] * -(-count // step)
    order = far_apart(len(results))

    def run(task: int) -> None:
        part = slice(order[task] * step, min((order[task] + 1) * step, count))
        results[order[task]] = work(part)
        question.report(part.stop - part.start)

    run_tasks(run, len(results))
    return results


def _tree(hierarchy: Hierarchy[HostArray], metric: Metric[HostArray], question: Question[HostArray]) -> Tree:
    given: dict[str, Any] = (
        vars(hierarchy) | vars(metric) | {"no_route": no_route(metric.lengths.dtype), "cutoff": question.cutoff}
    )
    return Tree(*(given[name] for name in Tree._fields))


def _new_label(hierarchy: Hierarchy[HostArray], tree: Tree) -> Label:
    height = hierarchy.height
    return Label(np.empty(height, tree.lengths.dtype), np.empty(height, UINT32), np.empty(height, UINT32))
