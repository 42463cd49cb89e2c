"""Launches merge.cu and splice.cu."""

from __future__ import annotations

from dataclasses import dataclass

from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import program
from warpwood.tries.trie.layout import PAIR, Automaton, KeyIndex, Merge


@dataclass(frozen=True)
class Splice:
    positions: GpuArray
    count: int
    sign: int


def merge_program(label: DType) -> Program:
    return program("merge", label, Pair=PAIR)


def splice_program(value: DType) -> Program:
    return program("splice", Value=value)


class CudaMergeKernels(CudaKernels):
    def pair(
        self, old: Automaton[GpuArray], batch: KeyIndex[GpuArray], first_row: int, sign: int
    ) -> tuple[GpuArray, GpuArray, GpuArray]:
        stream, size, count = self._stream, batch.automaton.size, batch.automaton.entry_count
        found = stream.empty(size, PAIR), stream.empty(size, UINT8), stream.empty(count, INT64)
        kernel = merge_program(old.labels.dtype)["pair_nodes"]
        stream.launch_over(kernel, count, old, batch.automaton, batch.rows, first_row, sign, *found)
        return found

    def rooms(self, merge: Merge[GpuArray]) -> GpuArray:
        rooms = self._stream.empty(merge.batch.size, INT64)
        self._stream.launch_over(merge_program(merge.old.labels.dtype)["size_rooms"], rooms.size, merge, rooms)
        return rooms

    def write(self, merge: Merge[GpuArray], starts: GpuArray, target: Automaton[GpuArray]) -> None:
        kernels, count = merge_program(target.labels.dtype), target.size - target.root - 1
        self._stream.launch_over(kernels["write_batch_edges"], merge.batch.size, merge, starts, target)
        self._stream.launch_over(kernels["copy_old_edges"], count, merge, starts, count, target)

    def splice(self, values: GpuArray, positions: GpuArray, new: GpuArray | None) -> GpuArray:
        splice = Splice(positions, positions.size, -1 if new is None else 1)
        spliced = self._stream.empty(values.size + splice.sign * splice.count, values.dtype)
        kernel = splice_program(values.dtype)["splice_values"]
        self._stream.launch_over(kernel, max(values.size, splice.count), splice, values, values.size, new, spliced)
        return spliced

    def move_ranks(self, ranks: GpuArray, positions: GpuArray, sign: int, moved: GpuArray) -> None:
        kernel = splice_program(UINT32)["move_ranks"]
        self._stream.launch_over(kernel, ranks.size, Splice(positions, positions.size, sign), ranks, ranks.size, moved)
