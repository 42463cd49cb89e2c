"""The arrays of an interval tree. Both devices build and read the same ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from warpwood.arrays.memory import A
from warpwood.core.labels.groups import Groups
from warpwood.trees.search_tree.layout import Segment

# What an interval is. The index holds the first two kinds.
BOUNDED, OPEN, EMPTY, ABSENT, INVERTED = range(5)


@dataclass(frozen=True)
class IntervalIndex(Generic[A]):
    """The intervals that can be found, by group and start, and by group and end. intervals.py explains the method."""

    starts: Segment[A]
    ends: Segment[A]  # its tree of keys leaves out the open ends, whose key indices come after all others
    end_indices: A  # uint32: for each key index among the starts, the key index of that interval's end
    rows: A  # uint32, by position among the starts
    max_ends: A  # uint32: a binary tree of maxima, whose leaves are those intervals' positions among the ends


@dataclass(frozen=True)
class IntervalLayout(Generic[A]):
    index: IntervalIndex[A]
    groups: Groups | None
    kind: str | None
    closed: str
    count: int  # includes the empty intervals
    row_count: int
