// Fills an automaton's table of shortcuts, which layout.py describes. The wide nodes are listed first, so that each of
// their edges gets a thread of its own however wide a node is.

#include "edges.cuh"

// One atomic add gives a node both its place in the list and the number of edges before it, so the two rise together.
// `tally` is nodes << 32 | edges, and starts as zero. A listed node is its edges before << 32 | its first edge.
KERNEL list_wide_nodes(Automaton automaton, u64* tally, u64* nodes) {
    for (i64 edge = grid_thread(); edge < automaton.size; edge += grid_threads()) {
        if (automaton.labels[edge] >> SYMBOL_BITS < SCANNED_EDGES) continue;
        const Node node = automaton.node_at(edge);
        if (node.degree() == automaton.full_degree) continue;
        const u64 before = atomicAdd(tally, u64(1) << 32 | node.degree());
        nodes[before >> 32] = before << 32 | node.first;
    }
}

// The table starts as zeros.
KERNEL add_shortcuts(Automaton automaton, const u64* tally, const u64* nodes, u32* table, u32 slots) {
    const u32 node_count = *tally >> 32, edge_count = u32(*tally);
    for (i64 index = grid_thread(); index < edge_count; index += grid_threads()) {
        const u64 node = nodes[lower_bound(nodes, 0u, node_count, u64(index + 1) << 32) - 1];
        const u32 first = u32(node), edge = first + (index - (node >> 32));
        u32 slot = first_shortcut(first, automaton.symbol_at(edge), slots);
        while (atomicCAS(table + slot, 0u, edge) != 0) slot = next_slot(slot, slots);
    }
}
