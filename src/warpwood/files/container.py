"""The file itself: safetensors, with a format version, the settings and a checksum in its metadata."""

from __future__ import annotations

import hashlib
import json
import math
import os
import zlib
from collections.abc import Callable
from io import BufferedReader
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT8, DType, HostArray, Shape, aligned_empty
from warpwood.arrays.numbers import read_dtype
from warpwood.devices.threads import run_tasks
from warpwood.files.atomic_write import replace_file
from warpwood.files.content import Content

VERSION = 3  # the newest that can be read
PIECE = 1 << 22  # bytes under one CRC, so that threads can share the work; it is part of the format
LONGEST_HEADER = 100_000_000  # safetensors' own limit
# NumPy's name for each of safetensors'.
DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
DTYPE_NAMES = {ours: theirs for theirs, ours in DTYPES.items()}


class Entry(NamedTuple):
    """A tensor in the header. Its bytes are counted from the end of the header."""

    start: int
    stop: int
    dtype: DType
    shape: Shape


def starts_as_saved(file: BufferedReader) -> bool:
    """Whether it starts as a safetensors file does: a length with its top bytes zero, and then a brace."""
    return file.peek(9)[4:9] == b"\0\0\0\0{"


def is_saved_file(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe cannot be read twice
        return False
    with open(path, "rb") as file:
        return starts_as_saved(file)


def write_file(path: str, content: Content) -> None:
    tensors = {
        name: np.ascontiguousarray(tensor.view(INT64) if tensor.dtype.kind in "mM" else tensor)
        for name, tensor in content.tensors.items()
    }
    settings = json.dumps(content.settings)
    checksum = _checksum(content.version, settings, tensors)
    metadata = {"warpwood": str(content.version), "structure": settings, "checksum": checksum}
    header: dict[str, Any] = {"__metadata__": metadata}
    widest_first = sorted(tensors.items(), key=lambda named: -named[1].itemsize)  # so that each is aligned
    end = 0
    for name, tensor in widest_first:
        span = [end, end + tensor.nbytes]
        header[name] = {"dtype": DTYPE_NAMES[tensor.dtype.name], "shape": tensor.shape, "data_offsets": span}
        end += tensor.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    replace_file(path, [len(text).to_bytes(8, "little"), text, *(_bytes_of(part).data for _, part in widest_first)])


def read_file(path: str) -> tuple[int, Content]:
    """Returns the format version and the content, with each tensor read straight into aligned memory."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        header = _read_header(file, path, size)
        metadata = header.pop("__metadata__", None)
        version = _read_version(metadata, path)
        settings, entries, origin = metadata.get("structure"), _list_tensors(header), file.tell()
        end = origin + sum(entry.stop - entry.start for entry in (entries or {}).values())
        if version < 1 or not isinstance(settings, str) or entries is None or size > end:
            raise ValueError(f"{path} is damaged: its header does not describe its content")
        if size < end:
            raise ValueError(f"{path} is truncated: it has {size:,} of {end:,} bytes")

        with require_memory(f"loading {path}", "load it on a machine with more", "cpu", size):
            tensors = {name: _allocate(entry) for name, entry in entries.items()}
        stored = np.memmap(file, UINT8, "r")

        def fill(name: str, offset: int, piece: HostArray) -> None:
            piece[:] = stored[origin + entries[name].start + offset :][: piece.size]

        if _checksum(version, settings, tensors, fill) != metadata.get("checksum"):
            raise ValueError(f"{path} is damaged: its checksum does not match")
    return version, Content(_read_json(settings, path, "description"), tensors)


def _read_header(file: BinaryIO, path: str, size: int) -> dict[str, Any]:
    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if start[8:] != b"{" or length > LONGEST_HEADER:
        cause = "truncated or foreign: it is too short" if size < 9 else "foreign: warpwood did not save it"
        raise ValueError(f"{path} is {cause}")
    if size < 8 + length:
        raise ValueError(f"{path} is truncated within its header")
    return _read_json(b"{" + file.read(max(length - 1, 0)), path, "header")


def _read_json(text: str | bytes, path: str, part: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError(f"{path} is damaged: its {part} is not a JSON object")
    return parsed


def _read_version(metadata: object, path: str) -> int:
    """Returns the format version, or 0 if it is not a number."""
    if not isinstance(metadata, dict) or "warpwood" not in metadata:
        raise ValueError(f"{path} is foreign: warpwood did not save it")
    text = str(metadata["warpwood"])
    version = int(text) if text.isdecimal() and len(text) < 10 else 0
    if version > VERSION:
        raise ValueError(f"{path} is newer, in format {version}; this warpwood reads up to {VERSION}, so upgrade it")
    return version


def _list_tensors(header: dict[str, Any]) -> dict[str, Entry] | None:
    """Returns the tensors' entries, or None unless they lie end to end from 0, each as long as its shape says."""
    entries = {}
    try:
        for name, entry in header.items():
            start, stop = map(int, entry["data_offsets"])
            entries[name] = Entry(start, stop, read_dtype(DTYPES[entry["dtype"]]), tuple(map(int, entry["shape"])))
            np.broadcast_to(np.empty((), entries[name].dtype), entries[name].shape)  # a shape that NumPy can have
    except (ValueError, TypeError, KeyError, OverflowError):
        return None
    end = 0
    for entry in sorted(entries.values(), key=lambda entry: (entry.start, entry.stop)):
        if entry.start != end or entry.stop - entry.start != math.prod(entry.shape) * entry.dtype.itemsize:
            return None
        end = entry.stop
    return entries


def _allocate(entry: Entry) -> HostArray:
    return aligned_empty(math.prod(entry.shape), entry.dtype).reshape(entry.shape)


def _bytes_of(tensor: HostArray) -> HostArray:
    return tensor.reshape(-1).view(UINT8)


def _checksum(
    version: int,
    settings: str,
    tensors: dict[str, HostArray],
    fill: Callable[[str, int, HostArray], None] | None = None,
) -> str:
    """Returns the checksum. `fill` reads each piece of a tensor just before it is summed, so it is still cached."""
    if version == 1:  # its tensors are numbered, and its settings give their dtypes and shapes
        names, forms = sorted(tensors, key=lambda name: (len(name), name)), ""
    else:
        names = sorted(tensors)
        forms = "".join(
            f"\n{name} {DTYPE_NAMES[tensors[name].dtype.name]} {list(tensors[name].shape)}" for name in names
        )
    pieces = [(name, offset) for name in names for offset in range(0, tensors[name].nbytes, PIECE)]
    sums = np.zeros(len(pieces), "<u4")

    def add_up(index: int) -> None:
        name, offset = pieces[index]
        piece = _bytes_of(tensors[name])[offset : offset + PIECE]
        if fill is not None:
            fill(name, offset, piece)
        sums[index] = zlib.crc32(piece.data)

    run_tasks(add_up, len(pieces))
    return hashlib.sha256((settings + forms).encode(errors="replace") + sums.tobytes()).hexdigest()
