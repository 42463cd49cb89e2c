"""Works out from its first rows how a table is laid out in text: its delimiter, its header and any titles."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import MISSING, is_number
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import SPACE, TAB, UNIT, Dialect, count_fields, cut_rows, split
from warpwood.files.tables.table import Table, normalize_name
from warpwood.files.tables.text import Text

SAMPLE = 200  # rows
MOST_TITLES = 20  # rows above a header
MOST_COLUMNS = 10_000  # a row with more is not split, since pyarrow spends much on each column
DELIMITERS = (TAB, ";", "|", ",", SPACE)  # the earlier wins a tie


@dataclass(frozen=True)
class Conventions:
    """What is usual in one kind of file."""

    is_header: Callable[[list[str]], bool]  # whether these are names that it knows
    comment: str | None = None  # a pattern for the start of one
    is_quoted: Callable[[str], bool] = lambda _: True  # with this delimiter


@dataclass(frozen=True)
class Sample:
    text: Text
    dialect: Dialect
    width: int
    sample: Column  # the first rows
    fields: dict[int, list[str]]  # of those that are as wide as the table, by their place in the sample
    comment: str | None
    names: list[str] | None = None
    is_known: bool = False  # whether the form or the options know the names, which otherwise only stand above numbers
    start: int = 0  # the place of the first row of data

    def read(self) -> tuple[Table, Column]:
        """The table, and the comments."""
        rows, comments = cut_rows(self.text, self.dialect, self.comment)
        return split(rows[self.start :], self.dialect, self.width, self.names), comments

    def first_with_numbers(self) -> int | None:
        """The place of the first row with a number in a column that mostly holds numbers."""
        later = list(self.fields.values())[1:] or list(self.fields.values())
        numeric = [at for at, column in enumerate(zip(*later, strict=True)) if _is_numeric(column, share=0.5)]
        return next((place for place, row in self.fields.items() if any(is_number(row[at]) for at in numeric)), None)


def sniff(text: Text, options: TableOptions, form: Conventions) -> Sample | None:
    """None if no delimiter parts the first rows. UNIT as the delimiter also allows a table of one column."""
    named = {normalize_name(name) for name in options.columns or () if isinstance(name, str)}

    def is_header(fields: list[str]) -> bool:
        has_named = bool(named) and named <= set(map(normalize_name, fields))
        return options.header is not False and (has_named or form.is_header(fields))

    if text.lines[:1].matches(r"^```\w*$").any() and text.lines[-1:].matches("^```$").any():
        text.lines.refuse(0, "{} opens a Markdown code fence; remove the first line and the last")
    comments = preamble(text, form.comment)
    top = replace(text, lines=text.lines[: len(comments) + SAMPLE])
    delimiters = [options.delimiter] if options.delimiter else DELIMITERS
    layouts = [_cut(top, Dialect(mark, form.is_quoted(mark)), form.comment) for mark in delimiters]
    layout = _choose([layout for layout in layouts if layout is not None], is_header)
    if layout is None:
        return None
    layout = replace(layout, text=text)
    return layout if options.header is False else _with_header(layout, is_header, bool(options.header), comments)


def apply_sep_line(text: Text, options: TableOptions) -> tuple[Text, TableOptions]:
    """A first line such as sep=; gives the delimiter, and is then blank."""
    stated = re.match(r"sep=([\t,;|])(?=[\r\n])", text.whole)
    if stated is None:
        return text, options
    return Text(text.whole[stated.end() :], text.lines[1:]), replace(options, delimiter=options.delimiter or stated[1])


def preamble(text: Text, comment: str | None) -> Column:
    """The comments above the first row, without their marks."""
    if comment is None:
        return text.lines[:0]
    count = 0
    while (marked := text.lines[count : count + SAMPLE].matches(f"^{comment}")).size and marked[0]:
        count += int(np.argmin(np.append(marked, False)))
    return text.lines[:count].sub(rf"^(?:{comment})+\s*", "")


def fields_of(rows: Column, dialect: Dialect, width: int) -> dict[int, list[str]]:
    """The fields of each row that has `width` of them, by the row's place."""
    fits = count_fields(rows, dialect) == width
    table = split(rows.where(fits), dialect, width)
    columns = [table.column(place).trimmed().tolist() for place in range(width)]
    return dict(zip(np.flatnonzero(fits).tolist(), map(list, zip(*columns, strict=True)), strict=True))


def _cut(top: Text, dialect: Dialect, comment: str | None) -> Sample | None:
    """The commonest width is the table's. Of two that are as common, the later is, since titles come first."""
    sample, _ = cut_rows(top, dialect, comment)
    least = 1 if dialect.delimiter == UNIT else 2
    widths = Counter(width for width in count_fields(sample, dialect)[::-1].tolist() if least <= width <= MOST_COLUMNS)
    if not widths:
        return None
    ((width, _),) = widths.most_common(1)
    return Sample(top, dialect, width, sample, fields_of(sample, dialect, width), comment)


def _choose(layouts: list[Sample], is_header: Callable[[list[str]], bool]) -> Sample | None:
    """Of the delimiters that cut many rows alike, the one that gives a known header, or else the most numbers."""

    def score(layout: Sample) -> tuple[bool, int]:
        rows = list(layout.fields.values())
        return any(map(is_header, rows[:MOST_TITLES])), sum(is_number(field) for row in rows for field in row)

    most = max((len(layout.fields) for layout in layouts), default=0)
    rivals = {layout.dialect.delimiter: layout for layout in layouts if 2 * len(layout.fields) >= most}
    if SPACE in rivals and not score(rivals[SPACE])[0] and _spaces_are_text(rivals):
        del rivals[SPACE]
    best = max(rivals.values(), key=score, default=None)
    if best is not None and best is rivals.get(",") and SPACE in rivals and score(rivals[SPACE]) == score(best):
        last = _last_row(rivals[SPACE])[-1]
        if "," in last and is_number(last):
            problem = best.sample.describe(min(best.fields), "in {} the comma could part two columns or mark decimals")
            raise AmbiguousFileError(problem, {"for columns": {"delimiter": ","}, "for decimals": {"delimiter": SPACE}})
    return best


def _spaces_are_text(rivals: dict[str, Sample]) -> bool:
    """Whether cutting at spaces would break up words between tabs, add nothing to tabs, or leave a delimiter uncut."""
    if TAB in rivals:
        has_phrases = any(re.search(r"[^\W\d] | [^\W\d]", field) for field in _last_row(rivals[TAB]))
        if has_phrases or rivals[TAB].width == rivals[SPACE].width:
            return True
    texts = [field for field in _last_row(rivals[SPACE])[:3] if not is_number(field)]
    return any(mark in field for mark in rivals.keys() - {SPACE} for field in texts)


def _last_row(layout: Sample) -> list[str]:
    return layout.fields[max(layout.fields)]


def _with_header(layout: Sample, is_header: Callable[[list[str]], bool], is_promised: bool, comments: Column) -> Sample:
    """The header is a row of known names, names above numbers, a comment, or the first row if one is promised."""
    first = layout.first_with_numbers()
    numbered = [place for place, row in layout.fields.items() if _is_data(row, is_first=place == 0)]
    last = min([MOST_TITLES, *numbered[:1]])
    known = [place for place, row in layout.fields.items() if place <= last and is_header(row)]
    if known:
        place = known[-1] if numbered else known[0]  # a title can look like a header, and so can a row of text
        return replace(layout, names=layout.fields[place], is_known=True, start=place + 1)
    if first and _heads_numbers(layout, first - 1):
        return replace(layout, names=layout.fields[first - 1], start=first)
    could_be_commented = first == 0 or (first is None and not is_promised)
    if could_be_commented and (names := _commented_header(layout, comments[-SAMPLE:], is_header)):
        return replace(layout, names=names, is_known=True)
    if is_promised:
        place = next((place for place, row in layout.fields.items() if any(row[1:])), min(layout.fields))
        return replace(layout, names=layout.fields[place], start=place + 1)
    return layout


def _is_data(row: list[str], is_first: bool) -> bool:
    """Whether it holds a number. On the first line, one after some text may be a title's year."""
    return is_number(row[0]) or sum(map(is_number, row)) > (1 if is_first else 0)


def _heads_numbers(layout: Sample, place: int) -> bool:
    """Whether the row has a name above a column that holds only numbers. A title fills only the first field."""
    names = layout.fields.get(place, [])
    if not any(names[1:]) or any(map(is_number, names)):
        return False
    below = [row for later, row in layout.fields.items() if later > place]
    return any(
        re.match(r"[\W_]*[^\W\d]", name) and not re.match(MISSING, name) and _is_numeric(column, share=1)
        for name, column in zip(names, zip(*below, strict=True), strict=True)
    )


def _is_numeric(column: tuple[str, ...], share: float) -> bool:
    given = [field for field in column if field and not re.match(MISSING, field)]
    return bool(given) and sum(map(is_number, given)) >= share * len(given)


def _commented_header(layout: Sample, comments: Column, is_header: Callable[[list[str]], bool]) -> list[str] | None:
    """NumPy and SNAP write the header as a comment, and not always with the delimiter of the rows."""
    comments = comments.sub(r"^\w+:\s*", "")
    found = {}
    for delimiter in (*DELIMITERS, layout.dialect.delimiter) if len(comments) else ():
        is_no_prose = delimiter == layout.dialect.delimiter != SPACE and layout.width > 2
        for place, row in fields_of(comments.where(comments.filled()), Dialect(delimiter), layout.width).items():
            if is_header(row) or (is_no_prose and all(re.fullmatch(r"[A-Za-z]\w*", name) for name in row)):
                found[place] = row
    return found[max(found)] if found else None
