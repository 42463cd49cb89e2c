"""Plans and launches distances.cu: how many sources run at once, on how many blocks each, with how wide a bucket."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT8, UINT32, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Kernel, Program
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.graphs.layout import TOO_FAR, GraphJob, GraphLayout

RUNNING, FINISHED, OVERFLOWED = range(3)


class Mode(IntEnum):
    """What a search minimizes. See distance.cuh."""

    SETTLE = 0
    LIST = 1
    FIRST_SOURCE = 2
    FEWEST_EDGES = 3


class Tuning(NamedTuple):
    """The settings of distances.cu that depend on whether latency or throughput matters more."""

    THREADS: int
    BLOCKS: int  # on a multiprocessor
    STAGED: int  # entries of each stage in shared memory, for 32-bit distances
    STEPS_AHEAD: int  # that a block takes alone in one round
    MOST_AHEAD: int  # entries that it takes on alone in one step
    EAGER: bool  # a vertex with few edges runs its atomics without a load first: less latency, but more work


FEW_SOURCES = Tuning(THREADS=512, BLOCKS=2, STAGED=1536, STEPS_AHEAD=48, MOST_AHEAD=256, EAGER=True)
MANY_SOURCES = Tuning(THREADS=128, BLOCKS=16, STAGED=384, STEPS_AHEAD=256, MOST_AHEAD=384, EAGER=False)

# A bucket spans this many typical weights, divided by the cube of the mean degree. Wide buckets relax edges again, and
# narrow ones take more rounds, which matters less when many searches keep the card busy.
WIDTH_FOR_FEW, WIDTH_FOR_MANY = 2400.0, 110.0
HOPS_PER_BUCKET = 64  # likewise, in FEWEST_EDGES
WAVES_OF_FEW = 2  # up to this many full waves of searches, large blocks finish sooner than small ones
EDGES_PER_BLOCK = 1 << 12  # a team gets no more blocks than this allows, since each makes its barrier slower
ROUNDS_PER_LAUNCH = 1024  # between launches, Ctrl-C gets through
SCRATCH_BYTES = 4 << 30  # for all searches that run at once; less if the card does not have that much
AMPLE_QUEUE_BYTES = 1 << 30  # within this, queues start large enough that a second try is rare

ENTRIES_PER_CHUNK = 4  # the capacity of the entry queues, divided by that of the chunk queue
# A search's queue memory for each slot of capacity, counted in distances. An entry is two distances, on two sides of
# two queues; a chunk is four, on two sides of one queue.
DISTANCES_PER_SLOT = 2 * 4 + 4 * 2 // ENTRIES_PER_CHUNK
WORKSPACE_BYTES = 256
NO_CUTOFF = 2**64 - 2  # the greatest distance that is not UNREACHED

CONSTANTS = {
    "VERTEX_LANES": 4,  # that share a vertex's edges; more would idle on a road map
    "HUB_EDGES": 32,  # a vertex with more is cut into chunks, which costs it a round but shares it out
    "CHUNK_EDGES": 256,  # smaller chunks share a hub more evenly, but take more slots in the queue
    "CHUNK_LOADS": 4,  # edges that a lane keeps in flight
    "CHUNKS_PER_WARP": 2,  # between flushes; more would overflow the stage more often
    "LARGE_SPLIT": 4,  # entries for each thread of the team, below which a split is too cheap to matter
    "FRUITLESS_SPLIT": 64,  # a large split that moves less than one entry in this many widens the next bucket
    "MOST_EXPANSIONS": 24,  # per vertex reached, or per chunk that the hubs could make; then the bucket narrows
    "ENTRIES_PER_CHUNK": ENTRIES_PER_CHUNK,
    "WORKSPACE_BYTES": WORKSPACE_BYTES,
    "RUNNING": RUNNING,
    "FINISHED": FINISHED,
    "OVERFLOWED": OVERFLOWED,
}


def distance_settings(weight: DType, mode: Mode) -> dict[str, DType | int]:
    """Returns the settings that distance.cuh needs."""
    return {"Weight": weight, "MODE": mode, "TOO_FAR": TOO_FAR, **Mode.__members__}


def _distance_bytes(weight: DType, mode: Mode) -> int:
    return weight.itemsize if mode in (Mode.SETTLE, Mode.LIST) else 8


@cache
def program(weight: DType, tuning: Tuning, mode: Mode = Mode.SETTLE, rounds: int = ROUNDS_PER_LAUNCH) -> Program:
    staged = tuning.STAGED * 4 // _distance_bytes(weight, mode)
    settings = tuning._replace(STAGED=staged, MOST_AHEAD=min(tuning.MOST_AHEAD, staged))._asdict()
    settings |= distance_settings(weight, mode)
    return Program("graphs/cuda/distances.cu", ROUNDS_PER_LAUNCH=rounds, **settings, **CONSTANTS)


class QueueOverflowError(Exception):
    """A queue overflowed, so the batch must run again."""


# These are the kernel's structs of the same names.


class Sources(NamedTuple):
    vertices: GpuArray
    per_search: int


@dataclass(slots=True)
class Targets:
    vertices: GpuArray
    offsets: GpuArray | None = None

    @property
    def count(self) -> int:
        return self.vertices.size


class BucketSettings(NamedTuple):
    width: float
    cutoff: int


class SearchTables(NamedTuple):
    best: GpuArray
    settled: GpuArray | None = None
    listed: GpuArray | None = None
    listed_counts: GpuArray | None = None


class Queues(NamedTuple):
    entries: GpuArray
    all_chunks: GpuArray
    capacity: int


class Searches:
    """The searches of one call. Their scratch is bounded, however many sources there are."""

    def __init__(self, stream: Stream, graph: GraphLayout[GpuArray], job: GraphJob[GpuArray], count: int) -> None:
        self._stream, self._graph, self._job, self._count = stream, graph, job, count
        self._sources_each = job.sources.size // count
        ample = min(graph.size + graph.heads.size // 8, AMPLE_QUEUE_BYTES // (8 * DISTANCES_PER_SLOT * count))
        frontier = 32 * math.isqrt(graph.size)  # that of a road map grows as the square root of its size
        self._capacity = max(ample, frontier, self._sources_each) + 64

    def in_batches(self, vertex_bytes: int, work: Callable[[int, int], None]) -> None:
        """Calls work(first, count) until all searches are done. Retries if queues overflow or memory runs out."""
        budget, done = SCRATCH_BYTES, 0
        while left := self._count - done:
            search_bytes = self._graph.size * vertex_bytes + self._capacity * DISTANCES_PER_SLOT * min(vertex_bytes, 8)
            batches = -(-left // max(budget // search_bytes, 1))
            count = -(-left // batches)
            try:
                work(done, count)
            except QueueOverflowError:
                self._capacity = min(4 * self._capacity, 2**32 - 1)
            except MemoryError:
                if count == 1:
                    raise
                budget //= 2
            else:
                done += count
                self._job.report(count * self._sources_each)

    def unreached(self, count: int, dtype: DType) -> GpuArray:
        return self._stream.filled(count * self._graph.size, dtype, 0xFF)

    def run(self, mode: Mode, first: int, count: int, tables: SearchTables, targets: Targets | None = None) -> None:
        """Runs `count` searches, from the `first` on, to completion."""
        stream = self._stream
        kernel, team_size = self._kernel_and_team_size(mode, count)
        sources = Sources(self._job.sources[first * self._sources_each :], self._sources_each)
        settings, queues = self._bucket_settings(mode, team_size), self._queues(mode, count)
        workspaces, statuses = stream.filled(count * WORKSPACE_BYTES, UINT8), stream.filled(count, UINT32)
        arguments = self._graph, sources, targets, settings, tables, queues, team_size, workspaces, statuses
        while True:
            stream.launch(kernel, count * team_size, *arguments, together=team_size > 1)
            seen = stream.fetch(statuses)
            if (seen == OVERFLOWED).any():
                raise QueueOverflowError
            if (seen == FINISHED).all():
                return

    def _kernel_and_team_size(self, mode: Mode, count: int) -> tuple[Kernel, int]:
        dtype = self._graph.weights.dtype
        kernel = program(dtype, FEW_SOURCES, mode, ROUNDS_PER_LAUNCH)["search"]
        resident = self._stream.resident_blocks(kernel)
        if count > WAVES_OF_FEW * resident:
            return program(dtype, MANY_SOURCES, mode, ROUNDS_PER_LAUNCH)["search"], 1
        return kernel, max(min(resident // count, self._graph.heads.size // EDGES_PER_BLOCK), 1)

    def _bucket_settings(self, mode: Mode, team_size: int) -> BucketSettings:
        if mode == Mode.FEWEST_EDGES:
            return BucketSettings(float(HOPS_PER_BUCKET << 32), NO_CUTOFF)
        if mode == Mode.FIRST_SOURCE:
            return BucketSettings(float(self._job.sources.size), NO_CUTOFF)
        graph, dtype = self._graph, self._graph.weights.dtype
        degree = max(graph.heads.size / graph.size, 2)
        in_weights = max((WIDTH_FOR_FEW if team_size > 1 else WIDTH_FOR_MANY) / degree**3, 1 / degree)
        cutoff_bits = int(np.array(self._job.cutoff, dtype).view(f"u{dtype.itemsize}"))
        return BucketSettings(graph.typical_weight * in_weights, cutoff_bits)

    def _queues(self, mode: Mode, count: int) -> Queues:
        entry_bytes = 2 * _distance_bytes(self._graph.weights.dtype, mode)
        chunk_bytes = 2 * entry_bytes
        entries = self._stream.empty(count * 4 * self._capacity * entry_bytes, UINT8)
        chunks = self._stream.empty(count * 2 * (self._capacity // ENTRIES_PER_CHUNK) * chunk_bytes, UINT8)
        return Queues(entries, chunks, self._capacity)
