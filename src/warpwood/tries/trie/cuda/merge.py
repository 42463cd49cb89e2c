"""Launches merge.cu."""

from __future__ import annotations

from warpwood.arrays.memory import INT64, UINT8, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import launch_together, program
from warpwood.tries.trie.layout import PADDING, PAIR, Automaton, KeyIndex, Merge, MergeSizes


def merge_program(label: DType) -> Program:
    return program("merge", label, Pair=PAIR)


class CudaMergeKernels(CudaKernels):
    def plan(
        self, old: Automaton[GpuArray], batch: KeyIndex[GpuArray], first_row: int, sign: int
    ) -> tuple[Merge[GpuArray], MergeSizes]:
        stream, size, kernel = self._stream, batch.automaton.size, merge_program(old.labels.dtype)["plan_merge"]
        sums, positions = (size + 1, INT64), (batch.automaton.entry_count, INT64)
        *arrays, flags = stream.empties((size, PAIR), sums, sums, positions, (size, UINT8))
        merge = Merge(old, batch.automaton, sign, *arrays)
        given = merge, batch.rows, first_row, flags
        return merge, MergeSizes(*launch_together(stream, kernel, size, len(MergeSizes._fields), *given))

    def write(self, merge: Merge[GpuArray], target: Automaton[GpuArray]) -> None:
        kernel, count = merge_program(target.labels.dtype)["write_merge"], target.size - target.root - 1
        self._stream.launch_over(kernel, max(count + PADDING, merge.batch.size), merge, count, target)
