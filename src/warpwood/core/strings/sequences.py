"""A caller's strings or integer sequences, as one flat array of symbols cut into pieces."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal

import numpy as np

from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import INT64, UINT8, A, Array, GpuArray, HostArray, Shape, plain
from warpwood.system.forks import blocks_forks

Kind = Literal["text", "bytes", "integer sequences"]
MAX_SYMBOL = 2**31 - 1


@dataclass(slots=True)
class Keys(Generic[A]):
    """Strings or sequences. Key i is symbols[offsets[i]:offsets[i + 1]], or the i-th run of `width` symbols.

    On the host, the arrays are as `plain` returns them, and `symbols` is flat if there are offsets.
    """

    symbols: A
    offsets: A | None
    width: int
    count: int
    nulls: A | None

    @property
    def symbol_count(self) -> int:
        return self.symbols.size

    def with_nulls(self, nulls: A | None) -> Keys[A]:
        return Keys(self.symbols, self.offsets, self.width, self.count, nulls)


class Sequences(Keys[Any]):
    """A caller's keys, with what else a call must know of them. The kernels of their device take them as they are."""

    is_ascii = False  # whether it is known to hold only ASCII

    def __init__(
        self,
        kind: Kind | None,
        shape: Shape,
        symbols: Array,
        offsets: Array | None,
        nulls: Array | None = None,
        library: Library = NUMPY,
        source: Any = None,
    ) -> None:
        self.kind = kind  # None for a list that is empty or all null
        self.shape = shape  # of the batch, with one entry for each sequence
        self.symbols, self.offsets, self.nulls = symbols, offsets, nulls
        self.width, self.count = symbols.shape[-1] if offsets is None else 0, math.prod(shape)
        self.library, self.source = library, source
        self.on_gpu = type(symbols) is GpuArray  # whether the caller has it there; if so, answers go there

    @property
    def has_wide_characters(self) -> bool:
        """Whether it is text in which a character may take several bytes."""
        return self.kind == "text" and not self.is_ascii

    @property
    def array(self) -> Array:
        """The array that decides which device the batch is on."""
        symbols: Array = self.symbols
        return symbols

    def move_arrays(self, move: Callable[[Array], Array]) -> None:
        self.symbols = move(self.symbols)
        self.offsets = None if self.offsets is None else move(self.offsets)
        self.nulls = None if self.nulls is None else move(self.nulls)


class OneString(Sequences):
    """One `str` or `bytes`. Its arrays cost as much as a look-up, so they are made only for a kernel that asks."""

    shape, width, count, nulls = (), 0, 1, None
    library, source, on_gpu = NUMPY, None, False

    def __init__(self, kind: Kind, content: bytes) -> None:
        self.kind, self.content = kind, content

    @property
    def symbols(self) -> HostArray:
        return np.frombuffer(self.content, UINT8)

    @property
    def offsets(self) -> HostArray:  # type: ignore[override]
        return _offsets_of_one(len(self.content))

    @property
    def symbol_count(self) -> int:
        return len(self.content)

    @property
    def is_ascii(self) -> bool:  # type: ignore[override]
        return self.content.isascii()


@lru_cache(maxsize=1024)
def _offsets_of_one(length: int) -> HostArray:
    return plain(np.array([0, length], INT64))


@blocks_forks
def to_arrow_strings(kind: str | None, symbols: HostArray, offsets: HostArray, nulls: HostArray | None) -> Any:
    import pyarrow as pa

    validity = None
    if nulls is not None and np.count_nonzero(nulls):
        validity = pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets.astype(INT64, copy=False)), pa.py_buffer(symbols)]
    return pa.Array.from_buffers(pa.large_binary() if kind == "bytes" else pa.large_string(), len(offsets) - 1, buffers)
