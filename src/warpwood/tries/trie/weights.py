"""The weights of a trie's entries. Those of a repeated key add up in the order of their rows, on every device."""

from __future__ import annotations

import math
from dataclasses import replace

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import FLOAT64, INT64, UINT8, A, DeviceArray, DType, position
from warpwood.arrays.order import encoding_of, is_float
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import exactly, item_at, offsets_and_total, widened_rows
from warpwood.tries.trie.kernels import entry_kernels, ranking_kernels
from warpwood.tries.trie.layout import KeyIndex, Ranking, TrieLayout


def ranking_of(backend: Backend[A], rows: A, codes: A | None, dtype: DType) -> Ranking[A]:
    codes = None if codes is None else backend.put(codes)
    return Ranking(codes, dtype, *ranking_kernels(backend).tournament(rows, codes))


def build_ranking(backend: Backend[A], index: KeyIndex[A], keys: Keys[A], given: Batch | None) -> Ranking[A]:
    """Returns the ranking of an index that was just built from `keys`."""
    dtype, has_merged = _dtype_for(given, INT64), index.automaton.entry_count < _count_keys(backend, keys)
    if given is None and not has_merged:
        return ranking_of(backend, index.rows, None, dtype)
    weights = _put_weights(backend, given, keys.count, dtype)
    return ranking_of(backend, index.rows, _entry_codes(backend, index, weights, has_merged, 0), dtype)


def weigh_new_keys(
    backend: Backend[A], layout: TrieLayout[A], batch: KeyIndex[A], keys: Keys[A], known: A | None, given: Batch | None
) -> tuple[TrieLayout[A], A | None]:
    """Adds the weights of keys that join old entries, at the ranks `known`. `batch` is the index of the other keys.

    Returns the trie, and the codes of the batch's entries if the trie has any.
    """
    has_merged = batch.automaton.entry_count < _count_keys(backend, keys)
    if given is None and not has_merged and layout.ranking.codes is None:
        return layout, None
    layout = _with_codes(backend, layout, _dtype_for(given, layout.ranking.dtype))
    weights = _put_weights(backend, given, keys.count, layout.ranking.dtype)
    if has_merged and known is not None and backend.check_range(known, -1, -1).first_outside is not None:
        layout = _reweigh(backend, layout, known, weights, adds=True)
    return layout, _entry_codes(backend, batch, weights, has_merged, layout.index.row_count)


def change_weights(backend: Backend[A], layout: TrieLayout[A], ranks: A, given: Batch, adds: bool) -> TrieLayout[A]:
    """Sets or adds to the weights of the entries at these ranks, skipping -1. A single weight stands for all."""
    layout = _with_codes(backend, layout, _dtype_for(given, layout.ranking.dtype))
    weights = _put_weights(backend, given, ranks.size, layout.ranking.dtype)
    if weights.size != ranks.size:
        weights = backend.primitives.take(weights, backend.primitives.arange(ranks.size, step=0))
    return _reweigh(backend, layout, ranks, weights, adds)


def weights_of(backend: Backend[A], layout: TrieLayout[A], ranks: A) -> A:
    """Returns the weight of each flat int64 rank, or 0 for a rank of -1."""
    primitives, dtype = backend.primitives, layout.ranking.dtype
    if layout.ranking.codes is None:
        return primitives.blank(primitives.full(ranks.size, 1, INT64), primitives.is_below(ranks, 0), 0)
    zero = encoding_of(dtype).offset
    return primitives.decode(entry_kernels(backend).codes_at(layout, ranks, zero), dtype)


def _count_keys(backend: Backend[A], keys: Keys[A]) -> int:
    return keys.count - (0 if keys.nulls is None else offsets_and_total(backend, keys.nulls.view(UINT8))[1])


def _dtype_for(given: Batch | None, old: DType) -> DType:
    return FLOAT64 if given is not None and is_float(given.values.dtype) else old


def _put_weights(backend: Backend[A], given: Batch | None, count: int, dtype: DType) -> A:
    if given is None:
        return backend.primitives.full(count, 1, dtype)
    weights = _exactly(backend, given.values, dtype, "weights{}").reshape(-1)
    if (bad := _first_nan(backend, weights)) is not None:
        raise ValueError(f"weights{position(bad, given.shape)} is NaN, which cannot be ordered; drop or fill it first")
    return weights


def _with_codes(backend: Backend[A], layout: TrieLayout[A], dtype: DType) -> TrieLayout[A]:
    """Returns the trie with a code for each weight, as `dtype`."""
    if layout.ranking.codes is not None and layout.ranking.dtype == dtype:
        return layout
    primitives, layout = backend.primitives, entry_kernels(backend).join_pieces(layout)
    rows, old = layout.index.rows, layout.ranking
    if old.codes is None:
        weights = primitives.full(rows.size, 1, dtype)
    else:
        weights = _exactly(backend, primitives.decode(old.codes, old.dtype), dtype, "one of the trie's weights")
    return replace(layout, ranking=ranking_of(backend, rows, primitives.encode(weights), dtype))


def _reweigh(backend: Backend[A], layout: TrieLayout[A], ranks: A, weights: A, adds: bool) -> TrieLayout[A]:
    kernels, before = entry_kernels(backend), weights_of(backend, layout, ranks) if adds else None
    totals = kernels.total_weights(ranks, backend.primitives.argsort(ranks), weights, before)
    if totals.fault is not None:
        raise _sum_error(item_at(backend, kernels.rows_at(layout.index, ranks), totals.fault), weights.dtype)
    return kernels.set_codes(layout, totals.ranks, backend.primitives.encode(totals.weights))


def _exactly(backend: Backend[A], weights: DeviceArray, dtype: DType, culprit: str) -> A:
    wide, bad = exactly(backend, weights, dtype)
    if bad is not None:
        name = culprit.format(position(bad, weights.shape))
        raise OverflowError(f"{name} has no exact value in {dtype}, in which the trie adds up its weights")
    return wide


def _entry_codes(backend: Backend[A], index: KeyIndex[A], weights: A, has_merged: bool, first_row: int) -> A:
    """Returns the codes of a new index, from the weights of its rows. Errors count those from `first_row`."""
    primitives = backend.primitives
    if not has_merged:
        return primitives.encode(primitives.take(weights, backend.convert(index.rows, INT64)[0]))
    sums = primitives.sum_groups(weights, widened_rows(backend, index.ranks))
    if isinstance(sums, int):
        raise _sum_error(first_row + item_at(backend, index.rows, sums), weights.dtype)
    sums = sums[: index.rows.size]
    if (rank := _first_nan(backend, sums)) is not None:
        raise _sum_error(first_row + item_at(backend, index.rows, rank), weights.dtype)
    return primitives.encode(sums)


def _sum_error(row: int, dtype: DType) -> Exception:
    if is_float(dtype):
        return ValueError(f"the weights of the key in row {row} add up to NaN, which cannot be ordered")
    return OverflowError(f"the weights of the key in row {row} add up to more than int64 holds")


def _first_nan(backend: Backend[A], weights: A) -> int | None:
    return backend.check_range(weights, math.inf, -math.inf).first_outside if is_float(weights.dtype) else None
