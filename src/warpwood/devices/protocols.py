"""What every back end provides. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import NamedTuple, Protocol, Self

from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import A, DeviceArray, DType, GpuArray, HostArray, Shape

NO_ROW = 2**32 - 1
MIX = (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93)  # odd multipliers of the hash that gives an edge its first slot


class RangeCheck(NamedTuple):
    """What one pass over an array found. The last two fields hold only if nothing was outside."""

    first_outside: int | None
    culprit: object = None  # the value there
    largest: float = 0.0
    total: float = 0.0


class HeldStream(NamedTuple):
    handle: int
    keeper: object  # keeps the stream from being destroyed; for a per-thread stream, the thread's number


class Primitives(Protocol[A]):
    """The plain steps from which structures put their rarer calls together. Positions are int64."""

    def encode(self, keys: A, reverse: bool = False) -> A: ...

    def decode(self, codes: A, dtype: DType) -> A: ...

    def is_nan(self, keys: A) -> A:
        """Flat bools: whether each float is NaN, or each time NaT."""

    def argsort(self, keys: A, reverse: bool = False) -> A:
        """Stable, also in reverse."""

    def take(self, values: A, positions: A, fill: object = 0) -> A:
        """Along the first axis. A negative position gives `fill`."""

    def take_rows(self, rows: A, positions: A) -> A:
        """From uint32 to int64. A position outside `rows`, or NO_ROW, gives -1."""

    def scatter(self, values: A, positions: A, target: A) -> None:
        """Negative positions are skipped. Values that share a position must be equal."""

    def arange(self, count: int, first: int = 0, step: int = 1) -> A: ...

    def full(self, shape: Shape | int, value: object, dtype: DType) -> A: ...

    def add(self, numbers: A, more: A | int) -> A:
        """Of int64, like the next four. Two arrays have one size, or the second has one item."""

    def subtract(self, numbers: A, less: A) -> A: ...

    def minimum(self, numbers: A, most: int) -> A: ...

    def is_below(self, numbers: A, bound: int) -> A:
        """Bools."""

    def pair(self, high: A, low: A) -> A:
        """high << 32 | low, or -1 if either is negative."""

    def blank(self, numbers: A, flags: A, fill: int = -1) -> A:
        """The int64 numbers, with `fill` where a flag, a bool or a byte, is set. One flag may stand for all."""

    def run_starts(self, numbers: A) -> A:
        """Whether each int64 differs from the one before it."""

    def nonzero(self, flags: A) -> A:
        """The positions of the bools that are set, or of the int64 that are 1 and not 0."""

    def offsets(self, counts: A) -> A:
        """The running sums of uint8 or int64 counts, from 0 to the total."""

    def expand(self, offsets: A, total: int, starts: A | None) -> A:
        """For each item of each list, its start plus its place in the list; without `starts`, the list's number."""

    def sum_groups(self, weights: A, groups: A) -> A | int:
        """Adds up the int64 or float64 weights of each group, first to last, at the position that names the group.

        Negative groups are left out. If a sum overflows, this gives its group instead.
        """


class Memory(Protocol[A]):
    def empty(self, shape: Shape | int, dtype: DType) -> A: ...

    def copy(self, source: A, target: A) -> None:
        """Onto the front of `target`."""


class Backend(Memory[A], Protocol[A]):
    is_gpu: bool

    @property
    def placeholders(self) -> Library | None:
        """While a call is being recorded, the library of all its answers."""

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

    def put(self, array: DeviceArray) -> A:
        """The array on this device, copied if it comes from the host to a GPU."""

    def fetch(self, array: A) -> HostArray:
        """The array on the host, copied if it comes from a GPU."""

    def fetch_into(self, array: A, host: HostArray) -> None: ...

    def wait(self) -> None:
        """Returns once the work of this call is done."""

    def end_build(self) -> None:
        """Ends a call that made a layout, without waiting. The first call on another stream waits instead."""

    def follow(self, stream: int | None) -> int | None:
        """Orders this call after the one that returned `stream`, and gives its own. It comes before `with`."""

    def can_read(self, array: GpuArray) -> bool:
        """Whether a caller's array lies on this device and stream."""

    def zeros(self, nbytes: int) -> A:
        """Bytes that start on a cache line."""

    def is_capturing(self) -> bool:
        """Whether this call is being captured in a CUDA graph."""

    def keep_for_replay(self, layout: object) -> None:
        """If this call is being captured in a CUDA graph, keeps what it reads alive for as long as the graph."""

    def convert(self, values: DeviceArray, dtype: DType) -> tuple[A, A | None]:
        """As `arrays.convert.convert`, from the host or this device to this device."""

    def check_range(self, values: A, most: float, least: float = 0) -> RangeCheck:
        """Looks for a number that is not from `least` to `most`."""

    @property
    def primitives(self) -> Primitives[A]: ...
