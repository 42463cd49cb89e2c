"""What a file holds: text, or a table in Parquet."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.files.tables.column import TEXT, Column
from warpwood.files.tables.streams import not_utf8, open_input
from warpwood.files.tables.table import Table

PARQUET = b"PAR1"


@dataclass(frozen=True)
class Text:
    whole: str
    lines: Column  # those that are not blank

    @classmethod
    def of(cls, whole: str) -> Text:
        unified = whole.replace("\r\n", "\n").replace("\r", "\n") if "\r" in whole else whole
        lines = pc.split_pattern(pa.array([unified], TEXT), "\n").flatten()
        lines = lines[:-1] if unified.endswith("\n") else lines  # which mostly saves filtering
        lengths = pc.binary_length(pc.ascii_ltrim(lines, " \t"))
        return cls(whole, Column(lines, np.arange(1, len(lines) + 1)).where(lengths))


def read_file(path: str) -> Text | Table:
    with open_input(path) as file:
        content = file.read()
    if content.startswith(PARQUET) and not content[4:5].decode("latin-1").isprintable():
        return _read_parquet(content)
    if b"\0" in content:
        raise ValueError("it is not UTF-8 text: it has NUL bytes, as UTF-16 and binary files have")
    try:
        whole = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(error) from None
    return Text.of(whole)


def _read_parquet(content: bytes) -> Table:
    """Only the columns that are asked for are unpacked. The index that pandas adds counts only if it is text."""
    from pyarrow import parquet

    def is_text(kind: pa.DataType) -> bool:
        return kind in (pa.string(), pa.string_view(), TEXT)

    @cache
    def column(place: int) -> Column:
        values = file.read([names[place]]).column(0)
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        values = values.cast(TEXT if is_text(kind) else kind).combine_chunks()
        return Column(values, np.arange(len(values)), "row")

    file = parquet.ParquetFile(pa.py_buffer(content))
    names = [field.name for field in file.schema_arrow if "__index_level_" not in field.name or is_text(field.type)]
    return Table(len(names), column, names)
