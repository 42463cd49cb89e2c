// Passes over the candidates of one level of a row, by a block or a team, and listing them. See topk.cu.

#include "topk_reduction.cuh"

// The vectors that a thread has in flight. They hold 16 items, or 8 of 64 bits. More hide more latency, but take
// registers.
constexpr u32 LOADS = VECTOR < 16 ? 16 / VECTOR / (sizeof(Bits) == 8 ? 2 : 1) : 1;

// The entries of one level that lie in the listed groups, or anywhere if there is no list, and reach the threshold:
// that is, it does not beat them. The vectors of those groups, end to end, are numbered as *slots*.
struct Candidates {
    Row row;
    const u32* groups;
    Share own;  // the block's slots
    u32 group_shift;
    Code flip;
    Entry threshold;

    // What a thread has in flight: the vectors of LOADS slots, `step` apart, and their positions in the row.
    struct Loaded {
        Vector vectors[LOADS];
        u32 positions[LOADS];
        u32 first, step;
    };

    DEVICE Loaded load(u32 first, u32 step) const {
        Loaded loaded = {};
        loaded.first = first;
        loaded.step = step;
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) {
            const u32 slot = first + load * step;
            const u32 within_group = slot & ((1u << group_shift) - 1);
            if (slot >= own.end) break;
            loaded.positions[load] = groups ? groups[slot >> group_shift] << group_shift | within_group : slot;
            loaded.vectors[load] = row.load(loaded.positions[load], flip);
        }
        return loaded;
    }

    template <class Visit>
    DEVICE void for_each_in(const Loaded& loaded, Visit visit) const {
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) {
            if (loaded.first + load * loaded.step >= own.end) break;
            if (threshold.code && best_code(loaded.vectors[load], flip) < threshold.code) continue;
#pragma unroll
            for (u32 item = 0; item < VECTOR; ++item) {
                const u32 index = row.first_index(loaded.positions[load]) + item;
                const Entry entry = {encode(loaded.vectors[load].items[item]) ^ flip, index};
                if (index < row.size && !threshold.beats(entry)) visit(entry);
            }
        }
    }

    // One pass. Each of the block's candidates is visited by one of its threads.
    template <class Visit>
    DEVICE void for_each(Visit visit) const {
        for (u32 first = own.begin + threadIdx.x; first < own.end; first += LOADS * THREADS) {
            for_each_in(load(first, THREADS), visit);
        }
    }
};

// Where candidates are collected. Of a group only the index is kept. What does not fit is left out.
struct List {
    void* memory;
    bool of_groups;
    u32 capacity;

    DEVICE void store(u32 slot, Entry entry) const {
        if (slot >= capacity) return;
        if (of_groups) {
            static_cast<u32*>(memory)[slot] = entry.index;
        } else {
            static_cast<Entry*>(memory)[slot] = entry;
        }
    }
};

// A block lists the candidates in any order, and returns their number, which may be more than the list holds.
DEVICE u32 collect(Reduction& reduction, const Candidates& candidates, List list) {
    reduction.begin(Reduction::TOTALS_ONLY);
    candidates.for_each([&](Entry entry) { list.store(atomicAdd(&reduction.totals.count, 1), entry); });
    reduction.end(Reduction::TOTALS_ONLY);
    return reduction.totals.count;
}

struct TeamCount {
    u32 in_earlier_blocks, total;
};

// Each block's count goes to the bin of its rank, so that the team's histogram holds them all.
DEVICE TeamCount count_by_block(Reduction& reduction, const Candidates& candidates) {
    const Team team = reduction.team;
    u32 count = 0;
    reduction.begin(Reduction::WITH_HISTOGRAM);
    candidates.for_each([&](Entry) { ++count; });
    count = warp_sum(count);
    if (lane_id() == 0) atomicAdd(reduction.histogram + team.rank, count);
    reduction.end(Reduction::WITH_HISTOGRAM);

    u32 in_earlier_blocks = 0, total = 0;
    for (u32 rank = lane_id(); rank < team.size; rank += WARP) {
        total += reduction.histogram[rank];
        in_earlier_blocks += rank < team.rank ? reduction.histogram[rank] : 0;
    }
    total = warp_sum(total);
    return {warp_sum(in_earlier_blocks), total};
}

// As `collect`, but for a team and in index order, so that the sort need only compare codes.
DEVICE u32 collect_in_order(Reduction& reduction, const Candidates& candidates, List list) {
    TeamCount counted = {0, 0};
    if (!reduction.is_one_block()) {
        counted = count_by_block(reduction, candidates);
        if (counted.total > list.capacity) return counted.total;
    }
    u32 listed = counted.in_earlier_blocks;
    for (u32 first = candidates.own.begin; first < candidates.own.end; first += LOADS * THREADS) {
        const Candidates::Loaded loaded = candidates.load(first + threadIdx.x * LOADS, 1);
        u32 count = 0;
        candidates.for_each_in(loaded, [&](Entry) { ++count; });
        u32 slot = listed + block_sum_before(count);
        if (count) candidates.for_each_in(loaded, [&](Entry entry) { list.store(slot++, entry); });
        if (threadIdx.x == THREADS - 1) reduction.totals.count = slot;
        __syncthreads();
        listed = reduction.totals.count;
    }
    if (reduction.is_one_block()) return listed;
    reduction.team.sync(&reduction.workspace->barrier);
    return counted.total;
}
