"""The as-of join of two whole columns, for which no tree is kept.

A GPU builds a tree and searches it. The CPU merges the columns, after sorting whichever is not in order.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import INT64, A, DeviceArray, HostArray
from warpwood.core.labels.groups import Numbered
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest
from warpwood.system.forks import LazyModule
from warpwood.trees.search_tree.arguments import index_batch
from warpwood.trees.search_tree.asof import AsofOptions, asof, is_calendar
from warpwood.trees.search_tree.layout import Segments

merge_join = LazyModule("warpwood.trees.search_tree.cpu.merge_join")


def match_rows(backend: Backend[A], left: Batch, right: Batch, groups: Numbered, options: AsofOptions) -> HostArray:
    """Returns the row of the right keys that each of the left keys joins to, or -1. The keys are on the host."""
    left_groups, right_groups, group_count = groups
    if not backend.is_gpu and (keys := _in_one_dtype(backend, left.values, right.values)):
        left_side = merge_join.sort_side(keys[0], left.nulls, left_groups, group_count)
        right_side = merge_join.sort_side(keys[1], right.nulls, right_groups, group_count)
        rule = options.rule(right_side.dtype, left_side.dtype)
        return np.asarray(merge_join.join_sorted(left_side, right_side, options.modes, rule))
    if right_groups is not None:  # a tree takes them only as int64, and drops those of -1 along with the nulls
        left_groups, right_groups = (backend.convert(numbers, INT64)[0] for numbers in (left_groups, right_groups))
        right = replace(right, nulls=np.zeros(1, bool)) if right.nulls is None else right
    segment = index_batch(backend, right, right_groups, {})
    return backend.fetch(asof(backend, Segments((segment,)), left, left_groups, options))


def _in_one_dtype(backend: Backend[A], left_keys: DeviceArray, right_keys: DeviceArray) -> tuple[A, A] | None:
    """Returns both columns in one dtype, or None if that would round a value: only a tree can compare those."""
    left, right = as_widest(backend, left_keys), as_widest(backend, right_keys)
    if left.dtype == right.dtype:
        return left, right
    if is_calendar(left.dtype) or is_calendar(right.dtype):
        return None
    dtype = np.result_type(left.dtype, right.dtype)
    (left, left_fits), (right, right_fits) = backend.convert(left, dtype), backend.convert(right, dtype)
    is_rounded = any(fits is not None and backend.fetch(fits).any() for fits in (left_fits, right_fits))
    return None if is_rounded else (left, right)
