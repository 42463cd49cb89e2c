"""The as-of join of two whole columns, for which no tree is kept.

A GPU builds a tree and searches it. The CPU merges the columns, after sorting whichever is not in order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import HostArray
from warpwood.arrays.order import widened
from warpwood.core.labels.columns import Categorical, Read, code_for, encode_together
from warpwood.core.labels.groups import Groups
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest, without_nulls
from warpwood.devices.threads import cast
from warpwood.system.forks import on_first_use
from warpwood.trees.asking import without_null_entries
from warpwood.trees.asof import Join, asof
from warpwood.trees.layout import Segments
from warpwood.trees.updates import Entries, build_segment


@dataclass(frozen=True)
class Side:
    """The keys and labels of one frame, on the host."""

    keys: Batch
    labels: dict[str, Read]


def joined_rows(backend: Backend[Any], left: Side, right: Side, join: Join) -> HostArray:
    """The row of `right` for each row of `left`, or -1."""
    if not backend.is_gpu and (shared := _in_one_dtype(backend, left.keys.values, right.keys.values)):
        return _by_merging(backend, left, right, shared, join)
    left_groups, right_groups, _ = _number_groups(backend, left.labels, right.labels)
    entries = Entries(backend.convert(right.keys.values, widened(right.keys.values.dtype))[0], None, right_groups)
    segment = build_segment(backend, without_null_entries(backend, entries, right.keys.nulls, right.labels))
    rows = asof(backend, Segments((segment,)), left.keys.values, left_groups, join)
    return backend.fetch(without_nulls(backend, rows, left.keys.nulls))


def _by_merging(
    backend: Backend[Any], left: Side, right: Side, keys: tuple[HostArray, HostArray], join: Join
) -> HostArray:
    left_groups, right_groups, group_count = _number_narrowly(backend, left.labels, right.labels)
    merge_join = _merge_join()
    queries = merge_join.in_order(keys[0], left.keys.nulls, left_groups, group_count)
    entries = merge_join.in_order(keys[1], right.keys.nulls, right_groups, group_count)
    rows: HostArray = merge_join.joined_rows(queries, entries, join.goals, join.measures(entries.dtype, queries.dtype))
    return rows


@on_first_use
def _merge_join() -> Any:
    from warpwood.trees.cpu import merge_join

    return merge_join


def _number_groups(backend: Backend[Any], left: dict[str, Read], right: dict[str, Read]) -> tuple[Any, Any, int]:
    """The group of each row of each side, or -1; and a bound on the groups. Without labels there are none."""
    if not right:
        return None, None, 0
    left_shape, right_shape = (next(iter(labels.values())).shape for labels in (left, right))
    groups, right_groups = Groups.empty(right).extended(backend, right, right_shape)
    return groups.find(backend, left, left_shape), right_groups, groups.label_count


def _number_narrowly(backend: Backend[Any], left: dict[str, Read], right: dict[str, Read]) -> tuple[Any, Any, int]:
    """Likewise, on the CPU, where one column gives narrow numbers. If it has categories, only those are looked up."""
    if len(right) != 1:
        return _number_groups(backend, left, right)
    ((left_name, left_read),), ((right_name, right_read),) = left.items(), right.items()
    lefts, rights = (read.categories if isinstance(read, Categorical) else read for read in (left_read, right_read))
    numbered = encode_together(lefts, rights) or _number_groups(backend, {left_name: lefts}, {right_name: rights})
    left_numbers, right_numbers, group_count = numbered

    def by_row(numbers: HostArray, read: Read) -> Any:
        numbers = cast(numbers, code_for(group_count))
        if not isinstance(read, Categorical):
            return numbers
        is_same = read.values.dtype == numbers.dtype and np.array_equal(numbers, np.arange(numbers.size))
        return read.values if is_same else backend.primitives.take(numbers, read.values, -1)

    return by_row(left_numbers, left_read), by_row(right_numbers, right_read), group_count


def _in_one_dtype(backend: Backend[Any], left: Any, right: Any) -> tuple[HostArray, HostArray] | None:
    """None if neither side's dtype holds the other's values exactly, which only a tree can compare."""
    left, right = as_widest(backend, left), as_widest(backend, right)
    if left.dtype == right.dtype:
        return left, right
    if any(side.dtype.kind in "mM" and np.datetime_data(side.dtype)[0] in "YM" for side in (left, right)):
        return None
    dtype = np.result_type(left, right)
    (left, left_fits), (right, right_fits) = backend.convert(left, dtype), backend.convert(right, dtype)
    return None if any(fits is not None and fits.any() for fits in (left_fits, right_fits)) else (left, right)
