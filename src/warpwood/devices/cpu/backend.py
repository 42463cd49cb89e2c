"""The CPU's `Backend`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import CACHE_LINE, FLOAT64, UINT8, DeviceArray, DType, GpuArray, HostArray, Shape, plain
from warpwood.arrays.order import is_float
from warpwood.devices.cpu import primitives
from warpwood.devices.cpu.convert import convert
from warpwood.devices.protocols import Primitives, RangeCheck

FEW_INTEGERS = 64  # up to this many, Python checks their range faster than three reductions of NumPy's start


class CpuBackend:
    is_gpu = False
    placeholders: Library | None = None
    primitives: Primitives[HostArray] = primitives

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """Nothing is held between calls."""

    def put(self, array: DeviceArray) -> HostArray:
        assert isinstance(array, np.ndarray)
        return plain(array)

    def fetch(self, array: HostArray) -> HostArray:
        return array

    def fetch_into(self, array: HostArray, host: HostArray) -> None:
        self.copy(array, host)

    def end_build(self) -> None:
        pass

    def wait(self) -> None:
        """Kernels have finished when they return."""

    def follow(self, stream: int | None) -> None:
        """Calls are already in order."""

    def can_read(self, array: GpuArray) -> bool:
        return False

    def zeros(self, nbytes: int) -> HostArray:
        """The system supplies each page when it is first used."""
        block = np.zeros(nbytes + CACHE_LINE, UINT8)
        return block[-block.ctypes.data % CACHE_LINE :][:nbytes]

    def is_capturing(self) -> bool:
        return False

    def keep_for_replay(self, layout: object) -> None:
        """Nothing is captured on the CPU."""

    def empty(self, shape: Shape | int, dtype: DType) -> HostArray:
        return np.empty(shape, dtype)

    def copy(self, source: HostArray, target: HostArray) -> None:
        target.reshape(-1).view(UINT8)[: source.nbytes] = source.ravel().view(UINT8)

    def convert(self, values: Any, dtype: DType) -> tuple[HostArray, HostArray | None]:
        return (values, None) if values.dtype is dtype else convert(values, dtype)

    def check_range(self, values: HostArray, most: float, least: float = 0) -> RangeCheck:
        if not values.size:
            return RangeCheck(None)
        if values.size <= FEW_INTEGERS and values.dtype.kind in "iu":
            integers = values.ravel().tolist()
            if min(integers) >= least and (largest := max(integers)) <= most:
                return RangeCheck(None, None, float(largest), float(sum(integers)))
        values = values.reshape(-1).astype(FLOAT64, copy=False) if is_float(values.dtype) else values.reshape(-1)
        largest = values.max().item()
        if not (values.min().item() >= least and largest <= most):
            index = int(np.argmin((values >= least) & (values <= most)))
            return RangeCheck(index, values[index].item())
        with np.errstate(over="ignore", invalid="ignore"):
            return RangeCheck(None, None, float(largest), float(values.sum(dtype=FLOAT64)))
