"""torch tensors. GPU work uses their raw pointers and torch's own pool: DLPack costs more than a launch."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from warpwood.arrays.libraries.base import GpuMemory, Library
from warpwood.arrays.memory import Array, DType, GpuArray, HostArray, Shape, plain
from warpwood.arrays.order import NUMPY_NUMBERS, is_bfloat16

TO_TORCH = {dtype: getattr(torch, dtype.name) for dtype in NUMPY_NUMBERS}
FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}

# What torch's own compiler allocates with, on the current GPU. It skips the parsing and dispatch of torch.empty.
_empty_here = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", None)
# Likewise; torch.cuda.current_stream costs as much as a launch. A build without CUDA lacks it.
_raw_stream: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", int)


@lru_cache(maxsize=256)
def _sizes_and_strides(shape: Shape) -> tuple[Shape, Shape]:
    sizes = tuple(map(int, shape))
    return sizes, tuple(math.prod(sizes[axis + 1 :]) or 1 for axis in range(len(sizes)))


@cache
def _has_one_gpu() -> bool:
    return bool(torch.cuda.device_count() == 1)


def _bfloat16() -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    FROM_TORCH[torch.bfloat16], TO_TORCH[dtype] = dtype, torch.bfloat16
    return dtype


class Torch(Library):
    def read(self, array: Any, name: str) -> Array:
        dtype = FROM_TORCH.get(array.dtype)
        if dtype is None and array.dtype == torch.bfloat16:
            dtype = _bfloat16()
        if dtype is None or array.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor of real numbers, not {array.dtype} in {array.layout}")
        if array.is_cuda:
            array = array.contiguous()
            device = array.get_device()
            return GpuArray(array.data_ptr(), tuple(array.shape), dtype, device, _raw_stream(device), array)
        if not array.is_cpu:
            raise TypeError(f"{name} is on {array.device}; warpwood runs on the CPU and on CUDA devices")
        return plain(self.to_numpy(array))

    def writable(self, array: Any) -> Array | None:
        if not array.is_contiguous() or self.needs_gradient(array):
            return None
        return self.read(array, "out") if array.is_cuda else self.to_numpy(array)

    def give(self, answer: Array, like: Any) -> Any:
        if isinstance(answer, GpuArray):
            return answer.owner
        if is_bfloat16(answer.dtype):
            return torch.from_numpy(answer.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(answer)

    def gpu_memory(self) -> GpuMemory:
        return self

    def current_stream(self, device: int) -> int:
        return _raw_stream(device)

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        theirs = TO_TORCH.get(dtype) or getattr(torch, dtype.name)
        try:
            if _empty_here is not None and (_has_one_gpu() or torch._C._cuda_getDevice() == device):
                tensor = _empty_here(*_sizes_and_strides(shape), theirs)
            else:
                tensor = torch.empty(shape, dtype=theirs, device=device)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return GpuArray(tensor.data_ptr(), shape, dtype, device, stream, tensor)

    def to_numpy(self, array: Any) -> HostArray:
        if array.dtype == torch.bfloat16:
            return np.asarray(self.to_numpy(array.detach().view(torch.int16)).view(_bfloat16()))
        return np.asarray(array.numpy(force=True))

    def copy(self, array: Any) -> Any:
        return array.clone()

    def needs_gradient(self, array: Any) -> bool:
        return bool(array.requires_grad and torch.is_grad_enabled())
