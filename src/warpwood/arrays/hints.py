"""The types that public calls declare, so that a type checker knows which library an answer comes in.

torch, JAX, pandas, Polars and Arrow may not be installed, so their arrays are recognised by a few of their methods.
An input must match exactly one of `Scalar`, `HostBatch`, `Tensor` and `Series`: a NumPy array's type always has an
`Any` in it, and a checker gives up on a call if such an argument matches two overloads. To a checker, a pandas Series
has every attribute. So each other protocol also asks for an attribute that a Series declares with a different type.

A call with one answer a query has three overloads::

    Scalar                 -> np.int64
    Tensor[T] | Series[T]  -> T
    HostBatch              -> Ints

Below the public calls a caller's array is `Any`, so a module that returns one as an `ArrayT` turns off mypy's
`warn-return-any`. tests/hints/user_program.py checks what users see.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# `ArrayT` is the array in which a structure answers a call that has no query, and `NewArrayT` that of a structure which
# a class method makes. They are NumPy's unless a `Tensor` says otherwise. `FillT` is what `take` returns for a miss.
# Python 3.11's TypeVar takes no default, and only a checker needs one.
if TYPE_CHECKING:
    import pyarrow as pa
    import typing_extensions

    ArrayT = typing_extensions.TypeVar("ArrayT", covariant=True, default=NDArray[Any])
    NewArrayT = typing_extensions.TypeVar("NewArrayT", default=NDArray[Any])
    FillT = typing_extensions.TypeVar("FillT", default=None)
    ArrowArray: TypeAlias = pa.Array
    ArrowTable: TypeAlias = pa.Table
else:
    ArrayT = TypeVar("ArrayT", covariant=True)
    NewArrayT = TypeVar("NewArrayT")
    FillT = TypeVar("FillT")
    ArrowArray = ArrowTable = object


class TorchTensor(Protocol[T_co]):
    @property
    def is_cuda(self) -> bool: ...

    def argsort(self, *, descending: bool) -> T_co: ...


class JaxArray(Protocol[T_co]):
    @property
    def sharding(self) -> object: ...

    def argsort(self, *, descending: bool) -> T_co: ...


class Series(Protocol[T_co]):
    """A pandas Series. `T_co` is a Series of integers."""

    @property
    def iloc(self) -> object: ...

    def argsort(self) -> T_co: ...


class FloatSeries(Series[object], Protocol[T_co]):
    """The same, for calls that return distances. `T_co` is a Series of floats."""

    def rank(self) -> T_co: ...


class BoolSeries(Series[object], Protocol[T_co]):
    """The same, for calls that return flags. `T_co` is a Series of bools."""

    def isna(self) -> T_co: ...


class PandasFrame(Protocol[T_co]):
    """A pandas data frame. `T_co` is a Series of integers."""

    def nunique(self) -> Series[T_co]: ...


class PandasData(Protocol):
    """Any of pandas' columns, or its data frame."""

    def isna(self) -> object: ...


class Table(Protocol):
    """A Polars data frame or an Arrow table."""

    @property
    def columns(self) -> list[Any]: ...

    @property
    def shape(self) -> tuple[int, int]: ...


class LazyFrame(Protocol[T_co]):
    """Polars' lazy frame. `T_co` is its data frame."""

    @property
    def columns(self) -> list[Any]: ...

    def collect(self) -> T_co: ...


class ArrowStream(Protocol):
    """Anything with Arrow's stream protocol, such as a DuckDB relation."""

    def __arrow_c_stream__(self) -> object: ...


class NumPyLike(Protocol):
    """A NumPy array, a pandas Index or one of pandas' own arrays."""

    def __len__(self) -> int: ...

    def argsort(self) -> NDArray[Any]: ...


class PolarsColumn(Protocol):
    @property
    def name(self) -> str: ...

    def to_arrow(self) -> object: ...


class ArrowColumn(Protocol):
    @property
    def index(self) -> Callable[..., object]: ...

    def to_pylist(self) -> object: ...


class ListLike(Protocol):
    """A list, a tuple or a range. Unlike a `Sequence`, no `str` or `bytes` is one, since `in` limits what they take."""

    def __contains__(self, item: object, /) -> bool: ...

    def __reversed__(self) -> Iterator[object]: ...

    def index(self, item: Any, /) -> int: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...

    @property
    def index(self) -> int | None: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


Device: TypeAlias = str | TorchDevice
AnyDType: TypeAlias = DTypeLike | TorchDType

# One value.
Integer: TypeAlias = int | np.integer[Any]
Number: TypeAlias = float | int | np.number[Any] | np.bool
Duration: TypeAlias = datetime.timedelta | np.timedelta64
Scalar: TypeAlias = Number | Duration | datetime.date | np.datetime64 | None
Label: TypeAlias = Integer | str | bytes
GroupLabel: TypeAlias = Label | Number | Duration | datetime.date | np.datetime64

# Many values. The answers to a `HostBatch` are NumPy arrays, and those to a `Tensor[T]` are a `T`.
HostBatch: TypeAlias = NumPyLike | ListLike | PolarsColumn | ArrowColumn
Tensor: TypeAlias = TorchTensor[T] | JaxArray[T]
AnyBatch: TypeAlias = HostBatch | Tensor[object] | Series[object]
Data: TypeAlias = Tensor[T] | HostBatch | Series[object]  # what a structure that answers in `T` is built from

# The sides of a join.
FrameT = TypeVar("FrameT", bound=PandasData | Table)
AnyFrame: TypeAlias = PandasData | Table | LazyFrame[object] | ArrowStream

# Answers.
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Answer: TypeAlias = object  # of the body of an overloaded call; a checker sees only the overloads
