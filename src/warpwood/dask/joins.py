"""The joins of a Dask data frame to another, or to a frame in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from warpwood.arrays.hints import AnyFrame, Device
from warpwood.arrays.objects import loaded
from warpwood.dask.shared import share, snapshot
from warpwood.joins import asof, overlap
from warpwood.joins import window as windows
from warpwood.joins.names import Matched, Names, read_matched, read_matched_intervals
from warpwood.joins.overlap import How
from warpwood.joins.window_options import Aggregates, Length, WindowLike, WindowOptions
from warpwood.system.forks import LazyModule
from warpwood.trees.search_tree.arguments import Closed
from warpwood.trees.search_tree.asof import Direction

if TYPE_CHECKING:
    from dask import dataframe as dd

frames = LazyModule("warpwood.joins.frames")


def join_asof(
    left: dd.DataFrame,
    right: dd.DataFrame | AnyFrame,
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
) -> dd.DataFrame:
    """Match each row of a Dask data frame to the latest, next or nearest row of another, as `warpwood.join_asof` does.

    Parameters
    ----------
    left : dask.dataframe.DataFrame
        In any order, and with any partitions. No group need fit a worker.
    right : dask.dataframe.DataFrame or data frame
        The same; or a frame in memory, of any kind that `warpwood.join_asof` takes, which each worker gets once.
    on, left_on, right_on : str, optional
        The column of times or numbers: one name for both frames, or one for each.
    by, left_by, right_by : str or list of str, optional
        Columns that must be equal in both rows.
    direction : {"backward", "forward", "nearest"}, default "backward"
        Where to look.
    tolerance : number, timedelta or str, optional
        The greatest distance between two keys that match, inclusive.
    allow_exact_matches : bool, default True
        If False, a row with an equal key is skipped.
    suffix : str, default "_right"
        What is added to the name of a column of `right` if `left` has that name too.
    coalesce : bool, default True
        If False, an `on` column that both frames have is added too, with the suffix.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.dataframe.DataFrame
        The rows of `left` with their index, in any order, beside the columns of `right`. Ties are broken as on one
        machine. No row is joined yet.

    Raises
    ------
    TypeError
        If a frame is of another kind, or the keys, the labels or the tolerance cannot be compared.
    ValueError
        If a column is missing, or an option is wrong.
    RuntimeError
        At compute time, if the keys of a partition have changed since the call.

    Notes
    -----
    With two Dask frames, the call itself reads their keys, to cut the work by time. A frame is shuffled unless its
    partitions are in order of time. One row for each group is carried from partition to partition; if those are too
    many, both frames are shuffled by group too.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from warpwood import dask as wd
    >>> quotes = dd.from_dict({"time": [5, 0, 1], "symbol": ["A", "A", "B"], "bid": [101, 100, 55]}, npartitions=2)
    >>> trades = dd.from_dict({"time": [6, 30, 3], "symbol": ["A", "B", "A"]}, npartitions=2)
    >>> wd.join_asof(trades, quotes, on="time", by="symbol").compute().sort_index().bid.tolist()
    [101, 55, 100]
    """
    matched = read_matched((on, left_on, right_on), (by, left_by, right_by))
    rules = {"direction": direction, "tolerance": tolerance, "allow_exact_matches": allow_exact_matches}
    join = _Join(asof.join_asof, matched, rules | {"suffix": suffix, "coalesce": coalesce}, device and str(device))
    if not _are_both_lazy(left, right):
        return join.to_frame_in_memory(left, right)
    from warpwood.dask.by_time import Reach, join_by_time

    meta = join.check(left, right)
    return join_by_time(join, (left, right), matched[0], Reach.of_asof(matched[1], direction, tolerance), meta)


def join_window(
    left: dd.DataFrame,
    right: dd.DataFrame | AnyFrame,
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
) -> dd.DataFrame:
    """Sum up the rows of a frame round the time of each row of a Dask data frame, as `warpwood.join_window` does.

    Parameters
    ----------
    left : dask.dataframe.DataFrame
        In any order, and with any partitions.
    right : dask.dataframe.DataFrame or data frame
        The same; or a frame in memory, of any kind that `warpwood.join_window` takes, which each worker gets once.
    on : str, optional
        The column of times or numbers that both frames have.
    window : number, timedelta, str, or a pair of them
        What is added to a row's time to give the start and the end of its window. One length `w` means ``(-w, 0)``.
        The rows of one window must fit a worker, but no group need.
    agg : dict
        For each new column, its name and ``(column, function)`` or ``(column, function, window)``.
    closed : {"right", "left", "both", "neither"}, default "right"
        Which of its ends a window includes.
    left_on, right_on : str, optional
        In place of `on`, where the names differ.
    by, left_by, right_by : str or list of str, optional
        Columns that must be equal in both rows.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.dataframe.DataFrame
        The rows of `left` with their index, in any order, and one more column for each entry of `agg`. The last bits of
        a sum of floats may differ from those on one machine. No row is joined yet.

    Raises
    ------
    TypeError
        If a frame is of another kind; if the keys, the labels or a window cannot be compared; or if a function cannot
        take its column.
    ValueError
        If a column is missing, or an option is wrong.
    RuntimeError
        At compute time, if the keys of a partition have changed since the call.

    Notes
    -----
    With two Dask frames, the call itself reads their keys, to cut the work by time. A frame is shuffled unless its
    partitions are in order of time. Each task gets the rows within reach of its windows; if
    a window spans many partitions, both frames are shuffled by group too.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from warpwood import dask as wd
    >>> trades = dd.from_dict({"time": [1, 2, 4, 9], "size": [5, 7, 3, 9]}, npartitions=2)
    >>> wd.join_window(trades, trades, on="time", window=6, agg={"volume": ("size", "sum")}).compute().sort_index()
       time  size  volume
    0     1     5       5
    1     2     7      12
    2     4     3      15
    3     9     9      12
    """
    matched = read_matched((on, left_on, right_on), (by, left_by, right_by))
    options = WindowOptions.read(window, agg, closed)
    rules = {"window": window, "agg": dict(agg), "closed": closed}
    join = _Join(windows.join_window, matched, rules, device and str(device))
    if not _are_both_lazy(left, right):
        return join.to_frame_in_memory(left, right)
    from warpwood.dask.by_time import Reach, join_by_time, with_columns

    meta = join.check(left, right)
    right = with_columns(right, [*matched[1].on, *matched[1].by, *(one.column for one in options.aggregates.values())])
    return join_by_time(join, (left, right), matched[0], Reach.of_window(matched[1], options.reach), meta)


def join_overlap(
    left: dd.DataFrame,
    right: dd.DataFrame | AnyFrame,
    on: Names | None = None,
    *,
    how: How = "inner",
    closed: Closed = "left",
    left_on: Names | None = None,
    right_on: Names | None = None,
    by: Names | None = None,
    left_by: Names | None = None,
    right_by: Names | None = None,
    suffix: str = "_right",
    device: Device | None = None,
) -> dd.DataFrame:
    """Match each row of a Dask data frame to all the intervals that overlap it, as `warpwood.join_overlap` does.

    Parameters
    ----------
    left : dask.dataframe.DataFrame
        In any order, and with any partitions.
    right : dask.dataframe.DataFrame or data frame
        The same; or a frame in memory, of any kind that `warpwood.join_overlap` takes, which each worker gets once.
    on : pair of str, optional
        The columns of starts and of ends that both frames have. In `right`, a null end is open.
    how : {"inner", "left", "semi", "anti"}, default "inner"
        Which rows to return: the pairs; those and the left rows with no match; the left rows with one; or with none.
    closed : {"left", "right", "both", "neither"}, default "left"
        Which of its bounds an interval includes, in both frames.
    left_on, right_on : str or pair of str, optional
        In place of `on`, where the names differ. `left_on` may be one column, of points.
    by, left_by, right_by : str or list of str, optional
        Columns that must be equal in both rows.
    suffix : str, default "_right"
        What is added to the name of a column of `right` if `left` has that name too.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.dataframe.DataFrame
        With the index of `left`, whose rows come in any order. The matches of one row stay together, by their start and
        then by their row. No row is joined yet.

    Raises
    ------
    TypeError
        If a frame is of another kind, or the bounds or the labels cannot be compared.
    ValueError
        If a column is missing, an option is wrong, or a start in `right` lies above its end.
    RuntimeError
        At compute time, if the bounds of a partition have changed since the call.

    Notes
    -----
    With two Dask frames, the call itself reads their bounds, to cut the work by start. Each task gets the right
    intervals that are open at its first start, and all that start within the longest left interval of its last. If
    those may be many, both frames are shuffled by group too.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from warpwood import dask as wd
    >>> reads = dd.from_dict({"start": [180, 0], "end": [220, 100]}, npartitions=2)
    >>> genes = pd.DataFrame({"start": [150, 100], "end": [400, 200], "gene": ["b", "a"]})
    >>> wd.join_overlap(reads, genes, on=("start", "end")).compute().gene.tolist()
    ['a', 'b']
    """
    matched = read_matched_intervals((on, left_on, right_on), (by, left_by, right_by))
    rules = {"how": how, "closed": closed, "suffix": suffix}
    join = _Join(overlap.join_overlap, matched, rules, device and str(device))
    if not _are_both_lazy(left, right):
        return join.to_frame_in_memory(left, right)
    from warpwood.dask.by_time import Reach, join_by_time

    meta = join.check(left, right)
    return join_by_time(join, (left, right), matched[0], Reach(matched[1]), meta)


@dataclass(frozen=True, eq=False)
class _Join:
    """A join for one machine with all its options, which each task calls with its own rows."""

    function: Callable[..., Any]
    matched: tuple[Matched, Matched]
    options: dict[str, Any]
    device: Device | None  # as a string, since workers may not have torch

    def __call__(self, left: Any, right: Any) -> Any:
        return self._on(self.device, left, right)

    def check(self, left: dd.DataFrame, right: Any) -> Any:
        """Join no left rows, which raises for a bad option or column. Returns the columns of the answer."""
        return self._on(None, left._meta, right._meta if _are_both_lazy(left, right) else right)

    def to_frame_in_memory(self, left: dd.DataFrame, right: Any) -> dd.DataFrame:
        right = frames.collect(right, "right")
        meta = self.check(left, right)
        return left.map_partitions(self, right=share(snapshot(right)), meta=meta, enforce_metadata=False)

    def _on(self, device: Device | None, left: Any, right: Any) -> Any:
        names = {f"{side.side}_on": side.on for side in self.matched}  # in lists, since a name may be a tuple
        names |= {f"{side.side}_by": side.by for side in self.matched}
        return self.function(left, right, **names, **self.options, device=device)


def _are_both_lazy(left: object, right: object) -> bool:
    lazy_frame = loaded("dask.dataframe", "DataFrame")
    if not isinstance(left, lazy_frame):
        raise TypeError(f"left must be a Dask data frame, not a {type(left).__name__}; see dd.from_pandas")
    return isinstance(right, lazy_frame)
