"""The kernels that each device provides. Arguments are already checked, and on the device unless stated otherwise."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, DType, Shape
from warpwood.core.strings.sequences import Keys
from warpwood.devices import KernelSet
from warpwood.devices.refs import Ref
from warpwood.tries.trie.layout import (
    Automaton,
    Decoding,
    Edits,
    Folded,
    Folding,
    KeyIndex,
    Merge,
    MergeSizes,
    NewEntries,
    ScanOptions,
    Strided,
    Tolerance,
    Totals,
    TrieLayout,
    WalkMode,
)


class BuildKernels(Protocol[A]):
    def index(self, keys: Keys[A], labels: DType, keeps_repeats: bool, minimizes: bool) -> KeyIndex[A]:
        """Builds an index. All rows of a key get its first rank, and only that rank is sure of a row: the lowest."""

    def add_shortcuts(self, index: KeyIndex[A]) -> KeyIndex[A]:
        """For an index that has come from the host, in which no edge is left over from an older root."""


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


class EntryKernels(Protocol[A]):
    """Read and change the rows and weights of entries. Ranks and rows are flat and int64."""

    def rows_at(self, index: KeyIndex[A], ranks: A) -> A:
        """A rank of -1 gets -1."""

    def codes_at(self, layout: TrieLayout[A], ranks: A, fill: int) -> A:
        """The trie must have codes. A rank of -1 gets `fill`."""

    def ranks_of(self, index: KeyIndex[A], rows: A, missing: int) -> A:
        """A row of -1 gets -1, and one with no entry gets `missing`."""

    def flag_known(self, ranks: A, nulls: A | None) -> A:
        """Returns a bool for each key: whether it has a rank, or is null."""

    def total_weights(self, ranks: A, order: A, weights: A, before: A | None) -> Totals[A]:
        """Adds each rank's weights to what it had `before`, or else takes its last. `order` sorts the ranks stably."""

    def set_codes(self, layout: TrieLayout[A], ranks: A, codes: A) -> TrieLayout[A]:
        """Takes the ranks as `Totals` has them. Like the next two, it leaves the automaton as it is."""

    def insert(self, layout: TrieLayout[A], new: NewEntries[A]) -> tuple[TrieLayout[A], A]:
        """Also returns the row of each new row's entry."""

    def delete(self, layout: TrieLayout[A], ranks: A) -> TrieLayout[A]:
        """The ranks are distinct and in order."""

    def join_pieces(self, layout: TrieLayout[A]) -> TrieLayout[A]:
        """Returns the same trie with no pieces, so that its arrays can be read as they are."""


entry_kernels = KernelSet[EntryKernels[Any]](__package__, "cpu.entries", "cuda.entries.CudaEntryKernels")


class MergeKernels(Protocol[A]):
    def plan(self, old: Automaton[A], batch: KeyIndex[A], first_row: int, sign: int) -> tuple[Merge[A], MergeSizes]:
        """Pairs the batch's nodes with the old ones, and reserves their edges. Its rows count from `first_row`."""

    def write(self, merge: Merge[A], target: Automaton[A]) -> None:
        """Writes the new root at `target.root`, then the reserved edges, with zeros where unused, and the padding."""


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

    def list_rows(self, index: KeyIndex[A], texts: Keys[A], options: ScanOptions[A], only_first: bool) -> tuple[A, A]:
        """Returns the rows of matches that do not overlap, and their offsets by text.

        With `only_first`, a text's list may end after its first match.
        """


scan_kernels = KernelSet[ScanKernels[Any]](__package__, "cpu.scan", "cuda.scan.CudaScanKernels")


class ReplaceKernels(Protocol[A]):
    def apply(self, texts: Keys[A], edits: Edits[A], size: int) -> Keys[A]:
        """Returns the texts after the edits, which leave `size` bytes."""


replace_kernels = KernelSet[ReplaceKernels[Any]](__package__, "cpu.replace", "cuda.replace.CudaReplaceKernels")


class DecodeKernels(Protocol[A]):
    def mask(self, given: Decoding[A], logits: Strided[A], where: A | None, floor: int, out: Strided[A]) -> None:
        """Writes the masked logits to `out`, which is either `logits` or shares no memory with it.

        Rows for which `where` is false are copied. Legal logits are clamped to `floor`, a negative float's bits.
        """

    def best_steps(self, given: Decoding[A], logits: Strided[A], fanout: int, k: int) -> tuple[A, A]:
        """Returns the `k` best legal logits of each row, and their symbols. No node has more edges than `fanout`."""


decode_kernels = KernelSet[DecodeKernels[Any]](__package__, "cpu.decode", "cuda.decode.CudaDecodeKernels")


class TrieRefs(Protocol[A]):
    def ref(self, layout: TrieLayout[A]) -> Ref: ...


trie_refs = KernelSet[TrieRefs[Any]](__package__, "cpu.ref", "cuda.ref.CudaTrieRefs")
