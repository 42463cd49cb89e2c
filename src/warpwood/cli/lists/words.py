"""Lists of keys, perhaps with weights."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.cli.lists.word_columns import choose_columns, is_rank_name, is_weight_name
from warpwood.cli.lists.word_rows import find_rows
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import is_number, read_weights
from warpwood.files.tables.options import HEADER_OR_NOT, AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import TAB
from warpwood.files.tables.sniffer import Sample, apply_sep_line
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text, read_file


def read_word_list(path: str, options: TableOptions, as_lines: bool) -> tuple[Any, HostArray | None]:
    """The keys, and their weights if they have any."""
    if options.columns is not None and len(options.columns) > 2:
        raise ValueError("--columns must name a key and perhaps a weight")
    if as_lines and (options.columns or options.delimiter):
        raise ValueError("--lines takes whole lines, so --columns and --delimiter do not apply")
    with errors_with_path(path):
        source = read_file(path)
        if not isinstance(source, Text):
            keys, weights = _read_table(source, options, None)
        elif as_lines:
            keys, weights = source.lines[1 if options.header else 0 :], None
        else:
            keys, weights = _read_text(*apply_sep_line(source, options))
    return keys.text, weights


def read_lines(path: str) -> list[str]:
    """The lines that are not blank, exactly as they are written."""
    keys, _ = read_word_list(path, TableOptions(), as_lines=True)
    return list(keys.to_pylist())


def _read_text(text: Text, options: TableOptions) -> tuple[Column, HostArray | None]:
    layout = find_rows(text, options)
    if layout is None:
        return text.lines, None
    table, _ = layout.read()
    keys, weights = _read_table(table, options, layout.dialect.delimiter)
    if options.header is None:
        _check_top(text, layout, is_weighted=weights is not None)
    if layout.names and layout.dialect.delimiter == TAB and not layout.dialect.quoted:
        keys = _without_padding(keys)
    return keys, weights


def _read_table(table: Table, options: TableOptions, delimiter: str | None) -> tuple[Column, HostArray | None]:
    is_pair = delimiter == TAB or options.delimiter is not None
    places = choose_columns(table, is_pair) if options.columns is None else table.find(options.columns)
    table.require_values(places[0])
    keys = table.column(places[0])
    if len(keys) and not keys.filled().any():
        keys.refuse(0, "the key is empty or is not text, and so are all the others")
    if len(places) == 1:
        return keys, None
    weights = read_weights(table.column(places[1]).or_else(1), decimal_comma=delimiter == ";", grouping_point=True)
    if options.columns is None and table.names and is_rank_name(table.names[places[1]]):
        return keys, -weights.astype(float)
    ends_with_total = len(keys) > 2 and keys[-1:].matches(r"(?i)^(grand )?(total|sum):?$")[0]
    if ends_with_total and math.isclose(weights[-1], weights[:-1].sum(dtype=float)):
        keys.refuse(len(keys) - 1, "{} adds up the rows above; remove it, or move it up if it is a key")
    return keys, weights


def _check_top(text: Text, layout: Sample, is_weighted: bool) -> None:
    """Refuses a first row of text that could be a header, and a header that could be a row with a bad weight."""
    if layout.names is None:
        first = layout.fields.get(0, [])
        lacks_weight = [not row[-1].strip() for row in layout.fields.values()]
        stands_alone = not text.lines[:1].holds(layout.dialect.delimiter) or any(np.diff(layout.sample.numbers[:2]) > 1)
        if is_weighted and len(lacks_weight) > 2 and lacks_weight[0] and not any(lacks_weight[1:]) and stands_alone:
            problem = layout.sample.describe(0, "{} is the only line with no weight; if it is a title, remove it")
            raise AmbiguousFileError(problem, {"if it is a key": {"header": False}})
        if not is_weighted and len(layout.sample) > 1 and any(first[1:]) and not any(map(is_number, first)):
            raise AmbiguousFileError(layout.sample.describe(0, "{} could be a header or a row"), HEADER_OR_NOT)
    elif is_weighted and layout.start > 1 and is_number(layout.fields.get(0, [""])[-1]):
        layout.sample.refuse(0, "{} could be a title or a row; remove it, or put it below the header")
    elif is_weighted and not layout.is_known:
        name = layout.names[-1]
        if re.search(r"\s(?!(19|20)\d\d$)[\d.,]+$", name) and not is_weight_name(name):  # a year may be in a name
            problem = layout.sample.describe(layout.start - 1, f"the weight {name!r} is not a number")
            raise AmbiguousFileError(problem, {"if the line is a header": {"header": True}})


def _without_padding(keys: Column) -> Column:
    """Spaces round keys stay if they tell keys apart, as in a tokenizer's vocabulary."""
    trimmed = keys.trimmed()
    return keys if trimmed.text == keys.text or trimmed.count_distinct() < keys.count_distinct() else trimmed
