"""Edge lists in text: the variants that graph tools write, and the lines that may or may not be edges."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import NUMBER, integers, is_number
from warpwood.files.tables.options import HEADER_OR_NOT, AmbiguousFileError, Readings, TableOptions
from warpwood.files.tables.rows import SPACE, Dialect, list_fields, split_rows
from warpwood.files.tables.sniffer import MOST_TITLES, Sample, apply_sep_line, sniff
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text
from warpwood.graphs.formats.columns import choose_columns, end_pairs
from warpwood.graphs.formats.edges import FileEdges, edges_of, says_undirected

COMMENT = r"[ \t]*(?:#|%|//)"
SPACED_COMMENT = r"[ \t]*(?:#|%|//)+(?: |$)"  # the only kind in a file whose ids start with these marks
KONECT = r"^(sym|asym|bip)\s+\w+\s*$"  # its first comment; its columns are the ends, a weight and a time
TNTP = r"(?i)(\s*(?=[<~])[\s\S]*?<END OF METADATA>.*)((?:\s*~.*)*)"  # its metadata, and the lines that head its table
NETWORKX = r"^[^{]*([ \t,;|])\{(?:'.*': .*)?\}\s*$"  # a row that ends with a dict of attributes
FEWEST_COUNTED = 3  # with fewer rows, an edge too often looks like their count


def read_edge_list(text: Text, options: TableOptions, directed: bool | None, comment: str = COMMENT) -> FileEdges:
    text, options = apply_sep_line(_without_tntp_markup(text), options)
    top = text.head(comment).lines
    is_opening_comment = np.logical_and.accumulate(top.matches(f"^{comment}"))
    notes = top.where(is_opening_comment).sub(rf"^(?:{comment})+\s*", "")
    konect = "".join(re.findall(KONECT, "".join(notes[:1].tolist())))
    if konect == "sym" or (directed is None and (konect == "bip" or says_undirected(notes))):
        directed = False
    first_row = top[len(notes) :][:1]
    if first_row.matches(NETWORKX).any():
        return edges_of(_read_networkx(text.lines.where(~text.lines.matches(f"^{comment}"))), options, directed)
    if options == TableOptions():
        _check_metis(text, first_row)

    sample = _sniff_edges(text, options, comment)
    table, comments = sample.read()
    if konect and table.names is None and options.columns is None:
        table = replace(table, width=min(table.width, 3))
    positions = choose_columns(table, options)
    tails, heads = map(table.column, positions[:2])
    if suspects := _comments_like_edges(comments, sample, table, positions):
        fields = split_rows(suspects, sample.dialect, sample.width).column
        if comment == COMMENT and _are_vertices(fields(0), fields(max(positions[:2])), tails, heads).any():
            return read_edge_list(text, options, directed, SPACED_COMMENT)
        suspects.reject(True, "{} could be a comment or an edge; quote its first field if it is an edge, or remove it")
    if konect == "bip" and options.columns is None and tails.is_in(heads.text).any():
        problem = notes.describe("{} says that the two sides are numbered apart, but they share ids; renumber one side")
        raise AmbiguousFileError(problem, {"if an id is one vertex on both": {"columns": tuple(positions)}})
    for claim in re.findall(r"(?i)\bnodes:\s*\d+\s+edges:\s*(\d+)", " ".join(notes.tolist())):  # as SNAP writes
        (tails or notes)[-1:].reject(len(tails) < int(claim), f"the file has {len(tails):,} edges, but claims {claim}")

    edges = edges_of(table, replace(options, delimiter=sample.dialect.delimiter), directed)
    has_integer_ids = isinstance(edges.tails, np.ndarray) and edges.tails.dtype != object
    if options.columns is None and table.names is None and not has_integer_ids:
        _check_markers(table, positions)
    if options.header is None and table.names is None and has_integer_ids:
        _check_counts(sample, edges, positions)
    if options.header is None and not has_integer_ids:
        _check_header(sample, tails, heads, positions)
    return edges


def _without_tntp_markup(text: Text) -> Text:
    """A TNTP table starts after its metadata. A tilde opens its header and its comments, and a semicolon ends a row."""
    top = re.match(TNTP, text.whole)
    if top is None:
        return text
    blank_lines = "\n" * top[1].count("\n")  # which keep the line numbers
    return Text(blank_lines + top[2].replace("~", "") + text.whole[top.end() :]).sub(r"^[ \t]*~.*|\t?;[ \t]*$", "")


def _read_networkx(rows: Column) -> Table:
    """A table with the two ends, and a column for each attribute."""
    rows.reject(~rows.matches(NETWORKX), "{} does not end with a dict of attributes")
    (delimiter,) = rows[:1].sub(NETWORKX, r"\1").tolist()
    ends = split_rows(rows.sub(r".\{.*", ""), Dialect(delimiter, quoted=False), 2)
    dicts = rows.sub(r"^[^{]*", "")
    names = ["source", "target", *dict.fromkeys(re.findall(r"(?:\{|, )'([^'\\\n]*)': ", "\n".join(dicts.tolist())))]

    @cache
    def column(at: int) -> Column:
        earlier_items = r"""(?:(?:[^'"{}]|'(?:[^'\\]|\\.)*'|"[^"]*"|\{[^{}]*\})*?, )??"""
        value = r"(?:np\.\w+\()?'?([^,')}]*)"  # NumPy's numbers are written as np.float64(0.5)
        return ends.column(at) if at < 2 else dicts.sub(rf"^\{{(?:{earlier_items}'\Q{names[at]}\E': {value})?.*", r"\1")

    return Table(len(names), column, names)


def _sniff_edges(text: Text, options: TableOptions, comment: str) -> Sample:
    """With no header, the rows above the first with numbers are titles, if none of them could be an edge."""
    sample = sniff(text, options, lambda names: bool(end_pairs(names)), comment)
    if sample is None:
        text.lines.reject(~text.lines.matches(rf'^(?:{comment}|[\s\v,;|"]*$)'), "{} is not two or more fields")
        raise ValueError("the file has no edges")
    first = 0 if sample.names else sample.first_with_numbers() or 0
    if not 0 < first <= MOST_TITLES:
        return sample
    for index, title in enumerate(list_fields(sample.rows[:first], sample.dialect)):
        words = [field for field in title if field]
        if any(map(is_number, words[: sample.width])) or (index in sample.fields and len(words) > 1):
            return replace(sample, start=index)
        if len(words) > 1 and sample.width > 2 and options.columns is None:
            problem = sample.rows.describe(f"{{}} is neither an edge nor a header for {sample.width} columns", index)
            raise AmbiguousFileError(problem, {"if it is a title": {"columns": (0, 1, 2)}})
    return replace(sample, start=first)


def _comments_like_edges(comments: Column, sample: Sample, table: Table, positions: list[int]) -> Column:
    """The comments that fit the table, and so could be edges whose first field starts with a comment mark."""
    is_above = comments.numbers < sample.rows.numbers[max(sample.start - 1, 0)]
    fits = np.array([len(row) == sample.width for row in list_fields(comments, sample.dialect)], bool)
    fits &= ~(is_above & bool(sample.names and sample.start))
    comments, is_above = comments.where(fits), is_above[fits]
    if not comments:
        return comments
    fields = split_rows(comments, sample.dialect, sample.width).column
    fits = fields(positions[0]).filled() & fields(positions[1]).filled() & ~fields(1).is_in((sample.names or [])[1:2])
    for at in {0, *positions}.intersection(sample.numeric_columns(sample.start, share=1)):
        fits &= fields(at).matches(f"^{NUMBER}$" if at else r"^(#|%|//)+[^#%/\s\d]")  # #N/A fits, but #12 is a comment
    if not fits.any():
        return comments[:0]
    tails, heads = map(table.column, positions[:2])
    without_mark = fields(0).sub(f'^{SPACED_COMMENT}"?|"$', "")
    is_commented_out = _are_vertices(without_mark, tails, heads) & (0 in positions[:2])
    # Any few words fit a table that spaces separate. So there, and at the top, a comment must also name a vertex.
    is_prose = comments.matches(f"^{SPACED_COMMENT}") & (is_above | (sample.dialect.delimiter == SPACE))
    if sample.width > 2:
        is_prose &= ~_are_vertices(fields(positions[1]), tails, heads)
    return comments.where(fits & (_are_vertices(fields(0), tails, heads) | ~(is_commented_out | is_prose)))


def _are_vertices(ids: Column, *ends: Column) -> HostArray:
    return np.asarray(np.any([ids.is_in(end.text) for end in ends], axis=0))


def _check_metis(text: Text, first: Column) -> None:
    """METIS counts the vertices and edges, says which have weights, and then lists each vertex's neighbours."""
    counts = re.fullmatch(r"\s*(\d{1,10})\s+(\d{1,10})(?:\s+([01]{1,3})(?:\s+(\d{1,3}))?)?\s*", "".join(first.tolist()))
    if counts is None:
        return
    size, edges = int(counts[1]), int(counts[2])
    if not FEWEST_COUNTED <= size <= text.whole.count("\n", 0, -1) + 1 - first.numbers[0]:
        return
    has_sizes, has_vertex_weights, has_edge_weights = map(int, (counts[3] or "").zfill(3))
    entries = 2 * edges * (1 + has_edge_weights) + size * (has_sizes + has_vertex_weights * int(counts[4] or 1))
    rows = text.lines.where(~text.lines.matches(r"^\s*%"))[1:]
    if len(rows) <= size and sum(len(row.split()) for row in rows.tolist()) == entries:
        problem = first.describe("{} counts the rows as in METIS, which is not read; save it as an edge list")
        raise AmbiguousFileError(problem, {"if it is an edge": {"header": False}})


def _check_markers(table: Table, positions: list[int]) -> None:
    """Raises for adjacency lists such as `1: 2 3`, and rows such as `e 1 2`, whose last id would pass for a weight."""
    as_vertex = {"if it is a vertex": {"columns": tuple(positions)}}
    tails = table.column(positions[0])
    if len(tails) > 1 and tails.all_match(r"^\d+:$"):
        problem = tails.describe("{} opens an adjacency list, which is not read; save it as an edge list")
        raise AmbiguousFileError(problem, as_vertex)
    for marker in positions[:2] if len(positions) == 3 and len(tails) > 1 else ():
        others = tuple(at for at in positions if at != marker)
        if all(integers(table.column(at)) is not None for at in others) and table.column(marker).count_distinct() == 1:
            problem = table.column(marker).describe("{} is on every row, between or before two numbers")
            raise AmbiguousFileError(problem, {"if those are the ends": {"columns": others}, **as_vertex})


def _check_counts(sample: Sample, edges: FileEdges, positions: list[int]) -> None:
    """Raises for a first row that holds the number of vertices and the number of rows below it."""
    tails, heads = edges.tails, edges.heads
    counts_rows = len(heads) > FEWEST_COUNTED and heads[0] == len(heads) - 1
    if counts_rows and int(tails[0]) - int(max(tails[1:].max(), heads[1:].max())) in (0, 1):
        raise _header_or_edge(sample, "{} could count the vertices and edges, or be an edge", positions)


def _check_header(sample: Sample, tails: Column, heads: Column, positions: list[int]) -> None:
    """Among text ids, a row at the top looks like an edge if its ids recur, and may be a header if they do not."""

    def recurrences(row: list[str], start: int) -> Column:
        ids = [row[at] for at in positions[:2]]
        return tails[start:].where(tails[start:].is_in(ids)) or heads[start:].where(heads[start:].is_in(ids))

    for index, row in sample.fields.items():
        is_skipped = index < sample.start and all(row[at] for at in positions[:2]) and not end_pairs(row)
        if is_skipped and (again := recurrences(row, 0)):
            doubt = sample.rows.describe("{} could be a heading or an edge", index)
            raise AmbiguousFileError(again.describe(f"{{}} is a vertex, so on {doubt}"), HEADER_OR_NOT)
    if sample.names is not None:
        is_header = tails.is_in([sample.names[positions[0]]]) & heads.is_in([sample.names[positions[1]]])
        tails.reject(is_header, "{} is no vertex, but the header once more")
    elif len(tails) > 1 and _stands_out(sample) and not recurrences(sample.fields[sample.start], 1):
        raise _header_or_edge(sample, "{} could be a header or an edge, since its ids never recur", positions)


def _stands_out(sample: Sample) -> bool:
    """Whether the first row is all text, has numbers or years where no other has, or is words above a blank line."""
    rows = [row for index, row in sample.fields.items() if index >= sample.start]
    kinds = [[(is_number(field), bool(re.fullmatch(r"(19|20)\d\d", field))) for field in row] for row in rows]
    is_unlike = kinds[0] not in kinds[1:] and not is_number(rows[0][0])
    is_set_apart = sample.dialect.delimiter == SPACE and any(np.diff(sample.rows.numbers[sample.start :][:2]) > 1)
    return is_unlike or is_set_apart or not any(map(is_number, rows[0]))


def _header_or_edge(sample: Sample, message: str, positions: list[int]) -> AmbiguousFileError:
    """A header of unusual names selects only two columns, so with a weight the columns must be given too."""
    with_columns: Readings = {"if it is a header": {"header": True, "columns": tuple(positions)}}
    readings = {**HEADER_OR_NOT, **with_columns} if len(positions) > 2 else HEADER_OR_NOT
    return AmbiguousFileError(sample.rows.describe(message, sample.start), readings)
