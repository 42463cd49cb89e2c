"""Launches complete.cu."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT64, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import THREADS, program
from warpwood.tries.trie.layout import TOURNAMENT_BLOCK, Spans, TrieLayout

RANGE_BYTES = 24
SUBTREE_NODES = 8 * THREADS  # of a tournament, that one block fills; a power of two. More would leave the card idle
LEVELS_AT_ONCE = 4  # tournament levels that a search reads together; more hide latency, but take registers
FEW_RANGES = 24  # ranges that a thread scans for the best; a query that wants more keeps them in a heap


def ranking_program() -> Program:
    return program("complete", LEVELS_AT_ONCE=LEVELS_AT_ONCE, FEW_RANGES=FEW_RANGES)


class Tournament(NamedTuple):
    rows: GpuArray
    codes: GpuArray | None
    winners: GpuArray
    winner_codes: GpuArray | None
    blocks: int


class CudaRankingKernels(CudaKernels):
    def tournament(self, rows: GpuArray, codes: GpuArray | None) -> tuple[GpuArray, GpuArray | None]:
        stream, kernels, blocks = self._stream, ranking_program(), rows.size // TOURNAMENT_BLOCK
        winner_codes = None if codes is None else stream.empty(2 * blocks, UINT64)
        played = Tournament(rows, codes, stream.empty(2 * blocks, UINT64), winner_codes, blocks)
        last, kernel = 2 * blocks, kernels["play_subtrees"]
        if last > SUBTREE_NODES:
            roots = min(1 << (last // SUBTREE_NODES).bit_length(), SUBTREE_NODES)
            stream.launch(kernel, roots, played, roots, last)
            last = roots
        stream.launch(kernel, min(blocks, 1), played, 1, last)
        return played.winners, winner_codes

    def best(
        self, layout: TrieLayout[GpuArray], spans: Spans[GpuArray], offsets: GpuArray, total: int, as_ranks: bool
    ) -> GpuArray:
        stream, kernel, ranking, rows = self._stream, ranking_program()["find_best"], layout.ranking, layout.index.rows
        played = Tournament(rows, ranking.codes, ranking.winners, ranking.winner_codes, ranking.winners.size // 2)
        heaps, found = stream.empty(RANGE_BYTES * total, UINT8), stream.empty(total, INT64)
        stream.launch_over(kernel, spans[0].size, played, *spans, offsets, spans[0].size, as_ranks, heaps, found)
        return found
