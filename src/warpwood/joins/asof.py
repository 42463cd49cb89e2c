"""The as-of join of two data frames."""

from __future__ import annotations

import decimal
import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any, overload

from warpwood.arrays.hints import Answer, AnyFrame, ArrowStream, ArrowTable, Device, FrameT, LazyFrame, T
from warpwood.arrays.numbers import read_number
from warpwood.devices import choose_device, open_backend
from warpwood.joins.names import Names, read_matched
from warpwood.joins.sides import Sides
from warpwood.joins.window_options import Length, exact_number
from warpwood.system.forks import LazyModule
from warpwood.tracing.guards import untraced
from warpwood.trees.search_tree.asof import AsofOptions, Direction
from warpwood.trees.search_tree.join import match_rows

frames = LazyModule("warpwood.joins.frames")


@overload
def join_asof(
    left: FrameT,
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    direction: Direction = ...,
    tolerance: Length | None = ...,
    allow_exact_matches: bool = ...,
    suffix: str = ...,
    coalesce: bool = ...,
    device: Device | None = ...,
) -> FrameT: ...
@overload
def join_asof(
    left: LazyFrame[T],
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    direction: Direction = ...,
    tolerance: Length | None = ...,
    allow_exact_matches: bool = ...,
    suffix: str = ...,
    coalesce: bool = ...,
    device: Device | None = ...,
) -> T: ...
@overload
def join_asof(
    left: ArrowStream,
    right: AnyFrame,
    on: Hashable | None = ...,
    *,
    left_on: Hashable | None = ...,
    right_on: Hashable | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    direction: Direction = ...,
    tolerance: Length | None = ...,
    allow_exact_matches: bool = ...,
    suffix: str = ...,
    coalesce: bool = ...,
    device: Device | None = ...,
) -> ArrowTable: ...
@untraced
def join_asof(
    left: AnyFrame,
    right: AnyFrame,
    on: Hashable | None = None,
    *,
    left_on: Hashable | None = None,
    right_on: Hashable | None = None,
    by: Names | None = None,
    left_by: Names | None = None,
    right_by: Names | None = None,
    direction: Direction = "backward",
    tolerance: Length | None = None,
    allow_exact_matches: bool = True,
    suffix: str = "_right",
    coalesce: bool = True,
    device: Device | None = None,
) -> Answer:
    """Match each row of one data frame to the latest, the next or the nearest row of another.

    This is the join of `pandas.merge_asof` and of Polars' ``join_asof``, but neither frame need be sorted.

    Parameters
    ----------
    left, right : pandas or Polars DataFrame, LazyFrame, Arrow Table or Arrow stream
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
    coalesce : bool, default True
        If False, an `on` column that both frames have is added too, with the suffix: it is the time that matched.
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
    OverflowError
        If a decimal does not fit in 64 bits.
    MemoryError
        If the answer would not fit.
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
    backend = open_backend(choose_device(device, "cpu"))
    sides = Sides.collect(left, right, matched)
    added, keys = sides.added(suffix, keeps_on=not coalesce), sides.read_keys()
    options = AsofOptions.read(direction, _at_scale(tolerance, keys.scale), allow_exact_matches, keys.right[0].kind)
    with backend:
        rows = match_rows(backend, keys.left[0], keys.right[0], sides.number_groups(backend), options)
    return frames.append_taken(sides.left.frame, sides.right.frame, added, rows)


def _at_scale(tolerance: Any, scale: int | None) -> Any:
    """Return the tolerance in the last digits of decimal keys, which were read as integers."""
    if tolerance is None or (scale is None and not isinstance(tolerance, decimal.Decimal)):
        return tolerance
    number = tolerance if isinstance(tolerance, decimal.Decimal) else read_number(tolerance, "tolerance")
    if number != number or number < 0:
        raise ValueError(f"tolerance is {tolerance}, but cannot be negative or NaN")
    if scale is None or number == math.inf:
        return int(number) if number < 2**64 and number == int(number) else float(number)
    return min(math.floor(exact_number(number) * Fraction(10) ** scale), 2**64 - 1)
