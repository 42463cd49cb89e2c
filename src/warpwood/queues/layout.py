"""What the arrays of the queues share. Both devices build and read the same ones."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import UINT8, UINT64, DType, GpuArray, HostArray
from warpwood.arrays.order import encode, is_float
from warpwood.system.cached import cached_property
from warpwood.tracing.plans import Plans

# An entry of a queue. Records order by code, then arrival, so no two of one queue are equal.
RECORD = np.dtype([("code", "u8"), ("arrival", "i8"), ("item", "i8")], align=True)
ALIGNMENT = 128  # bytes, of each array in a block


class Status(NamedTuple):
    """The first words of a header. Those that a structure has no use for stay 0."""

    size: int = 0  # entries
    arrivals: int = 0  # for a sum tree, its changes
    fault: int = 0  # the greatest `fault_word` of a refused call
    is_stopped: int = 0  # while it is set, kernels take and give nothing
    culprit: int = 0  # the code, item or shard that was refused
    found: int = 0  # entries that the last peek or pop found
    cursor: int = 0  # a code in the last bucket popped
    last_cursor: int = 0  # the cursor before that
    pops: int = 0  # that found something; before the first there is no cursor
    ceiling: int = 0  # no entry has a greater code; in heaps, the end of the arrivals that refs have reserved
    pool: int = 0  # entries in the pool of a priority queue
    front: int = 0  # and in its front
    levels: int = 0  # pivots that part the pool
    base: int = 0  # the first bucket of the window

    def after(self, added: int, arrived: int) -> Status:
        """Returns what the host knows of the status after a change that it has not waited for."""
        return tuple.__new__(Status, (self[0] + added, self[1] + arrived, *self[2:]))


STATUS_WORDS = len(Status._fields)
FAULT_WORDS = slice(Status._fields.index("fault"), Status._fields.index("culprit"))  # zeroing them resumes
CODES = ("fault", "culprit", "cursor", "last_cursor", "ceiling", "base")
# The rest of a header serves a GPU's kernels alone. See header.cuh.
HEADER = np.dtype(
    {
        "names": Status._fields,
        "formats": ["u8" if name in CODES else "i8" for name in Status._fields],
        "itemsize": 2 * ALIGNMENT,
    },
    align=True,
)


class Fault(IntEnum):
    """Why a kernel refused a call. Of several, the greatest is reported."""

    FULL = 1
    CURSOR = 2
    ITEM = 3
    INEXACT = 4
    SHARD = 5
    WEIGHT = 6
    ROW = 7
    UNIFORM = 8


PLACE_BITS = 56  # a fault word has the kind above these, and in them the complement of the position in the batch


def split_fault(word: int) -> tuple[Fault, int]:
    return Fault(word >> PLACE_BITS), ~word % (1 << PLACE_BITS)


class Bell(NamedTuple):
    """A word of the host's memory, or none. See `Alarm`."""

    address: int = 0
    number: int = 0  # which a kernel writes there when it stops its structure
    # Unless it is 0, a push writes it once it has checked its batch. A bucket queue adds the size of its next pop.
    all_clear: int = 0


@dataclass(frozen=True, kw_only=True)
class Block:
    """A structure's whole state in one allocation, which kernels change in place. All zeros is an empty structure.

    It starts with `header`, which `words` shows as uint64. The arrays that `parts` names follow, as attributes.
    """

    memory: Any = None
    bell: Bell = Bell()  # noqa: RUF009 (it is a tuple)

    def parts(self) -> dict[str, tuple[DType, int]]:
        """Returns the dtype and length of each array."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return HEADER.itemsize + sum(_aligned(dtype.itemsize * count) for dtype, count in self.parts().values())

    @cached_property
    def plans(self) -> Plans:
        return Plans()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "header" in vars(self):
            raise AttributeError(name)
        arrays, start = {"words": _cut(self.memory, 0, UINT64, STATUS_WORDS)}, 0
        for part, (dtype, count) in ({"header": (HEADER, 1)} | self.parts()).items():
            arrays[part] = _cut(self.memory, start, dtype, count)
            start += _aligned(dtype.itemsize * count)
        vars(self).update(arrays)
        return getattr(self, name)


def _aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def _cut(memory: Any, start: int, dtype: DType, count: int) -> Any:
    if isinstance(memory, GpuArray):
        return GpuArray(memory.pointer + start, (count,), dtype, memory.device, memory.stream, memory)
    return memory.view(UINT8)[start : start + count * dtype.itemsize].view(dtype)


class Arrivals(NamedTuple):
    """The batch of a push. Its arrays have one size, and kernels check their values."""

    priorities: Any  # of the queue's dtype
    fits: Any  # None, or a byte for each that is not 0 if its priority was rounded
    items: Any  # None, or int64; on a GPU also int32
    most_item: int


class Bound(NamedTuple):
    """The greatest priority to pop: a code, or on a GPU an array of one key and its fit."""

    code: int = 2**64 - 1
    is_below_all: bool = False
    key: Any = None
    fit: Any = None


@cache
def padding_code(dtype: DType) -> int:
    """Returns the code of the priority that pads an answer: inf, NaT, or the dtype's greatest value."""
    return 2**64 - 1 if dtype.kind in "mM" else encode(worst_key(dtype, largest=False))[0]


@cache
def worst_key(dtype: DType, largest: bool) -> HostArray:
    """Returns the value that pads a row with fewer than k items. For times it is the earliest or the latest."""
    if is_float(dtype):
        return np.array(-np.inf if largest else np.inf).astype(dtype)
    if dtype.kind == "b":
        return np.array(not largest)
    if dtype.kind in "mM":
        return np.array(1 - 2**63 if largest else 2**63 - 1).view(dtype)
    return np.array(np.iinfo(dtype).min if largest else np.iinfo(dtype).max, dtype)
