"""DIMACS and Matrix Market. Both number the vertices from 1, and count them and the edges in a header."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import integers, read_weights
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.rows import SPACE, Dialect, cut_rows, read_table
from warpwood.files.tables.table import Table
from warpwood.files.tables.text import Text
from warpwood.graphs.formats.edges import FileEdges, reject_negative, says_undirected

PROBLEM = r"^\s*p\s+[a-zA-Z]+\s+\d+\s+\d+\s*$"
BANNER = r"^\s*%+(?i:MatrixMarket)"
MATRIX = r"\s*\S+\s+matrix\s+coordinate\s+(real|double|(?:unsigned-)?integer|pattern)\s+(general|symmetric)\s*"
SIZES = r"^[%\s]*\d+\s+\d+\s+\d+\s*$"
DIMACS = Dialect(SPACE, quoted=False, comment=r"[ \t]*c")
MATRIX_MARKET = Dialect(SPACE, quoted=False, comment=r"[ \t]*%")


def read_dimacs(text: Text, options: TableOptions, directed: bool | None) -> FileEdges | None:
    """None if the text is in another format."""
    header, skip = _find_header(text, DIMACS, PROBLEM, edge=r"^\s*([^c#%\s]\S*|c\S+)\s+\S+\s+\d+\s+\d+\s*$")
    if not header:
        return None
    header.reject(~header.matches(r"\ssp\s"), "{} is not a shortest-path problem, 'p sp'")
    arcs, comments = read_table(text, DIMACS, 4, skip)
    arcs.column(0).reject(~arcs.column(0).is_in(["a"]), "{} does not start an arc")
    if directed is None:
        directed = not says_undirected(comments.where(comments.numbers < header.numbers[0]).sub(r"^\s*c\s+", ""))
    return _edges(header, replace(arcs, width=3, column=lambda at: arcs.column(at + 1)), options, directed)


def read_matrix_market(text: Text, options: TableOptions, directed: bool | None) -> FileEdges | None:
    """None if the text is in another format."""
    banner, skip = _find_header(text, MATRIX_MARKET, BANNER, edge=r"^\s*\d+\s+\d")
    if not banner:
        return None
    kind = re.fullmatch(MATRIX, banner.tolist()[0].lower())
    if kind is None:
        kinds = "real, integer or pattern, and general or symmetric"
        raise ValueError(banner.describe(f"only coordinate matrices that are {kinds}, are graphs"))
    header, skip = _find_sizes(text, skip)
    height, width, _ = _counts(header)
    header.reject(height != width, "{} is not the size of a square matrix, so its rows and columns are numbered apart")
    table, _ = read_table(text, MATRIX_MARKET, 2 if kind[1] == "pattern" else 3, skip)
    edges = _edges(header, table, options, kind[2] == "general" and (directed is None or directed))
    if edges.weights is not None and kind[1] in ("real", "double"):
        return edges._replace(weights=edges.weights.astype(float))
    return edges


def _find_header(text: Text, dialect: Dialect, header: str, edge: str) -> tuple[Column, int]:
    """The first line that matches `header`, unless an edge comes before it, and the number of rows up to there."""
    lines = text.head(comment=r"(?:c\s|[#%])").lines
    top = lines[: lines.matches(f"{header}|{edge}").argmax() + 1] if lines else lines
    return top.where(top.matches(header)), int(np.sum(~top.matches(f"^{dialect.comment}")))


def _find_sizes(text: Text, skip: int) -> tuple[Column, int]:
    """The line of sizes, and the number of rows up to there. Network Repository writes it as the last comment."""

    def fits(header: Column, entries: int) -> bool:
        return bool(header.matches(SIZES).any()) and _counts(header)[1:] == [_counts(header)[0], entries]

    rows, comments = cut_rows(text.head(MATRIX_MARKET.comment), MATRIX_MARKET)
    first = rows[skip : skip + 1]
    last_comment = comments.where(comments.numbers < first.numbers.min(initial=len(text.whole)))[-1:]
    if last_comment.matches(SIZES).any():
        count = len(cut_rows(text, MATRIX_MARKET)[0]) - skip
        if not first.matches(SIZES).any() or (fits(last_comment, count) and not fits(first, count - 1)):
            return last_comment, skip
    (first or last_comment).reject(not first.matches(SIZES).any(), "{} does not give the rows, columns and entries")
    return first, skip + 1


def _counts(header: Column) -> list[int]:
    return [int(count) for count in re.findall(r"\d+", header.tolist()[0])]


def _edges(header: Column, table: Table, options: TableOptions, directed: bool) -> FileEdges:
    size, *_, claimed = _counts(header)
    lines = table.column(0).numbers
    if len(lines) != claimed:
        last = lines[: claimed + 1].max(initial=header.numbers[0])
        problem = f"the file has {len(lines):,} edges, but line {header.numbers[0]} claims {claimed:,}"
        raise ValueError(f"line {last}: {problem}")
    positions = list(map(table.find, options.columns or range(table.width)))
    if sorted(positions[:2]) != [0, 1] or positions[2:] not in ([], [2]):
        raise ValueError("this format has its ends in the columns 0 and 1, and any weight in column 2")
    weights = read_weights(table.column(2)) if positions[2:] else None
    reject_negative(table, positions, weights)
    tails, heads = (_vertices(table.column(at), size) for at in positions[:2])
    return FileEdges(tails, heads, weights, directed, size)


def _vertices(fields: Column, size: int) -> HostArray:
    message = f"the vertex {{}} is not from 1 to {size}"
    ids = integers(fields)
    if ids is None:
        raise ValueError(fields.describe(message, int(fields.matches(r"^\d{1,18}$").argmin())))
    fields.reject((ids < 1) | (ids > size), message)
    return ids
