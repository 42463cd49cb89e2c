"""The k best items along an axis of a Dask array."""

from __future__ import annotations

import math
from typing import SupportsIndex

import dask
import numpy as np
from dask import array as da

from warpwood.arrays.hints import Device
from warpwood.arrays.memory import HostArray
from warpwood.arrays.numbers import read_count
from warpwood.queues.running_topk import TopK
from warpwood.queues.topk import Best
from warpwood.queues.topk import topk as local_topk

FAN_IN = 8  # answers that one task merges


def topk(
    x: da.Array, k: SupportsIndex, axis: SupportsIndex = -1, largest: bool = True, device: Device | None = None
) -> Best[da.Array, da.Array]:
    """Find the `k` largest or smallest items along an axis of a Dask array, as `warpwood.topk` would on one machine.

    Parameters
    ----------
    x : dask.array.Array
        Numbers or times, in chunks of known sizes.
    k : int
        How many to return, from 0 to the length of the axis.
    axis : int, default -1
        The axis to search along.
    largest : bool, default True
        If False, the smallest are the best.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    values : dask.array.Array
        The best items, best first, in the shape of `x` with `k` along `axis`. Nothing is computed yet.
    indices : dask.array.Array of int64
        The position of each along the whole axis. Ties go to the lower index.

    Raises
    ------
    TypeError
        If `x` is not a Dask array whose chunk sizes are known.
    ValueError
        If `axis` does not exist, or `k` is out of range.

    Notes
    -----
    Each chunk is read once, on its own worker. Only its `k` best move, and they are merged eight chunks at a time.

    Examples
    --------
    >>> import dask.array as da
    >>> from warpwood import dask as wd
    >>> wd.topk(da.from_array([7, 9, 3, 9, 8], chunks=2), 3).indices.compute()
    array([1, 3, 4])
    """
    if not isinstance(x, da.Array) or any(map(math.isnan, x.shape)):
        raise TypeError("x must be a Dask array whose chunk sizes are known; see its compute_chunk_sizes()")
    axis = read_count(axis, "axis", None)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"axis {axis} does not exist in x")
    x, k = da.swapaxes(x, axis, -1), read_count(k, "k")
    if k > x.shape[-1]:
        raise ValueError(f"k is {k}, but must be from 0 to {x.shape[-1]}, the length of x along axis {axis}")
    blocks, starts = x.to_delayed(), np.cumsum((0, *x.chunks[-1])).tolist()
    grids = np.empty((2, *blocks.shape[:-1], 1), object)
    for index in np.ndindex(*blocks.shape[:-1]):
        parts = [
            dask.delayed(_shard)(block, k, largest, start, device)
            for block, start in zip(blocks[index], starts, strict=False)
        ]
        while len(parts) > 1:
            parts = [
                dask.delayed(_merge)(k, largest, *parts[first : first + FAN_IN])
                for first in range(0, len(parts), FAN_IN)
            ]
        shape = (*(sizes[chunk] for sizes, chunk in zip(x.chunks, index, strict=False)), k)
        for side, dtype in enumerate((x.dtype, np.int64)):
            grids[(side, *index, 0)] = da.from_delayed(parts[0][side], shape, dtype)
    values, indices = (da.swapaxes(da.block(grid.tolist()), axis, -1) for grid in grids)
    return Best(values, indices)


def _shard(block: HostArray, k: int, largest: bool, start: int, device: Device | None) -> tuple[HostArray, HostArray]:
    best = TopK(k, largest, device=device)
    best.push(block)
    values, indices = best.result()
    return values, indices + start


def _merge(k: int, largest: bool, *parts: tuple[HostArray, HostArray]) -> tuple[HostArray, HostArray]:
    """Merges answers, which come in the order of their chunks so that a tie still goes to the lower index."""
    values, indices = (np.concatenate(side, axis=-1) for side in zip(*parts, strict=True))
    best, positions = local_topk(values, min(k, values.shape[-1]), largest=largest)
    return best, np.take_along_axis(indices, positions, -1)
