"""The types of strings, integer sequences and labels in public calls. `arrays/hints.py` has the rest, and the rules.

A call with one answer for each string or sequence has three overloads::

    OneSequence                     -> np.int64
    TensorSequences[T] | Series[T]  -> T
    HostSequences                   -> Ints

`Strings` is a `Ragged`. On the CPU it is one of NumPy arrays. On a GPU it holds CuPy's, which have no declared types.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from warpwood.arrays.hints import GroupLabel, HostBatch, PandasFrame, Series, T, Table, Tensor
from warpwood.core.ragged import Ragged

OneSequence: TypeAlias = str | bytes | Sequence[int]
HostSequences: TypeAlias = HostBatch | Ragged[NDArray[Any]]
TensorSequences: TypeAlias = Tensor[T] | Ragged[Tensor[T]]
AnySequences: TypeAlias = HostSequences | TensorSequences[object] | Series[object]

# The groups of a call: one label, a column of them, or several columns. The answer may take its index from pandas'.
PlainBy: TypeAlias = GroupLabel | HostSequences | TensorSequences[object] | Table | Mapping[Any, object] | None
PandasBy: TypeAlias = Series[T] | PandasFrame[T]
By: TypeAlias = PlainBy | PandasBy[object]
