"""The hash table that both devices build and read, and strings as the CPU finds them in Arrow's memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, A, DType, HostArray, Shape, plain
from warpwood.core.strings.sequences import Kind

VACANT = 2**64 - 1
VIEW_BYTES, LONGEST_INLINE = 16, 12  # of one of Arrow's string views, and of a string that lies within it


@dataclass(frozen=True)
class HashTable(Generic[A]):
    """Finds the first position of a label among `labels`, by linear probing.

    A slot holds the low half of a label's hash above that position, so a probe seldom reads the wrong label. The top
    half of the hash picks the first slot. Each table has its own random seed, so no input is slow in every table.
    """

    labels: Any  # 64-bit numbers or times, or strings as `Keys`
    slots: A  # uint64, or VACANT
    seed: int

    @property
    def size(self) -> int:
        return self.slots.size


def code_dtype(count: int) -> DType:
    """Return the dtype of codes for `count` labels. Narrow ones save memory, but each compiles its own kernels."""
    return np.dtype(np.int16) if count <= np.iinfo(np.int16).max else INT64


class Piece(NamedTuple):
    """Strings as bytes and offsets; or with no offsets, as the bytes of their views."""

    symbols: HostArray
    offsets: HostArray | None
    addresses: tuple[int, ...] = ()  # of the buffers that long views point into

    @property
    def size(self) -> int:
        return self.symbols.size // VIEW_BYTES if self.offsets is None else self.offsets.size - 1

    def rows(self, first: int, last: int) -> tuple[HostArray, HostArray]:
        """Return the symbols and the int64 offsets of these rows, as kernels take them. Views have empty offsets."""
        if self.offsets is None:
            return plain(self.symbols[first * VIEW_BYTES : last * VIEW_BYTES]), plain(np.empty(0, INT64))
        return plain(self.symbols), plain(self.offsets[first : last + 1].astype(INT64, copy=False))


def pieces_within(pieces: list[Piece], rows: slice) -> Iterator[tuple[Piece, int, int, slice]]:
    """Yield each piece that has some of these rows, where those start and stop in it, and their place among all."""
    start = 0
    for piece in pieces:
        first, last = max(rows.start - start, 0), min(rows.stop - start, piece.size)
        if first < last:
            yield piece, first, last, slice(start + first, start + last)
        start += piece.size


@dataclass(frozen=True)
class Chunks:
    """A long column of strings, left where it lies. The CPU can look these up; anything else needs a copy."""

    kind: Kind
    column: Any  # Arrow's, which owns the memory
    pieces: list[Piece]
    nulls: HostArray | None

    @property
    def count(self) -> int:
        return len(self.column)

    @property
    def shape(self) -> Shape:
        return (self.count,)
