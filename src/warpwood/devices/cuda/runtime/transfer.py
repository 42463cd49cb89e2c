"""Copies of bytes between the host and a GPU.

The driver copies ordinary memory on one thread, at a fraction of the bus's rate. Large copies are therefore cut into
pieces, which several threads move through pinned buffers. That also spreads the page faults of a fresh result.
"""

from __future__ import annotations

from collections.abc import Callable

from warpwood.arrays.memory import HostArray
from warpwood.devices.cuda.runtime.card import Card
from warpwood.devices.threads import run_tasks

PIECE = 4 << 20  # bytes: large enough to hide a copy's fixed cost, small enough to stay in cache between its two legs
TINY = 1 << 14  # bytes, up to which a copy into ordinary memory costs less than asking whether they are pinned
MOST_THREADS = 12  # each keeps one pinned piece for the life of the process


def upload(card: Card, stream: int, host: HostArray, pointer: int) -> None:
    """Returns once `host` may change."""
    if host.size <= TINY:
        card.upload(pointer, host.copy(), stream)
        return
    is_pinned = card.is_pinned(host)
    if is_pinned or host.size <= PIECE:
        card.upload(pointer, host, stream)
        if is_pinned:
            card.wait(stream)
        return

    def send(piece: HostArray, start: int, pinned: HostArray) -> None:
        pinned[:] = piece
        card.upload(pointer + start, pinned, stream)
        card.wait(stream)

    _in_pieces(card, stream, host, send)


def download(card: Card, stream: int, host: HostArray, pointer: int) -> None:
    if host.size <= PIECE:
        card.download(host, pointer, stream)
        card.wait(stream)
        return

    def receive(piece: HostArray, start: int, pinned: HostArray) -> None:
        card.download(pinned, pointer + start, stream)
        card.wait(stream)
        piece[:] = pinned

    _in_pieces(card, stream, host, receive)


def _in_pieces(card: Card, stream: int, host: HostArray, copy: Callable[[HostArray, int, HostArray], None]) -> None:
    def task(index: int) -> None:
        piece = host[index * PIECE : (index + 1) * PIECE]
        with card.entered():
            try:
                pinned = card.spare_pinned.pop()
            except IndexError:
                pinned = card.pinned(PIECE)
            copy(piece, index * PIECE, pinned[: piece.size])
            card.spare_pinned.append(pinned)

    card.wait(stream)  # to the other threads, the handle of a per-thread stream names their own
    run_tasks(task, -(-host.size // PIECE), MOST_THREADS)
