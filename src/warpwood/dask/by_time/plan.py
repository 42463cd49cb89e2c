"""Chooses the pieces of a join, and writes its tasks."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import groupby, pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd

from warpwood.dask.by_time.reach import Reach
from warpwood.dask.by_time.right_side import RightSide
from warpwood.dask.by_time.rows import Rows, Span, combine
from warpwood.dask.by_time.shuffle import Cuts, shuffled
from warpwood.dask.by_time.survey import Piece, Request, Survey, survey
from warpwood.dask.by_time.tasks import Tasks, step
from warpwood.joins.names import Matched

FEW = 3  # right pieces that one task may hold. To allow more would spare some shuffles, and take more memory.
FEW_ROWS = 1 << 18  # so many may always be carried, however small the partitions are
LABEL_STRIDE = 8  # groups are first counted in one of so many partitions, since labels cost as much to read as keys

Join = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]


def join_by_time(
    join: Join, frames: tuple[dd.DataFrame, dd.DataFrame], left_matched: Matched, reach: Reach, meta: pd.DataFrame
) -> dd.DataFrame:
    """`join` is the call for one machine, and `meta` its answer with no rows."""
    left_frame, right_frame = frames
    left, right = survey(
        Request(left_frame, left_matched, None),
        Request(right_frame, reach.right, LABEL_STRIDE if reach.is_asof else None),
    )
    _check_kinds(left, right)
    if len(reach.right.on) == 2:
        reach = reach.with_intervals(left.longest, right.longest)
    if _count_buckets(right, reach) > 1:  # that may be an overestimate, and buckets need a sample of every partition
        left, right = survey(Request(left_frame, left_matched, 1), Request(right_frame, reach.right, 1))
    tasks = Tasks(frames)
    left_pieces, right_pieces = _cut(left, right, _count_buckets(right, reach), tasks)
    sides = {
        bucket: RightSide(tasks, list(pieces), reach)
        for bucket, pieces in groupby(right_pieces, lambda piece: piece.bucket)
    }
    joined = [
        tasks.add("join", step(_join_rows, join, part.rows, *sides[piece.bucket].sources(part.span)))
        for piece in left_pieces
        for part in _split(piece, sides[piece.bucket], tasks)
    ]
    return tasks.as_frame("joined", joined, meta)


def _check_kinds(*sides: Survey) -> None:
    """Dask's dtypes say nothing of what a column of objects holds, and pieces that never meet would raise no error."""
    kinds = {
        one.kind: side.matched.describe(side.matched.on[0]) for side in sides for one in side.summaries if one.kind
    }
    if len(kinds) > 1:
        (kind, name), (other_kind, other_name), *_ = kinds.items()
        raise TypeError(f"{name} holds {kind}, which cannot be compared with the {other_kind} of {other_name}")


def _count_buckets(right: Survey, reach: Reach) -> int:
    """Groups are dealt into buckets if the rows that one time needs of all the groups would be too many for a task."""
    if not reach.right.by:
        return 1
    needed = right.most_rows_in(reach.length)
    if reach.is_asof:
        needed = min(needed, right.group_count())
    return 1 if needed <= max(FEW * right.mean_size, FEW_ROWS) else math.ceil(needed / right.mean_size)


def _cut(left: Survey, right: Survey, buckets: int, tasks: Tasks) -> list[list[Piece]]:
    """Return the pieces of both sides, in the order of their buckets, and add what they depend on to `tasks`."""
    moves_left = buckets > 1 or (left.depth > FEW and len(right.sizes) > FEW)
    moves_right = buckets > 1 or right.depth > FEW
    moved = [side for side, moves in ((left, moves_left), (right, moves_right)) if moves]
    cuts, pieces = Cuts.of(moved, buckets) if moved else None, []
    for side, moves in ((left, moves_left), (right, moves_right)):
        if cuts is not None and moves:
            pieces.append(shuffled(side, cuts, tasks))
        else:
            tasks.update(side.tasks)
            pieces.append(side.pieces())
    return pieces


def _split(piece: Piece, right: RightSide, tasks: Tasks) -> list[Piece]:
    """Split a left piece that spans more than a few right ones."""
    starts = right.starts_in(piece.span)
    if starts.size <= FEW:
        return [piece]
    whole, cuts = tasks.add("left", piece.rows), starts[1::2].tolist()
    spans = pairwise([piece.span.low, *cuts, piece.span.high])
    return [
        Piece(tasks.add("split", step(_between, whole, start, stop)), Span(*span), piece.bucket)
        for span, (start, stop) in zip(spans, pairwise([None, *cuts, None]), strict=True)
    ]


def _between(rows: Rows, start: float | None, stop: float | None) -> Rows:
    """None leaves an end open. The rows with no time go with the earliest."""
    is_kept = np.ones(rows.times.size, bool) if start is None else rows.times >= start
    return rows.where(is_kept if stop is None else is_kept & ~(rows.times >= stop))


def _join_rows(join: Join, left: Rows, *right: Rows) -> pd.DataFrame:
    return join(left.frame, combine(*right).frame)
