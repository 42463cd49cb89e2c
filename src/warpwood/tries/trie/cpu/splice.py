"""Splices entries into the arrays by rank, or out of them, on the CPU."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT32, HostArray, plain
from warpwood.devices.cpu.binary_search import lower_bound
from warpwood.devices.cpu.jit import kernel, unsigned
from warpwood.devices.protocols import NO_ROW
from warpwood.devices.threads import run_ranges

COPIED = 1 << 18  # values that are worth waking a thread for


def splice(values: HostArray, positions: HostArray, new: HostArray | None) -> HostArray:
    sign = -1 if new is None else 1
    spliced = np.empty(values.size + sign * positions.size, values.dtype)
    if new is not None:
        spliced[positions + np.arange(new.size)] = new
    run_ranges(_copy_around, values.size, COPIED, plain(values), plain(positions), sign, spliced)
    return spliced


def move_ranks(ranks: HostArray, positions: HostArray, sign: int, moved: HostArray) -> None:
    if positions.size == 1:
        run_ranges(_move_past, ranks.size, COPIED, plain(ranks), int(positions[0]), sign, moved)
        return
    new_ranks = np.empty(ranks.size + 1, UINT32)  # there are no more entries than rows
    run_ranges(_list_new_ranks, ranks.size, COPIED, plain(positions), sign, new_ranks)
    new_ranks[-1] = NO_ROW
    run_ranges(_look_up_ranks, ranks.size, COPIED, plain(ranks), new_ranks, moved)


@kernel
def _copy_around(start: int, stop: int, values: HostArray, positions: HostArray, sign: int, spliced: HostArray) -> None:
    """Copies the runs of values between the positions, each shifted by `sign` for every position up to it."""
    passed = lower_bound(positions, 0, positions.size, start)
    while start < stop:
        end = min(positions[passed], stop) if passed < positions.size else stop
        shift = unsigned(sign * passed)
        for position in range(unsigned(start), unsigned(end)):
            spliced[position + shift] = values[position]
        start = end + (sign < 0)
        passed += 1


@kernel
def _list_new_ranks(start: int, stop: int, positions: HostArray, sign: int, new_ranks: HostArray) -> None:
    passed = lower_bound(positions, 0, positions.size, start)
    while start < stop:
        end = min(positions[passed], stop) if passed < positions.size else stop
        for rank in range(unsigned(start), unsigned(end)):
            new_ranks[rank] = rank + unsigned(sign * passed)
        if sign < 0 and end < stop:
            new_ranks[end] = NO_ROW
        start = end + (sign < 0)
        passed += 1


@kernel
def _look_up_ranks(start: int, stop: int, ranks: HostArray, new_ranks: HostArray, moved: HostArray) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        moved[row] = new_ranks[min(unsigned(ranks[row]), unsigned(new_ranks.size - 1))]


@kernel
def _move_past(start: int, stop: int, ranks: HostArray, position: int, sign: int, moved: HostArray) -> None:
    """Moves the ranks for a single position. It computes in 32 bits, since a vector holds twice as many of those."""
    first, step, no_row = np.uint32(position), np.uint32(sign), np.uint32(NO_ROW)
    going = first if sign < 0 else no_row
    for row in range(unsigned(start), unsigned(stop)):
        rank = ranks[row]
        moved[row] = no_row if (rank == no_row) | (rank == going) else np.uint32(rank + step) if rank >= first else rank
