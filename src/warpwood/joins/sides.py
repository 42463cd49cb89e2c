"""The two sides of any join: their frames, their keys and the groups of their rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, MAX_ITEMS, plain
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.core.labels.columns import Categorical, read_in_place
from warpwood.core.labels.groups import Numbered, number_together
from warpwood.devices.protocols import Backend
from warpwood.joins.names import Matched, added_columns
from warpwood.system.forks import LazyModule

decimals = LazyModule("warpwood.arrays.decimals")
frames = LazyModule("warpwood.joins.frames")


@dataclass(frozen=True)
class Side:
    frame: Any  # pandas', Polars' or Arrow's
    matched: Matched
    columns: list[Hashable]

    @classmethod
    def of(cls, frame: Any, matched: Matched) -> Side:
        columns = frames.column_names(frame)
        matched.check(columns)
        rule = f"a join takes at most {MAX_ITEMS:,} rows"
        check_length(frame[matched.on[0]], matched.describe(matched.on[0]), MAX_ITEMS, rule)
        return cls(frame, matched, columns)

    def named(self, name: Hashable) -> tuple[str, Any]:
        """Return a column's name in errors, and the column."""
        return self.matched.describe(name), self.frame[name]


@dataclass(frozen=True)
class JoinKeys:
    """The `on` columns of both sides, all of one kind."""

    left: list[Batch]
    right: list[Batch]
    scale: int | None  # if they are decimals: they were multiplied by 10 to this power, which made them integers


@dataclass(frozen=True)
class Sides:
    left: Side
    right: Side

    @classmethod
    def collect(cls, left: Any, right: Any, matched: tuple[Matched, Matched]) -> Sides:
        """Collect lazy frames and streams, and check that the columns are there. A stream can be read only once."""
        left_frame = frames.collect(left, "left")
        right_frame = left_frame if right is left else frames.collect(right, "right")
        return cls(Side.of(left_frame, matched[0]), Side.of(right_frame, matched[1]))

    @property
    def library(self) -> str:
        """That of the answer."""
        return str(frames.library_of(self.left.frame))

    @property
    def are_alike(self) -> bool:
        """Whether a frame is joined to itself by the same columns, so that what is done for one side serves both."""
        left, right = self.left.matched, self.right.matched
        return self.left.frame is self.right.frame and (left.on, left.by) == (right.on, right.by)

    def added(self, suffix: str, keeps_on: bool) -> dict[Hashable, Hashable]:
        """Map each column that the right frame adds to its name in the answer. Its labels are always left out."""
        left, right = self.left.matched, self.right.matched
        dropped = right.by + (right.on if right.on == left.on and not keeps_on else [])
        kept = [name for name in self.right.columns if name not in dropped]
        return added_columns(self.left.columns, kept, suffix, as_text=self.library != "pandas")

    def read_keys(self) -> JoinKeys:
        columns = [side.named(name) for side in (self.left, self.right) for name in side.matched.on]
        batches, scale = read_key_columns(columns)
        count = len(self.left.matched.on)
        for (name, _), batch in zip(columns[:count], batches, strict=False):
            batch.conform(batches[count].kind, batches[count].values.dtype, name, "right frame")
        return JoinKeys(batches[:count], batches[count:], scale)

    def number_groups(self, backend: Backend[Any]) -> Numbered:
        lefts, rights = {}, {}
        for left_by, right_by in zip(self.left.matched.by, self.right.matched.by, strict=True):
            left, right = self.left.named(left_by), self.right.named(right_by)
            is_one_column = self.left.frame is self.right.frame and left_by == right_by
            labels = _read_labels([left] if is_one_column else [left, right])
            lefts[left[0]], rights[right[0]] = labels[0], labels[-1]
        return number_together(backend, lefts, rights)


def read_key_columns(columns: list[tuple[str, Any]]) -> tuple[list[Batch], int | None]:
    """Read named columns of keys. Also returns their common scale, if any of them holds decimals."""
    batches, scale = decimals.read_decimals(columns) or ([read_numbers(data, name) for name, data in columns], None)
    for (name, _), batch in zip(columns, batches, strict=True):
        require_flat(batch, name)
    return batches, scale


def _read_labels(columns: list[tuple[str, Any]]) -> list[Any]:
    """Read a column of `by` from each frame, or the one that both share, and check that they can be compared."""
    labels, _ = decimals.read_decimals(columns) or ([read_in_place(data, name) for name, data in columns], None)
    for (name, data), read in zip(columns, labels, strict=True):
        if read.shape != (len(data),):
            raise TypeError(f"{name} holds tuples or lists; split them into columns, and list those in by")
    labels = [_untyped_if_all_null(read) for read in labels]
    left_kind, right_kind = _kind_of(labels[0]), _kind_of(labels[-1])
    if left_kind and right_kind and left_kind != right_kind:
        (left_name, _), (right_name, _) = columns
        raise TypeError(f"{left_name} holds {left_kind}, but {right_name} holds {right_kind}; cast both to one type")
    return labels


def _untyped_if_all_null(labels: Any) -> Any:
    """A column with no values can be compared with any other, whatever type its library gave it."""
    if labels.shape == (0,) or (labels.nulls is not None and labels.nulls.all()):
        return Batch(plain(np.zeros(labels.shape, INT64)), nulls=labels.nulls, typed=False)
    return labels


def _kind_of(labels: Any) -> str | None:
    kind = (labels.categories if isinstance(labels, Categorical) else labels).kind
    return "bytes or UUIDs" if kind == "bytes" else kind
