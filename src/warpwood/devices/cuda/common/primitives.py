"""Launches primitives.cu and primitives_keys.cu."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT64, DType, GpuArray, Shape
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.common import numbers, radix
from warpwood.devices.cuda.runtime.program import WARP, Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.protocols import NO_ROW

THREADS = 256
SHORTEST_SPAN = 512  # of counts, for one warp of a running sum
SPAN_BLOCKS_PER_MULTIPROCESSOR = 4


class Operand(NamedTuple):
    items: GpuArray | None
    step: int
    constant: int


class Spans(NamedTuple):
    counts: GpuArray
    are_bytes: bool
    size: int
    length: int
    totals: GpuArray


@cache
def program() -> Program:
    return Program("devices/cuda/common/primitives.cu", THREADS=THREADS, NO_ROW=NO_ROW)


@cache
def keys_program(dtype: DType) -> Program:
    return Program("devices/cuda/common/primitives_keys.cu", THREADS=THREADS, **key_settings(dtype))


class CudaPrimitives(CudaKernels):
    def encode(self, keys: GpuArray, reverse: bool = False) -> GpuArray:
        codes = self._stream.empty(keys.size, encoding_of(keys.dtype).code)
        self._stream.launch_over(keys_program(keys.dtype)["encode_keys"], keys.size, keys, keys.size, reverse, codes)
        return codes

    def decode(self, codes: GpuArray, dtype: DType) -> GpuArray:
        keys = self._stream.empty(codes.size, dtype)
        self._stream.launch_over(keys_program(dtype)["decode_keys"], keys.size, codes, keys.size, keys)
        return keys

    def is_nan(self, keys: GpuArray) -> GpuArray:
        flags = self._stream.empty(keys.size, BOOL)
        self._stream.launch_over(keys_program(keys.dtype)["is_nan"], keys.size, keys, keys.size, flags)
        return flags

    def argsort(self, keys: GpuArray, reverse: bool = False) -> GpuArray:
        return numbers.convert(self._stream, radix.sort(self._stream, keys, reverse=reverse)[1], INT64)[0]

    def take(self, values: GpuArray, positions: GpuArray, fill: object = 0) -> GpuArray:
        taken = self._stream.empty(positions.shape + values.shape[1:], values.dtype)
        bits = encoding_of(values.dtype).code
        given = values.view(bits), math.prod(values.shape[1:]), positions, taken.size
        filler = 0 if type(fill) is int and not fill else int(np.array(fill, values.dtype).view(bits))
        self._stream.launch_over(keys_program(bits)["take"], taken.size, *given, filler, taken.view(bits))
        return taken

    def take_rows(self, rows: GpuArray, positions: GpuArray) -> GpuArray:
        taken = self._stream.empty(positions.shape, INT64)
        self._stream.launch_over(program()["take_rows"], taken.size, rows, rows.size, positions, taken.size, taken)
        return taken

    def scatter(self, values: GpuArray, positions: GpuArray, target: GpuArray) -> None:
        bits, count = encoding_of(values.dtype).code, positions.size
        kernel = keys_program(bits)["scatter"]
        self._stream.launch_over(kernel, count, values.view(bits), positions, count, target.view(bits))

    def arange(self, count: int, first: int = 0, step: int = 1) -> GpuArray:
        numbers = self._stream.empty(count, INT64)
        self._stream.launch_over(program()["arange"], count, first, step, count, numbers)
        return numbers

    def full(self, shape: Shape | int, value: object, dtype: DType) -> GpuArray:
        items, bits = self._stream.empty(shape, dtype), encoding_of(dtype).code
        pattern = int(np.array(value, dtype).view(bits))
        self._stream.launch_over(keys_program(bits)["fill"], items.size, pattern, items.size, items.view(bits))
        return items

    def add(self, numbers: GpuArray, more: GpuArray | int) -> GpuArray:
        return self._elementwise("add", numbers, more, INT64)

    def subtract(self, numbers: GpuArray, less: GpuArray) -> GpuArray:
        return self._elementwise("subtract", numbers, less, INT64)

    def minimum(self, numbers: GpuArray, most: int) -> GpuArray:
        return self._elementwise("minimum", numbers, most, INT64)

    def is_below(self, numbers: GpuArray, bound: int) -> GpuArray:
        return self._elementwise("is_below", numbers, bound, BOOL)

    def pair(self, high: GpuArray, low: GpuArray) -> GpuArray:
        return self._elementwise("pair", high, low, INT64)

    def blank(self, numbers: GpuArray, flags: GpuArray, fill: int = -1) -> GpuArray:
        blanked, count = self._stream.empty(numbers.shape, INT64), numbers.size
        flag_step = int(flags.size > 1)
        self._stream.launch_over(program()["blank"], count, numbers, flags.view(UINT8), flag_step, fill, count, blanked)
        return blanked

    def run_starts(self, numbers: GpuArray) -> GpuArray:
        flags = self._stream.empty(numbers.size, BOOL)
        self._stream.launch_over(program()["run_starts"], flags.size, numbers, flags.size, flags)
        return flags

    def nonzero(self, flags: GpuArray) -> GpuArray:
        blocks, spans = self._sum_spans(flags)
        positions = self._stream.empty(int(self._stream.fetch(spans.totals).sum()), INT64)
        self._stream.launch(program()["list_flagged"], blocks, spans, positions)
        return positions

    def offsets(self, counts: GpuArray) -> GpuArray:
        (blocks, spans), offsets = self._sum_spans(counts), self._stream.empty(counts.size + 1, INT64)
        self._stream.launch(program()["running_sums"], blocks, spans, offsets)
        return offsets

    def expand(self, offsets: GpuArray, total: int, starts: GpuArray | None) -> GpuArray:
        expanded = self._stream.empty(total, INT64)
        self._stream.launch_over(program()["expand"], total, offsets, offsets.size - 1, starts, total, expanded)
        return expanded

    def sum_groups(self, weights: GpuArray, groups: GpuArray) -> GpuArray | int:
        stream, count = self._stream, weights.size
        sums, overflowed = stream.filled(count, weights.dtype), stream.filled(1, UINT64)
        given = weights, weights.dtype == INT64, groups, self.argsort(groups), count
        stream.launch_over(program()["sum_groups"], count, *given, sums, overflowed)
        group = int(stream.fetch(overflowed)[0]) - 1
        return sums if group < 0 else group

    def _sum_spans(self, counts: GpuArray) -> tuple[int, Spans]:
        """Returns the number of blocks too."""
        stream, count, warps = self._stream, counts.size, THREADS // WARP
        blocks = min(count // (warps * SHORTEST_SPAN) + 1, SPAN_BLOCKS_PER_MULTIPROCESSOR * stream.card.multiprocessors)
        length, totals = -(-count // (blocks * warps * WARP)) * WARP, stream.empty(blocks * warps, INT64)
        spans = Spans(counts, counts.dtype.itemsize == 1, count, length, totals)
        stream.launch(program()["sum_spans"], blocks, spans)
        return blocks, spans

    def _elementwise(self, kernel: str, firsts: GpuArray, second: GpuArray | int, dtype: DType) -> GpuArray:
        operand = Operand(second, int(second.size > 1), 0) if isinstance(second, GpuArray) else Operand(None, 0, second)
        result = self._stream.empty(firsts.shape, dtype)
        self._stream.launch_over(program()[kernel], result.size, firsts, operand, result.size, result)
        return result
