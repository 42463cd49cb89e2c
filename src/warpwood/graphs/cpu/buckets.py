"""The monotone bucket queue of one search: a ring of buckets (Dial, 1969), and a binary heap for what lies past it.

A bucket holds the entries whose distances fall in one interval, first in, first out. The cursor empties the lowest
bucket and only moves forward. The ring spans the buckets from the cursor to the *horizon*. Entries beyond that wait in
the heap until the horizon passes them, so a far distance costs no buckets.

Buckets are linked lists in one pool of entries. Entry b < RING is a sentinel before bucket b, so no true entry is 0,
which ends a list.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import Record, local_record
from warpwood.devices.cpu.jit import ONE, ZERO, inline, signed, unsigned
from warpwood.graphs.cpu.lengths import difference

RING = unsigned(256)  # buckets, a power of two; more keep entries out of the heap, but take longer to set up
RING_MASK = RING - ONE

QUEUE_STATE = np.dtype(
    [
        ("base", "u8"),  # the distance at which bucket 0 starts
        ("cursor", "u8"),  # the bucket being emptied, counted from the base
        ("horizon", "f8"),  # the first bucket past the ring, counted from the base
        ("in_ring", "u8"),
        ("in_heap", "u8"),
        ("used", "u8"),  # how many entries of the pool have ever been used
        ("free", "u8"),  # the head of the list of freed entries
    ],
    align=True,
)


class Ring(NamedTuple):
    vertices: HostArray
    distances: HostArray
    links: HostArray  # to the next entry of a list
    ends: HostArray  # the last entry of each bucket, which is its sentinel if it is empty


class FarHeap(NamedTuple):
    vertices: HostArray
    distances: HostArray


class QueueMemory(NamedTuple):
    ring: Ring
    heap: FarHeap


class SearchQueue(NamedTuple):
    ring: Ring
    heap: FarHeap
    capacity: int  # of the pool, and of the heap
    inverse_width: float  # of a bucket
    like: float  # see lengths.py
    state: Record  # a QUEUE_STATE


@inline
def allocate_queue(capacity: int) -> QueueMemory:
    vertices, distances = np.empty(capacity, np.uint32), np.empty(capacity, np.uint64)
    ring = Ring(vertices, distances, np.empty(capacity, np.uint64), np.empty(RING, np.uint64))
    return QueueMemory(ring, FarHeap(np.empty(capacity, np.uint32), np.empty(capacity, np.uint64)))


@inline
def empty_queue(memory: QueueMemory, inverse_width: float, like: float) -> SearchQueue:
    ring, heap = memory
    for bucket in range(RING):
        ring.ends[bucket] = bucket
    state = local_record(QUEUE_STATE)
    state.used = RING
    return SearchQueue(ring, heap, unsigned(ring.links.size), inverse_width, like, state)


@inline
def bucket_of(queue: SearchQueue, distance: int) -> float:
    """Returns the bucket as a float, counted from the base. It may lie far past the horizon."""
    return difference(distance, queue.state.base, queue.like) * queue.inverse_width


@inline
def push_ring(queue: SearchQueue, bucket: float, vertex: int, distance: int) -> None:
    """Appends to a bucket, which must be before the horizon. The caller checks `ring_has_room`."""
    (vertices, distances, links, ends), state = queue.ring, queue.state
    if state.free:
        entry = state.free
        state.free = links[entry]
    else:
        entry = state.used
        state.used += ONE
    vertices[entry] = vertex
    distances[entry] = distance
    slot = unsigned(signed(bucket)) & RING_MASK
    links[ends[slot]] = entry
    ends[slot] = entry
    state.in_ring += ONE


@inline
def ring_has_room(queue: SearchQueue) -> bool:
    return (queue.state.free != ZERO) | (queue.state.used < queue.capacity)


@inline
def refill_ring(queue: SearchQueue) -> bool:
    """Advances the horizon, and moves the heap entries that it passes into the ring. Returns whether they fit."""
    (vertices, distances), state = queue.heap, queue.state
    if not state.in_ring:
        state.base = distances[0]
        state.cursor = ZERO
    state.horizon = float(signed(state.cursor + RING))
    while state.in_heap:
        bucket = bucket_of(queue, distances[0])
        if bucket >= state.horizon:
            break
        if not ring_has_room(queue):
            return False
        push_ring(queue, bucket, vertices[0], distances[0])
        _pop_heap(queue)
    return True


@inline
def bucket_is_empty(queue: SearchQueue) -> bool:
    slot = queue.state.cursor & RING_MASK
    return queue.ring.ends[slot] == slot


@inline
def take_bucket(queue: SearchQueue) -> int:
    """Detaches the list of the cursor's bucket, which is not empty, and returns its first entry."""
    (_, _, links, ends), slot = queue.ring, queue.state.cursor & RING_MASK
    links[ends[slot]] = 0
    ends[slot] = slot
    return links[slot]


@inline
def pop_entry(queue: SearchQueue, entry: int) -> tuple[int, int, int]:
    """Frees an entry of a detached list. Returns its vertex, its distance, and the next entry."""
    (vertices, distances, links, _), state = queue.ring, queue.state
    popped = unsigned(vertices[entry]), distances[entry], links[entry]
    links[entry] = state.free
    state.free = entry
    state.in_ring -= ONE
    return popped


@inline
def push_heap(queue: SearchQueue, vertex: int, distance: int) -> None:
    (vertices, distances), hole = queue.heap, queue.state.in_heap
    while hole and distances[(hole - ONE) >> ONE] > distance:
        parent = (hole - ONE) >> ONE
        vertices[hole], distances[hole] = vertices[parent], distances[parent]
        hole = parent
    vertices[hole], distances[hole] = vertex, distance
    queue.state.in_heap += ONE


@inline
def _pop_heap(queue: SearchQueue) -> None:
    """Removes the root: the last entry replaces it, and sifts down."""
    (vertices, distances), last = queue.heap, queue.state.in_heap - ONE
    hole, child = ZERO, ONE
    while child < last:
        child += unsigned(distances[child + ONE] < distances[child])
        if distances[child] >= distances[last]:
            break
        vertices[hole], distances[hole] = vertices[child], distances[child]
        hole = child
        child += child + ONE
    vertices[hole], distances[hole] = vertices[last], distances[last]
    queue.state.in_heap = last
