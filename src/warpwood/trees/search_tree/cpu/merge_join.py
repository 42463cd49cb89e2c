"""An as-of join of two whole columns on the CPU: it sorts each column that is not in order, and merges them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, DType, HostArray, plain
from warpwood.arrays.order import has_nan
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import borrowing_kernel, signed, unsigned
from warpwood.devices.cpu.sort import sort_pairs
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.cpu import merge_ranks, sweep
from warpwood.trees.search_tree.cpu.asof import choose
from warpwood.trees.search_tree.layout import Candidates, DistanceRule, SearchMode, SearchModes

GRAIN = 1 << 16  # rows that are worth waking a thread for
AHEAD = unsigned(32)  # rows of the answer that are being prefetched
ALL_ROWS = plain(np.empty(0, UINT32))


@dataclass(frozen=True)
class SortedSide:
    """The entries of a side that can match, in the order of their keys."""

    dtype: DType  # of the keys, 64 bits wide
    row_count: int  # of the whole side
    keys: HostArray  # or, if there are `rows`, their codes
    groups: HostArray | None
    group_count: int  # an upper bound
    rows: HostArray | None  # uint32; None if they are all the rows, in order

    def decoded(self) -> HostArray:
        return self.keys if self.rows is None else primitives.decode(self.keys, self.dtype)


def sort_side(keys: HostArray, nulls: HostArray | None, groups: HostArray | None, group_count: int) -> SortedSide:
    """Sorts a side, dropping null, NaN and NaT keys, and rows of no group. Equal keys stay in the order of rows."""
    if nulls is None and not (has_nan(keys.dtype) and np.isnan(keys[-1:]).any()) and merge_ranks.is_sorted(keys):
        return SortedSide(keys.dtype, keys.size, keys, groups, group_count, None)
    if groups is not None and groups.min(initial=0) < 0:
        nulls = groups < 0 if nulls is None else nulls | (groups < 0)
    rows = primitives.row_numbers(keys.size) if nulls is None else np.flatnonzero(~nulls).astype(UINT32)
    codes = primitives.encode(keys if nulls is None else primitives.take(keys, rows))
    sort_pairs(codes, rows)
    count = np.searchsorted(codes, ~np.uint64(0)) if has_nan(keys.dtype) else codes.size  # NaN sorts last
    groups = None if groups is None else primitives.take(groups, rows[:count])
    return SortedSide(keys.dtype, keys.size, codes[:count], groups, group_count, plain(rows[:count]))


def join_sorted(queries: SortedSide, entries: SortedSide, modes: SearchModes, rule: DistanceRule | None) -> HostArray:
    """Returns the entry's row that each row of `queries` joins to, or -1. Without `rule` it looks only one way."""
    if not (queries.keys.size and entries.keys.size):
        return np.full(queries.row_count, -1, INT64)
    indices = _matches(queries, entries, modes, rule)
    if queries.rows is None and entries.rows is None:
        return indices
    is_whole = indices.size == queries.row_count
    rows = np.empty(indices.size, INT64) if is_whole else np.full(queries.row_count, -1, INT64)
    query_rows, entry_rows = (ALL_ROWS if run.rows is None else run.rows for run in (queries, entries))
    run_ranges(_as_rows, indices.size, GRAIN, indices, query_rows, entry_rows, rows)
    return rows


def _matches(queries: SortedSide, entries: SortedSide, modes: SearchModes, rule: DistanceRule | None) -> HostArray:
    """Returns the index among the entries of each query's match, or -1."""
    before = None if modes.before is None else _beside(queries, entries, modes.before, is_forward=False)
    after = None if modes.after is None else _beside(queries, entries, modes.after, is_forward=True)
    if rule is None:
        return next(indices for indices in (before, after) if indices is not None)
    keys = entries.decoded()

    def with_keys(indices: HostArray | None) -> Candidates[HostArray] | None:
        return None if indices is None else Candidates(primitives.take(keys, indices), indices)

    return choose(queries.decoded(), with_keys(before), with_keys(after), rule)


def _beside(queries: SortedSide, entries: SortedSide, mode: SearchMode, is_forward: bool) -> HostArray:
    """Returns the index of the last entry of each query's group before it, or of the first after it; or -1."""
    counts_equal = mode == SearchMode.RANK_RIGHT
    if entries.groups is None or queries.groups is None:
        indices = merge_ranks.ranks(entries.keys, queries.keys, counts_equal, shift=0 if is_forward else -1)
        indices[np.searchsorted(indices, entries.keys.size) :] = -1
        return indices
    indices = merge_ranks.ranks(entries.keys, queries.keys, counts_equal)
    groups = sweep.Sweep(plain(entries.groups), plain(queries.groups), is_forward)
    sweep.follow_groups(groups, entries.group_count, indices)
    return indices


@borrowing_kernel
def _as_rows(
    start: int, stop: int, indices: HostArray, query_rows: HostArray, entry_rows: HostArray, rows: HostArray
) -> None:
    """Turns indices into rows. A side's array of rows is empty if its indices already are its rows."""
    for query in range(unsigned(start), unsigned(stop)):
        index = indices[query]
        if query_rows.size:
            prefetch(rows, query_rows[min(query + AHEAD, unsigned(stop - 1))])
        row = signed(entry_rows[unsigned(max(index, 0))]) | index >> 63 if entry_rows.size else index
        rows[unsigned(query_rows[query]) if query_rows.size else query] = row
