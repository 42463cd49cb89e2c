"""The lines of a file, or one field of each, with their line numbers, so that every error can show its line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.arrays.memory import HostArray
from warpwood.system.cached import cached_property

ArrowArray: TypeAlias = pa.Array
TEXT = pa.large_string()
SAMPLE = 200  # rows that are looked at to tell what a table or a column holds
SHOWN = 60  # characters of a value, in an error


@dataclass(frozen=True)
class Column:
    """Its methods take RE2 patterns, which run in linear time."""

    values: ArrowArray  # text, unless it comes from Parquet
    numbers: HostArray
    unit: str = "line"  # what `numbers` count

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> Column:
        return Column(self.values[part], self.numbers[part], self.unit)

    @cached_property
    def text(self) -> ArrowArray:
        """The values as text. A null is empty, and so is a value of a nested type."""
        kind = self.values.type
        if kind != TEXT and not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
            return pa.repeat(pa.scalar("", TEXT), len(self))
        return self.values.cast(TEXT).fill_null("")

    def tolist(self) -> list[str]:
        return list(self.text.to_pylist())

    def where(self, flags: HostArray) -> Column:
        return self if flags.all() else Column(self.values.filter(flags), self.numbers[flags], self.unit)

    def matches(self, pattern: str) -> HostArray:
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def all_match(self, pattern: str) -> bool:
        """The first rows are tried first, since they usually show that the answer is no."""
        return bool(self[:SAMPLE].matches(pattern).all() and self.matches(pattern).all())

    def is_in(self, texts: Sequence[str]) -> HostArray:
        return np.asarray(pc.is_in(self.text, pa.array(texts, TEXT)))

    def filled(self) -> HostArray:
        return np.asarray(pc.binary_length(self.text)) > 0

    def count_distinct(self) -> int:
        return int(pc.count_distinct(self.values).as_py())

    def paired_with(self, other: Column) -> Column:
        """Each value joined to the other column's, so that pairs can be compared."""
        return replace(self, values=pc.binary_join_element_wise(self.text, other.text, pa.scalar("\0", TEXT)))

    def trimmed(self) -> Column:
        return replace(self, values=pc.utf8_trim_whitespace(self.text))

    def sub(self, pattern: str, replacement: str) -> Column:
        """As `re.sub` on each value."""
        return replace(self, values=pc.replace_substring_regex(self.text, pattern, replacement))

    def reject(self, flags: HostArray | list[bool] | bool, message: str) -> None:
        """Raises ValueError for the first value that is flagged, if there is one."""
        if np.any(flags):
            raise ValueError(self.describe(message, int(np.argmax(flags))))

    def describe(self, message: str, row: int = 0) -> str:
        """The message, with the row's line number before it and its value in place of {}."""
        (value,) = self[row : row + 1].tolist()
        return f"{self.unit} {self.numbers[row]}: {message.replace('{}', repr(value[:SHOWN]), 1)}"
