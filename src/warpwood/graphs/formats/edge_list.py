"""Edge lists in text: what their comments state, and the rows that could be taken in two ways."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import NUMBER, integers, is_number
from warpwood.files.tables.options import HEADER_OR_NOT, AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import SPACE, count_fields, split
from warpwood.files.tables.sniffer import MOST_TITLES, SAMPLE, Conventions, Sample, apply_sep_line, preamble, sniff
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text
from warpwood.graphs.formats.attributes import ENDS_WITH_DICT, read_attributes
from warpwood.graphs.formats.columns import end_pairs
from warpwood.graphs.formats.directions import says_undirected
from warpwood.graphs.formats.edges import FileEdges, edges_of, places_in

COMMENT = r"[ \t]*(?:#|%|//)"
SPACED_COMMENT = r"[ \t]*(?:#|%|//)+(?: |$)"  # the only kind in a file whose ids start with these marks
TNTP = r"(?i)(\s*[<~][\s\S]*?<END OF METADATA>.*)((?:\s*~.*)*)"  # its metadata, and the lines that head its table
YEAR = r"(19|20)\d\d"
FEWEST_COUNTED = 3  # with fewer rows, an edge too often looks like their count
KONECT = r"^(?P<kind>sym|asym|bip)\s+\w+\s*$"  # its first comment; its columns are the ends, a weight and a time


def read_edge_list(text: Text, options: TableOptions, directed: bool | None) -> FileEdges:
    text, options = apply_sep_line(_without_tntp_markup(text), options)
    notes = preamble(text, COMMENT)
    konect = "".join(notes[:1].extract(KONECT).tolist())
    if konect == "sym" or (directed is None and (konect == "bip" or says_undirected(notes))):
        directed = False

    if text.lines[len(notes) :][:1].matches(ENDS_WITH_DICT).any():
        rows = text.lines.where(~text.lines.matches(f"^{COMMENT}"))
        return edges_of(read_attributes(rows), options, directed)

    return _read_rows(text, options, directed, COMMENT)


def _read_rows(text: Text, options: TableOptions, directed: bool | None, comment: str) -> FileEdges:
    notes = preamble(text, comment)
    konect = "".join(notes[:1].extract(KONECT).tolist())
    layout = _find_layout(text, options, comment)
    table, comments = layout.read()
    if konect and table.names is None:
        table = replace(table, width=table.width if options.columns else min(table.width, 3))
    places = places_in(table, options)
    suspects = _comments_like_edges(comments, layout, table, places)
    if len(suspects.column(0)):
        if comment == COMMENT and _are_vertices(suspects.column(0), table, places).any():
            return _read_rows(text, options, directed, SPACED_COMMENT)
        advice = "quote its first field if it is an edge, and remove it if it is not"
        (suspects.rows or suspects.column(0)).refuse(0, f"{{}} could be a comment or an edge; {advice}")
    if konect == "bip" and options.columns is None:
        _check_sides(notes, table, places)
    _check_claim(notes, table.column(0))
    edges = edges_of(table, replace(options, delimiter=layout.dialect.delimiter), directed)
    ids_are_integers = isinstance(edges.tails, np.ndarray) and edges.tails.dtype != object
    if options.columns is None and table.names is None and not ids_are_integers:
        _check_markers(table, places)
    if options.header is None and table.names is None and ids_are_integers:
        _check_counts(table, places)
    if options.header is None and not ids_are_integers:
        _check_top(layout, table.column(places[0]), table.column(places[1]), places)
    return edges


def _without_tntp_markup(text: Text) -> Text:
    """A TNTP table starts after its metadata. A tilde opens its header and its comments, and a semicolon ends a row."""
    top = re.match(TNTP, text.whole)
    if top is None:
        return text
    blank_lines = "\n" * top[1].count("\n")  # which keep the line numbers
    rows = re.sub(r"(?m)^[ \t]*~.*", "", text.whole[top.end() :])
    table = top[2].replace("~", "") + rows
    return Text.of(blank_lines + re.sub(r"(?m)\t?;[ \t\r]*$", "", table))


def _find_layout(text: Text, options: TableOptions, comment: str) -> Sample:
    layout = sniff(text, options, Conventions(lambda names: bool(end_pairs(names)), comment))
    if layout is None:
        rows = text.lines.where(~text.lines.matches(rf'^(?:{COMMENT}|[\s\v,;|"]*$)'))
        if len(rows):
            rows.refuse(0, "{} is not two or more fields")
        raise ValueError("the file has no edges")
    return layout if layout.names is not None else replace(layout, start=_count_titles(layout, options))


def _count_titles(layout: Sample, options: TableOptions) -> int:
    """With no header, titles are the rows above the first with numbers, if none of them could be an edge."""
    first = layout.first_with_numbers() or 0
    if first > MOST_TITLES:
        return 0
    for place, title in enumerate(layout.sample[:first].tolist()):
        fields = [field.strip(' "') for field in re.split(f"[{layout.dialect.marks}]+", title) if field.strip(' "')]
        if any(map(is_number, fields[: layout.width])) or (place in layout.fields and len(fields) > 1):
            return place
        if len(fields) > 1 and layout.width > 2 and options.columns is None:
            problem = layout.sample.describe(place, f"{{}} is neither an edge nor a header for {layout.width} columns")
            raise AmbiguousFileError(problem, {"if it is a title": {"columns": (0, 1, 2)}})
    return first


def _check_sides(notes: Column, table: Table, places: list[int]) -> None:
    if table.column(places[0]).is_in(table.column(places[1]).tolist()).any():
        problem = notes.describe(0, "{} says that the two sides are numbered apart, and they share ids")
        advice = "to keep them apart, give one side other ids"
        raise AmbiguousFileError(f"{problem}; {advice}", {"if an id is one vertex on both": {"columns": tuple(places)}})


def _check_claim(notes: Column, rows: Column) -> None:
    """SNAP counts the edges in a comment."""
    for claim in re.findall(r"(?i)\bnodes:\s*\d+\s+edges:\s*(\d+)", " ".join(notes.tolist())):
        if len(rows) < int(claim):
            last = rows.numbers[-1] if len(rows) else notes.numbers[-1]
            raise ValueError(f"line {last}: the file has {len(rows):,} edges, but its header claims {claim}")


def _check_markers(table: Table, places: list[int]) -> None:
    """Refuses adjacency lists such as `1: 2 3`, and rows such as `e 1 2`, whose last id would pass for a weight."""
    tails = table.column(places[0])
    if len(tails) > 1 and tails.matches(r"^\d+:$").all():
        problem = tails.describe(0, "{} opens an adjacency list, which is not read; save it as an edge list")
        raise AmbiguousFileError(problem, {"if it is an id": {"columns": tuple(places)}})
    for marker in places[:2] if len(places) == 3 and len(tails) > 1 else ():
        others = tuple(place for place in places if place != marker)
        if table.column(marker).count_distinct() == 1 and all(
            integers(table.column(place)) is not None for place in others
        ):
            problem = table.column(marker).describe(0, "{} stands on every row, between or before two numbers")
            raise AmbiguousFileError(
                problem, {"if those are the ends": {"columns": others}, "if it is a vertex": {"columns": tuple(places)}}
            )


def _check_counts(table: Table, places: list[int]) -> None:
    """Refuses a first row that holds the numbers of the vertices and of the rows below it."""
    tails, heads = (table.column(place) for place in places[:2])
    if len(tails) <= FEWEST_COUNTED or heads[:1].tolist() != [str(len(heads) - 1)]:
        return
    firsts, seconds = integers(tails), integers(heads)
    if (
        firsts is not None
        and seconds is not None
        and 0 <= int(firsts[0]) - int(max(firsts[1:].max(), seconds[1:].max())) <= 1
    ):
        problem = tails.describe(0, "{} and the next field could count the vertices and edges, or be an edge")
        raise _header_or_edge(problem, places)


def _comments_like_edges(comments: Column, layout: Sample, table: Table, places: list[int]) -> Table:
    """The comments that fit the table, and so could be edges whose first field starts with a comment mark."""
    comments = comments.where(count_fields(comments, layout.dialect) == layout.width)
    marked = split(comments, layout.dialect, layout.width)
    fits = marked.column(places[0]).filled() & marked.column(places[1]).filled()
    for place in {0, *places}:
        if len(table.column(place)) and table.column(place)[:SAMPLE].matches(f"^{NUMBER}$").all():
            not_commented_out = r"^(#|%|//)+[^#%/\s\d]"  # as #N/A is, and #12 is not
            fits &= marked.column(place).matches(f"^{NUMBER}$" if place else not_commented_out)
    unmarked = marked.column(0).sub(f'^{SPACED_COMMENT}"?|"$', "")
    is_commented_out = _are_vertices(unmarked, table, places) & ~_are_vertices(marked.column(0), table, places)
    fits &= ~is_commented_out
    if layout.names is not None:
        fits &= ~marked.column(1).is_in(layout.names[1:2])
    is_above = comments.numbers < layout.sample.numbers[max(layout.start - 1, 0)]
    if layout.names is not None and layout.start:
        fits &= ~is_above
    # Any few words of prose fit a table that spaces divide, so there a comment must also name a vertex.
    could_be_prose = comments.matches(f"^{SPACED_COMMENT}") & (is_above | (layout.dialect.delimiter == SPACE))
    telling = places[:2] if layout.width > 2 else [0]
    names_vertex = np.any([_are_vertices(marked.column(place), table, places) for place in telling], axis=0)
    return split(comments.where(fits & (names_vertex | ~could_be_prose)), layout.dialect, layout.width)


def _are_vertices(ids: Column, table: Table, places: list[int]) -> HostArray:
    return ids.is_in(table.column(places[0]).text) | ids.is_in(table.column(places[1]).text)


def _check_top(layout: Sample, tails: Column, heads: Column, places: list[int]) -> None:
    """Among ids that are text, a row at the top is an edge if its ids recur, and may be a header if they do not."""
    for place, row in layout.fields.items():
        ends = [row[places[0]], row[places[1]]]
        if place < layout.start and all(ends) and not end_pairs(row) and (again := _recurrence(ends, tails, heads)):
            rival = layout.sample.describe(place, "{} could be a heading or an edge")
            raise AmbiguousFileError(again.describe(0, f"{{}} is a vertex, so on {rival}"), HEADER_OR_NOT)
        if place != layout.start or layout.names is not None or len(tails) < 2:
            continue
        if _stands_out(layout) and not _recurrence(ends, tails[1:], heads[1:]):
            problem = layout.sample.describe(place, "{} could be a header or an edge, since its ids never recur")
            raise _header_or_edge(problem, places)
    if layout.names is not None:
        repeated = tails.is_in([layout.names[places[0]]]) & heads.is_in([layout.names[places[1]]])
        tails.require(~repeated, "{} is no vertex, but the header once more")


def _stands_out(layout: Sample) -> bool:
    """Whether the first row is all text, has numbers or years where no other has, or is words above a blank line."""
    rows = [row for place, row in layout.fields.items() if place >= layout.start]
    first, *others = [[(is_number(field), bool(re.fullmatch(YEAR, field))) for field in row] for row in rows]
    is_set_apart = layout.dialect.delimiter == SPACE and np.any(np.diff(layout.sample.numbers[layout.start :][:2]) > 1)
    return bool(is_set_apart) or (first not in others and not is_number(rows[0][0])) or not any(map(is_number, rows[0]))


def _header_or_edge(problem: str, places: list[int]) -> AmbiguousFileError:
    """Unknown names select only two columns, so a third must be named too."""
    columns = {"columns": tuple(places)} if len(places) > 2 else {}
    return AmbiguousFileError(problem, HEADER_OR_NOT | {"if it is a header": {"header": True, **columns}})


def _recurrence(ids: list[str], tails: Column, heads: Column) -> Column:
    return tails.where(tails.is_in(ids)) or heads.where(heads.is_in(ids))
