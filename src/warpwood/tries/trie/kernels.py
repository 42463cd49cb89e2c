"""The kernels that each device provides. Arguments are already checked, and on the device unless stated otherwise."""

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
        """Builds an index. All rows of a key get its first rank, and only that rank is sure of a row: the lowest."""


build_kernels = KernelSet[BuildKernels[Any]](__package__, "cpu.build", "cuda.build.CudaBuildKernels")


class WalkKernels(Protocol[A]):
    def walk(self, index: KeyIndex[A], queries: Keys[A], mode: WalkMode, shape: Shape, first_state: int = 0) -> A: ...

    def spans(self, index: KeyIndex[A], prefixes: Keys[A]) -> tuple[A, A]:
        """Returns the first rank under each prefix and the number of entries, in one walk."""

    def step(self, layout: TrieLayout[A], states: A, symbols: A | None) -> A:
        """Returns the next int64 states, or without symbols the rows; -1 for an invalid state or symbol."""

    def measure(self, automaton: Automaton[A], ranks: A, most: int) -> tuple[A, A]:
        """Returns each rank's key length, up to `most`, and if that is the whole key, its entries. Rank -1 gets 0."""

    def spell(self, automaton: Automaton[A], ranks: A, offsets: A, symbols: A) -> None:
        """Writes as much of each key as `offsets` has room for."""


walk_kernels = KernelSet[WalkKernels[Any]](__package__, "cpu.walk", "cuda.walk.CudaWalkKernels")


class RankingKernels(Protocol[A]):
    def tournament(self, rows: A, codes: A | None) -> tuple[A, A | None]:
        """Returns the winners of a `Ranking`, and their codes."""

    def best(self, layout: TrieLayout[A], spans: tuple[A, A], offsets: A, total: int, as_ranks: bool) -> A:
        """Returns the rows or ranks of each span's best entries, best first, as many as `offsets` has room for."""


ranking_kernels = KernelSet[RankingKernels[Any]](__package__, "cpu.complete", "cuda.complete.CudaRankingKernels")


class MergeKernels(Protocol[A]):
    def pair(self, old: Automaton[A], batch: KeyIndex[A], first_row: int, sign: int) -> tuple[A, A, A]:
        """Returns three arrays: each batch edge's PAIR, whether its node is added or removed, and the old ranks.

        Each entry of the batch is inserted before its old rank, or removes it. The batch's rows count from `first_row`.
        """

    def rooms(self, merge: Merge[A]) -> A:
        """Returns the int64 number of edges to reserve for each node of the batch: the greater of old and new."""

    def write(self, merge: Merge[A], starts: A, target: Automaton[A]) -> None:
        """Writes the new root at `target.root`, and each batch node `starts` edges after it. The target is zeroed."""

    def splice(self, values: A, positions: A, new: A | None) -> A:
        """Returns a copy with each of `new` inserted before the value at its position. The int64 positions are sorted.

        Without `new`, it deletes the values at those positions instead, which must then be distinct.
        """

    def move_ranks(self, ranks: A, positions: A, sign: int, moved: A) -> None:
        """Writes each uint32 rank's new value after `splice`, or NO_ROW if it was deleted, to the front of `moved`."""


merge_kernels = KernelSet[MergeKernels[Any]](__package__, "cpu.merge", "cuda.merge.CudaMergeKernels")


class FuzzyKernels(Protocol[A]):
    def search(
        self, automaton: Automaton[A], queries: Keys[A], part: range, tolerance: Tolerance, room: int
    ) -> tuple[A, int]:
        """Returns up to `room` hits for this part of the queries, in any order, and how many there are in all.

        The hits are int64 in four rows: the query, counted from the part's start; the distance; the first rank of the
        entries at that distance; and their number.
        """

    def reverse(self, keys: Keys[A], is_text: bool) -> A:
        """Returns the symbols with each key reversed, a character at a time."""


fuzzy_kernels = KernelSet[FuzzyKernels[Any]](__package__, "cpu.fuzzy", "cuda.fuzzy.CudaFuzzyKernels")


class TextKernels(Protocol[A]):
    """Kernels for UTF-8. A *position* is an index into the bytes of all the strings, and its *owner* is its string."""

    def fold(self, folding: Folding[A], text: Keys[A], marks_inner: bool, may_sync: bool) -> Folded[A]:
        """Folds text. Unless it may synchronize to learn the size, the symbols can run on past the last offset."""

    def unfold(self, folded: Folded[A], owners: A | None, positions: A) -> None:
        """Replaces each position in the folded text with the last one in the original that folds to no more than it.

        Without owners, there is one position for each string.
        """

    def to_string_offsets(self, text: Keys[A], owners: A | None, positions: list[A], in_characters: bool) -> None:
        """Replaces each position with the number of bytes, or of whole characters, before it in its own string."""


text_kernels = KernelSet[TextKernels[Any]](__package__, "cpu.text", "cuda.text.CudaTextKernels")


class ScanKernels(Protocol[A]):
    def scan(self, index: KeyIndex[A], texts: Keys[A], options: ScanOptions[A]) -> tuple[A, A, A, A]:
        """Returns each match's text, its start and end among all the bytes, and its key's lowest row."""


scan_kernels = KernelSet[ScanKernels[Any]](__package__, "cpu.scan", "cuda.scan.CudaScanKernels")


class DecodeKernels(Protocol[A]):
    def mask(self, given: Decoding[A], logits: Strided[A], where: A | None, floor: int, out: Strided[A]) -> None:
        """Writes the masked logits to `out`, which is either `logits` or shares no memory with it.

        Rows for which `where` is false are copied. Legal logits are clamped to `floor`, a negative float's bits.
        """

    def best_steps(self, given: Decoding[A], logits: Strided[A], fanout: int, k: int) -> tuple[A, A]:
        """Returns the `k` best legal logits of each row, and their symbols. No node has more edges than `fanout`."""


decode_kernels = KernelSet[DecodeKernels[Any]](__package__, "cpu.decode", "cuda.decode.CudaDecodeKernels")
