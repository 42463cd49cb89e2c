"""A growing set of distinct labels, numbered from 0 in the order of their first appearance."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from warpwood.arrays.memory import BOOL, FLOAT64, INT64, UINT64, A, DType, HostArray, position
from warpwood.arrays.order import widest
from warpwood.core.invariants import expect, expect_array
from warpwood.core.labels.columns import Column
from warpwood.core.labels.kernels import label_kernels
from warpwood.core.labels.layout import VACANT, Chunks, HashTable
from warpwood.core.strings.keys import join_keys
from warpwood.core.strings.sequences import Keys, to_arrow_strings
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, copy_of, exactly, item_at, without_nulls
from warpwood.files.content import Content, lists_as_tensors

NUMBERS, STRINGS = ("integers", "floats"), ("text", "bytes")
TIMES = ("naive times", "zoned times", "durations", "durations in months or years")
MAX_LABELS = 2**31 - 1
SLOTS_PER_LABEL = 2  # fewer make a table smaller, and its probes longer
SPARE_SLOTS = 1 << 14  # so that a small table is sparse, and a probe of it seldom mispredicted
# A column most often has few distinct labels. So a table that stays in the cache is tried first, until it proves full.
TRIAL_SLOTS, TRIAL_PROBES = 1 << 16, 64
SAMPLE = 1 << 16  # the first labels of a long column, among which most of its distinct ones tend to be
GROWTH = 4  # while more than one in so many of those are new, a sample so many times as long is taken
FEW = 1024  # so few labels are always rebuilt whole
SMALLEST_BATCH = 32  # fewer new labels than this cost as much to add as this many


@dataclass(frozen=True)
class Labels:
    """A label's number is its position in the tables, taken end to end. There are at most two.

    Batches of m new labels rebuild only the small second table, which is merged into the n labels of the first when it
    nears sqrt(m * n). Then the small rebuilds and the large cost about the same.
    """

    kind: str | None = None
    tables: tuple[HashTable[Any], ...] = ()

    def __len__(self) -> int:
        return sum(count_of(table.labels) for table in self.tables)

    @classmethod
    def of(cls, backend: Backend[A], kind: str | None, labels: A | Keys[A]) -> Labels:
        """Number the labels in the order given. They are not copied, and numbers must be 64 bits wide."""
        return cls(kind, (_hashed(backend, labels),) if kind else ())

    def find(self, backend: Backend[A], column: Column) -> A:
        """Return the flat int64 number of each label, or -1 if it is null or unknown."""
        if column.codes is not None:
            return backend.primitives.take(self.find(backend, replace(column, codes=None)), column.codes, -1)
        if column.kind and self.kind and column.kind != self.kind and {column.kind, self.kind} != set(NUMBERS):
            raise TypeError(f"{column.name} holds {column.kind}, but the stored labels are {self.kind}")
        if not self.tables or column.kind is None:
            return backend.primitives.full(count_of(column.labels), -1, INT64)
        queries, misfits = column.labels, None
        if self.kind not in STRINGS:
            dtype = self.tables[0].labels.dtype
            queries, misfits = backend.convert(_convertible(backend, queries, dtype), dtype)
        numbers: Any = None
        first = 0
        for table in self.tables:
            numbers = label_kernels(backend).look_up(table, queries, first, numbers)
            first += count_of(table.labels)
        return without_nulls(backend, without_nulls(backend, numbers, misfits), column.nulls)

    def extended(self, backend: Backend[A], column: Column) -> tuple[Labels, A]:
        """Return a set that has the column's labels too, and the number of each entry in it."""
        if column.codes is not None:
            labels, by_category = self.extended(backend, _used_categories(backend, column))
            return labels, backend.primitives.take(by_category, column.codes, -1)
        known, sample = self, SAMPLE
        while sample < count_of(column.labels):
            before, known = len(known), known.including(backend, column.head(sample))
            if GROWTH * (len(known) - before) <= sample:
                break
            sample *= GROWTH
        numbers = known.find(backend, column) if known.tables else None
        labels = known.including(backend, column, numbers)
        if numbers is None:
            return labels, labels.find(backend, column)
        if labels is not known:
            places = _unknown_places(backend, column, numbers)
            rest = replace(column, labels=_take(backend, column.labels, places), nulls=None)
            backend.primitives.scatter(labels.find(backend, rest), places, numbers)
        return labels, numbers

    def including(self, backend: Backend[A], column: Column, numbers: A | None = None) -> Labels:
        """Return a set that has the column's labels too. Pass `numbers` if `find` has already returned them."""
        new, places = column.labels, None
        if column.kind is None:
            return self
        if self.tables or column.nulls is not None:
            places = _unknown_places(backend, column, self.find(backend, column) if numbers is None else numbers)
            new = _take(backend, new, places) if places.size else None
        if new is None or not count_of(new):
            return self
        if column.kind not in STRINGS:
            new = self._widened(backend, new, column, places)
        new = _distinct(backend, new)
        if (count := len(self) + count_of(new)) > MAX_LABELS:
            raise ValueError(f"{column.name} makes {count:,} distinct labels; the limit is {MAX_LABELS:,}")
        return self._with_new(backend, self.kind or column.kind, new, count_of(column.labels))

    def at(self, backend: Backend[A], numbers: A) -> Any:
        """Return the labels that have these numbers, as an array or `Keys`. The set must not be empty."""
        return _take(backend, _join(backend, [table.labels for table in self.tables]), numbers)

    def only(self, backend: Backend[A], numbers: A) -> Labels:
        """Keep only the labels that have these distinct numbers, and renumber them in that order."""
        return Labels.of(backend, self.kind, self.at(backend, numbers)) if self.tables else self

    def in_order(self, backend: Backend[A]) -> Labels:
        """Renumber the labels in sorted order."""
        if not self.tables:
            return self
        labels = _join(backend, [table.labels for table in self.tables])
        sort = label_kernels(backend).sort_strings if isinstance(labels, Keys) else backend.primitives.argsort
        return Labels.of(backend, self.kind, _take(backend, labels, sort(labels)))

    def content(self, name: str) -> Content:
        """Return what a saved file holds. The labels must be on the CPU."""
        if not self.tables:
            return Content({f"{name}.kind": None})
        labels = _join(open_backend("cpu"), [table.labels for table in self.tables])
        settings = {f"{name}.kind": self.kind}
        if self.kind in STRINGS:
            return Content(settings, lists_as_tensors(name, labels.symbols, labels.offsets))
        unit = {f"{name}.dtype": str(labels.dtype)} if self.kind in TIMES else {}
        return Content(settings | unit, {name: labels})

    @classmethod
    def restored(cls, content: Content, name: str) -> Labels:
        kind = content.choice(f"{name}.kind", None, *NUMBERS, *TIMES, *STRINGS)
        if kind is None:
            return cls()
        labels: HostArray | Keys[HostArray]
        if kind == "integers":
            labels = content.tensor(name, INT64, UINT64)
        elif kind == "floats":
            labels = content.tensor(name, FLOAT64)
        elif kind in TIMES:
            labels = content.tensor(name, content.dtype_and_kind(f"{name}.")[0])
        else:
            symbols, offsets = content.lists(name)
            labels = Keys(symbols, offsets, 0, offsets.size - 1, None)
            to_arrow_strings(kind, symbols, offsets, None).validate(full=True)  # text must be UTF-8
        expect(count_of(labels) <= MAX_LABELS, "labels are within their limit")
        restored = cls.of(open_backend("cpu"), kind, labels)
        expect((restored.tables[0].slots != VACANT).sum() == len(restored), "labels are distinct")
        return restored

    def verify(self) -> None:
        """Check the invariants. The labels must be on the CPU."""
        backend = open_backend("cpu")
        for table in self.tables:
            held, count = expect_array(table.slots, UINT64), count_of(table.labels)
            held = held[held != VACANT]
            expect(held.size == count < table.slots.size, "each label has a slot, and one is vacant")
            expect(held & 0xFFFFFFFF < count, "slots hold labels")
            found = label_kernels(backend).look_up(table, table.labels, 0, None)
            expect(found == backend.primitives.arange(count), "each label is found")

    def _widened(self, backend: Backend[A], new: A, column: Column, places: A | None) -> A:
        """Convert new labels, from these positions of the column, to the dtype that the first column set."""
        dtype = self.tables[0].labels.dtype if self.tables else widest(new.dtype)
        wide, changed = exactly(backend, _convertible(backend, new, dtype), dtype)
        if changed is not None:
            assert places is not None
            where = position(item_at(backend, places, changed), column.shape)
            raise OverflowError(f"{column.name}{where} does not fit in {dtype}, the dtype of the labels")
        return wide

    def _with_new(self, backend: Backend[A], kind: str | None, new: A | Keys[A], asked: int) -> Labels:
        """`asked` labels were read to find the new ones. If they outnumber the stored, a whole rebuild adds little."""
        if not self.tables:
            return Labels.of(backend, kind, new)
        large, *small = self.tables
        recent, size = _join(backend, [*(table.labels for table in small), new]), count_of(large.labels)
        if size > max(FEW, asked) and 2 * count_of(recent) ** 2 < max(count_of(new), SMALLEST_BATCH) * size:
            return Labels(kind, (large, _hashed(backend, recent)))
        return Labels.of(backend, kind, _join(backend, [large.labels, recent]))


def count_of(labels: A | Keys[A] | Chunks) -> int:
    return labels.count if isinstance(labels, Keys | Chunks) else labels.size


def own_copy(backend: Backend[A], labels: A | Keys[A]) -> A | Keys[A]:
    """Copy a caller's labels into the form that `Labels.of` takes."""
    if isinstance(labels, Keys):
        return _take(backend, labels, backend.primitives.arange(labels.count))
    return backend.put(copy_of(backend, backend.convert(labels, UINT64 if labels.dtype == UINT64 else INT64)[0]))


def _convertible(backend: Backend[A], labels: A, dtype: DType) -> A | HostArray:
    """Move times to the host if their unit must change, since only the host converts units."""
    return backend.fetch(labels) if labels.dtype.kind in "mM" and labels.dtype != dtype else labels


def _unknown_places(backend: Backend[A], column: Column, numbers: A) -> A:
    primitives = backend.primitives
    return primitives.nonzero(primitives.is_below(without_nulls(backend, numbers, column.nulls, fill=0), 0))


def _used_categories(backend: Backend[A], column: Column) -> Column:
    """Return the categories as a column, with a null for each unused one, so that it is not stored."""
    primitives, count = backend.primitives, count_of(column.labels)
    is_unused = primitives.full(count, True, BOOL)
    primitives.scatter(primitives.full(column.codes.size, False, BOOL), column.codes, is_unused)
    return Column(column.name, column.kind, (), column.labels, is_unused)


def _hashed(backend: Backend[A], labels: A | Keys[A]) -> HashTable[A]:
    count = count_of(labels)
    slots = min(SLOTS_PER_LABEL * count + min(8 * count, SPARE_SLOTS) + 1, 2**32)
    table = label_kernels(backend).insert(labels, slots, _new_seed(), None)
    assert table is not None
    return table


def _distinct(backend: Backend[A], labels: A | Keys[A]) -> A | Keys[A]:
    """Copy the labels without their repeats."""
    kernels, count = label_kernels(backend), count_of(labels)
    table = kernels.insert(labels, TRIAL_SLOTS, _new_seed(), TRIAL_PROBES) if count > TRIAL_SLOTS else None
    firsts = kernels.flag_firsts(table or _hashed(backend, labels), count)
    return _take(backend, labels, backend.primitives.nonzero(firsts))


def _new_seed() -> int:
    return int.from_bytes(os.urandom(8))


def _take(backend: Backend[A], labels: A | Keys[A], places: A) -> A | Keys[A]:
    if isinstance(labels, Keys):
        return label_kernels(backend).take_strings(labels, places)
    return backend.put(backend.primitives.take(labels, places))


def _join(backend: Backend[A], parts: list[Any]) -> Any:
    """Concatenate one or two arrays, or `Keys`."""
    if len(parts) == 1:
        return parts[0]
    return join_keys(backend, *parts) if isinstance(parts[0], Keys) else backend.put(concatenate(backend, parts))
