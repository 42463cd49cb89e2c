// Merges a batch's own trie into an automaton. updates.py explains the method, and layout.py says what a Pair holds.

#include "edges.cuh"
#include "grid.cuh"

struct Pair {
    u32 parent, count, old_edge, old_index, old_skip, old_count, old_own, key_row;
};

DEVICE Node old_node_of(const Automaton& old, const Pair& pair) {
    return pair.old_edge == NO_ROW ? Node{NO_ROW, 0, 0, 0, false} : old.node_at(pair.old_edge);
}

struct Merge {
    Automaton old, batch;
    Pair* pairs;
    i64* changes;
    i64* starts;
    i64* positions;
    i32 sign;

    // Returns how many edges a node gains from the batch's edges from `first` to `end`.
    DEVICE i64 gain(u32 first, u32 end) const { return sign * (changes[end] - changes[first]); }
    DEVICE u32 old_degree(u32 node) const { return old_node_of(old, pairs[node]).degree(); }
    DEVICE u32 new_degree(u32 node) const {
        const Node own = batch.node_at(node);
        return old_degree(node) + gain(own.first, own.end);
    }
};

// A thread takes one entry of the batch down both tries, and describes the nodes under which that entry is the first.
DEVICE void pair_nodes(const Merge& merge, const u32* rows, u32 first_row, u8* changed) {
    const Automaton &old = merge.old, &batch = merge.batch;
    for (i64 rank = grid_thread(); rank < batch.entry_count; rank += grid_threads()) {
        Descent descent(batch, rank);
        Pair pair = {0, batch.entry_count, old.root, 0, 0, old.entry_count, 0, first_row + rows[rank]};
        for (u32 old_rank = 0;; old_rank += pair.old_skip) {
            const Node old_node = old_node_of(old, pair);
            const u32 edge = descent.node.edge;
            pair.old_own = old.skip_or(old_node.first, old_node.end, pair.old_count);
            if (descent.rank == 0) {
                merge.pairs[edge] = pair;
                changed[edge] = edge != 0 && (merge.sign > 0 ? pair.old_edge == NO_ROW : pair.old_count == pair.count);
            }
            if (descent.has_arrived(batch)) {
                merge.positions[rank] = old_rank + pair.old_own;
                break;
            }
            descent.go_down(batch);
            const u32 symbol = batch.symbol_at(descent.node.edge);
            const u32 old_edge = old.lower_bound(old_node.first, old_node.end, symbol);
            const bool is_old = old_edge < old_node.end && old.symbol_at(old_edge) == symbol;
            pair.parent = edge;
            pair.count = descent.count;
            pair.old_edge = is_old ? old_edge : NO_ROW;
            pair.old_index = old_edge - old_node.first;
            pair.old_skip = old.skip_or(old_edge, old_node.end, pair.old_count);
            pair.old_count = is_old ? old.skip_or(old_edge + 1, old_node.end, pair.old_count) - pair.old_skip : 0;
        }
    }
}

// `sizes` gets the fields of a `MergeSizes`.
KERNEL plan_merge(Merge merge, const u32* rows, u32 first_row, u8* changed, Grid grid, u32* sizes) {
    const u32 size = merge.batch.size;
    pair_nodes(merge, rows, first_row, changed);
    grid.sync();
    grid.running_sums(size, [&](u32 node) { return changed[node]; }, merge.changes);
    u32 fanout = 0;
    const auto room_for = [&](u32 node) {
        const u32 degree = merge.new_degree(node), room = degree ? greater(degree, merge.old_degree(node)) : 0;
        fanout = greater(fanout, room);
        return room;
    };
    grid.running_sums(size, room_for, merge.starts);
    fanout = warp_max(fanout);
    if (lane_id() == 0) atomicMax(sizes + 2, fanout);
    if (grid_thread() == 0) sizes[0] = merge.changes[size], sizes[1] = merge.starts[size];
}

// The arrays that are written. They hold the old edges too.
struct Target {
    Label* labels;
    u64* links;
    u32* key_rows;
    u32 root;

    DEVICE void write(i64 edge, Label label, u64 link, u32 key_row) const {
        labels[edge] = label, links[edge] = link;
        if (key_rows) key_rows[edge] = key_row;
    }
};

// Each node of the batch that stays writes the edge into itself.
DEVICE void write_batch_edges(const Merge& merge, const Target& target) {
    const i64* starts = merge.starts;
    for (i64 node = grid_thread(); node < merge.batch.size; node += grid_threads()) {
        if (merge.gain(node, node + 1) < 0) continue;
        const Pair pair = merge.pairs[node];
        const Node own = merge.batch.node_at(node);
        const u32 siblings = merge.batch.node_at(pair.parent).first, degree = merge.new_degree(node);
        const i64 at = target.root + (node ? 1 + starts[pair.parent] + pair.old_index + merge.gain(siblings, node) : 0);
        const bool is_key = pair.old_own + merge.sign * i64(merge.batch.skip_or(own.first, own.end, pair.count)) > 0;
        const u64 link =
            link_for(target.root + 1 + starts[node], degree, is_key, pair.old_skip + merge.sign * own.skip);
        const u32 key_row = target.key_rows && pair.old_own ? merge.old.key_rows[pair.old_edge] : pair.key_row;
        target.write(at, label_for(merge.batch.symbol_at(node), degree), link, is_key ? key_row : 0);
    }
}

// Each thread takes one of the `count` reserved edges, and copies the old edge of that number unless the batch follows
// it. It also zeroes its own edge, if its node has shrunk to end before it.
DEVICE void copy_old_edges(const Merge& merge, i64 count, const Target& target) {
    const Automaton &old = merge.old, &batch = merge.batch;
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const u32 node = list_holding(merge.starts, 0, batch.size - 1, index), number = index - merge.starts[node];
        const Node own = batch.node_at(node), old_node = old_node_of(old, merge.pairs[node]);
        if (number >= merge.new_degree(node)) target.write(target.root + 1 + index, 0, 0, 0);
        if (number >= old_node.degree()) continue;
        const u32 old_edge = old_node.first + number, symbol = old.symbol_at(old_edge);
        const u32 edge = batch.lower_bound(own.first, own.end, symbol);
        if (edge < own.end && batch.symbol_at(edge) == symbol) continue;
        const i64 at = target.root + 1 + index + merge.gain(own.first, edge);
        const u64 link = old.links[old_edge] + merge.sign * i64(batch.skip_or(edge, own.end, merge.pairs[node].count));
        target.write(at, old.labels[old_edge], link, target.key_rows ? old.key_rows[old_edge] : 0);
    }
}

// No two of its parts write the same edge, and they read only old ones.
KERNEL write_merge(Merge merge, i64 count, Target target) {
    write_batch_edges(merge, target);
    copy_old_edges(merge, count, target);
    if (grid_thread() < PADDING) target.write(target.root + 1 + count + grid_thread(), 0, 0, 0);
}
