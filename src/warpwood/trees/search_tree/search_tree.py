"""The search tree: sorted keys under a B+ tree with no pointers."""

# mypy: warn-return-any=False

from __future__ import annotations

import dataclasses
from typing import Any, Generic, Literal, TypeAlias, overload

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import (
    Answer,
    AnyBatch,
    ArrayT,
    Data,
    Device,
    Duration,
    Floats,
    GroupLabel,
    HostBatch,
    Ints,
    Number,
    Scalar,
    Series,
    T,
    Tensor,
)
from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.memory import INT64, A, DType, position
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.arrays.objects import COMMON_TYPES
from warpwood.arrays.order import widened
from warpwood.core.answers import lists_to_caller, to_caller, with_index
from warpwood.core.hints import By, PandasBy, PlainBy
from warpwood.core.labels.groups import Groups, read_by
from warpwood.core.ragged import Ragged
from warpwood.core.structure import Structure
from warpwood.core.transactions import changes
from warpwood.devices import cpu_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.refs import Ref
from warpwood.devices.steps import exactly
from warpwood.files.content import Content
from warpwood.tracing.forms import one_each, per_query, rows_for_each
from warpwood.tracing.guards import replayed, traceable
from warpwood.trees.search_tree import arguments, saved, updates, windows
from warpwood.trees.search_tree.arguments import (
    Bound,
    Closed,
    HostBound,
    HostColumn,
    KeyRangeArguments,
    read_labels_for,
    read_queries,
)
from warpwood.trees.search_tree.asof import AsofOptions, Direction, asof
from warpwood.trees.search_tree.kernels import tree_refs
from warpwood.trees.search_tree.layout import Queries, SearchLayout, SearchMode, Segments
from warpwood.trees.search_tree.segments import KeyRanges, decode_keys, look_up
from warpwood.trees.search_tree.template import keep_template, template_for
from warpwood.trees.search_tree.updates import EntryColumns

Side: TypeAlias = Literal["left", "right"]

ROW = SearchMode.ROW
SIDES = {"left": SearchMode.RANK_LEFT, "right": SearchMode.RANK_RIGHT}


class SearchTree(Structure[SearchLayout[Any]], Generic[ArrayT], saved_as="SearchTree"):
    """An index over numbers or times, for exact look-ups, ranks, ranges and as-of joins.

    Most answers are *rows*: int64 positions in `keys` as it was given, with -1 for none. `warpwood.take` fetches your
    own data by rows. An answer has the shape, array library and device of its query. Lists and columns return NumPy
    arrays, but a pandas Series returns a Series with its index wherever there is one answer per query.

    Parameters
    ----------
    keys : array_like
        Flat bools, integers, floats, datetimes or timedeltas, in any order, which may repeat. They are copied. NaN and
        NaT rank above all else. A null key, such as None, keeps its row and is never found.
    by : array_like, data frame or dict, optional
        A label for each key: a number, a time or a string. Several columns come as a data frame, a dict or a list. Keys
        with equal labels form a group, and a key with a null, NaN or NaT label is never found. Every call then takes
        `by` too, and answers within the group.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `keys` lives.

    Raises
    ------
    TypeError
        If the keys are not numbers or times, or the labels not numbers, times or strings.
    ValueError
        If `keys` is not flat or has over 4,000,000,000 entries, or `by` has another length.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs one sort, or three with groups. Without groups, a 64-bit key takes 13.2 bytes. Many threads may query
    one tree while others update it: updates run one at a time, and one that fails or is interrupted changes nothing.

    Every method raises `TypeError` if its queries, bounds or keys cannot be compared with the tree's keys, or `by` is
    missing or unexpected. It raises `ValueError` if the shapes of those arguments differ, or one is on a GPU that the
    tree is not on.

    Examples
    --------
    >>> import warpwood as ww
    >>> tree = ww.SearchTree([50, 20, 80, 20])
    >>> tree
    SearchTree(4 keys of int64, device='cpu')
    >>> ww.take(["fifty", "twenty", "eighty", "score"], tree.find([80, 21]))
    ['eighty', None]
    """

    def __init__(self, keys: Data[ArrayT], by: By = None, device: Device | None = None) -> None:
        may_replay = by is None and device is None and type(keys) in REPLAYABLE
        if may_replay and (template := template_for(keys)):
            self._device, self._origin, self._layout = template.device, template.origin, template.build(keys)
            return
        arguments.check_rows(keys, 0)
        batch = read_numbers(keys, "keys")
        require_flat(batch, "keys")
        labels = read_by(by, batch.values.shape, "keys")
        self._choose_home(device, batch)
        with open_for(self._device, batch, *labels.values()) as backend:
            groups, numbers = Groups.empty(labels).extended(backend, labels, batch.shape) if labels else (None, None)
            segment = arguments.index_batch(backend, batch, numbers, labels)
            backend.end_build()
        self._layout = SearchLayout(Segments((segment,)), groups, batch.values.dtype, batch.kind, batch.values.size)
        if may_replay and batch.on_gpu:
            keep_template(keys, self._layout, self._device, self._origin)

    def __len__(self) -> int:
        """Return the number of keys, not counting nulls."""
        return len(self._layout.segments)

    def __repr__(self) -> str:
        layout = self._layout
        grouped = ", in groups" if layout.groups else ""
        return f"SearchTree({len(layout.segments):,} keys of {layout.dtype}{grouped}, device={self._device!r})"

    @property
    def keys(self) -> ArrayT:
        """The keys in ascending order, whatever their groups.

        Returns
        -------
        array
            A copy without nulls, in the array library that the tree was built from. Zoned times are returned as NumPy
            times in UTC.

        Notes
        -----
        It costs O(n), or after an update as much as a rebuild.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([50, 20, 80, 20]).keys
        array([20, 20, 50, 80])
        """
        layout = self._layout
        self._origin.library.check_answer(layout.dtype, 2**63)
        with self._own_backend() as backend:
            tree = updates.merge_segments(backend, layout.segments).keys
            return self._to_origin(backend, decode_keys(backend, tree.levels[: tree.count], layout.dtype))

    @property
    def rows(self) -> ArrayT:
        """The row of each of `keys`: its position in the input.

        Returns
        -------
        array of int64
            A copy, in the array library that the tree was built from.

        Notes
        -----
        It costs as much as `keys`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([50, 20, 80, 20]).rows
        array([1, 3, 0, 2])
        """
        layout = self._layout
        self._origin.library.check_answer(INT64, layout.row_count)
        with self._own_backend() as backend:
            rows = updates.merge_segments(backend, layout.segments).keys.rows
            return self._to_origin(backend, backend.convert(rows, INT64)[0])

    @overload
    def searchsorted(self, queries: Scalar, side: Side = "left", *, by: By = None) -> np.int64: ...
    @overload
    def searchsorted(self, queries: Tensor[T] | Series[T], side: Side = "left", *, by: By = None) -> T: ...
    @overload
    def searchsorted(self, queries: HostBatch, side: Side = "left", *, by: By = None) -> Ints: ...
    @traceable(one_each("queries", "by"))
    def searchsorted(self, queries: Scalar | AnyBatch, side: Side = "left", *, by: By = None) -> Answer:
        """Count the keys below each query, as `numpy.searchsorted` of the sorted keys does.

        Parameters
        ----------
        queries : scalar or array_like
            Numbers or times, of any shape and dtype, with no nulls.
        side : {"left", "right"}, default "left"
            With "right", keys equal to the query count too.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The rank of each query among the keys, or among those of its group.

        Raises
        ------
        ValueError
            If a query or a label is null, or `side` is unknown.

        Notes
        -----
        It costs O(log n) per query.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20, 80, 20])
        >>> tree.searchsorted([10, 20, 20.5, 99])
        array([0, 0, 2, 4])
        >>> tree.searchsorted(20, side="right")
        np.int64(2)
        """
        if side not in SIDES:
            raise ValueError(f'side must be "left" or "right", not {side!r}')
        return self._look_up(queries, by, SIDES[side])

    @overload
    def find(self, queries: Scalar, *, by: By = None) -> np.int64: ...
    @overload
    def find(self, queries: Tensor[T] | Series[T], *, by: By = None) -> T: ...
    @overload
    def find(self, queries: HostBatch, *, by: By = None) -> Ints: ...
    @traceable(one_each("queries", "by"))
    def find(self, queries: Scalar | AnyBatch, *, by: By = None) -> Answer:
        """Find the key that equals each query.

        Parameters
        ----------
        queries : scalar or array_like
            Numbers or times, of any shape and dtype. They are compared by exact value, and a null finds nothing.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The row of each, which is the key's position in the input, or -1. Of equal keys, the lowest row.

        Notes
        -----
        It costs O(log n) per query.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([50, 20, 80, 20]).find([20, 80, 21, None])
        array([ 1,  2, -1, -1])
        """
        return self._look_up(queries, by, ROW)

    @overload
    def asof(
        self,
        queries: Scalar,
        direction: Direction = "backward",
        tolerance: Number | Duration | str | None = None,
        allow_exact_matches: bool = True,
        *,
        by: By = None,
    ) -> np.int64: ...
    @overload
    def asof(
        self,
        queries: Tensor[T] | Series[T],
        direction: Direction = "backward",
        tolerance: Number | Duration | str | None = None,
        allow_exact_matches: bool = True,
        *,
        by: By = None,
    ) -> T: ...
    @overload
    def asof(
        self,
        queries: HostBatch,
        direction: Direction = "backward",
        tolerance: Number | Duration | str | None = None,
        allow_exact_matches: bool = True,
        *,
        by: By = None,
    ) -> Ints: ...
    @traceable(one_each("queries", "by"))
    def asof(
        self,
        queries: Scalar | AnyBatch,
        direction: Direction = "backward",
        tolerance: Number | Duration | str | None = None,
        allow_exact_matches: bool = True,
        *,
        by: By = None,
    ) -> Answer:
        """Find the last key at or before each query, the first at or after it, or the nearer of the two.

        This is the match that `pandas.merge_asof` makes, but neither side need be sorted.

        Parameters
        ----------
        queries : scalar or array_like
            Numbers or times, of any shape and dtype. A null, NaN or NaT matches nothing.
        direction : {"backward", "forward", "nearest"}, default "backward"
            Where to look. Of equal keys, backward takes the last and forward the first. A tie for nearest goes
            backward.
        tolerance : number, timedelta or str, optional
            The greatest distance between a query and its key, inclusive. For times it is a timedelta, or text such as
            "2d", "1h30m" or "10min".
        allow_exact_matches : bool, default True
            If False, a key that equals the query is skipped.
        by : label, array_like, data frame or dict, optional
            The group of each query, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The row of each match, which is the key's position in the input, or -1.

        Raises
        ------
        TypeError
            If the tolerance cannot be compared with the tree's keys.
        ValueError
            If `direction` is unknown, or `tolerance` is negative or NaN.

        Notes
        -----
        It costs O(log n) per query.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([10, 20]).asof([9, 12, 19], "nearest", tolerance=1)
        array([ 0, -1,  1])

        The last quote of each trade's own symbol:

        >>> quotes = ww.SearchTree([10, 20, 15], by=["a", "a", "b"])
        >>> quotes.asof([19, 19, 9], by=["a", "b", "a"])
        array([ 0,  2, -1])
        """
        layout = self._layout
        batch = read_queries(layout, queries, "queries")
        labels = read_labels_for(layout.groups, by, batch.shape, "queries")
        options = AsofOptions.read(direction, tolerance, allow_exact_matches, layout.kind)
        with self._backend_of(layout, batch, "queries", labels) as backend:
            groups = None if layout.groups is None else layout.groups.find(backend, labels, batch.shape)
            rows = asof(backend, layout.segments, batch, groups, options)
            return with_index(to_caller(backend, rows, batch), queries)

    @overload
    def count(  # type: ignore[overload-overlap]
        self, low: Scalar, high: Scalar, *, closed: Closed = "left", by: GroupLabel | None = None
    ) -> np.int64: ...
    @overload
    def count(self, low: Tensor[T] | Series[T], high: Bound, *, closed: Closed = "left", by: By = None) -> T: ...
    @overload
    def count(self, low: HostBound, high: Tensor[T] | Series[T], *, closed: Closed = "left", by: By = None) -> T: ...
    @overload
    def count(self, low: HostBound, high: HostBound, *, closed: Closed = "left", by: PandasBy[T]) -> T: ...
    @overload
    def count(self, low: HostBound, high: HostBound, *, closed: Closed = "left", by: PlainBy = None) -> Ints: ...
    @traceable(one_each("low", "high", "by"))
    def count(self, low: Bound, high: Bound, *, closed: Closed = "left", by: By = None) -> Answer:
        """Count the keys from `low` up to `high`.

        Parameters
        ----------
        low, high : scalar, array_like or None
            The bounds of each range, in one shape. Either may be one value for all. Passing None for a whole bound
            leaves that end open, but still excludes NaN keys. A null within a batch makes its range empty.
        closed : {"left", "right", "both", "neither"}, default "left"
            Which of its bounds a range includes. By default, ``low <= key < high``.
        by : label, array_like, data frame or dict, optional
            The group of each range, or one label for all; a single range may also be paired with many groups. Pass it
            if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The number of keys in each range, repeats included.

        Raises
        ------
        ValueError
            If `closed` is unknown.

        Notes
        -----
        It costs O(log n) per range, however many keys it holds.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20, 80, 20])
        >>> tree.count([0, 20, 60], 80)
        array([3, 3, 0])
        >>> tree.count(50, None)
        np.int64(2)
        """
        layout = self._layout
        query = KeyRangeArguments(layout, low, high, by, closed)
        with self._backend_for(layout, query.inputs) as backend:
            counts = query.ranges(backend, layout.segments).counts().reshape(query.shape)
            return with_index(to_caller(backend, counts, query.caller()), low, high, by)

    @overload
    def in_range(self, low: Scalar, high: Scalar, *, closed: Closed = "left", by: GroupLabel | None = None) -> Ints: ...  # type: ignore[overload-overlap]
    @overload
    def in_range(self, low: Tensor[T], high: Bound, *, closed: Closed = "left", by: By = None) -> Ragged[T]: ...
    @overload
    def in_range(
        self, low: Scalar | HostColumn, high: Tensor[T], *, closed: Closed = "left", by: By = None
    ) -> Ragged[T]: ...
    @overload
    def in_range(
        self, low: Scalar | HostColumn, high: Scalar | HostColumn, *, closed: Closed = "left", by: By = None
    ) -> Ragged[Ints]: ...
    @per_query(rows_for_each("low", "high", "by"))
    def in_range(self, low: Bound, high: Bound, *, closed: Closed = "left", by: By = None) -> Answer:
        """List the keys from `low` up to `high`.

        Parameters
        ----------
        low, high : scalar, array_like or None
            The bounds of each range, flat and of one length. Either may be one value for all. Passing None for a whole
            bound leaves that end open, but still excludes NaN keys. A null within a batch makes its range empty.
        closed : {"left", "right", "both", "neither"}, default "left"
            Which of its bounds a range includes. By default, ``low <= key < high``.
        by : label, array_like, data frame or dict, optional
            The group of each range, or one label for all; a single range may also be paired with many groups. Pass it
            if, and only if, the tree was built with `by`.

        Returns
        -------
        Ragged or array of int64
            For each range, the rows of its keys, which are their positions in the input, in key order. A single range
            returns one array.

        Raises
        ------
        ValueError
            If the bounds are not flat, or `closed` is unknown.
        MemoryError
            If the answer would not fit, at 16 bytes per row.

        Notes
        -----
        It costs O(log n) per range, and one step for each row returned.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20, 80, 20])
        >>> tree.in_range([0, 60], 81).tolist()
        [[1, 3, 0, 2], [2]]
        >>> tree.in_range(None, 50)
        array([1, 3])
        """
        layout = self._layout
        query = KeyRangeArguments(layout, low, high, by, closed)
        query.require_flat()
        with self._backend_for(layout, query.inputs) as backend:
            rows, offsets = query.ranges(backend, layout.segments).rows()
            return lists_to_caller(backend, rows, offsets, query.caller(), single=not query.shape)

    @overload
    def sum(  # type: ignore[overload-overlap]
        self, values: HostColumn, low: Scalar, high: Scalar, *, closed: Closed = "left", by: GroupLabel | None = None
    ) -> np.int64 | np.float64: ...
    @overload
    def sum(
        self, values: AnyBatch, low: Tensor[T] | Series[T], high: Bound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def sum(
        self, values: AnyBatch, low: HostBound, high: Tensor[T] | Series[T], *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def sum(
        self, values: Tensor[T], low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def sum(
        self, values: HostColumn, low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> Ints | Floats: ...
    @per_query(windows.sum_form)
    def sum(self, values: AnyBatch, low: Bound, high: Bound, *, closed: Closed = "left", by: By = None) -> Answer:
        """Add up the values of the keys in each range, such as the volume traded in each trade's last hour.

        Parameters
        ----------
        values : array_like
            One number or duration for each row of the tree, removed rows included. Nulls, NaN and NaT are skipped.
        low, high : scalar, array_like or None
            The bounds of each range, as in `count`.
        closed : {"left", "right", "both", "neither"}, default "left"
            Which of its bounds a range includes. By default, ``low <= key < high``.
        by : label, array_like, data frame or dict, optional
            The group of each range, or one label for all; a single range may also be paired with many groups. Pass it
            if, and only if, the tree was built with `by`.

        Returns
        -------
        scalar or array, of int64, float64 or timedelta64
            The sum for each range, or 0 if it is empty. Integers, bools and durations add up exactly, in 64 bits.
            Floats add up in float64, to the same bits on every device, and no value outside a range enters its sum.

        Raises
        ------
        TypeError
            If `values` holds neither numbers nor durations, or needs a gradient.
        ValueError
            If `values` has another length, or `closed` is unknown.
        OverflowError
            If a sum of integers does not fit in int64.

        Notes
        -----
        It costs one pass over `values`, and then O(log n) per range, however wide; a few ranges of a large tree read
        only their own values. After an update, it first merges the tree's keys. On a GPU, it may synchronize.

        Examples
        --------
        >>> import warpwood as ww
        >>> times = ww.SearchTree([10, 20, 30, 40])
        >>> times.sum([1, 2, 4, 8], [10, 25], 40, closed="both")
        array([15, 12])
        """
        return self._over_ranges(values, "sum", low, high, closed, by)

    @overload
    def argmin(  # type: ignore[overload-overlap]
        self, values: HostColumn, low: Scalar, high: Scalar, *, closed: Closed = "left", by: GroupLabel | None = None
    ) -> np.int64: ...
    @overload
    def argmin(
        self, values: AnyBatch, low: Tensor[T] | Series[T], high: Bound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmin(
        self, values: AnyBatch, low: HostBound, high: Tensor[T] | Series[T], *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmin(
        self, values: Tensor[T], low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmin(
        self, values: HostColumn, low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> Ints: ...
    @per_query(one_each("low", "high", "by"))
    def argmin(self, values: AnyBatch, low: Bound, high: Bound, *, closed: Closed = "left", by: By = None) -> Answer:
        """Find the row with the least value among the keys in each range.

        Parameters
        ----------
        values : array_like
            One number or time for each row of the tree, removed rows included. Nulls, NaN and NaT are skipped.
        low, high : scalar, array_like or None
            The bounds of each range, as in `count`.
        closed : {"left", "right", "both", "neither"}, default "left"
            Which of its bounds a range includes. By default, ``low <= key < high``.
        by : label, array_like, data frame or dict, optional
            The group of each range, or one label for all; a single range may also be paired with many groups. Pass it
            if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The row for each range, or -1 if it has no value. Of equal values, the lowest row.

        Raises
        ------
        TypeError
            If `values` does not hold numbers or times.
        ValueError
            If `values` has another length, or `closed` is unknown.

        Notes
        -----
        It costs one pass over `values`, and then O(log n) per range, however wide; a few ranges of a large tree read
        only their own values. After an update, it first merges the tree's keys. On a GPU, it may synchronize.

        Examples
        --------
        >>> import warpwood as ww
        >>> times = ww.SearchTree([10, 20, 30, 40])
        >>> times.argmin([5, 3, 9, 3], [10, 25, 50], None)
        array([ 1,  3, -1])
        """
        return self._over_ranges(values, "argmin", low, high, closed, by)

    @overload
    def argmax(  # type: ignore[overload-overlap]
        self, values: HostColumn, low: Scalar, high: Scalar, *, closed: Closed = "left", by: GroupLabel | None = None
    ) -> np.int64: ...
    @overload
    def argmax(
        self, values: AnyBatch, low: Tensor[T] | Series[T], high: Bound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmax(
        self, values: AnyBatch, low: HostBound, high: Tensor[T] | Series[T], *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmax(
        self, values: Tensor[T], low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> T: ...
    @overload
    def argmax(
        self, values: HostColumn, low: HostBound, high: HostBound, *, closed: Closed = "left", by: By = None
    ) -> Ints: ...
    @per_query(one_each("low", "high", "by"))
    def argmax(self, values: AnyBatch, low: Bound, high: Bound, *, closed: Closed = "left", by: By = None) -> Answer:
        """Find the row with the greatest value among the keys in each range.

        Parameters
        ----------
        values : array_like
            One number or time for each row of the tree, removed rows included. Nulls, NaN and NaT are skipped.
        low, high : scalar, array_like or None
            The bounds of each range, as in `count`.
        closed : {"left", "right", "both", "neither"}, default "left"
            Which of its bounds a range includes. By default, ``low <= key < high``.
        by : label, array_like, data frame or dict, optional
            The group of each range, or one label for all; a single range may also be paired with many groups. Pass it
            if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The row for each range, or -1 if it has no value. Of equal values, the lowest row.

        Raises
        ------
        TypeError
            If `values` does not hold numbers or times.
        ValueError
            If `values` has another length, or `closed` is unknown.

        Notes
        -----
        It costs one pass over `values`, and then O(log n) per range, however wide; a few ranges of a large tree read
        only their own values. After an update, it first merges the tree's keys. On a GPU, it may synchronize.

        Examples
        --------
        >>> import warpwood as ww
        >>> times = ww.SearchTree([10, 20, 30, 40])
        >>> times.argmax([5, 3, 9, 3], [10, 25, 50], None)
        array([ 2,  2, -1])
        """
        return self._over_ranges(values, "argmax", low, high, closed, by)

    @overload
    def insert(self, keys: Scalar, *, by: By = None) -> np.int64: ...
    @overload
    def insert(self, keys: Tensor[T] | Series[T], *, by: By = None) -> T: ...
    @overload
    def insert(self, keys: HostBatch, *, by: By = None) -> Ints: ...
    @changes
    def insert(self, keys: Scalar | AnyBatch, *, by: By = None) -> Answer:
        """Add keys to the tree.

        Parameters
        ----------
        keys : scalar or array_like
            Numbers or times, which the tree's dtype must hold exactly. They may equal keys that are there already.
        by : label, array_like, data frame or dict, optional
            The group of each key, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int64 or array of int64
            The row of each new key, which other calls will return for it. Rows continue from the last one, and are
            never reused.

        Raises
        ------
        ValueError
            If the tree's dtype cannot hold a key exactly. Nothing is then added.

        Notes
        -----
        In a tree of n keys, each batch of m costs its own sort, and on average a merge of about sqrt(m * n) keys.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20])
        >>> tree.insert([30, 10])
        array([2, 3])
        >>> tree.find(10)
        np.int64(3)
        """
        before = self._layout
        arguments.check_rows(keys, before.row_count)
        batch = read_numbers(keys, "keys")
        sets_dtype = before.kind is None and batch.typed
        if not sets_dtype:
            batch.conform(before.kind, before.dtype, "keys", "tree")
        labels = read_labels_for(before.groups, by, batch.shape, "keys")
        arguments.check_rows(batch.values, before.row_count)
        dtype, count = batch.values.dtype if sets_dtype else before.dtype, batch.values.size
        batch.library.check_answer(INT64, before.row_count + count)

        with self._backend_of(before, batch, "keys", labels) as backend:
            values, rows = _as_keys(backend, batch, dtype), backend.primitives.arange(count, before.row_count)
            groups, numbers = before.groups.extended(backend, labels, (count,)) if before.groups else (None, None)
            entries = arguments.drop_null_entries(backend, EntryColumns(values, rows, numbers), batch.nulls, labels)
            segments = before.segments
            if sets_dtype:
                segments = Segments((updates.build_segment(backend, entries),))
            elif entries.keys.size:
                segments = updates.insert_entries(backend, segments, entries)
            after = SearchLayout(segments, groups, dtype, before.kind or batch.kind, before.row_count + count)
            self._layout = updates.prune_labels_if_due(backend, before, after)
            answer = to_caller(backend, rows.reshape(batch.shape), batch)
            backend.end_build()
        return with_index(answer, keys)

    @changes
    def remove(self, keys: Scalar | AnyBatch, *, by: By = None) -> int:
        """Remove every key that equals one of `keys`. The other keys keep their rows.

        Parameters
        ----------
        keys : scalar or array_like
            Numbers or times, of any shape and dtype. Those that are not in the tree are ignored.
        by : label, array_like, data frame or dict, optional
            The group of each key, or one label for all. Pass it if, and only if, the tree was built with `by`.

        Returns
        -------
        int
            How many keys were removed.

        Notes
        -----
        It costs about as much as `insert`. The tree is rebuilt once a quarter of its keys have been removed.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20, 80, 20])
        >>> tree.remove([20, 99])
        2
        >>> tree.keys, tree.rows
        (array([50, 80]), array([0, 2]))
        """
        before = self._layout
        batch = read_queries(before, keys, "keys")
        labels = read_labels_for(before.groups, by, batch.shape, "keys")
        with self._backend_of(before, batch, "keys", labels) as backend:
            groups = None if before.groups is None else before.groups.find(backend, labels, batch.shape)
            values = Queries(*backend.convert(batch.values, before.segments.dtype), groups)
            equal = KeyRanges(backend, before.segments, values, values, SearchMode.RANK_RIGHT, (batch.nulls,))
            segments = updates.remove_ranges(backend, before.segments, equal)
            self._layout = updates.prune_labels_if_due(backend, before, dataclasses.replace(before, segments=segments))
            backend.wait()
        return len(before.segments) - len(segments)

    def _look_up(self, queries: Any, by: Any, mode: SearchMode) -> Any:
        layout = self._layout
        if layout.template and by is None and layout.template.can_search(queries):
            return layout.template.search(layout, queries, mode)
        batch = read_numbers(queries, "queries")
        if batch.values.dtype is not layout.dtype or layout.kind != "numbers":
            batch.conform(layout.kind, layout.segments.dtype, "queries", "tree")
        has_labels = by is not None or layout.groups is not None
        labels = read_labels_for(layout.groups, by, batch.shape, "queries") if has_labels else {}
        if (has_labels or batch.nulls is not None) and mode is not ROW:
            arguments.refuse_nulls(batch, labels)
        if type(queries) in COMMON_TYPES and self._device == "cpu" and not has_labels:  # nothing to move or to wrap
            answers = look_up(cpu_backend(), layout, batch, labels, mode)
            return answers if answers.ndim else answers[()]
        batch.library.check_answer(INT64, layout.row_count + 1)
        with self._backend_of(layout, batch, "queries", labels) as backend:
            answers = to_caller(backend, look_up(backend, layout, batch, labels, mode), batch)
        return answers if batch.source is not None else with_index(answers, queries)

    @replayed
    def _over_ranges(self, values: Any, call: str, low: Any, high: Any, closed: str, by: Any) -> Any:
        layout = self._layout
        query, batch = KeyRangeArguments(layout, low, high, by, closed), windows.read_values(values, layout, call)
        caller = query.caller(batch)
        windows.check_answer(caller.library, batch, call)
        with self._backend_for(layout, {**query.inputs, "values": batch}) as backend:
            whole = updates.merge_segments(backend, layout.segments)
            spans = query.ranges(backend, Segments((whole,))).ranks_in(0)
            answers = windows.reduce(backend, whole, batch, spans, query.shape, call)
            return with_index(to_caller(backend, answers, caller), low, high, by)

    def _compact(self, backend: Backend[Any]) -> None:
        self._layout = updates.compact(backend, self._layout)

    def ref(self) -> Ref:
        """Return the tree as an argument of your own Numba function or CUDA kernel.

        Returns
        -------
        Ref
            With ``lower_bound(key)``, ``upper_bound(key)`` and ``find(key)``. It sees no later update.

        Raises
        ------
        ValueError
            If the tree has groups.

        Notes
        -----
        It copies nothing, and waits for the GPU. In CUDA its type is ``warpwood::TreeRef<Key>``.

        Examples
        --------
        >>> import numba, warpwood as ww
        >>> numba.njit(lambda tree: tree.upper_bound(20))(ww.SearchTree([30, 20, 20]).ref())
        2
        """
        layout = self._layout
        if layout.groups is not None:
            raise ValueError("a SearchTree with groups has no ref; build a tree of each group")
        with self._own_backend() as backend:
            backend.wait()
            return tree_refs(backend).ref(layout.segments)

    def _content(self) -> Content:
        return saved.search_tree_content(self._layout)

    def _restore(self, content: Content) -> None:
        self._layout = saved.restore_search_tree(content)

    def _verify(self) -> None:
        saved.verify_search_tree(self._layout)


def _as_keys(backend: Backend[A], batch: Batch, dtype: DType) -> A:
    """Returns new keys, flat and widened. Raises ValueError if the tree's dtype cannot hold one exactly."""
    values = batch.values
    if batch.nulls is not None:
        values = np.where(batch.nulls, np.zeros((), values.dtype), np.asarray(values))
    keys, changed = exactly(backend, values, dtype)
    if changed is not None:
        raise ValueError(f"keys{position(changed, batch.shape)} has no exact value in {dtype}, the tree's dtype")
    return backend.convert(keys, widened(dtype))[0].reshape(-1)
