"""Which columns of a word list are the key and the weight."""

from __future__ import annotations

import re

from warpwood.files.tables.numbers import MISSING, NUMBER, is_number
from warpwood.files.tables.table import Table, normalize_name, words_of

KEY = r"(key|word|keyword|term|token|name|pattern|phrase|query|text|ngram)s?"
WEIGHT = r"n|(weight|count(?!ry|ries|y|ies)|freq|score|population|occurrence)\w*"
# Words in the names of columns whose numbers are no weights.
RANKS = {"rank", "ranking", "position"}
IDS = {"id", "ids", "idx", "index", "row", "line", "no", "nr", "code", "zip", "geonameid", "tokenid", "wordid"}
MEASURES = {"year", "date", "time", "timestamp", "length", "len", "level", "lat", "latitude", "lon", "longitude"}
ROW_NUMBERS = ("", "#", "id", "index", "rank")
NAME_THEM = {"to name them": ["KEY", "WEIGHT"], "for keys alone": ["KEY"]}


def is_header(names: list[str]) -> bool:
    """A key's name beside others. A first field alone is a key, and so is one beside a weight."""
    has_values = any(is_number(name) or re.match(MISSING, name) for name in names[1:])
    return any(names[1:]) and not has_values and any(map(_is_key_name, names))


def is_weight_name(name: str) -> bool:
    words = words_of(name)
    return any(re.fullmatch(WEIGHT, word) for word in words) and words[-1] not in IDS and RANKS.isdisjoint(words)


def is_rank_name(name: str) -> bool:
    return not RANKS.isdisjoint(words_of(name))


def _is_id_name(name: str) -> bool:
    return normalize_name(name) == "#" or not IDS.isdisjoint(words_of(name)[-1:])


def choose_columns(table: Table, is_pair: bool) -> list[int]:
    """The places of the key and perhaps the weight. With `is_pair`, two columns are those two, whatever their names."""
    places = table.filled_places() or [0]
    if table.names is not None:
        return _by_name(table, places, table.names, is_pair)
    if places[-1] > 1:
        raise table.unclear("there is no header, and more columns than a key and a weight", NAME_THEM)
    if places[-1] == 1 and not _has_numbers(table, 1):
        weights = table.column(1).where(table.column(1).filled())
        problem = weights.describe(0, "the weight {} is not a number")
        raise table.unclear(problem, {"if the weight comes first": [1, 0], "for keys alone": [0]})
    return list(range(places[-1] + 1))


def _by_name(table: Table, places: list[int], names: list[str], is_pair: bool) -> list[int]:
    weights = [place for place in places if is_weight_name(names[place]) and (place or len(places) > 1)]
    others = [place for place in places if place not in weights]
    keys = [place for place in others if _is_key_name(names[place])]
    keys = keys or _unnamed_key(table, others, names)
    if len(keys) != 1:
        raise table.unclear(f"{'several columns could be' if keys else 'no column is named like'} the key", NAME_THEM)
    key = table.name(keys[0])
    weights = [place for place in weights if not table.is_empty(place)]
    if len(weights) > 1:
        problem = f"{' and '.join(repr(names[place]) for place in weights)} could each be the weight"
        raise table.unclear(problem, {f"for {table.name(place)!r}": [key, table.name(place)] for place in weights})
    numeric = [place for place in others if place != keys[0] and (place or names[0]) and _has_numbers(table, place)]
    numeric = [place for place in numeric if not _is_id_name(names[place])]
    if weights or not numeric:
        return keys + weights
    if len(numeric) == 1 and is_rank_name(names[numeric[0]]) and table.column(numeric[0]).matches(r"^ *\d+ *$").all():
        return keys + numeric
    is_other_measure = not (RANKS | MEASURES).isdisjoint(words_of(names[numeric[0]]))
    if is_pair and places == keys + numeric == [0, 1] and not is_other_measure:
        return places
    readings = {
        f"to put the largest {table.name(numeric[0])!r} first": [key, table.name(numeric[0])],
        "for none": [key],
    }
    raise table.unclear("no column is named like a weight", readings)


def _unnamed_key(table: Table, places: list[int], names: list[str]) -> list[int]:
    """The first column after any that number the rows, unless a later one holds text too."""
    if len(places) > 1:
        places = [
            place
            for place in places
            if normalize_name(names[place]) not in ROW_NUMBERS or not _is_numeric(table, place)
        ]
    return places[:1] + [place for place in places[1:] if not _is_numeric(table, place)]


def _is_key_name(name: str) -> bool:
    return re.fullmatch(KEY, normalize_name(name)) is not None


def _has_numbers(table: Table, place: int) -> bool:
    return bool(table.column(place).matches(r"^ *[+-]?\.?\d").any())


def _is_numeric(table: Table, place: int) -> bool:
    return bool(len(table.column(place)) and table.column(place).matches(f"^ *{NUMBER}? *$").all())
