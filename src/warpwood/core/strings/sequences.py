"""A caller's strings or integer sequences, as one flat array of symbols cut into pieces."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal

import numpy as np

from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import INT64, A, Array, HostArray, Shape
from warpwood.system.forks import blocks_forks

Kind = Literal["text", "bytes", "integer sequences"]
MAX_SYMBOL = 2**31 - 1


@dataclass(slots=True)
class Sequences:
    kind: Kind | None  # None for a list that is empty or all null
    shape: Shape  # of the batch, with one entry for each sequence
    symbols: Array
    offsets: Array | None  # sequence i is symbols[offsets[i]:offsets[i + 1]]; None if each is a row of `symbols`
    nulls: Array | None = None
    library: Library = NUMPY
    source: Any = None
    on_gpu: bool = False  # whether the caller has it on a GPU; if so, answers go there

    @property
    def array(self) -> Array:
        """The array that decides which device the batch is on."""
        return self.symbols

    def move_arrays(self, move: Callable[[Array], Array]) -> None:
        self.symbols = move(self.symbols)
        self.offsets = None if self.offsets is None else move(self.offsets)
        self.nulls = None if self.nulls is None else move(self.nulls)

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(slots=True)
class Keys(Generic[A]):
    """Strings or sequences. Key i is symbols[offsets[i]:offsets[i + 1]], or the i-th run of `width` symbols."""

    symbols: A
    offsets: A | None
    width: int
    count: int
    nulls: A | None


@blocks_forks
def to_arrow_strings(kind: str | None, symbols: HostArray, offsets: HostArray, nulls: HostArray | None) -> Any:
    import pyarrow as pa

    validity = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets.astype(INT64, copy=False)), pa.py_buffer(symbols)]
    return pa.Array.from_buffers(pa.large_binary() if kind == "bytes" else pa.large_string(), len(offsets) - 1, buffers)
