"""Edge lists as networkx writes them by default: two ends, and a dict of attributes."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

from warpwood.files.tables.column import Column
from warpwood.files.tables.rows import Dialect, split
from warpwood.files.tables.table import Table

ENDS_WITH_DICT = r"^[^{]*(?P<delimiter>[ \t,;|])\{(?:'.*': .*)?\}\s*$"
NAME = r"(?:\{|, )'([^'\\\n]*)': "
EARLIER_ITEMS = r"""(?:(?:[^'"{}]|'(?:[^'\\]|\\.)*'|"[^"]*"|\{[^{}]*\})*?, )??"""


def read_attributes(rows: Column) -> Table:
    """A table with a column for each attribute."""
    rows.require(rows.matches(ENDS_WITH_DICT), "{} does not end with a dict of attributes")
    dialect = Dialect(rows[:1].extract(ENDS_WITH_DICT).tolist()[0], quoted=False)
    ends = split(rows.sub(r".\{.*", ""), dialect, 2)
    dicts = rows.sub(r"^[^{]*", "")
    names = ["source", "target", *dict.fromkeys(re.findall(NAME, "\n".join(dicts.tolist())))]

    @cache
    def column(place: int) -> Column:
        if place < 2:
            return ends.column(place)
        value = r"(?:np\.\w+\()?'?(?P<value>[^,')}]*)"  # NumPy's numbers come as np.float64(0.5)
        return dicts.extract(rf"^\{{{EARLIER_ITEMS}'\Q{names[place]}\E': {value}")

    return replace(ends, width=len(names), column=column, names=names)
