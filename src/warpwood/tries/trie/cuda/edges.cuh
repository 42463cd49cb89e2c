// The edges of a program's own automaton.

#include "devices/cuda/common/warp.cuh"
// It needs the one above.
#include "automaton.cuh"

using Automaton = AutomatonOf<Label>;
constexpr u32 SYMBOL_BITS = 4 * sizeof(Label);

DEVICE Label label_for(u32 symbol, u32 degree) { return symbol | u64(greater(degree, 1u) - 1) << SYMBOL_BITS; }
DEVICE u64 link_for(u32 first, u32 degree, bool is_key, u32 skip) {
    return u64(degree ? first : 0) << 32 | (is_key ? KEY_FLAG : 0) | skip;
}

// A descent by rank: to the entry that has `rank` others before it under `node`, which has `count` in all.
struct Descent {
    Node node;
    u32 rank, count;

    DEVICE Descent(const Automaton& automaton, u32 rank)
        : node(automaton.node_at(automaton.root)), rank(rank), count(automaton.entry_count) {}

    // Returns the number of entries that end at the node.
    DEVICE u32 own(const Automaton& automaton) const { return automaton.skip_or(node.first, node.end, count); }
    DEVICE bool has_arrived(const Automaton& automaton) const { return node.is_key && rank < own(automaton); }

    DEVICE void go_down(const Automaton& automaton) {
        const u32 edge = automaton.edge_holding(node, rank), next_skip = automaton.skip_or(edge + 1, node.end, count);
        node = automaton.node_at(edge);
        count = next_skip - node.skip;
        rank -= node.skip;
    }
};
