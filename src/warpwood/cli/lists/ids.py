"""Lists of vertices: one on each line, or in the column that a header names."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.rows import NO_DELIMITER, SPACE, list_fields
from warpwood.files.tables.sniffer import apply_sep_line, sniff
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.table import Table, words_of
from warpwood.files.tables.text import Text, read_file

NAME = r"(node|vertex|vertice|source|target|origin|destination|from|to|osm)?(id|name|label)?s?"
COMMENT = r"[ \t]*# "
ADVICE = "a list has one id on each line, or a header that calls its column id or name"

Find = Callable[[list[str]], HostArray | None]  # the positions of these vertices, or None if any is not a vertex


def read_id_list(path: str, find: Find) -> HostArray:
    """The positions of the listed vertices. If every line is a vertex, none is taken for a header or a comment."""
    with errors_with_path(path):
        content = read_file(path)
        if not isinstance(content, Text):
            return _find_column(content, find)
        found = find(content.lines.trimmed().tolist())
        return _find_column(_read_table(content, find), find) if found is None else found


def _read_table(text: Text, find: Find) -> Table:
    text, options = apply_sep_line(text, TableOptions())
    sample = sniff(text, options, lambda names: any(map(_is_id_name, names)), COMMENT)
    is_one_name = sample and sample.dialect.delimiter == SPACE and _is_id_name(" ".join(sample.names or []))  # Node ID
    if not (sample and sample.has_usual_names and sample.start) or is_one_name:
        one_column = TableOptions(delimiter=NO_DELIMITER)
        sample = sniff(text, one_column, lambda names: _is_id_name(names[0]) and find(names) is None, COMMENT)
    if sample is None:
        return Table(1, lambda _: text.lines.where(~text.lines.matches(f"^{COMMENT}")))
    table, comments = sample.read()
    for skipped in (sample.rows[: sample.start], comments):
        are_vertices = [find([line]) is not None for line in skipped.trimmed().tolist()]
        skipped.reject(are_vertices, "{} is a vertex, but would be skipped; quote it, and put it below any header")
    below = comments.where(comments.numbers > sample.rows.numbers[sample.start - 1])
    for index, row in enumerate(list_fields(below, sample.dialect)):
        if len(row) == sample.width and row[0] != "#" and any(find([row[at]]) is not None for at in _id_columns(table)):
            raise ValueError(
                below.describe("{} could be a comment or a row; quote its first field, or remove it", index)
            )
    return table


def _find_column(table: Table, find: Find) -> HostArray:
    """Of the columns that are named for ids, the one that holds only vertices."""
    positions = _id_columns(table)
    if not positions:
        raise ValueError(f"the columns are {', '.join(map(repr, table.names or []))}, but {ADVICE}")
    found = {at: vertices for at in positions if (vertices := find(table.column(at).tolist())) is not None}
    if not found:
        ids = table.column(positions[0])
        first = bisect_left(range(len(ids)), True, key=lambda last: find(ids[: last + 1].tolist()) is None)
        raise ValueError(ids.describe("{} is not a vertex" + ("" if first or table.names else f"; {ADVICE}"), first))
    if len({vertices.tobytes() for vertices in found.values()}) > 1:
        names = " and ".join(repr(table.name(at)) for at in found)
        raise ValueError(f"{names} could each be the list, since both hold vertices; keep one of them")
    return found[min(found)]


def _id_columns(table: Table) -> list[int]:
    return [at for at, name in enumerate(table.names or []) if _is_id_name(name)] if table.width > 1 else [0]


def _is_id_name(name: str) -> bool:
    joined = "".join(words_of(name))
    return len(joined) > 1 and re.fullmatch(NAME, joined) is not None
