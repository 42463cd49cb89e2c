"""The search tree on the CPU.

A query finds its child in a node by counting the codes below it, in one vector comparison. A batch of queries descends
together, each prefetching its next node, so that their cache misses overlap.

The count is right from any place in a level that is at most a node's width before the answer, which allows two
shortcuts. A large call first makes a table of such places, by the top bits of a code, for the lowest level whose codes
are spread evenly enough. And a batch that falls just after the last answer, as sorted queries do, starts at the leaves,
or just repeats that answer if all of it lies between the same two keys.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import INT64, UINT8, UINT32, UINT64, DType, HostArray, plain
from warpwood.devices.cpu.intrinsics import FLAGS, code_at, flags_within, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, kernel, signed, unsigned
from warpwood.devices.cpu.order import Order, bits_of, order_of
from warpwood.devices.cpu.phases import borrowing_kernel, local_record
from warpwood.devices.cpu.primitives import pair
from warpwood.devices.cpu.sort import bit_length
from warpwood.devices.threads import run_ranges, thread_count
from warpwood.trees.cpu import merging, sweep
from warpwood.trees.cpu.asof import choose as choose
from warpwood.trees.cpu.nodes import count_below
from warpwood.trees.cpu.segments import Removed, flat_removed, is_removed
from warpwood.trees.cpu.segments import count_living as count_living
from warpwood.trees.cpu.segments import find_in_group as find_in_group
from warpwood.trees.cpu.segments import locate as locate
from warpwood.trees.cpu.segments import neighbours as neighbours
from warpwood.trees.cpu.tree_build import build as build
from warpwood.trees.cpu.tree_build import build_pairs as build_pairs
from warpwood.trees.cpu.tree_build import merge as merge
from warpwood.trees.layout import NODE_BYTES, Goal, Queries, Segment, Segments, TreeLayout, level_starts

# Enough queries to cover the latency of memory, few enough that their nodes stay in the first-level cache.
INTERLEAVED = FLAGS
GRAIN = 1 << 13  # queries that are worth waking a thread for
QUERIES_PER_ENTRY = 16  # of each thread, which repay the making of a table
MOST_ENTRIES = 1 << 17  # a larger table would miss the cache as often as the levels that it spares
# A sweep reads the group of every key, and keeps a counter for each group, which should stay in the cache.
KEYS_PER_SWEPT_QUERY, FEWEST_SWEPT, MOST_SWEPT_GROUPS = 8, 1 << 16, 1 << 16
NO_TABLE = np.empty(0, UINT32)
RANK_RIGHT, ROW, MATCH = int(Goal.RANK_RIGHT), int(Goal.ROW), int(Goal.MATCH)
ALL_EXACT = plain(np.empty(0, UINT8))

# The queries that descend together.
BATCH = np.dtype(
    [
        ("codes", "u8", INTERLEAVED),
        ("fits", "i8", INTERLEAVED),
        ("misses", "i8", INTERLEAVED),  # all bits set for a query that is known to find no key, and else 0
        ("ranks", "u8", INTERLEAVED),
    ]
)


class Tree(NamedTuple):
    """A `TreeLayout`, as kernels take it, and where they enter it."""

    levels: HostArray
    rows: HostArray
    starts: HostArray  # of the levels, from the one that they enter down
    table: HostArray  # where in that level to count from, by (code - least) >> shift; empty for the root
    least: Any
    shift: Any


def search(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray | None, goal: Goal) -> HostArray:
    if _suits_a_merge(tree, queries, fits, goal):
        codes = tree.levels[: tree.count]
        return merging.ranks(codes, queries.reshape(-1), goal == Goal.RANK_RIGHT).reshape(queries.shape)
    answers = np.empty(queries.shape, INT64)
    entered = _through_table(tree, queries.size) if queries.size > GRAIN and tree.count else _from_root(tree)
    asked = bits_of(queries), _flat(fits), order_of(tree.dtype), int(goal)
    run_ranges(_search, queries.size, GRAIN, entered, *asked, answers.reshape(-1))
    return answers


def search_in_groups(segment: Segment[HostArray], groups: HostArray, places: HostArray) -> HostArray:
    """Many places in order, as a time series gives, are counted off in one pass over the keys."""
    pairs, key_groups = segment.pairs, segment.groups
    assert pairs is not None
    assert key_groups is not None
    if places.size >= max(pairs.count // KEYS_PER_SWEPT_QUERY, FEWEST_SWEPT) and pairs.count:
        group_count, flat = int(key_groups[pairs.rows[-1]]) + 1, plain(places.reshape(-1))
        if group_count <= MOST_SWEPT_GROUPS and merging.is_sorted(flat):
            starts = search(pairs, np.arange(group_count + 1) << 32, None, Goal.RANK_LEFT)
            return sweep.positions(key_groups, starts, groups.reshape(-1), flat).reshape(groups.shape)
    return search(pairs, pair(groups, places), None, Goal.RANK_LEFT)


def find_updated(segments: Segments[HostArray], queries: Queries[HostArray]) -> HostArray:
    """A removal takes all equal keys, so if the first of them has a tombstone there is none."""
    large, recent = segments.parts[0], segments.parts[-1]
    goal = Goal.ROW if large.removed is None else Goal.MATCH
    rows = search(large.keys, queries.values, queries.fits, goal)
    if large.removed is not None:
        run_ranges(
            _rows_of_living, rows.size, 4 * GRAIN, large.keys.rows, flat_removed(large.removed), rows.reshape(-1)
        )
    if recent is not large:
        stored = _from_root(recent.keys), flat_removed(recent.removed)
        asked = bits_of(queries.values), _flat(queries.fits), order_of(recent.keys.dtype)
        run_ranges(_find_the_rest, rows.size, GRAIN, *stored, *asked, rows.reshape(-1))
    return rows


def _suits_a_merge(tree: TreeLayout[HostArray], queries: HostArray, fits: HostArray | None, goal: Goal) -> bool:
    """Many sorted queries, about as many as the keys. Far more of them share leaves, which `_search` sees."""
    if queries.size < FEWEST_SWEPT or fits is not None or goal >= ROW or tree.dtype.itemsize != 8:
        return False
    is_balanced = tree.count // KEYS_PER_SWEPT_QUERY <= queries.size <= tree.count * KEYS_PER_SWEPT_QUERY
    return is_balanced and merging.is_sorted(queries)


def _flat(fits: HostArray | None) -> HostArray:
    return ALL_EXACT if fits is None else plain(fits.reshape(-1))


def _from_root(tree: TreeLayout[HostArray]) -> Tree:
    return Tree(tree.levels, tree.rows, _starts_from_top(tree.count, tree.dtype), NO_TABLE, ZERO, ZERO)


def _through_table(tree: TreeLayout[HostArray], queries: int) -> Tree:
    starts = _starts_from_top(tree.count, tree.dtype)
    most = min(queries // (QUERIES_PER_ENTRY * thread_count()), MOST_ENTRIES)
    level, table, least, shift = _make_table(tree.levels, starts, tree.count, most)
    return Tree(tree.levels, tree.rows, starts[level:], table, unsigned(least), unsigned(shift))


@lru_cache
def _starts_from_top(count: int, dtype: DType) -> HostArray:
    return np.array(level_starts(count, dtype)[-2::-1], UINT64)


@kernel
def _make_table(levels: HostArray, starts: HostArray, count: int, most: int) -> tuple[int, HostArray, Any, Any]:
    """A level of at most `most` codes, and where in it to count from, by (code - least) >> shift."""
    fanout, last = unsigned(NODE_BYTES // levels.itemsize), unsigned(levels[count - 1])
    for level in range(starts.size - 1, 0, -1):
        codes = levels[starts[level] : starts[level - 1]]
        if codes.size > most:
            continue
        least = unsigned(codes[0])
        shift = unsigned(max(bit_length(last - least) - bit_length(codes.size), 0))
        table = np.zeros(((last - least) >> shift) + ONE, np.uint32)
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
            return level, table, least, shift
    return 0, np.zeros(0, np.uint32), ZERO, ZERO


@borrowing_kernel
def _search(
    start: int, stop: int, tree: Tree, queries: HostArray, fits: HostArray, order: Order, goal: int, answers: HostArray
) -> None:
    count = unsigned(tree.rows.size)
    if not count:
        answers[start:stop] = -1 if goal >= ROW else 0
        return
    batch = local_record(BATCH)
    batch.fits[:] = EXACT
    last_code, last_rank = unsigned(tree.levels[count - ONE]), ZERO
    for first in range(unsigned(start), unsigned(stop), unsigned(INTERLEAVED)):
        size = min(unsigned(INTERLEAVED), unsigned(stop) - first)
        if first > start and size == INTERLEAVED and not fits.size:
            last_answer = answers[first - ONE]
            low, high = _same_answer(tree, goal, code_at(queries, first - ONE, order), last_answer)
            if flags_within(queries, first, low, high - low, order) == ~ZERO:
                for member in range(unsigned(INTERLEAVED)):
                    answers[first + member] = last_answer
                continue
        for member in range(size):
            batch.codes[member] = code_at(queries, first + member, order)
        for member in range(size if fits.size else ZERO):
            batch.fits[member] = fits[first + member]
        low, high = _as_lower_bounds(batch, size, last_code, goal)
        if not _rank_in_one_leaf(tree, batch, size, last_rank, low, high):
            _descend(tree, batch.codes[:size], batch.ranks[:size])
        last_rank = batch.ranks[size - ONE]
        _write_answers(tree, batch, goal, answers[first : first + size])


@inline
def _same_answer(tree: Tree, goal: int, code: Any, answer: int) -> tuple[Any, Any]:
    """The ends of a range of codes that all have the same answer as this one."""
    if goal >= ROW:
        return unsigned(code), unsigned(code)
    rank, right = unsigned(answer), unsigned(goal == RANK_RIGHT)
    low = unsigned(tree.levels[rank - ONE]) + ONE - right if rank else ZERO
    return low, unsigned(tree.levels[rank]) - right if rank < unsigned(tree.rows.size) else ~ZERO


@inline
def _as_lower_bounds(batch: Any, size: Any, last: Any, goal: int) -> tuple[Any, Any]:
    """Turns every goal into "the first code not below this one", and gives the least and the greatest code.

    A query that misses descends as code 0.
    """
    low, high = ~ZERO, ZERO
    for member in range(size):
        code, fit = batch.codes[member], batch.fits[member]
        step = (goal == RANK_RIGHT) & (fit == EXACT)
        miss = -signed((code > last) | (step & (code == last)) | (fit == BEYOND) | ((goal >= ROW) & (fit != EXACT)))
        code = (code + unsigned(step)) & ~unsigned(miss)
        batch.codes[member], batch.misses[member] = code, miss
        low, high = min(low, code), max(high, code)
    return low, high


@inline
def _rank_in_one_leaf(tree: Tree, batch: Any, size: Any, near: Any, low: Any, high: Any) -> bool:
    """Gives each code its rank, if all from `low` to `high` fall within a leaf's width after the rank `near`."""
    levels, fanout = tree.levels, unsigned(NODE_BYTES // tree.levels.itemsize)
    last_leaf = (unsigned(tree.rows.size) - ONE) // fanout * fanout
    start = min(near, last_leaf)
    if (near and levels[near - ONE] >= low) or high > levels[start + fanout - ONE]:
        return False
    for member in range(size):
        batch.ranks[member] = start + count_below(levels, start, batch.codes[member])
    return True


@borrowing_kernel
def _descend(tree: Tree, codes: HostArray, ranks: HostArray) -> None:
    """Gives each code its rank. On the way down, that is its place in the level."""
    levels, _, starts, table, least, shift = tree
    size, fanout = unsigned(codes.size), unsigned(NODE_BYTES // levels.itemsize)
    for member in range(size):
        ranks[member] = table[(max(codes[member], least) - least) >> shift] if table.size else 0
    for level in range(starts.size - 1):
        here, below = starts[level], starts[level + 1]
        for member in range(size):
            place = (ranks[member] + count_below(levels, here + ranks[member], codes[member])) * fanout
            ranks[member] = place
            prefetch(levels, below + place)
    for member in range(size):
        ranks[member] += count_below(levels, ranks[member], codes[member])


@inline
def _write_answers(tree: Tree, batch: Any, goal: int, answers: HostArray) -> None:
    levels, rows, size = tree.levels, tree.rows, unsigned(answers.size)
    if goal < ROW:
        for member in range(size):
            answers[member] = max(signed(batch.ranks[member]), rows.size & batch.misses[member])
        return
    for member in range(size):
        batch.misses[member] |= -signed(levels[batch.ranks[member]] != batch.codes[member])
        prefetch(rows, ZERO if batch.misses[member] or goal == MATCH else batch.ranks[member])
    for member in range(size):
        rank = ZERO if batch.misses[member] else batch.ranks[member]
        answers[member] = signed(rank if goal == MATCH else rows[rank]) | batch.misses[member]


@kernel
def _rows_of_living(start: int, stop: int, rows: HostArray, removed: Removed, answers: HostArray) -> None:
    """Turns positions, or -1, into rows."""
    tombstones, blocks, shift = removed
    for query in range(unsigned(start), unsigned(stop)):
        prefetch(rows, answers[min(query + unsigned(INTERLEAVED), unsigned(stop) - ONE)])
        position = unsigned(max(answers[query], 0))
        is_missing = (answers[query] < 0) | is_removed(tombstones, blocks, shift, position)
        answers[query] = signed(rows[position]) | -signed(is_missing)


@kernel
def _find_the_rest(
    start: int,
    stop: int,
    tree: Tree,
    removed: Removed,
    queries: HostArray,
    fits: HostArray,
    order: Order,
    answers: HostArray,
) -> None:
    """Looks in a tree that is not empty for the queries that have no answer yet, and lie within its range."""
    levels, rows, (tombstones, blocks, shift) = tree.levels, tree.rows, removed
    least, greatest = unsigned(levels[0]), unsigned(levels[rows.size - 1])
    # Queries gather until they fill a batch.
    gathered, codes = np.empty(2 * INTERLEAVED, UINT64), np.empty(2 * INTERLEAVED, UINT64)
    ranks = np.empty(2 * INTERLEAVED, UINT64)
    size = ZERO
    for first in range(unsigned(start), unsigned(stop), unsigned(INTERLEAVED)):
        last = min(first + unsigned(INTERLEAVED), unsigned(stop))
        for query in range(first, last):
            gathered[size], codes[size] = query, code_at(queries, query, order)
            size += unsigned((answers[query] < 0) & (codes[size] - least <= greatest - least))
        if size < INTERLEAVED and last < stop:
            continue
        _descend(tree, codes[:size], ranks)
        for member in range(size):
            query, rank = gathered[member], ranks[member]
            is_equal = levels[rank] == codes[member] and not (fits.size and fits[query])
            if is_equal and not is_removed(tombstones, blocks, shift, rank):
                answers[query] = rows[rank]
        size = ZERO
