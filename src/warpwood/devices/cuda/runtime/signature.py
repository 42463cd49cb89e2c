"""The parameters of a kernel, as read from its declaration, and the packing of a launch's arguments.

Every launch is checked: the number of arguments, the dtype behind each pointer and the range of each number. A struct
is passed as any Python object with attributes named as its fields, such as a layout, or as None for all zeros.

A loop over the parameters would cost as much as the launch itself. So, as `dataclasses` does for a class, each kernel
gets a function written for it, with one expression for each number or pointer.
"""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from warpwood.arrays.memory import UINT8, DType, GpuArray
from warpwood.system.cached import cached_property

# The struct module lays these out as C does. A count of zero only aligns.
POINTER, ALIGN = "Q", "0Q"

PACKER = """
def {name}(words, stream, foreign, {parameters}):
    {structs}
    try:
        pack_into(words, 0, {values})
    except error as reason:
        raise TypeError(f"a number does not fit its parameter of {name}: {{reason}}") from None
"""
STRUCT = "{local} = {zeros} if (fields := {source}) is None else fields"
# An array that is just as expected gives its address at once.
ADDRESS = """(
    0 if (array := {source}) is None
    else array.pointer if type(array) is GpuArray and {is_expected} and array.stream == stream
    else address_of(array, {dtype}, "{name}", stream, foreign)
)"""


@dataclass(frozen=True)
class Variable:
    """A parameter of a kernel, or a field of a struct."""

    name: str
    kind: str
    is_pointer: bool

    @classmethod
    def parse(cls, declaration: str) -> list[Variable]:
        """Of a declaration such as `const u32* rows` or `i64 first, last`."""
        words = re.findall(r"\*|\w+|,", re.sub(r"<.*>", "", declaration))
        kind, *declarators = (word for word in words if word != "const")
        return [cls(part.lstrip("*"), kind, "*" in part) for part in "".join(declarators).split(",")]


class Packed:
    """Memory for the arguments of one launch, and the table of pointers into it that the driver takes."""

    __slots__ = ("_pointers", "table", "words")

    def __init__(self, signature: Signature) -> None:
        memory, offsets = (ctypes.c_uint64 * (signature.size // 8))(), signature.offsets
        self._pointers = (ctypes.c_void_p * len(offsets))(*(ctypes.addressof(memory) + offset for offset in offsets))
        self.words, self.table = memoryview(memory).cast("B").cast("Q"), ctypes.addressof(self._pointers)


class Signature:
    def __init__(self, name: str, parameters: str, source: str, types: dict[str, DType]) -> None:
        self._name, self._source, self._types = name, source, types
        self._format = "@"
        self._structs: list[str] = []  # the packer's statements
        self._values: list[str] = []  # its expressions, one for each entry of the format
        self._constants: dict[str, Any] = {}  # what those refer to
        self.offsets: list[int] = []  # in bytes, of each parameter
        self.addresses: list[int] = []  # which words of the arguments are pointers
        for place, parameter in enumerate(parameters.split(",")):
            self.offsets.append(struct.calcsize(self._format))
            (variable,) = Variable.parse(parameter)
            self._add(variable, f"argument{place}")
            self._format += ALIGN
        self.size = struct.calcsize(self._format)
        # A launch takes one out while it uses it, since another thread or a signal handler may launch the same kernel.
        self.spare: list[Packed] = []

    @cached_property
    def pack(self) -> Callable[..., None]:
        """`pack(words, stream, foreign, *arguments)`. Arrays of another stream are added to the list `foreign`."""
        text = PACKER.format(
            name=self._name,
            parameters=", ".join(f"argument{place}" for place in range(len(self.offsets))),
            structs="; ".join(self._structs),
            values=", ".join(self._values),
        )
        names = self._constants | {
            "GpuArray": GpuArray,
            "address_of": self._address_of,
            "error": struct.error,
            "pack_into": struct.Struct(self._format).pack_into,
        }
        defined: dict[str, Callable[..., None]] = {}
        exec(compile(text, f"<the packer of {self._name}>", "exec"), names, defined)
        return defined[self._name]

    def take_spare(self) -> Packed:
        try:
            return self.spare.pop()
        except IndexError:
            return Packed(self)

    def _address_of(self, array: Any, dtype: DType | None, name: str, stream: int, foreign: list[GpuArray]) -> int:
        if type(array) is not GpuArray or (dtype is not None and array.dtype != dtype):
            found = getattr(array, "dtype", array)
            raise TypeError(f"{self._name} takes a GPU array of {dtype} as {name}, not {found!r}")
        if array.stream != stream:
            foreign.append(array)
        return array.pointer

    def _add(self, variable: Variable, source: str) -> None:
        """`source` is the packer's expression for the variable's value."""
        dtype = self._types.get(variable.kind)
        if variable.is_pointer:
            # Scratch for the kernel's own structs is passed as bytes.
            self._add_pointer(variable.name, source, None if variable.kind == "void" else dtype or UINT8)
        elif dtype is None:
            self._add_struct(variable.kind, source)
        else:
            self._format += f"{dtype.itemsize}s" if dtype.names else dtype.char  # a record comes as bytes
            self._values.append(source)

    def _add_pointer(self, name: str, source: str, dtype: DType | None) -> None:
        """With no dtype, it takes any."""
        expected = self._constant(dtype)
        is_expected = "True" if dtype is None else f"array.dtype is {expected}"
        self._format += POINTER
        self.addresses.append(struct.calcsize(self._format) // 8 - 1)
        self._values.append(ADDRESS.format(source=source, is_expected=is_expected, dtype=expected, name=name))

    def _add_struct(self, kind: str, source: str) -> None:
        """Its fields come first in its definition, and end at an empty line. One has 64 bits.

        `kind` may be an alias of a template, whose parameters are named as the program's types are.
        """
        alias = re.search(rf"^using {kind} = (\w+)<", self._source, re.MULTILINE)
        kind = alias[1] if alias else kind
        body = re.search(rf"^struct {kind} {{\n(.*?)(\n\n|\n}};)", self._source, re.MULTILINE | re.DOTALL)
        assert body, f"{kind} is neither a known type nor a struct"
        declarations = re.sub(r"//.*", "", body[1]).split(";")[:-1]
        fields = [field for declaration in declarations for field in Variable.parse(declaration)]
        zeros = {field.name: 0 if field.kind in self._types and not field.is_pointer else None for field in fields}
        local = f"struct{len(self._structs)}"
        self._structs.append(STRUCT.format(local=local, zeros=self._constant(SimpleNamespace(**zeros)), source=source))
        self._format += ALIGN
        for field in fields:
            self._add(field, f"{local}.{field.name}")
        self._format += ALIGN

    def _constant(self, value: object) -> str:
        """A name by which the packer knows the value."""
        name = f"constant{len(self._constants)}"
        self._constants[name] = value
        return name
