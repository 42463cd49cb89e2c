"""A table's columns, and how to find one by its name or place."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from warpwood.files.tables.column import Column
from warpwood.files.tables.options import AmbiguousFileError


@dataclass(frozen=True)
class Table:
    width: int
    column: Callable[[int], Column]  # by its place
    names: list[str] | None = None
    rows: Column | None = None  # as they were written, if in text

    def name(self, place: int) -> str | int:
        """What to call it in the `columns` option: its name, or its position if that name would not select it."""
        names = self.names or [""] * self.width
        name = names[place]
        return name if name and names.count(name) == 1 and "," not in name and not name.isdecimal() else place

    def is_empty(self, place: int) -> bool:
        """Whether there are rows, and none has a value in this column."""
        column = self.column(place)
        return len(column) > 0 and not column[:1].filled()[0] and not column.filled().any()

    def filled_places(self) -> list[int]:
        """Of the columns that have a name or a value."""
        return [
            place
            for place in range(self.width)
            if (self.names and self.names[place]) or self.column(place).filled().any()
        ]

    def find(self, wanted: Sequence[str | int]) -> list[int]:
        return [self._place_of(name) for name in wanted]

    def require_values(self, place: int) -> None:
        """Refuses a null, which only Parquet has."""
        values = self.column(place).values
        if values.null_count:
            raise ValueError(f"row {values.is_null().index(True).as_py()} has no {self.name(place)!r}")

    def unclear(self, problem: str, readings: Mapping[str, Sequence[str | int]]) -> AmbiguousFileError:
        """An error that shows the columns, and those to name for each reading."""
        options = {reading: {"columns": tuple(columns)} for reading, columns in readings.items()}
        return AmbiguousFileError(f"{problem}: {self._listing()}", options)

    def _place_of(self, wanted: str | int) -> int:
        if not isinstance(wanted, str) and 0 <= wanted < self.width:
            return wanted
        names = list(enumerate(self.names or []))
        places = [place for place, name in names if name == wanted]
        places = places or [place for place, name in names if normalize_name(name) == normalize_name(str(wanted))]
        if len(places) != 1:
            raise ValueError(f"{'several columns are' if places else 'no column is'} {wanted!r}: {self._listing()}")
        return places[0]

    def _listing(self) -> str:
        if self.names is not None:
            return f"the columns are {', '.join(map(repr, self.names))}"
        extent = f"has the columns 0 to {self.width - 1}"
        return self.rows.describe(0, f"{{}} {extent}") if self.rows else f"it {extent}"


def normalize_name(name: str) -> str:
    return name.strip().casefold()


def words_of(name: str) -> list[str]:
    """The same for from_stop, fromStop and FROM STOP."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
