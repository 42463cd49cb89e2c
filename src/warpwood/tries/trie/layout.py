"""The arrays of a Trie. Both devices build and read the same ones, so a trie moves by copying.

An *entry* is a key with its row: one for each distinct key, or with `repeats="keep"` one for each row. An entry's
*rank* is its index in the order by key and then row, so the entries under a prefix are a range of ranks. Rows and
weights are stored by rank.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from warpwood.arrays.memory import INT32, UINT8, UINT32, UINT64, A, DType
from warpwood.core.strings.sequences import Keys
from warpwood.devices.views import KeptView

MAX_ROWS = 2**31 - 1
MAX_NODES = 2_000_000_000
MOST_EOS = 31
MOST_EDITS = 3

KEY_FLAG = 2**31
BYTE_LABELS, INTEGER_LABELS = np.dtype("u2"), UINT64
PADDING = 64  # labels past the last edge, which a vector load may read
TOURNAMENT_BLOCK = 8  # ranks under a leaf of the tournament; more make it smaller, and a search of it longer
GRAM = 8  # bytes at the start of a key by which a scan rules out positions
CHUNK = 32  # bytes of text that are folded, or whose characters are counted, together

# The table of folded characters.
FOLDED_POINTS, FOLD_PAGE = 0x20000, 128  # no later code point folds
FOLD_GROWTH = 3  # the most bytes that one byte can fold to

L = TypeVar("L", bound="Automaton[Any] | KeyIndex[Any] | TrieLayout[Any]")
Spans: TypeAlias = tuple[A, A]  # ranges of ranks: the first rank of each, and its number of entries


@dataclass(frozen=True)
class Automaton(Generic[A]):
    """The edges of each node lie side by side, by symbol. A node is identified by an edge that leads to it.

    Edges of text and bytes that lead to equal subtrees share one copy. That works because an edge holds no rank, only
    its *skip*: the entries under its parent that come before those under its child. A walk adds the skips up. Tries of
    integers share nothing, so that an edge can stand for one prefix as a state.

    An update writes new nodes past `size` and gets a new root, so whoever still has the old root sees no change.

    On a GPU, a binary search among hundreds of integers would take most of a walk. So there the edges of wide nodes are
    also in a hash table of *shortcuts*, by their node's first edge and their symbol. No file or pickle holds it.
    """

    labels: A  # the symbol in the low half, and the child's number of edges, less one, in the high
    links: A  # uint64: the child's first edge, or 0 if it has none, << 32 | KEY_FLAG if a key ends there | the skip
    key_rows: A | None  # uint32, only for integers: the lowest row of the key that ends at each edge's child
    root: int  # the edge into the root, which has no symbol
    size: int  # the edges in use, including those that only older roots reach
    entry_count: int
    shortcuts: A | None = None  # uint32: an edge, or 0
    shortcut_slots: int = 0
    shortcut_edges: int = 0  # nodes from this edge on were written by updates, and have no shortcuts
    full_degree: int = 0  # a node with so many edges has every symbol, and so needs no shortcuts

    view = KeptView(__package__, "cpu.edges.pack_automaton")

    @property
    def symbol_dtype(self) -> DType:
        return INT32 if self.labels.dtype == INTEGER_LABELS else UINT8


@dataclass(frozen=True)
class TrieBounds:
    """Upper bounds on the shape of a trie. They are never too low, but a removal can leave them too high."""

    depth: int  # of the longest key
    fanout: int  # the most edges of any node
    last_symbol: int  # the greatest, or -1


@dataclass(frozen=True)
class Pieces(Generic[A]):
    """The entries after some small updates on the CPU, as a piece table over the arrays that were stored before them.

    The ranks are cut into pieces. Each is a run of stored entries that no update has touched, or else a single entry,
    whose row and code are the piece's own. The pieces have a tournament of their own, as in `Ranking`.
    """

    starts: A  # uint32: the first rank of each, and then the number of entries
    sources: A  # uint32, as many: the stored rank of its first entry, or for a new entry that of a later one
    bests: A  # uint32: how far into it its best entry lies
    rows: A  # uint32: of that entry
    codes: A  # uint64: of that entry; 0 if the trie has no codes
    winners: A
    winner_codes: A
    new_ranks: A  # uint32: the ranks of the rows past those that are stored, or NO_ROW


@dataclass(frozen=True)
class KeyIndex(Generic[A]):
    """The keys of a trie, and their rows. If there are pieces, `rows`, `ranks` and the codes hold the stored ranks."""

    automaton: Automaton[A]
    rows: A  # uint32, by rank
    ranks: A  # uint32, by row: of its entry, or of the one that it was merged into; NO_ROW for a null or a removed key
    node_count: int  # distinct prefixes
    bounds: TrieBounds
    has_empty_key: bool
    most_edges: int = 0  # an update rebuilds if it leaves more edges than this, or fewer entries than the next
    fewest_entries: int = 0
    pieces: Pieces[A] | None = None

    view = KeptView(__package__, "cpu.edges.pack_index")

    @property
    def row_count(self) -> int:
        return self.ranks.size + (0 if self.pieces is None else self.pieces.new_ranks.size)

    @property
    def is_updated(self) -> bool:
        return self.automaton.root != 0


@dataclass(frozen=True)
class Ranking(Generic[A]):
    """The weights, and a tournament that finds the best entry of any range: the heaviest, and then the lowest row.

    With n half its size, node n + b of the tournament holds the best of block b of the ranks, and node i below n the
    better of nodes 2i and 2i + 1.
    """

    codes: A | None  # uint64, by rank: those of arrays/order.py; None if every weight is 1
    dtype: DType  # of the weights: int64 or float64
    winners: A  # uint64: row << 32 | rank
    winner_codes: A | None


@dataclass(frozen=True)
class Folding(Generic[A]):
    """What each character folds to: entry pages[point // FOLD_PAGE] * FOLD_PAGE + point % FOLD_PAGE."""

    name: str
    pages: A  # uint8
    entries: A  # uint64: 0 for no change; or the UTF-8, first byte lowest, | (its length + 1) << 56

    view = KeptView(__package__, "cpu.text.pack_folding")


@dataclass(frozen=True)
class Spellings(Generic[A]):
    """The keys of a folded trie as they were given. The arrays may have room for more."""

    symbols: A  # the texts, in the order of their first rows
    offsets: A  # int64
    numbers: A  # uint32, by row: which of the texts it has; a null or removed key may have NO_ROW
    symbol_count: int
    text_count: int

    @classmethod
    def of(cls, texts: Keys[A], numbers: A) -> Spellings[A]:
        assert texts.offsets is not None
        return cls(texts.symbols, texts.offsets, numbers, texts.symbols.size, texts.count)

    @property
    def texts(self) -> Keys[A]:
        return Keys(self.symbols[: self.symbol_count], self.offsets[: self.text_count + 1], 0, self.text_count, None)


@dataclass(frozen=True)
class TrieLayout(Generic[A]):
    """Everything in a Trie that an update changes, so that a reader gets one consistent version."""

    index: KeyIndex[A]
    ranking: Ranking[A]
    kind: str | None  # None until there has been a key
    keeps_repeats: bool
    folding: Folding[A] | None
    spellings: Spellings[A] | None  # only with folding
    first_state: int = 0  # an edge's state is this plus its index, so that no state from before an update is valid
    derived: dict[str, Any] = field(default_factory=dict)  # a cache of what calls compute from the other fields

    ranking_view = KeptView(__package__, "cpu.tournament.pack_ranking")

    @property
    def state_bound(self) -> int:
        return self.first_state + self.index.automaton.size


def updated(layout: L, **changes: object) -> L:
    """`dataclasses.replace` in a quarter of the time. A small update makes seven such copies."""
    copy, old = object.__new__(type(layout)), vars(layout)
    vars(copy).update({name: old[name] for name in layout.__dataclass_fields__}, **changes)
    return copy


class WalkMode(IntEnum):
    """What a walk down a trie returns. If it falls off the trie, that is -1, or 0 for a count."""

    STATE = 0
    ROW = 1
    LONGEST_ROW = 2  # of the last key that it passed
    COUNT = 3
    KEY_RANK = 4  # of the first entry with exactly this key
    FIRST_RANK = 5  # of the first entry under this prefix, or 0; only `spans` asks for it
    END = 6  # the index among the queries' symbols where it ended or fell off


# What a merge knows of each node of the batch's own trie. The old node is the one with the same prefix; if there is
# none, it counts as a leaf with no entries.
PAIR = np.dtype(
    [
        ("parent", UINT32),  # in the batch, as is the next
        ("count", UINT32),  # of entries under the node
        ("old_edge", UINT32),  # into the old node; NO_ROW if there is none
        ("old_index", UINT32),  # the old parent's edges with a lower symbol
        ("old_skip", UINT32),
        ("old_count", UINT32),
        ("old_own", UINT32),  # entries that end at the old node
        ("key_row", UINT32),  # the lowest row of the batch's key, if one ends here
    ],
    align=True,
)


@dataclass(frozen=True)
class Merge(Generic[A]):
    """A batch that is being added to an automaton or removed from it. The arrays are indexed by the batch's edges."""

    old: Automaton[A]
    batch: Automaton[A]  # not minimized
    sign: int  # 1 to add, -1 to remove
    pairs: A
    changes: A  # int64: running sums of the nodes that are added or removed
    starts: A  # int64: running sums of the edges reserved for each node, which are the greater of its old and its new
    positions: A  # int64, by the batch's ranks: the old rank before which each entry is inserted


class MergeSizes(NamedTuple):
    changed_nodes: int
    edges: int  # that are reserved
    fanout: int  # the most of those for one node


@dataclass(slots=True)
class NewEntries(Generic[A]):
    """A batch of rows that is being inserted. Its rows and its ranks count from 0."""

    positions: A  # as in `Merge`
    rows: A  # uint32, by the batch's ranks
    ranks: A  # uint32, by the batch's rows; NO_ROW for a null, or for a key that joins an old entry
    codes: A | None  # by the batch's ranks; None if the trie has no codes
    known: A | None  # int64, by the batch's rows: the old rank of the entry that it joins, or -1


class Totals(NamedTuple, Generic[A]):
    """The new weights of the entries that a batch of weights changes."""

    ranks: A  # int64, each once and in order, with -1 in between
    weights: A
    fault: int | None  # the first item of the batch at which a sum overflowed or became NaN


@dataclass(slots=True)
class Folded(Generic[A]):
    """Text after folding, with what `unfold` needs to map positions back to the original."""

    folding: Folding[A]
    original: Keys[A]
    keys: Keys[A]  # folded
    chunk_starts: A  # int64: where the characters that start in each CHUNK of the given text went
    inner: A | None  # uint32: a bit for each byte that is not the first that a character folded to


class Tolerance(NamedTuple):
    """How far a key may be from a query."""

    edits: int
    transpositions: bool
    of_prefixes: bool  # a key is as near as the nearest of its prefixes
    is_text: bool  # an edit is of a UTF-8 character
    # A search of one half: it allows only `early_edits` in the first half of the query, reading from the end if
    # `backward`. With as many as `edits` or more, it is the whole search.
    early_edits: int = MOST_EDITS
    backward: bool = False


@dataclass(slots=True)
class ScanOptions(Generic[A]):
    overlapping: bool
    word_bits: A | None  # a bit for each code point that may not touch a match
    inner: A | None  # as in `Folded`: positions where no match may start or end
    starts: Keys[A] | None  # the first GRAM bytes of every key, if the text is long enough to pay for a filter


@dataclass(slots=True)
class Edits(Generic[A]):
    """Ranges of the bytes of some texts, in order and none empty, and what replaces each. The numbers are int64."""

    starts: A
    ends: A
    shifts: A  # running sums of the bytes that each adds, which may be negative
    sources: A  # where its replacement starts in the next
    replacements: A  # uint8


@dataclass(slots=True)
class Strided(Generic[A]):
    """Rows of logits that start `stride` items apart."""

    items: A
    stride: int


@dataclass(slots=True)
class Decoding(Generic[A]):
    """What both decoding kernels read: a state for each row of logits, and the trie that the states belong to."""

    automaton: Automaton[A]
    states: A  # int64
    first_state: int  # as in `TrieLayout`
    width: int  # of a row of logits
    eos: list[int]  # sorted, with no repeats
