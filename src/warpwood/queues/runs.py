"""Records in a few sorted runs, each more than twice as long as the next.

A batch is sorted and becomes a run, and runs of about one length are merged. So there are O(log n) runs, a record is
merged O(log n) times in all, and the k smallest are among the first k of each run.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from warpwood.arrays.memory import A, DeviceArray
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import copy_of
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import RECORD

# A run that has lost all but this share of its memory's records is copied into less.
SPARSEST = 4


@dataclass(frozen=True)
class Run:
    memory: Any
    start: int
    stop: int

    @classmethod
    def of(cls, records: DeviceArray) -> Run:
        return cls(records, 0, records.size)

    @property
    def records(self) -> Any:
        return self.memory[self.start : self.stop]

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Runs:
    runs: tuple[Run, ...] = ()

    @classmethod
    def of(cls, records: DeviceArray) -> Runs:
        """Of records that are sorted."""
        return cls((Run.of(records),) if records.size else ())

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def trimmed(self) -> Runs:
        return Runs(tuple(Run.of(run.records) for run in self.runs))

    def with_batch(self, backend: Backend[A], records: A) -> Runs:
        return _tidy(backend, [*self.runs, Run.of(record_kernels(backend).sort(records))])

    def smallest(self, backend: Backend[A], k: int) -> tuple[A, list[int]]:
        """Up to k records in order, and how many each run gave."""
        k = min(k, len(self))
        if not k:
            return backend.empty(0, RECORD), [0] * len(self.runs)
        if len(self.runs) == 1:
            return self.runs[0].records[:k], [k]
        return record_kernels(backend).smallest([run.records for run in self.runs], k)

    def count_up_to(self, backend: Backend[A], code: int) -> list[int]:
        return record_kernels(backend).count_up_to([run.records for run in self.runs], code)

    def without_first(self, backend: Backend[A], counts: list[int]) -> Runs:
        pairs = zip(self.runs, counts, strict=True)
        return _tidy(backend, [Run(run.memory, run.start + count, run.stop) for run, count in pairs])

    def only_first(self, backend: Backend[A], counts: list[int]) -> Runs:
        pairs = zip(self.runs, counts, strict=True)
        return _tidy(backend, [Run(run.memory, run.start, run.start + count) for run, count in pairs])


def _tidy(backend: Backend[A], runs: list[Run]) -> Runs:
    kept: list[Run] = []
    for run in sorted(filter(len, runs), key=len):
        if kept and len(run) <= 2 * len(kept[-1]):
            run = Run.of(record_kernels(backend).merge(run.records, kept.pop().records))
        elif SPARSEST * len(run) < run.memory.size:
            run = Run.of(copy_of(backend, run.records))
        kept.append(run)
    return Runs(tuple(reversed(kept)))
