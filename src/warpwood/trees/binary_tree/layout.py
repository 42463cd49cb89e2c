"""The arrays of a binary tree. Both devices build and read the same ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from warpwood.arrays.memory import UINT32, A, DType
from warpwood.arrays.order import encoding_of
from warpwood.devices.protocols import Memory

PIVOT_SAMPLES = 9
MOST_LEVELS = 256  # so a depth fits a byte


@dataclass(frozen=True)
class BinaryLayout(Generic[A]):
    """The arrays are indexed by node, except `inorder`. All but the codes are uint32, with NO_ROW for no child."""

    dtype: DType
    codes: A
    rows: A
    left: A
    right: A
    inorder: A
    levels: int = 0

    @classmethod
    def blank(cls, memory: Memory[A], dtype: DType, count: int) -> BinaryLayout[A]:
        rows, left, right, inorder = (memory.empty(count, UINT32) for _ in range(4))
        return cls(dtype, memory.empty(count, encoding_of(dtype).code), rows, left, right, inorder)
