"""What a join needs of a data frame, whichever library it comes from."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import loaded, pandas_index
from warpwood.core.take import take_from_columns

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


def with_rows_of(left: Any, right: Any, added: dict[Hashable, Hashable], rows: HostArray) -> Any:
    """`left` beside those rows of the `added` columns of `right`, under their new names."""
    library = frame_library(left, "left")
    taken = take_from_columns(_select(right, added, library), rows, None, pandas_index(left), True)
    if library == "pyarrow":
        for field, column in zip(taken.schema, taken.columns, strict=True):
            left = left.append_column(field, column)
        return left
    if library == "polars":
        return left.hstack(taken.get_columns())
    joined = loaded("pandas", "concat")([left, taken], axis=1) if added else left.copy()
    joined.index = left.index.view()  # so that a new name for one is not the other's too
    joined.attrs = left.attrs
    if joined.columns.nlevels == left.columns.nlevels:
        joined.columns.names = left.columns.names
    return joined


def _select(right: Any, added: dict[Hashable, Hashable], library: str) -> Any:
    """The `added` columns under their new names, as a frame of `library`.

    Each column is fetched on its own, since Polars' `select`, `drop` and `rename` read `*` and `^...$` as patterns.
    """
    from warpwood.arrays.frames import as_frame, convert_column

    source = frame_library(right, "right")
    if source == library == "pyarrow":  # this keeps the metadata of the fields
        return right.select(list(added)).rename_columns(list(added.values()))
    columns = {
        new_name: right[name] if source == library else convert_column(right[name], library, f"right[{name!r}]")
        for name, new_name in added.items()
    }
    return as_frame(columns, library)
