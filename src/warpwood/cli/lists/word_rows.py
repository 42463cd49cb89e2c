"""Whether the lines of a word list are keys as typed, or rows. A tab, a header or an option makes them rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from warpwood.cli.lists.word_columns import is_header, is_weight_name
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import NUMBER
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import SPACE, TAB, UNIT, Dialect, count_fields, cut_rows
from warpwood.files.tables.sniffer import MOST_TITLES, SAMPLE, Conventions, Sample, sniff
from warpwood.files.tables.table import normalize_name
from warpwood.files.tables.text import Text

AS_TYPED = {"if each line is a key": {"lines": True}}
AMOUNT = rf' *"?(?:{NUMBER}|[0-9]{{1,3}}(?:[.,][0-9]{{3}})+)"? *'
# A last number in brackets, in per cent, or after a space of any kind.
SETTING_OFF = r"[\p{Zs}(\[]"
SET_OFF = rf"\S\p{{Zs}}*{SETTING_OFF}{AMOUNT}[)\]%]? *$"
JSON_OBJECT = r'^\s*\[?\{\s*"[^"]*"\s*:.*\}[,\]]?\s*$'
SEARCHED = 6  # fields at the start of a line, among which a weight is looked for
STRAYS = 0.05  # the share of a frequency list's lines that may lack their number
UNQUOTED = Conventions(is_header, is_quoted=lambda _: False)


def find_rows(text: Text, options: TableOptions) -> Sample | None:
    """None for keys as typed."""
    _refuse_json(text.lines)
    form = Conventions(is_header, is_quoted=partial(_is_quoted, text))
    layout = sniff(text, options, form)
    if layout is not None and layout.dialect.delimiter != TAB and _is_stated(layout, options):
        return layout
    if options.delimiter and not (options.columns or options.header or (layout and layout.names)):
        return _split_off_last(text, layout, options.delimiter, options)
    if text.lines.holds(TAB) and options.delimiter in (None, TAB):
        options = replace(options, delimiter=TAB)
        if _is_quoted(text, TAB):
            return sniff(text, options, form)
        return sniff(replace(text, lines=_as_pairs(text.lines)), options, UNQUOTED)
    if options.header or options.columns:
        return sniff(text, replace(options, delimiter=UNIT), form)
    _refuse_numbers(text.lines)
    _refuse_even_fields(layout)
    return None


def _is_stated(layout: Sample, options: TableOptions) -> bool:
    """Whether a header or the options say that lines with commas or spaces are rows."""
    if options.delimiter and (options.columns or layout.names):
        return True
    if 2 * len(layout.fields) <= len(layout.sample) - layout.start:
        return False
    if options.columns is not None:
        names = [normalize_name(name) for name in layout.names or []]
        are_there = all(isinstance(name, int) or normalize_name(name) in names for name in options.columns)
        return are_there or (bool(names) and layout.dialect.delimiter != SPACE)
    if any(map(is_weight_name, layout.names or [])) and layout.first_with_numbers() is not None:
        return True
    headings = [row for place, row in layout.fields.items() if place < layout.start and any(row[1:])]
    is_plain_header = (layout.is_known and len(headings) == 1) or (bool(options.header) and layout.start == 1)
    return is_plain_header and layout.dialect.delimiter != SPACE


def _is_quoted(text: Text, delimiter: str) -> bool:
    """Between tabs or spaces a quote is part of a key, unless every row is quoted, or just the fields that must be."""
    if delimiter not in (TAB, SPACE, UNIT):
        return True
    if not text.lines.holds('"'):
        return False
    dialect = Dialect(delimiter)
    has_quote = text.lines.matches('"')
    is_row = np.ones(len(text.lines), bool) if delimiter == UNIT else text.lines.matches(f"[{dialect.marks}]")
    reason = "" if has_quote[is_row].all() else r'""|\n|,' if delimiter == UNIT else r'""|\n'
    rows, _ = cut_rows(Text.of("\n".join(text.lines.where(has_quote).tolist())), dialect, None)
    inside = r'([^"\t]|"")*'  # with both a tab and a line's end, it would be two rows that each hold a quote
    field = rf'"{inside}({reason}){inside}"|"[^"\n]*\t[^"\n]*"'
    return bool(rows.matches(rf"(^|[{dialect.marks}])({field})([{dialect.marks}]|$)").all())


def _as_pairs(lines: Column) -> Column:
    """In a list of two columns, a weight may be missing or follow several tabs."""
    uneven = ~lines.matches(r"^[^\t]*\t[^\t]*$")
    has_third_field = lines.where(uneven).matches(r"\t.*[^\t ].*\t.*[^\t ]").any()
    return lines if has_third_field else lines.sub(r"^([^\t]*)[\t ]*([^\t]*)[\t ]*$", "\\1\t\\2", among=uneven)


def _split_off_last(text: Text, layout: Sample | None, delimiter: str, options: TableOptions) -> Sample | None:
    """The weight is the last field, and the key all before it."""
    if layout is not None and np.all(count_fields(text.lines, layout.dialect) == 2):
        return layout
    marks = Dialect(delimiter).marks
    lines = text.lines.where(~text.lines.matches(rf"^[ \t{marks}]*$"))
    if len(lines) and not lines.matches(f"[{marks}]").any():
        raise AmbiguousFileError(f"no line has the delimiter {delimiter!r}", AS_TYPED)
    pairs = lines.sub(rf"^[ \t]*(.*?)(?:[ \t]*[{marks}]([^{marks}]*))?[ \t]*$", rf"\1{UNIT}\2")
    return sniff(replace(text, lines=pairs), replace(options, delimiter=UNIT), UNQUOTED)


def _refuse_numbers(lines: Column) -> None:
    """A number in the same place on every line could be a weight, or part of each key."""
    for delimiter in (";", "|", ",", ":", "=", "/", SPACE):
        mark = f"[{Dialect(delimiter).marks}]"
        field = r"\S+ +" if delimiter == SPACE else rf'(?:"[^"]*"|[^{delimiter}]*){mark}'
        more = r" *\S" if delimiter == SPACE else ""
        readings: dict[str, dict[str, object]] = {rf"\S *{mark}{AMOUNT}$": {}}
        for place in range(SEARCHED):
            readings[rf"^ *(?:{field}){{{place}}}{AMOUNT}{mark}{more}"] = {"columns": (0 if place else 1, place)}
        for pattern, columns in readings.items():
            if problem := _number_on_every_line(lines, pattern, mark):
                raise AmbiguousFileError(
                    problem, {"if it is a weight": {"delimiter": delimiter, **columns}, **AS_TYPED}
                )
    if problem := _number_on_every_line(lines, SET_OFF, SETTING_OFF):
        raise AmbiguousFileError(f"{problem}; if it is a weight, put it alone after a tab", AS_TYPED)


def _refuse_json(lines: Column) -> None:
    if len(lines) and lines[:SAMPLE].matches(JSON_OBJECT).all():
        raise AmbiguousFileError("it is JSON, which is not read; save it as a table", AS_TYPED)


def _number_on_every_line(lines: Column, pattern: str, mark: str) -> str | None:
    """The complaint, if they all match. The first lines mostly show that they do not."""
    if not (_all_match(lines[:SAMPLE], pattern, mark) and _all_match(lines, pattern, mark)):
        return None
    return lines.where(lines.matches(pattern)).describe(0, "{} has a number where the others have one")


def _all_match(lines: Column, pattern: str, mark: str) -> bool:
    """But for a few strays, and a heading whose last line holds the mark."""
    found = lines.matches(pattern)
    if found.sum() < 2:
        return False
    heading = int(np.argmax(found))
    is_heading = heading <= min(MOST_TITLES, found.sum()) and lines[:heading][-1:].matches(mark).all()
    return bool(np.mean(found[heading if is_heading else 0 :]) >= 1 - STRAYS)


def _refuse_even_fields(layout: Sample | None) -> None:
    """Lines that a mark cuts alike could be a table of text. In prose a space follows the mark."""
    if layout is None or layout.dialect.delimiter == SPACE:
        return
    first = min(layout.fields)
    is_even = len(layout.fields) == len(layout.sample) - first >= 3 + first
    if is_even and not layout.sample[first:].matches(f"[{layout.dialect.marks}] ")[0]:
        problem = layout.sample.describe(first, f"{{}} has {layout.width} fields, as the lines below have")
        raise AmbiguousFileError(problem, {"if the first is the key": {"columns": (0,)}, **AS_TYPED})
