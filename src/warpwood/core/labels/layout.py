"""The hash table that both devices build and read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic

from warpwood.arrays.memory import A

VACANT = 2**64 - 1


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
