"""Holds a call's answers in the chunks of a Dask array or the partitions of a series, as its form declares them."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from warpwood.arrays.memory import DType, HostArray, Shape
from warpwood.core.ragged import Ragged
from warpwood.tracing.forms import STRINGS, ListOf, Spec

Part: TypeAlias = Spec | ListOf  # of the answer to one query


def is_string(part: Part) -> bool:
    return isinstance(part, Spec) and part.dtype in STRINGS.values()


def shape_of(part: Part) -> Shape:
    return tuple(map(int, part.shape)) if isinstance(part, Spec) else ()


def array_dtype(part: Part) -> DType:
    """An array holds each list or string as an object."""
    return np.dtype(object) if isinstance(part, ListOf) or is_string(part) else part.dtype


def as_array(answers: Any) -> HostArray:
    if isinstance(answers, Ragged):
        lists = np.split(answers.values, answers.offsets)[1:-1]
        return np.fromiter(lists, object, len(lists))
    return np.asarray(answers.to_numpy(zero_copy_only=False) if isinstance(answers, pa.Array) else answers)


def as_series(answers: Any, part: Part, index: Any) -> Any:
    """A series holds lists in Arrow."""
    pandas = sys.modules["pandas"]
    if isinstance(part, ListOf):
        lists = answers.to_arrow() if isinstance(answers, Ragged) else pa.array(answers, _list_type(part))
        answers = pandas.arrays.ArrowExtensionArray(lists.cast(_list_type(part)))
    return answers if isinstance(answers, pandas.Series) else pandas.Series(answers, index, copy=False)


def empty_series(part: Part, index: Any) -> Any:
    return as_series([] if isinstance(part, ListOf) else np.empty(0, part.dtype), part, index)


def _list_type(part: ListOf) -> pa.DataType:
    strings = {STRINGS["text"]: pa.large_string(), STRINGS["bytes"]: pa.large_binary()}
    return pa.large_list(strings[part.dtype] if part.dtype in strings else pa.from_numpy_dtype(part.dtype))
