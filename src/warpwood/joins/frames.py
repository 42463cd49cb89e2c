"""What a join needs of a data frame, whichever library it comes from."""

from __future__ import annotations

from typing import Any

import narwhals as nw

from warpwood.arrays.memory import HostArray
from warpwood.arrays.objects import pandas_index
from warpwood.core.taking import take_from_columns


def column_names(frame: Any, side: str) -> list[Any]:
    """It comes first, since Narwhals refuses a repeated name without saying in which frame."""
    if not (nw.dependencies.is_pandas_dataframe(frame) or nw.dependencies.is_polars_dataframe(frame)):
        if nw.dependencies.is_pyarrow_table(frame):
            return list(frame.column_names)
        advice = "; see warpwood.dask.join_asof" if nw.dependencies.is_dask_dataframe(frame) else ""
        advice = "; collect it first" if nw.dependencies.is_polars_lazyframe(frame) else advice
        raise TypeError(
            f"{side} must be a pandas or Polars DataFrame or an Arrow Table, not a {type(frame).__name__}{advice}"
        )
    return list(frame.columns)


def with_rows_of(left: Any, right: Any, added: dict[Any, Any], rows: HostArray) -> Any:
    """`left` beside those rows of the `added` columns of `right`, under their new names."""
    frame = nw.from_native(left, eager_only=True)
    if not added:
        return frame.clone().to_native()
    payload = nw.from_native(right, eager_only=True)
    payload = payload.drop([name for name in payload.columns if name not in added]).rename(added)
    taken = take_from_columns(_in_library(payload, frame.implementation), rows, None, pandas_index(left), True)
    if frame.implementation is nw.Implementation.PYARROW:  # Narwhals would drop the metadata
        for field, column in zip(taken.schema, taken.columns, strict=True):
            left = left.append_column(field, column)
        return left
    if frame.implementation is nw.Implementation.POLARS:
        return left.hstack(taken)
    joined = nw.get_native_namespace(frame).concat([left, taken], axis=1)  # which share one index
    joined.index = left.index.view()  # so that a new name for one is not the other's too
    joined.attrs, joined.columns.names = left.attrs, left.columns.names
    return joined


def _in_library(frame: Any, library: nw.Implementation) -> Any:
    if frame.implementation is library:
        return frame.to_native()
    for name in frame.columns if frame.implementation is nw.Implementation.POLARS else ():
        if frame.schema[name] == nw.Object:
            raise TypeError(f"right[{name!r}] holds Python objects, which only a Polars frame as left can take")
    table = nw.maybe_reset_index(frame).to_arrow()
    if library is nw.Implementation.PANDAS:
        from warpwood.arrays.frames import as_pandas

        return as_pandas(table)
    return nw.from_arrow(table, backend=library).to_native()  # type: ignore[arg-type]
