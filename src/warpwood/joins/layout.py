"""What the kernels of a window join take, on both devices."""

from __future__ import annotations

from typing import Generic, NamedTuple

from warpwood.arrays.memory import A


class Order(NamedTuple, Generic[A]):
    """The rows of a side that can match, by group, then by key, then by row."""

    codes: A  # uint64, of the keys
    rows: A  # uint32
    starts: A  # int64: the first position of each group, and then the end


class Edge(NamedTuple):
    """One end of a window, as the way from a row's key to the least code that lies past that end."""

    offset: float  # is first added to a key that is a float; 0 for other keys
    shift: int  # uint64: is then added to the code, or subtracted, stopping at 0
    goes_back: bool
    is_past_all: bool  # no code lies past it, as is so too when the addition overflows
