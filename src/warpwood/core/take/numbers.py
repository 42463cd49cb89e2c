"""Takes rows from a NumPy array of numbers or times. Columns of those in any library come down to this."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray, plain
from warpwood.devices import open_backend

MANY_ROWS = 1 << 15  # fewer are not worth waking a thread, or compiling a kernel


def take_numbers(values: HostArray, rows: HostArray, filler: object) -> HostArray:
    """Return `values[rows]`, with `filler` for -1. For the kernel, values that are not contiguous need a copy."""
    is_contiguous = values.flags.c_contiguous and values.flags.aligned and values.dtype.isnative
    if not len(values) or (rows.size >= MANY_ROWS and (is_contiguous or rows.size >= len(values))):
        taken: HostArray = open_backend("cpu").primitives.take(plain(values), rows, filler)
        return taken
    taken = np.array(values[rows.reshape(-1)], values.dtype.newbyteorder("="), copy=None, order="C")
    taken[rows.reshape(-1) < 0] = filler
    return taken.reshape(rows.shape + values.shape[1:])
