"""The two kinds of array that back ends see: NumPy's, and a plain description of GPU memory."""

from __future__ import annotations

import ctypes
import math
from functools import cache
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray  # Python cannot cache a look-up in NumPy's module
from numpy.typing import DTypeLike, NDArray

HostArray: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL, UINT8, INT32, UINT32, UINT64, INT64, FLOAT64 = (
    np.dtype(code) for code in ("?", "u1", "i4", "u4", "u8", "i8", "f8")
)

CACHE_LINE = 64  # bytes

# Kernels number keys, edges and the items of a row with 32 bits. The gap to 2^32 lets their loops overshoot.
MAX_ITEMS = 4_000_000_000

# The `stream` of memory whose owner may reuse it without regard to any stream that warpwood launches on.
UNORDERED = -1
BORROWED = -2  # likewise, and its owner cannot move or donate it until warpwood lets go
PER_THREAD = 2  # the handle that names a different stream in each thread


class GpuArray:
    """C-contiguous GPU memory, kept alive by `owner`. Once freed, it may be reused by later work on `stream`.

    The owner is another GpuArray, or else an array of the same shape and dtype in some library.
    """

    __slots__ = ("device", "dtype", "owner", "pointer", "shape", "size", "stream")

    def __init__(self, pointer: int, shape: Shape, dtype: DType, device: int, stream: int, owner: Any) -> None:
        self.pointer = pointer
        self.shape = shape
        self.size = math.prod(shape)
        self.dtype = dtype
        self.device = device
        self.stream = stream
        self.owner = owner

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, part: slice) -> GpuArray:
        """A run of consecutive items, counted as if the array were flat."""
        start, stop, _ = part.indices(self.size)
        pointer = self.pointer + start * self.dtype.itemsize
        return GpuArray(pointer, (stop - start,), self.dtype, self.device, self.stream, self)

    def reshape(self, shape: Shape | int) -> GpuArray:
        shape = (self.size,) if isinstance(shape, int) else shape
        return (
            self if shape == self.shape else GpuArray(self.pointer, shape, self.dtype, self.device, self.stream, self)
        )

    def view(self, dtype: DType) -> GpuArray:
        """The same items under another dtype of their width."""
        return GpuArray(self.pointer, self.shape, dtype, self.device, self.stream, self)


class DeviceArray(Protocol):
    """What code that serves both devices may ask of an array."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def __getitem__(self, part: slice, /) -> Self: ...
    def reshape(self, shape: Any, /) -> Self: ...
    def view(self, dtype: Any, /) -> Self: ...


Array: TypeAlias = HostArray | GpuArray
A = TypeVar("A", bound=DeviceArray)  # the array of one back end


def device_of(array: DeviceArray) -> str:
    return _name_of_gpu(array.device) if type(array) is GpuArray else "cpu"


@cache
def _name_of_gpu(index: int) -> str:
    return f"cuda:{index}"


def plain(array: HostArray) -> HostArray:
    """A read-only view that is contiguous, aligned and in native byte order; a copy only if it has to be."""
    flags = array.flags
    if type(array) is ndarray and flags.carray and array.dtype.isnative:  # `carray` includes writable
        view = array.view()
    elif not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        view = np.array(array, native, order="C").view()
    elif type(array) is ndarray:
        return array
    else:
        view = array.view(ndarray)
    view.setflags(False)  # type: ignore[call-arg]  # `write`, which takes three times as long to pass by name
    return view


def flat(array: HostArray) -> HostArray:
    """A flat, read-only view of an array that `plain` or a kernel has made. Numba compiles anew for a writable one."""
    view = array.ravel()
    view.setflags(False)  # type: ignore[call-arg]
    return view


def frozen(array: HostArray) -> HostArray:
    """An array as a structure keeps it on the host: read-only, but for records, which a queue changes in place."""
    return array if array.dtype.names else plain(array)


def aligned_empty(size: int, dtype: DTypeLike) -> HostArray:
    """An uninitialised array that starts on a cache line."""
    nbytes = size * np.dtype(dtype).itemsize
    block: Any = np.empty(nbytes + CACHE_LINE, UINT8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(block)) % CACHE_LINE  # far quicker than `block.ctypes`
    aligned: HostArray = block[start : start + nbytes].view(dtype)
    return aligned


def position(flat: int, shape: Shape) -> str:
    """A flat position written as the subscript that reaches it: "[3]", "[1, 2]", or nothing for a scalar."""
    return f"[{', '.join(str(index) for index in np.unravel_index(flat, shape))}]" if shape else ""


def transposition(shape: Shape, source: int, target: int) -> tuple[Shape, tuple[int, int, int]]:
    """Moving an axis to the end, or from there, transposes a batch of matrices. Both axes count from the front.

    It returns the new shape, and the number, height and width of those matrices.
    """
    first, cut = (source, source + 1) if source < target else (target, source)
    outer, rows, columns = shape[:first], shape[first:cut], shape[cut:]
    return outer + columns + rows, (math.prod(outer), math.prod(rows), math.prod(columns))
