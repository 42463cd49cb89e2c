"""Packs the value of a ref, as ref.cuh reads it."""

from __future__ import annotations

import re
import struct
from functools import cache
from typing import Any

import numpy as np

from warpwood.arrays.memory import UINT64, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.signature import Signature
from warpwood.devices.refs import Ref

HEADER = "include/warpwood/refs.cuh"
REF_WORDS = 24
# Numba's errors show this name, if a ref is passed to the wrong side.
VALUE = np.dtype([("a_gpu_ref_for_a_cuda_kernel", UINT64, REF_WORDS)])
NO_STREAM = -(2**62)  # so that the packer lists every array


class GpuRef(np.ndarray[Any, Any], Ref):
    """CuPy passes a NumPy array of one item by value."""

    __reduce_ex__ = Ref.__reduce_ex__
    _arrays: list[GpuArray]
    _declaration = ""

    def __repr__(self) -> str:
        return f"<ref for a CUDA kernel's warpwood::{self._declaration}>"

    def __array_finalize__(self, original: Any) -> None:
        """A copy has the same addresses, and so must keep the same memory alive."""
        vars(self).update(getattr(original, "__dict__", {}))


@cache
def _packer(data: str, **types: DType) -> tuple[Signature, int]:
    """Returns the signature of a kernel that would take such a struct, and the header's version."""
    header = Program(HEADER, **types)
    version = re.search(r"REFS_VERSION = (\w+);", header.source)
    assert version
    return Signature("ref", f"{data} data", header.source, header.types), int(version[1], 0)


def pack_ref(
    name: str,
    letter: str,
    struct_name: str,
    data: object,
    types: dict[str, DType],
    key: DType | None = None,
    dims: int = 0,
) -> Ref:
    """`name` is the ref's C++ class, and `letter` its stamp. `types` are those that the struct's fields name."""
    signature, version = _packer(struct_name, **types)
    ref = np.zeros(1, VALUE).view(GpuRef)
    words, ref._arrays = ref.view(UINT64, np.ndarray).data, []
    kind = "" if key is None else "i" if key.kind in "mM" else key.kind
    stamp = ord(letter) << 24 | dims << 16 | (0 if key is None else ord(kind) << 8 | key.itemsize)
    struct.pack_into("II", words, 0, version, stamp)
    signature.pack(words[1:], NO_STREAM, ref._arrays, data)
    parameters = [] if key is None else [_c_name(kind, key.itemsize), *([str(dims)] if dims else [])]
    ref._declaration = name + (f"<{', '.join(parameters)}>" if parameters else "")
    return ref


def _c_name(kind: str, size: int) -> str:
    if kind == "f":
        return "double" if size == 8 else "float"
    return ("unsigned " if kind == "u" else "signed " * (size == 1)) + {
        1: "char",
        2: "short",
        4: "int",
        8: "long long",
    }[size]
