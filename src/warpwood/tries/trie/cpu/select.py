"""Reconstructs the keys of given ranks on the CPU, by descending the automaton. A block moves one level at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT64, HostArray
from warpwood.devices.cpu.hash import HALF
from warpwood.devices.cpu.intrinsics import local_scratch, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.packing import Packed, unpack
from warpwood.tries.trie.cpu.binary_search import INTERLEAVED, SEARCHES, search_together, start_search
from warpwood.tries.trie.cpu.edges import SKIP, AutomatonView, children_of

# For each descent: its index among the ranks, the entries under its node, and the edge past that node's last. Its
# search holds the edge that it came by, and as the target its rank among those entries.
DESCENTS = np.dtype([(field, UINT64, (int(INTERLEAVED),)) for field in ("keys", "counts", "ends")])


class SelectOutput(NamedTuple):
    """What is written for each rank. Either the first two are empty, or the last."""

    offsets: HostArray
    symbols: HostArray
    lengths: HostArray  # the most symbols to descend; lowered if the key ends first
    repeats: HostArray  # the entries that end where it stopped


@borrowing_kernel
def descend(
    start: int,
    stop: int,
    automaton: Packed,
    ranks: HostArray,
    offsets: HostArray,
    symbols: HostArray,
    lengths: HostArray,
    repeats: HostArray,
) -> None:
    edges, output = unpack(automaton, AutomatonView), SelectOutput(offsets, symbols, lengths, repeats)
    descents, searches = local_scratch(DESCENTS), local_scratch(SEARCHES)
    for first in range(unsigned(start), unsigned(stop), INTERLEAVED):
        going, depth = ZERO, 0
        for key in range(first, min(first + INTERLEAVED, unsigned(stop))):
            if ranks[key] >= 0:
                descents.keys[going], descents.counts[going] = key, edges.entry_count
                start_search(searches, going, edges.root, ZERO, ranks[key])
                going += ONE
            else:
                _note_end(output, key, 0, ZERO)
        while going:
            going = _open_nodes(edges, output, descents, searches, going, depth)
            search_together(edges.links, SKIP, searches, going)
            _follow_edges(edges, descents, searches, going)
            depth += 1


@inline
def _note_end(output: SelectOutput, key: int, length: int, own: int) -> None:
    output.lengths[key] = length
    if output.repeats.size:
        output.repeats[key] = own


@inline
def _open_nodes(
    edges: AutomatonView, output: SelectOutput, descents: Any, searches: Any, going: int, depth: int
) -> Any:
    """Writes the symbol that led to each node. Keeps the descents that go on, with their searches, and counts them."""
    labels, links, kept = edges.labels, edges.links, ZERO
    for turn in range(going):
        key, count = descents.keys[turn], descents.counts[turn]
        edge, rank = searches.edges[turn], searches.targets[turn]
        if depth and output.offsets.size:
            output.symbols[unsigned(output.offsets[key] + depth - 1)] = labels[edge]  # cut to its symbol
        first, degree = children_of(labels, links, edge)
        own, most = pick(degree == ZERO, count, links[first] & SKIP), output.lengths[key]
        goes_on = (rank >= own) & (depth < most)
        _note_end(output, key, pick(goes_on, most, signed(depth)), own)
        descents.keys[kept], descents.counts[kept], descents.ends[kept] = key, count, first + degree
        start_search(searches, kept, first, degree, rank)
        kept += unsigned(goes_on)
    return kept


@inline
def _follow_edges(edges: AutomatonView, descents: Any, searches: Any, going: int) -> None:
    for turn in range(going):
        edge = searches.edges[turn]
        link, is_last = edges.links[edge], edge + ONE == descents.ends[turn]
        descents.counts[turn] = pick(is_last, descents.counts[turn], edges.links[edge + ONE] & SKIP) - (link & SKIP)
        searches.targets[turn] -= link & SKIP
        prefetch(edges.labels, edge)
        prefetch(edges.links, link >> HALF)
