"""Compares queries with a whole node of keys at once, in vector instructions."""

from __future__ import annotations

from typing import Any

from numba.types import int64, uint64

from warpwood.devices.cpu.emitter import Emitter, Value, intrinsic
from warpwood.trees.search_tree.layout import NODE_BYTES


@intrinsic(uint64, index=uint64, code=uint64)
def count_below(emit: Emitter, codes: Value, index: Value, code: Value) -> Value:
    """Returns how many codes in the NODE_BYTES from codes[index] on are below `code`."""
    node = emit.load_vector(emit.at(codes.data, index), NODE_BYTES * 8 // emit.types.codes.dtype.bitwidth)
    return emit.ctpop(emit.as_flags(emit.icmp_unsigned("<", node, emit.broadcast(code, node))))


@intrinsic(query=uint64, key=uint64, step=uint64, base=int64)
def tally_block(
    emit: Emitter, ranks: Value, query: Value, queries: Value, key: Value, keys: Value, step: Value, base: Value
) -> None:
    """Compares every key of a node with every query of another, from keys[key] and queries[query] on.

    Each side is (bits, order), 64 bits wide. A query's entry of `ranks` gains the number of keys whose codes are below
    its own plus `step`. With a `base` of -1 or more, the entry is first reset to that.
    """
    lanes = NODE_BYTES // 8

    def codes(side_type: Any, side: Value, index: Value) -> Value:
        bits = emit.unpacked(side_type[0], emit.extract_value(side, 0))
        return emit.encode(emit.load_vector(emit.at(bits.data, index), lanes), emit.extract_value(side, 1))

    query_codes, key_codes = codes(emit.types.queries, queries, query), codes(emit.types.keys, keys, key)
    bounds, counts = emit.add(query_codes, emit.repeat(step, lanes)), query_codes.type(None)
    for turn in range(lanes):  # swaps bring every key to every query, at less cost than broadcasts
        swapped = emit.shuffle(key_codes, key_codes, [lane ^ turn for lane in range(lanes)])
        counts = emit.add(counts, emit.zext(emit.icmp_unsigned("<", swapped, bounds), counts.type))
    entries, bases = emit.at(ranks.data, query), emit.repeat(base, lanes)
    goes_on = emit.icmp_signed("<", bases, bases.type([-1] * lanes))
    emit.store_vector(emit.add(emit.select(goes_on, emit.load_vector(entries, lanes), bases), counts), entries)
