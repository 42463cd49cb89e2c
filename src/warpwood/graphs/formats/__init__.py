"""The edges of a graph file, whose format is told from its content."""

from __future__ import annotations

from collections.abc import Sequence

from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.text import Text, read_file
from warpwood.graphs.formats.dimacs_mtx import read_counted
from warpwood.graphs.formats.edge_list import read_edge_list
from warpwood.graphs.formats.edges import FileEdges, edges_of
from warpwood.graphs.formats.unsupported import refuse_foreign


def read_edges(
    path: str, columns: Sequence[str | int] | None, directed: bool | None, header: bool | None, delimiter: str | None
) -> FileEdges:
    if columns is not None and (isinstance(columns, str) or not 2 <= len(columns) <= 4):
        raise ValueError(f"the columns must be a tail, a head and perhaps a weight, not {columns!r}")
    options = TableOptions(columns, header, delimiter)
    with errors_with_path(path):
        source = read_file(path)
        if not isinstance(source, Text):
            return edges_of(source, options, directed)
        if (counted := read_counted(source.lines, options, directed)) is not None:
            return counted
        refuse_foreign(source, options)
        return read_edge_list(source, options, directed)
