"""The as-of join of two whole columns, for which no tree is kept.

A GPU builds a tree and searches it. The CPU merges the columns, after sorting whichever is not in order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, HostArray
from warpwood.arrays.order import widened
from warpwood.core.labels.columns import Read
from warpwood.core.labels.groups import number_together
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest, without_nulls
from warpwood.system.forks import LazyModule
from warpwood.trees.search_tree.arguments import drop_null_entries
from warpwood.trees.search_tree.asof import AsofOptions, asof
from warpwood.trees.search_tree.layout import Segments
from warpwood.trees.search_tree.updates import EntryColumns, build_segment

merge_join = LazyModule("warpwood.trees.search_tree.cpu.merge_join")


@dataclass(frozen=True)
class JoinSide:
    """The keys and labels of one frame, on the host."""

    keys: Batch
    labels: dict[str, Read]


def match_rows(backend: Backend[Any], left: JoinSide, right: JoinSide, options: AsofOptions) -> HostArray:
    """Return the row of `right` that each row of `left` joins to, or -1."""
    left_groups, right_groups, group_count = number_together(backend, left.labels, right.labels)
    if not backend.is_gpu and (keys := _in_one_dtype(backend, left.keys.values, right.keys.values)):
        left_side = merge_join.sort_side(keys[0], left.keys.nulls, left_groups, group_count)
        right_side = merge_join.sort_side(keys[1], right.keys.nulls, right_groups, group_count)
        return np.asarray(
            merge_join.join_sorted(
                left_side, right_side, options.modes, options.rule(right_side.dtype, left_side.dtype)
            )
        )
    if right.labels:  # a tree takes them only as int64
        left_groups, right_groups = (backend.convert(groups, INT64)[0] for groups in (left_groups, right_groups))
    entries = EntryColumns(backend.convert(right.keys.values, widened(right.keys.values.dtype))[0], None, right_groups)
    segment = build_segment(backend, drop_null_entries(backend, entries, right.keys.nulls, right.labels))
    rows = asof(backend, Segments((segment,)), left.keys.values, left_groups, options)
    return backend.fetch(without_nulls(backend, rows, left.keys.nulls))


def _in_one_dtype(backend: Backend[Any], left: Any, right: Any) -> tuple[HostArray, HostArray] | None:
    """Return both columns in one dtype. None if that would round a value: only a tree can compare those."""
    left, right = as_widest(backend, left), as_widest(backend, right)
    if left.dtype == right.dtype:
        return left, right
    if any(side.dtype.kind in "mM" and np.datetime_data(side.dtype)[0] in "YM" for side in (left, right)):
        return None
    dtype = np.result_type(left, right)
    (left, left_fits), (right, right_fits) = backend.convert(left, dtype), backend.convert(right, dtype)
    return None if any(fits is not None and fits.any() for fits in (left_fits, right_fits)) else (left, right)
