"""Makes the value that ref.cuh reads."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import GpuArray
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.common.ref import pack_ref
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.refs import Ref
from warpwood.trees.search_tree.layout import Segments, Tombstones, TreeLayout


class TreeRefData(NamedTuple):
    large: TreeLayout[GpuArray]
    large_removed: Tombstones[GpuArray] | None
    recent: TreeLayout[GpuArray] | None
    recent_removed: Tombstones[GpuArray] | None
    offset: int


class CudaTreeRefs(CudaKernels):
    def ref(self, segments: Segments[GpuArray]) -> Ref:
        (large, *small), (code, offset, _) = segments.parts, encoding_of(segments.dtype)
        recent, removed = (small[0].keys, small[0].removed) if small else (None, None)
        data = TreeRefData(large.keys, large.removed, recent, removed, offset)
        return pack_ref("TreeRef", "T", "TreeRefData", data, {"Bits": code}, segments.dtype)
