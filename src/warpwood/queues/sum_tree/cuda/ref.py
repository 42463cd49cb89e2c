"""Makes the value that ref.cuh reads."""

from __future__ import annotations

from warpwood.devices.cuda.common.ref import pack_ref
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.refs import Ref
from warpwood.queues.layout import HEADER
from warpwood.queues.sum_tree.layout import Sums


class CudaSumRefs(CudaKernels):
    def ref(self, sums: Sums) -> Ref:
        return pack_ref("SumTreeRef", "S", "Sums", sums, {"Header": HEADER})
