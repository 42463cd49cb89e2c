"""How a kernel tells the host, without being waited for, that it has stopped a structure.

Each card has a board of words in pinned memory, which is never freed. A kernel writes its structure's number to one of
them. Structures may share a word, so a number can be overwritten; the error then waits for a call that synchronizes.

A kernel may also write that it has found nothing wrong, which the host sees well before it could synchronize. That
*all-clear* can carry a count in its low 32 bits.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import warnings

import numpy as np

from warpwood.arrays.memory import UINT64, HostArray
from warpwood.devices.cuda.runtime.card import Card

WORDS = 4096
ALL_CLEAR, COUNTS = 1 << 63, 1 << 32  # the bits between these hold the low bits of the number
LOOKS = 1000  # at the word, which take about as long as a wait for the stream would
UNRAISED = "had an error on the GPU, but was deleted before the error was raised"

_boards: dict[Card, HostArray] = {}
_numbers = itertools.count(1)
_living: set[int] = set()


class Alarm:
    """One structure's word. If it is dropped while that is set, or is set later, a warning says so."""

    def __init__(self, card: Card, owner: str) -> None:
        if card not in _boards:
            board = card.pinned(WORDS * UINT64.itemsize).view(UINT64)
            board[:] = 0
            _boards.setdefault(card, board)
        self.number, self._owner = next(_numbers), owner
        self.all_clear = ALL_CLEAR | self.number * COUNTS % ALL_CLEAR
        self._word = _boards[card][self.number % WORDS :][:1].data
        self.address = _boards[card].ctypes.data + self.number % WORDS * UINT64.itemsize
        _living.add(self.number)
        _warn_of_orphans()

    def is_set(self) -> bool:
        return self._word[0] == self.number

    def clear(self) -> None:
        if (seen := self._word[0]) == self.number or seen ^ self.all_clear < COUNTS:
            self._word[0] = 0

    def watch_for_all_clear(self) -> int | None:
        """Returns its count, or None if none comes soon. The word must have been cleared before the launch."""
        word, all_clear = self._word, self.all_clear
        for _ in range(LOOKS):
            if (count := word[0] ^ all_clear) < COUNTS:
                return count
        return None

    def __del__(self) -> None:
        if hasattr(self, "address"):
            _living.discard(self.number)
            was_set = self.is_set()
            self.clear()
            if was_set:
                warnings.warn(f"a {self._owner} {UNRAISED}", RuntimeWarning, stacklevel=2)


def _warn_of_orphans() -> None:
    for board in list(_boards.values()):
        for word in np.flatnonzero(board.view(np.int64) > 0):
            if int(board[word]) not in _living:
                board[word] = 0
                warnings.warn(f"a queue or a sum tree {UNRAISED}", RuntimeWarning, stacklevel=2)


@atexit.register
def _warn_at_exit() -> None:
    for card in _boards:
        with contextlib.suppress(RuntimeError), card.entered():  # a forked child cannot use the card
            card.wait_for_all()
    _living.clear()
    _warn_of_orphans()
