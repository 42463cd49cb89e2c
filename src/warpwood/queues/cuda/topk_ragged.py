"""Launches topk_jobs.cu, which makes the jobs of a Ragged's top-k on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, GpuArray
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.queues.cuda.topk_plan import SHORT_K

THREADS = 256
CLASSES = 33  # powers of two, up to the longest list
JOB_WORDS = 4
CENSUS_BYTES = 8 * (3 * CLASSES + 1)


@cache
def program() -> Program:
    return Program("queues/cuda/topk_jobs.cu", THREADS=THREADS, CLASSES=CLASSES, SHORTEST_CLASS=SHORT_K)


class JobClass(NamedTuple):
    """Lists whose lengths round up to the same power of two."""

    jobs: GpuArray
    lists: int
    longest: int


class Jobs:
    """The table of topk.cuh for lists that keep up to `k` items each. Making it waits once, for a few numbers."""

    def __init__(self, stream: Stream, offsets: GpuArray, k: int) -> None:
        count, kernels = offsets.size - 1, program()
        census, kept = stream.filled(CENSUS_BYTES, UINT8), stream.empty(count, INT64)
        stream.launch_over(kernels["take_census"], count, offsets, count, k, census, kept)
        self.answer_offsets = CudaPrimitives(stream).offsets(kept)
        self._table = stream.empty(JOB_WORDS * count, INT64)
        given = offsets, self.answer_offsets, count, census, self._table
        stream.launch(kernels["list_jobs"], -(-count // THREADS), *given)
        self._census: list[int] = stream.fetch(census).view(INT64).tolist()
        self.kept = self._census[-1]

    def classes(self) -> Iterator[JobClass]:
        first = 0
        for lists, longest in zip(self._census[:CLASSES], self._census[CLASSES:], strict=False):
            if lists:
                yield JobClass(self._table[JOB_WORDS * first : JOB_WORDS * (first + lists)], lists, longest)
                first += lists
