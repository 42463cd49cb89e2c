"""Reads the arguments of a search tree's calls: keys or bounds, and the labels of their groups."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from warpwood.arrays.batch import Batch
from warpwood.arrays.hints import AnyBatch, HostBatch, Scalar, Series
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, MAX_ITEMS, UINT32, A, DeviceArray, Shape
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.order import widened
from warpwood.core.answers import Caller, Origin
from warpwood.core.labels.columns import Read, may_have_nulls
from warpwood.core.labels.groups import Groups, read_by
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import without_nulls
from warpwood.trees.search_tree.layout import Queries, SearchLayout, SearchMode, Segment, Segments
from warpwood.trees.search_tree.segments import KeyRanges, greatest_key
from warpwood.trees.search_tree.updates import EntryColumns, build_segment

Closed: TypeAlias = Literal["left", "right", "both", "neither"]
Bound: TypeAlias = Scalar | AnyBatch  # one end of each range
HostBound: TypeAlias = Scalar | HostBatch  # the same, but neither a tensor nor a pandas Series
HostColumn: TypeAlias = HostBatch | Series[object]

CLOSED = ("left", "right", "both", "neither")


def read_closed(closed: str) -> tuple[bool, bool]:
    """Returns whether a range includes its low bound, and whether it includes its high bound."""
    if closed not in CLOSED:
        raise ValueError(f"closed must be one of {', '.join(CLOSED)}, not {closed!r}")
    return closed in ("left", "both"), closed in ("right", "both")


class RangeArguments:
    """The bounds and the group of each query. A bound may be one value for all, or absent, for an open end."""

    def __init__(self, bounds: dict[str, Batch], groups: Groups | None, by: Any) -> None:
        self.bounds, self._groups = bounds, groups
        shapes = {name: bound.shape for name, bound in bounds.items() if bound.shape}
        if len(set(shapes.values())) > 1:
            (low, low_shape), (high, high_shape) = shapes.items()
            raise ValueError(f"{high} has shape {high_shape}, but {low} has {low_shape}; their lengths must agree")
        name, shape = next(iter(shapes.items()), ("by", None))  # one range may be paired with many groups
        self._labels = read_labels_for(groups, by, shape, name)
        self.inputs: dict[str, Read] = {**bounds, **self._labels}
        self.shape: Shape = max((read.shape for read in self.inputs.values()), key=len, default=())

    def caller(self, *others: Batch) -> Caller:
        """Returns the input that the answer follows: one on a GPU, else a library's array. Labels only if no bounds."""
        callers: list[Caller] = [*(self.bounds or self._labels).values(), *others]
        return min(callers, key=lambda read: (not read.on_gpu, read.source is None), default=Origin())

    def groups(self, backend: Backend[A]) -> A | None:
        return None if self._groups is None else self._groups.find(backend, self._labels, self.shape)

    def require_flat(self) -> None:
        if len(self.shape) > 1:
            raise ValueError(f"{' and '.join(self.bounds) or 'by'} must be flat, not of shape {self.shape}")


class KeyRangeArguments(RangeArguments):
    """Ranges of a search tree's keys."""

    def __init__(self, layout: SearchLayout[A], low: Any, high: Any, by: Any, closed: str) -> None:
        given = {"low": low, "high": high}
        self._holds_low, self._holds_high = read_closed(closed)
        bounds = {name: read_queries(layout, bound, name) for name, bound in given.items() if bound is not None}
        super().__init__(bounds, layout.groups, by)

    def ranges(self, backend: Backend[A], segments: Segments[A]) -> KeyRanges[A]:
        numbers, dtype = self.groups(backend), segments.dtype
        bounds = {name: Queries(*backend.convert(bound.values, dtype), numbers) for name, bound in self.bounds.items()}
        high = bounds.get("high") or Queries(greatest_key(backend, dtype), None, numbers)
        high_mode = SearchMode.RANK_RIGHT if self._holds_high or "high" not in bounds else SearchMode.RANK_LEFT
        low_mode = SearchMode.RANK_LEFT if self._holds_low else SearchMode.RANK_RIGHT
        nulls = tuple(bound.nulls for bound in self.bounds.values())
        return KeyRanges(backend, segments, bounds.get("low"), high, high_mode, nulls, low_mode)


def read_queries(layout: SearchLayout[A], data: Any, name: str) -> Batch:
    batch = read_numbers(data, name)
    batch.conform(layout.kind, layout.segments.dtype, name, "tree")
    batch.library.check_answer(INT64, layout.row_count + 1)
    return batch


def refuse_nulls(queries: Batch, labels: dict[str, Read]) -> None:
    queries.refuse_nulls("queries")
    for name, read in labels.items():
        if read.nulls is not None:
            raise ValueError(f"{name} holds a null, and this call cannot take nulls; drop or fill them first")


def read_labels_for(groups: Groups | None, by: Any, shape: Shape | None, other: str) -> dict[str, Read]:
    if groups is None:
        if by is not None:
            raise TypeError("by was given, but the tree has no groups")
        return {}
    if by is None:
        raise TypeError("by is missing, but the tree has groups")
    return groups.in_order(read_by(by, shape, other))


def check_rows(keys: Any, used: int) -> None:
    rule = f"a SearchTree holds at most {MAX_ITEMS:,} rows" + (f", and this one has used {used:,}" if used else "")
    check_length(keys, "keys", MAX_ITEMS - used, rule)


def drop_null_entries(
    backend: Backend[A], entries: EntryColumns[A], nulls: DeviceArray | None, labels: dict[str, Read]
) -> EntryColumns[A]:
    """Drops the entries with a null key or label, and converts the rows from int64 to uint32."""
    primitives, keys, rows, groups = backend.primitives, entries.keys, entries.rows, entries.groups
    if nulls is not None or any(map(may_have_nulls, labels.values())):
        marks = without_nulls(backend, primitives.full(keys.size, 0, INT64) if groups is None else groups, nulls)
        kept = primitives.nonzero(primitives.minimum(primitives.add(marks, 1), 1))
        keys, rows = primitives.take(keys, kept), kept if rows is None else primitives.take(rows, kept)
        groups = None if groups is None else primitives.take(groups, kept)
    return EntryColumns(keys, None if rows is None else backend.convert(rows, UINT32)[0], groups)


def index_batch(backend: Backend[A], keys: Batch, groups: A | None, labels: dict[str, Read]) -> Segment[A]:
    """Builds the segment of a flat batch of keys, leaving out those that are null or have a null label."""
    entries = EntryColumns(backend.convert(keys.values, widened(keys.values.dtype))[0], None, groups)
    return build_segment(backend, drop_null_entries(backend, entries, keys.nulls, labels))
