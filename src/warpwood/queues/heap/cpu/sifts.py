"""One binary min-heap on the CPU, as layout.py describes it. `start` is where it lies in `nodes` and `payloads`."""

from __future__ import annotations

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.jit import ONE, ZERO, inline, unsigned


@inline
def _beats(payloads: HostArray, start: int, code: int, slot: int, other_code: int, other_slot: int) -> bool:
    """Ties are rare or come in stretches, so their branch is predicted. With no payloads, slots order as arrivals."""
    if code != other_code:
        return code < other_code
    if not payloads.size:
        return slot < other_slot
    return payloads[start + slot].arrival < payloads[start + other_slot].arrival


@inline
def _sift_up(nodes: HostArray, payloads: HostArray, start: int, top: int, hole: int, code: int, slot: int) -> int:
    """Puts the node into the hole, or above it as far as `top`, and says where."""
    while hole > top:
        parent = nodes[start + ((hole - ONE) >> ONE)]
        if not _beats(payloads, start, code, slot, parent.code, parent.slot):
            break
        nodes[start + hole] = parent
        hole = (hole - ONE) >> ONE
    nodes[start + hole].code, nodes[start + hole].slot = code, slot
    return hole


@inline
def sift_down(nodes: HostArray, payloads: HostArray, start: int, size: int, top: int, source: int) -> int:
    """Puts node `source` at `top` or below it, and says where. As in heapq, the hole sinks to a leaf first."""
    code, slot = nodes[start + source].code, nodes[start + source].slot
    hole, child = top, top + top + ONE
    while child + ONE < size:
        left, right = nodes[start + child], nodes[start + child + ONE]
        child += unsigned(_beats(payloads, start, right.code, right.slot, left.code, left.slot))
        nodes[start + hole] = nodes[start + child]
        hole, child = child, child + child + ONE
    if child < size:
        nodes[start + hole] = nodes[start + child]
        hole = child
    return _sift_up(nodes, payloads, start, top, hole, code, slot)


@inline
def push_entry(
    nodes: HostArray, payloads: HostArray, start: int, size: int, used: int, code: int, arrival: int, item: int
) -> int:
    """Returns where the entry's node ends up. So does `pop_root`, of the node that it moves."""
    slot = size if size == used else unsigned(nodes[start + size].slot)
    payloads[start + slot].arrival, payloads[start + slot].item = arrival, item
    return _sift_up(nodes, payloads, start, ZERO, size, code, slot)


@inline
def pop_root(nodes: HostArray, payloads: HostArray, start: int, size: int) -> int:
    code, slot, left = nodes[start].code, nodes[start].slot, size - ONE
    hole = sift_down(nodes, payloads, start, left, ZERO, left)
    nodes[start + left].code, nodes[start + left].slot = code, slot
    return hole
