"""Holds a call's answers in the chunks of a Dask array or the partitions of a series, as its form declares them."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np

from warpwood.arrays.frames import as_pandas_lists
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
    return np.asarray(answers)


def as_series(answers: Any, part: Part, index: Any) -> Any:
    """A series holds lists in Arrow."""
    pandas = sys.modules["pandas"]
    if isinstance(part, ListOf):
        answers = as_pandas_lists(answers.to_arrow() if isinstance(answers, Ragged) else answers, part.dtype)
    return answers if isinstance(answers, pandas.Series) else pandas.Series(answers, index, copy=False)


def empty_series(part: Part, index: Any) -> Any:
    return as_series([] if isinstance(part, ListOf) else np.empty(0, part.dtype), part, index)
