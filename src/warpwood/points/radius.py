"""Lists the points within a radius. They are counted first, so an answer that cannot fit is never allocated."""

from __future__ import annotations

import dataclasses
from contextlib import AbstractContextManager

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT8, A, device_of
from warpwood.devices.protocols import Backend
from warpwood.points.build import groups_by_row
from warpwood.points.kernels import point_kernels
from warpwood.points.layout import KDArrays, PointsLayout, Queries, sample_of

# Counting for a radius that is far too large can itself take long. So a large batch is estimated from a sample first.
# Its longest lists are left out and the result is halved, so that it is an underestimate.
SAMPLE, LONGEST_LEFT_OUT = 256, 8
WORTH_SAMPLING = 1 << 13  # queries
WORTH_TRYING = 1 << 30  # bytes, from which the estimate is tested by allocating it
BYTES_PER_QUERY = 40  # for its group, order, leaf, count and offsets
ADVICE = "use a smaller radius or fewer queries at a time, or nearest with a limit"


def list_within(backend: Backend[A], tree: KDArrays[A], queries: Queries[A]) -> tuple[A, A, A]:
    """Returns the rows and the distances of all lists, end to end, and the offsets of the lists."""
    kernels = point_kernels(backend)
    if queries.count >= WORTH_SAMPLING:
        _check_size_by_sample(backend, tree, queries)
    queries = kernels.locate(tree, queries)
    counts = kernels.count(tree, queries).reshape(-1)
    offsets, checked = backend.primitives.offsets(counts), backend.check_range(counts, tree.count)
    total = int(checked.total)
    with _require_room(queries, total, "the"):
        return *kernels.collect(tree, queries, offsets, total, int(checked.largest)), offsets


def list_pairs(backend: Backend[A], layout: PointsLayout[A], radius: float) -> tuple[A, A, A]:
    """Returns the first row, second row and distance of each pair. Each point searches only the later rows."""
    tree, count = layout.tree, layout.row_count
    nbytes = count * (tree.space.dims * tree.dtype.itemsize + BYTES_PER_QUERY)
    with require_memory(f"a search from each of {count:,} rows", "build smaller trees", device_of(tree.rows), nbytes):
        groups = None if layout.groups is None else groups_by_row(backend, tree, count)
        queries = Queries(point_kernels(backend).unpack(tree, count), (count,), groups, radius, later_only=True)
    seconds, distances, offsets = list_within(backend, tree, queries)
    with require_memory(f"the {seconds.size:,} pairs", ADVICE):
        return backend.primitives.expand(offsets, seconds.size, None), seconds, distances


def _check_size_by_sample(backend: Backend[A], tree: KDArrays[A], queries: Queries[A]) -> None:
    kernels, chosen = point_kernels(backend), backend.put(sample_of(queries.count, SAMPLE))
    groups, radii = (
        None if values is None else backend.primitives.take(values.reshape(-1), chosen)
        for values in (queries.groups, queries.radii)
    )
    points = backend.primitives.take(queries.points, chosen)
    sample = dataclasses.replace(queries, points=points, shape=(SAMPLE,), groups=groups, radii=radii, later_only=False)
    counts = np.sort(backend.fetch(kernels.count(tree, kernels.locate(tree, sample))))[:-LONGEST_LEFT_OUT]
    mean = np.maximum(counts - 1, 0).sum() / 2 / SAMPLE if queries.later_only else counts.sum() / SAMPLE
    total = int(mean * queries.count / 2)
    with _require_room(queries, total, "at least"):
        if backend.is_gpu and _bytes_for(queries, total) >= WORTH_TRYING:
            backend.empty(_bytes_for(queries, total), UINT8)


def _bytes_for(queries: Queries[A], total: int) -> int:
    return int(total * (INT64.itemsize * (1 + queries.later_only) + queries.points.dtype.itemsize))


def _require_room(queries: Queries[A], total: int, article: str) -> AbstractContextManager[None]:
    what = f"{article} {total:,} {'pairs' if queries.later_only else 'neighbours'}"
    return require_memory(what, ADVICE, device_of(queries.points), _bytes_for(queries, total))
