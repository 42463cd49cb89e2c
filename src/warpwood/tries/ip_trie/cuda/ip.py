"""Launches ip.cu."""

from __future__ import annotations

from functools import cache

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT64, DType, GpuArray, Shape
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.protocols import NO_ROW
from warpwood.tries.ip_trie.layout import Addresses, AddressRanges


@cache
def program(offset: DType = INT64) -> Program:
    return Program("tries/ip_trie/cuda/ip.cu", THREADS=256, Offset=offset, NO_ROW=NO_ROW)


class CudaAddressKernels(CudaKernels):
    def parse(self, strings: Keys[GpuArray], networks: bool) -> Addresses[GpuArray]:
        assert strings.offsets is not None
        stream, count = self._stream, strings.count
        parsed = stream.empty((count, 2), UINT64), stream.empty(count, np.dtype("i1")), stream.empty(count, UINT8)
        given = strings.symbols, strings.offsets, strings.nulls, count, networks
        stream.launch_over(program(strings.offsets.dtype)["parse"], count, *given, *parsed)
        return Addresses(*parsed)

    def find4(self, ranges: AddressRanges[GpuArray], addresses: GpuArray, fits: GpuArray | None) -> GpuArray:
        return self._find("find4", addresses.shape, ranges, addresses, fits)

    def find6(self, ranges: AddressRanges[GpuArray], addresses: GpuArray) -> GpuArray:
        return self._find("find6", addresses.shape[:-1], ranges, addresses)

    def find(self, ranges: AddressRanges[GpuArray], strings: Keys[GpuArray], shape: Shape) -> tuple[GpuArray, GpuArray]:
        addresses = self.parse(strings, networks=False)
        return self._find("find", shape, ranges, addresses.halves, addresses.families), addresses.families

    def _find(self, name: str, shape: Shape, *given: object) -> GpuArray:
        rows = self._stream.empty(shape, INT64)
        self._stream.launch_over(program()[name], rows.size, *given, rows.size, rows)
        return rows
