"""A router's whole rows on the CPU (Delling, Goldberg, Nowatzyk and Werneck's PHAST, 2011).

A sweep starts from the sources' labels, and visits all vertices from the highest down. Each takes the best of its links
from above, for a cache line of sources at once. Squares of those lines are then transposed into the answer's rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpwood.arrays.memory import CACHE_LINE, DType, HostArray, aligned_empty
from warpwood.devices.cpu.intrinsics import WORD, emit_prefetch, load_vector, prefetch
from warpwood.devices.cpu.jit import ZERO, inline, signed, unsigned
from warpwood.devices.cpu.phases import borrowing_kernel
from warpwood.graphs import layout
from warpwood.graphs.cpu.labels import Label, Tree, as_answer, climb
from warpwood.graphs.cpu.metric import UP
from warpwood.graphs.cpu.vectors import INDEX, Emitter, emit_shorter, lanes_of

STRIP = unsigned(2048)  # columns that leave a sweep together, by way of the second-level cache
STRIDE = STRIP + unsigned(16)  # of a strip's rows, which a power of two would put in the same few cache sets
AHEAD = unsigned(32)  # lines, by which a later one is fetched early
WORTH_STREAMING = 1 << 19  # entries of one sweep's rows; fewer are still in the cache after their pages are cleared
BURST = 6  # links of one vertex that are taken with no test between them; fewer mispredict more on roads
DOUBLES = CACHE_LINE // 8  # in a line of the answer


class Sweep(NamedTuple):
    lines: HostArray  # a cache line for each vertex, with a lane for each source
    is_seeded: HostArray  # whether a vertex is in a source's label; the others' lines are stale until their turn
    strip: HostArray  # STRIDE entries for each lane


def new_sweep(size: int, dtype: DType) -> Sweep:
    lanes = lanes_of(dtype)
    return Sweep(aligned_empty(size * lanes, dtype), np.empty(size, bool), aligned_empty(int(STRIDE) * lanes, dtype))


@borrowing_kernel
def sweep_rows(tree: Tree, sources: HostArray, targets: HostArray, label: Label, sweep: Sweep, rows: HostArray) -> None:
    """Of at most as many sources as a line has lanes."""
    _seed(tree, sources, label, sweep)
    _pull_down(sweep.lines, sweep.is_seeded, tree.lows, tree.highs, tree.lengths, tree.no_route)
    _write_rows(tree, targets, sweep, rows)


@inline
def _seed(tree: Tree, sources: HostArray, label: Label, sweep: Sweep) -> None:
    """Puts the labels into their lines. A root has no link to give it a turn, so its line is cleared here."""
    lines, is_seeded, _ = sweep
    lanes = CACHE_LINE // lines.itemsize
    is_seeded[:] = False
    root = is_seeded.size - 1
    while root >= 0:
        lines[root * lanes : (root + 1) * lanes] = tree.no_route
        root -= tree.sizes[root]
    for lane in range(sources.size):
        for depth in range(climb(tree, sources[lane], UP, label)):
            vertex = label.ancestors[depth]
            if not is_seeded[vertex]:
                is_seeded[vertex] = True
                lines[vertex * lanes : (vertex + 1) * lanes] = tree.no_route
            lines[vertex * lanes + lane] = label.lengths[depth]


@inline
def _write_rows(tree: Tree, targets: HostArray, sweep: Sweep, rows: HostArray) -> None:
    (lines, _, strip), streams = sweep, rows.size >= WORTH_STREAMING
    lanes, count = unsigned(CACHE_LINE // lines.itemsize), unsigned(targets.size)
    for first in range(ZERO, count, STRIP):
        width = min(STRIP, count - first)
        for column in range(ZERO, width, lanes):
            for soon in range(first + column + AHEAD, min(first + column + AHEAD + lanes, count)):
                prefetch(lines, targets[soon] * lanes)
            _transpose(lines, targets[first + column :], strip[column:])
        for lane in range(unsigned(len(rows))):
            _write_run(tree, strip[lane * STRIDE :], rows[lane, first : first + width], streams)
    _finish_streams()


@inline
def _write_run(tree: Tree, lengths: HostArray, run: HostArray, streams: bool) -> None:
    """If it streams, whole cache lines go straight to memory, which spares reading them first."""
    start = min(-signed(run.ctypes.data) % CACHE_LINE // run.itemsize, run.size) if streams else run.size
    stop = run.size - (run.size - start) % DOUBLES
    for column in range(unsigned(start)):
        run[column] = as_answer(tree, lengths[column])
    for column in range(start, stop, DOUBLES):
        _stream_answers(lengths[column:], run[column:], tree.cutoff, tree.too_far)
    for column in range(stop, run.size):
        run[column] = as_answer(tree, lengths[column])


@intrinsic  # type: ignore[untyped-decorator]
def _pull_down(typing: Any, lines: Any, is_seeded: Any, lows: Any, highs: Any, lengths: Any, no_route: Any) -> Any:
    """For each link from the last to the first: line[its low end] = min(that, line[its high end] + its way down).

    It is one flat loop, since a loop for each vertex would end in a mispredicted branch.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit = Emitter(context, builder, signature, arguments)
        lines, is_seeded, lows, highs, lengths = emit.arrays
        blank = emit.repeat(arguments[5])
        best, last_low = cgutils.alloca_once_value(builder, blank), cgutils.alloca_once_value(builder, WORD(-1))
        left = cgutils.alloca_once_value(builder, lows.nitems)  # links

        def pull(count: int) -> None:
            for _ in range(count):
                link = builder.sub(builder.load(left), INDEX(1))
                down = emit.repeat(emit.item(lengths, builder.add(builder.add(link, link), INDEX(layout.DOWN))))
                above = emit.load_line(lines, emit.item(highs, link))
                builder.store(emit_shorter(builder, builder.load(best), above, down), best)
                builder.store(link, left)

        with emit.loop_while(lambda: builder.icmp_signed(">", builder.load(left), INDEX(0))):
            low = emit.item(lows, builder.sub(builder.load(left), INDEX(1)))
            goes_on = builder.icmp_unsigned("==", emit.repeat(low), emit.repeat(builder.load(last_low)))
            builder.store(builder.select(goes_on, builder.load(best), blank), best)
            with cgutils.if_unlikely(builder, cgutils.is_true(builder, emit.item(is_seeded, builder.zext(low, INDEX)))):
                builder.store(emit.load_line(lines, low), best)
            later = builder.sub(builder.load(left), INDEX(BURST + 1))
            with cgutils.if_likely(builder, builder.icmp_signed(">=", later, INDEX(0))):
                has_many = builder.icmp_unsigned("==", emit.item(lows, later), low)
                with builder.if_then(has_many):
                    pull(BURST)
            pull(1)
            builder.store(builder.load(best), emit.line_at(lines, low))
            builder.store(low, last_low)
            emit_prefetch(builder, emit.line_at(lines, builder.sub(builder.zext(low, INDEX), INDEX(int(AHEAD)))))

    return types.void(lines, is_seeded, lows, highs, lengths, lines.dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def _transpose(typing: Any, lines: Any, targets: Any, strip: Any) -> Any:
    """Writes the lines of the first targets as columns of the strip. If they are too few, the last is repeated."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit = Emitter(context, builder, signature, arguments)
        (lines, targets, strip), side = emit.arrays, emit.line.count
        last = builder.sub(targets.nitems, INDEX(1))
        places = (builder.select(builder.icmp_signed("<", INDEX(n), last), INDEX(n), last) for n in range(side))
        square = [emit.load_line(lines, emit.item(targets, place)) for place in places]
        for bit in (1 << shift for shift in range(side.bit_length() - 1)):  # swaps it between row and lane numbers
            lower = [side + lane - bit if lane & bit else lane for lane in range(side)]
            upper = [lane + bit for lane in lower]
            square = [
                emit.shuffle(square[row & ~bit], square[row | bit], upper if row & bit else lower)
                for row in range(side)
            ]
        for row, values in enumerate(square):
            builder.store(values, emit.line_at(strip, INDEX(row * int(STRIDE) // side)))

    return types.void(lines, targets, strip), generate


@intrinsic  # type: ignore[untyped-decorator]
def _stream_answers(typing: Any, lengths: Any, answers: Any, cutoff: Any, too_far: Any) -> Any:
    """`as_answer` of the first lengths, for the line on which `answers` starts, by a non-temporal store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, doubles = Emitter(context, builder, signature, arguments), ir.VectorType(ir.DoubleType(), DOUBLES)
        source, target = (array.data for array in emit.arrays)
        cutoff, too_far = (emit.repeat(bound, DOUBLES) for bound in arguments[2:])
        found = load_vector(builder, source, lengths.dtype.bitwidth, DOUBLES * lengths.dtype.bitwidth // 8)
        # A uint32 length is at most NO_ROUTE, so the quicker signed conversion will do.
        found = (builder.bitcast if lengths.dtype == types.float64 else builder.sitofp)(found, doubles)
        checked = builder.select(builder.fcmp_ordered(">=", found, too_far), doubles(np.nan), found)
        checked = builder.select(builder.fcmp_ordered(">", found, cutoff), doubles(np.inf), checked)
        store = builder.store(checked, builder.bitcast(target, doubles.as_pointer()), align=CACHE_LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([WORD(1)]))

    return types.void(lengths, answers, types.float64, types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _finish_streams(typing: Any) -> Any:
    """Only a fence makes sure that other threads see non-temporal stores."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate
