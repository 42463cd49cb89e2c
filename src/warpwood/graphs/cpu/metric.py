"""Sets the lengths of a router's ways on the CPU.

A way starts with its lightest edge. Then each vertex, after its descendants, tries every triangle that has one of its
links on top: down to a lower vertex, and up from there. It first lists its own links by the depth of their high end,
so a triangle needs no search. A vertex writes only its own ways, so separate subtrees go to separate threads.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import types

from warpwood.arrays.memory import UINT32, UINT64, DType, HostArray, plain
from warpwood.devices.cpu.emitter import Emitter, Value, intrinsic
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, kernel, unsigned
from warpwood.devices.threads import run_tasks
from warpwood.graphs import layout
from warpwood.graphs.cpu.vectors import emit_shorter
from warpwood.graphs.layout import NO_PARTS, NO_ROUTE, NO_WAY, Hierarchy

# Subtrees of up to FIRST_SUBTREES vertices go first. Each later round takes those up to GROWTH times larger.
FIRST_SUBTREES, GROWTH = 1 << 13, 4
AHEAD = unsigned(8)  # how many links or edges ahead to prefetch
UP, DOWN, TWO = unsigned(layout.UP), unsigned(layout.DOWN), unsigned(2)


class Ways(NamedTuple):
    """The fields of the same names in a `Metric`."""

    lengths: HostArray
    parts: HostArray


class Triangles(NamedTuple):
    """The fields of the same names in a `Hierarchy`."""

    sizes: HostArray
    offsets: HostArray
    lows: HostArray
    high_depths: HostArray
    below_offsets: HostArray
    below: HostArray


def no_route(dtype: DType) -> np.number:
    return dtype.type(NO_ROUTE if dtype == UINT32 else np.inf)


def customize(
    hierarchy: Hierarchy[HostArray], weights: HostArray, rows: HostArray, most: float, heavy: float
) -> tuple[HostArray, HostArray, bool]:
    count, dtype = 2 * hierarchy.highs.size, weights.dtype
    ways = Ways(np.full(count, no_route(dtype)), np.full(count, NO_PARTS, UINT64))
    has_heavy = _place_edges(hierarchy.ways, weights, rows, most, ways) >= heavy
    triangles = Triangles(*(getattr(hierarchy, name) for name in Triangles._fields))
    done, largest = 0, FIRST_SUBTREES
    while done < hierarchy.sizes.size:
        _relax_subtrees(triangles, ways, hierarchy.height, done, largest)
        done, largest = largest, GROWTH * largest
    return plain(ways.lengths), plain(ways.parts), has_heavy


def _relax_subtrees(triangles: Triangles, ways: Ways, height: int, done: int, largest: int) -> None:
    """Finishes the vertices whose subtrees have more than `done` vertices, and up to `largest`."""
    cuts = np.empty(triangles.sizes.size // largest + 2, np.int64)
    count = _cut_between_subtrees(triangles.sizes, largest, cuts)

    def relax(task: int) -> None:
        _relax(cuts[task + 1], cuts[task], done, largest, triangles, ways, np.empty(height, UINT32))

    run_tasks(relax, count)


@kernel
def _cut_between_subtrees(sizes: HostArray, largest: int, cuts: HostArray) -> int:
    """Fills `cuts` with falling ranks that split no subtree of up to `largest` vertices. Returns how many ranges."""
    count, stop = 0, sizes.size
    cuts[0] = stop
    while stop:
        stop -= sizes[stop - 1] if sizes[stop - 1] <= largest else 1
        if cuts[count] - stop >= largest or not stop:
            count += 1
            cuts[count] = stop
    return count


@kernel
def _place_edges(edge_ways: HostArray, weights: HostArray, rows: HostArray, most: float, ways: Ways) -> float:
    """Sets each way to its lightest edge. Returns the greatest finite weight."""
    lengths, parts = ways
    greatest = 0.0
    count = unsigned(edge_ways.size)
    for edge in range(count):
        soon = edge_ways[min(edge + TWO * AHEAD, count - ONE)]
        prefetch(lengths, soon)
        prefetch(parts, soon)
        way, weight = edge_ways[edge], float(weights[edge]) + 0.0  # which turns -0.0 into 0.0
        if way == NO_WAY or weight == np.inf:
            continue
        greatest = weight if weight > greatest else greatest
        weight = weight if weight < most else most
        if weight < lengths[way] or (weight == lengths[way] and rows[edge] < parts[way]):
            lengths[way], parts[way] = weight, rows[edge]
    return greatest


@borrowing_kernel
def _relax(start: int, stop: int, done: int, largest: int, triangles: Triangles, ways: Ways, tops: HostArray) -> None:
    sizes, offsets, lows, high_depths, below_offsets, below = triangles
    for vertex in range(unsigned(start), unsigned(stop)):
        if not max(done, 1) < sizes[vertex] <= largest:
            continue
        for link in range(unsigned(offsets[vertex]), unsigned(offsets[vertex + ONE])):
            tops[high_depths[link]] = link
        for entry in range(unsigned(below_offsets[vertex]), unsigned(below_offsets[vertex + ONE])):
            soon = below[min(entry + AHEAD, unsigned(below.size) - ONE)]
            prefetch(ways.lengths, TWO * soon)
            prefetch(high_depths, soon)
            prefetch(lows, soon)
            near = unsigned(below[entry])
            for far in range(near + ONE, unsigned(offsets[lows[near] + ONE])):
                _try_triangle(ways.lengths, ways.parts, near, far, tops[high_depths[far]])


@intrinsic(near=types.uint64, far=types.uint64, top=types.uint64)
def _try_triangle(emit: Emitter, lengths: Value, parts: Value, near: Value, far: Value, top: Value) -> None:
    """Lowers both ways of the link `top` at once: up through `near` and then `far`, and down in reverse."""

    def address(array: Value, link: Value) -> Value:
        return emit.at(array.data, emit.add(link, link))

    # Both are loaded before either is stored. Otherwise the parts too would take a masked store.
    old, old_parts = (emit.load_vector(address(array, top), 2) for array in (lengths, parts))
    near_lengths, far_lengths = (emit.load_vector(address(lengths, link), 2) for link in (near, far))
    new = emit_shorter(emit, old, emit.shuffle(near_lengths, near_lengths, [1, 0]), far_lengths)
    compare = emit.fcmp_ordered if isinstance(emit.types.lengths.dtype, types.Float) else emit.icmp_unsigned

    # (2 * near + DOWN) << 32 | 2 * far + UP, and (2 * far + DOWN) << 32 | 2 * near + UP
    new_parts = old_parts.type([layout.DOWN << 32 | layout.UP] * 2)
    for link, shifts in ((near, [33, 1]), (far, [1, 33])):
        new_parts = emit.add(new_parts, emit.shl(emit.repeat(link, 2), new_parts.type(shifts)))
    emit.store_vector(new, address(lengths, top))
    emit.store_vector(emit.select(compare("==", new, old), old_parts, new_parts), address(parts, top))
