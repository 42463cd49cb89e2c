"""What a user can say about a table, and the error that asks them to say it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TableOptions:
    """None leaves the matter to the file."""

    columns: Sequence[str | int] | None = None
    header: bool | None = None
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if self.header not in (None, True, False) or type(self.header) is int:  # to pandas, 0 means the first row
            raise TypeError(f"header must be True, False or None, not {self.header!r}")
        mark = self.delimiter
        if mark is not None and not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()):
            raise ValueError(f"the delimiter must be one ASCII character, not {mark!r}")
        if mark is not None and (mark.isalnum() or mark in '"\r\n\0'):
            raise ValueError(f"the delimiter cannot be {mark!r}")


class AmbiguousFileError(ValueError):
    """A file with several readings. `readings` maps the words for each to the options that choose it."""

    def __init__(self, problem: str, readings: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(problem, readings)
        self.problem, self.readings = problem, readings

    def __str__(self) -> str:
        return self.spelled(lambda name, value: f"{name}={value!r}")

    def spelled(self, spell: Callable[[str, Any], str]) -> str:
        """The message, with each option as `spell` writes it."""
        parts = [self.problem]
        for reading, options in self.readings.items():
            spellings = [spell(name, value) for name, value in options.items()]
            parts.append(f"{reading}, pass {' and '.join(spellings)}")
        return "; ".join(parts)


HEADER_OR_NOT: dict[str, dict[str, Any]] = {"if it is a header": {"header": True}, "if it is not": {"header": False}}
