"""Saves, loads and verifies an IPTrie. All of it runs on the host."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT32, UINT64, HostArray
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.devices.protocols import NO_ROW
from warpwood.files.content import Content
from warpwood.tries.ip_trie.layout import AddressRanges
from warpwood.tries.ip_trie.ranges import build_layout, index_of


def ranges_content(ranges: AddressRanges[HostArray]) -> Content:
    ipv4 = {"ipv4.starts": ranges.starts4, "ipv4.rows": ranges.rows4}
    return Content({}, ipv4 | {"ipv6.starts": ranges.starts6, "ipv6.rows": ranges.rows6})


def restore_ranges(content: Content) -> AddressRanges[HostArray]:
    starts4, starts6 = content.tensor("ipv4.starts", UINT32), content.tensor("ipv6.starts", UINT64, shape=(None, 2))
    rows4 = content.tensor("ipv4.rows", UINT32, shape=starts4.shape)
    return build_layout(starts4, rows4, starts6, content.tensor("ipv6.rows", UINT32, shape=starts6.shape[:1]))


def verify_ranges(ranges: AddressRanges[HostArray], row_count: int) -> None:
    starts4 = ranges.starts4
    expect(starts4[0] == 0 and np.all(starts4[:-1] < starts4[1:]), "IPv4 ranges rise from 0")
    index = expect_array(ranges.index, UINT32, (2**ranges.bits + 1,))
    expect(index == index_of(starts4, ranges.bits), "the index follows the ranges")

    high, low = ranges.starts6.T
    rises = (high[:-1] < high[1:]) | ((high[:-1] == high[1:]) & (low[:-1] < low[1:]))
    expect(high[0] == low[0] == 0 and rises.all(), "IPv6 ranges rise from 0")
    for rows in (ranges.rows4, ranges.rows6):
        expect_rows(rows[rows != NO_ROW], row_count)
