"""Joins the chunks of an Arrow column into one array, whatever its size and encoding."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import accumulate

import numpy as np
import pyarrow as pa

MAX_OFFSET = 2**31 - 1  # in a string or a list that is not of a "large" type
LARGE_STRINGS = {
    pa.string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
}
OVERFLOWS = (pa.ArrowInvalid, pa.ArrowCapacityError)  # what Arrow raises when its 32-bit offsets run out


def chunks_of(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """Return the chunks that are not empty. An empty slice can point past its buffers, and so cannot be joined."""
    return [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the column as one array. That has the `large_type` if the column's own type cannot hold so much."""
    if isinstance(column, pa.Array):
        return column
    chunks = chunks_of(column)
    if len(chunks) <= 1:
        return chunks[0] if chunks else pa.nulls(0, column.type)
    if pa.types.is_dictionary(column.type):
        return _join_dictionaries(chunks, column.type)
    try:
        return pa.concat_arrays(chunks)
    except OVERFLOWS:
        return pa.concat_arrays([chunk.cast(large_type(column.type)) for chunk in chunks])


def _join_dictionaries(chunks: list[pa.DictionaryArray], kind: pa.DictionaryType) -> pa.DictionaryArray:
    """Merges each distinct dictionary once. Arrow would read it, and keep a table as long, for every chunk."""
    if kind.value_type.num_fields:  # Arrow joins nested categories only if they are equal, and cannot hash them
        return pa.concat_arrays(chunks)
    dictionaries = {_identity(chunk.dictionary): chunk.dictionary for chunk in chunks}
    if len(dictionaries) == 1:
        codes, categories = pa.concat_arrays([chunk.indices for chunk in chunks]), chunks[0].dictionary
    else:
        merged = one_array(pa.chunked_array(dictionaries.values())).dictionary_encode()
        starts = dict(zip(dictionaries, accumulate(map(len, dictionaries.values()), initial=0), strict=False))
        parts = [merged.indices[starts[_identity(chunk.dictionary)] :].take(chunk.indices) for chunk in chunks]
        codes, categories = pa.concat_arrays(parts), merged.dictionary
        if len(categories) <= np.iinfo(kind.index_type.to_pandas_dtype()).max + 1:
            codes = codes.cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=kind.ordered, safe=False)


def _identity(array: pa.Array) -> Hashable:
    """Return a key that is equal for flat arrays in the same memory."""
    return array.offset, len(array), *(buffer.address for buffer in array.buffers() if buffer is not None)


def large_type(kind: pa.DataType) -> pa.DataType:
    """Return a type for the same values that has, at every depth, 64-bit offsets and no string views."""
    if isinstance(kind, pa.BaseExtensionType):
        storage = large_type(kind.storage_type)
        return kind if storage == kind.storage_type else storage
    fields = [field.with_type(large_type(field.type)) for field in map(kind.field, range(kind.num_fields))]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type, kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(*fields)
    return LARGE_STRINGS.get(kind, kind)


def has_overflowed(array: pa.Array) -> bool:
    """Whether a list within the array has more items than its offsets can count. Arrow's `take` does not check."""
    if isinstance(array, pa.ExtensionArray):
        return has_overflowed(array.storage)
    if isinstance(array, pa.StructArray):
        return any(has_overflowed(array.field(index)) for index in range(array.type.num_fields))
    if isinstance(array, pa.ListArray) and len(array.values) > MAX_OFFSET:  # a map is a list too
        return True
    return isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and has_overflowed(array.values)
