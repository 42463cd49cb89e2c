"""Reads strings and integer sequences from whatever holds them."""

from __future__ import annotations

import copy
from itertools import accumulate
from typing import Any, cast

import numpy as np

from warpwood.arrays.libraries import library_of
from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import INT32, INT64, UINT8, Array, plain
from warpwood.arrays.numbers import read_integers
from warpwood.arrays.objects import first_object, is_column
from warpwood.core.ragged import Ragged
from warpwood.core.strings.sequences import OneString, Sequences
from warpwood.system.forks import LazyModule

arrow = LazyModule("warpwood.core.strings.arrow")

# Up to these sizes, joining a list of text is about as fast as a first read by Arrow, which also imports pandas. The
# characters are estimated from a sample, since counting them all would add a quarter to the time.
JOINED_STRINGS, JOINED_CHARACTERS, SAMPLED_STRINGS = 1 << 20, 1 << 24, 64
FEW_STRINGS = 32  # up to this many, Python adds up their lengths faster than NumPy finds their ends


def holds_strings(data: Any) -> bool:
    """Returns whether `data` is to be read as strings rather than as numbers, going by its type or first item."""
    if isinstance(data, (str, bytes)):
        return True
    if isinstance(data, np.ndarray) and data.dtype != object:
        return data.dtype.kind in "UST"
    if is_column(data) and getattr(data, "dtype", None) != np.dtype(object):
        return bool(arrow.is_string_column(data))
    if not (isinstance(data, list | tuple | np.ndarray) or is_column(data)):
        return False
    return isinstance(first_object(data.flat if isinstance(data, np.ndarray) else data), str | bytes)


def read_keys(data: Any, name: str) -> Sequences:
    """Reads anything that a trie accepts as keys or queries."""
    try:
        if type(data) is str:
            return OneString("text", data.encode())
        if type(data) is bytes:
            return OneString("bytes", data)
        if type(data) is list and (text := _read_text(data)) is not None:
            return text
    except (TypeError, UnicodeError):
        pass  # the general reader takes the rest, and explains errors
    library = library_of(data)
    if library is not None and library is not NUMPY:
        return _read_rows(library.read(data, name), library, data, name)
    if isinstance(data, Ragged):
        return _read_ragged(data, name)
    if library is None or data.dtype.kind in "OUST":
        return cast(Sequences, arrow.read_through_arrow(data, name))
    return _read_rows(read_integers(data, name).values, NUMPY, data, name)


def _read_rows(symbols: Array, library: Library, source: Any, name: str) -> Sequences:
    """Reads an array whose last axis runs along each sequence."""
    if symbols.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {symbols.dtype}")
    if not symbols.shape:
        raise TypeError(f"{name} is one integer, not a sequence of them")
    return Sequences("integer sequences", symbols.shape[:-1], symbols, None, None, library, source)


def _read_text(data: list[Any]) -> Sequences | None:
    count = len(data)
    stride = count // SAMPLED_STRINGS + 1
    if not 0 < count <= JOINED_STRINGS or stride * sum(map(str.__len__, data[::stride])) > JOINED_CHARACTERS:
        return None
    if count <= FEW_STRINGS:
        parts = list(map(str.encode, data))
        content, offsets = b"".join(parts), np.array([0, *accumulate(map(len, parts))], INT64)
    else:
        marked = "\0".join(data).encode()
        content = marked.replace(b"\0", b"")
        if len(marked) - len(content) >= count:  # a string contains a zero byte
            return None
        (marks,), offsets = (np.frombuffer(marked, UINT8) == 0).nonzero(), np.zeros(count + 1, INT64)
        offsets[1:-1], offsets[-1] = marks - np.arange(marks.size), len(content)
    read = Sequences("text", (count,), np.frombuffer(content, UINT8), plain(offsets))
    read.is_ascii = content.isascii()
    return read


def _read_ragged(ragged: Ragged, name: str) -> Sequences:
    if hasattr(ragged, "_sequences"):  # a `Strings`, which has been read already
        return cast(Sequences, copy.copy(ragged._sequences))
    symbols = read_integers(ragged._checked_values(name), f"{name}.values")
    offsets = read_integers(ragged._offsets, name).values
    if isinstance(offsets, np.ndarray) and offsets.dtype not in (INT32, INT64):
        offsets = plain(offsets.astype(INT64))
    return Sequences("integer sequences", (len(ragged),), symbols.values, offsets, None, symbols.library, ragged.values)
