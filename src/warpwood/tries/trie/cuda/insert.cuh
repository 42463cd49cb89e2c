// The first half of a trie's build: its edges.
//
// The build is level-synchronous: a launch takes every unfinished key a few positions further, one thread a key, and
// lists those that still go on. An edge is published by compare-and-swap. A thread that loses the race to the same
// edge shares the winner's slot, and one that loses it to another edge probes on, so no key is lost and no node is
// made twice. A slot changes only once, so a stale read can only show it vacant, which the swap then corrects.

#include "keys.cuh"

enum Tally { SURVIVORS, NODES, ENTRIES, TOO_FULL, TALLIES };

// build.py describes the fields.
struct EdgeTable {
    u64* edges;
    u32* ends;
    u32* nodes;
    u32* names;
    u32 slots;
    bool keeps_repeats;

    // Counts a key at the node where it ends, and returns whether that makes a new entry.
    DEVICE bool end_key(u32 row, u32 node) const {
        nodes[row] = node;
        if (keeps_repeats) return atomicAdd(ends + node, 1u), true;
        return ends[node] == 0 && atomicMax(ends + node, 1u) == 0;
    }
};

struct Probe {
    u64 edge;
    u32 slot;

    // A symbol that is out of range becomes 2^31. The host sees that as the trie's last symbol, and raises.
    DEVICE void aim(u32 parent, u64 symbol, u32 slots) {
        edge = u64(parent) << 32 | lesser(symbol, u64(1) << 31);
        slot = first_slot(mix(edge), slots);
    }
    DEVICE void pass(u32 slots) { slot = next_slot(slot, slots); }
};

// Follows the symbols of `key` from `node`, adding the edges that are missing, and returns the node where they end.
// Each turn of the loop is one probe, hit or miss, so that a collision in one lane does not hold up its warp.
DEVICE u32 insert(const Symbol* symbols, Span key, u32 node, const EdgeTable& table, u32& new_nodes, u32* tally) {
    if (key.at == key.end) return node;
    Probe probe;
    probe.aim(node, symbols[key.at], table.slots);
    for (u32 misses = 0; misses <= MAX_PROBES;) {
        u64 held = table.edges[probe.slot];
        if (held == NO_EDGE) {
            held = atomicCAS(table.edges + probe.slot, NO_EDGE, probe.edge);
            if (held == NO_EDGE && table.names) table.names[probe.slot] = key.at + 1;
            if (held == NO_EDGE) ++new_nodes, held = probe.edge;
        }
        if (held != probe.edge) {
            probe.pass(table.slots), ++misses;
        } else if (++key.at < key.end) {
            probe.aim(probe.slot, symbols[key.at], table.slots), misses = 0;
        } else {
            return probe.slot;
        }
    }
    atomicMax(tally + TOO_FULL, 1u);
    return node;
}

// An unfinished key is its row << 32 | its node. Without `active`, every key that is not null starts at the root.
DEVICE void advance_keys(const Keys& keys, const u64* active, i64 count, i64 depth, i64 positions,
                         const EdgeTable& table, u64* survivors, u32* tally) {
    u32 new_nodes = 0, new_entries = 0;
    for (i64 index = grid_thread(); index - lane_id() < count; index += grid_threads()) {
        bool survives = false;
        u64 entry = 0;
        if (index < count && (active || !keys.is_null(index))) {
            entry = active ? active[index] : u64(index) << 32 | ROOT;
            const u32 row = entry >> 32;
            const Span key = keys.span_of(row);
            const Span part = {key.at + depth, lesser(key.at + depth + positions, key.end)};
            const u32 node = insert(keys.symbols, part, u32(entry), table, new_nodes, tally);
            survives = part.end < key.end;
            entry = u64(row) << 32 | node;
            if (!survives) new_entries += table.end_key(row, node);
        }
        const u32 at = warp_reserve(tally + SURVIVORS, survives);
        if (survives) survivors[at] = entry;
    }
    new_nodes = warp_sum(new_nodes);
    new_entries = warp_sum(new_entries);
    if (lane_id() == 0) atomicAdd(tally + NODES, new_nodes), atomicAdd(tally + ENTRIES, new_entries);
}
