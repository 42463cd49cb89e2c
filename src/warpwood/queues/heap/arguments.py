"""Checks the shapes of a heap's arguments, and declares those of its answers for a tracer."""

from __future__ import annotations

from typing import Any

from warpwood.arrays.memory import INT64, Shape
from warpwood.queues.arguments import check_flat, check_integers, check_items, check_where, traced
from warpwood.queues.queue import entries_of_shape
from warpwood.tracing.forms import Given, Spec, size_of


def check_rows(shape: Shape, shards: int | None) -> None:
    """`shards` is None for a single heap."""
    if shards is None:
        check_flat(shape)
    elif len(shape) not in (1, 2) or shape[0] != shards:
        raise ValueError(f"priorities has shape {shape}, but needs one row or one entry for each of {shards} shards")


def check_into(into: Any, shape: Shape) -> None:
    check_integers(into, "into")
    if len(shape) > 1 or into.shape not in ((), shape):
        raise ValueError(f"into has shape {into.shape} and priorities {shape}, but they must be flat and alike")


def _check_traced_where(given: Given) -> None:
    if traced(given.where):
        check_where(given.where, (given.traits[2] or 1,), "shards")


def push_answer(given: Given) -> None:
    _check_traced_where(given)
    if traced(given.priorities, given.items):
        check_items(given.items, given.priorities.shape)
    if traced(given.priorities, given.into):
        check_into(given.into, given.priorities.shape)
    elif traced(given.priorities) and given.into is None:
        check_rows(given.priorities.shape, given.traits[2])


def pop_answer(given: Given) -> Any:
    _check_traced_where(given)
    k, shards = size_of(given.k, "k"), given.traits[2]
    return entries_of_shape(given, (k,) if shards is None else (shards, k))


def sizes_answer(given: Given) -> Spec:
    return Spec(INT64, (given.traits[2] or 1,))
