"""Hashes of the rows' groups, which are the same on every worker."""

from __future__ import annotations

from uuid import UUID

import numpy as np
import pandas as pd

from warpwood.arrays.decimals import read_decimals
from warpwood.arrays.memory import FLOAT64, INT64, UINT64, HostArray
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.objects import first_object
from warpwood.core.labels.columns import with_uuids_as_bytes
from warpwood.core.strings.read import holds_strings
from warpwood.devices.protocols import MIX
from warpwood.joins.names import Matched


def hash_groups(frame: pd.DataFrame, matched: Matched) -> HostArray:
    """Equal labels hash alike, whatever their dtypes. Null labels may hash to anything, since they match nothing."""
    hashes = np.zeros(len(frame), UINT64)
    for name in matched.by:
        hashes = hashes * np.uint64(MIX[0]) + _hash_column(frame[name], matched.describe(name))
    return hashes


def _hash_column(column: pd.Series | pd.Index, name: str) -> HostArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes, column.cat.categories
    elif isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python":
        codes, distinct = column.factorize()
    else:
        return _hash_labels(column, name)
    return np.asarray(np.append(_hash_labels(distinct, name), np.uint64(0))[codes])


def _hash_labels(column: pd.Series | pd.Index, name: str) -> HostArray:
    if holds_strings(column) or (column.dtype == object and isinstance(first_object(column), UUID)):
        labels = np.array(with_uuids_as_bytes(column.to_numpy(object), name), object)
        labels[pd.isna(labels)] = ""
        return np.asarray(pd.util.hash_array(labels, categorize=False))
    if decimals := read_decimals([(name, column)]):  # Python divides exactly, so that the scale does not matter
        (digits,), scale = decimals
        labels = np.asarray(digits.values).astype(object) / 10**scale
    elif (labels := np.asarray(read_numbers(column, name).values)).dtype.kind in "mM":
        labels = labels.astype(f"{labels.dtype.kind}8[us]").view(INT64)
    return np.asarray(pd.util.hash_array(labels.astype(FLOAT64) + 0.0))  # the addition makes -0.0 into 0.0
