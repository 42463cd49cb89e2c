"""What goes in and comes out, the errors, and all that a KDTree shares with the other structures."""

import dataclasses
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy import inf, nan

import warpwood as ww
from tests import emulator
from tests.places import CPU, EMULATOR, GPU, everywhere, host, on, on_gpus, on_hardware
from tests.points.brute import assert_same
from tests.points.test_searches import globe, uniform
from warpwood.arrays import limits
from warpwood.files.container import read_file, write_file
from warpwood.files.content import Content
from warpwood.points.radius import WORTH_SAMPLING


def lists(parts):
    return [part.tolist() for part in parts]


@on_hardware
def test_small_cases_by_hand(place):
    def make(points, **options):
        return ww.KDTree(points, device=place.device, **options)

    tree = make([[3, 4], [0, 5], [nan, 0], [0, 0], [-3, 4]])
    assert lists(tree.nearest([[0, 0], [nan, 1]], k=5)) == [
        [[3, 0, 1, 4, -1], [-1] * 5],
        [[0, 5, 5, 5, inf], [inf] * 5],
    ]
    assert tree.nearest([[0, -5], [0, -5.1]], limit=5).rows.tolist() == [[3], [-1]]
    assert tree.count([[0, 0], [0, 0], [0, 0]], [5, 0, None]).tolist() == [4, 1, 0]
    assert lists(tree.pairs(5))[:2] == [[0, 0, 1, 1, 3], [1, 3, 3, 4, 4]]
    assert tree.within([[3, 4]], 5).rows.tolist() == [[0, 1, 3]]
    assert (len(tree), repr(tree)) == (4, f"KDTree(4 points of float64 in 2-D, device={place.device!r})")
    assert make([[4918348.00, 0], [4918348.02, 0]]).nearest([[4918348.015, 0]]).rows.tolist() == [[1]]
    grouped = make([[0.0], [1.0], [9.0], [1.0]], by=["a", "b", "a", None])
    assert grouped.nearest([[1.0]] * 3, k=2, by=["a", "b", None]).rows.tolist() == [[0, 2], [1, -1], [-1, -1]]
    assert grouped.count([[1.0], [2.0]], 7, by="a").tolist() == [1, 2]
    assert lists(make([[0.5, 0], [7, 0], [18, 0]], box=8).nearest([[0, 8]], k=3)) == [[[0, 1, 2]], [[0.5, 1, 2]]]
    places = make([[0, 178], [0, -179.5], [89, 0], [87, 180]], metric="great-circle")
    rows, metres = places.nearest([[0, 179.5], [89.5, 180]])
    assert (rows.tolist(), metres.round().tolist()) == ([[1], [2]], [[111195], [166793]])


@everywhere
def test_answers_have_the_shape_of_the_queries(place):
    points = uniform(24)
    tree, own = ww.KDTree(place.put(points)), np.arange(24)
    assert_same(host(tree.nearest(place.put(points.reshape(2, 12, 3))).rows), own.reshape(2, 12, 1))
    assert_same(host(tree.count(place.put(points.reshape(2, 12, 3)), place.put(np.float32(0)))), np.ones((2, 12), int))
    assert host(tree.nearest(place.put(points[5])).rows).tolist() == [5]
    assert host(tree.within(place.put(points[5]), 0).rows).tolist() == [5]
    assert tree.count(points[5], 9) == 24
    assert tree.nearest(points[:0], 16).rows.shape == (0, 16)
    assert tree.within(points[:0], 1).rows.tolist() == []


def test_the_arithmetic_follows_the_dtypes():
    for stored, asked, expected in map(str.split, ("f2 i2 f4", "u1 f4 f4", "f4 i4 f8", "f4 f8 f8", "i8 f4 f8")):
        distances = ww.KDTree(np.ones((1, 2), stored)).nearest(np.zeros((1, 2), asked)).distances
        assert_same(distances, np.sqrt(np.full((1, 1), 2, expected)))
    assert ww.KDTree([[1, 2]]).nearest([], 2).rows.shape == (0, 2)


def test_data_frames():
    polars = pytest.importorskip("polars")
    frame = pd.DataFrame({"x": [0, 10, 20], "y": pd.array([1, 1, None], "Int64")}, index=[7, 8, 9])
    asked = pd.DataFrame({"note": ["a", "b"], "y": [1.0, 10.0], "x": [10.0, 1.0]}, index=[5, 3])
    for kind in (pd.DataFrame, pa.Table.from_pandas, polars.from_pandas):
        tree = ww.KDTree(kind(frame.reset_index(drop=True)))
        assert (len(tree), tree.nearest(kind(asked)).rows.tolist()) == (2, [[1], [0]])
    assert tree.count(asked, 1).to_dict() == {5: 1, 3: 0}
    with pytest.raises(ValueError, match="neither by name nor by position"):
        tree.nearest(asked[["y", "note"]])
    assert len(ww.KDTree(np.ma.masked_equal([[1, 2], [3, 4]], 3))) == len(ww.KDTree([[1, None], [3, 4]])) == 1

    places = pd.DataFrame({"name": ["Sydney", "Oslo"], "Longitude": [151.2, 10.7], "Latitude": [-33.9, 59.9]})
    tree = ww.KDTree(places, metric="great-circle")
    assert tree.nearest({"pickup_lng": [11], "pickup_lat": [60]}).rows.tolist() == [[1]]
    assert tree.nearest({"lon": [150], "y": [-30]}).rows.tolist() == tree.nearest([[-30, 150]]).rows.tolist() == [[0]]


def test_named_coordinates_are_never_swapped():
    frame = pd.DataFrame({"lat": [59.9, 10], "lon": [10.7, 60]})
    for metric in ("euclidean", "great-circle"):
        tree = ww.KDTree(frame, metric=metric)
        assert tree.nearest(frame[["lon", "lat"]].iloc[0]).rows.tolist() == [0]
        assert tree.nearest({"Lon": [10.7], "Lat": [59.9]}).rows.tolist() == [[0]]
    assert tree.nearest({"x": [10.7], "y": [59.9]}).rows.tolist() == [[0]]
    with pytest.raises(TypeError, match="a column of lists"):
        ww.KDTree(pa.array([[0.0, 0.0]]))


def test_a_column_of_labels_is_never_an_axis():
    frame = pd.DataFrame({"x": [0, 0, 5.0], "cloud": [0, 1, 0]})
    with pytest.raises(TypeError, match=r"pass frame\['cloud'\]"):
        ww.KDTree(frame, by="cloud")
    with pytest.raises(ValueError, match="would be an axis too"):
        ww.KDTree(frame, by=frame.cloud)
    tree = ww.KDTree(frame[["x"]], by=frame.cloud)
    assert tree.count(frame, 1, by=frame.cloud).tolist() == [1, 1, 1]
    with pytest.raises(TypeError, match="not the name of their column"):
        tree.count(frame, 1, by="cloud")


@on_hardware
def test_torch_and_jax(place):
    torch, jax = map(pytest.importorskip, ("torch", "jax"))
    points = uniform(50)
    expected = ww.KDTree(points).nearest(points, 3)
    device = jax.devices("cpu" if place is CPU else "gpu")[0]
    for placed in (torch.from_numpy(points).to(place.device), jax.device_put(points, device)):
        tree = ww.KDTree(placed)
        assert lists(tree.nearest(placed, 3)) == lists(expected)
        parts = *tree.nearest(placed), tree.count(placed, 1), tree.within(placed, 1).rows.values, *tree.pairs(1)
        assert {(type(part), part.device) for part in parts} == {(type(placed), placed.device)}


FLAT = [[0.0, 0.0]]
REFUSALS = [
    (lambda make: make([1.0, 2.0]), ValueError, r"shape \(n, d\).*reshape"),
    (lambda make: make(np.zeros((2, 17))), ValueError, "17 columns.*1 to 16"),
    (lambda make: make(np.zeros((2, 0))), ValueError, "0 columns"),
    (lambda make: make(np.broadcast_to(0, (5 * 10**9, 2))), ValueError, "at most 4,000,000,000"),
    (lambda make: make([["a"]]), TypeError, "points"),
    (lambda make: make(np.zeros((1, 1), "M8[s]")), TypeError, "must hold numbers"),
    (lambda make: make(FLAT, metric="manhattan"), ValueError, "metric must be"),
    (lambda make: make(FLAT, by=[1, 2]), ValueError, "lengths must agree"),
    (lambda make: make(FLAT, box=[1, 0]), ValueError, r"box\[1\] is 0"),
    (lambda make: make(FLAT, box=nan), ValueError, "box is nan"),
    (lambda make: make(FLAT, box=[1, 2, 3]), ValueError, "each of 2 axes"),
    (lambda make: make(FLAT, box=1, metric="great-circle"), ValueError, "box cannot"),
    (lambda make: make([[0, 0, 0]], metric="great-circle"), ValueError, "latitude and longitude"),
    (lambda make: make([[0, 0], [151.2, -33.9]], metric="great-circle"), ValueError, r"points\[1\].*swapped"),
    (lambda make: make(FLAT, metric="great-circle").count([[91, 0]], 1), ValueError, r"queries\[0\].*swapped"),
    (lambda make: make(np.float32([[0, 0], [0, 2e19]])), OverflowError, r"points\[1\].*square.*use float64"),
    (lambda make: make(FLAT).nearest([[0, 1e200]]), OverflowError, r"queries\[0\].*square"),
    (lambda make: make([[-(2**53) - 1]]), OverflowError, "would round"),
    (lambda make: make({"x": [0, 2**53 + 1]}), OverflowError, r"points\['x'\]\[1\].*would round"),
    (lambda make: make(FLAT).nearest([[0, 0, 0]]), ValueError, "tree's 2 columns"),
    (lambda make: make(FLAT).nearest(FLAT, -1), ValueError, "k is -1"),
    (lambda make: make(FLAT).nearest(FLAT, limit=nan), ValueError, "limit is nan"),
    (lambda make: make(FLAT).within(FLAT * 2, [1, -2]), ValueError, r"radius\[1\] is -2"),
    (lambda make: make(FLAT).count(FLAT, [1, 2]), ValueError, "one for each query"),
    (lambda make: make(FLAT).count(FLAT, None), ValueError, "radius is null"),
    (lambda make: make(FLAT).pairs(-1), ValueError, "radius is -1"),
    (lambda make: make(FLAT).nearest(FLAT, by=1), TypeError, "no groups"),
    (lambda make: make(FLAT, by=[1]).nearest(FLAT), TypeError, "by is missing"),
]


@everywhere
def test_bad_input_raises(place):
    for call, error, message in REFUSALS:
        with pytest.raises(error, match=message):
            call(lambda points, **options: ww.KDTree(points, device=place.device, **options))


@on_gpus
def test_a_bad_query_on_a_gpu_finds_nothing(place):
    tree = ww.KDTree(place.put(uniform(40)))
    queries, radii = (
        place.put(np.float32([[0, 0, 1e30], [0, 0, 0], [0, 0, 0], [0, 0, 0]])),
        place.put([inf, -1, nan, 9]),
    )
    assert host(tree.count(queries, radii)).tolist() == [0, 0, 0, 40]
    for k in (1, 40):
        assert (host(tree.nearest(queries, k, radii).rows) >= 0).sum(axis=1).tolist() == [0, 0, 0, k]
    places = ww.KDTree(place.put(globe(9, 0)), metric="great-circle")
    assert host(places.count(place.put([[91.0, 0], [90, 0]]), inf)).tolist() == [0, 9]


def test_nearest_and_count_never_wait():
    points, by = EMULATOR.put(uniform(200)), EMULATOR.put(np.arange(200) % 3)
    tree, radii = ww.KDTree(points, by), EMULATOR.put(np.zeros(200))
    before = emulator.CARD.waits, emulator.CARD.fetches
    found = [tree.nearest(points, k, 0.0, by=by).rows for k in (1, 40)]
    counts = tree.count(points, radii, by=by)
    assert (emulator.CARD.waits, emulator.CARD.fetches) == before
    assert [host(rows)[:, 0].tolist() for rows in found] == [list(range(200))] * 2
    assert host(counts).tolist() == [1] * 200


@on(GPU)
def test_a_cuda_graph_replays_them(place):
    import torch

    points, fresh = (torch.from_numpy(uniform(20_000, seed=seed)).cuda() for seed in (0, 1))
    tree, queries, graph = ww.KDTree(points), points.clone(), torch.cuda.CUDAGraph()

    def ask(queries):
        return *tree.nearest(queries, 8), *tree.nearest(queries, 300), tree.count(queries, 0.1)

    expected = ask(fresh)
    with torch.cuda.graph(graph):
        answers = ask(queries)
    queries.copy_(fresh)
    graph.replay()
    assert all(map(torch.equal, answers, expected))


@on_hardware
def test_an_answer_that_cannot_fit_raises(place, monkeypatch):
    monkeypatch.setattr(limits, "_free_on_host", lambda: 1 << 28)
    points = place.put(uniform(4_000_000 if place is GPU else 100_000))
    tree, few = ww.KDTree(points), points[: WORTH_SAMPLING - 1]
    with pytest.raises(MemoryError, match="smaller k"):
        tree.nearest(points, 10**7)
    with pytest.raises(MemoryError, match=r"at least [\d,]+ neighbours.*smaller radius"):
        tree.within(points, 0.5)
    with pytest.raises(MemoryError, match=r"at least [\d,]+ pairs"):
        tree.pairs(0.9)
    with pytest.raises(MemoryError, match=f"the {len(few) * len(tree):,} neighbours"):
        tree.within(few, inf)


def specimens():
    holed = np.where(uniform(90, seed=2) < 0.05, np.float32(nan), uniform(90))
    by = {"name": [f"n{row % 3}" for row in range(90)], "number": np.arange(90) % 2}
    yield ww.KDTree(holed, by), holed, by
    yield ww.KDTree(pd.DataFrame(uniform(70, 2), columns=["x", "y"]), box=[inf, 0.5]), {"y": [0.1], "x": [0.9]}, None
    yield ww.KDTree(globe(40, 0), metric="great-circle"), globe(9, 1), None
    yield ww.KDTree(holed[:0], by=[]), holed, 1


@everywhere
def test_saved_moved_and_pickled(place, tmp_path):
    for tree, queries, by in specimens():
        tree.to(place.device).save(tmp_path / "tree.ww")
        loaded = ww.load(tmp_path / "tree.ww", place.device)
        for copy in (loaded, pickle.loads(pickle.dumps(loaded)), loaded.to("cpu")):
            copy.check()
            assert (len(copy), copy.nbytes > 0) == (len(tree), True)
            assert copy.count(queries, 0.4, by=by).tolist() == tree.count(queries, 0.4, by=by).tolist()
        assert lists(copy.nearest(queries, 3, by=by)) == lists(tree.nearest(queries, 3, by=by))


@on_gpus
def test_a_tree_from_a_gpu_serves_the_cpu_and_saves_the_same_file(place, tmp_path):
    points = np.floor(uniform(300) * 9)
    trees = ww.KDTree(points, device=place.device), ww.KDTree(points)
    for number, tree in enumerate(trees):
        tree.save(tmp_path / f"{number}.ww")
    assert (tmp_path / "0.ww").read_bytes() == (tmp_path / "1.ww").read_bytes()
    assert lists(trees[0].to("cpu").nearest(points, 9)) == lists(trees[1].nearest(points, 9))
    assert trees[0].to_dot() == trees[0].to("cpu").to_dot()


@pytest.mark.parametrize(
    "change",
    [
        {"points": np.float32([[0, 0], [nan, 0]])},
        {"points": np.float32([[0, 0], [9, 0]])},
        {"points": np.zeros((2, 17), "f4")},
        {"rows": np.uint32([1, 1])},
        {"rows": np.uint32([0, 2])},
        {"box": np.array([1.0, -1.0])},
        {"box": np.array([1.0])},
        {"metric": "great-circle"},
        {"columns": [1]},
    ],
)
def test_unsound_files_raise(change, tmp_path):
    path = str(tmp_path / "tree.ww")
    ww.KDTree(uniform(2, 2), box=1).save(path)
    content, is_tensor = read_file(path)[1], isinstance(*change.values(), np.ndarray)
    write_file(path, content | (Content({}, change) if is_tensor else Content(change)))
    with pytest.raises(ValueError, match="damaged"):
        ww.load(path)


@pytest.mark.parametrize("name", ["points", "rows", "boxes", "least_rows", "starts", "axes"])
def test_check_finds_damage(name):
    tree = ww.KDTree(uniform(100))
    broken = dataclasses.replace(tree._layout.tree, **{name: getattr(tree._layout.tree, name) + 7})
    tree._layout = dataclasses.replace(tree._layout, tree=broken)
    with pytest.raises(ValueError, match="broken invariant"):
        tree.check()


def test_pictures():
    tree = ww.KDTree(uniform(1000, 2))
    assert [tree.to_dot(most).count("shape=box") for most in (0, 7, 10**6)] == [0, 7, 126]
    assert ww.KDTree([[1.0]]).to_dot().count("shape=point") == 1
    assert "shape" not in ww.KDTree(np.empty((0, 2))).to_dot()
    if shutil.which("dot"):
        pytest.importorskip("graphviz")
        assert tree._repr_svg_().count("<ellipse") == 512


@on_hardware
def test_dask(place):
    da, dd, wd = map(pytest.importorskip, ("dask.array", "dask.dataframe", "warpwood.dask"))
    points, by, options = uniform(60), np.arange(60) % 2, {"device": place.device}
    tree, lazy, lazy_by = ww.KDTree(points, by), da.from_array(points, (25, 2)), da.from_array(by, 25)
    counts = wd.map_queries(tree.count, lazy, lazy[:, 0], by=lazy_by, **options)
    assert_same(counts.compute(), tree.count(points, points[:, 0], by=by))
    found = wd.map_queries(tree.nearest, lazy, k=3, by=lazy_by, **options)
    for part, expected in zip(found, tree.nearest(points, 3, by=by), strict=True):
        assert (part.shape, part.dtype) == (expected.shape, expected.dtype)
        assert_same(part.compute(), expected)
    frame = pd.DataFrame(points, index=range(100, 160), columns=list("xyz"))
    counts = wd.map_queries(tree.count, dd.from_pandas(frame, 3), 0.3, by=1, **options)
    pd.testing.assert_series_equal(counts.compute(), tree.count(frame, 0.3, by=1))
    with pytest.raises(TypeError, match="to_dask_array"):
        wd.map_queries(tree.nearest, dd.from_pandas(frame, 3), by=1)


@everywhere
@pytest.mark.parametrize("period", [100, 0.1, 128])
@pytest.mark.parametrize("centre", [0, 0.5, -0.5, 1, 3])
def test_close_points_stay_apart_anywhere_in_a_periodic_box(place, period, centre):
    period = float(np.float32(period))
    points = np.float32(centre * period) + np.arange(-9, 10, dtype="f4")[:, None] * np.float32(period * 1e-8)
    points = np.unique([points, np.nextafter(points, np.float32(1e9)), points - np.float32(period)])[:, None]
    points = points[(np.abs(points) > 1e-15)[:, 0]]  # whose squares do not underflow
    exact = np.abs(points.astype("f8") - points.T) % period
    tree = ww.KDTree(place.put(points), box=period)
    for queries in (points, points.astype("f8")):
        distances = host(tree.nearest(place.put(queries), len(points)).distances)
        np.testing.assert_allclose(distances, np.sort(np.minimum(exact, period - exact)), rtol=1e-6)


@pytest.mark.parametrize(
    "names",
    [("lats", "lons"), ("LATs", "LNGs"), ("decimallatitude", "decimallongitude"), ("north", "longs"), ("ys", "xs")],
)
def test_latitude_and_longitude_are_found_in_either_order(names):
    for columns in (dict(zip(names, ([59.91], [10.75]), strict=True)), {names[1]: [10.75], names[0]: [59.91]}):
        assert round(ww.KDTree(columns, metric="great-circle").nearest([[60.39, 5.32]]).distances.item() / 1000) == 305


@pytest.mark.parametrize("names", [("a", "b"), ("from_lat", "to_lat"), ("lat_lon", "lon_lat"), ("lat", "lon", "lon2")])
def test_named_columns_are_never_taken_by_position(names):
    frame = {name: [1.0] for name in names}
    tree = ww.KDTree({0: [1.0], 1: [1.0]}, metric="great-circle")
    for call in (lambda: ww.KDTree(frame, metric="great-circle"), lambda: tree.nearest(frame)):
        with pytest.raises(ValueError, match="do not tell which is the latitude"):
            call()
