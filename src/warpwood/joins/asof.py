"""The as-of join of two data frames."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

from warpwood.arrays.hints import Device, Duration, Number, PandasData, Table
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import MAX_ITEMS
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.core.labels.columns import read_group_labels
from warpwood.devices import choose_device, open_backend
from warpwood.joins.names import Matched, Names, added_columns, read_matched
from warpwood.system.forks import LazyModule, fork_barrier
from warpwood.tracing.guards import untraced
from warpwood.trees.search_tree.asof import AsofOptions, Direction
from warpwood.trees.search_tree.join import JoinSide, match_rows

frames = LazyModule("warpwood.joins.frames")

FrameT = TypeVar("FrameT", bound=PandasData | Table)


@untraced
def join_asof(
    left: FrameT,
    right: PandasData | Table,
    on: Hashable | None = None,
    *,
    left_on: Hashable | None = None,
    right_on: Hashable | None = None,
    by: Names | None = None,
    left_by: Names | None = None,
    right_by: Names | None = None,
    direction: Direction = "backward",
    tolerance: Number | Duration | str | None = None,
    allow_exact_matches: bool = True,
    suffix: str = "_right",
    device: Device | None = None,
) -> FrameT:
    """Match each row of one data frame to the latest, the next or the nearest row of another.

    This is the join of `pandas.merge_asof` and of Polars' ``join_asof``, but neither frame need be sorted.

    Parameters
    ----------
    left, right : pandas or Polars DataFrame, or Arrow Table
        The frames, which may come from different libraries. Neither is changed.
    on : str, optional
        The column of times or numbers that both frames have. A null, NaN or NaT in it matches nothing.
    left_on, right_on : str, optional
        In place of `on`, where the names differ.
    by : str or list of str, optional
        Columns that must be equal in both rows, such as a symbol. A null, NaN or NaT in them matches nothing.
    left_by, right_by : str or list of str, optional
        In place of `by`, where the names differ.
    direction : {"backward", "forward", "nearest"}, default "backward"
        Where to look. Of equal keys, backward takes the last row and forward the first. A tie for nearest goes
        backward.
    tolerance : number, timedelta or str, optional
        The greatest distance between two keys that match, inclusive. For times it is a timedelta, or text such as
        "2d", "1h30m" or "10min".
    allow_exact_matches : bool, default True
        If False, a row with an equal key is skipped.
    suffix : str, default "_right"
        What is added to the name of a column of `right` if `left` has that name too.
    device : str or torch.device, optional
        Where the rows are matched: "cpu", the default, "cuda" or a numbered GPU. The frames stay on the host.

    Returns
    -------
    data frame
        Of the kind of `left`, with its rows, order, index and columns. Then come the columns of `right`, but for its
        `by` columns and a shared `on`, with nulls where nothing matches. Dtypes are kept, except that in pandas the
        integers and bools of `right` take their nullable form.

    Raises
    ------
    TypeError
        If a frame is of another kind, or the keys, the labels or the tolerance cannot be compared; or if the library
        of `left` cannot hold a column of `right` without changing a value.
    ValueError
        If a column is missing, a name is repeated, `direction` is unknown, or `tolerance` is negative or unreadable.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    On the CPU it costs one pass over each frame's keys, and a sort of any that are not in order. Each added column
    then costs one step a row. All of it runs on every core.

    Examples
    --------
    >>> import pandas as pd
    >>> import warpwood as ww
    >>> quotes = pd.DataFrame({"time": [5, 0, 1], "symbol": ["A", "A", "B"], "bid": [101, 100, 55]})
    >>> trades = pd.DataFrame({"time": [6, 30, 3], "symbol": ["A", "B", "A"]})
    >>> ww.join_asof(trades, quotes, on="time", by="symbol", tolerance=10)
       time symbol   bid
    0     6      A   101
    1    30      B  <NA>
    2     3      A   100
    """
    matched = read_matched((on, left_on, right_on), (by, left_by, right_by))
    columns = frames.column_names(left, "left"), frames.column_names(right, "right")
    for side, names in zip(matched, columns, strict=True):
        side.check(names)
    added = added_columns(*matched, *columns, suffix, as_text=frames.frame_library(left, "left") != "pandas")
    backend = open_backend(choose_device(device, "cpu"))
    queries, keys = _read_side(left, matched[0]), _read_side(right, matched[1])
    queries.keys.conform(keys.keys.kind, keys.keys.values.dtype, matched[0].describe(matched[0].on), "right frame")
    join = AsofOptions.read(direction, tolerance, allow_exact_matches, keys.keys.kind)
    with backend:
        rows = match_rows(backend, queries, keys, join)
    with fork_barrier():
        return frames.append_columns(left, right, added, rows)  # type: ignore[no-any-return]


def _read_side(frame: Any, matched: Matched) -> JoinSide:
    name = matched.describe(matched.on)
    check_length(frame[matched.on], name, MAX_ITEMS, f"a join takes at most {MAX_ITEMS:,} rows")
    keys = read_numbers(frame[matched.on], name)
    require_flat(keys, name)
    labels = {matched.describe(by): read_group_labels(frame[by], matched.describe(by)) for by in matched.by}
    for name, read in labels.items():
        if read.shape != keys.shape:
            raise TypeError(f"{name} holds tuples or lists; give each of their parts a column, and name all in by")
    return JoinSide(keys, labels)
