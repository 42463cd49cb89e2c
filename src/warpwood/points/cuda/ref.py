"""Makes the value that ref.cuh reads."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import GpuArray
from warpwood.devices.cuda.common.ref import pack_ref
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.refs import Ref
from warpwood.points.layout import LARGEST, KDArrays


class PointsRefData(NamedTuple):
    tree: KDArrays[GpuArray]
    largest: float


class CudaPointsRefs(CudaKernels):
    def ref(self, tree: KDArrays[GpuArray]) -> Ref:
        data = PointsRefData(tree, LARGEST[tree.dtype])
        return pack_ref(
            "PointsRef", "P", "PointsRefData", data, {"Coordinate": tree.dtype}, tree.dtype, tree.space.dims
        )
