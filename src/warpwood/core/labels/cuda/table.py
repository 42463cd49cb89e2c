"""Launches table.cu."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import BOOL, INT64, UINT32, UINT64, GpuArray
from warpwood.core.labels.layout import VACANT, HashTable
from warpwood.core.strings.keys import take_keys
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.protocols import MIX


class LabelsView(NamedTuple):
    words: GpuArray | None
    symbols: GpuArray | None
    offsets: GpuArray | None
    size: int


@cache
def program() -> Program:
    return Program("core/labels/cuda/table.cu", THREADS=256, VACANT=VACANT, FIRST_MIX=MIX[0])


class CudaLabels:
    def __init__(self, stream: CudaBackend) -> None:
        self._stream = stream

    def insert(
        self, labels: GpuArray | Keys[GpuArray], slots: int, seed: int, most_probes: int | None
    ) -> HashTable[GpuArray] | None:
        stream, flat = self._stream, self._flatten(labels)
        table = HashTable(labels, stream.filled(slots, UINT64, 0xFF), seed)
        too_full = None if most_probes is None else stream.filled(1, UINT32)
        stream.launch_over(program()["insert"], flat.size, table, flat, flat.size, most_probes or slots, too_full)
        return None if too_full is not None and stream.fetch(too_full)[0] else table

    def look_up(
        self, table: HashTable[GpuArray], queries: GpuArray | Keys[GpuArray], first: int, known: GpuArray | None
    ) -> GpuArray:
        stored, flat = self._flatten(table.labels), self._flatten(queries)
        numbers = self._stream.empty(flat.size, INT64)
        kernel = program()["look_up"]
        self._stream.launch_over(kernel, flat.size, table, stored, flat, flat.size, first, known, numbers)
        return numbers

    def take_strings(self, strings: Keys[GpuArray], rows: GpuArray) -> Keys[GpuArray]:
        return take_keys(self._stream, strings, rows)

    def flag_firsts(self, table: HashTable[GpuArray], count: int) -> GpuArray:
        flags = self._stream.filled(count, BOOL)
        self._stream.launch_over(program()["flag_firsts"], table.size, table, flags)
        return flags

    def sort_strings(self, strings: Keys[GpuArray]) -> GpuArray:
        stream, flat, count = self._stream, self._flatten(strings), strings.count
        order = stream.primitives.arange(count)
        for level in range(max(count - 1, 0).bit_length()):
            merged = stream.empty(count, INT64)
            stream.launch_over(program()["merge_runs"], count, flat, order, count, 1 << level, merged)
            order = merged
        return order

    def _flatten(self, labels: GpuArray | Keys[GpuArray]) -> LabelsView:
        if not isinstance(labels, Keys):
            return LabelsView(labels.view(UINT64), None, None, labels.size)
        assert labels.offsets is not None
        return LabelsView(None, labels.symbols, self._stream.convert(labels.offsets, INT64)[0], labels.count)
