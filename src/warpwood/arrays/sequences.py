"""A caller's strings or integer sequences, as one flat array of symbols cut into pieces."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from warpwood.arrays.libraries import NUMPY, library_of
from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import INT64, UINT8, Array, Shape, plain
from warpwood.arrays.numbers import read_integers
from warpwood.arrays.order import INTEGERS
from warpwood.arrays.ragged import Ragged

Kind = Literal["text", "bytes", "integer sequences"]
MAX_SYMBOL = 2**31 - 1
# Up to here, joining a list of text is about as fast as Arrow's first reading of it, which also imports pandas.
# The characters are judged from a sample, since counting them all would add a quarter to the time.
JOINED_STRINGS, JOINED_CHARACTERS, SAMPLED_STRINGS = 1 << 20, 1 << 24, 64


@dataclass(slots=True)
class Sequences:
    kind: Kind | None  # None for a list that is empty or all null
    shape: Shape  # of the batch: one entry a sequence
    symbols: Array
    offsets: Array | None  # sequence i is symbols[offsets[i]:offsets[i + 1]]; None if all are of one `width`
    nulls: Array | None = None
    library: Library = NUMPY
    source: Any = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        return self.symbols.shape[-1] if self.offsets is None else 0


def read_sequences(data: Any, name: str) -> Sequences:
    if isinstance(data, Ragged):
        return _read_ragged(data, name)
    if type(data) in (str, list):
        with contextlib.suppress(TypeError, UnicodeError):  # the general reader takes the rest, and explains errors
            if (text := _read_text(data)) is not None:
                return text
    library = library_of(data)
    if library is None or (library is NUMPY and data.dtype.kind in "OUST"):
        from warpwood.arrays.arrow_sequences import read_through_arrow

        return read_through_arrow(data, name)
    batch = read_integers(data, name)
    if not batch.values.shape:
        raise TypeError(f"{name} is one integer, not a sequence of them")
    return Sequences("integer sequences", batch.values.shape[:-1], batch.values, None, None, library, data)


def _read_text(data: str | list[Any]) -> Sequences | None:
    if isinstance(data, str):
        encoded = data.encode()
        return Sequences("text", (), np.frombuffer(encoded, UINT8), plain(np.array([0, len(encoded)], INT64)))
    count = len(data)
    stride = count // SAMPLED_STRINGS + 1
    if not 0 < count <= JOINED_STRINGS or stride * sum(map(str.__len__, data[::stride])) > JOINED_CHARACTERS:
        return None
    encoded = "\0".join(data).encode()
    is_mark = np.frombuffer(encoded, UINT8) == 0
    if np.count_nonzero(is_mark) >= count:  # a string has a zero of its own
        return None
    (marks,) = is_mark.nonzero()
    symbols, offsets = np.frombuffer(encoded.replace(b"\0", b""), UINT8), np.zeros(count + 1, INT64)
    offsets[1:-1], offsets[-1] = marks - np.arange(marks.size), symbols.size
    return Sequences("text", (count,), symbols, plain(offsets))


def _read_ragged(ragged: Ragged, name: str) -> Sequences:
    symbols, offsets = read_integers(ragged.values, f"{name}.values"), read_integers(ragged.offsets, name).values
    if isinstance(offsets, np.ndarray) and offsets.dtype not in INTEGERS[2:4]:
        offsets = plain(offsets.astype(INT64))
    return Sequences("integer sequences", (len(ragged),), symbols.values, offsets, None, symbols.library, ragged.values)
