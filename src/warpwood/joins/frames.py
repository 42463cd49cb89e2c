"""What a join needs of a data frame, whichever library it comes from."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from warpwood.arrays.frames import convert_column
from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import loaded
from warpwood.core.take.columns import Rows, take_column

FRAME_CLASSES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}


def frame_library(frame: object, side: str) -> str:
    """Return the name of the frame's library, or raise TypeError if a join cannot take it."""
    for library, name in FRAME_CLASSES.items():
        if isinstance(frame, loaded(library, name)):
            return library
    advice = "; see warpwood.dask.join_asof" if isinstance(frame, loaded("dask.dataframe", "DataFrame")) else ""
    advice = "; collect it first" if isinstance(frame, loaded("polars", "LazyFrame")) else advice
    raise TypeError(
        f"{side} must be a pandas or Polars DataFrame or an Arrow Table, not a {type(frame).__name__}{advice}"
    )


def column_names(frame: Any, side: str) -> list[Hashable]:
    return list(frame.column_names if frame_library(frame, side) == "pyarrow" else frame.columns)


def append_columns(left: Any, right: Any, added: dict[Hashable, Hashable], rows: HostArray) -> Any:
    """Return `left` with those rows of the `added` columns of `right` after its own, under their new names."""
    library, right_library = frame_library(left, "left"), frame_library(right, "right")
    taken, shared_rows = {}, Rows(rows)
    for name, new_name in added.items():
        column = right[name]  # Polars' `select`, `drop` and `rename` would read `*` and `^...$` as patterns
        if library != right_library:
            column = convert_column(column, library, f"right[{name!r}]")
        taken[new_name] = take_column(column, shared_rows, always_nullable=True)
    if library == "polars":
        return left.hstack([column.alias(name) for name, column in taken.items()])
    if library == "pandas":
        return _append_in_pandas(left, taken)
    for name, (new_name, column) in zip(added, taken.items(), strict=True):
        metadata = right.field(name).metadata if right_library == "pyarrow" else None
        left = left.append_column(loaded("pyarrow", "field")(new_name, column.type, metadata=metadata), column)
    return left


def _append_in_pandas(left: Any, columns: dict[Hashable, Any]) -> Any:
    pandas = sys.modules["pandas"]
    added = pandas.DataFrame(columns, index=range(len(left)), copy=False)
    added.index = left.index
    joined = pandas.concat([left, added], axis=1) if columns else left.copy()
    joined.index = left.index.view()  # so that renaming one index does not rename the other
    joined.attrs = left.attrs
    if joined.columns.nlevels == left.columns.nlevels:
        joined.columns.names = left.columns.names
    return joined
