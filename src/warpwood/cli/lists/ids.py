"""Lists of vertices: one on each line, or in the column that a header names."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from warpwood.files.tables.column import Column
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.rows import SPACE, UNIT
from warpwood.files.tables.sniffer import Conventions, Sample, apply_sep_line, fields_of, sniff
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.table import Table, words_of
from warpwood.files.tables.text import Text, read_file

NAME = r"(node|vertex|vertice|source|target|origin|destination|from|to|osm)?(id|name|label)?s?"
COMMENT = r"[ \t]*# "
ADVICE = "a list has one id on each line, or a header that calls its column id or name"

Find = Callable[[list[str]], Any]  # the places of these vertices, or None if any is not one


def read_id_list(path: str, find: Find) -> Any:
    """The places of the listed vertices. Lines that are all vertices are taken as that, whatever they look like."""
    with errors_with_path(path):
        source = read_file(path)
        if not isinstance(source, Text):
            return _find_column(source, find)
        found = find(source.lines.trimmed().tolist())
        return _find_column(_read_table(source, find), find) if found is None else found


def _read_table(text: Text, find: Find) -> Table:
    text, options = apply_sep_line(text, TableOptions())
    layout = sniff(text, options, Conventions(lambda names: any(map(_names_ids, names)), COMMENT))
    names = layout.names if layout is not None and layout.is_known and layout.start else None
    is_one_name = layout is not None and layout.dialect.delimiter == SPACE and _names_ids(" ".join(names or []))
    if names is None or is_one_name:  # such as Node ID
        one_column = Conventions(lambda names: _names_ids(names[0]) and find(names) is None, COMMENT)
        layout = sniff(text, TableOptions(delimiter=UNIT), one_column)
    if layout is None:
        return Table(1, lambda _: text.lines.where(~text.lines.matches(f"^{COMMENT}")))
    table, comments = layout.read()
    for skipped in (layout.sample[: layout.start], comments):
        for place, line in enumerate(skipped.trimmed().tolist()):
            if find([line]) is not None:
                skipped.refuse(place, "{} is a vertex, but would be skipped; quote it, and put it below any header")
    if table.width > 1:
        _check_comments(comments, layout, find)
    return table


def _check_comments(comments: Column, layout: Sample, find: Find) -> None:
    """A comment below the header that has a vertex in a column of ids could be a row."""
    below = comments.where(comments.numbers > layout.sample.numbers[layout.start - 1])
    for place, row in fields_of(below, layout.dialect, layout.width).items():
        ids = [field for name, field in zip(layout.names or [], row, strict=True) if _names_ids(name)]
        is_prose = layout.dialect.delimiter == SPACE and row[0] == "#"
        if not is_prose and any(find([field]) is not None for field in ids):
            below.refuse(place, "{} could be a comment or a row; quote its first field, or remove it")


def _find_column(table: Table, find: Find) -> Any:
    """Of the columns that are named for ids, the one that holds only vertices."""
    places = [place for place, name in enumerate(table.names or []) if _names_ids(name)] if table.width > 1 else [0]
    if not places:
        raise ValueError(f"the columns are {', '.join(map(repr, table.names or []))}, but {ADVICE}")
    found = {place: find(table.column(place).tolist()) for place in places}
    fitting = [place for place in places if found[place] is not None]
    if not fitting:
        ids = table.column(places[0])
        first = bisect_left(range(len(ids)), True, key=lambda last: find(ids[: last + 1].tolist()) is None)
        ids.refuse(first, "{} is not a vertex" if first or table.names else f"{{}} is not a vertex; {ADVICE}")
    if any(found[place].tolist() != found[fitting[0]].tolist() for place in fitting[1:]):
        rivals = " and ".join(repr(table.name(place)) for place in fitting)
        raise ValueError(f"{rivals} could each be the list, since both hold vertices; keep one of them")
    return found[fitting[0]]


def _names_ids(name: str) -> bool:
    joined = "".join(words_of(name))
    return len(joined) > 1 and re.fullmatch(NAME, joined) is not None
