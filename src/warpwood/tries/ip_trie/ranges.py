"""Flattens nested networks into disjoint ranges of addresses, each with its longest match."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, HostArray, plain
from warpwood.devices.protocols import NO_ROW
from warpwood.system.forks import blocks_forks
from warpwood.tries.ip_trie.layout import Addresses, AddressRanges

MOST_INDEX_BITS = 20  # a larger index leaves shorter binary searches, but falls out of the cache


@blocks_forks
def flatten(networks: Addresses[HostArray]) -> tuple[AddressRanges[HostArray], int]:
    """Returns the layout, and the number of distinct networks."""
    starts4, rows4, count4 = _ranges(networks, 4, 32)
    starts6, rows6, count6 = _ranges(networks, 6, 128)
    return build_layout(starts4[:, 1].astype(UINT32), rows4, starts6, rows6), count4 + count6


def build_layout(
    starts4: HostArray, rows4: HostArray, starts6: HostArray, rows6: HostArray
) -> AddressRanges[HostArray]:
    bits = min(starts4.size.bit_length(), MOST_INDEX_BITS)
    return AddressRanges(plain(index_of(starts4, bits)), bits, starts4, rows4, starts6, rows6)


def index_of(starts4: HostArray, bits: int) -> HostArray:
    """Returns the range of the first address with each value of the top `bits` bits, and the last range."""
    firsts = np.arange(2**bits + 1, dtype=UINT64) << (32 - bits)
    return np.array(np.searchsorted(starts4.astype(UINT64), firsts, side="right") - 1, UINT32)


def _ranges(networks: Addresses[HostArray], family: int, width: int) -> tuple[HostArray, HostArray, int]:
    rows = np.flatnonzero(networks.families == family)
    firsts, free = networks.halves[rows], width - networks.lengths[rows].astype(int)
    # The address after each network. NumPy shifts by 64 or more to 0.
    steps = UINT64.type(1) << np.stack([(free - 64) % 256, free], axis=1).astype(UINT64)
    afters = firsts + steps
    afters[:, 0] += afters[:, 1] < firsts[:, 1]
    at_end = afters[:, 1] >> 32 > 0 if family == 4 else ~afters.any(axis=1)
    afters[at_end] = 0

    bounds = np.concatenate([np.zeros((1, 2), UINT64), firsts, afters])
    order = np.lexsort(bounds.T[::-1])
    is_new = np.append(True, (bounds[order[1:]] != bounds[order[:-1]]).any(axis=1))
    starts, numbers = bounds[order[is_new]], np.empty(order.size, int)
    numbers[order] = np.cumsum(is_new) - 1
    lows, highs = np.split(numbers[1:], 2)
    highs[at_end] = len(starts)

    # Networks of one length do not overlap, so all of a length claim their ranges at once, the shortest prefixes first.
    owners, count = np.full(len(starts), NO_ROW, UINT32), 0
    for bits in np.unique(free)[::-1]:
        alike = np.flatnonzero(free == bits)
        alike = alike[np.unique(lows[alike], return_index=True)[1]]
        sizes, count = highs[alike] - lows[alike], count + alike.size
        covered = np.repeat(highs[alike] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        owners[covered] = np.repeat(rows[alike], sizes)
    return starts, owners, count
