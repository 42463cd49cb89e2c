"""A router's labels on the CPU, one at a time, and the routes of pairs.

A label is made by climbing from its vertex to the root, and relaxing the links up from each vertex on the way. Those
all lead to ancestors, so no queue is needed, and a label is a short array indexed by depth.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.graphs.cpu.metric import DOWN, TWO, UP


class Tree(NamedTuple):
    """The kernels' view of a `Hierarchy` and a `Metric`, with the cutoff of one call."""

    order: HostArray
    depths: HostArray
    sizes: HostArray
    offsets: HostArray
    lows: HostArray
    highs: HostArray
    high_depths: HostArray
    lengths: HostArray
    parts: HostArray
    no_route: float  # in the dtype of the lengths
    cutoff: float
    too_far: float


class Label(NamedTuple):
    """One vertex's distances to or from its ancestors, indexed by depth."""

    lengths: HostArray
    ancestors: HostArray
    links: HostArray  # the last on the route to each ancestor


class Chain(NamedTuple):
    """A route as a linked list of ways, which starts in slot 1. Slot 0 comes before its start and after its end."""

    ways: HostArray
    onward: HostArray
    waiting: HostArray  # a queue of the slots whose ways may be shortcuts, twice as long as the other arrays


@inline
def as_answer(tree: Tree, length: float) -> float:
    distance = float(length)
    return np.inf if distance > tree.cutoff else np.nan if distance >= tree.too_far else distance


@borrowing_kernel
def climb(tree: Tree, start: int, direction: int, label: Label) -> int:
    """Fills the label with the distances from `start` if the direction is UP, or else to it. Returns its length."""
    offsets, high_depths, lengths = tree.offsets, tree.high_depths, tree.lengths
    best, ancestors, links = label
    vertex, count = unsigned(start), unsigned(tree.depths[start]) + ONE
    for depth in range(count):
        best[depth] = tree.no_route
    best[count - ONE] = 0
    for step in range(ONE, count):
        ancestors[count - step] = vertex
        here, first, stop = best[count - step], unsigned(offsets[vertex]), unsigned(offsets[vertex + ONE])
        for link in range(first, stop):
            depth = high_depths[link]
            new, old = best.dtype.type(here + lengths[TWO * link + direction]), best[depth]
            best[depth] = pick(new < old, new, old)
            links[depth] = pick(new < old, np.uint32(link), links[depth])
        vertex = unsigned(tree.highs[first])
    ancestors[0] = vertex
    return count


@inline
def _meet(tree: Tree, source: int, target: int, up: Label, down: Label) -> tuple[float, int]:
    """Returns the distance, and the depth of the route's highest vertex."""
    source_count = climb(tree, source, UP, up)
    target_count = climb(tree, target, DOWN, down)
    best, turn = tree.no_route, ZERO
    for depth in range(source_count if source_count < target_count else target_count):
        if up.ancestors[depth] != down.ancestors[depth]:
            break
        length = up.lengths.dtype.type(up.lengths[depth] + down.lengths[depth])
        if length <= best:
            best, turn = length, depth
    return as_answer(tree, best), turn


@borrowing_kernel
def trace_pairs(
    tree: Tree,
    pairs: tuple[HostArray, HostArray],
    labels: tuple[Label, Label],
    chain: Chain,
    edges: bool,
    listing: tuple[HostArray, HostArray, HostArray],
) -> tuple[int, int]:
    """Fills a listing until its steps or the chain have no room for a route. Returns the pairs and steps written."""
    (sources, targets), (up, down), (counts, steps, distances) = pairs, labels, listing
    total = 0
    for pair in range(sources.size):
        source, target = sources[pair], targets[pair]
        distances[pair], turn = _meet(tree, source, target, up, down)
        counts[pair] = 0
        if not distances[pair] < np.inf:
            continue
        places = _unpack(tree.parts, chain, _start_chain(tree, source, target, up, down, turn, chain))
        if not places or total + places > steps.size:
            return pair, total
        if not edges:
            steps[total] = tree.order[source]
        counts[pair] = places - 1 if edges else places
        total += counts[pair]
        _write_route(tree, chain, edges, steps[total - (places - 1) : total])
    return sources.size, total


@inline
def _start_chain(tree: Tree, source: int, target: int, up: Label, down: Label, turn: int, chain: Chain) -> int:
    """Lists the ways up from the source and down to the target. Returns how many slots are in use."""
    ways, onward, waiting = chain
    places, vertex = 1, up.ancestors[turn]
    while vertex != source:
        link = up.links[tree.depths[vertex]]
        ways[places], vertex = TWO * link + UP, tree.lows[link]
        places += 1
    for place in range(1, (places + 1) // 2):
        ways[place], ways[places - place] = ways[places - place], ways[place]
    vertex = up.ancestors[turn]
    while vertex != target:
        link = down.links[tree.depths[vertex]]
        ways[places], vertex = TWO * link + DOWN, tree.lows[link]
        places += 1
    for place in range(places):
        onward[place], waiting[place] = (place + 1) % places, place
    return places


@kernel
def _unpack(parts: HostArray, chain: Chain, taken: int) -> int:
    """Splits shortcuts until only edges are left. Returns how many slots are in use, or 0 if the chain is too short.

    It goes breadth first and has no branch to mispredict, so many reads of `parts` are under way at once.
    """
    ways, onward, waiting = chain
    places, done, queued = unsigned(taken), ONE, unsigned(taken)
    while done < queued:
        if places == unsigned(ways.size):
            return 0
        place = waiting[done]
        done += ONE
        way, following = ways[place], onward[place]
        first, second = np.uint32(parts[way] >> HALF), np.uint32(parts[way] & LOW_HALF)
        is_shortcut = first != 0
        prefetch(parts, first)
        prefetch(parts, pick(is_shortcut, second, first))
        ways[places], onward[places] = second, following
        ways[place], onward[place] = pick(is_shortcut, first, way), pick(is_shortcut, np.uint32(places), following)
        waiting[queued], waiting[queued + ONE] = place, places
        places += unsigned(is_shortcut)
        queued += TWO * unsigned(is_shortcut)
    return signed(places)


@inline
def _write_route(tree: Tree, chain: Chain, edges: bool, steps: HostArray) -> None:
    """Writes the row of each edge, or the vertex that it leads to."""
    place = chain.onward[0]
    for step in range(steps.size):
        way, place = unsigned(chain.ways[place]), chain.onward[place]
        if edges:
            steps[step] = tree.parts[way]
        else:
            steps[step] = pick(way % TWO == UP, tree.highs[way // TWO], tree.lows[way // TWO])
    if not edges:
        for step in range(steps.size):
            steps[step] = tree.order[steps[step]]
