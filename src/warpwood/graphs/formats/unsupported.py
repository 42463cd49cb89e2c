"""Names the graph formats that are not read, so that none passes for an edge list."""

from __future__ import annotations

import re

from warpwood.files.tables.column import Column
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.rows import SPACE, Dialect, count_fields
from warpwood.files.tables.text import Text

HEAD = 4096  # characters, within which a format shows itself
FOREIGN = {
    "GraphML": r"^\s*(<[?!].*>\s*)?<graphml\b",
    "GEXF": r"^\s*(<[?!].*>\s*)?<gexf\b",
    "XML": r"\A\s*<\?xml\b",
    "GML": r"^[ \t]*graph\s*\[",
    "Pajek": r"(?i)^[ \t]*\*vertices[ \t]+\d",
    "DOT": r"^[ \t]*(strict )?(di)?graph\b[^,;\n]*\{\s*$",
    "JSON": r'\A\s*(\[\s*)?\{\s*"[^"]*"\s*:|\A\s*\[\s*\[',
}
ADVICE = "which is not read; save it as an edge list"


def refuse_foreign(text: Text, options: TableOptions) -> None:
    for name, pattern in FOREIGN.items():
        if re.search(pattern, text.whole[:HEAD], re.MULTILINE):
            raise ValueError(f"it is {name}, {ADVICE}")
    if options == TableOptions() and (rows := _metis_rows(text.lines)) is not None:
        problem = rows.describe(0, f"{{}} counts the rows and their entries as in METIS, {ADVICE}")
        raise AmbiguousFileError(problem, {"if it is an edge": {"header": False}})


def _metis_rows(lines: Column) -> Column | None:
    """METIS counts the vertices and edges, says which have weights, and then lists each vertex's neighbours."""
    top = lines[:HEAD].where(~lines[:HEAD].starts_with("%"))
    counts = re.fullmatch(
        r"\s*(\d{1,10})\s+(\d{1,10})(?:\s+([01]{1,3})(?:\s+(\d{1,3}))?)?\s*", "".join(top[:1].tolist())
    )
    if counts is None or not 3 <= int(counts[1]) <= lines.numbers[-1] - top.numbers[0]:
        return None
    rows = lines.where(~lines.starts_with("%"))
    size, edges = int(counts[1]), int(counts[2])
    if len(rows) - 1 > size:
        return None
    has_sizes, has_vertex_weights, has_edge_weights = map(int, (counts[3] or "").zfill(3))
    entries = 2 * edges * (1 + has_edge_weights) + size * (has_sizes + has_vertex_weights * int(counts[4] or 1))
    return rows if count_fields(rows[1:], Dialect(SPACE, quoted=False)).sum() == entries else None
