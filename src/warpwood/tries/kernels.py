"""What each device does for the tries. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, DType, HostArray, Shape
from warpwood.devices import KernelSet, OnCuda
from warpwood.devices.protocols import Keys
from warpwood.tries.ip_layout import Addresses, AddressRanges
from warpwood.tries.layout import (
    Automaton,
    Folded,
    Folding,
    Index,
    Masking,
    Merge,
    Ranking,
    Reach,
    ScanOptions,
    Stored,
    Strided,
    Tolerance,
)


class Building(Protocol[A]):
    def index(self, keys: Keys[A], labels: DType, keeps_repeats: bool, shares: bool) -> Index[A]:
        """Every row of a key gets the key's first rank, and only that rank is sure to get a row: the lowest."""


def _building_on_cpu() -> Building[HostArray]:
    from warpwood.tries.cpu import building

    return building


def _building_on_cuda() -> OnCuda[Building[Any]]:
    from warpwood.tries.cuda.building import CudaBuilding

    return CudaBuilding


build_kernels: KernelSet[Building[Any]] = KernelSet(_building_on_cpu, _building_on_cuda)


class Walking(Protocol[A]):
    def walk(self, index: Index[A], queries: Keys[A], reach: Reach, shape: Shape, first_state: int = 0) -> A: ...

    def spans(self, index: Index[A], prefixes: Keys[A]) -> tuple[A, A]:
        """The first rank under each prefix and the number of entries, in one walk."""

    def step(self, stored: Stored[A], states: A, symbols: A | None) -> A:
        """The next int64 states, or without symbols the rows. Anything that is not a state or a symbol gives -1."""

    def measure(self, automaton: Automaton[A], ranks: A, most: int) -> tuple[A, A]:
        """The length of each rank's key, up to `most`; and if that is all of it, its entries. A rank of -1 gives 0."""

    def spell(self, automaton: Automaton[A], ranks: A, offsets: A, symbols: A) -> None:
        """Writes as much of each key as `offsets` has room for."""


def _walk_on_cpu() -> Walking[HostArray]:
    from warpwood.tries.cpu import walk

    return walk


def _walk_on_cuda() -> OnCuda[Walking[Any]]:
    from warpwood.tries.cuda.walk import CudaWalking

    return CudaWalking


walk_kernels: KernelSet[Walking[Any]] = KernelSet(_walk_on_cpu, _walk_on_cuda)


class Completing(Protocol[A]):
    def tournament(self, rows: A, codes: A | None) -> tuple[A, A | None]:
        """The winners of a `Ranking`, and their codes."""

    def best(self, ranking: Ranking[A], rows: A, spans: tuple[A, A], offsets: A, total: int, as_ranks: bool) -> A:
        """The rows or ranks of the best entries of each span, best first, as many as `offsets` has room for."""


def _ranking_on_cpu() -> Completing[HostArray]:
    from warpwood.tries.cpu import ranking

    return ranking


def _ranking_on_cuda() -> OnCuda[Completing[Any]]:
    from warpwood.tries.cuda.ranking import CudaRanking

    return CudaRanking


ranking_kernels: KernelSet[Completing[Any]] = KernelSet(_ranking_on_cpu, _ranking_on_cuda)


class Merging(Protocol[A]):
    def pair(self, old: Automaton[A], batch: Index[A], first_row: int, sign: int) -> tuple[A, A, A]:
        """The PAIR of each edge of the batch; whether its node is new, or goes; and for each rank of the batch, the old
        rank that it goes before, or that it removes. The batch's rows count from `first_row`."""

    def rooms(self, merge: Merge[A]) -> A:
        """The int64 number of edges to set aside for each node of the batch: the old or the new, whichever is more."""

    def write(self, merge: Merge[A], starts: A, target: Automaton[A]) -> None:
        """Writes the new root at `target.root`, and each node of the batch from `starts` edges after that, on zeros."""

    def insert_at(self, values: A, places: A, new: A) -> A:
        """A copy with each of `new` before the value at its int64 place. The places are in order."""

    def delete_at(self, values: A, places: A) -> A:
        """A copy without the values at these places, which are distinct and in order."""

    def move_ranks(self, ranks: A, places: A, sign: int, moved: A) -> None:
        """Writes where uint32 ranks went in `insert_at` or `delete_at`, NO_ROW if nowhere, to the front of `moved`."""


def _merge_on_cpu() -> Merging[HostArray]:
    from warpwood.tries.cpu import merge

    return merge


def _merge_on_cuda() -> OnCuda[Merging[Any]]:
    from warpwood.tries.cuda.merge import CudaMerging

    return CudaMerging


merge_kernels: KernelSet[Merging[Any]] = KernelSet(_merge_on_cpu, _merge_on_cuda)


class Searching(Protocol[A]):
    def search(
        self, automaton: Automaton[A], queries: Keys[A], part: range, tolerance: Tolerance, room: int
    ) -> tuple[A, int]:
        """Up to `room` hits for this part of the queries, in any order, and how many there are in all.

        The hits are int64 in four rows: the query, counted from the part's start; the distance; the first rank of the
        entries that are so far from it; and their number.
        """

    def reverse(self, keys: Keys[A], is_text: bool) -> A:
        """The symbols with each key turned round, a character at a time."""


def _fuzzy_on_cpu() -> Searching[HostArray]:
    from warpwood.tries.cpu import fuzzy

    return fuzzy


def _fuzzy_on_cuda() -> OnCuda[Searching[Any]]:
    from warpwood.tries.cuda.fuzzy import CudaFuzzy

    return CudaFuzzy


fuzzy_kernels: KernelSet[Searching[Any]] = KernelSet(_fuzzy_on_cpu, _fuzzy_on_cuda)


class Characters(Protocol[A]):
    """Work on UTF-8. A *place* is a position among the bytes of all the strings, and its *owner* the string there."""

    def fold(self, folding: Folding[A], text: Keys[A], marks_inner: bool, may_wait: bool) -> Folded[A]:
        """If it may not wait to learn the size, the answer's symbols can go on past its last offset."""

    def unfold(self, folding: Folding[A], text: Keys[A], folded: Folded[A], owners: A | None, places: A) -> None:
        """Changes places in the folded text to the last places in the given text that fold to no more than that.

        Without owners, there is one place for each string.
        """

    def localise(self, text: Keys[A], owners: A | None, places: list[A], in_characters: bool) -> None:
        """Changes places to the number of bytes, or of whole characters, before them in their own strings."""


def _text_on_cpu() -> Characters[HostArray]:
    from warpwood.tries.cpu import text

    return text


def _text_on_cuda() -> OnCuda[Characters[Any]]:
    from warpwood.tries.cuda.text import CudaText

    return CudaText


text_kernels: KernelSet[Characters[Any]] = KernelSet(_text_on_cpu, _text_on_cuda)


class Scanning(Protocol[A]):
    def scan(self, index: Index[A], texts: Keys[A], options: ScanOptions[A]) -> tuple[A, A, A, A]:
        """For each match its text, its first and last place among all the bytes, and its key's first rank."""


def _scan_on_cpu() -> Scanning[HostArray]:
    from warpwood.tries.cpu import scan

    return scan


def _scan_on_cuda() -> OnCuda[Scanning[Any]]:
    from warpwood.tries.cuda.scan import CudaScanning

    return CudaScanning


scan_kernels: KernelSet[Scanning[Any]] = KernelSet(_scan_on_cpu, _scan_on_cuda)


class Decoding(Protocol[A]):
    """`logits` has a row for each int64 state. `eos` is sorted, and has no repeats."""

    def mask(self, stored: Stored[A], logits: Strided[A], states: A, masking: Masking[A], out: Strided[A]) -> None:
        """`out` is `logits`, or shares no memory with it."""

    def best_steps(
        self, stored: Stored[A], logits: Strided[A], states: A, width: int, eos: list[int], k: int
    ) -> tuple[A, A]: ...


def _decoding_on_cpu() -> Decoding[HostArray]:
    from warpwood.tries.cpu import decoding

    return decoding


def _decoding_on_cuda() -> OnCuda[Decoding[Any]]:
    from warpwood.tries.cuda.decoding import CudaDecoding

    return CudaDecoding


decoding_kernels: KernelSet[Decoding[Any]] = KernelSet(_decoding_on_cpu, _decoding_on_cuda)


class AddressKernels(Protocol[A]):
    def parse(self, strings: Keys[A], networks: bool) -> Addresses[A]: ...

    def find4(self, ranges: AddressRanges[A], addresses: A, fits: A | None) -> A:
        """For uint32 addresses."""

    def find6(self, ranges: AddressRanges[A], addresses: A) -> A:
        """For rows of 16 bytes."""

    def find(self, ranges: AddressRanges[A], addresses: Addresses[A], shape: Shape) -> A: ...


def _ip_on_cpu() -> AddressKernels[HostArray]:
    from warpwood.tries.cpu import ip

    return ip


def _ip_on_cuda() -> OnCuda[AddressKernels[Any]]:
    from warpwood.tries.cuda.ip import CudaAddresses

    return CudaAddresses


ip_kernels: KernelSet[AddressKernels[Any]] = KernelSet(_ip_on_cpu, _ip_on_cuda)
