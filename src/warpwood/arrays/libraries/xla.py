"""The buffers that XLA hands to a callback on a GPU. A call reads them as CuPy arrays, and answers into them.

Whatever a traced call allocates is either scratch or its answer, since it must also work in a CUDA graph. So XLA's own
buffers for the answer can stand in for the first allocations of their size, which mostly are the answer.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from warpwood.arrays.libraries import BY_TYPE
from warpwood.arrays.libraries.cupy import CuPy
from warpwood.arrays.libraries.jax import refuse_narrowing
from warpwood.arrays.memory import INT64, DType, GpuArray, Shape


class Argument(cupy.ndarray):  # type: ignore[misc]
    """Its type leads a call to the adapter below."""


class Xla(CuPy, threading.local):
    """Each thread's attributes are those of the callback that it is in."""

    narrows = False  # JAX will keep 32 bits of each int64
    unclaimed: list[Any]  # buffers for the answer

    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        if self.narrows and dtype == INT64:
            refuse_narrowing(dtype, bound)

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        if self.unclaimed and self.unclaimed[0].dtype == dtype and self.unclaimed[0].size == math.prod(shape):
            array = self.unclaimed.pop(0)
            array = array if array.shape == shape else array.reshape(shape)
            return GpuArray(array.data.ptr, shape, dtype, device, stream, array)
        return super().allocate(shape, dtype, device, stream)


_adapter = BY_TYPE[Argument] = Xla()


def _view(buffer: Any, shape: Shape, dtype: DType, device: int, kind: type = cupy.ndarray) -> Any:
    """A contiguous buffer as an array, for use on XLA's stream."""
    if 0 in shape:
        return kind(shape, dtype)
    pointer, nbytes = buffer.__cuda_array_interface__["data"][0], math.prod(shape) * dtype.itemsize
    return kind(shape, dtype, cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(pointer, nbytes, buffer, device), 0))


def answer_into(
    outputs: Sequence[tuple[Any, Shape, DType]],
    call: Callable[[list[Any]], list[Any]],
    inputs: Sequence[Any],
    device: int,
    stream: int,
    narrows: bool,
) -> None:
    """Makes the call on XLA's stream. Each output is a buffer, with the shape and dtype of its part of the answer."""
    with cupy.cuda.Device(device), _external(device, stream):
        arguments = [_view(buffer, tuple(buffer.shape), np.dtype(buffer.dtype), device, Argument) for buffer in inputs]
        targets = [_view(buffer, shape, dtype, device) for buffer, shape, dtype in outputs]
        _adapter.narrows, _adapter.unclaimed = narrows, targets.copy()
        try:
            parts = call(arguments)
        finally:
            _adapter.unclaimed = []
        _move_strays(parts, targets)


def _move_strays(parts: list[Any], targets: list[Any]) -> None:
    """Copies the parts that lie elsewhere, as bytes, since CuPy's conversions flush subnormals."""
    strays = [
        (cupy.asarray(part), target) for part, target in zip(parts, targets, strict=True) if not _fills(part, target)
    ]
    if len(targets) > 1:  # one part may lie in the buffer of another
        strays = [(part.copy(), target) for part, target in strays]
    for part, target in strays:
        assert part.nbytes == target.nbytes
        target.data.copy_from_device_async(cupy.ascontiguousarray(part).data, target.nbytes)


def _fills(part: Any, target: Any) -> bool:
    if part is target or not target.size:
        return True
    return isinstance(part, cupy.ndarray) and part.data.ptr == target.data.ptr and part.flags.c_contiguous


@lru_cache(maxsize=64)
def _external(device: int, stream: int) -> Any:
    """It is made on its device, and holds only the handle."""
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
