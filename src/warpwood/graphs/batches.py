"""Searches from a batch of sources at a time, so that a large answer does not exhaust GPU or host memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from warpwood.arrays.limits import available_memory
from warpwood.arrays.memory import FLOAT64, INT64, A, HostArray
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import concatenate_each
from warpwood.devices.threads import thread_count

Listing: TypeAlias = tuple[A, A, A]  # the length of each list, the vertices of all lists, and distances

GROWTH = 4  # from one batch size to the next. More makes fewer batches, but relies on a smaller sample.


def list_in_batches(
    backend: Backend[A], search: Callable[[slice], Listing[A]], most: HostArray, vertex_bytes: int
) -> Listing[A]:
    """Concatenates search(part) over slices of the sources. Raises MemoryError once that outgrows the free memory.

    The first s sources list at most `most[s]` vertices, each of which will cost `vertex_bytes`. A batch may use half of
    the remaining memory. It takes the sources that are sure to fit in that, or more if the last batch's lists were
    short.
    """
    count, parts = most.size - 1, []
    if not count:
        return backend.empty(0, INT64), backend.empty(0, INT64), backend.empty(0, FLOAT64)
    room = available_memory("cuda" if backend.is_gpu else "cpu", int(most[-1]) * vertex_bytes) // vertex_bytes
    done = likely = 0
    while done < count:
        sure = int(np.searchsorted(most, most[done] + room // 2, side="right")) - 1 - done
        step = min(max(sure, likely, thread_count()), count - done)
        parts.append(search(slice(done, done + step)))
        listed = parts[-1][1].size
        done, room = done + step, room - listed
        if room < 0:
            raise MemoryError
        likely = min(GROWTH * step, room // 2 * step // max(listed, 1))
    return concatenate_each(backend, parts)
