"""Shortest distances, with the sources spread over the workers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from dask import array as da

from warpwood.arrays.hints import Device, Label, Number
from warpwood.core.hints import AnySequences
from warpwood.dask.queries import map_queries
from warpwood.graphs.graph import Graph
from warpwood.graphs.router import Router

CHUNK_BYTES = 64 << 20  # of distances
FEWEST_CHUNKS = 64  # so that even a small matrix spreads over the workers


def distances(
    graph: Graph[Any] | Router[Any],
    sources: da.Array | Label | AnySequences,
    targets: Label | AnySequences | None = None,
    limit: Number | None = None,
    device: Device | None = None,
) -> da.Array:
    """Find shortest distances as `warpwood.Graph.distances` does, with the sources spread over the workers.

    Parameters
    ----------
    graph : Graph or Router
        It must fit in each worker's memory.
    sources : int, str, array_like or dask.array.Array
        The ids of the vertices to start from. A Dask array must be flat, and of a known length.
    targets : int, str or array_like, optional
        The ids of the vertices to reach. By default all, in the order of ``graph.vertices``.
    limit : number, optional
        The greatest distance to search, inclusive.
    device : str or torch.device, optional
        With "cuda", each worker uses its own GPU. By default, its CPU.

    Returns
    -------
    dask.array.Array of float64
        With the axes of `sources` and then those of `targets`, and inf where there is no route within `limit`. Nothing
        is computed yet.

    Raises
    ------
    ValueError
        If an id is not a vertex, `limit` is negative or NaN, or a Dask array is not flat or of unknown length. A bad id
        in a Dask array raises at compute time.

    Notes
    -----
    The graph goes to each worker once. A chunk holds at most about 64 MiB of distances, or one source's, so the whole
    answer need not fit on one machine.

    Examples
    --------
    >>> import warpwood as ww
    >>> from warpwood import dask as wd
    >>> graph = ww.Graph([0, 0, 1], [1, 2, 2], [2, 9, 3])
    >>> wd.distances(graph, [0, 1]).compute()
    array([[ 0.,  2.,  5.],
           [inf,  0.,  3.]])
    """
    columns = graph.distances([], targets, limit).shape[1:]
    vertices = graph.vertices
    targets = None if targets is None else vertices[np.asarray(graph.positions(targets))]
    if not isinstance(sources, da.Array):
        positions = np.asarray(graph.positions(sources))
        flat = distances(graph, da.from_array(vertices[positions.reshape(-1)], chunks=-1), targets, limit, device)
        return flat.reshape(positions.shape + columns)
    if sources.ndim != 1 or math.isnan(sources.size):
        raise ValueError(f"sources must be flat and of a known length, but its shape is {sources.shape}")
    rows = min(CHUNK_BYTES // (8 * math.prod(columns) + 1), sources.size // FEWEST_CHUNKS) + 1
    return map_queries(graph.distances, sources.rechunk(rows), targets, limit, device=device)
