"""A ref as a type of Numba's: the address of a packed view, and a count that keeps the ref alive.

A ref's type is only a name, which says what it holds and has a hash of the code that reads it. Numba files a cached
function under the types of its arguments, so one that was compiled for another layout is never loaded. It also
unpickles those of other versions, so `RefType` must keep its module and its name, and hold nothing but that text.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils, errors

from warpwood.arrays.memory import UINT64
from warpwood.devices.cpu.emitter import BYTE_POINTER, Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import kernel
from warpwood.devices.cpu.packing import load_view, words_of
from warpwood.devices.cpu.sources import source_digest
from warpwood.devices.refs import Ref

F = TypeVar("F", bound=Callable[..., Any])

_view_types: dict[str, Any] = {}  # by the name of the ref's type


class RefType(types.Type):  # type: ignore[misc]
    pass


class CpuRef(Ref):
    """`view` is a named tuple of flat arrays and integers. `variant` says all that its type depends on."""

    def __init__(self, view: Any, variant: object) -> None:
        kind = type(self)
        name = f"{kind.__name__}[{variant}] of warpwood's sources {source_digest(kind.__module__)[:16]}"
        if name not in _view_types:
            _view_types[name] = numba.typeof(view)
        self._view, self._words = view, np.fromiter(words_of(view, _view_types[name]), UINT64)
        self._address, self._numba_type_ = self._words.ctypes.data, RefType(name)

    def __repr__(self) -> str:
        return f"<ref for numba.njit: {self._numba_type_.name.partition(' ')[0]}>"

    @classmethod
    def method(cls, function: F) -> F:
        """Makes a function a method of this kind of ref, in compiled code and in Python."""

        compiled = kernel(function)  # it is cached, so a user's function compiles only the call

        def choose(ref, *arguments):  # type: ignore[no-untyped-def]
            if not ref.name.startswith(cls.__name__):
                raise errors.TypingError(f"{function.__name__} is a method of a {cls.__name__}, and this is a {ref}")
            return lambda ref, *arguments: compiled(ref, *arguments)

        extending.overload_method(RefType, function.__name__)(choose)
        setattr(cls, function.__name__, compiled)
        return function


@extending.register_model(RefType)
class _Model(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: RefType) -> None:
        members = [("owner", types.MemInfoPointer(types.voidptr)), ("parent", types.pyobject), ("words", types.voidptr)]
        super().__init__(manager, kind, members)


@extending.unbox(RefType)  # type: ignore[untyped-decorator]
def _unbox(kind: RefType, ref: Value, boxing: Any) -> Any:
    python, value = boxing.pyapi, cgutils.create_struct_proxy(kind)(boxing.context, boxing.builder)
    address = python.object_getattr_string(ref, "_address")
    value.words, value.parent = python.long_as_voidptr(address), ref
    python.decref(address)
    value.owner = python.nrt_meminfo_new_from_pyobject(BYTE_POINTER(None), ref)
    return extending.NativeValue(value._getvalue())


@extending.box(RefType)  # type: ignore[untyped-decorator]
def _box(kind: RefType, value: Value, boxing: Any) -> Value:
    parent = cgutils.create_struct_proxy(kind)(boxing.context, boxing.builder, value).parent
    boxing.pyapi.incref(parent)
    boxing.context.nrt.decref(boxing.builder, kind, value)
    return parent


@intrinsic(lambda given: _view_types[given.ref.name])
def view_of(emit: Emitter, ref: Value) -> Value:
    """Returns the ref's view, whose arrays have no reference counts."""
    words = cgutils.create_struct_proxy(emit.types.ref)(emit.context, emit.builder, ref).words
    return load_view(emit, words, _view_types[emit.types.ref.name])
