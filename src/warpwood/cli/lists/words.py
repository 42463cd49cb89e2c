"""Lists of keys, perhaps with weights. Each line is a key, unless a tab, a header or an option makes it a table."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import partial

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.cli.lists.word_columns import choose_columns, is_header, is_rank_name, is_weight_name
from warpwood.files.tables.column import SAMPLE, ArrowArray, Column
from warpwood.files.tables.numbers import NUMBER, fill_missing, is_number, read_weights
from warpwood.files.tables.options import HEADER_OR_NOT, AmbiguousFileError, Readings, TableOptions
from warpwood.files.tables.rows import NO_DELIMITER, QUOTED, SPACE, TAB, Dialect
from warpwood.files.tables.sniffer import MOST_TITLES, Sample, apply_sep_line, sniff
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.table import Table, normalize_name
from warpwood.files.tables.text import Text, read_file

AS_LINES = {"if each line is a key": {"lines": True}}
AMOUNT = rf' *"?(?:{NUMBER}|[0-9]{{1,3}}(?:[.,][0-9]{{3}})+)"? *'
JSON_OBJECT = r'^\s*\[?\{\s*"[^"]*"\s*:.*\}[,\]]?\s*$'
SEARCHED = 6  # fields at the start of a line, among which a weight is looked for
STRAYS = 0.05  # the share of a frequency list's lines that may lack their number


def read_word_list(path: str, options: TableOptions, as_lines: bool) -> tuple[ArrowArray, HostArray | None]:
    """The keys, and their weights if they have any."""
    if options.columns is not None and len(options.columns) > 2:
        raise ValueError("--columns must name a key and perhaps a weight")
    if as_lines and (options.columns or options.delimiter):
        raise ValueError("--lines takes whole lines, so --columns and --delimiter do not apply")
    with errors_with_path(path):
        content = read_file(path)
        if not isinstance(content, Text):
            keys, weights = _read_table(content, options, None)
        elif as_lines:
            keys, weights = content.lines[1 if options.header else 0 :], None
        else:
            keys, weights = _read_text(*apply_sep_line(content, options))
    return keys.text, weights


def _read_text(text: Text, options: TableOptions) -> tuple[Column, HostArray | None]:
    if text.lines and text.lines[:SAMPLE].all_match(JSON_OBJECT):
        raise AmbiguousFileError("it is JSON, which is not read; save it as a table", AS_LINES)
    sample = _sniff_words(text, options)
    if sample is None:
        return text.lines, None
    table, _ = sample.read()
    keys, weights = _read_table(table, options, sample.dialect.delimiter)
    if options.header is None:
        _check_top(text, sample, is_weighted=weights is not None)
    if sample.names and sample.dialect.delimiter == TAB and not sample.dialect.quoted:
        trimmed = keys.trimmed()  # but spaces stay if they tell keys apart, as in a tokenizer's vocabulary
        keys = keys if trimmed.text == keys.text or trimmed.count_distinct() < keys.count_distinct() else trimmed
    return keys, weights


def _read_table(table: Table, options: TableOptions, delimiter: str | None) -> tuple[Column, HostArray | None]:
    is_pair = delimiter == TAB or options.delimiter is not None
    positions = list(map(table.find, options.columns)) if options.columns else choose_columns(table, is_pair)
    table.reject_nulls(positions[0])
    keys = table.column(positions[0])
    if not keys.filled().any():
        keys.reject(~keys.filled(), "the key is empty or is not text, and so are all the others")
    if len(positions) == 1:
        return keys, None
    weights = read_weights(fill_missing(table.column(positions[1]), 1), delimiter == ";", thousands_point=True)
    if options.columns is None and table.names and is_rank_name(table.names[positions[1]]):
        return keys, -weights.astype(float)
    if len(keys) > 2 and keys[-1:].all_match(r"(?i)^(grand )?(total|sum):?$"):
        is_sum = math.isclose(weights[-1], weights[:-1].sum(dtype=float))
        keys[-1:].reject(is_sum, "{} adds up the rows above; remove it, or move it up if it is a key")
    return keys, weights


def _sniff_words(text: Text, options: TableOptions) -> Sample | None:
    """None if each line is a key."""
    sniff_words = partial(sniff, is_usual=is_header, is_quoted=partial(_is_quoted, text))
    sample = sniff_words(text, options)
    if sample and sample.dialect.delimiter != TAB and _is_stated_table(sample, options):
        return sample
    if options.delimiter and not (options.columns or options.header or (sample and sample.names)):
        marks = Dialect(options.delimiter).marks
        key = rf"(?: *{QUOTED} *|[^{marks}]*)" if sample and sample.dialect.quoted else f"[^{marks}]*"
        if sample and text.lines.all_match(rf"^{key}[{marks}][^{marks}]*$"):
            return sample
        if text.lines and not text.lines.matches(f"[{marks}]").any():
            raise AmbiguousFileError(f"no line has the delimiter {options.delimiter!r}", AS_LINES)
        key_and_last_field = rf"^[ \t]*(.*?)(?:[ \t]*[{marks}]([^\n{marks}]*))?[ \t]*$"
        pairs = text.sub(rf"^[ \t{marks}]+$", "").sub(key_and_last_field, rf"\1{NO_DELIMITER}\2")
        return sniff(pairs, replace(options, delimiter=NO_DELIMITER), is_header, is_quoted=lambda _: False)
    if options.delimiter in (None, TAB) and TAB in text.whole and text.lines.matches(TAB).any():
        is_as_written = text.lines.all_match(r"^[^\t]*\t[^\t]*$") or text.matches(r"\t.*\S.*\t.*\S")
        if not (is_as_written or _is_quoted(text, TAB)):  # a weight may be missing, or follow several tabs
            text = text.sub(r"^([^\t\n]*)[\t ]*([^\t\n]*)[\t ]*$", "\\1\t\\2")
        return sniff_words(text, replace(options, delimiter=TAB))
    if options.header or options.columns:
        return sniff_words(text, replace(options, delimiter=NO_DELIMITER))
    _check_plain_lines(text.lines, sample)
    return None


def _is_stated_table(sample: Sample, options: TableOptions) -> bool:
    """Whether a header or the options say that lines with commas or spaces are rows."""
    if options.delimiter and (options.columns or sample.names):
        return True
    if 2 * len(sample.fields) <= len(sample.rows) - sample.start:
        return False
    names = [normalize_name(name) for name in sample.names or []]
    if options.columns is not None:
        are_there = all(isinstance(name, int) or normalize_name(name) in names for name in options.columns)
        return are_there or (bool(names) and sample.dialect.delimiter != SPACE)
    if any(map(is_weight_name, sample.names or [])) and sample.first_with_numbers() is not None:
        return True
    headings = [row for index, row in sample.fields.items() if index < sample.start and any(row[1:])]
    has_header = (sample.has_usual_names and len(headings) == 1) or (bool(options.header) and sample.start == 1)
    return has_header and sample.dialect.delimiter != SPACE


def _is_quoted(text: Text, delimiter: str) -> bool:
    """Between tabs or spaces a quote is part of a key, unless every row is quoted, or just the fields that must be."""
    if delimiter not in (TAB, SPACE, NO_DELIMITER) or '"' not in text.whole:
        return delimiter not in (TAB, SPACE, NO_DELIMITER)
    marks = Dialect(delimiter).marks
    rows = text.lines if delimiter == NO_DELIMITER else text.lines.where(text.lines.matches(f"[{marks}]"))
    reason = "" if rows.all_match('"') else r'""|\n|,' if delimiter == NO_DELIMITER else r'""|\n'
    inside = r'([^"\t]|"")*'  # with both a tab and a line end, it would be two rows that each hold a quote
    field = rf'( *"{inside}({reason}){inside}" *|"[^"\n]*\t[^"\n]*"|[^"\r\n{marks}]*)'
    return text.matches(rf"^{field}([\r\n{marks}]{field})*$")


def _check_plain_lines(lines: Column, sample: Sample | None) -> None:
    """Raises if the lines could be a table: they have a number in the same place, or a delimiter splits them alike."""

    def check(pattern: str, mark: str, readings: Readings, advice: str = "") -> None:
        if _nearly_all_match(lines[:SAMPLE], pattern, mark) and _nearly_all_match(lines, pattern, mark):
            problem = lines.where(lines.matches(pattern)).describe("{} has a number where the others have one")
            raise AmbiguousFileError(problem + advice, {**readings, **AS_LINES})

    for delimiter in (";", "|", ",", ":", "=", "/", SPACE):
        mark = f"[{Dialect(delimiter).marks}]"
        field, end = (r"\S+ +", rf"{mark} *\S") if delimiter == SPACE else (rf'(?:"[^"]*"|[^{delimiter}]*){mark}', mark)
        check(rf"\S *{mark}{AMOUNT}$", mark, {"if it is a weight": {"delimiter": delimiter}})
        for at in range(SEARCHED):
            readings: Readings = {"if it is a weight": {"delimiter": delimiter, "columns": (0 if at else 1, at)}}
            check(rf"^ *(?:{field}){{{at}}}{AMOUNT}{end}", mark, readings)
    mark = r"[\p{Zs}(\[]"  # for a last number in brackets, in per cent, or after a space of any kind
    check(rf"\S\p{{Zs}}*{mark}{AMOUNT}[)\]%]? *$", mark, {}, "; if it is a weight, put it alone after a tab")
    if sample and sample.dialect.delimiter != SPACE:
        first = min(sample.fields)
        is_prose = sample.rows[first : first + 1].all_match(f"[{sample.dialect.marks}] ")
        if len(sample.fields) == len(sample.rows) - first >= 3 + first and not is_prose:
            problem = sample.rows.describe(f"{{}} has {sample.width} fields, as the lines below have", first)
            raise AmbiguousFileError(problem, {"if the first is the key": {"columns": (0,)}, **AS_LINES})


def _nearly_all_match(lines: Column, pattern: str, mark: str) -> bool:
    """All but a few strays, and a heading whose last line holds the mark."""
    found = lines.matches(pattern)
    if found.sum() < 2:
        return False
    heading = int(np.argmax(found))
    is_heading = heading <= min(MOST_TITLES, found.sum()) and lines[:heading][-1:].all_match(mark)
    return bool(np.mean(found[heading if is_heading else 0 :]) >= 1 - STRAYS)


def _check_top(text: Text, sample: Sample, is_weighted: bool) -> None:
    """Raises for a first row that could be a title or a header, and a header that could be a row with a bad weight."""
    first = sample.fields.get(0, [""])
    if sample.names is None and not is_weighted:
        if len(sample.rows) > 1 and any(first[1:]) and not any(map(is_number, first)):
            raise AmbiguousFileError(sample.rows.describe("{} could be a header or a row"), HEADER_OR_NOT)
    elif sample.names is None:
        has_weight = [bool(row[-1].strip()) for row in sample.fields.values()]
        is_above_blank = any(np.diff(sample.rows.numbers[:2]) > 1)
        stands_alone = is_above_blank or sample.dialect.delimiter not in text.lines[:1].tolist()[0]
        if stands_alone and not has_weight[0] and has_weight == sorted(has_weight) and sum(has_weight) > 1:
            problem = text.lines.describe("only the top lines, such as {}, have no weight; if it is a title, remove it")
            raise AmbiguousFileError(problem, {"if it is a key": {"header": False}})
    elif is_weighted and sample.start > 1 and is_number(first[-1]):
        sample.rows.reject(True, "{} could be a title or a row; remove it, or put it below the header")
    elif is_weighted and not sample.has_usual_names:
        name = sample.names[-1]
        if re.search(r"\s(?!(19|20)\d\d$)[\d.,]+$", name) and not is_weight_name(name):  # a year may be in a name
            problem = sample.rows.describe(f"the weight {name!r} is not a number", sample.start - 1)
            raise AmbiguousFileError(problem, {"if the line is a header": {"header": True}})
