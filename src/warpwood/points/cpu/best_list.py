"""Keeps the best few of many entries, each a float64 key and a tag that breaks ties.

A list starts with its best entries, sorted. A short list inserts each new entry in order at once. A long one buffers
new entries after its end, and merges them in once there are as many as the list is long.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import extending

from warpwood.arrays.memory import CACHE_LINE, FLOAT64, INT64, HostArray, aligned_empty
from warpwood.devices.cpu.intrinsics import pick
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, unsigned
from warpwood.points.cpu.vectors import BLOCK, insert_sorted

SHORT = 96  # entries, up to which moving them all is faster than sorting
RUN = 16  # entries that a sort puts in order by insertion, before it merges
WAITING = np.dtype([("of", INT64, (1,))])


class BestList(NamedTuple):
    keys: HostArray
    tags: HostArray
    waiting: HostArray  # one number: the buffered entries of a long list


def new_lists(room: int) -> HostArray:
    """Returns memory whose first half is for the keys and second for the tags. Each starts on a cache line."""
    return aligned_empty(2 * (room + -room % (CACHE_LINE // FLOAT64.itemsize)), FLOAT64)


@extending.register_jitable  # type: ignore[untyped-decorator]
def room_to_sort(count: int) -> int:
    return 2 * (count + RUN)


@inline
def clear(best: BestList, size: int, key: float) -> None:
    """Fills the list with placeholders, which any entry up to `key` beats."""
    for index in range((size + BLOCK - 1) // BLOCK * BLOCK):
        best.keys[index] = key
        best.tags[index] = np.inf


@inline
def offer(best: BestList, size: int, key: float, tag: float) -> None:
    keys, tags, waiting = best
    if size <= SHORT:
        insert_sorted(keys, tags, (size + BLOCK - 1) // BLOCK, key, tag)
        return
    index = unsigned(size + waiting[0])
    keys[index], tags[index] = key, tag
    waiting[0] += 1
    if waiting[0] == size:
        _merge_waiting(best, size)


@inline
def finish(best: BestList, size: int) -> None:
    """Merges any buffered entries. Until then, a long list may lack its latest ones."""
    if best.waiting[0]:
        _merge_waiting(best, size)


@borrowing_kernel
def _merge_waiting(best: BestList, size: int) -> None:
    keys, tags, waiting = best
    count, spare = waiting[0], 2 * size + RUN
    first = sort(keys, tags, size, count, spare)
    target = size + spare - first
    _merge(keys, tags, (0, size), (first, first + count), (target, target + size))
    for index in range(unsigned(size)):
        keys[index], tags[index] = keys[unsigned(target) + index], tags[unsigned(target) + index]
    waiting[0] = 0


@borrowing_kernel
def sort(keys: HostArray, tags: HostArray, start: int, count: int, spare: int) -> int:
    """Merge-sorts the entries from `start` on. Returns where the result starts, which is `start` or `spare`.

    Both ranges need room for `count` + RUN entries.
    """
    for first in range(0, count, RUN):
        run_keys, run_tags = keys[spare + first :], tags[spare + first :]
        for index in range(RUN):
            run_keys[index] = run_tags[index] = np.inf
        for index in range(unsigned(start + first), unsigned(start + min(first + RUN, count))):
            insert_sorted(run_keys, run_tags, RUN // BLOCK, keys[index], tags[index])
    source, target, width = spare, start, RUN
    while width < count:
        for first in range(0, count, 2 * width):
            middle, last = min(first + width, count), min(first + 2 * width, count)
            halves = (source + first, source + middle), (source + middle, source + last)
            _merge(keys, tags, halves[0], halves[1], (target + first, target + last))
        source, target, width = target, source, 2 * width
    return source


@borrowing_kernel
def _merge(
    keys: HostArray, tags: HostArray, first: tuple[int, int], second: tuple[int, int], target: tuple[int, int]
) -> None:
    """Fills the target range with the best of two sorted ones. It reads one entry past each, but never branches."""
    left, right = unsigned(first[0]), unsigned(second[0])
    for index in range(unsigned(target[0]), unsigned(target[1])):
        beats = (keys[right] < keys[left]) | ((keys[right] == keys[left]) & (tags[right] < tags[left]))
        takes_right = (right < unsigned(second[1])) & (beats | (left == unsigned(first[1])))
        taken = pick(takes_right, right, left)
        keys[index], tags[index] = keys[taken], tags[taken]
        right += unsigned(takes_right)
        left += ONE - unsigned(takes_right)
