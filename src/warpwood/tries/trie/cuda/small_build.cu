// A small build, in one launch. It takes the steps of a large one with barriers between them, in arrays that have room
// for the worst case: a node for each symbol.
//
// Only the sort differs. Each node counts its edges, running sums give it a range, and an edge finds its place there by
// counting the siblings with a lower symbol. That is quadratic in a node's edges, so the host limits those.

#include "grid.cuh"
#include "insert.cuh"
#include "minimize.cuh"
#include "order.cuh"

// Cuts arrays from one block of memory, which build.py sizes by SCRATCH_BYTES. The widest items must come first.
struct Scratch {
    u8* next;

    template <class T>
    DEVICE T* take(i64 count) {
        T* array = reinterpret_cast<T*>(next);
        next += count * sizeof(T);
        return array;
    }
};

template <class T>
DEVICE void fill(T* array, i64 count, T value) {
    for (i64 index = grid_thread(); array && index < count; index += grid_threads()) array[index] = value;
}

// The arrays of the sort.
struct Siblings {
    i64* starts;  // by slot, as are the next two
    u32* degrees;
    u32* arrivals;  // how many siblings were counted before the edge in this slot
    u32* symbols;   // each node's, in the order of their arrival
};

DEVICE void sort_edges(const Grid& grid, const EdgeTable& table, const Siblings& siblings, u64* edges, u32* slots) {
    for (i64 slot = grid_thread(); slot < table.slots; slot += grid_threads()) {
        const u64 edge = table.edges[slot];
        if (edge < ROOT_EDGE) siblings.arrivals[slot] = atomicAdd(siblings.degrees + (edge >> 32), 1u);
    }
    grid.sync();
    grid.running_sums(table.slots, [&](u32 slot) { return siblings.degrees[slot]; }, siblings.starts);
    for (i64 slot = grid_thread(); slot < table.slots; slot += grid_threads()) {
        const u64 edge = table.edges[slot];
        if (edge < ROOT_EDGE) siblings.symbols[siblings.starts[edge >> 32] + siblings.arrivals[slot]] = u32(edge);
    }
    grid.sync();
    for (i64 slot = grid_thread(); slot < table.slots; slot += grid_threads()) {
        const u64 edge = table.edges[slot];
        if (edge >= ROOT_EDGE) continue;
        const u32 first = siblings.starts[edge >> 32], end = siblings.starts[(edge >> 32) + 1];
        u32 place = first;
#pragma unroll 8
        for (u32 sibling = first; sibling < end; ++sibling) place += siblings.symbols[sibling] < u32(edge);
        edges[place] = edge, slots[place] = slot;
    }
    grid.sync();
}

// build.py describes the fields.
struct SmallTrie {
    Label* labels;
    u64* links;
    u32* key_rows;
    u32* rows;
    u32* ranks;
    bool* is_kept;
    i64* positions;
    u32 room;
};

// `figures` gets each `Tally`, each `Statistic`, and the number of edges that are kept.
KERNEL build_small(Keys keys, bool keeps_repeats, SmallTrie trie, u8* memory, Grid grid, u32* figures) {
    const u32 room = trie.room, slots = SLOTS_PER_EDGE * room;
    Scratch scratch = {memory};
    Rung* rungs = scratch.take<Rung>(room);
    u64 *table_edges = scratch.take<u64>(slots), *sorted_edges = scratch.take<u64>(room);
    i64* sums = scratch.take<i64>(slots + 1);
    u32 *children = scratch.take<u32>(2 * slots), *edge_of = scratch.take<u32>(slots);
    u32 *sorted_slots = scratch.take<u32>(room), *tally = figures, *found = figures + TALLIES;
    const Siblings siblings = {sums, scratch.take<u32>(slots), edge_of, scratch.take<u32>(room)};
    const EdgeTable table = {table_edges,  scratch.take<u32>(slots), scratch.take<u32>(keys.count), nullptr, slots,
                             keeps_repeats};

    for (i64 slot = grid_thread(); slot < slots; slot += grid_threads()) {
        table.edges[slot] = slot == ROOT ? ROOT_EDGE : NO_EDGE;
        table.ends[slot] = siblings.degrees[slot] = children[2 * slot] = children[2 * slot + 1] = 0;
    }
    fill(table.nodes, keys.count, NO_ROW), fill(trie.rows, keys.count, NO_ROW), fill(trie.key_rows, room, NO_ROW);
    fill(trie.labels, room + PADDING, Label(0)), fill(trie.links, room + 1, u64(0)), fill(trie.is_kept, room, false);
    grid.sync();
    advance_keys(keys, nullptr, keys.count, 0, room, table, nullptr, tally);
    grid.sync();
    sort_edges(grid, table, siblings, sorted_edges, sorted_slots);

    const PrefixTree tree = {trie.labels, trie.links, rungs, load_fresh(tally + NODES) + 1};
    const SortedEdges sorted = {sorted_edges, sorted_slots, edge_of, children};
    find_children(sorted, table.ends, tree.size);
    grid.sync();
    write_edges(sorted, table.ends, tree, found);
    grid.sync();
    count_entries(tree);
    grid.sync();
    grid.running_sums(tree.size, [&](u32 edge) { return rungs[edge].count; }, sums);
    write_skips(tree, sums);
    grid.sync();
    rank_rows(tree, table.nodes, edge_of, keys.count, trie.ranks, trie.rows, trie.key_rows, found);
    if (!trie.is_kept) return;

    fill(table_edges, slots, u64(0));  // it becomes the table of equal nodes
    grid.sync();
    find_equals(tree, table_edges, slots, trie.is_kept);
    grid.sync();
    grid.running_sums(tree.size, [&](u32 edge) { return trie.is_kept[edge]; }, trie.positions);
    if (grid_thread() == 0) found[STATISTICS] = trie.positions[tree.size];
}
