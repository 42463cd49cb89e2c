"""A sum tree with FAN children a node, stored level by level from the root down to the weights.

A node is always added up anew from its children, so no rounding error outlives the weight that caused it. Neighbours
are added in pairs, then pairs of pairs, and so on: it is a binary tree of which only every fifth level is kept. Each
level is padded with zeros to whole nodes, and a least weight of 0 means that there is none.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass

from warpwood.arrays.memory import FLOAT64, UINT32, DType
from warpwood.queues.layout import Block
from warpwood.system.cached import cached_property

FAN_BITS = 5
FAN = 1 << FAN_BITS


@dataclass(frozen=True, kw_only=True)
class Sums(Block):
    size: int  # rows

    @cached_property
    def depth(self) -> int:
        """The levels above the weights."""
        return max(-(-max(self.size - 1, 0).bit_length() // FAN_BITS), 1)

    @cached_property
    def first_weight(self) -> int:
        return sum(map(self.level_size, range(1, self.depth + 1)))

    @cached_property
    def most_weight(self) -> float:
        """No sum of such weights overflows."""
        return sys.float_info.max / (1 << max(self.size - 1, 0).bit_length())

    def level_size(self, level: int) -> int:
        """Returns the padded length of a level, counted from the weights."""
        return FAN * ((max(self.size - 1, 0) >> FAN_BITS * (level + 1)) + 1)

    def parts(self) -> dict[str, tuple[DType, int]]:
        """In `claims`, a GPU finds the last of a batch's repeated rows. It is all zeros between calls."""
        sums = self.first_weight + self.level_size(0)
        return {"sums": (FLOAT64, sums), "leasts": (FLOAT64, self.first_weight), "claims": (UINT32, self.size)}
