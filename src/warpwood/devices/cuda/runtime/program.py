"""A .cu file with its types and constants filled in. A kernel is declared once, there, and nowhere in Python."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import Any

import numpy as np

from warpwood.arrays.memory import DType
from warpwood.arrays.order import encoding_of, is_float
from warpwood.devices.cuda.runtime.signature import Signature

WARP = 32  # threads
KERNELS = Path(__file__).parents[3]  # the package, from which files are named
C_TYPES: dict[str, DType] = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f32": np.dtype("f4"),
    "f64": np.dtype("f8"),
    "bool": np.dtype("?"),
}


class Kernel:
    def __init__(self, program: Program, name: str, parameters: str) -> None:
        self.program, self.name = program, name
        self.signature = Signature(name, parameters, program.source, program.types)
        self.functions: dict[int, Any] = {}  # by card
        self.resident: dict[int, int] = {}


class Program:
    """A dtype among the settings becomes a type alias, and a number a constant. All kernels run THREADS to a block."""

    def __init__(self, file: str, **settings: DType | int) -> None:
        self.file, self.settings = file, settings
        self.threads, self.shared_bytes = self.constant("THREADS"), self.constant("SHARED_BYTES")
        self.types = C_TYPES | {name: value for name, value in settings.items() if isinstance(value, np.dtype)}
        seen: set[str] = set()
        declarations = "".join(_declare(name, value) for name, value in settings.items())
        prelude = "".join(_with_headers(f"devices/cuda/common/{name}.cuh", seen) for name in ("kernel", "types"))
        self.source = prelude + declarations + _with_headers(file, seen)
        signatures = re.findall(r"^KERNEL(?:_FITTING\([^)]+\))?\s+(\w+)\(([^)]*)\)", self.source, re.MULTILINE)
        self.kernels = {name: Kernel(self, name, parameters) for name, parameters in signatures}

    def constant(self, name: str) -> int:
        """0 if it is not set."""
        value = self.settings.get(name, 0)
        assert isinstance(value, int)
        return value

    def __getitem__(self, name: str) -> Kernel:
        return self.kernels[name]


def key_settings(dtype: DType) -> dict[str, DType | int]:
    """What order.cuh needs in order to compare keys of `dtype`."""
    code, offset, infinity = encoding_of(dtype)
    return {"Key": dtype, "Bits": code, "CODE_OFFSET": offset, "INFINITY_BITS": infinity}


def _c_type(dtype: DType) -> str:
    if dtype.kind in "mM":
        return "i64"
    if is_float(dtype) and dtype.itemsize == 2:
        return "u16"
    return next(name for name, known in C_TYPES.items() if known == dtype)


def _declare(name: str, value: DType | int) -> str:
    if isinstance(value, np.dtype):
        # The source defines a struct itself; its dtype only serves the check of arguments.
        return "" if value.names else f"using {name} = {_c_type(value)};\n"
    return f"constexpr u32 {name} = {int(value)};\n" if value < 2**32 else f"constexpr u64 {name} = {value}ull;\n"


def _with_headers(file: str, seen: set[str]) -> str:
    """The file's text with each header pasted in once, so that one string is all that a binary depends on."""
    if file in seen:
        return ""
    seen.add(file)
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate((KERNELS / file).read_text(encoding="utf-8").splitlines(), 2):
        header = re.fullmatch(r'#include "(.+)"', line)
        if header:
            is_from_package = "/" in header[1] and not header[1].startswith("..")
            path = header[1] if is_from_package else posixpath.normpath(f"{posixpath.dirname(file)}/{header[1]}")
            line = f'{_with_headers(path, seen)}#line {number} "{file}"'
        lines.append(line)
    return "\n".join(lines) + "\n"
