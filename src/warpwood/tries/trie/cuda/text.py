"""Launches text.cu."""

from __future__ import annotations

from dataclasses import dataclass

from warpwood.arrays.memory import INT64, UINT8, UINT32, GpuArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import program_for
from warpwood.tries.trie.layout import CHUNK, FOLD_GROWTH, Folded, Folding


@dataclass(frozen=True)
class TextView:
    bytes: GpuArray
    size: int
    pages: GpuArray | None = None
    entries: GpuArray | None = None


@dataclass(frozen=True)
class Positions:
    positions: GpuArray
    owners: GpuArray | None
    count: int


class CudaTextKernels(CudaKernels):
    def fold(
        self, folding: Folding[GpuArray], text: Keys[GpuArray], marks_inner: bool, may_sync: bool
    ) -> Folded[GpuArray]:
        stream, kernels, size = self._stream, program_for("text", text), text.symbols.size
        given = TextView(text.symbols, size, folding.pages, folding.entries)
        lengths = stream.empty(size // CHUNK + 1, UINT8)
        stream.launch_over(kernels["measure_chunks"], lengths.size, given, lengths)
        chunk_starts = CudaPrimitives(stream).offsets(lengths)
        room = int(stream.fetch(chunk_starts[lengths.size :])[0]) if may_sync else FOLD_GROWTH * size
        folded, offsets = stream.empty(room, UINT8), stream.empty(text.count + 1, INT64)
        inner = stream.filled(room // 32 + 1, UINT32) if marks_inner else None
        stream.launch_over(kernels["fold_chunks"], lengths.size, given, chunk_starts, folded, inner)
        stream.launch_over(kernels["fold_offsets"], offsets.size, given, chunk_starts, text, offsets)
        return Folded(folding, text, Keys(folded, offsets, 0, text.count, text.nulls), chunk_starts, inner)

    def unfold(self, folded: Folded[GpuArray], owners: GpuArray | None, positions: GpuArray) -> None:
        text, folding, targets = folded.original, folded.folding, Positions(positions, owners, positions.size)
        view = TextView(text.symbols, text.symbols.size, folding.pages, folding.entries)
        kernel = program_for("text", text)["unfold"]
        self._stream.launch_over(kernel, positions.size, view, folded.chunk_starts, text, targets)

    def to_string_offsets(
        self, text: Keys[GpuArray], owners: GpuArray | None, positions: list[GpuArray], in_characters: bool
    ) -> None:
        stream, kernels, given, chunk_starts = self._stream, program_for("text", text), None, None
        if in_characters and positions[0].size:
            given = TextView(text.symbols, text.symbols.size)
            counts = stream.empty(given.size // CHUNK + 1, UINT8)
            stream.launch_over(kernels["count_characters"], counts.size, given, counts)
            chunk_starts = CudaPrimitives(stream).offsets(counts)
        for column in positions:
            targets = Positions(column, owners, column.size)
            stream.launch_over(kernels["to_string_offsets"], column.size, given, chunk_starts, text, targets)
