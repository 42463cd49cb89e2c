"""The window join of two data frames."""

from __future__ import annotations

from collections.abc import Hashable
from typing import overload

from warpwood.arrays.hints import Answer, AnyFrame, ArrowStream, ArrowTable, Device, FrameT, LazyFrame, T
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64
from warpwood.devices import choose_device, open_backend
from warpwood.joins.aggregates import aggregate
from warpwood.joins.names import Names, check_new_names, read_matched
from warpwood.joins.sides import Sides
from warpwood.joins.window_options import Aggregates, WindowLike, WindowOptions
from warpwood.system.forks import LazyModule
from warpwood.tracing.guards import untraced
from warpwood.trees.search_tree.arguments import Closed

frames = LazyModule("warpwood.joins.frames")


@overload
def join_window(
    left: FrameT,
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    window: WindowLike | None,
    agg: Aggregates,
    closed: Closed = ...,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    device: Device | None = ...,
) -> FrameT: ...
@overload
def join_window(
    left: LazyFrame[T],
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    window: WindowLike | None,
    agg: Aggregates,
    closed: Closed = ...,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    device: Device | None = ...,
) -> T: ...
@overload
def join_window(
    left: ArrowStream,
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    window: WindowLike | None,
    agg: Aggregates,
    closed: Closed = ...,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    device: Device | None = ...,
) -> ArrowTable: ...
@untraced
def join_window(
    left: AnyFrame,
    right: AnyFrame,
    on: Hashable | None = None,
    *,
    window: WindowLike | None,
    agg: Aggregates,
    closed: Closed = "right",
    left_on: Hashable | None = None,
    right_on: Hashable | None = None,
    by: Names | None = None,
    left_by: Names | None = None,
    right_by: Names | None = None,
    device: Device | None = None,
) -> Answer:
    """Sum up, for each row of one data frame, the rows of another that lie in a window round its time.

    A frame joined to itself gives rolling features. Neither frame need be sorted.

    Parameters
    ----------
    left, right : pandas or Polars DataFrame, LazyFrame, Arrow Table or Arrow stream
        The frames, which may come from different libraries. Neither is changed.
    on : str, optional
        The column of times or numbers that both frames have. A row with a null, NaN or NaT in it is in no window, and
        its own window is empty.
    window : number, timedelta, str, or a pair of them
        What is added to a row's time to give the start and the end of its window, such as ``("-1s", "1s")``. None
        leaves an end open. One length `w` means ``(-w, 0)``.
    agg : dict
        For each new column, its name and ``(column, function)``, or ``(column, function, window)`` if it has a window
        of its own. The column is one of `right`. The functions are "count", "sum", "mean", "min", "max", "var", "std",
        "first" and "last". All skip nulls and NaN. "first" and "last" go by time, and then by row.
    closed : {"right", "left", "both", "neither"}, default "right"
        Which of its ends a window includes. By default, rows of equal time see each other.
    left_on, right_on : str, optional
        In place of `on`, where the names differ.
    by : str or list of str, optional
        Columns that must be equal in both rows, such as a symbol. A null, NaN or NaT in them matches nothing.
    left_by, right_by : str or list of str, optional
        In place of `by`, where the names differ.
    device : str or torch.device, optional
        Where the windows are found and summed up: "cpu", the default, "cuda" or a numbered GPU. The frames stay on the
        host, and the answer has the same bits.

    Returns
    -------
    data frame
        Of the kind of `left`, with its rows, order, index and columns, and then one column for each entry of `agg`.
        With no value in a window, "count" and "sum" are 0 and the others null. "var" and "std" divide by n - 1, and are
        null below two values. Sums of integers, durations and decimals are exact.

    Raises
    ------
    TypeError
        If a frame is of another kind; if the keys, the labels or a window cannot be compared; or if a function cannot
        take its column, as "sum" cannot take text or times.
    ValueError
        If a column is missing, a name is repeated, a function is unknown, or a window ends before it starts; or if no
        one dtype holds the keys of both frames.
    OverflowError
        If a sum of integers or durations, or a decimal, does not fit in 64 bits.
    MemoryError
        If the answer would not fit.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    On the CPU, rows that are in order of time within each group are swept, and others are sorted first. Each new column
    then costs a few steps a row, however wide the window. It runs on every core.

    Examples
    --------
    >>> import pandas as pd
    >>> import warpwood as ww
    >>> trades = pd.DataFrame({"time": [1, 2, 9, 4], "symbol": ["A", "B", "A", "A"], "size": [5, 7, 9, 3]})
    >>> features = {"volume": ("size", "sum"), "next": ("size", "first", (0, 10))}
    >>> ww.join_window(trades, trades, on="time", by="symbol", window=6, agg=features)
       time symbol  size  volume  next
    0     1      A     5       5     3
    1     2      B     7       7  <NA>
    2     9      A     9      12  <NA>
    3     4      A     3       8     9
    """
    matched = read_matched((on, left_on, right_on), (by, left_by, right_by))
    options, backend = WindowOptions.read(window, agg, closed), open_backend(choose_device(device, "cpu"))
    sides = Sides.collect(left, right, matched)
    matched[1].require([one.column for one in options.aggregates.values()], sides.right.columns)
    names = check_new_names(sides.left.columns, list(options.aggregates), as_text=sides.library != "pandas")
    what, nbytes = f"the {len(names):,} new columns", len(names) * len(sides.left.frame) * INT64.itemsize
    with require_memory(what, "ask for fewer columns or rows at a time", "cpu", nbytes), backend:
        columns = aggregate(backend, sides, options)
    return frames.append_columns(sides.left.frame, dict(zip(names, columns.values(), strict=True)), {})
