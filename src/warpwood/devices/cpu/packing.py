"""Packs a view, a named tuple of flat arrays and numbers, into one argument that is cheap to pass to a kernel.

Numba takes about a microsecond to work out the type of a named tuple and unbox it, on every call, and a few dozen
nanoseconds for a plain array. So `pack` writes a view as words: an address and a size for each array, and one word for
each number. In a kernel, `unpack` makes the named tuple again, with read-only arrays that have no reference counts.

Both follow the view's annotations: `Annotated[HostArray, dtype]`, `Annotated[int, dtype]`, `int`, `bool` or another
view. A bare `HostArray` has the dtype of the packed array itself, so that Numba compiles a kernel for each such dtype.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from warpwood.arrays.memory import UINT64, DType, HostArray
from warpwood.devices.cpu.emitter import FLAG, INDEX, Emitter, Value, intrinsic

Packed: TypeAlias = HostArray


class _Words(bytearray):
    """The memory of a packed view, which keeps the view's arrays alive."""

    view: Any


@cache
def _type_of(view_class: Any, item: Any) -> Any:
    """Returns Numba's type for a view. `item` is the type in the arrays whose annotations name none."""

    def field_type(hint: Any) -> Any:
        if hasattr(hint, "_fields"):
            return _type_of(hint, item)
        hint, dtype = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
        if hint in (int, bool):
            return numba.from_dtype(np.dtype(hint if dtype is None else dtype))
        return types.Array(item if dtype is None else numba.from_dtype(dtype), 1, "C", readonly=True)

    hints = get_type_hints(view_class, include_extras=True).values()
    return types.BaseTuple.from_types([field_type(hint) for hint in hints], view_class)


def pack(view: Any, dtype: DType = UINT64) -> Packed:
    """Returns the view as one array. `dtype` is that of the view's arrays whose annotations name none."""
    kind = _type_of(view.__class__, numba.from_dtype(dtype))
    words = _Words(np.fromiter(words_of(view, kind), UINT64).data)
    words.view = view
    return np.frombuffer(words, dtype)


@intrinsic(lambda given: _type_of(given.view_class.instance_class, given.packed.dtype))
def unpack(emit: Emitter, packed: Value, view_class: Value) -> Value:
    """Returns the view that was packed, which must be of this class. Its arrays must not outlast the kernel."""
    return load_view(emit, packed.data, _type_of(emit.types.view_class.instance_class, emit.types.packed.dtype))


def load_view(emit: Emitter, words: Value, view_type: Any) -> Value:
    """Emits the reading of a view from the address of its words."""
    first_word, taken = emit.bitcast(words, INDEX.as_pointer()), 0

    def next_word() -> Value:
        nonlocal taken
        taken += 1
        return emit.load(emit.at(first_word, taken - 1))

    def load(kind: Any) -> Value:
        if isinstance(kind, types.BaseTuple):
            return emit.context.make_tuple(emit.builder, kind, [load(part) for part in kind])
        if not isinstance(kind, types.Array):
            return emit.trunc(next_word(), FLAG if kind == types.boolean else INDEX)
        return _borrowed_array(emit, kind, address=next_word(), size=next_word())

    return load(view_type)


def _unsigned_array(given: Any) -> Any:
    assert (given.items.ndim, given.items.layout) == (1, "C")
    item_bits = 8 * as_dtype(given.items.dtype).itemsize
    return types.Array(types.Integer.from_bitwidth(item_bits, signed=False), 1, "C", readonly=True)


@intrinsic(_unsigned_array)
def as_unsigned(emit: Emitter, items: Value) -> Value:
    """Returns a kernel's argument, a flat array or `bytes`, as a read-only array of its items' bits."""
    if not isinstance(emit.types.items, types.Array):
        items = emit.context.make_helper(emit.builder, emit.types.items, items)
    return _borrowed_array(emit, _unsigned_array(emit.types), emit.ptrtoint(items.data, INDEX), items.nitems)


def _borrowed_array(emit: Emitter, kind: Any, address: Value, size: Value) -> Value:
    array, item_bytes = emit.context.make_array(kind)(emit.context, emit.builder), INDEX(kind.dtype.bitwidth // 8)
    data = emit.inttoptr(address, array.data.type)
    emit.context.populate_array(array, data=data, shape=[size], strides=[item_bytes], itemsize=item_bytes, meminfo=None)
    return array._getvalue()


def words_of(value: Any, kind: Any) -> Iterator[int]:
    if isinstance(kind, types.BaseTuple):
        for part, part_kind in zip(value, kind, strict=True):
            yield from words_of(part, part_kind)
    elif not isinstance(kind, types.Array):
        yield int(value) % 2**64
    elif value.dtype == as_dtype(kind.dtype) and value.flags.c_contiguous and value.flags.aligned:
        yield from (value.ctypes.data, value.size)
    else:
        raise TypeError(f"a view takes a contiguous array of {kind.dtype}, not this one of {value.dtype}")
