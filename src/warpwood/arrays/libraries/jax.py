"""JAX arrays. Those on a GPU cross to CuPy and back by DLPack, which orders the two libraries' streams."""

from __future__ import annotations

from typing import Any

import jax
import jax.extend.core
import numpy as np

from warpwood.arrays.libraries.base import GpuMemory, Library, Traced
from warpwood.arrays.memory import Array, DType, GpuArray, plain
from warpwood.system.forks import on_first_use

_find_top_trace = getattr(jax.extend.core, "find_top_trace", None) or jax.core.find_top_trace  # where older JAX has it


class Jax(Library):
    name = "jax"

    def read(self, array: Any, name: str) -> Array:
        # Inside jax.jit even the answer for a constant would go stale, when its structure changes.
        if isinstance(array, jax.core.Tracer) or self.is_tracing():
            raise Traced(f"{name} is being traced; make this call outside jax.jit, jax.vmap and jax.grad", "jax")
        device, *others = array.devices()
        if others:
            raise ValueError(f"{name} is spread over several devices; gather it on one with jax.device_put")
        if device.platform == "cpu":
            return plain(np.asarray(array))
        if device.platform != "gpu":
            raise TypeError(f"{name} is on {device}; warpwood runs on the CPU and on CUDA devices")
        return cupy_library().borrow(array)  # type: ignore[no-any-return]

    def is_tracing(self) -> bool:
        return type(_find_top_trace(())).__name__ != "EvalTrace"

    def wrap(self, answer: Array, like: Any) -> Any:
        # Without x64 both calls narrow int64 rows to int32, which check_answer has found to be safe.
        if isinstance(answer, GpuArray):
            # CuPy's pool knows nothing of XLA's stream, and could reuse the block while a read of it is queued there.
            lent = jax.dlpack.from_dlpack(answer.owner)
            return jax.numpy.array(lent, copy=True).block_until_ready()
        return jax.device_put(answer, jax.devices("cpu")[0] if like is None else like.device)

    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            refuse_narrowing(dtype, bound)

    def owners(self, offsets: Any, size: int) -> Any:
        after = jax.numpy.searchsorted(offsets, jax.numpy.arange(size, device=offsets.device), side="right")
        return jax.numpy.where(after < offsets.size, after - 1, -1).astype(int)

    def gpu_memory(self) -> GpuMemory:
        return cupy_library()  # type: ignore[no-any-return]


def refuse_narrowing(dtype: DType, bound: int) -> None:
    """For an answer of 64 bits, which JAX gets in 32."""
    advice = 'turn on jax.config.update("jax_enable_x64", True), or pass another library\'s array'
    if dtype.kind != "i":
        raise TypeError(f"the answer is {dtype}, which JAX would narrow; {advice}")
    if bound > 2**31:
        raise OverflowError(f"rows up to {bound - 1:,} do not fit in JAX's int32; {advice}")


@on_first_use
def cupy_library() -> Any:
    try:
        from warpwood.arrays.libraries.cupy import CuPy
    except ImportError as error:
        raise RuntimeError("JAX arrays on a GPU need CuPy: install warpwood's cuda12 or cuda13 extra") from error
    return CuPy()
