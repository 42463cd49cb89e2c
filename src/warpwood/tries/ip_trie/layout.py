"""The arrays of an IPTrie. Both devices read the same ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from warpwood.arrays.memory import A
from warpwood.devices.views import KeptView


@dataclass(frozen=True)
class AddressRanges(Generic[A]):
    """The IPv4 and IPv6 address spaces, each cut into ranges that have one longest match. The first starts at 0."""

    index: A  # uint32: the range of the first IPv4 address with each value of the top `bits` bits, and the last range
    bits: int
    starts4: A  # uint32
    rows4: A  # uint32, or NO_ROW
    starts6: A  # uint64 (ranges, 2): the high and the low half
    rows6: A

    view = KeptView(__package__, "cpu.ip.pack_ranges")

    @property
    def count6(self) -> int:
        return int(self.rows6.size)


@dataclass(frozen=True)
class Addresses(Generic[A]):
    halves: A  # uint64 (count, 2); IPv4 is in the low half
    families: A  # int8: 4 or 6; 0 for a null, and -1 if malformed
    lengths: A  # uint8, of the prefix
