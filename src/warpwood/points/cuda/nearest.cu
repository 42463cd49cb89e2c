// The k nearest points, for k up to SLOTS: a thread takes a query, and keeps its best entries sorted in registers.
//
// The threads of a warp have queries that lie close together. They go in rounds: each finds its next leaf, and then all
// test theirs. A leaf's close points are marked first and inserted after, so that a round costs as many insertions as
// its busiest thread needs, not one for each point that any thread inserts.
//
// In many dimensions the threads need mostly the same leaves, but in different orders, so that each load would fetch 32
// lines. There they walk together instead: each tests more leaves, but all load the same one.

#include "walk.cuh"

constexpr u32 STAGED = SLOTS < 8 ? SLOTS : 8;  // entries of each query that a warp writes together

struct BestList {
    Entry entries[SLOTS];

    // The first SLOTS - k entries cannot be beaten, so the worst that counts is always the last.
    DEVICE BestList(u32 k, Real bound) {
#pragma unroll
        for (u32 slot = 0; slot < SLOTS; ++slot) entries[slot] = slot + k < SLOTS ? Entry{0, 0} : Entry{NO_ROW, bound};
    }

    DEVICE Entry worst() const { return entries[SLOTS - 1]; }

    DEVICE void offer(Entry entry) {
        bool moves = entry.beats(worst());
        if (!moves) return;
#pragma unroll
        for (u32 slot = SLOTS - 1; slot > 0; --slot) {
            const bool moves_on = entry.beats(entries[slot - 1]);
            if (moves) entries[slot] = moves_on ? entries[slot - 1] : entry;
            moves = moves_on;
        }
        if (moves) entries[0] = entry;
    }
};

DEVICE void scan_leaf(const KDTreeView& tree, const Probe& probe, u32 begin, BestList& best) {
    Real sums[LEAF], bound = best.worst().sum;
    probe.leaf_sums(tree, begin, sums);
    const u32 in_range = probe.flags_in_range(begin);
    if (SLOTS == 1 && in_range == (1u << LEAF) - 1) {
#pragma unroll
        for (u32 index = 0; index < LEAF; ++index) bound = lesser(bound, sums[index]);
    }
    for (u32 flags = flags_up_to(sums, bound) & in_range; flags; flags &= flags - 1) {
        const u32 position = begin + __ffs(flags) - 1;
        best.offer({tree.rows[position], probe.sum_to(tree, position)});
    }
}

// Writes through shared memory, so that neighbouring threads write neighbouring entries. `query` is NO_ROW for none.
DEVICE void write_answers(const KDTreeView& tree, u32 query, const BestList& best, const Answers& answers) {
    __shared__ Entry staged[THREADS][STAGED + 1];
#pragma unroll
    for (u32 first = 0; first < SLOTS; first += STAGED) {
#pragma unroll
        for (u32 slot = 0; slot < STAGED; ++slot) staged[threadIdx.x][slot] = best.entries[first + slot];
        __syncwarp();
#pragma unroll 1
        for (u32 item = lane_id(); item < WARP * STAGED; item += WARP) {
            const u32 lane = item / STAGED, slot = item % STAGED, owner = from_lane(query, lane);
            const i64 index = first + slot + answers.k - SLOTS;
            if (owner != NO_ROW && index >= 0) answers.write(tree, owner, index, staged[warp_id() * WARP + lane][slot]);
        }
        __syncwarp();
    }
}

DEVICE void search_apart(const KDTreeView& tree, const Probe& probe, u32 home, bool is_searching, BestList& best) {
    Walk<0, false> walk(home, probe.top());
    for (u32 round = 1; lanes_where(is_searching); ++round) {
        if (is_searching) scan_leaf(tree, probe, walk.first_position(tree), best);
        __syncwarp();
        if (is_searching && round == PRUNING_ROUND) walk.prune(tree, probe, best.worst().sum);
        if (is_searching) is_searching = walk.advance(tree, probe, best.worst());
    }
}

DEVICE void search_together(const KDTreeView& tree, const Probe& probe, u32 home, bool is_searching, BestList& best) {
    const u32 start = warp_max(home);
    Walk<0, true> walk(start, warp_max(is_searching ? bit_length((probe.low ^ start) | (probe.high ^ start)) : 0));
    do {
        if (is_searching && probe.meets(walk.node, 0)) scan_leaf(tree, probe, walk.first_position(tree), best);
    } while (walk.advance(tree, probe, best.worst()));
}

KERNEL nearest(KDTreeView tree, QueriesView queries, Answers answers) {
    const bool exists = grid_thread() < queries.count;
    const u32 slot = exists ? grid_thread() : 0, query = queries.at(slot);
    const Probe probe(tree, queries, query, queries.range(tree, query));
    BestList best(answers.k, exists && !probe.is_empty() ? queries.bound(tree, query) : -1);
    if constexpr (WALKING_TOGETHER) {
        search_together(tree, probe, queries.homes[slot], best.worst().sum >= 0, best);
    } else {
        search_apart(tree, probe, queries.homes[slot], best.worst().sum >= 0, best);
    }
    write_answers(tree, exists ? query : NO_ROW, best, answers);
}
