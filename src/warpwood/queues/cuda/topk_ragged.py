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
from warpwood.queues.cuda.topk_plan import SHORT_K, SHORT_ROW, VECTOR_BYTES

THREADS, MOST_BLOCKS = 256, 1024
CLASSES = 33  # powers of two, up to the longest list
JOB_WORDS = 4
ITEMS_PER_LAUNCH = 1 << 22  # of short lists, that a GPU gets through while the host makes one launch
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
    """Lists that one launch takes."""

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
        self.kept, self._k = self._census[-1], k

    def classes(self) -> Iterator[JobClass]:
        """Short lists join the next class, where padding them costs less than a launch of their own."""
        first = lists = longest = 0
        for power in compress(range(CLASSES), self._census):
            longer = self._census[CLASSES + power]
            is_short = longer + VECTOR_BYTES <= SHORT_ROW and self._k <= SHORT_K
            if lists and not (is_short and lists * (longer - longest) <= ITEMS_PER_LAUNCH):
                yield self._class(first, lists, longest)
                first, lists = first + lists, 0
            lists, longest = lists + self._census[power], longer
        if lists:
            yield self._class(first, lists, longest)

    def _class(self, first: int, lists: int, longest: int) -> JobClass:
        return JobClass(self._table[JOB_WORDS * first : JOB_WORDS * (first + lists)], lists, longest)
