"""Finds the tasks that give a left piece the rows that it needs of the right frame."""

from __future__ import annotations

import math

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.dask.by_time.reach import Reach
from warpwood.dask.by_time.rows import Rows, Span, combine
from warpwood.dask.by_time.survey import Piece
from warpwood.dask.by_time.tasks import Source, Tasks, step
from warpwood.system.cached import cached_property

NEAR_PIECES = 2  # If no more than these lie within reach on one side of a core, no rows are carried from the others.


class RightSide:
    """The right pieces of one bucket."""

    def __init__(self, tasks: Tasks, pieces: list[Piece], reach: Reach) -> None:
        self._tasks, self._reach, self._first = tasks, reach, pieces[0]
        pieces = sorted((piece for piece in pieces if not piece.span.is_empty), key=lambda piece: piece.span.high)
        pieces = [_without_ties(piece, reach) for piece in pieces]
        self._pieces = [piece._replace(rows=tasks.add("right", piece.rows)) for piece in pieces]
        self._lows, self._highs = np.array([piece.span for piece in pieces]).reshape(-1, 2).T
        self._lows_from = np.minimum.accumulate(self._lows[::-1])[::-1]  # the least of each piece and the later ones
        # With rows carried both ways, no join could start until every piece was in memory. So those read them again.
        carried = pieces if reach.back and reach.ahead else self._pieces
        self._earlier, self._later = (_Carries(tasks, carried, reach, is_backward) for is_backward in (True, False))

    def starts_in(self, span: Span) -> HostArray:
        """Return the distinct times within the span, but for its start, at which a piece starts."""
        lows = self._lows[self._overlapping(span)]
        return np.unique(lows[lows > span.low])

    def sources(self, left: Span) -> list[Source]:
        """Return tasks whose rows include all that the left rows of this span can match."""
        if left.is_empty:
            return [self._no_rows]
        core = self._reach.core(left)
        limits = self._reach.limits(core)
        pieces, carried = [self._pieces[number] for number in self._overlapping(core)], []
        for carries, edge, limit in ((self._earlier, core.low, limits.low), (self._later, core.high, limits.high)):
            beyond, out_of_reach = carries.count_beyond(edge), carries.count_beyond(limit)
            if beyond - out_of_reach <= NEAR_PIECES and not (math.isinf(limit) and beyond):
                pieces += [self._pieces[number] for number in carries.order[out_of_reach:beyond]]
            elif beyond > out_of_reach:
                carried.append(carries.of_first(beyond))
        return [*carried, *(self._part(piece, core) for piece in pieces)] or [self._no_rows]

    def _overlapping(self, span: Span) -> HostArray:
        numbers = np.arange(
            np.searchsorted(self._highs, span.low), np.searchsorted(self._lows_from, span.high, "right")
        )
        return np.asarray(numbers[self._lows[numbers] <= span.high])

    def _part(self, piece: Piece, core: Span) -> Source:
        """A piece that lies mostly outside the core is trimmed where it is, so that less is sent and held."""
        shared = piece.span.within(core)
        if 2 * (shared.high - shared.low) >= piece.span.high - piece.span.low:
            return piece.rows
        return self._tasks.add("trim", step(self._reach.needed, piece.rows, core))

    @cached_property
    def _no_rows(self) -> Source:
        """They come from a real piece, since Dask may not know a column's categories."""
        return self._tasks.add("no-rows", step(_no_rows, self._first.rows))


class _Carries:
    """The rows that are needed of the earliest pieces by all later times, or of the latest by all earlier times.

    They are merged in a tree, since in a chain each link would wait for a worker that is busy with a join.
    """

    def __init__(self, tasks: Tasks, pieces: list[Piece], reach: Reach, is_backward: bool) -> None:
        self._tasks, self._pieces, self._reach, self._sign = tasks, pieces, reach, 1 if is_backward else -1
        edges = np.array([piece.span.high if is_backward else -piece.span.low for piece in pieces])
        self.order = np.argsort(edges, kind="stable")  # the numbers of the pieces, outermost first
        self._edges = edges[self.order]
        self._made: dict[tuple[int, int], Source] = {}

    def count_beyond(self, time: float) -> int:
        """Return how many pieces lie wholly before the time, or after it."""
        return int(np.searchsorted(self._edges, self._sign * time))

    def of_first(self, count: int) -> Source:
        start, stop = 0, self._edges.size
        while stop != count:  # down to the largest node that ends there
            middle = _middle(start, stop)
            start, stop = (start, middle) if count <= middle else (middle, stop)
        if start and (0, count) not in self._made:
            self._merge(0, count, self.of_first(start), self._of_node(start, count))
        return self._of_node(0, count)

    def _of_node(self, start: int, stop: int) -> Source:
        if (start, stop) not in self._made:
            if stop - start == 1:
                self._merge(start, stop, self._pieces[self.order[start]].rows)
            else:
                middle = _middle(start, stop)
                self._merge(start, stop, self._of_node(start, middle), self._of_node(middle, stop))
        return self._made[start, stop]

    def _merge(self, start: int, stop: int, *parts: Source) -> None:
        edge = math.nextafter(self._edges[stop - 1], math.inf)
        core = Span(edge, math.inf) if self._sign > 0 else Span(-math.inf, -edge)
        self._made[start, stop] = self._tasks.add("carry", step(self._reach.needed, step(combine, *parts), core))


def _middle(start: int, stop: int) -> int:
    """Dask starts on the larger of two branches. So it reads the pieces in order, and none has to wait in memory."""
    return stop - max((stop - start) // 3, 1)


def _without_ties(piece: Piece, reach: Reach) -> Piece:
    """Any number of pieces may have one and the same time, and a left piece at that time needs them all."""
    is_one_time = reach.is_asof and piece.span.low == piece.span.high
    return piece._replace(rows=step(reach.without_ties, piece.rows)) if is_one_time else piece


def _no_rows(rows: Rows) -> Rows:
    return rows.take(np.arange(0))
