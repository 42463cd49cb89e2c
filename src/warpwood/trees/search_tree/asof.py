"""The as-of join: the entries on either side of each query, and the exact choice between them."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.convert import MONTHS, SECONDS, convert
from warpwood.arrays.durations import read_duration
from warpwood.arrays.memory import UINT64, A, DeviceArray, DType, HostArray
from warpwood.arrays.numbers import read_scalar
from warpwood.arrays.order import is_float
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest, without_nulls
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import Candidates, DistanceRule, Queries, SearchMode, SearchModes, Segments
from warpwood.trees.search_tree.segments import positions_of

Direction: TypeAlias = Literal["backward", "forward", "nearest"]

DIRECTIONS = ("backward", "forward", "nearest")
ANY_DISTANCE = DistanceRule(1, 1, 1, math.inf, 0)


class AsofOptions(NamedTuple):
    direction: str
    tolerance: HostArray | None
    allows_equal: bool

    @classmethod
    def read(cls, direction: str, tolerance: Any, allows_equal: Any, kind: str | None) -> AsofOptions:
        """Checks the options against keys of `kind`, which is None if there are no keys."""
        if direction not in DIRECTIONS:
            raise ValueError(f"direction must be one of {', '.join(DIRECTIONS)}, not {direction!r}")
        limit = _read_tolerance(tolerance, kind)
        return cls(direction, limit if kind else None, bool(allows_equal))

    @property
    def needs_distances(self) -> bool:
        return self.direction == "nearest" or self.tolerance is not None

    @property
    def modes(self) -> SearchModes:
        """The searches to run. An equal key that may match counts as before the query, unless the join is forward."""
        before = SearchMode.RANK_RIGHT if self.allows_equal else SearchMode.RANK_LEFT
        if self.direction == "forward":
            return SearchModes(None, SearchMode.RANK_LEFT if self.allows_equal else SearchMode.RANK_RIGHT)
        return SearchModes(before, SearchMode.RANK_RIGHT if self.direction == "nearest" else None)

    def rule(self, keys: DType, queries: DType) -> DistanceRule | None:
        """Returns how to measure distances, or None if the choice of a neighbour does not depend on them."""
        return _distance_rule(keys, queries, self.tolerance) if self.needs_distances else None


def _read_tolerance(tolerance: Any, kind: str | None) -> HostArray | None:
    if tolerance is None:
        return None
    given = read_duration(tolerance, "tolerance") if isinstance(tolerance, str) else tolerance
    value = np.asarray(read_scalar(given, "tolerance").values)
    if value.dtype.kind == "M" or (kind and (kind == "numbers") != (value.dtype.kind != "m")):
        expected = "a number" if kind == "numbers" else "a timedelta"
        raise TypeError(f"tolerance must be {expected}, not {tolerance!r:.60}")
    if not value >= np.zeros((), value.dtype):
        raise ValueError(f"tolerance is {tolerance}, but cannot be negative or NaN")
    return value


def asof(backend: Backend[A], segments: Segments[A], batch: Batch, groups: A | None, options: AsofOptions) -> A:
    """Returns the row that each value of the batch joins to, or -1."""
    changes_unit = batch.values.dtype.kind in "mM" and batch.values.dtype != segments.dtype  # done on the host
    values: DeviceArray = batch.values if changes_unit else backend.put(batch.values)
    queries = Queries(*backend.convert(values, segments.dtype), groups)
    may_be_nan = segments.dtype.kind not in "iu" or values.dtype.kind not in "biu"
    needs_keys = options.needs_distances or may_be_nan
    before, after = _neighbours(backend, segments, queries, options.modes, needs_keys)
    if not needs_keys and (only := before or after):
        return without_nulls(backend, only.rows, batch.nulls)
    if options.needs_distances and is_calendar(values.dtype) and not is_calendar(segments.dtype):
        values = convert(np.asarray(values), np.dtype("M8[D]"))[0]
    rule = options.rule(segments.dtype, values.dtype) or ANY_DISTANCE
    before, after = (side and Candidates(as_widest(backend, side.keys), side.rows) for side in (before, after))
    rows: A = tree_kernels(backend).choose(as_widest(backend, values), before, after, rule)
    return without_nulls(backend, rows, batch.nulls)


def _neighbours(
    backend: Backend[A], segments: Segments[A], queries: Queries[A], modes: SearchModes, with_keys: bool
) -> tuple[Candidates[A] | None, Candidates[A] | None]:
    """Returns the closest entry before each query, and the closest after it; None for a side that is not needed."""
    kernels, with_keys = tree_kernels(backend), with_keys or len(segments.parts) > 1
    before = after = None
    for segment in segments.parts:
        if modes.before is not None:
            positions = positions_of(backend, segment, queries, modes.before)
            before = kernels.neighbours(segment, positions, queries.groups, True, with_keys, before)
        if modes.after is not None:
            if modes.after != modes.before:
                positions = positions_of(backend, segment, queries, modes.after)
            after = kernels.neighbours(segment, positions, queries.groups, False, with_keys, after)
    return before, after


def is_calendar(dtype: DType) -> bool:
    return dtype.kind in "mM" and np.datetime_data(dtype)[0] in MONTHS


def _distance_rule(keys: DType, queries: DType, tolerance: HostArray | None) -> DistanceRule:
    dtypes, scales = [keys, queries, keys if tolerance is None else tolerance.dtype], [1, 1, 1]
    if all(dtype.kind in "mM" for dtype in dtypes):
        if len(set(map(is_calendar, dtypes))) > 1:
            raise TypeError("months and years have no fixed length to measure by; cast the times to days")
        lengths = [Fraction((MONTHS | SECONDS)[unit] * multiple) for unit, multiple in map(np.datetime_data, dtypes)]
        tick = Fraction(math.gcd(*(one.numerator for one in lengths)), math.lcm(*(one.denominator for one in lengths)))
        scales = [int(length / tick) for length in lengths]
        if any(float(scale) != scale for scale in scales):
            raise TypeError(f"the units of {', '.join(map(str, dtypes))} are too far apart to measure exactly")
    if tolerance is None or is_float(tolerance.dtype):
        return DistanceRule(scales[0], scales[1], scales[2], math.inf if tolerance is None else float(tolerance), 0)
    high, low = divmod(int(tolerance.astype(UINT64)), 2**32)
    return DistanceRule(scales[0], scales[1], scales[2], float(high << 32), float(low))
