"""Vector operations on arrays of codes, for any structure. A *flag* is one bit of an integer, for one item."""

from __future__ import annotations

from numba import types
from numba.types import int64, uint64

from warpwood.arrays.memory import CACHE_LINE
from warpwood.devices.cpu.emitter import INDEX, Emitter, Value, intrinsic

# One core reads memory faster from a few places at once, each prefetched. More than this crowd the first-level cache.
STREAMS, LINES_AHEAD = 4, 16
FLAGS = 64  # keys that `flags_within` tests, one for each bit of its result


@intrinsic(uint64, index=uint64, low=uint64, span=uint64)
def flags_within(emit: Emitter, bits: Value, index: Value, low: Value, span: Value, order: Value) -> Value:
    """Returns a flag for each of FLAGS keys from bits[index] on, set if its code is from `low` to `low + span`."""
    keys = emit.load_vector(emit.at(bits.data, index), FLAGS)
    past_low = emit.sub(emit.encode(keys, order), emit.broadcast(low, keys))
    return emit.as_flags(emit.icmp_unsigned("<=", past_low, emit.broadcast(span, keys)))


@intrinsic(lambda given: types.UniTuple(given.bits.dtype, STREAMS), index=uint64, stride=uint64, lines=int64)
def greatest_codes(emit: Emitter, bits: Value, index: Value, stride: Value, lines: Value, order: Value) -> list[Value]:
    """Returns the greatest code in each of STREAMS runs of `lines` cache lines, `stride` apart, from `index` on."""
    count = CACHE_LINE * 8 // emit.types.bits.dtype.bitwidth
    starts = [emit.at(bits.data, emit.add(index, emit.mul(stride, INDEX(stream)))) for stream in range(STREAMS)]
    bests = [emit.variable(emit.repeat(bits.data.type.pointee(0), count)) for _ in starts]
    with emit.for_range(lines) as loop:
        for start, best in zip(starts, bests, strict=True):
            address = emit.at(start, emit.mul(loop.index, INDEX(count)))
            emit.prefetch(emit.at(address, LINES_AHEAD * count))
            codes, so_far = emit.encode(emit.load_vector(address, count), order), emit.load(best)
            emit.store(emit.select(emit.icmp_unsigned(">", codes, so_far), codes, so_far), best)
    return [emit.extreme(emit.load(best), "umax") for best in bests]
