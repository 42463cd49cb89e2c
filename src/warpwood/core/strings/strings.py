"""A column of strings kept on a device."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, Literal, SupportsIndex, overload

from numpy.typing import NDArray

from warpwood.arrays.hints import ArrayT, ArrowArray, Device, HostBatch, Series
from warpwood.arrays.memory import Array, GpuArray
from warpwood.core.ragged import Ragged
from warpwood.core.strings.read import read_keys
from warpwood.core.strings.sequences import Sequences, to_arrow_strings
from warpwood.devices import choose_device, home_library, move
from warpwood.tracing.guards import untraced_methods


@untraced_methods
class Strings(Ragged[ArrayT]):
    """A column of text or bytes that is converted once, and kept on a device between calls.

    Any call that takes strings takes a `Strings`. It is a `Ragged` whose `values` are the bytes of all the strings,
    text as UTF-8. On a GPU its arrays, and the answers to it, are CuPy's.

    Parameters
    ----------
    column : array_like of str or of bytes
        A flat list, array or column. It is copied, and may have nulls.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default the CPU, or where `column` is if it is a `Strings`.

    Raises
    ------
    TypeError
        If `column` is not one flat batch of text or of bytes.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    It costs one pass over the bytes, which a call would otherwise make each time that it got the column.

    Examples
    --------
    >>> import warpwood as ww
    >>> words = ww.Strings(["łoś", None, "ox"])
    >>> ww.Trie(["ox", "łoś"]).find(words)
    array([ 1, -1,  0])
    >>> words.lengths  # in bytes
    array([5, 0, 2])
    """

    @overload
    def __init__(self: Strings[NDArray[Any]], column: HostBatch | Series[object], device: None = None) -> None: ...
    @overload
    def __init__(
        self: Strings[NDArray[Any]], column: HostBatch | Series[object] | Strings[Any], device: Literal["cpu"]
    ) -> None: ...
    @overload
    def __init__(
        self: Strings[Any], column: HostBatch | Series[object] | Strings[Any], device: Device | None = None
    ) -> None: ...
    def __init__(self, column: HostBatch | Series[object] | Strings[Any], device: Device | None = None) -> None:
        read = read_keys(column, "column")
        if read.kind == "integer sequences" or len(read.shape) != 1:
            raise TypeError("column must be one list, flat array or column of text or bytes")
        assert read.offsets is not None
        self._device = choose_device(device, column.device if isinstance(column, Strings) else "cpu")
        self._library = self._offsets_library = home_library(self._device)
        symbols, offsets = move(read.symbols, self._device), move(read.offsets, self._device)
        nulls = None if read.nulls is None else move(read.nulls, self._device)
        self._hold(Sequences(read.kind, read.shape, symbols, offsets, nulls, self._library))

    def __getitem__(self, index: SupportsIndex) -> str | bytes | None:  # type: ignore[override]
        """Return one string.

        Parameters
        ----------
        index : int
            Its position. A negative one counts from the end.

        Returns
        -------
        str, bytes or None
            None for a null.

        Raises
        ------
        IndexError
            If there is no such string.

        Notes
        -----
        It copies that string to the host, and synchronizes with a GPU. To read every string, use `tolist`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Strings(["łoś", None, "ox"])[0]
        'łoś'
        """
        content = self._library.to_numpy(super().__getitem__(index)).tobytes()
        nulls = self._sequences.nulls
        if nulls is not None:
            index = operator.index(index) % len(self)
            if self._library.to_numpy(self._native(nulls)[index : index + 1])[0]:
                return None
        return content.decode() if self._sequences.kind == "text" else content

    def __iter__(self) -> Iterator[str | bytes | None]:  # type: ignore[override]
        """Return each string in turn. They are all copied to the host first."""
        return iter(self.tolist())

    def __repr__(self) -> str:
        return f"Strings({len(self):,} of {self._sequences.kind or 'text'}, device={self._device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Strings, (self.to_arrow(), self._device)

    def tolist(self) -> list[Any]:
        """Return the strings as a Python list.

        Returns
        -------
        list of str or of bytes
            With None for a null.

        Notes
        -----
        It copies everything to the host, and makes an object for each string.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Strings(["łoś", None, "ox"]).tolist()
        ['łoś', None, 'ox']
        """
        return list(self.to_arrow().to_pylist())

    def to_arrow(self) -> ArrowArray:
        """Return the strings as an Arrow array, which pandas and Polars take as a column.

        Returns
        -------
        pyarrow.Array
            Of strings or bytes, on the host.

        Notes
        -----
        It costs at most one copy of the bytes.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Strings(["łoś", None, "ox"]).to_arrow().null_count
        1
        """
        nulls, to_numpy = self._sequences.nulls, self._library.to_numpy
        nulls = None if nulls is None else to_numpy(self._native(nulls))
        return to_arrow_strings(self._sequences.kind, to_numpy(self._values), self._host_offsets(), nulls)

    def _with_content(self, symbols: Array, offsets: Array, nulls: Array | None) -> Strings[ArrayT]:
        """Returns as many other strings of the same kind. It keeps their arrays, which are on the same device."""
        other, old = object.__new__(Strings), self._sequences
        other._device, other._library, other._offsets_library = self._device, self._library, self._offsets_library
        other._hold(Sequences(old.kind, old.shape, symbols, offsets, nulls, self._library))
        return other

    def _hold(self, sequences: Sequences) -> None:
        assert sequences.offsets is not None
        self._sequences, self._shape = sequences, sequences.symbols.shape
        self._values, self._offsets = self._native(sequences.symbols), self._native(sequences.offsets)

    def _native(self, array: Array) -> Any:
        return self._library.wrap(array, None) if isinstance(array, GpuArray) else array
