"""Splits text into rows and fields.

A clean table goes straight to pyarrow.csv. That knows no comments, padding or line numbers, and lets bad quotes pass.
So any other table is split with Arrow's string functions, which give the same fields.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from warpwood.files.tables.column import TEXT, Column
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text

TAB = "\t"
SPACE = " "  # stands for any run of spaces and tabs
NO_DELIMITER = "\x1f"  # ASCII's unit separator, which no ordinary text holds
NO_COMMENT = r"[^\s\S]"  # matches nothing
QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True  # as in CSV, and spaces round a field are dropped; if False, fields are kept as they are
    comment: str = NO_COMMENT  # a pattern for the start of a comment line

    @property
    def marks(self) -> str:
        """The characters that separate fields, to put between a pattern's brackets."""
        return r" \t" if self.delimiter == SPACE else rf"\x{ord(self.delimiter):02x}"

    @property
    def padding(self) -> str:
        return {SPACE: "", TAB: " *"}.get(self.delimiter, r"[ \t]*")


def read_table(text: Text, dialect: Dialect, width: int, skip: int) -> tuple[Table, Column]:
    """The table that starts after `skip` rows, and all the comments."""
    rows, comments = cut_rows(text.head(dialect.comment), dialect)
    first = rows[skip : skip + 1]
    if first and (columns := _read_clean(text, dialect, width, first.numbers[0])):
        return Table(width, columns.__getitem__, first_row=first), comments
    rows, comments = cut_rows(text, dialect)
    return split_rows(rows[skip:], dialect, width), comments


def cut_rows(text: Text, dialect: Dialect) -> tuple[Column, Column]:
    """The rows that hold something, and the comments. A row continues past a line end that is inside quotes."""
    has_open_quote = dialect.quoted and '"' in text.whole and not text.lines.all_match(_valid_row(dialect))
    rows = _join_quoted_lines(text, dialect) if has_open_quote else text.lines
    empty = r'[[:space:]]*(?:""\s*)?' if dialect.quoted else r"[[:space:]]*"
    is_blank = rows.matches(rf"^{empty}(?:[{dialect.marks}]{empty})*$")
    is_comment = rows.matches(f"^{dialect.comment}")
    return rows.where(~is_blank & ~is_comment), rows.where(is_comment)


def split_rows(rows: Column, dialect: Dialect, width: int) -> Table:
    """Raises ValueError unless every row has `width` fields."""
    fields = _split(rows, dialect)
    rows.reject(np.asarray(fields.is_null()), "{} has a quote that is not closed at the end of its field")
    rows.reject(np.asarray(pc.list_value_length(fields)) != width, f"{{}} does not have {width} fields")

    @cache
    def column(position: int) -> Column:
        values = pc.list_flatten(fields).take(np.arange(position, len(rows) * width, width))
        return Column(_unquote(values) if dialect.quoted else values, rows.numbers)

    return Table(width, column, first_row=rows[:1])


def list_fields(rows: Column, dialect: Dialect) -> list[list[str]]:
    """The fields of each row, however many. A row with bad quotes has none."""
    fields = _split(rows, dialect)
    values = _unquote(fields.values) if dialect.quoted else fields.values
    return list(pa.ListArray.from_arrays(fields.offsets, values).to_pylist())


def _read_clean(text: Text, dialect: Dialect, width: int, first_line: int) -> list[Column] | None:
    """The columns from that line on. None if there are comments, blank or bad rows, or anything but plain quoting."""
    field = rf'(?:"(?:[^"\pZ\pC]|[^"\pZ\pC](?:[^"\r\n]|"")*[^"\pZ\pC])?"|[^"\r\n{dialect.marks}]*)'
    if dialect.quoted and '"' in text.whole and not text.matches(rf"^{field}(?:[\r\n{dialect.marks}]{field})*$"):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = csv.read_csv(
            pa.scalar(text.whole, TEXT).as_buffer(),
            csv.ReadOptions(column_names=names, skip_rows=first_line - 1),
            csv.ParseOptions(delimiter=dialect.delimiter, quote_char=dialect.quoted and '"', ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    numbers = np.arange(first_line, first_line + len(table))
    columns = [Column(values.combine_chunks(), numbers) for values in table.columns]
    if dialect.delimiter == SPACE and (TAB in text.whole or not all(column.filled().all() for column in columns)):
        return None
    if dialect.quoted and (SPACE in text.whole or TAB in text.whole or not text.whole.isascii()):
        columns = [column.trimmed() for column in columns]
    # A row's first two bytes show whether it may be blank or a comment, and there are few distinct pairs.
    starts = pc.unique(pc.binary_slice(columns[0].text.view(pa.large_binary()), 0, 2)).to_pylist()
    is_irregular = re.compile(rf"{dialect.comment}|\s*$".encode()).match
    return None if any(is_irregular(start + b" ") for start in starts) else columns


def _split(rows: Column, dialect: Dialect) -> pa.ListArray:
    """Each row's fields as they were written, or null if its quotes are bad."""
    rows = Column(pc.ascii_trim_whitespace(rows.text), rows.numbers) if dialect.delimiter == SPACE else rows
    if dialect.quoted and rows.matches('"').any():
        delimiter = rf"[{dialect.marks}]+" if dialect.delimiter == SPACE else rf"[{dialect.marks}]"
        field = rf"{dialect.padding}{QUOTED}|[^{dialect.marks}]*"
        led = pc.binary_replace_slice(rows.text, 0, 0, dialect.delimiter)  # so that a delimiter leads every field
        marked = pc.replace_substring_regex(led, f"{delimiter}({field})", "\0\\1")  # no text holds a NUL
        valid = pc.if_else(rows.matches(_valid_row(dialect)), marked, None)
        return pc.split_pattern(pc.binary_replace_slice(valid, 0, 1, ""), "\0")
    if dialect.delimiter == SPACE:
        return pc.ascii_split_whitespace(rows.text)
    return pc.split_pattern(rows.text, dialect.delimiter)


def _unquote(fields: pa.Array) -> pa.Array:
    fields = pc.utf8_trim_whitespace(fields)
    is_quoted = pc.starts_with(fields, '"')
    inside = pc.utf8_slice_codeunits(fields.filter(is_quoted), 1, -1)
    return pc.replace_with_mask(fields, is_quoted, pc.replace_substring(inside, '""', '"'))


def _valid_row(dialect: Dialect) -> str:
    """A pattern for a row in which each field that opens with a quote also ends with one."""
    marks, padding = dialect.marks, dialect.padding
    field = rf'{padding}(?:{QUOTED}{padding}|[^" \t{marks}][^{marks}]*)?'
    return rf"^{field}(?:[{marks}]{field})*$"


def _join_quoted_lines(text: Text, dialect: Dialect) -> Column:
    """The pattern never fails or backtracks, so it takes linear time."""
    field = rf'{dialect.padding}(?:"(?:[^"]++|"")*+"?)?[^\r\n{dialect.marks}]*+'
    row = rf"({dialect.comment}[^\r\n]*+|{field}(?:[{dialect.marks}]{field})*+)(?:\r\n?|\n|\Z)"
    rows = Column(pa.array(re.findall(row, text.whole), TEXT), np.empty(0))
    heights = 1 + np.asarray(pc.count_substring_regex(rows.text, r"\r\n?|\n"))
    return Column(rows.text, 1 + np.cumsum(heights) - heights)
