"""The entries of the queues to and from the content of a file, and their invariants. All of it works on the host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, DType, HostArray
from warpwood.arrays.order import encoding_of
from warpwood.core.invariants import expect
from warpwood.devices import open_backend
from warpwood.files.content import Content
from warpwood.queues.bucket_queue.width import Bucket
from warpwood.queues.kernels import record_kernels
from warpwood.queues.layout import RECORD
from warpwood.queues.runs import Runs

BLOCK = 1 << 14  # records that stay in the cache while one field after another is read


def in_order(runs: Runs, unsorted: Sequence[HostArray] = ()) -> HostArray:
    """One run of all the records."""
    kernels = record_kernels(open_backend("cpu"))
    records: HostArray = kernels.sort(np.concatenate(unsorted, dtype=RECORD)) if unsorted else np.empty(0, RECORD)
    for run in reversed(runs.runs):
        records = kernels.merge(records, run.records) if records.size else run.records
    return records


def entries_content(records: HostArray, dtype: DType) -> Content:
    priorities, items = np.empty(records.size, dtype), np.empty(records.size, INT64)
    record_kernels(open_backend("cpu")).unpack(records, priorities, items)
    return Content({}, {"priorities": priorities, "items": items, "arrivals": records["arrival"]})


def restore_entries(content: Content, dtype: DType) -> HostArray:
    priorities = content.tensor("priorities", dtype)
    items, arrivals = (content.tensor(name, INT64, shape=priorities.shape) for name in ("items", "arrivals"))
    records: HostArray = record_kernels(open_backend("cpu")).pack(priorities, items, 0)
    records["arrival"] = arrivals
    return records


def restore_width(content: Content) -> Fraction:
    text = content.settings["width"]
    expect(bool(re.fullmatch(r"[1-9][0-9]*(/[1-9][0-9]*)?", text)), "the width is a positive fraction")
    return Fraction(text)


def restore_cursor(content: Content) -> Bucket | None:
    text = content.settings["cursor"]
    return None if text is None else float(text) if text in ("inf", "-inf") else int(text)


def verify_heaps(heaps: HostArray, starts: HostArray) -> None:
    """Of shards with no spare room."""
    for first in range(0, heaps.size, BLOCK):
        children = heaps[first : first + BLOCK]
        nodes, roots = np.arange(first, first + children.size), _roots(starts, first, first + children.size)
        parents = heaps.take((nodes + roots - 1) >> 1)
        expect((nodes == roots) | _precedes(parents, children), "parents precede their children")


def verify_entries(parts: list[HostArray], dtype: DType, arrival_count: int) -> None:
    """Merges find each record's place by counting those before it, which needs no two to be equal."""
    greatest_code = np.iinfo(encoding_of(dtype).code).max
    arrivals, done = np.empty(sum(part.size for part in parts), INT64), 0
    for block in (part[first : first + BLOCK] for part in parts for first in range(0, part.size, BLOCK)):
        expect(block["code"].max() <= greatest_code, "codes suit the dtype")
        expect(block["item"].min() >= 0, "items are not negative")
        arrivals[done : done + block.size] = block["arrival"]
        done += block.size
    expect(not done or arrivals.view(UINT64).max() < arrival_count, "every entry has arrived")
    expect(_are_distinct(arrivals, arrival_count), "no two entries arrived together")


def _are_distinct(numbers: HostArray, bound: int) -> bool:
    """Of numbers from 0 to below `bound`, which may be reordered."""
    if bound > numbers.nbytes:  # flags would take more memory than the numbers
        numbers.sort()
        return bool(np.all(numbers[:-1] != numbers[1:]))
    seen = np.zeros(bound, bool)
    seen[numbers] = True
    return bool(np.count_nonzero(seen) == numbers.size)


def sorted_runs(runs: Runs) -> list[HostArray]:
    parts = [run.records for run in runs.runs]
    for part in parts:
        for first in range(0, part.size, BLOCK):
            block = part[first : first + BLOCK + 1]
            expect(_precedes(block[:-1], block[1:]), "runs are sorted")
    return parts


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
