"""The options that describe a table, and the error that asks for one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

OptionValue = bool | str | Sequence[str | int]
Readings = Mapping[str, Mapping[str, OptionValue]]  # for each way to read a file, in words, the options that choose it
HEADER_OR_NOT: Readings = {"if it is a header": {"header": True}, "if it is not": {"header": False}}


@dataclass(frozen=True)
class TableOptions:
    """An option that is None is worked out from the file."""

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
    """A file can be read in several ways. The message gives the options that choose each."""

    def __init__(self, problem: str, readings: Readings) -> None:
        super().__init__(problem, readings)
        self.problem, self.readings = problem, readings

    def __str__(self) -> str:
        return self.message(lambda name, value: f"{name}={value!r}")

    def message(self, format_option: Callable[[str, OptionValue], str]) -> str:
        parts = [self.problem]
        for reading, options in self.readings.items():
            parts.append(f"{reading}, pass {' and '.join(map(format_option, options, options.values()))}")
        return "; ".join(parts)
