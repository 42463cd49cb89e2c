"""The as-of join of two Dask data frames: Dask shuffles both by group, and each pair of parts is joined on its own."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd

from warpwood.arrays.memory import FLOAT64, INT64, UINT64, HostArray
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.objects import first_object
from warpwood.core.labels.columns import with_uuids_as_bytes
from warpwood.core.strings.read import holds_strings
from warpwood.devices.protocols import MIX
from warpwood.joins.asof import join_asof
from warpwood.joins.names import Matched

# Columns that travel through the shuffle: a hash of the row's group, and the row's position in the whole frame.
HASH, POSITION = "hash", "position"
ROW_BITS = 40  # of a position; the partition's number stands above them


def join_shuffled(
    left: dd.DataFrame, right: dd.DataFrame, matched: tuple[Matched, Matched], options: dict[str, Any]
) -> dd.DataFrame:
    """`options` are those of `join_asof`, which also checks them here, on frames with no rows."""
    on_cpu: dict[str, Any] = options | {"device": None}
    meta = join_asof(left._meta, right._meta, **on_cpu)
    parts = max(left.npartitions, right.npartitions)
    shuffled = [
        frame.map_partitions(_pack, side.by, meta=_pack(frame._meta, side.by), enforce_metadata=False).shuffle(
            HASH, npartitions=parts, shuffle_method=_shuffle_method(frame._meta)
        )
        for frame, side in zip((left, right), matched, strict=True)
    ]
    join = _PartitionJoin(left._meta, right._meta, options)
    return shuffled[0].map_partitions(join, shuffled[1], meta=meta, enforce_metadata=False)


def _shuffle_method(frame: pd.DataFrame) -> str | None:
    """Dask's default needs the least memory, but converts the rows to Arrow and back. "tasks" pickles them."""
    return None if all(map(_survives_arrow, [*frame.dtypes, frame.index.dtype])) else "tasks"


def _survives_arrow(dtype: Any) -> bool:
    """Objects, decimals and fixed time offsets come back changed, and nested or categorical columns may fail."""
    if isinstance(dtype, pd.DatetimeTZDtype):
        return bool(str(dtype.tz) == "UTC" or getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None))
    return isinstance(dtype, pd.StringDtype) or (dtype.kind in "biufmM" and not isinstance(dtype, pd.SparseDtype))


def _pack(part: pd.DataFrame, by: list[Hashable], partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    """Add the hash and the position. The other columns are named "0", "1" and so on, as a shuffle needs strings."""
    hashes = np.zeros(len(part), UINT64)
    for name in by:
        hashes = hashes * np.uint64(MIX[0]) + _hashed(part[name], name)
    first = (partition_info or {"number": 0})["number"] << ROW_BITS
    part = part.set_axis(list(map(str, range(part.shape[1]))), axis=1).rename_axis([None] * part.index.nlevels)
    return part.assign(**{HASH: hashes, POSITION: first + np.arange(len(part))})


def _unpack(part: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
    return part.drop(columns=[HASH, POSITION]).set_axis(original.columns, axis=1).rename_axis(original.index.names)


def _hashed(column: pd.Series | pd.Index, name: Hashable) -> HostArray:
    """Equal labels hash alike, whatever their dtypes. Null labels may hash to anything, since they match nothing."""
    hashes: HostArray
    if isinstance(column.dtype, pd.CategoricalDtype):
        hashes = np.append(_hashed(column.cat.categories, name), np.uint64(0))[column.cat.codes]
    elif holds_strings(column) or (column.dtype == object and isinstance(first_object(column), UUID)):
        hashes = pd.util.hash_array(np.asarray(with_uuids_as_bytes(column.to_numpy(object), f"by[{name!r}]"), object))
    else:
        labels = np.asarray(read_numbers(column, f"by[{name!r}]").values)
        if labels.dtype.kind in "mM":
            labels = labels.astype(f"{labels.dtype.kind}8[us]").view(INT64)
        hashes = pd.util.hash_array(labels.astype(FLOAT64) + 0.0)  # the addition makes -0.0 into 0.0
    return hashes


@dataclass(frozen=True, eq=False)
class _PartitionJoin:
    """Joins one pair of shuffled partitions."""

    left: pd.DataFrame  # with no rows: the names from before the shuffle
    right: pd.DataFrame
    options: dict[str, Any]

    def __call__(self, left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
        right = right.sort_values(POSITION, kind="stable")  # a shuffle keeps no order, and ties depend on it
        return join_asof(_unpack(left, self.left), _unpack(right, self.right), **self.options)
