"""Saves, loads and verifies an interval tree. All of it runs on the host."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import BOOL, INT64, MAX_ITEMS, UINT32, HostArray
from warpwood.arrays.order import kind_of
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.core.labels.groups import Groups
from warpwood.devices import open_backend
from warpwood.files.content import Content
from warpwood.trees.interval_tree import intervals
from warpwood.trees.interval_tree.kernels import interval_kernels
from warpwood.trees.interval_tree.layout import IntervalLayout
from warpwood.trees.search_tree.arguments import CLOSED
from warpwood.trees.search_tree.saved import verify_levels, verify_segment


def content_of(layout: IntervalLayout[HostArray]) -> Content:
    index, primitives = layout.index, open_backend("cpu").primitives
    trees = index.starts.keys, index.ends.keys
    starts, ends = (primitives.decode(tree.levels[: tree.count], tree.dtype) for tree in trees)
    is_open = index.end_indices >= ends.size
    ends = primitives.take(ends, np.where(is_open, -1, index.end_indices.astype(INT64)))
    settings = {"closed": layout.closed, "count": layout.count, "row_count": layout.row_count, "by": None}
    for name, bounds in (("starts", starts), ("ends", ends)):
        settings |= {f"{name}.dtype": str(bounds.dtype), f"{name}.kind": layout.kind}
    content = Content(settings, {"starts": starts, "ends": ends, "is_open": is_open, "rows": index.starts.keys.rows})
    if layout.groups is None or index.starts.groups is None:
        return content
    return content | layout.groups.content(index.starts.groups)


def restore(content: Content) -> IntervalLayout[HostArray]:
    """Loads a layout from a file's content. It builds the index again, which sorts and checks the bounds."""
    (start_dtype, kind), (end_dtype, end_kind) = content.dtype_and_kind("starts."), content.dtype_and_kind("ends.")
    closed, row_count = content.choice("closed", *CLOSED), content.count("row_count", MAX_ITEMS)
    starts = content.tensor("starts", start_dtype)
    dtypes = {"ends": end_dtype, "is_open": BOOL, "rows": UINT32}
    ends, is_open, rows = (content.tensor(name, dtype, shape=starts.shape) for name, dtype in dtypes.items())
    count = content.count("count", row_count)
    expect_rows(rows, row_count)
    expect(kind == end_kind and kind_of(start_dtype) == kind_of(end_dtype), "starts and ends are of one kind")
    expect(starts.size <= (count if kind else 0), "each interval is counted, and has a kind")
    groups, numbers = Groups.restored(content, starts.size)
    new = intervals.NewIntervals(Batch(starts), Batch(ends, nulls=is_open), numbers, rows)
    index, _ = intervals.build(open_backend("cpu"), new, closed)
    return IntervalLayout(index, groups, kind, closed, count, row_count)


def verify(layout: IntervalLayout[HostArray]) -> None:
    index, size = layout.index, layout.index.rows.size
    verify_segment(index.starts, layout.row_count, layout.groups is not None)
    verify_levels(index.ends.keys, layout.row_count)
    expect(index.ends.keys.count <= size == index.starts.keys.count <= layout.count, "each interval has a start")
    end_positions = expect_array(index.end_indices, UINT32, (size,))
    expect(np.sort(end_positions) == np.arange(size), "each interval has an end of its own")
    key_indices = np.arange(size) if index.starts.pairs is None else index.starts.pairs.rows
    if layout.groups is not None:
        assert index.ends.pairs is not None
        layout.groups.verify()
        verify_levels(index.ends.pairs, size)
        end_positions = np.argsort(index.ends.pairs.rows)[end_positions].astype(UINT32)
    expect(index.rows == index.starts.keys.rows[key_indices], "the rows follow the starts")
    max_ends = interval_kernels(open_backend("cpu")).build_max_tree(end_positions[key_indices])
    expect(index.max_ends == max_ends, "nodes hold maxima")
