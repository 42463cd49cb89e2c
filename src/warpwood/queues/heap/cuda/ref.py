"""Makes the value that ref.cuh reads."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import DType, GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.common.ref import pack_ref
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.refs import Ref
from warpwood.queues.heap.layout import PAYLOAD, SHARD, Heaps
from warpwood.queues.layout import HEADER, padding_code


class HeapRefData(NamedTuple):
    heaps: Heaps
    reservations: GpuArray
    offset: int
    padding_code: int


class CudaHeapRefs(CudaKernels):
    def ref(self, heaps: Heaps, dtype: DType, reservations: GpuArray) -> Ref:
        data = HeapRefData(heaps, reservations, encoding_of(dtype).offset, padding_code(dtype))
        types = {"Header": HEADER, "Shard": SHARD, "Node": heaps.node, "Payload": PAYLOAD}
        return pack_ref("HeapRef", "H", "HeapRefData", data, types, dtype)
