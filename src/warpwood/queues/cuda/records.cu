// Sorted runs of records, and the pushing of records into buckets.
//
// No two records are equal, so a record's place in a merge of many runs is the number that beat it in each.

#include "record_sort.cuh"

KERNEL sort(const Record* records, i64 size, Record* sorted, Record* spare, u32* barrier) {
    sort_records(records, size, sorted, spare, barrier);
}

KERNEL merge_two(const Record* left, i64 left_size, const Record* right, i64 right_size, Record* merged) {
    __shared__ Record staged[TILE];
    const i64 first = i64(blockIdx.x) * TILE;
    const i64 count = lesser<i64>(TILE, left_size + right_size - first);
    merge_tile<Record>({left, left_size, right, right_size}, first, count, staged, merged + first);
}

// What the host says of a run. A kernel may leave a count in it.
struct Run {
    const Record* records;
    i64 size;
    u64 count;
};

// The number of records in all runs that beat the one at `place` of run `own`, or some number from k on.
DEVICE i64 rank_among(const Run* runs, u32 run_count, u32 own, i64 place, i64 k) {
    const Record record = runs[own].records[place];
    i64 rank = place;
    for (u32 other = 0; other < run_count && rank < k; ++other) {
        if (other != own) rank += count_beating(runs[other].records, lesser(runs[other].size, k - rank), record);
    }
    return rank;
}

// A thread for each of the first k records of each run. It counts how many of the smallest each run gives: those are
// its first ones, so only the last of them in each warp has to report.
KERNEL take_smallest(u64* table, u32 run_count, i64 candidates, i64 k, Record* smallest) {
    Run* runs = reinterpret_cast<Run*>(table);
    for (i64 candidate = grid_thread(); candidate - lane_id() < candidates; candidate += grid_threads()) {
        u32 own = 0;
        i64 place = lesser(candidate, candidates - 1);
        for (; place >= runs[own].size; ++own) place -= runs[own].size;
        const i64 rank = candidate < candidates ? rank_among(runs, run_count, own, place, k) : k;
        const bool next_is_taken = lanes_where(rank < k && place > 0) >> lane_id() & 2;
        if (rank >= k) continue;
        smallest[rank] = runs[own].records[place];
        if (!next_is_taken) atomicMax(&runs[own].count, u64(place + 1));
    }
}

KERNEL count_up_to(u64* table, u32 run_count, u64 code) {
    Run* runs = reinterpret_cast<Run*>(table);
    constexpr i64 LAST_ARRIVAL = 0x7fffffffffffffff;
    for (i64 run = grid_thread(); run < run_count; run += grid_threads()) {
        runs[run].count = count_beating(runs[run].records, runs[run].size, Record{code, LAST_ARRIVAL, 0});
    }
}

// As in layout.py. Bucket number `buckets` takes the codes that are outside the window.
struct Window {
    u64 first;
    const u64* lasts;
    u32 buckets;

    DEVICE u32 bucket_of(u64 code) const { return code < first ? buckets : lower_bound<u32>(lasts, 0, buckets, code); }
};

// A block counts its records of each bucket in shared memory, so that a crowded bucket costs it one global atomic.
using Histogram = u32[MOST_BUCKETS + 1];

DEVICE void clear(Histogram& histogram) {
    for (u32 bucket = threadIdx.x; bucket <= MOST_BUCKETS; bucket += THREADS) histogram[bucket] = 0;
    __syncthreads();
}

// What `census` finds. Its two minima are kept as maxima, so that everything starts as zero.
struct Census {
    u64 least_flipped;
    u64 illegal_from_end;  // the size less the first illegal position

    // A count for each bucket follows.
    DEVICE u64* counts() { return reinterpret_cast<u64*>(this + 1); }
};

KERNEL census(const Record* records, i64 size, Window window, u64 least_legal, u64 last_legal, u64* words) {
    __shared__ Histogram histogram;
    clear(histogram);
    u64 least_flipped = 0, illegal_from_end = 0;
    for (i64 index = grid_thread(); index < size; index += grid_threads()) {
        const u64 code = records[index].code;
        least_flipped = greater(least_flipped, ~code);
        if (code < least_legal || code > last_legal) illegal_from_end = greater(illegal_from_end, u64(size - index));
        atomicAdd(histogram + window.bucket_of(code), 1);
    }
    least_flipped = warp_max(least_flipped);
    illegal_from_end = warp_max(illegal_from_end);
    Census* found = reinterpret_cast<Census*>(words);
    if (lane_id() == 0) atomicMax(&found->least_flipped, least_flipped);
    if (lane_id() == 0 && illegal_from_end) atomicMax(&found->illegal_from_end, illegal_from_end);
    __syncthreads();
    for (u32 bucket = threadIdx.x; bucket <= window.buckets; bucket += THREADS) {
        if (histogram[bucket]) atomicAdd(found->counts() + bucket, u64(histogram[bucket]));
    }
}

// `tails` holds the address of each bucket's next free slot. A block counts, reserves its slots by adding to that, and
// scatters its records into them.
KERNEL distribute(const Record* records, i64 size, Window window, u64* tails) {
    __shared__ Histogram histogram;
    __shared__ u64 reserved[MOST_BUCKETS + 1];
    clear(histogram);
    const i64 start = i64(blockIdx.x) * PUSHES * THREADS + threadIdx.x;
    u32 buckets[PUSHES], slots[PUSHES];
#pragma unroll
    for (u32 push = 0; push < PUSHES; ++push) {
        if (start + push * THREADS >= size) break;
        buckets[push] = window.bucket_of(records[start + push * THREADS].code);
        slots[push] = atomicAdd(histogram + buckets[push], 1);
    }
    __syncthreads();
    for (u32 bucket = threadIdx.x; bucket <= window.buckets; bucket += THREADS) {
        if (histogram[bucket]) reserved[bucket] = atomicAdd(tails + bucket, u64(histogram[bucket]) * sizeof(Record));
    }
    __syncthreads();
#pragma unroll
    for (u32 push = 0; push < PUSHES; ++push) {
        if (start + push * THREADS >= size) break;
        reinterpret_cast<Record*>(reserved[buckets[push]])[slots[push]] = records[start + push * THREADS];
    }
}
