"""The arrays of a binary tree. Both devices build and read the same ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from warpwood.arrays.memory import A, DType

PIVOT_SAMPLES = 9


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


@dataclass(frozen=True)
class Pending(Generic[A]):
    """The keys that are not yet nodes, in groups: one for each node of the next level, its keys in row order."""

    codes: A
    rows: A  # uint32
    owners: A  # uint32: each key's group
    starts: A  # int64, of each group and of the end
    bases: A  # int64: how many keys come before each group in key order
