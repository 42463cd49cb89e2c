"""Where a match may start and end, on the CPU: at whole characters, and if asked at whole words."""

from __future__ import annotations

from typing import Any, NamedTuple

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed


class ScanInput(NamedTuple):
    """The bytes to scan, and the arrays that rule out positions in them. Each of the last four may be empty."""

    symbols: HostArray
    offsets: HostArray
    nulls: HostArray
    word_bits: HostArray
    inner: HostArray
    filters: HostArray


@inline
def _is_word_at(symbols: HostArray, at: int, end: int, word_bits: HostArray) -> Any:
    """Returns whether a word character starts at `at`. Bytes that are not UTF-8 are not word characters."""
    if at >= end:
        return False
    point = signed(symbols[at])
    size = 1 if point < 0x80 else 0 if point < 0xC2 else 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    if not size or at + size > end:
        return False
    point &= 0xFF >> (size + (size > 1))
    for step in range(1, size):
        if symbols[at + step] & 0xC0 != 0x80:
            return False
        point = point << 6 | symbols[at + step] & 0x3F
    return point < 32 * word_bits.size and word_bits[point >> 5] >> (point & 31) & 1 != 0


@borrowing_kernel
def _stands_alone(symbols: HostArray, begin: int, start: int, stop: int, end: int, word_bits: HostArray) -> bool:
    before = start - 1
    while before > begin and before > start - 4 and symbols[before] & 0xC0 == 0x80:
        before -= 1
    if start > begin and _is_word_at(symbols, before, start, word_bits):
        return False
    return not _is_word_at(symbols, stop, end, word_bits)


@inline
def is_inner(inner: HostArray, at: int) -> bool:
    return inner.size > 0 and inner[at >> 5] >> (at & 31) & 1 != 0


@inline
def may_match(texts: ScanInput, begin: int, start: int, stop: int, end: int) -> bool:
    """Returns whether a key from `start` to `stop` counts, in a text from `begin` to `end`, if `start` is not inner."""
    if is_inner(texts.inner, stop):
        return False
    return not texts.word_bits.size or _stands_alone(texts.symbols, begin, start, stop, end, texts.word_bits)
