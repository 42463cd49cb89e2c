// A large build, with a launch for each step. Between them the host reads the sizes, and allocates only what is needed.
//
// Nodes are laid out in the order of their slots, which is random. But where most symbols make a node, as in the tails
// of integer keys, each node is first renamed: after the position of the symbol that made it, which no other node has.
// The nodes of a tail then lie side by side, so that a walk down it, or a climb, reads few sectors of memory.

#include "insert.cuh"
#include "minimize.cuh"
#include "order.cuh"

// Fills the HyperLogLog registers of all prefixes, from which the host sizes the table. They start as zeros.
KERNEL sketch(Keys keys, u32* registers) {
    constexpr u32 BUCKETS = 1 << SKETCH_BITS;
    __shared__ u32 block_registers[BUCKETS];
    for (u32 bucket = threadIdx.x; bucket < BUCKETS; bucket += THREADS) block_registers[bucket] = 0;
    __syncthreads();
    for (i64 row = grid_thread(); row < keys.count; row += grid_threads()) {
        u64 prefix = 0;
        for (Span key = keys.span_of(row); key.at < key.end; ++key.at) {
            prefix = mix(prefix + u64(keys.symbols[key.at]) + 1);
            atomicMax(block_registers + (prefix >> (64 - SKETCH_BITS)), 65 - bit_length(prefix << SKETCH_BITS));
        }
    }
    __syncthreads();
    for (u32 bucket = threadIdx.x; bucket < BUCKETS; bucket += THREADS) {
        if (block_registers[bucket] > registers[bucket]) atomicMax(registers + bucket, block_registers[bucket]);
    }
}

KERNEL plant_root(EdgeTable table) {
    if (grid_thread() == 0) table.edges[ROOT] = ROOT_EDGE;
    if (grid_thread() == 0 && table.names) table.names[ROOT] = ROOT;
}

KERNEL run_advance_keys(Keys keys, const u64* active, i64 count, i64 depth, i64 positions, EdgeTable table,
                        u64* survivors, u32* tally) {
    advance_keys(keys, active, count, depth, positions, table, survivors, tally);
}

// Turns the slots in `table.nodes` into names, and writes the `ends` by name, which start as zeros.
KERNEL rename_ends(EdgeTable table, i64 row_count, u32* ends) {
    for (i64 row = grid_thread(); row < row_count; row += grid_threads()) {
        const u32 slot = table.nodes[row];
        if (slot == NO_ROW) continue;
        table.nodes[row] = table.names[slot];
        ends[table.names[slot]] = table.ends[slot];
    }
}

// Lists the edges with their slots, or with `names` the same by name. A block takes LISTED slots a thread.
KERNEL list_edges(const u64* table, i64 slots, const u32* names, u64* edges, u32* edge_slots, u32* found) {
    __shared__ u32 count, start;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    const i64 first = i64(blockIdx.x) * LISTED * THREADS + threadIdx.x;
    u64 held[LISTED];
    u32 positions[LISTED];
#pragma unroll
    for (u32 own = 0; own < LISTED; ++own)
        held[own] = first + own * THREADS < slots ? table[first + own * THREADS] : NO_EDGE;
#pragma unroll
    for (u32 own = 0; own < LISTED; ++own) positions[own] = warp_reserve(&count, held[own] < ROOT_EDGE);
    __syncthreads();
    if (threadIdx.x == 0) start = atomicAdd(found + LISTED_EDGES, count);
    __syncthreads();
#pragma unroll
    for (u32 own = 0; own < LISTED; ++own) {
        if (held[own] >= ROOT_EDGE) continue;
        const i64 slot = first + own * THREADS;
        edges[start + positions[own]] = names ? u64(names[held[own] >> 32]) << 32 | u32(held[own]) : held[own];
        edge_slots[start + positions[own]] = names ? names[slot] : slot;
    }
}

KERNEL run_find_children(SortedEdges sorted, const u32* ends, i64 size) { find_children(sorted, ends, size); }

KERNEL run_write_edges(SortedEdges sorted, const u32* ends, PrefixTree tree, u32* found) {
    write_edges(sorted, ends, tree, found);
}

KERNEL run_count_entries(PrefixTree tree) { count_entries(tree); }

KERNEL list_counts(PrefixTree tree, i64* counts) {
    for (i64 edge = grid_thread(); edge < tree.size; edge += grid_threads()) counts[edge] = tree.rungs[edge].count;
}

KERNEL run_write_skips(PrefixTree tree, const i64* sums) { write_skips(tree, sums); }

KERNEL run_rank_rows(PrefixTree tree, const u32* nodes, const u32* edge_of, i64 row_count, u32* ranks, u32* rows,
                     u32* key_rows, u32* found) {
    rank_rows(tree, nodes, edge_of, row_count, ranks, rows, key_rows, found);
}

KERNEL run_find_equals(PrefixTree tree, u64* table, u32 slots, bool* is_kept) {
    find_equals(tree, table, slots, is_kept);
}
