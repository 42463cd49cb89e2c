"""The plain way is scipy's tree on the CPU, also beside a GPU; and for clouds, all the distances."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import warpwood as ww
from benchmarks.sweep.entries import ARRAYS, Given, Job, entry

LARGEST, K = 1 << 17, 8


@cache
def _scipy_tree(count: int, is_slanted: bool) -> KDTree:
    points = np.random.default_rng(1).random((count, 3))
    if is_slanted:
        points[:, 2] = (points[:, 0] + points[:, 1]) / 2
    return KDTree(points)


def radius_for(count: int) -> float:
    """Within which a point has about K others."""
    return float((K / count / 4.19) ** (1 / 3))


@entry("KDTree", largest=LARGEST)
def build(given: Given) -> Job:
    points = given.random.random((given.size, 3))
    return Job(partial(ww.KDTree, given.put(points)), "scipy", partial(KDTree, points, balanced_tree=False), None)


def search(name: str, is_slanted: bool, given: Given) -> Job:
    peer, queries = _scipy_tree(given.held // 4, is_slanted), given.random.random((given.size, 3))
    ours = partial(getattr(ww.KDTree(given.array(peer.data.copy())), name), given.put(queries))
    if name == "nearest":
        return Job(partial(ours, K), "scipy", lambda: peer.query(queries, K)[0], lambda found: found.distances)
    radius = radius_for(peer.n)
    plain = partial(peer.query_ball_point, queries, radius, return_length=name == "count")
    return (
        Job(partial(ours, radius), "scipy", plain, None)
        if name == "within"
        else Job(partial(ours, radius), "scipy", plain)
    )


for _name in ("nearest", "count", "within"):
    entry(f"KDTree.{_name}", largest=LARGEST)(partial(search, _name, False))
entry("KDTree.nearest", ARRAYS, 1 << 11, "KDTree.nearest off a slanted plane")(partial(search, "nearest", True))


@entry("KDTree.pairs", ARRAYS, LARGEST)
def pairs(given: Given) -> Job:
    peer, radius = _scipy_tree(given.size, False), radius_for(given.size)
    ours = partial(ww.KDTree(given.array(peer.data.copy())).pairs, radius)
    return Job(ours, "scipy", lambda: len(peer.query_pairs(radius, output_type="ndarray")), lambda found: len(found[0]))


@entry("knn", ARRAYS, 1 << 15)
def knn(given: Given) -> Job:
    """Clouds of up to 1,024 points."""
    cloud = min(given.size, 1024)
    points = given.array(given.random.random((given.size // cloud, cloud, 3)))

    def plain() -> Any:
        if given.interface == "torch":
            return given.xp.cdist(points, points).topk(K, largest=False).values
        return np.array([KDTree(one).query(one, K)[0] for one in points])

    way = "cdist and topk" if given.interface == "torch" else "scipy"
    return Job(partial(ww.knn, points, points, K), way, plain, lambda found: found.distances)
