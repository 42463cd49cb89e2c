"""Lists of unequal length, held as two flat arrays."""

# mypy: warn-return-any=False

from __future__ import annotations

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Generic, SupportsIndex

import numpy as np

from warpwood.arrays.hints import AnyBatch, ArrayT, ArrowArray, Data
from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import INT64, HostArray, device_of, plain
from warpwood.arrays.numbers import read_integers, read_numbers, require_flat
from warpwood.arrays.order import is_bfloat16
from warpwood.devices import open_backend
from warpwood.system.forks import blocks_forks
from warpwood.tracing.guards import untraced_methods

MANY_LISTS = 1 << 14  # whose offsets are quicker to check on their GPU than to fetch


@untraced_methods
class Ragged(Generic[ArrayT]):
    """Lists of unequal length, held as two flat arrays: list `i` is ``values[offsets[i]:offsets[i + 1]]``.

    Calls that return a list for each query return a `Ragged`, and `topk`, `take` and `Trie` take one.

    Parameters
    ----------
    values : array_like
        The items of all the lists, end to end: flat numbers or times, with no nulls. An array may be shared, not
        copied.
    offsets : array_like of int
        Where each list starts, and then where the last one ends. They are copied, and must be on the device of
        `values`.

    Raises
    ------
    TypeError
        If `values` holds text or times with a zone, or `offsets` anything but integers.
    ValueError
        If the offsets are empty, decrease, or point outside `values`; or an array is not flat or has a null; or the two
        are on different devices.

    Notes
    -----
    It costs one pass over the offsets, which on a GPU synchronizes.

    Examples
    --------
    >>> import warpwood as ww
    >>> lists = ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4])
    >>> lists.tolist()
    [[4, 6, 5], [], [1]]
    >>> len(lists), lists[0]
    (3, array([4, 6, 5]))
    """

    _shown_offsets: Any = None

    def __init__(self, values: Data[ArrayT], offsets: AnyBatch) -> None:
        items, bounds = read_numbers(values, "values"), read_integers(offsets, "offsets")
        items.refuse_nulls("values")
        require_flat(items, "values")
        if items.zoned:
            raise TypeError("values holds zoned times, whose zone a Ragged cannot keep; convert them to naive UTC")
        require_flat(bounds, "offsets")
        self._device = device_of(items.values)
        if device_of(bounds.values) != self._device:
            raise ValueError(f"values is on {self._device}, but offsets is on {device_of(bounds.values)}")
        if self._device != "cpu" and type(items.library) is not type(bounds.library):
            raise TypeError("on a GPU, values and offsets must come from one array library")
        self._library, self._offsets_library = items.library, bounds.library
        self._values: Any = items.values if items.library is NUMPY else values
        self._shape = items.shape
        # Kernels trust these offsets, so nobody else may get a way to write to them.
        self._offsets: Any = bounds.library.copy(bounds.values if bounds.library is NUMPY else offsets)
        if bounds.values.size <= MANY_LISTS or not bounds.on_gpu or not self._are_sound_on_gpu(items.values.size):
            _check_offsets(self._host_offsets(), items.values.size)

    def _are_sound_on_gpu(self, size: int) -> bool:
        with open_backend(self._device, self._offsets_library) as backend:
            offsets, fits = backend.convert(read_integers(self._offsets, "offsets").values, INT64)
            lengths = backend.primitives.subtract(offsets[1:], offsets[: offsets.size - 1])
            return fits is None and all(
                backend.check_range(one, size).first_outside is None for one in (offsets, lengths)
            )

    @classmethod
    def _of_answer(cls, values: Any, offsets: Any, library: Library, device: str) -> Ragged[Any]:
        """Wraps arrays that a back end made, without checking them."""
        ragged = object.__new__(cls)
        ragged._values, ragged._offsets, ragged._device = values, offsets, device
        ragged._library = ragged._offsets_library = library
        ragged._shape = tuple(values.shape)
        return ragged

    @property
    def values(self) -> ArrayT:
        """The items of all the lists, end to end.

        Returns
        -------
        array
            The array that holds them, not a copy.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).values
        array([4, 6, 5, 1])
        """
        return self._values

    @property
    def offsets(self) -> ArrayT:
        """Where each list starts in `values`, and then where the last one ends.

        Returns
        -------
        array of int
            One entry more than there are lists. In NumPy it is read-only; in the other libraries it is a copy.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).offsets
        array([0, 3, 3, 4])
        """
        if isinstance(self._offsets, np.ndarray):
            return plain(self._offsets)  # type: ignore[return-value]
        if self._shown_offsets is None:
            self._shown_offsets = self._offsets_library.copy(self._offsets)
        return self._shown_offsets

    @property
    def lengths(self) -> ArrayT:
        """The length of each list.

        Returns
        -------
        array of int
            A new array, with one entry a list.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).lengths
        array([3, 0, 1])
        """
        return self._offsets_library.differences(self._offsets)

    @property
    def owners(self) -> ArrayT:
        """The list that each of `values` belongs to. Together the two are a table of (list, value) pairs.

        Returns
        -------
        array of int
            A new array, as long as `values`. A value that lies before the first list or after the last gets -1.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).owners
        array([0, 0, 0, 2])
        """
        return self._offsets_library.owners(self._offsets, self._shape[0])

    @property
    def device(self) -> str:
        """Where the arrays live.

        Returns
        -------
        str
            "cpu", or a GPU such as "cuda:0".

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6], [0, 2]).device
        'cpu'
        """
        return self._device

    def __len__(self) -> int:
        """The number of lists."""
        return len(self._offsets) - 1

    def __getitem__(self, index: SupportsIndex) -> ArrayT:
        """One list.

        Parameters
        ----------
        index : int
            Its position. A negative one counts from the end.

        Returns
        -------
        array
            A slice of `values`.

        Raises
        ------
        IndexError
            If there is no such list.

        Notes
        -----
        It costs O(1), but on a GPU it synchronizes. To read every list, use `tolist`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4])[-1]
        array([1])
        """
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} lists")
        index %= len(self)
        start, stop = self._offsets_library.to_numpy(self._offsets[index : index + 2]).tolist()
        return self._values[start:stop]

    def __iter__(self) -> Iterator[ArrayT]:
        """Each list in turn, as a slice of `values`. So a pandas column that is given a `Ragged` gets a list a row."""
        return (self._values[start:stop] for start, stop in pairwise(self._host_offsets().tolist()))

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} lists of {self._values.dtype}, device={self._device!r})"

    def tolist(self) -> list[list[Any]]:
        """The lists as Python lists.

        Returns
        -------
        list of list
            Their items are Python objects, as NumPy's ``tolist`` returns them.

        Notes
        -----
        It copies everything to the host, and makes an object for each item.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).tolist()
        [[4, 6, 5], [], [1]]
        """
        values = self._library.to_numpy(self._values).tolist()
        return [values[start:stop] for start, stop in pairwise(self._host_offsets().tolist())]

    @blocks_forks
    def to_arrow(self) -> ArrowArray:
        """The lists as an Arrow array, which pandas and Polars take as a column.

        Returns
        -------
        pyarrow.LargeListArray
            On the host. Arrow has no bfloat16, so that becomes float32.

        Notes
        -----
        It costs at most one copy of the two arrays.

        Examples
        --------
        >>> import warpwood as ww
        >>> column = ww.Ragged([4, 6, 5, 1], [0, 3, 3, 4]).to_arrow()
        >>> print(column.type)
        large_list<item: int64>
        """
        import pyarrow as pa

        values = self._library.to_numpy(self._values)
        values = values.astype(np.float32) if is_bfloat16(values.dtype) else values
        items = pa.array(values.reshape(-1))
        for width in reversed(values.shape[1:]):
            items = pa.FixedSizeListArray.from_arrays(items, width)
        return pa.LargeListArray.from_arrays(plain(self._host_offsets().astype(INT64, copy=False)), items)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """Arrow's array protocol, by which `pyarrow.array` and `polars.Series` take lists that are on the host."""
        if self._device != "cpu":
            raise TypeError(f"this {type(self).__name__} is on {self._device}; call .to_arrow() to copy it to the host")
        return self.to_arrow().__arrow_c_array__(requested_schema)

    def _host_offsets(self) -> HostArray:
        return self._offsets_library.to_numpy(self._offsets)

    def _checked_values(self, name: str) -> Any:
        """Returns the values for a kernel, after checking that the caller has not resized them in place."""
        if (shape := tuple(self._values.shape)) != self._shape:
            raise ValueError(f"{name}.values has shape {shape}, but had {self._shape} when its offsets were checked")
        if len(shape) != 1:
            raise ValueError(f"{name}.values must have one dimension, but its shape is {shape}")
        return self._values

    def _trimmed(self, name: str) -> Ragged[Any]:
        """Returns the same lists, without any values before the first or after the last."""
        values, (start, stop) = self._checked_values(name), self._host_offsets()[[0, -1]].tolist()
        if (start, stop) == (0, len(values)):
            return self
        trimmed = Ragged._of_answer(values[start:stop], self._offsets - start, self._library, self._device)
        trimmed._offsets_library = self._offsets_library
        return trimmed


def _check_offsets(offsets: HostArray, size: int) -> None:
    if not offsets.size:
        raise ValueError("offsets needs one entry more than there are lists, so at least one")
    outside = (offsets < 0) | (offsets > size)
    if outside.any():
        index = int(np.argmax(outside))
        raise ValueError(f"offsets[{index}] is {offsets[index]}, outside the {size} values")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        index = int(np.argmax(falls)) + 1
        raise ValueError(f"offsets[{index}] is {offsets[index]}, below the {offsets[index - 1]} before it")
