"""A real GPU, through the CUDA driver. CuPy supplies the memory pool and pinned memory."""

from __future__ import annotations

import ctypes
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver as cu

from warpwood.arrays.libraries.cupy import CuPy
from warpwood.arrays.memory import UINT8, HostArray
from warpwood.devices.cuda.runtime.card import DRIVER_FUNCTIONS, INSTALL, Card
from warpwood.devices.cuda.runtime.compiler import cached_binary
from warpwood.devices.cuda.runtime.program import Program

OLDEST_ARCHITECTURE = 75
MEMORY_TYPE = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE

# The driver reports the end of a graph by calling a C function on a thread of its own, perhaps after Python has shut
# down. So that function is the release of one of CPython's plain locks, which needs no interpreter.
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_try_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
RELEASE_LOCK = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, ctypes.c_void_p).value


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise _error(status, function.__name__)
    return results[0] if results else None


def _error(status: Any, doing: str) -> Exception:
    kind = MemoryError if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
    return kind(f"{doing} failed with {status.name}")


def _count_cards() -> int:
    try:
        _call(cu.cuInit, 0)
        return int(cupy.cuda.runtime.getDeviceCount())
    except Exception as error:
        raise RuntimeError(
            f"no GPU can be used ({error}). It takes an NVIDIA card and driver, in a process that was not forked after "
            f"using CUDA; with those, {INSTALL}"
        ) from error


def current_index() -> int:
    _count_cards()
    return int(cupy.cuda.runtime.getDevice())


class DriverCard(Card):
    def __init__(self, index: int) -> None:
        super().__init__()
        if index >= (count := _count_cards()):
            raise RuntimeError(f"cuda:{index} does not exist; this process sees {count} GPU(s), numbered from 0")
        device = _call(cu.cuDeviceGet, index)
        major, minor, self.multiprocessors, self.cache_bytes, self.shared_bytes = (
            _call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            for name in (
                "COMPUTE_CAPABILITY_MAJOR",
                "COMPUTE_CAPABILITY_MINOR",
                "MULTIPROCESSOR_COUNT",
                "L2_CACHE_SIZE",
                "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
            )
        )
        self._architecture = 10 * major + minor
        if self._architecture < OLDEST_ARCHITECTURE:
            raise RuntimeError(f"cuda:{index} has compute capability {major}.{minor}; warpwood needs 7.5 or above")
        name = _call(cu.cuDeviceGetName, 128, device).partition(b"\0")[0].decode()
        self.description = (
            f"{name}, compute capability {major}.{minor}, {_call(cu.cuDeviceTotalMem, device) / 2**30:.0f} GiB"
        )
        self.index, self.library = index, CuPy()
        self._context = _call(cu.cuDevicePrimaryCtxRetain, device)
        self.context = int(self._context)
        flags = cu.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM.value
        self.driver_functions = [
            int(_call(cu.cuGetProcAddress, name.encode(), 12_000, flags)) for name in DRIVER_FUNCTIONS
        ]

    def enter(self) -> None:
        if status := cu.cuCtxPushCurrent(self._context)[0]:
            raise _error(status, "entering the GPU (CUDA does not survive a fork)")

    def leave(self) -> None:
        cu.cuCtxPopCurrent()

    def load(self, program: Program) -> dict[str, Any]:
        module = _call(cu.cuModuleLoadData, cached_binary(program, self._architecture))
        functions = {name: _call(cu.cuModuleGetFunction, module, name.encode()) for name in program.kernels}
        for function in functions.values() if program.shared_bytes else ():
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call(cu.cuFuncSetAttribute, function, limit, program.shared_bytes)
        return functions

    def resident_blocks(self, function: Any, program: Program) -> int:
        blocks = _call(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, program.threads, program.shared_bytes)
        return int(blocks * self.multiprocessors)

    def launch(self, function: Any, program: Program, blocks: int, stream: int, arguments: int, together: bool) -> None:
        threads, shared = program.threads, program.shared_bytes
        if together:
            status = cu.cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, arguments)[0]
        else:
            status = cu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, arguments, 0)[0]
        if status:
            raise _error(status, "a kernel launch")

    def fill(self, pointer: int, byte: int, nbytes: int, stream: int) -> None:
        _call(cu.cuMemsetD8Async, pointer, byte, nbytes, stream)

    def upload(self, pointer: int, host: HostArray, stream: int) -> None:
        _call(cu.cuMemcpyHtoDAsync, pointer, host.ctypes.data, host.nbytes, stream)

    def is_pinned(self, host: HostArray) -> bool:
        """The driver gives a type only to memory that it has pinned or manages, and 0 to any other."""
        return bool(_call(cu.cuPointerGetAttributes, 1, [MEMORY_TYPE], host.ctypes.data)[0])

    def download(self, host: HostArray, pointer: int, stream: int) -> None:
        _call(cu.cuMemcpyDtoHAsync, host.ctypes.data, pointer, host.nbytes, stream)

    def wait(self, stream: int) -> None:
        _call(cu.cuStreamSynchronize, stream)

    def wait_for_all(self) -> None:
        _call(cu.cuCtxSynchronize)

    def order(self, earlier: int, later: int) -> None:
        event = self.mark(earlier)
        _call(cu.cuStreamWaitEvent, later, event, 0)
        self.drop(event)

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        _call(cu.cuMemcpyDtoDAsync, target, source, nbytes, stream)

    def pinned(self, nbytes: int) -> HostArray:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), UINT8, nbytes)

    def is_capturing(self, stream: int) -> bool:
        status, capture = cu.cuStreamIsCapturing(stream)
        return bool(status or capture)

    def mark(self, stream: int, old: Any = None) -> Any:
        event = _call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING) if old is None else old
        _call(cu.cuEventRecord, event, stream)
        return event

    def wait_for_mark(self, mark: Any) -> None:
        mode = _call(cu.cuThreadExchangeStreamCaptureMode, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            _call(cu.cuEventSynchronize, mark)
        finally:
            _call(cu.cuThreadExchangeStreamCaptureMode, mode)

    def drop(self, mark: Any) -> None:
        _call(cu.cuEventDestroy, mark)

    def retire(self, mark: Any) -> bool:
        if cu.cuEventQuery(mark)[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
            return False
        self.drop(mark)
        return True

    def mark_graph(self, stream: int) -> Any:
        status, _, _, graph, *_ = cu.cuStreamGetCaptureInfo(stream)
        if status:
            raise _error(status, "capturing a graph")
        lock = _new_lock()
        _try_lock(lock, 0)
        flags = cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        owned = _call(cu.cuUserObjectCreate, lock, cu.CUhostFn(RELEASE_LOCK), 1, flags)
        _call(cu.cuGraphRetainUserObject, graph, owned, 1, cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
        return lock

    def retire_graph(self, mark: Any) -> bool:
        if not _try_lock(mark, 0):
            return False
        _free_lock(mark)
        return True
