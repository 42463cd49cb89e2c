"""Which columns a join matches on, and which it adds under what names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Names: TypeAlias = Hashable | Sequence[Hashable]
Columns: TypeAlias = list[Hashable]
SHOWN_COLUMNS = 12  # in a message


@dataclass(frozen=True)
class Matched:
    """The columns of one frame that a join matches on."""

    side: str  # "left" or "right"
    on: list[Hashable]  # one column, or a start and an end
    by: list[Hashable]

    def check(self, columns: list[Hashable]) -> None:
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise ValueError(f"{self.side} has several columns named {repeated[0]!r}; rename or drop all but one")
        if len(set(self.by)) < len(self.by):
            raise ValueError(f"by lists the same column of {self.side} twice: {self.by}")
        self.require(self.on + self.by, columns)

    def require(self, names: Columns, columns: Columns) -> None:
        for name in names:
            if name not in columns:
                shown = ", ".join(map(repr, columns[:SHOWN_COLUMNS])) + ", ..." * (len(columns) > SHOWN_COLUMNS)
                raise ValueError(f"{self.side} has no column {name!r}; its columns are {shown or 'none'}")

    def describe(self, name: Hashable) -> str:
        return f"{self.side}[{name!r}]"


def read_matched(on: tuple[Names, Names, Names], by: tuple[Names, Names, Names]) -> tuple[Matched, Matched]:
    """Each tuple is (for both frames, for the left, for the right), such as (on, left_on, right_on)."""
    left_on, right_on = _for_each_side("on", *on)
    if len(left_on) != 1 or len(right_on) != 1:
        raise ValueError("pass one column as on, or one each as left_on and right_on")
    return _with_labels(left_on, right_on, by)


def read_matched_intervals(on: tuple[Names, Names, Names], by: tuple[Names, Names, Names]) -> tuple[Matched, Matched]:
    """As `read_matched`, for a start and an end. The left frame may have one column of points instead."""
    left_on, right_on = _for_each_side("on", *on)
    if len(left_on) not in (1, 2) or len(right_on) != 2:
        raise ValueError("pass a start and an end as on, or as left_on and right_on; left_on may be one column instead")
    return _with_labels(left_on, right_on, by)


def check_new_names(left_columns: Columns, names: Columns, as_text: bool) -> Columns:
    """Return the names of `agg` as the answer has them. Polars and Arrow need them `as_text`."""
    names = [str(name) if as_text else name for name in names]
    if repeated := [name for name, count in Counter(left_columns + names).items() if count > 1]:
        raise ValueError(f"the result would have two columns named {repeated[0]!r}; use another name in agg")
    return names


def added_columns(left_columns: Columns, kept: Columns, suffix: str, as_text: bool) -> dict[Hashable, Hashable]:
    """Map each kept column of the right frame to its name in the answer. Polars and Arrow need names `as_text`."""
    if not isinstance(suffix, str):
        raise TypeError(f"suffix must be one string, for the columns of right, not {suffix!r:.60}")
    added = {name: str(name) if as_text else name for name in kept}
    names = set(left_columns)
    added |= {name: _with_suffix(new_name, suffix) for name, new_name in added.items() if new_name in names}
    for name, new_name in added.items():
        if new_name in names:
            raise ValueError(f"cannot add right[{name!r}] as {new_name!r}, which is in use; pass another suffix")
        names.add(new_name)
    return added


def _with_suffix(name: Hashable, suffix: str) -> Hashable:
    """A name with several levels, as pandas has them, gets the suffix on its last."""
    return (*name[:-1], f"{name[-1]}{suffix}") if isinstance(name, tuple) and name else f"{name}{suffix}"


def _with_labels(left_on: Columns, right_on: Columns, by: tuple[Names, Names, Names]) -> tuple[Matched, Matched]:
    left_by, right_by = _for_each_side("by", *by)
    if len(left_by) != len(right_by):
        raise ValueError(f"left_by has {len(left_by)} columns, but right_by has {len(right_by)}")
    return Matched("left", left_on, left_by), Matched("right", right_on, right_by)


def _for_each_side(option: str, both: Names, left: Names, right: Names) -> tuple[Columns, Columns]:
    if both is not None and (left is not None or right is not None):
        raise ValueError(f"pass either {option}, or left_{option} and right_{option}")
    lefts, rights = (_listed(side if both is None else both) for side in (left, right))
    for name in (*lefts, *rights):
        if not isinstance(name, Hashable):
            raise TypeError(f"{option} takes the names of columns, not a {type(name).__name__}")
    return lefts, rights


def _listed(names: object) -> Columns:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]
