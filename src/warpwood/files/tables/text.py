"""Reads a file as text, or as a table if it is Parquet."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.files.tables.column import SAMPLE, TEXT, Column
from warpwood.files.tables.streams import not_utf8, open_input
from warpwood.files.tables.table import Table
from warpwood.system.cached import cached_property

PARQUET = rb"PAR1[^ -~]"


@dataclass(frozen=True)
class Text:
    whole: str

    @cached_property
    def lines(self) -> Column:
        """The lines that are not blank."""
        lines = pc.split_pattern(self._with_unix_line_ends().values, "\n").flatten()
        is_filled = np.asarray(pc.binary_length(pc.ascii_ltrim(lines, " \t"))) > 0
        return Column(lines, np.arange(1, len(lines) + 1)).where(is_filled)

    def head(self, comment: str) -> Text:
        """The opening comments and the first lines after them. `comment` is a pattern for the start of one."""
        match = re.match(rf"(?:\s*+{comment}[^\r\n]*)*+(?:\s*+[^\r\n]+){{0,{SAMPLE}}}", self.whole)
        return Text(match[0] if match else "")

    def matches(self, pattern: str) -> bool:
        return bool(pc.match_substring_regex(pa.scalar(self.whole, TEXT), pattern).as_py())

    def sub(self, pattern: str, replacement: str) -> Text:
        """As `re.sub` with an RE2 pattern, in which ^ and $ match on every line."""
        return Text(self._with_unix_line_ends().sub(f"(?m){pattern}", replacement).tolist()[0])

    def _with_unix_line_ends(self) -> Column:
        whole = self.whole.replace("\r\n", "\n").replace("\r", "\n") if "\r" in self.whole else self.whole
        return Column(pa.array([whole], TEXT), np.ones(1, int))


def read_file(path: str) -> Text | Table:
    buffer = pa.BufferOutputStream()  # Arrow reuses its memory, where each new `bytes` object would cost page faults
    with open_input(path) as file:
        shutil.copyfileobj(file, buffer)
    content = buffer.getvalue()
    if re.match(PARQUET, content):
        return _read_parquet(content)
    try:
        whole = str(content, "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise not_utf8(error) from None
    if "\0" in whole:
        raise ValueError("it is not UTF-8 text: it has NUL bytes, as UTF-16 and binary files have")
    return Text(whole)


def _read_parquet(content: pa.Buffer) -> Table:
    """A column is decoded when it is first asked for. The index that pandas adds is kept only if it is text."""
    from pyarrow import parquet

    def is_text(kind: pa.DataType) -> bool:
        return kind in (pa.string(), pa.string_view(), TEXT)

    @cache
    def column(position: int) -> Column:
        values = file.read([names[position]]).column(0)
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        values = values.cast(TEXT if is_text(kind) else kind).combine_chunks()
        return Column(values, np.arange(len(values)), "row")

    file = parquet.ParquetFile(content)
    names = [field.name for field in file.schema_arrow if "__index_level_" not in field.name or is_text(field.type)]
    return Table(len(names), column, names)
