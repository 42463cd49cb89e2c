"""The overlap join of two data frames."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args, overload

import numpy as np

from warpwood.arrays.hints import Answer, AnyFrame, ArrowStream, ArrowTable, Device, FrameT, LazyFrame, T
from warpwood.arrays.memory import HostArray
from warpwood.devices import choose_device, cpu_backend, open_backend
from warpwood.joins.intervals import find_overlaps
from warpwood.joins.names import Names, read_matched_intervals
from warpwood.joins.sides import Sides
from warpwood.system.forks import LazyModule
from warpwood.tracing.guards import untraced
from warpwood.trees.search_tree.arguments import Closed, read_closed

frames = LazyModule("warpwood.joins.frames")

How: TypeAlias = Literal["inner", "left", "semi", "anti"]
ADVICE = 'join fewer rows at a time, match by labels, or pass how="semi"'


@overload
def join_overlap(
    left: FrameT,
    right: AnyFrame,
    on: Names | None = ...,
    *,
    how: How = ...,
    closed: Closed = ...,
    left_on: Names | None = ...,
    right_on: Names | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    suffix: str = ...,
    device: Device | None = ...,
) -> FrameT: ...
@overload
def join_overlap(
    left: LazyFrame[T],
    right: AnyFrame,
    on: Names | None = ...,
    *,
    how: How = ...,
    closed: Closed = ...,
    left_on: Names | None = ...,
    right_on: Names | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    suffix: str = ...,
    device: Device | None = ...,
) -> T: ...
@overload
def join_overlap(
    left: ArrowStream,
    right: AnyFrame,
    on: Names | None = ...,
    *,
    how: How = ...,
    closed: Closed = ...,
    left_on: Names | None = ...,
    right_on: Names | None = ...,
    by: Names | None = ...,
    left_by: Names | None = ...,
    right_by: Names | None = ...,
    suffix: str = ...,
    device: Device | None = ...,
) -> ArrowTable: ...
@untraced
def join_overlap(
    left: AnyFrame,
    right: AnyFrame,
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
) -> Answer:
    """Match each row of one data frame to all the rows of another whose intervals overlap its own, or hold its point.

    Two intervals overlap if they share a point of the real line, as in an `IntervalTree`. Neither frame need be sorted.

    Parameters
    ----------
    left, right : pandas or Polars DataFrame, LazyFrame, Arrow Table or Arrow stream
        The frames, which may come from different libraries. Neither is changed.
    on : pair of str, optional
        The columns of starts and of ends that both frames have: numbers or times. In `right`, an end that is null, NaN
        or NaT is open. Any other such bound matches nothing, and nor does an empty interval.
    how : {"inner", "left", "semi", "anti"}, default "inner"
        "inner" gives a row for each pair that overlaps. "left" adds the rows of `left` that match nothing, with nulls.
        "semi" gives only the rows of `left` that match, each once, and "anti" only those that do not.
    closed : {"left", "right", "both", "neither"}, default "left"
        Which of its bounds an interval includes, in both frames. By default, ``start <= x < end``.
    left_on, right_on : str or pair of str, optional
        In place of `on`, where the names differ. `left_on` may be one column, of points.
    by : str or list of str, optional
        Columns that must be equal in both rows, such as a chromosome. A null, NaN or NaT in them matches nothing.
    left_by, right_by : str or list of str, optional
        In place of `by`, where the names differ.
    suffix : str, default "_right"
        What is added to the name of a column of `right` if `left` has that name too.
    device : str or torch.device, optional
        Where the rows are matched: "cpu", the default, "cuda" or a numbered GPU. The frames stay on the host.

    Returns
    -------
    data frame
        Of the kind of `left`, in its order and with its index. The matches of one row come by their start, and then by
        their row. After the columns of `left` come those of `right`, but for its `by` columns, as in `join_asof`.

    Raises
    ------
    TypeError
        If a frame is of another kind, or the bounds or the labels cannot be compared; or if the library of `left`
        cannot hold a column of `right` without changing a value.
    ValueError
        If a column is missing, a name is repeated, `how` or `closed` is unknown, or a start in `right` lies above its
        end.
    OverflowError
        If a decimal does not fit in 64 bits.
    MemoryError
        If the answer would not fit. The pairs are counted first, so this comes before any is made.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    It costs a sort of the n intervals of `right`, and O(log n) for each row of `left` and of the answer, however long
    or nested the intervals are. "semi" and "anti" never list the pairs. It runs on every core.

    Examples
    --------
    >>> import pandas as pd
    >>> import warpwood as ww
    >>> reads = pd.DataFrame({"start": [180, 0], "end": [220, 100]})
    >>> genes = pd.DataFrame({"start": [150, 100], "end": [400, 200], "gene": ["b", "a"]})
    >>> ww.join_overlap(reads, genes, on=("start", "end"))
       start  end  start_right  end_right gene
    0    180  220          100        200    a
    0    180  220          150        400    b
    """
    matched = read_matched_intervals((on, left_on, right_on), (by, left_by, right_by))
    check_options(how, closed)
    backend = open_backend(choose_device(device, "cpu"))
    sides = Sides.collect(left, right, matched)
    added = sides.added(suffix, keeps_on=True) if how in ("inner", "left") else {}
    with backend:
        overlaps = find_overlaps(backend, sides, closed)
        counts = backend.fetch(overlaps.counts)
        if how in ("semi", "anti"):
            return frames.take_rows(sides.left.frame, np.flatnonzero(counts if how == "semi" else counts == 0))
        repeats = np.maximum(counts, 1) if how == "left" else counts
        total, pairs = (int(own.sum(dtype=np.uint64)) for own in (repeats, counts))
        nbytes = frames.answer_bytes(total, (sides.left.frame[name] for name in sides.left.columns))
        nbytes += frames.answer_bytes(pairs, (sides.right.frame[name] for name in added))
        room = frames.require_room(total, nbytes, ADVICE)
        right_rows = backend.fetch(overlaps.rows()[0])
    with room:
        left_rows, right_rows = _pairs(repeats, counts, right_rows, total)
        return frames.append_taken(frames.take_rows(sides.left.frame, left_rows), sides.right.frame, added, right_rows)


def check_options(how: str, closed: str) -> None:
    if how not in get_args(How):
        raise ValueError(f"how must be one of {', '.join(get_args(How))}, not {how!r}")
    read_closed(closed)


def _pairs(repeats: HostArray, counts: HostArray, matches: HostArray, total: int) -> tuple[HostArray, HostArray]:
    """Return the left and the right row of each row of the answer. A left row that is kept with no match gets -1."""
    primitives = cpu_backend().primitives
    left_rows = primitives.expand(offsets := primitives.offsets(repeats), total, None)
    if total == matches.size:
        return left_rows, matches
    right_rows = primitives.full(total, -1, matches.dtype)
    primitives.scatter(matches, primitives.expand(primitives.offsets(counts), matches.size, offsets[:-1]), right_rows)
    return left_rows, right_rows
