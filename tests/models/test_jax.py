"""Calls under jax.jit, jax.vmap and jax.grad give what they give eagerly."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import warpwood as ww
from tests.models.calls import traceable_calls
from tests.places import on_hardware

jax = pytest.importorskip("jax")
jnp = jax.numpy


def put(arrays, place):
    return jax.device_put(arrays, jax.devices("cpu" if place.name == "cpu" else "gpu")[0])


def same(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(one, other)


@on_hardware
def test_every_call_jits_and_maps(place):
    for function, make in traceable_calls(place.device).values():
        first, second = make(6), make(6)
        fast, expected = jax.jit(function), [function(*first), function(*second)]
        same([fast(*put(first, place)), fast(*put(second, place))], expected)
        stacked = put([np.stack(pair, 1) for pair in zip(first, second, strict=True)], place)
        same(jax.jit(jax.vmap(function, 1))(*stacked), jax.tree.map(lambda *pair: np.stack(pair), *expected))


@on_hardware
@pytest.mark.parametrize("x64", [False, True])
def test_dtypes_and_empty_answers(place, x64):
    with jax.enable_x64(x64):
        for x in (np.array([1, 3, 2], jnp.bfloat16), np.array([1e-44, 3e-44, 2e-44], "f4")):
            values, indices = jax.jit(lambda x: ww.topk(x, 2))(put(x, place))
            assert (np.asarray(values).tobytes(), indices.tolist()) == (x[1:].tobytes(), [1, 2])
            assert indices.dtype == ("i8" if x64 else "i4")
        assert jax.jit(lambda x: ww.topk(x, 0))(put(x, place)).values.shape == (0,)


@on_hardware
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_answers_of_one_dtype_keep_their_own_buffers(place, x64, axis):
    with jax.enable_x64(x64):
        x = np.random.default_rng(0).permutation(36).reshape(6, 6).astype("i8" if x64 else "i4")
        for k in (2, 6):
            same(jax.jit(lambda x, k=k: ww.topk(x, k, axis))(put(x, place)), ww.topk(x, k, axis))


@on_hardware
def test_a_jitted_function_keeps_its_structure_and_sees_updates(place):
    tree, x = ww.SearchTree(np.array([2], "f4"), device=place.device), put(np.array([1, 3], "f4"), place)
    ranks = jax.jit(lambda y, tree=tree: tree.searchsorted(y) + tree.searchsorted(x)).lower(x).compile()
    assert ranks(x).tolist() == [0, 2]
    tree.insert([0.0])
    del tree
    gc.collect()
    assert ranks(x).tolist() == [2, 4]


@on_hardware
def test_gradients_are_those_of_plain_jax(place):
    calls = traceable_calls(place.device)
    x, states = put(calls["mask"][1](6), place)
    mask, best_steps = calls["mask"][0], calls["best_steps"][0]
    barred, symbols = jnp.isinf(mask(x, states)), best_steps(x, states).symbols
    pairs = [
        (lambda x: ww.topk(x, 2).values, lambda x: jax.lax.top_k(x, 2)[0]),
        (lambda x: mask(x, states), lambda x: jnp.where(barred, -jnp.inf, x)),
        (
            lambda x: best_steps(x, states).values,
            lambda x: jnp.where(symbols < 0, -jnp.inf, jnp.take_along_axis(x, symbols, 1)),
        ),
    ]
    for pair in pairs:
        ours, theirs = (jax.jit(jax.grad(lambda x, call=call: jnp.exp(call(x)).sum()))(x) for call in pair)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_what_cannot_be_traced_is_refused():
    tree, x = ww.SearchTree([1.0]), jnp.ones(2)
    for call, message in [
        (lambda x: tree.in_range(x, x), "outside jax.jit"),
        (lambda x: ww.topk(x, x[0]), "k must be a Python integer"),
        (lambda x: tree.asof(x, tolerance=x[0]), "cannot be traced"),
    ]:
        with pytest.raises(TypeError, match=message):
            jax.jit(call)(x)


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, warpwood as ww
tree, mesh = ww.SearchTree([10, 20, 30, 40]), jax.sharding.Mesh(np.array(jax.devices()), ("d",))
lookups = [
    tree.find,
    lambda keys: tree.count(jnp.array(0), keys),
    lambda keys: ww.topk(-abs(keys[:, None] - jnp.arange(10.0, 50, 10)), 1).indices,
]
for lookup in lookups:
    total = lambda weights, keys: jax.lax.psum(weights[lookup(keys)].sum(), "d")
    loss = jax.shard_map(total, mesh=mesh, in_specs=(jax.P(), jax.P("d")), out_specs=jax.P())
    for gradient in (jax.grad(loss), jax.jit(jax.grad(loss))):
        assert gradient(jnp.ones(4), jnp.array([10, 20, 30, 40])).tolist() == [1] * 4
x = jax.device_put(jnp.arange(8.0).reshape(4, 2), jax.NamedSharding(mesh, jax.P("d")))
best = jax.shard_map(lambda x: ww.topk(x, 1).values, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
for values in (best, lambda x: ww.topk(x, 1).values):
    assert jax.grad(lambda x: values(x).sum())(x).tolist() == [[0, 1]] * 4
"""


def test_gradients_across_devices():
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    assert subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | devices).returncode == 0


@pytest.mark.parametrize("trace", [jax.jit, jax.vmap, jax.grad, lambda f: lambda x: jax.lax.map(f, x)])
def test_a_change_is_refused_even_with_no_traced_array(trace):
    queue, tree = ww.PriorityQueue(), ww.SearchTree([1])
    queue.push([3, 4])
    for change in (lambda: queue.pop(1), lambda: queue.push([5]), lambda: tree.insert([2])):
        with pytest.raises(TypeError, match="would make the change only once"):
            trace(lambda x, change=change: (change(), x.sum())[1])(jnp.ones(2))
    assert (len(queue), len(tree)) == (2, 1)


@on_hardware
def test_transforms_outside_jit_compile_once(place, caplog):
    tree, x = ww.KDTree(np.eye(3, dtype="f4"), device=place.device), put(np.ones((4, 3), "f4"), place)
    steps = jax.grad(lambda x: ww.topk(x, 2).values.sum() + tree.nearest(x).distances.sum()), jax.vmap(tree.nearest)
    for is_warm in (False, True):
        caplog.clear()
        with jax.log_compiles():
            jax.block_until_ready([step(x) for step in steps])
        assert not (is_warm and caplog.records)


@on_hardware
@pytest.mark.parametrize("transform", [jax.vmap, jax.jit, lambda f: jax.grad(lambda x: (x * f(x)).sum())])
def test_nothing_keeps_a_structure_once_its_function_is_gone(place, transform):
    tree = ww.SearchTree([2.0, 4.0], device=place.device)
    alive = weakref.ref(tree)
    transform(tree.find)(put(np.ones(4, "f4"), place)).block_until_ready()
    del tree
    for _ in range(3):
        jax.jit(lambda: 0)().block_until_ready()  # XLA lets go of Python's objects at a later call
        gc.collect()
    assert alive() is None
