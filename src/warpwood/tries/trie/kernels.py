"""What each device does for the tries. Arguments are already checked, and on the device unless said otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, DType, Shape
from warpwood.core.strings.sequences import Keys
from warpwood.devices import KernelSet
from warpwood.tries.trie.layout import (
    Automaton,
    Decoding,
    Folded,
    Folding,
    KeyIndex,
    Merge,
    ScanOptions,
    Strided,
    Tolerance,
    TrieLayout,
    WalkMode,
)


class BuildKernels(Protocol[A]):
    def index(self, keys: Keys[A], labels: DType, keeps_repeats: bool, minimizes: bool) -> KeyIndex[A]:
        """Every row of a key gets the key's first rank, and only that rank is sure to get a row: the lowest."""


build_kernels = KernelSet[BuildKernels[Any]](__package__, "cpu.build", "cuda.build.CudaBuildKernels")


class WalkKernels(Protocol[A]):
    def walk(self, index: KeyIndex[A], queries: Keys[A], mode: WalkMode, shape: Shape, first_state: int = 0) -> A: ...

    def spans(self, index: KeyIndex[A], prefixes: Keys[A]) -> tuple[A, A]:
        """The first rank under each prefix and the number of entries, in one walk."""

    def step(self, layout: TrieLayout[A], states: A, symbols: A | None) -> A:
        """The next int64 states, or without symbols the rows. Anything that is not a state or a symbol gives -1."""

    def measure(self, automaton: Automaton[A], ranks: A, most: int) -> tuple[A, A]:
        """The length of each rank's key, up to `most`; and if that is all of it, its entries. A rank of -1 gives 0."""

    def spell(self, automaton: Automaton[A], ranks: A, offsets: A, symbols: A) -> None:
        """Writes as much of each key as `offsets` has room for."""


walk_kernels = KernelSet[WalkKernels[Any]](__package__, "cpu.walk", "cuda.walk.CudaWalkKernels")


class RankingKernels(Protocol[A]):
    def tournament(self, rows: A, codes: A | None) -> tuple[A, A | None]:
        """The winners of a `Ranking`, and their codes."""

    def best(self, layout: TrieLayout[A], spans: tuple[A, A], offsets: A, total: int, as_ranks: bool) -> A:
        """The rows or ranks of the best entries of each span, best first, as many as `offsets` has room for."""


ranking_kernels = KernelSet[RankingKernels[Any]](__package__, "cpu.complete", "cuda.complete.CudaRankingKernels")


class MergeKernels(Protocol[A]):
    def pair(self, old: Automaton[A], batch: KeyIndex[A], first_row: int, sign: int) -> tuple[A, A, A]:
        """The PAIR of each edge of the batch; whether its node is new, or goes; and for each rank of the batch, the old
        rank that it goes before, or that it removes. The batch's rows count from `first_row`."""

    def rooms(self, merge: Merge[A]) -> A:
        """The int64 number of edges to set aside for each node of the batch: the old or the new, whichever is more."""

    def write(self, merge: Merge[A], starts: A, target: Automaton[A]) -> None:
        """Writes the new root at `target.root`, and each node of the batch from `starts` edges after that, on zeros."""

    def splice(self, values: A, positions: A, new: A | None) -> A:
        """Returns a copy with each of `new` inserted before the value at its position. The int64 positions are sorted.

        Without `new`, it deletes the values at those positions instead, which must then be distinct.
        """

    def move_ranks(self, ranks: A, positions: A, sign: int, moved: A) -> None:
        """Writes where uint32 ranks went in `splice`, NO_ROW if nowhere, to the front of `moved`."""


merge_kernels = KernelSet[MergeKernels[Any]](__package__, "cpu.merge", "cuda.merge.CudaMergeKernels")


class FuzzyKernels(Protocol[A]):
    def search(
        self, automaton: Automaton[A], queries: Keys[A], part: range, tolerance: Tolerance, room: int
    ) -> tuple[A, int]:
        """Up to `room` hits for this part of the queries, in any order, and how many there are in all.

        The hits are int64 in four rows: the query, counted from the part's start; the distance; the first rank of the
        entries that are so far from it; and their number.
        """

    def reverse(self, keys: Keys[A], is_text: bool) -> A:
        """The symbols with each key turned round, a character at a time."""


fuzzy_kernels = KernelSet[FuzzyKernels[Any]](__package__, "cpu.fuzzy", "cuda.fuzzy.CudaFuzzyKernels")


class TextKernels(Protocol[A]):
    """Work on UTF-8. A *place* is a position among the bytes of all the strings, and its *owner* the string there."""

    def fold(self, folding: Folding[A], text: Keys[A], marks_inner: bool, may_sync: bool) -> Folded[A]:
        """If it may not wait to learn the size, the answer's symbols can go on past its last offset."""

    def unfold(self, folded: Folded[A], owners: A | None, positions: A) -> None:
        """Changes places in the folded text to the last places in the given text that fold to no more than that.

        Without owners, there is one place for each string.
        """

    def to_string_offsets(self, text: Keys[A], owners: A | None, positions: list[A], in_characters: bool) -> None:
        """Changes places to the number of bytes, or of whole characters, before them in their own strings."""


text_kernels = KernelSet[TextKernels[Any]](__package__, "cpu.text", "cuda.text.CudaTextKernels")


class ScanKernels(Protocol[A]):
    def scan(self, index: KeyIndex[A], texts: Keys[A], options: ScanOptions[A]) -> tuple[A, A, A, A]:
        """For each match its text, its first and last place among all the bytes, and its key's first rank."""


scan_kernels = KernelSet[ScanKernels[Any]](__package__, "cpu.scan", "cuda.scan.CudaScanKernels")


class DecodeKernels(Protocol[A]):
    def mask(self, given: Decoding[A], logits: Strided[A], where: A | None, floor: int, out: Strided[A]) -> None:
        """Writes the masked logits to `out`, which is either `logits` or shares no memory with it.

        Rows for which `where` is false are copied. Lower legal logits are raised to `floor`, a negative float's bits.
        """

    def best_steps(self, given: Decoding[A], logits: Strided[A], fanout: int, k: int) -> tuple[A, A]:
        """Returns the `k` best legal logits of each row, and their symbols. No node has more edges than `fanout`."""


decode_kernels = KernelSet[DecodeKernels[Any]](__package__, "cpu.decode", "cuda.decode.CudaDecodeKernels")
