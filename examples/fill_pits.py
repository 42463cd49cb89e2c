"""Fills the pits of a terrain, so that water can run off from every cell: a priority flood on a Heap's ref.

Each step depends on the one before it, so the steps cannot be a batch. The whole flood is one Numba function.
"""

import heapq

import numba
import numpy as np

import warpwood as ww

NEIGHBOURS = (-1, 0), (1, 0), (0, -1), (0, 1)


def border_of(terrain: np.ndarray) -> np.ndarray:
    is_border = np.ones(terrain.shape, bool)
    is_border[1:-1, 1:-1] = False
    return is_border


@numba.njit
def flood(shore, levels, is_reached):
    """Takes the lowest cell of the shore, and raises its new neighbours to its level."""
    height, width = levels.shape
    while shore.size(0):
        level, cell = shore.pop(0)
        for down, right in NEIGHBOURS:
            y, x = cell // width + down, cell % width + right
            if 0 <= y < height and 0 <= x < width and not is_reached[y, x]:
                is_reached[y, x], levels[y, x] = True, max(levels[y, x], level)
                shore.push(0, levels[y, x], y * width + x)


def fill_pits(terrain: np.ndarray) -> np.ndarray:
    levels, is_reached = terrain.copy(), border_of(terrain)
    shore = ww.Heap(terrain[is_reached], np.flatnonzero(is_reached), capacity=terrain.size)  # each cell enters once
    flood(shore.ref(), levels, is_reached)
    return levels


@numba.njit
def flood_with_heapq(cells, levels, is_reached):
    height, width = levels.shape
    shore = [(levels[cell // width, cell % width], cell) for cell in cells]
    heapq.heapify(shore)
    while shore:
        level, cell = heapq.heappop(shore)
        for down, right in NEIGHBOURS:
            y, x = cell // width + down, cell % width + right
            if 0 <= y < height and 0 <= x < width and not is_reached[y, x]:
                is_reached[y, x], levels[y, x] = True, max(levels[y, x], level)
                heapq.heappush(shore, (levels[y, x], y * width + x))


def fill_pits_with_heapq(terrain: np.ndarray) -> np.ndarray:
    levels, is_reached = terrain.copy(), border_of(terrain)
    flood_with_heapq(np.flatnonzero(is_reached), levels, is_reached)
    return levels


def hills(side: int) -> np.ndarray:
    """Random heights in metres, with more power in the long waves."""
    waves = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    spectrum = np.fft.rfft2(np.random.default_rng(0).standard_normal((side, side))) / (waves + 1 / side) ** 1.8
    heights = np.fft.irfft2(spectrum, (side, side))
    return (100 * heights / heights.std()).astype(np.float32)


if __name__ == "__main__":
    terrain = hills(500)
    filled = fill_pits(terrain)
    assert np.array_equal(filled, fill_pits_with_heapq(terrain))
    print(
        f"{(filled > terrain).mean():.0%} of the cells lay in pits, the deepest {(filled - terrain).max():.0f} m down."
    )
