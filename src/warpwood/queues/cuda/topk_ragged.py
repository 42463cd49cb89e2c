"""Launches topk_jobs.cu, which makes the jobs of a Ragged's top-k on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.queues.cuda.topk_plan import SHORT_K

THREADS, MOST_BLOCKS = 256, 1024
CLASSES = 33  # powers of two, up to the longest list
JOB_WORDS = 4
CENSUS_BYTES = 8 * (3 * CLASSES + 1)  # of the part that the host reads


@cache
def program() -> Program:
    sizes = {"THREADS": THREADS, "MOST_BLOCKS": MOST_BLOCKS, "CLASSES": CLASSES, "SHORTEST_CLASS": SHORT_K}
    return Program("queues/cuda/topk_jobs.cu", **sizes)


@dataclass(slots=True)
class Lists:
    offsets: GpuArray
    count: int
    span: int
    k: int


class JobClass(NamedTuple):
    """Lists whose lengths round up to the same power of two."""

    jobs: GpuArray
    lists: int
    longest: int


class Jobs:
    """The table of topk.cuh for lists that keep up to `k` items each. Making it waits once, for a few numbers."""

    def __init__(self, stream: Stream, offsets: GpuArray, k: int) -> None:
        count, kernels = offsets.size - 1, program()
        span = (count // (MOST_BLOCKS * THREADS) + 1) * THREADS
        lists, blocks = Lists(offsets, count, span, k), count // span + 1
        census = stream.filled(CENSUS_BYTES + 8 * MOST_BLOCKS, UINT8)
        stream.launch(kernels["take_census"], blocks, lists, census)
        self.answer_offsets, self._table = stream.empty(count + 1, INT64), stream.empty(JOB_WORDS * count, INT64)
        stream.launch(kernels["list_jobs"], blocks, lists, census, self.answer_offsets, self._table)
        self._census: list[int] = stream.fetch(census[:CENSUS_BYTES]).view(INT64).tolist()
        self.kept = self._census[-1]

    def classes(self) -> Iterator[JobClass]:
        first = 0
        for power in compress(range(CLASSES), self._census):
            lists, longest = self._census[power], self._census[CLASSES + power]
            yield JobClass(self._table[JOB_WORDS * first : JOB_WORDS * (first + lists)], lists, longest)
            first += lists
