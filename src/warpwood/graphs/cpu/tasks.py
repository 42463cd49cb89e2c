"""Spreads the sources of a call over the threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from warpwood.devices.threads import far_apart, map_ranges, run_tasks
from warpwood.graphs.layout import Report

R = TypeVar("R")
S = TypeVar("S")


def over_sources(count: int, step: int, report: Report, work: Callable[[slice], R]) -> list[R]:
    """Returns the results of `work` for slices of `step` sources, in order."""
    if 0 < count <= step:
        (result,) = map_ranges(work, count, step)
        report(count)
        return [result]
    order = far_apart(-(-count // step))
    results: dict[int, R] = {}

    def run(task: int) -> None:
        part = slice(order[task] * step, min((order[task] + 1) * step, count))
        results[order[task]] = work(part)
        report(part.stop - part.start)

    run_tasks(run, len(order))
    return [results[index] for index in range(len(order))]


def with_scratch(new_scratch: Callable[[], S], work: Callable[[slice, S], R]) -> Callable[[slice], R]:
    """Wraps `work` to reuse scratch memory after each successful call, so there is at most one for each thread."""
    spare: list[S] = []

    def call(part: slice) -> R:
        try:
            scratch = spare.pop()
        except IndexError:
            scratch = new_scratch()
        result = work(part, scratch)
        spare.append(scratch)
        return result

    return call
