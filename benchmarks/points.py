"""The rows of the k-d tree. Points are uniform float32 in three dimensions, unless a row says otherwise."""

from functools import cache
from typing import Any

import numpy as np
from pyarrow import csv

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, speedup, timed, wait_for_gpu
from benchmarks.on_cpu import threads

MILLION = 1_000_000
EARTH_RADIUS = 6_371_008.8


def uniform(count: int, dims: int = 3, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random((count, dims), np.float32)


@cache
def lidar() -> np.ndarray:
    """In metres, as float64, in the order of the scan."""
    with np.load(data.path("points/lidar_lone_star.npz")) as scan:
        return np.ascontiguousarray(scan["xyz"].T * scan["scale"] + scan["offset"])


def cities() -> np.ndarray:
    """Latitude and longitude."""
    table = csv.read_csv(data.path("points/cities.tsv.gz"), parse_options=csv.ParseOptions(delimiter="\t"))
    return np.stack([table[name].to_numpy() for name in ("latitude", "longitude")], axis=1)


def _cloud(name: str, count: int) -> np.ndarray:
    if name == "lidar, float32":
        return (lidar() - lidar().min(axis=0)).astype(np.float32)
    return lidar() if name == "lidar" else uniform(count, 8 if name == "8-D" else 3)


def _queries_for(points: np.ndarray, k: int) -> np.ndarray:
    """A point's nearest would be itself, so for k = 1 they are other points."""
    return uniform(*points.shape, seed=1) if k == 1 else points


def _same_distances(xp: Any, ours: Any, theirs: Any) -> None:
    agree(xp.allclose(ours, theirs.reshape(ours.shape), rtol=1e-4, atol=1e-7), "the distances")


def pykdtree_on_one_thread() -> Any:
    """Its class, and the context that holds it to one thread."""
    from pykdtree.kdtree import KDTree
    from threadpoolctl import threadpool_limits

    return KDTree, threadpool_limits(1, "openmp")


def build_on_cpu() -> Result:
    points, (peer, one_thread) = uniform(MILLION), pykdtree_on_one_thread()
    with threads(1), one_thread:
        ww.KDTree(points).check()
        return speedup(lambda: ww.KDTree(points), {"pykdtree": lambda: peer(points)})


def nearest_on_cpu(cloud: str, k: int) -> Result:
    points, (peer, one_thread) = _cloud(cloud, MILLION), pykdtree_on_one_thread()
    with threads(1), one_thread:
        queries, ours, theirs = _queries_for(points, k), ww.KDTree(points), peer(points)
        _same_distances(np, ours.nearest(queries[::20], k).distances, theirs.query(queries[::20].copy(), k)[0])
        return speedup(lambda: ours.nearest(queries, k), {"pykdtree": lambda: theirs.query(queries, k)})


def great_circle() -> Result:
    from sklearn.neighbors import BallTree

    places, found = cities(), {}

    def ours() -> None:
        found["ours"] = ww.KDTree(places, metric="great-circle").nearest(places, 8).distances

    def theirs() -> None:
        radians = np.radians(places)
        found["theirs"] = BallTree(radians, metric="haversine").query(radians, 8)[0] * EARTH_RADIUS

    with threads(1):
        ours()
        result = speedup(ours, {"scikit-learn": theirs})
    agree(np.allclose(found["ours"], found["theirs"], rtol=0, atol=1e-6))
    return result


def build_on_gpu() -> Result:
    import cupy
    from cupyx.scipy.spatial import KDTree

    points = cupy.asarray(uniform(10 * MILLION))
    ww.KDTree(points[:MILLION]).check()
    return speedup(lambda: ww.KDTree(points), {"CuPy": lambda: KDTree(points)}, gpu=True)


def nearest_on_gpu(cloud: str, count: int, k: int) -> Result:
    import cupy
    from cupyx.scipy.spatial import KDTree

    host = _cloud(cloud, count)
    points, queries = cupy.asarray(host), cupy.asarray(_queries_for(host, k))
    ours, theirs, some = ww.KDTree(points), KDTree(points), queries[:10_000]
    _same_distances(cupy, ours.nearest(queries, k).distances[: len(some)], theirs.query(some, k)[0])
    peer_seconds = timed(lambda: (theirs.query(queries, k), wait_for_gpu()))  # so that a slow one is timed once
    seconds = timed(lambda: ours.nearest(queries, k), gpu=True)
    return Result(peer_seconds / seconds, seconds, "CuPy", peer_seconds)


def neighbour_graph() -> Result:
    import cupy
    from scipy.spatial import KDTree

    host = uniform(10 * MILLION)
    points = cupy.asarray(host)
    corner = np.flatnonzero((host < 0.1).all(axis=1))  # its neighbours all lie within 0.2
    expected = KDTree(host[(host < 0.2).all(axis=1)]).query(host[corner], 30)[0]
    _same_distances(np, ww.KDTree(points).nearest(points, 30).distances[corner].get(), expected)
    seconds = timed(lambda: ww.KDTree(points).nearest(points, 30), gpu=True)
    return Result(seconds * 1e3, seconds)


def within_on_gpu() -> Result:
    import cupy
    from scipy.spatial import KDTree

    points = cupy.asarray(lidar())
    tree = ww.KDTree(points)
    counts = KDTree(lidar()).query_ball_point(lidar()[::100], 0.1, return_length=True)
    agree(np.array_equal(tree.within(points, 0.1).rows.lengths[::100].get(), counts))
    seconds = timed(lambda: tree.within(points, 0.1), gpu=True)
    return Result(seconds * 1e3, seconds)


add("kdtree-build", "cpu", "x faster", 0.8, 1.5, build_on_cpu)
add("kdtree-nearest-1", "cpu", "x faster", 3, 6, nearest_on_cpu, "uniform", 1)
add("kdtree-nearest-16", "cpu", "x faster", 3, 6, nearest_on_cpu, "uniform", 16)
add("kdtree-lidar", "cpu", "x faster", 1, 2, nearest_on_cpu, "lidar", 16)
add("kdtree-great-circle", "cpu", "x faster", 60, 150, great_circle)
add("kdtree-build", "cuda", "x faster", 10, 40, build_on_gpu)
add("kdtree-nearest-1", "cuda", "x faster", 6, 15, nearest_on_gpu, "uniform", 10 * MILLION, 1)
add("kdtree-nearest-16", "cuda", "x faster", 18, 50, nearest_on_gpu, "uniform", 10 * MILLION, 16)
add("kdtree-lidar", "cuda", "x faster", 18, 50, nearest_on_gpu, "lidar", 0, 16)
add("kdtree-lidar-float32", "cuda", "x faster", 18, 50, nearest_on_gpu, "lidar, float32", 0, 16)
add("kdtree-8d", "cuda", "x faster", 40, 200, nearest_on_gpu, "8-D", MILLION, 16)
add("kdtree-graph", "cuda", "ms", 70, 35, neighbour_graph)
add("kdtree-within", "cuda", "ms", 8, 2, within_on_gpu)
