"""Sums and extremes of a caller's values over ranges of a search tree's keys.

The values are put in the order of the keys, as the leaves of a binary tree: node i sums up nodes 2i and 2i + 1. A range
is covered by two nodes a level at most, all of which lie inside it. Both devices combine the same nodes in the same
order, so float sums have the same bits.
"""

from __future__ import annotations

from typing import Any

from warpwood.arrays.batch import Batch
from warpwood.arrays.libraries.base import Library
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import FLOAT64, INT64, UINT64, A, Shape, position
from warpwood.arrays.numbers import read_numbers, require_flat
from warpwood.arrays.order import has_nan, is_float
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import as_widest
from warpwood.trees.search_tree.kernels import WindowKernels, window_kernels
from warpwood.trees.search_tree.layout import Leaves, Reduction, SearchLayout, Segment


def read_values(values: Any, layout: SearchLayout[A], call: str) -> Batch:
    check_length(values, "values", layout.row_count, f"the tree has {layout.row_count:,} rows")
    batch = read_numbers(values, "values")
    require_flat(batch, "values")
    if batch.values.size != layout.row_count:
        raise ValueError(f"values has {batch.values.size:,} entries, but the tree has {layout.row_count:,} rows")
    if call == "sum" and batch.kind not in (None, "numbers"):
        raise TypeError(f"values holds {batch.kind}, but sum takes numbers")
    if call == "sum" and batch.library.autograd(values):
        raise TypeError("values needs a gradient, which sum does not carry; pass values.detach()")
    return batch


def check_answer(library: Library, values: Batch, call: str) -> None:
    if call == "sum":
        library.check_answer(FLOAT64 if is_float(values.values.dtype) else INT64, 2**63)
    else:
        library.check_answer(INT64, values.values.size + 1)


def reduce(backend: Backend[A], segment: Segment[A], values: Batch, spans: tuple[A, A], shape: Shape, call: str) -> A:
    """Reduces the values over ranges. `spans` has each one's first position and length; no entry may be removed."""
    kernels: WindowKernels[A] = window_kernels(backend)
    wide = as_widest(backend, values.values)
    if call == "sum":
        words = wide.view(UINT64)
        reduction = {"f": Reduction.FLOAT_SUM, "i": Reduction.SIGNED_SUM, "u": Reduction.UNSIGNED_SUM}[wide.dtype.kind]
    else:
        words, reduction = backend.primitives.encode(wide), Reduction.LEAST if call == "argmin" else Reduction.GREATEST
    nulls = None if values.nulls is None else backend.put(values.nulls)
    key_indices = None if segment.pairs is None else segment.pairs.rows
    nodes = kernels.summarise(Leaves(words, nulls, segment.keys.rows, key_indices, has_nan(wide.dtype)), reduction)
    answers, overflows = kernels.reduce(nodes, reduction, *spans)
    if overflows is not None and (first_overflow := backend.check_range(overflows, 0).first_outside) is not None:
        where = position(first_overflow, shape)
        raise OverflowError(f"the sum of range{where} does not fit in int64; pass the values as floats")
    return answers.reshape(shape)
