"""A tree's distances carry the gradient of the queries. Any other gradient is an error, and never a zero."""

import pickle

import numpy as np
import pytest

import warpwood as ww
from tests.places import CPU, on_hardware

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
POINTS, QUERIES = np.random.default_rng(0).uniform(-3, 3, (2, 40, 3)).astype("f4")


def plain_gradient(rows, box=None):
    """Of the sum of the distances to the points in `rows`."""
    sides = QUERIES[:, None].astype("f8") - POINTS[rows]
    if box is not None:
        sides[..., :2] -= np.round(sides[..., :2] / box[:2]) * box[:2]
    return np.where(rows[..., None] < 0, 0, sides / np.linalg.norm(sides, axis=-1, keepdims=True)).sum(1)


def compiled(function, place):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager" if place is CPU else "inductor")


@on_hardware
@pytest.mark.parametrize("box", [None, np.array([4, 5, np.inf])])
def test_the_gradient_of_the_queries(place, box):
    tree = ww.KDTree(POINTS, box=box, device=place.device)
    rows, distances = tree.nearest(QUERIES, 3, limit=1.5)
    assert (rows < 0).any()

    def loss(queries):
        return (tree.nearest(queries, 3, limit=1.5).distances.clip(max=9)).sum()

    leaf = torch.tensor(QUERIES, device=place.device, requires_grad=True)
    assert tree.nearest(leaf, 3, limit=1.5).distances.tolist() == distances.tolist()
    on_device = jax.device_put(QUERIES, jax.devices("cpu" if place is CPU else "gpu")[0])
    gradients = [
        torch.autograd.grad(loss(leaf), leaf)[0],
        torch.autograd.grad(compiled(loss, place)(leaf), leaf)[0],
        torch.vmap(torch.func.grad(loss))(leaf),
        torch.func.jacfwd(loss)(leaf),
        jax.grad(loss)(on_device),
        jax.jit(jax.vmap(jax.grad(loss)))(on_device),
    ]
    for gradient in gradients:
        np.testing.assert_allclose(gradient.tolist(), plain_gradient(rows, box), atol=1e-5)


@on_hardware
def test_within_carries_it_too(place):
    tree = ww.KDTree(POINTS, device=place.device)
    leaf = torch.tensor(QUERIES, device=place.device, requires_grad=True)
    expected = plain_gradient(tree.nearest(QUERIES, 40, limit=2).rows)
    (of_all,) = torch.autograd.grad(tree.within(leaf, 2).distances.values.sum(), leaf)
    (of_one,) = torch.autograd.grad(tree.within(leaf[5], 2).distances.sum(), leaf)
    np.testing.assert_allclose([*of_all.tolist(), of_one[5].tolist()], [*expected, expected[5]], atol=1e-5)


def test_it_is_zero_at_a_distance_of_zero_or_infinity():
    queries = torch.tensor([[0.0, 0], [np.nan, 0]], requires_grad=True)
    distances = ww.KDTree([[0, 0]]).nearest(queries, 2).distances
    distances.backward(torch.ones_like(distances))
    assert (distances.tolist(), queries.grad.tolist()) == ([[0, np.inf], [np.inf] * 2], [[0, 0]] * 2)


@on_hardware
def test_the_gradient_of_stored_points_is_an_error(place):
    points, queries = torch.tensor(POINTS, device=place.device, requires_grad=True), torch.tensor(QUERIES)
    tree, moved = ww.KDTree(points * 1), ww.KDTree(points).to("cpu")
    queries = queries.to(place.device)
    for distances in (
        tree.nearest(queries).distances,
        compiled(lambda queries: tree.nearest(queries).distances, place)(queries),
        tree.within(queries, 2).distances.values,
        tree.pairs(2).distances,
        moved.nearest(queries.cpu()).distances.to(place.device),
    ):
        with pytest.raises(TypeError, match="knn"):
            torch.autograd.grad(distances.sum() + points.sum(), points, retain_graph=True)
    assert not pickle.loads(pickle.dumps(tree)).nearest(queries).distances.requires_grad
    with torch.no_grad():
        assert not tree.nearest(queries).distances.requires_grad
    with pytest.raises(TypeError, match="knn"):
        jax.grad(lambda points: ww.KDTree(points).nearest(QUERIES).distances.sum())(POINTS)


def test_the_gradient_of_a_great_circle_is_an_error():
    tree, queries = ww.KDTree(POINTS[:, :2], metric="great-circle"), QUERIES[:, :2].astype("f8")
    for nearest in (tree.nearest, compiled(lambda queries: tree.nearest(queries), CPU)):
        distances = nearest(torch.tensor(queries, requires_grad=True)).distances
        with pytest.raises(TypeError, match="knn"):
            distances.sum().backward()
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises(TypeError, match="knn"):
            jax.grad(lambda queries: tree.nearest(queries).distances.sum())(queries)
        by_rows = jax.grad(lambda queries: (queries * tree.nearest(queries).rows).sum())(queries)
    np.testing.assert_array_equal(by_rows[:, :1], tree.nearest(queries).rows)
