"""Calls under jax.jit, jax.vmap and jax.grad give what they give eagerly."""

import gc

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
        (tree.insert, "outside jax.jit"),
        (lambda x: ww.topk(x, x[0]), "k must be a Python integer"),
        (lambda x: tree.asof(x, tolerance=x[0]), "cannot be traced"),
    ]:
        with pytest.raises(TypeError, match=message):
            jax.jit(call)(x)
