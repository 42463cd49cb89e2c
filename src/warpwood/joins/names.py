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
    on: Hashable
    by: list[Hashable]

    def check(self, columns: list[Hashable]) -> None:
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise ValueError(f"{self.side} has several columns named {repeated[0]!r}; rename or drop all but one")
        if len(set(self.by)) < len(self.by):
            raise ValueError(f"by names a column of {self.side} twice: {self.by}")
        for name in (self.on, *self.by):
            if name not in columns:
                shown = ", ".join(map(repr, columns[:SHOWN_COLUMNS])) + ", ..." * (len(columns) > SHOWN_COLUMNS)
                raise ValueError(f"{self.side} has no column {name!r}; its columns are {shown or 'none'}")

    def describe(self, name: Hashable) -> str:
        return f"{self.side}[{name!r}]"


def read_matched(on: tuple[Names, Names, Names], by: tuple[Names, Names, Names]) -> tuple[Matched, Matched]:
    """Each tuple is (for both frames, for the left, for the right), such as (on, left_on, right_on)."""
    left_on, right_on = _for_each_side("on", *on)
    if len(left_on) != 1:
        raise ValueError("pass one column as on, or one each as left_on and right_on")
    left_by, right_by = _for_each_side("by", *by)
    return Matched("left", left_on[0], left_by), Matched("right", right_on[0], right_by)


def added_columns(
    left: Matched, right: Matched, left_columns: Columns, right_columns: Columns, suffix: str, as_text: bool
) -> dict[Hashable, Hashable]:
    """Map each column that the right frame adds to its name in the answer. Polars and Arrow need names `as_text`."""
    if not isinstance(suffix, str):
        raise TypeError(f"suffix must be one string, for the columns of right, not {suffix!r:.60}")
    dropped = [*right.by, *([right.on] if right.on == left.on else [])]
    added = {name: str(name) if as_text else name for name in right_columns if name not in dropped}
    names = set(left_columns)
    added |= {name: _with_suffix(new_name, suffix) for name, new_name in added.items() if new_name in names}
    for name, new_name in added.items():
        if new_name in names:
            raise ValueError(f"right[{name!r}] would give the answer two columns {new_name!r}; pass another suffix")
        names.add(new_name)
    return added


def _with_suffix(name: Hashable, suffix: str) -> Hashable:
    """A name with several levels, as pandas has them, gets the suffix on its last."""
    return (*name[:-1], f"{name[-1]}{suffix}") if isinstance(name, tuple) and name else f"{name}{suffix}"


def _for_each_side(option: str, both: Names, left: Names, right: Names) -> tuple[Columns, Columns]:
    if both is not None and (left is not None or right is not None):
        raise ValueError(f"pass either {option}, or left_{option} and right_{option}")
    lefts, rights = (_listed(side if both is None else both) for side in (left, right))
    if len(lefts) != len(rights):
        raise ValueError(f"left_{option} names {len(lefts)} columns, but right_{option} names {len(rights)}")
    for name in (*lefts, *rights):
        if not isinstance(name, Hashable):
            raise TypeError(f"{option} takes the names of columns, not a {type(name).__name__}")
    return lefts, rights


def _listed(names: object) -> Columns:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]
