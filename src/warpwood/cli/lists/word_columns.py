"""Finds which columns of a word list hold the key and the weight."""

from __future__ import annotations

import re

from warpwood.files.tables.numbers import MISSING, NUMBER, is_number
from warpwood.files.tables.table import Table, normalize_name, words_of

KEY = r"(key|word|keyword|term|token|name|pattern|phrase|query|text|ngram)s?"
WEIGHT = r"n|(weight|count(?!ry|ries|y|ies)|freq|score|population|occurrence)\w*"
# Words in the names of columns whose numbers are not weights.
RANKS = {"rank", "ranking", "position"}
IDS = {"id", "ids", "idx", "index", "row", "line", "no", "nr", "code", "zip", "geonameid", "tokenid", "wordid"}
MEASURES = {"year", "date", "time", "timestamp", "length", "len", "level", "lat", "latitude", "lon", "longitude"}
ROW_NUMBERS = ("", "#", "id", "index", "rank")
NAME_THEM = {"to name them": ["KEY", "WEIGHT"], "for keys alone": ["KEY"]}


def is_header(names: list[str]) -> bool:
    """Whether a usual name for the key stands beside other names. Alone, or beside a weight, it is itself a key."""
    has_values = any(is_number(name) or re.match(MISSING, name) for name in names[1:])
    return any(names[1:]) and not has_values and any(re.fullmatch(KEY, normalize_name(name)) for name in names)


def is_weight_name(name: str) -> bool:
    words = words_of(name)
    return any(re.fullmatch(WEIGHT, word) for word in words) and words[-1] not in IDS and not is_rank_name(name)


def is_rank_name(name: str) -> bool:
    return not RANKS.isdisjoint(words_of(name))


def choose_columns(table: Table, is_pair: bool) -> list[int]:
    """The positions of the key and perhaps the weight. With `is_pair`, a second column needs no usual name to be it."""
    used = table.used_columns() or [0]
    if table.names is not None:
        return _by_name(table, used, table.names, is_pair)
    if used[-1] > 1:
        raise table.ambiguous("there is no header, and more columns than a key and a weight", NAME_THEM)
    if used[-1] == 1 and not _has_numbers(table, 1):
        problem = table.column(1).where(table.column(1).filled()).describe("the weight {} is not a number")
        raise table.ambiguous(problem, {"if the weight comes first": [1, 0], "for keys alone": [0]})
    return list(range(used[-1] + 1))


def _by_name(table: Table, used: list[int], names: list[str], is_pair: bool) -> list[int]:
    weights = [at for at in used if is_weight_name(names[at]) and used != [0]]
    others = [at for at in used if at not in weights]
    keys = [at for at in others if re.fullmatch(KEY, normalize_name(names[at]))] or _unnamed_key(table, others, names)
    if len(keys) != 1:
        raise table.ambiguous(f"{'several columns could be' if keys else 'no column is named like'} the key", NAME_THEM)
    key = table.name(keys[0])
    weights = [at for at in weights if table.column(at).filled().any()]
    if len(weights) > 1:
        problem = f"{' and '.join(repr(names[at]) for at in weights)} could each be the weight"
        raise table.ambiguous(problem, {f"for {table.name(at)!r}": [key, table.name(at)] for at in weights})
    ids = [at for at in used if IDS.intersection(words_of(names[at])[-1:]) or names[at] == "#" or not (at or names[0])]
    numeric = [at for at in used if at not in keys + ids and _has_numbers(table, at)]
    if weights or not numeric:
        return keys + weights
    name = names[numeric[0]]
    is_rank = len(numeric) == 1 and is_rank_name(name) and table.column(numeric[0]).all_match(r"^ *\d+ *$")
    if is_rank or (is_pair and used == keys + numeric == [0, 1] and (RANKS | MEASURES).isdisjoint(words_of(name))):
        return keys + numeric
    readings = {f"to put the largest {name!r} first": [key, table.name(numeric[0])], "for none": [key]}
    raise table.ambiguous("no column is named like a weight", readings)


def _unnamed_key(table: Table, positions: list[int], names: list[str]) -> list[int]:
    """The first column after any that number the rows, unless a later one holds text too."""
    numeric = [at for at in positions if table.column(at) and table.column(at).all_match(f"^ *{NUMBER}? *$")]
    if len(positions) > 1:
        positions = [at for at in positions if at not in numeric or normalize_name(names[at]) not in ROW_NUMBERS]
    return positions[:1] + [at for at in positions[1:] if at not in numeric]


def _has_numbers(table: Table, position: int) -> bool:
    return bool(table.column(position).matches(r"^ *[+-]?\.?\d").any())
