"""What a file says about which edges go both ways."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import MISSING
from warpwood.files.tables.table import Table, words_of

YES, NO = r"1(\.0)?|y|yes|t|true", r"0(\.0)?|n|no|f|false"
# By a column's name: patterns for the values that mean one way, and for those that mean both ways.
TYPES = {
    "type": ("directed", "undirected|mutual"),
    "edgetype": ("directed", "undirected|mutual"),
    "direction": ("directed|one.?way", "undirected|mutual|both|two.?way|bidirectional"),
}
STREET_FLAGS = {"oneway": (f"{YES}|-1", NO), "twoway": (NO, YES), "bidirectional": (NO, YES)}
DIRECTIONS = TYPES | {"directed": (YES, NO), "undirected": (NO, YES)} | STREET_FLAGS


def says_undirected(comments: Column) -> bool:
    denied = comments.matches(r"(?i)^undirected\W+(0|no|false)\W*$")
    return bool(np.any(comments.matches(r"(?i)^undirected\b") & ~denied))


def direction_columns(table: Table) -> dict[str, int]:
    """The positions of the columns that are named for a direction, by their keys in DIRECTIONS."""
    names = ["".join(words_of(name)).removeprefix("is") for name in table.names or []]
    return {name: names.index(name) for name in DIRECTIONS if name in names}


def read_directions(table: Table, places: list[int]) -> tuple[HostArray, HostArray] | None:
    """For each row, whether it gives an edge forward and whether it gives one backward. None if no column says."""
    for name, place in direction_columns(table).items():
        values = table.column(place)
        one_way, two_way = (values.matches(f"(?i)^({pattern})$") for pattern in DIRECTIONS[name])
        blank = ~values.filled() | values.matches(MISSING)
        if blank.all() or (name in TYPES and not np.any(one_way | two_way)):  # such as a type of road
            continue
        expected = "Directed nor Undirected" if name in TYPES else "true nor false"
        values.require(one_way | two_way | blank, f"the {name} {{}} is neither {expected}")
        if name == "oneway":  # OpenStreetMap leaves it out for a two-way street
            two_way = two_way | blank
        if name in STREET_FLAGS:
            two_way = _without_listed_returns(two_way, table.column(places[0]), table.column(places[1]))
        against = values.is_in(["-1"])  # OpenStreetMap's mark for one way, from the head to the tail
        return ~against, two_way | against
    return None


def _without_listed_returns(two_way: HostArray, tails: Column, heads: Column) -> HostArray:
    """Clears the flag of each street whose way back has its own row, if most have one, as in OSMnx's exports."""
    streets = tails.paired_with(heads).where(two_way)
    is_listed = two_way & heads.paired_with(tails).is_in(streets.text)
    return two_way & ~is_listed if 2 * is_listed.sum() > two_way.sum() else two_way
