"""The lines of a file, or one field of each, with their line numbers. So every error can show its line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.arrays.memory import HostArray

TEXT = pa.large_string()
SHOWN = 60  # characters of a value, in an error


@dataclass(frozen=True)
class Column:
    values: Any  # an Arrow array: of text, unless it comes from Parquet
    numbers: HostArray
    unit: str = "line"  # what `numbers` count

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> Column:
        return Column(self.values[part], self.numbers[part], self.unit)

    @property
    def text(self) -> Any:
        """The values as text, which is empty for a null and for what has no spelling."""
        kind = self.values.type
        if kind != TEXT and not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
            return pa.repeat(pa.scalar("", TEXT), len(self))
        text = self.values.cast(TEXT)
        return text.fill_null("") if text.null_count else text

    def bytes(self) -> HostArray:
        """Of all the text, end to end. A look at these is ten times as fast as a pattern."""
        text = self.text
        _, offsets, data = text.buffers()
        if not len(text) or data is None:
            return np.empty(0, np.uint8)
        first, last = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)[[0, -1]]
        return np.frombuffer(data, np.uint8)[first:last]

    def holds(self, character: str) -> bool:
        return bool(np.any(self.bytes() == ord(character)))

    def tolist(self) -> list[str]:
        return list(self.text.to_pylist())

    def where(self, flags: Any) -> Column:
        flags = np.asarray(flags, bool)
        return self if flags.all() else Column(self.values.filter(flags), self.numbers[flags], self.unit)

    def matches(self, pattern: str) -> HostArray:
        """Patterns are RE2's, here and below, so they take linear time."""
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def is_in(self, texts: Sequence[str]) -> HostArray:
        return np.asarray(pc.is_in(self.text, pa.array(texts, TEXT)))

    def starts_with(self, mark: str) -> HostArray:
        """After any white space."""
        return np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(self.text), mark))

    def filled(self) -> HostArray:
        return np.asarray(pc.binary_length(self.text)) > 0

    def count_distinct(self) -> int:
        return int(pc.count_distinct(self.values).as_py())

    def paired_with(self, other: Column) -> Column:
        """Each value joined to the other column's, so that pairs can be compared."""
        return replace(self, values=pc.binary_join_element_wise(self.text, other.text, pa.scalar("\0", TEXT)))

    def trimmed(self) -> Column:
        return replace(self, values=pc.utf8_trim_whitespace(self.text))

    def or_else(self, number: int) -> Column:
        """With `number` for each value that is null or blank."""
        if self.values.type != TEXT:
            return replace(self, values=self.values.fill_null(number) if self.values.null_count else self.values)
        text = self.trimmed()
        return replace(self, values=pc.if_else(text.filled(), text.values, pa.scalar(str(number), TEXT)))

    def sub(self, pattern: str, by: str, among: HostArray | None = None) -> Column:
        """As `re.sub` on each value, or on those that `among` flags."""
        if among is None:
            return replace(self, values=pc.replace_substring_regex(self.text, pattern, by))
        if not among.any():
            return self
        changed = self.where(among).sub(pattern, by)
        return replace(self, values=pc.replace_with_mask(self.text, pa.array(among), changed.values))

    def extract(self, pattern: str) -> Column:
        """What the pattern's one named group matches in each value, or empty text."""
        (found,) = pc.extract_regex(self.text, pattern).flatten()
        return replace(self, values=found.fill_null(""))

    def require(self, sound: Any, complaint: str) -> None:
        """Refuses the first value that is not sound."""
        if not np.all(sound):
            self.refuse(int(np.argmin(sound)), complaint)

    def refuse(self, place: int, complaint: str) -> NoReturn:
        raise ValueError(self.describe(place, complaint))

    def describe(self, place: int, complaint: str) -> str:
        """`complaint` has a place, {}, for the value."""
        (value,) = self[place : place + 1].tolist()
        return f"{self.unit} {self.numbers[place]}: {complaint.replace('{}', repr(value[:SHOWN]), 1)}"
