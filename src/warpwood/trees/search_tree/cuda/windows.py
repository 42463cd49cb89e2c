"""Launches windows.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import FLOAT64, INT64, UINT64, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.trees.search_tree.layout import BLOCK, Leaves, Reduction

SUBTREE_NODES = 1024  # about as many as a block fills


@cache
def program() -> Program:
    reductions = {how.name: int(how) for how in Reduction}
    return Program("trees/search_tree/cuda/windows.cu", THREADS=256, BLOCK=BLOCK, **reductions)


class CudaWindowKernels(CudaKernels):
    def summarise(self, leaves: Leaves[GpuArray], reduction: Reduction) -> GpuArray:
        stream, blocks = self._stream, leaves.words.size // BLOCK
        nodes = stream.empty(max(2 * blocks, 1) * reduction.words, UINT64)
        stream.fill(nodes[: reduction.words], 0xFF if reduction is Reduction.LEAST else 0)
        end = 2 * blocks
        while end > 1:
            roots = 1 << (end // SUBTREE_NODES).bit_length()
            stream.launch(program()["fill_subtrees"], roots, leaves, nodes, reduction, blocks, roots, end)
            end = roots
        return nodes

    def reduce(
        self, leaves: Leaves[GpuArray], nodes: GpuArray, reduction: Reduction, firsts: GpuArray, counts: GpuArray
    ) -> tuple[GpuArray, GpuArray | None]:
        stream, count = self._stream, counts.size
        answers = stream.empty(count, UINT64)
        excess = stream.empty(count, INT64) if reduction is Reduction.INTEGER_SUM else None
        tree = leaves, nodes, reduction, leaves.words.size // BLOCK
        stream.launch_over(program()["reduce"], count, *tree, firsts, counts, count, answers, excess)
        return answers, excess

    def add_as_in_tree(self, values: GpuArray, offsets: GpuArray, firsts: GpuArray, key_count: int) -> GpuArray:
        sums = self._stream.empty(firsts.size, FLOAT64)
        self._stream.launch(program()["add_as_in_tree"], sums.size, values, offsets, firsts, key_count // BLOCK, sums)
        return sums
