"""DIMACS and Matrix Market, whose headers count the vertices, from 1, and the edges."""

from __future__ import annotations

import re

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import integers, read_weights
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.rows import SPACE, Dialect, split
from warpwood.files.tables.table import Table
from warpwood.graphs.formats.directions import says_undirected
from warpwood.graphs.formats.edges import FileEdges, refuse_negative

HEAD = 10_000  # lines of comments or titles, within which a header must come
PROBLEM = r"^\s*p\s+[a-zA-Z]+\s+\d+\s+\d+\s*$"
BANNER = r"(?i)^\s*%+MatrixMarket"
MATRIX = (
    r"\s*%+matrixmarket\s+matrix\s+coordinate\s+(real|double|(?:unsigned-)?integer|pattern)\s+(general|symmetric)\s*"
)
SIZES = r"^[%\s]*\d+\s+\d+\s+\d+\s*$"
WORDS = Dialect(SPACE, quoted=False)


def read_counted(lines: Column, options: TableOptions, directed: bool | None) -> FileEdges | None:
    """None if the file is in neither format."""
    if (start := _find_header(lines, BANNER, edge=r"^\s*\d+\s+\d")) is not None:
        return _read_matrix_market(lines[start:], options, directed)
    if (start := _find_header(lines, PROBLEM, edge=r"^\s*([^c#%\s]\S*|c\S+)\s+\S+\s+\d+\s+\d+\s*$")) is not None:
        comments = lines[:start].sub(r"^\s*c\s+", "")
        return _read_dimacs(lines[start:], options, not says_undirected(comments) if directed is None else directed)
    return None


def _find_header(lines: Column, pattern: str, edge: str) -> int | None:
    """The place of the first line that matches `pattern`, unless an edge comes before it."""
    found = np.flatnonzero(lines[:HEAD].matches(pattern))
    return int(found[0]) if found.size and not lines[: found[0]].matches(edge).any() else None


def _read_dimacs(lines: Column, options: TableOptions, directed: bool) -> FileEdges:
    _, problem, size, count = lines[:1].tolist()[0].split()
    if problem != "sp":
        lines.refuse(0, "{} is not a shortest-path problem, 'p sp'")
    rows = lines[1:].where(~lines[1:].starts_with("c"))
    arcs = split(rows, WORDS, 4)
    rows.require(arcs.column(0).is_in(["a"]), "{} is not an arc")
    _check_count(lines, rows, int(count))
    return _edges(Table(3, lambda place: arcs.column(place + 1), rows=rows), options, int(size), directed)


def _read_matrix_market(lines: Column, options: TableOptions, directed: bool | None) -> FileEdges:
    kind = re.fullmatch(MATRIX, lines[:1].tolist()[0].lower())
    if kind is None:
        kinds = "real, integer or pattern, and general or symmetric"
        lines.refuse(0, f"only coordinate matrices that are {kinds}, are graphs")
    header, rows = _find_sizes(lines)
    size, width, count = _sizes(header)
    if size != width:
        header.refuse(0, "{} is not the size of a square matrix, so its rows and columns are numbered apart")
    table = split(rows, WORDS, 2 if kind[1] == "pattern" else 3)
    _check_count(header, rows, count)
    edges = _edges(table, options, size, kind[2] == "general" and (directed is None or directed))
    is_real = edges.weights is not None and kind[1] in ("real", "double")
    return edges._replace(weights=edges.weights.astype(float)) if is_real else edges


def _find_sizes(lines: Column) -> tuple[Column, Column]:
    """The line that gives the sizes, and the entries. Network Repository writes that line as the last comment."""
    is_comment = lines.starts_with("%")
    rows = lines.where(~is_comment)
    first = int(np.argmin(np.append(is_comment, False)))
    readings = [(rows[:1], rows[1:]), (lines[first - 1 : first], rows)]
    readings = [(header, entries) for header, entries in readings if header.matches(SIZES).any()]
    if not readings:
        lines.refuse(min(first, len(lines) - 1), "{} does not give the rows, columns and entries")
    fitting = [
        (header, entries) for header, entries in readings if _sizes(header)[1:] == [_sizes(header)[0], len(entries)]
    ]
    return (fitting or readings)[0]


def _sizes(header: Column) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", header.tolist()[0])]


def _check_count(header: Column, rows: Column, claimed: int) -> None:
    if len(rows) != claimed:
        line = header.numbers[0]
        last = rows.numbers[min(claimed, len(rows) - 1)] if len(rows) else line
        raise ValueError(f"line {last}: the file has {len(rows):,} edges, but line {line} claims {claimed:,}")


def _edges(table: Table, options: TableOptions, size: int, directed: bool) -> FileEdges:
    places = table.find(range(table.width) if options.columns is None else options.columns)
    if sorted(places[:2]) != [0, 1] or places[2:] not in ([], [2]):
        raise ValueError("this format has its ends in the columns 0 and 1, and any weight in column 2")
    weights = None
    if places[2:]:
        weights = read_weights(table.column(2))
        refuse_negative(table, places, weights)
    tails, heads = (_vertices(table.column(place), size) for place in places[:2])
    return FileEdges(tails, heads, weights, directed, size)


def _vertices(fields: Column, size: int) -> HostArray:
    complaint = f"the vertex {{}} is not from 1 to {size}"
    ids = integers(fields)
    if ids is None:
        fields.refuse(int(np.argmin(fields.matches(r"^\d{1,18}$"))), complaint)
    fields.require((ids >= 1) & (ids <= size), complaint)
    return ids
