"""Works out a text table's delimiter, header and titles from its first rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from warpwood.files.tables.column import SAMPLE, Column
from warpwood.files.tables.numbers import MISSING, is_number
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import NO_COMMENT, NO_DELIMITER, SPACE, TAB, Dialect, cut_rows, list_fields, read_table
from warpwood.files.tables.table import Table, normalize_name
from warpwood.files.tables.text import Text

MOST_TITLES = 20  # rows above a header
MOST_COLUMNS = 10_000  # a row with more is not split, since pyarrow spends much time on each column
DELIMITERS = (TAB, ";", "|", ",", SPACE)  # the earlier wins a tie

IsHeader = Callable[[list[str]], bool]  # whether a row holds the usual column names for this kind of file


@dataclass(frozen=True)
class Sample:
    """The first rows of a text, and what they show about its table."""

    text: Text
    dialect: Dialect
    width: int
    rows: Column
    comments: Column
    fields: dict[int, list[str]]  # of the rows that are as wide as the table, by their index in `rows`
    names: list[str] | None = None
    has_usual_names: bool = False  # or those in the options; other names make a header only by standing above numbers
    start: int = 0  # the index of the first row of data

    def read(self) -> tuple[Table, Column]:
        """The whole table, and all its comments."""
        table, comments = read_table(self.text, self.dialect, self.width, self.start)
        return replace(table, names=self.names), comments

    def numeric_columns(self, start: int, share: float) -> list[int]:
        """The positions of the columns in which, from that row on, at least this share of the values are numbers."""
        columns = zip(*(row for index, row in self.fields.items() if index >= start), strict=True)
        given = [[field for field in column if field and not re.match(MISSING, field)] for column in columns]
        return [at for at, fields in enumerate(given) if fields and sum(map(is_number, fields)) >= share * len(fields)]

    def first_with_numbers(self) -> int | None:
        """The index of the first row that has a number in a column of mostly numbers."""
        numeric = self.numeric_columns(min(min(self.fields) + 1, max(self.fields)), share=0.5)
        return next((index for index, row in self.fields.items() if any(is_number(row[at]) for at in numeric)), None)


def apply_sep_line(text: Text, options: TableOptions) -> tuple[Text, TableOptions]:
    """Takes the delimiter from a first line such as sep=; (Excel's convention), and blanks that line."""
    stated = re.match(r"sep=([\t,;|])(?=[\r\n])", text.whole)
    if stated is None:
        return text, options
    return Text(text.whole[stated.end() :]), replace(options, delimiter=options.delimiter or stated[1])


def sniff(
    text: Text,
    options: TableOptions,
    is_usual: IsHeader,
    comment: str = NO_COMMENT,
    is_quoted: Callable[[str], bool] = lambda delimiter: True,
) -> Sample | None:
    """None if no delimiter splits the first rows. With NO_DELIMITER in the options, the table may have one column."""
    named = {normalize_name(name) for name in options.columns or () if isinstance(name, str)}

    def is_header(row: list[str]) -> bool:
        has_named = bool(named) and named <= set(map(normalize_name, row))
        return options.header is not False and (has_named or is_usual(row))

    if re.match(r"\s*```\w*[\r\n]", text.whole) and text.whole.rstrip().endswith("```"):
        text.lines.reject(True, "{} opens a Markdown code fence; remove the first line and the last")
    head = text.head(comment)
    delimiters = [options.delimiter] if options.delimiter else [mark for mark in DELIMITERS if mark in head.whole]
    samples = [_take_sample(head, Dialect(mark, is_quoted(mark), comment)) for mark in delimiters]
    sample = _choose_delimiter([sample for sample in samples if sample], is_header)
    if sample is not None and options.header is not False:
        sample = _find_header(sample, is_header, is_promised=bool(options.header))
    return sample and replace(sample, text=text)


def _take_sample(head: Text, dialect: Dialect) -> Sample | None:
    """The most common width is the table's. On a tie the later one wins, since titles come first."""
    rows, comments = cut_rows(head, dialect)
    fields = list_fields(rows, dialect)
    least = 1 if dialect.delimiter == NO_DELIMITER else 2
    widths = Counter(len(row) for row in reversed(fields) if least <= len(row) <= MOST_COLUMNS)
    if not widths:
        return None
    ((width, _),) = widths.most_common(1)
    fitting = {index: [field.strip() for field in row] for index, row in enumerate(fields) if len(row) == width}
    return Sample(head, dialect, width, rows, comments, fitting)


def _choose_delimiter(samples: list[Sample], is_header: IsHeader) -> Sample | None:
    """Of the delimiters that split many rows alike, the one that gives a usual header, or else the most numbers."""

    def score(sample: Sample) -> tuple[bool, int]:
        rows = list(sample.fields.values())
        return any(map(is_header, rows[:MOST_TITLES])), sum(is_number(field) for row in rows for field in row)

    most = max((len(sample.fields) for sample in samples), default=0)
    candidates = {sample.dialect.delimiter: sample for sample in samples if 2 * len(sample.fields) >= most}
    if SPACE in candidates and not score(candidates[SPACE])[0] and _spaces_are_text(candidates):
        del candidates[SPACE]
    best = max(candidates.values(), key=score, default=None)
    if best and best.dialect.delimiter == "," and SPACE in candidates and score(candidates[SPACE]) == score(best):
        last = candidates[SPACE].fields[max(candidates[SPACE].fields)][-1]
        if "," in last and is_number(last):
            problem = best.rows.describe(
                "in {} the comma could separate two columns or mark decimals", min(best.fields)
            )
            raise AmbiguousFileError(problem, {"for columns": {"delimiter": ","}, "for decimals": {"delimiter": SPACE}})
    return best


def _spaces_are_text(candidates: dict[str, Sample]) -> bool:
    """Whether splitting at spaces would break up words between tabs, add nothing to tabs, or miss a delimiter."""
    last_rows = {mark: sample.fields[max(sample.fields)] for mark, sample in candidates.items()}
    by_spaces, by_tabs = last_rows.pop(SPACE), last_rows.get(TAB, [])
    has_phrases = any(re.search(r"[^\W\d] | [^\W\d]", field) for field in by_tabs)
    leaves_delimiter = any(mark in field for mark in last_rows for field in by_spaces[:3] if not is_number(field))
    return has_phrases or len(by_tabs) == len(by_spaces) or leaves_delimiter


def _find_header(sample: Sample, is_header: IsHeader, is_promised: bool) -> Sample:
    """The header is a row of usual names, names above numbers, a comment, or the first row if `header` is True."""
    data = [index for index, row in sample.fields.items() if _is_data(row, is_first=index == 0)]
    last = min([MOST_TITLES, *data[:1]])
    if usual := [index for index, row in sample.fields.items() if index <= last and is_header(row)]:
        index = usual[-1] if data else usual[0]  # a title can look like a header, and so can a row of text
        return replace(sample, names=sample.fields[index], has_usual_names=True, start=index + 1)
    first = sample.first_with_numbers()
    if first and _names_numbers(sample, first - 1):
        return replace(sample, names=sample.fields[first - 1], start=first)
    if (first == 0 or (first is None and not is_promised)) and (names := _header_in_comment(sample, is_header)):
        return replace(sample, names=names, has_usual_names=True)
    if is_promised:
        index = next((index for index, row in sample.fields.items() if any(row[1:])), min(sample.fields))
        return replace(sample, names=sample.fields[index], start=index + 1)
    return sample


def _is_data(row: list[str], is_first: bool) -> bool:
    """Whether it holds a number. On the first line, a single one after some text may be a title's year."""
    return is_number(row[0]) or sum(map(is_number, row)) > (1 if is_first else 0)


def _names_numbers(sample: Sample, index: int) -> bool:
    """Whether the row has a name above a column that holds only numbers. A title fills only the first field."""
    row = sample.fields.get(index, [])
    if not any(row[1:]) or any(map(is_number, row)):
        return False
    names = [row[at] for at in sample.numeric_columns(index + 1, share=1)]
    return any(re.match(r"[\W_]*[^\W\d]", name) and not re.match(MISSING, name) for name in names)


def _header_in_comment(sample: Sample, is_header: IsHeader) -> list[str] | None:
    """NumPy and SNAP write the header as a comment, and not always with the delimiter of the rows."""
    comments = sample.comments.where(sample.comments.numbers < sample.rows.numbers[0])[-SAMPLE:]
    comments = comments.sub(rf"^(?:{sample.dialect.comment})+\s*(\w+:\s*)?", "")
    found = {}
    for delimiter in (*DELIMITERS, sample.dialect.delimiter) if comments else ():
        cannot_be_prose = delimiter == sample.dialect.delimiter != SPACE and sample.width > 2
        for index, row in enumerate(list_fields(comments, Dialect(delimiter))):
            are_names = cannot_be_prose and all(re.fullmatch(r"[A-Za-z]\w*", name) for name in row)
            if len(row) == sample.width and (are_names or is_header(row)):
                found[index] = row
    return found[max(found)] if found else None
