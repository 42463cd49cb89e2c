"""Binary searches among the edges of many nodes at once, on the CPU.

Every open search halves its range in a round, with no branch to mispredict, and prefetches its next probe. So the cache
misses of a block overlap, and a wide node holds up only its own search.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import UINT64, HostArray
from warpwood.devices.cpu.intrinsics import pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, inline, unsigned
from warpwood.tries.trie.cpu.edges import symbol_at, symbol_bits

INTERLEAVED = unsigned(256)  # more cover the latency of memory better; fewer keep their nodes in the first-level cache
# For each search: its first remaining edge, how many remain, and its target. `open` lists the unfinished ones.
SEARCHES = np.dtype([(field, UINT64, (int(INTERLEAVED),)) for field in ("edges", "widths", "targets", "open")])


@inline
def start_search(searches: Any, turn: int, first: int, degree: int, target: int) -> None:
    searches.edges[turn], searches.widths[turn], searches.targets[turn] = first, degree, target


@inline
def search_together(words: HostArray, mask: int, searches: Any, count: int) -> None:
    """Takes each search to the last of its edges whose masked word is not above its target, or else to its first."""
    size = ZERO
    for turn in range(count):
        searches.open[size] = turn
        size += unsigned(searches.widths[turn] > ONE)
        prefetch(words, searches.edges[turn] + (searches.widths[turn] >> ONE))
    while size:
        kept = ZERO
        for member in range(size):
            turn = searches.open[member]
            edge, half = searches.edges[turn], searches.widths[turn] >> ONE
            edge = pick(unsigned(words[edge + half]) & mask <= searches.targets[turn], edge + half, edge)
            width = searches.widths[turn] - half
            prefetch(words, edge + (width >> ONE))
            searches.edges[turn], searches.widths[turn], searches.open[kept] = edge, width, turn
            kept += unsigned(width > ONE)
        size = kept


@inline
def find_edges(labels: HostArray, searches: Any, count: int) -> None:
    """Takes each search to the edge whose symbol is its target, or to edge 0, which is nobody's child."""
    search_together(labels, (ONE << symbol_bits(labels)) - ONE, searches, count)
    for turn in range(count):
        edge = searches.edges[turn]
        is_found = (searches.widths[turn] != ZERO) & (symbol_at(labels, edge) == searches.targets[turn])
        searches.edges[turn] = pick(is_found, edge, ZERO)
