"""Sends queries down the levels of a search tree on the CPU.

A query finds its child in a node by counting the codes below it, in one vector comparison. A batch of queries descends
together, each prefetching its next node, so that their cache misses overlap.

The count is right from any index in a level that is at most a node's width before the answer, which allows two
shortcuts. A large call first makes a table of such indices, by the top bits of a code, for the lowest level whose codes
are spread evenly enough. And a batch that falls just after the last answer, as sorted queries do, starts at the leaves,
or just repeats that answer if all of it lies between the same two keys.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import INT64, UINT32, UINT64, DType, HostArray, flat
from warpwood.devices.cpu.intrinsics import code_at, local_scratch, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.order import bits_of, order_of
from warpwood.devices.cpu.packing import Packed, as_unsigned, pack, unpack
from warpwood.devices.cpu.sort import bit_length
from warpwood.devices.cpu.vectors import FLAGS, flags_within
from warpwood.devices.threads import run_ranges, thread_count
from warpwood.trees.search_tree.cpu.nodes import count_below
from warpwood.trees.search_tree.layout import NODE_BYTES, SearchMode, TreeLayout, level_starts

# Enough queries to cover the latency of memory, few enough that their nodes stay in the first-level cache.
INTERLEAVED = FLAGS
GRAIN = 1 << 13  # queries that are worth waking a thread for
QUERIES_PER_ENTRY = 16  # queries that each thread needs, for each entry of a table, to pay for building it
MOST_ENTRIES = 1 << 17  # a larger table would miss the cache as often as the levels that it skips
NO_TABLE = flat(np.empty(0, UINT32))
RANK_RIGHT, ROW, MATCH = int(SearchMode.RANK_RIGHT), int(SearchMode.ROW), int(SearchMode.MATCH)

# The queries that descend together.
BATCH = np.dtype(
    [
        ("codes", "u8", INTERLEAVED),
        ("fits", "i8", INTERLEAVED),
        ("misses", "i8", INTERLEAVED),  # all bits set for a query that is known to find no key, and else 0
        ("ranks", "u8", INTERLEAVED),
    ]
)


class TreeView(NamedTuple):
    """The kernels' view of a `TreeLayout`, with the level at which a search enters it."""

    levels: HostArray
    rows: Annotated[HostArray, UINT32]
    offset: Annotated[int, UINT64]  # of the keys' `Order`, as is the next
    infinity: Annotated[int, UINT64]
    starts: Annotated[HostArray, UINT64]  # of the levels, from the entry level down
    table: Annotated[HostArray, UINT32]  # where in that level to count from, by (code - least) >> shift; or empty
    least: Annotated[int, UINT64]
    shift: Annotated[int, UINT64]


def search_many(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray, mode: int) -> HostArray:
    found, entered = np.empty(queries.shape, INT64), _through_table(tree, queries.size)
    run_ranges(_search, found.size, GRAIN, entered, bits_of(queries), fits, mode, found.ravel())
    return found


def pack_tree(tree: TreeLayout[HostArray]) -> Packed:
    return pack(from_root(tree), tree.levels.dtype)


def from_root(tree: TreeLayout[HostArray]) -> TreeView:
    starts, (offset, infinity, _) = _starts_from_top(tree.count, tree.dtype), order_of(tree.dtype)
    return TreeView(flat(tree.levels), flat(tree.rows), offset, infinity, starts, NO_TABLE, ZERO, ZERO)


def _through_table(tree: TreeLayout[HostArray], queries: int) -> TreeView:
    view = from_root(tree)
    if not tree.count:
        return view
    most = min(queries // (QUERIES_PER_ENTRY * thread_count()), MOST_ENTRIES)
    room = np.empty(2 * most, UINT32)
    level, entries, least, shift = _make_table(view.levels, view.starts, tree.count, room)
    table = flat(room[:entries])
    return view._replace(starts=view.starts[level:], table=table, least=unsigned(least), shift=unsigned(shift))


@lru_cache
def _starts_from_top(count: int, dtype: DType) -> HostArray:
    return flat(np.array(level_starts(count, dtype)[-2::-1], UINT64))


@borrowing_kernel
def _make_table(levels: HostArray, starts: HostArray, count: int, room: HostArray) -> tuple[int, int, int, int]:
    """Picks a level, and writes to `room` where to count from in it, by (code - least) >> shift.

    A table has up to two entries for each code. Returns the level, the number of entries, `least` and `shift`.
    """
    fanout, last = unsigned(NODE_BYTES // levels.itemsize), unsigned(levels[count - 1])
    for level in range(starts.size - 1, 0, -1):
        codes = levels[starts[level] : starts[level - 1]]
        if 2 * codes.size > room.size:
            continue
        least = unsigned(codes[0])
        shift = unsigned(max(bit_length(last - least) - bit_length(codes.size), 0))
        table = room[: ((last - least) >> shift) + ONE]
        table[:] = 0
        for code in codes:
            if code < last:  # no query is above the others
                table[(unsigned(code) - least) >> shift] += ONE
        before, fullest = ZERO, ZERO
        for bucket in range(unsigned(table.size)):
            size = unsigned(table[bucket])
            table[bucket] = min(before, unsigned(codes.size) - fanout)
            before += size
            fullest = max(fullest, size)
        if fullest <= fanout or not shift:
            return level, table.size, least, shift
    return 0, 0, ZERO, ZERO


@borrowing_kernel
def search_few(tree: Packed, queries: HostArray, fits: HostArray, mode: int, found: HostArray) -> None:
    """Takes the queries in their own dtype, since a view of their bits would add a tenth to a small call."""
    _search(signed(0), queries.size, unpack(tree, TreeView), as_unsigned(queries), fits, mode, found)


@borrowing_kernel
def _search(
    start: int, stop: int, tree: TreeView, queries: HostArray, fits: HostArray, mode: int, found: HostArray
) -> None:
    count, order = unsigned(tree.rows.size), (tree.offset, tree.infinity, ZERO)
    if not count:
        found[start:stop] = -1 if mode >= ROW else 0
        return
    batch = local_scratch(BATCH)
    batch.fits[:] = EXACT
    last_code, last_rank = unsigned(tree.levels[count - ONE]), ZERO
    for first in range(unsigned(start), unsigned(stop), unsigned(INTERLEAVED)):
        size = min(unsigned(INTERLEAVED), unsigned(stop) - first)
        if first > start and size == INTERLEAVED and not fits.size:
            last_answer = found[first - ONE]
            low, high = _same_answer(tree, mode, code_at(queries, first - ONE, order), last_answer)
            if flags_within(queries, first, low, high - low, order) == ~ZERO:
                for member in range(unsigned(INTERLEAVED)):
                    found[first + member] = last_answer
                continue
        for member in range(size):
            batch.codes[member] = code_at(queries, first + member, order)
        for member in range(size if fits.size else ZERO):
            batch.fits[member] = fits[first + member]
        low, high = _as_lower_bounds(batch, size, last_code, mode)
        if not _rank_in_one_leaf(tree, batch, size, last_rank, low, high):
            descend(tree, batch.codes[:size], batch.ranks[:size])
        last_rank = batch.ranks[size - ONE]
        _write_answers(tree, batch, mode, found[first : first + size])


@inline
def _same_answer(tree: TreeView, mode: int, code: int, answer: int) -> tuple[int, int]:
    """Returns the ends of a range of codes that all have the same answer as this one."""
    if mode >= ROW:
        return unsigned(code), unsigned(code)
    rank, right = unsigned(answer), unsigned(mode == RANK_RIGHT)
    low = unsigned(tree.levels[rank - ONE]) + ONE - right if rank else ZERO
    return low, unsigned(tree.levels[rank]) - right if rank < unsigned(tree.rows.size) else ~ZERO


@inline
def _as_lower_bounds(batch: Any, size: int, last: int, mode: int) -> tuple[int, int]:
    """Turns every mode into "the first code not below this one", and returns the least and the greatest code.

    A query that misses descends as code 0.
    """
    low, high = ~ZERO, ZERO
    for member in range(size):
        code, fit = batch.codes[member], batch.fits[member]
        step = (mode == RANK_RIGHT) & (fit == EXACT)
        miss = -signed((code > last) | (step & (code == last)) | (fit == BEYOND) | ((mode >= ROW) & (fit != EXACT)))
        code = (code + unsigned(step)) & ~unsigned(miss)
        batch.codes[member], batch.misses[member] = code, miss
        low, high = min(low, code), max(high, code)
    return low, high


@inline
def _rank_in_one_leaf(tree: TreeView, batch: Any, size: int, near: int, low: int, high: int) -> bool:
    """Ranks the codes and returns True, if all from `low` to `high` fall within a leaf's width after rank `near`."""
    levels, fanout = tree.levels, unsigned(NODE_BYTES // tree.levels.itemsize)
    last_leaf = (unsigned(tree.rows.size) - ONE) // fanout * fanout
    start = min(near, last_leaf)
    if (near and levels[near - ONE] >= low) or high > levels[start + fanout - ONE]:
        return False
    for member in range(size):
        batch.ranks[member] = start + count_below(levels, start, batch.codes[member])
    return True


@inline
def _first_of_child(levels: HostArray, level_start: int, index: int, code: int) -> Any:
    """Takes one step down: from an index in one level to that of a node in the next."""
    return (index + count_below(levels, level_start + index, code)) * unsigned(NODE_BYTES // levels.itemsize)


@inline
def descend_one(tree: TreeView, code: int) -> Any:
    """Returns the rank of a code, which is not above the last."""
    index = ZERO
    for level in range(tree.starts.size - 1):
        index = _first_of_child(tree.levels, tree.starts[level], index, code)
    return index + count_below(tree.levels, index, code)


@borrowing_kernel
def descend(tree: TreeView, codes: HostArray, ranks: HostArray) -> None:
    """Writes the rank of each code. On the way down, `ranks` holds its index in the current level."""
    levels, _, _, _, starts, table, least, shift = tree
    size = unsigned(codes.size)
    for member in range(size):
        ranks[member] = table[(max(codes[member], least) - least) >> shift] if table.size else 0
    for level in range(starts.size - 1):
        here, below = starts[level], starts[level + 1]
        for member in range(size):
            index = _first_of_child(levels, here, ranks[member], codes[member])
            ranks[member] = index
            prefetch(levels, below + index)
    for member in range(size):
        ranks[member] += count_below(levels, ranks[member], codes[member])


@inline
def _write_answers(tree: TreeView, batch: Any, mode: int, found: HostArray) -> None:
    levels, rows, size = tree.levels, tree.rows, unsigned(found.size)
    if mode < ROW:
        for member in range(size):
            found[member] = max(signed(batch.ranks[member]), rows.size & batch.misses[member])
        return
    for member in range(size):
        batch.misses[member] |= -signed(levels[batch.ranks[member]] != batch.codes[member])
        prefetch(rows, ZERO if batch.misses[member] or mode == MATCH else batch.ranks[member])
    for member in range(size):
        rank = ZERO if batch.misses[member] else batch.ranks[member]
        found[member] = signed(rank if mode == MATCH else rows[rank]) | batch.misses[member]
