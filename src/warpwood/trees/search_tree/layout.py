"""The arrays of the trees. Both devices build and read the same ones, so a structure moves by copying."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

from warpwood.arrays.memory import A, DType
from warpwood.devices.views import KeptView

if TYPE_CHECKING:
    from warpwood.core.labels.groups import Groups

NODE_BYTES = 64  # a node of the search tree is one cache line


class SearchMode(IntEnum):
    """What a search of the tree returns."""

    RANK_LEFT = 0
    RANK_RIGHT = 1
    ROW = 2  # the row of the first equal key, or -1
    MATCH = 3  # its rank, or -1; only the CPU needs this


class SearchModes(NamedTuple):
    """The searches that find the neighbour before a query and the one after it. None if a side is not needed."""

    before: SearchMode | None
    after: SearchMode | None


@dataclass(frozen=True)
class TreeLayout(Generic[A]):
    """Level 0 is the sorted codes of the keys. Each level above holds the last code of each node of the one below."""

    dtype: DType  # of the keys, widened to 32 or 64 bits
    count: int
    levels: A  # concatenated, each padded to whole nodes with the greatest code
    rows: A  # uint32, in key order

    view = KeptView(__package__, "cpu.descent.pack_tree")


def level_starts(count: int, dtype: DType) -> list[int]:
    """Returns where each level of a tree starts, and where the last one, a single node, ends."""
    fanout, starts = NODE_BYTES // dtype.itemsize, [0]
    while True:
        count = max(-(-count // fanout), 1)
        starts.append(starts[-1] + count * fanout)
        if count == 1:
            return starts


@dataclass(frozen=True)
class Tombstones(Generic[A]):
    """The positions of a segment's removed entries, with a direct index whose blocks average at most one each."""

    positions: A  # uint32, in order
    index: A  # uint32: how many lie before each block of 2^shift positions, and before the block after the last
    shift: int
    count: int

    view = KeptView(__package__, "cpu.segments.pack_tombstones")


@dataclass(frozen=True)
class Segment(Generic[A]):
    """Entries sorted by group, key and row. Without groups that is one tree.

    An entry's *position* is its index in that order, its *rank* counts only the live entries, and its *key index* is
    its index in `keys`. With groups, a second tree holds the pairs (group, key index), so keys keep all their 64 bits.
    Removed entries stay where they are.
    """

    keys: TreeLayout[A]
    pairs: TreeLayout[A] | None = None  # group << 32 | key index
    groups: A | None = None  # int64, by key index
    removed: Tombstones[A] | None = None

    view = KeptView(__package__, "cpu.segments.pack_segment")

    @property
    def removed_count(self) -> int:
        return 0 if self.removed is None else self.removed.count

    @property
    def live_count(self) -> int:
        return self.keys.count - self.removed_count


@dataclass(frozen=True)
class Segments(Generic[A]):
    parts: tuple[Segment[A], ...]  # a large one, and perhaps a small one of recent inserts, whose rows are all later
    upkeep: int = 0  # entries rewritten for the small parts since the last full build

    def __len__(self) -> int:
        return sum(part.live_count for part in self.parts)

    @property
    def dtype(self) -> DType:
        return self.parts[0].keys.dtype

    @property
    def is_compact(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].removed is None


@dataclass(frozen=True)
class SearchLayout(Generic[A]):
    """Everything in a SearchTree that an update changes, so that a reader gets one consistent version."""

    segments: Segments[A]
    groups: Groups | None
    dtype: DType  # of the keys, as the user gave them
    kind: str | None  # None until there has been a key
    row_count: int

    template: ClassVar[Any] = None  # the `Template` that built it; it is no field, so no copy has it


@dataclass(slots=True)
class Queries(Generic[A]):
    values: A  # rounded up into the dtype of the keys
    fits: A | None  # as `Backend.convert` returned them
    groups: A | None = None  # int64: each one's group, or -1


@dataclass(slots=True)
class Candidates(Generic[A]):
    keys: A
    rows: A  # int64; -1 where there is none


class DistanceRule(NamedTuple):
    """How to compare distances: the units of keys, queries and tolerance, and the tolerance as two doubles' sum."""

    key_scale: float
    query_scale: float
    tolerance_scale: float
    tolerance_high: float
    tolerance_low: float


BLOCK = 16  # values under a leaf of the tree of summaries; more make it lower, and the ends of a range longer


class Reduction(IntEnum):
    """What the summary of some values holds, in 64-bit words."""

    FLOAT_SUM = 0  # one word
    INTEGER_SUM = 1  # the low and the high half of 128 bits
    LEAST = 2  # a code and its row, or all ones for none
    SPREAD = 3  # the count, one of the values, and the sums of the differences from it and of their squares

    @property
    def words(self) -> int:
        return (1, 2, 2, 4)[self]


class Leaves(NamedTuple, Generic[A]):
    """Values with no nulls among them, as the kernels of a `Reduction` read them."""

    words: A  # uint64: codes for LEAST, and for the SPREAD of integers; else the bits of each value
    rows: A  # uint32: the row of each
    # All ones or 0. For LEAST: the greatest is wanted. For INTEGER_SUM: they have a sign. For SPREAD: they are codes.
    mask: int


def rounds(leaf_count: int) -> Iterator[tuple[int, int]]:
    """Yields a binary tree's inner nodes as ranges that need only earlier ones. Leaves start at node `leaf_count`."""
    last = leaf_count
    while last > 1:
        yield (last + 1) // 2, last
        last = (last + 1) // 2
