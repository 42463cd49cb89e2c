"""Finds the overlaps of a join's two sides, in the index of an interval tree over the right one.

To build an index costs several times as much as to search a small one. So on the CPU a small left side is indexed
first, and only the right intervals that touch it go into the second index.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, UINT32, A, HostArray, plain
from warpwood.arrays.order import widest
from warpwood.devices import cpu_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest
from warpwood.joins.sides import Sides
from warpwood.trees.interval_tree.interval_tree import conform_ends
from warpwood.trees.interval_tree.intervals import NewIntervals, Overlaps, build
from warpwood.trees.interval_tree.kernels import interval_kernels
from warpwood.trees.interval_tree.layout import IntervalLayout
from warpwood.trees.search_tree.arguments import RangeArguments

LOPSIDED = 32  # a right side that is this many times as long as the left is filtered first


class Queries(RangeArguments):
    """Bounds or points whose groups have been numbered already, as int64."""

    def __init__(self, bounds: list[Batch], numbers: Any) -> None:
        names = ("starts", "ends") if len(bounds) == 2 else ("points",)
        super().__init__(dict(zip(names, bounds, strict=True)), None, None)
        self._numbers = numbers

    def groups(self, backend: Backend[A]) -> Any:
        return self._numbers


def find_overlaps(backend: Backend[A], sides: Sides, closed: str) -> Overlaps[A]:
    keys, (start_name, end_name) = sides.read_keys(), map(sides.right.matched.describe, sides.right.matched.on)
    starts, ends = keys.right[0], conform_ends(keys.right[0], keys.right[1], end_name, "right frame")
    if (is_inverted := _are_inverted(starts, ends)).any():
        row = np.argmax(is_inverted)
        raise ValueError(f"{start_name}[{row}] lies above {end_name}[{row}]; an interval cannot end before it starts")
    numbered = sides.number_groups(backend)
    left_groups, right_groups = (None if own is None else backend.convert(own, INT64)[0] for own in numbered[:2])
    stored = NewIntervals(starts, ends, right_groups)
    if not backend.is_gpu and ends.typed and 0 < keys.left[0].values.size * LOPSIDED <= starts.values.size:
        stored = _touching(backend, stored, NewIntervals(keys.left[0], keys.left[-1], left_groups))
    return _search(backend, stored, closed, Queries(keys.left, left_groups))


def _search(backend: Backend[A], stored: NewIntervals[A], closed: str, asked: Queries) -> Overlaps[A]:
    index, count = build(backend, stored, closed)
    layout = IntervalLayout(index, None, stored.starts.kind, closed, count, stored.starts.values.size)
    return Overlaps(backend, layout, asked)


def _are_inverted(starts: Batch, ends: Batch) -> HostArray:
    """Return whether each interval has both bounds, and starts above its end."""
    host = cpu_backend()
    converted, fits = host.convert(starts.values, widest(ends.values.dtype))
    is_inverted: HostArray = interval_kernels(host).lie_after(converted, fits, as_widest(host, ends.values), False)
    for missing in (starts.missing(), ends.missing()):
        is_inverted = is_inverted if missing is None else is_inverted & ~missing
    return is_inverted


def _touching(host: Backend[Any], many: NewIntervals[Any], few: NewIntervals[Any]) -> NewIntervals[Any]:
    """Keep only those of the many that touch one of the few, or have an open end."""
    valid = _chosen(few, ~_are_inverted(few.starts, few.ends))
    touches = _search(host, valid, "both", Queries([many.starts, many.ends], many.groups)).counts > 0
    return _chosen(many, touches if (is_open := many.ends.missing()) is None else touches | is_open)


def _chosen(given: NewIntervals[Any], flags: HostArray) -> NewIntervals[Any]:
    rows = np.flatnonzero(flags)
    starts, ends = (
        replace(own, values=plain(np.asarray(own.values)[rows]), nulls=None if own.nulls is None else own.nulls[rows])
        for own in (given.starts, given.ends)
    )
    return NewIntervals(starts, ends, None if given.groups is None else given.groups[rows], rows.astype(UINT32))
