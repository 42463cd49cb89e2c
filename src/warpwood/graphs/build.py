"""Checks a graph's edges, and builds its compressed sparse rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import check_length, require_memory
from warpwood.arrays.memory import FLOAT64, INT64, MAX_ITEMS, UINT32, UINT64, A, DType, device_of
from warpwood.arrays.numbers import read_numbers
from warpwood.arrays.order import is_float
from warpwood.core.labels.columns import Read
from warpwood.devices.protocols import Backend, RangeCheck
from warpwood.graphs.kernels import graph_kernels
from warpwood.graphs.layout import Edges, GraphLayout

MAX_VERTICES = 2**31 - 1
SAMPLE_SIZE = 4096  # weights from which the typical one is estimated


def check_lengths(directed: bool, **columns: object) -> None:
    rule = f"a Graph holds at most {MAX_ITEMS:,} edges, and an undirected edge counts twice"
    for name, column in columns.items():
        check_length(column, name, MAX_ITEMS if directed else MAX_ITEMS // 2, rule)


def read_weights(weights: object) -> dict[str, Batch]:
    if weights is None:
        return {}
    check_length(weights, "weights", MAX_ITEMS, f"a graph has at most {MAX_ITEMS:,} edges")
    batch = read_numbers(weights, "weights")
    batch.refuse_nulls("weights")
    if batch.values.dtype.kind in "mM":
        raise TypeError(f"weights must hold numbers, not {batch.values.dtype}; divide durations by their unit")
    return {"weights": batch}


def check_shapes(columns: dict[str, Read]) -> None:
    expected = columns["tails"].shape
    for name, column in columns.items():
        shape = column.shape
        if len(shape) != 1:
            raise ValueError(f"{name} must have one dimension, but its shape is {shape}")
        if shape != expected:
            raise ValueError(f"{name} has {shape[0]:,} entries, but tails has {expected[0]:,}")


def build(backend: Backend[A], columns: list[A], size: int | None, directed: bool) -> GraphLayout[A]:
    check_lengths(directed, tails=columns[0])  # a stream has no length until it has been read
    last = (MAX_VERTICES if size is None else size) - 1
    rule = f"vertices run from 0 to {last:,}" if last >= 0 else "size is 0"
    named = zip(columns, ("tails", "heads"), strict=False)
    ends = [_require_range(backend, ids, last, name, rule) for ids, name in named]
    count = columns[0].size
    if size is None:
        size = int(max(end.largest for end in ends)) + 1 if count else 0
    weights = columns[2] if len(columns) > 2 else backend.put(np.ones(count, UINT32))
    weights, longest = _checked_weights(backend, weights, size, directed)
    tails, heads = (backend.convert(ids, UINT32)[0] for ids in columns[:2])
    edges = Edges(tails, heads, weights)
    advice = "every number below size is a vertex, so if the ids have gaps use Graph.from_labels"
    least_bytes = UINT32.itemsize * (size + 2 * count) + weights.nbytes
    with require_memory(f"a Graph of size {size:,} with {count:,} edges", advice, device_of(tails), least_bytes):
        offsets, heads, weights, rows = graph_kernels(backend).build(edges, size, directed)
    return GraphLayout(size, offsets, heads, weights, rows, longest, typical_weight(backend, weights))


def reverse_edges(backend: Backend[A], graph: GraphLayout[A]) -> GraphLayout[A]:
    """Returns a directed graph with every edge reversed. Each edge keeps its row."""
    tails = backend.primitives.expand(backend.convert(graph.offsets, INT64)[0], graph.heads.size, None)
    other = build(backend, [graph.heads, tails, graph.weights], graph.size, True)
    assert other.rows is not None
    return replace(other, rows=None if graph.rows is None else gather(backend, graph.rows, other.rows))


def replace_weights(backend: Backend[A], graph: GraphLayout[A], weights: A, directed: bool) -> GraphLayout[A]:
    """Returns the graph with new weights, which are indexed by edge row."""
    weights, longest = _checked_weights(backend, weights, graph.size, directed)
    assert graph.rows is not None
    weights = gather(backend, weights, graph.rows)
    return replace(graph, weights=weights, longest=longest, typical_weight=typical_weight(backend, weights))


def gather(backend: Backend[A], values: A, positions: A) -> A:
    """Returns values[indices], for indices of any integer dtype, as a read-only array for a layout."""
    return backend.put(backend.primitives.take(values, backend.convert(positions, INT64)[0]))


def _checked_weights(backend: Backend[A], weights: A, size: int, directed: bool) -> tuple[A, float]:
    """Checks the weights. Returns them in the dtype in which they are summed, and an upper bound on the sums."""
    seen = _require_range(backend, weights, math.inf, "weights", "a weight cannot be negative or NaN")
    longest = longest_sum(seen, size) * (1 if directed else 2)
    return backend.convert(weights, dtype_of_sums(weights.dtype, longest))[0], longest


def longest_sum(weights: RangeCheck, size: int) -> float:
    """Returns an upper bound on the length of any path plus one more edge."""
    return (min(weights.total, weights.largest * size) + weights.largest) * 1.001  # for the rounding of the total


def dtype_of_sums(weights: DType, longest: float) -> DType:
    return FLOAT64 if is_float(weights) else UINT32 if longest < 2**32 - 1 else UINT64


def _require_range(backend: Backend[A], values: A, most: float, name: str, rule: str) -> RangeCheck:
    checked = backend.check_range(values, most)
    if checked.first_outside is not None:
        raise ValueError(f"{name}[{checked.first_outside}] is {checked.culprit}, but {rule}")
    return checked


def typical_weight(backend: Backend[A], weights: A) -> float:
    """Returns the mean of a sample of the weights, clipped so that a few huge ones do not set the bucket width."""
    stride = weights.size // SAMPLE_SIZE + 1
    sample = backend.fetch(backend.primitives.take(weights, backend.put(np.arange(0, weights.size, stride))))
    positive = sample[(sample > 0) & (sample < 1e300)].astype(FLOAT64)
    if not positive.size:
        return 1.0
    lower_quartile = np.partition(positive, positive.size // 4)[positive.size // 4]
    return float(np.minimum(positive, 16 * lower_quartile).mean())
