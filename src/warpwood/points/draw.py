"""Draws a k-d tree as Graphviz source: the boxes of its top levels and some of its points, at their coordinates."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import FLOAT64, A, HostArray
from warpwood.devices.protocols import Backend
from warpwood.points.layout import LEAF, KDArrays

SIDE = 6.0  # inches, of the longer side of the picture
MOST_POINTS = 512
COLOURS = ("black", "firebrick", "darkorange", "forestgreen", "royalblue", "purple")  # by depth


def draw(backend: Backend[A], tree: KDArrays[A], most_nodes: int) -> str:
    lines = ["layout=neato", 'node [label="" fixedsize=true]']
    if tree.count and most_nodes:
        dims, nodes = tree.space.dims, min(most_nodes + 1, 2 << tree.height)
        ends = backend.fetch(tree.boxes[2 * dims : 2 * dims * nodes]).reshape(-1, dims, 2)
        lows, highs = _in_plane(ends[..., 0]), _in_plane(ends[..., 1])
        origin, span = lows[0], (highs[0] - lows[0]).max() or 1.0
        for node in np.flatnonzero(lows[:, 0] <= highs[:, 0]).tolist():
            low, high = ((corner[node] - origin) / span * SIDE for corner in (lows, highs))
            width, height = np.maximum(high - low, 0.02)
            colour = COLOURS[((node + 1).bit_length() - 1) % len(COLOURS)]
            lines.append(
                f"n{node} [shape=box {_at((low + high) / 2)} width={width:.3f} height={height:.3f} color={colour}]"
            )
        for number, point in enumerate(_in_plane(_some_points(backend, tree))):
            lines.append(f"p{number} [shape=point {_at((point - origin) / span * SIDE)} width=0.04]")
    return "graph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _at(point: HostArray) -> str:
    return f'pos="{point[0]:.3f},{point[1]:.3f}!"'


def _in_plane(points: HostArray) -> HostArray:
    """Returns the first two coordinates. Points on a line get a second coordinate of 0."""
    return np.pad(points.astype(FLOAT64), ((0, 0), (0, 1)))[:, :2]


def _some_points(backend: Backend[A], tree: KDArrays[A]) -> HostArray:
    dims, shown = tree.space.dims, min(tree.count, MOST_POINTS)
    leaves, lanes = np.divmod(np.arange(shown)[:, None] * tree.count // shown, LEAF)
    wanted = ((leaves * dims + np.arange(dims)) * LEAF + lanes).reshape(-1)
    return backend.fetch(backend.primitives.take(tree.points, backend.put(wanted))).reshape(-1, dims)
