"""A GPU's `Backend`."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.convert import convert
from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import DeviceArray, DType, GpuArray
from warpwood.devices.cuda.common import numbers
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.devices.protocols import RangeCheck


class CudaBackend(Stream):
    __slots__ = ()

    is_gpu = True
    placeholders: Library | None = None

    @property
    def primitives(self) -> CudaPrimitives:
        return CudaPrimitives(self)

    def convert(self, values: DeviceArray, dtype: DType) -> tuple[GpuArray, GpuArray | None]:
        if values.dtype is dtype or values.dtype == dtype:
            return self.put(values), None
        if values.dtype.kind not in "mM":
            return numbers.convert(self, self.put(values), dtype)
        assert isinstance(values, np.ndarray)  # no GPU array library has times
        converted, fits = convert(values, dtype)
        return self.put(converted), None if fits is None else self.put(fits)

    def check_range(self, values: GpuArray, most: float, least: float = 0) -> RangeCheck:
        return numbers.check_range(self, values, least, most)
