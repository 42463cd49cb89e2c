"""Searches a batch of clouds, as the groups of one tree."""

from __future__ import annotations

import dataclasses

import numpy as np

from warpwood.arrays.memory import INT64, HostArray
from warpwood.points.cpu.build import build
from warpwood.points.cpu.locate import locate
from warpwood.points.cpu.nearest import nearest
from warpwood.points.layout import Clouds, Queries, Space


def nearest_in_clouds(clouds: Clouds[HostArray], queries: Queries[HostArray], k: int) -> tuple[HostArray, HostArray]:
    counts = ~np.isnan(clouds.points[:, 0]).reshape(clouds.count, clouds.size)
    if clouds.lengths is not None:
        counts &= np.arange(clouds.size) < clouds.lengths.reshape(-1, 1)
    rows, starts = np.nonzero(counts)[1], np.zeros(clouds.count + 1, INT64)
    np.cumsum(np.count_nonzero(counts, axis=1), out=starts[1:])
    points = clouds.points if rows.size == counts.size else clouds.points[counts.reshape(-1)]
    tree = build(points, rows, starts, Space(points.shape[1]))
    groups = np.arange(clouds.count).repeat(queries.count // clouds.count)
    return nearest(tree, locate(tree, dataclasses.replace(queries, groups=groups)), k)
