"""Launches tree_levels.cu, search_tree.cu, segments.cu and asof.cu."""

from __future__ import annotations

from bisect import bisect_left
from functools import cache, lru_cache
from typing import NamedTuple

from warpwood.arrays.convert import BEYOND, EXACT
from warpwood.arrays.memory import INT64, UINT32, DType, GpuArray
from warpwood.arrays.order import Wide, encoding_of
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.card import Card
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.trees.search_tree.layout import (
    NODE_BYTES,
    Candidates,
    DistanceRule,
    Queries,
    SearchMode,
    Segment,
    Segments,
    Tombstones,
    TreeLayout,
    level_starts,
)

THREADS, BLOCKS = 1024, 1
# Shared memory for the top of the tree. More saves a level, but leaves less for the cache, which also holds the loads
# in flight. So only a tree that fits in the outer cache gets the most, and none gets more than it needs.
TOP_BYTES = (16 << 10, 32 << 10, 64 << 10)
SLICES_PER_KB = 64
# A block stages no more entries than this many times its queries, so that a small batch does not pay for a large top.
STAGED_PER_QUERY = 2
# So few queries would fill only a few large blocks. Small ones spread them over the card, and stage less.
SMALL_THREADS, FEW_QUERIES_PER_MULTIPROCESSOR = 64, 256
MERGE_TILE = 1024  # a larger tile shares its two long searches among more entries, but leaves each a wider range


@cache
def program(dtype: DType, top_bytes: int, threads: int = THREADS) -> Program:
    slices = max(top_bytes // 1024 * SLICES_PER_KB, 2048)
    sizes = {"TOP_ENTRIES": top_bytes // dtype.itemsize, "SHARED_BYTES": top_bytes * 33 // 32 + 4 * slices + 128}
    sizes |= {"THREADS": threads, "BLOCKS": BLOCKS, "SLICES": slices, "NODE_BYTES": NODE_BYTES}
    enums = {mode.name: int(mode) for mode in SearchMode} | {"EXACT": EXACT, "BEYOND": BEYOND}
    return Program("trees/search_tree/cuda/search_tree.cu", **key_settings(dtype), **sizes, **enums)


@cache
def levels_program(code: DType) -> Program:
    fanout = NODE_BYTES // code.itemsize
    return Program("trees/search_tree/cuda/tree_levels.cu", THREADS=256, Bits=code, TILE=MERGE_TILE, FANOUT=fanout)


@cache
def segments_program(dtype: DType = INT64) -> Program:
    return Program("trees/search_tree/cuda/segments.cu", THREADS=256, **key_settings(dtype))


@cache
def asof_program() -> Program:
    return Program("trees/search_tree/cuda/asof.cu", THREADS=256, **{form.name: int(form) for form in Wide})


class Run(NamedTuple):
    codes: GpuArray
    rows: GpuArray
    size: int


class Descent(NamedTuple):
    query_count: int
    top_level: int  # the level that a block copies into shared memory
    streamed: int  # levels that are far larger than the cache


@lru_cache(maxsize=256)
def _plan(card: Card, dtype: DType, keys: int, queries: int) -> tuple[Program, int, Descent]:
    """Returns the program, the number of blocks, and how they descend."""
    fanout, blocks = NODE_BYTES // dtype.itemsize, min(-(-queries // THREADS), BLOCKS * card.multiprocessors)
    threads = THREADS
    if queries <= FEW_QUERIES_PER_MULTIPROCESSOR * card.multiprocessors:
        threads, blocks = SMALL_THREADS, -(-queries // SMALL_THREADS)
    per_block = -(-queries // (blocks * threads)) * threads
    roomy = card.shared_bytes >= 3 * TOP_BYTES[-1] // 2 and keys * dtype.itemsize <= card.cache_bytes // 2
    top_level, entries = 0, keys
    while entries > min(TOP_BYTES[-1 if roomy else -2] // dtype.itemsize, STAGED_PER_QUERY * per_block):
        top_level, entries = top_level + 1, -(-entries // fanout)
    streamed = 0
    while keys * dtype.itemsize > 2 * card.cache_bytes * fanout**streamed:
        streamed += 1
    top_bytes = TOP_BYTES[bisect_left(TOP_BYTES, entries * dtype.itemsize)]
    return program(dtype, top_bytes, threads), blocks, Descent(queries, top_level, streamed)


class CudaTreeKernels(CudaKernels):
    def build(self, keys: GpuArray, rows: GpuArray | None) -> TreeLayout[GpuArray]:
        stream, count, code = self._stream, keys.size, encoding_of(keys.dtype).code
        end = level_starts(count, keys.dtype)[-1]
        levels, sorted_rows = radix.sort(stream, keys, rows, codes=stream.empty(end, code))
        return self._add_levels(keys.dtype, levels, sorted_rows)

    def build_pairs(self, groups: GpuArray) -> TreeLayout[GpuArray]:
        primitives = CudaPrimitives(self._stream)
        return self.build(primitives.pair(groups, primitives.arange(groups.size)), None)

    def merge(self, codes: GpuArray, rows: GpuArray, newer: TreeLayout[GpuArray]) -> TreeLayout[GpuArray]:
        stream, count = self._stream, rows.size + newer.count
        merged = stream.empty(level_starts(count, codes.dtype)[-1], codes.dtype), stream.empty(count, UINT32)
        blocks = -(-rows.size // MERGE_TILE) + -(-newer.count // MERGE_TILE)
        runs = Run(codes, rows, rows.size), Run(newer.levels, newer.rows, newer.count)
        stream.launch(levels_program(codes.dtype)["merge"], blocks, *runs, *merged)
        return self._add_levels(newer.dtype, *merged)

    def _add_levels(self, dtype: DType, levels: GpuArray, rows: GpuArray) -> TreeLayout[GpuArray]:
        kernel = levels_program(levels.dtype)["fill_levels"]
        self._stream.launch_over(kernel, levels.size - rows.size, levels, rows.size, levels.size)
        return TreeLayout(dtype, rows.size, levels, rows)

    def search(
        self, tree: TreeLayout[GpuArray], queries: GpuArray, fits: GpuArray | None, mode: SearchMode
    ) -> GpuArray:
        stream = self._stream
        answers = stream.empty(queries.shape, INT64)
        if answers.size:
            kernels, blocks, descent = _plan(stream.card, tree.dtype, tree.count, answers.size)
            stream.launch(kernels["search"], blocks, tree, descent, queries, fits, mode, answers)
        return answers

    def search_in_groups(self, segment: Segment[GpuArray], groups: GpuArray, key_indices: GpuArray) -> GpuArray:
        assert segment.pairs is not None
        pairs = CudaPrimitives(self._stream).pair(groups, key_indices)
        return self.search(segment.pairs, pairs, None, SearchMode.RANK_LEFT)

    def find_updated(self, segments: Segments[GpuArray], queries: Queries[GpuArray]) -> GpuArray:
        stream, (large, *small) = self._stream, segments.parts
        rows = stream.empty(queries.values.shape, INT64)
        if rows.size:
            kernels, blocks, descent = _plan(stream.card, segments.dtype, large.keys.count, rows.size)
            recent = (small[0].keys, small[0].removed) if small else (None, None)
            given = descent, queries.values, queries.fits
            stream.launch(kernels["find_updated"], blocks, large.keys, large.removed, *recent, *given, rows)
        return rows

    def find_in_group(
        self, segment: Segment[GpuArray], positions: GpuArray, queries: Queries[GpuArray], earlier: GpuArray | None
    ) -> GpuArray:
        rows, kernel = self._stream.empty(positions.shape, INT64), segments_program(segment.keys.dtype)["find_in_group"]
        self._stream.launch_over(kernel, rows.size, segment, positions, queries, earlier, rows.size, rows)
        return rows

    def count_live(
        self, removed: Tombstones[GpuArray] | None, starts: GpuArray | None, stops: GpuArray, earlier: GpuArray | None
    ) -> GpuArray:
        counts = self._stream.empty(stops.shape if starts is None else stops.shape or starts.shape, INT64)
        bounds = starts, int(starts is not None and starts.size > 1), stops, int(stops.size > 1)
        kernel = segments_program()["count_live"]
        self._stream.launch_over(kernel, counts.size, removed, *bounds, earlier, counts.size, counts)
        return counts

    def locate(self, removed: Tombstones[GpuArray], ranks: GpuArray) -> GpuArray:
        positions = self._stream.empty(ranks.size, INT64)
        self._stream.launch_over(segments_program()["locate"], ranks.size, removed, ranks, ranks.size, positions)
        return positions

    def neighbours(
        self,
        segment: Segment[GpuArray],
        positions: GpuArray,
        groups: GpuArray | None,
        before: bool,
        with_keys: bool,
        best: Candidates[GpuArray] | None,
    ) -> Candidates[GpuArray]:
        stream, dtype, shape = self._stream, segment.keys.dtype, positions.shape
        found = best or Candidates(stream.empty(shape if with_keys else 0, dtype), stream.empty(shape, INT64))
        given = segment, positions, groups, positions.size, before, best is None
        kernel = segments_program(dtype)["neighbours"]
        stream.launch_over(kernel, positions.size, *given, found.keys if with_keys else None, found.rows)
        return found

    def choose(
        self,
        queries: GpuArray,
        before: Candidates[GpuArray] | None,
        after: Candidates[GpuArray] | None,
        rule: DistanceRule,
    ) -> GpuArray:
        rows, either = self._stream.empty(queries.shape, INT64), before or after
        assert either is not None
        given = queries, Wide.of(queries.dtype), before, after, Wide.of(either.keys.dtype), rule
        self._stream.launch_over(asof_program()["choose"], rows.size, *given, rows.size, rows)
        return rows
