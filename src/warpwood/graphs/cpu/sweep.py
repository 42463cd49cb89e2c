"""A router's whole rows on the CPU (Delling, Goldberg, Nowatzyk and Werneck's PHAST, 2011).

A sweep starts from the sources' labels, and visits all vertices from the highest down. Each takes the best of its links
from above, for a cache line of sources at once. Squares of those lines are then transposed into the answer's rows.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from warpwood.arrays.memory import CACHE_LINE, DType, HostArray, aligned_empty
from warpwood.devices.cpu.emitter import INDEX, WORD, Emitter, Value, intrinsic
from warpwood.devices.cpu.intrinsics import prefetch
from warpwood.devices.cpu.jit import ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.graphs import layout
from warpwood.graphs.cpu.labels import DistanceLabel, RouterView, as_answer, climb
from warpwood.graphs.cpu.metric import UP
from warpwood.graphs.cpu.vectors import Lines, emit_shorter, lanes_of

STRIP = unsigned(2048)  # columns that are transposed together, sized for the second-level cache
STRIDE = STRIP + unsigned(16)  # of a strip's rows, which a power of two would put in the same few cache sets
AHEAD = unsigned(32)  # how many lines ahead to prefetch
WORTH_STREAMING = 1 << 19  # entries of one sweep's rows; fewer are still in the cache after their pages are cleared
BURST = 6  # links of one vertex that are taken with no test between them; fewer mispredict more on roads
DOUBLES = CACHE_LINE // 8  # in a line of the answer


class Sweep(NamedTuple):
    lines: HostArray  # a cache line for each vertex, with a lane for each source
    is_seeded: HostArray  # whether a vertex is in a source's label; other lines are stale until they are visited
    strip: HostArray  # STRIDE entries for each lane


def new_sweep(size: int, dtype: DType) -> Sweep:
    lanes = lanes_of(dtype)
    return Sweep(aligned_empty(size * lanes, dtype), np.empty(size, bool), aligned_empty(int(STRIDE) * lanes, dtype))


@borrowing_kernel
def sweep_rows(
    view: RouterView, sources: HostArray, targets: HostArray, label: DistanceLabel, sweep: Sweep, rows: HostArray
) -> None:
    """Fills a row for each source. There are at most as many sources as a line has lanes."""
    _seed(view, sources, label, sweep)
    _pull_down(sweep.lines, sweep.is_seeded, view.lows, view.highs, view.lengths, view.no_route)
    _write_rows(view, targets, sweep, rows)


@inline
def _seed(view: RouterView, sources: HostArray, label: DistanceLabel, sweep: Sweep) -> None:
    """Copies the labels into their lines. The sweep never visits a root, so its line is cleared here."""
    lines, is_seeded, _ = sweep
    lanes = CACHE_LINE // lines.itemsize
    is_seeded[:] = False
    root = is_seeded.size - 1
    while root >= 0:
        lines[root * lanes : (root + 1) * lanes] = view.no_route
        root -= view.sizes[root]
    for lane in range(sources.size):
        for depth in range(climb(view, sources[lane], UP, label)):
            vertex = label.ancestors[depth]
            if not is_seeded[vertex]:
                is_seeded[vertex] = True
                lines[vertex * lanes : (vertex + 1) * lanes] = view.no_route
            lines[vertex * lanes + lane] = label.lengths[depth]


@inline
def _write_rows(view: RouterView, targets: HostArray, sweep: Sweep, rows: HostArray) -> None:
    (lines, _, strip), streams = sweep, rows.size >= WORTH_STREAMING
    lanes, count = unsigned(CACHE_LINE // lines.itemsize), unsigned(targets.size)
    for first in range(ZERO, count, STRIP):
        width = min(STRIP, count - first)
        for column in range(ZERO, width, lanes):
            for soon in range(first + column + AHEAD, min(first + column + AHEAD + lanes, count)):
                prefetch(lines, targets[soon] * lanes)
            _transpose(lines, targets[first + column :], strip[column:])
        for lane in range(unsigned(len(rows))):
            _write_run(view, strip[lane * STRIDE :], rows[lane, first : first + width], streams)
    _finish_streams()


@inline
def _write_run(view: RouterView, lengths: HostArray, run: HostArray, streams: bool) -> None:
    """Writes part of a row. With `streams`, whole cache lines use non-temporal stores, so they are not read first."""
    start = min(-signed(run.ctypes.data) % CACHE_LINE // run.itemsize, run.size) if streams else run.size
    stop = run.size - (run.size - start) % DOUBLES
    for column in range(unsigned(start)):
        run[column] = as_answer(view, lengths[column])
    for column in range(start, stop, DOUBLES):
        _stream_answers(lengths[column:], run[column:], view.cutoff, view.too_far)
    for column in range(stop, run.size):
        run[column] = as_answer(view, lengths[column])


@intrinsic(no_route=lambda given: given.array.dtype)
def _pull_down(
    emit: Emitter, array: Value, is_seeded: Value, lows: Value, highs: Value, lengths: Value, no_route: Value
) -> None:
    """For each link from the last to the first: line[its low end] = min(that, line[its high end] + its way down).

    It is one flat loop, since a loop for each vertex would end in a mispredicted branch.
    """
    lines = Lines(emit, array)
    repeat = partial(emit.repeat, count=lines.lanes)
    best, last_low, links_left = emit.variable(repeat(no_route)), emit.variable(WORD(-1)), emit.variable(lows.nitems)

    def pull(count: int) -> None:
        for _ in range(count):
            link = emit.sub(emit.load(links_left), INDEX(1))
            down = repeat(emit.item(lengths, emit.add(emit.add(link, link), INDEX(layout.DOWN))))
            emit.store(emit_shorter(emit, emit.load(best), lines.load(emit.item(highs, link)), down), best)
            emit.store(link, links_left)

    with emit.loop_while(lambda: emit.icmp_signed(">", emit.load(links_left), INDEX(0))):
        low = emit.item(lows, emit.sub(emit.load(links_left), INDEX(1)))
        goes_on = emit.icmp_unsigned("==", repeat(low), repeat(emit.load(last_low)))
        emit.store(emit.select(goes_on, emit.load(best), repeat(no_route)), best)
        with emit.if_then(cgutils.is_true(emit.builder, emit.item(is_seeded, emit.zext(low, INDEX))), likely=False):
            emit.store(lines.load(low), best)
        later = emit.sub(emit.load(links_left), INDEX(BURST + 1))
        with emit.if_then(emit.icmp_signed(">=", later, INDEX(0)), likely=True):
            has_many = emit.icmp_unsigned("==", emit.item(lows, later), low)
            with emit.if_then(has_many):
                pull(BURST)
        pull(1)
        emit.store(emit.load(best), lines.address(low))
        emit.store(low, last_low)
        emit.prefetch(lines.address(emit.sub(emit.zext(low, INDEX), INDEX(int(AHEAD)))))


@intrinsic()
def _transpose(emit: Emitter, array: Value, targets: Value, strip: Value) -> None:
    """Writes the lines of the first targets as columns of the strip. If they are too few, the last is repeated."""
    lines, last = Lines(emit, array), emit.sub(targets.nitems, INDEX(1))
    side = lines.lanes
    indices = (emit.select(emit.icmp_signed("<", INDEX(n), last), INDEX(n), last) for n in range(side))
    square = [lines.load(emit.item(targets, index)) for index in indices]
    for bit in (1 << shift for shift in range(side.bit_length() - 1)):  # swaps it between row and lane numbers
        lower = [side + lane - bit if lane & bit else lane for lane in range(side)]
        upper = [lane + bit for lane in lower]
        square = [
            emit.shuffle(square[row & ~bit], square[row | bit], upper if row & bit else lower) for row in range(side)
        ]
    for row, values in enumerate(square):
        emit.store(values, Lines(emit, strip).address(INDEX(row * int(STRIDE) // side)))


@intrinsic(cutoff=types.float64, too_far=types.float64)
def _stream_answers(emit: Emitter, lengths: Value, answers: Value, cutoff: Value, too_far: Value) -> None:
    """Applies `as_answer` to one cache line of answers, which must be aligned, and stores it non-temporally."""
    doubles, found = ir.VectorType(ir.DoubleType(), DOUBLES), emit.load_vector(lengths.data, DOUBLES)
    if found.type != doubles:  # a uint32 length is at most NO_ROUTE, so the quicker signed conversion will do
        found = emit.sitofp(found, doubles)
    checked = emit.select(emit.fcmp_ordered(">=", found, emit.repeat(too_far, DOUBLES)), doubles(np.nan), found)
    checked = emit.select(emit.fcmp_ordered(">", found, emit.repeat(cutoff, DOUBLES)), doubles(np.inf), checked)
    store = emit.store_vector(checked, answers.data, align=CACHE_LINE)
    store.set_metadata("nontemporal", emit.module.add_metadata([WORD(1)]))


@intrinsic()
def _finish_streams(emit: Emitter) -> None:
    """Issues a fence, without which other threads might not see the non-temporal stores."""
    emit.fence("seq_cst")
