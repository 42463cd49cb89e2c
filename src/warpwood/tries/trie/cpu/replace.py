"""Writes texts with their matches replaced, on the CPU. Threads take ranges of the answer's bytes."""

from __future__ import annotations

import numpy as np
from numba.types import intp

from warpwood.arrays.memory import INT64, UINT8, HostArray, flat
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cpu.binary_search import lower_bound
from warpwood.devices.cpu.emitter import Emitter, Value, intrinsic
from warpwood.devices.cpu.jit import borrowing_kernel, inline, signed
from warpwood.devices.threads import run_ranges
from warpwood.tries.trie.cpu.edges import flat_keys
from warpwood.tries.trie.layout import Edits

GRAIN = 1 << 18  # bytes, or eight times as many as texts
BLOCK = 64  # bytes that are copied at once; most runs take one block, so their lengths cause no missed branch


def apply(texts: Keys[HostArray], edits: Edits[HostArray], size: int) -> Keys[HostArray]:
    (symbols, offsets), starts, shifts = flat_keys(texts), flat(edits.starts), flat(edits.shifts)
    new_symbols, new_offsets = np.empty(size, UINT8), np.empty(offsets.size, INT64)
    given = symbols, starts, flat(edits.ends), shifts, flat(edits.sources), flat(edits.replacements)
    run_ranges(_write_bytes, size, GRAIN, *given, new_symbols)
    run_ranges(_move_offsets, offsets.size, GRAIN // 8, offsets, starts, shifts, new_offsets)
    return Keys(flat(new_symbols), flat(new_offsets), 0, texts.count, texts.nulls)


@intrinsic(first=intp, at=intp)
def _copy_block(emit: Emitter, source: Value, first: Value, target: Value, at: Value) -> None:
    emit.store_vector(emit.load_vector(emit.at(source.data, first), BLOCK), emit.at(target.data, at))


@inline
def _copy_up_to(source: HostArray, shift: int, at: int, stop: int, target: HostArray) -> int:
    """Fills the target from `at` up to `stop` with the bytes that lie `shift` earlier, and returns how far it is.

    It copies whole blocks where both arrays have room for them. The next copy overwrites what it wrote too far.
    """
    stop = min(stop, target.size)
    if stop + BLOCK <= min(target.size, source.size + shift):
        for place in range(at, stop, BLOCK):
            _copy_block(source, place - shift, target, place)
    else:
        for place in range(at, stop):
            target[place] = source[place - shift]
    return max(at, stop)


@borrowing_kernel
def _write_bytes(
    start: int,
    stop: int,
    symbols: HostArray,
    starts: HostArray,
    ends: HostArray,
    shifts: HostArray,
    sources: HostArray,
    replacements: HostArray,
    written: HostArray,
) -> None:
    edit, last = 0, starts.size  # finds the first edit whose replacement ends after `start`
    while edit < last:
        middle = (edit + last) // 2
        edit, last = (middle + 1, last) if ends[middle] + shifts[middle + 1] <= start else (edit, middle)
    at, own = signed(start), written[:stop]
    while at < stop and edit < starts.size:
        place = starts[edit] + shifts[edit]
        at = _copy_up_to(symbols, shifts[edit], at, place, own)
        at = _copy_up_to(replacements, place - sources[edit], at, ends[edit] + shifts[edit + 1], own)
        edit += 1
    _copy_up_to(symbols, shifts[-1], at, stop, own)


@borrowing_kernel
def _move_offsets(
    start: int, stop: int, offsets: HostArray, starts: HostArray, shifts: HostArray, moved: HostArray
) -> None:
    edit = lower_bound(starts, 0, starts.size, offsets[start])
    for text in range(start, stop):
        while edit < starts.size and starts[edit] < offsets[text]:
            edit += 1
        moved[text] = offsets[text] + shifts[edit]
