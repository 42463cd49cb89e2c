// Minimizes a trie of bytes by merging its equal subtrees, in one step whatever its depth.
//
// Two subtrees are equal if their roots have the same edges, once the children have been merged, and as many entries.
// Threads climb from the leaves, and the last child to report to a parent handles it: it looks the parent up by those
// edges in a hash table, or inserts it by compare-and-swap, and points the edge into it at the copy that is kept. A
// node enters the table only after its edges are final and visible, so whoever finds it there may compare them.

#include "tree.cuh"

// Links are written by other blocks of this launch, so they are read past the nearest cache.
DEVICE u64 hash_of(const PrefixTree& tree, Node node, u32 count) {
    u64 hash = count;
    for (u32 edge = node.first; edge < node.end; ++edge)
        hash = mix(hash ^ __ldcg(tree.links + edge)) + tree.labels[edge];
    return mix(hash);
}

// Returns the first edge of the node that `kept` leads to, if that equals `node`; or else 0.
DEVICE u32 first_if_equal(const PrefixTree& tree, Node node, u32 count, u32 kept) {
    const Node other = node_from(kept, tree.labels[kept], __ldcg(tree.links + kept));
    bool is_equal = other.degree() == node.degree() && tree.rungs[kept].count == count;
    for (u32 child = 0; is_equal && child < node.degree(); ++child) {
        is_equal = tree.labels[node.first + child] == tree.labels[other.first + child] &&
                   __ldcg(tree.links + node.first + child) == __ldcg(tree.links + other.first + child);
    }
    return is_equal ? other.first : 0;
}

// Returns the first edge of a node's kept copy. A slot holds part of a hash << 32 | the edge into a node, or 0.
DEVICE u32 intern(const PrefixTree& tree, Node node, u64* table, u32 slots) {
    const u32 count = tree.rungs[node.edge].count;
    const u64 hash = hash_of(tree, node, count), entry = hash << 32 | node.edge;
    for (u32 slot = first_slot(hash, slots);; slot = next_slot(slot, slots)) {
        u64 held = __ldcg(table + slot);
        if (held == 0) held = atomicCAS(table + slot, u64(0), entry);
        if (held == 0) return node.first;
        if (held >> 32 != entry >> 32) continue;
        __threadfence();
        if (const u32 first = first_if_equal(tree, node, count, u32(held))) return first;
    }
}

// `is_kept` has a flag for each edge, and it and the table start as zeros.
DEVICE void find_equals(const PrefixTree& tree, u64* table, u32 slots, bool* is_kept) {
    for (i64 leaf = grid_thread(); leaf < tree.size; leaf += grid_threads()) {
        if (leaf == 0) is_kept[0] = true;
        if (__ldcg(tree.links + leaf) >> 32) continue;
        for (u32 edge = leaf; edge != 0;) {
            edge = tree.rungs[edge].parent;
            const Node node = node_from(edge, tree.labels[edge], __ldcg(tree.links + edge));
            __threadfence();
            if (node.degree() > 1 && atomicAdd(&tree.rungs[edge].waiting, ~0u) != 1) break;
            __threadfence();
            const u32 first = edge ? intern(tree, node, table, slots) : node.first;
            reinterpret_cast<u32*>(tree.links + edge)[1] = first;
            for (u32 child = first; first == node.first && child < node.end; ++child) is_kept[child] = true;
        }
    }
}

// The arrays of an automaton, with room for `size` edges and their padding.
struct KeptEdges {
    Label* labels;
    u64* links;
    u32* key_rows;
    u32 size;
};

// `positions` has the running sums of `is_kept`. Without them, it keeps all edges.
KERNEL gather_kept(Automaton tree, const bool* is_kept, const i64* positions, KeptEdges kept) {
    for (i64 edge = grid_thread(); edge < tree.size; edge += grid_threads()) {
        if (is_kept && !is_kept[edge]) continue;
        const u64 link = tree.links[edge], at = is_kept ? positions[edge] : edge;
        kept.labels[at] = tree.labels[edge];
        kept.links[at] = is_kept ? u64(positions[link >> 32]) << 32 | u32(link) : link;
        if (tree.key_rows) kept.key_rows[at] = tree.key_rows[edge];
    }
    if (grid_thread() < PADDING) kept.labels[kept.size + grid_thread()] = 0;
    if (grid_thread() == 0) kept.links[kept.size] = 0;
}
