"""warpwood's calls on a Dask cluster. Every result is lazy, and is computed by the current client.

Structures travel as ordinary task results, never as scattered data or actors, so Dask can rebuild whatever a dead
worker held. Workers compute on their CPUs, or with `device="cuda"` on their GPUs.
"""

from warpwood.dask.graphs import distances
from warpwood.dask.joins import join_asof, join_overlap, join_window
from warpwood.dask.queries import map_queries
from warpwood.dask.top_k import topk

__all__ = ["distances", "join_asof", "join_overlap", "join_window", "map_queries", "topk"]
