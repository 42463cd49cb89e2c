"""The trie: a minimal automaton of the keys, whose walks add up to ranks."""

# mypy: warn-return-any=False

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from warpwood.arrays.hints import (
    Answer,
    AnyBatch,
    ArrowArray,
    BoolSeries,
    Device,
    HostBatch,
    Integer,
    Ints,
    Number,
    Series,
    T,
    Tensor,
)
from warpwood.arrays.memory import BOOL, INT64, device_of
from warpwood.arrays.numbers import read_count, read_integers
from warpwood.arrays.objects import COMMON_TYPES
from warpwood.core.answers import lists_to_caller, to_caller, with_index
from warpwood.core.draw import MOST_NODES, Drawable, Drawing
from warpwood.core.hints import AnySequences, HostSequences, OneSequence, TensorSequences
from warpwood.core.ragged import Ragged
from warpwood.core.rows import put_rows, read_rows
from warpwood.core.strings.answers import strings_like
from warpwood.core.strings.keys import copy_keys, keys_to_caller
from warpwood.core.strings.read import read_keys
from warpwood.core.structure import Structure
from warpwood.core.transactions import changes
from warpwood.devices import choose_device, cpu_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.refs import Ref
from warpwood.devices.steps import as_positions
from warpwood.files.content import Content
from warpwood.tracing.forms import STRINGS, Form, Given, ListOf, Spec, one_each, per_query, rows_for_each
from warpwood.tracing.guards import replayed, traceable
from warpwood.tries.trie import arguments, saved, updates
from warpwood.tries.trie.build import index_keys, labels_for
from warpwood.tries.trie.decode import NextSymbols, Steps, best_steps_form, mask_form, read_states, require_integers
from warpwood.tries.trie.fold import FOLDS, folding_on
from warpwood.tries.trie.fuzzy import Similar, find_near
from warpwood.tries.trie.kernels import build_kernels, entry_kernels, text_kernels, trie_refs, walk_kernels
from warpwood.tries.trie.layout import Tolerance, TrieLayout, WalkMode
from warpwood.tries.trie.queries import best_under, first_keys, first_under, keys_of, match_lengths, walk
from warpwood.tries.trie.replace import read_replacements, replace_matches
from warpwood.tries.trie.scan import Matches, find_matches, flag_matches, list_matches, read_texts
from warpwood.tries.trie.spellings import build_spellings, live_spellings
from warpwood.tries.trie.weights import build_ranking, change_weights, weights_of

Texts = TypeVar("Texts", bound="AnyBatch | Ragged[Any]")
Replacements: TypeAlias = str | bytes | AnyBatch | Ragged[Any]

ROW, STATE = WalkMode.ROW, WalkMode.STATE  # looking up a member of an enum would add a twentieth to a small call


def _keys_form(given: Given) -> Form:
    layout = given.self._layout
    if layout.kind == "integer sequences":
        return Form({"rows": 0}, ListOf(layout.index.automaton.symbol_dtype))
    return Form({"rows": 0}, Spec(STRINGS[layout.kind or "text"]))


def _weights_form(given: Given) -> Form:
    return Form({"rows": 0}, Spec(given.self._layout.ranking.dtype))


def _replace_form(given: Given) -> Form:
    return Form({"texts": 1}, Spec(STRINGS.get(given.self._layout.kind, STRINGS["text"])))


class Trie(Structure[TrieLayout[Any]], Drawable, saved_as="Trie"):
    """Text, bytes or integer sequences, for look-ups, completion, typos, scanning and constrained decoding.

    Most answers are *rows*: int64 positions in `keys` as it was given, with -1 for none. `warpwood.take` fetches your
    own data by rows. Queries are one key or a batch of the keys' kind. An answer has the shape, array library and
    device of its queries, and a pandas Series returns a Series wherever there is one answer per query. A null query
    finds nothing.

    Parameters
    ----------
    keys : array_like, set, Strings or Ragged
        All text, all bytes, or all sequences of integers from 0 to 2^31 - 1, such as the rows of a 2-D array. A set is
        taken in sorted order. A null key, such as None, keeps its row and is never found.
    weights : array_like, optional
        A number for each key, by which `complete` and `fuzzy` rank. They are 1 by default, and kept as int64 or
        float64.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `keys` lives.
    fold : {None, "case", "accents"}, default None
        With "case", text is compared after `str.casefold`. "accents" also drops the marks U+0300 to U+036F, composed or
        not, and the strokes of letters such as ł and ø. `keys_at` still returns each key as it was spelled.
    repeats : {"merge", "keep"}, default "merge"
        With "merge", a repeated key is one entry, with its first row and the sum of its weights. With "keep", every row
        is an entry of its own, which is counted, listed, completed and matched.

    Raises
    ------
    TypeError
        If the keys are not all of one kind, the weights are not numbers, or `fold` is given for anything but text.
    ValueError
        If `keys` is not a flat batch or has over 2^31 - 1 rows or 2,000,000,000 distinct prefixes, a symbol is out of
        range, a weight is null or NaN, or an option is unknown.
    OverflowError
        If a weight, or a key's sum of them, does not fit.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building costs a few steps for each symbol, and one sort. The trie takes 10 bytes per key, 20 with weights, and 10
    bytes per edge; keys that end alike share their edges. Integers take 20 bytes for each distinct prefix, and on
    a GPU 8 more per key. With `fold`, the spellings are kept too. Many threads may query one trie while others update
    it: each sees it before an update or after.

    Every method raises `TypeError` if its queries are not of the same kind as the keys: text, bytes or integer
    sequences. It raises `ValueError` if a symbol on the host is not from 0 to 2^31 - 1.

    Examples
    --------
    >>> import warpwood as ww
    >>> places = ww.Trie(["São Paulo", "Santiago", "Seoul"], weights=[12, 6, 9], fold="accents")
    >>> places.keys_at(places.complete("sa", 2)).to_pylist()
    ['São Paulo', 'Santiago']
    >>> ww.Trie([[1, 2, 3], [1, 2, 4], [1, 5], [2, 1]])
    Trie(4 keys of integer sequences, 8 nodes, device='cpu')
    """

    def __init__(
        self,
        keys: AnySequences | Set[object],
        weights: AnyBatch | None = None,
        device: Device | None = None,
        *,
        fold: Literal["case", "accents"] | None = None,
        repeats: Literal["merge", "keep"] = "merge",
    ) -> None:
        if fold not in FOLDS:
            raise ValueError(f'fold must be None, "case" or "accents", not {fold!r}')
        if repeats not in ("merge", "keep"):
            raise ValueError(f'repeats must be "merge" or "keep", not {repeats!r}')
        read, keeps_repeats = arguments.read_new_keys(keys, 0, fold is not None), repeats == "keep"
        if len(read.shape) != 1:
            found = f"has shape {read.shape}" if read.shape else "is a single key"
            raise ValueError(f"keys must be a flat list or column of keys, or a 2-D array of integers, but it {found}")
        given = arguments.read_weights(weights, read)
        self._device = choose_device(device, device_of(read.symbols))
        with open_for(self._device, read, *filter(None, [given])) as backend:
            placed = as_given = arguments.put_new_keys(backend, read)
            folding = None if fold is None else folding_on(backend, fold)
            if folding is not None:
                placed = text_kernels(backend).fold(folding, placed, False, True).keys
            index = index_keys(backend, placed, labels_for(read.kind), keeps_repeats)
            arguments.check_built(backend, read, index)
            spellings = None if folding is None else build_spellings(backend, copy_keys(backend, as_given), index)
            ranking = build_ranking(backend, index, placed, given)
            backend.end_build()
        self._layout = TrieLayout(index, ranking, read.kind, keeps_repeats, folding, spellings)

    def __len__(self) -> int:
        """Return the number of entries: of distinct keys, or with ``repeats="keep"`` of rows that hold a key."""
        return self._layout.index.automaton.entry_count

    def __contains__(self, key: object) -> bool:
        """Return whether one key is in the trie. For many keys, `find` is far faster."""
        layout = self._layout
        if layout.kind in (None, "integer sequences") and isinstance(key, list | tuple) and not key:
            return layout.index.has_empty_key
        row = self._walk(layout, key, "key", ROW)
        if row.ndim:
            raise TypeError("`in` takes one key; pass a batch to find")
        return bool(row >= 0)

    def __repr__(self) -> str:
        layout = self._layout
        kind = f" of {layout.kind}" if layout.kind else ""
        options = f", fold={layout.folding.name!r}" if layout.folding else ""
        options += ", repeats='keep'" if layout.keeps_repeats else ""
        return f"Trie({len(self):,} keys{kind}, {self.node_count:,} nodes{options}, device={self._device!r})"

    @property
    def node_count(self) -> int:
        """The number of distinct prefixes of the keys, the empty one included.

        Returns
        -------
        int
            Text counts by bytes of UTF-8, after folding. Prefixes count separately even where they share memory.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["tap", "top"]).node_count
        6
        """
        return self._layout.index.node_count

    @overload
    def find(self, queries: OneSequence) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def find(self, queries: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def find(self, queries: HostSequences) -> Ints: ...
    @traceable(one_each("queries", axes=1))
    def find(self, queries: OneSequence | AnySequences) -> Answer:
        """Find the row of each query.

        Parameters
        ----------
        queries : key or array_like
            One key, or a batch of any shape.

        Returns
        -------
        int64 or array of int64
            The lowest row that holds each query as a key, or -1.

        Notes
        -----
        It costs one step for each symbol of the query.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["tea", "ten", "to", "ten"]).find(["ten", "te", "to"])
        array([ 1, -1,  2])
        """
        return self._walk(self._layout, queries, "queries", ROW)

    @overload
    def longest_prefix(self, queries: OneSequence) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def longest_prefix(self, queries: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def longest_prefix(self, queries: HostSequences) -> Ints: ...
    @traceable(one_each("queries", axes=1))
    def longest_prefix(self, queries: OneSequence | AnySequences) -> Answer:
        """Find the longest key that each query starts with.

        Parameters
        ----------
        queries : key or array_like
            One query, or a batch of any shape.

        Returns
        -------
        int64 or array of int64
            The lowest row of each such key, or -1.

        Notes
        -----
        It costs as much as `find`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["/", "/api/"]).longest_prefix(["/api/users", "/about", "x"])
        array([ 1,  0, -1])
        """
        return self._walk(self._layout, queries, "queries", WalkMode.LONGEST_ROW)

    @overload
    def match_length(self, queries: OneSequence) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def match_length(self, queries: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def match_length(self, queries: HostSequences) -> Ints: ...
    @traceable(one_each("queries", axes=1))
    def match_length(self, queries: OneSequence | AnySequences) -> Answer:
        """Measure the longest prefix that each query has in common with any key.

        Parameters
        ----------
        queries : key or array_like
            One query, or a batch of any shape.

        Returns
        -------
        int64 or array of int64
            The length of that prefix, in the query's own characters, bytes or symbols.

        Notes
        -----
        It costs as much as `find`, and for text one more pass over the queries.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie([[5, 6, 7, 8]]).match_length([[5, 6, 9], [1], [5, 6, 7, 8, 9]])
        array([2, 0, 4])
        """
        layout = self._layout
        read = arguments.read_queries(layout, queries, "queries")
        read.library.check_answer(INT64, read.symbol_count + 1)
        with self._backend_of(layout, read, "queries") as backend:
            placed = arguments.put_queries(backend, read, "queries")
            lengths = match_lengths(backend, layout, placed, read.has_wide_characters, read.shape)
            return with_index(to_caller(backend, lengths, read), queries)

    @overload
    def count(self, prefixes: OneSequence) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def count(self, prefixes: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def count(self, prefixes: HostSequences) -> Ints: ...
    @traceable(one_each("prefixes", axes=1))
    def count(self, prefixes: OneSequence | AnySequences) -> Answer:
        """Count the entries that start with each prefix.

        Parameters
        ----------
        prefixes : key or array_like
            One prefix, or a batch of any shape.

        Returns
        -------
        int64 or array of int64
            The number of distinct keys, or with ``repeats="keep"`` of rows.

        Notes
        -----
        It costs as much as `find`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["tea", "ten", "to"]).count(["te", "", "x"])
        array([2, 3, 0])
        """
        return self._walk(self._layout, prefixes, "prefixes", WalkMode.COUNT)

    @overload
    def starting_with(self, prefixes: OneSequence, limit: SupportsIndex | None = None) -> Ints: ...  # type: ignore[overload-overlap]
    @overload
    def starting_with(self, prefixes: TensorSequences[T], limit: SupportsIndex | None = None) -> Ragged[T]: ...
    @overload
    def starting_with(
        self, prefixes: HostSequences | Series[object], limit: SupportsIndex | None = None
    ) -> Ragged[Ints]: ...
    @per_query(rows_for_each("prefixes", axes=1))
    def starting_with(self, prefixes: OneSequence | AnySequences, limit: SupportsIndex | None = None) -> Answer:
        """List the entries that start with each prefix, in the order of their keys.

        Parameters
        ----------
        prefixes : key or array_like
            One prefix, or a flat batch.
        limit : int, optional
            The most rows for each prefix.

        Returns
        -------
        Ragged or array of int64
            A list of rows for each prefix, by key and then row. A single prefix returns one array.

        Raises
        ------
        ValueError
            If the batch is not flat, or `limit` is negative.
        MemoryError
            If the answer would not fit.

        Notes
        -----
        It costs as much as `find`, plus one step for each row returned.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["to", "ten", "tea"]).starting_with(["te", "x"]).tolist()
        [[2, 1], []]
        """
        layout, most = self._layout, arguments.read_most(limit, "limit")
        read = arguments.read_flat_queries(layout, prefixes, "prefixes")
        with self._backend_of(layout, read, "prefixes") as backend:
            rows, offsets = first_under(backend, layout, arguments.put_queries(backend, read, "prefixes"), most)
            return lists_to_caller(backend, rows, offsets, read, single=not read.shape)

    @overload
    def complete(self, prefixes: OneSequence, k: SupportsIndex, *, max_distance: SupportsIndex = 0) -> Ints: ...  # type: ignore[overload-overlap]
    @overload
    def complete(
        self, prefixes: TensorSequences[T], k: SupportsIndex, *, max_distance: SupportsIndex = 0
    ) -> Ragged[T]: ...
    @overload
    def complete(
        self, prefixes: HostSequences | Series[object], k: SupportsIndex, *, max_distance: SupportsIndex = 0
    ) -> Ragged[Ints]: ...
    @per_query(rows_for_each("prefixes", axes=1))
    def complete(
        self, prefixes: OneSequence | AnySequences, k: SupportsIndex, *, max_distance: SupportsIndex = 0
    ) -> Answer:
        """List the heaviest entries that start with each prefix, optionally allowing typos.

        Parameters
        ----------
        prefixes : key or array_like
            One prefix, or a flat batch.
        k : int
            The most rows for each prefix.
        max_distance : {0, 1, 2, 3}, default 0
            The edits to allow, counted as in `fuzzy`. A key is as near as the nearest of its prefixes.

        Returns
        -------
        Ragged or array of int64
            A list of rows for each prefix: nearest first, then heaviest, then lowest row. One prefix returns one array.

        Raises
        ------
        ValueError
            If the batch is not flat, or an option is out of range.
        MemoryError
            If the answer would not fit.

        Notes
        -----
        It costs a `find`, plus O(log n) per row returned, however many keys match. Edits add a search like `fuzzy`.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten", "team", "to"], weights=[5, 9, 7, 20])
        >>> words.complete("te", 2)
        array([1, 2])
        >>> words.complete("taem", 2, max_distance=1)
        array([2])
        """
        layout, most = self._layout, arguments.read_most(read_count(k, "k"), "k")
        read, edits = arguments.read_flat_queries(layout, prefixes, "prefixes"), arguments.read_edits(max_distance)
        with self._backend_of(layout, read, "prefixes") as backend:
            placed = arguments.put_queries(backend, read, "prefixes")
            if edits:
                tolerance = Tolerance(edits, True, True, layout.kind == "text")
                rows, _, offsets = find_near(backend, layout, placed, tolerance, most)
            else:
                rows, offsets = best_under(backend, layout, placed, most)
            return lists_to_caller(backend, rows, offsets, read, single=not read.shape)

    @overload
    def fuzzy(  # type: ignore[overload-overlap]
        self,
        queries: OneSequence,
        max_distance: SupportsIndex = 2,
        k: SupportsIndex | None = None,
        transpositions: bool = True,
    ) -> Similar[Ints]: ...
    @overload
    def fuzzy(
        self,
        queries: TensorSequences[T],
        max_distance: SupportsIndex = 2,
        k: SupportsIndex | None = None,
        transpositions: bool = True,
    ) -> Similar[Ragged[T]]: ...
    @overload
    def fuzzy(
        self,
        queries: HostSequences | Series[object],
        max_distance: SupportsIndex = 2,
        k: SupportsIndex | None = None,
        transpositions: bool = True,
    ) -> Similar[Ragged[Ints]]: ...
    @per_query(one_each("queries", axes=1, answer=Similar(ListOf(INT64), ListOf(INT64))))
    def fuzzy(
        self,
        queries: OneSequence | AnySequences,
        max_distance: SupportsIndex = 2,
        k: SupportsIndex | None = None,
        transpositions: bool = True,
    ) -> Answer:
        """List the entries within a few edits of each query.

        An edit inserts, deletes or replaces one character, byte or symbol. Text is counted after folding.

        Parameters
        ----------
        queries : key or array_like
            One query, or a flat batch. They may be of any length.
        max_distance : {0, 1, 2, 3}, default 2
            The most edits.
        k : int, optional
            The most rows for each query.
        transpositions : bool, default True
            Whether swapping two neighbours is one edit, as in optimal string alignment, or two.

        Returns
        -------
        rows : Ragged or array of int64
            A list for each query: nearest first, then heaviest, then lowest row. A single query returns one array.
        distances : Ragged or array of int64
            The number of edits to each.

        Raises
        ------
        ValueError
            If the batch is not flat, or an option is out of range.
        MemoryError
            If the answer would not fit.

        Notes
        -----
        It visits the prefixes that are within `max_distance` of a prefix of the query, about ten times as many for each
        further edit. A large batch first builds a trie of the reversed keys, which is kept until the next update and
        makes all later calls several times faster.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["form", "from", "farm"], weights=[5, 9, 7])
        >>> words.fuzzy("fomr", max_distance=2)
        Similar(rows=array([0, 1, 2]), distances=array([1, 2, 2]))
        """
        layout, most = self._layout, arguments.read_most(k, "k")
        read = arguments.read_flat_queries(layout, queries, "queries")
        tolerance = Tolerance(arguments.read_edits(max_distance), bool(transpositions), False, layout.kind == "text")
        with self._backend_of(layout, read, "queries") as backend:
            near = find_near(backend, layout, arguments.put_queries(backend, read, "queries"), tolerance, most)
            rows = lists_to_caller(backend, near.rows, near.offsets, read, single=not read.shape)
            return Similar(rows, lists_to_caller(backend, near.distances, near.offsets, read, single=not read.shape))

    @overload
    def keys_at(self, rows: Integer) -> str | bytes | NDArray[Any] | None: ...
    @overload
    def keys_at(self, rows: AnyBatch | Ragged[Any]) -> ArrowArray: ...
    @per_query(_keys_form)
    def keys_at(self, rows: Integer | AnyBatch | Ragged[Any]) -> Answer:
        """Return the keys of these rows, as they were spelled.

        Parameters
        ----------
        rows : int, array_like or Ragged
            One row, a flat batch, or lists such as `complete` returns.

        Returns
        -------
        key, pyarrow.Array or Ragged
            Text and bytes come in an Arrow array, and integer sequences in a `Ragged`. Lists of rows return an Arrow
            list array, and a pandas Series a Series. -1, or the row of a null or removed key, returns a null, which in
            a `Ragged` is an empty list.

        Raises
        ------
        TypeError
            If the rows are not integers.
        ValueError
            If one is neither -1 nor a row of the trie, or the batch is not flat.

        Notes
        -----
        It costs a few steps for each symbol.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten", "to"])
        >>> words.keys_at(words.starting_with(["te", "to"])).to_pylist()
        [['tea', 'ten'], ['to']]
        """
        layout, (batch, lists) = self._layout, read_rows(rows)
        if batch.values.ndim > 1:
            raise ValueError(f"rows must be one row or a flat batch of them, but its shape is {batch.shape}")
        with self._backend_of(layout, batch, "rows") as backend:
            keys = keys_of(backend, layout, put_rows(backend, batch, layout.index.row_count).reshape(-1))
            return keys_to_caller(backend, keys, layout.kind, batch, rows if lists is None else lists)

    @overload
    def weights_at(self, rows: Integer) -> np.int64 | np.float64: ...
    @overload
    def weights_at(self, rows: Ragged[T]) -> Ragged[T]: ...
    @overload
    def weights_at(self, rows: Tensor[T] | Series[T]) -> T: ...
    @overload
    def weights_at(self, rows: HostBatch) -> NDArray[Any]: ...
    @per_query(_weights_form)
    def weights_at(self, rows: Integer | AnyBatch | Ragged[Any]) -> Answer:
        """Return the weights of these rows' entries.

        Parameters
        ----------
        rows : int, array_like or Ragged
            Of any shape, or lists such as `complete` returns.

        Returns
        -------
        number, array or Ragged
            int64, or float64 if the trie was given a float. Every row of a merged key has the key's total. -1, or the
            row of a null or removed key, returns 0.

        Raises
        ------
        TypeError
            If the rows are not integers.
        ValueError
            If one is neither -1 nor a row of the trie.

        Notes
        -----
        It costs two reads per row.

        Examples
        --------
        >>> import warpwood as ww
        >>> counts = ww.Trie(["to", "be", "or", "not", "to", "be"])
        >>> counts.weights_at(counts.find(["be", "not", "question"]))
        array([2, 1, 0])
        """
        layout, (batch, lists) = self._layout, read_rows(rows)
        batch.library.check_answer(layout.ranking.dtype, 2**63 if layout.ranking.codes is not None else 2)
        with self._backend_of(layout, batch, "rows") as backend:
            flat_rows = put_rows(backend, batch, layout.index.row_count).reshape(-1)
            weights = weights_of(backend, layout, entry_kernels(backend).ranks_of(layout.index, flat_rows, -1))
            if lists is not None:
                return lists_to_caller(backend, weights, lists._host_offsets().astype(INT64), batch)
            return with_index(to_caller(backend, weights.reshape(batch.shape), batch), rows)

    @overload
    def scan(self, texts: Ragged[T], overlapping: bool = True, whole_words: bool = False) -> Matches[T]: ...
    @overload
    def scan(
        self, texts: str | bytes | HostBatch | Series[object], overlapping: bool = True, whole_words: bool = False
    ) -> Matches[Ints]: ...
    def scan(
        self, texts: str | bytes | AnyBatch | Ragged[Any], overlapping: bool = True, whole_words: bool = False
    ) -> Answer:
        """Find every occurrence of a key in some texts.

        Parameters
        ----------
        texts : str, bytes, array_like or Strings
            One text, or a flat batch.
        overlapping : bool, default True
            If false, only the leftmost matches count, and of those that start together the longest.
        whole_words : bool, default False
            If true, a match must not be next to a letter, mark, digit or underscore.

        Returns
        -------
        Matches
            The `text`, `start`, `end` and `row` of each match. Offsets count characters in text, and bytes in bytes.
            With `fold`, they are those of the text as given, and a match covers whole characters with their marks.

        Raises
        ------
        TypeError
            If the keys are integers.
        ValueError
            If the batch is not flat, or a key is empty or longer than 4,096 bytes.
        MemoryError
            If the matches would not fit.

        Notes
        -----
        It costs at most one walk down the trie from each byte. In a long text, a filter rules out most of them.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["art", "cart"]).scan(["é cart", "arts"], overlapping=False)
        Matches(text=array([0, 1]), start=array([2, 0]), end=array([6, 3]), row=array([1, 0]))
        """
        layout = self._layout
        read = read_texts(layout, texts, "scan")
        if type(texts) in COMMON_TYPES and self._device == "cpu":  # nothing to move or to wrap
            return find_matches(cpu_backend(), layout, read, bool(overlapping), whole_words)
        with self._backend_of(layout, read, "texts") as backend:
            matches = find_matches(backend, layout, read, bool(overlapping), whole_words)
            return Matches(*(to_caller(backend, column, read) for column in matches))

    @overload
    def occurs_in(self, texts: str | bytes, *, whole_words: bool = False) -> np.bool: ...
    @overload
    def occurs_in(self, texts: Ragged[T], *, whole_words: bool = False) -> T: ...
    @overload
    def occurs_in(self, texts: BoolSeries[T], *, whole_words: bool = False) -> T: ...
    @overload
    def occurs_in(self, texts: HostBatch, *, whole_words: bool = False) -> NDArray[np.bool]: ...
    @per_query(one_each("texts", axes=1, answer=Spec(BOOL)))
    def occurs_in(self, texts: str | bytes | AnyBatch | Ragged[Any], *, whole_words: bool = False) -> Answer:
        """Tell whether any key occurs in each text.

        Parameters
        ----------
        texts : str, bytes, array_like or Strings
            One text, or a flat batch.
        whole_words : bool, default False
            As in `scan`.

        Returns
        -------
        bool or array of bool
            False for a null text.

        Raises
        ------
        TypeError, ValueError, MemoryError
            As for `scan`.

        Notes
        -----
        It costs at most as much as `extract`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["art"]).occurs_in(["modern art", "a cart", None], whole_words=True)
        array([ True, False, False])
        """
        layout = self._layout
        read = read_texts(layout, texts, "occurs_in")
        with self._backend_of(layout, read, "texts") as backend:
            flags = flag_matches(backend, layout, read, whole_words).reshape(read.shape)
            return with_index(to_caller(backend, flags, read), texts)

    @overload
    def extract(self, texts: str | bytes, *, whole_words: bool = False) -> Ints: ...
    @overload
    def extract(self, texts: Ragged[T], *, whole_words: bool = False) -> Ragged[T]: ...
    @overload
    def extract(self, texts: HostBatch | Series[object], *, whole_words: bool = False) -> Ragged[Ints]: ...
    @per_query(rows_for_each("texts", axes=1))
    def extract(self, texts: str | bytes | AnyBatch | Ragged[Any], *, whole_words: bool = False) -> Answer:
        """List the keys in each text: the leftmost matches, and of those that start together the longest.

        Parameters
        ----------
        texts : str, bytes, array_like or Strings
            One text, or a flat batch.
        whole_words : bool, default False
            As in `scan`.

        Returns
        -------
        Ragged or array of int64
            A list of rows for each text, from left to right, which is empty for a null. With ``repeats="keep"``, a
            match lists every row of its key. A single text returns one array.

        Raises
        ------
        TypeError, ValueError, MemoryError
            As for `scan`.

        Notes
        -----
        It costs at most as much as `scan`.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["York", "New York"]).extract(["New York, York", "Leeds"]).tolist()
        [[1, 0], []]
        """
        layout = self._layout
        read = read_texts(layout, texts, "extract")
        with self._backend_of(layout, read, "texts") as backend:
            rows, offsets = list_matches(backend, layout, read, whole_words)
            return lists_to_caller(backend, rows, offsets, read, single=not read.shape)

    @overload
    def replace(self, texts: str, replacements: Replacements, *, whole_words: bool = False) -> str: ...
    @overload
    def replace(self, texts: bytes, replacements: Replacements, *, whole_words: bool = False) -> bytes: ...
    @overload
    def replace(self, texts: tuple[T, ...], replacements: Replacements, *, whole_words: bool = False) -> list[T]: ...
    @overload
    def replace(self, texts: Texts, replacements: Replacements, *, whole_words: bool = False) -> Texts: ...
    @per_query(_replace_form)
    def replace(
        self, texts: str | bytes | AnyBatch | Ragged[Any], replacements: Replacements, *, whole_words: bool = False
    ) -> Answer:
        """Replace the matches that `extract` finds. A replacement is not searched again.

        Parameters
        ----------
        texts : str, bytes, array_like or Strings
            One text, or a flat batch.
        replacements : str, bytes, array_like or Strings
            One for all matches, or one for each row of the trie, removed rows included. A key takes that of its lowest
            row. A null leaves its match as it is.
        whole_words : bool, default False
            As in `scan`.

        Returns
        -------
        str, bytes, list, column or Strings
            The new texts, in the form of `texts`: a column keeps its library, name and index. A null stays a null.

        Raises
        ------
        TypeError
            If the keys are integers, or the keys, texts and replacements are not all text or all bytes.
        ValueError
            As for `scan`, and if there is not one replacement for each row.
        MemoryError
            If the answer would not fit.

        Notes
        -----
        It costs as much as `scan`, plus a copy of the texts. To read many replacements only once, pass a `Strings`.

        Examples
        --------
        >>> import warpwood as ww
        >>> places = ww.Trie(["York", "New York"], fold="case")
        >>> places.replace(["NEW YORK to york", None], ["YRK", "NYC"])
        ['NYC to YRK', None]
        """
        layout = self._layout
        read = read_texts(layout, texts, "replace")
        new = read_replacements(layout, read, replacements)
        with self._backend_for(layout, {"texts": read, "replacements": new}) as backend:
            return strings_like(backend, replace_matches(backend, layout, read, new, whole_words), read, texts)

    @overload
    def walk(self, prefixes: OneSequence) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def walk(self, prefixes: TensorSequences[T] | Series[T]) -> T: ...
    @overload
    def walk(self, prefixes: HostSequences) -> Ints: ...
    @traceable(one_each("prefixes", axes=1))
    def walk(self, prefixes: OneSequence | AnySequences) -> Answer:
        """Return the state at the end of each prefix of integers, for `step`, `mask` and `best_steps`.

        Parameters
        ----------
        prefixes : sequence of int, array_like or Ragged
            One prefix, or a batch of any shape.

        Returns
        -------
        int64 or array of int64
            An opaque number for each prefix, or -1 if no key starts with it. A state stays valid in copies and pickles
            of the trie, but not once keys are inserted or removed, nor in a trie that was loaded from a file.

        Raises
        ------
        TypeError
            If the keys or the prefixes are not integers.

        Notes
        -----
        It costs as much as `find`.

        Examples
        --------
        >>> import warpwood as ww
        >>> trie = ww.Trie([[4, 5], [4, 5, 6]])
        >>> trie.rows_at(trie.walk([[4], [4, 5], [9]]))
        array([-1,  0, -1])
        """
        return self._walk(require_integers(self._layout), prefixes, "prefixes", STATE)

    @overload
    def step(self, states: Integer, symbols: Integer) -> np.int64: ...
    @overload
    def step(self, states: Tensor[T] | Series[T], symbols: Integer | AnyBatch) -> T: ...
    @overload
    def step(self, states: HostBatch, symbols: HostBatch) -> Ints: ...
    @traceable(one_each("states", "symbols"))
    def step(self, states: Integer | AnyBatch, symbols: Integer | AnyBatch) -> Answer:
        """Advance each state by one symbol.

        Parameters
        ----------
        states : int or array_like
            From `walk` or `step`.
        symbols : int or array_like
            One for each state.

        Returns
        -------
        int64 or array of int64
            The next states. -1 stays -1, and so does anything that is not a state or a symbol.

        Raises
        ------
        TypeError
            If the keys, the states or the symbols are not integers.
        ValueError
            If the shapes differ, or a state on the host is from before an update.

        Notes
        -----
        It costs at most a binary search of the state's edges, and never synchronizes with a GPU.

        Examples
        --------
        >>> import warpwood as ww
        >>> trie = ww.Trie([[4, 5], [4, 5, 6]])
        >>> trie.rows_at(trie.step(trie.walk([[4], [4, 5], [9]]), [5, 6, 4]))
        array([ 0,  1, -1])
        """
        layout = require_integers(self._layout)
        given, more = read_states(layout, states), read_integers(symbols, "symbols")
        if given.shape != more.shape:
            raise ValueError(f"symbols has shape {more.shape}, but states has {given.shape}")
        caller = more if more.on_gpu else given
        caller.library.check_answer(INT64, layout.state_bound)
        with self._backend_for(layout, {"symbols": more, "states": given}) as backend:
            placed = as_positions(backend, given.values), as_positions(backend, more.values)
            return with_index(to_caller(backend, walk_kernels(backend).step(layout, *placed), caller), states, symbols)

    @overload
    def rows_at(self, states: Integer) -> np.int64: ...
    @overload
    def rows_at(self, states: Tensor[T] | Series[T]) -> T: ...
    @overload
    def rows_at(self, states: HostBatch) -> Ints: ...
    @traceable(one_each("states"))
    def rows_at(self, states: Integer | AnyBatch) -> Answer:
        """Return the row of the key that ends at each state.

        Parameters
        ----------
        states : int or array_like
            From `walk` or `step`.

        Returns
        -------
        int64 or array of int64
            The lowest row of each key, or -1 where none ends.

        Raises
        ------
        TypeError
            If the keys or the states are not integers.
        ValueError
            If a state on the host is from before an update.

        Notes
        -----
        It costs two reads per state, and never synchronizes with a GPU.

        Examples
        --------
        >>> import warpwood as ww
        >>> trie = ww.Trie([[4, 5], [4, 5, 6]])
        >>> trie.rows_at(trie.walk([[4, 5, 6], [4]]))
        array([ 1, -1])
        """
        layout = require_integers(self._layout)
        given = read_states(layout, states)
        with self._backend_of(layout, given, "states") as backend:
            rows = walk_kernels(backend).step(layout, as_positions(backend, given.values), None)
            return with_index(to_caller(backend, rows, given), states)

    @overload
    def mask(
        self,
        logits: Tensor[T],
        states: Integer | AnyBatch,
        eos: Integer | AnyBatch | None = None,
        out: T | None = None,
        *,
        where: bool | AnyBatch | None = None,
    ) -> T: ...
    @overload
    def mask(
        self,
        logits: HostBatch,
        states: Integer | AnyBatch,
        eos: Integer | AnyBatch | None = None,
        out: NDArray[Any] | None = None,
        *,
        where: bool | AnyBatch | None = None,
    ) -> NDArray[Any]: ...
    @traceable(mask_form)
    def mask(
        self,
        logits: AnyBatch,
        states: Integer | AnyBatch,
        eos: Integer | AnyBatch | None = None,
        out: object = None,
        *,
        where: bool | AnyBatch | None = None,
    ) -> Answer:
        """Set to -inf the logit of each symbol that cannot follow its row's state.

        Parameters
        ----------
        logits : array_like of float
            A row for each state, with a column for each symbol.
        states : int or array_like
            From `walk` or `step`.
        eos : int or array_like, optional
            Up to 31 symbols that end a sequence. They are legal where a key ends, and off the trie.
        out : array, optional
            Where the answer goes: an array like `logits`, which may be `logits` itself. It may be a view with gaps
            between its rows, such as ``buffer[:, :width]``.
        where : array_like of bool, optional
            One for each state. A row for which it is false is left as it is.

        Returns
        -------
        array
            Like `logits`, or `out` itself. torch's gradients flow through the legal logits.

        Raises
        ------
        TypeError
            If the keys are not integers, or the logits not floats.
        ValueError
            If the shapes do not agree, a symbol has no column, `out` is unsuitable, or a state on the host is from
            before an update.

        Notes
        -----
        It costs one pass over the logits, and never synchronizes with a GPU.

        Examples
        --------
        >>> import warpwood as ww
        >>> trie = ww.Trie([[1, 2]])
        >>> trie.mask([[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]], trie.walk([[1], [1, 2]]), eos=0)
        array([[-inf, -inf,  0.5],
               [ 0.5, -inf, -inf]])
        """
        layout = self._layout
        choice = NextSymbols(layout, logits, states, eos, where)
        with self._backend_for(layout, choice.inputs) as backend:
            return choice.mask(backend, out)

    @overload
    def best_steps(
        self, logits: Tensor[T], states: Integer | AnyBatch, k: SupportsIndex, eos: Integer | AnyBatch | None = None
    ) -> Steps[T, T]: ...
    @overload
    def best_steps(
        self, logits: HostBatch, states: Integer | AnyBatch, k: SupportsIndex, eos: Integer | AnyBatch | None = None
    ) -> Steps[NDArray[Any], Ints]: ...
    @traceable(best_steps_form)
    def best_steps(
        self, logits: AnyBatch, states: Integer | AnyBatch, k: SupportsIndex, eos: Integer | AnyBatch | None = None
    ) -> Answer:
        """Select the best legal symbols for each state: `mask` and `topk` in one.

        Parameters
        ----------
        logits : array_like of float
            A row for each state, with a column for each symbol.
        states : int or array_like
            From `walk` or `step`.
        k : int
            The number of symbols for each state.
        eos : int or array_like, optional
            As in `mask`.

        Returns
        -------
        values : array
            `k` logits for each state, best first, and -inf past the last legal symbol.
        symbols : array of int64
            Their symbols, and -1 past the last. Ties go to the lower symbol.

        Raises
        ------
        TypeError
            If the keys are not integers, or the logits not floats.
        ValueError
            If the shapes do not agree, a symbol has no column, or a state on the host is from before an update.

        Notes
        -----
        It reads only the logits of legal symbols, and never synchronizes with a GPU.

        Examples
        --------
        >>> import warpwood as ww
        >>> trie = ww.Trie([[0], [2]])
        >>> trie.best_steps([[0.1, 0.9, 0.5]], trie.walk([[]]), k=3).symbols
        array([[ 2,  0, -1]])
        """
        layout = self._layout
        choice = NextSymbols(layout, logits, states, eos)
        with self._backend_for(layout, choice.inputs) as backend:
            return choice.best(backend, read_count(k, "k"))

    @overload
    def insert(self, keys: OneSequence, weights: Number | None = None) -> np.int64: ...  # type: ignore[overload-overlap]
    @overload
    def insert(self, keys: TensorSequences[T] | Series[T], weights: AnyBatch | None = None) -> T: ...
    @overload
    def insert(self, keys: HostSequences | Set[object], weights: AnyBatch | None = None) -> Ints: ...
    @changes
    def insert(
        self, keys: OneSequence | AnySequences | Set[object], weights: Number | AnyBatch | None = None
    ) -> Answer:
        """Add keys, which take the next unused rows.

        Parameters
        ----------
        keys : key, array_like or set
            One key, or a batch of any shape. Each takes a row, even if it is null or merged into an earlier one.
        weights : number or array_like, optional
            One for each key, 1 by default. That of a merged key adds to its total. A float makes all weights float64.

        Returns
        -------
        int64 or array of int64
            The row of each key's entry: what `find` now returns, or with ``repeats="keep"`` its new row; -1 for a null.

        Raises
        ------
        TypeError, ValueError, OverflowError
            As for a new trie. The trie is then unchanged.

        Notes
        -----
        It costs a few steps for each symbol of the batch, and on a GPU a plain pass over the rows. Now and then
        it also rebuilds the trie, once earlier updates have done as much work. It makes all states invalid.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten"])
        >>> words.insert(["to", "tea"])
        array([2, 0])
        """
        layout = self._layout
        read = arguments.read_new_keys(keys, layout.index.row_count, layout.folding is not None)
        arguments.check_kind(layout, read, "keys")
        read.library.check_answer(INT64, layout.index.row_count + read.count)
        given = arguments.read_weights(weights, read)
        backend = self._backend_of(layout, read, "keys") if given is None else open_for(self._device, read, given)
        with backend:
            self._layout, rows = updates.insert(backend, layout, read, given)
            answer = to_caller(backend, rows.reshape(read.shape), read)
            backend.end_build()
        return with_index(answer, keys)

    @changes
    def remove(self, keys: OneSequence | AnySequences | Set[object]) -> int:
        """Remove every entry of these keys. Their rows are not used again.

        Parameters
        ----------
        keys : key, array_like or set
            One key, or a batch of any shape. Those that are not in the trie are ignored.

        Returns
        -------
        int
            The number of entries removed.

        Notes
        -----
        It costs as much as `insert`. If it removes anything, it makes all states invalid.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten"])
        >>> words.remove(["tea", "to"]), words.find(["tea", "ten"])
        (1, array([-1,  1]))
        """
        layout = self._layout
        read = arguments.read_queries(layout, arguments.in_order(keys), "keys")
        with self._backend_of(layout, read, "keys") as backend:
            self._layout = updates.remove(backend, layout, arguments.put_queries(backend, read, "keys"))
            backend.wait()
        return layout.index.automaton.entry_count - len(self)

    @changes
    def remove_rows(self, rows: Integer | AnyBatch | Ragged[Any]) -> int:
        """Remove the entries of these rows, and no other entry with the same key. The rows are not used again.

        Parameters
        ----------
        rows : int, array_like or Ragged
            Of any shape, and they may repeat. -1 is skipped, and any row of a merged key stands for its entry.

        Returns
        -------
        int
            The number of entries removed.

        Raises
        ------
        TypeError
            If the rows are not integers.
        ValueError
            If a row was never given, or its key was removed or is null. The trie is then unchanged.

        Notes
        -----
        It costs as much as `remove`. If it removes anything, it makes all states invalid.

        Examples
        --------
        >>> import warpwood as ww
        >>> towns = ww.Trie(["Springfield", "Springfield", "Salem"], repeats="keep")
        >>> towns.remove_rows([0]), towns.find(["Springfield"])
        (1, array([1]))
        """
        layout, batch = self._layout, read_rows(rows)[0]
        with self._backend_of(layout, batch, "rows") as backend:
            self._layout = updates.remove_rows(backend, layout, batch)
            backend.wait()
        return layout.index.automaton.entry_count - len(self)

    @changes
    def set_weights(self, rows: Integer | AnyBatch | Ragged[Any], weights: Number | AnyBatch) -> None:
        """Replace the weights of these rows' entries.

        Parameters
        ----------
        rows : int, array_like or Ragged
            Of any shape. -1 is skipped, and any row of a merged key stands for its entry.
        weights : number or array_like
            One for each row, or one for all. Of several for one entry, the last counts. A float makes all weights
            float64.

        Raises
        ------
        TypeError
            If the rows are not integers, or the weights not numbers.
        ValueError
            If a row was never given, its key was removed or is null, a weight is null or NaN, or the shapes differ. The
            trie is then unchanged.
        OverflowError
            If a weight does not fit.

        Notes
        -----
        It costs O(log n) for each row, plus a copy of O(sqrt n) numbers on the CPU and of the weights on a GPU. The
        trie takes no new row, and states stay valid.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten"], weights=[5, 9])
        >>> words.set_weights([0], [20])
        >>> words.complete("te", 2)
        array([0, 1])
        """
        self._change_weights(rows, weights, adds=False)

    @changes
    def add_weights(self, rows: Integer | AnyBatch | Ragged[Any], weights: Number | AnyBatch) -> None:
        """Add to the weights of these rows' entries.

        Parameters
        ----------
        rows : int, array_like or Ragged
            As in `set_weights`.
        weights : number or array_like
            One for each row, or one for all. Several for one entry are all added, in order.

        Raises
        ------
        TypeError, ValueError, OverflowError
            As for `set_weights`, and if a sum does not fit or is NaN. The trie is then unchanged.

        Notes
        -----
        It costs as much as `set_weights`.

        Examples
        --------
        >>> import warpwood as ww
        >>> words = ww.Trie(["tea", "ten"])
        >>> words.add_weights(words.find(["ten", "to", "ten"]), 1)
        >>> words.weights_at([0, 1])
        array([1, 3])
        """
        self._change_weights(rows, weights, adds=True)

    def ref(self) -> Ref:
        """Return the trie as an argument of your own Numba function or CUDA kernel.

        Returns
        -------
        Ref
            With ``root()``, ``step(state, symbol)`` and ``row_at(state)``. Text goes a byte of UTF-8 at a time.
            It sees no later update.

        Raises
        ------
        ValueError
            If the trie folds its keys.

        Notes
        -----
        It copies nothing, and waits for the GPU. In CUDA its type is ``warpwood::TrieRef``.

        Examples
        --------
        >>> import numba, warpwood as ww
        >>> find_one_byte = numba.njit(lambda trie, byte: trie.row_at(trie.step(trie.root(), byte)))
        >>> find_one_byte(ww.Trie(["ab", "a"]).ref(), ord("a"))
        1
        """
        layout = self._layout
        if layout.folding is not None:
            raise ValueError("a Trie that folds its keys has no ref; build one from keys that are folded already")
        with self._own_backend() as backend:
            backend.wait()
            return trie_refs(backend).ref(layout)

    def to_dot(self, most_nodes: SupportsIndex = MOST_NODES) -> str:
        """Draw the first keys as Graphviz source, text a character at a time.

        Parameters
        ----------
        most_nodes : int, optional
            About the most nodes to draw. What is left out is counted.

        Returns
        -------
        str
            The source. A key's node shows its lowest row, and with `fold` the keys are drawn folded.

        Raises
        ------
        ValueError
            If `most_nodes` is negative.

        Notes
        -----
        It reads only the keys that it draws.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.Trie(["tea", "to"]).to_dot().startswith("digraph")
        True
        """
        layout, most, drawing = self._layout, read_count(most_nodes, "most_nodes"), Drawing()
        with self._own_backend() as backend:
            keys, rows = first_keys(backend, layout, most + 1)
        join: Any = {"text": "".join, "bytes": b"".join}.get(layout.kind or "", list)
        drawing.add_trie(
            [[bytes([byte]) for byte in key[:most]] if isinstance(key, bytes) else key[:most] for key in keys],
            rows,
            most,
            lambda prefixes: self._walk(layout, list(map(join, prefixes)), "prefixes", WalkMode.COUNT),
        )
        return drawing.source()

    @replayed
    def _mask_with_floor(self, logits: Any, states: Any, eos: Any, floor: float) -> Any:
        """Like `mask`, but also clamps the legal logits to a negative `floor`. None may have a gradient."""
        layout = self._layout
        choice = NextSymbols(layout, logits, states, eos)
        with self._backend_for(layout, choice.inputs) as backend:
            return choice.mask(backend, None, floor)

    def _change_weights(self, rows: Any, weights: Any, adds: bool) -> None:
        layout, batch = self._layout, read_rows(rows)[0]
        given = arguments.read_row_weights(weights, batch)
        with self._backend_for(layout, {"rows": batch, "weights": given}) as backend:
            ranks = updates.ranks_of_entries(backend, layout, batch)
            if ranks.size:
                self._layout = change_weights(backend, layout, ranks, given, adds)
                backend.wait()

    def _walk(self, layout: TrieLayout[Any], data: Any, name: str, mode: WalkMode) -> Any:
        read = read_keys(data, name)
        if read.kind != layout.kind:
            arguments.check_kind(layout, read, name)
        if type(data) in COMMON_TYPES and self._device == "cpu":  # nothing to move or to wrap
            return walk(cpu_backend(), layout, read, name, mode)
        read.library.check_answer(INT64, layout.state_bound if mode is STATE else layout.index.row_count + 1)
        with self._backend_of(layout, read, name) as backend:
            answers = to_caller(backend, walk(backend, layout, read, name, mode), read)
        return answers if read.source is not None else with_index(answers, data)

    def _compact(self, backend: Backend[Any]) -> None:
        layout = entry_kernels(backend).join_pieces(self._layout)
        automaton = replace(layout.index.automaton, shortcuts=None, shortcut_slots=0, shortcut_edges=0, full_degree=0)
        spellings = live_spellings(backend, layout.spellings, layout.index)
        self._layout = replace(
            layout, index=replace(layout.index, automaton=automaton), spellings=spellings, derived={}
        )

    def _on_host(self, compact: bool) -> Self:
        snapshot = super()._on_host(compact)
        if compact and snapshot._layout.index.is_updated:
            snapshot._layout = replace(snapshot._layout, index=saved.without_old_edges(snapshot._layout.index))
        return snapshot

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._device != "cpu":
            with self._own_backend() as backend:
                self._layout = replace(self._layout, index=build_kernels(backend).add_shortcuts(self._layout.index))
                backend.wait()

    def _content(self) -> Content:
        return saved.trie_content(self._layout)

    def _restore(self, content: Content) -> None:
        self._layout = saved.restore_trie(content)

    def _verify(self) -> None:
        saved.verify_trie(self._layout)
