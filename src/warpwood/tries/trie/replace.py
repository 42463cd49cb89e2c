"""Replaces the leftmost-longest matches of a trie's keys in text."""

from __future__ import annotations

from typing import Any

from warpwood.arrays.limits import check_length, require_memory
from warpwood.arrays.memory import A, device_of
from warpwood.core.strings.keys import offsets_of, put_keys
from warpwood.core.strings.read import read_keys
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import offsets_and_total
from warpwood.tries.trie.kernels import replace_kernels
from warpwood.tries.trie.layout import MAX_ROWS, Edits, TrieLayout
from warpwood.tries.trie.scan import find_spans


def read_replacements(layout: TrieLayout[A], texts: Sequences, replacements: Any) -> Sequences:
    kind, count = layout.kind or texts.kind, layout.index.row_count
    if not isinstance(replacements, str | bytes | bytearray | memoryview):
        check_length(replacements, "replacements", MAX_ROWS, f"the trie has {count:,} rows")
    read = read_keys(replacements, "replacements")
    if read.kind == "integer sequences" or (kind and read.kind and read.kind != kind):
        raise TypeError(f"replacements holds {read.kind}, but must hold {kind or 'text or bytes'}")
    if read.shape not in ((), (count,)):
        found = f"{read.count:,} items" if len(read.shape) == 1 else f"shape {read.shape}"
        raise ValueError(f"replacements has {found}, but must be one string, or one for each of the {count:,} rows")
    return read


def replace_matches(
    backend: Backend[A], layout: TrieLayout[A], texts: Sequences, replacements: Sequences, whole_words: bool
) -> Keys[A]:
    primitives, new = backend.primitives, put_keys(backend, replacements)
    given, (_, starts, ends, rows) = find_spans(backend, layout, texts, False, whole_words)
    if not replacements.shape:
        rows = primitives.arange(rows.size, step=0)
    if new.nulls is not None:
        kept = primitives.nonzero(
            primitives.blank(primitives.full(rows.size, 1, rows.dtype), primitives.take(new.nulls, rows), 0)
        )
        starts, ends, rows = (primitives.take(column, kept) for column in (starts, ends, rows))

    bounds = offsets_of(backend, new)
    sources = primitives.take(bounds, rows)
    lengths = primitives.subtract(primitives.take(bounds[1:], rows), sources)
    shifts, growth = offsets_and_total(backend, primitives.subtract(lengths, primitives.subtract(ends, starts)))
    size = given.symbol_count + growth
    with require_memory("the new texts", "replace less text at a time", device_of(shifts), size):
        return replace_kernels(backend).apply(given, Edits(starts, ends, shifts, sources, new.symbols), size)
