"""Launches windows.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import FLOAT64, INT64, UINT8, UINT64, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.trees.search_tree.layout import Leaves, Reduction, rounds


@cache
def program() -> Program:
    return Program("trees/search_tree/cuda/windows.cu", THREADS=256, **{how.name: int(how) for how in Reduction})


class CudaWindowKernels(CudaKernels):
    def summarise(self, leaves: Leaves[GpuArray], reduction: Reduction) -> GpuArray:
        stream, count = self._stream, leaves.rows.size
        nodes = stream.empty(max(2 * count, 1) * reduction.words, UINT64)
        stream.fill(nodes[: reduction.words], 0xFF if reduction >= Reduction.LEAST else 0)
        stream.launch_over(program()["fill_leaves"], count, nodes, reduction, leaves, count)
        for first, last in rounds(count):
            stream.launch_over(program()["fill_round"], last - first, nodes, reduction, first, last)
        return nodes

    def reduce(
        self, nodes: GpuArray, reduction: Reduction, firsts: GpuArray, counts: GpuArray
    ) -> tuple[GpuArray, GpuArray | None]:
        stream, count = self._stream, counts.size
        answers = stream.empty(count, FLOAT64 if reduction == Reduction.FLOAT_SUM else INT64)
        overflows = stream.empty(count, UINT8) if reduction.may_overflow else None
        tree = nodes, reduction, nodes.size // reduction.words // 2
        stream.launch_over(program()["reduce"], count, *tree, firsts, counts, count, answers.view(UINT64), overflows)
        return answers, overflows
