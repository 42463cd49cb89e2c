"""The weights of a trie's entries. Those of a repeated key add up in the order of their rows, on every device."""

from __future__ import annotations

import math

from warpwood.arrays.batch import Batch
from warpwood.arrays.memory import FLOAT64, INT64, UINT8, A, DeviceArray, DType
from warpwood.arrays.order import is_float
from warpwood.core.strings.sequences import Keys
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate, copy_of, exactly, item_at, offsets_and_total, widened_rows
from warpwood.tries.trie.kernels import merge_kernels, ranking_kernels
from warpwood.tries.trie.layout import KeyIndex, Ranking


def ranking_of(backend: Backend[A], rows: A, codes: A | None, dtype: DType) -> Ranking[A]:
    codes = None if codes is None else backend.put(codes)
    return Ranking(codes, dtype, *ranking_kernels(backend).tournament(rows, codes))


def build_ranking(backend: Backend[A], index: KeyIndex[A], keys: Keys[A], given: Batch | None) -> Ranking[A]:
    """Returns the ranking of an index that was just built from `keys`."""
    primitives, count, dtype = backend.primitives, index.automaton.entry_count, _dtype_for(given, INT64)
    has_merged = count < _count_keys(backend, keys)
    if given is None and not has_merged:
        return ranking_of(backend, index.rows, None, dtype)
    weights = _put_weights(backend, given, keys.count, dtype)
    if has_merged:
        weights = _add_up(backend, weights, widened_rows(backend, index.ranks), index.rows, count)
    else:
        weights = primitives.take(weights, backend.convert(index.rows, INT64)[0])
    return ranking_of(backend, index.rows, primitives.encode(weights), dtype)


def update_ranking(
    backend: Backend[A], old: Ranking[A], index: KeyIndex[A], keys: Keys[A], given: Batch | None, positions: A
) -> Ranking[A]:
    """Ranks an index whose last rows are `keys`. The new ones were inserted before the old ranks `positions`."""
    primitives, dtype = backend.primitives, _dtype_for(given, old.dtype)
    if old.codes is None and given is None and positions.size == _count_keys(backend, keys):
        return ranking_of(backend, index.rows, None, dtype)
    codes = _codes_as(backend, old, index.automaton.entry_count - positions.size, dtype)
    if positions.size:
        zeros = primitives.encode(primitives.full(positions.size, 0, dtype))
        codes = merge_kernels(backend).splice(codes, positions, zeros)
    else:
        codes = copy_of(backend, codes)

    ranks = widened_rows(backend, index.ranks[index.row_count - keys.count :])
    touched, groups = distinct_ranks(backend, ranks)
    before = primitives.decode(primitives.take(codes, touched), dtype)
    weights = concatenate(backend, [before, _put_weights(backend, given, keys.count, dtype)])
    groups = concatenate(backend, [primitives.arange(touched.size), groups])
    sums = _add_up(backend, weights, groups, primitives.take(index.rows, touched), touched.size)
    primitives.scatter(primitives.encode(sums), touched, codes)
    return ranking_of(backend, index.rows, codes, dtype)


def weights_of(backend: Backend[A], ranking: Ranking[A], ranks: A) -> A:
    """Returns the weight of each flat int64 rank, or 0 for a rank of -1."""
    primitives = backend.primitives
    if ranking.codes is None:
        return primitives.blank(primitives.full(ranks.size, 1, INT64), primitives.is_below(ranks, 0), 0)
    zero = item_at(backend, primitives.encode(primitives.full(1, 0, ranking.dtype)), 0)
    return primitives.decode(primitives.take(ranking.codes, ranks, zero), ranking.dtype)


def distinct_ranks(backend: Backend[A], ranks: A) -> tuple[A, A]:
    """Returns the distinct ranks other than -1, in order, and the index of each rank among them, or -1."""
    primitives = backend.primitives
    order = primitives.argsort(ranks)
    rising = concatenate(backend, [primitives.full(1, -1, INT64), primitives.take(ranks, order)])
    is_new = primitives.run_starts(rising)[1:]
    groups = backend.empty(ranks.size, INT64)
    primitives.scatter(primitives.add(primitives.offsets(is_new.view(UINT8))[1:], -1), order, groups)
    return primitives.take(rising[1:], primitives.nonzero(is_new)), groups


def _count_keys(backend: Backend[A], keys: Keys[A]) -> int:
    return keys.count - (0 if keys.nulls is None else offsets_and_total(backend, keys.nulls.view(UINT8))[1])


def _dtype_for(given: Batch | None, old: DType) -> DType:
    return FLOAT64 if given is not None and is_float(given.values.dtype) else old


def _put_weights(backend: Backend[A], given: Batch | None, count: int, dtype: DType) -> A:
    if given is None:
        return backend.primitives.full(count, 1, dtype)
    weights = _exactly(backend, given.values, dtype, "weights[{}]").reshape(-1)
    if (bad := _first_nan(backend, weights)) is not None:
        raise ValueError(f"weights[{bad}] is NaN, which has no rank; drop or fill it first")
    return weights


def _codes_as(backend: Backend[A], ranking: Ranking[A], count: int, dtype: DType) -> A:
    primitives = backend.primitives
    if ranking.codes is None:
        return primitives.encode(primitives.full(count, 1, dtype))
    if ranking.dtype == dtype:
        return ranking.codes
    weights = primitives.decode(ranking.codes, ranking.dtype)
    return primitives.encode(_exactly(backend, weights, dtype, "one of the trie's weights"))


def _exactly(backend: Backend[A], weights: DeviceArray, dtype: DType, culprit: str) -> A:
    wide, bad = exactly(backend, weights, dtype)
    if bad is not None:
        name = culprit.format(bad)
        raise OverflowError(f"{name} has no exact value in {dtype}, in which the trie adds up its weights")
    return wide


def _add_up(backend: Backend[A], weights: A, groups: A, rows: A, count: int) -> A:
    """Returns the sum of each of `count` groups. `rows` names their keys in errors."""
    sums = backend.primitives.sum_groups(weights, groups)
    if isinstance(sums, int):
        row = item_at(backend, rows, sums)
        raise OverflowError(f"the weights of the key in row {row} add up to more than int64 holds")
    if (group := _first_nan(backend, sums[:count])) is not None:
        row = item_at(backend, rows, group)
        raise ValueError(f"the weights of the key in row {row} add up to NaN, which has no rank")
    return sums[:count]


def _first_nan(backend: Backend[A], weights: A) -> int | None:
    return backend.check_range(weights, math.inf, -math.inf).first_outside if is_float(weights.dtype) else None
