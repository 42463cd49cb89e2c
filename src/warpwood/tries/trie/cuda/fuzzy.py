"""Launches fuzzy.cu."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT32, UINT64, GpuArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import THREADS, program_for
from warpwood.tries.trie.layout import Automaton, Tolerance

# A query that may follow any of the root's edges is cut into up to this many tasks. More keep the threads busy to the
# end, but each costs a start at the root.
MOST_SHARES = 64


@dataclass(slots=True)
class QueryCharacters:
    characters: GpuArray
    starts: GpuArray
    lengths: GpuArray
    count: int


class Tasks(NamedTuple):
    next: GpuArray
    most_shares: int


class Hits(NamedTuple):
    columns: GpuArray
    total: GpuArray
    room: int


class CudaFuzzyKernels(CudaKernels):
    def search(
        self, automaton: Automaton[GpuArray], queries: Keys[GpuArray], part: range, tolerance: Tolerance, room: int
    ) -> tuple[GpuArray, int]:
        stream, kernels, count = self._stream, program_for("fuzzy", queries, automaton.labels.dtype), len(part)
        characters = stream.empty(queries.symbols.size, UINT32)
        decoded = QueryCharacters(characters, stream.empty(count, INT64), stream.empty(count, INT64), count)
        stream.launch_over(kernels["read_characters"], count, queries, part.start, tolerance.is_text, decoded)

        kernel, shares = kernels["search_all"], MOST_SHARES if min(tolerance.edits, tolerance.early_edits) else 1
        blocks = min(-(-count * shares // THREADS), stream.resident_blocks(kernel))
        hits = Hits(stream.empty((4, room), INT64), stream.filled(1, UINT64), room)
        stream.launch(kernel, blocks, automaton, decoded, Tasks(stream.filled(1, UINT64), shares), tolerance, hits)
        return hits.columns, int(stream.fetch(hits.total)[0])

    def reverse(self, keys: Keys[GpuArray], is_text: bool) -> GpuArray:
        turned = self._stream.empty(keys.symbols.size, keys.symbols.dtype)
        self._stream.launch_over(program_for("fuzzy", keys)["reverse"], keys.count, keys, is_text, turned)
        return turned
