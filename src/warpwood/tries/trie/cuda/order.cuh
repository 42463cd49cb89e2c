// The second half of a trie's build: from the table of edges to an automaton, and the ranks of the rows. It takes a
// fixed number of steps, whatever the depth.
//
// One sort of the edges puts each node's edges side by side. Counts of entries climb from the leaves: the last child to
// report to a parent carries its total on. Running sums of the counts then give the skips, and a key's rank is the sum
// of those along its path.

#include "tree.cuh"

enum Statistic { LISTED_EDGES, DEPTH, FANOUT, SYMBOLS, EMPTY_KEY, STATISTICS };

DEVICE void raise(u32* found, Statistic which, u32 value) {
    value = warp_max(value);
    if (lane_id() == 0 && value > __ldcg(found + which)) atomicMax(found + which, value);
}

// The table's edges in order, which are the tree's from 1 on, and what each slot became.
struct SortedEdges {
    const u64* edges;
    const u32* slots;
    u32* edge_of;   // by slot
    u32* children;  // by slot: the first edge, with KEY_FLAG if a key ends there too, and the end; it starts as zeros

    DEVICE u32 parent_slot(i64 edge) const { return edges[edge - 1] >> 32; }
};

DEVICE void find_children(const SortedEdges& sorted, const u32* ends, i64 size) {
    for (i64 edge = grid_thread(); edge < size; edge += grid_threads()) {
        sorted.edge_of[edge ? sorted.slots[edge - 1] : ROOT] = edge;
        if (edge == 0) continue;
        const i64 parent = sorted.parent_slot(edge);
        if (edge == 1 || sorted.parent_slot(edge - 1) != parent)
            sorted.children[2 * parent] = edge | (ends[parent] ? KEY_FLAG : 0);
        if (edge == size - 1 || sorted.parent_slot(edge + 1) != parent) sorted.children[2 * parent + 1] = edge + 1;
    }
}

// Writes all but the skips. A node's count starts as if each child had one entry, which is right on a long key's tail.
DEVICE void write_edges(const SortedEdges& sorted, const u32* ends, const PrefixTree& tree, u32* found) {
    u32 fanout = 0, symbol_count = 0;
    for (i64 edge = grid_thread(); edge < tree.size; edge += grid_threads()) {
        const i64 slot = edge ? sorted.slots[edge - 1] : ROOT;
        const u64 children = reinterpret_cast<const u64*>(sorted.children)[slot];
        const u32 first = children & SKIP, degree = (children >> 32) - first;
        const u32 own = degree == 0 || children & KEY_FLAG ? ends[slot] : 0;
        const u32 symbol = edge ? u32(sorted.edges[edge - 1]) : 0;
        tree.labels[edge] = label_for(symbol, degree);
        tree.links[edge] = link_for(first, degree, own != 0, 0);
        tree.rungs[edge] = {degree, own + degree, edge ? sorted.edge_of[sorted.parent_slot(edge)] : 0, 0};
        fanout = greater(fanout, degree);
        symbol_count = greater(symbol_count, edge ? symbol + 1 : 0);
        if (edge == 0) found[EMPTY_KEY] = own;
    }
    raise(found, FANOUT, fanout);
    raise(found, SYMBOLS, symbol_count);
}

// One 64-bit add subtracts a child from those that its parent waits for, and adds the child's entries beyond the first.
// A child that finds it is the last races with no other, and writes only if it has entries to add. It reads `waiting`
// and `count` as one word, so the two are consistent.
DEVICE void count_entries(const PrefixTree& tree) {
    for (i64 leaf = grid_thread(); leaf < tree.size; leaf += grid_threads()) {
        if (tree.links[leaf] >> 32) continue;
        Rung child = tree.rungs[leaf];
        for (u32 edge = leaf; edge != 0;) {
            edge = child.parent;
            Rung parent = reinterpret<Rung>(__ldcg(reinterpret_cast<const ulonglong2*>(tree.rungs + edge)));
            const u32 more = child.count - 1;
            if (parent.waiting != 1) {
                const u64 before = atomicAdd(reinterpret_cast<u64*>(tree.rungs + edge), (u64(more) << 32) - 1);
                if (u32(before) != 1) break;
                parent.count = before >> 32;
            } else if (more) {
                tree.rungs[edge].count = parent.count + more;
            }
            child = parent;
            child.count += more;
        }
    }
}

DEVICE void set_skip(const PrefixTree& tree, u32 edge, u32 skip) {
    tree.rungs[edge].skip = skip;
    reinterpret_cast<u32*>(tree.links + edge)[0] |= skip;
}

// An edge skips all of its parent's entries but those under itself and its later siblings. Most edges have no sibling
// and skip nothing, so such an edge never reads its parent, which sets the skip if there is one. This step also
// resets `waiting` for the next climb.
DEVICE void write_skips(const PrefixTree& tree, const i64* sums) {
    for (i64 edge = grid_thread(); edge < tree.size; edge += grid_threads()) {
        const Node node = tree.node_at(edge);
        if (node.degree() > 1) tree.rungs[edge].waiting = node.degree();
        if (node.degree() == 1 && node.is_key)
            set_skip(tree, node.first, tree.rungs[edge].count - tree.rungs[node.first].count);
        if (edge == 0) continue;
        const u32 parent = tree.rungs[edge].parent;
        const bool has_earlier = edge > 1 && tree.rungs[edge - 1].parent == parent;
        const bool has_later = edge + 1 < tree.size && tree.rungs[edge + 1].parent == parent;
        if (!has_earlier && !has_later) continue;
        const u32* halves = reinterpret_cast<const u32*>(tree.links + parent);  // another thread writes the low one
        const u32 end = halves[1] + u32(tree.labels[parent] >> SYMBOL_BITS) + 1;
        set_skip(tree, edge, tree.rungs[parent].count - (sums[end] - sums[edge]));
    }
}

// `rows` and `key_rows` start as NO_ROW.
DEVICE void rank_rows(const PrefixTree& tree, const u32* nodes, const u32* edge_of, i64 row_count, u32* ranks,
                      u32* rows, u32* key_rows, u32* found) {
    u32 deepest = 0;
    for (i64 row = grid_thread(); row < row_count; row += grid_threads()) {
        if (nodes[row] == NO_ROW) {
            ranks[row] = NO_ROW;
            continue;
        }
        const u32 key = edge_of[nodes[row]];
        u32 rank = 0, depth = 0;
        for (u32 edge = key; edge != 0; ++depth) {
            const Rung rung = tree.rungs[edge];
            rank += rung.skip;
            edge = rung.parent;
        }
        ranks[row] = rank;
        if (row < __ldcg(rows + rank)) atomicMin(rows + rank, u32(row));
        if (key_rows && row < __ldcg(key_rows + key)) atomicMin(key_rows + key, u32(row));
        deepest = greater(deepest, depth);
    }
    raise(found, DEPTH, deepest);
}
