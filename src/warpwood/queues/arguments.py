"""Reads the arguments of the queues. The checks of shape also take a `Spec`, so that a tracer can make them."""

from __future__ import annotations

from typing import Any

from warpwood.arrays.batch import Batch
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import BOOL, MAX_ITEMS, Shape
from warpwood.arrays.numbers import read_count, read_integers, read_numbers
from warpwood.tracing.forms import Spec

BATCH_RULE = f"a batch holds at most {MAX_ITEMS:,}"


def read_capacity(capacity: object) -> int | None:
    if capacity is None:
        return None
    count = read_count(capacity, "capacity")
    if count > MAX_ITEMS:
        raise ValueError(f"capacity is {count:,}, but may be at most {MAX_ITEMS:,}")
    return count


def read_batch(values: object, name: str) -> Batch:
    check_length(values, name, MAX_ITEMS, BATCH_RULE)
    batch = read_numbers(values, name)
    if batch.values.size > MAX_ITEMS:  # a stream has no length until it has been read
        raise ValueError(f"{name} has {batch.values.size:,} entries, but {BATCH_RULE}")
    return batch


def read_items(items: object, shape: Shape) -> Batch | None:
    if items is None:
        return None
    batch = read_integers(items, "items")
    if batch.values.shape != shape:
        check_items(batch.values, shape)
    return batch


def read_where(where: object, shape: Shape, what: str) -> Batch | None:
    """`where` has a bool for each of `what`, which have this shape, or one for all."""
    if where is None or where is True:
        return None
    batch = read_numbers(where, "where")
    batch.refuse_nulls("where")
    if batch.typed or batch.shape != shape:
        check_where(batch.values, shape, what)
    return batch


def check_flat(shape: Shape) -> None:
    if len(shape) > 1:
        raise ValueError(f"priorities must have one dimension, but its shape is {shape}")


def check_integers(array: Any, name: str) -> None:
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")


def check_items(items: Any, shape: Shape) -> None:
    check_integers(items, "items")
    if items.shape != shape:
        raise ValueError(f"items has shape {items.shape}, but priorities has {shape}")


def check_where(where: Any, shape: Shape, what: str) -> None:
    if where.dtype != BOOL or where.shape not in ((), shape):
        count = shape[0] if shape else 1
        raise ValueError(f"where must be a bool for each of {count} {what}, not {where.shape} of {where.dtype}")


def traced(*arguments: object) -> bool:
    """Whether all are arrays of a graph. Any other argument is checked when the call runs."""
    return all(isinstance(argument, Spec) for argument in arguments)
