"""The entries of the queues to and from the content of a file, and their invariants. All of it works on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, DType, HostArray
from warpwood.arrays.order import encoding_of
from warpwood.core.invariants import expect
from warpwood.devices import open_backend
from warpwood.files.content import Content
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import RECORD

BLOCK = 1 << 14  # records that stay in the cache while one field after another is read


def in_order(records: HostArray) -> HostArray:
    done: HostArray = record_kernels(open_backend("cpu")).sort(records)
    return done


def entries_content(records: HostArray, dtype: DType) -> Content:
    priorities, items = np.empty(records.size, dtype), np.empty(records.size, INT64)
    record_kernels(open_backend("cpu")).unpack(records, priorities, items)
    return Content({}, {"priorities": priorities, "items": items, "arrivals": records["arrival"]})


def restore_entries(content: Content, dtype: DType) -> HostArray:
    priorities = content.tensor("priorities", dtype)
    items, arrivals = (content.tensor(name, INT64, shape=priorities.shape) for name in ("items", "arrivals"))
    records = np.empty(priorities.size, RECORD)
    records["code"], records["arrival"], records["item"] = (
        open_backend("cpu").primitives.encode(priorities),
        arrivals,
        items,
    )
    return records


def verify_heaps(heaps: HostArray, starts: HostArray) -> None:
    """Of shards with no spare room."""
    for first in range(0, heaps.size, BLOCK):
        children = heaps[first : first + BLOCK]
        nodes, roots = np.arange(first, first + children.size), _roots(starts, first, first + children.size)
        parents = heaps.take((nodes + roots - 1) >> 1)
        expect((nodes == roots) | _precedes(parents, children), "parents precede their children")


def verify_entries(records: HostArray, dtype: DType, arrival_count: int) -> None:
    """Merges find each record's place by counting those before it, which needs no two to be equal."""
    greatest_code, arrivals = np.iinfo(encoding_of(dtype).code).max, np.empty(records.size, INT64)
    for first in range(0, records.size, BLOCK):
        block = records[first : first + BLOCK]
        expect(block["code"].max() <= greatest_code, "codes suit the dtype")
        expect(block["item"].min() >= 0, "items are not negative")
        arrivals[first : first + BLOCK] = block["arrival"]
    expect(not records.size or arrivals.view(UINT64).max() < arrival_count, "every entry has arrived")
    expect(_are_distinct(arrivals, arrival_count), "no two entries arrived together")


def _are_distinct(numbers: HostArray, bound: int) -> bool:
    """Of numbers from 0 to below `bound`, which may be reordered."""
    if bound > numbers.nbytes:  # flags would take more memory than the numbers
        numbers.sort()
        return bool(np.all(numbers[:-1] != numbers[1:]))
    seen = np.zeros(bound, bool)
    seen[numbers] = True
    return bool(np.count_nonzero(seen) == numbers.size)


def verify_order(records: HostArray) -> None:
    for first in range(0, records.size, BLOCK):
        block = records[first : first + BLOCK + 1]
        expect(_precedes(block[:-1], block[1:]), "entries are sorted")


def verify_front_and_pool(front: HostArray, pool: HostArray, pivots: HostArray) -> None:
    verify_order(front)
    expect(not front.size or np.all(_precedes(front[-1:], pool)), "the front precedes the pool")
    for level, end in enumerate(pivots["end"]):
        expect(_precedes(pivots[level : level + 1], pool) == (np.arange(pool.size) < end), "pivots part the pool")


def _roots(offsets: HostArray, start: int, stop: int) -> HostArray:
    """For each position from `start` to `stop`, that of the root of its shard."""
    first, last = np.searchsorted(offsets, [start, stop - 1], side="right") - 1
    own = offsets[first : last + 2]
    return np.repeat(own[:-1], np.diff(own.clip(start, stop)))


def _precedes(first: HostArray, second: HostArray) -> Any:
    is_below = first["code"] < second["code"]
    if is_below.all():
        return is_below
    return is_below | ((first["code"] == second["code"]) & (first["arrival"] < second["arrival"]))
