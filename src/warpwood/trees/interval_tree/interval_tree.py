"""The interval tree: which of many intervals overlap a query, or hold a point."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import Answer, AnyBatch, Device, GroupLabel, Ints, Scalar, Series, T, Tensor
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, MAX_ITEMS
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.arrays.order import has_nan
from warpwood.core.answers import lists_to_caller, to_caller, with_index
from warpwood.core.hints import By, PandasBy, PlainBy
from warpwood.core.labels.groups import Groups, read_by
from warpwood.core.ragged import Ragged
from warpwood.core.structure import Structure
from warpwood.devices import open_for
from warpwood.files.content import Content
from warpwood.tracing.forms import one_each, per_query, rows_for_each
from warpwood.tracing.guards import traceable
from warpwood.trees.interval_tree import intervals, saved
from warpwood.trees.interval_tree.layout import IntervalLayout
from warpwood.trees.search_tree.arguments import Bound, Closed, HostBound, HostColumn, RangeArguments, read_closed


class IntervalTree(Structure[IntervalLayout[Any]], saved_as="IntervalTree"):
    """An index over intervals of numbers or times, which finds those that overlap a query or hold a point.

    Answers identify intervals by their *rows*: int64 positions in `starts` and `ends`. `warpwood.take` fetches your own
    data by rows. Two intervals overlap if they share a point of the real line, so an empty one overlaps nothing.

    Parameters
    ----------
    starts, ends : array_like
        The bounds of each interval: flat numbers or times, in any order, whose dtypes may differ. They are copied. An
        end that is null, NaN or NaT is open. An interval with such a start keeps its row and is never found.
    by : array_like, data frame or dict, optional
        A label for each interval, such as a chromosome, or several columns of them. Every call then takes `by` too, and
        answers within the group of intervals that have those labels.
    closed : {"left", "right", "both", "neither"}, default "left"
        Which of its bounds an interval includes, in the tree and in queries. By default, ``start <= x < end``.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `starts` lives.

    Raises
    ------
    TypeError
        If the bounds are not numbers or times of one kind.
    ValueError
        If a start lies above its end, the lengths differ or exceed 4,000,000,000, or `closed` is unknown.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs two sorts, or four with groups. Without groups, an interval with 64-bit bounds takes 42 to 50 bytes.

    Every method raises `TypeError` if its queries cannot be compared with the tree's bounds, or `by` is missing or
    unexpected. It raises `ValueError` if the shapes of the queries and `by` differ.

    Examples
    --------
    >>> import warpwood as ww
    >>> meetings = ww.IntervalTree([9, 13, 10], [11, 14, None])
    >>> meetings.overlapping([8, 11], [10, 14]).tolist()
    [[0], [2, 1]]
    """

    def __init__(
        self, starts: AnyBatch, ends: AnyBatch, by: By = None, closed: Closed = "left", device: Device | None = None
    ) -> None:
        read_closed(closed)
        for name, bounds in (("starts", starts), ("ends", ends)):
            check_length(bounds, name, MAX_ITEMS, f"an IntervalTree holds at most {MAX_ITEMS:,} rows")
        lows, highs = _read_intervals(starts, ends)
        labels = read_by(by, lows.shape, "starts")
        self._choose_home(device, lows)
        with open_for(self._device, lows, highs, *labels.values()) as backend:
            groups, numbers = Groups.empty(labels).extended(backend, labels, lows.shape) if labels else (None, None)
            index, count = intervals.build(backend, intervals.NewIntervals(lows, highs, numbers), closed)
            backend.end_build()
        self._layout = IntervalLayout(index, groups, lows.kind, closed, count, lows.values.size)

    def __len__(self) -> int:
        """Return the number of intervals, not counting those with a null start or label."""
        return self._layout.count

    def __repr__(self) -> str:
        layout = self._layout
        grouped = ", in groups" if layout.groups else ""
        return f"IntervalTree({layout.count:,} intervals{grouped}, closed={layout.closed!r}, device={self._device!r})"

    @overload
    def overlapping(self, starts: Scalar, ends: Scalar, *, by: GroupLabel | None = None) -> Ints: ...  # type: ignore[overload-overlap]
    @overload
    def overlapping(self, starts: Tensor[T], ends: Bound, *, by: By = None) -> Ragged[T]: ...
    @overload
    def overlapping(self, starts: Scalar | HostColumn, ends: Tensor[T], *, by: By = None) -> Ragged[T]: ...
    @overload
    def overlapping(self, starts: Scalar | HostColumn, ends: Scalar | HostColumn, *, by: By = None) -> Ragged[Ints]: ...
    @per_query(rows_for_each("starts", "ends", "by"))
    def overlapping(self, starts: Bound, ends: Bound, *, by: By = None) -> Answer:
        """List the intervals that overlap each query.

        Parameters
        ----------
        starts, ends : scalar, array_like or None
            The bounds of each query, which follows the tree's `closed`. Either may be one value for all, or None, which
            leaves that end open. A query that is empty, or has a null, NaN or NaT, finds nothing.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        Ragged or array of int64
            For each query, the rows of its intervals, by start and then by row. A single query returns one array.

        Raises
        ------
        ValueError
            If the queries are not flat.
        MemoryError
            If the answer would not fit, at 8 bytes per row.

        Notes
        -----
        It costs O(log n) per query and at most as much for each row returned, however long or nested the intervals are.

        Examples
        --------
        >>> import warpwood as ww
        >>> genes = ww.IntervalTree([100, 150, 100], [200, 400, 300], by=["chr1", "chr1", "chr2"])
        >>> genes.overlapping([180, 200], [220, 220], by="chr1").tolist()
        [[0, 1], [1]]
        """
        return self._list(self._read(by, starts=starts, ends=ends))

    @overload
    def containing(self, points: Scalar, *, by: GroupLabel | None = None) -> Ints: ...  # type: ignore[overload-overlap]
    @overload
    def containing(self, points: Tensor[T], *, by: By = None) -> Ragged[T]: ...
    @overload
    def containing(self, points: Scalar | HostColumn, *, by: By = None) -> Ragged[Ints]: ...
    @per_query(rows_for_each("points", "by"))
    def containing(self, points: Scalar | AnyBatch, *, by: By = None) -> Answer:
        """List the intervals that hold each point.

        Parameters
        ----------
        points : scalar or array_like
            Flat numbers or times, of any dtype. A null, NaN or NaT finds nothing.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        Ragged or array of int64
            For each point, the rows of its intervals, by start and then by row. A single point returns one array.

        Raises
        ------
        ValueError
            If the points are not flat.
        MemoryError
            If the answer would not fit, at 8 bytes per row.

        Notes
        -----
        It costs as much as `overlapping`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.IntervalTree([0, 5], [5, None]).containing([4, 5, 99]).tolist()
        [[0], [1], [1]]
        """
        return self._list(self._read(by, points=np.array(None) if points is None else points))

    @overload
    def count(self, starts: Scalar, ends: Scalar, *, by: GroupLabel | None = None) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def count(self, starts: Tensor[T] | Series[T], ends: Bound, *, by: By = None) -> T: ...
    @overload
    def count(self, starts: HostBound, ends: Tensor[T] | Series[T], *, by: By = None) -> T: ...
    @overload
    def count(self, starts: HostBound, ends: HostBound, *, by: PandasBy[T]) -> T: ...
    @overload
    def count(self, starts: HostBound, ends: HostBound, *, by: PlainBy = None) -> Ints: ...
    @traceable(one_each("starts", "ends", "by"))
    def count(self, starts: Bound, ends: Bound, *, by: By = None) -> Answer:
        """Count the intervals that overlap each query.

        Parameters
        ----------
        starts, ends : scalar, array_like or None
            The bounds of each query, which follows the tree's `closed`. Either may be one value for all, or None, which
            leaves that end open. A query that is empty, or has a null, NaN or NaT, finds nothing.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The number for each query, in the shape of the queries.

        Notes
        -----
        It costs O(log n) per query, however many intervals it overlaps. On GPU arrays it never synchronizes.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.IntervalTree([0, 5, 8], [5, 9, 9]).count([4, 5], [9, 6])
        array([3, 1])
        """
        query = self._read(by, starts=starts, ends=ends)
        with self._backend_for(self._layout, query.inputs) as backend:
            counts = intervals.Overlaps(backend, self._layout, query).counts.reshape(query.shape)
            return with_index(to_caller(backend, counts, query.caller()), starts, ends, by)

    def _read(self, by: Any, **given: Any) -> RangeArguments:
        layout = self._layout
        bounds = {name: read_numbers(bound, name) for name, bound in given.items() if bound is not None}
        for name, batch in bounds.items():
            batch.conform(layout.kind, layout.index.starts.keys.dtype, name, "tree")
            batch.library.check_answer(INT64, layout.row_count + 1)
        return RangeArguments(bounds, layout.groups, by)

    def _list(self, query: RangeArguments) -> Any:
        query.require_flat()
        with self._backend_for(self._layout, query.inputs) as backend:
            rows, offsets = intervals.Overlaps(backend, self._layout, query).rows()
            return lists_to_caller(backend, rows, offsets, query.caller(), single=not query.shape)

    def _content(self) -> Content:
        return saved.content_of(self._layout)

    def _restore(self, content: Content) -> None:
        self._layout = saved.restore(content)

    def _verify(self) -> None:
        saved.verify(self._layout)


def _read_intervals(starts: Any, ends: Any) -> tuple[Batch, Batch]:
    lows, highs = read_numbers(starts, "starts"), read_numbers(ends, "ends")
    require_flat(lows, "starts")
    if highs.shape != lows.shape:
        raise ValueError(f"ends has shape {highs.shape}, but starts has {lows.shape}; their lengths must agree")
    return lows, conform_ends(lows, highs, "ends", "tree")


def conform_ends(lows: Batch, highs: Batch, name: str, owner: str) -> Batch:
    """Returns the ends, or raises TypeError unless they are of the kind of the starts or are all open."""
    may_be_open = highs.kind != lows.kind and not highs.on_gpu and has_nan(highs.values.dtype)
    if may_be_open and np.isnan(np.asarray(highs.values)).all():
        highs = Batch(highs.values, nulls=np.ones(highs.shape, bool), typed=False)  # all are open, whatever their dtype
    highs.conform(lows.kind, lows.values.dtype, name, owner)
    return highs
