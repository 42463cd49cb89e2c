"""Has Dask shuffle a frame into pieces of about one size, each with one bucket of groups and one span of time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from dask.utils import get_default_shuffle_method

from warpwood.arrays.memory import INT64, HostArray
from warpwood.dask.by_time.labels import hash_groups
from warpwood.dask.by_time.rows import Rows, Span
from warpwood.dask.by_time.survey import Piece, Sample, Survey
from warpwood.dask.by_time.tasks import Tasks, step
from warpwood.joins.names import Matched

PIECE, POSITION = "piece", "position"  # columns that travel through the shuffle


@dataclass(frozen=True, eq=False)
class Cuts:
    """Where each bucket's time is cut. A time that very many rows have is cut several times, and they are dealt out."""

    places: HostArray  # sorted, as `_places` gives them
    buckets: int

    @classmethod
    def of(cls, sides: list[Survey], buckets: int) -> Cuts:
        """Make about as many pieces as the side with more partitions has, and weigh each side by its partitions."""
        sample = Sample.of_all([side.sample._replace(weights=side.sample.weights / side.mean_size) for side in sides])
        each = sample.weights.sum() / max(1, *(len(side.sizes) for side in sides))
        places = _places(_bucket_of(sample.hashes, buckets), sample.times)
        order = np.argsort(places)
        places, totals = places[order], np.append(0, np.cumsum(sample.weights[order]))
        shares: list[Any] = [
            np.linspace(start, stop, max(round((stop - start) / each), 1) + 1)[1:-1] if stop > start else []
            for start, stop in pairwise(totals[np.searchsorted(places.real, np.arange(buckets + 1))])
        ]
        return cls(places[np.searchsorted(totals, np.concatenate(shares), "right") - 1], buckets)

    def spans(self) -> list[tuple[int, Span]]:
        """Return the bucket and the span of each piece."""
        by_bucket = np.split(self.places.imag, np.searchsorted(self.places.real, np.arange(1, self.buckets)))
        return [
            (bucket, Span(*ends))
            for bucket, times in enumerate(by_bucket)
            for ends in pairwise([-math.inf, *times.tolist(), math.inf])
        ]

    def pieces_of(self, rows: Rows, matched: Matched) -> HostArray:
        """Return a piece for each row. The rows that several could take, as those with no time, take turns."""
        buckets = _bucket_of(hash_groups(rows.frame, matched), self.buckets) if self.buckets > 1 else 0
        earliest, latest = (np.where(np.isnan(rows.times), end, rows.times) for end in (-math.inf, math.inf))
        first = np.searchsorted(self.places, _places(buckets, earliest), "left")
        last = np.searchsorted(self.places, _places(buckets, latest), "right")
        return np.asarray(buckets + first + rows.positions % (last - first + 1))


def shuffled(side: Survey, cuts: Cuts, tasks: Tasks) -> list[Piece]:
    """Return the pieces, and add to `tasks` what they depend on."""
    meta, spans, packing = side.frame._meta, cuts.spans(), Tasks()
    packing.update(side.tasks)
    shared_cuts = packing.add("cuts", step(Cuts, cuts.places, cuts.buckets))
    packed = [packing.add("pack", step(_pack, piece.rows, side.matched, shared_cuts)) for piece in side.pieces()]
    packed_meta = _packed(meta, np.empty(0, INT64), np.empty(0, INT64))
    divisions = [*range(len(spans)), len(spans)]
    frame = packing.as_frame("packed", packed, packed_meta).set_index(
        PIECE, divisions=divisions, shuffle_method=_shuffle_method(packed_meta)
    )
    return [
        Piece(step(_unpack, source, meta, side.matched), span.within(side.span), bucket)
        for source, (bucket, span) in zip(tasks.partitions(frame), spans, strict=True)
    ]


def _bucket_of(hashes: HostArray, buckets: int) -> HostArray:
    return (hashes % np.uint64(buckets)).astype(INT64)


def _places(buckets: HostArray | int, times: HostArray) -> HostArray:
    """Return complex numbers, since NumPy sorts and searches those by their real and then their imaginary part."""
    places = np.empty(times.size, complex)
    places.real, places.imag = buckets, times
    return places


def _shuffle_method(frame: pd.DataFrame) -> str:
    """Dask's "p2p" needs the least memory, but converts the rows to Arrow and back. "tasks" pickles them.

    With no client Dask would choose "disk", which loses rows if several machines compute the answer later.
    """
    return "p2p" if get_default_shuffle_method() == "p2p" and all(map(_survives_arrow, frame.dtypes)) else "tasks"


def _survives_arrow(dtype: Any) -> bool:
    """Objects, decimals and fixed time offsets come back changed, and nested or categorical columns may fail."""
    if isinstance(dtype, pd.DatetimeTZDtype):
        return bool(str(dtype.tz) == "UTC" or getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None))
    return isinstance(dtype, pd.StringDtype) or (dtype.kind in "biufmM" and not isinstance(dtype, pd.SparseDtype))


def _pack(rows: Rows, matched: Matched, cuts: Cuts) -> pd.DataFrame:
    return _packed(rows.frame, rows.positions, cuts.pieces_of(rows, matched))


def _packed(part: pd.DataFrame, positions: HostArray, pieces: HostArray) -> pd.DataFrame:
    """The index's levels and the columns become "0", "1" and so on: a shuffle needs strings, and drops the index."""
    levels = [part.index.get_level_values(level).to_series() for level in range(part.index.nlevels)]
    columns = [column.reset_index(drop=True) for column in (*levels, *(column for _, column in part.items()))]
    named = {str(number): column for number, column in enumerate(columns)}
    return pd.DataFrame(named | {POSITION: positions, PIECE: pieces}, copy=False)


def _unpack(packed: pd.DataFrame, original: pd.DataFrame, matched: Matched) -> Rows:
    levels = [str(level) for level in range(original.index.nlevels)]
    part = packed.drop(columns=POSITION).set_index(levels)
    part = part.set_axis(original.columns, axis=1).rename_axis(original.index.names)
    return Rows.of(part, packed[POSITION].to_numpy(), matched)
