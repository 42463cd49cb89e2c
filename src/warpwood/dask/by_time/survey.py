"""One pass over a frame's keys, which finds all that is needed to plan a join."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from warpwood.arrays.memory import HostArray
from warpwood.dask.by_time.labels import hash_groups
from warpwood.dask.by_time.rows import NO_TIME, Rows, Span, read_keys
from warpwood.dask.by_time.tasks import Source, Tasks, are_steps, step
from warpwood.joins.intervals import read_right_bounds
from warpwood.joins.names import Columns, Matched
from warpwood.system.cached import cached_property

ROW_BITS = 40  # of a position; the partition's number stands above them
# Rows that are sampled. More make the pieces of a shuffle more even, and take more of the client's memory.
SAMPLED_IN_ALL, FEWEST_SAMPLED, MOST_SAMPLED = 1 << 22, 64, 1024  # the last two are for each partition
LEAST_HASHES = 64  # that are kept to count the groups, to within about an eighth


class Extent(NamedTuple):
    """What a plan relies on in a partition."""

    size: int
    span: Span
    longest: float  # of its intervals

    @classmethod
    def of(cls, rows: Rows) -> Extent:
        with np.errstate(all="ignore"):
            longest = 0.0 if rows.ends is None else float(np.fmax.reduce(rows.ends - rows.times, initial=0.0))
        return cls(rows.times.size, Span.of(rows.times), longest)


class Sample(NamedTuple):
    times: HostArray
    hashes: HostArray  # of the groups; 0 if the labels were not read
    weights: HostArray  # the number of rows that each stands for

    @classmethod
    def of_all(cls, samples: list[Sample]) -> Sample:
        return cls(*map(np.concatenate, zip(*samples, strict=True)))


class Summary(NamedTuple):
    extent: Extent
    kind: str | None  # of the keys
    sample: Sample
    least_hashes: HostArray | None  # of distinct groups, if the labels were read


class Request(NamedTuple):
    frame: dd.DataFrame
    matched: Matched
    label_stride: int | None  # the labels are read in one of so many partitions, or in none


class Piece(NamedTuple):
    rows: Source
    span: Span
    bucket: int = 0  # it has only the groups that hash to this


@dataclass(frozen=True)
class Survey:
    frame: dd.DataFrame
    matched: Matched
    tasks: Tasks  # all that the partitions depend on
    partitions: list[Source]
    summaries: list[Summary]

    @cached_property
    def span(self) -> Span:
        lows, highs = zip(NO_TIME, *(summary.extent.span for summary in self.summaries), strict=True)
        return Span(min(lows), max(highs))

    @property
    def longest(self) -> float:
        return max(summary.extent.longest for summary in self.summaries)

    @cached_property
    def sizes(self) -> list[int]:
        """Those of the partitions that have rows."""
        return [summary.extent.size for summary in self.summaries if summary.extent.size]

    @property
    def mean_size(self) -> float:
        return sum(self.sizes) / len(self.sizes) if self.sizes else 1

    @cached_property
    def sample(self) -> Sample:
        return Sample.of_all([summary.sample for summary in self.summaries])

    @property
    def depth(self) -> int:
        """The most partitions that share a stretch of time. Those that only touch do not count."""
        spans = [summary.extent.span for summary in self.summaries]
        lows, highs = np.sort(np.array([span for span in spans if span.low < span.high]).reshape(-1, 2), axis=0).T
        return int((np.arange(1, lows.size + 1) - np.searchsorted(highs, lows, "right")).max(initial=0))

    def group_count(self) -> float:
        """Estimate it from how close together the least hashes lie. Rows whose labels were not read add their share."""
        read = [(one.least_hashes, one.extent.size) for one in self.summaries if one.least_hashes is not None]
        if not (rows := sum(size for _, size in read)):
            return sum(self.sizes)
        least = _least(np.concatenate([hashes for hashes, _ in read]))
        count = least.size if least.size < LEAST_HASHES else (least.size - 1) * 2.0**64 / float(least[-1])
        return count * sum(self.sizes) / rows

    def most_rows_in(self, length: float) -> float:
        """Estimate the most rows that any span of this length has."""
        order = np.argsort(self.sample.times)
        times, totals = self.sample.times[order], np.append(0, np.cumsum(self.sample.weights[order]))
        with np.errstate(all="ignore"):
            return float((totals[np.searchsorted(times, times + length, "right")] - totals[:-1]).max(initial=0))

    def pieces(self) -> list[Piece]:
        """Return the partitions that have rows, or else the first."""
        numbers = [number for number, summary in enumerate(self.summaries) if summary.extent.size] or [0]
        extents = {number: self.summaries[number].extent for number in numbers}
        return [
            Piece(step(_checked_rows, self.partitions[number], number, self.matched, extent), extent.span)
            for number, extent in extents.items()
        ]


def survey(*requests: Request) -> list[Survey]:
    """Survey some frames at once."""
    work, surveys, results = Tasks(), [], []
    for frame, matched, label_stride in requests:
        tasks = Tasks()
        partitions = tasks.partitions(frame)
        work.update(tasks)
        surveys.append(Survey(frame, matched, tasks, partitions, []))
        results += [work.add("survey", one) for one in _steps(surveys[-1], label_stride)]
    summaries = iter(work.compute(results))
    return [replace(one, summaries=[next(summaries) for _ in one.partitions]) for one in surveys]


def _steps(side: Survey, label_stride: int | None) -> Iterator[Source]:
    sampled = min(max(SAMPLED_IN_ALL // len(side.partitions), FEWEST_SAMPLED), MOST_SAMPLED)
    without_labels = replace(side.matched, by=[])
    keys = _cheapest(side, without_labels)
    keys_and_labels = _cheapest(side, side.matched) if label_stride else keys
    for number in range(len(side.partitions)):
        if label_stride and number % label_stride == 0:
            yield step(_summarize, keys_and_labels[number], number, side.matched, sampled)
        else:
            yield step(_summarize, keys[number], number, without_labels, sampled)


def with_columns(frame: dd.DataFrame, names: Columns) -> dd.DataFrame:
    """Let Dask leave the other columns unread. It can do so only if all names are strings."""
    is_plain = all(isinstance(name, str) for name in frame.columns)
    return frame[[name for name in frame.columns if name in names]] if is_plain else frame


def _cheapest(side: Survey, read: Matched) -> list[Source]:
    """Return the partitions with only the columns to be read, if they are sure to have the same rows then.

    They are not after a step that looks at all the partitions: with fewer columns, Dask's sort may cut elsewhere.
    """
    if not are_steps(side.partitions):
        return side.partitions
    narrow = Tasks().partitions(with_columns(side.frame, read.on + read.by))
    return narrow if are_steps(narrow) and len(narrow) == len(side.partitions) else side.partitions


def _summarize(part: pd.DataFrame, number: int, matched: Matched, sampled: int) -> Summary:
    rows, (keys, _) = _rows(part, number, matched), read_keys(part, matched)
    if rows.ends is not None and matched.side == "right":  # a bad interval is an error even if no left row is near it
        read_right_bounds(keys, matched)
    timed = np.flatnonzero(~np.isnan(rows.times))
    chosen = timed if timed.size <= sampled else np.random.default_rng(number).choice(timed, sampled)
    hashes = hash_groups(part, matched)
    sample = Sample(rows.times[chosen], hashes[chosen], np.full(chosen.size, timed.size / max(chosen.size, 1)))
    least = _least(hashes) if matched.by else None
    return Summary(Extent.of(rows), keys[0].kind if timed.size else None, sample, least)


def _least(hashes: HostArray) -> HostArray:
    return np.sort(pd.unique(hashes))[:LEAST_HASHES].copy()


def _rows(part: pd.DataFrame, number: int, matched: Matched) -> Rows:
    first = number << ROW_BITS
    return Rows.of(part, np.arange(first, first + len(part)), matched)


def _checked_rows(part: pd.DataFrame, number: int, matched: Matched, surveyed: Extent) -> Rows:
    rows = _rows(part, number, matched)
    if Extent.of(rows) != surveyed:
        raise RuntimeError(
            f"partition {number} of {matched.side} has other keys than when the join was called; "
            "call the join again, and persist() a frame that differs each time it is computed"
        )
    return rows
