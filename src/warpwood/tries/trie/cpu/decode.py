"""Constrained decoding on the CPU. Both calls start from the list of a state's legal symbols and their logits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, HostArray, plain
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, kernel, signed, unsigned
from warpwood.devices.cpu.order import bits_of
from warpwood.devices.threads import run_ranges
from warpwood.queues.cpu.topk import ANSWER, FIRST, LENGTH, K, select_rows
from warpwood.tries.trie.cpu.edges import IS_KEY, AutomatonView, children_of, first_edge_from, symbol_at
from warpwood.tries.trie.layout import Decoding, Strided

GRAIN = 1 << 18  # logits


class Choices(NamedTuple):
    """What may follow each state. A state is an edge if it is from 0 to below `size`, and else is off the trie."""

    edges: AutomatonView
    size: int
    states: HostArray
    eos: HostArray
    bits: HostArray  # of the logits
    width: int
    stride: int


def mask(
    given: Decoding[HostArray], logits: Strided[HostArray], where: HostArray | None, floor: int, out: Strided[HostArray]
) -> None:
    choices, rows = _choices(given, logits), given.states.size
    is_masked = plain(np.ones(rows, bool) if where is None else where.reshape(-1))
    limits = unsigned(floor), unsigned(bits_of(np.array(-np.inf, logits.items.dtype))[0])
    target = out.items.reshape(-1).view(choices.bits.dtype)
    run_ranges(_mask_rows, rows, GRAIN // (given.width + 1) + 1, choices, is_masked, *limits, target, out.stride)


def best_steps(
    given: Decoding[HostArray], logits: Strided[HostArray], fanout: int, k: int
) -> tuple[HostArray, HostArray]:
    choices, rows, dtype = _choices(given, logits), given.states.size, logits.items.dtype
    jobs = np.empty((4, rows), INT64)
    room = _make_room(choices, jobs)
    symbols, listed = np.empty(room, UINT32), np.empty(room, choices.bits.dtype)
    run_ranges(_list_rows, rows, GRAIN * rows // (room + 1) + 1, choices, k, jobs, symbols, listed)
    values, steps = np.full(rows * k, -np.inf, dtype), np.full(rows * k, -1, INT64)
    select_rows(listed.view(dtype), jobs, int(jobs[LENGTH].sum()), True, True, (values, steps))
    _name_steps(jobs, symbols, steps)
    return values.reshape(*given.states.shape, k), steps.reshape(*given.states.shape, k)


def _choices(given: Decoding[HostArray], logits: Strided[HostArray]) -> Choices:
    edges, states = AutomatonView.of(given.automaton), given.states.reshape(-1) - given.first_state
    eos, bits = np.array(given.eos, INT64), bits_of(logits.items)
    return Choices(edges, given.automaton.size, states, eos, bits, given.width, logits.stride)


@inline
def _legal_edges(choices: Choices, row: int) -> tuple[int, int, bool]:
    """Returns the first edge out of the row's state, the one past the last, and whether a sequence may end there."""
    labels, links, state = choices.edges.labels, choices.edges.links, choices.states[row]
    if not 0 <= state < choices.size:
        return ZERO, ZERO, True
    first, degree = children_of(labels, links, state)
    stop = unsigned(first + degree)
    if degree and symbol_at(labels, stop - ONE) >= unsigned(choices.width):  # a made-up state may reach a removed key
        stop = unsigned(first_edge_from(labels, first, degree, unsigned(choices.width)))
    return unsigned(first), stop, links[state] & IS_KEY != 0


@borrowing_kernel
def _list_legal(choices: Choices, row: int, symbols: HostArray, listed: HostArray, start: int) -> int:
    """Lists the row's legal symbols in order, and their logits, from `start` on. Returns how many there are."""
    labels, eos, bits = choices.edges.labels, choices.eos, choices.bits
    edge, stop, may_end = _legal_edges(choices, row)
    at, first = unsigned(start), unsigned(row * choices.stride)
    ends = eos.size if may_end else 0
    for end in range(ends + 1):
        ending = unsigned(eos[end] if end < ends else choices.width)
        while edge < stop:
            symbol = unsigned(symbol_at(labels, edge))
            if symbol > ending:
                break
            symbols[at], listed[at] = symbol, bits[first + symbol]
            at += unsigned(symbol < ending)  # the end symbol itself comes next
            edge += ONE
        if end < ends:
            symbols[at], listed[at] = ending, bits[first + ending]
            at += ONE
    return int(signed(at) - start)


@kernel
def _mask_rows(
    start: int, stop: int, choices: Choices, is_masked: HostArray, floor: int, neg_inf: int, out: HostArray, stride: int
) -> None:
    """Masks rows. Negative floats' bits grow toward -inf, so logits between `floor` and `neg_inf` become `floor`."""
    width, bits = unsigned(choices.width), choices.bits
    symbols, listed = np.empty(width, UINT32), np.empty(width, bits.dtype)
    for row in range(start, stop):
        source, target = unsigned(row * choices.stride), unsigned(row * stride)
        if is_masked[row]:
            count = _list_legal(choices, row, symbols, listed, 0)
            for column in range(width):
                out[target + column] = neg_inf
            for at in range(count):
                out[target + symbols[at]] = floor if floor < listed[at] <= neg_inf else listed[at]
        elif out.ctypes.data != bits.ctypes.data:
            for column in range(width):
                out[target + column] = bits[source + column]


@borrowing_kernel
def _make_room(choices: Choices, jobs: HostArray) -> int:
    """Sets where each row's list starts, and returns the total size of the lists."""
    room = 0
    for row in range(choices.states.size):
        first, stop, _ = _legal_edges(choices, row)
        jobs[FIRST, row] = room
        room += signed(stop - first) + choices.eos.size
    return room


@borrowing_kernel
def _list_rows(
    start: int, stop: int, choices: Choices, k: int, jobs: HostArray, symbols: HostArray, listed: HostArray
) -> None:
    for row in range(start, stop):
        count = _list_legal(choices, row, symbols, listed, jobs[FIRST, row])
        jobs[ANSWER, row], jobs[LENGTH, row], jobs[K, row] = row * k, count, min(count, k)


@kernel
def _name_steps(jobs: HostArray, symbols: HostArray, steps: HostArray) -> None:
    """Turns indices in the lists into symbols."""
    for row in range(jobs.shape[1]):
        for at in range(jobs[ANSWER, row], jobs[ANSWER, row] + jobs[K, row]):
            steps[at] = symbols[jobs[FIRST, row] + steps[at]]
