"""Routers against graphs, with every route walked."""

import dataclasses
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf

import warpwood as ww
from benchmarks.graphs import grid, kronecker
from tests.graphs.networks import check_routes, town
from tests.graphs.test_edges import EDGES
from tests.places import everywhere, host, on_gpus, on_hardware
from warpwood.files.container import read_file, write_file
from warpwood.files.content import Content
from warpwood.graphs import graph_search, router_search
from warpwood.graphs.cpu import dissection, elimination, metric, sweep
from warpwood.graphs.cpu import router as cpu_router
from warpwood.graphs.cuda import router as cuda_router
from warpwood.graphs.cuda.router import TILE


def check(router, graph, edges, sources, targets, directed=True, put=np.asarray):
    """The weights must add up without rounding."""
    expected = graph.distances(sources)
    np.testing.assert_array_equal(host(router.distances(put(sources))), expected)
    expected = expected[:, graph.positions(targets)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(router_search, "SWEEP_FROM", 0)
        patch.setattr(cpu_router, "SWEEP_COST", inf)
        limit = np.median(expected)
        np.testing.assert_array_equal(host(router.distances(put(sources), put(targets))), expected)
        np.testing.assert_array_equal(
            router.distances(sources, targets, limit), np.where(expected > limit, inf, expected)
        )
    count = min(len(sources), len(targets))
    return check_routes(router, edges, sources[:count], targets[:count], expected.diagonal(), directed, put)


@on_hardware
@given(data=st.data(), scale=st.sampled_from([1, 10**12, 0.25]), directed=st.booleans())
def test_any_small_graph(place, data, scale, directed):
    vertices = st.integers(0, 9)
    rows = np.array([*data.draw(st.lists(st.tuples(vertices, vertices, st.integers(0, 3)), max_size=40)), (9, 9, 0)])
    edges = rows[:, 0], rows[:, 1], rows[:, 2] * scale
    graph = ww.Graph(*edges, directed=directed)
    sources, targets = np.divmod(np.arange(100), 10)
    check(graph.to(place.device).prepare(), graph, edges, sources, targets, directed, place.put)


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("scale", [1, 0.25])
def test_a_town(place, scale, monkeypatch):
    monkeypatch.setattr(metric, "FIRST_SUBTREES", 8)
    tails, heads, weights = town(place.size(60, 6))
    edges = tails, heads, weights * scale
    graph = ww.Graph(*edges)
    random = np.random.default_rng(1)
    sources, targets = (random.integers(0, len(graph), count) for count in (TILE + 3, TILE + 1))
    router = ww.Graph(*map(place.put, edges), device=place.device).prepare()
    routes = check(router, graph, edges, sources, targets, put=place.put)
    assert routes == router.to("cpu").paths(sources[: TILE + 1], targets).routes.tolist()
    router.check()


@everywhere
def test_a_clique_with_more_links_than_a_warp_has_lanes(place):
    tails, heads = np.divmod(np.arange(35 * 35), 35)
    edges = tails, heads, np.random.default_rng(0).integers(0, 100, tails.size)
    router = ww.Graph(*edges, device=place.device).prepare()
    check(router, ww.Graph(*edges), edges, np.array([0, 34, 7]), np.array([34, 1, 20]))


@everywhere
def test_floats_round_alike_on_every_device_saved_or_not(place, tmp_path):
    tails, heads, weights = town(place.size(40, 5))
    weights = np.random.default_rng(2).random(tails.size) * np.where(weights, 1, -0.0)
    graph = ww.Graph(tails, heads, weights)
    router, some = graph.prepare(), np.arange(0, len(graph), 9)
    router.save(tmp_path / "router.ww")
    np.testing.assert_allclose(router.distances(some), graph.distances(some), rtol=1e-13)

    def answers(each):
        matrices = each.distances(some), each.distances(some, some[:2])
        return [part.tolist() for part in (*matrices, *each.paths(some, some[::-1], edges=True))]

    moved = ww.load(tmp_path / "router.ww", place.device).with_weights(weights)
    assert answers(moved) == answers(pickle.loads(pickle.dumps(router))) == answers(router)


@everywhere
def test_new_weights_and_closed_roads_leave_the_first_router(place):
    router = ww.Graph(*EDGES, device=place.device).prepare()
    closed = router.with_weights(place.put([2, inf, 1, 1, 4, 1]))
    assert [part.tolist() for part in closed.paths([0], [2], edges=True)] == [[[0, 2]], [3]]
    assert closed.with_weights([inf] * 6).paths([0, 1], [2, 1]).routes.tolist() == [[], [1]]
    assert router.distances([0, 2, 3], [2, 0, 4]).tolist() == [[3, 0, inf], [0, inf, inf], [inf, inf, 2**40]]
    assert router.between([0, 4], [2, 3]).tolist() == [3, inf]


def test_ids_stay_the_users_own():
    roads = ww.Graph.from_labels(["Oslo", "Voss"], ["Voss", "Bergen"], [370.5, 102], directed=False)
    router = roads.prepare()
    assert [part.tolist() for part in router.paths(["Bergen"], ["Oslo"])] == [[["Bergen", "Voss", "Oslo"]], [472.5]]
    assert [part.tolist() for part in roads.nearest(["Bergen"], limit=102)] == [[0, -1, 0], [0, inf, 102]]
    assert (router.vertices.tolist(), router.positions("Voss"), len(router)) == (["Bergen", "Oslo", "Voss"], 2, 3)
    assert repr(router) == "Router(3 vertices, 2 edges, undirected, device='cpu')"
    assert router.nbytes > roads.nbytes
    with pytest.raises(ValueError, match=r"targets\[0\] is 'Bodø', but the graph has no such vertex"):
        router.distances("Oslo", ["Bodø"])


@everywhere
@pytest.mark.parametrize("size", [0, 3])
def test_no_edges(place, size):
    router = ww.Graph([], [], size=size, device=place.device).prepare().with_weights([])
    everyone = np.arange(size)
    np.testing.assert_array_equal(router.distances(everyone), np.where(np.eye(size), 0, inf))
    assert router.between(everyone, everyone).tolist() == [0] * size
    assert router.paths(everyone, everyone).routes.tolist() == everyone[:, None].tolist()
    router.check()


@on_hardware
def test_sums_at_the_limits_are_exact_or_refused(place):
    router = ww.Graph([0, 1, 2], [1, 2, 3], device=place.device).prepare()
    for total in (2**30 - 2**22, 2**31 - 1, 2**32, 2**53 - 1, 2**53):
        heavy = router.with_weights([total - 1, 1, 0])
        assert heavy.distances(0).tolist() == [0, total - 1, total, total]
        assert heavy.between(0, 3) == heavy.paths(0, 3).distances == total
    for weights in ([2**53, 1, 2**62], [1e308, 1e308, 1]):
        heavy = router.with_weights(weights)
        assert heavy.distances(0, limit=5).tolist() == [0, inf, inf, inf]
        assert heavy.between([0, 1], [1, 2]).tolist() == weights[:2]
        for call in (heavy.distances, heavy.between, heavy.paths):
            with pytest.raises(OverflowError, match="is above"):
                call(0, 2)


@everywhere
def test_work_in_small_batches(place, monkeypatch):
    for module, name, value in [
        (cpu_router, "COLUMNS", 2),
        (cpu_router, "FIRST_STEPS", 0),
        (cuda_router, "TABLE_COLUMNS", 2),
        (cuda_router, "LONGEST_BATCH", 2),
        (graph_search, "STAGING_BYTES", 60),
    ]:
        monkeypatch.setattr(module, name, value)
    size = place.size(500, 12)
    edges = np.arange(size - 1), np.arange(1, size), np.arange(size - 1) % 3
    router = ww.Graph(*edges, device=place.device).prepare()
    check(router, ww.Graph(*edges), edges, np.array([0, 5, 3]), np.array([size - 1, 2, 9]), put=place.put)


@on_gpus
def test_a_batch_shrinks_when_the_card_is_full(place, monkeypatch):
    router, make_labels = ww.Graph([0, 1], [1, 2], device=place.device).prepare(), cuda_router.CudaRouters._labels

    def within_room(self, job, sources, targets):
        if sources.size > room:
            raise MemoryError
        return make_labels(self, job, sources, targets)

    monkeypatch.setattr(cuda_router.CudaRouters, "_labels", within_room)
    room = 1
    assert router.between([0, 1, 2], 2).tolist() == [2, 1, 0]
    room = 0
    with pytest.raises(MemoryError):
        router.between([0, 1, 2], 2)


@pytest.mark.parametrize("shape", ["star", "line", "pairs", "zeros"])
def test_thin_graphs_stay_small_and_low(shape):
    others = np.arange(1, 20_000)
    tails, heads, weights = {
        "star": (0 * others, others, others),
        "line": (others - 1, others, others),
        "pairs": (2 * others, 2 * others + 1, others),
        "zeros": (*grid(40)[:2], 0 * grid(40)[2]),
    }[shape]
    graph = ww.Graph(tails, heads, weights, directed=False)
    router = graph.prepare()
    check(router, graph, (tails, heads, weights), tails[[0, 5, -1]], heads[[-1, 5, 9]], directed=False)
    assert router._layout[2].height < 200


@pytest.mark.parametrize("scale", [1, 0.25])
def test_long_rows_are_streamed_from_any_place_in_a_cache_line(scale):
    tails, heads, weights = town(20)
    graph, random = ww.Graph(tails, heads, weights * scale), np.random.default_rng(0)
    sources, targets = (random.integers(0, len(graph), count) for count in (19, sweep.WORTH_STREAMING // 8 + 1))
    limit = np.median(graph.distances(sources))
    expected = graph.distances(sources, targets, limit)
    np.testing.assert_array_equal(graph.prepare().distances(sources, targets, limit), expected)


def test_a_few_sources_with_many_targets_are_swept_only_if_sums_are_exact(monkeypatch):
    tails, heads, weights = town(20)
    sweeps, own_sweep, targets = [], cpu_router.sweep, np.arange(30)
    monkeypatch.setattr(
        cpu_router, "sweep", lambda *call: sweeps.append(call[0].metric.lengths.dtype) or own_sweep(*call)
    )
    for graph in (ww.Graph(tails, heads, weights * scale) for scale in (1, 0.25)):
        np.testing.assert_array_equal(graph.prepare().distances(3, targets), graph.distances(3, targets))
    assert sweeps == [np.uint32]


@pytest.mark.parametrize("shape", ["social", "random", "dense"])
def test_a_tangle_raises_before_it_is_ordered(shape, monkeypatch):
    edges = {
        "social": lambda: kronecker(16),
        "random": lambda: np.random.default_rng(0).integers(0, 50_000, (2, 150_000)),
        "dense": lambda: np.triu_indices(1600),
    }[shape]()
    sizes, order = [], dissection._order_core
    monkeypatch.setattr(dissection, "_order_core", lambda graph, metis: sizes.append(graph.size) or order(graph, metis))
    with pytest.raises(ValueError, match=r"too many shortcuts.*search the Graph itself"):
        ww.Graph(*edges).prepare()
    assert max(sizes, default=0) <= dissection.REGIONS


def test_links_are_counted_before_they_are_stored(monkeypatch):
    monkeypatch.setattr(elimination, "FREE_LINKS", 0)
    monkeypatch.setattr(elimination, "LINKS_PER_VERTEX", 3)
    with pytest.raises(ValueError, match="too many shortcuts"):
        ww.Graph(*grid(20)).prepare()


def test_progress_goes_to_stderr(capsys):
    router = ww.Graph(*town(5)).prepare(progress=True)
    router.distances([0, 1], [2], progress=True)
    shown = capsys.readouterr()
    assert (shown.out, "Preparing" in shown.err, shown.err.count("100%")) == ("", True, 2)


def test_threads_that_prepare_at_once_get_the_same_router():
    graph, orders = ww.Graph(*grid(40)), []
    threads = [
        threading.Thread(target=lambda: orders.append(graph.prepare()._layout[2].order.tolist())) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert orders[0] == orders[1] == orders[2]


def test_loading_needs_no_ordering_and_checks_the_order(tmp_path, monkeypatch):
    path, router = str(tmp_path / "router.ww"), ww.Graph(*town(12)).prepare()
    router.save(path)
    monkeypatch.delattr(dissection.Metis, "order")
    np.testing.assert_array_equal(ww.load(path).distances([3]), router.distances([3]))
    _, content = read_file(path)
    order, rows = content.tensors["order"], content.tensors["rows"]
    write_file(path, content | Content({}, {"order": order[::-1].copy()}))
    np.testing.assert_array_equal(ww.load(path).distances([3]), router.distances([3]))
    for damage in ({"order": order // 2}, {"order": order + 1}, {"order": order[1:]}, {"rows": rows // 2}):
        write_file(path, content | Content({}, damage))
        with pytest.raises(ValueError, match="is damaged"):
            ww.load(path)


def test_check_finds_a_wrong_length():
    router = ww.Graph(*town(4)).prepare()
    *rest, own = router._layout
    router._layout = *rest, dataclasses.replace(own, lengths=own.lengths[::-1])
    with pytest.raises(ValueError, match="lengths follow from"):
        router.check()


@on_hardware
def test_helsinki(place, real_data):
    path = real_data.path("graphs/formats/osmnx-helsinki-edges.csv.gz")
    graph, table = ww.Graph.read(path), pd.read_csv(path)
    router = graph.to(place.device).prepare()
    sources, targets = np.random.default_rng(0).choice(graph.vertices, (2, 100))
    np.testing.assert_allclose(router.distances(sources), graph.distances(sources), rtol=1e-12)
    expected = graph.distances(sources, targets)
    np.testing.assert_allclose(router.distances(sources, targets), expected, rtol=1e-12)
    for each in (graph, router):
        check_routes(each, (table.u, table.v, table["length"]), sources, targets, expected.diagonal())


@on_hardware
def test_new_york(place, real_data):
    edges = real_data.new_york_roads()
    graph, router = ww.Graph(*edges), ww.Graph(*edges, device=place.device).prepare()
    assert router.distances(0).sum() == 186_686_642_878
    check(router, graph, edges, *np.random.default_rng(0).integers(0, len(graph), (2, 20)), put=place.put)
