"""A table's columns, and how to find one by its name or position."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from warpwood.files.tables.column import Column
from warpwood.files.tables.options import AmbiguousFileError


@dataclass(frozen=True)
class Table:
    width: int
    column: Callable[[int], Column]  # by its position
    names: list[str] | None = None
    first_row: Column | None = None  # as it was written, to show in errors

    def name(self, position: int) -> str | int:
        """What to call a column in the `columns` option: its name, or its position if the name would not select it."""
        names = self.names or [""] * self.width
        name = names[position]
        return name if name and names.count(name) == 1 and "," not in name and not name.isdecimal() else position

    def used_columns(self) -> list[int]:
        """The positions of the columns that have a name or a value."""
        return [at for at in range(self.width) if (self.names and self.names[at]) or self.column(at).filled().any()]

    def reject_nulls(self, position: int) -> None:
        """Only Parquet has nulls."""
        values = self.column(position).values
        if values.null_count:
            raise ValueError(f"row {values.is_null().index(True).as_py()} has no {self.name(position)!r}")

    def ambiguous(self, problem: str, readings: Mapping[str, Sequence[str | int]]) -> AmbiguousFileError:
        """An error that lists the columns, and says which to pass for each way of reading them."""
        options = {reading: {"columns": tuple(columns)} for reading, columns in readings.items()}
        return AmbiguousFileError(f"{problem}: {self._listing()}", options)

    def find(self, wanted: str | int) -> int:
        """The position of a column. A name is matched exactly, or failing that in any letter case."""
        if not isinstance(wanted, str) and 0 <= wanted < self.width:
            return wanted
        names = list(enumerate(self.names or []))
        found = [at for at, name in names if name == wanted]
        found = found or [at for at, name in names if normalize_name(name) == normalize_name(str(wanted))]
        if len(found) != 1:
            raise ValueError(f"{'several columns are' if found else 'no column is'} {wanted!r}: {self._listing()}")
        return found[0]

    def _listing(self) -> str:
        if self.names is not None:
            return f"the columns are {', '.join(map(repr, self.names))}"
        extent = f"has the columns 0 to {self.width - 1}"
        return self.first_row.describe(f"{{}} {extent}") if self.first_row else f"it {extent}"


def normalize_name(name: str) -> str:
    return name.strip().casefold()


def words_of(name: str) -> list[str]:
    """The same for from_stop, fromStop and FROM STOP."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
