"""What a graph knows of its edges' rows, and `between`, `nearest(limit=)` and floats as ids."""

from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from numpy import inf
from scipy.sparse.csgraph import dijkstra

import warpwood as ww
from benchmarks.graphs import to_scipy
from tests.graphs.networks import check_routes, town
from tests.places import everywhere, host, on_gpus
from warpwood.graphs.cuda import distances as cuda_distances

EDGES = [0, 0, 1, 2, 0, 3], [1, 1, 2, 2, 2, 4], [5, 3, 0, 1, 4, 2**40]


@everywhere
@pytest.mark.parametrize("directed", [True, False])
def test_routes_name_their_edges(place, directed):
    edges = town(5)
    sources, targets = np.random.default_rng(0).choice([0, 3, 12, 24, 25, 26], (2, 40))
    expected = dijkstra(to_scipy(*edges), directed)[sources, targets]
    graph = ww.Graph(*edges, directed=directed, device=place.device)
    check_routes(graph, edges, sources, targets, expected, directed, place.put)
    graph.check()


@everywhere
def test_a_reversed_graph_keeps_the_rows_through_new_weights(place):
    tails, heads, weights = town(5)
    changed = np.where(np.arange(weights.size) % 5, weights[::-1] / 4, inf)
    graph = ww.Graph(tails, heads, weights, device=place.device).reverse()
    sources, targets = np.repeat([0, 12], 28), np.tile(np.arange(28), 2)
    for own, given in ((graph.with_weights(place.put(changed)), changed), (graph, weights)):
        expected = dijkstra(to_scipy(heads, tails, given))[sources, targets]
        check_routes(own, (heads, tails, given), sources, targets, expected)


@on_gpus
def test_pairs_in_several_batches(place, monkeypatch):
    monkeypatch.setattr(cuda_distances, "SCRATCH_BYTES", 1)
    graph = ww.Graph([0, 1, 2], [1, 2, 3], device=place.device)
    assert graph.between([2, 0, 1, 0, 3], [3, 3, 3, 1, 0]).tolist() == [1, 3, 2, 1, inf]


def test_pairs_take_any_shape_and_keep_an_index():
    graph = ww.Graph(*EDGES)
    for each in (graph, graph.prepare()):
        assert each.between([[0, 0], [1, 2]], 2).tolist() == [[3, 3], [0, 0]]
        assert each.between(0, 1) == 3
        assert each.between([], []).shape == (0,)
        assert each.between(0, pd.Series([1, 4], index=[7, 5])).to_dict() == {7: 3, 5: inf}
        assert each.paths([], [], edges=True).routes.tolist() == []
        assert each.paths(0, 2, edges=True).routes.tolist() == [1, 2]
        assert each.paths([0, 1, 2], [2, 1, 0], edges=True).routes.tolist() == [[1, 2], [], []]
        with pytest.raises(ValueError, match="they go in pairs"):
            each.between([0, 1], [0, 1, 2])


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        ([1] * 5, ValueError, "each of the 6 edges"),
        ([1, 1, -1, 1, 1, 1], ValueError, r"weights\[2\] is -1"),
        ([1, 1, 1, 1, 1, np.nan], ValueError, r"weights\[5\] is nan"),
        ([1, None, 1, 1, 1, 1], ValueError, r"weights\[1\] is null"),
        (None, TypeError, "must hold numbers"),
    ],
)
def test_bad_new_weights(weights, error, message):
    with pytest.raises(error, match=message):
        ww.Graph(*EDGES, directed=False).with_weights(weights)


def test_rows_are_saved(tmp_path):
    ww.Graph(*EDGES).save(tmp_path / "graph.ww")
    graph = ww.load(tmp_path / "graph.ww")
    assert graph.with_weights([inf, inf, 1, 1, 4, 1]).distances([0], [1, 2]).tolist() == [[inf, 4]]
    assert graph.paths(0, 2, edges=True).routes.tolist() == [1, 2]


def test_a_graph_of_version_1_has_no_rows_and_says_so(tmp_path):
    graph = ww.load(Path(__file__).parents[1] / "storage/version1/graph.ww")
    graph.prepare().save(tmp_path / "router.ww")
    for each in (graph, graph.reverse(), ww.load(tmp_path / "router.ww")):
        assert each.paths("a", "c").routes.tolist() == ["a", "b", "c"]
        with pytest.raises(ValueError, match=r"edges=True needs the rows .* version 1"):
            each.paths("a", "c", edges=True)
        with pytest.raises(ValueError, match=r"with_weights needs the rows .* version 1"):
            each.with_weights([1, 2, 3])


@everywhere
@pytest.mark.parametrize("scale", [1, 0.5])
def test_nearest_within_a_limit(place, scale):
    tails, heads, weights = town(6)
    graph, sources = ww.Graph(tails, heads, weights * scale, device=place.device), [30, 2, 17]
    expected = dijkstra(to_scipy(tails, heads, weights * scale), indices=sources, limit=3 * scale)
    rows, distances = map(host, graph.nearest(place.put(sources), limit=3 * scale))
    np.testing.assert_array_equal(distances, expected.min(axis=0))
    np.testing.assert_array_equal(rows, np.where(distances < inf, expected.argmin(axis=0), -1))
    assert 3 * scale in distances


@everywhere
def test_whole_floats_are_ids(place):
    graph = ww.Graph(*map(place.put, np.array([[0, 1, 2.5], [1, 2, 1.0]]).T), device=place.device)
    assert host(graph.distances(place.put(np.float32([0])))).tolist() == [[0, 2.5, 3.5]]
    named = ww.Graph.from_labels(place.put([2.0**40, -7.0]), [-7, 5], device=place.device)
    assert (host(named.vertices).tolist(), named.between(2.0**40, 5.0)) == ([-7, 5, 2**40], 2)
    for each in (graph, named):
        with pytest.raises(TypeError, match=r"sources\[0, 1\] is 0.5, but"):
            each.distances(place.put([[5.0, 0.5]]))
        with pytest.raises(TypeError, match=r"sources\[0\] is inf, but"):
            each.distances(place.put([inf]))
        with pytest.raises(ValueError, match=r"targets\[0\] is nan, but a vertex needs an id"):
            each.distances(5, place.put([np.nan]))


@on_gpus
def test_a_graph_moves_to_another_device_however_it_was_made(place, tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target,weight\n0,1,5\n1,2,3\n")
    edges = [0, 1], [1, 2], [5, 3]
    plain, labelled = ww.Graph(*edges), ww.Graph.from_labels(*edges)
    others = [ww.Graph.read(path), ww.Graph.from_scipy(to_scipy(*map(np.array, edges)))]
    others.append(ww.Graph.from_networkx(networkx.DiGraph([(0, 1, {"weight": 5}), (1, 2, {"weight": 3})])))
    for graph in (plain, labelled, *others):
        router = graph.prepare()
        for made in (graph, graph.reverse().reverse(), graph.with_weights([5, 3]), router, router.with_weights([5, 3])):
            moved = made.to(place.device)
            assert (moved.device, host(moved.distances(0)).tolist()) == (place.device, [0, 5, 8])
