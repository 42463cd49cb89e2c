"""Reads the edges of a graph file. Its format is recognized from its content."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.streams import errors_with_path
from warpwood.files.tables.text import Text, read_file
from warpwood.graphs.formats.dimacs_mtx import read_dimacs, read_matrix_market
from warpwood.graphs.formats.edge_list import read_edge_list
from warpwood.graphs.formats.edges import FileEdges, edges_of

HEAD = 4096  # characters within which a format is recognized
UNSUPPORTED = {  # formats that might otherwise pass for an edge list
    "GraphML": r"^\s*(<[?!].*>\s*)?<graphml\b",
    "GEXF": r"^\s*(<[?!].*>\s*)?<gexf\b",
    "XML": r"\A\s*<\?xml\b",
    "GML": r"^[ \t]*graph\s*\[",
    "Pajek": r"(?i)^[ \t]*\*vertices[ \t]+\d",
    "DOT": r"^[ \t]*(strict )?(di)?graph\b[^,;\n]*\{\s*$",
    "JSON": r'\A\s*(\[\s*)?\{\s*"[^"]*"\s*:|\A\s*\[\s*\[',
}


def read_edges(
    path: str, columns: Sequence[str | int] | None, directed: bool | None, header: bool | None, delimiter: str | None
) -> FileEdges:
    if columns is not None and (isinstance(columns, str) or not 2 <= len(columns) <= 4):
        raise ValueError(f"the columns must be a tail, a head and perhaps a weight, not {columns!r}")
    options = TableOptions(columns, header, delimiter)
    with errors_with_path(path):
        content = read_file(path)
        if not isinstance(content, Text):
            return edges_of(content, options, directed)
        if edges := read_matrix_market(content, options, directed) or read_dimacs(content, options, directed):
            return edges
        for name, pattern in UNSUPPORTED.items():
            if re.search(pattern, content.whole[:HEAD], re.MULTILINE):
                raise ValueError(f"it is {name}, which is not read; save it as an edge list")
        return read_edge_list(content, options, directed)
