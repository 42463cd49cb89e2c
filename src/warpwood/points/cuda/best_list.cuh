// A thread's k best entries, for k up to SLOTS, sorted in registers.

#include "search.cuh"

constexpr u32 STAGED = SLOTS % 8 == 0   ? 8
                       : SLOTS % 4 == 0 ? 4
                                        : 1;  // entries of each query that a warp writes together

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

// Returns a bit for each point of a leaf that may enter the list. The leaf must overlap the probe's range.
DEVICE u32 close_points(const KDTreeView& tree, const Probe& probe, u32 begin, const BestList& best) {
    Real sums[LEAF], bound = best.worst().sum;
    probe.leaf_sums(tree, begin, sums);
    const u32 in_range = probe.flags_in_range(begin);
    if (SLOTS == 1 && in_range == (1u << LEAF) - 1) {
#pragma unroll
        for (u32 index = 0; index < LEAF; ++index) bound = lesser(bound, sums[index]);
    }
    return flags_up_to(sums, bound) & in_range;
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
