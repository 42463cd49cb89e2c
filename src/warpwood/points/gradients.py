"""The gradient of a k-d tree's distances, built from torch's or JAX's own operations.

The distance is computed a second time from the neighbours' coordinates, and only its gradient is used. So the values
stay exactly as the kernel returned them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from warpwood.arrays.libraries.base import Autograd

KNN_ADVICE = "use warpwood.knn, whose distances carry the gradient of both the points and the queries"
OF_STORED_POINTS = f"a KDTree has no gradient for the points that it stores; detach them first, or {KNN_ADVICE}"
OF_ARCS = f"great-circle distances carry no gradient; detach the queries, or convert them to x, y, z and {KNN_ADVICE}"


def with_gradient(autograd: Autograd, distances: Any, sides: Any, periods: Sequence[float] | None = None) -> Any:
    """Returns the distances with a gradient attached, which is 0 at a distance of 0 or inf.

    `sides` is each query minus its neighbour, with the coordinates along one more axis than `distances` has.
    """
    xp = autograd.xp
    if periods is not None:
        sides = xp.stack([_shorter_way(xp, sides[..., axis], period) for axis, period in enumerate(periods)], -1)
    is_smooth = (distances > 0) & xp.isfinite(distances)
    sides = xp.where(is_smooth[..., None], sides, 0)
    sums = (sides * sides).sum(-1)
    lengths = xp.sqrt(xp.where(sums > 0, sums, 1))
    return distances + (lengths - autograd.constant(lengths))


def _shorter_way(xp: Any, sides: Any, period: float) -> Any:
    return sides - period * xp.round(sides / period) if math.isfinite(period) else sides
