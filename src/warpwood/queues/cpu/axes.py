"""Moves the axis of a top-k to the end and back, by transposing tiles that fit in the cache."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import HostArray, transposition
from warpwood.devices.cpu.jit import kernel, unsigned
from warpwood.devices.cpu.order import bits_of
from warpwood.devices.threads import run_ranges

GRAIN = 1 << 18  # items that are worth waking a thread for
TILE = 64  # rows and columns
SMALL = 1 << 16  # items, up to which NumPy's own copy stays in the cache


def move_axis(items: HostArray, source: int, target: int) -> HostArray:
    """Returns `numpy.moveaxis` as a contiguous copy. Neither axis is negative, and one of them is the last."""
    view = np.moveaxis(items, source, target)
    if items.size <= SMALL or view.flags.c_contiguous:
        return np.ascontiguousarray(view)
    bits = bits_of(items).reshape(transposition(items.shape, source, target)[1])
    _, height, width = bits.shape
    moved = np.empty((len(bits), width, height), bits.dtype)
    tiles = len(bits) * -(-height // TILE) * -(-width // TILE)
    run_ranges(_transpose, tiles, GRAIN * tiles // items.size + 1, bits, moved)
    return moved.view(items.dtype).reshape(view.shape)


@kernel
def _transpose(start: int, stop: int, bits: HostArray, moved: HostArray) -> None:
    """Transposes tiles through a small buffer, since a tile's rows may all fall into one set of the cache."""
    _, height, width = bits.shape
    down, across = -(-height // TILE), -(-width // TILE)
    copy = np.empty((TILE, TILE), bits.dtype)
    for tile in range(start, stop):
        matrix, top, left = unsigned(tile // (down * across)), tile % down * TILE, tile // down % across * TILE
        rows, columns = unsigned(min(TILE, height - top)), unsigned(min(TILE, width - left))
        for row in range(rows):
            for column in range(columns):
                copy[row, column] = bits[matrix, unsigned(top) + row, unsigned(left) + column]
        for column in range(columns):
            for row in range(rows):
                moved[matrix, unsigned(left) + column, unsigned(top) + row] = copy[row, column]
