"""`within`, `nearest`, `paths` and early stops, against scipy, with every route walked."""

import signal
import threading
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from benchmarks.graphs import grid, to_scipy
from tests.graphs.test_distances import SHAPES
from tests.places import everywhere, host, on_gpus, on_hardware
from warpwood.graphs import graph_search
from warpwood.graphs.cuda import distances as cuda_distances


def check(place, tails, heads, weights, sources, targets, limit):
    graph, expected = (
        ww.Graph(tails, heads, weights, device=place.device),
        dijkstra(to_scipy(tails, heads, weights), indices=sources),
    )
    placed, ends = place.put(sources), place.put(targets)
    np.testing.assert_array_equal(host(graph.distances(placed, ends)), expected[:, targets])

    vertices, distances = (part.tolist() for part in graph.within(placed, limit))
    orders = [np.argsort(row, kind="stable")[: np.sum(row <= limit)] for row in expected]
    assert vertices == [order.tolist() for order in orders]
    assert distances == [row[order].tolist() for row, order in zip(expected, orders, strict=True)]

    rows, soonest = map(host, graph.nearest(placed))
    np.testing.assert_array_equal(soonest, expected.min(axis=0))
    np.testing.assert_array_equal(rows, np.where(soonest < inf, expected.argmin(axis=0), -1))

    lightest = {}
    for tail, head, weight in zip(tails.tolist(), heads.tolist(), weights.tolist(), strict=True):
        lightest[tail, head] = min(weight, lightest.get((tail, head), inf))
    starts, stops = np.tile(sources, len(targets)), np.repeat(targets, len(sources))
    routes, totals = graph.paths(place.put(starts), place.put(stops))
    np.testing.assert_array_equal(host(totals), expected[:, targets].T.ravel())
    for route, start, stop, total in zip(routes.tolist(), starts, stops, host(totals), strict=True):
        assert (
            (route[0], route[-1], sum(map(lightest.get, pairwise(route)))) == (start, stop, total)
            if route
            else total == inf
        )
    assert routes.tolist() == graph.to("cpu").paths(starts, stops)[0].tolist()


@everywhere
@given(data=st.data(), scale=st.sampled_from([1, 10**12, 0.25]), limit=st.integers(0, 6))
def test_any_small_graph(place, data, scale, limit):
    vertices = st.integers(0, 7)
    edges = np.array([*data.draw(st.lists(st.tuples(vertices, vertices, st.integers(0, 3)), max_size=25)), (7, 7, 0)])
    sources, targets = (np.array(data.draw(st.lists(vertices, min_size=1, max_size=5))) for _ in range(2))
    check(place, edges[:, 0], edges[:, 1], edges[:, 2] * scale, sources, targets, limit * scale)


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [1, 7])
def test_shapes(place, shape, count):
    (tails, heads, weights), random = SHAPES[shape](place), np.random.default_rng(0)
    sources = np.append(tails[0], random.choice(tails, count - 1))
    check(place, tails, heads, weights // 16 if shape == "grid" else weights, sources, random.choice(heads, 3), 90)


@on_hardware
def test_many_sources(place):
    random = np.random.default_rng(0)
    check(place, *grid(30), random.integers(0, 900, 1500), random.integers(0, 900, 3), 300)


@on_gpus
def test_batches_and_several_launches(place, monkeypatch):
    monkeypatch.setattr(cuda_distances, "SCRATCH_BYTES", 150_000)
    monkeypatch.setattr(cuda_distances, "ROUNDS_PER_LAUNCH", 2)
    monkeypatch.setattr(graph_search, "STAGING_BYTES", 10_000)
    check(place, *grid(24), np.arange(0, 500, 70), np.array([3, 570]), 700)
    graph = ww.Graph(*grid(24))
    np.testing.assert_array_equal(graph.to(place.device).distances(range(7)), graph.distances(range(7)))


@everywhere
@pytest.mark.parametrize("heavy", [10**9, 1e200])
def test_a_bucket_that_is_far_too_wide_narrows(place, heavy):
    # Left as it is, the bucket would pass each improvement down the whole line: billions of steps at full size.
    line = np.arange(1, place.size(150_000, 600))
    tails, heads = (
        np.concatenate([0 * line, line[:-1], *[line] * 9]),
        np.concatenate([line[::-1], line[1:], *[0 * line] * 9]),
    )
    weights = np.concatenate([2 * line[::-1], np.ones(line.size - 1, int), np.full(9 * line.size, heavy)])
    np.testing.assert_array_equal(ww.Graph(tails, heads, weights, device=place.device).distances(0), [0, *(line + 1)])


@everywhere
def test_a_hub_that_improves_at_every_step_narrows_the_bucket(place):
    # Left as it is, each step along the line would go over all the hub's edges again: 10^11 of them at full size.
    hub = place.size(120_000, 1200)
    line, leaves = np.arange(hub), hub + 1 + np.arange(8 * hub)
    edges = [(line[:-1], line[1:], 1), (line, hub, 2 * (hub - line)), (hub, leaves, 10**7), (0, leaves, 2 * 10**7)]
    graph = ww.Graph(*np.hstack([np.broadcast_arrays(*part) for part in edges]), device=place.device)
    np.testing.assert_array_equal(graph.distances(0), [*line, hub + 1, *np.full(leaves.size, hub + 1 + 10**7)])
    reached, distances = graph.within(0, 10**8)
    np.testing.assert_array_equal(reached, np.arange(leaves[-1] + 1))
    np.testing.assert_array_equal(distances, graph.distances(0))


@everywhere
def test_cases_that_other_libraries_got_wrong(place):
    matrix = sparse.coo_array(([9, 2, 0], ([0, 0, 1], [1, 1, 2])), shape=(4, 4))
    assert ww.Graph.from_scipy(matrix, device=place.device).distances([0]).tolist() == [[0, 2, 2, inf]]
    graph = ww.Graph([0, 3, 3], [1, 1, 2], [2, 5, 1], device=place.device)
    assert [part.tolist() for part in graph.nearest([0, 3, 0])] == [[0, 0, 1, 1], [0, 2, 1, 0]]
    graph = ww.Graph([3, 2, 2, 1, 1, 1], [2, 3, 1, 2, 1, 0], [0, 0, 0, 0, 0, 7], device=place.device)
    assert graph.paths([3, 0, 1], [0, 3, 1])[0].tolist() == [[3, 2, 1, 0], [], [1]]


@everywhere
def test_ties_go_to_the_fewest_edges_and_the_lowest_predecessor(place):
    graph = ww.Graph([0, 1, 2, 0, 0, 4, 3], [1, 2, 5, 4, 3, 5, 5], [1, 1, 2, 1, 3, 3, 1], device=place.device)
    assert [np.asarray(part).tolist() for part in graph.paths(0, 5)] == [[0, 3, 5], 4]
    assert graph.reverse().paths(5, [0, 1])[0].tolist() == [[5, 3, 0], [5, 2, 1]]


@everywhere
def test_no_sources_and_sums_too_large(place):
    graph = ww.Graph([0, 1], [1, 2], [1e308, 1e308], device=place.device)
    assert [part.tolist() for call in (graph.within([], 1), graph.paths([], 0)) for part in call] == [[]] * 4
    assert [part.tolist() for part in graph.nearest([])] == [[-1] * 3, [inf] * 3]
    for call in (
        graph.distances,
        graph.nearest,
        lambda source: graph.paths(source, 2),
        lambda source: graph.within(source, inf),
    ):
        with pytest.raises(OverflowError, match="largest float64"):
            call(0)


@everywhere
@pytest.mark.parametrize(
    "ids", [[2**62, -5, 7, 0], ["é", "007", "7", ""], np.array([2**64 - 1, 5, 7, 0], "u8").tolist()]
)
def test_labels(place, ids):
    first, second, third, lone = ids
    graph = ww.Graph.from_labels([first, second], [second, third], [2, 3], device=place.device)
    assert (graph.vertices.tolist(), graph.positions(sorted(ids[:3])).tolist()) == (sorted(ids[:3]), [0, 1, 2])
    assert graph.paths([first, third], third)[0].tolist() == [ids[:3], [third]]
    assert graph.reverse().within(third, 3)[0].tolist() == [third, second]
    with pytest.raises(ValueError, match=r"targets\[1\] is .*no such vertex"):
        graph.distances(first, [first, lone])
    listed = ww.Graph.from_labels([first], [second], vertices=ids, directed=False, device=place.device)
    assert (listed.vertices.tolist(), listed.distances(second).tolist()) == (ids, [1, 0, inf, inf])
    for options, message in (
        ({"vertices": [first]}, r"heads\[0\]"),
        ({"vertices": [*ids, lone]}, r"vertices\[4\].*distinct"),
    ):
        with pytest.raises(ValueError, match=message):
            ww.Graph.from_labels([first], [second], **options, device=place.device)
    with pytest.raises(ValueError, match=r"tails\[1\] is null"):
        ww.Graph.from_labels([first, None], [second, first], device=place.device)


def test_networkx():
    networkx = pytest.importorskip("networkx")
    streets = networkx.MultiDiGraph([(2**40, 5, {"length": 9.0}), (2**40, 5, {"length": 2.5}), (5, 6, {"length": 1})])
    streets.add_node(-1)
    assert ww.Graph.from_networkx(streets, "length").distances(2**40).tolist() == [0, 2.5, 3.5, inf]
    assert ww.Graph.from_networkx(streets.to_undirected(), None).distances(6).tolist() == [2, 1, 0, inf]
    with pytest.raises(ValueError, match="from 1099511627776 to 5 has no 'weight'"):
        ww.Graph.from_networkx(streets)
    with pytest.raises(TypeError, match="integers or strings"):
        ww.Graph.from_networkx(networkx.grid_2d_graph(2, 2), None)


def test_a_result_that_cannot_fit_raises_first():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*targets=.*within"):
        ww.Graph([0], [1], size=10**6).distances(np.zeros(10**6, int))


@everywhere
def test_progress_goes_to_stderr(place, capsys):
    ww.Graph([0], [1], device=place.device).within([0, 1], 5, progress=True)
    captured = capsys.readouterr()
    assert (captured.out, "100%" in captured.err) == ("", True)


@on_hardware
def test_new_york(place, real_data):
    random = np.random.default_rng(0)
    check(place, *real_data.new_york_roads(), random.integers(0, 264_346, 4), random.integers(0, 264_346, 5), 30_000)


@pytest.mark.parametrize("call", ["distances", "paths"])
def test_ctrl_c_stops_a_long_call(call):
    graph = ww.Graph(*grid(300))
    getattr(graph, call)([0], [5])
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(graph, call)(np.arange(90_000), 89_999)
    assert graph.distances(5, 5) == 0
