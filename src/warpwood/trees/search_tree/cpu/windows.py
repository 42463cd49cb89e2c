"""Summaries of ranges on the CPU. trees/search_tree/windows.py explains the method.

A thread remembers all the heads of the last range's first block, all the tails of its last block, and the summary of
the blocks between. So ranges that come in order are swept, at a few steps each, and the tree is climbed once a block. A
climb has no branch: where it takes no node on a side, it takes node 0, which changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, HostArray, plain
from warpwood.devices.cpu.intrinsics import local_scratch, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, unsigned
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree import layout
from warpwood.trees.search_tree.cpu.summaries import STEPS, Summary
from warpwood.trees.search_tree.layout import Leaves, Reduction, rounds

GRAIN = 1 << 14  # nodes or ranges that are worth waking a thread for
AHEAD = unsigned(16)  # ranges whose ends are being prefetched
NEARBY = unsigned(512)  # positions that a sweep prefetches ahead; ranges that lie further apart are no sweep
LINE = unsigned(8)  # words in a cache line
PREFETCHED_LEVELS = unsigned(3)  # of a climb; those above mostly stay in the cache
BLOCK, ALL_ONES = unsigned(layout.BLOCK), unsigned(2**64 - 1)
ENDS = np.dtype([(name, UINT64, layout.BLOCK * Reduction.SPREAD.words) for name in ("heads", "tails")])


class Kernels(NamedTuple):
    fill_nodes: Callable[..., None]
    reduce: Callable[..., None]


def summarise(leaves: Leaves[HostArray], reduction: Reduction) -> HostArray:
    blocks, fill_nodes = leaves.words.size // layout.BLOCK, _kernels_for(reduction).fill_nodes
    nodes = np.empty(max(2 * blocks, 1) * reduction.words, UINT64)
    nodes[: reduction.words] = ALL_ONES if reduction is Reduction.LEAST else 0
    leaves = _for_kernels(leaves)
    for first, last in ((blocks, 2 * blocks), *rounds(blocks)):
        run_ranges(fill_nodes, last - first, GRAIN, first, leaves, nodes)
    return plain(nodes)


def reduce(
    leaves: Leaves[HostArray], nodes: HostArray, reduction: Reduction, firsts: HostArray, counts: HostArray
) -> tuple[HostArray, HostArray | None]:
    has_excess = reduction is Reduction.INTEGER_SUM
    answers, excess = np.empty(counts.size, UINT64), np.empty(counts.size * has_excess, INT64)
    given = _for_kernels(leaves), nodes, plain(firsts), plain(counts)
    run_ranges(_kernels_for(reduction).reduce, counts.size, GRAIN, *given, answers, excess)
    return answers, excess if has_excess else None


def add_as_in_tree(values: HostArray, offsets: HostArray, firsts: HostArray, key_count: int) -> HostArray:
    sums = np.empty(firsts.size)
    _add_as_in_tree(values, plain(offsets), plain(firsts), key_count // layout.BLOCK, sums)
    return sums


@inline
def _add_up(values: HostArray, first: int, stop: int, step: int) -> float:
    total = 0.0
    for position in range(first, stop, step):
        total += values[position]
    return total


@kernel
def _add_as_in_tree(values: HostArray, offsets: HostArray, firsts: HostArray, blocks: int, sums: HostArray) -> None:
    """The nodes that lie within a range are made a level at a time, over its first values."""
    block = layout.BLOCK
    for query in range(sums.size):
        start, stop, first = offsets[query], offsets[query + 1], firsts[query]
        if stop - start <= block:
            total = _add_up(values, start, stop, 1)
        else:
            low, high = blocks + first // block + 1, blocks + (first + stop - start - 1) // block
            inner, middle = start + block - first % block, 0.0
            head, tail = (
                _add_up(values, inner - 1, start - 1, -1),
                _add_up(values, inner + (high - low) * block, stop, 1),
            )
            for node in range(high - low):
                values[start + node] = _add_up(values, inner + node * block, inner + (node + 1) * block, 1)
            while low < high:
                left = values[start] if low & 1 else 0.0
                middle += left + (values[start + high - low - 1] if high & 1 else 0.0)
                child, low, high = start + (low & 1), (low + 1) >> 1, high >> 1
                for node in range(high - low):
                    values[start + node] = values[child + 2 * node] + values[child + 2 * node + 1]
            total = head + middle + tail
        sums[query] = np.nan if np.isnan(total) else total


def _for_kernels(leaves: Leaves[HostArray]) -> Leaves[HostArray]:
    return Leaves(plain(leaves.words), plain(leaves.rows), unsigned(leaves.mask))


@inline
def _store(words: Any, place: int, summary: Summary) -> None:
    for word in range(len(summary)):
        words[place * unsigned(len(summary)) + unsigned(word)] = summary[word]


@cache
def _kernels_for(reduction: Reduction) -> Kernels:
    """Each reduction has its own kernels, which keep a summary in registers."""
    load, leaf, combine, extend, finish = STEPS[reduction]
    width, reads_rows = unsigned(reduction.words), reduction is Reduction.LEAST

    def own_kernel(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{reduction.name}"  # which the cache goes by
        return borrowing_kernel(function)

    @inline
    def fold(leaves: Leaves[HostArray], first: int, stop: int) -> Summary:
        summary = leaf(leaves, first)
        for position in range(first + ONE, stop):
            summary = extend(summary, leaf(leaves, position), leaves.mask)
        return summary

    @inline
    def note_heads(leaves: Leaves[HostArray], block: int, heads: Any) -> None:
        summary = leaf(leaves, block * BLOCK + BLOCK - ONE)
        _store(heads, BLOCK - ONE, summary)
        for back in range(ONE, BLOCK):
            summary = extend(summary, leaf(leaves, block * BLOCK + BLOCK - ONE - back), leaves.mask)
            _store(heads, BLOCK - ONE - back, summary)

    @inline
    def note_tails(leaves: Leaves[HostArray], block: int, tails: Any) -> None:
        """The last block may be short. Then its last value stands in for the rest, whose tails no range has."""
        summary, last = leaf(leaves, block * BLOCK), unsigned(leaves.words.size) - ONE
        _store(tails, ZERO, summary)
        for place in range(ONE, BLOCK):
            summary = extend(summary, leaf(leaves, min(block * BLOCK + place, last)), leaves.mask)
            _store(tails, place, summary)

    @inline
    def prefetch_block(leaves: Leaves[HostArray], position: int) -> None:
        prefetch(leaves.words, position)
        if reads_rows:
            prefetch(leaves.rows, position)

    @inline
    def prefetch_end(leaves: Leaves[HostArray], nodes: HostArray, position: int) -> None:
        for place in (ZERO, LINE, BLOCK - ONE):
            prefetch_block(leaves, position // BLOCK * BLOCK + place)
        for level in range(PREFETCHED_LEVELS):
            prefetch(nodes, ((unsigned(leaves.words.size) // BLOCK + position // BLOCK) >> level) * width)

    @inline
    def climb(nodes: HostArray, low: int, high: int, mask: int) -> Summary:
        total = load(nodes, ZERO)
        while low < high:
            left, right = load(nodes, low * (low & ONE) * width), load(nodes, (high - ONE) * (high & ONE) * width)
            total = combine(total, combine(left, right, mask), mask)
            low, high = (low + ONE) >> ONE, high >> ONE
        return total

    @own_kernel
    def fill_nodes(start: int, stop: int, first: int, leaves: Leaves[HostArray], nodes: HostArray) -> None:
        blocks = unsigned(leaves.words.size) // BLOCK
        for node in range(unsigned(first + start), unsigned(first + stop)):
            if node >= blocks:
                for place in range(ZERO, BLOCK, LINE):
                    prefetch_block(leaves, (node - blocks) * BLOCK + place + NEARBY)
                summary = fold(leaves, (node - blocks) * BLOCK, (node - blocks + ONE) * BLOCK)
            else:
                child = (node + node) * width
                summary = combine(load(nodes, child), load(nodes, child + width), leaves.mask)
            _store(nodes, node, summary)

    @own_kernel
    def reduce(
        start: int,
        stop: int,
        leaves: Leaves[HostArray],
        nodes: HostArray,
        firsts: HostArray,
        counts: HostArray,
        answers: HostArray,
        excess: HostArray,
    ) -> None:
        blocks, ends, mask = unsigned(leaves.words.size) // BLOCK, local_scratch(ENDS), leaves.mask
        head_block, tail_block, middle = ALL_ONES, ALL_ONES, load(nodes, ZERO)
        for query in range(unsigned(start), unsigned(stop)):
            first, count = unsigned(firsts[query]), unsigned(counts[query])
            soon = min(query + AHEAD, unsigned(stop) - ONE)
            if unsigned(firsts[soon]) - first > NEARBY:
                prefetch_end(leaves, nodes, unsigned(firsts[soon]))
                prefetch_end(leaves, nodes, unsigned(firsts[soon] + counts[soon]))
            else:
                prefetch_block(leaves, first + count + NEARBY)
            if count <= BLOCK:
                summary = fold(leaves, first, first + count) if count else load(nodes, ZERO)
            else:
                last = first + count - ONE
                if first // BLOCK != head_block or last // BLOCK != tail_block:
                    if first // BLOCK != head_block:
                        note_heads(leaves, first // BLOCK, ends.heads)
                    if last // BLOCK != tail_block:
                        note_tails(leaves, last // BLOCK, ends.tails)
                    head_block, tail_block = first // BLOCK, last // BLOCK
                    middle = climb(nodes, blocks + head_block + ONE, blocks + tail_block, mask)
                summary = combine(load(ends.heads, first % BLOCK * width), middle, mask)
                summary = combine(summary, load(ends.tails, last % BLOCK * width), mask)
            answers[query], beyond = finish(summary)
            if excess.size:
                excess[query] = beyond

    return Kernels(fill_nodes, reduce)
