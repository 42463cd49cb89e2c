"""Shortest distances on the CPU, by delta-stepping (Meyer and Sanders, 2003) with one thread a source.

The search empties the lowest bucket of its queue (buckets.py), relaxing the edges of each vertex in it, until that
stays empty. A vertex whose distance improves is pushed again, and its older, stale entry is skipped when it comes up.
Whether an edge improves its head cannot be predicted, so edges are listed, filtered and relaxed a batch at a time.

Every improvement is propagated, so the answer is the same for any bucket width: the width only sets the amount of work.
A search that revisits its vertices or edges too often restarts with narrower buckets, and one whose queue overflows
restarts with a larger queue.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import Record, local_record, pick, prefetch
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, unsigned
from warpwood.graphs.cpu.buckets import (
    QueueMemory,
    SearchQueue,
    allocate_queue,
    bucket_is_empty,
    bucket_of,
    empty_queue,
    pop_entry,
    push_heap,
    push_ring,
    refill_ring,
    ring_has_room,
    take_bucket,
)
from warpwood.graphs.cpu.lengths import add, length_at

MOST_EXPANSIONS = unsigned(4)  # per vertex reached, and per edge of those; beyond that the buckets are narrowed
BATCH = unsigned(256)  # edges; a larger batch has fewer loop ends to mispredict, but acts on older distances
USUAL_DEGREE = unsigned(4)  # this many edges of every vertex are listed without a branch
CLEAR_ALL = 16  # once one vertex in this many is reached, clearing them all is faster than picking those out
NARROWEST, MOST_NARROWING = 1e300, 1e100  # these keep the inverse width, and the factor that raises it, finite

OK, OVERFLOWED, TOO_WIDE = range(3)

# What a thread keeps from search to search.
THREAD_STATE = np.dtype(
    [
        ("cutoff", "u8"),  # the greatest length to record
        ("inverse_width", "f8"),  # of a bucket
        ("narrowing", "f8"),  # by how much the buckets narrow next
        ("capacity", "i8"),  # of the queue
        ("reached", "u8"),  # vertices that the last search listed
    ],
    align=True,
)

# The state of one attempt at a search.
PROGRESS = np.dtype(
    [
        ("entry", "u8"),  # the next entry of the list that was taken from the bucket, or 0
        ("edge", "u8"),  # the last vertex's edges from here to `stop` are yet to be listed
        ("stop", "u8"),
        ("distance", "u8"),  # of that vertex
        ("farthest", "u8"),  # the greatest distance in this bucket; once it is empty, all up to here are final
        ("reached", "u8"),  # vertices
        ("expanded", "u8"),  # entries that were not stale
        ("scanned", "u8"),  # edges past the first few of their vertex
        ("degrees", "u8"),  # the total degree of the first `summed` vertices reached, plus some slack
        ("summed", "u8"),
    ],
    align=True,
)


class GraphView(NamedTuple):
    """The kernels' view of a `GraphLayout`."""

    offsets: HostArray
    heads: HostArray
    weights: HostArray


class SearchTables(NamedTuple):
    """The arrays that a search fills in. Between searches `best` is all zeros."""

    best: HostArray  # see lengths.py
    listed: HostArray  # the vertices reached, with one spare slot
    state: HostArray  # one THREAD_STATE


class EdgeBatch(NamedTuple):
    """Holds edges with the distances of their tails, which are then replaced by heads with their new distances."""

    items: HostArray
    lengths: HostArray


@inline
def settle(graph: GraphView, sources: HostArray, targets: HostArray, tables: SearchTables) -> None:
    """Fills the tables with the distances from the nearest source, until the targets, if any, are settled."""
    state = tables.state[0]
    while True:
        pool = allocate_queue(state.capacity + sources.size)
        batch = EdgeBatch(np.empty(BATCH + BATCH, np.uint32), np.empty(BATCH + BATCH, np.uint64))
        outcome = _try_to_settle(graph, sources, targets, tables, pool, batch)
        if outcome == OK:
            return
        clear(tables)
        if outcome == OVERFLOWED:
            state.capacity *= 4
        else:
            state.inverse_width = min(state.inverse_width * state.narrowing, NARROWEST)
            state.narrowing = min(state.narrowing**2, MOST_NARROWING)


@kernel
def clear(tables: SearchTables) -> None:
    best, listed, state = tables.best, tables.listed, tables.state[0]
    if CLEAR_ALL * state.reached > best.size:
        best[:] = 0
    else:
        for index in range(state.reached):
            best[listed[index]] = 0
    state.reached = 0


@borrowing_kernel
def _try_to_settle(
    graph: GraphView, sources: HostArray, targets: HostArray, tables: SearchTables, pool: QueueMemory, batch: EdgeBatch
) -> int:
    best, state = tables.best, tables.state[0]
    cutoff, progress = state.cutoff, local_record(PROGRESS)
    queue = empty_queue(pool, state.inverse_width, graph.weights.dtype.type(0))
    _push_sources(sources, tables, queue, progress)
    progress.degrees = BATCH
    outcome, settled_targets = OK, 0

    while queue.state.in_ring or queue.state.in_heap:
        if not refill_ring(queue):
            outcome = OVERFLOWED
        progress.farthest = ZERO
        while (progress.entry or progress.edge < progress.stop or not bucket_is_empty(queue)) and outcome == OK:
            if not progress.entry and not bucket_is_empty(queue):
                progress.entry = take_bucket(queue)
            edges = _list_edges(graph, best, queue, progress, batch)
            improving = _keep_improving(graph, best, cutoff, batch, edges)
            if not _relax(graph, tables, queue, progress, batch, improving):
                outcome = OVERFLOWED
            if _is_wasteful(graph.offsets, tables.listed, progress) and queue.inverse_width < NARROWEST:
                outcome = TOO_WIDE

        while settled_targets < targets.size and length_at(best, targets[settled_targets]) <= progress.farthest:
            settled_targets += 1
        if outcome != OK or 0 < settled_targets == targets.size:
            break
        # Entries in the heap lie past the whole ring, so empty buckets can be skipped without looking at it.
        while queue.state.in_ring and bucket_is_empty(queue):
            queue.state.cursor += ONE
    state.reached = progress.reached
    return outcome


@inline
def _push_sources(sources: HostArray, tables: SearchTables, queue: SearchQueue, progress: Record) -> None:
    best, listed, _ = tables
    for source in sources:
        if best[source] == 0:
            best[source] = ~ZERO
            listed[progress.reached] = source
            progress.reached += ONE
            push_heap(queue, source, ZERO)


@inline
def _list_edges(graph: GraphView, best: HostArray, queue: SearchQueue, progress: Record, batch: EdgeBatch) -> int:
    """Lists about BATCH edges, and returns how many: a vertex's first few untested, and others if they improve."""
    (offsets, heads, weights), (edges, lengths) = graph, batch
    entry, edge, stop, distance = progress.entry, progress.edge, progress.stop, progress.distance
    count = ZERO
    while count < BATCH and (entry or edge < stop):
        if edge < stop:
            some = min(stop - edge, BATCH)
            for other in range(edge, edge + some):
                if add(distance, weights[other]) < length_at(best, heads[other]):
                    edges[count], lengths[count] = other, distance
                    count += ONE
            progress.scanned += some
        else:
            vertex, distance, entry = pop_entry(queue, entry)
            is_fresh = distance == length_at(best, vertex)
            progress.expanded += unsigned(is_fresh)
            progress.farthest = max(progress.farthest, distance)
            edge = unsigned(offsets[vertex])
            for step in range(USUAL_DEGREE):  # those past its last edge are overwritten later
                edges[count + step], lengths[count + step] = edge + step, distance
            stop = pick(is_fresh, unsigned(offsets[vertex + ONE]), edge)
            some = min(stop - edge, USUAL_DEGREE)
            count += some
        edge += some
    progress.entry, progress.edge, progress.stop, progress.distance = entry, edge, stop, distance
    return count


@inline
def _keep_improving(graph: GraphView, best: HostArray, cutoff: int, batch: EdgeBatch, count: int) -> int:
    """Replaces the edges with the heads whose distance they improve, without branching. Returns how many."""
    (_, heads, weights), (items, lengths) = graph, batch
    kept = ZERO
    for index in range(count):
        head = heads[items[index]]
        distance = add(lengths[index], weights[items[index]])
        items[kept], lengths[kept] = head, distance
        kept += unsigned((distance < length_at(best, head)) & (distance <= cutoff))
    return kept


@inline
def _relax(
    graph: GraphView, tables: SearchTables, queue: SearchQueue, progress: Record, batch: EdgeBatch, count: int
) -> bool:
    """Lowers each head's distance and pushes it, unless another edge has done as well. Returns whether all fit."""
    (offsets, heads, weights), (best, listed, _), (vertices, lengths) = graph, tables, batch
    had_room = True
    for index in range(count):
        vertex, distance = vertices[index], lengths[index]
        if distance >= length_at(best, vertex):
            continue
        listed[progress.reached] = vertex  # overwritten later, unless the vertex is new
        progress.reached += unsigned(best[vertex] == 0)
        best[vertex] = ~distance
        bucket = bucket_of(queue, distance)
        if bucket < queue.state.horizon and ring_has_room(queue):
            push_ring(queue, bucket, vertex, distance)
            prefetch(heads, offsets[vertex])
            prefetch(weights, offsets[vertex])
        elif bucket >= queue.state.horizon and queue.state.in_heap < queue.capacity:
            push_heap(queue, vertex, distance)
        else:
            had_room = False
    return had_room


@inline
def _is_wasteful(offsets: HostArray, listed: HostArray, progress: Record) -> bool:
    """Returns whether vertices or edges are revisited too often. Degrees are summed only as far as needed."""
    while progress.scanned > MOST_EXPANSIONS * progress.degrees and progress.summed < progress.reached:
        vertex = unsigned(listed[progress.summed])
        progress.degrees += unsigned(offsets[vertex + ONE]) - unsigned(offsets[vertex])
        progress.summed += ONE
    too_many_vertices = progress.expanded > MOST_EXPANSIONS * progress.reached
    return too_many_vertices | (progress.scanned > MOST_EXPANSIONS * progress.degrees)
