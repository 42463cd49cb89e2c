"""The entries within a few edits of each query, nearest first, then heaviest, then by row.

A search goes depth first, and takes along the states of the query's Levenshtein automaton: a row of bits for each
number of edits, as in Wu and Manber (1992). Three edits cannot take a match more than three characters off the
diagonal, so a row has a bit for each of seven diagonals, and all rows fit one word however long the query is. A subtree
is left when no bit is set. A child that holds over half of its parent's entries is visited last, in its parent's frame,
so that the stack never passes 32 frames however deep the trie is.

Most of the work is near the root, where every edge is within reach. So a large batch is searched twice, as in Mihov and
Schulz (2004): forward with few edits allowed in the first half of the query, and in a trie of the reversed keys with
few allowed in the second half. The two allowances add up to one less than the edits, so every match meets one of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple

import numpy as np

from warpwood.arrays.hints import T
from warpwood.arrays.limits import available_memory, require_memory
from warpwood.arrays.memory import INT64, A, device_of
from warpwood.core.strings.keys import take_keys
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, concatenate_each, offsets_and_total, ranges, sort_by, without_nulls
from warpwood.tries.trie.build import index_keys, spell_all
from warpwood.tries.trie.fold import fold_keys
from warpwood.tries.trie.kernels import entry_kernels, fuzzy_kernels, ranking_kernels
from warpwood.tries.trie.layout import KeyIndex, Tolerance, TrieLayout

# Queries are searched in parts with about this many hits. More take more memory; fewer leave a GPU idle.
PART_HITS = {False: 1 << 20, True: 1 << 24}
FIRST_GUESS = 64  # hits for each query, until a part has shown how many there are
ENTRIES_PER_QUERY = {0: 0, 1: 8, 2: 128, 3: 1024}  # by edits: entries of the reversed trie that one query pays for
ANSWER_BYTES = 32  # a row and a distance, in parts and then joined
HIT_BYTES = 128  # while they are sorted
# The size of an answer is estimated from this many queries. The largest few are left out, so as to err low.
SAMPLE, LARGEST = 64, 4
ADVICE = "pass a smaller k or max_distance, or fewer queries in one call"


class Similar(NamedTuple, Generic[T]):
    """The answer of `Trie.fuzzy`: two lists for each query, nearest first, then heaviest, then by row.

    Attributes
    ----------
    rows : Ragged or array of int64
        The rows of the keys.
    distances : Ragged or array of int64
        The number of edits to each.

    Examples
    --------
    >>> import warpwood as ww
    >>> rows, distances = ww.Trie(["tea", "ten"]).fuzzy(["tea", "x"], max_distance=1)
    >>> rows.tolist(), distances.tolist()
    ([[0, 1], []], [[0, 1], []])
    """

    rows: T
    distances: T


class NearLists(NamedTuple, Generic[A]):
    """Lists of entries, one for each query."""

    rows: A
    distances: A
    offsets: A


class Hits(NamedTuple, Generic[A]):
    """Ranges of ranks, each at one distance from one query."""

    queries: A
    distances: A
    ranks: A
    counts: Any = None  # None if each range is one entry


def find_near(
    backend: Backend[A], layout: TrieLayout[A], queries: Keys[A], tolerance: Tolerance, k: int
) -> NearLists[A]:
    search, device = _Search(backend, layout, tolerance, k), device_of(layout.index.rows)
    queries = fold_keys(backend, layout, queries)
    most = ANSWER_BYTES * queries.count * min(k, layout.index.automaton.entry_count)
    may_not_fit = queries.count > SAMPLE * LARGEST and most > available_memory(device, most)
    with require_memory("the near keys", ADVICE, device, ANSWER_BYTES * search.estimate(queries) if may_not_fit else 0):
        return search.run(queries)


@dataclass(slots=True)
class _Search(Generic[A]):
    backend: Backend[A]
    layout: TrieLayout[A]
    tolerance: Tolerance
    k: int

    def estimate(self: _Search[Any], queries: Keys[Any]) -> int:
        """Estimates the number of entries in the answer, from a sample of queries that are on the host."""
        chosen = np.random.default_rng(0).integers(queries.count, size=SAMPLE)
        nulls = None if queries.nulls is None else queries.nulls[chosen]
        sample = take_keys(self.backend, queries, without_nulls(self.backend, chosen, nulls))
        lengths = np.diff(self.run(sample.with_nulls(nulls)).offsets)
        return int(np.sort(lengths)[:-LARGEST].sum() / SAMPLE * queries.count)

    def run(self, queries: Keys[A]) -> NearLists[A]:
        backend, sides = self.backend, self._sides(queries.count)
        budget, device = PART_HITS[backend.is_gpu], device_of(self.layout.index.rows)
        parts: list[NearLists[A]] = []
        start, kept, hits_per_query = 0, 0, float(FIRST_GUESS)
        while start < queries.count:
            part = range(start, min(start + max(int(budget / hits_per_query), 1), queries.count))
            room = int(1.5 * hits_per_query * len(part)) + FIRST_GUESS
            with require_memory("the near keys", ADVICE, device, HIT_BYTES * room + ANSWER_BYTES // 2 * kept):
                near, needed = self._try_part(sides, queries, part, room)
            hits_per_query = max(needed / len(part), hits_per_query / 2, 1)
            if near is not None and len(part) == queries.count:
                return near
            if near is not None:
                parts.append(near._replace(offsets=backend.primitives.add(near.offsets[1:], kept)))
                start, kept = part.stop, kept + near.rows.size
        first = NearLists(backend.primitives.arange(0), backend.primitives.arange(0), backend.primitives.arange(1))
        return NearLists(*concatenate_each(backend, [first, *parts]))

    def _sides(self, count: int) -> list[tuple[KeyIndex[A], Tolerance]]:
        """Returns the searches to run: one, or a forward and a backward one that together find the same."""
        layout, tolerance, edits = self.layout, self.tolerance, self.tolerance.edits
        is_repaid = count * ENTRIES_PER_QUERY[edits] > layout.index.automaton.entry_count
        if tolerance.of_prefixes or not edits or not (is_repaid or "reversed" in layout.derived):
            return [(layout.index, tolerance)]
        forward = tolerance._replace(early_edits=edits // 2)
        backward = tolerance._replace(early_edits=(edits - 1) // 2, backward=True)
        return [(layout.index, forward), (self._reversed_index(), backward)]

    def _reversed_index(self) -> KeyIndex[A]:
        """Returns the trie of reversed keys, whose rows are the trie's own ranks. It is kept until the next update."""
        backend, layout = self.backend, self.layout
        if "reversed" not in layout.derived:
            keys = spell_all(backend, layout.index.automaton)
            keys = replace(keys, symbols=backend.put(fuzzy_kernels(backend).reverse(keys, self.tolerance.is_text)))
            index = index_keys(backend, keys, layout.index.automaton.labels.dtype, layout.keeps_repeats)
            backend.wait()
            layout.derived["reversed"] = replace(index, ranks=None)  # type: ignore[arg-type]  # no search reads them
        kept: KeyIndex[A] = layout.derived["reversed"]
        return kept

    def _try_part(
        self, sides: list[tuple[KeyIndex[A], Tolerance]], queries: Keys[A], part: range, room: int
    ) -> tuple[NearLists[A] | None, int]:
        """Returns the answer, or None if its hits and their entries do not fit in `room`, and the room they need."""
        backend, primitives, found = self.backend, self.backend.primitives, []
        for index, tolerance in sides:
            columns, total = fuzzy_kernels(backend).search(index.automaton, queries, part, tolerance, room)
            if total > room:
                return None, total
            columns = columns.reshape(-1)
            hits = Hits(*[columns[start : start + total] for start in range(0, 4 * room, room)])
            if tolerance.backward:
                hits = hits._replace(ranks=primitives.take_rows(index.rows, hits.ranks))
            found.append(hits)
        needed = max(hits.ranks.size for hits in found)
        hits = found[0] if len(found) == 1 else Hits(*concatenate_each(backend, found))

        if self.tolerance.of_prefixes or self.layout.keeps_repeats:
            offsets, total = offsets_and_total(backend, primitives.minimum(hits.counts, self.k))
            needed = max(needed, total // len(sides))
            if needed > room:
                return None, needed
            hits = self._best_entries(hits, offsets, total)
        if self.tolerance.of_prefixes or len(sides) > 1:
            hits = _nearest_only(backend, hits)
        return self._first_k(hits, len(part)), needed

    def _best_entries(self, hits: Hits[A], offsets: A, total: int) -> Hits[A]:
        """Returns each range's best entries. Those of a nearer range within it may displace some, but rank first."""
        primitives = self.backend.primitives
        ranks = ranking_kernels(self.backend).best(self.layout, (hits.ranks, hits.counts), offsets, total, True)
        sources = primitives.expand(offsets, total, None)
        return Hits(primitives.take(hits.queries, sources), primitives.take(hits.distances, sources), ranks)

    def _first_k(self, hits: Hits[A], count: int) -> NearLists[A]:
        """Returns the first k entries of each of `count` queries."""
        backend, primitives, entries = self.backend, self.backend.primitives, entry_kernels(self.backend)
        rows, lightness = entries.rows_at(self.layout.index, hits.ranks), []
        if self.layout.ranking.codes is not None:
            lightness = [primitives.encode(entries.codes_at(self.layout, hits.ranks, 0), reverse=True)]
        groups = hits.distances if count == 1 else primitives.pair(hits.queries, hits.distances)
        order = sort_by(backend, groups, *lightness, rows)
        if count == 1:
            chosen = order[: self.k]
            offsets = primitives.arange(2, step=chosen.size)
        else:
            starts, lengths = _runs(backend, primitives.take(hits.queries, order), count)
            chosen, offsets = ranges(backend, starts, primitives.minimum(lengths, self.k))
            chosen = order if chosen.size == order.size else primitives.take(order, chosen)
        return NearLists(primitives.take(rows, chosen), primitives.take(hits.distances, chosen), offsets)


def _nearest_only(backend: Backend[A], hits: Hits[A]) -> Hits[A]:
    """Returns one hit for each query and entry."""
    primitives = backend.primitives
    pairs = primitives.pair(hits.queries, hits.ranks)
    order = sort_by(backend, pairs, hits.distances)
    kept = primitives.take(order, primitives.nonzero(primitives.run_starts(primitives.take(pairs, order))))
    return Hits(*(primitives.take(column, kept) for column in (hits.queries, hits.distances, hits.ranks)))


def _runs(backend: Backend[A], numbers: A, count: int) -> tuple[A, A]:
    """Returns where each number below `count` starts among the sorted `numbers`, and how often it occurs."""
    primitives = backend.primitives
    firsts = primitives.nonzero(primitives.run_starts(numbers))
    ends = concatenate(backend, [firsts, primitives.full(1, numbers.size, INT64)])[1:]
    starts, lengths = primitives.full(count, 0, INT64), primitives.full(count, 0, INT64)
    present = primitives.take(numbers, firsts)
    primitives.scatter(firsts, present, starts)
    primitives.scatter(primitives.subtract(ends, firsts), present, lengths)
    return starts, lengths
