"""Turns the ranks of sorted queries among all the keys into answers within their groups, in one pass on the CPU.

A sweep walks the keys up to each query's rank, and keeps a table with a slot for each group: its latest key for an
as-of join, or its count of keys for a grouped tree. A thread takes a run of the queries. Its table starts with what the
keys before its run left behind, which all threads first find for their own runs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, HostArray, plain
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed, unsigned
from warpwood.devices.threads import run_tasks, split

GRAIN = 1 << 16  # queries that are worth waking a thread for
# This many keys before each rank are visited even if seen already, since a loop over just the new ones mispredicts.
RECENT = 4


class Sweep(NamedTuple):
    """The groups of keys and queries, or -1. Going forward, a sweep starts at the end of both."""

    key_groups: HostArray
    query_groups: HostArray
    is_forward: bool


def follow_groups(sweep: Sweep, group_count: int, ranks: HostArray) -> None:
    """Replaces each rank with the index of its group's last key before it (forward: first key from it on), or -1."""
    bounds = split(ranks.size, max(GRAIN, group_count), per_thread=1)  # the tables stay smaller than the answer
    parts, key_count = len(bounds) - 1, sweep.key_groups.size
    passed = [key_count - ranks[-bound] if sweep.is_forward else ranks[bound - 1] for bound in bounds[1:-1]]
    firsts = [0, *map(int, passed)]
    tables = np.full((parts, group_count + 1), -1, INT64)  # the null group comes first
    run_tasks(lambda part: _note_keys(sweep, firsts[part], firsts[part + 1], tables[part + 1]), parts - 1)
    np.maximum.accumulate(tables, axis=0, out=tables)
    run_tasks(lambda part: _answer(bounds[part], bounds[part + 1], sweep, firsts[part], tables[part], ranks), parts)


def positions(key_groups: HostArray, starts: HostArray, query_groups: HostArray, ranks: HostArray) -> HostArray:
    """Returns the start of each query's group, plus the number of that group's keys before its rank.

    `starts` has the start of each group and then the end, which is the answer for any later group. A null group gets 0.
    """
    sweep, found = Sweep(plain(key_groups), plain(query_groups), False), np.empty(ranks.size, INT64)
    bounds = split(ranks.size, max(GRAIN, starts.size), per_thread=1)
    parts, firsts = len(bounds) - 1, [0, *(int(ranks[bound - 1]) for bound in bounds[1:-1])]
    tables = np.zeros((parts, starts.size + 1), INT64)
    tables[0, 1:] = starts
    run_tasks(lambda part: _count_keys(sweep.key_groups, firsts[part], firsts[part + 1], tables[part + 1]), parts - 1)
    np.cumsum(tables, axis=0, out=tables)
    run_tasks(
        lambda part: _count_off(bounds[part], bounds[part + 1], sweep, firsts[part], tables[part], ranks, found), parts
    )
    return found


@inline
def _mirror(step: int, size: int, flip: int) -> Any:
    """Returns the index of a step, counted from the end if `flip` is -1, and from the start if it is 0."""
    return unsigned((step ^ flip) + (size & flip))


@borrowing_kernel
def _note_keys(sweep: Sweep, first: int, last: int, table: HostArray) -> None:
    groups, flip = sweep.key_groups, -signed(sweep.is_forward)
    for step in range(first, last):
        table[unsigned(groups[_mirror(step, groups.size, flip)] + 1)] = step


@borrowing_kernel
def _answer(start: int, stop: int, sweep: Sweep, passed: int, table: HostArray, ranks: HostArray) -> None:
    """Answers a run of queries. Recording the last few keys again, in their order, is harmless."""
    key_groups, query_groups, is_forward = sweep
    size, flip = key_groups.size, -signed(is_forward)
    for step in range(start, stop):
        query = _mirror(step, ranks.size, flip)
        wanted = size - ranks[query] if is_forward else ranks[query]
        if wanted - passed > RECENT or wanted < RECENT:
            _note_keys(sweep, passed, wanted, table)
        else:
            for back in range(RECENT, 0, -1):
                table[unsigned(key_groups[_mirror(wanted - back, size, flip)] + 1)] = wanted - back
        passed, group = wanted, query_groups[query]
        latest = table[unsigned(group + 1)]
        ranks[query] = signed(_mirror(latest, size, flip)) | (latest | group) >> 63


@borrowing_kernel
def _count_keys(groups: HostArray, first: int, last: int, table: HostArray) -> None:
    for key in range(unsigned(first), unsigned(last)):
        table[unsigned(groups[key] + 1)] += 1


@borrowing_kernel
def _count_off(
    start: int, stop: int, sweep: Sweep, passed: int, table: HostArray, ranks: HostArray, found: HostArray
) -> None:
    for query in range(unsigned(start), unsigned(stop)):
        wanted = ranks[query]
        if wanted - passed > RECENT or wanted < RECENT:
            _count_keys(sweep.key_groups, passed, wanted, table)
        else:
            for back in range(RECENT):
                key = wanted - 1 - back
                table[unsigned(sweep.key_groups[unsigned(key)] + 1)] += key >= passed
        passed = wanted
        found[query] = table[unsigned(min(sweep.query_groups[query] + 1, table.size - 1))]
