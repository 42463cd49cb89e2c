"""Dictionary encoding of a long column of few, short strings, such as symbols, in one pass over it.

Such a string fits in two words, as in Arrow's string views: four bytes of length, and twelve of content. So a hash
table compares words and never strings. Each thread encodes its own rows with its own table. The first table then takes
in the entries of the others, whose threads translate their codes.
"""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT8, UINT64, HostArray, plain
from warpwood.core.labels import layout
from warpwood.core.labels.layout import Piece, pieces_within
from warpwood.core.strings.sequences import Kind, Sequences
from warpwood.devices.cpu.hash import HALF, LOW_HALF, mix
from warpwood.devices.cpu.intrinsics import prefetch, word_at
from warpwood.devices.cpu.jit import ONE, borrowing_kernel, inline, unsigned
from warpwood.devices.threads import map_ranges, run_tasks

GRAIN = 1 << 17  # strings that are worth a thread and its table
MOST_ENTRIES = np.iinfo(np.int16).max
SLOT_BITS = unsigned(16)  # so a table is at most half full
VIEW_BYTES, LENGTH_BYTES, LONGEST = unsigned(layout.VIEW_BYTES), unsigned(4), unsigned(layout.LONGEST_INLINE)
# By length: the bits that a string has of its first four bytes, and of its next eight. A longer one keeps none.
MASKS = np.array([*(divmod(256**length - 1, 2**32)[::-1] for length in range(LONGEST + ONE)), (0, 0)], UINT64)
AHEAD = unsigned(256)  # views that are being prefetched
TWO = unsigned(2)  # words in a view
NO_OFFSETS = plain(np.empty(0, INT64))


class Dictionary(NamedTuple):
    slots: HostArray  # int16: a code, or -1
    views: HostArray  # the two words of each code
    size: HostArray  # one number
    seed: int  # a uint64

    @classmethod
    def empty(cls) -> Dictionary:
        slots, seed = np.full(1 << int(SLOT_BITS), -1, np.int16), unsigned(int.from_bytes(os.urandom(8)) | 1)
        return cls(slots, np.empty(2 * MOST_ENTRIES, UINT64), np.zeros(1, INT64), seed)

    def entries(self) -> HostArray:
        """The bytes of the views."""
        return plain(self.views[: 2 * self.size[0]].view(UINT8))


def encode(chunks: list[Piece], kind: Kind) -> tuple[HostArray, Sequences] | None:
    """Return int16 codes, and the distinct strings in order of appearance; None if those are too long or many."""
    if sys.byteorder != "little":  # the words would not be views
        return None
    pieces = [piece for chunk in chunks for piece in _padded(chunk)]
    codes = np.empty(sum(piece.size for piece in pieces), np.int16)

    def encode_rows(rows: slice) -> tuple[Dictionary, HostArray] | None:
        dictionary = Dictionary.empty()
        for piece, first, last, place in pieces_within(pieces, rows):
            if not _encode(*piece.rows(first, last), dictionary, codes[place]):
                return None
        return dictionary, codes[rows]

    parts = map_ranges(encode_rows, codes.size, GRAIN)
    if not all(parts):
        return None
    (whole, _), *others = filter(None, parts)
    new_codes = [np.empty(other.size[0], np.int16) for other, _ in others]
    for (other, _), new in zip(others, new_codes, strict=True):
        if not _encode(other.entries(), NO_OFFSETS, whole, new):
            return None
    run_tasks(lambda part: _translate(others[part][1], new_codes[part]), len(others))
    return codes, _as_strings(whole.entries().reshape(-1, VIEW_BYTES), kind)


def _padded(piece: Piece) -> list[Piece]:
    """Move the strings near the end of the buffer to a padded copy, since each string is read as LONGEST bytes."""
    symbols, offsets, _ = piece
    if offsets is None:
        return [piece]
    last_safe = min(symbols.size - int(LONGEST), int(offsets[-1]))
    safe = int(np.searchsorted(offsets[:-1], offsets.dtype.type(last_safe), "right"))
    padded = np.append(symbols[offsets[safe] : offsets[-1]], np.zeros(LONGEST, UINT8))
    return [Piece(symbols, offsets[: safe + 1]), Piece(padded, offsets[safe:] - offsets[safe])]


def _as_strings(views: HostArray, kind: Kind) -> Sequences:
    lengths, offsets = views[:, 0], np.zeros(len(views) + 1, INT64)
    np.cumsum(lengths, out=offsets[1:])
    symbols = views[:, LENGTH_BYTES:][np.arange(LONGEST) < lengths[:, None]]
    return Sequences(kind, lengths.shape, plain(symbols), plain(offsets))


@borrowing_kernel
def _encode(symbols: HostArray, offsets: HostArray, dictionary: Dictionary, codes: HostArray) -> bool:
    """Returns whether all the strings fit. Without offsets, the symbols are views."""
    slots, views, size, seed = dictionary
    for row in range(unsigned(codes.size)):
        first, second = _view_of(symbols, offsets, row)
        slot = mix((first ^ seed) + second * seed) >> (unsigned(64) - SLOT_BITS)
        code = slots[slot]
        while code >= 0 and (views[TWO * unsigned(code)] != first or views[TWO * unsigned(code) + ONE] != second):
            slot = (slot + ONE) % (ONE << SLOT_BITS)
            code = slots[slot]
        if code < 0:
            if 2 * size[0] == views.size or first & LOW_HALF > LONGEST:
                return False
            code = slots[slot] = np.int16(size[0])
            views[2 * code], views[2 * code + 1] = first, second
            size[0] += 1
        codes[row] = code
    return True


@inline
def _view_of(symbols: HostArray, offsets: HostArray, row: int) -> tuple[int, int]:
    """Return a string's two words. With offsets, the symbols must go on for LONGEST bytes after its start."""
    if not offsets.size:
        prefetch(symbols, (row + AHEAD) * VIEW_BYTES)
        return word_at(symbols, row * VIEW_BYTES), word_at(symbols, row * VIEW_BYTES + VIEW_BYTES // TWO)
    place = unsigned(offsets[row])
    length = min(unsigned(offsets[row + ONE]) - place, LONGEST + ONE)
    head, tail = word_at(symbols, place), word_at(symbols, place + LENGTH_BYTES)
    return (head & MASKS[length, 0]) << HALF | length, tail & MASKS[length, 1]


@borrowing_kernel
def _translate(codes: HostArray, new_codes: HostArray) -> None:
    for row in range(unsigned(codes.size)):
        codes[row] = new_codes[unsigned(codes[row])]
