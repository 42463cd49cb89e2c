"""Runs a graph's searches. Both the vertex numbers and the answers are on the graph's device."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import numpy as np

from warpwood.arrays.limits import available_memory, require_memory
from warpwood.arrays.memory import FLOAT64, INT64, UINT32, UINT64, A, DeviceArray, HostArray, Shape, device_of, position
from warpwood.arrays.numbers import read_number
from warpwood.devices import open_backend
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate_each, inverse, sort_by
from warpwood.devices.threads import thread_count
from warpwood.graphs.edge_rows import rows_along
from warpwood.graphs.kernels import graph_kernels
from warpwood.graphs.layout import TOO_FAR, GraphJob, GraphLayout, Listing, Report
from warpwood.graphs.progress import progress_bar

D = TypeVar("D", bound=DeviceArray)

STAGING_BYTES = 1 << 30  # of a result for the host that are held on the GPU at one time
# The peak memory for each vertex of an answer, while it is sorted.
WITHIN_BYTES = 64
ROUTE_BYTES = 24
EDGE_ROW_BYTES = 96
FEWEST_PAIRS = 256  # of one source that share a search, even if memory is short
GROWTH = 4  # from one batch size to the next. More makes fewer batches, but relies on a smaller sample.
GREATEST_CUTOFF = {UINT32: 2**32 - 2, UINT64: TOO_FAR, FLOAT64: sys.float_info.max}


class GraphSearch(Generic[A]):
    """The searches of one call. Vertices are passed as flat int64 numbers."""

    def __init__(self, backend: Backend[A], graph: GraphLayout[A], limit: object, shows_progress: bool) -> None:
        self._backend, self._kernels, self._graph = backend, graph_kernels(backend), graph
        self._cutoff, self._shows_progress = _cutoff(limit, graph), shows_progress

    def distances(self, sources: A, targets: A | None, shape: Shape, for_host: bool) -> A | HostArray:
        targets = None if targets is None else self._narrow(targets)

        def fill(some: A, report: Report, rows: A) -> None:
            self._kernels.distances(self._graph, GraphJob(some, self._cutoff, report), targets, rows)

        return self._require_exact(self._matrix(fill, self._narrow(sources), shape, for_host))

    def within(self, sources: A) -> tuple[A, A, A]:
        """Returns the vertices near each source, nearest first; their distances; and the offsets of the lists."""
        backend, primitives, sources = self._backend, self._backend.primitives, self._narrow(sources)
        with progress_bar(self._shows_progress, sources.size) as report:

            def search(part: slice) -> Listing[A]:
                return self._kernels.within(self._graph, GraphJob(sources[part], self._cutoff, report))

            most = np.arange(sources.size + 1) * self._graph.size
            counts, vertices, distances = list_in_batches(backend, search, most, WITHIN_BYTES)
        offsets = primitives.offsets(counts)
        owners = primitives.expand(offsets, vertices.size, None)
        order = sort_by(backend, owners, self._require_exact(distances), vertices)
        return primitives.take(vertices, order), primitives.take(distances, order), offsets

    def nearest(self, sources: A) -> tuple[A, A]:
        size = self._graph.size
        if not sources.size:
            return self._backend.primitives.full(size, -1, INT64), self._backend.primitives.full(size, np.inf, FLOAT64)
        with progress_bar(self._shows_progress, sources.size) as report:
            rows, distances = self._kernels.nearest(self._graph, GraphJob(self._narrow(sources), self._cutoff, report))
        return rows, self._require_exact(distances)

    def between(self, sources: A, targets: A, shape: Shape) -> A:
        """Returns the distance of each pair, in `shape`."""
        backend, primitives = self._backend, self._backend.primitives
        if not sources.size:
            return backend.empty(shape, FLOAT64)
        by_source = primitives.argsort(sources)
        sources, targets = primitives.take(sources, by_source), primitives.take(targets, by_source)
        firsts = primitives.nonzero(primitives.run_starts(sources))
        offsets = np.append(backend.fetch(firsts), sources.size)
        with progress_bar(self._shows_progress, firsts.size) as report:
            job = GraphJob(self._narrow(primitives.take(sources, firsts)), self._cutoff, report)
            totals = self._kernels.between(self._graph, job, offsets, self._narrow(targets))
        return self._require_exact(primitives.take(totals, inverse(backend, by_source)).reshape(shape))

    def paths(self, sources: A, targets: A, shape: Shape, edges: bool) -> tuple[A, A, A]:
        """Returns the vertices or edge rows of all routes, the routes' offsets, and their distances in `shape`."""
        primitives = self._backend.primitives
        by_source = primitives.argsort(sources)
        pairs = primitives.take(sources, by_source), primitives.take(targets, by_source)
        counts, steps, totals = self._trace(*pairs, edges)
        back = inverse(self._backend, by_source)
        offsets = primitives.offsets(primitives.take(counts, back))
        positions = primitives.expand(offsets, steps.size, primitives.take(primitives.offsets(counts), back))
        totals = self._require_exact(primitives.take(totals, back).reshape(shape))
        return primitives.take(steps, positions), offsets, totals

    def _matrix(self, fill: Callable[[A, Report, A], None], sources: A, shape: Shape, for_host: bool) -> A | HostArray:
        """Returns a matrix, on the host or the device, that calls to fill(some sources, report, their rows) fill."""
        backend, device = self._backend, "cpu" if for_host else device_of(self._graph.offsets)
        size = " x ".join(f"{side:,}" for side in shape)
        advice = "ask for fewer columns with targets=, or for what is near each source with within()"
        with require_memory(f"the {size} distances", advice, device, FLOAT64.itemsize * math.prod(shape)):
            answer = np.empty(shape) if for_host and backend.is_gpu else backend.empty(shape, FLOAT64)
        with progress_bar(self._shows_progress, sources.size) as report:
            if answer.size and isinstance(answer, np.ndarray) and backend.is_gpu:
                rows = answer.reshape(sources.size, -1)
                step = STAGING_BYTES // rows[0].nbytes + 1
                for first in range(0, len(rows), step):
                    part = slice(first, first + step)
                    staged = backend.empty(rows[part].shape, FLOAT64)
                    fill(sources[part], report, staged)
                    backend.fetch_into(staged, rows[part])
            elif answer.size:
                fill(sources, report, cast(A, answer))
        return answer

    def _trace(self, sources: A, targets: A, edges: bool) -> Listing[A]:
        """Returns the routes of pairs that are sorted by source. Batches are cut where the source changes."""
        backend, targets = self._backend, self._narrow(targets)
        is_first: HostArray = backend.fetch(backend.primitives.run_starts(sources))
        cuts = _cuts(is_first)
        with progress_bar(self._shows_progress, int(is_first.sum())) as report:

            def search(part: slice) -> Listing[A]:
                start, stop = cuts[[part.start, part.stop]].tolist()
                firsts = np.append(0, np.flatnonzero(is_first[start + 1 : stop]) + 1)
                distinct = self._narrow(backend.primitives.take(sources, backend.put(start + firsts)))
                job = GraphJob(distinct, self._cutoff, report)
                offsets = np.append(firsts, stop - start)
                counts, steps, totals = self._kernels.paths(self._graph, job, offsets, targets[start:stop])
                if edges:
                    counts, steps = rows_along(backend, self._graph, counts, steps)
                return counts, steps, totals

            return list_in_batches(backend, search, cuts * self._graph.size, EDGE_ROW_BYTES if edges else ROUTE_BYTES)

    def _narrow(self, numbers: A) -> A:
        return self._backend.put(self._backend.convert(numbers, UINT32)[0])

    def _require_exact(self, distances: D) -> D:
        """Returns the distances, or raises OverflowError if a kernel wrote NaN for a sum that was too large."""
        real = self._graph.weights.dtype == FLOAT64
        may_overflow = self._graph.longest >= (sys.float_info.max if real else TOO_FAR)
        if may_overflow and (index := self._first_nan(distances)) is not None:
            why = "the largest float64" if real else "2^53, where float64 cannot hold every integer; use float weights"
            raise OverflowError(f"distances{position(index, distances.shape)} is above {why}")
        return distances

    def _first_nan(self, distances: DeviceArray) -> int | None:
        holder: Backend[Any] = self._backend if device_of(distances) != "cpu" else open_backend("cpu")
        return holder.check_range(distances, math.inf).first_outside


def list_in_batches(
    backend: Backend[A], search: Callable[[slice], Listing[A]], most: HostArray, vertex_bytes: int
) -> Listing[A]:
    """Concatenates search(part) over slices of the sources. Raises MemoryError once that outgrows the free memory.

    The first s sources list at most `most[s]` vertices, each of which will cost `vertex_bytes`. A batch may use half of
    the remaining memory. It takes the sources that are sure to fit in that, or more if the last batch's lists were
    short.
    """
    count, parts = most.size - 1, []
    if not count:
        return backend.empty(0, INT64), backend.empty(0, INT64), backend.empty(0, FLOAT64)
    room = available_memory("cuda" if backend.is_gpu else "cpu", int(most[-1]) * vertex_bytes) // vertex_bytes
    if most[-1] <= room // 2:
        return search(slice(0, count))
    done = likely = 0
    while done < count:
        sure = int(np.searchsorted(most, most[done] + room // 2, side="right")) - 1 - done
        step = min(max(sure, likely, thread_count()), count - done)
        parts.append(search(slice(done, done + step)))
        listed = parts[-1][1].size
        done, room = done + step, room - listed
        if room < 0:
            raise MemoryError
        likely = min(GROWTH * step, room // 2 * step // max(listed, 1))
    return concatenate_each(backend, parts)


def _cuts(is_first: HostArray) -> HostArray:
    """Returns where a batch of pairs may start or stop: at each new source, and every FEWEST_PAIRS within one."""
    pairs = np.arange(is_first.size)
    within_source = pairs - np.maximum.accumulate(pairs * is_first)
    return np.append(np.flatnonzero(within_source % FEWEST_PAIRS == 0), is_first.size)


def _cutoff(limit: object, graph: GraphLayout[A]) -> float:
    """Returns the greatest distance that a search records, as a value of the weights' dtype."""
    dtype = graph.weights.dtype
    greatest: float = GREATEST_CUTOFF[dtype]
    if limit is None:
        return greatest
    value = read_number(limit, "limit")
    if not value >= 0:
        raise ValueError(f"limit is {value}, but cannot be negative or NaN")
    value = min(value, greatest)
    if dtype != FLOAT64:
        return math.floor(value)
    return math.nextafter(value, 0) if float(value) > value else abs(float(value))
