"""Cuts text into rows, and has pyarrow.csv split them. It knows no comments, padding or line numbers itself."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import TEXT, Column
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text

TAB = "\t"
SPACE = " "  # stands for any run of spaces and tabs
UNIT = "\x1f"  # ASCII's unit separator, which no ordinary text holds
INSIDE = r'(?:[^"]|"")*'  # what lies between a field's quotes
BLOCK = 1 << 20  # bytes that pyarrow gives a thread at once, unless a row is longer


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True  # as in CSV, and then fields may be padded too; if not, they are taken as typed

    @property
    def marks(self) -> str:
        """What parts fields, to put between a pattern's brackets."""
        return r" \t" if self.delimiter == SPACE else rf"\x{ord(self.delimiter):02x}"

    @property
    def padding(self) -> str:
        return {SPACE: "", TAB: " *"}.get(self.delimiter, r"[ \t]*")


def cut_rows(text: Text, dialect: Dialect, comment: str | None) -> tuple[Column, Column]:
    """The rows that hold something, and the comments. A row goes on past a line's end that is inside quotes."""
    rows, comments = _without(text.lines, comment)
    if not _is_sound(rows, dialect).all():
        rows, comments = _without(_rejoin(text, dialect, comment), comment)
    empty = r'[[:space:]]*(?:""\s*)?' if dialect.quoted else r"[[:space:]]*"
    return rows.where(~rows.matches(rf"^{empty}(?:[{dialect.marks}]{empty})*$")), comments


def count_fields(rows: Column, dialect: Dialect) -> HostArray:
    """The number in each row, or 0 where its quotes are not sound."""
    tidy = _tidy(rows, dialect)
    if dialect.quoted:
        tidy = tidy.sub(rf'(^|[{dialect.marks}])"{INSIDE}"', r"\1")
    counts = np.asarray(pc.count_substring(tidy.text, dialect.delimiter)) + 1
    return np.where(_is_sound(rows, dialect), counts, 0)


def split(rows: Column, dialect: Dialect, width: int, names: list[str] | None = None) -> Table:
    """Every row must have `width` fields."""
    rows.require(_is_sound(rows, dialect), "{} has a quote that is not closed at the end of its field")
    try:
        fields = _read_csv(_tidy(rows, dialect), dialect, width)
    except pa.ArrowInvalid:
        rows.require(count_fields(rows, dialect) == width, f"{{}} does not have {width} fields")
        raise

    @cache
    def column(place: int) -> Column:
        values = fields.column(place).combine_chunks()
        if dialect.quoted:
            values = pc.ascii_trim(pc.utf8_trim_whitespace(values), "\0")
        return Column(values, rows.numbers)

    return Table(width, column, names, rows)


def _without(lines: Column, comment: str | None) -> tuple[Column, Column]:
    marked = lines.matches(f"^{comment}") if comment else np.zeros(len(lines), bool)
    return lines.where(~marked), lines.where(marked)


def _is_sound(rows: Column, dialect: Dialect) -> HostArray:
    """Whether each field that opens with a quote ends with one. pyarrow would drop the quotes of any other."""
    if not (dialect.quoted and rows.holds('"')):
        return np.ones(len(rows), bool)
    marks, padding = dialect.marks, dialect.padding
    field = rf'{padding}(?:"{INSIDE}"{padding}|[^" \t{marks}][^{marks}]*)?'
    return rows.matches(rf"^{field}(?:[{marks}]{field})*$")


def _rejoin(text: Text, dialect: Dialect, comment: str | None) -> Column:
    """The rows as far as `text.lines` go. The pattern never fails, so it takes linear time."""
    field = rf'{dialect.padding}(?:"(?:[^"]++|"")*+"?)?[^\r\n{dialect.marks}]*+'
    row = rf"((?:{comment or '(?!)'})[^\r\n]*+|{field}(?:[{dialect.marks}]{field})*+)(?:\r\n?|\n|\Z)"
    rows, numbers = [], []
    number, last = 1, int(text.lines.numbers[-1])
    for match in re.finditer(row, text.whole):
        rows.append(match[1])
        numbers.append(number)
        number += match[0].count("\n") + match[0].count("\r") - match[0].count("\r\n")
        if number > last:
            break
    return Column(pa.array(rows, TEXT), np.array(numbers))


def _tidy(rows: Column, dialect: Dialect) -> Column:
    """The rows with no padding round quotes, and one space for each run that parts fields.

    What is quoted gets a NUL at each end, which shields its own spaces when `split` trims the field.
    """
    has_quotes = dialect.quoted and rows.holds('"')
    if has_quotes:
        quoted = rf'(^|[{dialect.marks}]){dialect.padding}"({INSIDE})"{dialect.padding}'
        rows = rows.sub(quoted, '\\1"\0\\2\0"', among=rows.matches(r'"[\pZ\pC]|[\pZ\pC]"'))
    if dialect.delimiter != SPACE:
        return rows
    rows = replace(rows, values=pc.ascii_trim_whitespace(rows.text))
    if has_quotes:
        return rows.sub(rf'("{INSIDE}"|[^ \t]+)[ \t]*', r"\1 ").sub(" $", "")
    spaces = rows.bytes() == ord(SPACE)
    if rows.holds(TAB) or np.any(spaces[1:] & spaces[:-1]):
        words = pc.ascii_split_whitespace(rows.text).cast(pa.large_list(TEXT))
        return replace(rows, values=pc.binary_join(words, pa.scalar(SPACE, TEXT)))
    return rows


def _read_csv(rows: Column, dialect: Dialect, width: int) -> pa.Table:
    names = [str(place) for place in range(width)]
    lines = pa.concat_arrays([pa.array(["", ""], TEXT), rows.text])  # so pyarrow meets no empty file, and no BOM
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", TEXT))
    longest = pc.max(pc.binary_length(lines)).as_py()
    quote = '"' if dialect.quoted else False
    return csv.read_csv(
        pa.BufferReader(joined[0].as_buffer()),
        csv.ReadOptions(column_names=names, block_size=BLOCK + longest),
        csv.ParseOptions(delimiter=dialect.delimiter, quote_char=quote, newlines_in_values=dialect.quoted),
        csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
