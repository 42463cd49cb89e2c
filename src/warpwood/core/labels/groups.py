"""The `by` of a structure: one column of labels or several, turned into one number for each group."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, A, HostArray, Shape
from warpwood.arrays.objects import frame_columns, is_column
from warpwood.core.invariants import expect, expect_rows
from warpwood.core.labels.columns import LONG_COLUMN, Categorical, Column, Read, copied, read_group_labels
from warpwood.core.labels.labels import Labels
from warpwood.core.labels.layout import Chunks, Piece, code_dtype
from warpwood.core.strings.sequences import Sequences
from warpwood.core.strings.strings import Strings
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import spread
from warpwood.devices.threads import cast
from warpwood.files.content import Content
from warpwood.system.forks import LazyModule

dictionary = LazyModule("warpwood.core.labels.cpu.dictionary")

SideLabels: TypeAlias = Mapping[str, Read | Chunks]  # columns, by their names in errors


def read_by(by: Any, shape: Shape | None, other: str) -> dict[str, Read]:
    """Read the columns, keyed by their names in errors. Each is one label, or has `shape`; None allows any."""
    if by is None:
        return {}
    frame = dict(enumerate(by)) if _is_list_of_columns(by, shape) else frame_columns(by)
    given = {"by": by} if frame is None else {f"by[{name!r}]": column for name, column in frame.items()}
    if not given:
        raise ValueError("by has no columns")
    for name, column in given.items():
        if shape is not None and isinstance(column, np.ndarray):  # before reading, which may copy it
            _check_shape(name, column.shape, other, shape)
    columns = {name: read_group_labels(column, name) for name, column in given.items()}
    shape = max((column.shape for column in columns.values()), key=len) if shape is None else shape
    for name, column in columns.items():
        _check_shape(name, column.shape, other, shape)
    return columns


def _is_list_of_columns(by: Any, shape: Shape | None) -> bool:
    """For queries with several axes, a list of lists is one label for each query instead."""
    if not isinstance(by, list | tuple) or not by or len(shape or ()) > 1:
        return False
    return isinstance(by[0], list | tuple | Strings) or is_column(by[0]) or bool(getattr(by[0], "shape", ()))


def _check_shape(name: str, shape: Shape, other: str, expected: Shape) -> None:
    if shape not in (expected, ()):
        raise ValueError(f"{name} has shape {shape}, but {other} has {expected}; their lengths must agree")


@dataclass(frozen=True)
class Groups:
    """The labels of each column. With several, the group of the first i is paired with the next, and renumbered."""

    names: tuple[str, ...]
    columns: tuple[Labels, ...]
    pairs: tuple[Labels, ...]

    @classmethod
    def empty(cls, by: dict[str, Read]) -> Groups:
        return cls(tuple(by), (Labels(),) * len(by), (Labels(),) * (len(by) - 1))

    def in_order(self, by: dict[str, Read]) -> dict[str, Read]:
        """Return the columns in the stored order: matched by name if the names are the same, or else by position."""
        if len(by) != len(self.names):
            raise ValueError(f"by has {len(by)} columns, but the tree was built with {len(self.names)}")
        if by.keys() == set(self.names):
            return {name: by[name] for name in self.names}
        if any(name in self.names and name != own for name, own in zip(by, self.names, strict=True)):
            raise ValueError(
                f"the columns {', '.join(by)} match {', '.join(self.names)} neither by name nor by position"
            )
        return by

    @property
    def label_count(self) -> int:
        """The most labels that any column or pairing has."""
        return max(map(len, self.columns + self.pairs))

    def find(self, backend: Backend[A], by: SideLabels, shape: Shape) -> A:
        """Return the group of each entry, or -1."""
        columns = zip(self.columns, by.items(), strict=True)
        groups, *later = (labels.find(backend, Column.put(backend, read, name)) for labels, (name, read) in columns)
        for pairing, numbers in zip(self.pairs, later, strict=True):
            groups = pairing.find(backend, _paired(backend, groups, numbers))
        return spread(backend, groups, shape)

    def extended(self, backend: Backend[A], by: dict[str, Read], shape: Shape) -> tuple[Groups, A]:
        """Add a group for each new combination of labels. Also returns the group of each entry, or -1 for a null."""
        columns = zip(self.columns, by.items(), strict=True)
        numbered = [labels.extended(backend, Column.put(backend, read, name)) for labels, (name, read) in columns]
        groups, numbers = _combined(backend, self.names, numbered, self.pairs)
        return groups, spread(backend, numbers, shape)

    def pruned(self, backend: Backend[A], numbers: A, most_used: float) -> tuple[Groups, A] | None:
        """Keep only the groups in `numbers`, and renumber those. Returns None if they are more than `most_used`."""
        used, places = _renumber(backend.fetch(numbers))
        if used.size > most_used:
            return None
        numbered = []
        for labels, codes in zip(self.columns, self._unpaired(backend, used), strict=True):
            kept, renumbered = _renumber(codes)
            numbered.append((labels.only(backend, backend.put(kept)), backend.put(renumbered)))
        groups, new_numbers = _combined(backend, self.names, numbered, (Labels(),) * len(self.pairs))
        return groups, backend.primitives.take(new_numbers, backend.put(places))

    def content(self, numbers: HostArray) -> Content:
        """Return what a saved file holds, given the group of each entry. The groups must be on the CPU."""
        content = Content({"by": list(self.names)})
        for place, codes in enumerate(self._unpaired(open_backend("cpu"), numbers)):
            content |= self.columns[place].content(f"by.{place}.labels")
            content.tensors[f"by.{place}.codes"] = codes.astype(UINT32)
        return content

    @classmethod
    def restored(cls, content: Content, count: int) -> tuple[Groups | None, HostArray | None]:
        """Read the groups of a saved file, if it has any, and the group of each of `count` entries."""
        names = content.settings.get("by")
        if names is None:
            return None, None
        expect(isinstance(names, list) and {type(name) for name in names} == {str}, "columns have names")
        numbered = []
        for place in range(len(names)):
            labels = Labels.restored(content, f"by.{place}.labels")
            codes = content.tensor(f"by.{place}.codes", UINT32, shape=(count,))
            expect_rows(codes, len(labels))
            numbered.append((labels, codes.astype(INT64)))
        return _combined(open_backend("cpu"), tuple(names), numbered, (Labels(),) * (len(names) - 1))

    def verify(self) -> None:
        expect(len(self.names) == len(self.columns) == len(self.pairs) + 1, "each column has labels")
        for labels in self.columns + self.pairs:
            labels.verify()

    def _unpaired(self, backend: Backend[A], numbers: HostArray) -> list[HostArray]:
        """Return, for each column, the number of each of these groups' labels."""
        later = []
        for pairing in reversed(self.pairs):
            paired = backend.fetch(pairing.at(backend, backend.put(numbers))) if numbers.size else numbers
            numbers = paired >> 32
            later.append(paired & 0xFFFFFFFF)
        return [numbers, *reversed(later)]


class Numbered(NamedTuple):
    """The group of each row of a join's two sides, or -1; both are None if the join has no labels."""

    left: Any
    right: Any
    bound: int  # on the numbers


def number_together(backend: Backend[Any], left: SideLabels, right: SideLabels) -> Numbered:
    """Number the groups of a join's two sides alike, and the same on every device.

    The side with fewer labels is hashed, and the other only looked up, so its rows get -1 unless both have their group.
    A single column is numbered by its categories if it has any, and on the CPU in the narrow dtype of codes.
    """
    if len(right) != 1:
        return _number_by_hash(backend, left, right) if right else Numbered(None, None, 0)
    ((left_name, left_read),), ((right_name, right_read),) = left.items(), right.items()
    lefts, rights = (read.categories if isinstance(read, Categorical) else read for read in (left_read, right_read))
    numbered = _number_short_strings(lefts, rights) or _number_by_hash(
        backend, {left_name: lefts}, {right_name: rights}
    )

    def by_row(numbers: Any, read: Read | Chunks) -> Any:
        if backend.is_gpu:
            numbers = backend.convert(numbers, INT64)[0]
            codes = backend.convert(read.values, INT64)[0] if isinstance(read, Categorical) else None
            return numbers if codes is None else backend.primitives.take(numbers, codes, -1)
        numbers = cast(numbers, code_dtype(numbered.bound))
        if not isinstance(read, Categorical):
            return numbers
        is_same = read.values.dtype == numbers.dtype and np.array_equal(numbers, np.arange(numbers.size))
        return read.values if is_same else backend.primitives.take(numbers, read.values, -1)

    rights = by_row(numbered.right, right_read)
    return Numbered(rights if left_read is right_read else by_row(numbered.left, left_read), rights, numbered.bound)


def _number_by_hash(backend: Backend[A], left: SideLabels, right: SideLabels) -> Numbered:
    left_shape, right_shape = (next(iter(labels.values())).shape for labels in (left, right))
    if left_shape < right_shape:
        right_numbers, left_numbers, bound = _number_by_hash(backend, right, left)
        return Numbered(left_numbers, right_numbers, bound)
    stored = {name: copied(read) for name, read in right.items()}
    groups, numbers = Groups.empty(stored).extended(backend, stored, right_shape)
    if all(map(operator.is_, left.values(), right.values())):
        return Numbered(numbers, numbers, groups.label_count)
    asked = {name: copied(read) if backend.is_gpu else read for name, read in left.items()}
    return Numbered(groups.find(backend, asked, left_shape), numbers, groups.label_count)


def _number_short_strings(left: Read | Chunks, right: Read | Chunks) -> Numbered | None:
    """Number few, short strings, or return None. This halves a first join's time, as no hash table is compiled."""
    if not (isinstance(left, Sequences) and isinstance(right, Sequences) and left.kind and left.kind == right.kind):
        return None
    if max(left.count, right.count) >= LONG_COLUMN:  # so long a column was tried as it was read
        return None
    pieces = [Piece(read.symbols, read.offsets) for read in (left, right)]
    if (encoded := dictionary.encode(pieces, left.kind)) is None:
        return None
    left_codes, right_codes = np.split(encoded[0], [left.count])
    for codes, read in ((left_codes, left), (right_codes, right)):
        if read.nulls is not None:
            codes[np.asarray(read.nulls)] = -1
    return Numbered(left_codes, right_codes, encoded[1].count)


def _combined(
    backend: Backend[A], names: tuple[str, ...], numbered: list[tuple[Labels, A]], pairs: tuple[Labels, ...]
) -> tuple[Groups, A]:
    """Combine the columns' labels and numbers into groups, extending `pairs`. Also returns each entry's group."""
    groups, pairings = numbered[0][1], []
    for pairing, (_, numbers) in zip(pairs, numbered[1:], strict=True):
        pairing, groups = pairing.extended(backend, _paired(backend, groups, numbers))
        pairings.append(pairing)
    return Groups(names, tuple(labels for labels, _ in numbered), tuple(pairings)), groups


def _paired(backend: Backend[A], firsts: A, seconds: A) -> Column:
    """Pair two columns of numbers, either of which may be one number for all. A pair is null if a side is -1."""
    firsts = spread(backend, firsts, seconds.shape) if firsts.size == 1 else firsts
    pairs = backend.primitives.pair(firsts, seconds)
    return Column("by", "integers", pairs.shape, backend.put(pairs), backend.primitives.is_below(pairs, 0))


def _renumber(numbers: HostArray) -> tuple[HostArray, HostArray]:
    """Return the distinct numbers in order, and the position of each number among them."""
    is_used = np.bincount(numbers) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[numbers]
