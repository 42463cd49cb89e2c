"""Launches scan.cu."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, GpuArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import program
from warpwood.tries.trie.layout import BYTE_LABELS, Automaton, KeyIndex, ScanOptions

TILE = 4096  # bytes for a block, which runs one binary search of the texts' offsets for them all
FILTER_BITS = 19  # a larger filter lets fewer starts through by chance, but falls out of the nearest cache
SLOTS_PER_KEY = 1.5  # of the table of grams, which keys that share a gram leave emptier
SHORTCUT_BYTES = 16


class Grams(NamedTuple):
    filter: GpuArray
    shortcuts: GpuArray
    slots: int


class Scan(NamedTuple):
    automaton: Automaton[GpuArray]
    texts: Keys[GpuArray]
    grams: Grams | None
    word_bits: GpuArray | None
    inner: GpuArray | None


class MatchesView(NamedTuple):
    text: GpuArray
    start: GpuArray
    end: GpuArray
    rank: GpuArray


def scan_program(offset: DType) -> Program:
    return program("scan", BYTE_LABELS, UINT8, offset, TILE=TILE, FILTER_BITS=FILTER_BITS)


class CudaScanKernels(CudaKernels):
    def scan(
        self, index: KeyIndex[GpuArray], texts: Keys[GpuArray], options: ScanOptions[GpuArray]
    ) -> tuple[GpuArray, GpuArray, GpuArray, GpuArray]:
        assert texts.offsets is not None
        stream, kernels = self._stream, scan_program(texts.offsets.dtype)
        grams = None if options.starts is None else self._index_grams(kernels, index.automaton, options.starts)
        scan = Scan(index.automaton, texts, grams, options.word_bits, options.inner)
        starts = self._find_starts(kernels, scan)
        offsets, total = self._add_up(self._count_matches(kernels, scan, starts, options.overlapping))
        found = MatchesView(*(stream.empty(total, INT64) for _ in MatchesView._fields))
        stream.launch_over(kernels["write_matches"], starts.size, scan, starts, starts.size, offsets, found)
        return found.text, found.start, found.end, CudaPrimitives(stream).take_rows(index.rows, found.rank)

    def list_rows(
        self, index: KeyIndex[GpuArray], texts: Keys[GpuArray], options: ScanOptions[GpuArray], only_first: bool
    ) -> tuple[GpuArray, GpuArray]:
        assert texts.offsets is not None
        text, _, _, rows = self.scan(index, texts, options)
        offsets, kernel = self._stream.empty(texts.count + 1, INT64), scan_program(texts.offsets.dtype)["find_lists"]
        self._stream.launch_over(kernel, offsets.size, text, text.size, texts.count, offsets)
        return rows, offsets

    def _index_grams(self, kernels: Program, automaton: Automaton[GpuArray], starts: Keys[GpuArray]) -> Grams:
        stream, count, slots = self._stream, starts.count, int(SLOTS_PER_KEY * starts.count) + 1
        bits = stream.filled(4 + (1 << FILTER_BITS) // 8, UINT8)
        grams = Grams(bits, stream.filled(SHORTCUT_BYTES * slots, UINT8), slots)
        stream.launch_over(kernels["find_shortest"], count, starts.offsets, count, bits)
        stream.launch_over(kernels["add_grams"], count, automaton, starts.symbols, starts.offsets, count, grams)
        return grams

    def _find_starts(self, kernels: Program, scan: Scan) -> GpuArray:
        """Returns the positions where some match starts, in order."""
        stream, size = self._stream, scan.texts.symbols.size
        runs = -(-size // 32)
        marks, mark_counts = stream.empty(runs, UINT32), stream.empty(runs, UINT8)
        stream.launch(kernels["mark_starts"], -(-size // TILE), scan, size, marks, mark_counts)
        mark_offsets, count = self._add_up(mark_counts)
        starts = stream.empty(count, INT64)
        stream.launch_over(kernels["list_starts"], runs, marks, mark_offsets, runs, starts)
        return starts

    def _count_matches(self, kernels: Program, scan: Scan, starts: GpuArray, overlapping: bool) -> GpuArray:
        stream, count = self._stream, starts.size
        counts = stream.empty(count, INT64)
        jumps, doubled = (None, None) if overlapping else (stream.empty(count, INT64), stream.empty(count, INT64))
        stream.launch_over(kernels["measure"], count, scan, starts, count, counts, jumps)
        for _ in range(0 if overlapping else count.bit_length()):
            stream.launch_over(kernels["double_jumps"], count, jumps, count, counts, doubled)
            jumps, doubled = doubled, jumps
        return counts

    def _add_up(self, counts: GpuArray) -> tuple[GpuArray, int]:
        offsets = CudaPrimitives(self._stream).offsets(counts)
        return offsets, int(self._stream.fetch(offsets[counts.size :])[0])
