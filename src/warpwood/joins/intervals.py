"""Finds the overlaps of a join's two sides, in the index of an interval tree over the right one.

To build an index costs several times as much as to search a small one. So on the CPU a small left side is indexed
first, and only the right intervals that touch it go into the second index. Groups double the cost of both, so
whole numbers are first moved apart by group, which also leaves a file that is sorted by chromosome and start in order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, UINT32, A, HostArray, plain
from warpwood.arrays.order import widest
from warpwood.core.labels.groups import Numbered
from warpwood.devices import cpu_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest
from warpwood.joins.names import Matched
from warpwood.joins.sides import Sides
from warpwood.trees.interval_tree.interval_tree import conform_ends
from warpwood.trees.interval_tree.intervals import NewIntervals, Overlaps, build
from warpwood.trees.interval_tree.kernels import interval_kernels
from warpwood.trees.interval_tree.layout import IntervalLayout
from warpwood.trees.search_tree.arguments import RangeArguments

LOPSIDED = 32  # a right side that is this many times as long as the left is filtered first
MOST = np.iinfo(INT64).max


class Queries(RangeArguments):
    """Bounds or points whose groups have been numbered already, as int64."""

    def __init__(self, bounds: list[Batch], numbers: Any) -> None:
        names = ("starts", "ends") if len(bounds) == 2 else ("points",)
        super().__init__(dict(zip(names, bounds, strict=True)), None, None)
        self._numbers = numbers

    def groups(self, backend: Backend[A]) -> Any:
        return self._numbers


def read_right_bounds(keys: list[Batch], matched: Matched) -> tuple[Batch, Batch]:
    """Return the starts and the ends of the right frame, or raise ValueError if an interval ends before it starts."""
    start_name, end_name = map(matched.describe, matched.on)
    starts, ends = keys[0], conform_ends(keys[0], keys[1], end_name, "right frame")
    if (is_inverted := _are_inverted(starts, ends)).any():
        row = np.argmax(is_inverted)
        raise ValueError(f"{start_name}[{row}] lies above {end_name}[{row}]; an interval cannot end before it starts")
    return starts, ends


def find_overlaps(backend: Backend[A], sides: Sides, closed: str) -> Overlaps[A]:
    keys = sides.read_keys()
    starts, ends = read_right_bounds(keys.right, sides.right.matched)
    lefts, rights, groups = keys.left, [starts, ends], sides.number_groups(backend)
    if not backend.is_gpu and groups.right is not None and (lined_up := _on_one_line(lefts, rights, groups)):
        (lefts, rights), groups = lined_up, Numbered(None, None, 0)
    left_groups, right_groups = (None if own is None else backend.convert(own, INT64)[0] for own in groups[:2])
    stored = NewIntervals(rights[0], rights[1], right_groups)
    if not backend.is_gpu and ends.typed and 0 < lefts[0].values.size * LOPSIDED <= starts.values.size:
        stored = _touching(backend, stored, NewIntervals(lefts[0], lefts[-1], left_groups))
    return _search(backend, stored, closed, Queries(lefts, left_groups))


def _on_one_line(lefts: list[Batch], rights: list[Batch], groups: Numbered) -> tuple[list[Batch], list[Batch]] | None:
    """Move each group's bounds to a stretch of the int64 of its own; or return None if they are not whole, or too wide.

    Rows of no group go below the first stretch on the left, and get a null start on the right.
    """
    dtypes = {widest(batch.values.dtype) for batch in (*lefts, *rights)}
    if len(dtypes) > 1 or dtypes.pop().kind not in "imM":
        return None
    host = cpu_backend()
    columns = [(as_widest(host, batch.values).view(INT64), batch.missing()) for batch in (*lefts, *rights)]
    present = [values if missing is None else values[~missing] for values, missing in columns]
    extremes = [int(extreme(values)) for values in present if values.size for extreme in (np.min, np.max)] or [0]
    least, past_all = min(extremes), max(extremes) + 1
    if past_all > MOST or (past_all - least + 1) * (groups.bound + 1) + abs(least) > MOST:
        return None
    *queries, (starts, no_start), (ends, is_open) = columns
    shifts = np.arange(groups.bound, dtype=INT64) * (past_all - least + 1)
    left_shifts, right_shifts = (host.primitives.take(shifts, own, least - past_all - 1) for own in groups[:2])
    if (no_group := groups.right < 0).any():
        no_start = no_group if no_start is None else no_start | no_group
    ends = ends if is_open is None else np.where(is_open, past_all, ends)
    moved = [Batch(plain(host.primitives.add(values, left_shifts)), nulls=missing) for values, missing in queries]
    starts, ends = (plain(host.primitives.add(values, right_shifts)) for values in (starts, ends))
    return moved, [Batch(starts, nulls=no_start), Batch(ends)]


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
