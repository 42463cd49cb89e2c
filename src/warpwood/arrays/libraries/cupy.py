"""CuPy arrays. CuPy also holds the GPU memory of callers who bring host data or JAX arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

from warpwood.arrays.libraries.base import NUMPY, REPLAYABLE, GpuMemory, Library, Replayable, row_span
from warpwood.arrays.memory import BORROWED, PER_THREAD, UNORDERED, Array, DType, GpuArray, HostArray, Shape


class CuPy(Library, Replayable):
    name = "cupy"

    def read(self, array: Any, name: str) -> Array:
        device = array.device.id
        if not array.flags.c_contiguous:
            with array.device:
                array = array.copy()
        elif array.data.ptr % array.itemsize:
            with array.device:
                array = array.reshape(-1).view(np.uint8).copy().view(array.dtype).reshape(array.shape)
        return GpuArray(array.data.ptr, array.shape, array.dtype, device, self.current_stream(device), array)

    def borrow(self, array: Any) -> GpuArray:
        """Another library's array, through DLPack, which makes the current stream wait until it is written."""
        borrowed = self.read(cupy.from_dlpack(array), "array")
        assert isinstance(borrowed, GpuArray)
        borrowed.stream = BORROWED
        return borrowed

    def writable(self, array: Any) -> Array | None:
        read = self.read(array, "out")
        return read if isinstance(read, GpuArray) and read.owner is array else None

    def rows_apart(self, array: Any) -> tuple[Any, int] | None:
        found = None if array.flags.c_contiguous else row_span(array.shape, array.strides, array.itemsize)
        return found and (cupy.ndarray(found[:1], array.dtype, array.data), found[1])

    def wrap(self, answer: Array, like: Any) -> Any:
        assert isinstance(answer, GpuArray)
        return answer.owner

    def on_host(self) -> Library:
        return NUMPY

    def gpu_memory(self) -> GpuMemory:
        return self

    def current_stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def keep_stream(self, device: int) -> object:
        return cupy.cuda.get_current_stream(device)

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        array = cupy.ndarray(shape, dtype)
        return GpuArray(array.data.ptr, shape, dtype, device, UNORDERED if stream == PER_THREAD else stream, array)

    def describe(self, array: Any) -> tuple[Any, ...] | None:
        memory = array.data
        device, address = memory.device_id, memory.ptr
        span = () if array.flags.c_contiguous else row_span(array.shape, array.strides, array.itemsize)
        if span is None or address % array.itemsize or device != cupy.cuda.runtime.getDevice():
            return None
        return cupy.cuda.get_current_stream(device).ptr, device, array.shape, array.dtype, span

    def address_of(self, array: Any) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[], Any]:
        return partial(cupy.ndarray, shape, dtype)

    def owners(self, offsets: Any, size: int) -> Any:
        with offsets.device:
            after = cupy.searchsorted(offsets.astype(np.int64), cupy.arange(size), side="right")
            return cupy.where(after < offsets.size, after - 1, -1)

    def to_numpy(self, array: Any) -> HostArray:
        return np.asarray(array.get())


REPLAYABLE[cupy.ndarray] = CuPy()
