"""`knn` gives the bits of a KDTree of each cloud, with a tree or with none, and the gradients of plain torch."""

import numpy as np
import pytest

import warpwood as ww
from tests.places import everywhere, host, on_gpus, on_hardware
from tests.points.brute import assert_same
from tests.points.test_searches import SHAPES, uniform


def clouds(*shape, seed=0, dtype="f4"):
    return uniform(int(np.prod(shape[:-1])), shape[-1], seed, dtype).reshape(shape)


def compare(place, points, queries, k, lengths=None, limit=None):
    options = {
        name: place.put(value) if np.ndim(value) else value for name, value in [("lengths", lengths), ("limit", limit)]
    }
    rows, distances = map(host, ww.knn(place.put(points), place.put(queries), k, **options))
    assert rows.shape == distances.shape == (*queries.shape[:-1], k)
    for cloud in np.ndindex(points.shape[:-2]):
        tree = ww.KDTree(points[cloud][: None if lengths is None else max(lengths[cloud], 0)])
        expected = tree.nearest(queries[cloud], k, limit[cloud] if np.ndim(limit) else limit)
        assert_same(rows[cloud], expected.rows)
        assert_same(distances[cloud], expected.distances)


@pytest.fixture(params=["no tree", "tree"])
def method(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr("warpwood.points.cuda.points.NO_TREE_PER_DIM", -1)


@everywhere
@pytest.mark.usefixtures("method")
@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes_and_any_lengths(place, shape):
    points, queries = (SHAPES[shape](uniform(6 * count)).reshape(2, 3, count, 3) for count in (75, 21))
    lengths = np.array([[75, 0, 1], [-4, 33, 900]])
    for k in (1, 13, 40):
        compare(place, points, queries, k, lengths)
    compare(place, points, queries, 13, limit=0.25)
    compare(place, points, queries, 13, limit=clouds(2, 3, 21))


@everywhere
@pytest.mark.usefixtures("method")
@pytest.mark.parametrize(
    ("batch", "size", "count"), [((), 40, 5), ((3,), 0, 2), ((3,), 4, 0), ((0,), 4, 2), ((70,), 1, 1), ((2,), 1500, 70)]
)
def test_sizes(place, batch, size, count):
    for k in (0, 1, 19):
        compare(place, clouds(*batch, size, 3), clouds(*batch, count, 3, seed=1), k)


@on_hardware
@pytest.mark.parametrize(("dims", "size", "dtype"), [(1, 3000, "f8"), (3, 8192, "f4"), (16, 500, "f4"), (2, 900, "f2")])
def test_dimensions_and_dtypes(place, dims, size, dtype):
    compare(place, clouds(5, size, dims, dtype=dtype), clouds(5, 300, dims, seed=1), 20, np.arange(5) * size // 4)


@everywhere
def test_padding_may_hold_anything(place):
    points = np.float32([[[0, 0, 1], [1e30, np.nan, 0]], [[1, 1, 1], [2, 2, 2]]])
    compare(place, points, clouds(2, 3, 3), 1, np.uint64([1, 2**63]))


@on_gpus
def test_the_answer_follows_whichever_array_is_on_a_gpu(place):
    points, queries = clouds(2, 9, 3), clouds(2, 4, 3)
    for given in ((place.put(points), queries), (points, place.put(queries))):
        rows = ww.knn(*given, lengths=[9, 2]).rows
        assert type(rows) is type(place.put(points))
        assert_same(host(rows), ww.knn(points, queries, lengths=[9, 2]).rows)
    with pytest.raises(ValueError, match="lengths is on cuda"):
        ww.knn(points, queries, lengths=place.put([1, 2]))


@pytest.mark.parametrize(
    ("points", "queries", "options", "error", "message"),
    [
        ((2, 5, 3), (3, 5, 3), {}, ValueError, r"points has shape \(2, 5, 3\) and queries \(3, 5, 3\)"),
        ((2, 5, 3), (2, 5, 2), {}, ValueError, "points has shape"),
        ((5, 3), (2, 5, 3), {}, ValueError, "same leading axes"),
        ((5,), (5,), {}, ValueError, "points has shape"),
        ((5, 17), (5, 17), {}, ValueError, "1 to 16"),
        ((2, 5, 3), (2, 4, 3), {"lengths": [1]}, ValueError, "an integer for each cloud"),
        ((2, 5, 3), (2, 4, 3), {"lengths": [1.0, 2.0]}, TypeError, "lengths must hold integers"),
        ((2, 5, 3), (2, 4, 3), {"limit": -1}, ValueError, "limit is -1"),
        ((2, 5, 3), (2, 4, 3), {"k": -1}, ValueError, "k is -1"),
    ],
)
def test_bad_input_is_named(points, queries, options, error, message):
    with pytest.raises(error, match=message):
        ww.knn(np.zeros(points), np.zeros(queries), **options)


def test_a_coordinate_that_is_too_large_is_named():
    with pytest.raises(OverflowError, match=r"points\[1, 0\]"):
        ww.knn(np.float32([[[0]], [[1e30]]]), np.float32([[[0]], [[0]]]))


def plain_loss(torch, points, queries, lengths):
    distances = (queries[:, :, None] - points[:, None]).norm(dim=-1)
    return sum(
        distances[cloud, :, :length].topk(min(3, length), largest=False).values.sum()
        for cloud, length in enumerate(lengths)
    )


@pytest.mark.parametrize("how", ["eager", "compiled", "vmap", "jax", "jax.jit"])
def test_gradients_equal_plain_torchs(how):
    torch = pytest.importorskip("torch")
    arrays, lengths = (clouds(3, 7, 2), clouds(3, 5, 2, seed=1)), [7, 2, 0]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = torch.autograd.grad(plain_loss(torch, *tensors, lengths), tensors)
    arrays[0][1, 2:] = np.nan
    xp = pytest.importorskip("jax").numpy if "jax" in how else torch

    def loss(points, queries, lengths):
        rows, distances = ww.knn(points, queries, 3, lengths=lengths)
        return xp.where(rows >= 0, distances, 0).sum()

    if "jax" in how:
        jax = pytest.importorskip("jax")
        gradient = jax.grad(loss, (0, 1))
        found = (jax.jit(gradient) if how == "jax.jit" else gradient)(*map(xp.asarray, (*arrays, lengths)))
    else:
        tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
        call = {
            "eager": loss,
            "compiled": torch.compile(loss, fullgraph=True, backend="aot_eager"),
            "vmap": torch.vmap(loss),
        }[how]
        found = torch.autograd.grad(call(*tensors, torch.tensor(lengths)).sum(), tensors)
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), plain.numpy(), atol=1e-6)


def test_the_gradient_is_zero_at_no_distance_and_reaches_a_tensor_beside_an_array():
    torch = pytest.importorskip("torch")
    points = torch.tensor([[0.0, 0], [9, 9]], requires_grad=True)
    ww.knn(points, np.float32([[0, 2], [9, 9]])).distances.sum().backward()
    assert (points.grad + 0).tolist() == [[0, -1], [0, 0]]
    empty = torch.zeros((0, 2), requires_grad=True)
    assert ww.knn(empty, points).distances.isinf().all()
