"""The hash of devices/protocols.py, and linear probing."""

from __future__ import annotations

from warpwood.devices.cpu.jit import ONE, ZERO, inline, unsigned
from warpwood.devices.protocols import MIX

FIRST_MIX, SECOND_MIX = unsigned(MIX[0]), unsigned(MIX[1])
HALF, LOW_HALF = unsigned(32), unsigned(2**32 - 1)


@inline
def mix(value: int) -> int:
    value *= FIRST_MIX
    return (value ^ (value >> HALF)) * SECOND_MIX


@inline
def first_slot(hashed: int, slots: int) -> int:
    """Returns the slot where probing starts, in a table of at most 2^32 slots."""
    return ((hashed >> HALF) * slots) >> HALF


@inline
def next_slot(slot: int, slots: int) -> int:
    return slot + ONE if slot + ONE < slots else ZERO
