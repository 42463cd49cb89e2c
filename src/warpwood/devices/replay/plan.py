"""A recorded call, as the 64-bit words that native code reads: a header, and then its steps.

An address in a step is an offset into a *slot*. The slots are the call's inputs, then its outputs, then one block of
scratch memory, and each replay says where they lie. Any other address is that of memory which the plan keeps alive.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from warpwood.arrays.memory import UINT64, GpuArray
from warpwood.devices.cuda.runtime.card import DRIVER_FUNCTIONS, Card

MOST_WORDS = 512  # CUDA allows a kernel 4 KB of arguments
CAPTURING = -1  # what a replay returns in place of the driver's status, if a CUDA graph would outlive its plan


class Header(IntEnum):
    NEXT = 0  # the address of the same call's plan for another stream, or 0
    STREAM = 1
    CONTEXT = 2
    KEEPS_MEMORY = 3
    EVENT = 4  # recorded after each replay, if memory that the plan keeps belongs to another stream; or 0
    SCRATCH_BYTES = 5
    STEP_COUNT = 6
    IS_CURRENT = 7  # the address of a word that becomes 0 when the structure is updated
    FUNCTIONS = 8  # the address of each of DRIVER_FUNCTIONS


FIRST_STEP = Header.FUNCTIONS + len(DRIVER_FUNCTIONS)


class Action(IntEnum):
    LAUNCH = 0
    LAUNCH_TOGETHER = 1
    FILL = 2  # its words are the target, the byte and the size
    COPY = 3  # the target, the source and the size


@dataclass
class Step:
    """In a plan it takes STEP_HEAD words, and then its words, its offsets and its patches."""

    action: Action
    words: list[int]  # the arguments
    addresses: Sequence[int]  # which of the words are addresses
    offsets: Sequence[int] = ()  # in bytes, of each of a kernel's parameters among the words
    kernel: tuple[int, int, int, int] = (0, 0, 0, 0)  # the function, blocks, threads and bytes of shared memory


STEP_HEAD = 8  # words: the action, the kernel's four, and the lengths of the words, offsets and patches


class Plan:
    """`patches` has a list for each step: the index of a word, and the slot whose address is added to it."""

    def __init__(
        self,
        card: Card,
        stream: int,
        steps: Sequence[Step],
        patches: Sequence[list[tuple[int, int]]],
        scratch_bytes: int,
        kept: list[GpuArray],
        has_event: bool,
    ) -> None:
        self.card, self.scratch_bytes, self._kept = card, scratch_bytes, kept
        self._mark = card.mark(stream) if has_event and any(array.stream != stream for array in kept) else None
        event = 0 if self._mark is None else int(self._mark)
        words = [0, stream, card.context, bool(kept), event, scratch_bytes, len(steps), 0, *card.driver_functions]
        for step, own_patches in zip(steps, patches, strict=True):
            assert len(step.words) <= MOST_WORDS
            words += [step.action, *step.kernel, len(step.words), len(step.offsets), len(own_patches)]
            words += [*step.words, *step.offsets, *(number for patch in own_patches for number in patch)]
        self.words = np.array(words, UINT64)
        self.address = self.words.ctypes.data

    def hold_memory(self) -> None:
        """For a plan with no event, whose stream still exists: keeps its memory until the work now there is done."""
        if self._kept:
            with self.card.entered():
                self.card.hold(self._kept, int(self.words[Header.STREAM]))

    def __del__(self) -> None:
        """Its last replay may still be running, so the card holds the memory until the event has passed."""
        if getattr(self, "_mark", None) is not None:
            self.card.held.append((self._mark, self._kept))
