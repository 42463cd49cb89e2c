"""What warpwood asks of an array library. The defaults are NumPy's."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from warpwood.arrays.memory import INT64, Array, DType, GpuArray, HostArray, Shape, plain


class Traced(TypeError):
    """An array has no values to read, because `library` is tracing it. A call that can be traced catches this."""

    def __init__(self, message: str, library: str = "") -> None:
        super().__init__(message)
        self.library = library


class GpuMemory(Protocol):
    """A library's streams and memory pool. Working in the caller's keeps calls ordered and lets a graph hold them."""

    def current_stream(self, device: int) -> int: ...

    def keep_stream(self, device: int) -> object:
        """Returns whatever must be held so that the current stream is not destroyed."""

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        """Uninitialised memory for use on `stream`, the current one; MemoryError if there is none."""


class Replayable(ABC):
    """What a replay needs of a library of GPU arrays. What runs at each replay must take well under a microsecond."""

    @abstractmethod
    def describe(self, array: Any) -> tuple[Any, ...] | None:
        """Returns all that the work of a call depends on, but for the address. It starts with the stream and the card.

        It returns None unless kernels can read the array as it is, or by `rows_apart`, and nothing else need be done.
        """

    def matcher(self, array: Any) -> Callable[[Any], bool]:
        """Returns a test of whether another array of its type has the same description."""
        description = self.describe(array)
        return lambda other: self.describe(other) == description

    def is_on_gpu(self, array: Any) -> bool:
        return True

    @abstractmethod
    def address_of(self, array: Any) -> int: ...

    @abstractmethod
    def allocator(self, shape: Shape, dtype: DType) -> Callable[[], Any]:
        """Returns a function that makes an uninitialized array on the current GPU."""


REPLAYABLE: dict[type, Any] = {}  # by type of array: its `Library`, which is also `Replayable`


class Autograd(Protocol):
    """Answers made by a library's own operations, from what a kernel found. All arrays are the library's."""

    xp: Any  # the library's module, for the functions that torch and jax.numpy name alike

    def constant(self, array: Any) -> Any:
        """The same values, through which no gradient flows."""

    def refusal(self, array: Any, message: str) -> Any:
        """A zero to add to an answer that depends on `array`. Asking for that gradient raises TypeError(message)."""

    def cast(self, array: Any, dtype: Any) -> Any:
        """To one of the library's own dtypes."""

    def gather(self, values: Any, axis: int, indices: Any) -> Any: ...

    def pick(self, values: Any, axis: int, indices: Any, fill: float) -> Any:
        """As `gather`, with `fill` for an index of -1."""

    def take(self, values: Any, rows: Any, fill: Any) -> Any:
        """Along the first axis, with `fill` for a row of -1."""

    def mask(self, logits: Any, mask: Callable[[Any], Any], out: Any) -> Any:
        """`mask` gives -inf in the same places whatever the logits. `out` may be None."""


class Library:
    name: str | None = None  # of its package; None for NumPy
    recorder: Any = None  # the back end that writes down all work on these arrays, if they are placeholders

    def read(self, array: Any, name: str) -> Array:
        """The array's items, contiguous and aligned, without waiting for a GPU."""
        return plain(array)

    def writable(self, array: Any) -> Array | None:
        """The array's own memory, if a kernel can write to it as it is."""
        return array if isinstance(array, np.ndarray) and array.flags.carray else None

    def rows_apart(self, array: Any) -> tuple[Any, int] | None:
        """For a view whose rows are contiguous but have gaps: a flat view from its first item to its last, and the
        number of items from one row to the next. None for any other array."""
        if type(array) is not np.ndarray or not (array.flags.aligned and array.dtype.isnative):
            return None
        found = row_span(array.shape, array.strides, array.itemsize)
        return found and (np.lib.stride_tricks.as_strided(array, found[:1], (array.itemsize,)), found[1])

    def wrap(self, answer: Array, like: Any) -> Any:
        """An answer as the library's own array, on the device of `like`. On a GPU it comes from `gpu_memory`."""
        assert isinstance(answer, np.ndarray)
        return answer if answer.ndim else answer[()]

    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        """Refuses, before any work, an answer that the library would narrow. Integers stay below `bound`."""

    def on_host(self) -> Library:
        """The library that takes this one's answers when they are on the host."""
        return self

    def gpu_memory(self) -> GpuMemory:
        raise TypeError("NumPy arrays do not live on a GPU")

    def to_numpy(self, array: Any) -> HostArray:
        kept: HostArray = np.asanyarray(array)  # a masked array stays one
        return kept

    def copy(self, array: Any) -> Any:
        return array.copy()

    def differences(self, offsets: Any) -> Any:
        return offsets[1:] - offsets[:-1]

    def owners(self, offsets: Any, size: int) -> Any:
        """For each position below `size`, the list that holds it, or -1."""
        owners = np.bincount(offsets.astype(INT64, copy=False), minlength=size + 1)[:size]  # lists that start there
        owners[:1] -= 1
        np.cumsum(owners, out=owners)
        owners[offsets[-1] :] = -1
        return owners

    def note_write(self, array: Any) -> None:
        """Tells the library that a kernel has written to the memory that `writable` gave."""

    def is_tracing(self) -> bool:
        """Whether the library is tracing or transforming the function that this thread is in."""
        return False

    def autograd(self, *arrays: Any) -> Autograd | None:
        """The way to make an answer from the values of these arrays, if one of them must pass on its gradient."""
        return None


def row_span(shape: Shape, strides: Shape, item: int) -> tuple[int, int] | None:
    """The two sizes of `Library.rows_apart`. `item` is the size of an item, in the unit of the strides."""
    leading = [(size, stride) for size, stride in zip(shape[:-1], strides[:-1], strict=True) if size != 1]
    if not leading or 0 in shape or (shape[-1] > 1 and strides[-1] != item):
        return None
    stride, rest = divmod(leading[-1][1], item)
    is_even = all(outer == size * inner for (_, outer), (size, inner) in pairwise(leading))
    return (
        ((math.prod(shape[:-1]) - 1) * stride + shape[-1], stride)
        if is_even and not rest and stride > shape[-1]
        else None
    )


NUMPY = Library()
