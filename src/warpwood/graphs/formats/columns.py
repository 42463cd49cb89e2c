"""Finds which columns of an edge list hold the tail, the head, the weight and the direction."""

from __future__ import annotations

from warpwood.files.tables.numbers import NUMBER
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.table import Table, normalize_name, words_of

ENDS = [
    pair.split("/")
    for pair in (
        "source/target", "from/to", "u/v", "src/dst", "src/dest", "tail/head", "origin/destination",
        "source/destination", "start/end", "node1/node2", "id1/id2", "vertex1/vertex2", "init/term",
    )
]  # fmt: skip
WEIGHTS = {"weight", "length", "distance", "cost"}
BACK = {"reverse", "reversed", "rev", "back", "backward", "return"}  # with one of WEIGHTS, as in reverse_cost

YES, NO = r"1(\.0)?|y|yes|t|true", r"0(\.0)?|n|no|f|false"
# By a column's name: patterns for the values that mean one way, and for those that mean both ways.
TYPES = {
    "type": ("directed", "undirected|mutual"),
    "edgetype": ("directed", "undirected|mutual"),
    "direction": ("directed|one.?way", "undirected|mutual|both|two.?way|bidirectional"),
}
STREET_FLAGS = {"oneway": (f"{YES}|-1", NO), "twoway": (NO, YES), "bidirectional": (NO, YES)}
DIRECTIONS = TYPES | {"directed": (YES, NO), "undirected": (NO, YES)} | STREET_FLAGS


def end_pairs(names: list[str]) -> list[list[int]]:
    """The positions of names that differ only as two ends do, such as from_stop and to_stop. One-word names win."""
    positions: dict[tuple[str, ...], list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(tuple(words_of(name)), []).append(at)
    found = []
    for words, tails in positions.items():
        for tail, head in ENDS:
            heads = positions.get(tuple(head if word == tail else word for word in words), []) if tail in words else []
            found += [(len(words), [first, second]) for first in tails[:2] for second in heads[:2]]
    return [pair for size, pair in found if size == 1] or [pair for _, pair in found]


def direction_columns(table: Table) -> dict[str, int]:
    """The positions of the columns that are named for a direction, by their keys in DIRECTIONS."""
    names = ["".join(words_of(name)).removeprefix("is") for name in table.names or []]
    return {name: names.index(name) for name in DIRECTIONS if name in names}


def choose_columns(table: Table, options: TableOptions) -> list[int]:
    """The positions of the tail, the head, and perhaps the weight and the weight of the way back."""
    if options.columns is not None:
        return list(map(table.find, options.columns))
    return _by_position(table) if table.names is None else _by_name(table, table.names)


def _by_position(table: Table) -> list[int]:
    """The first columns that are not empty, unless later ones hold numbers too."""
    filled = table.used_columns() or [0]
    if any(table.column(at).matches(f"^{NUMBER}$").any() for at in filled[3:]):
        readings = {"if the edge comes first": filled[:3], "if it follows its own number": filled[1:4]}
        raise table.ambiguous("there is no header, and more columns than a tail, a head and a weight", readings)
    first = min(filled[0], table.width - 2)
    return list(range(first, max(filled[-1] + 1, first + 2)))[:3]


def _by_name(table: Table, names: list[str]) -> list[int]:
    used = [at for at in table.used_columns() if at or names[0]]  # a first column with no name numbers the rows
    weights = [at for at in used if normalize_name(names[at]) in WEIGHTS]
    pairs = end_pairs(names) or ([used] if len(used) == 2 and not weights else [])
    if len(pairs) != 1:
        problem = f"{'several pairs of' if pairs else 'no two'} columns are named like an edge's ends"
        raise table.ambiguous(problem, {"to name them": ["TAIL", "HEAD", "WEIGHT"], "to count hops": ["TAIL", "HEAD"]})
    ends = [table.name(at) for at in pairs[0]]
    flags = [at for name, at in direction_columns(table).items() if name not in TYPES]
    others = [at for at in used if at not in pairs[0] + flags and table.column(at).filled().any()]
    weights = [at for at in weights if at in others]
    if len(weights) > 1:
        problem = f"{' and '.join(repr(names[at]) for at in weights)} could each be the weight"
        raise table.ambiguous(problem, {f"for {table.name(at)!r}": [*ends, table.name(at)] for at in weights})
    if not weights and any(table.column(at).matches(r"\d").any() for at in others):
        readings = {"to name it": [*ends, "WEIGHT"], "to count hops": ends}
        raise table.ambiguous("no column is named like a weight", readings)
    if weights and (back := [table.name(at) for at in others if _is_way_back(names[at])]):
        forward = [*ends, table.name(weights[0])]
        readings = {"to use it": [*forward, back[0]], "to leave it out": forward}
        raise table.ambiguous(f"{back[0]!r} could be the weight of the way back", readings)
    return pairs[0] + weights


def _is_way_back(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & BACK and words & WEIGHTS) or normalize_name(name) in ("rcost", "reversecost")
