"""Which columns of an edge list are the tail, the head and the weight. Where that is unclear, nothing is guessed."""

from __future__ import annotations

from warpwood.files.tables.numbers import NUMBER
from warpwood.files.tables.table import Table, normalize_name, words_of
from warpwood.graphs.formats.directions import TYPES, direction_columns

ENDS = [
    pair.split("/")
    for pair in (
        "source/target", "from/to", "u/v", "src/dst", "src/dest", "tail/head", "origin/destination",
        "source/destination", "start/end", "node1/node2", "id1/id2", "vertex1/vertex2", "init/term",
    )
]  # fmt: skip
WEIGHTS = {"weight", "length", "distance", "cost"}
BACK = {"reverse", "reversed", "rev", "back", "backward", "return"}  # with one of WEIGHTS, as in reverse_cost


def end_pairs(names: list[str]) -> list[list[int]]:
    """The places of names that differ only as the two ends do, such as from_stop and to_stop. Bare ones win."""
    places: dict[tuple[str, ...], list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(tuple(words_of(name)), []).append(place)
    found = []
    for words, own in places.items():
        for tail, head in ENDS:
            rivals = places.get(tuple(head if word == tail else word for word in words), []) if tail in words else []
            found += [(len(words), [place, rival]) for place in own[:2] for rival in rivals[:2]]
    return [pair for size, pair in found if size == 1] or [pair for _, pair in found]


def choose_columns(table: Table) -> list[int]:
    """The places of the tail, the head and perhaps the weight."""
    return _by_position(table) if table.names is None else _by_name(table, table.names)


def _by_position(table: Table) -> list[int]:
    """The first columns that are not empty, unless later ones hold numbers too."""
    filled = table.filled_places() or [0]
    first = min(filled[0], table.width - 2)
    places = list(range(first, max(filled[-1] + 1, first + 2)))[:3]
    if any(table.column(place).matches(f"^{NUMBER}$").any() for place in filled[3:]):
        readings = {"if the edge comes first": filled[:3], "if it follows its own number": filled[1:4]}
        raise table.unclear("there is no header, and more columns than a tail, a head and a weight", readings)
    return places


def _by_name(table: Table, names: list[str]) -> list[int]:
    places = [place for place, name in enumerate(names) if name or (place and table.column(place).filled().any())]
    weights = [place for place in places if normalize_name(names[place]) in WEIGHTS]
    pairs = end_pairs(names) or ([places] if len(places) == 2 and not weights else [])
    if len(pairs) != 1:
        problem = f"{'several pairs of' if pairs else 'no two'} columns are named like an edge's ends"
        raise table.unclear(problem, {"to name them": ["TAIL", "HEAD", "WEIGHT"], "to count hops": ["TAIL", "HEAD"]})
    ends = [table.name(place) for place in pairs[0]]
    others = [place for place in places if place not in pairs[0] and not table.is_empty(place)]
    weights = [place for place in weights if place in others]
    if len(weights) > 1:
        problem = f"{' and '.join(repr(names[place]) for place in weights)} could each be the weight"
        raise table.unclear(problem, {f"for {table.name(place)!r}": [*ends, table.name(place)] for place in weights})
    flags = [place for name, place in direction_columns(table).items() if name not in TYPES]
    if not weights and any(table.column(place).matches(r"\d").any() for place in others if place not in flags):
        raise table.unclear(
            "no column is named like a weight", {"to name it": [*ends, "WEIGHT"], "to count hops": ends}
        )
    for back in [table.name(place) for place in others if weights and _is_way_back(names[place])]:
        forth = [*ends, table.name(weights[0])]
        readings = {"to use it": [*forth, back], "to leave it out": forth}
        raise table.unclear(f"{back!r} could be the weight of the way back", readings)
    return pairs[0] + weights


def _is_way_back(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & BACK and words & WEIGHTS) or normalize_name(name) in ("rcost", "reversecost")
