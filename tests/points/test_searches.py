"""Every search against brute force, bit for bit. The emulator gets few kinds of tree, since each is a compile."""

import numba
import numpy as np
import pytest

import warpwood as ww
from tests.places import CPU, everywhere, host, on_gpus, on_hardware
from tests.points.brute import Comparison, assert_same
from warpwood.points.cpu import build, flags, large_nodes
from warpwood.points.cpu.best_list import SHORT
from warpwood.points.cuda.programs import FIRST_RUN, SHARED_ENTRIES, SLOTS
from warpwood.points.layout import EARTH_RADIUS, LEAF, MAX_DIMS, TWIN


def uniform(count, dims=3, seed=0, dtype="f4"):
    return np.random.default_rng([seed, count]).random((count, dims)).astype(dtype)


SHAPES = {
    "uniform": lambda points: points,
    "equal": np.ones_like,
    "line": lambda points: points[:, :1] * np.float32([1, 2, 0]),
    "grid": lambda points: np.floor(points * 5),
    "clusters": lambda points: np.floor(points[::-1] * 2) * 1000 + points / 1000,
    "subnormal squares": lambda points: points * np.float32(1e-22),
    "huge": lambda points: (points - 0.5) * np.float32(1e16),
    "holes": lambda points: np.select([points < 0.05, points > 0.97], np.float32([np.nan, np.inf]), points),
}


@everywhere
@pytest.mark.parametrize("count", [0, 1, LEAF, LEAF + 1, TWIN, TWIN + 1, 4 * TWIN, 8 * TWIN + 1])
def test_sizes_round_each_node(place, count):
    check = Comparison(place, uniform(count), uniform(40, seed=1))
    for k in (0, 1, LEAF, SLOTS[-1] + 1):
        check.nearest(k)
    check.within(0.3)
    check.pairs(0.2)


@everywhere
@pytest.mark.parametrize(("count", "groups"), [(1024, 1), (1025, 1), (4100, 1), (5000, 3), (3000, 200)])
def test_sizes_round_a_subtree(place, count, groups, monkeypatch):
    monkeypatch.setattr("warpwood.points.cuda.build.SORTED_TOGETHER", 10_000)
    by = np.random.default_rng(0).integers(0, groups, count) if groups > 1 else None
    check = Comparison(place, uniform(count), uniform(40, seed=1), by=by, query_by=np.arange(40) % groups)
    check.nearest(LEAF)
    if groups == 1:  # good splits leave the leaves' boxes apart, so together they fill less than the unit cube
        tree = check.tree.to("cpu")._layout.tree
        boxes = tree.boxes.reshape(-1, 3, 2)[1 << tree.height :][: count // LEAF]
        assert np.diff(boxes).prod(axis=1).sum() < 1


@everywhere
@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes(place, shape):
    points, others = (SHAPES[shape](uniform(count)) for count in (place.size(1500, 400), 50))
    check = Comparison(place, points, np.concatenate([points[:50], others, (others[:20] - 0.5) * 100]))
    for k in (1, LEAF - 3, SLOTS[-1] + 1):
        check.nearest(k)
    own_distances = np.nan_to_num(check.distances[:, 20]).astype("f8")
    for radius in (0, float(np.median(own_distances)), own_distances, np.nextafter(own_distances, 0)):
        check.within(radius)
        check.nearest(LEAF, radius)
    check.pairs(float(np.median(own_distances)))


@everywhere
def test_any_k(place):
    check = Comparison(place, np.floor(uniform(3 * SHARED_ENTRIES) * 30), uniform(place.size(200, 5), seed=1) * 30)
    in_registers = [size + more for size in SLOTS for more in (0, 1)] if place.name != "emulator" else SLOTS[-1:]
    for k in (*in_registers, SHORT, SHORT + 1, SHARED_ENTRIES // 2, SHARED_ENTRIES // 2 + 1, 4 * SHARED_ENTRIES):
        check.nearest(k)
    check.nearest(SHARED_ENTRIES, 9)


@on_gpus
@pytest.mark.parametrize("shape", ["grid", "equal", "holes"])
def test_a_warp_that_walks_together(place, shape, monkeypatch):
    monkeypatch.setattr("warpwood.points.cuda.points.TOGETHER_DIMS", 3)
    points, by = SHAPES[shape](uniform(300)), np.minimum(np.arange(300) % 11, 4)
    Comparison(place, points, points[:170] + 0.5).nearest(LEAF - 3)
    check = Comparison(place, points, points[:170], by=by, query_by=by[:170] + 1)
    check.nearest(LEAF, np.arange(170) / 100)


@everywhere
def test_lists_of_any_length(place):
    check = Comparison(place, uniform(5 * FIRST_RUN), uniform(6, seed=1))
    lengths = [1, FIRST_RUN, FIRST_RUN + 1, 2 * FIRST_RUN, 2 * FIRST_RUN + 1, 5 * FIRST_RUN]
    check.within(check.distances[range(6), np.subtract(lengths, 1)])
    check.within(np.inf)


@on_hardware
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("dims", [1, 2, 3, 8, MAX_DIMS])
def test_dimensions(place, dims, dtype):
    check = Comparison(place, uniform(1000, dims, dtype=dtype), uniform(100, dims, 1, dtype))
    check.nearest(5)
    check.nearest(50)
    check.within(float(check.distances[0, 30]))


@everywhere
def test_groups_of_all_sizes(place):
    random, count = np.random.default_rng(0), place.size(2000, 500)
    by = np.where(random.random(count) < 0.5, 7, random.geometric(0.03, count))
    points, queries = SHAPES["holes"](uniform(count)), uniform(150, seed=1)
    points[by == by[-1] + (by[-1] == 7)] = np.nan
    check = Comparison(place, points, queries, by=by, query_by=np.append(by[-140:], range(-5, 5)))
    for k in (1, LEAF, SLOTS[-1] + 1):
        check.nearest(k)
    check.within(0.4)
    check.count(np.inf)
    check.pairs(0.2)


@everywhere
@pytest.mark.parametrize("box", [1, 0.7, [np.inf, 0.3]])
def test_periodic_boxes_with_wider_queries(place, box):
    points = np.append(uniform(300, 2) * 3 - 1, np.float32([[-1e-20, 0], [1, 1]]), axis=0)
    check = Comparison(place, points, uniform(70, 2, 1, "f8") * 5 - 2, box)
    check.nearest(3)
    for radius in (0.1, 0.45):
        check.count(radius)
    if place.name != "emulator":
        check = Comparison(place, points, points[:70] + 0.25, box)
        check.nearest(40)
        check.within(0.3)
        check.pairs(0.1)


@on_hardware
def test_large_batches_on_many_threads(place, many_threads):
    from scipy.spatial import KDTree

    points, queries = uniform(100_000, dtype="f8"), uniform(20_000, seed=1, dtype="f8")
    tree, peer = ww.KDTree(place.put(points)), KDTree(points)
    tree.check()
    assert_same(host(tree.nearest(place.put(queries), 5).rows), peer.query(queries, 5)[1])
    rows = tree.within(place.put(queries), 0.02).rows
    assert [sorted(found) for found in rows.tolist()] == peer.query_ball_point(queries, 0.02).tolist()
    expected = np.unique(peer.query_pairs(0.01, output_type="ndarray"), axis=0)
    assert_same(np.stack([host(side) for side in tree.pairs(0.01)[:2]], axis=1), expected)


@pytest.mark.parametrize("shape", ["uniform", "equal", "grid", "holes"])
def test_the_tree_does_not_depend_on_the_threads(shape, many_threads, monkeypatch):
    monkeypatch.setattr(build, "LOWEST_TOGETHER", 10)
    monkeypatch.setattr(large_nodes, "GRAIN", 1000)
    monkeypatch.setattr(large_nodes, "MARGIN", 0 if shape == "holes" else large_nodes.MARGIN)
    points, by = SHAPES[shape](uniform(90_000)), np.arange(90_000) > 80_000 if shape == "grid" else None
    together = ww.KDTree(points, by)._layout.tree
    ww.set_threads(1)
    alone = ww.KDTree(points, by)._layout.tree
    for name in ("points", "rows", "axes", "planes"):
        assert_same(getattr(together, name), getattr(alone, name))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", ["uniform", "equal", "grid"])
def test_each_split_is_at_the_median_and_keeps_the_order_of_ties(shape, dtype):
    """Answers would be right with any splits, only slow."""
    points = SHAPES[shape](uniform(32 * TWIN - 5)).astype(dtype)
    tree = ww.KDTree(points)._layout.tree
    expected = np.arange(len(points))
    for height in range(tree.height, 0, -1):
        half = LEAF << height - 1
        for rows in np.split(expected, range(2 * half, len(points), 2 * half)):
            order = np.argsort(points[rows, np.ptp(points[rows], axis=0).argmax()], kind="stable")
            rows[:] = np.concatenate([np.sort(rows[order[:half]]), np.sort(rows[order[half:]])])
    assert tree.rows[: len(points)].tolist() == expected.tolist()


def test_values_are_compressed_without_avx2(monkeypatch):
    monkeypatch.setattr(flags, "has_avx2", lambda _: False)
    values, chosen = np.arange(2.0 * TWIN), [0, 1, 7, 8, 20, TWIN - 1]
    compress = numba.njit(lambda values, bits: flags.compress(values, TWIN, bits, values, 3))
    compress(values, sum(1 << place for place in chosen))
    assert values[: 3 + len(chosen)].tolist() == [0, 1, 2, *(TWIN + place for place in chosen)]


def globe(count, seed):
    places = (uniform(count, 2, seed, "f8") - 0.5) * [180, 1000]
    places[:8] = [[90, 0], [90, 77], [-90, 0], [0, 180], [0, -180], [0, 0], [0, 60], [45, 45]]
    return places


@everywhere
def test_great_circles(place):
    places, queries = globe(200, 0), globe(30, 1)
    tree, asked = ww.KDTree(place.put(places), metric="great-circle"), place.put(queries)
    rows, metres = (host(part.values).reshape(30, 200) for part in tree.within(asked, np.inf))
    (north, east), (own_north, own_east) = np.radians(places[rows]).transpose(2, 0, 1), np.radians(queries).T[..., None]
    across = np.cos(own_north) * np.sin(north) - np.sin(own_north) * np.cos(north) * np.cos(east - own_east)
    along = np.sin(own_north) * np.sin(north) + np.cos(own_north) * np.cos(north) * np.cos(east - own_east)
    expected = EARTH_RADIUS * np.arctan2(np.hypot(np.cos(north) * np.sin(east - own_east), across), along)
    assert (np.abs(metres - expected) < np.where(expected < 1.99e7, 1e-6, 0.5)).all()
    assert (np.diff(metres) >= 0).all()
    assert metres[0, 1] == metres[3, 1] == 0
    assert_same(host(tree.nearest(asked, 3).distances), metres[:, :3])
    for radii in (metres[range(30), np.arange(30) * 6 + 25], np.nextafter(metres[:, 9], 0), np.zeros(30)):
        assert_same(host(tree.count(asked, place.put(radii))), (metres <= radii[:, None]).sum(axis=1))


@on_gpus
def test_great_circles_have_the_same_bits_on_both_devices(place):
    places = globe(place.size(2000, 100), 0)
    ours, on_cpu = (ww.KDTree(where.put(places), metric="great-circle").pairs(np.inf) for where in (place, CPU))
    for part, expected in zip(ours, on_cpu, strict=True):
        assert_same(host(part), expected)


@on_hardware
def test_equal_points_are_not_searched_one_by_one(place):
    """Else this would take 4e10 steps."""
    points = np.ones((200_000, 3))
    tree = ww.KDTree(place.put(points))
    assert (
        host(tree.nearest(place.put(points + [[0, 1, 0]] * (np.arange(200_000) % 2)[:, None]), 3).rows) == [0, 1, 2]
    ).all()
    assert (host(tree.count(place.put(points), 0)) == 200_000).all()


@on_hardware
def test_the_lidar_scan(place, real_data):
    from scipy.spatial import KDTree

    from benchmarks.points import lidar

    points = lidar()
    distances = host(ww.KDTree(place.put(points)).nearest(place.put(points), 16).distances)
    assert distances.sum() == pytest.approx(667_765.529, abs=1e-3)
    np.testing.assert_allclose(distances[::50], KDTree(points).query(points[::50], 16)[0], rtol=1e-14)


@on_hardware
def test_the_cities(place, real_data):
    from benchmarks.points import cities

    places = cities()
    metres = host(ww.KDTree(place.put(places), metric="great-circle").nearest(place.put(places), 8).distances)
    assert metres.sum() / 1000 == pytest.approx(23_175_467.282, abs=1e-3)
    peer = pytest.importorskip("sklearn.neighbors").BallTree(np.radians(places), metric="haversine")
    np.testing.assert_allclose(metres[::500], peer.query(np.radians(places[::500]), 8)[0] * EARTH_RADIUS, atol=1e-6)
