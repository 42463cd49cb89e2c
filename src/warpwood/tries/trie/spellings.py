"""The keys of a folded trie as they were given. Rows that repeat a spelling share one copy of it."""

from __future__ import annotations

from warpwood.arrays.memory import BOOL, UINT8, A
from warpwood.core.labels.columns import Column
from warpwood.core.labels.labels import Labels
from warpwood.core.strings.keys import copy_keys, offsets_of, take_keys
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, distinct, narrowed, offsets_and_total, widened_rows, without_nulls
from warpwood.tries.trie.kernels import entry_kernels
from warpwood.tries.trie.layout import KeyIndex, Spellings, TrieLayout
from warpwood.tries.trie.room import GROWTH, OWNS_SPELLINGS, with_room


def build_spellings(backend: Backend[A], keys: Keys[A], index: KeyIndex[A]) -> Spellings[A]:
    """Keeps `keys`, one for each row. It removes repeats only if most rows have no entry of their own."""
    if not 0 < 2 * index.automaton.entry_count < keys.count:
        return Spellings.of(keys, narrowed(backend, backend.primitives.arange(keys.count)))
    labels, numbers = Labels().extended(backend, _as_column(keys))
    return Spellings.of(labels.at(backend, backend.primitives.arange(len(labels))), narrowed(backend, numbers))


def append_spellings(backend: Backend[A], layout: TrieLayout[A], keys: Keys[A], ranks: A) -> Spellings[A]:
    """Adds a row for each key. `ranks` are the entries that the keys fold to: only those can be spelled the same."""
    primitives, old, is_owned = backend.primitives, layout.spellings, layout.derived.pop(OWNS_SPELLINGS, False)
    assert old is not None
    numbers, texts = _number_spellings(backend, old, keys, entry_kernels(backend).rows_at(layout.index, ranks))
    if texts.count and ranks.size and not layout.keeps_repeats:  # a row that was merged may have that spelling
        index = entry_kernels(backend).join_pieces(layout).index
        is_wanted = _flags(backend, ranks, index.automaton.entry_count)
        rows = primitives.nonzero(primitives.take(is_wanted, widened_rows(backend, index.ranks), False))
        numbers, texts = _number_spellings(backend, old, keys, rows)

    def append(array: A, used: int, more: A) -> A:
        longer = with_room(backend, array, used, used + more.size, used // GROWTH, is_owned)
        backend.copy(more, longer[used:])
        return longer

    ends = primitives.add(offsets_of(backend, texts)[1:], old.symbol_count)
    return Spellings(
        append(old.symbols, old.symbol_count, texts.symbols),
        append(old.offsets, old.text_count + 1, ends),
        append(old.numbers, layout.index.row_count, narrowed(backend, numbers)),
        old.symbol_count + texts.symbols.size,
        old.text_count + texts.count,
    )


def _number_spellings(backend: Backend[A], old: Spellings[A], keys: Keys[A], rows: A) -> tuple[A, Keys[A]]:
    """Returns the number of each key's text, which is that of one of these rows or a new one, and the new texts."""
    primitives = backend.primitives
    known = distinct(backend, primitives.take_rows(old.numbers, rows))
    labels = Labels.of(backend, "text", take_keys(backend, old.texts, known))
    labels, found = labels.extended(backend, _as_column(keys))
    new_count = len(labels) - known.size
    numbers = primitives.take(concatenate(backend, [known, primitives.arange(new_count, old.text_count)]), found, -1)
    return numbers, copy_keys(backend, labels.at(backend, primitives.arange(new_count, known.size)))


def live_spellings(backend: Backend[A], spellings: Spellings[A] | None, index: KeyIndex[A]) -> Spellings[A] | None:
    """Returns the spellings without the text of removed keys, or any bytes that a null key had."""
    if spellings is None:
        return None
    primitives = backend.primitives
    is_gone = primitives.is_below(widened_rows(backend, index.ranks), 0)
    numbers = without_nulls(backend, widened_rows(backend, spellings.numbers[: index.row_count]), is_gone)
    is_used = _flags(backend, numbers, spellings.texts.count)
    new_numbers, used_count = offsets_and_total(backend, is_used.view(UINT8))
    texts = spellings.texts
    if used_count < texts.count:
        texts = take_keys(backend, texts, primitives.nonzero(is_used))
    return Spellings.of(texts, narrowed(backend, primitives.take(new_numbers, numbers, -1)))


def spellings_at(backend: Backend[A], spellings: Spellings[A], rows: A) -> Keys[A]:
    """Returns the spelling of each row. A row of -1 becomes the empty string."""
    return take_keys(backend, spellings.texts, backend.primitives.take_rows(spellings.numbers, rows))


def spellings_by_row(backend: Backend[A], spellings: Spellings[A], row_count: int) -> Keys[A]:
    if spellings.texts.count == row_count:  # each row has a text of its own, and they are in order
        return spellings.texts
    return spellings_at(backend, spellings, backend.primitives.arange(row_count))


def _as_column(keys: Keys[A]) -> Column:
    return Column("keys", "text", (keys.count,), keys, keys.nulls)


def _flags(backend: Backend[A], positions: A, count: int) -> A:
    """Returns `count` bools, set at these positions. A position of -1 is skipped."""
    flags = backend.primitives.full(count, False, BOOL)
    backend.primitives.scatter(backend.primitives.full(positions.size, True, BOOL), positions, flags)
    return flags
