"""What a join needs of a data frame, whichever library it comes from: to collect it, and to build the answer."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from warpwood.arrays.frames import bytes_per_row, convert_column, read_stream
from warpwood.arrays.limits import WORTH_CHECKING, require_memory
from warpwood.arrays.memory import INT64, HostArray
from warpwood.arrays.objects import loaded
from warpwood.core.take.columns import Rows, take_column, take_frame_or_column

FRAME_CLASSES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}
FEW_ROWS = 1 << 10  # an answer of fewer is not worth measuring the columns for


def collect(frame: Any, side: str) -> Any:
    """Return a pandas or Polars DataFrame or an Arrow Table, or raise TypeError if a join cannot take the frame."""
    if any(isinstance(frame, loaded(*kind)) for kind in FRAME_CLASSES.items()):
        return frame
    if isinstance(frame, loaded("polars", "LazyFrame")):
        return frame.collect()
    if hasattr(type(frame), "__arrow_c_stream__"):
        return read_stream(frame, side)
    advice = "; see warpwood.dask" if isinstance(frame, loaded("dask.dataframe", "DataFrame")) else ""
    if isinstance(frame, loaded("duckdb", "DuckDBPyConnection")):  # its next `execute` replaces its result
        advice = "; pass the result of its sql(), not of execute()"
    raise TypeError(
        f"{side} must be a pandas or Polars data frame, an Arrow Table or an Arrow stream, "
        f"not a {type(frame).__name__}{advice}"
    )


def library_of(frame: object) -> str:
    """Return the name of a collected frame's library."""
    return next(library for library, name in FRAME_CLASSES.items() if isinstance(frame, loaded(library, name)))


def column_names(frame: Any) -> list[Hashable]:
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def answer_bytes(rows: int, columns: Iterable[Any]) -> int:
    """Estimate what so many rows of these columns take, with the positions that they are taken from."""
    return int(rows * (INT64.itemsize + sum(map(bytes_per_row, columns)))) if rows >= FEW_ROWS else 0


def require_room(rows: int, nbytes: int, advice: str = "join fewer rows or columns at a time") -> require_memory:
    return require_memory(f"the {rows:,} rows of the answer", advice, "cpu", nbytes)


def take_rows(left: Any, rows: HostArray) -> Any:
    """Return these rows of `left`, with its index and whatever else it says of itself."""
    taken, library = take_frame_or_column(left, Rows(rows), None), library_of(left)
    if library == "pandas":
        taken.index, taken.attrs = left.index.take(rows), left.attrs
    elif library == "pyarrow":
        fields = [old.with_type(new.type) for old, new in zip(left.schema, taken.schema, strict=True)]
        taken = type(left).from_arrays(taken.columns, schema=loaded("pyarrow", "schema")(fields, left.schema.metadata))
    return taken


def take_for(left: Any, right: Any, names: Iterable[Hashable], rows: HostArray) -> list[Any]:
    """Return those rows of some columns of `right`, as columns for `left`."""
    library, shared_rows = library_of(left), Rows(rows)
    columns = {name: right[name] for name in names}  # Polars' `select` would read `*` and `^...$` as patterns
    if library != library_of(right):
        columns = {name: convert_column(column, library, f"right[{name!r}]") for name, column in columns.items()}
    if (nbytes := answer_bytes(rows.size, columns.values())) >= WORTH_CHECKING:
        nbytes = answer_bytes(rows.size - int(np.count_nonzero(shared_rows.misses)), columns.values())
    with require_room(rows.size, nbytes):
        return [take_column(column, shared_rows, always_nullable=True) for column in columns.values()]


def append_taken(left: Any, right: Any, added: dict[Hashable, Hashable], rows: HostArray) -> Any:
    """Return `left` with those rows of the `added` columns of `right` after its own, under their new names."""
    in_arrow = library_of(right) == "pyarrow"
    metadata = {new_name: right.field(name).metadata for name, new_name in added.items() if in_arrow}
    return append_columns(left, dict(zip(added.values(), take_for(left, right, added, rows), strict=True)), metadata)


def append_columns(left: Any, columns: dict[Hashable, Any], metadata: dict[Hashable, Any]) -> Any:
    """Return `left` with these columns after its own. `metadata` is for the fields of an Arrow table."""
    if library_of(left) == "polars":
        return left.hstack([column.alias(name) for name, column in columns.items()])
    if library_of(left) == "pandas":
        return _append_in_pandas(left, columns)
    for name, column in columns.items():
        left = left.append_column(loaded("pyarrow", "field")(name, column.type, metadata=metadata.get(name)), column)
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
