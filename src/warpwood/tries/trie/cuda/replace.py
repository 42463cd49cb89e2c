"""Launches replace.cu."""

from __future__ import annotations

from warpwood.arrays.memory import INT64, UINT8, DType, GpuArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import program
from warpwood.tries.trie.layout import BYTE_LABELS, Edits

RUN = 16  # bytes that share one binary search; with more, a warp's reads and writes lie further apart


def replace_program(offset: DType) -> Program:
    return program("replace", BYTE_LABELS, UINT8, offset, RUN=RUN)


class CudaReplaceKernels(CudaKernels):
    def apply(self, texts: Keys[GpuArray], edits: Edits[GpuArray], size: int) -> Keys[GpuArray]:
        assert texts.offsets is not None
        stream, kernel = self._stream, replace_program(texts.offsets.dtype)["apply_edits"]
        symbols, offsets = stream.empty(size, UINT8), stream.empty(texts.count + 1, INT64)
        items = max(size // RUN + 1, offsets.size)
        stream.launch_over(kernel, items, texts, edits, edits.starts.size, size, symbols, offsets)
        return Keys(symbols, offsets, 0, texts.count, texts.nulls)
