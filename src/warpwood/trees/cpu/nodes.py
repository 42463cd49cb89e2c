"""Compares queries with a whole node of keys at once, in vector instructions."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from warpwood.devices.cpu.intrinsics import WORD, address_of, emit_encode, load_vector, spread
from warpwood.trees.layout import NODE_BYTES


@intrinsic  # type: ignore[untyped-decorator]
def count_below(typing: Any, codes: Any, index: Any, code: Any) -> Any:
    """How many of the NODE_BYTES of codes from codes[index] on are below `code`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        node = load_vector(builder, address, codes.dtype.bitwidth, NODE_BYTES)
        below = builder.icmp_unsigned("<", node, spread(builder, arguments[2], node))
        return builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(node.type.count))), ir.IntType(64))

    return types.uint64(codes, index, code), generate


@intrinsic  # type: ignore[untyped-decorator]
def tally_block(typing: Any, ranks: Any, query: Any, queries: Any, key: Any, keys: Any, step: Any, base: Any) -> Any:
    """Compares every key of a node with every query of another, from keys[key] and queries[query] on.

    Each side is (bits, order), 64 bits wide. A query's entry of `ranks` gains the number of keys whose codes are below
    its own plus `step`. With a `base` of -1 or more, the entry first starts again from that.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(array_type: Any, array: Any, index: Any) -> Any:
            return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])

        def codes(side_type: Any, side: Any, index: Any) -> Any:
            bits = load_vector(builder, address(side_type[0], builder.extract_value(side, 0), index), 64, NODE_BYTES)
            return emit_encode(builder, bits, builder.extract_value(side, 1))

        query_codes, key_codes = codes(queries, arguments[2], arguments[1]), codes(keys, arguments[4], arguments[3])
        vector, entries = query_codes.type, address_of(context, builder, signature, arguments)
        bounds = builder.add(query_codes, spread(builder, arguments[5], query_codes))
        counts = ir.Constant(vector, None)
        for turn in range(vector.count):  # swaps bring every key to every query, at less cost than broadcasts
            swaps = ir.Constant(ir.VectorType(WORD, vector.count), [member ^ turn for member in range(vector.count)])
            is_below = builder.icmp_unsigned("<", builder.shuffle_vector(key_codes, key_codes, swaps), bounds)
            counts = builder.add(counts, builder.zext(is_below, vector))
        bases = spread(builder, arguments[6], query_codes)
        goes_on = builder.icmp_signed("<", bases, ir.Constant(vector, [-1] * vector.count))
        so_far = builder.select(goes_on, load_vector(builder, entries, 64, NODE_BYTES), bases)
        builder.store(builder.add(so_far, counts), builder.bitcast(entries, vector.as_pointer()), align=8)

    return types.void(ranks, types.uint64, queries, types.uint64, keys, types.uint64, types.int64), generate
