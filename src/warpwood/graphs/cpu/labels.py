"""A router's labels on the CPU, one at a time, and the routes of pairs.

A label is made by climbing from its vertex to the root, and relaxing the links up from each vertex on the way. Those
all lead to ancestors, so no queue is needed, and a label is a short array indexed by depth.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.hash import HALF, LOW_HALF
from warpwood.devices.cpu.intrinsics import pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.graphs.cpu.metric import DOWN, TWO, UP


class RouterView(NamedTuple):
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


class DistanceLabel(NamedTuple):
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
def as_answer(view: RouterView, length: float) -> float:
    distance = float(length)
    return np.inf if distance > view.cutoff else np.nan if distance >= view.too_far else distance


@borrowing_kernel
def climb(view: RouterView, start: int, direction: int, label: DistanceLabel) -> int:
    """Fills the label with the distances from `start` if the direction is UP, or else to it. Returns its length."""
    offsets, high_depths, lengths = view.offsets, view.high_depths, view.lengths
    best, ancestors, links = label
    vertex, count = unsigned(start), unsigned(view.depths[start]) + ONE
    for depth in range(count):
        best[depth] = view.no_route
    best[count - ONE] = 0
    for step in range(ONE, count):
        ancestors[count - step] = vertex
        here, first, stop = best[count - step], unsigned(offsets[vertex]), unsigned(offsets[vertex + ONE])
        for link in range(first, stop):
            depth = high_depths[link]
            new, old = best.dtype.type(here + lengths[TWO * link + direction]), best[depth]
            best[depth] = pick(new < old, new, old)
            links[depth] = pick(new < old, np.uint32(link), links[depth])
        vertex = unsigned(view.highs[first])
    ancestors[0] = vertex
    return count


@inline
def _meet(view: RouterView, source: int, target: int, up: DistanceLabel, down: DistanceLabel) -> tuple[float, int]:
    """Returns the distance, and the depth of the route's highest vertex."""
    source_count = climb(view, source, UP, up)
    target_count = climb(view, target, DOWN, down)
    best, turn = view.no_route, ZERO
    for depth in range(source_count if source_count < target_count else target_count):
        if up.ancestors[depth] != down.ancestors[depth]:
            break
        length = up.lengths.dtype.type(up.lengths[depth] + down.lengths[depth])
        if length <= best:
            best, turn = length, depth
    return as_answer(view, best), turn


@borrowing_kernel
def trace_pairs(
    view_fields: tuple[Any, ...],
    pairs: tuple[HostArray, HostArray],
    lengths: HostArray,
    ancestry: HostArray,
    chain_memory: HostArray,
    edges: bool,
    listing: tuple[HostArray, HostArray, HostArray],
) -> tuple[int, int]:
    """Fills a listing until its steps or the chain have no room for a route. Returns the pairs and steps written.

    The rows of `lengths` and `ancestry` are memory for two labels. Numba takes plain arrays faster than named tuples.
    """
    view, (sources, targets), (counts, steps, distances) = RouterView(*view_fields), pairs, listing
    up, down = DistanceLabel(lengths[0], ancestry[0], ancestry[1]), DistanceLabel(lengths[1], ancestry[2], ancestry[3])
    room = chain_memory.size // 4
    chain = Chain(chain_memory[:room], chain_memory[room : 2 * room], chain_memory[2 * room :])
    total = 0
    for pair in range(sources.size):
        source, target = sources[pair], targets[pair]
        distances[pair], turn = _meet(view, source, target, up, down)
        counts[pair] = 0
        if not distances[pair] < np.inf:
            continue
        slots = _unpack(view.parts, chain, _start_chain(view, source, target, up, down, turn, chain))
        if not slots or total + slots > steps.size:
            return pair, total
        if not edges:
            steps[total] = view.order[source]
        counts[pair] = slots - 1 if edges else slots
        total += counts[pair]
        _write_route(view, chain, edges, steps[total - (slots - 1) : total])
    return sources.size, total


@inline
def _start_chain(
    view: RouterView, source: int, target: int, up: DistanceLabel, down: DistanceLabel, turn: int, chain: Chain
) -> int:
    """Lists the ways up from the source and down to the target. Returns how many slots are in use."""
    ways, onward, waiting = chain
    slots, vertex = 1, up.ancestors[turn]
    while vertex != source:
        link = up.links[view.depths[vertex]]
        ways[slots], vertex = TWO * link + UP, view.lows[link]
        slots += 1
    for slot in range(1, (slots + 1) // 2):
        ways[slot], ways[slots - slot] = ways[slots - slot], ways[slot]
    vertex = up.ancestors[turn]
    while vertex != target:
        link = down.links[view.depths[vertex]]
        ways[slots], vertex = TWO * link + DOWN, view.lows[link]
        slots += 1
    for slot in range(slots):
        onward[slot], waiting[slot] = (slot + 1) % slots, slot
    return slots


@kernel
def _unpack(parts: HostArray, chain: Chain, taken: int) -> int:
    """Splits shortcuts until only edges are left. Returns how many slots are in use, or 0 if the chain is too short.

    It goes breadth first and has no branch to mispredict, so many reads of `parts` are under way at once.
    """
    ways, onward, waiting = chain
    slots, done, queued = unsigned(taken), ONE, unsigned(taken)
    while done < queued:
        if slots == unsigned(ways.size):
            return 0
        slot = waiting[done]
        done += ONE
        way, following = ways[slot], onward[slot]
        first, second = np.uint32(parts[way] >> HALF), np.uint32(parts[way] & LOW_HALF)
        is_shortcut = first != 0
        prefetch(parts, first)
        prefetch(parts, pick(is_shortcut, second, first))
        ways[slots], onward[slots] = second, following
        ways[slot], onward[slot] = pick(is_shortcut, first, way), pick(is_shortcut, np.uint32(slots), following)
        waiting[queued], waiting[queued + ONE] = slot, slots
        slots += unsigned(is_shortcut)
        queued += TWO * unsigned(is_shortcut)
    return signed(slots)


@inline
def _write_route(view: RouterView, chain: Chain, edges: bool, steps: HostArray) -> None:
    """Writes the row of each edge, or the vertex that it leads to."""
    slot = chain.onward[0]
    for step in range(steps.size):
        way, slot = unsigned(chain.ways[slot]), chain.onward[slot]
        if edges:
            steps[step] = view.parts[way]
        else:
            steps[step] = pick(way % TWO == UP, view.highs[way // TWO], view.lows[way // TWO])
    if not edges:
        for step in range(steps.size):
            steps[step] = view.order[steps[step]]
