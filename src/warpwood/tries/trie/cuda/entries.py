"""Launches entries.cu. A pass over a million entries takes as long as a launch, so a GPU keeps no pieces."""

from __future__ import annotations

from dataclasses import dataclass

from warpwood.arrays.memory import BOOL, INT64, UINT32, UINT64, DType, GpuArray
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.complete import CudaRankingKernels
from warpwood.tries.trie.cuda.programs import program
from warpwood.tries.trie.layout import KeyIndex, NewEntries, Ranking, Totals, TrieLayout, updated


@dataclass(slots=True)
class Splice:
    positions: GpuArray
    count: int
    sign: int


@dataclass(slots=True)
class Entries:
    rows: GpuArray
    codes: GpuArray | None
    ranks: GpuArray
    count: int
    row_count: int


def entries_program(weight: DType = INT64) -> Program:
    return program("entries", Weight=weight)


class CudaEntryKernels(CudaKernels):
    def rows_at(self, index: KeyIndex[GpuArray], ranks: GpuArray) -> GpuArray:
        return CudaPrimitives(self._stream).take_rows(index.rows, ranks)

    def codes_at(self, layout: TrieLayout[GpuArray], ranks: GpuArray, fill: int) -> GpuArray:
        assert layout.ranking.codes is not None
        return CudaPrimitives(self._stream).take(layout.ranking.codes, ranks, fill)

    def ranks_of(self, index: KeyIndex[GpuArray], rows: GpuArray, missing: int) -> GpuArray:
        ranks = self._stream.empty(rows.size, INT64)
        self._stream.launch_over(
            entries_program()["find_ranks"], rows.size, index.ranks, rows, rows.size, missing, ranks
        )
        return ranks

    def flag_known(self, ranks: GpuArray, nulls: GpuArray | None) -> GpuArray:
        flags = self._stream.empty(ranks.size, BOOL)
        self._stream.launch_over(entries_program()["flag_known"], ranks.size, ranks, nulls, ranks.size, flags)
        return flags

    def total_weights(
        self, ranks: GpuArray, order: GpuArray, weights: GpuArray, before: GpuArray | None
    ) -> Totals[GpuArray]:
        stream, count, kernel = self._stream, ranks.size, entries_program(weights.dtype)["total_runs"]
        distinct, totals = stream.empty(count, INT64), stream.empty(count, weights.dtype)
        fault = None if before is None else stream.filled(1, UINT64, 0xFF)
        stream.launch_over(kernel, count, ranks, order, weights, before, count, distinct, totals, fault)
        first_fault = count if fault is None else int(stream.fetch(fault)[0])
        return Totals(distinct, totals, first_fault if first_fault < count else None)

    def set_codes(self, layout: TrieLayout[GpuArray], ranks: GpuArray, codes: GpuArray) -> TrieLayout[GpuArray]:
        stream, old = self._stream, layout.ranking.codes
        assert old is not None
        changed = stream.empty(old.size, UINT64)
        stream.copy(old, changed)
        CudaPrimitives(stream).scatter(codes, ranks, changed)
        return self._ranked(layout, layout.index, changed)

    def insert(self, layout: TrieLayout[GpuArray], new: NewEntries[GpuArray]) -> tuple[TrieLayout[GpuArray], GpuArray]:
        found = self._stream.empty(new.ranks.size, INT64)
        return self._splice(layout, Splice(new.positions, new.positions.size, 1), new, found), found

    def delete(self, layout: TrieLayout[GpuArray], ranks: GpuArray) -> TrieLayout[GpuArray]:
        return self._splice(layout, Splice(ranks, ranks.size, -1), None, None)

    def join_pieces(self, layout: TrieLayout[GpuArray]) -> TrieLayout[GpuArray]:
        return layout

    def _splice(
        self, layout: TrieLayout[GpuArray], splice: Splice, new: NewEntries[GpuArray] | None, found: GpuArray | None
    ) -> TrieLayout[GpuArray]:
        stream, index = self._stream, layout.index
        old = Entries(index.rows, layout.ranking.codes, index.ranks, index.rows.size, index.ranks.size)
        count, row_count = (
            old.count + splice.sign * splice.count,
            old.row_count + (0 if new is None else new.ranks.size),
        )
        codes = None if old.codes is None else stream.empty(count, UINT64)
        spliced = Entries(stream.empty(count, UINT32), codes, stream.empty(row_count, UINT32), count, row_count)
        stream.launch_over(entries_program()["splice_entries"], row_count, splice, old, new, spliced, found)
        return self._ranked(layout, updated(index, rows=spliced.rows, ranks=spliced.ranks), codes)

    def _ranked(
        self, layout: TrieLayout[GpuArray], index: KeyIndex[GpuArray], codes: GpuArray | None
    ) -> TrieLayout[GpuArray]:
        winners = CudaRankingKernels(self._stream).tournament(index.rows, codes)
        return updated(layout, index=index, ranking=Ranking(codes, layout.ranking.dtype, *winners))
