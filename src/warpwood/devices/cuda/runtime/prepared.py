"""A launch that is checked and packed once, and then made many times with other arrays.

It serves a loop that makes one short call after another with the same shapes, and waits for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpwood.arrays.memory import UNORDERED, DType, GpuArray, Shape
from warpwood.devices.cuda.runtime.program import Kernel
from warpwood.devices.cuda.runtime.signature import Packed

FIRST_STAND_IN = 0xFEED << 48  # an address that no memory has


def stand_ins(*forms: tuple[Shape, DType]) -> list[GpuArray]:
    """Arrays with no memory, which keep the places of those that each launch will bring."""
    return [GpuArray(FIRST_STAND_IN + place, *form, -1, UNORDERED, None) for place, form in enumerate(forms)]


class Prepared:
    """Each of `changing` is a stand-in that occurs once among the arguments, which hold no other array."""

    __slots__ = ("blocks", "kernel", "places", "words")

    def __init__(self, kernel: Kernel, blocks: int, arguments: Sequence[Any], changing: Sequence[GpuArray]) -> None:
        self.kernel, self.blocks, self.words = kernel, blocks, Packed(kernel.signature).words
        found: list[GpuArray] = []
        kernel.signature.pack(self.words, 0, found, *arguments)
        assert len(found) == len(changing)
        self.places = [self.words.tolist().index(array.pointer) for array in changing]
